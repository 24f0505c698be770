"""Summing or integrating a hand-written likelihood over each observation's possible values, to see that it gives 1.

These functions see only a callable, which evaluates the program's text or asks the compiled program.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, product
from math import comb

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.bounds import log_slope, unbounded, within
from stancompare.symbolic.functions import INF

EACH, TOGETHER = 1e-5, 3e-4
"""How far the log totals may be from 0: each of them, and all of them together."""
SAMPLE = 24
"""How many observations are tested at every parameter value. The others need to pass at only one."""
MOST_VALUES = 5000
"""The most values, or combinations of them, that one sum takes."""
PANELS, MOST_SPLITS = 20, 60
BLOCK = 10_000
"""How many densities are integrated at once, which bounds the memory."""

LogDensity = Callable[[Array, Array], Array]
"""Rows, and values for them of shape (rows, width), give log densities of the same shape."""
LogProbability = Callable[[Array, Array], Array]
"""Rows, and one value for each cell of a row, of shape (cells,), give a log probability for each row."""


@dataclass(frozen=True)
class Totals:
    """The log total of each row, and whether rounding or a limit on the work leaves it unsure."""

    logs: Array
    unsure: Array


def constant_totals(
    totals_at: Callable[[int, Array], Totals], rows: int, points: int, *, only_zero: bool = False
) -> Array | None:
    """Return each row's log total if it is the same at all the parameter values that are tried, and else None.

    `totals_at` takes the number of a parameter value and some rows. A normalised likelihood gives zeros, and with
    `only_zero` any other total ends the search at once.
    """
    logs, times = np.zeros(rows), np.zeros(rows, int)
    sample = np.arange(rows) % -(-rows // SAMPLE) == 0
    for point in range(points):
        tried = np.flatnonzero(sample | (times == 0))
        totals = totals_at(point, tried)
        sure, values = tried[~totals.unsure], totals.logs[~totals.unsure]
        logs[sure] = np.where((times[sure] > 0) | only_zero, logs[sure], values)
        if not np.isfinite(values).all() or not are_zero(values - logs[sure]):
            return None
        times[sure] += 1
    return logs if (times > sample).all() else None


def are_zero(logs: Array) -> bool:
    return bool((np.abs(logs) <= EACH).all() and abs(logs.sum()) <= TOGETHER)


def log_sums(
    log_probability: LogProbability,
    near_zero: LogProbability,
    rows: Array,
    observed: Array,
    least: int,
    most: float,
    *,
    only_zero: bool = False,
) -> Totals:
    """Sum over the whole numbers from `least` to `most` in each cell. `observed` has shape (rows, cells).

    A row's sum ends once it has passed the observation and is 1, since hand-written formulas go on giving numbers
    outside their sample space. A value that adds exactly nothing, and does so too with the parameters `near_zero`, is a
    code for a missing entry or a switch that turns the term off, and is left out. With `only_zero`, the first row to
    pass 1 ends all the sums.
    """
    logs, running = np.full(len(rows), -INF), np.ones(len(rows), bool)
    cells = observed.shape[1]
    last = min(most, 200 + 10 * observed.max(), least + MOST_VALUES ** (1 / cells) - 1)
    for top in range(least, int(last) + 1):
        before, active = logs.copy(), rows[running]
        for values in (np.array(v) for v in product(range(least, top + 1), repeat=cells) if max(v) == top):
            added = np.nan_to_num(log_probability(active, values), nan=-INF, posinf=INF, neginf=-INF)
            if (idle := np.flatnonzero(added == 0)).size:
                added[idle[near_zero(active[idle], values) == 0]] = -INF
            logs[running] = np.logaddexp(logs[running], added)
        with np.errstate(invalid="ignore"):
            ended = (np.abs(logs) < 1e-9) | (logs - before < 1e-14) | (logs == -INF) | (logs > 30)
        running &= ~(ended & (observed.max(axis=1) <= top)) & (top < most)
        if not running.any() or (only_zero and (logs > EACH).any()):
            break
    return Totals(logs, running & (logs < EACH))


def log_shares(log_probabilities: LogDensity, rows: Array, observed: Array) -> Totals:
    """Sum over the ways to share each row's total among its cells. The values tried have shape (rows, ways, cells)."""
    logs, cells, sums = np.full(len(rows), np.nan), observed.shape[1], observed.sum(axis=1).astype(int)
    for total in np.unique(sums):
        if total >= 0 and comb(places := total + cells - 1, cells - 1) <= MOST_VALUES:
            ways = np.diff(list(combinations(range(places), cells - 1)), prepend=-1, append=places) - 1
            added = log_probabilities(alike := rows[sums == total], np.broadcast_to(ways, (len(alike), *ways.shape)))
            logs[sums == total] = np.logaddexp.reduce(np.where(np.isnan(added), -INF, added), axis=1)
    return Totals(logs, np.isnan(logs))


def supports(observed: Array, declared: tuple[Array, Array]) -> Iterator[tuple[Array, Array]]:
    """Give the ranges, each end (rows, 1), that hold `observed` (rows, cells) and that a density may be meant for."""
    tried: list[Array] = []
    for low, high in (declared, (-INF, INF), (0.0, INF), (0.0, 1.0)):
        ends = np.array(np.broadcast_arrays(low, high, observed[:, :1])[:2])
        holds = not ((observed < ends[0]) | (observed > ends[1])).any()
        if holds and not any(np.array_equal(ends, other) for other in tried):
            tried.append(ends)
            yield ends[0], ends[1]


@np.errstate(all="ignore")
def log_areas(log_density: LogDensity, rows: Array, low: Array, high: Array, observed: Array) -> Totals:
    """Integrate each row's density from `low` to `high`. Those and the `observed` values have shape (rows, 1).

    The variable is Stan's unconstrained one, centred and scaled at the density's peak, and then compressed by the
    double exponential map of Takahasi and Mori (1974). The worst panel is halved until no kink or jump matters.
    """

    if len(rows) > BLOCK:
        parts = [
            log_areas(log_density, *(x[at : at + BLOCK] for x in (rows, low, high, observed)))
            for at in range(0, len(rows), BLOCK)
        ]
        return Totals(np.concatenate([part.logs for part in parts]), np.concatenate([part.unsure for part in parts]))

    def height(free: Array, at: Array | slice = slice(None)) -> Array:
        x = within(free, low[at], high[at])
        heights = log_density(rows[at], x) + log_slope(free, low[at], high[at])
        return np.where((low[at] < x) & (x < high[at]) & np.isfinite(heights), heights, -INF)

    def panel_areas(starts: Array, widths: Array, at: Array) -> tuple[Array, Array]:
        t = (starts[..., None] + widths[..., None] * _NODES).reshape(len(at), -1)
        inner = np.pi / 2 * np.sinh(t)
        heights = height(peak[at] + scale[at] * np.sinh(inner), at) - top[at]
        values = (np.exp(heights) * np.pi / 2 * np.cosh(t) * np.cosh(inner)).reshape(*starts.shape, -1)
        return widths * (values @ _FINE), widths * np.abs(values @ _FINE - values[..., ::2] @ _COARSE)

    peak, scale, top = _peak(height, unbounded(observed, low, high))
    starts, widths, areas, errors = np.zeros((4, len(rows), PANELS + MOST_SPLITS))
    starts[:, :PANELS], widths[:, :PANELS] = np.linspace(-3.5, 3.5, PANELS, endpoint=False), 7 / PANELS
    areas[:, :PANELS], errors[:, :PANELS] = panel_areas(starts[:, :PANELS], widths[:, :PANELS], np.arange(len(rows)))
    for spare in range(PANELS, PANELS + MOST_SPLITS):
        rough = np.flatnonzero(errors.sum(axis=1) > EACH / 10 * areas.sum(axis=1))
        if not len(rough):
            break
        worst = errors[rough].argmax(axis=1)
        halves = rough[:, None], np.column_stack([worst, np.full(len(rough), spare)])
        half = widths[rough, worst, None] / 2
        starts[halves], widths[halves] = starts[rough, worst, None] + half * [0, 1], half
        areas[halves], errors[halves] = panel_areas(starts[halves], widths[halves], rough)
    # Mass at the very end of the range is hidden by rounding, as under a pole at 1.
    ends, bounded = np.where(np.isfinite(high - low), 36.0, 700.0) * [-1, 1], np.isfinite(low) | np.isfinite(high)
    hidden = (np.exp(height(ends) - top) * bounded).sum(axis=1)
    unsure = ~(errors.sum(axis=1) + 100 * hidden / scale[:, 0] <= EACH / 10 * areas.sum(axis=1))
    return Totals(np.log(areas.sum(axis=1) * scale[:, 0]) + top[:, 0], unsure | ~np.isfinite(top[:, 0]))


def _peak(height: Callable[[Array], Array], observed: Array) -> tuple[Array, Array, Array]:
    """Find where each density is highest, the distance at which it falls by 1, and its height: each (rows, 1)."""
    peak, reach = np.zeros(observed.shape), 30.0
    for points in (61, *[11] * 10):
        # A narrow support could lie between the points of a grid, but it holds the observation.
        near = np.hstack([peak + reach * np.linspace(-1, 1, points), np.arcsinh(observed)])
        heights = height(np.sinh(near))
        peak, reach = np.take_along_axis(near, heights.argmax(axis=1)[:, None], axis=1), 2 * reach / (points - 1)
    peak, top = np.sinh(peak), heights.max(axis=1, keepdims=True)
    steps = np.geomspace(1e-12, 1e12, 25)
    falls = np.maximum(height(peak - steps), height(peak + steps)) < top - 1
    return peak, steps[falls.argmax(axis=1)][:, None] / 3, top


def _clenshaw_curtis(points: int) -> tuple[Array, Array]:
    """Return nodes and weights on the unit interval. The rule has nodes at both ends, so no jump can hide there."""
    x = -np.cos(np.linspace(0, np.pi, points))
    moments = [0 if degree % 2 else 1 / (1 - degree**2) for degree in range(points)]
    return (x + 1) / 2, np.linalg.solve(np.polynomial.chebyshev.chebvander(x, points - 1).T, moments)


(_NODES, _FINE), _COARSE = _clenshaw_curtis(17), _clenshaw_curtis(9)[1]
