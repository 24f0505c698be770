"""Read, evaluate and differentiate arithmetic that a user wrote in --transform or --hypothesis. It is never run."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.wording import listed

# Each function with its derivative.
FUNCTIONS: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "log": (np.log, lambda x: 1 / x),
    "log2": (np.log2, lambda x: 1 / (x * np.log(2))),
    "log10": (np.log10, lambda x: 1 / (x * np.log(10))),
    "log1p": (np.log1p, lambda x: 1 / (1 + x)),
    "exp": (np.exp, np.exp),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "cbrt": (np.cbrt, lambda x: 1 / (3 * np.cbrt(x) ** 2)),
    "logit": (special.logit, lambda x: 1 / (x * (1 - x))),
    "inv_logit": (special.expit, lambda x: special.expit(x) * special.expit(-x)),
    "inv_Phi": (special.ndtri, lambda x: np.sqrt(2 * np.pi) * np.exp(special.ndtri(x) ** 2 / 2)),
    "asin": (np.arcsin, lambda x: 1 / np.sqrt(1 - x**2)),
    "asinh": (np.arcsinh, lambda x: 1 / np.hypot(1, x)),
    "atanh": (np.arctanh, lambda x: 1 / (1 - x**2)),
}
LONGEST = 200


@dataclass(frozen=True)
class Formula:
    text: str
    tree: ast.expr
    variables: frozenset[str]

    @np.errstate(all="ignore")
    def at(self, data: Mapping[str, Array], outcome: str) -> tuple[Array, Array]:
        """Return the formula's values, and its derivatives with respect to the variable `outcome`."""
        return _evaluate(self.tree, data, outcome)


def read_formula(text: str) -> Formula:
    try:
        if len(text) > LONGEST:
            raise ValueError
        tree = ast.parse(text.strip().replace("^", "**"), mode="eval").body
        variables = frozenset(node.id for node in ast.walk(tree) if isinstance(node, ast.Name)) - FUNCTIONS.keys()
        formula = Formula(text.strip(), tree, variables)
        formula.at(dict.fromkeys(variables, np.ones(1)), "")
    except (SyntaxError, ValueError, KeyError):
        raise InputError(
            f"--transform cannot read `{text}`. Write a formula such as logit(y / 100), of up to {LONGEST} characters, "
            f"from data variables, numbers, + - * / ^ and the functions {listed(FUNCTIONS)}."
        ) from None
    return formula


def _evaluate(node: ast.expr, data: Mapping[str, Array], outcome: str) -> tuple[Array, Array]:
    match node:
        case ast.Constant(value=int() | float() as number):
            return np.array(number, float), np.array(0.0)
        case ast.Name(id=name):
            return np.asarray(data[name], float), np.array(float(name == outcome))
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            value, slope = _evaluate(operand, data, outcome)
            return -value, -slope
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]):
            (function, derivative), (value, slope) = FUNCTIONS[name], _evaluate(argument, data, outcome)
            return function(value), _chained(derivative(value), slope)
        case ast.BinOp(left=left, op=operator, right=right):
            (u, du), (v, dv) = _evaluate(left, data, outcome), _evaluate(right, data, outcome)
            match operator:
                case ast.Add():
                    return u + v, du + dv
                case ast.Sub():
                    return u - v, du - dv
                case ast.Mult():
                    return u * v, du * v + u * dv
                case ast.Div():
                    return u / v, (du - u / v * dv) / v
                case ast.Pow():
                    return u**v, _chained(v * u ** (v - 1), du) + _chained(u**v * np.log(u), dv)
    raise ValueError(ast.unparse(node))


def _chained(outer: Array, inner: Array) -> Array:
    """Apply the chain rule, under which a constant has no slope even where the outer derivative does not exist."""
    return np.where(inner == 0, 0.0, outer * inner)
