"""Define the nodes of a traced value, and what can be said of one without evaluating it.

A traced value is a graph of the syntax tree's own literals, calls and indexing, and of the nodes here. A loop is
one node however often it runs.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeGuard

from stancompare.language import syntax as s


@dataclass(frozen=True, eq=False)
class Loop:
    """A loop makes one pass for each integer from `first` to `last`."""

    first: s.Expr
    last: s.Expr


@dataclass(frozen=True, eq=False)
class Guard:
    """A guard is one branch of an `if`: the one in which `condition` is true if `holds`, and otherwise the other."""

    condition: s.Expr
    holds: bool = True


Scope = tuple[Loop | Guard, ...]


@dataclass(frozen=True, eq=False)
class Variable(s.Expr):
    """A variable of the data or parameters block has cells, which are counted with the last index fastest."""

    declared: s.Declare
    parameter: bool

    @property
    def name(self) -> str:
        return self.declared.name


@dataclass(frozen=True, eq=False)
class Counter(s.Expr):
    """A counter is the variable of a `for` loop."""

    loop: Loop


@dataclass(frozen=True, eq=False)
class Local(s.Expr):
    """A local is the value that an assigned variable holds at one point of the program."""

    declared: s.Declare
    value: s.Expr
    stored: bool = False
    """Finished transformed data, whose values the compiled program can tell."""


@dataclass(frozen=True, eq=False)
class Unset(s.Expr):
    """This is the value of a variable that has been declared and not yet assigned."""


@dataclass(frozen=True, eq=False)
class Write:
    """A write does `x[indices] = value`, or `+=`, in every pass through `scope`."""

    scope: Scope
    indices: tuple[s.Expr | s.Span, ...]
    value: s.Expr
    adds: bool = False


@dataclass(frozen=True, eq=False)
class Update(s.Expr):
    """An update is the value `base` after one write to it."""

    dims: tuple[s.Expr, ...]
    base: s.Expr
    write: Write
    ordered: bool = True
    """False where several statements of one loop may write the same element."""


@dataclass(frozen=True, eq=False)
class Carried(s.Expr):
    """A carried value is what a variable holds at the start of a pass through `loop`, after the earlier passes."""

    dims: tuple[s.Expr, ...]
    entry: s.Expr
    loop: Loop
    around: frozenset[Loop]
    writes: list[Write] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Unfollowed(s.Expr):
    """This stands for the unknown number of passes through a `while` loop, or through a loop with a `break`."""

    causes: list[s.Expr] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Origin:
    """An origin says where the flat program computes a call, so that the rewriter can record its value."""

    statement: s.Statement
    written: s.Call
    scope: Scope
    place: s.Place
    variate: s.Expr | None
    """The first argument of the user-defined density function that the call stands in, if any."""


@dataclass(frozen=True, eq=False)
class Traced(s.Call):
    """A traced call remembers its origin."""

    origin: Origin | None = None


SIZE_FUNCTIONS = ("size", "num_elements", "rows", "cols")


def call(name: str, *args: s.Expr, kind: s.Type | None = None) -> s.Call:
    """Build a call that works element by element, unless `kind` gives its type."""
    widest = max((arg.type for arg in args), key=lambda type_: type_.rank)
    return s.Call(kind or (widest if widest.rank else s.REAL), name, args)


def scope_operands(scope: Scope) -> Iterator[s.Expr]:
    for frame in scope:
        yield from (frame.first, frame.last) if isinstance(frame, Loop) else (frame.condition,)


def write_selectors(write: Write) -> tuple[s.Expr, ...]:
    return (*scope_operands(write.scope), *s.index_operands(write.indices))


def selectors(expr: s.Expr) -> tuple[s.Expr, ...]:
    """Return the operands that choose among values: indices, conditions and the limits of loops."""
    match expr:
        case s.Index():
            return tuple(s.index_operands(expr.indices))
        case s.Call(name="?:"):
            return expr.args[:1]
        case Update():
            return write_selectors(expr.write)
        case Carried():
            return (expr.loop.first, expr.loop.last, *(x for write in expr.writes for x in write_selectors(write)))
        case Counter():
            return (expr.loop.first,)
    return ()


def sources(expr: s.Expr) -> tuple[s.Expr, ...]:
    """Return the operands whose values flow into this one."""
    match expr:
        case s.Index():
            return (expr.base,)
        case s.Call(name="?:"):
            return expr.args[1:]
        case s.Call():
            return expr.args
        case Local():
            return (expr.value,)
        case Update():
            return (expr.base, expr.write.value)
        case Carried():
            return (expr.entry, *(write.value for write in expr.writes))
        case Unfollowed():
            return tuple(expr.causes)
    return ()


def walk(
    roots: Iterable[s.Expr], *, through_selectors: bool = True, seen: set[s.Expr] | None = None
) -> Iterator[s.Expr]:
    """Yield once each node that the roots rest on. Skip those in `seen`, and add the others to it."""
    pending, seen = list(roots), set() if seen is None else seen
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            yield node
            pending += sources(node) + selectors(node) if through_selectors else sources(node)


def reads(expr: s.Expr) -> frozenset[Variable]:
    """Return the data and parameters that a value may depend on."""
    # The answer is kept on the node, since the same subgraph is asked about many times.
    facts = vars(expr)
    if "_reads" not in facts:
        if isinstance(expr, Variable | Carried | Unfollowed):
            facts["_reads"] = frozenset(node for node in walk([expr]) if isinstance(node, Variable))
        else:
            facts["_reads"] = frozenset().union(*map(reads, sources(expr) + selectors(expr)))
    return facts["_reads"]


def varies(expr: s.Expr) -> bool:
    """Say whether a value may depend on a parameter."""
    return any(variable.parameter for variable in reads(expr))


def is_fork(frame: Loop | Guard) -> TypeGuard[Guard]:
    """Say whether a frame is a branch that the parameters choose."""
    return isinstance(frame, Guard) and varies(frame.condition)


def without_forks(scope: Scope) -> Scope:
    return tuple(frame for frame in scope if not is_fork(frame))


def calls_of(expr: s.Expr, names: set[str]) -> list[s.Call]:
    """Return the calls of these functions that a parameter enters."""
    return [node for node in walk([expr]) if isinstance(node, s.Call) and node.name in names and varies(node)]


def carries(expr: s.Expr) -> frozenset[Variable]:
    """Return the variables whose values flow into a value, leaving out those that only select."""
    return frozenset(node for node in walk([expr], through_selectors=False) if isinstance(node, Variable))


def selected_by(expr: s.Expr) -> frozenset[Variable]:
    return frozenset(variable for node in walk([expr]) for chooser in selectors(node) for variable in reads(chooser))


def free_loops(expr: s.Expr) -> frozenset[Loop]:
    """Return the loops from one pass of which to the next the value may change."""
    facts = vars(expr)
    if "_loops" not in facts:
        match expr:
            case Counter():
                loops = frozenset([expr.loop])
            case Carried():
                loops = expr.around
            case Unfollowed():
                loops = frozenset()
            case Update():
                inner = frozenset().union(*map(free_loops, (expr.write.value, *selectors(expr), *expr.dims)))
                loops = free_loops(expr.base) | (inner - frozenset(expr.write.scope))
            case Local():
                loops = frozenset().union(*map(free_loops, (expr.value, *expr.declared.sized.dims)))
            case _:
                loops = frozenset().union(*map(free_loops, sources(expr) + selectors(expr)))
        facts["_loops"] = loops
    return facts["_loops"]


def unwrapped(expr: s.Expr) -> s.Expr:
    return unwrapped(expr.value) if isinstance(expr, Local) else expr
