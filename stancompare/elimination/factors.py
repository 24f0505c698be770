"""Factor the effects' precision matrices for many values of the hubs: first the blocks, and then what is left.

[ A   B ]          [ R   0 ]
[ B'  C ]  = L L', [ T'  S ] = L,   with  A = R R',  T = R^-1 B,  C - T'T = S S'
"""

import copy
from typing import Any

import numpy as np
import scipy
from scipy.linalg import lapack

from stancompare.arrays import Array
from stancompare.elimination.layout import Layout

LEAST_PIVOT = 1e-11
"""A pivot that is a smaller share of its diagonal entry is mostly rounding error."""


class BlockFactors:
    """The arguments are those of `Layout.entries`. A matrix that cannot be factored has NaN for its log determinant."""

    def __init__(self, layout: Layout, multipliers: Array, curvatures: Array) -> None:
        self.curvatures, entries = curvatures, layout.entries(multipliers, curvatures)
        self.layout, n, (in_blocks, _, in_corner) = layout, entries.shape[1], layout.parts
        size, padded, rows, columns = layout.size, layout.padded, layout.rows, layout.columns
        diagonal = np.ones((padded + layout.corner, n))
        diagonal[rows[rows == columns]] = entries[rows == columns]
        blocks = np.zeros((size, size, layout.count, n))
        blocks[np.arange(size), np.arange(size)] = 1  # which the padding keeps
        blocks[columns[in_blocks] % size, rows[in_blocks] % size, rows[in_blocks] // size] = entries[in_blocks]
        inverses, pivots = _inverse_roots(blocks)
        self.inverses = np.ascontiguousarray(inverses.transpose(3, 2, 0, 1))
        self.crosses = self._crosses(entries)
        self.roots = np.zeros((n, layout.corner, layout.corner))
        self.roots[:, rows[in_corner] - padded, columns[in_corner] - padded] = entries[in_corner].T
        for root, cross in zip(self.roots if layout.corner else (), self.crosses, strict=False):
            root -= _dense(cross.T @ cross)
            # LAPACK reads the upper triangle of a NumPy matrix as the lower one of its transpose.
            if lapack.dpotrf(root.T, lower=True, clean=False, overwrite_a=True)[1]:
                root[:] = np.nan
        pivots = np.hstack([pivots.T.reshape(n, padded), np.diagonal(self.roots, axis1=1, axis2=2)])
        is_lost = ~np.all(pivots**2 > LEAST_PIVOT * diagonal.T, axis=1)
        self.log_determinant = np.where(is_lost, np.nan, np.log(pivots).sum(axis=1))
        self.diagonal = diagonal[layout.unpadded].T

    def _crosses(self, entries: Array) -> Any:
        layout, n, chosen = self.layout, entries.shape[1], self.layout.parts[1]
        rows, shape = layout.rows[chosen], (layout.padded, layout.corner)
        if not layout.order.is_sparse:
            crosses = np.zeros((n, layout.padded * layout.corner))
            crosses[:, rows * layout.corner + layout.columns[chosen] - layout.padded] = entries[chosen].T
            return (self.inverses @ crosses.reshape(n, layout.count, layout.size, layout.corner)).reshape(n, *shape)
        blocks, columns, pair_of = layout.touches
        values, starts = np.zeros((n, len(blocks), layout.size)), np.searchsorted(blocks, np.arange(layout.count + 1))
        values[:, pair_of, rows % layout.size] = entries[chosen].T
        values = np.einsum("npij,npj->npi", self.inverses[:, blocks], values)
        return [scipy.sparse.bsr_array((each[..., None], columns, starts), shape).tocsr() for each in values]

    def take(self, rows: Array) -> "BlockFactors":
        if len(rows) == len(self.roots):
            return self
        some = copy.copy(self)
        some.inverses, some.roots, some.crosses = (
            self.inverses[rows],
            self.roots[rows],
            [self.crosses[at] for at in rows],
        )
        some.log_determinant, some.diagonal = self.log_determinant[rows], self.diagonal[rows]
        some.curvatures = self.curvatures[:, rows]
        return some

    def whiten(self, gradients: Array) -> Array:
        """Multiply (n, k, columns) by the inverse of L."""
        upper, lower = self._split(gradients)
        upper = self._by_blocks(self.inverses, upper)
        for at in range(len(lower) if self.layout.corner else 0):
            lower[at] = lapack.dtrtrs(self.roots[at].T, lower[at] - self.crosses[at].T @ upper[at], lower=True)[0]
        return np.hstack([upper[:, self.layout.places], lower])

    def whiten_rows(self, slopes: Array, blocks: Array) -> tuple[Array, Array]:
        """Do as `whiten` for rows (n, row, size + corner) that are 0 outside one block each and the corner."""
        layout, size = self.layout, self.layout.size
        own, shared = slopes[..., :size], slopes[..., size:].copy()
        if layout.count:
            own = np.einsum("nrij,nrj->nri", self.inverses[:, blocks], own)
        at = (size * blocks[:, None] + np.arange(size)).ravel(), size * np.arange(len(blocks) + 1)
        for root, cross, upper, lower in zip(
            self.roots if layout.corner else (), self.crosses, own, shared, strict=False
        ):
            if layout.count:
                lower -= _dense(scipy.sparse.csr_array((upper.ravel(), *at), (len(blocks), layout.padded)) @ cross)
            lapack.dtrtrs(root.T, lower.T, lower=True, overwrite_b=True)
        return own, shared

    def spread(self, normals: Array) -> Array:
        """Multiply (n, k, columns) by the inverse of L'."""
        upper, lower = self._split(normals)
        for at in range(len(lower) if self.layout.corner else 0):
            lower[at] = lapack.dtrtrs(self.roots[at].T, lower[at], lower=True, trans=1)[0]
            upper[at] -= self.crosses[at] @ lower[at]
        return np.hstack([self._by_blocks(self.inverses.mT, upper)[:, self.layout.places], lower])

    def _split(self, values: Array) -> tuple[Array, Array]:
        upper, cut = np.zeros((len(values), self.layout.padded, values.shape[2])), len(self.layout.places)
        upper[:, self.layout.places] = values[:, :cut]
        return upper, values[:, cut:].copy()

    def _by_blocks(self, matrices: Array, values: Array) -> Array:
        parts = values.reshape(*matrices.shape[:3], values.shape[2])
        return (matrices * parts if self.layout.size == 1 else matrices @ parts).reshape(values.shape)


def _dense(matrix: Any) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _inverse_roots(matrices: Array) -> tuple[Array, Array]:
    """Overwrite small matrices (size, size, ...), given by their lower triangles. Return R^-1 and the diagonal of R.

    LAPACK would take one at a time, and spend far longer on each call than on the arithmetic.
    """
    size, inverses = len(matrices), np.zeros(matrices.shape)
    pivots = np.empty(matrices.shape[1:])
    for at in range(size):
        pivots[at], inverses[at, at] = np.sqrt(matrices[at, at]), 1
        column = matrices[at + 1 :, at] / pivots[at]
        inverses[at, : at + 1] /= pivots[at]
        matrices[at + 1 :, at + 1 :] -= column[:, None] * column
        inverses[at + 1 :, : at + 1] -= column[:, None] * inverses[at, : at + 1]
    return inverses, pivots
