"""Predict left-out observations of a normal mixed model from the others, in closed form given the hubs.

At the effects' mode let a unit's rows have the log likelihood l and the standardised residuals r, and let V be the
conditional covariance of those residuals, which for one row is its leverage. Then

    log p(unit | the others, hubs) = l + log det(I - V) / 2 - r' V (I - V)^-1 r / 2
"""

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.elimination.given import ByElimination
from stancompare.elimination.layout import Layout
from stancompare.evidence.importance.conditional import BLOCK


class LeftOut:
    """`holders` gives each observation's unit. A `wanted` unit is served if each of its observations is one row."""

    def __init__(self, layout: Layout, holders: Array, wanted: Array) -> None:
        design, self.layout = layout.design, layout
        counted = (design.units >= 0) & (design.weights > 0)
        is_odd = np.bincount(design.units[counted], minlength=len(holders)) != 1
        self.units = np.setdiff1d(wanted, holders[is_odd])
        rows = np.flatnonzero(counted & np.isin(holders[design.units], self.units))
        self.rows = rows[np.argsort(holders[design.units[rows]], kind="stable")]
        self.sizes = np.bincount(np.searchsorted(self.units, holders[design.units[rows]]), minlength=len(self.units))
        self.roots, self.width = np.sqrt(design.weights[self.rows]), layout.size + layout.corner
        # A row's slopes are held as those in its one block, and then those in the corner.
        part, self.blocks = design.matrix[self.rows].tocoo(), np.zeros(len(rows), int)
        places = layout.of_columns[part.col]
        in_block = places < layout.padded
        self.blocks[part.row[in_block]] = places[in_block] // layout.size
        places = np.where(in_block, places % layout.size, layout.size + places - layout.padded)
        self._places, place_of = np.unique(part.row.astype(np.int64) * self.width + places, return_inverse=True)
        at, shape = (place_of, design.kinds[part.col]), (len(self._places), design.kinds.max() + 1)
        self._slopes = scipy.sparse.csr_array((part.data * self.roots[part.row], at), shape)

    @property
    def multiplications(self) -> float:
        """Return the work for each value of the hubs."""
        sizes = self.sizes.astype(float)
        of_units = self.width * sizes @ sizes + 10 * np.sum(sizes**3)
        return float(self.layout.order.multiplications + len(self.rows) * self.width**2 + of_units)

    def terms(self, given: ByElimination, points: Array) -> Array:
        """Return each unit's log predictive density given the hubs of each point: (point, unit), NaN on failure."""
        numbers = len(points) * (given.numbers + len(self.rows) * (self.width + self.sizes.max()))
        blocks = np.array_split(points, min(len(points), 1 + numbers // (2 * BLOCK)))
        return np.vstack([self._terms(given, block) for block in blocks])

    def _terms(self, given: ByElimination, points: Array) -> Array:
        multipliers, (modes, factors) = given.design.multipliers(points), given.modes(points)
        heights, residuals, _ = given.design.derivatives(modes.points, given.moves(factors), multipliers, self.rows)
        slopes = np.zeros((len(points), len(self.rows) * self.width))
        slopes[:, self._places] = (self._slopes @ multipliers).T
        own, shared = factors.whiten_rows(slopes.reshape(len(points), -1, self.width), self.blocks)
        residuals, firsts = residuals.T / self.roots, np.cumsum(self.sizes) - self.sizes
        terms = np.add.reduceat(heights.T, firsts, axis=1)
        for size in np.unique(self.sizes):
            rows = firsts[self.sizes == size, None] + np.arange(size)
            if size == 1:  # for which LAPACK would be slow
                leverages = (np.einsum("nri,nri->nr", own, own) + np.vecdot(shared, shared))[:, rows]
                squares = residuals[:, rows] ** 2
            else:
                alike = self.blocks[rows][..., None] == self.blocks[rows][:, None]
                covariances = alike * (own[:, rows] @ own[:, rows].mT) + shared[:, rows] @ shared[:, rows].mT
                leverages, axes = np.linalg.eigh(np.nan_to_num(covariances))
                squares = (residuals[:, rows][..., None, :] @ axes)[..., 0, :] ** 2
            terms[:, self.sizes == size] += np.sum(np.log1p(-leverages) - squares * leverages / (1 - leverages), -1) / 2
        return np.where(np.isfinite(modes.log_marginal)[:, None], terms, np.nan)
