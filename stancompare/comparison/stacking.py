"""Stacking (Yao, Vehtari, Simpson and Gelman 2018): the mixture of the models with the best leave-one-out score.

maximise sum_i log sum_k w_k exp(elpd_ik)   over the simplex

Models that predict alike make the problem ill-conditioned, so it is solved by Newton steps that keep the weights
non-negative (Kim, Carbonetto, Stephens and Anitescu 2020).
"""

import numpy as np
from scipy import optimize

from stancompare.arrays import Array

MOST_ELPD_LOST = 1e-6


def stacking_weights(elpd: Array) -> Array | None:
    """Return the weights, (models,), for `elpd`, (observations, models), or None if the optimum was not reached."""
    # Scaling each row by its largest density leaves the optimum where it is, and nothing underflows as a whole.
    density = np.exp(elpd - elpd.max(axis=1, keepdims=True))
    n, k = density.shape
    weights = np.full(k, 1 / k)
    for _ in range(200):
        # A step of EM restores a weight that a few observations need, which Newton's method would only double.
        weights = weights * (density.T @ (1 / (density @ weights))) / n
        ratios = density / (density @ weights)[:, None]
        # The score is concave, so its slopes bound what any other weights could gain.
        if ratios.sum(axis=0).max() - n < MOST_ELPD_LOST:
            return weights
        weights = _newton_step(weights, ratios)
    return None


def _newton_step(weights: Array, ratios: Array) -> Array:
    """Lower sum(w) - mean(log mixture), whose minimum over w >= 0 lies on the simplex."""
    hessian = ratios.T @ ratios / len(ratios)
    root = np.linalg.cholesky(hessian + 1e-10 * np.diag(1 + hessian.diagonal()))
    target = root.T @ weights + np.linalg.solve(root, ratios.mean(axis=0) - 1)
    step = optimize.nnls(root.T, target, maxiter=100 * len(weights))[0] - weights
    change = ratios @ step
    # Stopping short of the whole step keeps every weight positive.
    line = optimize.minimize_scalar(lambda size: size * step.sum() - np.log1p(size * change).mean(), bounds=(0, 0.999))
    return weights + line.x * step
