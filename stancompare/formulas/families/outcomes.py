"""Read an outcome's categories, and the columns that say how it was observed."""

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.formulas.expressions.values import Labels
from stancompare.formulas.predictors import Predictors
from stancompare.inputs.columns import TRUTH
from stancompare.records import Addition, Formula
from stancompare.wording import listed

CENSORING = {"none": 0, "right": 1, "left": -1}


def categories_of(formula: Formula, predictors: Predictors) -> tuple[Array, list[float] | list[str]]:
    """Return each row's position, from 0, among the categories that occur, and their numbers or labels."""
    outcome = formula.order or formula.outcome
    if outcome.is_column:
        column = predictors.table.column(outcome.text)
        is_ordered = column.cells.dtype == "category" and column.cells.cat.ordered
        is_number = (column.numeric or column.logical) and not is_ordered
    else:
        is_ordered, is_number = bool(formula.order), not isinstance(predictors.value(outcome), Labels)
    if is_number:
        numbers, positions = np.unique(predictors.number(outcome), return_inverse=True)
        return positions, numbers.tolist()
    labels = predictors.value(outcome)
    assert isinstance(labels, Labels)
    present = set(labels.cells)
    order = [label for label in labels.order if label in present]
    if not is_ordered:
        levels = ", ".join(map(repr, order[:10]))
        raise InputError(
            f"The labels of `{outcome.label}` have no order. List them from the lowest to the highest, as in "
            f"factor({outcome.columns[0]}, levels=c({levels})) ~ x, or give numbers or an ordered pandas Categorical."
        )
    return np.array([order.index(label) for label in labels.cells]), order


def standard_errors_of(formula: Formula, predictors: Predictors) -> Array:
    """Return those of `se(s)`, or else zeros. A new row may have 0, which asks for its true effect."""
    if formula.addition is None or formula.is_censored:
        return np.zeros(len(predictors.table))
    errors = predictors.number(formula.addition.value)
    for row in np.flatnonzero(errors < 0 if predictors.is_new else errors <= 0).tolist():
        place, name = predictors.table.places()[row], formula.addition.value.label
        raise InputError(f"A standard error must be positive, but `{name}` is {errors[row]:g} in {place}.")
    return errors


def censoring_of(addition: Addition, predictors: Predictors) -> Array:
    """Return 1 for each row that is censored on the right, -1 for the left, and otherwise 0."""
    value, is_event = predictors.value(addition.value), addition.kind == "Surv"
    if isinstance(value, Labels):
        words = TRUTH if is_event else CENSORING | {"false": 0, "true": 1}
        known = words | {str(code): code for code in (-1, 0, 1, 2)}
        codes = np.array([known.get(label.lower(), np.nan) for label in np.ravel(value.cells)])
    else:
        codes = predictors.number(addition.value)
    codes = np.broadcast_to(codes, len(predictors.table))
    if is_event and codes.max() == 2 and codes.min() >= 1:  # R's other coding, in which 2 is the event
        codes = codes - 1
    for row in np.flatnonzero(~np.isin(codes, (0, 1) if is_event else (-1, 0, 1))).tolist():
        rule = "1 for an event and 0 for a censored time, or else 2 and 1"
        rule = rule if is_event else f"0, 1 or -1, or else {listed(CENSORING)}"
        raise InputError(f"`{addition.value.label}` must be {rule}. It is not in {predictors.table.places()[row]}.")
    return (1 - codes if is_event else codes).astype(int)
