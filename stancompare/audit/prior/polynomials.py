"""Recognise values that are linear or quadratic in some parameters, and find their coefficients."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.audit.prior.elimination import Cells
from stancompare.language import syntax as s
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.dependence import ids, latest
from stancompare.symbolic.graph import Carried, Local, Unset, Update, Variable, reads, selectors, sources, varies
from stancompare.symbolic.views import Environment, View

MOST_CELLS = 3000
NO_POLYNOMIAL = 3
_ADDING = {"+", "-", "neg", "sum", "cumulative_sum", "{}", "[]", "'", "flat", "reverse", "append", "?:", "diagonal"}


def degrees(expr: s.Expr, variables: frozenset[Variable]) -> frozenset[int]:
    """Return the degrees of a value's monomials in these variables. `NO_POLYNOMIAL` stands for anything above 2."""

    def product(first: s.Expr, second: s.Expr) -> set[int]:
        return {min(a + b, NO_POLYNOMIAL) for a in of(first) for b in of(second)}

    @cache
    def of(node: s.Expr) -> set[int]:
        if isinstance(node, Unset) or (isinstance(node, s.Literal) and node.type.plain and float(node.text) == 0):
            return set()
        if isinstance(node, Carried) or any(map(varies, selectors(node))):
            return {0} if reads(node).isdisjoint(variables) else {NO_POLYNOMIAL}
        match node:
            case Local() | s.Index() | Update():
                return set().union(*map(of, sources(node)))
            case s.Call(user=False) if node.name in _ADDING:
                return set().union(*map(of, sources(node)))
            case s.Call(user=False, name="repeat" | "./") if not any(reads(arg) & variables for arg in node.args[1:]):
                return of(node.args[0])
            case s.Call(user=False, name=".*" | "*" | "square"):
                return product(node.args[0], node.args[-1])
        return {1} if node in variables else {0} if reads(node).isdisjoint(variables) else {NO_POLYNOMIAL}

    return frozenset(of(expr))


def is_linear(expr: s.Expr, variables: frozenset[Variable]) -> bool:
    return degrees(expr, variables) <= {0, 1}


def cell_span(view: View, variables: frozenset[Variable]) -> tuple[Array, Array]:
    """Return the lowest and the highest id among the cells of these variables, for each row that reads any."""
    highest = latest(view, ids(view.env, variables))
    lowest = view.env.cell_count - latest(view, ids(view.env, variables, backwards=True))
    return lowest[highest >= 0].astype(np.int64), highest[highest >= 0].astype(np.int64)


def joins_cells(view: View, variables: frozenset[Variable]) -> bool:
    """Tell whether some row reads several cells of these variables."""
    return not np.array_equal(*cell_span(view, variables))


def is_linear_space(variable: Variable) -> bool:
    """Tell whether a parameter ranges over a linear space, or over the part of one that is in order."""
    declared = variable.declared
    vector = variable.type.base == "vector" and declared.constraint in ("ordered", "positive_ordered", "sum_to_zero")
    unbounded = not (declared.lower or declared.upper)
    return variable.parameter and variable.type.plain and unbounded and (vector or not declared.constraint)


@dataclass(frozen=True)
class Coordinates:
    """These are the free coordinates of some cells. The basis is orthonormal, as Stan's is for a sum of zero."""

    cells: Cells
    basis: Array
    """(cells, coordinates)."""

    @classmethod
    def of(cls, cells: Cells) -> "Coordinates":
        if len(cells.ids) > MOST_CELLS:
            raise Unknown(f"a joint prior on over {MOST_CELLS:,} values")
        blocks = []
        for variable in cells.in_order:
            size, sums_to_zero = cells.env.size(variable), variable.declared.constraint == "sum_to_zero"
            length = cells.env.shapes[variable][-1] if sums_to_zero else 1
            blocks.append(np.kron(np.eye(size // length), scipy.linalg.helmert(length).T if sums_to_zero else 1))
        return cls(cells, scipy.linalg.block_diag(*blocks))

    def at(self, values: Array, parents: dict[Variable, Array]) -> Environment:
        """Give the cells these values (cells, points), and the other parameters theirs (cells, 1 or points)."""
        env, variables, width = self.cells.env, self.cells.in_order, values.shape[1]
        split = np.split(values, np.cumsum([env.size(variable) for variable in variables])[:-1])
        fixed = {parent: np.broadcast_to(point, (len(point), width)) for parent, point in parents.items()}
        return env.at(fixed | dict(zip(variables, split, strict=True)), width)

    def origin(self, parents: dict[Variable, Array], width: int = 1) -> Environment:
        return self.at(np.zeros((len(self.basis), width)), parents)

    def coefficients(self, view: View, parents: dict[Variable, Array]) -> Array:
        """Return the slopes of a linear value, and then its intercept: (rows, coordinates + 1)."""
        intercept = view.within(self.origin(parents)).values()
        # A few directions at a time, since a matrix product takes memory for every entry and direction.
        batches = np.array_split(self.basis, self.basis.shape[1] // 128 + 1, axis=1)
        slopes = [
            np.broadcast_to(view.within(self.at(batch, parents)).values() - intercept, (view.n, batch.shape[1]))
            for batch in batches
        ]
        return np.hstack([*slopes, intercept])
