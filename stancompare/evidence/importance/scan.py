"""Scan one hub over the whole range of its prior, on a grid that is refined until it shows every peak."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence.importance.conditional import GivenHubs

RIPPLE = 0.3
"""A peak or trough that stands this far from the line between its neighbours may hide a higher one."""
LADDER = np.array([0.05, 0.3, 1, 2, 4, 8, 13])
"""Distances from the last point at which a scan looks. A funnel's mass falls about as exp(-distance)."""
MOST_ROUNDS = 24


@dataclass(frozen=True)
class Scan:
    nodes: Array
    values: Array
    """The log marginal density at each node, with the other hubs fixed."""
    points: Array
    """The conditional mode at each node."""
    unseen: float
    """The share of the mass that may lie where the grid could not follow."""

    @property
    def log_cells(self) -> Array:
        return _log_cells(self.nodes, self.values)

    def finer(self, cells: int) -> tuple[Array, Array]:
        """Return nodes and values, interpolated to at least this many cells. No value is infinite."""
        count = len(self.nodes)
        pieces = np.linspace(0, count - 1, (count - 1) * (1 + cells // count) + 1)
        floored = np.maximum(self.values, self.values.max() - 1e3)
        return np.interp(pieces, np.arange(count), self.nodes), np.interp(pieces, np.arange(count), floored)

    @property
    def peaks(self) -> Array:
        """Return the nodes that are higher than both neighbours, the highest first."""
        at = np.flatnonzero(_is_peak(self.values))
        return at[np.argsort(-self.values[at])]


def scan(given: GivenHubs, anchor: Array, along: int, prior: Array, first_nodes: int, most_nodes: int) -> Scan:
    """Vary the coordinate `along` from the point `anchor`. `prior` holds draws of it.

    A scan with over 100 first nodes is of a rough hub, and follows every ripple.
    """
    low, lower, upper, high = np.quantile(prior, [0, 0.25, 0.75, 1])
    rough, spread = first_nodes > 100, upper - lower
    ladder = min(1.0, spread) * np.r_[-LADDER, 0, LADDER]
    new = np.r_[anchor[along] + ladder, np.quantile(prior, np.linspace(0, 1, first_nodes))]
    if rough:
        beyond = spread * np.geomspace(0.02, 8, 16)
        new = np.r_[new, np.linspace(low, high, first_nodes // 4), low - beyond, high + beyond, 0]
    new = np.unique(new)
    nodes, values, settled, points = np.empty(0), np.empty(0), np.empty(0, bool), np.empty((0, given.dimension))
    for _ in range(MOST_ROUNDS):
        solved = points[np.isfinite(values)] if len(nodes) else anchor[None]
        starts = solved[np.searchsorted(solved[:-1, along], new)]
        starts[:, along] = new
        found = given.laplace(starts)
        order = np.argsort(np.r_[nodes, new])
        nodes, values, settled, points = (
            np.concatenate(pair)[order]
            for pair in ((nodes, new), (values, found.log_marginal), (settled, found.settled), (points, found.points))
        )
        if not np.isfinite(values).any():
            return Scan(nodes, values, points, 1.0)
        widths, bends, cells = np.diff(nodes), _bends(nodes, values), _log_cells(nodes, values)
        total = special.logsumexp(cells)
        misfit = np.exp(cells - total) * np.minimum(1, np.maximum(bends[1:], bends[:-1]))
        rippled = _is_peak(values) & (bends > RIPPLE)
        if rough:
            # Between two nodes of a coarse grid a ripple can look smooth by chance, but not along several.
            rippled |= _is_peak(-values) & (bends > RIPPLE)
            rippled = (np.convolve(rippled, np.ones(5), "same") > 0) & (nodes > low - spread) & (nodes < high + spread)
        rippled = (rippled[1:] | rippled[:-1]) & (widths > spread / first_nodes / 2**11)
        split = np.flatnonzero(rippled | (misfit > (1e-4 if rough else 0.02)))
        new = (nodes[split] + nodes[split + 1]) / 2
        ends = [(nodes[end], nodes[end] - nodes[inner]) for end, inner in ((0, 1), (-1, -2))]
        open_ends = [node + 2 * step for (node, step), end in zip(ends, (0, -1), strict=True) if cells[end] > total - 9]
        if not len(new := np.setdiff1d(np.r_[new, open_ends], nodes)) or len(nodes) + len(new) > most_nodes:
            break
    # Mass goes on past a node that could not be solved, or the last one, for about one more cell.
    edges = np.r_[True, ~settled[2:-1] | ~settled[1:-2], True] & (np.isinf(values[1:] + values[:-1]))
    edges[[0, -1]] = True
    lost = np.exp(np.maximum(values[1:], values[:-1])[edges] - total) @ np.maximum(widths[edges], min(1.0, spread))
    unresolved = rippled[np.clip(np.searchsorted(nodes, prior) - 1, 0, len(widths) - 1)].mean() if rough else 0
    return Scan(nodes, values, points, float(lost * (lost > 1e-3) + unresolved))


def _is_peak(values: Array) -> Array:
    return np.r_[False, (values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:]), False]


def _bends(nodes: Array, values: Array) -> Array:
    """Return how far each value lies from the straight line between its neighbours."""
    share = (nodes[1:-1] - nodes[:-2]) / (nodes[2:] - nodes[:-2])
    return np.r_[0, np.nan_to_num(np.abs(values[1:-1] - values[:-2] - share * (values[2:] - values[:-2])), nan=1), 0]


def _log_cells(nodes: Array, values: Array) -> Array:
    """Return the log mass between each two nodes, by the trapezoid rule."""
    return np.logaddexp(values[1:], values[:-1]) + np.log(np.diff(nodes) / 2)
