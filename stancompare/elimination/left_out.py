"""Predict left-out observations of a mixed model from the others, without a second fit.

Given the hubs, let a unit's rows have at the effects' mode the log likelihood l and the standardised residuals r, and
let V be the conditional covariance of those residuals, which for one row is its leverage. In a normal model,

    log p(unit | the others, hubs) = l + log det(I - V) / 2 - r' V (I - V)^-1 r / 2

In any other, Laplace's approximation gives r and V, and with them a linear map from the posterior towards the one
without the unit. Each draw is moved by that map, and weighed by Stan's density where it lands.
"""

from collections.abc import Iterator

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.elimination.factors import BlockFactors
from stancompare.elimination.given import NUDGE, ByElimination
from stancompare.elimination.layout import Layout
from stancompare.evidence.importance.conditional import BLOCK

LEAST_CURVATURE, LEAST_SPARE = 1e-9, 0.01
"""These keep a map finite where a row's density is flat, or where a unit alone tells of an effect."""
WIDENING = 0.75
"""Laplace's approximation widens by the power 1/2 of 1 - V. More keeps the weights' tail light where there is skew."""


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
        self.firsts, self.width = np.cumsum(self.sizes) - self.sizes, layout.size + layout.corner
        # A row's slopes are held as those in its one block, and then those in the corner.
        part, self.blocks = design.matrix[self.rows].tocoo(), np.zeros(len(rows), int)
        places = layout.of_columns[part.col]
        in_block = places < layout.padded
        self.blocks[part.row[in_block]] = places[in_block] // layout.size
        places = np.where(in_block, places % layout.size, layout.size + places - layout.padded)
        self._places, place_of = np.unique(part.row.astype(np.int64) * self.width + places, return_inverse=True)
        at, shape = (place_of, design.kinds[part.col]), (len(self._places), design.kinds.max() + 1)
        self._slopes = scipy.sparse.csr_array((part.data, at), shape)

    @property
    def multiplications(self) -> float:
        """Return the work for each value of the hubs."""
        sizes = self.sizes.astype(float)
        of_units = self.width * sizes @ sizes + 10 * np.sum(sizes**3)
        return float(self.layout.order.multiplications + len(self.rows) * self.width**2 + of_units)

    def terms(self, given: ByElimination, points: Array) -> Array:
        """Return for each draw and unit a log density whose harmonic mean is the unit's term. It is NaN on failure."""
        numbers = given.numbers + len(self.rows) * (self.width + self.sizes.max())
        numbers += 0 if given.is_exact else 4 * len(self.units) * (given.dimension + len(given.design.units))
        blocks = np.array_split(points, min(len(points), 1 + len(points) * numbers // (2 * BLOCK)))
        return np.vstack([self._terms(given, block) for block in blocks])

    def _terms(self, given: ByElimination, points: Array) -> Array:
        design, multipliers = given.design, given.design.multipliers(points)
        # A map must depend on the hubs alone, so the search for the mode does not start from the draw.
        modes, factors = given.modes_to_draw_at(points[:, given.hubs])
        moves = given.moves(factors) * (1 if given.is_exact else NUDGE)
        heights, slopes, curvatures = design.derivatives(modes.points, moves, multipliers, self.rows)
        roots = np.sqrt(design.weights[self.rows] if given.is_exact else np.maximum(curvatures.T, LEAST_CURVATURE))
        forms = np.zeros((len(points), len(self.rows) * self.width))
        forms[:, self._places] = (self._slopes @ multipliers[: self._slopes.shape[1]]).T
        forms = forms.reshape(len(points), -1, self.width) * roots[..., None]
        residuals = slopes.T / roots
        if not given.is_exact:
            departures = design.changes(multipliers, points - modes.points)[self.rows].T * roots
        terms, pushes = np.add.reduceat(heights.T, self.firsts, axis=1), np.zeros(residuals.shape)
        for units, rows, leverages, axes in self._spectra(*factors.whiten_rows(forms, self.blocks)):
            r, spare = np.einsum("nur,nura->nua", residuals[:, rows], axes), 1 - leverages
            if given.is_exact:
                terms[:, units] += np.sum(np.log(spare) - r**2 * leverages / spare, axis=-1) / 2
            else:
                spare = np.clip(spare, LEAST_SPARE, 1 - LEAST_CURVATURE)
                widening = (spare**-WIDENING - 1) / (1 - spare)
                along = np.einsum("nur,nura->nua", departures[:, rows], axes) * widening - r / spare
                pushes[:, rows] = np.einsum("nura,nua->nur", axes, along)
                terms[:, units] = -np.log1p(leverages * widening).sum(axis=-1)
        if not given.is_exact:
            terms -= self._gains(given, points, self._moves(factors, forms * pushes[..., None]))
        return np.where(np.isfinite(modes.log_marginal)[:, None], terms, np.nan)

    def _spectra(self, own: Array, shared: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Yield the units of each size, their rows, and the eigenvalues and eigenvectors of their V."""
        for size in np.unique(self.sizes):
            rows = self.firsts[units := self.sizes == size, None] + np.arange(size)
            if size == 1:  # for which LAPACK would be slow
                leverages = (np.einsum("nri,nri->nr", own, own) + np.vecdot(shared, shared))[:, rows]
                yield units, rows, leverages, np.ones((*leverages.shape, 1))
            else:
                alike = self.blocks[rows][..., None] == self.blocks[rows][:, None]
                covariances = alike * (own[:, rows] @ own[:, rows].mT) + shared[:, rows] @ shared[:, rows].mT
                yield units, rows, *np.linalg.eigh(np.nan_to_num(covariances))

    def _moves(self, factors: BlockFactors, pushes: Array) -> Array:
        """Add up each unit's pushes (n, row, width), and return how far they move the effects: (n, unit, effect)."""
        layout, width = self.layout, self.layout.padded + self.layout.corner
        rows, places = np.divmod(self._places, self.width)
        places = np.where(places < layout.size, self.blocks[rows] * layout.size, layout.padded - layout.size) + places
        at = np.repeat(np.arange(len(self.units)), self.sizes)[rows] * width + places, self._places
        sums = scipy.sparse.csr_array((np.ones(len(rows)), at), (len(self.units) * width, pushes[0].size))
        forces = (sums @ pushes.reshape(len(pushes), -1).T).reshape(len(self.units), width, -1).T
        return np.nan_to_num(factors.spread(factors.whiten(forces[:, layout.unpadded])).mT)

    def _gains(self, given: ByElimination, points: Array, moves: Array) -> Array:
        """Return the log density without each unit at the moved draws, less the whole one at the draws: (n, unit)."""
        moved = np.repeat(points[:, None], len(self.units), axis=1)
        moved[..., given.rest] += moves
        heights = given.target.log_density(np.concatenate(moved)).reshape(moved.shape[:2])
        terms = given.design.log_likelihood(np.concatenate(moved)).reshape(*moved.shape[:2], -1)
        theirs = terms[:, np.repeat(np.arange(len(self.units)), self.sizes), given.design.units[self.rows]]
        return heights - np.add.reduceat(theirs, self.firsts, axis=1) - given.target.log_density(points)[:, None]
