"""A model's maximum likelihood estimate, and the estimates of the marginal likelihood that rest on it."""

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.climbs import climb
from stancompare.evidence.laplace import Mode, find_mode, log_volume
from stancompare.evidence.target import Forgiving
from stancompare.fitting import WIDE_GAP, Fitted, Unavailable
from stancompare.records import Estimate
from stancompare.stan.density import Density
from stancompare.wording import listed

TERMS_FOR_START = 200_000
"""So many terms of the likelihood may be computed to choose the draw from which to climb."""
FEW_PARAMETERS = 20
MOST_STEPS, FLAT = 300, 1e-6
"""A climb goes on to so small a slope that one along an endless rise ends far out, where it can be told."""


def maximum_likelihood(fitted: Fitted) -> Mode | Unavailable:
    """Find the likelihood's single regular maximum, or say why it has none."""
    analysis, points = fitted.audit.analysis, fitted.points if fitted.fit.draws.size else np.empty((1, 0))
    if analysis is None or fitted.compiled.pointwise is None:
        return Unavailable("The likelihood could not be separated from the prior.")
    if analysis.likelihood.mixes:
        return Unavailable("A mixture's likelihood has no single regular maximum.")
    if fitted.mixed and fitted.hints.funnels:
        return Unavailable("A mixed model's likelihood has no single maximum, since its effects count as parameters.")
    starts = int(np.clip(TERMS_FOR_START // fitted.observations, 4, 200))
    likelihood, some = fitted.compiled.likelihood(), points[:: max(1, len(points) // starts)]
    values, gradients = likelihood.value_and_gradient(some)
    names = np.array([name.split(".")[0] for name in likelihood.unconstrained_names()], dtype=str)
    if (absent := ~gradients.any(axis=0)).any():
        return Unavailable(f"The likelihood does not depend on {listed(names[absent])}, so it has no single maximum.")
    if likelihood.dimension > analysis.likelihood.size:
        return Unavailable("There are more parameters than observations, so the likelihood has no single maximum.")
    start, spread = some[values.argmax()], points.std(axis=0)
    axes = fitted.fit.modes[0].axes() if len(fitted.fit.modes) == 1 else np.diag(spread)
    # A Hessian takes six gradients for each parameter. So climbs by gradients alone spare Newton's method most of them,
    # and with many parameters a second climb is the cheaper way to find a ridge.
    origins = some[[values.argmax(), values.argmin()][: 1 + (likelihood.dimension > FEW_PARAMETERS)]]
    ends = climb(Forgiving(likelihood).value_and_gradient, origins, axes, MOST_STEPS, flat=FLAT).ends
    best, other = ends[0], ends[-1]
    maximum = None if _on_a_ridge(likelihood, best, other, spread) else _settle(likelihood, best, spread)
    if maximum is None:
        if edge := listed(names[_running_off(likelihood, start, best, spread)]):
            rising = f"The likelihood keeps rising towards the edge of the range of {edge}"
            return Unavailable(f"{rising}, so it has no interior maximum.")
        return Unavailable("The likelihood has no single regular maximum: it is flat or unbounded in some direction.")
    if fitted.fit.sampling and fitted.fit.sampling.modes > 1:
        return Unavailable("The posterior has several modes, so one maximum does not describe the likelihood.")
    if not np.isfinite(fitted.compiled.open().log_density(maximum.point[None])[0]):
        return Unavailable("The prior is zero at the maximum of the likelihood.")
    return maximum


def _on_a_ridge(likelihood: Density, first: Array, second: Array, spread: Array) -> bool:
    """Say whether two climbs ended apart at one height, with a dip between them or no fall far beyond them."""
    shares = np.array([0, 1, 0.5, 1000])[:, None]
    here, there, between, beyond = likelihood.log_density(first + shares * (second - first))
    apart = np.any(np.abs(second - first) > 0.1 * spread)
    dips = between < min(here, there) - 1e-12 * (1000 + abs(here))
    return bool(apart and abs(here - there) < 1e-4 and (dips or abs(beyond - here) < 1e-4))


def _settle(likelihood: Density, near: Array, spread: Array) -> Mode | None:
    """Finish by Newton's method, with no new Hessian after a step that is too short to change it."""
    latest: list[Array] = []

    def hessian(point: Array) -> Array:
        if not latest or np.any(np.abs(point - latest[0]) > 1e-5 * spread):
            latest[:] = point, likelihood.hessian(point)
        return latest[1]

    return find_mode(likelihood.value_and_gradient, hessian, near, max_steps=25)


def _running_off(likelihood: Density, start: Array, best: Array, spread: Array) -> Array:
    """Mark the coordinates that went far out, and can go further, one at a time, at no cost in likelihood."""
    # Much further out, as for a t distribution's degrees of freedom, the likelihood is mostly rounding error.
    reached = best + np.diag(np.clip(best, start - 8 * spread, start + 8 * spread) - best)
    further = reached + np.diag(np.sign(best - start) * spread)
    level = likelihood.log_density(further) >= likelihood.log_density(reached) - 1e-9
    return (np.abs(best - start) > 3 * spread) & level


def estimates_at(maximum: Mode | Unavailable, fitted: Fitted) -> dict[str, Estimate]:
    """Return Laplace's approximation at the maximum likelihood estimate, and the BIC."""
    if isinstance(maximum, Unavailable):
        return dict.fromkeys(("laplace_mle", "bic"), Estimate(note=maximum.reason))
    audit, bridge = fitted.audit, fitted.corrected(fitted.fit.bridge)
    assert audit.analysis is not None
    likelihood = audit.analysis.likelihood
    bic = float(maximum.value - len(maximum.point) / 2 * np.log(likelihood.size))
    by_bic = Estimate(log_evidence=bic + likelihood.log_jacobian)
    if audit.correction is None:
        return {"laplace_mle": Estimate(note="This approximation needs a normalised prior."), "bic": by_bic}
    # At an interior maximum this is the same on any scale, since the prior carries the Jacobian.
    value = float(fitted.density.log_density(maximum.point[None])[0]) + log_volume(maximum) + audit.correction
    wide = bridge.log_evidence is not None and abs(value - bridge.log_evidence) > WIDE_GAP
    note = "This approximation is far from the estimate, since it assumes a flat prior and a normal likelihood."
    return {"laplace_mle": Estimate(log_evidence=value, note=note if wide else None), "bic": by_bic}
