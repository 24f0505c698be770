"""Survey what a set of draws covers: the posterior's modes, and the regions within which the chains have converged.

Chains that mix make one region. Otherwise each point belongs to the mode whose normal approximation is highest
there. The draws within a region are a sample of the posterior restricted to it, however many there are, so
each region can be judged and integrated alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence.convergence import Convergence, convergence
from stancompare.evidence.hints import Hints
from stancompare.evidence.labels import Labels, find_labels
from stancompare.evidence.laplace import Mode
from stancompare.evidence.modes import Modes, nearest, search, squared_distance
from stancompare.evidence.target import Cut, Target
from stancompare.evidence.thresholds import MIN_ESS

MINOR = 1e-3
"""A region or mode with less of the mass need not be well sampled: its whole share goes into the error."""
FEWEST_VISITS = 10
"""Chains that entered a mode this often move freely enough to give it its share."""


@dataclass(frozen=True)
class ModeRegion:
    mode: Mode | None
    """None for the whole space."""
    rows: Array
    """(chain, draw): its draws, as rows of the flattened sample."""
    checks: Convergence
    share: float
    """Its share of the posterior, by Laplace's approximation."""


@dataclass(frozen=True)
class Survey:
    draws: Array
    """(chain, draw, k), folded if there are labels."""
    target: Target
    modes: Modes
    regions: list[ModeRegion]
    missed: list[tuple[Mode, float]]
    """The modes that the chains visited too seldom, with their shares."""

    @property
    def labels(self) -> Labels | None:
        return self.modes.labels

    @property
    def points(self) -> Array:
        return self.draws.reshape(-1, self.draws.shape[2])

    @property
    def major(self) -> list[ModeRegion]:
        largest = max(region.share for region in self.regions)
        return [region for region in self.regions if region.share >= MINOR * largest]

    @property
    def converged(self) -> bool:
        return all(region.checks.ok for region in self.major)

    def within(self, region: ModeRegion) -> Target:
        """Return the density, cut to one region and to one order of the labels."""

        def contains(points: Array) -> Array:
            inside = self.labels.is_folded(points) if self.labels else np.ones(len(points), dtype=bool)
            if region.mode:
                centres = [other.mode for other in self.regions if other.mode]
                inside &= np.array([centre is region.mode for centre in centres])[nearest(centres, points)]
            return inside

        return Cut(self.target, contains)

    def fair_rows(self, shares: Array, shape: tuple[int, int], rng: np.random.Generator) -> Array:
        """Pick rows (chain, draw) with the regions in the given proportions. Each region's draws keep their order."""
        size = shape[0] * shape[1]
        owners = rng.permutation(np.searchsorted(np.cumsum(shares)[:-1], (np.arange(size) + 0.5) / size))
        rows = np.empty(size, dtype=int)
        for i, region in enumerate(self.regions):
            count = np.sum(owners == i)
            rows[owners == i] = region.rows.ravel()[np.arange(count) * region.rows.size // max(1, count)]
        return rows.reshape(shape)


def survey_draws(
    draws: Array, target: Target, hints: Hints, rng: np.random.Generator, known: Sequence[Mode] = ()
) -> Survey:
    points, checks = np.concatenate(draws), convergence(draws)
    # The search looks for labels once it has two modes, but chains can also switch labels where it finds none.
    labels = find_labels(hints.program, points) if hints.program and not checks.mixed else None
    folded = labels.fold(points).reshape(draws.shape) if labels else draws
    modes = search(folded, target, hints, rng, known=known, labels=labels)
    if labels := modes.labels:
        points = labels.fold(points)
        draws = points.reshape(draws.shape)
        checks = convergence(draws)

    regions = [ModeRegion(None, np.arange(len(points)).reshape(draws.shape[:2]), checks, 1.0)]
    if not modes.maxima:
        return Survey(draws, target, modes, regions, [])

    shares = special.softmax(modes.log_masses)
    closest = nearest(modes.maxima, points)
    crowded = [i for i in range(len(shares)) if np.sum(closest == i) >= MIN_ESS]
    apart = crowded if len(crowded) > 1 and not checks.ok else []
    if apart:
        owners = nearest([modes.maxima[i] for i in apart], points)
        regions = []
        for owner, i in enumerate(apart):
            rows = _as_chains(np.flatnonzero(owners == owner), draws.shape[1])
            regions.append(ModeRegion(modes.maxima[i], rows, convergence(points[rows]), shares[i]))

    missed = []
    for i, mode in enumerate(modes.maxima):
        # A hierarchical model's draws lie far from its mode, and yet they cover it.
        near = modes.under_draws[i] | (squared_distance(mode, points) < 2 * points.shape[1] + 20)
        inside = ((closest == i) & near).reshape(draws.shape[:2])
        visits = np.sum(inside[:, 1:] & ~inside[:, :-1])
        settled = inside.any() if i in apart else inside.mean() > 0.5
        if not (settled or (visits >= FEWEST_VISITS and inside.mean() > shares[i] / 4)):
            missed.append((mode, float(shares[i])))
    return Survey(draws, target, modes, regions, missed)


def _as_chains(rows: Array, length: int) -> Array:
    """Cut the rows into equal chains, which are the sampler's own where none of them left the region."""
    chains = max(2, len(rows) // length)
    return rows[: len(rows) // chains * chains].reshape(chains, -1)
