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
        self.roots = np.sqrt(design.weights[self.rows])
        part = design.matrix[self.rows].tocoo()
        places, place_of = np.unique(
            layout.position[part.col].astype(np.int64) * len(rows) + part.row, return_inverse=True
        )
        at, shape = (place_of, design.kinds[part.col]), (len(places), design.kinds.max() + 1)
        self._places, self._slopes = places, scipy.sparse.csr_array((part.data * self.roots[part.row], at), shape)

    @property
    def multiplications(self) -> float:
        """Return the work for each value of the hubs."""
        layout, sizes = self.layout, self.sizes.astype(float)
        of_units = len(layout.rest) * sizes @ sizes + np.sum(sizes**3)
        return float(layout.order.multiplications + 2 * len(self.rows) * layout.factor_size + of_units)

    def terms(self, given: ByElimination, points: Array) -> Array:
        """Return each unit's log predictive density given the hubs of each point: (point, unit), NaN on failure."""
        numbers = len(points) * (given.numbers + len(given.rest) * len(self.rows))
        blocks = np.array_split(points, min(len(points), 1 + numbers // BLOCK))
        return np.vstack([self._terms(given, block) for block in blocks])

    def _terms(self, given: ByElimination, points: Array) -> Array:
        multipliers, (modes, factors) = given.design.multipliers(points), given.modes(points)
        moves = given.moves(factors)
        heights, residuals, _ = given.design.derivatives(modes.points, moves, multipliers, self.rows)
        slopes = np.zeros((len(points), len(given.rest) * len(self.rows)))
        slopes[:, self._places] = (self._slopes @ multipliers).T
        whitened = factors.whiten(slopes.reshape(len(points), len(given.rest), -1))
        residuals, firsts = residuals.T / self.roots, np.cumsum(self.sizes) - self.sizes
        terms = np.add.reduceat(heights.T, firsts, axis=1)
        for size in np.unique(self.sizes):
            rows = firsts[self.sizes == size, None] + np.arange(size)
            r = residuals[:, rows]
            if size == 1:  # for which LAPACK would be slow
                leverages, squares = np.einsum("nkr,nkr->nr", whitened, whitened)[:, rows], r**2
            else:
                leverages, axes = np.linalg.eigh(np.nan_to_num((part := whitened.mT[:, rows]) @ part.mT))
                squares = (r[..., None, :] @ axes)[..., 0, :] ** 2
            terms[:, self.sizes == size] += np.sum(np.log1p(-leverages) - squares * leverages / (1 - leverages), -1) / 2
        return np.where(np.isfinite(modes.log_marginal)[:, None], terms, np.nan)
