"""From draws and a density to the evidence."""

from collections.abc import Callable

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.meng_wong import Bridge, Solution
from stancompare.evidence.target import Functions


def bridge(
    draws: Array,
    log_density: Callable[[Array], Array],
    gradient: Callable[[Array], Array] | None = None,
    *,
    seed: int | None = None,
    target_mcse: float = 0.01,
) -> Solution:
    target = Functions(log_density, gradient, 1e-4 * draws.std(axis=(0, 1)))
    return Bridge(draws, target, np.random.default_rng(seed)).solve()
