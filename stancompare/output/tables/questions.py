"""Build the tables of hypotheses and of predictions for new rows. Each is None where it does not apply."""

import math
from collections.abc import Mapping
from itertools import groupby, islice
from textwrap import shorten

from stancompare.comparison import reweights_sigma
from stancompare.output.tables.evidence import Row
from stancompare.output.tables.table import EMPTY, Cell, ResultTable, same_keys
from stancompare.records import Comparison, Groups, HypothesisTest, Measured, ModelResult, PredictedRow, Predictions
from stancompare.rounding import decimals, fixed, measured, probability, ratio, share, with_error
from stancompare.wording import few, listed

_INTERVALS = {"2.5%": "0.025", "25%": "0.25", "median": "0.5", "75%": "0.75", "97.5%": "0.975"}
_ENDS = {"2.5%": "0.025", "97.5%": "0.975"}


def hypotheses(result: Comparison, most: int | None = None) -> ResultTable | None:
    """Tabulate each statement in the `most` best models that it was weighed in."""
    by_statement = groupby(result.hypotheses, lambda test: test.hypothesis)
    tests = [test for _, of_statement in by_statement for test in islice(of_statement, most)]
    # A DataFrame, for which there is no limit, has the same index however many models there are.
    labels = ["hypothesis"] if most and len(result.models) == 1 else ["hypothesis", "model"]
    rows = [([getattr(test, label) for label in labels], test) for test in tests]
    notes = []
    if len(tests) < len(result.hypotheses):
        notes.append(f"Each hypothesis is shown in the best {most} models in which it was weighed.")
    return _of_hypotheses(labels, rows, result.models, notes)


def hypotheses_by_group(result: Groups, most: int) -> ResultTable | None:
    groups = result.groups.items()
    rows = [([label, test.hypothesis, test.model], test) for label, group in groups for test in group.hypotheses]
    notes = [f"The first {most} of {len(rows):,} rows are shown. groups.csv has them all."] if rows[most:] else []
    models = next(iter(result.groups.values())).models
    return _of_hypotheses(["group", "hypothesis", "model"], rows[:most], models, notes)


def _of_hypotheses(
    labels: list[str], tests: list[tuple[list[str], HypothesisTest]], models: Mapping[str, ModelResult], more: list[str]
) -> ResultTable | None:
    if not tests:
        return None
    rows: list[Row] = []
    withheld: dict[tuple[str, str], list[str]] = {}
    for names, test in tests:
        chance = probability(test.probability, test.probability_mcse or 0, brief=True)
        factors = (
            factor_with_error(test.log_bf, test.mcse),
            factor_with_error(test.log_bf_complement, test.mcse_complement),
        )
        rows.append([*names, *factors, Cell(chance, (test.probability, test.probability_mcse))])
        if test.note:
            withheld.setdefault((test.hypothesis, test.note), []).append(test.model)
    columns = same_keys(*labels) | {
        "Bayes factor": "bf log_bf mcse",
        "against negation": "bf_complement log_bf_complement mcse_complement",
        "probability": "probability probability_mcse",
    }
    notes = [
        "The Bayes factor is of the model with its prior conditioned on the hypothesis, against the unrestricted "
        "model. It depends on the prior. Each ± is one Monte Carlo standard error."
    ]
    if any(test.log_bf_complement is not None for _, test in tests):
        notes[0] += " An inequality also has a Bayes factor against its negation, and a posterior probability."
    if any(models[test.model].is_formula and test.is_point for _, test in tests):
        notes.append(
            "Setting a coefficient to 0 conditions the prior of the other parameters, so it need not be the same as "
            "leaving the term out of the formula."
        )
    if any(reweights_sigma(test, models[test.model]) for _, test in tests):
        notes[-1] += (
            " In the outcome's units, it also moves the prior of `sigma` far towards 0, which usually counts against "
            "it. To test for no effect, divide by `sigma`, as in `x / sigma = 0`, or compare two formulas."
        )
    for (text, note), names in withheld.items():
        notes.append(f"`{text}` in {listed(names, 3)}: {note}" if len(models) > 1 else f"`{text}`: {note}")
    return ResultTable("Evidence for each hypothesis", columns, rows, notes + more, labels=len(labels))


def factor_with_error(log_bf: float | None, mcse: float | None) -> Cell:
    if log_bf is None:
        return EMPTY
    relative = f" ± {fixed(100 * mcse, max(0, decimals(100 * mcse)))}%" if mcse else ""
    return Cell(ratio(log_bf, mcse or 0) + relative, (_exp(log_bf), log_bf, mcse))


def _exp(log_value: float) -> float:
    return math.exp(log_value) if log_value < 709 else math.inf


def about_predictions(predictions: Predictions) -> str:
    """Say what is predicted, and by which models."""
    opening = f"Predictions of `{predictions.outcome}` for the rows of {predictions.data}"
    if len(predictions.weights) == 1:
        return f"{opening}, by {listed(predictions.weights)}."
    weights = few(f"`{name}` ({share(weight)})" for name, weight in predictions.weights.items())
    return f"{opening}, averaged by their probabilities over {weights}."


def of_predictions(predictions: Predictions, most: int | None = None) -> list[ResultTable]:
    """Tabulate the first `most` rows."""
    rows, notes = predictions.rows[:most], []
    if len(rows) < len(predictions.rows):
        notes.append(f"Of {len(predictions.rows):,} rows, {most} are shown. --csv (in Python, `table()`) gives all.")
    outcome = predictions.outcome
    tables = _means(rows, outcome, notes), _intervals(rows, outcome), _variances(rows, len(predictions.weights))
    return [table for table in (*tables, _categories(rows, outcome)) if table]


def _categories(predicted: list[PredictedRow], outcome: str) -> ResultTable | None:
    if not (labels := predicted[0].categories):
        return None
    rows: list[Row] = [[row.row, *map(_with_error, row.categories.values())] for row in predicted]
    # A column's keys are split at spaces.
    keys = {label: f"probability_{'_'.join(label.split())}" for label in labels}
    columns = {"row": "row"} | {f"P({label})": f"{key} {key}_mcse" for label, key in keys.items()}
    return ResultTable(f"The probability of each category of {outcome}", columns, rows, [])


def _means(predicted: list[PredictedRow], outcome: str, notes: list[str]) -> ResultTable:
    rows: list[Row] = [
        [
            row.row,
            ", ".join(shorten(cell, 20, placeholder="...") for cell in row.cells.values()),
            _with_error(row.mean),
            *(_rounded(row.expected.get(level)) for level in _ENDS.values()),
        ]
        for row in predicted
    ]
    columns = {"row": "row", f"{', '.join(predicted[0].cells)} ": "cells", "mean": "mean mean_mcse"}
    columns |= {name: f"mean_{name} mean_{name}_mcse" for name in _ENDS}
    note = "Each ± is a Monte Carlo standard error."
    if any(end for row in predicted for end in row.expected.values()):
        note += " The interval is that of the mean itself, without the noise of one observation."
    return ResultTable(f"The mean of {outcome} at each row", columns, rows, [note, *notes], labels=2)


def _intervals(predicted: list[PredictedRow], outcome: str) -> ResultTable:
    rows: list[Row] = [
        [row.row, *(_rounded(row.quantiles[level]) for level in _INTERVALS.values())] for row in predicted
    ]
    columns = {"row": "row"} | {name: f"{name} {name}_mcse" for name in _INTERVALS}
    numbers = (number for row in predicted for number in (*row.quantiles.values(), *row.expected.values()))
    worst = max((number.mcse for number in numbers if number), default=0)
    note = f"The Monte Carlo standard error of a quantile is at most {measured(worst, 10 * worst)}."
    return ResultTable(f"One new observation of {outcome} at each row", columns, rows, [note])


def _variances(predicted: list[PredictedRow], models: int) -> ResultTable | None:
    parts = ["noise", "parameters", "models"] if models > 1 else ["noise", "parameters"]
    rows: list[Row] = [[row.row, *(_with_error(getattr(row, part)) for part in parts)] for row in predicted]
    if all(cell == EMPTY for row in rows for cell in row[1:]):
        return None
    columns = {"row": "row"} | {part: f"{part} {part}_mcse" for part in parts}
    note = "Noise is the variance of an observation given the parameters."
    return ResultTable("Sources of each prediction's variance", columns, rows, [note])


def _with_error(number: Measured | None) -> Cell:
    if number is None:
        return EMPTY
    text = with_error(number.value, number.mcse, most=15) if _is_noisy(number) else f"{number.value:.6g}"
    return Cell(text, (number.value, number.mcse))


def _rounded(number: Measured | None) -> Cell:
    if number is None:
        return EMPTY
    places = decimals(2 * number.mcse, most=15) if _is_noisy(number) else 0
    return Cell(fixed(number.value, places if number.value % 1 else min(places, 0)), (number.value, number.mcse))


def _is_noisy(number: Measured) -> bool:
    """Say whether a number's error is more than rounding, as it is not for a known variance."""
    return number.mcse > 1e-12 * abs(number.value)
