"""Give each coefficient with a t prior a variance of its own, given which it can be eliminated with the effects.

As a hub, an intercept would make a funnel with the scale of any grouping that has few levels. But a t distribution is a
normal one whose variance is inverse gamma, and that variance makes a plain hub. It gets its distribution given the
coefficient, which integrates to 1. So the integral is the same, even if the prior was misread.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy import special

from stancompare.arrays import Array
from stancompare.elimination.design import Design, StudentPriors
from stancompare.evidence.hints import Hints
from stancompare.evidence.target import Target


def with_prior_rows(design: Design) -> Design:
    """Add the log variances as the last coordinates, and a first row for each coefficient with a t prior."""
    count, dimension = len(columns := design.priors.columns), len(design.variables)

    def multipliers(points: Array) -> Array:
        return np.vstack([np.exp(-points[:, dimension:].T / 2), design.multipliers(points[:, :dimension])])

    return Design(
        scipy.sparse.block_diag([scipy.sparse.eye_array(count), design.matrix], format="csr"),
        np.r_[np.arange(count), count + design.kinds],
        np.r_[columns, design.effects],
        np.r_[design.variables, np.full(count, -1)],
        multipliers,
        np.r_[np.ones(count), design.weights],
        count + design.normal_rows,
        np.r_[np.full(count, -1), design.units],
        lambda points: design.log_likelihood(points[:, :dimension]),
        design.priors.take(slice(0)),
    )


@dataclass(frozen=True)
class WithVariances:
    """The last coordinates of this target are the log variances, if there are any."""

    target: Target
    priors: StudentPriors

    def log_density(self, points: Array) -> Array:
        return self.target.log_density(self.without(points)) + self.of_variances(points)

    def value_and_gradient(self, points: Array) -> tuple[Array, Array]:
        values, gradients = self.target.value_and_gradient(self.without(points))
        (shape, rate), precision = self._gamma(points), np.exp(-points[:, gradients.shape[1] :])
        gradients, columns = np.hstack([gradients, rate * precision - shape]), self.priors.columns
        gradients[:, columns] += (shape / rate - precision) * (points[:, columns] - self.priors.centre)
        return values + self.of_variances(points), gradients

    def of_variances(self, points: Array) -> Array:
        """Return the log density of the log variances, given the other coordinates."""
        shape, rate = self._gamma(points)
        logs = np.log(rate) - points[:, points.shape[1] - len(shape) :]
        return np.sum(shape * logs - np.exp(logs) - special.gammaln(shape), axis=1)

    def without(self, points: Array) -> Array:
        return points[:, : points.shape[1] - len(self.priors.columns)]

    def extended(self, hints: Hints, rng: np.random.Generator) -> Hints:
        """Return the hints for this target, from those for the one within it."""

        def extend(points: Array) -> Array:
            shape, rate = self._gamma(points)
            return np.hstack([points, np.log(rate / rng.gamma(shape, size=rate.shape))])

        starts, prior = (None if points is None else extend(points) for points in (hints.starts, hints.prior))
        summits = [extend(summit[None])[0] for summit in hints.summits]
        return replace(hints, starts=starts, prior=prior, summits=summits, mirrors=(), program=None, hessian=None)

    def _gamma(self, points: Array) -> tuple[Array, Array]:
        """Return the shape (m,) and the rate (n, m) of each precision."""
        priors = self.priors
        squares = (points[:, priors.columns] - priors.centre) ** 2
        return (priors.freedom + 1) / 2, (priors.freedom * priors.scale**2 + squares) / 2
