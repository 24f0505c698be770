"""Estimate the ratio of two integrals from draws of the first density alone: Z_q / Z_p = E_p[q / p].

Where the weights are too uneven for that, q becomes a target of its own, for `importance.weigh`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from stancompare.arrays import Array
from stancompare.evidence.convergence import ess
from stancompare.evidence.pareto import first_quartile, fitted_tail
from stancompare.evidence.target import Target
from stancompare.evidence.thresholds import MOST_K

LogDensity = Callable[[Array], Array]
LARGEST_LOG_FACTOR = 1e6
NEGLIGIBLE = 12
"""How far below the top a log density can be ignored, even over a much larger volume."""


@dataclass(frozen=True)
class Ratio:
    log_value: float
    mcse: float
    pareto_k: float

    def sound(self, most_error: float) -> bool:
        # Weights that barely differ can have any shape of tail and still be harmless.
        return self.mcse <= most_error and (self.pareto_k <= MOST_K or self.mcse < 0.01)


def reweighted(log_weights: Array) -> Ratio:
    """Estimate the ratio as the mean weight. `log_weights` is (chain, draw)."""
    if not np.isfinite(log_weights.max()) or np.isnan(log_weights).any():
        return Ratio(-np.inf, np.inf, np.inf)
    log_mean = float(logsumexp(log_weights) - np.log(log_weights.size))
    weights = softmax(log_weights) * log_weights.size  # beside a log weight of -1e20, the log of their number is lost
    if np.ptp(weights) < 1e-9:
        return Ratio(log_mean, 0.0, 0.0)
    effective = min(float(ess(weights)), weights.size)
    k = tail_shape(weights.ravel())
    # Past k = 1/2 the variance says too little. A Pareto tail holds about k / (1 - k) times its largest value unseen.
    unseen = weights.max() / weights.size * min(k, 0.9) / (1 - min(k, 0.9)) if k > 0.5 else 0.0
    return Ratio(log_mean, float(np.hypot(weights.std(ddof=1) / np.sqrt(effective), unseen)), k)


def tail_shape(weights: Array) -> float:
    """Estimate Pareto k of the largest weights."""
    top = np.sort(weights)[-int(min(len(weights) / 5, 3 * np.sqrt(len(weights)))) - 1 :]
    excess = top[None, 1:] - top[0]
    if first_quartile(excess).item() <= 1e-12 * top[-1]:
        # Most of the tail is tied: at a ceiling, which is harmless, or at zero, which is not.
        return 0.0 if top[0] > 0.1 * top[-1] else np.inf
    return float(fitted_tail(excess / top[-1])[0].item())


def log_product(log_factors: Array) -> Array:
    """Map (n, factors) to (n,). A product that is undefined, or so large that it would cancel to rounding, is 0."""
    with np.errstate(invalid="ignore"):
        total = log_factors.sum(axis=1)
    return np.where(total < LARGEST_LOG_FACTOR, total, -np.inf)


class Multiplied:
    """This is a target times some factors, whose slopes come from differences. `draws` (n, k) are from the target."""

    def __init__(self, target: Target, log_factors: LogDensity, draws: Array) -> None:
        self.target, self.log_factors, self.steps = target, log_factors, 1e-6 * draws.std(axis=0)
        probes = (log_factors(np.vstack([draw, draw + np.diag(1e4 * self.steps)])) for draw in draws[[0, -1]])
        self.reads = np.any([values[1:] != values[0] for values in probes], axis=0)
        # Coordinates that no factor reads together share one difference, as the elements of a vector do.
        self.groups: list[list[int]] = []
        for at in np.flatnonzero(self.reads.any(axis=1)).tolist():
            if group := next((group for group in self.groups if not (self.reads[group] & self.reads[at]).any()), None):
                group.append(at)
            else:
                self.groups.append([at])

    def log_density(self, points: Array) -> Array:
        return self.target.log_density(points) + log_product(self.log_factors(points))

    def value_and_gradient(self, points: Array) -> tuple[Array, Array]:
        values, gradients = self.target.value_and_gradient(points)
        moved = np.tile(points, (1 + len(self.groups), 1, 1))
        for copy, group in zip(moved[1:], self.groups, strict=True):
            copy[:, group] += self.steps[group]
        here, *others = np.split(self.log_factors(np.concatenate(moved)), len(moved))
        for there, group in zip(others, self.groups, strict=True):
            changes = np.nan_to_num(there - here, posinf=0, neginf=0)
            gradients[:, group] += changes @ self.reads[group].T / self.steps[group]
        return values + log_product(here), gradients


def distant_mass(
    points: Array, at_points: Array, log_weights: Array, log_p: LogDensity, log_q: LogDensity, scouts: Array
) -> bool:
    """Say whether q is high at a scout far from the draws of p, with a valley between. No weight shows that.

    `at_points` is log p at the draws, and `log_weights` is log q - log p there.
    """
    best = np.argmax(at_points + log_weights)
    top, heights = at_points[best] + log_weights[best], log_q(scouts) if len(scouts) else np.empty(0)
    far = (heights > top - NEGLIGIBLE - points.shape[1]) & (log_p(scouts) < at_points.min())
    if not far.any():
        return False
    shares = np.linspace(0, 1, 10)[1:-1, None, None]
    between = log_q(np.concatenate(shares * scouts[far] + (1 - shares) * points[best])).reshape(len(shares), -1)
    return bool((between.min(axis=0) < np.minimum(heights[far], top) - 1).any())
