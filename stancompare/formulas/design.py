"""Turn a formula and a table into the data of a regression program: for the fitted rows, and for new ones."""

import math
from collections.abc import Callable
from itertools import combinations, product
from typing import Any

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.formulas.families import DEFAULT_FAMILY, check_counts
from stancompare.formulas.predictors import Matrix, Predictors
from stancompare.inputs.data import Sample
from stancompare.inputs.tables import Table
from stancompare.records import Design, Formula, Term, Varying
from stancompare.wording import listed

ROUNDING = 1e-14
"""Rounding may move a number by this share of its size, and a column that is computed by a hundred times as much."""
MOST_CONTRASTS = 6
"""A varying term of more columns has so many correlations that its integral would take too long."""
LEAST_DIRECTION = 1e-8
"""A standardised column that is this near to the others has lost half its digits, and counts as following from them."""


def make_design(
    formula: Formula, table: Table, *, shares_scale: bool = False, has_own: Callable[..., object] = lambda *_: False
) -> tuple[Design, dict[str, Any]]:
    """Return what the rows teach about the terms, and the program's data for those rows, but for the family's part.

    `has_own` tells from a coefficient's name and its term's whether the user gave it a prior.
    """
    predictors = Predictors(table)
    matrix = predictors.matrix(formula.fixed)
    own = [at for at, name in enumerate(matrix.names) if has_own(name, matrix.terms[at].label)]
    means, basis = _orthogonalised(matrix, formula, shares_scale, own)
    if not shares_scale:
        _check_shared_parts(formula, predictors, matrix)
    varying = [each for term in formula.terms if term.group for each in _varying(term, formula, predictors)]
    others = {name: _of_parameter(name, other, predictors, has_own) for name, other in formula.others.items()}
    if twice := [name for other, _ in others.values() for name in (*other.names, *other.terms) if name in matrix.names]:
        raise InputError(f"Two coefficients would be called `{twice[0]}`. Rename the column of that name.")
    offsets_of(formula, predictors)  # so that the coding holds their columns and transforms too
    trials_of(formula, predictors)
    design = Design(
        formula=formula,
        family=DEFAULT_FAMILY,
        coding=predictors.coding,
        names=matrix.names,
        terms=[term.label for term in matrix.terms],
        means=means.tolist(),
        spreads=matrix.values.std(axis=0).tolist(),
        basis=basis.tolist(),
        varying=varying,
        shares_scale=shares_scale,
        own_columns=own,
        others={name: other for name, (other, _) in others.items()},
    )
    count, widths = len(design.names), np.array(design.widths, int)
    fixed = {"K": count, "Z": (matrix.values - means) @ basis, "F": len(widths)}
    fixed |= {"first": 1 + np.cumsum(widths) - widths, "width": widths}
    data = {"N": len(table), **fixed, **_beside_fixed(design, predictors)}
    del data["term_of"]  # which only new groups need
    return design, data | {key: value for _, more in others.values() for key, value in more.items()}


def _of_parameter(
    name: str, formula: Formula, predictors: Predictors, has_own: Callable[..., object]
) -> tuple[Design, dict[str, Any]]:
    """Return the design and the data of a parameter's linear predictor, with its name before each of theirs."""

    def renamed(*names: str) -> list[str]:
        return [f"{name}_{each}" for each in names]

    predictors.matrix(formula.fixed)  # so that the whole formula's coding says how to read these columns too
    design, data = make_design(formula, predictors.table, has_own=lambda *names: has_own(*renamed(*names)))
    design = design.model_copy(update={"names": renamed(*design.names), "terms": renamed(*design.terms)})
    return design, {f"{name}_{key}": data[key] for key in ("K", "Z", "F", "first", "width")}


def new_rows_data(design: Design, table: Table) -> dict[str, Any]:
    """Return the design matrix `X` of new rows, with any intercept, and their offsets, trials and groups.

    The effects of groups that were not fitted come after all the others, so `z` is longer by those than it was in
    the fit, and its first elements mean what they did. `term_of` gives each effect's term.
    """
    formula, predictors = design.formula, Predictors(table, design.coding.model_copy(deep=True), is_new=True)
    columns = np.hstack([np.ones((len(table), int(formula.has_intercept))), predictors.matrix(formula.fixed).values])
    return {"X": columns, "trials": trials_of(formula, predictors), **_beside_fixed(design, predictors)}


def trials_of(formula: Formula, predictors: Predictors) -> Array:
    """Return each row's number of trials, which is 1 unless the formula gives it."""
    if formula.trials is None:
        return np.ones(len(predictors.table), int)
    trials = predictors.number(formula.trials)
    check_counts(Sample(formula.trials.text, trials, predictors.table.places()))
    return trials.astype(int)


def _beside_fixed(design: Design, predictors: Predictors) -> dict[str, Any]:
    """Return the program's data on the offsets and the varying terms."""
    rows = len(predictors.table)
    # Each effect is that of a term, by its number, in one group.
    effects = [(number, group) for number, term in enumerate(design.varying, 1) for group in term.groups]
    positions = {effect: position for position, effect in enumerate(effects, 1)}
    effect_of, loadings = np.empty((len(design.varying), rows), int), np.ones((len(design.varying), rows))
    for at, varying in enumerate(design.varying):
        groups = predictors.groups(varying.term.group)
        effect_of[at] = [positions.setdefault((at + 1, group), len(positions) + 1) for group in groups]
        if varying.centres:
            for part, centres, weights in zip(varying.term.factors, varying.centres, varying.weights, strict=True):
                loadings[at] *= (predictors.matrix([Term(factors=(part,))]).values - centres) @ weights
            loadings[at] /= varying.scale
        elif varying.term.factors:
            loadings[at] = (_slope(varying.term, predictors) - varying.centre) / varying.scale
    return {
        "offsets": offsets_of(design.formula, predictors),
        "G": len(design.varying),
        "J": len(positions),
        "term_of": np.array([number for number, _ in positions], int),
        "effect_of": effect_of,
        "loading": loadings,
    }


def offsets_of(formula: Formula, predictors: Predictors) -> Array:
    return sum(map(predictors.number, formula.offsets), np.zeros(len(predictors.table)))


def _orthogonalised(matrix: Matrix, formula: Formula, shares_scale: bool, own: list[int]) -> tuple[Array, Array]:
    """Return the columns' means, (K,), and the basis, (K, K), of Z = (X - means) basis.

    Each term's columns Z_t have Z_t'Z_t = N I, and are orthogonal to the terms that it is built on. If all terms
    share one scale, Z'Z = N I. The columns `own` take no part in that, and are only centred.
    """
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
    means, spreads = values.mean(axis=0), values.std(axis=0)
    upper = np.linalg.qr((values - means) / spreads, mode="r") / np.sqrt(rows)
    # A column far from 0 has lost digits to rounding, which must not pass for a direction of its own.
    least = max(LEAST_DIRECTION, ROUNDING * float(np.max(np.abs(means) / spreads)))
    for column in np.flatnonzero(np.abs(np.diag(upper)) < least):
        weights = scipy.linalg.solve_triangular(upper[:column, :column], upper[:column, column])
        involved = [matrix.terms[at].label for at in (*np.flatnonzero(np.abs(weights) > 100 * LEAST_DIRECTION), column)]
        raise InputError(
            f"`{formula.text}` does not have full rank: `{matrix.names[column]}` follows exactly from the other "
            f"columns of {listed(involved)}, so their effects cannot be told apart. Leave one of those terms out."
        )
    basis = np.diag(spreads)
    if rest := [at for at in range(count) if at not in own]:
        upper, terms = (
            np.asarray(np.linalg.qr(upper[:, rest], mode="r")) if own else upper,
            [matrix.terms[at] for at in rest],
        )
        basis[np.ix_(rest, rest)] = _whitening(upper) if shares_scale else _by_term(upper, terms)
    return means, basis / spreads[:, None]


def _by_term(columns: Array, terms: list[Term]) -> Array:
    """Return the basis that whitens each term's columns, once its lower-order terms are projected out."""
    basis, factors = np.zeros(columns.shape), [term.key[0] for term in terms]
    for whole in dict.fromkeys(factors):
        own = [at for at, other in enumerate(factors) if other == whole]
        used = [at for at, other in enumerate(factors) if other < whole] + own
        if len(used) == 1:  # the usual case, which thousands of subsets must not pay a decomposition for
            basis[own[0], own[0]] = 1 / np.linalg.norm(columns[:, own[0]])
        else:
            basis[np.ix_(used, own)] = _whitening(np.asarray(np.linalg.qr(columns[:, used], mode="r")))[:, -len(own) :]
    return basis


def _whitening(upper: Array) -> Array:
    """Invert the triangle of a QR decomposition, with the signs that keep each column's direction."""
    return np.triu(np.linalg.inv(upper * np.sign(np.diag(upper))[:, None]))


def _check_shared_parts(formula: Formula, predictors: Predictors, matrix: Matrix) -> None:
    """Refuse two interactions that both span a term which is left out. Whichever came first would get its effect."""
    present = {term.key[0] for term in formula.fixed}
    for first, second in combinations((term for term in formula.fixed if len(term.factors) > 1), 2):
        if (common := first.key[0] & second.key[0]) and common not in present:
            by_itself = predictors.matrix([term for term in formula.fixed if term.key[0] <= second.key[0]])
            if by_itself.terms.count(second) > matrix.terms.count(second):
                part = Term(factors=tuple(factor for factor in first.factors if factor.text in common))
                raise InputError(
                    f"`{first.label}` and `{second.label}` both hold the effect of `{part.label}`, so its prior would "
                    f"depend on their order. Add `{part.label}` to the formula, which spans the same model."
                )


def _is_constant(values: Array) -> Array:
    return np.ptp(values, axis=0) <= 100 * ROUNDING * np.abs(values).max(axis=0)


def _constant(term: Term) -> InputError:
    return InputError(f"`{term.label}` is the same in every row, so it can explain nothing. Leave it out.")


def _slope(term: Term, predictors: Predictors) -> Array:
    values = predictors.matrix([Term(factors=term.factors)]).values
    if values.shape[1] > 1:
        raise InputError(
            f"The slope in `{term.label}` has {values.shape[1]} columns, and an independent slope must be one number "
            "or a factor of two labels. For a factor f of more, write (f | group), or (1 | group) + (1 | group:f)."
        )
    if not values.size:
        raise _constant(term)
    return values[:, 0]


def _varying(term: Term, formula: Formula, predictors: Predictors) -> list[Varying]:
    groups = sorted(set(predictors.groups(term.group)))
    if len(groups) < 2:
        raise InputError(f"`{term.label}` needs several groups, but all the rows are in one. Leave it out.")
    if not term.factors:
        return [Varying(term=term, groups=groups)]
    if term.is_correlated:
        return _correlated(term, groups, predictors)
    if _is_constant(slope := _slope(term, predictors)):
        raise _constant(Term(factors=term.factors))
    # Centring a number would move the point at which the groups' lines meet. A factor's baseline must not matter.
    is_factor = any(part.text in predictors.coding.factors for part in term.factors)
    if is_factor and (intercepts := Term(factors=(), group=term.group)).key not in {x.key for x in formula.terms}:
        raise InputError(
            f"In lme4, `{term.label}` gives each group an effect for each label, and not only their difference. "
            f"Add `{intercepts.label}`."
        )
    centre = float(slope.mean()) if is_factor else 0.0
    return [Varying(term=term, groups=groups, centre=centre, scale=float(np.sqrt(np.mean((slope - centre) ** 2))))]


def _correlated(term: Term, groups: list[tuple[str, ...]], predictors: Predictors) -> list[Varying]:
    """Centre each variable. One of several columns gets orthonormal contrasts, so that its coding does not matter."""
    centres, choices, scale = [], [], 1.0
    for part in term.factors:
        alone = Formula(outcome=part, terms=(Term(factors=(part,)),))
        means, basis = _orthogonalised(predictors.matrix(alone.terms), alone, False, [])
        centres.append(means.tolist())
        choices.append(basis.T.tolist() if len(means) > 1 else [[1.0]])
        scale /= 1 if len(means) > 1 else basis.item()
    if math.prod(map(len, choices)) > MOST_CONTRASTS:
        raise InputError(
            f"The slope in `{term.label}` has over {MOST_CONTRASTS} columns, whose correlations are too many. For a "
            "factor f of many labels, write (1 | group) + (1 | group:f)."
        )
    return [
        Varying(term=term, groups=groups, centres=centres, weights=list(weights), scale=scale)
        for weights in product(*choices)
    ]
