"""Turn a formula and a table into the data of a regression program: for the fitted rows, and for new ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.formulas.predictors import Matrix, Predictors
from stancompare.inputs.tables import Table
from stancompare.records import Coding, Design, Formula, Term, Varying
from stancompare.wording import listed


def make_design(formula: Formula, table: Table) -> tuple[Design, dict[str, Any]]:
    """Return what the rows teach about the terms, and the program's data for those rows, but for the family's part."""
    predictors = Predictors(table)
    matrix = predictors.matrix(formula.fixed)
    means, basis = _orthogonalised(matrix, formula)
    varying = [_varying(term, predictors) for term in formula.terms if term.group]
    _offsets(formula, predictors)  # so that the coding holds their transforms too
    design = Design(
        formula=formula,
        coding=predictors.coding,
        names=matrix.names,
        terms=[term.label for term in matrix.terms],
        means=means.tolist(),
        basis=basis.tolist(),
        varying=varying,
    )
    return design, _data(design, predictors, matrix)


def new_rows_data(design: Design, table: Table) -> dict[str, Any]:
    """Return the program's data for new rows, with a stand-in for the outcome, which the table need not have.

    The effects of groups that were not fitted come after all the others, so `z` is longer by those than it was in
    the fit, and its first elements mean what they did.
    """
    predictors = Predictors(table, design.coding.model_copy(deep=True), is_new=True)
    data = _data(design, predictors, predictors.matrix(design.formula.fixed))
    if trials := design.formula.trials:
        data["trials"] = whole_numbers(predictors.number(trials), trials.text, table)
    return {**design.constants, **data, "y": np.full(len(table), 0 if trials else 1)}


def check_row_by_row(formula: Formula, table: Table, coding: Coding) -> None:
    """Refuse a term whose value in one row depends on the others in a way that new rows could not repeat."""
    parts = [part for term in formula.terms for part in term.factors] + list(formula.offsets)
    for part in (part for part in dict.fromkeys(parts) if not part.is_column and part.columns):
        whole = Predictors(table, coding.model_copy(deep=True))
        values = whole.matrix([Term(factors=(part,))]).values
        for rows in ([0], [len(table) - 1], list(range(0, len(table), 2))):
            some = Predictors(table.take(np.array(rows)), whole.coding, is_new=True)
            try:
                agrees = np.allclose(some.matrix([Term(factors=(part,))]).values, values[rows], 1e-9, 1e-12)
            except ValueError:
                agrees = False
            if not agrees:
                raise InputError(
                    f"`{part.text}` depends on the other rows, so it would mean something else for new ones. Use "
                    "center(x) or scale(x), which remember the fitted rows, or make it a column of the table."
                )


def whole_numbers(values: Array, name: str, table: Table) -> Array:
    if (bad := (values < 0) | (values % 1 != 0) | (values >= 2**31)).any():
        row = int(bad.argmax())
        raise InputError(
            f"`{name}` must hold counts, which are whole numbers from 0 to two billion, but has {values[row]:.12g} in "
            f"row {table.rows[row]}. Correct it, or choose another --family."
        )
    return values.astype(int)


def _data(design: Design, predictors: Predictors, matrix: Matrix) -> dict[str, Any]:
    rows, count = len(predictors.table), len(design.names)
    means, basis = np.array(design.means), np.array(design.basis).reshape(count, count)
    # Each effect is that of a term, by its number, in one group.
    effects = [(number, group) for number, term in enumerate(design.varying, 1) for group in term.groups]
    positions = {effect: position for position, effect in enumerate(effects, 1)}
    effect_of, loadings = np.empty((len(design.varying), rows), int), np.ones((len(design.varying), rows))
    for at, varying in enumerate(design.varying):
        groups = predictors.groups(varying.term.group)
        effect_of[at] = [positions.setdefault((at + 1, group), len(positions) + 1) for group in groups]
        if varying.term.factors:
            loadings[at] = (_slope(varying.term, predictors) - varying.centre) / varying.scale
    return {
        "N": rows,
        "K": count,
        "Z": (matrix.values - means) @ basis,
        "offsets": _offsets(design.formula, predictors),
        "G": len(design.varying),
        "J": len(positions),
        "term_of": np.array([number for number, _ in positions], int),
        "effect_of": effect_of,
        "loading": loadings,
        "means": means,
        "basis": basis,
    }


def _offsets(formula: Formula, predictors: Predictors) -> Array:
    return sum(map(predictors.number, formula.offsets), np.zeros(len(predictors.table)))


def _orthogonalised(matrix: Matrix, formula: Formula) -> tuple[Array, Array]:
    """Return the columns' means, (K,), and the basis, (K, K), for which Z = (X - means) basis has Z'Z = N I."""
    values, (rows, count) = matrix.values, matrix.values.shape
    for term in formula.fixed:
        if term not in matrix.terms:
            raise _constant(term)
    if not count:
        return np.empty(0), np.empty((0, 0))
    for column in np.flatnonzero(_is_constant(values)):
        if matrix.terms.count(term := matrix.terms[column]) == 1:
            raise _constant(term)
        raise InputError(
            f"The term `{term.label}` cannot be estimated, since `{matrix.names[column]}` is the same in every row: "
            "some combination of labels has no rows. Merge labels, or leave the term out."
        )
    if count >= rows:
        widest = max(formula.fixed, key=matrix.terms.count)
        raise InputError(
            f"`{formula.text}` has {count + 1:,} coefficients, but there are only {rows:,} rows. Leave some terms out: "
            f"`{widest.label}` has {matrix.terms.count(widest):,} of the coefficients."
        )
    means, spreads = values.mean(axis=0), values.std(axis=0)
    upper = np.linalg.qr((values - means) / spreads, mode="r") / np.sqrt(rows)
    # A column far from 0 has lost digits to rounding, which must not pass for a direction of its own.
    least = max(1e-8, 1e-14 * float(np.max(np.abs(means) / spreads)))
    for column in np.flatnonzero(np.abs(np.diag(upper)) < least):
        weights = scipy.linalg.solve_triangular(upper[:column, :column], upper[:column, column])
        involved = [matrix.terms[at].label for at in (*np.flatnonzero(np.abs(weights) > 1e-6), column)]
        raise InputError(
            f"`{formula.text}` does not have full rank: `{matrix.names[column]}` follows exactly from the other "
            f"columns of {listed(involved)}, so their effects cannot be told apart. Leave one of those terms out."
        )
    upper *= np.sign(np.diag(upper))[:, None]
    return means, np.triu(np.linalg.inv(upper)) / spreads[:, None]


def _is_constant(values: Array) -> Array:
    return np.ptp(values, axis=0) <= 1e-12 * np.abs(values).max(axis=0)


def _constant(term: Term) -> InputError:
    return InputError(f"`{term.label}` is the same in every row, so it can explain nothing. Leave it out.")


def _slope(term: Term, predictors: Predictors) -> Array:
    values = predictors.matrix([Term(factors=term.factors)]).values
    if values.shape[1] > 1:
        raise InputError(
            f"The slope in `{term.label}` has {values.shape[1]} columns, and a varying slope must be one number or a "
            "factor of two labels. For a factor f of more, write (1 | group:f)."
        )
    if not values.size:
        raise _constant(term)
    return values[:, 0]


def _varying(term: Term, predictors: Predictors) -> Varying:
    groups = sorted(set(predictors.groups(term.group)))
    if len(groups) < 2:
        raise InputError(f"`{term.label}` needs several groups, but all the rows are in one. Leave it out.")
    if not term.factors:
        return Varying(term=term, groups=groups)
    if _is_constant(slope := _slope(term, predictors)):
        raise _constant(Term(factors=term.factors))
    return Varying(term=term, groups=groups, centre=float(slope.mean()), scale=float(slope.std()))


def residual_share(data: Mapping[str, Any], outcome: Array) -> float:
    """Return the share of an outcome's sum of squares about its mean that least squares leaves unexplained."""
    centred = outcome - outcome.mean()
    residuals = centred - data["Z"] @ (centred @ data["Z"]) / len(outcome)
    return float(residuals @ residuals / (centred @ centred)) if centred.any() else 0.0
