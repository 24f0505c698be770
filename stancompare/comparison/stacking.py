"""Stacking (Yao, Vehtari, Simpson and Gelman 2018): the mixture of the models with the best leave-one-out score.

maximise sum_i log sum_k w_k exp(elpd_ik)   over the simplex

Models that predict alike make the problem ill-conditioned, so it is solved by Newton steps within the positive weights:
the primal-dual interior-point method (Nocedal and Wright 2006, section 19.2).
"""

import numpy as np

from stancompare.arrays import Array

MOST_ELPD_LOST = 1e-6


def stacking_weights(elpd: Array) -> Array | None:
    """Return the weights, (models,), for `elpd`, (observations, models), or None if the optimum was not reached."""
    # Scaling each row by its largest density leaves the optimum where it is, and nothing underflows as a whole.
    density = np.exp(elpd - elpd.max(axis=1, keepdims=True))
    n, k = density.shape
    weights, prices = np.full(k, 1 / k), np.full(k, float(n))
    for _ in range(200):
        # A step of EM restores a weight that a few observations need, which Newton's method would only double.
        weights = weights * (density.T @ (1 / (density @ weights))) / n
        ratios = density / (density @ weights)[:, None]
        # The score less n sum(w) has its maximum over w >= 0 on the simplex. These are its slopes.
        slopes = ratios.sum(axis=0) - n
        # The score is concave, so its slopes bound what any other weights could gain.
        if slopes.max() < MOST_ELPD_LOST:
            return weights
        weights = np.maximum(weights, 1e-100)
        barrier = max(weights @ prices, MOST_ELPD_LOST) / k / 10 / weights
        step = np.linalg.solve(ratios.T @ ratios + np.diag(prices / weights + 1e-13 * n), slopes + barrier)
        weights, prices = _towards(weights, step), _towards(prices, barrier - prices * (1 + step / weights))
    return None


def _towards(values: Array, step: Array) -> Array:
    """Take as much of the step as keeps every value positive."""
    return values + step * 0.99 / max(0.99, np.max(-step / values))
