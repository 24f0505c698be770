"""Find the range and the kind of a value over the whole prior, by interval arithmetic on whole variables."""

from dataclasses import dataclass, field, replace

import numpy as np

from stancompare.language import syntax as s
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.distributions import recognise
from stancompare.symbolic.functions import COMPARISONS, INF, UNARY
from stancompare.symbolic.graph import (
    Carried,
    Counter,
    Local,
    Unset,
    Update,
    Variable,
    free_loops,
    sources,
    unwrapped,
    varies,
)
from stancompare.symbolic.views import Environment, View

Range = tuple[float, float]
LINE, EMPTY, POSITIVE, UNIT = (-INF, INF), (INF, -INF), (0.0, INF), (0.0, 1.0)

COPIES = {"?:", "{}", "[]", "'", "flat", "reverse", "diagonal", "append", "fmin", "fmax", "min", "max"}
GP_COVARIANCES = {
    "gp_exp_quad_cov", "gp_exponential_cov", "gp_matern32_cov", "gp_matern52_cov", "gp_periodic_cov", "gp_dot_prod_cov",
}  # fmt: skip
SQUARES = {"multiply_lower_tri_self_transpose", "tcrossprod", "crossprod"}
_POSITIVE_FUNCTIONS = {
    "variance", "norm1", "norm2", "hypot", "distance", "squared_distance", "rows_dot_self", "columns_dot_self",
}  # fmt: skip
_CONSTRAINED = {
    **dict.fromkeys(("simplex", "row_stochastic_matrix", "column_stochastic_matrix"), UNIT),
    **dict.fromkeys(("unit_vector", "corr_matrix", "cholesky_factor_corr"), (-1.0, 1.0)),
    "positive_ordered": POSITIVE,
}
_KINDS = {
    "simplex": "simplex", "ordered": "ordered", "positive_ordered": "ordered", "cov_matrix": "covariance",
    "corr_matrix": "covariance", "cholesky_factor_corr": "cholesky", "cholesky_factor_cov": "cholesky",
}  # fmt: skip


@dataclass
class Ranges:
    """This bounds expressions over the whole prior, and remembers the bounds that it has worked out."""

    env: Environment
    supports: dict[Variable, Range]
    """The supports of the priors, where they are narrower than the whole line."""
    known: dict[s.Expr, Range] = field(default_factory=dict)

    def inside(self, expr: s.Expr, outer: Range) -> bool:
        low, high = self.of(expr)
        return low >= outer[0] and high <= outer[1]

    def in_order(self, low: s.Expr, high: s.Expr) -> bool:
        """Say whether the first is never above the second."""
        first, second = unwrapped(low), unwrapped(high)
        declared = (isinstance(second, Variable) and second.declared.lower is first) or (
            isinstance(first, Variable) and first.declared.upper is second
        )
        return declared or self.of(low)[1] <= self.of(high)[0]

    def of(self, expr: s.Expr) -> Range:
        if expr not in self.known:
            with np.errstate(all="ignore"):
                low, high = self.exactly(expr) or self.bounded(expr)
            self.known[expr] = -INF if np.isnan(low) else float(low), INF if np.isnan(high) else float(high)
        return self.known[expr]

    def exactly(self, expr: s.Expr) -> Range | None:
        if varies(expr) or free_loops(expr) or isinstance(expr, Unset):
            return None
        try:
            values = self.env.view(expr).elements()[1].constants()
        except Unknown:
            return None
        return np.fmin.reduce(values, initial=INF), np.fmax.reduce(values, initial=-INF)

    def bounded(self, expr: s.Expr) -> Range:
        match expr:
            case Unset():
                return EMPTY
            case Variable():
                low, high = _CONSTRAINED.get(expr.declared.constraint) or self.supports.get(expr, LINE)
                lower, upper = expr.declared.lower, expr.declared.upper
                return max(low, self.of(lower)[0] if lower else -INF), min(high, self.of(upper)[1] if upper else INF)
            case Counter():
                return self.of(expr.loop.first)[0], self.of(expr.loop.last)[1]
            case Update(write=write) if write.adds:
                return _plus(self.of(expr.base), _summed(self.of(write.value)))
            case Local() | s.Index() | Update():
                return _hull(list(map(self.of, sources(expr))))
            case Carried():
                # By induction: positive values stay positive.
                assuming = replace(self, known={**self.known, expr: POSITIVE})
                return POSITIVE if all(assuming.inside(source, POSITIVE) for source in sources(expr)) else LINE
            case s.Call(user=False):
                return self.called(expr)
        return LINE

    def called(self, expr: s.Call) -> Range:
        name, args = expr.name, expr.args
        if use := recognise(expr):
            if use.function == "cdf":
                return UNIT
            return LINE if use.function == "density" and not use.rule.discrete else (-INF, 0)
        if name in UNARY and len(args) == 1:
            rule, (low, high) = UNARY[name], self.of(args[0])
            if name == "square" or (name == "inv" and low >= 0):
                ends = np.abs([low, high]) ** (2.0 if name == "square" else -1.0)
                return 0 if low < 0 < high else ends.min(), ends.max()
            ends = np.asarray(rule.apply(np.clip([low, high], *rule.domain)), float)
            return rule.image or (ends.min(), ends.max())
        if name in COPIES:
            ranges = list(map(self.of, sources(expr)))
            pick = {"fmin": min, "fmax": max}.get(name)
            return (pick(ranges[0][0], ranges[1][0]), pick(ranges[0][1], ranges[1][1])) if pick else _hull(ranges)
        if name in _POSITIVE_FUNCTIONS:
            return POSITIVE
        if name in (*COMPARISONS, "&&", "||", "softmax"):
            return UNIT
        return self.arithmetic(name, args)

    def arithmetic(self, name: str, args: tuple[s.Expr, ...]) -> Range:
        match name, [self.of(arg) for arg in args if arg.type.plain]:
            case "repeat", [first, *_]:
                return first
            case "+", [a, b]:
                return _plus(a, b)
            case "-", [a, b]:
                return _plus(a, (-b[1], -b[0]))
            case ".*", [a, b]:
                return POSITIVE if unwrapped(args[0]) is unwrapped(args[1]) and a[0] < 0 else _times(a, b)
            case "./", [a, b] if b[0] >= 0:
                return _times(a, (np.divide(1, b[1]), np.divide(1, abs(b[0]))))
            case ".^", [a, b] if a[0] >= 0:
                return UNIT if a[1] <= 1 and b[0] >= 0 else POSITIVE
            case "*", [a, b]:
                return _summed(_times(a, b))
            case "sum" | "cumulative_sum" | "diag_matrix", [a]:
                return _summed(a)
            case "prod", [a] if a[0] >= 0:
                return UNIT if a[1] <= 1 else POSITIVE
        return LINE

    def is_a(self, expr: s.Expr, kind: str) -> bool:
        """Say whether a value is always a `simplex`, `ordered`, a `covariance` matrix or a `cholesky` factor."""
        if not varies(expr):
            return True
        match expr:
            case Variable():
                return _KINDS.get(expr.declared.constraint) == kind
            case Local():
                return self.is_a(expr.value, kind)
            case s.Index():
                return len(expr.indices) <= expr.base.type.arrays and self.is_a(expr.base, kind)
            case Update(write=write) if len(write.indices) <= expr.type.arrays and not write.adds:
                return self.is_a(expr.base, kind) and self.is_a(write.value, kind)
            case Update(write=write) if kind == "covariance" and write.adds and len(write.indices) == 2:
                diagonal = isinstance(write.indices[0], Counter) and write.indices[0] is write.indices[1]
                return diagonal and self.inside(write.value, POSITIVE) and self.is_a(expr.base, kind)
            case s.Call(user=False):
                return self.makes(expr, kind)
        return False

    def makes(self, expr: s.Call, kind: str) -> bool:
        args = expr.args
        if expr.name == ".*" and kind != "simplex":
            orders = args, args[::-1]
            return any(not a.type.rank and self.inside(a, POSITIVE) and self.is_a(b, kind) for a, b in orders)
        match kind, expr.name:
            case "simplex", "softmax":
                return True
            case "ordered", "+" | "-":
                return not args[1].type.rank and self.is_a(args[0], kind)
            case "covariance", name if name in GP_COVARIANCES | SQUARES:
                return True
            case "covariance", "+":
                return all(arg.type == s.MATRIX and self.is_a(arg, kind) for arg in args)
            case "covariance", "quad_form_diag" | "inverse" | "inverse_spd":
                return self.is_a(args[0], kind)
            case "covariance", "add_diag":
                return self.is_a(args[0], kind) and self.inside(args[1], POSITIVE)
            case "covariance" | "cholesky", "diag_matrix":
                return self.inside(args[0], POSITIVE)
            case "cholesky", "cholesky_decompose":
                return True
            case "cholesky", "diag_pre_multiply":
                return self.inside(args[0], POSITIVE) and self.is_a(args[1], kind)
        return False


def sign(view: View) -> int:
    """Return 1 or -1 if the declarations keep a value on that side of 0, and otherwise 0."""
    low, high = Ranges(view.env, {}).of(view.expr)
    return 1 if low >= 0 else -1 if high <= 0 else 0


def _hull(ranges: list[Range]) -> Range:
    return min((low for low, _ in ranges), default=INF), max((high for _, high in ranges), default=-INF)


def _plus(a: Range, b: Range) -> Range:
    return EMPTY if EMPTY in (a, b) else (a[0] + b[0], a[1] + b[1])


def _times(a: Range, b: Range) -> Range:
    corners = [0.0 if 0 in (x, y) else x * y for x in a for y in b]
    return EMPTY if EMPTY in (a, b) else (min(corners), max(corners))


def _summed(a: Range) -> Range:
    """Return the range of a sum of any number of values in this range."""
    return 0 if a[0] >= 0 else -INF, 0 if a[1] <= 0 else INF
