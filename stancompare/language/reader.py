"""Read stanc's s-expression into the typed tree. That format is unstable, so only this module knows it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from stancompare.language import syntax as s
from stancompare.language.source import Source

Node = Any

_TOKEN = re.compile(r'[()]|[^\s()"]+|"(?:[^"\\]|\\.)*"', re.DOTALL)
_BLOCKS = ("data", "transformed data", "parameters", "transformed parameters", "model")
_BASES = {
    "Int": "int", "Real": "real", "Vector": "vector", "RowVector": "row_vector", "Matrix": "matrix",
    "Complex": "complex", "ComplexVector": "complex_vector", "ComplexRowVector": "complex_row_vector",
    "ComplexMatrix": "complex_matrix", "Tuple": "tuple", "Fun": "function", "MathLibraryFunction": "function",
}  # fmt: skip
_OPERATORS = {
    "Plus": "+", "Minus": "-", "Times": "*", "Divide": "/", "IntDivide": "%/%", "Modulo": "%", "LDivide": "\\",
    "EltTimes": ".*", "EltDivide": "./", "Pow": "^", "EltPow": ".^", "Or": "||", "And": "&&", "Equals": "==",
    "NEquals": "!=", "Less": "<", "Leq": "<=", "Greater": ">", "Geq": ">=", "PNot": "!", "PMinus": "neg",
    "Transpose": "'", "ArrayExpr": "{}", "RowVectorExpr": "[]", "TupleExpr": "()",
}  # fmt: skip
_CONSTRAINTS = {
    "Ordered": "ordered", "PositiveOrdered": "positive_ordered", "Simplex": "simplex", "UnitVector": "unit_vector",
    "SumToZero": "sum_to_zero", "CholeskyCorr": "cholesky_factor_corr", "CholeskyCov": "cholesky_factor_cov",
    "Correlation": "corr_matrix", "Covariance": "cov_matrix", "StochasticRow": "row_stochastic_matrix",
    "StochasticColumn": "column_stochastic_matrix", "TupleTransformation": "tuple",
}  # fmt: skip
_JUMPS = {"Break": "break", "Continue": "continue", "Reject": "reject", "FatalError": "fatal_error"}
_COMPOUND = ("Block", "Profile", "IfThenElse", "For", "ForEach", "While")


class Unreadable(Exception):
    """The tree has something that this module does not know."""


def _nested(tree: str) -> Node:
    """Turn an s-expression into nested lists, with every atom left as text."""
    current: list[Node] = []
    around = []
    for token in _TOKEN.findall(tree):
        if token == "(":
            around.append(current)
            current = []
        elif token == ")":
            around[-1].append(current)
            current = around.pop()
        else:
            current.append(token)
    return current[0]


@lru_cache(maxsize=64)
def read_program(tree: str, source: Source) -> s.Program:
    try:
        blocks = _fields(_nested(tree))

        def nodes(key: str) -> list[Node]:
            return _fields(blocks[key][0])["stmts"] if blocks[key] else []

        def places(title: str, top_level: bool = False) -> Iterator[s.Place]:
            extents = source.blocks[title].statements if title in source.blocks else ()
            return (source.place(extent) for extent in extents if extent.top_level or not top_level)

        read = {title: _body(nodes(title.replace(" ", "") + "block"), places(title)) for title in _BLOCKS}
        read["generated quantities"] = _outputs(nodes("generatedquantitiesblock"), places("generated quantities", True))
        return s.Program(_functions(nodes("functionblock"), places("functions")), read)
    except (KeyError, IndexError, TypeError, ValueError, StopIteration, RecursionError) as error:
        raise Unreadable(f"{type(error).__name__}: {error}") from error


def _fields(node: Node) -> dict[str, Node]:
    return dict(node)


def _tag(node: Node) -> str:
    return node if isinstance(node, str) else node[0]


def _name(node: Node) -> str:
    return _fields(node)["name"]


def _normalised(name: str) -> str:
    return re.sub(r"_lup([dm]f)$", r"_lp\1", name)


def _functions(nodes: list[Node], places: Iterator[s.Place]) -> tuple[s.Function, ...]:
    functions = []
    for node in nodes:
        fields = _fields(_fields(node)["stmt"][1:])
        body = _body([fields["body"]], places)
        if _fields(fields["body"])["stmt"] != "Skip":
            arguments = tuple((_name(name), _type(kind)) for _, kind, name in fields["arguments"])
            functions.append(s.Function(_name(fields["funname"]), arguments, body))
    return tuple(functions)


def _outputs(nodes: list[Node], places: Iterator[s.Place]) -> s.Body:
    declared: list[s.Statement] = []
    for node in (_fields(node)["stmt"] for node in nodes):
        if _tag(node) not in _COMPOUND:
            place = next(places)
            if _tag(node) == "VarDecl":
                fields = _fields(node[1:])
                names = [_name(_fields(variable)["identifier"]) for variable in fields["variables"]]
                declared += [s.Declare(place, name, _sized(fields["decl_type"])) for name in names]
    return tuple(declared)


def _body(nodes: list[Node], places: Iterator[s.Place]) -> s.Body:
    return tuple(statement for node in nodes for statement in _statement(_fields(node)["stmt"], places))


def _inner(nodes: list[Node], places: Iterator[s.Place]) -> s.Body:
    """Return the body of a loop or a branch, without its own braces."""
    body = _body(nodes, places)
    return body[0].body if len(body) == 1 and isinstance(body[0], s.Block) else body


def _statement(node: Node, places: Iterator[s.Place]) -> list[s.Statement]:
    match node:
        case ["Block", body] | ["Profile", _, body]:
            return [s.Block(_body(body, places))]
        case ["IfThenElse", condition, body, otherwise]:
            return [s.If(_expr(condition), _inner([body], places), _inner(otherwise, places))]
        case ["For", *rest]:
            f = _fields(rest)
            first, last = _expr(f["lower_bound"]), _expr(f["upper_bound"])
            return [s.For(_name(f["loop_variable"]), first, last, _inner([f["loop_body"]], places))]
        case ["ForEach", name, container, body]:
            return [s.ForEach(_name(name), _expr(container), _inner([body], places))]
        case ["While", condition, body]:
            return [s.While(_expr(condition), _inner([body], places))]
    place = next(places)
    match node:
        case "Skip" | ["Print", _]:
            return []
        case ["VarDecl", *rest]:
            return _declarations(_fields(rest), place)
        case ["Assignment", *rest]:
            f = _fields(rest)
            operator = "" if f["assign_op"] == "Assign" else _OPERATORS[f["assign_op"][1]]
            return [s.Assign(place, _target(f["assign_lhs"]), _expr(f["assign_rhs"]), operator)]
        case ["Tilde", *rest]:
            return [s.Increment(place, _tilde(_fields(rest)))]
        case ["TargetPE" | "JacobianPE" as kind, value]:
            return [s.Increment(place, _expr(value), jacobian=kind == "JacobianPE")]
        case ["NRFunApp", kind, name, args]:
            return [s.Invoke(place, _call(s.Type("void"), kind, _name(name), args))]
        case ["Return", value]:
            return [s.Return(place, _expr(value))]
        case "ReturnVoid":
            return [s.Return(place, None)]
    return [s.Jump(place, _JUMPS[_tag(node)])]


def _declarations(fields: dict[str, Node], place: s.Place) -> list[s.Statement]:
    limits: dict[str, Any] = {}
    match fields["transformation"]:
        case "Identity":
            pass
        case ["Offset", _]:
            limits = {"has_offset": True}
        case ["Lower", lower]:
            limits = {"lower": _expr(lower)}
        case ["Upper", upper]:
            limits = {"upper": _expr(upper)}
        case ["LowerUpper", lower, upper]:
            limits = {"lower": _expr(lower), "upper": _expr(upper)}
        case ["Multiplier", multiplier]:
            limits = {"multiplier": _expr(multiplier)}
        case ["OffsetMultiplier", _, multiplier]:
            limits = {"multiplier": _expr(multiplier), "has_offset": True}
        case other:
            limits = {"constraint": _CONSTRAINTS[_tag(other)]}
    sized = _sized(fields["decl_type"])
    return [
        s.Declare(place, _name(f["identifier"]), sized, next(map(_expr, f["initial_value"]), None), **limits)
        for f in map(_fields, fields["variables"])
    ]


def _sized(node: Node) -> s.Sized:
    match node:
        case ["SArray", element, size]:
            inner = _sized(element)
            return s.Sized(s.Type(inner.type.base, inner.type.arrays + 1), (_expr(size), *inner.dims), inner.parts)
        case ["STuple", parts]:
            return s.Sized(s.Type("tuple"), parts=tuple(map(_sized, parts)))
    sizes = [] if isinstance(node, str) else [size for size in node[1:] if not isinstance(size, str)]
    return s.Sized(s.Type(_BASES[_tag(node)[1:]]), tuple(map(_expr, sizes)))


def _type(node: Node) -> s.Type:
    if _tag(node) == "UArray":
        inner = _type(node[1])
        return s.Type(inner.base, inner.arrays + 1)
    return s.Type(_BASES[_tag(node)[1:]])


def _tilde(fields: dict[str, Node]) -> s.Expr:
    suffix = {"FnLpdf": "_lpdf", "FnLpmf": "_lpmf"}[fields["kind"][1][0]]
    density = _call(s.REAL, fields["kind"], _name(fields["distribution"]) + suffix, [fields["arg"], *fields["args"]])
    match fields["truncation"]:
        case "NoTruncate":
            return density
        case ["TruncateUpFrom", lower]:
            return s.Call(s.REAL, "T[]", (density, _expr(lower), s.NO_LIMIT))
        case ["TruncateDownFrom", upper]:
            return s.Call(s.REAL, "T[]", (density, s.NO_LIMIT, _expr(upper)))
        case ["TruncateBetween", lower, upper]:
            return s.Call(s.REAL, "T[]", (density, _expr(lower), _expr(upper)))
    raise KeyError(_tag(fields["truncation"]))


def _call(type_: s.Type, kind: Node, name: str, args: list[Node]) -> s.Call:
    user = {"UserDefined": True, "StanLib": False}[_tag(kind)]
    return s.Call(type_, _normalised(name), tuple(map(_expr, args)), user)


def _target(node: Node) -> s.Expr:
    match node:
        case ["LValue", value]:
            return _lvalue(value)
        case ["LTuplePack", *rest]:
            return s.Call(s.Type("tuple"), "()", tuple(map(_target, _fields(rest)["lvals"])))
    raise KeyError(_tag(node))


def _lvalue(node: Node) -> s.Expr:
    fields = _fields(node)
    type_ = _type(_fields(fields["lmeta"])["type_"])
    match fields["lval"]:
        case ["LVariable", name]:
            return s.Name(type_, _name(name))
        case ["LIndexed", base, indices]:
            return s.Index(type_, _lvalue(base), tuple(map(_index, indices)))
        case ["LTupleProjection", base, part]:
            return s.Call(type_, f".{part}", (_lvalue(base),))
    raise KeyError(_tag(fields["lval"]))


def _expr(node: Node) -> s.Expr:
    fields = _fields(node)
    type_ = _type(_fields(fields["emeta"])["type_"])
    match fields["expr"]:
        case ["Variable", name]:
            return s.Name(type_, _normalised(_name(name)) if type_.base == "function" else _name(name))
        case ["IntNumeral" | "RealNumeral", text]:
            return s.Literal(type_, text)
        case ["ImagNumeral", text]:
            return s.Literal(type_, f"{text}i")
        case ["Paren", inner] | ["Promotion", inner, *_] | ["PrefixOp", "PPlus", inner]:
            return _expr(inner)
        case ["BinOp", left, operator, right]:
            return s.Call(type_, _OPERATORS[operator], (_expr(left), _expr(right)))
        case ["PrefixOp", operator, inner] | ["PostfixOp", inner, operator]:
            return s.Call(type_, _OPERATORS[operator], (_expr(inner),))
        case ["TernaryIf", *parts]:
            return s.Call(type_, "?:", tuple(map(_expr, parts)))
        case ["FunApp" | "CondDistApp", kind, name, args]:
            return _call(type_, kind, _name(name), args)
        case ["ArrayExpr" | "RowVectorExpr" | "TupleExpr" as kind, items]:
            return s.Call(type_, _OPERATORS[kind], tuple(map(_expr, items)))
        case ["TupleProjection", base, part]:
            return s.Call(type_, f".{part}", (_expr(base),))
        case ["Indexed", base, indices]:
            return s.Index(type_, _expr(base), tuple(map(_index, indices)))
        case "GetTarget":
            return s.Call(type_, "target", ())
    raise KeyError(_tag(fields["expr"]))


def _index(node: Node) -> s.Expr | s.Span:
    match node:
        case "All":
            return s.Span(None, None)
        case ["Single", index]:
            return _expr(index)
        case ["Upfrom", first]:
            return s.Span(_expr(first), None)
        case ["Downfrom", last]:
            return s.Span(None, _expr(last))
        case ["Between", first, last]:
            return s.Span(_expr(first), _expr(last))
    raise KeyError(_tag(node))
