"""A model's maximum likelihood estimate, and the estimates of the marginal likelihood that rest on it."""

import numpy as np
from scipy import optimize

from stancompare.arrays import Array
from stancompare.evidence.laplace import Mode, find_mode
from stancompare.evidence.likelihood import bic, laplace_mle
from stancompare.fitting import WIDE_GAP, Fitted, Unavailable
from stancompare.records import Estimate
from stancompare.stan.density import Density
from stancompare.wording import listed

TERMS_FOR_START = 200_000
"""So many terms of the likelihood may be computed to choose the draw from which to climb."""


def maximum_likelihood(fitted: Fitted) -> Mode | Unavailable:
    """Find the likelihood's single regular maximum, or say why it has none."""
    analysis, points = fitted.audit.analysis, fitted.points if fitted.fit.draws.size else np.empty((1, 0))
    if analysis is None or fitted.compiled.pointwise is None:
        return Unavailable("The likelihood could not be separated from the prior.")
    if analysis.likelihood.mixes:
        return Unavailable("A mixture's likelihood has no single regular maximum.")
    starts = int(np.clip(TERMS_FOR_START // fitted.observations, 4, 200))
    likelihood, some = fitted.compiled.likelihood(), points[:: max(1, len(points) // starts)]
    values, gradients = likelihood.value_and_gradient(some)
    names = np.array([name.split(".")[0] for name in likelihood.unconstrained_names()], dtype=str)
    if (absent := ~gradients.any(axis=0)).any():
        return Unavailable(f"The likelihood does not depend on {listed(names[absent])}, so it has no single maximum.")
    if likelihood.dimension > analysis.likelihood.size:
        return Unavailable("There are more parameters than observations, so the likelihood has no single maximum.")
    start = some[values.argmax()]
    maximum = find_mode(likelihood.value_and_gradient, likelihood.hessian, start, max_steps=25)
    if maximum is None:
        if edge := listed(names[_running_off(likelihood, start, points.std(axis=0))]):
            rising = f"The likelihood keeps rising towards the edge of the range of {edge}"
            return Unavailable(f"{rising}, so it has no interior maximum.")
        return Unavailable("The likelihood has no single regular maximum: it is flat or unbounded in some direction.")
    if fitted.fit.sampling and fitted.fit.sampling.modes > 1:
        return Unavailable("The posterior has several modes, so one maximum does not describe the likelihood.")
    if not np.isfinite(fitted.compiled.open().log_density(maximum.point[None])[0]):
        return Unavailable("The prior is zero at the maximum of the likelihood.")
    return maximum


def _running_off(likelihood: Density, start: Array, spread: Array) -> Array:
    """Mark the coordinates that can go far out, one at a time, at no cost in likelihood."""

    def falling(steps: Array) -> tuple[float, Array]:
        (value,), (gradient,) = likelihood.value_and_gradient((start + steps * spread)[None])
        return -value if np.isfinite(value) else 1e300, -gradient * spread

    steps = optimize.minimize(falling, np.zeros(len(start)), jac=True, method="L-BFGS-B", options={"maxiter": 200}).x
    best = start + steps * spread
    further = best + np.diag(np.sign(steps) * spread)
    return (np.abs(steps) > 3) & (likelihood.log_density(further) >= likelihood.log_density(best[None]) - 1e-9)


def estimates_at(maximum: Mode | Unavailable, fitted: Fitted) -> dict[str, Estimate]:
    """Return Laplace's approximation at the maximum likelihood estimate, and the BIC."""
    if isinstance(maximum, Unavailable):
        return dict.fromkeys(("laplace_mle", "bic"), Estimate(note=maximum.reason))
    audit, bridge = fitted.audit, fitted.corrected(fitted.fit.bridge)
    assert audit.analysis is not None
    likelihood = audit.analysis.likelihood
    by_bic = Estimate(log_evidence=bic(maximum, likelihood.size) + likelihood.log_jacobian)
    if audit.correction is None:
        return {"laplace_mle": Estimate(note="This approximation needs a normalised prior."), "bic": by_bic}
    value = laplace_mle(maximum, float(fitted.density.log_density(maximum.point[None])[0])) + audit.correction
    wide = bridge.log_evidence is not None and abs(value - bridge.log_evidence) > WIDE_GAP
    note = "This approximation is far from bridge sampling, since it assumes a flat prior and a normal likelihood."
    return {"laplace_mle": Estimate(log_evidence=value, note=note if wide else None), "bic": by_bic}
