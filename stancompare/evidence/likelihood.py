"""Compute the two approximations that start from the maximum likelihood estimate t, after Draper.

    laplace_mle = l(t) + log prior(t) + (k/2) log 2 pi - (1/2) log det I(t)
    bic         = l(t) - (k/2) log n

I is the observed information. At an interior maximum the first is the same on any scale, provided that the prior
carries the Jacobian, so it is computed on the unconstrained one.
"""

import numpy as np

from stancompare.evidence.laplace import Mode, log_volume


def laplace_mle(maximum: Mode, log_joint: float) -> float:
    """`log_joint` is the log of likelihood times prior at the maximum."""
    return log_joint + log_volume(maximum)


def bic(maximum: Mode, observations: int) -> float:
    return float(maximum.value - len(maximum.point) / 2 * np.log(observations))
