"""Integrate effects out of the terms of a score, so that only the other parameters are reweighted."""

from dataclasses import dataclass

import numpy as np

from stancompare.arrays import Array
from stancompare.elimination import LeftOut
from stancompare.evidence.work import CHEAP
from stancompare.fitting import Fitted
from stancompare.options import BUDGETS
from stancompare.validation.log_lik import LogLik
from stancompare.validation.own_effects import own_effects

FEWEST_DRAWS, ENOUGH_DRAWS = 500, 2000
"""Effects are integrated at about so many draws: fewer where that is costly, and more where it is cheap."""
USUAL_SHARE = 0.05
"""This share of the effort's work may be spent where less would do."""
NORMAL_MODE, OTHER_MODE = 5, 15
"""A mode with its residuals takes so many evaluations of the density. Moving a draw for a unit takes three more."""
MULTIPLICATIONS = 2000
"""So many multiplications of dense matrices take as long as the density of one observation."""


@dataclass(frozen=True)
class Integrated:
    units: Array
    terms: Array
    """(chain, draw, unit), at one draw in `stride`, and NaN on failure."""
    stride: int
    owner: Array | None = None
    """For each coordinate the unit whose own effect it is, or -1. It is None if all effects were integrated."""


def integrated_terms(units: LogLik, fitted: Fitted, doubtful: Array) -> list[Integrated]:
    """Serve at least the `doubtful` units, each in one way, as far as that can be done and afforded."""
    if fitted.audit.analysis is None or units.pointwise is None:
        return []
    if fitted.mixed and fitted.mixed.design.is_normal:  # where it lowers the error of every term, at little cost
        found = _by_elimination(units, fitted, np.arange(len(units.labels)), USUAL_SHARE)
        if found := found or _by_elimination(units, fitted, doubtful):
            return [found]
    own = _by_quadrature(units, fitted, doubtful) if len(doubtful) else None
    others = _by_elimination(units, fitted, np.setdiff1d(doubtful, own.units) if own else doubtful)
    return list(filter(None, (own, others)))


def _by_elimination(units: LogLik, fitted: Fitted, wanted: Array, share: float = 1.0) -> Integrated | None:
    """In a mixed model, let all the effects follow the unit that is left out."""
    assert units.pointwise and fitted.compiled.pointwise
    if fitted.mixed is None or units.conditional or not len(wanted):
        return None
    left_out = LeftOut(fitted.mixed.layout, units.pointwise.holders(fitted.compiled.pointwise), wanted)
    evaluations = NORMAL_MODE if fitted.mixed.design.is_normal else OTHER_MODE + 3 * len(left_out.units)
    work = evaluations * fitted.observations + left_out.multiplications / MULTIPLICATIONS
    is_by_rows = fitted.settings.scheme == "observation"  # one row hardly moves the hubs, so few draws do
    if not len(left_out.units) or not (
        stride := _stride(fitted, work, share, FEWEST_DRAWS if is_by_rows else ENOUGH_DRAWS)
    ):
        return None
    points = np.concatenate(draws := fitted.fit.draws[:, ::stride])
    terms = left_out.terms(fitted.mixed.near(fitted.density, points), points)
    terms += units.pointwise.log_jacobian[left_out.units]
    return Integrated(left_out.units, terms.reshape(*draws.shape[:2], -1), stride)


def _by_quadrature(units: LogLik, fitted: Fitted, doubtful: Array) -> Integrated | None:
    """In any model, integrate the effects that only one unit has."""
    assert units.pointwise and fitted.audit.analysis
    effects = own_effects(fitted.audit.analysis, fitted.compiled, units.pointwise, fitted.points)
    work = effects.gradients_per_draw * fitted.observations
    # This serves all such units at once. In a mixed model, a few among many are served more cheaply one by one.
    fewest = min(effects.gradients_per_draw, len(doubtful)) / 2 if fitted.mixed and not units.conditional else 0
    if np.isin(effects.units, doubtful).sum() <= fewest or not (stride := _stride(fitted, work, 1, ENOUGH_DRAWS)):
        return None
    points = np.concatenate(draws := fitted.fit.draws[:, ::stride])
    terms = effects.integrate(np.vstack([block[:, effects.units] for block in units.at(points)]), points, fitted.rng)
    return Integrated(effects.units, terms.reshape(*draws.shape[:2], -1), stride, effects.owner)


def _stride(fitted: Fitted, work: float, share: float, enough: int) -> int:
    """Return the step between the draws to use, at this work for each, or 0 if that `share` of the budget is short."""
    # A score with latent values is wrong without this step, so even quick effort allows it.
    most_work = max(BUDGETS["standard"].evaluations, fitted.settings.budget.evaluations)
    if work * FEWEST_DRAWS > share * most_work:
        return 0
    fitted.compiled.machine.progress("cross-validation: integrating out latent values")
    most_draws = np.inf if fitted.settings.effort == "thorough" else max(enough, CHEAP / 2 / work)
    return max(1, int(len(fitted.points) / np.clip(USUAL_SHARE * most_work / work, FEWEST_DRAWS, most_draws)))
