"""Move many points at once by Hamiltonian Monte Carlo, to where the density has mass that a proposal may lack.

The moved points only shape the proposal and test it. No estimate averages over them, so they need not converge.
"""

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.hints import Hints
from stancompare.evidence.proposal import Fold
from stancompare.evidence.target import Target

MOST_STEPS = 12
SHARE_OF_RANGE = 0.25
"""A step of one element is about this share of the prior's range, so that a few steps cross it."""


def moved(target: Target, points: Array, root: Array, transitions: int, hints: Hints, rng: np.random.Generator) -> Fold:
    """Return the n points after one transition, then after the next, and so on. Their covariance is near root root'."""
    values, gradients = target.value_and_gradient(points)
    size, states = points.shape[1] ** -0.25, []
    for _ in range(transitions):
        if hints.ordered and hints.tangled:
            points = _with_one_element_moved(target, points, values, hints, rng)
            values, gradients = target.value_and_gradient(points)
        steps = size * rng.uniform(0.4, 1.2, (len(points), 1))
        momentum = rng.standard_normal(points.shape)
        energy = np.vecdot(momentum, momentum) / 2 - values
        ends, end_values, end_gradients = points, values, gradients
        for _ in range(int(np.clip(round(1.8 / size), 1, MOST_STEPS))):
            momentum = momentum + steps / 2 * (end_gradients @ root)
            ends = ends + steps * (momentum @ root.T)
            end_values, end_gradients = target.value_and_gradient(ends)
            momentum = momentum + steps / 2 * (end_gradients @ root)
        accepted = np.vecdot(momentum, momentum) / 2 - end_values - energy < rng.exponential(size=len(points))
        points, values = np.where(accepted[:, None], ends, points), np.where(accepted, end_values, values)
        gradients = np.where(accepted[:, None], end_gradients, gradients)
        size *= np.exp(2 * (accepted.mean() - 0.75))
        states.append((points, values, gradients))
    return Fold(*map(np.concatenate, zip(*states, strict=True)))


def _with_one_element_moved(
    target: Target, points: Array, values: Array, hints: Hints, rng: np.random.Generator
) -> Array:
    """Take a Metropolis step in one element of an ordered vector, with the other elements left where they are.

    The mean of a mixture's empty component roams over its prior. Stan writes an ordered vector as its first element and
    the logs of its gaps, in which that is a thin curved ridge. No fixed metric can follow it.
    """
    columns, is_positive = hints.ordered[int(rng.integers(len(hints.ordered)))]
    logged = np.arange(columns.stop - columns.start) >= (0 if is_positive else 1)

    def elements(rows: Array) -> Array:
        return np.cumsum(np.where(logged, np.exp(rows[:, columns]), rows[:, columns]), axis=1)

    proposed, shifted, count = points.copy(), elements(points), len(points)
    reach = np.subtract(*np.quantile(elements(points if hints.prior is None else hints.prior), [0.9, 0.1]))
    shifted[np.arange(count), rng.integers(len(logged), size=count)] += reach * SHARE_OF_RANGE * rng.normal(size=count)
    gaps = np.diff(shifted, prepend=0)
    proposed[:, columns] = np.where(logged, np.log(gaps), gaps)
    proposed = np.where(np.isfinite(proposed).all(axis=1, keepdims=True), proposed, points)
    log_ratio = target.log_density(proposed) - values + (points - proposed)[:, columns] @ logged
    return np.where((-log_ratio < rng.exponential(size=count))[:, None], proposed, points)
