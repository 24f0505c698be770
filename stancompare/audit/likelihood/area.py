"""Whether hand-written densities, each of one real observation, integrate to 1."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import logsumexp

from stancompare.arrays import Array
from stancompare.symbolic.functions import INF
from stancompare.symbolic.random_points import within

MOST_OBSERVATIONS = 10_000
TOLERANCE = 1e-5
"""For the log areas of all the observations together."""
WIDE = np.full(24, 2.5)
"""The sizes of further trial points, which reach the ends of bounded ranges. A sample of observations meets them."""
SAMPLE = 100

_STEP = 1 / 64
_T = np.arange(-3.5, 3.5, _STEP)
# The double exponential rule of Takahasi and Mori (1974), for the whole line.
_NODES = np.sinh(np.pi / 2 * np.sinh(_T))
_LOG_WEIGHTS = np.log(_STEP * np.pi / 2 * np.cosh(_T) * np.cosh(np.pi / 2 * np.sinh(_T)))

LogDensity = Callable[[Array], Array]
"""(observations, points) -> the same."""


def supports(observed: Array, declared: tuple[Array, Array]) -> Iterator[tuple[Array, Array]]:
    """The ranges that the densities may be meant for, and that hold the observations. Each end is (observations, 1)."""
    tried: list[Array] = []
    for low, high in (declared, (-INF, INF), (0.0, INF), (0.0, 1.0)):
        ends = np.array(np.broadcast_arrays(low, high, observed[:, None])[:2])
        if ((ends[0, :, 0] <= observed) & (observed <= ends[1, :, 0])).all():
            if not any(np.array_equal(ends, other) for other in tried):
                yield ends[0], ends[1]
            tried.append(ends)


def confirmed(log_density: LogDensity, low: Array, high: Array) -> Array | None:
    """Which areas are surely 1, or None if one is not. Rounding hides the rest, such as that under a pole at 1."""
    areas, errors = _log_areas(log_density, low, high)
    sure = errors < 1e-7
    if (areas > 1e-3).any() or np.maximum(np.abs(areas) - 10 * errors, 0)[sure].sum() > TOLERANCE:
        return None
    return sure


def _log_areas(log_density: LogDensity, low: Array, high: Array) -> tuple[Array, Array]:
    """For each observation, and how far half the nodes miss it."""
    two_sided = np.isfinite(low) & np.isfinite(high)

    def height(free: Array) -> Array:
        """On Stan's unconstrained scale."""
        x = within(free, low, high)
        one_sided = np.where(np.isfinite(low), free, np.where(np.isfinite(high), -free, 0))
        log_slope = np.where(two_sided, np.log(high - low) - np.logaddexp(0, free) - np.logaddexp(0, -free), one_sided)
        heights = log_density(x) + log_slope
        return np.where((low < x) & (x < high) & np.isfinite(heights), heights, -INF)

    with np.errstate(all="ignore"):
        peak, reach = np.zeros((len(low), 1)), 30.0
        for _ in range(8):
            near = peak + reach * np.linspace(-1, 1, 61)
            heights = height(np.sinh(near))
            peak, reach = np.take_along_axis(near, heights.argmax(axis=1)[:, None], axis=1), reach / 30
        peak, top = np.sinh(peak), heights.max(axis=1, keepdims=True)
        steps = np.geomspace(1e-12, 1e12, 80)
        falls = np.minimum(height(peak - steps), height(peak + steps)) < top - 1
        scale = steps[falls.argmax(axis=1)][:, None]
        parts = height(peak + scale * _NODES) + _LOG_WEIGHTS + np.log(scale)
        areas = logsumexp(parts, axis=1)
        return areas, np.abs(logsumexp(parts[:, ::2], axis=1) + np.log(2) - areas)
