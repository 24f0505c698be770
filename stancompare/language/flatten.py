"""Turn a program's blocks into one run of statements, with its functions written out where they are called.

Every density then has one place, so that the audit can class it and the rewriter can record its value. Local
variables get names of their own. `reduce_sum`, the `_glm` densities, `continue` and loops over containers are
restated in plainer Stan. A call that cannot be written out stays, and the audit treats it as unknown.
"""

import re
from dataclasses import dataclass, replace
from itertools import count

from stancompare.language import syntax as s

PREFIX = "stancompare_"
_MOST_CALLS = 500
_GLM_FAMILIES = "normal|bernoulli_logit|binomial_logit|poisson_log|neg_binomial_2_log|ordered_logistic"
_GLM = re.compile(rf"({_GLM_FAMILIES})(?:_id)?_glm(_lp[dm]f)")

Names = dict[str, s.Expr]


@dataclass(frozen=True, eq=False)
class Inlined(s.Block):
    """This block is the body of a function, written out at one of its calls."""

    place: s.Place
    variate: s.Expr | None
    """Its first argument, if the function is the user's own density or tail probability."""


@dataclass(frozen=True, eq=False)
class Flat:
    """A flat program has the user's functions written out, and a unique name for each local variable."""

    transformed_data: s.Body
    model: s.Body
    """The transformed parameters, as local variables, and then the model block."""


def flatten(program: s.Program) -> Flat:
    flattener = _Flattener(program.functions)
    data = flattener.body(program.block("transformed data"), {}, rename=False)
    return Flat(data, flattener.body(program.block("transformed parameters") + program.block("model"), {}))


def as_written(text: str) -> str:
    """Restore, in text from the flat program, the names that the user gave to the variables."""
    return re.sub(rf"\b{PREFIX}\d+_", "", text)


def like(expr: s.Expr) -> s.Sized | None:
    """Return a declaration that fits the value of `expr`, where its sizes can be asked for."""
    kind = expr.type
    if not kind.plain or (kind.arrays and kind.rank > 1):
        return None
    sizes = ("rows", "cols") if kind.rank == 2 else ("num_elements",) * kind.rank
    return s.Sized(kind, tuple(s.Call(s.INT, size, (expr,)) for size in sizes))


class _Flattener:
    """The flattener copies statements, renaming variables and writing out calls as it goes."""

    def __init__(self, functions: tuple[s.Function, ...]) -> None:
        self.functions = functions
        self.serial = count(1)
        self.calls = count()
        self.open: list[s.Function] = []
        self.result: s.Name | None = None

    def fresh(self, name: str, kind: s.Type) -> s.Name:
        return s.Name(kind, f"{PREFIX}{next(self.serial)}_{name}")

    def body(self, body: s.Body, names: Names, *, rename: bool = True) -> s.Body:
        names = dict(names)
        out: list[s.Statement] = []
        for statement in body:
            self.statement(statement, names, out, rename)
        return tuple(out)

    def statement(self, node: s.Statement, names: Names, out: list[s.Statement], rename: bool) -> None:
        place = getattr(node, "place", None)

        def flat(expr: s.Expr) -> s.Expr:
            return self.expr(expr, names, out, place)

        match node:
            case s.Declare():
                parts = {key: flat(value) for key, value in vars(node).items() if isinstance(value, s.Expr)}
                sized = self.sized(node.sized, names)
                name = self.fresh(node.name, node.sized.type) if rename else s.Name(node.sized.type, node.name)
                names[node.name] = name
                out.append(replace(node, name=name.name, sized=sized, **parts))  # type: ignore[arg-type]
            case s.Assign():
                out.append(_accumulating(replace(node, target=flat(node.target), value=flat(node.value))))
            case s.Increment(value=s.Call(name="?:", args=(condition, first, second))):
                branches = (replace(node, value=first),), (replace(node, value=second),)
                self.statement(s.If(condition, *branches), names, out, rename)
            case s.Increment():
                out.append(replace(node, value=flat(node.value)))
            case s.Invoke():
                if isinstance(call := flat(node.call), s.Call):
                    out.append(replace(node, call=call))
            case s.Return():
                if node.value is not None and self.result is not None:
                    out.append(s.Assign(node.place, self.result, flat(node.value)))
            case s.Block():
                out.append(s.Block(self.body(node.body, names)))
            case s.If():
                out.append(s.If(flat(node.condition), self.body(node.body, names), self.body(node.otherwise, names)))
            case s.For():
                name = self.fresh(node.name, s.INT)
                body = self.body(_without_continue(node.body), names | {node.name: name})
                out.append(s.For(name.name, flat(node.first), flat(node.last), body))
            case s.ForEach():
                name, container = self.fresh(node.name, s.INT), flat(node.container)
                size, item = _items(container, name)
                body = self.body(_without_continue(node.body), names | {node.name: item})
                out.append(s.For(name.name, s.integer(1), size, body))
            case s.While():
                out.append(s.While(flat(node.condition), self.body(node.body, names)))
            case _:
                out.append(node)

    def sized(self, sized: s.Sized, names: Names) -> s.Sized:
        dims = tuple(self.expr(dim, names, [], None) for dim in sized.dims)
        return s.Sized(sized.type, dims, tuple(self.sized(part, names) for part in sized.parts))

    def expr(self, node: s.Expr, names: Names, out: list[s.Statement], place: s.Place | None) -> s.Expr:
        """Flatten an expression. With a `place`, write its calls of user-defined functions out into `out`."""

        def flat(expr: s.Expr) -> s.Expr:
            return self.expr(expr, names, out, place)

        match node:
            case s.Name():
                return names.get(node.name, node)
            case s.Index():
                return s.Index(node.type, flat(node.base), s.map_indices(flat, node.indices))
            case s.Call(name="?:" | "&&" | "||" | "T[]"):
                # These operands are not always evaluated, or must stay a call.
                return replace(node, args=tuple(self.expr(arg, names, out, None) for arg in node.args))
            case s.Call():
                call = _plainer(replace(node, args=tuple(map(flat, node.args))))
                return (call.user and place and self.inline(call, out, place)) or call
        return node

    def inline(self, call: s.Call, out: list[s.Statement], place: s.Place) -> s.Expr | None:
        function = self.overload(call)
        if function is None or function in self.open or next(self.calls) >= _MOST_CALLS:
            return None
        body = _tail_form(function.body, "return")
        if body is None:
            return None
        names: Names = {}
        start: list[s.Statement] = []
        for (name, kind), arg in zip(function.arguments, call.args, strict=True):
            sized = like(arg)
            if arg.type == kind and (sized is None or _cheap(arg)):
                names[name] = arg
            elif sized is None:
                return None
            else:
                names[name] = local = self.fresh(name, kind)
                start.append(s.Declare(place, local.name, replace(sized, type=kind), arg))
        outer, self.result = self.result, self.fresh(function.name, call.type)
        self.open.append(function)
        try:
            return self.write_out(call, _unbraced(body), names, start, out, place)
        finally:
            self.open.pop()
            self.result = outer

    def write_out(
        self, call: s.Call, body: s.Body, names: Names, start: list[s.Statement], out: list[s.Statement], place: s.Place
    ) -> s.Expr | None:
        assert self.result is not None
        if call.type.base == "void" or (call.type.plain and call.type.rank == 0):
            if call.type.base != "void":
                out.append(s.Declare(place, self.result.name, s.Sized(call.type)))
            density = call.name.endswith(("_lpdf", "_lpmf", "_lcdf", "_lccdf"))
            out.append(Inlined((*start, *self.body(body, names)), place, call.args[0] if density else None))
            return self.result
        # A container's size is only known inside, so its variables have to outlive the call.
        *steps, last = body
        if not isinstance(last, s.Return) or last.value is None or last.value.type != call.type:
            return None
        for step in steps:
            self.statement(step, names, start, True)
        value = self.expr(last.value, names, start, last.place)
        out += start
        return value

    def overload(self, call: s.Call) -> s.Function | None:
        given = [arg.type for arg in call.args]
        named = [f for f in self.functions if f.name == call.name and len(f.arguments) == len(given)]
        exact = [f for f in named if [kind for _, kind in f.arguments] == given]
        return (exact or named)[0] if len(exact or named) == 1 else None


def _cheap(expr: s.Expr) -> bool:
    return not any(isinstance(part, s.Call) and part.type != s.INT for part in s.subexpressions(expr))


def _unbraced(body: s.Body) -> s.Body:
    return _unbraced(body[0].body) if len(body) == 1 and isinstance(body[0], s.Block) else body


def _plainer(call: s.Call) -> s.Call:
    if call.name in ("reduce_sum", "reduce_sum_static"):
        function, sliced, _, *shared = call.args
        assert isinstance(function, s.Name)
        return s.Call(s.REAL, function.name, (sliced, s.integer(1), s.Call(s.INT, "size", (sliced,)), *shared), True)
    if _GLM.fullmatch(call.name) and not call.user:
        at = 2 if call.name.startswith("binomial") else 1
        design, *rest = call.args[at:]
        intercept = None if call.name.startswith("ordered") else rest.pop(0)
        kind = s.VECTOR if design.type == s.MATRIX else s.REAL
        predictor = s.Call(kind, "*", (design, rest.pop(0)))
        if intercept is not None:
            predictor = s.Call(s.VECTOR if intercept.type.rank else kind, "+", (intercept, predictor))
        return s.Call(s.REAL, _GLM.sub(r"\1\2", call.name), (*call.args[:at], predictor, *rest))
    return call


def _accumulating(node: s.Assign) -> s.Assign:
    """Restate `x = x + a` as `x += a`."""
    match node:
        case s.Assign(operator="", value=s.Call(name="+" | "-" as sign, args=(first, second))):
            if repr(first) == repr(node.target):
                return replace(node, operator=sign, value=second)
    return node


def _items(container: s.Expr, position: s.Name) -> tuple[s.Expr, s.Expr]:
    kind = container.type
    if not kind.arrays and kind.rank == 2:
        container = s.Call(s.VECTOR, "to_vector", (container,))
    item = s.Type(kind.base, kind.arrays - 1) if kind.arrays else s.REAL if kind.plain else s.Type("complex")
    return s.Call(s.INT, "size", (container,)), s.Index(item, container, (position,))


def _without_continue(body: s.Body) -> s.Body:
    plain = _tail_form(body, "continue")
    return body if plain is None else plain


def _tail_form(body: s.Body, keyword: str) -> s.Body | None:
    """Move what follows each `return` or `continue` into the other branch. Return None if that cannot be done."""

    def leaves(node: s.Statement) -> bool:
        if isinstance(node, s.For | s.ForEach | s.While) and keyword == "continue":
            return False
        direct = isinstance(node, s.Return) if keyword == "return" else getattr(node, "keyword", "") == keyword
        return direct or any(map(leaves, getattr(node, "body", ()) + getattr(node, "otherwise", ())))

    at = next((at for at, node in enumerate(body) if leaves(node)), None)
    if at is None:
        return body
    before, node, after = body[:at], body[at], body[at + 1 :]
    if isinstance(node, s.Return | s.Jump):
        return (*before, node) if keyword == "return" else before
    if isinstance(node, s.Block):
        inner = _tail_form(node.body + after, keyword)
        return None if inner is None else before + inner
    if isinstance(node, s.If):
        first, second = _tail_form(node.body + after, keyword), _tail_form(node.otherwise + after, keyword)
        return None if first is None or second is None else (*before, s.If(node.condition, first, second))
    return None
