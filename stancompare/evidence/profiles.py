"""Compute profile likelihoods, and the intervals within which they stay above a given drop from the maximum.

All the ends of all the intervals are sought together, so that they share each call of the likelihood.
"""

from dataclasses import dataclass

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.climbs import climb
from stancompare.evidence.target import ValueAndGradient

DROP = 7.568352613
"""Half the 99.99% point of chi-squared with one degree of freedom."""
FAR = 1e4
"""An interval that is still open this many units from the maximum is taken to have no end."""
MOST_STEPS = 1000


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

    @np.errstate(all="ignore")
    def intervals(self, coordinates: Array, maxima: tuple[Array, Array], drop: float = DROP) -> Array:
        """Return the coordinates' intervals (n, 2). An end that the likelihood does not close is the box's limit."""
        top, at, side = maxima[0].max(), np.repeat(coordinates, 2), np.tile([-1, 1], len(coordinates))
        rows, level, limit = np.arange(len(at)), top - drop, side * self.box[at, (side + 1) // 2]
        high = maxima[1][maxima[0] > level]
        first = high[np.argmax(side * high[:, at], axis=0)]
        # Positions count outwards. The profile is above the level at `inner`, and below it at `outer`.
        inside, origin, outer = first.copy(), side * first[rows, at], np.full(len(at), np.inf)
        inner, aim, miss, step = origin.copy(), np.full(len(at), np.nan), outer.copy(), np.full(len(at), 0.25)
        ends = limit.copy()
        while len(rows := rows[(inner[rows] < limit[rows]) & (step[rows] < FAR)]):
            furthest = np.where(np.isfinite(outer), (inner + outer) / 2, np.minimum(inner + step, limit))
            aimed = (inner < aim) & (aim < np.where(np.isfinite(outer), outer, furthest))
            closed = outer - inner < self.tolerance / 100
            tried = np.where(closed, outer, np.where(aimed, aim, furthest))
            step[np.isinf(outer) & ~aimed] *= 2
            ahead = inside + (inside - first) * np.nan_to_num((tried - inner) / (inner - origin), posinf=0)[:, None]
            starts, values = np.array([inside, ahead])[:, rows], (side * tried)[rows]
            heights, reached = self.heights(at[rows], values, starts)

            # Following one ridge is cheap. Another may be higher where this one ends, or a long step has left it.
            if (found := closed[rows] | (np.abs(heights - level) < self.tolerance)).any():
                others = np.repeat(self.starts[:, None], found.sum(), axis=1)
                starts = np.concatenate([reached[None, found], others])
                heights[found], reached[found] = self.heights(at[rows[found]], values[found], starts)
                outer[rows[found]] = np.inf
                found &= heights < level + self.tolerance
                ends[rows[found]] = tried[rows[found]]
            rows, heights, reached = rows[~found], heights[~found], reached[~found]
            above, below = rows[heights > level], rows[heights <= level]
            inside[above], inner[above], outer[below] = reached[heights > level], tried[above], tried[below]

            # The root of the drop is nearly a straight line, so Newton's method is quick wherever it gains at all.
            root, slopes = np.sqrt(top - heights), side[rows] * self._evaluate(reached)[1][range(len(rows)), at[rows]]
            gains = np.abs(root - np.sqrt(drop)) < miss[rows] / 2
            aim[rows] = np.where(gains, tried[rows] + 2 * root * (root - np.sqrt(drop)) / slopes, np.nan)
            miss[rows] = np.where(gains | ~aimed[rows], np.abs(root - np.sqrt(drop)), miss[rows])
        return (side * ends).reshape(-1, 2)

    def _climbed(self, starts: Array, held: Array) -> tuple[Array, Array]:
        starts = np.clip(starts, *self.box.T)
        box, axes = np.where(held, starts, self.box.T[:, None]), np.eye(len(self.box))
        ends, values, flat = climb(self._evaluate, starts, axes, MOST_STEPS, flat=self.tolerance, box=box)
        if (stuck := ~flat).any():  # what a climb has learnt of the curvature can stop it short
            again = climb(self._evaluate, ends[stuck], axes, MOST_STEPS, flat=self.tolerance, box=box[:, stuck])
            ends[stuck], values[stuck] = again.ends, again.values
        return values, ends

    def _evaluate(self, points: Array) -> tuple[Array, Array]:
        values, gradients = self.value_and_gradient(points)
        values = np.where(np.isfinite(values), values, -np.inf)
        # Where a probability rounds to 1 the value is right, but Stan's gradient is not a number.
        for row in np.flatnonzero(~np.isfinite(gradients).all(axis=1)):
            nearby = self.value_and_gradient(points[row] + 1e-7 * np.eye(len(self.box)))[0]
            gradients[row] = np.nan_to_num((nearby - values[row]) / 1e-7, posinf=0, neginf=0)
        return values, gradients
