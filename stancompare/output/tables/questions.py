"""Build the tables of hypotheses and of predictions for new rows. Each is None where it does not apply."""

from stancompare.output.tables.evidence import Row
from stancompare.output.tables.table import EMPTY, Cell, ResultTable
from stancompare.records import Measured, Predictions
from stancompare.rounding import decimals, fixed, measured, share, with_error
from stancompare.wording import few, listed

_INTERVALS = {"2.5%": "0.025", "25%": "0.25", "median": "0.5", "75%": "0.75", "97.5%": "0.975"}


def about_predictions(predictions: Predictions) -> str:
    """Say what is predicted, and by which models."""
    opening = f"Predictions of `{predictions.outcome}` for the rows of {predictions.data}"
    if len(predictions.weights) == 1:
        return f"{opening}, by {listed(predictions.weights)}."
    weights = few(f"`{name}` ({share(weight)})" for name, weight in predictions.weights.items())
    return f"{opening}, averaged by their probabilities over {weights}."


def of_predictions(predictions: Predictions) -> list[ResultTable]:
    return [table for table in (_intervals(predictions), _variances(predictions)) if table]


def _intervals(predictions: Predictions) -> ResultTable:
    rows: list[Row] = [
        [row.row, _with_error(row.mean), *(_rounded(row.quantiles[level]) for level in _INTERVALS.values())]
        for row in predictions.rows
    ]
    columns = {"row": "row", "mean": "mean mean_mcse"} | {name: f"{name} {name}_mcse" for name in _INTERVALS}
    worst = max((number.mcse for row in predictions.rows for number in row.quantiles.values() if number), default=0)
    note = f"Each ± is a Monte Carlo standard error. That of a quantile is at most {measured(worst, 10 * worst)}."
    return ResultTable("One new observation at each row", columns, rows, [note])


def _variances(predictions: Predictions) -> ResultTable | None:
    parts = ["noise", "parameters", "models"] if len(predictions.weights) > 1 else ["noise", "parameters"]
    rows: list[Row] = [[row.row, *(_with_error(getattr(row, part)) for part in parts)] for row in predictions.rows]
    if all(cell == EMPTY for row in rows for cell in row[1:]):
        return None
    columns = {"row": "row"} | {part: f"{part} {part}_mcse" for part in parts}
    return ResultTable("Sources of each prediction's variance", columns, rows)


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
