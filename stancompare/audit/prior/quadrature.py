"""Find the mass of an unnormalised density of one number.

The integral is taken over u, where x is sinh(u), a bound plus exp(u), or a logistic function of u. A tail that falls
as a power of x then falls as a straight line in u. That line is followed to about 1e147, or to within rounding of a
bound: the mass is finite only if it falls clearly there, infinite if it does not fall at all, and otherwise unknown.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logsumexp

from stancompare.arrays import Array
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.functions import INF

REACH = 340.0
CLEAR_FALL = 0.05
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


@dataclass(frozen=True)
class Quadrature:
    """This holds the log mass of a density of one number and, if that is finite, its quantile function."""

    log_mass: float
    """Infinite for an improper density."""
    quantile: Callable[[Array], Array] | None = None


def integrate(
    log_density: Callable[[Array], Array], low: float, high: float, *, may_overflow: bool = False
) -> Quadrature:
    def place(u: Array) -> tuple[Array, Array]:
        if math.isfinite(low) and math.isfinite(high):
            return low + (high - low) * expit(u), math.log(high - low) + log_expit(u) + log_expit(-u)
        if math.isfinite(low) or math.isfinite(high):
            return (low + np.exp(u), u) if math.isfinite(low) else (high - np.exp(-u), -u)
        return np.sinh(u), np.log(np.cosh(u))

    def height(u: Array) -> Array:
        x, log_slope = place(u.ravel())
        # Stan rejects a point whose density is not a number.
        return np.nan_to_num(log_density(x) + log_slope, nan=-INF, posinf=INF, neginf=-INF).reshape(u.shape)

    width = high - low if math.isfinite(high - low) else 1.0
    first, last = (
        min(REACH, math.log(width / (1e-12 * abs(end)))) if end and math.isfinite(end) else REACH for end in (low, high)
    )
    grid = np.linspace(-first, last, round(10 * (first + last)))
    heights = height(grid)
    finite = np.flatnonzero(np.isfinite(heights))
    if len(finite) < 3:
        raise Unknown("a prior whose density is zero almost everywhere")
    tails = [_tail(-grid[::-1], heights[::-1], may_overflow), _tail(grid, heights, may_overflow)]
    if INF in tails:
        return Quadrature(INF)
    if (heights == INF).any():
        raise Unknown("a prior whose density overflows")
    edges = np.unique(np.clip(np.concatenate([grid, *_around_peaks(height, grid, heights)]), grid[0], grid[-1]))
    starts, ends, log_masses = _refined(height, edges[:-1], edges[1:])
    log_mass = float(logsumexp([*log_masses, *tails]))
    if not max(tails) < log_mass + math.log(1e-4):
        raise Unknown("a prior whose tail falls too slowly to be integrated numerically")
    order = np.argsort(starts)
    cumulative = np.cumsum(np.exp(log_masses[order] - log_mass))
    return Quadrature(log_mass, lambda p: place(np.interp(p, [0, *cumulative], [starts.min(), *ends[order]]))[0])


def _tail(grid: Array, heights: Array, may_overflow: bool) -> float:
    """Return the log mass beyond the grid's last point."""
    finite = np.flatnonzero(np.isfinite(heights))
    end = finite[-1]
    # Far out, a sudden end is an overflow. Nearer, it is the edge of the support.
    if end < len(grid) - 1 and grid[end] < 40 and heights[end + 1] < 0:
        if may_overflow and grid[end] > 1.5 and heights[end] > heights[finite].max() - 15:
            raise Unknown("a prior whose formula may overflow before its tail has fallen")
        return -INF
    start = max(finite[0], end - 30)
    fall = (heights[start] - heights[end]) / (grid[end] - grid[start])
    if fall < 1e-9 or (fall < 1e-4 and grid[end] < 40):  # near a bound, x itself is rounded
        return INF
    if not fall > CLEAR_FALL:
        raise Unknown("a prior whose tail falls too slowly to be integrated numerically")
    return float(heights[end] - math.log(fall))


def _around_peaks(height: Callable[[Array], Array], grid: Array, heights: Array) -> list[Array]:
    """Return points that close in on each local maximum, which may be far narrower than the grid."""
    peaks = 1 + np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:]))
    points = []
    for peak in grid[peaks[np.argsort(-heights[peaks])][:8]]:
        for reach in 0.1 * 20.0 ** -np.arange(10):
            points.append(near := peak + reach * np.linspace(-1, 1, 41))
            peak = near[np.argmax(height(near))]
    return points


def _refined(height: Callable[[Array], Array], starts: Array, ends: Array) -> tuple[Array, Array, Array]:
    """Apply Gauss-Legendre to each panel, and halve the panels whose halves disagree with the whole."""

    def rule(a: Array, b: Array) -> Array:
        half = (b - a)[:, None] / 2
        with np.errstate(divide="ignore"):
            return logsumexp(height(a[:, None] + half * (1 + _NODES)) + np.log(half * _WEIGHTS), axis=1)

    whole, done = rule(starts, ends), []
    scale = logsumexp(whole)
    for _ in range(60):
        middles = (starts + ends) / 2
        left, right = rule(starts, middles), rule(middles, ends)
        halves = np.logaddexp(left, right)
        rough = np.abs(np.exp(halves - scale) - np.exp(whole - scale)) > 1e-11
        # Small panels also make the quantile function accurate.
        rough |= halves - scale > math.log(1e-3)
        done.append((starts[~rough], ends[~rough], halves[~rough]))
        if not rough.any():
            starts, ends, masses = map(np.concatenate, zip(*done, strict=True))
            return starts, ends, masses
        if rough.sum() > 100_000:
            break
        starts, ends = np.append(starts[rough], middles[rough]), np.append(middles[rough], ends[rough])
        whole = np.append(left[rough], right[rough])
    raise Unknown("a prior whose density is too rough to be integrated numerically")
