"""Estimate LOO by Pareto smoothed importance sampling (Vehtari, Gelman and Gabry 2017).

    elpd_i = log( sum_s w_s p(y_i | draw s) / sum_s w_s ),   w_s = 1 / p(y_i | draw s), with its tail smoothed

Smoothing touches only the largest weights. So the draws stream past in blocks, each observation keeps its tail and
three sums of the rest, and the matrix of draws by observations is never whole. ArviZ smooths one observation at a
time, which is ten times slower. The tests hold these results to ArviZ's.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from stancompare.arrays import Array

COLUMNS = 100
"""How many observations are smoothed at a time."""


@dataclass(frozen=True)
class PointwiseLoo:
    """Each array has one value for each observation."""

    elpd: Array
    mcse: Array
    pareto_k: Array
    lpd: Array
    """The log of the posterior mean density, with the observation left in."""


def high_pareto_k(draws: int) -> float:
    return min(0.7, 1 - 1 / np.log10(draws))


def psis_loo(blocks: Iterable[Array], draws: int, efficiency: float = 1.0) -> PointwiseLoo:
    """`blocks` are rows of the log likelihood, `draws` in all, and `efficiency` is their effective share."""
    efficiency = float(np.clip(efficiency, 0.1, 1))
    sums = _Sums(_tail_length(draws, efficiency) + 1)
    for block in blocks:
        sums.add(-block.T)
    sums.fold()
    firsts = range(0, len(sums.tail), COLUMNS)
    parts = [_estimates(sums, slice(first, first + COLUMNS), draws, efficiency) for first in firsts]
    return PointwiseLoo(*(np.concatenate(values) for values in zip(*parts, strict=True)))


def loo_weights(log_lik: Array) -> Array:
    """Map the log likelihood (draw, observation) to smoothed weights of that shape. Each column adds up to 1."""
    log_weights = np.ascontiguousarray(-log_lik.T)
    for first in range(0, len(log_weights), COLUMNS):
        part = log_weights[first : first + COLUMNS]
        kept = _tail_length(len(log_lik), 1.0) + 1
        largest = np.argpartition(part, -kept, axis=1)[:, -kept:]
        largest = np.take_along_axis(largest, np.take_along_axis(part, largest, axis=1).argsort(axis=1), axis=1)
        np.put_along_axis(part, largest, _smoothed(np.take_along_axis(part, largest, axis=1))[0], axis=1)
    return np.asarray(softmax(log_weights, axis=1).T)


def _tail_length(draws: int, efficiency: float) -> int:
    return int(3 * np.sqrt(draws / efficiency) if draws * efficiency > 225 else draws / 5)


class _Sums:
    """This keeps each observation's largest log weights, and log sums of the powers 1, 2 and -1 of the others."""

    def __init__(self, keep: int) -> None:
        self.keep = keep
        self.waiting: list[Array] = []
        self.tail = np.empty((0, 0))
        self.rest = np.empty((3, 0))

    def add(self, log_weights: Array) -> None:
        if not len(self.tail):
            self.tail = np.empty((len(log_weights), 0))
            self.rest = np.full((3, len(log_weights)), -np.inf)
        self.waiting.append(log_weights)
        if self.tail.shape[1] + sum(block.shape[1] for block in self.waiting) > 4 * self.keep // 3:
            self.fold()

    @np.errstate(all="ignore")
    def fold(self) -> None:
        if not self.waiting:
            return
        earlier = self.tail
        self.tail = earlier if earlier.shape[1] else np.empty((len(earlier), self.keep))
        for first in range(0, len(self.tail), COLUMNS):
            part = slice(first, first + COLUMNS)
            both = np.ascontiguousarray(np.hstack([earlier[part], *(block[part] for block in self.waiting)]))
            both.partition(-self.keep, axis=1)
            self.tail[part], rest = both[:, -self.keep :], both[:, : -self.keep]
            if rest.size:
                self.rest[:, part] = np.logaddexp(self.rest[:, part], [_log_sum(power * rest) for power in (1, 2, -1)])
        self.waiting = []


def _log_sum(logs: Array) -> Array:
    """Do as SciPy's `logsumexp` over the last axis, several times as fast."""
    largest = np.nan_to_num(logs.max(axis=-1))
    return largest + np.log(np.exp(logs - largest[..., None]).sum(axis=-1))


@np.errstate(all="ignore")
def _estimates(sums: _Sums, part: slice, draws: int, efficiency: float) -> tuple[Array, Array, Array, Array]:
    raw, (first, second, inverse) = np.sort(sums.tail[part], axis=1), sums.rest[:, part]
    tail, pareto_k = _smoothed(raw)
    others = draws - raw.shape[1]
    total = np.logaddexp(first, _log_sum(tail))
    # Outside the tail, a weight times its likelihood is 1.
    products = np.exp(tail - raw)
    numerator = others + products.sum(axis=1)
    variance = np.sum((products / numerator[:, None] - np.exp(tail - total[:, None])) ** 2, axis=1)
    variance += np.maximum((others / numerator - 2 * np.exp(first - total)) / numerator + np.exp(second - 2 * total), 0)
    lpd = np.logaddexp(inverse, _log_sum(-raw)) - np.log(draws)
    return np.log(numerator) - total, np.sqrt(variance / efficiency), pareto_k, lpd


@np.errstate(all="ignore")
def _smoothed(tail: Array) -> tuple[Array, Array]:
    """Replace ascending log weights (observation, draw) by quantiles of a Pareto tail above the first. Also give k.

    The generalised Pareto distribution is fitted as by Zhang and Stephens (2009), with a weak prior on k at 1/2.
    """
    count, top = tail.shape[1] - 1, tail[:, -1:]
    if count < 5:
        return tail, np.where(np.ptp(tail, axis=1) > 1e-9, np.inf, 0.0)
    threshold = np.exp(tail[:, :1] - top)
    excess = np.exp(tail[:, 1:] - top) - threshold
    size = 30 + int(np.sqrt(count))
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(size / np.arange(0.5, size))) / (3 * excess[:, [int(count / 4 + 0.5) - 1]])
    shapes = np.log(1 - grid[:, :, None] * excess[:, None]).mean(axis=2)
    rate = np.sum(grid * softmax(count * (np.log(-grid / shapes) - shapes - 1), axis=1), axis=1, keepdims=True)
    shape = np.log1p(-rate * excess).mean(axis=1, keepdims=True)
    pareto_k = (count * shape + 5) / (count + 10)
    quantiles = -shape / rate * np.expm1(-pareto_k * np.log1p(-np.arange(0.5, count) / count)) / pareto_k
    smoothed = np.hstack([tail[:, :1], top + np.minimum(np.log(threshold + quantiles), 0)])
    flat = top - tail[:, 1:2] <= 1e-9  # such a tail cannot be fitted, and needs no smoothing
    return np.where(flat | ~np.isfinite(pareto_k), tail, smoothed), np.where(flat, 0.0, pareto_k)[:, 0]
