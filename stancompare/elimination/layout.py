"""Order the effects for elimination, and plan how the entries of their precision matrix are summed.

The effects of one grouping fall into small blocks that do not meet one another. All the other effects form the corner.

    [ blocks  cross  ]
    [ cross'  corner ]
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.elimination.design import Design
from stancompare.symbolic.views import join

LARGEST_BLOCK, LARGEST_CORNER = 128, 5000
"""Both are factored as dense matrices."""
MOST_PRODUCTS = 20_000_000
"""The most products of two entries of one row that a plan may list, which takes about 1 GiB."""
SPARSE, SPARSE_CALL = 200, 1e7
"""A multiplication outside BLAS takes as long as so many inside it, and setting up a sparse product as this many."""
BLAS = 100
"""So many multiplications inside BLAS take as long as one that `evidence.work` counts."""
FIRST_TRIES = 4
"""So many of the largest groupings are each tried as the first to be eliminated."""


@dataclass(frozen=True)
class Order:
    blocks: Array
    """The block of each effect, or -1 for the corner."""
    size: int
    """Smaller blocks are padded to this."""
    is_sparse: bool
    """Whether most of the cross is 0."""
    multiplications: float


def best_order(meets: "scipy.sparse.csr_array", sorts: Array) -> Order:
    """Move whole sorts of effects out of the corner, the most numerous first, as long as that saves work."""
    counts = np.bincount(sorts)
    by_count, orders = np.argsort(-counts, kind="stable"), [_order(meets, np.zeros(len(sorts), bool))]
    for first in by_count[np.unique(-counts[by_count], return_index=True)[1][:FIRST_TRIES]]:
        order = orders[0]
        for sort in (first, *by_count[by_count != first]):
            wider = _order(meets, (order.blocks >= 0) | (sorts == sort))
            order = min(order, wider, key=lambda each: each.multiplications)
        orders.append(order)
    return min(orders, key=lambda each: each.multiplications)


def _order(meets: "scipy.sparse.csr_array", chosen: Array) -> Order:
    blocks, corner = np.full(len(chosen), -1), int(np.sum(~chosen))
    if not chosen.any():
        return Order(blocks, 1, False, corner**3 / 3)
    count, blocks[chosen] = scipy.sparse.csgraph.connected_components(meets[chosen][:, chosen], directed=False)
    size, (rows, columns) = int(np.bincount(blocks[chosen]).max()), meets[chosen][:, ~chosen].nonzero()
    touched = np.bincount(np.unique(blocks[chosen][rows] * corner + columns) // max(corner, 1)).astype(float)
    dense, sparse = float(count * size * corner**2), SPARSE * size * touched @ touched + SPARSE_CALL
    of_blocks = SPARSE / 10 * count * size**3 if size <= LARGEST_BLOCK else np.inf
    return Order(blocks, size, sparse < dense, of_blocks + min(dense, sparse) + corner**3 / 3)


class Unfit(Exception):
    """The design is too large, or is no mixed model."""


class Layout:
    def __init__(self, design: Design) -> None:
        self.design, matrix = design, design.matrix
        coordinates, effects = np.unique(design.effects, return_inverse=True)
        if not len(coordinates):
            raise Unfit("there are no effects")
        owners = scipy.sparse.csr_array((np.ones(len(effects)), (np.arange(len(effects)), effects)))
        held = abs(matrix) @ owners
        of_prior = held[design.units < 0]
        if np.bincount(scipy.sparse.csgraph.connected_components(of_prior.T @ of_prior)[1]).max() > LARGEST_BLOCK:
            raise Unfit("the prior links many effects, as in a time series")
        if np.sum(np.diff(matrix.indptr).astype(float) ** 2) > 2 * MOST_PRODUCTS:
            raise Unfit("the rows are too many or too wide")
        # Effects of one variable with the same multipliers are of one sort, such as the subjects' slopes.
        tags = np.random.default_rng(0).integers(2**40, size=design.kinds.max() + 1)[design.kinds]
        sorts = np.unique(np.bincount(effects, tags) + design.variables[coordinates], return_inverse=True)[1]
        self.order = order = best_order((held.T @ held).tocsr(), sorts)
        self.count, self.size, self.corner = int(order.blocks.max()) + 1, order.size, int(np.sum(order.blocks < 0))
        if self.corner > LARGEST_CORNER:
            raise Unfit("too many effects are crossed with the largest grouping")
        by_block = np.argsort(np.where(order.blocks < 0, self.count, order.blocks), kind="stable")
        self.rest, self.hubs = coordinates[by_block], np.setdiff1d(np.arange(len(design.variables)), coordinates)
        blocks = order.blocks[by_block][: len(by_block) - self.corner]
        self.places = blocks * self.size + np.arange(len(blocks)) - np.searchsorted(blocks, blocks)
        """Where each effect of a block stands among the padded ones."""
        self.unpadded = np.r_[self.places, self.padded + np.arange(self.corner)]
        self.of_columns = self.unpadded[np.argsort(by_block)[effects]]
        """Where each of the `rest`, and the effect of each column of the design, stands in the padded matrix."""
        self._plan(self.of_columns)

    @property
    def padded(self) -> int:
        return self.count * self.size

    def _plan(self, places: Array) -> None:
        """List the entries on and above the diagonal, and the products of two columns that add up to each."""
        design, normal, padded = self.design, self.design.normal_rows, self.padded
        rows = design.matrix[:normal]
        fixed = (rows.T @ (rows * design.weights[:normal, None])).tocoo()
        others = design.matrix[normal:].tocoo()
        left, right = join([others.row], [others.row])
        is_upper = places[others.col[left]] <= places[others.col[right]]
        left, right, of_fixed = left[is_upper], right[is_upper], places[fixed.row] <= places[fixed.col]
        pairs, pair_of = np.unique(
            others.col[left].astype(np.int64) * len(places) + others.col[right], return_inverse=True
        )
        values = others.data[left] * others.data[right] * design.weights[normal + others.row[left]]
        self._by_curvature = scipy.sparse.csr_array(
            (values, (pair_of, others.row[left])), (len(pairs), others.shape[0])
        )
        first, second = np.hstack([[fixed.row[of_fixed], fixed.col[of_fixed]], np.divmod(pairs, len(places))])
        width, kinds, cut = padded + self.corner, design.kinds.max() + 1, of_fixed.sum()
        entries, entry_of = np.unique(places[first] * width + places[second], return_inverse=True)
        products, product_of = np.unique(design.kinds[first] * kinds + design.kinds[second], return_inverse=True)
        self._factors, self._product_of = np.divmod(products, kinds), product_of[cut:]
        shape = len(entries), len(products)
        self._fixed = scipy.sparse.csr_array((fixed.data[of_fixed], (entry_of[:cut], product_of[:cut])), shape)
        at = entry_of[cut:], np.arange(len(pairs))
        self._sums = scipy.sparse.csr_array((np.ones(len(pairs)), at), (len(entries), len(pairs)))
        self.rows, self.columns = np.divmod(entries, width)

    def entries(self, multipliers: Array, curvatures: Array) -> Array:
        """Return the entries (entry, n), given the curvatures (row, n) of the rows that are not normal."""
        products = multipliers[self._factors[0]] * multipliers[self._factors[1]]
        total = self._fixed @ products
        if len(curvatures):
            total += self._sums @ ((self._by_curvature @ curvatures) * products[self._product_of])
        return total

    @property
    def arithmetic(self) -> float:
        """Return the work of one factor, counted in NumPy's plain multiplications."""
        summing = self._fixed.nnz + self._by_curvature.nnz + self._sums.nnz
        return float(self.order.multiplications / BLAS + summing / 4 + self.factor_size / 2)

    @property
    def factor_size(self) -> int:
        cross = len(self.touches[0]) * self.size if self.order.is_sparse else self.padded * self.corner
        return self.padded * self.size + cross + self.corner**2

    @property
    def numbers(self) -> int:
        """Return how many numbers are held for each value of the hubs."""
        return int(self.factor_size + self._sums.nnz + self._by_curvature.shape[1])

    @cached_property
    def parts(self) -> tuple[Array, Array, Array]:
        """Return the numbers of the entries in the blocks, in the cross and in the corner."""
        in_corner, in_blocks = self.rows >= self.padded, self.columns < self.padded
        return np.flatnonzero(in_blocks), np.flatnonzero(~in_blocks & ~in_corner), np.flatnonzero(in_corner)

    @cached_property
    def touches(self) -> tuple[Array, Array, Array]:
        """List each block with each column of the cross that it has. Also return the pair of each entry there."""
        rows, columns = self.rows[self.parts[1]], self.columns[self.parts[1]] - self.padded
        pairs, pair_of = np.unique(rows // self.size * self.corner + columns, return_inverse=True)
        blocks, columns = np.divmod(pairs, max(self.corner, 1))
        return blocks, columns, pair_of
