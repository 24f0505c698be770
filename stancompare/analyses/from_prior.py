"""Draws from one model's prior, and the estimate of the marginal likelihood that they give."""

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import prior_draws
from stancompare.evidence.prior_mc import prior_mc
from stancompare.evidence.thresholds import FEWEST_TERMS
from stancompare.fitting import Fitted, Unavailable
from stancompare.records import Estimate
from stancompare.symbolic.canonical import Unknown

MOST_PRIOR_DRAWS = 50_000
WANTED_ESS = 400
"""This effective sample size gives a Monte Carlo error of 0.05."""
KEPT_PRIOR_DRAWS = 1000


def from_the_prior(fitted: Fitted, n: int, rng: np.random.Generator) -> Array:
    """Draw unconstrained points (n, k), with NaN where one overflows onto a bound. Raise Unknown if none can be."""
    analysis = fitted.audit.analysis
    assert analysis is not None
    rows = max(1, 2_000_000 // max(1, len(fitted.density.names())))
    blocks = (
        prior_draws(analysis.prior, analysis.env, analysis.traced.parameters, min(rows, n - first), rng)
        for first in range(0, n, rows)
    )
    return np.vstack([fitted.density.unconstrain(block) for block in blocks])


def prior_sample(fitted: Fitted) -> Array | Unavailable:
    """Give the prior draws that the results show, or the reason why there are none."""
    if fitted.audit.status != "ok" or fitted.audit.trusted or fitted.audit.analysis is None:
        return Unavailable("There is no prior predictive, since the prior is not known to be proper.")
    try:
        return from_the_prior(fitted, KEPT_PRIOR_DRAWS, np.random.default_rng(fitted.settings.seed + 1))
    except Unknown as unknown:
        return Unavailable(f"There is no prior predictive, since it would need {unknown}.")


def prior_mean(fitted: Fitted) -> Estimate:
    """Estimate the marginal likelihood as the mean of the likelihood over draws from the prior."""
    analysis, bridge = fitted.audit.analysis, fitted.corrected(fitted.fit.bridge)
    if fitted.audit.status != "ok" or fitted.audit.trusted or analysis is None or fitted.compiled.pointwise is None:
        return Estimate(note="This estimate needs a normalised prior and a recognised likelihood.")
    n = min(MOST_PRIOR_DRAWS, fitted.settings.budget.evaluations // (100 * fitted.observations))
    if n < 10 * FEWEST_TERMS:
        advice = "" if fitted.settings.effort == "thorough" else " --effort thorough runs it."
        return Estimate(note=f"This estimate was left out for a model of this size.{advice}")
    likelihood, rng = fitted.compiled.likelihood(), np.random.default_rng(fitted.settings.seed)
    try:
        values = likelihood.log_density(from_the_prior(fitted, max(n // 10, 10 * FEWEST_TERMS), rng))
        # Few models need all the draws: under a wide prior they would still fail, and under a narrow one fewer do.
        ess = prior_mc(values).ess
        if ess > 3 and (more := int(min(n, len(values) * WANTED_ESS / ess)) - len(values)) > 0:
            values = np.r_[values, likelihood.log_density(from_the_prior(fitted, more, rng))]
    except Unknown as unknown:
        return Estimate(note=f"This estimate would need {unknown}.")
    mean, n = prior_mc(values), len(values)
    value = mean.log_value + analysis.likelihood.log_jacobian
    tolerance = 5 * np.hypot(mean.mcse, bridge.mcse or 0) + 1e-9
    missed = fitted.usable and abs(value - (bridge.log_evidence or 0)) > tolerance
    if mean.ess < FEWEST_TERMS or missed:
        gave = f", and gave {value:.1f}" if np.isfinite(value) else ""
        far = ", which misses the estimate by over five standard errors" if mean.ess >= FEWEST_TERMS else ""
        note = f"Failed: {n:,} prior draws had an effective sample size of {mean.ess:.3g}{gave}{far}."
        return Estimate(ess=mean.ess, note=note)
    return Estimate(log_evidence=value, mcse=mean.mcse, ess=mean.ess)
