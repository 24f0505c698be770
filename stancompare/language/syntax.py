"""The typed tree of a Stan program.

Nodes compare and hash by identity: the audit shares subtrees freely, and keeps tables keyed by node.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Type:
    base: str
    """As Stan spells it: `int`, `real`, `vector`, `row_vector`, `matrix`, `complex`..., or `tuple` or `function`."""
    arrays: int = 0

    @property
    def rank(self) -> int:
        """How many indices pick one number."""
        return self.arrays + self.base.endswith("vector") + 2 * self.base.endswith("matrix")

    @property
    def plain(self) -> bool:
        """Made of integers or reals alone."""
        return self.base in ("int", "real", "vector", "row_vector", "matrix")


INT, REAL, VECTOR, MATRIX = Type("int"), Type("real"), Type("vector"), Type("matrix")


@dataclass(frozen=True)
class Place:
    """Where a statement stands in the user's own files."""

    file: str
    line: int
    text: str


@dataclass(frozen=True, eq=False)
class Expr:
    type: Type


@dataclass(frozen=True, eq=False)
class Literal(Expr):
    text: str


@dataclass(frozen=True, eq=False)
class Name(Expr):
    name: str


@dataclass(frozen=True, eq=False)
class Call(Expr):
    """A function or an operator.

    Operators go by their symbols, with `neg` for the unary minus, `?:`, `{}` and `[]` for array and row expressions,
    `()` for a tuple and `.1` for its first part. A density's name ends in `_lpdf` or `_lpmf`, never `_lupdf`.
    `T[]` has a density and its two limits, either of which may be `NO_LIMIT`.
    """

    name: str
    args: tuple[Expr, ...]
    user: bool = False


@dataclass(frozen=True, eq=False)
class Span:
    first: Expr | None
    last: Expr | None


@dataclass(frozen=True, eq=False)
class Index(Expr):
    base: Expr
    indices: tuple[Expr | Span, ...]


NO_LIMIT = Literal(REAL, "nan")


def integer(value: int) -> Literal:
    return Literal(INT, str(value))


@dataclass(frozen=True, eq=False)
class Sized:
    type: Type
    dims: tuple[Expr, ...] = ()
    parts: tuple[Sized, ...] = ()
    """Of a tuple."""


@dataclass(frozen=True, eq=False)
class Statement:
    pass


Body = tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Declare(Statement):
    place: Place
    name: str
    sized: Sized
    value: Expr | None = None
    constraint: str = ""
    """A constrained type's keyword, such as `simplex`."""
    lower: Expr | None = None
    upper: Expr | None = None
    multiplier: Expr | None = None


@dataclass(frozen=True, eq=False)
class Assign(Statement):
    place: Place
    target: Expr
    value: Expr
    operator: str = ""
    """`+` for `+=`."""


@dataclass(frozen=True, eq=False)
class Increment(Statement):
    """`target +=`, `jacobian +=` or `~`."""

    place: Place
    value: Expr
    jacobian: bool = False


@dataclass(frozen=True, eq=False)
class Invoke(Statement):
    place: Place
    call: Call


@dataclass(frozen=True, eq=False)
class Return(Statement):
    place: Place
    value: Expr | None


@dataclass(frozen=True, eq=False)
class Jump(Statement):
    place: Place
    keyword: str
    """`break`, `continue`, `reject` or `fatal_error`."""


@dataclass(frozen=True, eq=False)
class Block(Statement):
    body: Body


@dataclass(frozen=True, eq=False)
class If(Statement):
    condition: Expr
    body: Body
    otherwise: Body = ()


@dataclass(frozen=True, eq=False)
class For(Statement):
    name: str
    first: Expr
    last: Expr
    body: Body


@dataclass(frozen=True, eq=False)
class ForEach(Statement):
    name: str
    container: Expr
    body: Body


@dataclass(frozen=True, eq=False)
class While(Statement):
    condition: Expr
    body: Body


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    arguments: tuple[tuple[str, Type], ...]
    body: Body


@dataclass(frozen=True, eq=False)
class Program:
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


def subexpressions(expr: Expr) -> Iterator[Expr]:
    yield expr
    for operand in operands(expr):
        yield from subexpressions(operand)


def statements(body: Body) -> Iterator[Statement]:
    """Every statement of a body, nested ones included."""
    for statement in body:
        yield statement
        yield from statements(getattr(statement, "body", ()) + getattr(statement, "otherwise", ()))


def expressions(statement: Statement) -> list[Expr]:
    """The expressions that stand in the statement itself."""
    sizes = statement.sized.dims if isinstance(statement, Declare) else ()
    return [*sizes, *(value for value in vars(statement).values() if isinstance(value, Expr))]
