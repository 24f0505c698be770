"""Compute Draper's simple Monte Carlo estimate: the mean likelihood over independent draws from the prior.

It fails when few of the draws land where the likelihood is high, which a wide prior guarantees. Its effective
sample size, (sum w)^2 / sum w^2, shows that.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from stancompare.arrays import Array


@dataclass(frozen=True)
class PriorMean:
    log_value: float
    mcse: float
    ess: float


def prior_mc(log_likelihoods: Array) -> PriorMean:
    n = len(log_likelihoods)
    # A truncated density is infinite where Stan rounds the tail that it divides by to 0. The sampler cannot go there
    # either, so such a draw counts as rejected.
    log_likelihoods = np.where(np.isfinite(log_likelihoods), log_likelihoods, -np.inf)
    if np.isneginf(log_likelihoods).all():
        return PriorMean(-np.inf, np.inf, 0.0)
    total = logsumexp(log_likelihoods)
    ess = float(np.exp(2 * total - logsumexp(2 * log_likelihoods)))
    return PriorMean(float(total - np.log(n)), float(np.sqrt(max(1 / ess - 1 / n, 0))), ess)
