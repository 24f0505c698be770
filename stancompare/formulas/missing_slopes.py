"""Test whether a term's effect differs between groups to which the formulas give only an intercept.

Without a varying slope, repeated rows of one group count as independent evidence for the term's mean effect. The test
is the F test of the interaction between the groups and the term, with every varying effect taken as fixed. For a
discrete outcome it is the score test: the same F test on the working response of the fit without the interaction.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.formulas.families import FAMILIES
from stancompare.records import Design, Formula, ModelResult, Term

LEVEL = 0.01
"""The chance of a false alarm in a comparison, over all its tests."""
MOST_WORK = 2e9
"""Rows times the squared number of other columns. A larger test would take over a second, and is left out."""
STEPS, LARGEST_ETA = 8, 12.0
"""Fisher scoring takes so many steps. The bound holds a group whose outcomes are all at one end."""
NUDGE = 1e-4
"""The step of the central difference that gives the slope of the inverse link."""
ROUNDING = 1e-9
"""A column that keeps less than this share of its sum of squares follows from the others."""


@dataclass(frozen=True)
class MissingSlope:
    term: Term
    group: tuple[str, ...]
    varying: Term
    """The varying term that would allow for it."""
    p_value: float

    def added_to(self, formula: Formula) -> Formula:
        is_lacking = any(term.group == self.group for term in formula.terms) and not _has(formula, self.varying)
        has_intercept = _has(formula, Term(factors=(), group=self.group))
        slope = self.varying if has_intercept else self.varying.model_copy(update={"is_correlated": False})
        return formula.model_copy(update={"terms": (*formula.terms, slope)}) if is_lacking else formula


def missing_slopes(fits: Sequence[tuple[ModelResult, Mapping[str, Any]]]) -> list[MissingSlope]:
    """Return the slopes that the data call for and the formulas lack. Each formula comes with its program's data."""
    formulas = [model.design.formula for model, _ in fits if model.design]
    designs = [(model.design, model, data) for model, data in fits if model.design and model.design.varying]
    tests: dict[tuple[Term, tuple[str, ...]], MissingSlope | None] = {}
    for design, model, data in sorted(designs, key=lambda each: -len(each[0].formula.terms)):
        for term, at, ways in _candidates(design):
            group = design.varying[at].term.group
            if (term, group) in tests or any(_has(design.formula, way) for way in ways):
                continue
            tests[term, group] = None
            is_allowed = any(_is_on_each_side(formulas, term, way) for way in ways)
            if not is_allowed and (p_value := _p_value(design, model, data, term, at)) is not None:
                way = max(ways, key=lambda way: sum(_has(formula, way) for formula in formulas))
                tests[term, group] = MissingSlope(term, group, way, p_value)
    made = [test for test in tests.values() if test]
    return [test for test in made if test.p_value < LEVEL / len(made)]


def _has(formula: Formula, term: Term) -> bool:
    return any(own.key[:3] == term.key[:3] for own in formula.terms)


def _is_on_each_side(formulas: list[Formula], term: Term, slope: Term) -> bool:
    """A term is weighed only among formulas of the same varying terms, so a slope on one side of it does not count."""
    return {_has(each, term) for each in formulas} == {_has(each, term) for each in formulas if _has(each, slope)}


def _candidates(design: Design) -> Iterator[tuple[Term, int, list[Term]]]:
    """Yield each fixed term with each varying intercept's position, and the ways to let the one vary by the other."""
    factors = design.coding.factors
    for at, each in enumerate(design.varying):
        for term in design.formula.fixed if not each.term.factors else ():
            is_factor = [part.text in factors for part in term.factors]
            ways = []
            if design.terms.count(term.label) == 1 and (len(is_factor) == 1 or not any(is_factor)):
                # An interaction can join the bar only after its parts, so its slope stands alone.
                ways.append(Term(factors=term.factors, group=each.term.group, is_correlated=len(is_factor) == 1))
            if all(is_factor):
                ways.append(Term(factors=(), group=(*each.term.group, *term.columns)))
            if is_factor == [True] and len(ways) == 1:  # of several contrasts, so the simpler way comes first
                ways.append(Term(factors=term.factors, group=each.term.group, is_correlated=True))
            if ways:
                yield term, at, ways


def _p_value(design: Design, model: ModelResult, data: Mapping[str, Any], term: Term, at: int) -> float | None:
    """Return None where the design cannot tell slopes from noise, as with one row for each group and condition."""
    rows, owners = data["N"], np.array(design.terms)
    alike = [n for n, each in enumerate(design.varying) if each.term.group == design.varying[at].term.group]
    others = [n for n in range(len(design.varying)) if n not in alike]
    if rows * (data["K"] + sum(len(design.varying[n].groups) for n in others)) ** 2 > MOST_WORK:
        return None
    groups = [np.unique(effects, return_inverse=True)[1] for effects in data["effect_of"]]
    of_others = (data["loading"][n][:, None] * (groups[n][:, None] == np.arange(groups[n].max() + 1)) for n in others)
    shared = np.hstack([data["Z"], *of_others])
    lower = [other.label for other in design.formula.fixed if other.key[0] < term.key[0]]
    own = np.hstack([data["loading"][alike].T, data["Z"][:, np.isin(owners, lower)]])
    outcome, roots = _working_response(design, model, data, own, shared, groups[at])
    with_slopes = np.hstack([own, data["Z"][:, owners == term.label]])
    (before, fewer), (after, more) = (
        _residuals(outcome * roots, each * roots[:, None], shared * roots[:, None], groups[at])
        for each in (own, with_slopes)
    )
    if not fewer < more < rows or not after @ after > ROUNDING * (before @ before):
        return None
    ratio = max(before @ before / (after @ after) - 1, 0) * (rows - more) / (more - fewer)
    return float(scipy.special.fdtrc(more - fewer, rows - more, ratio))


def _working_response(
    design: Design, model: ModelResult, data: Mapping[str, Any], own: Array, shared: Array, groups: Array
) -> tuple[Array, Array]:
    """Return the outcome on the scale of the linear predictor, less the offsets, and the roots of its weights."""
    family, y, offsets = FAMILIES[design.family], data["y"], data["offsets"]
    if family.takes_categories:  # on whose numbers an F test is nearly right
        return y - y.mean(), np.ones(len(y))
    if not family.is_discrete:
        return family.link.apply(y) - offsets, np.ones(len(y))
    trials, rng = data.get("trials", np.ones(len(y), int)), np.random.default_rng(0)
    given = {name: np.array(summary.mean or 1) for name, summary in model.parameters.items()} | {"trials": trials}
    eta = family.link.apply((y + 0.5) / (trials + 1))
    for _ in range(STEPS):
        _, mean, variance = family.simulate(eta, given, rng)
        slope = trials * (family.link.inverse(eta + NUDGE) - family.link.inverse(eta - NUDGE)) / (2 * NUDGE)
        slope, variance = np.maximum(slope, ROUNDING), np.maximum(variance, ROUNDING)
        outcome, roots = eta - offsets + (y - mean) / slope, slope / np.sqrt(variance)
        left, _ = _residuals(outcome * roots, own * roots[:, None], shared * roots[:, None], groups)
        eta = np.clip(outcome + offsets - left / roots, -LARGEST_ETA, max(LARGEST_ETA, eta.max()))
    return outcome, roots


def _residuals(outcome: Array, own: Array, shared: Array, groups: Array) -> tuple[Array, int]:
    """Return the residuals and the rank of least squares, where each group has its own coefficients of `own`."""
    values, rank = np.column_stack([own, shared, outcome]), 0
    totals = scipy.sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    for at in range(own.shape[1]):  # Gram-Schmidt within all the groups at once
        column = values[:, at].copy()
        squares = totals @ column**2
        is_new = squares > ROUNDING * (totals @ own[:, at] ** 2)
        column *= np.where(is_new, 1 / np.sqrt(np.where(is_new, squares, 1)), 0)[groups]
        values -= column[:, None] * (totals @ (column[:, None] * values))[groups]
        rank += int(is_new.sum())
    rest, outcome = values[:, own.shape[1] : -1] / np.linalg.norm(shared, axis=0).clip(1e-300), values[:, -1]
    sizes, axes = np.linalg.eigh(rest.T @ rest)
    axes = axes[:, sizes > ROUNDING] / np.sqrt(sizes[sizes > ROUNDING])
    return outcome - rest @ (axes @ (axes.T @ (outcome @ rest))), rank + axes.shape[1]
