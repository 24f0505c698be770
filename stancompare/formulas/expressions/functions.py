"""The table of functions that a formula may call, each with R's meaning and R's names for its arguments.

A function either works row by row, or takes a `state` first. It fills that from the fitted rows and reads it for new
ones, so no term's value in a row ever depends on which other rows are predicted with it.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.formulas.expressions.grammar import Node
from stancompare.formulas.expressions.values import (
    Labels,
    Logical,
    Unusable,
    Value,
    choose,
    each,
    labels,
    numbers,
    single,
    single_label,
)
from stancompare.language import arithmetic
from stancompare.wording import THROUGH_BRMS

State = dict[str, Any]
_TRUE, _FALSE, _ONE, _CUBIC = Logical(np.array(1.0)), Logical(np.array(0.0)), np.array(1.0), np.array(3.0)
CONSTANTS: dict[str, Value] = {
    **dict.fromkeys(["TRUE", "T", "True"], _TRUE),
    **dict.fromkeys(["FALSE", "F", "False"], _FALSE),
    **dict.fromkeys(["pi", "np.pi"], np.array(np.pi)),
    "np.e": np.array(math.e),
}
"""A column of the same name comes first."""
MOST_COLUMNS = 100
"""The limit on a polynomial's or a spline's columns, far above any use. It keeps a slip from filling memory."""


def _count(value: Value, name: str, least: int = 1) -> int:
    if (count := single(value)) % 1 or not least <= count <= MOST_COLUMNS:
        raise Unusable(f"`{name}` must be a whole number from {least} to {MOST_COLUMNS}")
    return int(count)


def _rows(x: Value) -> Array:
    if not np.ndim(values := numbers(x)) or not np.isfinite(values).all():
        raise Unusable("it needs a finite number in every row")
    return values


def _scale(state: State, x: Value, center: Value = _TRUE, scale: Value = _TRUE) -> Array:
    def setting(given: Value, fitted: float) -> float | None:
        return (float(fitted) if single(given) else None) if isinstance(given, Logical) else single(given)

    if not state:
        state["center"] = setting(center, _rows(x).mean())
        centred = _rows(x) - (state["center"] or 0)
        state["scale"] = setting(scale, np.sqrt(centred @ centred / max(1, len(centred) - 1)))
    return (numbers(x) - (state["center"] or 0)) / (1 if state["scale"] is None else state["scale"])


def _poly(state: State, x: Value, degree: Value = _ONE, *, raw: Value = _FALSE) -> Array:
    """Orthonormal polynomials, by the three-term recurrence (Kennedy and Gentle 1980, as in R)."""
    count, is_fitting = _count(degree, "degree"), not state
    values = _rows(x) if is_fitting else numbers(x)
    if is_fitting and count >= len(np.unique(values)):
        raise Unusable("the degree must be less than the number of distinct values")
    alpha, norms = state.setdefault("alpha", {}), state.setdefault("norms2", {})
    if single(raw):
        return values[:, None] ** np.arange(1, count + 1)
    before, current, columns = np.zeros(len(values)), np.ones(len(values)), []
    for k in range(count + 1):
        if is_fitting:
            norms[str(k)], alpha[str(k)] = float(current @ current), float(values @ current**2 / (current @ current))
        columns.append(current / np.sqrt(norms[str(k)]))
        if k < count:
            ratio = np.divide(norms[str(k)], norms[str(k - 1)]) if k else 0
            before, current = current, (values - alpha[str(k)]) * current - ratio * before
    return np.column_stack(columns[1:])


def _spline(state: State, x: Value, df: Value | None, knots: Value | None, degree: int, fewest: int) -> Any:
    """Return all the B-splines. A basis with `fewest` degrees of freedom has no inner knot."""
    if not state:
        values = _rows(x)
        if knots is not None:
            inner = sorted(map(single, each(knots)))
        else:
            count = 0 if df is None else _count(df, "df", fewest) - fewest
            inner = np.quantile(values, np.linspace(0, 1, count + 2)[1:-1]).tolist()
        low, high = float(values.min()), float(values.max())
        if (np.diff([low, *inner, high]) <= 0).any():
            raise Unusable("its knots must differ, and lie inside the range of the values. Give fewer, or others")
        state["knots"] = [low] * (degree + 1) + inner + [high] * (degree + 1)
    return scipy.interpolate.BSpline(state["knots"], np.eye(len(state["knots"]) - degree - 1)[:, 1:], degree)


def _bs(state: State, x: Value, df: Value | None = None, knots: Value | None = None, degree: Value = _CUBIC) -> Array:
    power = _count(degree, "degree")
    return _spline(state, x, df, knots, power, power)(numbers(x))


def _ns(state: State, x: Value, df: Value | None = None, knots: Value | None = None) -> Array:
    """Natural cubic splines: those with no curvature at the outer knots, and straight beyond them."""
    spline = _spline(state, x, df, knots, 3, 1)
    ends = spline.t[[0, -1]]
    inside = np.clip(numbers(x), *ends)
    basis = spline(inside) + (numbers(x) - inside)[:, None] * spline(inside, 1)
    return basis @ np.linalg.qr(spline(ends, 2).T, mode="complete").Q[:, 2:]


def _factor(x: Value, *, levels: Value | None = None) -> Labels:
    order = labels(x).order if levels is None else list(dict.fromkeys(map(single_label, each(levels))))
    if lacking := set(np.ravel(labels(x).cells)) - {"", *order}:
        raise Unusable(f"`{min(lacking)}` is not among its levels")
    return Labels(labels(x).cells, order)


def _relevel(state: State, x: Value, ref: Value) -> Labels:
    if not isinstance(x, Labels) or not isinstance(ref, Labels) or not (state or single_label(ref) in x.order):
        raise Unusable("it needs labels and one of them in quotes, as in relevel(factor(dose), ref='2')")
    return replace(x, order=list(dict.fromkeys([single_label(ref), *x.order])))


def _summary(statistic: Callable[[Array], Any]) -> Callable[..., Value]:
    def remembered(state: State, x: Value) -> Array:
        if not state:
            state["value"] = float(statistic(_rows(x)))
        return np.array(state["value"], float)

    return remembered


def _of_one(function: Callable[[Array], Array]) -> Callable[..., Value]:
    return lambda x: function(numbers(x))


def _of_two(function: Callable[[Array, Array], Array]) -> Callable[..., Value]:
    return lambda x, y, /: function(numbers(x), numbers(y))


_SAME_IN_NUMPY = "abs sign floor sqrt exp expm1 log2 log10 log1p sin cos tan sinh cosh tanh"
_ONLY_NUMPY = "log exp2 square cbrt ceil absolute reciprocal arcsin arccos arctan arcsinh arccosh arctanh radians"
_OF_ONE = {
    **{name: function for name, (function, _) in arithmetic.FUNCTIONS.items()},
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY.split()},
    **{f"np.{name}": getattr(np, name) for name in f"{_SAME_IN_NUMPY} {_ONLY_NUMPY}".split()},
    "acos": np.arccos, "atan": np.arctan, "ceiling": np.ceil, "round": np.round, "exp2": np.exp2,
    "qlogis": scipy.special.logit, "plogis": scipy.special.expit, "qnorm": scipy.special.ndtri,
    "as.numeric": np.asarray,
}  # fmt: skip
_SUMMARIES = {name: getattr(np, name) for name in ("mean", "median", "min", "max")} | {"sd": partial(np.std, ddof=1)}
FACTORS = ("factor", "as.factor", "C")
FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: _of_one(function) for name, function in _OF_ONE.items()},
    **{f"np.{name}": _of_two(getattr(np, name)) for name in ("minimum", "maximum", "power", "hypot", "arctan2")},
    **{name: _summary(statistic) for name, statistic in _SUMMARIES.items()},
    **dict.fromkeys(FACTORS, _factor),
    "I": lambda x: x,
    "c": lambda *values: list(values),
    "log": lambda x, base=CONSTANTS["np.e"]: np.log(numbers(x)) / np.log(numbers(base)),
    "pmin": lambda x, *others: reduce(np.minimum, map(numbers, others), numbers(x)),
    "pmax": lambda x, *others: reduce(np.maximum, map(numbers, others), numbers(x)),
    "np.clip": lambda x, low, high, /: np.clip(numbers(x), numbers(low), numbers(high)),
    "np.round": lambda x, digits=_FALSE, /: np.round(numbers(x), _count(digits, "digits", 0)),
    "ifelse": choose,
    "np.where": choose,
    "relevel": _relevel,
    "scale": _scale,
    "center": lambda state, x: _scale(state, x, scale=_FALSE),
    "poly": _poly,
    "bs": _bs,
    "ns": _ns,
}
REMEMBERING = frozenset(name for name, call in FUNCTIONS.items() if "state" in inspect.signature(call).parameters)


OF_BRMS = ("s", "t2", "gp", "mo", "me", "mi", "cs", "ar", "ma", "arma", "car", "sar", "cosy", "gr", "mm", "mvbind")
"""The terms that brms has, and formulas lack."""


def arguments(call: Node) -> tuple[list[Node], dict[str, Node]]:
    """Return a call's arguments by position and by name, or refuse a call that the table does not allow."""
    if call.word not in FUNCTIONS:
        raise Unusable(
            f"there is no function `{call.word}`. The usual ones are log, sqrt, scale, poly, bs, factor and I, and "
            "the manual's page on formulas lists them all" + (f". {THROUGH_BRMS}" if call.word in OF_BRMS else "")
        )
    placed = [part for part in call.parts if part.kind != "argument"]
    named = {part.word: part.parts[0] for part in call.parts if part.kind == "argument"}
    whole = inspect.signature(FUNCTIONS[call.word])
    signature = whole.replace(parameters=[each for each in whole.parameters.values() if each.name != "state"])
    try:
        signature.bind(*placed, **named)
        if len(placed) + len(named) == len(call.parts):
            return placed, named
    except TypeError:
        pass
    takes = (f"{name}=" if each.kind is each.KEYWORD_ONLY else name for name, each in signature.parameters.items())
    raise Unusable(f"`{call}` does not fit the arguments of {call.word}({', '.join(takes)})")
