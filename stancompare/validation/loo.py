"""Compute one model's LOO by PSIS, with moment matching and exact refits for the observations that it does not settle.

Each term is a ratio of two marginal likelihoods, p(y) / p(y without y_i), which is what both remedies estimate.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize

from stancompare.arrays import MOST_KEPT, Array, Arrays
from stancompare.errors import InputError
from stancompare.evidence.convergence import ess
from stancompare.evidence.ratio import LogDensity
from stancompare.evidence.target import Forgiving
from stancompare.findings import Code, Finding, finding
from stancompare.fitting import Fit, Fitted
from stancompare.records import Loo
from stancompare.stan.density import Density, StanError
from stancompare.stan.nuts import SamplingFailed
from stancompare.validation.blind_spots import blind_spot
from stancompare.validation.controls import controlled, stein_controls
from stancompare.validation.log_lik import LogLik
from stancompare.validation.psis import PointwiseLoo, high_pareto_k, psis_loo, subset_loo
from stancompare.wording import few, listed

NOISY = 0.02
"""An observation's Monte Carlo error above which moment matching is tried."""
TOO_NOISY = 0.1
"""An observation's Monte Carlo error above which it is refitted, or else counts as approximate."""
LARGEST_TERM = 1e10
"""Subtracting a larger log likelihood leaves an error of over 1e-6 in the log density."""
PLAIN, MATCHED, REFITTED = "psis", "moment matching", "refit"


def cross_validate(log_lik: LogLik | None, fitted: Fitted, arrays: Arrays) -> tuple[Loo, list[Finding]]:
    """Return the LOO score and its findings, and add the pointwise values to `arrays`."""
    if log_lik is None:
        return Loo(status="unavailable"), []
    if not fitted.converged:
        message = "LOO is withheld, because the sampler failed its checks."
        return Loo(status="unavailable"), [finding(Code.LOO_UNAVAILABLE, message, level="note")]
    sampling, points, n = fitted.fit.sampling, fitted.points, len(log_lik.labels)
    efficiency = (sampling.min_ess_bulk or 0) / len(points) if sampling else 1.0
    whole = np.vstack(list(log_lik.at(points))) if n * len(points) <= MOST_KEPT else None
    loo = subset_loo(log_lik.at, points, efficiency) if whole is None else psis_loo([whole], len(points), efficiency)
    if whole is not None:
        arrays.draws["log_likelihood"] = {"log_lik": whole.reshape(*fitted.fit.draws.shape[:2], n)}
    if (bad := np.flatnonzero(~np.isfinite(loo.elpd))).size:
        names = listed(log_lik.labels[unit] for unit in bad[:3])
        message = f"LOO is withheld, because the log likelihood of {names} is not finite at some draws."
        return Loo(status="unavailable"), [finding(Code.LOO_UNAVAILABLE, message)]

    first_k = np.nan_to_num(loo.pareto_k, nan=10, posinf=10)
    loo.pareto_k[:] = first_k
    method = _improve(loo, log_lik, fitted)
    if reason := blind_spot(loo, method != REFITTED, log_lik, fitted):
        return Loo(status="unavailable"), [finding(Code.LOO_UNAVAILABLE, f"LOO is withheld, because {reason}")]
    mcse = _total_error(loo, method == PLAIN, fitted, whole)
    columns = {"label": np.array(log_lik.labels), "value": log_lik.values, "method": method.astype(str)}
    arrays.tables["loo"] = columns | {"elpd": loo.elpd, "mcse": loo.mcse, "pareto_k": first_k}
    unsettled = _unsettled(loo)
    record = Loo(
        status="approximate" if unsettled.any() else "ok",
        elpd=float(loo.elpd.sum()),
        se=float(np.sqrt(n * loo.elpd.var(ddof=1))) if n > 1 else None,
        mcse=mcse,
        p_loo=float(np.sum(loo.lpd - loo.elpd)),
        observations=n,
        max_pareto_k=float(first_k[method == PLAIN].max()) if (method == PLAIN).any() else None,
        high_pareto_k=int(unsettled.sum()),
        moment_matched=int(np.sum(method == MATCHED)),
        refitted=int(np.sum(method == REFITTED)),
        units=log_lik.units,
    )
    if not unsettled.any():
        return record, []
    if not fitted.model.may_sample:
        advice = "Refitting without each would give exact values, but an existing fit is never sampled again."
    elif fitted.settings.effort == "thorough" or unsettled.sum() <= fitted.settings.budget.loo_refits:
        advice = "Neither moment matching nor refitting gave a reliable value."
    else:
        advice = "With --effort thorough, the model is refitted without more of them."
    named = few(_label(unit, log_lik, fitted) for unit in np.flatnonzero(unsettled).tolist())
    message = (
        f"{unsettled.sum()} of the {n} terms keep a high Pareto k (up to {loo.pareto_k.max():.2f}) or a large "
        f"Monte Carlo error, so LOO is approximate: {named}. {advice}"
    )
    return record, [finding(Code.HIGH_PARETO_K, message, level="note")]


def _label(unit: int, log_lik: LogLik, fitted: Fitted) -> str:
    return fitted.model.observations.sample.rows[unit] if fitted.model.observations else log_lik.labels[unit]


def _unsettled(loo: PointwiseLoo) -> Array:
    return (loo.pareto_k > high_pareto_k(loo.draws)) | (loo.mcse > TOO_NOISY)


def _improve(loo: PointwiseLoo, log_lik: LogLik, fitted: Fitted) -> Array:
    """Improve `loo` in place, worst observation first, and return the method that gave each value."""
    budget, draws = fitted.settings.budget, len(fitted.points)
    method = np.full(len(loo.elpd), PLAIN, dtype=object)
    worst = np.lexsort([-loo.mcse, ~_unsettled(loo)])
    noisy = worst[(_unsettled(loo) | (loo.mcse > NOISY))[worst]]
    affordable = budget.evaluations // (10 * draws * fitted.observations)
    for unit in noisy[: min(budget.loo_matches, affordable)]:
        fitted.compiled.machine.progress("leave-one-out: moment matching")
        ratio = fitted.ratio(_density_without(unit, log_lik, fitted))
        if ratio.sound(TOO_NOISY) and (ratio.mcse < loo.mcse[unit] or loo.pareto_k[unit] > 0.5):
            loo.elpd[unit], loo.mcse[unit], loo.pareto_k[unit], method[unit] = -ratio.log_value, ratio.mcse, 0, MATCHED

    whole, derived = fitted.fit.bridge, log_lik.pointwise
    left = worst[_unsettled(loo)[worst]]
    # Refitting only some of many would cost much and still leave LOO approximate.
    can_refit = fitted.model.may_sample and fitted.fit.reliable and whole.log_evidence is not None
    if derived is None or not can_refit or len(left) > budget.loo_refits:
        return method
    for unit in left:
        rest = _refit_without(unit, log_lik, fitted)
        if rest and rest.reliable and rest.bridge.log_evidence is not None and whole.log_evidence is not None:
            loo.elpd[unit] = whole.log_evidence - rest.bridge.log_evidence + derived.log_jacobian[unit]
            loo.mcse[unit] = np.hypot(whole.mcse or 0, rest.bridge.mcse or 0)
            loo.pareto_k[unit], method[unit] = 0, REFITTED
    return method


def _refit_without(unit: int, log_lik: LogLik, fitted: Fitted) -> Fit | None:
    """Fit the model to all observations but one, or return None if that cannot be done.

    A program's density is computed whole, and the observation's term is then taken off. For a value such as 999999999
    among ordinary ones, that leaves only rounding error, in which the sampler would wander for hours.
    """
    weights = _weights_without(unit, log_lik, fitted)
    stage = f"leave-one-out: refitting without {_label(unit, log_lik, fitted)}"
    compiled = replace(fitted.compiled, machine=fitted.compiled.machine.during(stage))
    without = compiled.open(weights=weights)
    try:
        if _is_too_large_to_subtract(unit, log_lik, fitted, without):
            # Any value serves for an observation that is left out, unless the program also uses it elsewhere.
            compiled = replace(compiled, data=_with_typical_value(compiled.data, log_lik.values[unit]))
            changed = compiled.open(weights=weights).log_density(fitted.points)
            same = np.allclose(changed, without.log_density(fitted.points), rtol=1e-10, atol=1e-6)
            if not same or compiled.json() == fitted.compiled.json():
                return None
        return replace(fitted, compiled=compiled).sample(weights=weights)
    except (InputError, SamplingFailed, StanError):
        return None


def _with_typical_value(data: Mapping[str, Any], value: float) -> dict[str, Any]:
    """Return the data with each array's median in the place of this value."""
    return {
        name: np.where(array == value, np.quantile(array, 0.5, method="nearest"), array)
        if isinstance(array, np.ndarray) and array.size > 1
        else array
        for name, array in data.items()
    }


def _is_too_large_to_subtract(unit: int, log_lik: LogLik, fitted: Fitted, without: Density) -> bool:
    """Say whether the observation's term is huge where the other observations put the posterior."""
    target = Forgiving(without)

    def downhill(point: Array) -> tuple[float, Array]:
        (value,), (gradient,) = target.value_and_gradient(point[None])
        return -value, -gradient

    summit = optimize.minimize(downhill, fitted.points[-1], jac=True, method="L-BFGS-B", options={"maxfun": 500}).x
    return bool(abs(next(iter(log_lik.at(summit[None])))[0, unit]) > LARGEST_TERM)


def _total_error(loo: PointwiseLoo, plain: Array, fitted: Fitted, whole: Array | None) -> float:
    """Return the sum's Monte Carlo error. Given the `whole` log likelihood, control variates first improve `loo`.

    All terms share the same draws, so their errors do not add in quadrature: they can add up, or cancel.
    """
    if not fitted.density.dimension:
        return 0.0
    light = plain & (loo.pareto_k <= 0.5)
    alone = float(np.sum(loo.mcse[~light] ** 2))
    if whole is None:
        assert loo.steady is not None and loo.shared_variance is not None
        return float(np.sqrt(loo.shared_variance + np.sum(loo.mcse[~(light & loo.steady)] ** 2)))
    weights = np.exp(loo.elpd[light] - whole[:, light])
    if (controls := _controls(fitted)) is not None:
        steadier = controlled(weights, controls)
        loo.elpd[light] -= np.log(steadier.mean(axis=0) / weights.mean(axis=0))
        weights = steadier
    sums = weights.sum(axis=1).reshape(fitted.fit.draws.shape[:2])
    return float(np.sqrt(alone + (sums.var() / ess(sums) if np.ptp(sums) else 0)))


def _controls(fitted: Fitted) -> Array | None:
    """Return control variates, unless a wall in the density near the draws would break Stein's identity."""
    points = fitted.points
    if not np.isfinite(fitted.density.log_density(1.3 * points - 0.3 * points.mean(axis=0))).all():
        return None
    return stein_controls(fitted.fit.draws, fitted.density.gradient(points).reshape(fitted.fit.draws.shape))


def _weights_without(unit: int, log_lik: LogLik, fitted: Fitted) -> Array:
    """Return the weights that take one observation's terms out of the density."""
    assert log_lik.pointwise is not None
    terms = log_lik.pointwise.units == unit
    return -np.bincount(log_lik.pointwise.slots[terms], log_lik.pointwise.weights[terms], fitted.compiled.slots)


def _density_without(unit: int, log_lik: LogLik, fitted: Fitted) -> LogDensity:
    """Return the log density with one observation left out."""
    if log_lik.pointwise is not None:
        density = fitted.compiled.open(weights=_weights_without(unit, log_lik, fitted))
        jacobian = log_lik.pointwise.log_jacobian[unit]
        return lambda points: density.log_density(points) - jacobian

    def by_difference(points: Array) -> Array:
        terms = np.concatenate([block[:, unit] for block in log_lik.at(points)])
        return np.nan_to_num(fitted.density.log_density(points) - terms, nan=-np.inf, neginf=-np.inf)

    return by_difference
