"""Handle many elements of a traced value at once, and follow them back to the elements they were copied from.

A view holds one row for each element of interest, with the loops' counters and the indices as integer arrays. All
work is done on those arrays, so the steps that Python takes follow the program's length and not the data's.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.language import syntax as s
from stancompare.symbolic.canonical import Unknown, appended_length, indexed_sizes, sizes
from stancompare.symbolic.graph import Guard, Local, Loop, Scope, Update, Variable, free_loops, reads, selectors, varies

MOST_ROWS = 30_000_000
MOST_STEPS = 2_000_000
MOST_RECALLED = 20_000
"""The most numbers in a result that is kept for reuse."""

Memory = dict[tuple[Any, ...], Array]


@dataclass
class Environment:
    """An environment holds the numbers that variables stand for."""

    evaluate: Callable[[View], Array]
    data: Mapping[str, Array]
    stored: Mapping[str, Array]
    """Transformed data, where the compiled program has been asked."""
    shapes: dict[Variable, tuple[int, ...]] = field(default_factory=dict)
    offsets: dict[Variable, int] = field(default_factory=dict)
    """A cell's id is its variable's offset plus its position."""
    variables: Sequence[Variable] = ()
    boundaries: Array = field(default_factory=lambda: np.zeros(1, np.int64))
    """The offset of each of `variables`, and then the number of all cells."""
    parameters: Mapping[Variable, Array] = field(default_factory=dict)
    """Each (cells, width), for `width` points at once."""
    width: int = 1
    guess: bool = False
    """Whether an opaque value gets arbitrary numbers, which serves to test identities."""
    tried: Variable | None = None
    """Data that are being given other values, so that nothing which reads them may be guessed."""
    spread: bool = False
    """Whether `parameters` holds `width` values of `tried`, and one point of the parameters."""
    steps: list[int] = field(default_factory=lambda: [0])
    densities: list[int] = field(default_factory=lambda: [0])
    """This counts the densities of one value that have been evaluated."""
    further: Callable[[View], Array | None] | None = None
    """This may supply a value that is otherwise unknown."""
    memory: Memory | None = None
    """The values that have been computed in the course of one evaluation."""

    def width_of(self, expr: s.Expr) -> int:
        return self.width if (self.tried in reads(expr) if self.spread else varies(expr)) else 1

    def size(self, variable: Variable) -> int:
        return math.prod(self.shapes[variable])

    @property
    def cell_count(self) -> int:
        return int(self.boundaries[-1])

    def variable_of(self, ids: Array) -> Iterator[tuple[Variable, Array]]:
        """Yield each variable among the ids, with a mask of the ids that belong to it."""
        owners = np.searchsorted(self.boundaries, ids, "right") - 1
        for owner in np.flatnonzero(np.bincount(np.ravel(owners) + 1)[1 : len(self.variables) + 1]):
            yield self.variables[int(owner)], owners == owner

    def at(self, parameters: Mapping[Variable, Array], width: int, *, guess: bool = False) -> Environment:
        return replace(self, parameters=parameters, width=width, guess=guess)

    def view(self, expr: s.Expr) -> View:
        """View a value that stands outside every loop."""
        return View(self, expr, 1)

    def cells(self, variable: Variable, positions: Array, expr: s.Expr | None = None) -> View:
        """View some cells of a variable, or the matching elements of `expr`, such as its bound."""
        expr = expr or variable
        at = np.unravel_index(positions, self.shapes[variable]) if expr.type.rank else ()
        return View(self, expr, len(positions), at[len(at) - expr.type.rank :])


@dataclass(frozen=True)
class View:
    """A view picks `n` elements of an expression, each by its indices and by the counters of the loops around it."""

    env: Environment
    expr: s.Expr
    n: int
    at: tuple[Array, ...] = ()
    """Indices from 0. With fewer than the value has dimensions, each row is a whole slice."""
    counters: Mapping[Loop, Array] = field(default_factory=dict)

    def take(self, rows: Array) -> View:
        counters = {loop: values[rows] for loop, values in self.counters.items()}
        return View(self.env, self.expr, len(rows), tuple(index[rows] for index in self.at), counters)

    def of(self, expr: s.Expr, at: Sequence[Array] = ()) -> View:
        """View another value, in the same passes through the loops."""
        return View(self.env, expr, self.n, tuple(at), self.counters)

    def operand(self, expr: s.Expr) -> View:
        """Return the matching elements of an operand, or the operand itself if it is a scalar."""
        return self.of(expr, self.at[: expr.type.rank])

    def within(self, env: Environment) -> View:
        return View(env, self.expr, self.n, self.at, self.counters)

    def values(self) -> Array:
        """Evaluate the rows: (n, width), or (n, 1) where no parameter enters."""
        return self.env.evaluate(self)

    def compact_values(self) -> Array:
        """Do as `values`, but give one row for all where they are the same element, as a scalar operand's are."""
        return (self if self.at or self.n < 2 or free_loops(self.expr) else self.take(np.zeros(1, int))).values()

    def constants(self) -> Array:
        """Evaluate a value that no parameter enters: (n,)."""
        return self.within(self.env.at({}, 1)).values()[:, 0]

    def integers(self, expr: s.Expr, at: Sequence[Array] = ()) -> Array:
        if isinstance(expr, s.Literal) and expr.type == s.INT:  # as most indices and sizes are
            return np.full(self.n, int(expr.text))
        values = self.of(expr, at).constants()
        if not np.isfinite(values).all():
            raise Unknown("an index or a size that is not a finite number")
        return values.astype(np.int64)

    def elements(self, dims: Sequence[s.Expr] | None = None) -> tuple[Array, View]:
        """Expand each row's slice into its elements. Return the row that each came from, and their view."""
        parent, view = np.arange(self.n), self
        if len(self.at) < self.expr.type.rank:
            for dim in (sizes(self.expr) if dims is None else dims)[len(self.at) :]:
                rows, position = spread(view.integers(dim))
                view = view.take(rows)
                parent, view = parent[rows], replace(view, at=(*view.at, position))
        return parent, view

    def enter(self, scope: Scope) -> tuple[Array, View]:
        """Expand each row into its passes through a scope. Return the row that each came from, and their view."""
        parent, view = np.arange(self.n), self
        for frame in scope:
            if isinstance(frame, Guard):
                rows = np.flatnonzero((view.of(frame.condition).constants() != 0) == frame.holds)
                view = view.take(rows)
            else:
                first = view.integers(frame.first)
                rows, position = spread(view.integers(frame.last) - first + 1)
                view = view.take(rows)
                view = replace(view, counters={**view.counters, frame: first[rows] + position})
            parent = parent[rows]
        return parent, view

    def recalled(self, memory: Memory, compute: Callable[[View], Array]) -> Array:
        """Compute something once for equal views, since many paths through the graph may lead to one value."""
        if self.n * self.env.width > MOST_RECALLED:
            return compute(self)
        loops = free_loops(self.expr)
        counters = tuple((loop, values.tobytes()) for loop, values in self.counters.items() if loop in loops)
        key: tuple[Any, ...] = self.expr, self.n, counters, bool(self.env.parameters), self.env.width, self.env.guess
        key += tuple(index.tobytes() for index in self.at)
        if key not in memory:
            memory[key] = compute(self)
        return memory[key]

    def distinct(self, loops: frozenset[Loop] | None = None, *, at: bool = True) -> tuple[View, Array]:
        """Keep one row for each setting of the indices and loops that matter, and say which one each row equals."""
        loops = free_loops(self.expr) if loops is None else loops
        columns = [values for loop, values in self.counters.items() if loop in loops] + list(self.at if at else ())
        _, first, inverse = np.unique(keys(columns, self.n), return_index=True, return_inverse=True)
        return self.take(first), inverse


Cases = list[tuple[Array, View]]


def spread(counts: Array) -> tuple[Array, Array]:
    """Repeat each row's number `count` times, and count 0, 1, ... within each row."""
    counts = np.maximum(counts, 0)
    if counts.sum() > MOST_ROWS:
        raise Unknown(f"a term with over {MOST_ROWS:,} elements")
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]


def keys(columns: Sequence[Array], n: int) -> Array:
    """Return one integer for each row, equal where all the columns are."""
    key = np.zeros(n, np.int64)
    for column in columns if n else ():
        low, span = column.min(), int(column.max() - column.min()) + 1
        if (int(key.max()) + 1) * span >= 2**62:
            key = np.unique(key, return_inverse=True)[1]
        key = key * span + (column - low)
    return key


def join(left: Sequence[Array], right: Sequence[Array]) -> tuple[Array, Array]:
    """Return every pair of rows whose columns agree, in the order of the left rows and then of the right."""
    n = len(left[0])
    both = keys([np.concatenate(pair) for pair in zip(left, right, strict=True)], n + len(right[0]))
    order = np.argsort(both[n:], kind="stable")
    first, last = (np.searchsorted(both[n:][order], both[:n], side) for side in ("left", "right"))
    rows, position = spread(last - first)
    return rows, order[first[rows] + position]


def cases(view: View, stop: Callable[[s.Expr], Any] = lambda _: False) -> Cases:
    """Follow each element back through indexing, copying and assignment, to where it was computed or given."""
    origins = []
    pending = [(np.arange(view.n), view)]
    while pending:
        rows, view = pending.pop()
        if view.n:
            try:
                earlier = None if stop(view.expr) else step(view)
            except Unknown as unknown:
                unknown.stored |= not varies(view.expr)
                raise
            if earlier is None:
                origins.append((rows, view))
            pending += [(rows[part], source) for part, source in reversed(earlier or ())]
    return origins


def step(view: View) -> Cases | None:
    """Take one step of `cases`, or return None where the element is not a copy."""
    view.env.steps[0] += 1
    if view.env.steps[0] > MOST_STEPS:
        raise Unknown(f"a calculation of over {MOST_STEPS:,} steps")
    expr, everything = view.expr, np.arange(view.n)
    match expr:
        case Local():
            return [(everything, view.of(expr.value, view.at))]
        case s.Index():
            return [(everything, view.of(expr.base, _positions(view, expr.indices)))]
        case Update() if followable(expr) and not expr.write.adds:
            rows, written = writes(view, expr)
            last = np.flatnonzero(np.diff(rows, append=view.n))
            missed = np.setdiff1d(everything, rows[last], assume_unique=True)
            return [(rows[last], written.take(last)), (missed, view.take(missed).of(expr.base, view.take(missed).at))]
        case s.Call(user=False):
            return _rearranged(view, expr)
    return None


def followable(update: Update) -> bool:
    return update.ordered and not any(map(varies, selectors(update)))


def writes(view: View, update: Update) -> tuple[Array, View]:
    """Find each write of an update to one of the view's elements. Return the view's row and the value written."""
    write = update.write
    loops = frozenset().union(*map(free_loops, (*selectors(update), *update.dims))) - frozenset(write.scope)
    outer, group = view.distinct(loops, at=False)
    dims = indexed_sizes(update.dims, write.indices)
    owner, passes = outer.of(s.Expr(s.Type("real", len(dims)))).enter(write.scope)
    within, parts = passes.elements(dims)
    rows, hits = join([group, *view.at], [owner[within], *_positions(parts, write.indices)])
    parts = parts.take(hits)
    written_in = {loop: parts.counters[loop] for loop in write.scope if isinstance(loop, Loop)}
    counters = {**view.take(rows).counters, **written_in}
    return rows, View(view.env, write.value, len(rows), parts.at[: write.value.type.rank], counters)


def _positions(view: View, indices: tuple[s.Expr | s.Span, ...]) -> list[Array]:
    """Find where the view's elements of an indexed value stand in the value itself."""
    remaining, positions = list(view.at), []
    for index in indices:
        if isinstance(index, s.Span):
            positions.append(remaining.pop(0) + (view.integers(index.first) - 1 if index.first else 0))
        else:
            positions.append(view.integers(index, [remaining.pop(0)] if index.type.rank else []) - 1)
    return positions + remaining


def _rearranged(view: View, expr: s.Call) -> Cases | None:
    args, at = expr.args, view.at

    def part(chosen: Array, source: s.Expr, positions: Sequence[Array]) -> tuple[Array, View]:
        rows = np.flatnonzero(chosen)
        return rows, view.of(source, positions).take(rows)

    def all_of(source: s.Expr, positions: Sequence[Array]) -> Cases:
        return [(np.arange(view.n), view.of(source, positions))]

    match expr.name:
        case "?:" if not varies(args[0]):
            chosen = view.of(args[0]).constants() != 0
            return [part(chosen, args[1], at), part(~chosen, args[2], at)]
        case "{}" | "[]":
            return [part(at[0] == position, arg, at[1:]) for position, arg in enumerate(args)]
        case "repeat":
            return all_of(args[0], at[len(args) - 1 :])
        case "'":
            return all_of(args[0], at[::-1])
        case "flat":
            return all_of(args[0], np.divmod(at[0], view.integers(sizes(args[0])[1])))
        case "reverse":
            return all_of(args[0], [view.integers(sizes(args[0])[0]) - 1 - at[0], *at[1:]])
        case "diagonal":
            return all_of(args[0], at * 2)
        case "diag_matrix":
            return [part(at[0] == at[1], args[0], at[:1]), part(at[0] != at[1], s.integer(0), ())]
        case "append":
            length = view.integers(appended_length(args[0], expr.type))
            first = at[len(at) - args[0].type.rank :]
            second = [at[0] - length, *at[1:]][len(at) - args[1].type.rank :]
            return [part(at[0] < length, args[0], first), part(at[0] >= length, args[1], second)]
    return None
