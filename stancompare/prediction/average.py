"""Choose the models that predict a table of new rows, and gather their average into one record."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from stancompare.arrays import MOST_KEPT, Array
from stancompare.audit import Overrides
from stancompare.errors import InputError, Withheld
from stancompare.findings import Code
from stancompare.inputs.data import Data, load_data
from stancompare.inputs.tables import Table, from_frame
from stancompare.language.reader import Unreadable, read_program
from stancompare.language.source import Line, Source
from stancompare.prediction.forecast import Forecast, analysed, forecast, predictors_of
from stancompare.prediction.rows import with_new_rows
from stancompare.prediction.summary import BATCHES, DRAWS, FEWEST_DRAWS, resamples, summarise
from stancompare.records import Comparison, Inputs, ModelResult, Predictions
from stancompare.stan.stanc import syntax_tree
from stancompare.stan.toolchain import Toolchain, toolchain
from stancompare.symbolic.canonical import Unknown
from stancompare.wording import listed

MOST_ROWS = 10_000
ROWS_AT_ONCE = 200
NEGLIGIBLE = 1e-4
"""The least probable models are left out, as long as their probabilities add up to less than this."""


def predict_rows(result: Comparison, new_rows: Any, model: str | None, sheet: str | None) -> Predictions:
    """Predict the outcome at each new row, by one model or by the average of all that have a probability."""
    data = load_data(new_rows, sheet=sheet)
    table = _as_table(data) if data.table is None else data.table
    if not 0 < len(table) <= MOST_ROWS:
        raise InputError(f"{data.description} has {len(table):,} rows. Predict from 1 to {MOST_ROWS:,} at a time.")
    shares, notes = _shares(result, model)
    rng, tools = np.random.default_rng([result.run.settings.seed, 2]), toolchain()
    forecasts, new_groups = {}, dict[str, list[str]]()
    for name, share in shares.items():
        count = BATCHES * int(max(FEWEST_DRAWS, share * DRAWS) // BATCHES)
        try:
            forecasts[name], groups = _forecast(result, name, table, count, rng, tools)
        except (Unknown, Unreadable) as unknown:
            advice = " Choose another model with --model." if len(result.models) > 1 else ""
            raise Withheld(f"`{name}` cannot predict new rows, since that would need {unknown}.{advice}") from None
        new_groups |= groups
    log_errors = np.array([result.models[name].evidence.mcse or 0.0 for name in shares])
    weights, labels = resamples(np.array(list(shares.values())), log_errors, rng), list(map(str, table.rows))
    rows = []
    for positions in np.array_split(np.arange(len(table)), -(-len(table) // ROWS_AT_ONCE)):
        rows += summarise(list(forecasts.values()), positions, [labels[at] for at in positions], weights)

    notes += [f"In `{column}`, the fit had no {listed(groups, 10)}." for column, groups in new_groups.items()]
    if drawn := [parameter for made in forecasts.values() for parameter in made.drawn_from_prior]:
        notes.append(
            f"The elements of {listed(drawn)} that only the new rows have were drawn from their prior, given the "
            "other parameters. Their variance counts as that of the parameters."
        )
    heavy = {name: made.infinite_variance for name, made in forecasts.items() if made.infinite_variance}
    for reason in dict.fromkeys(heavy.values()):
        names = listed((name for name in heavy if heavy[name] == reason), 3)
        notes.append(f"The predictive variance of {names} is infinite: {reason}. Use the intervals.")
    if not heavy and any(None in (row.mean, row.noise, row.parameters, *row.quantiles.values()) for row in rows):
        notes.append("A number is left out where a few extreme draws would decide it, or where draws overflow.")
    outcome = result.models[next(iter(shares))].outcome
    name = outcome.names[0] if outcome else "the outcome"
    return Predictions(outcome=name, data=data.description, weights=shares, rows=rows, notes=notes)


def _as_table(data: Data) -> Table:
    try:
        return from_frame(pd.DataFrame(data.variables), data.description)
    except ValueError:
        raise InputError(f"The new rows in {data.description} must be a table, or lists of one length.") from None


def _shares(result: Comparison, model: str | None) -> tuple[dict[str, float], list[str]]:
    """Return the weight of each model that predicts, with notes on the models that do not."""
    if model is not None and model not in result.models:
        raise InputError(f"There is no model `{model}`. The models are {listed(result.models)}.")
    if model is not None or len(result.models) == 1:
        return {model or next(iter(result.models)): 1.0}, []
    if not (probabilities := result.probabilities):
        raise Withheld("The models have no probabilities by which to average them. Choose one with --model.")
    least_first = sorted(probabilities, key=probabilities.__getitem__)
    is_kept = np.cumsum([probabilities[name] for name in least_first]) >= NEGLIGIBLE
    kept = [name for name, keep in zip(least_first, is_kept, strict=True) if keep][::-1]
    if len({(same_as := result.models[name].same_as) and same_as.formula for name in kept}) > 1:
        raise Withheld(
            "The models' outcomes are on different scales, so they have no average. Choose one with --model."
        )
    notes = []
    if apart := [name for name in result.models if name not in probabilities]:
        notes.append(f"The average leaves out {listed(apart, 5)}, for lack of a Bayes factor against the others.")
    if slight := least_first[: len(least_first) - len(kept)]:
        notes.append(f"The average leaves out {listed(slight, 5)}, with a probability below {NEGLIGIBLE:g} in all.")
    total = sum(probabilities[name] for name in kept)
    return {name: probabilities[name] / total for name in kept}, notes


def _forecast(
    result: Comparison, name: str, table: Table, count: int, rng: np.random.Generator, tools: Toolchain
) -> tuple[Forecast, Mapping[str, list[str]]]:
    model = result.models[name]
    _check_usable(name, model)
    saved = model.posterior["constant_data"]
    inputs = Inputs.model_validate_json(saved.attrs["inputs"])
    source = Source(tuple(map(Line, inputs.source.splitlines())))
    program = read_program(syntax_tree(source, tools), source)
    overrides = Overrides(frozenset(inputs.outcome))
    fitted = {variable: np.array(values) for variable, values in saved.data_vars.items()}
    if lacking := [node.name for node in program.declared("data") if node.name not in fitted]:
        raise Unknown(f"the data {listed(lacking)}, which could not be saved")
    before, outcome = analysed(program, fitted, overrides)
    predictors = predictors_of(before, outcome)
    extended = with_new_rows(program, fitted, outcome.name, predictors, inputs.columns, table)
    after, _ = analysed(program, extended.data, overrides)
    draws = {
        variable.name: _evenly(model, variable.name, count, before.env.shapes[variable])
        for variable in before.traced.parameters
    }
    made = forecast(before, after, outcome.name, draws, count, rng)
    if made.drawn_from_prior and any(reported.code.status == "unverified" for reported in model.findings):
        raise Unknown(f"draws of {listed(made.drawn_from_prior)} from a prior that the audit could not verify")
    return made, extended.new_groups


def _check_usable(name: str, model: ModelResult) -> None:
    is_foreign = any(model.has(code) for code in (Code.DRAWS_MISMATCH, Code.INEXACT_TAIL, Code.UNACCOUNTED))
    if model.posterior is None or is_foreign or (model.sampling and not model.sampling.ok):
        raise Withheld(f"`{name}` cannot predict, since it has no draws that passed their checks. See its findings.")
    if "constant_data" not in model.posterior:
        raise Withheld(
            f"`{name}` cannot predict, since its data were not saved with it. They are saved if they hold up to "
            f"{MOST_KEPT:,} numbers. If an older stancompare made this result, run the comparison again."
        )


def _evenly(model: ModelResult, parameter: str, count: int, shape: tuple[int, ...]) -> Array:
    """Return `count` draws of a parameter in their order, by repeating or skipping some."""
    if 0 in shape:
        return np.empty((count, *shape))
    if parameter not in model.posterior["posterior"]:
        raise Unknown(f"the draws of `{parameter}`, which could not be saved")
    draws = np.concatenate(model.posterior["posterior"][parameter].to_numpy())
    return draws[np.arange(count) * len(draws) // count]
