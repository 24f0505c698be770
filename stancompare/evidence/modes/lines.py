"""Scan the density along each coordinate from a mode, for peaks too narrow or too far away for a climb to meet.

At each node the other coordinates take one Newton step. The scan is thus a profile, which is exact if they are normal
given the scanned one, as amplitudes are given a period. A line with several peaks is refined until no more appear.
"""

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence.laplace import Mode
from stancompare.evidence.target import Target
from stancompare.evidence.work import LARGE_DATA, SMALL, work_of

MOST_COORDINATES = 200
"""A larger posterior is not scanned."""
FIRST_NODES, MOST_NODES = 2**11, 2**17
"""The nodes on all lines together at first, and the most that refining may add."""
MOST_PEAKS = 48
"""Only the highest are climbed, since each may need a Hessian."""
REACH = 100
"""How many standard deviations from the mode a line runs, besides the range from which Stan's bounds map."""


def other_peaks(target: Target, mode: Mode, cost: int, share: float) -> tuple[Array, Array]:
    """Return other peaks (n, k) on the lines through a mode, and their values, for this `share` of the budget."""
    dimension = len(mode.point)
    # An oscillating ODE has new peaks on every finer grid, so refining needs a budget.
    spare = share * min(MOST_NODES, SMALL / work_of(2, cost))
    peaks, heights, axes = [np.empty((0, dimension))], [np.empty(0)], mode.axes()
    covariance = axes.T @ axes
    for along in range(dimension if dimension <= MOST_COORDINATES else 0):
        nodes = int(np.clip(FIRST_NODES // dimension, 8, 64 if cost < LARGE_DATA else 24))
        before, (points, values) = 1.0, _peaks(target, mode, covariance, along, nodes)
        while len(values) > before and 4 * nodes <= spare:
            nodes, spare = 4 * nodes, spare - 4 * nodes
            before, (points, values) = 1.2 * len(values), _peaks(target, mode, covariance, along, nodes)
        peaks.append(points)
        heights.append(values)
    highest = np.argsort(-np.concatenate(heights))[:MOST_PEAKS]
    return np.vstack(peaks)[highest], np.concatenate(heights)[highest]


@np.errstate(all="ignore")
def _peaks(target: Target, mode: Mode, covariance: Array, along: int, nodes: int) -> tuple[Array, Array]:
    centre, variance = mode.point[along], covariance[along, along]
    # The first grid is even between a parameter's bounds. Zero is where a prior's spike would be.
    even = special.logit((np.arange(nodes * 3 // 4) + 0.5) / (nodes * 3 // 4))
    around = centre + np.sqrt(variance) * np.sinh(np.linspace(-1, 1, nodes // 4) * np.arcsinh(REACH))
    line = np.unique([*even, *around, centre, 0.0])
    points = np.tile(mode.point, (len(line), 1))
    points[:, along] = line
    values, gradients = target.value_and_gradient(points)
    stepped = points + gradients @ (covariance - np.outer(covariance[along], covariance[along]) / variance)
    stepped[:, along] = line
    after = target.log_density(stepped)
    points, values = np.where((after > values)[:, None], stepped, points), np.fmax(after, values)
    inner = values[1:-1]
    at = 1 + np.flatnonzero(inner - 1e-6 * (1 + np.abs(inner)) > np.maximum(values[:-2], values[2:]))
    # A spike on a slope need not rise above the nodes beside it.
    zero = np.searchsorted(line, 0.0)
    beside = points[zero] + np.outer([-0.1, 0.1], covariance[along] / np.sqrt(variance))
    if values[zero] > target.log_density(beside).max():
        at = np.union1d(at, [zero])
    at = at[np.abs(line[at] - centre) > 1e-3 * np.sqrt(variance)]
    return points[at], values[at]
