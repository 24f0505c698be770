"""Leave out each unit in turn: an observation, a group or a fold. Its term is log Z(all) - log Z(without it).

Reweighting the whole fit's draws gives most terms. Where that is not good enough, effects are first integrated
out. A term that is still in doubt is computed from its two integrals.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence.convergence import ess
from stancompare.evidence.importance import LEAN
from stancompare.evidence.modes import log_mass
from stancompare.evidence.survey import MINOR
from stancompare.fitting import Fitted
from stancompare.validation.controls import controlled, stein_controls
from stancompare.validation.integrated import Integrated, integrated_terms
from stancompare.validation.log_lik import LogLik
from stancompare.validation.psis import COLUMNS, PointwiseLoo, high_pareto_k, psis_loo, subset_loo
from stancompare.validation.terms import INTEGRATED, REFITTED, REWEIGHTED, Terms
from stancompare.validation.unreached import unreached_mass
from stancompare.validation.walls import walled
from stancompare.validation.without import LARGEST_ERROR, Refitter

NOISY = 0.03
"""A term with a larger error is worth mending. Over `LARGEST_ERROR`, it has failed."""
SMALL_BIAS, NEEDED_BIAS, LARGEST_BIAS = 0.1, 0.25, 0.5
"""The terms' biases should add up to the first if that is cheap, and else to the second. The third fails a score."""
FEWEST_REFITS, FOR_PRECISION = 5, 0.025
"""Any effort allows so many refits. This share of its work may go on refits that only lower the error."""
FEW_ROWS, MOVES_HUBS = 200, 0.05
"""Among so few rows, a closed-form term with a larger error moves the hubs beyond their draws, and comes out high."""
RAISED = 1e-3
"""A mode without draws matters if leaving a unit out gives it this share of the posterior."""


def leave_out_each(units: LogLik, fitted: Fitted, whole: Array | None) -> Terms:
    """Return each unit's term. `whole` is their log likelihood at the draws, (draw, unit), if that fits in memory."""
    points, efficiency = fitted.points, _efficiency(fitted)
    loo = subset_loo(units.at, points, efficiency) if whole is None else psis_loo([whole], len(points), efficiency)
    method = np.full(len(loo.elpd), REWEIGHTED, dtype=object)
    if not fitted.density.dimension or not np.isfinite(loo.elpd).all():
        return Terms(loo.elpd, loo.mcse, loo.pareto_k, method, ~np.isfinite(loo.elpd), 0.0, 0.0)

    raised, at_wall = _raised_modes(loo, units, fitted), walled(units, fitted)
    plain_elpd, plain_k = loo.elpd.copy(), loo.pareto_k.copy()
    sets = _integrate_effects(loo, units, fitted)
    for integrated, _, _ in sets:
        method[integrated] = INTEGRATED
    integrated_out = np.concatenate([np.empty(0, int), *(effects for _, _, effects in sets)])
    unreached = unreached_mass(units, fitted, plain_elpd, integrated_out)
    raised |= unreached > LARGEST_ERROR
    np.maximum(loo.bias, np.log1p(unreached), out=loo.bias)
    failed = (loo.pareto_k > high_pareto_k(loo.draws)) | (loo.mcse > LARGEST_ERROR) | raised | at_wall
    failed |= (beside := _beside_outliers(loo, units, fitted))
    pareto_k = np.nan_to_num(loo.pareto_k, nan=10, posinf=10)
    refitted, refit_error = _refit(loo, failed, at_wall, beside, units, fitted)
    method[refitted], failed[refitted], loo.bias[refitted] = REFITTED, False, 0
    if loo.bias.sum() > LARGEST_BIAS and not failed.any():
        failed = _most_biased(loo.bias, LARGEST_BIAS)

    # Terms that share draws do not have independent errors: they can add up, or cancel.
    shared_error = _reweighting_error(loo, method == REWEIGHTED, fitted, whole)
    for integrated, weights, _ in sets:
        shared_error += _error_of_mean(weights[..., method[integrated] == INTEGRATED].sum(axis=-1))
    total_mcse = float(np.linalg.norm([shared_error, refit_error, loo.bias.sum()]))
    if not len(integrated_out):
        # Where eliminating a mixed model's effects only lowered the error, the plain weights still serve for LOO-PIT.
        agrees = (plain_k <= high_pareto_k(loo.draws)) & (np.abs(loo.elpd - plain_elpd) <= LARGEST_ERROR)
        method[agrees & (method == INTEGRATED)] = REWEIGHTED
    p_loo = float(np.sum(loo.lpd - loo.elpd))
    return Terms(loo.elpd, np.hypot(loo.mcse, loo.bias), pareto_k, method, failed, total_mcse, p_loo)


def _efficiency(fitted: Fitted) -> float:
    return (fitted.fit.sampling.min_ess_bulk or 0) / len(fitted.points) if fitted.fit.sampling else 1.0


def _most_biased(bias: Array, allowed: float) -> Array:
    """Mark the fewest terms without which the biases add up to no more than is `allowed`."""
    order = np.argsort(bias)
    return (np.cumsum(bias[order]) > allowed)[np.argsort(order)]


def _worth_mending(loo: PointwiseLoo) -> Array:
    return (np.hypot(loo.mcse, loo.bias) > NOISY) | _most_biased(loo.bias, SMALL_BIAS)


def _raised_modes(loo: PointwiseLoo, units: LogLik, fitted: Fitted) -> Array:
    """Mark the units that hold down a mode with few draws or none. No weight shows that."""
    if len(modes := [*fitted.fit.modes, *fitted.fit.slight_modes]) < 2:
        return np.zeros(len(loo.elpd), bool)
    log_shares = special.log_softmax([log_mass(mode) for mode in modes])
    terms = np.vstack(list(units.at(np.array([mode.point for mode in modes]))))
    raised = log_shares[:, None] - terms + loo.elpd
    return ((raised > np.log(RAISED)) & (raised > log_shares[:, None] + 1))[log_shares < np.log(MINOR)].any(axis=0)


def _beside_outliers(loo: PointwiseLoo, units: LogLik, fitted: Fitted) -> Array:
    """Mark the units without which a group's effect could take up an outlier. No draw lies where the scales then go."""
    # Outside the normal families, the weights of the moved draws have heavier tails for other reasons.
    gross = high_pareto_k(loo.draws) if fitted.mixed and fitted.mixed.design.is_normal else 1
    is_outlier, finest = loo.pareto_k > gross, fitted.compiled.pointwise
    if not (is_outlier.any() and fitted.mixed and units.pointwise and finest) or units.conditional:
        return np.zeros(len(loo.elpd), bool)
    holders = units.pointwise.holders(finest)
    return np.isin(np.arange(len(loo.elpd)), holders[fitted.mixed.partners(np.flatnonzero(is_outlier[holders]))])


def _integrate_effects(loo: PointwiseLoo, units: LogLik, fitted: Fitted) -> list[tuple[Array, Array, Array]]:
    """Improve `loo` in place. For each way, return its units, their weights (chain, draw, unit) and their effects."""
    return [
        _improve(loo, found, fitted) for found in integrated_terms(units, fitted, np.flatnonzero(_worth_mending(loo)))
    ]


def _improve(loo: PointwiseLoo, found: Integrated, fitted: Fitted) -> tuple[Array, Array, Array]:
    if not (sound := np.isfinite(found.terms).all(axis=(0, 1))).any():
        return np.empty(0, int), np.empty((1, 1, 0)), np.empty(0, int)
    terms, some = found.terms[..., sound], found.units[sound]
    improved = psis_loo([np.concatenate(terms)], terms[..., 0].size, found.stride * _efficiency(fitted))
    # With fewer draws, a term whose effects hardly matter is better as it was.
    better = (
        (improved.mcse < loo.mcse[some]) | (loo.bias[some] > 0) | (len(some) == len(loo.elpd) and found.owner is None)
    )
    # Terms that are given the hubs alone are already left out, so they say nothing of the fit within the sample.
    loo.overwrite(some[better], replace(improved, lpd=loo.lpd[some]) if found.owner is None else improved, better)
    theirs = some[:0] if found.owner is None else np.flatnonzero(np.isin(found.owner, some[better]))
    return some[better], np.exp(improved.elpd - terms)[..., better], theirs


def _refit(
    loo: PointwiseLoo, failed: Array, at_wall: Array, afresh: Array, units: LogLik, fitted: Fitted
) -> tuple[list[int], float]:
    """Update `loo` and `failed`, worst unit first. Return the units that were refitted, and the error of their sum."""
    settings, doubt = fitted.settings, np.hypot(loo.mcse, loo.bias)
    refitter = Refitter(units, fitted, at_wall, max(settings.budget.loo_refits, settings.folds or 0), LEAN)
    sampling = fitted.fit.sampling
    by_weights = sampling is not None and not sampling.attempts and sampling.weighted_draws is not None
    # Where the whole fit fell back on chains, so would each refit, which costs too much for a term that is only noisy.
    fell_back = not by_weights and settings.sampler == "auto" and fitted.model.existing is None
    may_polish = settings.effort == "thorough" or not fell_back
    # A refit for precision alone must be cheap, since the stated error holds without it.
    needed = failed | _most_biased(loo.bias, NEEDED_BIAS if may_polish else LARGEST_BIAS)
    if fitted.mixed and fitted.mixed.design.is_normal and fitted.observations <= FEW_ROWS:
        needed |= loo.mcse > MOVES_HUBS
    worst_first = np.lexsort([-doubt, ~needed, ~failed])
    affordable = max(refitter.affordable(), FEWEST_REFITS, settings.folds or 0)
    # A mixed model's single rows have been mended already. Its groups move the hubs further than reweighting shows.
    may_polish &= settings.effort == "thorough" or not fitted.mixed or settings.scheme != "observation"
    count = max(needed.sum(), refitter.affordable(FOR_PRECISION) * may_polish, settings.folds or 0)
    chosen = worst_first[(needed | _worth_mending(loo))[worst_first]][: min(count, affordable)]
    # Refitting only some of the terms that failed would cost much and still leave no score.
    if not len(chosen) or failed.sum() > affordable:
        return [], 0.0
    # Every refitted term has the error of the whole integral, so that counts as many times as there are terms.
    whole = refitter.whole(min(settings.target_mcse, SMALL_BIAS / len(chosen)))
    refitted, variance = [], 0.0
    for unit in chosen.tolist() if whole else ():
        if not (failed[unit] or by_weights):
            refitter.samplings_left = 0
        rest = refitter.without(np.array([unit]), None, 2 * settings.target_mcse, afresh=afresh[unit])
        if whole and rest and (failed[unit] or np.hypot(whole.mcse, rest.mcse) < doubt[unit]):
            loo.elpd[unit], loo.mcse[unit] = whole.log_value - rest.log_value, np.hypot(whole.mcse, rest.mcse)
            refitted.append(unit)
            variance += rest.mcse**2
        elif rest is None:
            # If leaving it out made the posterior that much harder, reweighting cannot be trusted to show it either.
            failed[unit] |= by_weights and doubt[unit] > NOISY
            break
    return refitted, float(np.sqrt(variance + (len(refitted) * whole.mcse) ** 2)) if whole else 0.0


def _reweighting_error(loo: PointwiseLoo, plain: Array, fitted: Fitted, whole: Array | None) -> float:
    """Return the error of the `plain` terms' sum. Given the `whole` log likelihood, control variates first lower it."""
    if not plain.any():
        return 0.0
    light = plain & (loo.pareto_k <= 0.5)
    if whole is None:
        assert loo.steady is not None and loo.shared_variance is not None
        return float(np.sqrt(loo.shared_variance + np.sum(loo.mcse[plain & ~(light & loo.steady)] ** 2)))
    alone = float(np.linalg.norm(loo.mcse[plain & ~light]))
    polish = light.any() and fitted.settings.effort != "quick"
    controls = stein_controls(fitted.fit.draws, fitted.density) if polish else None
    steady, total = None if controls is None else controlled(controls), np.zeros(len(whole))
    for first in range(0, len(light), COLUMNS):
        units = first + np.flatnonzero(chosen := light[first : first + COLUMNS])
        part = whole[:, first : first + COLUMNS]
        weights = np.exp(loo.elpd[units] - (part if chosen.all() else part[:, chosen]))
        if steady:
            steadier = steady(weights)
            helps = steadier.var(axis=0) < weights.var(axis=0)
            loo.elpd[units[helps]] -= np.log(steadier.mean(axis=0)[helps])
            weights = np.where(helps, steadier, weights)
        total += weights.sum(axis=1)
    return float(np.hypot(alone, _error_of_mean(total.reshape(fitted.fit.draws.shape[:2]))))


def _error_of_mean(series: Array) -> float:
    return float(np.sqrt(series.var() / ess(series))) if np.ptp(series) else 0.0
