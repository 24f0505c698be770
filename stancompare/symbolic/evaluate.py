"""Compute the numbers in a view, from literals, data and the values that an environment gives to the parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.language import syntax as s
from stancompare.symbolic.canonical import Unknown, as_matrix, sizes
from stancompare.symbolic.distributions import Argument, Use, log_probability, recognise
from stancompare.symbolic.functions import BINARY, CONSTANTS, CORNERS, INF, STEPS, UNARY, elementwise, reduction
from stancompare.symbolic.graph import (
    Carried,
    Counter,
    Local,
    Update,
    Variable,
    free_loops,
    reads,
    scope_operands,
    varies,
    walk,
)
from stancompare.symbolic.views import MOST_RECALLED, Environment, View, cases, followable, spread, writes

_SERIALS = count(1)
MANY_DRAWS = 16
"""From this width on, a matrix product is worth setting up as a sparse one."""


def new_env(variables: list[Variable], data: Mapping[str, Array], stored: Mapping[str, Array]) -> Environment:
    env = Environment(evaluate, data, stored)
    total = 0
    for variable in variables:
        env.shapes[variable] = tuple(int(env.view(dim).integers(dim)[0]) for dim in variable.declared.sized.dims)
        env.offsets[variable] = total
        total += env.size(variable)
    return replace(env, variables=variables, boundaries=np.array([*env.offsets.values(), total]))


@dataclass(frozen=True)
class Applied:
    """This holds calls of a distribution, with one row for each element of a vectorised call."""

    use: Use
    view: View
    element: Array

    def take(self, rows: Array) -> "Applied":
        return Applied(self.use, self.view.take(rows), self.element[rows])

    def within(self, env: Environment) -> "Applied":
        return replace(self, view=self.view.within(env))

    @property
    def operands(self) -> list[View]:
        pairs = zip(self.use.call.args, self.use.vectorised, strict=True)
        return [self.view.of(arg, [self.element] if vectorised else []) for arg, vectorised in pairs]

    @property
    def variate(self) -> View:
        return self.operands[0]

    @property
    def arguments(self) -> list[View]:
        return self.operands[1:]

    @property
    def limits(self) -> list[View]:
        return [self.view.of(limit) for limit in self.use.limits]

    def law(self) -> Any:
        if self.use.rule.law is None:
            raise Unknown(f"probabilities under `{self.use.family}`")
        return self.use.rule.law(*(argument.values() for argument in self.arguments))

    def window(self) -> tuple[Array, Array]:
        """Return the (low, high] that `T[,]` leaves."""
        low, high = [limit.values() for limit in self.limits] or [np.full((self.view.n, 1), np.nan)] * 2
        return np.where(np.isnan(low), -INF, low - self.use.rule.discrete), np.where(np.isnan(high), INF, high)

    def support(self) -> tuple[Array, Array]:
        def bound(end: float | Argument) -> Array:
            if isinstance(end, Argument):
                return self.arguments[end.position].values()
            return np.full((self.view.n, 1), float(end))

        low, high = self.use.rule.support
        return bound(low), bound(high)

    def log_probability(self, low: Array | float, high: Array | float) -> Array:
        """Return the log probability of (low, high], after any `T[,]`."""
        law, (first, last) = self.law(), self.window()
        kept = log_probability(law, first, last) if self.limits else 0
        return log_probability(law, np.maximum(low, first), np.minimum(high, last)) - kept

    def values(self) -> Array:
        law, x = self.law(), self.variate.values()
        if self.use.function != "density":
            return law.logsf(x) if self.use.function == "lccdf" else law.logcdf(x)
        density = law.logpmf(x) if self.use.rule.discrete else law.logpdf(x)
        if not self.limits:
            return density
        low, high = self.window()
        inside = (x > low if self.use.rule.discrete else x >= low) & (x <= high)
        return np.where(inside, density - log_probability(law, low, high), -INF)


def apply(use: Use, view: View) -> tuple[Array, Applied]:
    """Return the elements of each row's call, and the row that each came from."""
    along = [arg for arg, vectorised in zip(use.call.args, use.vectorised, strict=True) if vectorised]
    rows, element = spread(view.integers(sizes(along[0])[0]) if along else np.ones(view.n, int))
    return rows, Applied(use, view.take(rows), element)


def totals(values: Array, rows: Array, n: int, operation: np.ufunc = np.add, start: float = 0.0) -> Array:
    """Combine the values that share a row."""
    out = np.full((n, *values.shape[1:]), start)
    if len(rows):
        order = np.argsort(rows, kind="stable")
        first = np.flatnonzero(np.diff(rows[order], prepend=-1))
        out[rows[order][first]] = operation.reduceat(values[order], first)
    return out


def evaluate(view: View) -> Array:
    if view.env.memory is None:
        view = view.within(replace(view.env, memory={}))
    env = view.env
    assert env.memory is not None
    out = np.empty((view.n, env.width_of(view.expr)))
    with np.errstate(all="ignore"):
        for rows, source in cases(view, lambda expr: isinstance(expr, Local) and expr.stored):
            try:
                compute = _smoothed if env.guess and _piecewise(source.expr) else _computed
                values = source.recalled(env.memory, compute)
                is_whole = values.size > MOST_RECALLED and (values.shape, values.dtype) == (out.shape, out.dtype)
                if is_whole and np.array_equal(rows, np.arange(view.n)):
                    return values  # which nothing else holds, so it needs no copy
                out[rows] = values
            except Unknown:
                if env.further and (supplied := env.further(source)) is not None:
                    out[rows] = supplied[:, : out.shape[1]]
                    continue
                # A parameter whose values are given fails only at an index that is out of range.
                opaque = varies(source.expr) and source.expr not in env.parameters
                if not (env.guess and opaque) or env.tried in reads(source.expr):
                    raise
                out[rows] = _guessed(source)
    return out


def _computed(view: View) -> Array:
    expr, env = view.expr, view.env
    match expr:
        case s.Literal() if expr.type.plain:
            return np.array([[float(expr.text)]])
        case Counter():
            return view.counters[expr.loop][:, None]
        case Variable(parameter=False) if expr.type.plain and not (env.spread and expr is env.tried):
            return _looked_up(env.data[expr.name], view)
        case Variable() if expr in env.parameters:
            return env.parameters[expr][positions(view)]
        case Local() if expr.declared.name in env.stored:
            return _looked_up(env.stored[expr.declared.name], view)
        case Local():
            try:
                return view.of(expr.value, view.at).values()
            except Unknown as unknown:
                unknown.stored = True
                raise
        case Update() if followable(expr):
            rows, written = writes(view, expr)
            return view.of(expr.base, view.at).values() + totals(written.values(), rows, view.n)
        case Carried():
            return _running_total(view, expr)
        case s.Call(user=False) if elementwise(expr):
            operands = [view.operand(arg).compact_values() for arg in expr.args]
            return UNARY[expr.name].apply(*operands) if len(operands) == 1 else BINARY[expr.name](*operands)
        case s.Call(user=False):
            few, which = view.distinct()
            return _called(few, expr)[which]
        case s.Call() | Variable():
            raise Unknown(f"the value of `{expr.name}`")
    raise Unknown("a loop whose length is not known beforehand, or a value that is unset or is overwritten in a loop")


def positions(view: View) -> Array:
    """Return the position of each cell in a view of a variable: (n,)."""
    assert isinstance(view.expr, Variable)
    return _flat(view, view.env.shapes[view.expr])


def _flat(view: View, shape: tuple[int, ...]) -> Array:
    try:
        return np.ravel_multi_index(view.at, shape) if shape else np.zeros(view.n, np.int64)
    except ValueError:
        raise Unknown("an index that is out of range") from None


def _looked_up(array: Array, view: View) -> Array:
    return array.ravel()[_flat(view, array.shape), None].astype(float)


def _called(view: View, expr: s.Call) -> Array:
    args, at = expr.args, view.at
    if use := recognise(expr):
        rows, applied = apply(use, view)
        view.env.densities[0] += len(rows)
        total = totals(applied.values(), rows, view.n)
        return np.exp(total) if use.function == "cdf" else total
    if reduction(expr):
        return _reduced(expr.name, view.of(args[0]))
    match expr.name:
        case name if name in CONSTANTS and not args:
            return np.full((view.n, 1), CONSTANTS[name])
        case "&&" | "||" if not varies(expr):
            # The second operand may be out of range where the first decides.
            out = view.of(args[0]).values() != 0
            rows = np.flatnonzero(out[:, 0] == (expr.name == "&&"))
            out[rows] = view.of(args[1]).take(rows).values() != 0
            return out
        case "softmax" if expr.type.rank == 1:
            return np.exp(view.operand(args[0]).values() - _reduced("log_sum_exp", view.of(args[0])))
        case "cumulative_sum":
            rows, position = spread(at[0] + 1)
            return totals(view.take(rows).of(args[0], [position]).values(), rows, view.n)
        case "diag_pre_multiply":
            return view.of(args[0], at[:1]).values() * view.operand(args[1]).values()
        case "diag_post_multiply" | "quad_form_diag":
            rows_too = view.of(args[1], at[:1]).values() if expr.name == "quad_form_diag" else 1
            return rows_too * view.operand(args[0]).values() * view.of(args[1], at[1:]).values()
        case "*":
            rows, left, right = products(view, expr)
            factors = left.values()
            if factors.shape[1] > 1 or view.env.width < MANY_DRAWS:
                return totals(factors * right.values(), rows, view.n)
            # A design matrix times many draws of its coefficients is far cheaper without the single products.
            few, which = right.distinct()
            matrix = scipy.sparse.csr_array((factors[:, 0], (rows, which)), shape=(view.n, few.n))
            return (matrix.toarray() if matrix.nnz == view.n * few.n else matrix) @ few.values()
    raise Unknown(f"the function `{expr.name}`")


def products(view: View, expr: s.Call) -> tuple[Array, View, View]:
    """Return the pairs of elements whose products add up to each element of a matrix product."""
    left, right = expr.args
    rows, k = spread(view.integers(as_matrix(left.type, sizes(left))[1]))
    view = view.take(rows)
    i, j = view.at[0], view.at[-1]
    left_at = {"matrix": [i, k], "vector": [i], "row_vector": [k]}[left.type.base]
    right_at = {"matrix": [k, j], "vector": [k], "row_vector": [j]}[right.type.base]
    return rows, view.of(left, left_at), view.of(right, right_at)


def _reduced(name: str, container: View) -> Array:
    few, which = container.distinct()
    rows, elements = few.elements()
    values = elements.values()
    if name == "variance":
        size = np.bincount(rows, minlength=few.n)[:, None]
        centred = values - (totals(values, rows, few.n) / size)[rows]
        return (totals(centred**2, rows, few.n) / np.maximum(size - 1, 1))[which]
    operations: dict[str, tuple[np.ufunc, float]] = {
        "sum": (np.add, 0.0), "prod": (np.multiply, 1.0), "min": (np.minimum, INF), "max": (np.maximum, -INF),
        "log_sum_exp": (np.logaddexp, -INF),
    }  # fmt: skip
    return totals(values, rows, few.n, *operations[name])[which]


def earlier_passes(view: View, carried: Carried) -> tuple[Array, View, Array, Array]:
    """List a carried value's passes: the run of each, their view, and each row's first and current pass."""
    outer, run = view.distinct(carried.around - {carried.loop}, at=False)
    runs, passes = outer.of(s.integer(0)).enter((carried.loop,))
    first = np.searchsorted(runs, run)
    return runs, passes, first, first + view.counters[carried.loop] - passes.counters[carried.loop][first]


def _running_total(view: View, expr: Carried) -> Array:
    """Evaluate a counter such as `position += size[k]`. Any other recurrence is left to the compiled program."""
    written = [part for write in expr.writes for part in (write.value, *scope_operands(write.scope))]
    if expr.type.rank or not all(write.adds for write in expr.writes) or expr in walk(written):
        raise Unknown("a value that one pass of a loop hands to the next")
    _, passes, first, current = earlier_passes(view, expr)
    added = np.zeros((passes.n, 1))
    for write in expr.writes:
        rows, inner = passes.enter(write.scope)
        added = added + totals(inner.of(write.value).values(), rows, passes.n)
    before = np.cumsum(added, axis=0) - added
    return view.of(expr.entry).values() + before[current] - before[first]


def _piecewise(expr: s.Expr) -> bool:
    return (elementwise(expr) or reduction(expr)) and getattr(expr, "name", "") in STEPS | CORNERS and varies(expr)


def _smoothed(view: View) -> Array:
    """Stand in for a function with steps or corners, since the trial points may all fall on one of its pieces."""
    operands = [
        _reduced("sum", view.of(arg)) if reduction(view.expr) else view.operand(arg).values()
        for arg in s.operands(view.expr)
    ]
    return 0.5 + 0.4 * np.sin(1 + _computed(view) + sum(np.arctan(x) for x in operands))


def _guessed(view: View) -> Array:
    """Make up numbers from 0.1 to 0.9 that are equal for the same element of a node, and otherwise unrelated."""
    loops, width = free_loops(view.expr), view.env.width_of(view.expr)
    serial = vars(view.expr).setdefault("_serial", next(_SERIALS))
    state = np.full((view.n, width), 7919 * serial, np.uint64)
    counters = [view.counters[loop] for loop in sorted(loops.intersection(view.counters), key=id)]
    for column in (*(index[:, None] for index in (*view.at, *counters)), np.arange(width)):
        state = (state ^ (state >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) + column.astype(np.uint64)
    state = (state ^ (state >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
    return 0.1 + 0.8 * (state >> np.uint64(11)) / 2.0**53
