"""Give a posterior with unit vectors smooth maxima, so that its modes can be found.

Stan writes a unit vector as x / |x| and gives x a standard normal density, which rises towards x = 0 from every
direction. A power of the length moves the maxima out to a sphere. It changes no direction's probability.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence.target import Target


@dataclass(frozen=True)
class AwayFromZero:
    """The target times |x|^K / E|x|^K for each unit vector x of K coordinates. Its integral is the target's."""

    target: Target
    vectors: Sequence[slice]

    def log_density(self, points: Array) -> Array:
        return self.value_and_gradient(points)[0]

    def value_and_gradient(self, points: Array) -> tuple[Array, Array]:
        values, gradients = map(np.array, self.target.value_and_gradient(points))
        for part in self.vectors:
            x = points[:, part]
            size, squared = x.shape[1], np.vecdot(x, x)
            values += size / 2 * np.log(squared / 2) - special.gammaln(size) + special.gammaln(size / 2)
            gradients[:, part] += size * x / squared[:, None]
        return values, gradients
