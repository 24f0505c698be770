"""Show that the solution of an ODE never falls below 0, although a solver's tolerance may take it there.

That holds if it starts at 0 or above, and no state falls while it is 0 and the others are at 0 or above.
"""

from dataclasses import replace

from stancompare.language import syntax as s
from stancompare.symbolic.canonical import Unknown, canonical
from stancompare.symbolic.intervals import POSITIVE, Ranges


def stays_positive(solver: s.Call, functions: tuple[s.Function, ...], ranges: Ranges) -> bool:
    """Tell whether a call of an ODE solver is shown to have an exact solution that is never negative."""
    name, (system, initial, *_) = solver.name, solver.args
    candidates = [function for function in functions if function.name == getattr(system, "name", None)]
    if len(candidates) != 1 or not ranges.inside(initial, POSITIVE):
        return False
    (time, _), (state, state_type), *others = candidates[0].arguments
    passed = solver.args[4:7] if name.startswith("integrate_ode") else solver.args[len(solver.args) - len(others) :]
    values = {argument: value for (argument, _), value in zip(others, passed, strict=True)}
    values |= {time: s.Expr(s.REAL), state: s.Expr(state_type)}
    ranges = replace(ranges, known={**ranges.known, values[state]: POSITIVE})
    try:
        return all(
            ranges.inside(_slopes(candidates[0].body, values, {state: {at: s.integer(0)}})[at], POSITIVE)
            for at in _slopes(candidates[0].body, values, {})
        )
    except Unknown:
        return False


def _slopes(body: s.Body, values: dict[str, s.Expr], elements: dict[str, dict[int, s.Expr]]) -> dict[int, s.Expr]:
    """Return each element that a function without loops or branches returns, in terms of its arguments' values."""
    values = dict(values)

    def filled(expr: s.Expr) -> s.Expr:
        match expr:
            case s.Index(base=s.Name(name=name), indices=(s.Literal(text=at),)) if int(at) in elements.get(name, {}):
                return elements[name][int(at)]
            case s.Index():
                return s.Index(expr.type, filled(expr.base), s.map_indices(filled, expr.indices))
            case s.Name(name=name):
                return values.get(name, s.Expr(expr.type))
            case s.Call():
                return canonical(replace(expr, args=tuple(map(filled, expr.args))))
        return expr

    def listed(expr: s.Expr) -> dict[int, s.Expr]:
        match expr:
            case s.Call(name="'" | "to_vector", user=False):
                return listed(expr.args[0])
            case s.Call(name="[]" | "{}", user=False):
                return dict(enumerate(map(filled, expr.args), 1))
            case s.Name(name=name) if name in elements and name not in values:
                return elements[name]
        raise Unknown("slopes that are not written one by one")

    for statement in s.statements(body):
        match statement:
            case s.Block() | s.Declare(value=None):
                pass
            case s.Declare(name=name, value=s.Expr() as value):
                values[name] = filled(value)
            case s.Assign(target=s.Name(name=name), operator="") if name not in elements:
                values[name] = filled(statement.value)
            case s.Assign(target=s.Index(base=s.Name(name=name), indices=(s.Literal(text=at),)), operator="") if (
                name not in values
            ):
                elements[name] = {**elements.get(name, {}), int(at): filled(statement.value)}
            case s.Return(value=s.Expr() as value):
                return listed(value)
            case _:
                break
    raise Unknown("a system of equations with loops or branches")
