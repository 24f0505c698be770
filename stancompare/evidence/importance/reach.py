"""Measure the mass that draws from the normal approximation given the hubs would never reach.

Under a t distribution, an effect can have a narrow peak on a broad shoulder, or one peak at its own data and another
among the other effects. A proposal that is fitted to one peak misses the rest, and its weights show nothing of that.
"""

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence.importance.conditional import GivenHubs
from stancompare.evidence.importance.mixture import resampled
from stancompare.evidence.importance.scan import Scan
from stancompare.evidence.work import CHEAP, work_of

STEPS = np.outer([-1, 1], 6 * 1.5 ** np.arange(8)).ravel()
"""These are in standard deviations. Ordinary draws reach about five."""
FEWEST_PLACES, MOST_PLACES = 6, 24
"""How many values of the hubs are looked from. The shares only steer draws, so they can be rough."""
SLIGHT = 2e-4
"""Less mass than this beyond reach would not show in any stated error."""


def allow_leaps(given: GivenHubs, scans: list[Scan], cost: int, rng: np.random.Generator) -> None:
    """Have some draws of the other coordinates leap far out, most often along the axes with most mass there."""
    count = np.clip(CHEAP / work_of(len(STEPS) * len(given.rest), cost), FEWEST_PLACES, MOST_PLACES)
    shares = np.zeros(len(given.rest))
    for place, weight in zip(*_places(scans, int(count), rng), strict=True):
        mode, axes = given.axes(place)
        if mode.settled[0] and np.isfinite(mode.log_marginal[0]):
            rises = np.array([given.target.log_density(mode.points + step * axes) for step in STEPS]) - mode.values
            # Each step stands for a stretch of 0.4 times its length, and the peak has a standard normal's volume.
            shares += weight * 0.4 * np.abs(STEPS) @ np.exp(np.minimum(rises, 200)) / np.sqrt(2 * np.pi)
    if shares.sum() > SLIGHT:
        chances = np.sqrt(shares) / np.sqrt(shares).sum()
        given.leaps, given.pairs = np.minimum(0.4 * chances + 0.1 / len(shares), 0.3), 8


def _places(scans: list[Scan], count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return some of the scans' points, and the share of the mass that each stands for.

    What lies beyond can be largest where the scans are low, so the points are drawn from flattened scans.
    """
    masses = np.concatenate([special.softmax(line.log_cells) for line in scans]) / len(scans)
    flattened = special.softmax(np.log(masses) / 4)
    cells, counts = np.unique(resampled(flattened, count, rng), return_counts=True)
    higher_ends = [line.points[np.arange(len(line.nodes) - 1) + (np.diff(line.values) > 0)] for line in scans]
    return np.vstack(higher_ends)[cells], masses[cells] * counts / count / flattened[cells]
