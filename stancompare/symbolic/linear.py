"""Write a value that is linear in some parameters as a sum of their cells, each times factors free of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.language import syntax as s
from stancompare.symbolic.canonical import Unknown, sizes
from stancompare.symbolic.distributions import recognise
from stancompare.symbolic.evaluate import apply, positions, products
from stancompare.symbolic.functions import elementwise, reduction
from stancompare.symbolic.graph import Update, Variable, reads, selectors
from stancompare.symbolic.views import Environment, View, followable, spread, step, writes


class NotLinear(Exception):
    """These variables keep a value from being linear."""

    def __init__(self, variables: frozenset[Variable]) -> None:
        self.variables = variables


@dataclass(frozen=True)
class Summand:
    """Each element of `view`, times its coefficient and its factors, is added to one of the `rows` of a sum."""

    view: View
    rows: Array
    coefficients: Array
    factors: tuple[tuple[View, float], ...] = ()
    """Each comes with its power."""

    def take(self, kept: Array, view: View | None = None) -> "Summand":
        factors = tuple((factor.take(kept), power) for factor, power in self.factors)
        return Summand(view or self.view.take(kept), self.rows[kept], self.coefficients[kept], factors)

    def to(self, view: View, sign: float = 1.0) -> "Summand":
        return replace(self, view=view, coefficients=sign * self.coefficients)

    def times(self, factor: View, power: float = 1.0) -> "Summand":
        if any(variable.parameter for variable in reads(factor.expr)):
            return replace(self, factors=(*self.factors, (factor, power)))
        scaled = replace(self, coefficients=self.coefficients * factor.constants() ** power)
        return scaled if scaled.coefficients.all() else scaled.take(np.flatnonzero(scaled.coefficients))

    def product(self, env: Environment) -> Array:
        """Multiply the factors: (n, width)."""
        total = np.ones((self.view.n, env.width))
        for factor, power in self.factors:
            total *= factor.within(env).compact_values() ** power
        return total


def whole(view: View) -> Summand:
    return Summand(view, np.arange(view.n), np.ones(view.n))


def expanded(start: Summand, unknowns: frozenset[Variable]) -> list[Summand]:
    """Return summands whose views are of the `unknowns` themselves, as Stan holds them before any `multiplier`.

    What reads none of the unknowns is left out.
    """
    found, pending = [], [start]
    while pending:
        part = pending.pop()
        view, expr = part.view, part.view.expr
        if not view.n or unknowns.isdisjoint(reads(expr)):
            continue
        if not isinstance(expr, Variable):
            parts = _copied(part, unknowns)
            pending += _added(part, unknowns) if parts is None else parts
        elif multiplier := expr.declared.multiplier:
            found.append(part.times(view.env.cells(expr, positions(view), multiplier)))
        else:
            found.append(part)
    return found


def linear_parts(start: Summand, unknowns: frozenset[Variable]) -> Iterator[list[Summand]]:
    """Yield the largest linear values through which the unknowns enter a value, each as its summands."""
    if not start.view.n or unknowns.isdisjoint(reads(start.view.expr)):
        return
    if not (is_first := np.diff(start.rows, prepend=-1) != 0).all():
        # Several elements that belong to one row, as in a softmax, are separate values.
        for chosen in (is_first, ~is_first):
            yield from linear_parts(start.take(np.flatnonzero(chosen)), unknowns)
        return
    try:
        summands = expanded(start, unknowns)
    except NotLinear:
        for inner in _operands(start, unknowns):
            yield from linear_parts(Summand(inner.view, inner.rows, np.ones(inner.view.n)), unknowns)
    else:
        yield from [summands] * bool(summands)


def _copied(part: Summand, unknowns: frozenset[Variable]) -> list[Summand] | None:
    """Follow indexing and assignment one step back, or return None where the value is computed."""
    view, expr = part.view, part.view.expr
    if choosing := unknowns & frozenset().union(*map(reads, selectors(expr))):
        raise NotLinear(choosing)
    if isinstance(expr, Update) and expr.write.adds and followable(expr):
        return [part.to(view.of(expr.base, view.at)), part.take(*writes(view, expr))]
    earlier = step(view)
    return None if earlier is None else [part.take(*case) for case in earlier]


def _added(part: Summand, unknowns: frozenset[Variable]) -> list[Summand]:
    view, expr = part.view, part.view.expr

    def product(part: Summand, left: View, right: View, power: float = 1.0) -> list[Summand]:
        if unknowns.isdisjoint(reads(right.expr)):
            return [part.to(left).times(right, power)]
        if unknowns.isdisjoint(reads(left.expr)) and power == 1:
            return [part.to(right).times(left)]
        raise NotLinear(unknowns & reads(expr))

    match expr:
        case s.Call(user=False, name="+" | "-", args=(left, right)):
            return [part.to(view.operand(left)), part.to(view.operand(right), 1 if expr.name == "+" else -1)]
        case s.Call(user=False, name="neg", args=(inner,)):
            return [part.to(view.operand(inner), -1)]
        case s.Call(user=False, name="sum", args=(inner,)):
            return [part.take(*view.of(inner).elements())]
        case s.Call(user=False, name=".*" | "./", args=(left, right)):
            return product(part, view.operand(left), view.operand(right), 1 if expr.name == ".*" else -1)
        case s.Call(user=False, name="diag_pre_multiply", args=(scales, matrix)):
            return product(part, view.of(scales, view.at[:1]), view.operand(matrix))
        case s.Call(user=False, name="diag_post_multiply", args=(matrix, scales)):
            return product(part, view.of(scales, view.at[1:]), view.operand(matrix))
        case s.Call(user=False, name="*"):
            rows, lefts, rights = products(view, expr)
            return product(part.take(rows), lefts, rights)
        case s.Call(user=False, name="rows_dot_product" | "columns_dot_product", args=(left, right)) if (
            left.type.rank == 2
        ):
            by_rows = expr.name == "rows_dot_product"
            rows, along = spread(view.integers(sizes(left)[by_rows]))
            part = part.take(rows)
            at = (*part.view.at, along) if by_rows else (along, *part.view.at)
            return product(part, part.view.of(left, at), part.view.of(right, at))
    raise NotLinear(unknowns & reads(expr))


def _operands(part: Summand, unknowns: frozenset[Variable]) -> list[Summand]:
    view, expr = part.view, part.view.expr
    if (parts := _copied(part, unknowns)) is not None:
        return parts
    if use := recognise(expr):
        rows, applied = apply(use, view)
        inner = [part.take(rows, operand) for operand in applied.operands]
    elif isinstance(expr, s.Call) and elementwise(expr):
        inner = [part.to(view.operand(arg)) for arg in expr.args]
    elif isinstance(expr, s.Call) and (reduction(expr) or not expr.type.rank):
        inner = [part.to(view.of(arg)) for arg in expr.args]
    else:
        raise NotLinear(unknowns & reads(expr))
    try:
        return [each.take(*each.view.elements()) for each in inner if not unknowns.isdisjoint(reads(each.view.expr))]
    except Unknown:
        raise NotLinear(unknowns & reads(expr)) from None
