"""Move many points at once by Hamiltonian Monte Carlo, to where the density has mass that a proposal may lack.

The moved points only shape the proposal and test it. No estimate averages over them, so they need not converge.
"""

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.proposal import Fold
from stancompare.evidence.target import Target

MOST_STEPS = 12


def moved(target: Target, points: Array, root: Array, transitions: int, rng: np.random.Generator) -> Fold:
    """Return the n points after one transition, then after the next, and so on. Their covariance is near root root'."""
    values, gradients = target.value_and_gradient(points)
    size, states = points.shape[1] ** -0.25, []
    for _ in range(transitions):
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
