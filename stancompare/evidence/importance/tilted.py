"""A proposal for several rough hubs whose combinations are too many to list, as under spike-and-slab priors.

If the prior is a product and the likelihood nearly normal, each hub's distribution given the earlier ones is its own
scan, times the exponential of a quadratic whose linear term depends on them. So the hubs are drawn in turn from
scans that are tilted in that way. One more term weighs the spikes, which a shared weight ties together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from stancompare.arrays import Array
from stancompare.evidence.importance.mixture import Histogram, effective_size
from stancompare.evidence.importance.scan import Scan

RESOLUTION = 0.25
"""Tilts are rounded to this, so that many draws share one table."""
FIT_POINTS, RIDGE, SPARE = 512, 0.5, 0.3
"""The points of a fit, the precision that keeps its tilts near 0, and the share of draws that ignore them."""


@dataclass(frozen=True)
class Link:
    """This is one hub's distribution given the earlier ones."""

    spare: Histogram
    """The share that each cell gets whatever the tilt, from the flattened scan, so that no fit can close a slab."""
    log_base: Array
    statistics: Array
    """(cell, 3): the standardised value, its square, and how far it is inside a spike."""
    coefficients: Array
    """Three constants, the weight of the earlier hubs' spikes, and that of each earlier value."""

    def tables(self, earlier: Array) -> tuple[Array, Array]:
        """Return the distinct shares (table, cell), and the table of each row of statistics (n, hubs, 3)."""
        steps = np.rint(_design(earlier) @ self.coefficients / RESOLUTION * [1, 0, 1])
        _, first, which = np.unique(steps[:, 0] + 1j * steps[:, 2], return_index=True, return_inverse=True)
        tilts = RESOLUTION * steps[first] + [0, self.coefficients[1], 0]
        shares = special.softmax(self.log_base + tilts @ self.statistics.T, axis=1)
        return (1 - self.spare.shares.sum()) * shares + self.spare.shares, which

    def fitted(self, earlier: Array, seen: Array, count: float) -> "Link":
        """Maximise the likelihood of `seen` (n, 3), which are worth `count` points."""
        design = _design(earlier)

        def loss(coefficients: Array) -> tuple[float, Array]:
            logits = self.log_base + (tilts := design @ coefficients) @ self.statistics.T
            heights = np.exp(logits - (top := logits.max(axis=1, keepdims=True)))
            means = heights @ self.statistics / (totals := heights.sum(axis=1, keepdims=True))
            value = np.mean(top + np.log(totals)) - np.vecdot(tilts, seen).mean()
            slope, ridge = np.einsum("nsc,ns->c", design, means - seen) / len(seen), RIDGE / count * coefficients
            return value + ridge @ coefficients / 2, slope + ridge

        return replace(self, coefficients=optimize.minimize(loss, self.coefficients, jac=True, tol=0.01).x)


@dataclass(frozen=True)
class Tilted:
    links: Sequence[Link]

    @staticmethod
    def of(scans: Sequence[Scan], typical: Array) -> "Tilted":
        """Start from the scans, and fit to the `typical` points (n, hubs)."""
        links = []
        for at, line in enumerate(scans):
            edges, values = line.finer(400)
            heights, middles = (values[1:] + values[:-1]) / 2, (edges[1:] + edges[:-1]) / 2
            widths = np.log(np.diff(edges))
            offsets = middles - typical[:, at].mean()
            flattened = special.softmax(heights / 3 + widths)
            spread = np.sqrt(flattened @ offsets**2)
            beside = sum(np.interp(middles + side * 0.3 * spread, middles, heights) for side in (-1, 1)) / 2
            z, tilts = np.clip(offsets / spread, -12, 12), np.zeros(4 + at)
            statistics = np.column_stack([z, z**2 / 2, np.clip((heights - beside) / 3, 0, 1)])
            links.append(Link(Histogram(edges, SPARE / len(scans) * flattened), heights + widths, statistics, tilts))
        return Tilted(links).refitted(typical, np.ones(len(typical)))

    def draw(self, normals: Array) -> Array:
        points, statistics = np.empty((len(normals), len(self.links))), np.empty((len(normals), len(self.links), 3))
        for at, link in enumerate(self.links):
            tables, which = link.tables(statistics[:, :at])
            levels = np.cumsum(np.c_[np.zeros(len(tables)), tables], axis=1)
            for table, rows in enumerate(np.split(np.argsort(which), np.cumsum(np.bincount(which))[:-1])):
                points[rows, at] = np.interp(special.ndtr(normals[rows, at]), levels[table], link.spare.edges)
            statistics[:, at] = link.statistics[link.spare.cells(points[:, at])]
        return points

    def log_density(self, points: Array) -> Array:
        total, statistics = np.zeros(len(points)), self._statistics(points)
        for at, link in enumerate(self.links):
            (tables, which), cells = link.tables(statistics[:, :at]), link.spare.cells(points[:, at])
            total += np.log(tables[which, cells] / np.diff(link.spare.edges)[cells])
        low, high = np.transpose([link.spare.edges[[0, -1]] for link in self.links])
        return np.where(np.all((points >= low) & (points <= high), axis=1), total, -np.inf)

    def refitted(self, points: Array, weights: Array) -> "Tilted":
        if (count := min(effective_size(weights), FIT_POINTS)) < 30:
            return self
        rows = np.searchsorted(np.cumsum(weights), (np.arange(FIT_POINTS) + 0.5) / FIT_POINTS * weights.sum())
        seen = self._statistics(points[rows])
        return Tilted([link.fitted(seen[:, :at], seen[:, at], count) for at, link in enumerate(self.links)])

    def _statistics(self, points: Array) -> Array:
        return np.stack([link.statistics[link.spare.cells(points[:, at])] for at, link in enumerate(self.links)], 1)


def _design(earlier: Array) -> Array:
    """Map the earlier hubs' statistics (n, hubs, 3) to the multiple (n, 3, c) of each coefficient in each tilt."""
    design = np.zeros((len(earlier), 3, 4 + earlier.shape[1]))
    design[:, :, :3] = np.eye(3)
    design[:, 2, 3], design[:, 0, 4:] = (earlier[..., 2] - 0.5).sum(axis=1), earlier[..., 0]
    return design
