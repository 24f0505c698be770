"""Villani's model averaging: the mixture of the models' distributions, weighted by their probabilities.

Var(y) = E[Var(y | theta, M)] + E[Var(E[y | theta, M] | M)] + Var(E[y | M])
         noise                  parameter uncertainty         model uncertainty
"""

from collections.abc import Sequence

import numpy as np

from stancompare.arrays import Array


def mixture_quantiles(samples: Sequence[Array], shares: Array, levels: Sequence[float]) -> Array:
    """Each sample is pooled, and counts for its share however many draws it has."""
    values = [sample[np.isfinite(sample)] for sample in samples]
    weights = np.concatenate([np.full(len(own), share / len(own)) for own, share in zip(values, shares, strict=True)])
    return np.quantile(np.concatenate(values), levels, weights=weights, method="inverted_cdf")


def mixture_moments(means: Array, variances: Array, shares: Array) -> tuple[Array, Array, Array]:
    """The mean, the variance within the models and that between them. The models are the first axis."""
    mean = shares @ means
    return mean, shares @ variances, shares @ (means - mean) ** 2


def mixture_draws(samples: Sequence[Array], shares: Array, rng: np.random.Generator) -> Array:
    """Rows from the samples, each from one model. There are as many as the shortest sample has."""
    size = min(map(len, samples))
    counts = rng.multinomial(size, shares)
    return rng.permutation(
        np.concatenate(
            [rng.choice(sample, count, replace=False) for sample, count in zip(samples, counts, strict=True)]
        )
    )
