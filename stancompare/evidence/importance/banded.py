"""Factor many precision matrices at once, using the sparsity that they share.

In a hierarchical model a few coordinates, the border, meet all the others. The rest meet only their neighbours, and
can be ordered into a narrow band. A Hessian then costs a few gradients however many effects there are (Curtis, Powell
and Reid 1974), and the bands of all the matrices, laid end to end, are factored by one call of LAPACK.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from stancompare.arrays import Array


@dataclass(frozen=True)
class Layout:
    order: Array
    """The coordinates of the band, and then those of the border."""
    banded: int
    """How many are in the band."""
    width: int
    """How many places from the diagonal the band reaches."""

    @property
    def colours(self) -> int:
        """Return how many gradients give the band. Coordinates this far apart have no neighbour in common."""
        return min(self.banded, 2 * self.width + 1)

    @property
    def gradients(self) -> int:
        return self.colours + len(self.order) - self.banded


def layout_of(meets: Array) -> Layout:
    """Choose the border that needs the fewest gradients, given which entries (k, k) of the Hessian are not 0."""
    degrees = meets.sum(axis=1)
    rising = np.argsort(degrees, kind="stable")
    gaps = np.diff(np.log(degrees[rising] + 1.0))
    layouts = [Layout(rising, 0, 0)]
    for banded in [len(rising), *(1 + np.argsort(-gaps)[: min(6, np.sum(gaps > 0))])] if len(rising) > 4 else []:
        inner = rising[:banded]
        inner = inner[sparse.csgraph.reverse_cuthill_mckee(sparse.csr_array(meets[np.ix_(inner, inner)]), True)]
        rows, columns = np.nonzero(meets[np.ix_(inner, inner)])
        layouts.append(Layout(np.r_[inner, rising[banded:]], int(banded), int(np.max(rows - columns, initial=0))))
    return min(layouts, key=lambda layout: layout.gradients)


@dataclass(frozen=True)
class Roots:
    """These are the Cholesky factors L of n precision matrices, whose coordinates are in a layout's order."""

    band: Array
    """(n, banded, width + 1): each column of the band's factor, from its diagonal down."""
    link: Array
    """(n, banded, border): the border's rows of L, transposed."""
    corner: Array
    """(n, border, border): the inverse of the factor's last block."""
    diagonal: Array
    """(n, k): the diagonal of each precision matrix."""

    @property
    def pivots(self) -> Array:
        """Return the diagonal (n, k) of L."""
        return np.hstack([self.band[..., 0], 1 / np.abs(np.diagonal(self.corner, 0, 1, 2))])

    @property
    def log_determinant(self) -> Array:
        return np.log(self.pivots).sum(axis=1)

    def whiten(self, gradients: Array) -> Array:
        """Multiply gradients (n, k, columns) by the inverse of L."""
        inner = _solve(self.band, gradients[:, : self.band.shape[1]], "N")
        return np.hstack([inner, self.corner @ (gradients[:, self.band.shape[1] :] - self.link.mT @ inner)])

    def spread(self, normals: Array) -> Array:
        """Multiply (n, k, columns) by the inverse of L', which gives standard normals the inverse precision."""
        outer = self.corner.mT @ normals[:, self.band.shape[1] :]
        return np.hstack([_solve(self.band, normals[:, : self.band.shape[1]] - self.link @ outer, "T"), outer])

    def put(self, rows: Array, others: "Roots") -> None:
        for name, values in vars(self).items():
            values[rows] = getattr(others, name)


def factored(layout: Layout, fall: Callable[[Array], Array], steps: Array) -> Roots:
    """Factor minus the Hessians. `fall` maps a move (n, k) to how far it lowers the gradients (n, k).

    A matrix that is not positive definite is made so, which still gives a step uphill and a proper distribution.
    """
    (n, size), banded, position = steps.shape, layout.banded, np.arange(steps.shape[1])
    band, border = np.zeros((n, banded, layout.width + 1)), np.empty((n, size, size - banded))
    for colour in range(layout.colours):
        moved = position[colour : banded : layout.colours]
        change = fall(np.where(np.isin(position, moved), steps, 0))
        for below in range(layout.width + 1):
            columns = moved[moved + below < banded]
            band[:, columns, below] = change[:, columns + below] / steps[:, columns]
    for column in position[banded:]:
        border[..., column - banded] = fall(np.where(position == column, steps, 0)) / steps[:, [column]]
    band, border = (np.where(np.abs(part) < 1e150, part, 0) for part in (band, border))
    diagonal = np.abs(np.hstack([band[..., 0], np.diagonal(border[:, banded:], 0, 1, 2)]))
    band = _band_root(band)
    link = _solve(band, border[:, :banded], "N")
    return Roots(band, link, _inverse_root(border[:, banded:] - link.mT @ link), diagonal)


def _band_root(band: Array) -> Array:
    root, first = np.empty_like(band), 0
    while first < len(band) and band.size:
        part = band[first : first + 64]
        factor, failed_at = lapack.dpbtrf(part.reshape(-1, band.shape[2]).T, lower=1)
        done = (failed_at - 1) // band.shape[1] if failed_at else len(part)
        root[first : first + done] = factor.T.reshape(part.shape)[:done]
        first += done
        if failed_at:
            # A diagonal that outweighs the rest of its row and column makes a matrix positive definite.
            sizes = np.abs(band[first])
            beside = sizes[:, 1:].sum(axis=1) + sum(np.roll(sizes[:, at], at) for at in range(1, sizes.shape[1]))
            band[first, :, 0] = 1.01 * np.maximum(sizes[:, 0], beside) + 1e-100
    return root


def _solve(band: Array, right: Array, transposed: str) -> Array:
    if band.shape[2] == 1 or not right.size:
        return right / band[..., :1]
    # A value that is not finite would spread to the next matrix along the band.
    columns = np.where(np.abs(right) < 1e150, right, 0).reshape(-1, right.shape[2])
    return lapack.dtbtrs(band.reshape(-1, band.shape[2]).T, columns, uplo="L", trans=transposed)[0].reshape(right.shape)


def _inverse_root(matrices: Array) -> Array:
    scale = np.sqrt(np.abs(np.diagonal(matrices, 0, 1, 2)) + 1e-100)[:, None]
    unit = np.clip(np.nan_to_num((matrices + matrices.mT) / 2 / scale / scale.mT), -1e3, 1e3)
    try:
        root = np.linalg.cholesky(unit)
    except np.linalg.LinAlgError:
        sizes, directions = np.linalg.eigh(unit)
        root = np.linalg.cholesky(directions * np.maximum(np.abs(sizes), 1e-9)[:, None] @ directions.mT)
    return np.tril(np.linalg.inv(root)) / scale
