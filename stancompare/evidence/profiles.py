"""Compute profile likelihoods, and the intervals within which they stay above a given drop from the maximum."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from stancompare.arrays import Array
from stancompare.evidence.target import ValueAndGradient

DROP = 7.568352613
"""Half the 99.99% point of chi-squared with one degree of freedom."""
FAR = 1e4
"""An interval that is still open this many units from the maximum is taken to have no end."""
WALL = 1e300
"""What the optimiser is given where the likelihood is zero."""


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

    def climb(self, start: Array, fixed: int | None = None) -> tuple[float, Array]:
        """Return the local maximum above `start`, with one coordinate held if `fixed` is given."""
        free = np.arange(len(start)) != fixed
        highest = (-WALL, start.copy())

        def falling(values: Array) -> tuple[float, Array]:
            nonlocal highest
            point = start.copy()
            point[free] = values
            (value,), (gradient,) = self.value_and_gradient(point[None])
            if not np.isfinite(value):
                return WALL, np.zeros(free.sum())
            highest = max(highest, (value, point), key=lambda summit: summit[0])
            if not np.isfinite(gradient).all():
                # Where a probability rounds to 1 the value is right, but Stan's gradient is not a number.
                nearby = self.value_and_gradient(point + 1e-7 * np.eye(len(point)))[0]
                gradient = np.nan_to_num((nearby - value) / 1e-7, posinf=0, neginf=0)
            return -value, -gradient[free]

        if free.any():
            options = {"ftol": 1e-14, "gtol": self.tolerance, "maxiter": 2000}
            optimize.minimize(falling, start[free], jac=True, method="L-BFGS-B", bounds=self.box[free], options=options)
        else:
            falling(start[free])
        return highest

    def maxima(self) -> list[tuple[float, Array]]:
        """Return the value and the point of the local maximum above each start, highest first."""
        return sorted((self.climb(start) for start in self.starts), key=lambda summit: -summit[0])

    def height(self, coordinate: int, value: float, starts: Array) -> tuple[float, Array]:
        starts = np.array(starts, ndmin=2)
        starts[:, coordinate] = value
        return max((self.climb(start, coordinate) for start in np.unique(starts, axis=0)), key=lambda summit: summit[0])

    def interval(self, coordinate: int, maxima: list[tuple[float, Array]], drop: float = DROP) -> tuple[float, float]:
        """Return the interval of one coordinate. An end that the likelihood does not close is the box's limit."""
        top, level = maxima[0][0], maxima[0][0] - drop
        inside = sorted((point for value, point in maxima if value > level), key=lambda point: point[coordinate])
        return self._end(coordinate, inside[0], top, level, 0), self._end(coordinate, inside[-1], top, level, 1)

    def _end(self, coordinate: int, point: Array, top: float, level: float, side: int) -> float:
        limit, step, first = self.box[coordinate, side], 0.25 if side else -0.25, point
        height = float(self.value_and_gradient(point[None])[0][0])
        while point[coordinate] != limit and abs(step) < FAR:
            outer = float(np.clip(point[coordinate] + step, *self.box[coordinate]))
            value, reached = self.height(coordinate, outer, point)
            if value <= level:
                end = self._crossing(coordinate, [(height, point), (value, reached)], top, level)
                # Following one ridge is cheap. Another may be higher where this one ends, or a long step has left it.
                ahead = first + (point - first) * (end - first[coordinate]) / ((point - first)[coordinate] or 1)
                starts = np.vstack([point, np.clip(ahead, *self.box.T), self.starts])
                value, reached = self.height(coordinate, end, starts)
                if value < level + self.tolerance:
                    return float(end)
            point, height, step = reached, value, 2 * step
        return float(limit)

    def _crossing(self, coordinate: int, ends: list[tuple[float, Array]], top: float, level: float) -> float:
        """Find where the profile falls to `level`, between two `ends`. Each is a height and its point."""
        known, (inside, outside) = {point[coordinate]: height for height, point in ends}, (point for _, point in ends)
        # The ridge is nearly straight, unless the outer end has fallen right off it.
        along = (outside - inside) / (outside - inside)[coordinate] * (ends[1][0] > top - 10 * DROP)

        def excess(value: float) -> float:
            start = inside + along * (value - inside[coordinate])
            height = known[value] if value in known else self.height(coordinate, value, start)[0]
            # The root of the drop is nearly a straight line, so few steps find it.
            return float(np.sqrt(max(top - height, 0)) - np.sqrt(top - level))

        return float(optimize.brentq(excess, *known, xtol=self.tolerance / 100))
