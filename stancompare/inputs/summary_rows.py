"""Find rows that sum up a table's other rows, such as a total or a mean, and so are no observations.

A label alone proves little, since `Max` is also a name. Neither does a number alone, since an observation can equal
the mean of the others. So a row counts as a summary where its number is a statistic and something else marks it out.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.inputs.notation import decimal_marks, is_number, number
from stancompare.wording import few, rows_named

Statistic = Callable[[Array], float]

_SUM = r"(.+ )?(sub-?)?(totals?|totale|totaal|totalt)|sum|summe|summa|somme|suma|soma|gesamt(ergebnis)?|insgesamt"
_MEAN = r"mean|average|avg|mittelwert|durchschnitt|moyenne|promedio|gemiddelde"
_NAMED: dict[str, list[Statistic]] = {
    rf"{_SUM}|{_MEAN}|m[eé]dia|mittel|overall|all": [np.sum, np.mean],
    r"median[ae]?": [np.median],
    r"min(imum)?": [np.min],
    r"max(imum)?": [np.max],
    r"n|count|anzahl": [len],
    r"sd|std|st(an)?d?(ard)?\.? ?dev.*": [np.std, partial(np.std, ddof=1)],
    r"var(iance)?": [np.var, partial(np.var, ddof=1)],
    r"sem?": [lambda values: values.std(ddof=1) / np.sqrt(len(values))],
}
"""The statistics that each label can stand for."""


def _label(words: str) -> re.Pattern[str]:
    return re.compile(rf"({words})[.:]?", re.IGNORECASE)


_TOTAL, _HINT = _label(_SUM), _label("|".join(_NAMED))
_UNMISTAKABLE = _label(rf"{_SUM}|{_MEAN}|median|sd|std|stdev")
"""In the last row, these mark a summary whatever its number."""
_FOOT = 10
"""How many of the last rows may be summaries without a label."""
_SMALL = 20_000
"""Up to this many cells, every column is searched for a mean without a label."""


@np.errstate(all="ignore")
def observed_rows(columns: list[list[str]], rows: list[int], origin: str) -> tuple[int, list[str]]:
    """Return how many rows to keep, and notes. A last row that is the total goes. Other summaries are refused."""
    count, notes = len(rows), []
    labels, repeated = _labels(columns)
    if _TOTAL.fullmatch(labels.get(count - 1, "")) and any(_is(column, count - 1, [np.sum]) for column in columns):
        count -= 1
        notes.append(f"Row {rows[-1]} of {origin} (`{labels[count]}`) is the sum of the rows above, and is left out.")
        columns = [column[:count] for column in columns]

    gap = next((at for at in range(1, count) if rows[at] > rows[at - 1] + 1), None)
    foot = range(max(0, count - _FOOT), count) if count * len(columns) <= _SMALL else ()

    def is_summary(at: int, column: list[str]) -> bool:
        if not is_number(column[at]):
            return False
        if at in labels:
            statistics = next(named for words, named in _NAMED.items() if _label(words).fullmatch(labels[at]))
            if (at == count - 1 and _UNMISTAKABLE.fullmatch(labels[at])) or _is(column, at, statistics):
                return True
        if at == gap and _is(column, at, [np.sum, np.mean]):
            return True
        return _is_unlikely_mean(column, at) or (at == count - 1 and _is_unlikely_sum(column))

    for at in sorted({*labels, *foot, count - 1, gap or 0} - {count}):
        if any(is_summary(at, column) for column in columns):
            summaries = [at, *(later for later in sorted(labels) if at < later < count)]
            shown = few(f"row {rows[row]} (`{labels.get(row) or _first_cell(columns, row)}`)" for row in summaries)
            raise InputError(
                f"{origin} seems to have a summary of its other rows in {shown}. Remove every summary. If it is an "
                "observation, give it another label or move it to the top."
            )
    for label, places in repeated.items():
        notes.append(f"{origin} has `{label}` in {rows_named(rows[at] for at in places)}, read as data like any other.")
    return count, notes


def _labels(columns: list[list[str]]) -> tuple[dict[int, str], dict[str, list[int]]]:
    """Return the labels that hint at a summary by position, and the positions of each `Total` that recurs.

    A word that recurs is a group's label, such as a rating of `average`, unless it is `Subtotal`.
    """
    labels, repeated = {}, {}
    for column in columns:
        for label, count in Counter(column).items():
            if not _HINT.fullmatch(label):
                continue
            if count == 1 or label.lower().startswith("sub"):
                labels[column.index(label)] = label
            elif _TOTAL.fullmatch(label):
                repeated[label] = [at for at, cell in enumerate(column) if cell == label]
    return labels, repeated


def _first_cell(columns: list[list[str]], at: int) -> str:
    return next(column[at] for column in columns if column[at])


def _numbers(column: list[str], at: int) -> tuple[float, Array]:
    """Return a cell's number and those that it could sum up: the ones above it or, for the first row, below it."""
    decimal = next(iter(decimal_marks(column)), ".")
    others = np.array([number(cell, decimal) for cell in column[:at] or column[1:]])
    return number(column[at], decimal), others[np.isfinite(others)]


def _last_digit(cell: str) -> float:
    """Return the unit of a number's last digit, such as 0.01 for `3,05`."""
    decimals = re.search(r"[.,](\d+)$", cell)
    return 10.0 ** -len(decimals[1]) if decimals else 1.0 if "e" not in cell.lower() else 0.0


def _is(column: list[str], at: int, statistics: Iterable[Statistic]) -> bool:
    """Say whether a cell is one of these statistics of the others, to the digits that it shows."""
    if not is_number(column[at]):
        return False
    value, others = _numbers(column, at)
    rounding = 0.5001 * _last_digit(column[at]) + 1e-12 * abs(value)
    return len(others) > 1 and any(abs(statistic(others) - value) <= rounding for statistic in statistics)


def _is_unlikely_mean(column: list[str], at: int) -> bool:
    """Say whether a cell is the mean of those above, to more digits than they have or than chance would give."""
    if at < 3 or not _is(column, at, [np.mean]):
        return False
    digit, others = _last_digit(column[at]), _numbers(column, at)[1]
    if not np.ptp(others):  # as where the label 3.10 follows rows of 3.1
        return False
    return digit < min(map(_last_digit, column[:at])) or 0 < 1e4 * digit < others.std()


def _is_unlikely_sum(column: list[str]) -> bool:
    """Say whether the last cell is exactly the sum of five or more positive terms, with no negative one."""
    if any(number(cell) >= number(column[-1]) for cell in column[:-1][:100]):
        return False
    total, terms = _numbers(column, len(column) - 1)
    return bool(np.sum(terms > 0) >= 5 and terms.min() >= 0 and np.isclose(terms.sum(), total, rtol=1e-9, atol=0))
