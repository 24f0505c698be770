"""The kinds of value inside a formula, and R's operators on them."""

from dataclasses import dataclass

import numpy as np

from stancompare.arrays import Array
from stancompare.inputs.columns import alphabetical
from stancompare.records import as_label
from stancompare.wording import listed


class Unusable(ValueError):
    """A value that an operator or a function cannot take. The message is a clause, to follow a colon."""


@dataclass(frozen=True)
class Logical:
    cells: Array
    """1 and 0, or NaN where R would have NA."""


@dataclass(frozen=True)
class Labels:
    cells: Array
    order: list[str]
    """Every label that the cells may have, with the baseline first."""
    numbers: Array | None = None
    """What the labels count as in arithmetic, if they are TRUE and FALSE or stand for a file's codes."""


Value = Array | Logical | Labels | list["Value"]
"""An array is one number, one for each row, or a basis (row, column). A list comes from c(...)."""

_ARITHMETIC = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power, "%%": np.mod, "%/%": np.floor_divide
}  # fmt: skip
_TESTS = {
    "==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "&": np.logical_and, "|": np.logical_or, "!": np.logical_not,
}  # fmt: skip
OPERATORS = frozenset([*_ARITHMETIC, *_TESTS, "%in%", "("])


def numbers(value: Value) -> Array:
    if isinstance(value, Logical):
        return value.cells
    if isinstance(value, Labels):
        if value.numbers is None:
            raise Unusable(f"it needs numbers, and has labels such as `{value.order[0]}`")
        return value.numbers
    if isinstance(value, list) or np.ndim(value) > 1:
        raise Unusable("it needs one number for each row, and has several")
    return value


def single(value: Value) -> float:
    if np.ndim(number := numbers(value)) or not np.isfinite(number):
        raise Unusable("its settings must be single numbers, and not columns")
    return float(number)


def each(value: Value) -> list[Value]:
    return value if isinstance(value, list) else [value]


def labels(value: Value) -> Labels:
    """Return a value as R's `factor` would. A cell that is no number gets the empty label, which no factor has."""
    if isinstance(value, Labels):
        return value
    distinct, at = np.unique(numbers(value), return_inverse=True)
    kind = bool if isinstance(value, Logical) else float
    texts = [as_label(kind(number)) if np.isfinite(number) else "" for number in distinct]
    return Labels(np.array(texts, object)[at.reshape(np.shape(numbers(value)))], [*filter(None, dict.fromkeys(texts))])


def single_label(value: Value) -> str:
    if np.ndim(cells := labels(value).cells):
        raise Unusable("its settings must be single labels, and not columns")
    return str(cells)


def operate(operator: str, *operands: Value) -> Value:
    first, last = operands[0], operands[-1]
    if operator == "(":
        return first
    if operator == "%in%":
        if not each(last) or any(np.ndim(labels(member).cells) for member in each(last)):
            raise Unusable("%in% needs a list after it, as in c('a', 'b')")
        return Logical(np.max([numbers(operate("==", first, member)) for member in each(last)], axis=0))
    if operator in _ARITHMETIC:
        return _ARITHMETIC[operator](0.0 if len(operands) == 1 else numbers(first), numbers(last))
    if operator in ("==", "!=") and any(isinstance(side, Labels) and side.numbers is None for side in operands):
        left, right = labels(first), labels(last)
        if isinstance(first, Labels) and not np.ndim(right.cells) and right.order[0] not in left.order:
            raise Unusable(f"there is no label `{right.order[0]}`, but only {listed(left.order, 10)}")
        is_unknown = (left.cells == "") | (right.cells == "")
        return Logical(np.where(is_unknown, np.nan, (left.cells == right.cells) == (operator == "==")))
    sides = np.broadcast_arrays(*map(numbers, operands))
    return Logical(np.where(np.isnan(sides).any(axis=0), np.nan, _TESTS[operator](*sides)))


def choose(test: Value, yes: Value, no: Value) -> Value:
    """R's `ifelse`."""
    is_unknown, is_true = np.isnan(numbers(test)), numbers(test) != 0
    if isinstance(yes, Labels) and isinstance(no, Labels):
        cells = np.where(is_unknown, "", np.where(is_true, yes.cells, no.cells)).astype(object)
        return Labels(cells, sorted({*yes.order, *no.order}, key=alphabetical))
    cells = np.where(is_unknown, np.nan, np.where(is_true, numbers(yes), numbers(no)))
    return Logical(cells) if isinstance(yes, Logical) and isinstance(no, Logical) else cells
