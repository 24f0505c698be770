"""Print expressions and types as Stan text."""

import re

from stancompare.language import syntax as s

_BRACKETS = ("{}", "[]", "()")
_CONDITIONAL = re.compile(r"_(lpdf|lpmf|lcdf|lccdf|cdf)$")


def show(expr: s.Expr) -> str:
    match expr:
        case s.Literal(text=text):
            return text
        case s.Name(name=name):
            return name
        case s.Index(base=base, indices=indices):
            return f"{_operand(base)}[{', '.join(map(_index, indices))}]"
        case s.Call(name=name, args=args):
            return _call(name, args)
    raise TypeError(f"{type(expr).__name__} has no Stan text")


def show_type(sized: s.Sized) -> str:
    """Return the type of a local variable, which has no constraint."""
    dims, arrays = [show(dim) for dim in sized.dims], sized.type.arrays
    base = f"tuple({', '.join(map(show_type, sized.parts))})" if sized.parts else sized.type.base
    inner = f"{base}[{', '.join(dims[arrays:])}]" if dims[arrays:] else base
    return f"array[{', '.join(dims[:arrays])}] {inner}" if arrays else inner


def _call(name: str, args: tuple[s.Expr, ...]) -> str:
    if name in _BRACKETS:
        return f"{name[0]}{', '.join(map(show, args))}{name[1]}"
    if name in ("neg", "!"):
        return f"{'-' if name == 'neg' else name}{_operand(args[0])}"
    if name == "'" or re.fullmatch(r"\.\d+", name):
        return f"{_operand(args[0])}{name}"
    if name == "?:":
        return "{} ? {} : {}".format(*map(_operand, args))
    if not name.isidentifier():
        return f" {name} ".join(map(_operand, args))
    if _CONDITIONAL.search(name) and len(args) > 1:
        return f"{name}({show(args[0])} | {', '.join(map(show, args[1:]))})"
    return f"{name}({', '.join(map(show, args))})"


def _operand(expr: s.Expr) -> str:
    operator = isinstance(expr, s.Call) and expr.name not in _BRACKETS
    bare = not operator or (isinstance(expr, s.Call) and expr.name.isidentifier() and expr.name != "neg")
    return show(expr) if bare else f"({show(expr)})"


def _index(index: s.Expr | s.Span) -> str:
    if isinstance(index, s.Span):
        return ":".join("" if end is None else _operand(end) for end in (index.first, index.last))
    return show(index)


def declaration(variable: s.Declare) -> str:
    return f"{variable.place.file}, line {variable.place.line}, declares `{variable.place.text}`"
