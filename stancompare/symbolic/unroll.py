"""Write out the passes of `while` loops that only integer data steer, as when subjects are grouped by their visits.

The program's integer statements are run on the data. Within such a loop each of them is replaced by its results, and
every other statement is copied once for each pass.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from stancompare.arrays import Array
from stancompare.language import syntax as s
from stancompare.language.flatten import Flat
from stancompare.symbolic.functions import BINARY, UNARY

MOST_PASSES, MOST_STATEMENTS = 100, 300_000
_UNSET = -(2**31)
"""What Stan keeps in an integer that has not been assigned."""


@dataclass(frozen=True, eq=False)
class Unrolled(s.Block):
    """This block holds all the passes of a loop."""

    steered_by: frozenset[str]
    """The data variables whose values may have decided what stands in it."""


class _NotKnown(Exception):
    """A statement or an expression is no calculation on known integers."""


def unroll(program: s.Program, flat: Flat, data: Mapping[str, Array]) -> Flat | None:
    """Return the flat program with its `while` loops written out, or None if none of them can be."""
    if not any(isinstance(node, s.While) for node in s.statements(flat.model)):
        return None
    integers = [node.name for node in program.declared("data") if node.sized.type.base == "int"]
    shapes = {name: values.shape for name, values in data.items() if values.size}
    known = _Integers(
        program.functions, {name: data[name].astype(np.int64) for name in integers if name in shapes}, shapes
    )
    unroller = _Unroller(known, frozenset(integers))
    unroller.around(flat.transformed_data + program.block("parameters"))
    model = unroller.around(flat.model)
    return replace(flat, model=model) if any(isinstance(node, Unrolled) for node in s.statements(model)) else None


def steering_data(flat: Flat) -> frozenset[str]:
    """Name the data whose values are built into a program's unrolled loops."""
    loops = [node for node in s.statements(flat.model) if isinstance(node, Unrolled)]
    return frozenset[str]().union(*(loop.steered_by for loop in loops))


@dataclass
class _Integers:
    """This runs statements on the integer variables whose values are known."""

    functions: tuple[s.Function, ...]
    values: dict[str, Array]
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """The known shapes of variables of any type."""
    read: set[str] = field(default_factory=set)
    steps: Iterator[int] = field(default_factory=count)

    def run(self, body: s.Body) -> Array | None:
        """Run statements, and give the value that a `return` among them returns."""
        for node in body:
            if next(self.steps) > MOST_STATEMENTS:
                raise _NotKnown
            if (returned := self.statement(node)) is not None:
                return returned
        return None

    def statement(self, node: s.Statement) -> Array | None:
        match node:
            case s.Declare() if node.sized.type.base == "int":
                self.shapes.pop(node.name, None)
                self.values[node.name] = np.full(self.shape(node.sized), _UNSET)
                if node.value:
                    self.assign(s.Name(node.sized.type, node.name), self.value(node.value))
            case s.Assign(operator=""):
                self.assign(node.target, self.value(node.value))
            case s.Assign():
                self.assign(node.target, self.value(s.Call(node.target.type, node.operator, (node.target, node.value))))
            case s.Return(value=s.Expr() as value):
                return self.value(value)
            case s.Block():
                return self.run(node.body)
            case s.If():
                return self.run(node.body if self.value(node.condition) else node.otherwise)
            case s.For():
                for at in count(int(self.value(node.first))):
                    if at > self.value(node.last):
                        break
                    self.values[node.name] = np.array(at)
                    if (returned := self.run((s.Block(node.body),))) is not None:
                        return returned
            case s.While():
                while self.value(node.condition):
                    if (returned := self.run((s.Block(node.body),))) is not None:
                        return returned
            case _:
                raise _NotKnown
        return None

    def shape(self, sized: s.Sized) -> tuple[int, ...]:
        shape = tuple(int(self.value(dim)) for dim in sized.dims)
        if min(shape, default=0) < 0:
            raise _NotKnown
        return shape

    def assign(self, target: s.Expr, value: Array) -> None:
        base, indices = (target.base, target.indices) if isinstance(target, s.Index) else (target, ())
        if not isinstance(base, s.Name):
            raise _NotKnown
        changed = self.value(base).copy()
        cells = self.indexed(np.arange(changed.size).reshape(changed.shape), indices)
        if cells.shape != value.shape:
            raise _NotKnown
        np.put(changed, cells, value)
        self.values[base.name] = changed

    def indexed(self, array: Array, indices: tuple[s.Expr | s.Span, ...]) -> Array:
        for axis, index in reversed(list(enumerate(indices))):
            length = array.shape[axis]
            if isinstance(index, s.Span):
                first, last = (self.value(end) if end else at for end, at in ((index.first, 1), (index.last, length)))
                positions = np.arange(int(first), int(last) + 1)
            else:
                positions = self.value(index)
            if ((positions < 1) | (positions > length)).any():
                raise _NotKnown
            array = np.asarray(array.take(positions - 1, axis))
        return array

    def value(self, expr: s.Expr) -> Array:
        match expr:
            case s.Literal() if expr.type == s.INT:
                return np.array(int(expr.text))
            case s.Name() if expr.name in self.values:
                self.read.add(expr.name)
                return self.values[expr.name]
            case s.Index():
                return self.indexed(self.value(expr.base), expr.indices)
            case s.Call(user=True) if expr.type.base == "int":
                return self.called(expr)
            case s.Call() if expr.type.base == "int":
                return np.asarray(np.rint(self.built_in(expr.name, expr.args)), np.int64)
        raise _NotKnown

    def called(self, call: s.Call) -> Array:
        for function in self.functions:
            if function.name == call.name and [kind for _, kind in function.arguments] == [a.type for a in call.args]:
                arguments = {
                    name: self.value(arg) for (name, _), arg in zip(function.arguments, call.args, strict=True)
                }
                if (returned := _Integers(self.functions, arguments, steps=self.steps).run(function.body)) is not None:
                    return returned
        raise _NotKnown

    def built_in(self, name: str, args: tuple[s.Expr, ...]) -> Array | int:
        match name, args:
            case "size" | "num_elements" | "rows" | "cols", (container,):
                shape = self.shapes.get(container.name) if isinstance(container, s.Name) else None
                shape = self.value(container).shape if shape is None else shape
                if name in ("rows", "cols"):
                    return {"vector": (*shape, 1), "row_vector": (1, *shape)}.get(container.type.base, shape)[
                        name == "cols"
                    ]
                return shape[0] if name == "size" and container.type.arrays else math.prod(shape)
            case "&&", (first, second):
                return bool(self.value(first)) and bool(self.value(second))
            case "||", (first, second):
                return bool(self.value(first)) or bool(self.value(second))
        match name, [self.value(arg) for arg in args]:
            case "rep_array", [item, *lengths] if min(lengths) >= 0:
                return np.broadcast_to(item, (*map(int, lengths), *item.shape))
            case "sum" | "min" | "max", [items] if items.size:
                return getattr(items, name)()
            case "neg" | "!" | "abs", [operand]:
                return UNARY[name].apply(operand)
            case _, [left, right] if operation := BINARY.get({"*": ".*", "min": "fmin", "max": "fmax"}.get(name, name)):
                if right.all() or "%" not in name:
                    return operation(left, right)
        raise _NotKnown


@dataclass
class _Unroller:
    """The unroller goes through the flat program in the order that Stan does, and keeps track of what is known."""

    known: _Integers
    integer_data: frozenset[str]
    passes: Iterator[int] = field(default_factory=count)

    def around(self, body: s.Body) -> s.Body:
        """Copy statements that stand in no loop, with their `while` loops written out where that is possible."""
        out = []
        for node in body:
            before = dict(self.known.values)
            try:
                if isinstance(node, s.Block):
                    node = replace(node, body=self.around(node.body))
                elif isinstance(node, s.If):
                    branch = "body" if self.known.value(node.condition) else "otherwise"
                    node = replace(node, **{branch: self.around(getattr(node, branch))})  # type: ignore[arg-type]
                elif isinstance(node, s.While):
                    node = Unrolled(tuple(self.within(node)), self.integer_data & self.known.read)
                elif not self.ran(node):
                    self.pass_over(node)
            except _NotKnown:
                self.known.values = before
                self.pass_over(node)
            out.append(node)
        return tuple(out)

    def within(self, node: s.Statement) -> Iterator[s.Statement]:
        """Yield what stands for one statement of a loop that is being written out."""
        before = dict(self.known.values)
        if self.ran(node):
            if isinstance(node, s.Declare):
                yield replace(node, value=None)
            for name, place in _assigned(node).items():
                if (name in before or isinstance(node, s.Declare)) and name not in _declared_inside(node):
                    value = _literal(self.known.values[name])
                    yield s.Assign(place, s.Name(value.type, name), value)
        elif isinstance(node, s.Block):
            yield replace(node, body=tuple(part for inner in node.body for part in self.within(inner)))
        elif isinstance(node, s.If) and (holds := self.truth(node.condition)) is not None:
            yield from self.within(s.Block(node.body if holds else node.otherwise))
        elif isinstance(node, s.While):
            while self.known.value(node.condition):
                if next(self.passes) >= MOST_PASSES:
                    raise _NotKnown
                yield from self.within(s.Block(node.body))
        elif any(getattr(inner, "keyword", "") in ("break", "continue") for inner in s.statements((node,))):
            raise _NotKnown
        else:
            self.pass_over(node)
            yield _copy(node)

    def truth(self, condition: s.Expr) -> bool | None:
        try:
            return bool(self.known.value(condition))
        except _NotKnown:
            return None

    def ran(self, node: s.Statement) -> bool:
        """Run a statement if it is all a calculation on known integers, and say whether it was."""
        before, read = dict(self.known.values), set(self.known.read)
        try:
            self.known.run((node,))
        except _NotKnown:
            self.known.values, self.known.read = before, read
            return False
        return True

    def pass_over(self, node: s.Statement) -> None:
        """Forget what a statement that is not run may change, and note the shape of a variable that it declares."""
        for name in _assigned(node):
            self.known.values.pop(name, None)
        if isinstance(node, s.Declare):
            self.known.shapes.pop(node.name, None)
            with suppress(_NotKnown):
                self.known.shapes[node.name] = self.known.shape(node.sized)


def _assigned(statement: s.Statement) -> dict[str, s.Place]:
    """Name the variables that a statement declares or assigns, each with a place where it does so."""
    places = {}
    for node in s.statements((statement,)):
        if isinstance(node, s.Declare):
            places[node.name] = node.place
        elif isinstance(node, s.Assign):
            places |= {root.name: node.place for root in s.roots(node.target)}
    return places


def _declared_inside(statement: s.Statement) -> set[str]:
    return {node.name for node in s.statements((statement,)) if isinstance(node, s.Declare) and node is not statement}


def _literal(value: Array) -> s.Expr:
    if not value.size:
        raise _NotKnown
    if value.ndim:
        return s.Call(s.Type("int", value.ndim), "{}", tuple(map(_literal, value)))
    return s.integer(int(value)) if value >= 0 else s.Call(s.INT, "-", (s.integer(-1), s.integer(-1 - int(value))))


def _copy(node: s.Statement) -> s.Statement:
    """Make a statement that is equal to this one but not the same, so that the rewriter can tell the passes apart."""
    return replace(
        node, **{key: tuple(map(_copy, vars(node)[key])) for key in ("body", "otherwise") if key in vars(node)}
    )
