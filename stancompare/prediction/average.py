"""Choose the models that predict a table of new rows, and gather their average into one record."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from stancompare.arrays import MOST_KEPT, Array
from stancompare.audit import Overrides
from stancompare.errors import InputError, Withheld
from stancompare.findings import Code
from stancompare.formulas import Quadrature
from stancompare.inputs.data import Data, load_data
from stancompare.inputs.labels import new_row_notes
from stancompare.inputs.tables import Table, from_frame
from stancompare.language.reader import Unreadable, read_program
from stancompare.language.source import Line, Source
from stancompare.prediction.forecast import Forecast, analysed, forecast, predictors_of
from stancompare.prediction.regression import formula_forecast
from stancompare.prediction.rows import with_new_rows
from stancompare.prediction.summary import draw_count, resamples, summarise
from stancompare.records import Comparison, Inputs, ModelResult, PredictedRow, Predictions
from stancompare.stan.stanc import syntax_tree
from stancompare.stan.toolchain import toolchain
from stancompare.symbolic.canonical import Unknown
from stancompare.wording import listed

MOST_ROWS = 10_000
ROWS_IN_MEMORY, ROWS_AT_ONCE = 1000, 25
"""The draws of new groups' effects are held for so many rows, and so many are simulated together, in the cache."""
KEPT_BYTES = 30_000_000
"""Once it has freed a block this large, glibc keeps smaller ones for reuse, which saves a third of the time."""
SHOWN_COLUMNS = 3
NEGLIGIBLE = 1e-4
"""The least probable models are left out, as long as their probabilities add up to less than this."""


@threadpool_limits.wrap(limits=1)  # the products are small, and idle threads would spin between them
def predict_rows(result: Comparison, new_rows: Any, model: str | None, sheet: str | None) -> Predictions:
    """Predict the outcome at each new row, by one model or by the average of all that have a probability."""
    data = load_data(new_rows, sheet=sheet)
    table = replace(_as_table(data) if data.table is None else data.table, may_drop=False)
    if not 0 < len(table) <= MOST_ROWS:
        raise InputError(f"{data.description} has {len(table):,} rows. Predict from 1 to {MOST_ROWS:,} at a time.")
    shares, notes = _shares(result, model)
    # The scale must not hang on whether a model of y was probable enough to be kept.
    averaged = shares if model else result.probabilities or shares
    logged = _logged_among_plain({name: result.models[name] for name in averaged}, shares)
    rng = np.random.default_rng([result.run.settings.seed, 2])
    counts = {name: draw_count(share) for name, share in shares.items()}
    draws = {name: _draws(name, result.models[name], count, rng) for name, count in counts.items()}

    def forecast_of(name: str, part: Table) -> Forecast:
        saved = result.models[name]
        try:
            if saved.design:
                return formula_forecast(saved.design, part, draws[name], rng, undo_log=name in logged)
            return _program_forecast(name, saved, part, draws[name], counts[name], rng)
        except (Unknown, Unreadable) as unknown:
            advice = " Choose another model with --model." if len(result.models) > 1 else ""
            raise Withheld(f"`{name}` cannot predict new rows, since that would need {unknown}.{advice}") from None

    read = {column for name in shares if (design := result.models[name].design) for column in design.formula.columns}
    shown = [column for column in table.columns if column.name in read] or table.columns
    log_errors = np.array([result.models[name].evidence.mcse or 0.0 for name in shares])
    weights, rows, remarks = resamples(np.array(list(shares.values())), log_errors, rng), [], _Remarks()
    np.empty(KEPT_BYTES, np.uint8)
    for part in map(table.take, _blocks(len(table), ROWS_IN_MEMORY)):
        forecasts = {name: forecast_of(name, part) for name in shares}
        remarks.add(forecasts)
        places = part.rows
        for positions in _blocks(len(part), ROWS_AT_ONCE):
            for at, numbers in zip(positions, summarise(list(forecasts.values()), positions, weights), strict=True):
                cells = {column.name: str(column.text[part.at[at]]) for column in shown[:SHOWN_COLUMNS]}
                rows.append(PredictedRow(row=str(places[at]), cells=cells, **numbers))

    outcome = result.models[next(iter(shares))].outcome
    name = next(iter(logged.values()), outcome.names[0] if outcome else "the outcome")
    notes += [*_on_reading(table, [result.models[name] for name in shares]), *remarks.notes(rows)]
    return Predictions(outcome=name, data=data.description, weights=shares, rows=rows, notes=notes)


def _on_reading(table: Table, models: list[ModelResult]) -> Iterator[str]:
    """Say what was left out of the new table, and which cells were not read to the letter."""
    yield from table.notes
    readings = {name: read for model in models if model.design for name, read in model.design.coding.columns.items()}
    for name, reading in readings.items():
        yield from new_row_notes(table.as_fitted(name, reading), reading)


def _blocks(count: int, size: int) -> list[Array]:
    return np.array_split(np.arange(count), -(-count // size))


@dataclass
class _Remarks:
    """This gathers what the reader must be told about the forecasts."""

    new_groups: dict[str, list[str]] = field(default_factory=dict)
    drawn: list[str] = field(default_factory=list)
    heavy: dict[str, list[str]] = field(default_factory=dict)
    lacks_mean: bool = False
    others: dict[str, None] = field(default_factory=dict)

    def add(self, forecasts: Mapping[str, Forecast]) -> None:
        for name, made in forecasts.items():
            for column, groups in made.new_groups.items():
                self.new_groups.setdefault(column, []).extend(groups)
            self.others[made.note] = None
            self.drawn += made.drawn_from_prior
            if made.infinite_variance:
                self.heavy.setdefault(made.infinite_variance, []).append(name)
            self.lacks_mean |= made.without_mean is not None and bool(made.without_mean.any())

    def notes(self, rows: list[PredictedRow]) -> Iterator[str]:
        yield from filter(None, self.others)
        for column, groups in self.new_groups.items():
            yield f"In `{column}`, the fit had no {listed(groups, 10)}, so the prediction is for a new group."
        if self.drawn:
            yield (
                f"The elements of {listed(self.drawn)} that only the new rows have were drawn from their prior, given "
                "the other parameters. Their variance counts as that of the parameters."
            )
        for reason, names in self.heavy.items():
            yield f"The predictive variance of {listed(names, 3)} is infinite: {reason}. Use the intervals."
        if self.lacks_mean:
            yield "A new group has no finite mean, since the groups' spread is unbounded. Use the intervals."
        elif not self.heavy and any(None in (r.mean, r.noise, r.parameters, *r.quantiles.values()) for r in rows):
            yield "A number is left out where a few extreme draws would decide it, or where draws overflow."


def _as_table(data: Data) -> Table:
    is_one_row = not any(map(np.ndim, data.variables.values()))
    try:
        return from_frame(pd.DataFrame(data.variables, index=[0] if is_one_row else None), data.description)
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
    notes = []
    if apart := [name for name in result.models if name not in probabilities]:
        notes.append(f"The average leaves out {listed(apart, 5)}, for lack of a Bayes factor against the others.")
    if slight := least_first[: len(least_first) - len(kept)]:
        notes.append(f"The average leaves out {listed(slight, 5)}, with a probability below {NEGLIGIBLE:g} in all.")
    total = sum(probabilities[name] for name in kept)
    return {name: probabilities[name] / total for name in kept}, notes


def _logged_among_plain(models: Mapping[str, ModelResult], kept: Collection[str]) -> dict[str, str]:
    """Map each kept formula of log(y) that stands beside a model of y to `y`. Refuse any other mix of scales."""
    scales = {name: model.same_as and model.same_as.formula for name, model in models.items()}
    outcomes = {name: model.design.formula.outcome for name, model in models.items() if model.design}
    columns = {name: y.text for name, y in outcomes.items() if y.is_column}
    plain = {text: name for name, y in columns.items() for text in (f"log({y})", f"log(`{y}`)")}
    logged = {name: plain[y.text] for name, y in outcomes.items() if name in kept and y.text in plain}
    if len({scales[logged.get(name, name)] for name in kept}) > 1:
        raise Withheld(
            "The models' outcomes are on different scales, so they have no average. Choose one with --model."
        )
    return {name: outcomes[beside].label for name, beside in logged.items()}


def _draws(name: str, model: ModelResult, count: int, rng: np.random.Generator) -> dict[str, Array]:
    """Return `count` posterior draws of each variable in their order, by repeating or skipping some."""
    is_integrated = "quadrature" in model.evidence.estimates  # which passed its checks at the run's own seed
    if model.design and ((quadrature := Quadrature(model.design)).applies or is_integrated):
        return {variable: values[0] for variable, values in quadrature.draws(count, rng).items()}
    is_foreign = any(model.has(code) for code in (Code.DRAWS_MISMATCH, Code.INEXACT_TAIL, Code.UNACCOUNTED))
    if model.posterior is None or is_foreign or (model.sampling and not model.sampling.ok):
        raise Withheld(f"`{name}` cannot predict, since it has no draws that passed their checks. See its findings.")
    saved = {name: np.concatenate(values.to_numpy()) for name, values in model.posterior["posterior"].data_vars.items()}
    return {variable: values[np.arange(count) * len(values) // count] for variable, values in saved.items()}


def _program_forecast(
    name: str, model: ModelResult, table: Table, draws: dict[str, Array], count: int, rng: np.random.Generator
) -> Forecast:
    if "constant_data" not in model.posterior:
        raise Withheld(
            f"`{name}` cannot predict, since its data were not saved with it. They are saved if they hold up to "
            f"{MOST_KEPT:,} numbers. If an older stancompare made this result, run the comparison again."
        )
    saved = model.posterior["constant_data"]
    inputs = Inputs.model_validate_json(saved.attrs["inputs"])
    source = Source(tuple(map(Line, inputs.source.splitlines())))
    program, overrides = read_program(syntax_tree(source, toolchain()), source), Overrides(frozenset(inputs.outcome))
    fitted = {variable: np.array(values) for variable, values in saved.data_vars.items()}
    if lacking := [node.name for node in program.declared("data") if node.name not in fitted]:
        raise Unknown(f"the data {listed(lacking)}, which could not be saved")
    before, outcome = analysed(program, fitted, overrides)
    for variable in (variable for variable in before.traced.parameters if variable.name not in draws):
        if before.env.size(variable):
            raise Unknown(f"the draws of `{variable.name}`, which could not be saved")
        draws[variable.name] = np.empty((count, *before.env.shapes[variable]))
    extended = with_new_rows(program, fitted, outcome.name, predictors_of(before, outcome), inputs.columns, table)
    made = forecast(before, analysed(program, extended.data, overrides)[0], outcome.name, draws, count, rng)
    if made.drawn_from_prior and any(reported.code.status == "unverified" for reported in model.findings):
        raise Unknown(f"draws of {listed(made.drawn_from_prior)} from a prior that the audit could not verify")
    return replace(made, new_groups=extended.new_groups)
