"""Draw quasi-Monte Carlo points: copies of one Sobol sequence, each under its own random digital shift.

Every point is uniform, so each copy gives an unbiased mean. Given the sequence the copies are independent, and
their spread is the error.
"""

import numpy as np
from scipy import special
from scipy.stats import qmc

from stancompare.arrays import Array

BITS = 30


def widening(freedom: int) -> float:
    """The spread of a few copies is itself uncertain. With this factor, 1.96 errors still cover 95%."""
    return float(special.stdtrit(freedom, 0.975) / special.ndtri(0.975))


class SobolNormals:
    def __init__(self, dimension: int, copies: int, rng: np.random.Generator) -> None:
        self.engine = qmc.Sobol(dimension, bits=BITS, rng=rng)
        self.shifts = rng.integers(2**BITS, size=(copies, 1, dimension), dtype=np.int32)

    def next(self, count: int) -> Array:
        """Return the next `count` standard normal points of every copy: (copy, count, dimension)."""
        digits = (self.engine.random(count) * 2**BITS).astype(np.int32)
        return special.ndtri(((digits ^ self.shifts) + 0.5) / 2**BITS)
