"""Find which cells each element of a value depends on, without evaluating it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.language import syntax as s
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.evaluate import earlier_passes, positions, products, totals
from stancompare.symbolic.functions import elementwise
from stancompare.symbolic.graph import (
    Carried,
    Counter,
    Guard,
    Loop,
    Update,
    Variable,
    Write,
    reads,
    selectors,
    sources,
    varies,
    walk,
)
from stancompare.symbolic.views import Environment, Memory, View, cases, followable, spread, writes

NONE = -1.0
Ranks = Mapping[Variable, Array]
"""A number of at least 0 for each cell of interest, and `NONE` for the others."""


def latest(view: View, ranks: Ranks) -> Array:
    """Return for each row the highest rank of a cell that it may depend on, or `NONE`. Errors are only upwards."""
    return _Reach(ranks).of(view)


def ids(env: Environment, variables: frozenset[Variable], *, backwards: bool = False) -> Ranks:
    end = env.cell_count
    forwards = {variable: env.offsets[variable] + np.arange(env.size(variable), dtype=float) for variable in variables}
    return {variable: end - cell_ids for variable, cell_ids in forwards.items()} if backwards else forwards


def parameters_of(view: View) -> frozenset[Variable]:
    return frozenset(variable for variable in reads(view.expr) if variable.parameter)


def varying(view: View) -> Array:
    """Say for each row whether a parameter enters."""
    return latest(view, ids(view.env, parameters_of(view))) >= 0


def only_parameter(view: View) -> Array:
    """Return for each row the id of the one parameter cell that enters: -1 for none, -2 for several."""
    env, parameters = view.env, parameters_of(view)
    highest = latest(view, ids(env, parameters))
    lowest = env.cell_count - latest(view, ids(env, parameters, backwards=True))
    return np.where(highest < 0, -1, np.where(highest == lowest, highest, -2)).astype(np.int64)


@dataclass(frozen=True)
class _Reach:
    """This walks back from a view to the cells that it reads. Each method returns the highest rank for each row."""

    ranks: Ranks
    settled: frozenset[Loop] = frozenset()
    """Loops whose carried values the caller accounts for."""
    memory: Memory = field(default_factory=dict)

    def matters(self, expr: s.Expr) -> bool:
        return not self.ranks.keys().isdisjoint(reads(expr))

    def chosen_by_ranked(self, expr: s.Expr) -> bool:
        return any(map(self.matters, selectors(expr)))

    def of(self, view: View) -> Array:
        out = np.full(view.n, NONE)
        if not view.n or not self.matters(view.expr):
            return out
        try:
            if len(view.at) < view.expr.type.rank:
                return self.sliced(view)
            for rows, source in cases(view, self.chosen_by_ranked):
                if self.matters(source.expr):
                    out[rows] = source.recalled(self.memory, self.computed)
        except Unknown:
            ranked = reads(view.expr).intersection(self.ranks)
            out[:] = max(self.ranks[variable].max(initial=NONE) for variable in ranked)
        return out

    def sliced(self, view: View) -> Array:
        few, which = view.distinct()
        try:
            rows, elements = few.elements()
        except Unknown:
            return self.operands(few)[which]
        return _highest(self.of(elements), rows, few.n)[which]

    def operands(self, view: View) -> Array:
        """Rank a value that may depend on every element of its operands."""
        if not isinstance(view.expr, s.Call | s.Index):
            raise Unknown("a value that one pass of a loop hands to the next")
        few, which = view.distinct(at=False)
        parts = [self.of(few.of(part)) for part in sources(view.expr) + selectors(view.expr)]
        return np.max(parts, axis=0)[which]

    def computed(self, view: View) -> Array:
        expr = view.expr
        match expr:
            case Variable():
                return self.ranks[expr][positions(view)]
            case Counter():
                return self.of(view.of(expr.loop.first))
            case Update():
                return np.maximum(self.of(view.of(expr.base, view.at)), self.updated(view, expr))
            case Carried():
                return np.full(view.n, NONE) if expr.loop in self.settled else self.carried(view, expr)
            case s.Call() if elementwise(expr) or expr.name == "?:":
                return np.max([self.of(view.operand(arg)) for arg in expr.args], axis=0)
            case s.Call(name="*", user=False):
                few, which = view.distinct()
                rows, left, right = products(few, expr)
                return _highest(np.maximum(self.of(left), self.of(right)), rows, few.n)[which]
            case s.Call(name="cumulative_sum", user=False):
                rows, position = spread(view.at[0] + 1)
                return _highest(self.of(view.take(rows).of(expr.args[0], [position])), rows, view.n)
        return self.operands(view)

    def updated(self, view: View, update: Update) -> Array:
        # A guard that is itself in question is counted as a source, and its write as made.
        doubtful = [frame for frame in update.write.scope if self.doubtful(frame)]
        scope = tuple(frame for frame in update.write.scope if frame not in doubtful)
        certain = replace(update, write=replace(update.write, scope=scope), ordered=True)
        if not followable(certain) or self.chosen_by_ranked(certain):
            few, which = view.distinct(at=False)
            return self.written(few, update.write)[which]
        rows, values = writes(view, certain)
        conditions = [values.of(frame.condition) for frame in doubtful if isinstance(frame, Guard)]
        return _highest(np.max([self.of(part) for part in (values, *conditions)], axis=0), rows, view.n)

    def doubtful(self, frame: Loop | Guard) -> bool:
        return isinstance(frame, Guard) and (self.matters(frame.condition) or varies(frame.condition))

    def written(self, view: View, write: Write) -> Array:
        """Rank everything that a write reads, in all its passes."""
        rows, inner = view.of(s.integer(0)).enter(tuple(frame for frame in write.scope if not self.doubtful(frame)))
        parts = selectors(Update(s.REAL, (), write.value, write))
        return _highest(np.max([self.of(inner.of(part)) for part in (write.value, *parts)], axis=0), rows, view.n)

    def carried(self, view: View, expr: Carried) -> Array:
        """Rank what the loop started with, and whatever its earlier passes read."""
        related = [node for node in walk([expr]) if isinstance(node, Carried) and node.loop is expr.loop]
        runs, passes, first, current = earlier_passes(view, expr)
        inner = _Reach(self.ranks, self.settled | {expr.loop})
        read = np.max([inner.written(passes, write) for node in related for write in node.writes], axis=0)
        # Lifting each run above the last lets one running maximum serve them all.
        lift = runs * (read.max() + 2)
        so_far = np.maximum.accumulate(read + lift) - lift
        entries = [self.of(view.of(node.entry)) for node in related]
        return np.max([np.where(current > first, so_far[current - 1], NONE), *entries], axis=0)


def _highest(values: Array, rows: Array, n: int) -> Array:
    return totals(values, rows, n, np.maximum, NONE)
