"""Estimate the ratio of two integrals, from draws of the first density alone.

    Z_q / Z_p = E_p[ q(T u) |T'| / p(u) ]      for any invertible T

With T the identity this is plain reweighting. Where its weights are too uneven, T is an affine map that gives the
draws the weighted mean, variances or covariance (Paananen, Piironen, Buerkner and Vehtari 2021). The map is fitted
on half of the chains and used on the other half, so that it cannot flatter its own weights. In few dimensions
the moved draws only place a heavy-tailed proposal, and fresh draws from that give Z_q.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from stancompare.arrays import Array
from stancompare.evidence.convergence import ess

LogDensity = Callable[[Array], Array]
MOST_K = 0.7
NEGLIGIBLE = 12
"""How far below the top a log density can be ignored, even over a much larger volume."""
MOST_STEPS = 12
MOST_FOR_FRESH = 20
FRESH_DRAWS = 16_384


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
    weights = np.exp(log_weights - log_mean)
    if np.ptp(weights) < 1e-9:
        return Ratio(log_mean, 0.0, 0.0)
    effective = min(float(ess(weights)), weights.size)
    k = tail_shape(weights.ravel())
    # Past k = 1/2 the variance says too little. A Pareto tail holds about k / (1 - k) times its largest value unseen.
    unseen = weights.max() / weights.size * min(k, 0.9) / (1 - min(k, 0.9)) if k > 0.5 else 0.0
    return Ratio(log_mean, float(np.hypot(weights.std(ddof=1) / np.sqrt(effective), unseen)), k)


def tail_shape(weights: Array) -> float:
    """Estimate Pareto k of the largest weights, by the estimator of Zhang and Stephens (2009)."""
    top = np.sort(weights)[-int(min(len(weights) / 5, 3 * np.sqrt(len(weights)))) - 1 :]
    excess, n = top[1:] - top[0], len(top) - 1
    quartile = excess[int(n / 4 + 0.5) - 1]
    if quartile <= 1e-12 * top[-1]:
        # Most of the tail is tied: at a ceiling, which is harmless, or at zero, which is not.
        return 0.0 if top[0] > 0.1 * top[-1] else np.inf
    m = 30 + int(np.sqrt(n))
    thetas = 1 / excess[-1] + (1 - np.sqrt(m / (np.arange(m) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-thetas[:, None] * excess).mean(axis=1)
    theta = softmax(n * (np.log(-thetas / shapes) - shapes - 1)) @ thetas
    return float(np.log1p(-theta * excess).mean())


def moment_matched(
    draws: Array, log_p: Array, log_q: LogDensity, log_integral: tuple[float, float] | None, rng: np.random.Generator
) -> Ratio:
    """`draws` is (chain, draw, k), and `log_p` their own log density. `log_integral` is log Z_p with its error."""
    log_weights, moved = np.empty(log_p.shape), np.empty(draws.shape)
    halves = np.arange(len(draws)) % 2 == 0
    for fitting in (halves, ~halves):
        matrix, shift = _affine(np.concatenate(draws[fitting]), log_p[fitting].ravel(), log_q)
        moved[~fitting] = draws[~fitting] @ matrix + shift
        at_moved = log_q(np.concatenate(moved[~fitting])).reshape(-1, draws.shape[1])
        log_weights[~fitting] = at_moved + np.linalg.slogdet(matrix)[1] - log_p[~fitting]
    matched = reweighted(log_weights)
    if log_integral is None or draws.shape[2] > MOST_FOR_FRESH or matched.sound(0.003):
        return matched
    fresh = _from_fresh_draws(np.concatenate(moved), log_q, rng)
    fresh = Ratio(fresh.log_value - log_integral[0], float(np.hypot(fresh.mcse, log_integral[1])), fresh.pareto_k)
    # The moved draws have only the old density's tails, so their small error is the less believable.
    return fresh if fresh.sound(max(0.02, matched.mcse)) or not matched.sound(np.inf) else matched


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


def _from_fresh_draws(near: Array, log_q: LogDensity, rng: np.random.Generator) -> Ratio:
    """Estimate log Z_q itself, by importance sampling from a t distribution. A first round improves its fit."""
    k = near.shape[1]
    weights, freedom = np.full(len(near), 1 / len(near)), 4 + k
    for size in (FRESH_DRAWS // 4, FRESH_DRAWS):
        if 1 / np.sum(weights**2) > 10 * k:
            mean = weights @ near
            root = np.linalg.cholesky(((near - mean).T * weights) @ (near - mean))
        standard = rng.normal(size=(size, k)) * np.sqrt(freedom / rng.chisquare(freedom, (size, 1)))
        constant = gammaln((freedom + k) / 2) - gammaln(freedom / 2) - k / 2 * np.log(freedom * np.pi)
        log_kernel = (freedom + k) / 2 * np.log1p(np.sum(standard**2, axis=1) / freedom)
        log_proposal = constant - np.log(np.diag(root)).sum() - log_kernel
        near = mean + standard @ root.T
        log_weights = log_q(near) - log_proposal
        weights = softmax(log_weights) if np.isfinite(log_weights.max()) else np.ones(size)
    return reweighted(log_weights.reshape(4, -1))


def _affine(points: Array, log_p: Array, log_q: LogDensity) -> tuple[Array, Array]:
    def weighed(matrix: Array, shift: Array) -> tuple[float, Array]:
        log_weights = log_q(points @ matrix + shift) - log_p
        weights = softmax(log_weights) if np.isfinite(log_weights.max()) else np.full(len(points), np.nan)
        return float(np.nan_to_num(1 / np.sum(weights**2))), weights

    matrix, shift = np.eye(points.shape[1]), np.zeros(points.shape[1])
    size, weights = weighed(matrix, shift)
    for _ in range(MOST_STEPS if size else 0):
        moved = points @ matrix + shift
        mean, target = moved.mean(axis=0), weights @ moved
        for scaling in _scalings(moved - mean, moved - target, weights):
            candidate = matrix @ scaling, (shift - mean) @ scaling + target
            new_size, new_weights = weighed(*candidate)
            if new_size > 1.03 * size:
                (matrix, shift), size, weights = candidate, new_size, new_weights
                break
        else:
            break
    # A slightly wider proposal costs little, and keeps the tails of the weights light.
    wider, mean = 1 + 0.25 / np.sqrt(points.shape[1]), (points @ matrix + shift).mean(axis=0)
    candidate = wider * matrix, mean + wider * (shift - mean)
    return candidate if weighed(*candidate)[0] > 0.8 * size else (matrix, shift)


def _scalings(plain: Array, centred: Array, weights: Array) -> list[Array]:
    """Return no scaling, one to the weighted variances, and one to the weighted covariance if weights allow."""
    k, size = plain.shape[1], 1 / np.sum(weights**2)
    scalings = [np.eye(k)]
    if size > 10:
        scalings.append(np.diag(np.sqrt(weights @ centred**2) / plain.std(axis=0)))
    if size > 10 * k > 10:
        before, after = plain.T @ plain / len(plain), (centred.T * weights) @ centred
        scalings.append(np.linalg.solve(np.linalg.cholesky(before).T, np.linalg.cholesky(after).T))
    return scalings
