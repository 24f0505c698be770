"""Estimate LOO by Pareto smoothed importance sampling (Vehtari, Gelman and Gabry 2017).

    elpd_i = log( sum_s w_s p(y_i | draw s) / sum_s w_s ),   w_s = 1 / p(y_i | draw s), with its tail smoothed

Smoothing touches only the largest weights. So the draws stream past in blocks, each observation keeps its tail and
three sums of the rest, and the matrix of draws by observations is never whole. ArviZ smooths one observation at a
time, which is ten times slower. The tests hold these results to ArviZ's.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from stancompare.arrays import Array
from stancompare.evidence.pareto import fitted_tail

COLUMNS = 32
"""So many observations at a time stay within the processor's cache."""
CHEAP_TERMS = 4_000_000
"""On large data, up to this many terms of the log likelihood are computed even if fewer would do."""
PILOT_DRAWS, FEWEST_DRAWS = 40, 100
WANTED_MCSE, WANTED_TERM_MCSE = 0.25, 0.04
"""These Monte Carlo errors, of the sum and of each term, need no more draws."""
CALM = 0.05
"""Log weights with a smaller standard deviation are all but equal, so that they have no tail to smooth."""
MOST_SMOOTHED, MILD = 10_000, 0.35
"""Tails take memory. Beyond so many, none is kept for log weights with a smaller deviation, whose k is under 1/3."""


@dataclass(frozen=True)
class PointwiseLoo:
    """Each array has one value for each observation."""

    elpd: Array
    mcse: Array
    pareto_k: Array
    lpd: Array
    """The log of the posterior mean density, with the observation left in."""
    bias: Array
    """About how much too high `elpd` is, since smoothing cuts off a heavy tail. Over the observations, this adds up."""
    draws: int
    """How many draws were used."""
    shared_variance: float | None = None
    """For a subset of the draws, the Monte Carlo variance of the sum over the observations with steady weights."""
    steady: Array | None = None

    def overwrite(self, observations: Array, other: "PointwiseLoo", chosen: Array | slice = slice(None)) -> None:
        """Give these observations the `chosen` values of another estimate."""
        for name in ("elpd", "mcse", "pareto_k", "lpd", "bias"):
            getattr(self, name)[observations] = getattr(other, name)[chosen]


def high_pareto_k(draws: int) -> float:
    return min(0.7, 1 - 1 / np.log10(draws))


def psis_loo(blocks: Iterable[Array], draws: int, efficiency: float = 1.0) -> PointwiseLoo:
    """`blocks` are rows of the log likelihood, `draws` in all, and `efficiency` is their effective share."""
    efficiency = float(np.clip(efficiency, 0.1, 1))
    sums = _Sums(_tail_length(draws, efficiency) + 1)
    for block in blocks:
        sums.add(block.T)
    sums.fold()
    firsts = range(0, max(1, len(sums.tail)), COLUMNS)
    parts = [_estimates(sums, slice(first, first + COLUMNS), draws, efficiency) for first in firsts]
    elpd, mcse, pareto_k, lpd, bias = (np.concatenate(values) for values in zip(*parts, strict=True))
    return PointwiseLoo(elpd, mcse, pareto_k, lpd, bias, draws)


@np.errstate(all="ignore")
def subset_loo(log_lik_at: Callable[[Array], Iterator[Array]], points: Array, efficiency: float = 1.0) -> PointwiseLoo:
    """Estimate LOO on large data from as few of the draws `points` (draw, k) as give a small error.

    Among many observations, few move the posterior. A pilot finds those few, and how many draws they and the sum need.
    The weights of the others need no smoothing, so they take no more memory than their sums, and their k is given as 0.
    """
    centre, spread, spread_of_sum = _pilot(log_lik_at(_evenly(points, PILOT_DRAWS)))
    # An error is about the spread over the root of the number of draws.
    needed = np.max([spread_of_sum / WANTED_MCSE, spread.max() / WANTED_TERM_MCSE]) ** 2
    draws = int(np.fmin(len(points), np.max([needed, CHEAP_TERMS / len(centre), FEWEST_DRAWS])))
    while True:
        effective = float(np.clip(efficiency * len(points) / draws, 0.1, 1))
        loo = _from_draws(log_lik_at(_evenly(points, draws)), draws, effective, centre, spread)
        doubtful = (loo.pareto_k > high_pareto_k(draws)) | (loo.mcse > 2 * WANTED_TERM_MCSE)
        if draws == len(points) or not (doubtful.any() or (loo.shared_variance or 0) > (1.5 * WANTED_MCSE) ** 2):
            return loo
        draws = min(len(points), 4 * draws)


def _from_draws(blocks: Iterable[Array], draws: int, efficiency: float, centre: Array, spread: Array) -> PointwiseLoo:
    """Estimate LOO, given roughly the mean and the standard deviation of each observation's log likelihood."""
    calm = (
        np.clip(np.sort(np.nan_to_num(spread))[-MOST_SMOOTHED:][0], CALM, MILD) if len(spread) > MOST_SMOOTHED else CALM
    )
    influential, steady = np.flatnonzero(~(spread <= calm)), spread <= 1
    sums, totals = np.zeros((3, len(centre))), []

    def of_influential() -> Iterator[Array]:
        for block in blocks:
            weights = np.exp(centre - block)
            sums[:] += weights.sum(axis=0), np.einsum("si,si->i", weights, weights), (1 / weights).sum(axis=0)
            totals.append(weights.sum(axis=1, where=steady))
            yield block[:, influential]

    smoothed = psis_loo(of_influential(), draws, efficiency)
    mean, mean_square, mean_inverse = sums / draws
    mcse = np.sqrt(np.maximum(mean_square / mean**2 - 1, 0) / (draws * efficiency))
    # An observation that the pilot took for calm in error has noisy weights, and then no claim to a small k.
    pareto_k = np.where(mcse * np.sqrt(draws) > 20 * CALM, np.inf, 0.0)
    variance = float(np.concatenate(totals).var(ddof=1) / (draws * efficiency))
    elpd, lpd = centre - np.log(mean), centre + np.log(mean_inverse)
    loo = PointwiseLoo(elpd, mcse, pareto_k, lpd, np.zeros(len(centre)), draws, variance, steady)
    loo.overwrite(influential, smoothed)
    return loo


def _evenly(points: Array, count: int) -> Array:
    return points[np.linspace(0, len(points), count, endpoint=False).astype(int)] if count < len(points) else points


def _pilot(blocks: Iterator[Array]) -> tuple[Array, Array, float]:
    """Return each observation's mean and standard deviation of the log likelihood, and the latter for their sum."""
    rows = (row for block in blocks for row in block)
    origin = next(rows).copy()
    moments, totals = np.zeros((2, len(origin))), [0.0]
    for row in rows:
        change = row - origin
        moments += change, change**2
        totals.append(change.sum())
    mean, mean_square = moments / len(totals)
    return origin + mean, np.sqrt(np.maximum(mean_square - mean**2, 0)), float(np.std(totals))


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

    def add(self, log_lik: Array) -> None:
        if not self.waiting and not self.tail.shape[1]:
            self.tail = np.empty((len(log_lik), 0))
            self.rest = np.full((3, len(log_lik)), -np.inf)
        self.waiting.append(log_lik)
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
            log_weights = (np.negative(block[part], order="C") for block in self.waiting)
            both = np.hstack([earlier[part], *log_weights])
            both.partition(-self.keep, axis=1)
            self.tail[part], rest = both[:, -self.keep :], both[:, : -self.keep]
            if rest.size:
                self.rest[:, part] = np.logaddexp(self.rest[:, part], _log_sums(rest))
        self.waiting = []


def _log_sums(logs: Array) -> list[Array]:
    """Return the log sums of the powers 1, 2 and -1, over the last axis."""
    largest = np.nan_to_num(logs.max(axis=-1))
    values = np.exp(logs - largest[..., None])
    inverse = np.log((1 / values).sum(axis=-1)) - largest
    inverse = inverse if np.isfinite(inverse).all() else _log_sum(-logs)
    return [largest + np.log(values.sum(axis=-1)), 2 * largest + np.log(np.vecdot(values, values)), inverse]


def _log_sum(logs: Array) -> Array:
    """Do as SciPy's `logsumexp` over the last axis, several times as fast."""
    largest = np.nan_to_num(logs.max(axis=-1))
    return largest + np.log(np.exp(logs - largest[..., None]).sum(axis=-1))


@np.errstate(all="ignore")
def _estimates(sums: _Sums, part: slice, draws: int, efficiency: float) -> tuple[Array, ...]:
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
    # A Pareto tail holds about k / (1 - k) times its largest value unseen. Up to k = 0.3, smoothing restores that.
    shape = np.clip(np.nan_to_num(pareto_k, nan=1), 0.3, 0.9)
    bias = np.exp(raw[:, -1] - np.logaddexp(first, _log_sum(raw))) * 1.75 * (shape - 0.3) / (1 - shape)
    return np.log(numerator) - total, np.sqrt(variance / efficiency), pareto_k, lpd, bias


@np.errstate(all="ignore")
def _smoothed(tail: Array) -> tuple[Array, Array]:
    """Replace ascending log weights (observation, draw) by quantiles of a Pareto tail above the first. Also give k.

    The fitted k is shrunk by a weak prior at 1/2.
    """
    count, top = tail.shape[1] - 1, tail[:, -1:]
    if count < 5:
        return tail, np.where(np.ptp(tail, axis=1) > 1e-9, np.inf, 0.0)
    threshold = np.exp(tail[:, :1] - top)
    shape, rate = fitted_tail(np.exp(tail[:, 1:] - top) - threshold)
    pareto_k = (count * shape + 5) / (count + 10)
    quantiles = -shape / rate * np.expm1(-pareto_k * np.log1p(-np.arange(0.5, count) / count)) / pareto_k
    smoothed = np.hstack([tail[:, :1], top + np.minimum(np.log(threshold + quantiles), 0)])
    flat = top - tail[:, 1:2] <= 1e-9  # such a tail cannot be fitted, and needs no smoothing
    return np.where(flat | ~np.isfinite(pareto_k), tail, smoothed), np.where(flat, 0.0, pareto_k)[:, 0]
