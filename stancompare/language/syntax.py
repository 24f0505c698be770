"""These classes are the typed tree of a Stan program.

Nodes compare and hash by identity: the audit shares subtrees freely, and keeps tables keyed by node.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Type:
    """A type is a base type within some number of array dimensions."""

    base: str
    """As Stan spells it: `int`, `real`, `vector`, `row_vector`, `matrix`, `complex`..., or `tuple` or `function`."""
    arrays: int = 0

    @property
    def rank(self) -> int:
        """Count the indices that pick one number."""
        return self.arrays + self.base.endswith("vector") + 2 * self.base.endswith("matrix")

    @property
    def plain(self) -> bool:
        """Say whether the type is made of integers or reals alone."""
        return self.base in ("int", "real", "vector", "row_vector", "matrix")


INT, REAL, VECTOR, MATRIX = Type("int"), Type("real"), Type("vector"), Type("matrix")


@dataclass(frozen=True)
class Place:
    """A place is where a statement stands in the user's files."""

    file: str
    line: int
    text: str


@dataclass(frozen=True, eq=False)
class Expr:
    """Every expression has a type."""

    type: Type


@dataclass(frozen=True, eq=False)
class Literal(Expr):
    """A literal is a number, kept as it was written."""

    text: str


@dataclass(frozen=True, eq=False)
class Name(Expr):
    """A name refers to a variable or a function."""

    name: str


@dataclass(frozen=True, eq=False)
class Call(Expr):
    """A call applies a function or an operator.

    Operators go by their symbols, with `neg` for the unary minus, `?:`, `{}` and `[]` for array and row expressions,
    `()` for a tuple and `.1` for its first part. A density's name ends in `_lpdf` or `_lpmf`, never `_lupdf`.
    `T[]` has a density and its two limits, either of which may be `NO_LIMIT`.
    """

    name: str
    args: tuple[Expr, ...]
    user: bool = False


@dataclass(frozen=True, eq=False)
class Span:
    """A span is the index `first:last`, where either end may be left out."""

    first: Expr | None
    last: Expr | None


@dataclass(frozen=True, eq=False)
class Index(Expr):
    """This is `base[indices]`."""

    base: Expr
    indices: tuple[Expr | Span, ...]


NO_LIMIT = Literal(REAL, "nan")


def integer(value: int) -> Literal:
    return Literal(INT, str(value))


@dataclass(frozen=True, eq=False)
class Sized:
    """A sized type also has an expression for the length of each dimension."""

    type: Type
    dims: tuple[Expr, ...] = ()
    parts: tuple[Sized, ...] = ()
    """The parts of a tuple."""


@dataclass(frozen=True, eq=False)
class Statement:
    """Every statement derives from this class."""


Body = tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Declare(Statement):
    """A declaration gives a variable its type, its constraints and perhaps a first value."""

    place: Place
    name: str
    sized: Sized
    value: Expr | None = None
    constraint: str = ""
    """A constrained type's keyword, such as `simplex`."""
    lower: Expr | None = None
    upper: Expr | None = None
    multiplier: Expr | None = None
    has_offset: bool = False


@dataclass(frozen=True, eq=False)
class Assign(Statement):
    """An assignment is `target = value`, or a form such as `+=`."""

    place: Place
    target: Expr
    value: Expr
    operator: str = ""
    """`+` for `+=`."""


@dataclass(frozen=True, eq=False)
class Increment(Statement):
    """An increment is a `target +=`, `jacobian +=` or `~` statement."""

    place: Place
    value: Expr
    jacobian: bool = False


@dataclass(frozen=True, eq=False)
class Invoke(Statement):
    """This statement calls a function that returns nothing."""

    place: Place
    call: Call


@dataclass(frozen=True, eq=False)
class Return(Statement):
    """This statement ends a function."""

    place: Place
    value: Expr | None


@dataclass(frozen=True, eq=False)
class Jump(Statement):
    """A jump leaves a pass, a loop or the whole program."""

    place: Place
    keyword: str
    """`break`, `continue`, `reject` or `fatal_error`."""


@dataclass(frozen=True, eq=False)
class Block(Statement):
    """A block is a run of statements in braces."""

    body: Body


@dataclass(frozen=True, eq=False)
class If(Statement):
    """This is an `if` statement, with its `else` branch in `otherwise`."""

    condition: Expr
    body: Body
    otherwise: Body = ()


@dataclass(frozen=True, eq=False)
class For(Statement):
    """This is `for (name in first:last)`."""

    name: str
    first: Expr
    last: Expr
    body: Body


@dataclass(frozen=True, eq=False)
class ForEach(Statement):
    """This is `for (name in container)`."""

    name: str
    container: Expr
    body: Body


@dataclass(frozen=True, eq=False)
class While(Statement):
    """This is a `while` loop."""

    condition: Expr
    body: Body


@dataclass(frozen=True, eq=False)
class Function:
    """A function is one that the user defines."""

    name: str
    arguments: tuple[tuple[str, Type], ...]
    body: Body


@dataclass(frozen=True, eq=False)
class Program:
    """A program holds the user's functions and the statements of each block."""

    functions: tuple[Function, ...] = ()
    blocks: dict[str, Body] = field(default_factory=dict)
    """By title, such as `transformed data`. Of `generated quantities` only the top-level declarations are read."""

    def block(self, title: str) -> Body:
        return self.blocks.get(title, ())

    def declared(self, title: str) -> list[Declare]:
        return [statement for statement in self.block(title) if isinstance(statement, Declare)]


def operands(expr: Expr) -> tuple[Expr, ...]:
    if isinstance(expr, Index):
        return (expr.base, *index_operands(expr.indices))
    return expr.args if isinstance(expr, Call) else ()


def index_operands(indices: tuple[Expr | Span, ...]) -> Iterator[Expr]:
    for index in indices:
        ends = (index.first, index.last) if isinstance(index, Span) else (index,)
        yield from (end for end in ends if end is not None)


def map_indices(change: Callable[[Expr], Expr], indices: tuple[Expr | Span, ...]) -> tuple[Expr | Span, ...]:
    return tuple(
        Span(at.first and change(at.first), at.last and change(at.last)) if isinstance(at, Span) else change(at)
        for at in indices
    )


def subexpressions(expr: Expr) -> Iterator[Expr]:
    yield expr
    for operand in operands(expr):
        yield from subexpressions(operand)


def roots(target: Expr) -> list[Name]:
    """Return the variables that an assignment to `target` changes."""
    if isinstance(target, Name):
        return [target]
    parts = [target.base] if isinstance(target, Index) else operands(target)
    return [root for part in parts for root in roots(part)]


def statements(body: Body) -> Iterator[Statement]:
    """Yield every statement of a body, nested ones included."""
    for statement in body:
        yield statement
        yield from statements(getattr(statement, "body", ()) + getattr(statement, "otherwise", ()))


def expressions(statement: Statement) -> list[Expr]:
    """Return the expressions that stand in the statement itself."""
    sizes = statement.sized.dims if isinstance(statement, Declare) else ()
    return [*sizes, *(value for value in vars(statement).values() if isinstance(value, Expr))]
