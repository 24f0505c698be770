"""A model's maximum likelihood estimate, and the estimates of the evidence that rest on it."""

import numpy as np
from scipy import optimize

from stancompare.arrays import Array
from stancompare.audit import Audit
from stancompare.evidence.laplace import Mode, find_mode
from stancompare.evidence.likelihood import bic, laplace_mle
from stancompare.fitting import WIDE_GAP, Compiled, Fit
from stancompare.records import Estimate
from stancompare.stan.density import Density
from stancompare.wording import listed


def maximum_likelihood(audit: Audit, compiled: Compiled, fit: Fit) -> Mode | str:
    """The maximum, or why there is none."""
    if audit.analysis is None or compiled.pointwise is None:
        return "The likelihood could not be parted from the prior."
    if audit.analysis.likelihood.mixes:
        return "A mixture's likelihood has no single regular maximum."
    likelihood, points = (
        compiled.likelihood(),
        fit.draws.reshape(-1, fit.draws.shape[2]) if fit.draws.size else np.empty((1, 0)),
    )
    some = points[:: max(1, len(points) // 200)]
    values, gradients = likelihood.value_and_gradient(some)
    names = np.array([name.split(".")[0] for name in likelihood.unconstrained_names()], dtype=str)
    if (absent := ~gradients.any(axis=0)).any():
        return f"The likelihood does not depend on {listed(names[absent])}, so it has no single maximum."
    if likelihood.dimension > audit.analysis.likelihood.size:
        return "There are more parameters than observations, so the likelihood has no single maximum."
    start = some[values.argmax()]
    maximum = find_mode(likelihood.value_and_gradient, likelihood.hessian, start, max_steps=25)
    if maximum is None:
        edge = names[_running_off(likelihood, start, points.std(axis=0))]
        if len(edge):
            return (
                f"The likelihood keeps rising towards the edge of the range of {listed(edge)}, so it has no interior "
                "maximum."
            )
        return "The likelihood has no single regular maximum: it is flat or unbounded in some direction."
    if fit.sampling and fit.sampling.modes > 1:
        return "The posterior has several modes, so one maximum does not describe the likelihood."
    if not np.isfinite(compiled.open().log_density(maximum.point[None])[0]):
        return "The prior is zero at the maximum of the likelihood."
    return maximum


def _running_off(likelihood: Density, start: Array, spread: Array) -> Array:
    """The coordinates that can go far out, one at a time, at no cost in likelihood."""

    def falling(steps: Array) -> tuple[float, Array]:
        (value,), (gradient,) = likelihood.value_and_gradient((start + steps * spread)[None])
        return -value if np.isfinite(value) else 1e300, -gradient * spread

    steps = optimize.minimize(falling, np.zeros(len(start)), jac=True, method="L-BFGS-B", options={"maxiter": 200}).x
    best = start + steps * spread
    further = best + np.diag(np.sign(steps) * spread)
    return (np.abs(steps) > 3) & (likelihood.log_density(further) >= likelihood.log_density(best[None]) - 1e-9)


def estimates_at(maximum: Mode | str, audit: Audit, density: Density, bridge: Estimate) -> dict[str, Estimate]:
    if isinstance(maximum, str):
        return {"laplace_mle": Estimate(note=maximum), "bic": Estimate(note=maximum)}
    assert audit.analysis is not None
    likelihood = audit.analysis.likelihood
    on_own_scale = Estimate(log_evidence=bic(maximum, likelihood.size) + likelihood.log_jacobian)
    if audit.correction is None:
        return {"laplace_mle": Estimate(note="It needs a normalised prior."), "bic": on_own_scale}
    value = laplace_mle(maximum, float(density.log_density(maximum.point[None])[0])) + audit.correction
    wide = bridge.log_evidence is not None and abs(value - bridge.log_evidence) > WIDE_GAP
    note = (
        "It is far from bridge sampling, since it takes the prior as flat, and the likelihood as normal, near the "
        "maximum."
    )
    return {"laplace_mle": Estimate(log_evidence=value, note=note if wide else None), "bic": on_own_scale}
