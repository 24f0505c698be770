"""Give each coefficient with a t prior a variance of its own, given which that prior is normal.

Beside group effects, a Cauchy prior makes a narrow peak on a broad shoulder, or two peaks, even with the scales fixed.
A t distribution is a normal one whose variance is inverse gamma, so that variance is added as one more hub. It gets
its distribution given the coefficient, which integrates to 1. So the integral is the same, even if the hint is wrong.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence.hints import Hints, StudentPriors
from stancompare.evidence.target import Target


@dataclass(frozen=True)
class WithVariances:
    """The last coordinates of this target are the log variances."""

    target: Target
    priors: StudentPriors

    def log_density(self, points: Array) -> Array:
        return self.target.log_density(self.without(points)) + self.of_variances(points)

    def value_and_gradient(self, points: Array) -> tuple[Array, Array]:
        values, gradients = self.target.value_and_gradient(self.without(points))
        (shape, rate), precision = self._gamma(points), np.exp(-points[:, gradients.shape[1] :])
        gradients = np.hstack([gradients, rate * precision - shape])
        columns = self.priors.columns
        gradients[:, columns] += (shape / rate - precision) * (points[:, columns] - self.priors.centre)
        return values + self.of_variances(points), gradients

    def of_variances(self, points: Array) -> Array:
        """Return the log density of the log variances, given the other coordinates."""
        shape, rate = self._gamma(points)
        logs = np.log(rate) - points[:, -len(shape) :]
        return np.sum(shape * logs - np.exp(logs) - special.gammaln(shape), axis=1)

    def without(self, points: Array) -> Array:
        return points[:, : -len(self.priors.columns)]

    def extended(self, hints: Hints, rng: np.random.Generator) -> Hints:
        """Return the hints for this target, from those for the one within it."""

        def extend(points: Array) -> Array:
            shape, rate = self._gamma(points)
            return np.hstack([points, np.log(rate / rng.gamma(shape, size=rate.shape))])

        def mirrored(number: int, points: Array) -> Array:
            return np.hstack([hints.mirrors[number](self.without(points)), points[:, hints.dimension :]])

        return replace(
            hints,
            starts=None if hints.starts is None else extend(hints.starts),
            prior=None if hints.prior is None else extend(hints.prior),
            summits=[extend(summit[None])[0] for summit in hints.summits],
            heavy=None,
            # In a density that was changed from the program's, the priors may no longer be the hinted ones.
            has_t_terms=hints.has_t_terms or hints.program is None,
            funnels=[*hints.funnels, *range(hints.dimension, hints.dimension + len(self.priors.columns))],
            mirrors=[partial(mirrored, number) for number in range(len(hints.mirrors))],
        )

    def _gamma(self, points: Array) -> tuple[Array, Array]:
        """Return the shape (m,) and the rate (n, m) of each precision."""
        priors = self.priors
        squares = (points[:, priors.columns] - priors.centre) ** 2
        return (priors.freedom + 1) / 2, (priors.freedom * priors.scale**2 + squares) / 2
