"""Summarise Villani's model average at each new row, with Monte Carlo errors.

    p(y | data) = sum over models of P(M | data) p(y | data, M)
    Var(y) = E[Var(y | theta, M)] + E[Var(E[y | theta, M] | M)] + Var(E[y | M])

Errors come from a bootstrap over batches of consecutive draws, which allows for their correlation. Each resample also
moves the log marginal likelihoods by their own errors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from stancompare.arrays import Array
from stancompare.comparison import LEVELS, mixture_moments
from stancompare.prediction.forecast import Forecast
from stancompare.records import Measured

DRAWS, FEWEST_DRAWS = 12_000, 1000
"""The models share `DRAWS` draws of their parameters by their probabilities, and each gets at least `FEWEST_DRAWS`."""
BATCHES, RESAMPLES = 50, 80
WIDENING = 1.05
"""So few batches and resamples give an error about 30 degrees of freedom. This keeps 95% within 1.96 errors."""
ENDS = (0.025, 0.975)
LARGEST_SHARE = 0.2
"""A mean has no trustworthy error if one draw gives more than this share of its terms' sum of squares."""


@dataclass(frozen=True)
class Resamples:
    """These are the weights of the estimate itself, and then those of each resample."""

    models: Array
    """(1 + resample, model)"""
    batches: Array
    """(1 + resample, batch)"""


def resamples(shares: Array, log_errors: Array, rng: np.random.Generator) -> Resamples:
    moved = softmax(np.log(shares) + log_errors * rng.normal(size=(RESAMPLES, len(shares))), axis=1)
    even = np.full(BATCHES, 1 / BATCHES)
    return Resamples(np.vstack([shares, moved]), np.vstack([even, rng.multinomial(BATCHES, even, RESAMPLES) / BATCHES]))


@np.errstate(all="ignore")
def summarise(forecasts: Sequence[Forecast], positions: Array, weights: Resamples) -> list[dict[str, Any]]:
    """Simulate the rows at these positions under every model, and give each row's fields of `PredictedRow`."""
    observed: list[Array] = []
    expected: list[Array] = []
    moments, (largest, total) = [], np.zeros((2, 3, len(positions)))
    for forecast, share in zip(forecasts, weights.models[0], strict=True):
        values, centres, terms = _simulated(forecast, positions)
        for samples, sample in ((observed, values), (expected, centres)):
            # An improbable model needs few draws for the quantiles, and there may be hundreds of such models.
            by_batch = sample.reshape(BATCHES, -1, len(positions))
            step = max(1, int(len(terms[0]) / (share * DRAWS)))
            samples.append(np.concatenate(by_batch[:, ::step]))
        moments.append(weights.batches @ terms.reshape(3, BATCHES, -1, len(positions)).mean(axis=2))
        squares = (share * (terms - terms.mean(axis=1, keepdims=True)) / terms.shape[1]) ** 2
        largest, total = np.maximum(largest, squares.max(axis=1)), total + squares.sum(axis=1)
    is_erratic = (largest > LARGEST_SHARE * total)[:, None, None]
    means, noises, spreads = np.where(is_erratic, np.nan, np.stack(moments, axis=2))  # (1 + resample, model, row)
    mixtures = zip(means, np.stack([noises, spreads], axis=1), weights.models, strict=True)
    parts = np.array([_split(*mixture) for mixture in mixtures])
    by_row = zip(parts.T, _quantiles(observed, LEVELS, weights), _quantiles(expected, ENDS, weights), strict=True)
    return [
        dict(zip(("mean", "noise", "parameters", "models"), map(_measured, row_parts), strict=True))
        | {"quantiles": quantiles, "expected": ends}
        for row_parts, quantiles, ends in by_row
    ]


def _quantiles(
    samples: Sequence[Array], levels: Sequence[float], weights: Resamples
) -> Iterator[dict[str, Measured | None]]:
    """Yield each row's quantiles under the mixture of the models' samples (draw, row)."""
    # The draws of each model fall into equal batches, which are numbered on through the models.
    sizes = np.array([len(sample) // BATCHES for sample in samples])
    batch_of_draw = np.repeat(np.arange(len(samples) * BATCHES), np.repeat(sizes, BATCHES))
    weight_of_batch = ((weights.models / sizes)[:, :, None] * weights.batches[:, None]).reshape(1 + RESAMPLES, -1)
    names = [f"{level:g}" for level in levels]
    for values in np.vstack(samples).T:
        # A draw that overflows is NaN, and it is not known on which side it lies.
        if weight_of_batch[0, batch_of_draw] @ np.isnan(values) > 1e-3:
            yield dict.fromkeys(names)
            continue
        order = np.argsort(values)
        below = np.cumsum(weight_of_batch[:, batch_of_draw[order]], axis=1)
        quantiles = values[order][[np.searchsorted(cumulative, levels) for cumulative in below]]
        yield dict(zip(names, map(_measured, quantiles.T), strict=True))


def _simulated(forecast: Forecast, positions: Array) -> tuple[Array, Array, Array]:
    """Return observations and their means (draw, row), and the terms that average to the mean and two variances."""
    first, second = forecast.simulate(positions), forecast.simulate(positions)
    if first.mean is not None and first.variance is not None:
        centres, noises, other = first.mean, first.variance, first.mean
    else:
        # Two replicates at one draw differ by noise alone, and covary by the parameters alone.
        centres, noises, other = first.values, (first.values - second.values) ** 2 / 2, second.values
    mean = (centres + other) / 2
    terms = np.array([mean, noises, (centres - mean.mean(axis=0)) * (other - mean.mean(axis=0))])
    if forecast.infinite_variance:
        terms[1 if forecast.is_symmetric and first.mean is not None else slice(None)] = np.nan
    if forecast.without_mean is not None:
        terms[..., forecast.without_mean[positions]] = np.nan
    expected = np.full(mean.shape, np.nan) if first.mean is None else first.mean
    return np.stack([first.values, second.values], axis=1).reshape(-1, len(positions)), expected, terms


def _split(means: Array, variances: Array, shares: Array) -> list[Array]:
    mean, (noise, parameters), between = mixture_moments(means, variances, shares)
    return [mean, noise, np.maximum(parameters, 0), between]


def _measured(estimates: Array) -> Measured | None:
    """Make a record of an estimate, which is followed by its resamples."""
    error = WIDENING * estimates[1:].std(ddof=1)
    return Measured(value=estimates[0], mcse=error) if np.isfinite([estimates[0], error]).all() else None
