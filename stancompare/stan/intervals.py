"""Stan's transforms for parameters that have only fixed bounds, in NumPy. stanli's own take a call for each point."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from stancompare.arrays import Array

FAR = 800.0
"""The exponential of this overflows, and that of its negative is 0, so a bounded parameter is then at its bound."""


@dataclass(frozen=True)
class Intervals:
    start: Array
    end: Array
    """Each coordinate's value at -FAR and at FAR."""

    @classmethod
    def of(cls, constrain: Callable[[Array], Array], dimension: int) -> "Intervals | None":
        """Read the bounds off a transform whose bounds are fixed. Return None if it does anything else."""
        ends = constrain(np.outer([-FAR, FAR], np.ones(dimension)))
        if ends.shape[1] != dimension:
            return None
        found, points = cls(*ends), np.random.default_rng(0).normal(0, 2, (4, dimension))
        return found if np.allclose(found.constrain(points), constrain(points), rtol=1e-13, atol=0) else None

    def _kinds(self) -> tuple[Array, Array]:
        """Mark the coordinates with one bound, and those with two."""
        return np.isinf(self.end), np.isfinite(self.end) & ((self.start != -FAR) | (self.end != FAR))

    @np.errstate(all="ignore")
    def constrain(self, points: Array) -> Array:
        (one, two), values = self._kinds(), points.copy()
        values[:, one] = self.start[one] + np.sign(self.end[one]) * np.exp(points[:, one])
        values[:, two] = self.start[two] + (self.end - self.start)[two] * special.expit(points[:, two])
        return values

    @np.errstate(all="ignore")
    def unconstrain(self, values: Array) -> Array:
        (one, two), points = self._kinds(), values.copy()
        points[:, one] = np.log(np.sign(self.end[one]) * (values[:, one] - self.start[one]))
        points[:, two] = special.logit((values[:, two] - self.start[two]) / (self.end - self.start)[two])
        points[np.isnan(points[:, one | two]).any(axis=1)] = np.nan
        return points
