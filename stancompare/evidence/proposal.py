"""A normal proposal whose covariance uses the gradients at the draws."""

import numpy as np

from stancompare.arrays import Array


class Proposal:
    def __init__(self, draws: Array, gradients: Array) -> None:
        scale = draws.std(axis=0)
        root = _power(np.atleast_2d(np.cov(draws / scale, rowvar=False)), 0.5)
        inner = root @ np.atleast_2d(np.cov(gradients * scale, rowvar=False)) @ root
        self.factor = _power(root @ _power(inner, -0.5) @ root, 0.5) * scale
        self.mean = draws.mean(axis=0) + gradients.mean(axis=0) @ self.factor.T @ self.factor
        self.constant = -np.linalg.slogdet(self.factor)[1] - len(scale) / 2 * np.log(2 * np.pi)
        self.dimension = len(scale)

    def draw(self, normals: Array) -> tuple[Array, Array]:
        return self.mean + normals @ self.factor, self.constant - (normals**2).sum(axis=1) / 2

    def log_density(self, points: Array) -> Array:
        return self.constant - (((points - self.mean) @ np.linalg.inv(self.factor)) ** 2).sum(axis=1) / 2


def fit_proposals(folds: list[tuple[Array, Array, Array]]) -> list[Proposal]:
    return [Proposal(draws, gradients) for draws, _, gradients in folds]


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, values[-1] * 1e-14) ** exponent) @ vectors.T
