"""Read the flat program once, and trace every addition to the target back to data and parameters."""

from dataclasses import dataclass, field, replace

from stancompare.language import syntax as s
from stancompare.language.flatten import Flat, Inlined, as_written
from stancompare.symbolic.canonical import ONE, canonical
from stancompare.symbolic.graph import (
    SIZE_FUNCTIONS,
    Carried,
    Counter,
    Guard,
    Local,
    Loop,
    Origin,
    Scope,
    Traced,
    Unfollowed,
    Unset,
    Update,
    Variable,
    Write,
    call,
)
from stancompare.symbolic.unroll import Unrolled


@dataclass(frozen=True, eq=False)
class Effect:
    """An effect is something that the program does in every pass through `scope`."""

    place: s.Place
    scope: Scope
    value: s.Expr
    jacobian: bool = False
    statement: s.Increment | None = None
    """The flat program's statement, for an addition to the target."""


@dataclass
class Trace:
    """A trace lists a program's variables, and its effects in terms of data and parameters alone."""

    variables: list[Variable] = field(default_factory=list)
    increments: list[Effect] = field(default_factory=list)
    rejections: list[Effect] = field(default_factory=list)
    computed: list[Effect] = field(default_factory=list)
    """Every expression that the model evaluates."""
    constrained: list[Local] = field(default_factory=list)
    """Transformed parameters that Stan checks against their declaration."""
    quantities: dict[str, Local] = field(default_factory=dict)
    """The transformed parameters, by their names."""

    @property
    def parameters(self) -> list[Variable]:
        return [variable for variable in self.variables if variable.parameter]


def trace(program: s.Program, flat: Flat) -> Trace:
    tracer = _Tracer()
    tracer.declare(program.declared("data"), parameter=False)
    tracer.run(flat.transformed_data)
    for declared in program.declared("transformed data"):
        tracer.fixed[declared.name] = replace(tracer.read(declared.name), stored=True)
    tracer.result = Trace(tracer.result.variables)
    tracer.declare(program.declared("parameters"), parameter=True)
    tracer.run(flat.model)
    for node in flat.model:
        if isinstance(node, s.Declare) and (node.constraint or node.lower or node.upper):
            tracer.result.constrained.append(tracer.read(node.name))
    transformed = {node.name for node in program.declared("transformed parameters")}
    for node in flat.model:
        if isinstance(node, s.Declare) and as_written(node.name) in transformed:
            tracer.result.quantities[as_written(node.name)] = tracer.read(node.name)
    return tracer.result


def trace_declarations(program: s.Program) -> Trace:
    """Trace the data block alone."""
    tracer = _Tracer()
    tracer.declare(program.declared("data"), parameter=False)
    return tracer.result


@dataclass
class _Slot:
    """A slot holds a local variable's declaration and the writes to it so far."""

    declared: s.Declare
    writes: list[Write] = field(default_factory=list)
    """Each write keeps its whole scope."""
    racing: set[Loop] = field(default_factory=set)
    """The loops in which several statements may write the same element."""
    values: dict[tuple[Write, Scope], s.Expr] = field(default_factory=dict)
    """The value after each write, by the part of its scope that has since been left. Later reads build on these."""


class _Tracer:
    """The tracer runs statements with expressions in place of numbers."""

    def __init__(self) -> None:
        self.result = Trace()
        self.fixed: dict[str, s.Expr] = {}
        self.slots: dict[str, _Slot] = {}
        self.scope: Scope = ()
        self.within: tuple[s.Place, s.Expr] | None = None
        self.place: s.Place | None = None
        self.else_of: dict[Loop | Guard, Guard] = {}
        self.unfollowed: list[Unfollowed] = []

    def declare(self, declarations: list[s.Declare], *, parameter: bool) -> None:
        for node in declarations:
            self.place = node.place
            variable = Variable(node.sized.type, self.declaration(node), parameter)
            self.fixed[node.name] = variable
            self.result.variables.append(variable)

    def declaration(self, node: s.Declare) -> s.Declare:
        limits = {key: self.expr(value) for key in ("lower", "upper", "multiplier") if (value := getattr(node, key))}
        sized = replace(node.sized, dims=tuple(map(self.expr, node.sized.dims)))
        return replace(node, sized=sized, value=None, **limits)  # type: ignore[arg-type]

    def run(self, body: s.Body, *frames: Loop | Guard) -> None:
        outer, self.scope = self.scope, self.scope + frames
        for node in body:
            self.place = getattr(node, "place", self.place)
            self.statement(node)
        self.scope = outer

    def statement(self, node: s.Statement) -> None:
        match node:
            case s.Declare():
                self.slots[node.name] = _Slot(self.declaration(node))
                if node.value is not None:
                    self.slots[node.name].writes.append(Write(self.scope, (), self.computed(node.value, node)))
            case s.Assign():
                self.assign(node)
            case s.Increment():
                value = self.computed(node.value, node)
                self.result.increments.append(Effect(node.place, self.scope, value, node.jacobian, node))
            case s.Invoke():
                self.computed(node.call, node)
            case s.Jump(keyword="reject" | "fatal_error"):
                self.result.rejections.append(Effect(node.place, self.scope, ONE))
            case s.Jump():
                self.unfollowed[-1].causes.extend(frame.condition for frame in self.scope if isinstance(frame, Guard))
            case Inlined():
                outer = self.within
                if outer is None and node.variate is not None:
                    self.within = node.place, self.expr(node.variate)
                self.run(node.body)
                self.within = outer
            case Unrolled():
                # This guard always holds. It shows the audit which data decided the statements under it.
                steering = s.Call(s.INT, "{}", tuple(self.fixed[name] for name in sorted(node.steered_by)), user=True)
                self.run(node.body, Guard(s.Call(s.INT, "?:", (ONE, ONE, steering))))
            case s.Block():
                self.run(node.body)
            case s.If():
                guard = Guard(self.computed(node.condition))
                self.else_of[guard] = Guard(guard.condition, holds=False)
                self.run(node.body, guard)
                self.run(node.otherwise, self.else_of[guard])
            case s.For() | s.While():
                self.loop(node)
            case _:
                raise TypeError(f"{type(node).__name__} is not part of a flat program")

    def loop(self, node: s.For | s.While) -> None:
        length = Unfollowed(s.INT)
        if isinstance(node, s.For):
            length.causes.append(self.computed(node.last))
            last = length if _jumps(node.body) or _moves_end(node) else length.causes[0]
            loop = Loop(self.computed(node.first), last)
            self.fixed[node.name] = Counter(s.INT, loop)
        else:
            loop = Loop(ONE, length)
        inside = (*self.scope, loop)
        around = frozenset(frame for frame in inside if isinstance(frame, Loop))

        carried = []
        for name, use in _uses(node).items():
            if name in self.slots and use.writes and not use.independent:
                slot = self.slots[name]
                if len(use.writes) > 1 and not all(write.operator in ("+", "-") for write in use.writes):
                    slot.racing.add(loop)
                if use.read:
                    start = Carried(slot.declared.sized.type, slot.declared.sized.dims, self.read(name), loop, around)
                    carried.append((slot, len(slot.writes), start))
                    slot.writes.append(Write(inside, (), start))

        self.unfollowed.append(length)
        if isinstance(node, s.While):
            length.causes.append(self.computed(node.condition))
        self.run(node.body, loop)
        self.unfollowed.pop()
        for slot, at, start in carried:
            del slot.writes[at]
            start.writes.extend(replace(write, scope=write.scope[len(inside) :]) for write in slot.writes[at:])

    def assign(self, node: s.Assign) -> None:
        value = self.computed(node.value, node)
        name, indices = _address(node.target)
        if name is None:
            # Parts of tuples, and slices of slices, are not followed.
            for root in s.roots(node.target):
                mixed = s.Call(root.type, "an assignment", (self.expr(node.target), value), user=True)
                self.slots[root.name].writes.append(Write(self.scope, (), mixed))
            return
        adds = node.operator in ("+", "-")
        if node.operator == "-":
            value = call("neg", value)
        elif node.operator and not adds:
            value = canonical(s.Call(node.target.type, node.operator, (self.expr(node.target), value)))
            self.result.computed.append(Effect(node.place, self.scope, value))
        self.slots[name].writes.append(Write(self.scope, s.map_indices(self.expr, indices), value, adds))

    def read(self, name: str) -> Local:
        slot = self.slots[name]
        kind, dims = slot.declared.sized.type, slot.declared.sized.dims
        value: s.Expr = Unset(kind)
        unread = []
        for write in reversed(slot.writes):
            pairs = enumerate(zip(write.scope, self.scope, strict=False))
            shared = next((at for at, (written, current) in pairs if written is not current), len(self.scope))
            scope = write.scope[shared:]
            if scope and shared < len(self.scope) and self.else_of.get(scope[0]) is self.scope[shared]:
                continue
            if (write, scope) in slot.values:
                value = slot.values[write, scope]
                break
            unread.append((write, scope))
        for write, scope in reversed(unread):
            if scope or write.indices or (write.adds and isinstance(value, Unset)):
                value = Update(kind, dims, value, replace(write, scope=scope), slot.racing.isdisjoint(scope))
            elif write.adds:
                value = s.Call(kind, "+", (Local(kind, slot.declared, value), write.value))
            else:
                value = write.value
            slot.values[write, scope] = value
        return Local(kind, slot.declared, value)

    def computed(self, node: s.Expr, statement: s.Statement | None = None) -> s.Expr:
        value = self.expr(node, statement)
        if self.place is not None:
            self.result.computed.append(Effect(self.place, self.scope, value))
        return value

    def expr(self, node: s.Expr, statement: s.Statement | None = None) -> s.Expr:
        match node:
            case s.Name() if node.type.base != "function":
                return self.fixed.get(node.name) or self.read(node.name)
            case s.Index():
                return s.Index(node.type, self.expr(node.base, statement), s.map_indices(self.expr, node.indices))
            case s.Call():
                # An operand that is not always evaluated cannot be recorded beside its statement.
                inner = None if node.name in ("?:", "&&", "||") else statement
                value = canonical(replace(node, args=tuple(self.expr(arg, inner) for arg in node.args)))
                if statement is None or not isinstance(value, s.Call) or node.name in SIZE_FUNCTIONS:
                    return value
                place, variate = self.within or (statement.place, None)  # type: ignore[attr-defined]
                origin = Origin(statement, node, self.scope, place, variate)
                return Traced(value.type, value.name, value.args, value.user, origin)
        return node


def _jumps(body: s.Body) -> bool:
    return any(
        getattr(node, "keyword", "") in ("break", "continue")
        or (isinstance(node, s.If | s.Block) and _jumps(node.body + getattr(node, "otherwise", ())))
        for node in body
    )


def _moves_end(loop: s.For) -> bool:
    """Say whether a loop changes its last value, which Stan works out again before each pass."""
    names = {part.name for part in s.subexpressions(loop.last) if isinstance(part, s.Name) and part.type == s.INT}
    return any(use.writes for name, use in _uses(loop).items() if name in names)


def _address(target: s.Expr) -> tuple[str | None, tuple[s.Expr | s.Span, ...]]:
    """Split `x[i][j]` into `x` and `(i, j)`. Anything more involved gets no name."""
    if isinstance(target, s.Name):
        return target.name, ()
    if isinstance(target, s.Index):
        name, before = _address(target.base)
        if all(isinstance(index, s.Expr) and not index.type.rank for index in before):
            return name, before + target.indices
    return None, ()


@dataclass
class _Use:
    """A use records how the body of a loop reads and writes one variable."""

    writes: list[s.Assign] = field(default_factory=list)
    read: bool = False
    positions: set[int] | None = None
    """Where every access has the loop's own counter as its index."""

    @property
    def independent(self) -> bool:
        """Say whether each pass has its own part of the variable."""
        return bool(self.positions)


def _uses(loop: s.For | s.While) -> dict[str, _Use]:
    uses: dict[str, _Use] = {}
    counter = getattr(loop, "name", None)

    def access(name: str, indices: tuple[s.Expr | s.Span, ...]) -> _Use:
        use = uses.setdefault(name, _Use())
        counted = {at for at, index in enumerate(indices) if isinstance(index, s.Name) and index.name == counter}
        use.positions = counted if use.positions is None else use.positions & counted
        for operand in s.index_operands(indices):
            visit(operand)
        return use

    def visit(expr: s.Expr) -> None:
        name, indices = _address(expr)
        if name is not None:
            access(name, indices).read = True
        elif not (isinstance(expr, s.Call) and expr.name in SIZE_FUNCTIONS and isinstance(expr.args[0], s.Name)):
            for operand in s.operands(expr):
                visit(operand)

    local = {node.name for node in s.statements(loop.body) if isinstance(node, s.Declare)}
    for node in s.statements((loop,) if isinstance(loop, s.While) else loop.body):
        if not isinstance(node, s.Assign):
            for expr in s.expressions(node):
                visit(expr)
            continue
        name, indices = _address(node.target)
        for root in s.roots(node.target):
            access(root.name, indices).writes.append(node)
        visit(node.value)
        if name is None or node.operator not in ("", "+", "-"):
            visit(node.target)
    return {name: use for name, use in uses.items() if name not in local}
