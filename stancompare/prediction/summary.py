"""Summarise Villani's model average at each new row, with Monte Carlo errors.

    p(y | data) = sum over models of P(M | data) p(y | data, M)
    Var(y) = E[Var(y | theta, M)] + E[Var(E[y | theta, M] | M)] + Var(E[y | M])

Errors come from a bootstrap over batches of consecutive draws, which allows for their correlation. Each resample also
moves the log marginal likelihoods by their own errors. A resample's quantile is not found by sorting again: if it has a
share d more below the quantile q(p), its own is q(p - d).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from stancompare.arrays import Array
from stancompare.comparison import LEVELS
from stancompare.prediction.forecast import Forecast
from stancompare.records import Measured

DRAWS = 12_000
"""The models share these draws of their parameters by their probabilities. Each draw gives two observations."""
BATCHES, RESAMPLES = 50, 80
WIDENING = 1.05
"""So few batches and resamples give an error about 30 degrees of freedom. This keeps 95% within 1.96 errors."""
ENDS = (0.025, 0.975)
LARGEST_SHARE = 0.2
"""A mean has no trustworthy error if one draw gives more than this share of its terms' sum of squares."""
MOST_OVERFLOWS = 1e-3
"""Up to this share of unknown draws moves a quantile by less than its error."""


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


def draw_count(share: float) -> int:
    """Return a model's number of draws, which fill its batches evenly and are at least its share."""
    return BATCHES * math.ceil(share * DRAWS / BATCHES)


@np.errstate(all="ignore")
def summarise(forecasts: Sequence[Forecast], positions: Array, weights: Resamples) -> list[dict[str, Any]]:
    """Simulate the rows at these positions under every model, and give each row's fields of `PredictedRow`."""
    observed, expected, terms = zip(*(_simulated(forecast, positions) for forecast in forecasts), strict=True)
    means, noises, spreads = (_means(of_models, weights) for of_models in zip(*terms, strict=True))
    mean, noise, spread = (np.einsum("irm,rm->ir", part, weights.models) for part in (means, noises, spreads))
    between = np.einsum("irm,rm->ir", (means - mean[..., None]) ** 2, weights.models)
    moments = _measured(np.stack([mean, noise, np.maximum(spread, 0), between], axis=1))
    quantiles, ends = _quantiles(observed, LEVELS, weights), _quantiles(expected, ENDS, weights)
    rows: list[dict[str, Any]] = [
        dict(zip(("mean", "noise", "parameters", "models"), row, strict=True)) | {"quantiles": own, "expected": of_mean}
        for row, own, of_mean in zip(moments, quantiles, ends, strict=True)
    ]
    for label, value in next((forecast.categories for forecast in forecasts if forecast.categories), {}).items():
        hits = [1.0 * (sample == value) for sample in observed]
        shares = np.einsum("irm,rm->ir", _means(hits, weights), weights.models)
        is_seen = np.any([each.any(axis=(1, 2)) for each in hits], axis=0)  # or else 0 would seem to have no error
        for row, (share,) in zip(rows, _measured(np.where(is_seen[:, None], shares, np.nan)[:, None]), strict=True):
            row.setdefault("categories", {})[label] = share
    return rows


def _simulated(forecast: Forecast, positions: Array) -> tuple[Array, Array, list[Array]]:
    """Return observations, their means, and the terms that average to the mean and two variances.

    Each is (row, batch, draw), so that the work on one row runs along memory.
    """

    def by_row(values: Array) -> Array:
        return values.T.reshape(len(positions), BATCHES, -1)

    first, second = forecast.simulate(positions), forecast.simulate(positions)
    one, two = by_row(first.values), by_row(second.values)
    unknown = np.broadcast_to(np.nan, one.shape)
    expected = unknown if first.mean is None else np.ascontiguousarray(by_row(first.mean))
    if first.mean is not None and first.variance is not None:
        mean, noise = expected, by_row(first.variance)
        spread = np.square(mean - mean.mean(axis=(1, 2), keepdims=True))
    else:
        # Two replicates at one draw differ by noise alone, and covary by the parameters alone.
        mean, noise = (one + two) / 2, (one - two) ** 2 / 2
        centre = mean.mean(axis=(1, 2), keepdims=True)
        spread = (one - centre) * (two - centre)
    spread *= one[0].size / (one[0].size - 1)
    terms = [mean, noise, spread]
    if forecast.infinite_variance:
        terms = [mean, unknown, spread] if forecast.is_symmetric and first.mean is not None else [unknown] * 3
    if forecast.without_mean is not None and (lacks := forecast.without_mean[positions]).any():
        terms = [np.where(lacks[:, None, None], np.nan, term) for term in terms]
    observed = np.empty((*one.shape[:2], 2 * one.shape[2]))
    return np.concatenate([one, two], axis=2, out=observed), expected, terms


def _means(terms: Sequence[Array], weights: Resamples) -> Array:
    """Return each model's mean of its terms, (row, 1 + resample, model), or NaN where one draw would decide it."""
    means, largest, total = [], 0.0, 0.0
    for values, share in zip(terms, weights.models[0], strict=True):
        means.append(np.einsum("ibd->ib", values) @ weights.batches.T / values.shape[2])
        deviations, weight = (values - means[-1][:, :1, None]).reshape(len(values), -1), share / values[0].size
        farthest = np.maximum(deviations.max(axis=1), -deviations.min(axis=1))
        largest = np.maximum(largest, (weight * farthest) ** 2)
        total += weight**2 * np.einsum("id,id->i", deviations, deviations)
    return np.where(np.reshape(largest > LARGEST_SHARE * total, (-1, 1, 1)), np.nan, np.stack(means, axis=2))


def _quantiles(samples: Sequence[Array], levels: Sequence[float], weights: Resamples) -> list[dict[str, Any]]:
    """Return each row's quantiles under the mixture of the models' samples (row, batch, draw)."""
    pool = _pool(samples, weights.models[0])
    rows, size = pool.shape
    ranks = np.ceil(np.multiply(levels, size)).astype(int) - 1
    limits = pool[:, ranks]
    for row, limit in zip(pool, limits, strict=True):
        # Of a run of equal counts, the end that is nearer to the level decides whether the quantile could change.
        is_low = ranks - row.searchsorted(limit) < row.searchsorted(limit, "right") - ranks - 1
        limit[is_low] = np.nextafter(limit[is_low], -np.inf)
    below = np.zeros((rows, len(levels), 1 + RESAMPLES))
    for sample, shares in zip(samples, weights.models.T, strict=True):
        is_below = (sample[:, None] <= limits[:, :, None, None]).view(np.uint8)
        below += is_below.sum(axis=3, dtype=np.uint16) @ (weights.batches.T * shares / sample.shape[2])
    moved = np.clip(ranks[:, None] - np.rint(size * (below - below[..., :1])).astype(int), 0, size - 1)
    quantiles = np.take_along_axis(pool, moved.reshape(rows, -1), axis=1).reshape(moved.shape)
    # A draw that overflows is NaN, which sorts last, and it is not known on which side it lies.
    quantiles[np.isnan(pool[:, int(size * (1 - MOST_OVERFLOWS))])] = np.nan
    names = [f"{level:g}" for level in levels]
    return [dict(zip(names, row, strict=True)) for row in _measured(quantiles)]


def _pool(samples: Sequence[Array], shares: Array) -> Array:
    """Return each row's sorted sample of the mixture, to which each model gives its share to within one draw."""
    flat = [sample.reshape(len(sample), -1) for sample in samples]
    size = min(sample.shape[1] / share for sample, share in zip(flat, shares, strict=True))
    counts = np.diff(np.rint(size * np.cumsum(shares)), prepend=0).astype(int)
    pool = np.concatenate([sample[:, :count] for sample, count in zip(flat, counts, strict=True)], axis=1)
    pool.sort()
    return pool


def _measured(estimates: Array) -> list[list[Measured | None]]:
    """Make records of estimates (row, quantity, 1 + resample), each of which is followed by its resamples."""
    values, errors = estimates[..., 0].tolist(), (WIDENING * estimates[..., 1:].std(axis=2, ddof=1)).tolist()
    return [
        [Measured(value=x, mcse=error) if math.isfinite(x + error) else None for x, error in zip(*row, strict=True)]
        for row in zip(values, errors, strict=True)
    ]
