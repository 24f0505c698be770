"""Restate Stan's many ways to write one thing in the few that the audit knows, and work out the sizes of values."""

from functools import reduce

from stancompare.language import syntax as s
from stancompare.symbolic.functions import elementwise
from stancompare.symbolic.graph import SIZE_FUNCTIONS, Carried, Local, Update, Variable, call, unwrapped, walk

ONE, ALL = s.integer(1), s.Span(None, None)
_RENAMED = {"^": ".^", "pow": ".^", "add": "+", "subtract": "-", "minus": "neg", "multiply": "*", "divide": "/",
            "elt_multiply": ".*", "elt_divide": "./", "transpose": "'"}  # fmt: skip
_FLATTENERS = ("to_vector", "to_row_vector", "to_array_1d")
_FILLED = {f"{word}_{kind}": value for word, value in (("zeros", 0), ("ones", 1))
           for kind in ("vector", "row_vector", "array", "int_array")}  # fmt: skip


class Unknown(Exception):
    """A value or a size cannot be worked out. The text is a noun phrase, to end "The audit cannot follow ..."."""

    stored = False
    """Whether the compiled program's transformed data would supply the answer."""


def whole(name: str, *args: s.Expr) -> s.Call:
    return s.Call(s.INT, name, args)


def canonical(node: s.Call) -> s.Expr:
    """Restate a call whose operands are canonical already."""
    if node.user or not node.type.plain:
        return node
    kind, name = node.type, _RENAMED.get(node.name, node.name)
    if name in SIZE_FUNCTIONS:
        return _size(node)
    restated = (rule(kind, name, node.args) for rule in (_selection, _rearrangement, _arithmetic, _log_probability))
    return next(filter(None, restated), s.Call(kind, name, node.args))


def _size(node: s.Call) -> s.Expr:
    try:
        dims = sizes(node.args[0])
    except Unknown:
        return node
    kind = node.args[0].type
    if node.name == "size" and kind.arrays:
        return dims[0]
    if node.name in ("rows", "cols"):
        return as_matrix(kind, dims)[node.name == "cols"]
    return reduce(lambda a, b: whole(".*", a, b), dims) if dims else ONE


def _selection(kind: s.Type, name: str, args: tuple[s.Expr, ...]) -> s.Expr | None:
    def run(first: s.Expr, length: s.Expr) -> s.Span:
        return s.Span(first, whole("-", whole("+", first, length), ONE))

    match name, args:
        case "col", (x, j):
            return s.Index(kind, x, (ALL, j))
        case "row", (x, i):
            return s.Index(kind, x, (i,))
        case "head", (x, n):
            return s.Index(kind, x, (s.Span(ONE, n),))
        case "tail", (x, n):
            return s.Index(kind, x, (s.Span(whole("+", whole("-", canonical(whole("size", x)), n), ONE), None),))
        case "segment", (x, first, n):
            return s.Index(kind, x, (run(first, n),))
        case "block", (x, i, j, rows, cols):
            return s.Index(kind, x, (run(i, rows), run(j, cols)))
        case "sub_col", (x, i, j, n):
            return s.Index(kind, x, (run(i, n), j))
        case "sub_row", (x, i, j, n):
            return s.Index(kind, x, (i, run(j, n)))
    return None


def _rearrangement(kind: s.Type, name: str, args: tuple[s.Expr, ...]) -> s.Expr | None:
    match name, args:
        case "rep_vector" | "rep_row_vector" | "rep_array", _:
            return s.Call(kind, "repeat", args)
        case "rep_matrix", (_, _, _):
            return s.Call(kind, "repeat", args)
        case "rep_matrix", (x, n):
            repeated = s.Call(kind, "repeat", (x, n))
            return s.Call(kind, "'", (repeated,)) if x.type == s.VECTOR else repeated
        case _, (n,) if name in _FILLED:
            return s.Call(kind, "repeat", (s.integer(_FILLED[name]), n))
        case "identity_matrix", (n,):
            return s.Call(kind, "diag_matrix", (s.Call(s.VECTOR, "repeat", (ONE, n)),))
        case "append_col", (a, b) if kind == s.MATRIX:
            return s.Call(kind, "'", (s.Call(kind, "append", (_turned(a), _turned(b))),))
        case "append_row" | "append_col" | "append_array", _:
            return s.Call(kind, "append", args)
        case _, (x,) if name in _FLATTENERS and x.type.rank == 2 and x.type.base != "vector":
            by_rows = x if x.type.arrays else s.Call(s.MATRIX, "'", (x,))
            return s.Call(kind, "flat", (by_rows,))
        case _, (x,) if name in (*_FLATTENERS, "'", "to_matrix", "to_array_2d") and x.type.rank == kind.rank:
            return None if name == "'" and kind.rank == 2 else s.Index(kind, x, ())
    return None


def _turned(x: s.Expr) -> s.Expr:
    return s.Call(s.MATRIX, "'", (x,)) if x.type.rank == 2 else x


def _arithmetic(kind: s.Type, name: str, args: tuple[s.Expr, ...]) -> s.Expr | None:
    def total(x: s.Expr, name: str = "sum") -> s.Call:
        return s.Call(s.REAL, name, (x,))

    def pair(a: s.Expr, b: s.Expr) -> s.Call:
        return total(s.Call(s.VECTOR, "[]", (a, b)), "log_sum_exp")

    match name, args:
        case "*", (a, b) if not (a.type.rank and b.type.rank):
            return s.Call(kind, ".*", args)
        case "*" | "dot_product", (a, b) if not kind.rank:
            return total(call(".*", a, b))
        case "/" | "./", (a, b) if not b.type.rank:
            return s.Call(kind, "%/%" if kind == s.INT else "./", args)
        case "min" | "max", (_, _):
            return s.Call(kind, f"f{name}", args)
        case "quad_form" | "quad_form_sym", (m, x) if not kind.rank:
            return total(call(".*", x, s.Call(s.VECTOR, "*", (m, x))))
        case "dot_self", (x,):
            return total(call("square", x))
        case ".^", (x, s.Literal(text="2" | "2." | "2.0")):
            return call("square", x)
        case "mean", (x,):
            return call("./", total(x), canonical(whole("num_elements", x)))
        case "sd", (x,):
            return call("sqrt", total(x, "variance"))
        case "fma", (a, b, c):
            return call("+", call(".*", a, b), c)
        case "lmultiply", (a, b) if any(map(_may_vary, walk(args))):
            return call(".*", a, call("log", b))
        case "log_sum_exp", (a, b) if not kind.rank:
            return pair(a, b)
        case "log_sum_exp", (_, _):
            return s.Call(kind, "log_add_exp", args)
        case "log_mix", (weight, a, b):
            return pair(call("+", call("log", weight), a), call("+", call("log1m", weight), b))
        case "log_mix", (weights, parts) if parts.type.rank == 1:
            return total(call("+", call("log", weights), parts), "log_sum_exp")
        case "log_softmax", (x,) if kind.rank == 1:
            return call("-", x, total(x, "log_sum_exp"))
    return None


def _may_vary(node: s.Expr) -> bool:
    # `varies` would keep its answer, which is not final for a carried value while its loop is being traced.
    return isinstance(node, Carried) or (isinstance(node, Variable) and node.parameter)


def _log_probability(kind: s.Type, name: str, args: tuple[s.Expr, ...]) -> s.Expr | None:
    match name, args:
        case "normal_lcdf", (s.Call(name="neg", args=(limit,)), s.Call(name="neg", args=(mean,)), scale):
            # The way to write an upper tail that keeps its digits in Stan.
            return s.Call(kind, "normal_lccdf", (limit, mean, scale))
        case "log", (s.Call(name="-", args=(s.Call() as a, s.Call() as b)),) if _is_cdf(a) and _is_cdf(b):
            return call("log_diff_exp", *(canonical(call("log", end)) for end in (a, b)))
        case "log" | "log1m", (x,) if isinstance(inner := unwrapped(x), s.Call) and inner.name.endswith("_cdf"):
            scalars = not any(arg.type.rank for arg in inner.args)
            if not inner.user and (name == "log" or scalars):
                return s.Call(kind, inner.name[:-3] + ("lcdf" if name == "log" else "lccdf"), inner.args)
    return None


def _is_cdf(node: s.Call) -> bool:
    return node.name.endswith("_cdf") and not node.user


def as_matrix(kind: s.Type, dims: tuple[s.Expr, ...]) -> tuple[s.Expr, ...]:
    return dims if len(dims) == 2 else (ONE, *dims) if kind.base == "row_vector" else (*dims, ONE)


def sizes(expr: s.Expr) -> tuple[s.Expr, ...]:
    """Return the length of each dimension of a value."""
    if not expr.type.rank:
        return ()
    match expr:
        case Variable() | Local():
            return expr.declared.sized.dims
        case Update() | Carried():
            return expr.dims
        case s.Index():
            return indexed_sizes(sizes(expr.base), expr.indices)
        case s.Call(user=False):
            return _call_sizes(expr)
    raise Unknown("a value whose size is known only when the program runs")


def indexed_sizes(dims: tuple[s.Expr, ...], indices: tuple[s.Expr | s.Span, ...]) -> tuple[s.Expr, ...]:
    kept: list[s.Expr] = []
    for dim, index in zip(dims, indices, strict=False):
        if isinstance(index, s.Span):
            length = whole("+", whole("-", index.last or dim, index.first or ONE), ONE)
            kept.append(whole("fmax", length, s.integer(0)))
        else:
            kept += sizes(index)
    return (*kept, *dims[len(indices) :])


def appended_length(part: s.Expr, kind: s.Type) -> s.Expr:
    return sizes(part)[0] if part.type.rank == kind.rank else ONE


def _call_sizes(expr: s.Call) -> tuple[s.Expr, ...]:
    args = expr.args
    if elementwise(expr) or expr.name in ("softmax", "cumulative_sum", "reverse", "cholesky_decompose"):
        return sizes(max(args, key=lambda arg: arg.type.rank))
    match expr.name:
        case "?:":
            pairs = zip(sizes(args[1]), sizes(args[2]), strict=True)
            return tuple(whole("?:", args[0], first, second) for first, second in pairs)
        case "{}" | "[]" if args:
            return (s.integer(len(args)), *sizes(args[0]))
        case "repeat":
            return (*args[1:], *sizes(args[0]))
        case "'":
            return sizes(args[0])[::-1]
        case "flat":
            return (whole(".*", *sizes(args[0])),)
        case "append":
            length = whole("+", *(appended_length(arg, expr.type) for arg in args))
            rest = sizes(args[0])
            return (length, *rest[len(rest) - expr.type.rank + 1 :])
        case "*":
            rows, cols = as_matrix(args[0].type, sizes(args[0]))[0], as_matrix(args[1].type, sizes(args[1]))[1]
            return (rows, cols) if expr.type.rank == 2 else (cols,) if expr.type.base == "row_vector" else (rows,)
        case "diag_pre_multiply":
            return sizes(args[1])
        case "diag_post_multiply" | "quad_form_diag":
            return sizes(args[0])
        case "multiply_lower_tri_self_transpose":
            return sizes(args[0])[:1] * 2
        case "rows_dot_product" if args[0].type.rank == 2:
            return sizes(args[0])[:1]
        case "diag_matrix":
            return sizes(args[0]) * 2
        case "diagonal":
            return (whole("fmin", *sizes(args[0])),)
    raise Unknown(f"the size of the result of `{expr.name}`")
