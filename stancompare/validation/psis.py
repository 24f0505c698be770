"""Estimate LOO by Pareto smoothed importance sampling (Vehtari, Gelman and Gabry 2017), through ArviZ.

    elpd_i = log( sum_s w_s p(y_i | draw s) / sum_s w_s ),   w_s = 1 / p(y_i | draw s), with its tail smoothed

Smoothing touches only the largest weights. So the draws stream past in blocks, each observation keeps its tail and
two sums of the rest, and the matrix of draws by observations is never whole.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from stancompare.arrays import Array

COLUMNS = 500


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
    keep = min(draws, int(max(3 * np.sqrt(draws / efficiency), draws / 5 if draws * efficiency <= 225 else 0)) + 2)
    sums = _Sums(keep)
    for block in blocks:
        sums.add(-block.T)
    sums.fold()
    firsts = range(0, len(sums.tail), COLUMNS)
    parts = [_smoothed(sums, slice(first, first + COLUMNS), draws, efficiency) for first in firsts]
    return PointwiseLoo(*(np.concatenate(values) for values in zip(*parts, strict=True)))


class _Sums:
    """This keeps each observation's largest log weights, and log sums of the powers 1, 2 and -1 of the others."""

    def __init__(self, keep: int) -> None:
        self.keep = keep
        self.waiting: list[Array] = []
        self.tail = np.empty((0, 0))
        self.rest = np.empty((3, 0))

    def add(self, log_weights: Array) -> None:
        if not len(self.tail):
            self.tail = np.full((len(log_weights), self.keep), -np.inf)
            self.rest = np.full((3, len(log_weights)), -np.inf)
        self.waiting.append(log_weights)
        if sum(block.shape[1] for block in self.waiting) >= self.keep // 3:
            self.fold()

    def fold(self) -> None:
        for first in range(0, len(self.tail) if self.waiting else 0, COLUMNS):
            part = slice(first, first + COLUMNS)
            both = np.hstack([self.tail[part], *(block[part] for block in self.waiting)])
            both = np.partition(both, -self.keep, axis=1)
            self.tail[part], rest = both[:, -self.keep :], both[:, : -self.keep]
            with np.errstate(all="ignore"):
                powers = rest, 2 * rest, np.where(rest == -np.inf, rest, -rest)
                self.rest[:, part] = np.logaddexp(self.rest[:, part], [logsumexp(power, axis=1) for power in powers])
        self.waiting = []


def _smoothed(sums: _Sums, part: slice, draws: int, efficiency: float) -> tuple[Array, Array, Array, Array]:
    tail, (first, second, inverse) = np.sort(sums.tail[part], axis=1), sums.rest[:, part]
    others = draws - tail.shape[1]
    # The other weights enter only through their sum, so their mean stands in for each.
    mean = np.minimum(first - np.log(max(others, 1)), tail[:, 0])
    raw = np.hstack([np.repeat(mean[:, None], others, axis=1), tail])
    with np.errstate(all="ignore"):
        log_weights = raw - logsumexp(raw, axis=1, keepdims=True)
        pareto_k = np.where(np.isfinite(raw).all(axis=1), 0.0, np.nan)
        # ArviZ cannot fit a tail that is flat, and a flat tail needs no smoothing.
        if (rows := np.isfinite(pareto_k) & (tail[:, -1] - tail[:, 2] > 1e-9)).any():
            log_weights[rows], pareto_k[rows] = array_stats.psislw(-raw[rows], r_eff=efficiency)  # it negates its input
        elpd = logsumexp(log_weights - raw, axis=1)
        weights = np.exp(log_weights)
        variance = np.sum((np.exp(log_weights - raw - elpd[:, None]) - weights) ** 2, axis=1)
        if others:
            variance += np.maximum(np.exp(second + 2 * (log_weights[:, 0] - mean)) - others * weights[:, 0] ** 2, 0)
        lpd = np.logaddexp(inverse, logsumexp(-tail, axis=1)) - np.log(draws)
    return elpd, np.sqrt(variance / efficiency), pareto_k, lpd
