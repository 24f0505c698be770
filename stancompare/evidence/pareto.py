"""Fit a generalised Pareto distribution to the largest weights, by the estimator of Zhang and Stephens (2009)."""

import math

import numpy as np
from scipy.special import softmax

from stancompare.arrays import Array


def first_quartile(excess: Array) -> Array:
    return excess[:, [int(excess.shape[1] / 4 + 0.5) - 1]]


def fitted_tail(excess: Array) -> tuple[Array, Array]:
    """Return the shape k and -k / scale, each (tail, 1), from ascending excesses (tail, draw) of at most 1."""
    count, quartile = excess.shape[1], first_quartile(excess)
    size = 30 + int(np.sqrt(count))
    quartile = np.maximum(quartile, 1e-70 * np.sign(quartile))  # so that no product below overflows
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(size / np.arange(0.5, size))) / (3 * quartile)
    # The logs take most of the time, so each is of a product of four terms.
    quarters = np.split(np.pad(excess, [(0, 0), (0, -count % 4)]), 4, axis=1)
    shapes = np.log(math.prod(1 - grid[:, :, None] * quarter[:, None] for quarter in quarters)).sum(axis=2) / count
    rate = np.sum(grid * softmax(count * (np.log(-grid / shapes) - shapes - 1), axis=1), axis=1, keepdims=True)
    return np.log1p(-rate * excess).mean(axis=1, keepdims=True), rate
