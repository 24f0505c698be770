"""Compute profile likelihoods, and the intervals within which they stay above a given drop from the maximum.

All the ends of all the intervals are sought together, so that they share each call of the likelihood.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.climbs import climb
from stancompare.evidence.target import ValueAndGradient

DROP = 7.568352613
"""Half the 99.99% point of chi-squared with one degree of freedom."""
FAR = 1e4
"""An interval that is still open this many units from the maximum is taken to have no end."""
MOST_STEPS = 1000
FLAT = 1e-4
"""Below this slope, what a climb could still gain is near the rounding of the log likelihood."""


@dataclass(frozen=True)
class Profiler:
    """Coordinates should be scaled so that a step of 0.25 is not a large one."""

    value_and_gradient: ValueAndGradient
    box: Array
    """(k, 2): the limits of each coordinate."""
    starts: Array
    """(m, k): where to look for other local maxima."""
    tolerance: float = 1e-6
    """A climb stops at this slope, and an interval's end is this close to its height."""

    def maxima(self) -> tuple[Array, Array]:
        """Return the value (m,) and the point (m, k) of the local maximum above each start."""
        return self._climbed(self.starts, np.zeros(self.starts.shape, bool))

    def heights(self, coordinates: Array, values: Array, starts: Array) -> tuple[Array, Array]:
        """Hold each of n coordinates at its value. Return the highest maximum above its starts (m, n, k), and where."""
        held = np.broadcast_to(coordinates[:, None] == np.arange(len(self.box)), starts.shape)
        heights, ends = self._climbed(np.concatenate(np.where(held, values[:, None], starts)), np.concatenate(held))
        best = heights.reshape(starts.shape[:2]).argmax(axis=0) * len(values) + np.arange(len(values))
        return heights[best], ends[best]

    def intervals(self, coordinates: Array, maxima: tuple[Array, Array], drop: float = DROP) -> Array:
        """Return the coordinates' intervals (n, 2). An end that the likelihood does not close is the box's limit."""
        top, at, side = maxima[0].max(), np.repeat(coordinates, 2), np.tile([-1, 1], len(coordinates))
        high, rows = maxima[1][maxima[0] > top - drop], np.arange(len(at))
        points, ends = high[np.argmax(side * high[:, at], axis=0)], self.box[at, (side + 1) // 2].astype(float)
        while len(rows):
            crossings, points[rows] = self._crossings(at[rows], side[rows], points[rows], top, drop)
            rows, crossings = rows[closed := np.isfinite(crossings)], crossings[closed]
            # Following one ridge is cheap. Another may be higher where this one ends, or a long step has left it.
            starts = np.concatenate([points[None, rows], np.repeat(self.starts[:, None], len(rows), axis=1)])
            heights, points[rows] = self.heights(at[rows], crossings, starts)
            found = heights < top - drop + self.tolerance
            ends[rows[found]], rows = crossings[found], rows[~found]
        return ends.reshape(-1, 2)

    @np.errstate(all="ignore")
    def _crossings(self, at: Array, side: Array, first: Array, top: float, drop: float) -> tuple[Array, Array]:
        """Follow a ridge from each point towards its `side`. Return where it has dropped, or inf, and a point there."""
        rows, limit, inside = np.arange(len(at)), side * self.box[at, (side + 1) // 2], first.copy()
        # Positions count outwards. The ridge is above the level at `inner`, and below it at `outer`.
        origin, (outer, miss, aim, crossings) = side * first[rows, at], np.full((4, len(at)), np.inf)
        inner, step = origin.copy(), np.full(len(at), 0.25)
        while len(rows := rows[(inner[rows] < limit[rows]) & (step[rows] < FAR)]):
            bracketed, furthest = np.isfinite(outer), np.minimum(inner + step, limit)
            aimed = (inner < aim) & (aim < np.where(bracketed, outer, furthest))
            tried = np.where(aimed, aim, np.where(bracketed, (inner + outer) / 2, furthest))
            step[~bracketed & ~aimed] *= 2
            ahead = inside + (inside - first) * np.nan_to_num((tried - inner) / (inner - origin), posinf=0)[:, None]
            heights, reached = self.heights(at[rows], (side * tried)[rows], np.array([inside, ahead])[:, rows])
            above = heights > top - drop - self.tolerance
            inside[rows[above]], inner[rows[above]] = reached[above], tried[rows[above]]
            outer[rows[~above]] = tried[rows[~above]]
            # The root of the drop is nearly a straight line, so Newton's method is quick wherever it gains at all.
            root, slopes = np.sqrt(top - heights), side[rows] * self._evaluate(reached)[1][range(len(rows)), at[rows]]
            excess = root - np.sqrt(drop)
            aim[rows] = np.where(np.abs(excess) < miss[rows] / 2, tried[rows] + 2 * root * excess / slopes, np.inf)
            miss[rows] = np.abs(excess)
            level, cliff = np.abs(heights - top + drop) < self.tolerance, (outer - inner)[rows] < self.tolerance / 100
            crossings[rows] = np.where(level, tried[rows], np.where(cliff, outer[rows], np.inf))
            rows = rows[~(level | cliff)]
        return side * crossings, inside

    def _climbed(self, starts: Array, held: Array) -> tuple[Array, Array]:
        starts = np.clip(starts, *self.box.T)
        box, axes = np.where(held, starts, self.box.T[:, None]), np.eye(len(self.box))
        climbed = partial(climb, self._evaluate, axes=axes, steps=MOST_STEPS, flat=max(self.tolerance, FLAT))
        ends, values, flat = climbed(starts, box=box)
        if (stuck := ~flat).any():  # what a climb has learnt of the curvature can stop it short
            ends[stuck], values[stuck], _ = climbed(ends[stuck], box=box[:, stuck])
        return values, ends

    def _evaluate(self, points: Array) -> tuple[Array, Array]:
        values, gradients = self.value_and_gradient(points)
        values = np.where(np.isfinite(values), values, -np.inf)
        # Where a probability rounds to 1 the value is right, but Stan's gradient is not a number.
        for row in np.flatnonzero(~np.isfinite(gradients).all(axis=1)):
            nearby = self.value_and_gradient(points[row] + 1e-7 * np.eye(len(self.box)))[0]
            gradients[row] = np.nan_to_num((nearby - values[row]) / 1e-7, posinf=0, neginf=0)
        return values, gradients
