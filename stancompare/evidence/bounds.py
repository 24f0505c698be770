"""Move a density of bounded coordinates to all of R^k, by the log and logit maps that Stan uses."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence.target import Functions


@dataclass(frozen=True)
class Bounds:
    """Each end has shape (k,), and is infinite where there is no bound."""

    lower: Array
    upper: Array

    def _by_kind(self, both: Array, only_lower: Array, only_upper: Array, neither: Array | float) -> Array:
        below, above = np.isfinite(self.lower), np.isfinite(self.upper)
        return np.select([below & above, below, above], [both, only_lower, only_upper], neither)

    @np.errstate(all="ignore")
    def unbounded(self, x: Array) -> Array:
        from_lower, from_upper = np.log(x - self.lower), -np.log(self.upper - x)
        return self._by_kind(from_lower + from_upper, from_lower, from_upper, x)

    @np.errstate(all="ignore")
    def bounded(self, u: Array) -> tuple[Array, Array, Array]:
        """Return x, the log of dx/du, and the slope of that log, each with the shape of u."""
        width, share = self.upper - self.lower, special.expit(u)
        return (
            self._by_kind(self.lower + width * share, self.lower + np.exp(u), self.upper - np.exp(-u), u),
            self._by_kind(np.log(width) + special.log_expit(u) + special.log_expit(-u), u, -u, 0.0),
            self._by_kind(1 - 2 * share, np.ones_like(u), -np.ones_like(u), 0.0),
        )

    def applied_to(self, given: Functions) -> Functions:
        """Return the density of the unbounded coordinates, to which `given.steps` already refers."""

        def log_density(u: Array) -> Array:
            x, log_slopes, _ = self.bounded(u)
            # Rounding can put a point on its bound, where the density may have a pole.
            inside = ((self.lower < x) & (x < self.upper)).all(axis=1)
            values = np.full(len(u), -np.inf)
            if inside.any():
                values[inside] = given.log_density(x[inside]) + log_slopes[inside].sum(axis=1)
            return values

        def gradient(u: Array) -> Array:
            x, log_slopes, bends = self.bounded(u)
            return given.slopes(x) * np.exp(log_slopes) + bends

        return Functions(log_density, gradient if given.gradient else None, given.steps)
