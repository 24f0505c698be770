"""Compute R-hat and effective sample sizes, for all coordinates at once.

Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021): chains are split in half and ranks replace the values.
ESS = N / (1 + 2 sum of autocorrelations), with the sum cut by Geyer's initial monotone sequence.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, special

from stancompare.arrays import Array
from stancompare.evidence.thresholds import MAX_RHAT, MIN_ESS

BLOCK = 2**18
"""The most numbers that are diagnosed at once, which bounds the memory."""


@dataclass(frozen=True)
class Convergence:
    """Each is (k,), and NaN for a coordinate that never moved."""

    rhat: Array
    ess_bulk: Array
    ess_tail: Array

    @property
    def mixed(self) -> bool:
        return bool(np.all(self.rhat <= MAX_RHAT))

    @property
    def ok(self) -> bool:
        return self.mixed and bool(np.all(np.minimum(self.ess_bulk, self.ess_tail) >= MIN_ESS))


def convergence(draws: Array) -> Convergence:
    """Diagnose each coordinate of the draws (chain, draw, k)."""
    series = np.moveaxis(draws, 2, 0)
    blocks = np.array_split(series, min(len(series), 1 + series.size // BLOCK))
    with np.errstate(all="ignore"):
        return Convergence(*np.hstack([_diagnose(_split(block)) for block in blocks]))


def ess(series: Array) -> Array:
    """Map series (..., chain, draw) to the effective sample sizes (...) of their means."""
    chains, length = series.shape[-2:]
    size = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(series - series.mean(axis=-1, keepdims=True), size)
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=-2), size)[..., :length] / length
    within = covariance[..., :1] * length / (length - 1)
    between = series.mean(axis=-1).var(axis=-1, ddof=1)[..., None] if chains > 1 else 0
    correlation = 1 - (within - covariance) / (covariance[..., :1] + between)
    correlation[..., 0] = 1
    pairs = correlation[..., : length - 1 : 2] + correlation[..., 1::2]
    time = 2 * np.minimum.accumulate(np.maximum(pairs, 0), axis=-1).sum(axis=-1) - 1
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))


def _split(series: Array) -> Array:
    half = series.shape[-1] // 2
    return np.concatenate([series[..., :half], series[..., -half:]], axis=-2)


def _diagnose(series: Array) -> Array:
    low, median, high = np.quantile(series, [0.05, 0.5, 0.95], axis=(1, 2), keepdims=True)
    scores = _normal_scores(series)
    rhat = np.maximum(_rhat(scores), _rhat(_normal_scores(np.abs(series - median))))
    return np.array([rhat, ess(scores), np.minimum(ess(1.0 * (series <= low)), ess(1.0 * (series <= high)))])


def _normal_scores(series: Array) -> Array:
    flat = series.reshape(len(series), -1)
    count = flat.shape[1]
    order = flat.argsort(axis=1)
    ordered = np.take_along_axis(flat, order, axis=1)
    # A rejected move repeats a draw. Equal values share the rank of the first.
    ranks = np.maximum.accumulate(np.arange(count) * (ordered != np.roll(ordered, 1, axis=1)), axis=1)
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, order, special.ndtri((np.arange(count) + 0.625) / (count + 0.25))[ranks], axis=1)
    return scores.reshape(series.shape)


def _rhat(series: Array) -> Array:
    within = series.var(axis=-1, ddof=1).mean(axis=-1)
    return np.sqrt(1 - 1 / series.shape[-1] + series.mean(axis=-1).var(axis=-1, ddof=1) / within)
