"""Villani's model averaging: the mixture of the models' distributions, weighted by their probabilities.

Var(y) = E[Var(y | theta, M)] + E[Var(E[y | theta, M] | M)] + Var(E[y | M])
         noise                  parameter uncertainty         model uncertainty
"""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from stancompare.arrays import Array


def pooled(sample: Array) -> Array:
    """Return a sample's finite values in rising order."""
    values = np.sort(sample, axis=None)
    return values[values.searchsorted(-np.inf, "right") : values.searchsorted(np.inf)]


def mixture_quantiles(pools: Sequence[Array], shares: Array, levels: Sequence[float]) -> Array:
    """Each `pooled` sample counts for its share. NumPy's weighted quantile would take ten times as long."""

    def share_up_to(value: float) -> float:
        return float(np.average([pool.searchsorted(value, "right") / len(pool) for pool in pools], weights=shares))

    def quantile(level: float) -> float:
        firsts = ((pool, bisect_left(pool, level, key=share_up_to)) for pool in pools)
        return float(min(pool[at] for pool, at in firsts if at < len(pool)))

    return np.array([quantile(level) for level in levels])


def mixture_moments(means: Array, variances: Array, shares: Array) -> tuple[Array, Array, Array]:
    """Return the mean, the variance within the models and that between them. The models are the first axis."""
    mean = shares @ means
    return mean, shares @ variances, shares @ (means - mean) ** 2


def mixture_draws(samples: Sequence[Array], shares: Array, rng: np.random.Generator) -> Array:
    """Draw as many rows as the shortest sample has, each from one model's (draws, observations) sample."""
    size = min(map(len, samples))
    counts = rng.multinomial(size, shares)
    chosen = [rng.choice(sample, count, replace=False) for sample, count in zip(samples, counts, strict=True)]
    return rng.permutation(np.concatenate(chosen))
