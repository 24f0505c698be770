"""These tables hold what the audit knows of Stan's plain functions. Any other function is opaque to it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.language import syntax as s

INF = math.inf


@dataclass(frozen=True)
class Unary:
    """This describes a function of one number."""

    apply: Callable[[Array], Array]
    domain: tuple[float, float] = (-INF, INF)
    image: tuple[float, float] | None = None
    """None for a monotone function, whose image follows from the ends of its argument's range."""


UNARY = {
    "neg": Unary(np.negative),
    "!": Unary(lambda x: x == 0, image=(0, 1)),
    "abs": Unary(np.abs, image=(0, INF)),
    "asin": Unary(np.arcsin, (-1, 1)),
    "acos": Unary(np.arccos, (-1, 1)),
    "asinh": Unary(np.arcsinh),
    "atan": Unary(np.arctan),
    "atanh": Unary(np.arctanh, (-1, 1)),
    "cbrt": Unary(np.cbrt),
    "ceil": Unary(np.ceil),
    "cos": Unary(np.cos, image=(-1, 1)),
    "cosh": Unary(np.cosh, image=(1, INF)),
    "erf": Unary(special.erf),
    "erfc": Unary(special.erfc),
    "exp": Unary(np.exp),
    "exp2": Unary(np.exp2),
    "expm1": Unary(np.expm1),
    "floor": Unary(np.floor),
    "int_step": Unary(lambda x: x > 0),
    "inv": Unary(lambda x: 1 / x, image=(-INF, INF)),
    "inv_cloglog": Unary(lambda x: -np.expm1(-np.exp(x))),
    "inv_logit": Unary(special.expit),
    "inv_Phi": Unary(special.ndtri, (0, 1)),
    "inv_sqrt": Unary(lambda x: 1 / np.sqrt(x), (0, INF)),
    "inv_square": Unary(lambda x: x**-2.0, image=(0, INF)),
    "is_inf": Unary(np.isinf, image=(0, 1)),
    "is_nan": Unary(np.isnan, image=(0, 1)),
    "lgamma": Unary(lambda x: np.where(np.isinf(x), INF, special.gammaln(x)), image=(-INF, INF)),
    "log": Unary(np.log, (0, INF)),
    "log10": Unary(np.log10, (0, INF)),
    "log1m": Unary(lambda x: np.log1p(-x), (-INF, 1)),
    "log1m_exp": Unary(lambda x: np.log(-np.expm1(x)), (-INF, 0)),
    "log1m_inv_logit": Unary(lambda x: special.log_expit(-x)),
    "log1p": Unary(np.log1p, (-1, INF)),
    "log1p_exp": Unary(lambda x: np.logaddexp(0, x)),
    "log2": Unary(np.log2, (0, INF)),
    "log_inv_logit": Unary(special.log_expit),
    "logit": Unary(special.logit, (0, 1)),
    "Phi": Unary(special.ndtr),
    "Phi_approx": Unary(lambda x: special.expit(0.07056 * x**3 + 1.5976 * x)),
    "round": Unary(lambda x: np.trunc(x + np.copysign(np.nextafter(0.5, 0), x))),
    "sin": Unary(np.sin, image=(-1, 1)),
    "sinh": Unary(np.sinh),
    "sqrt": Unary(np.sqrt, (0, INF)),
    "square": Unary(np.square, image=(0, INF)),
    "step": Unary(lambda x: x >= 0),
    "tan": Unary(np.tan, image=(-INF, INF)),
    "tanh": Unary(np.tanh),
    "tgamma": Unary(special.gamma, (0, INF), (0, INF)),
    "to_int": Unary(np.trunc),
    "trunc": Unary(np.trunc),
}

COMPARISONS: dict[str, Callable[[Array, Array], Array]] = {
    "==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
}  # fmt: skip

BINARY: dict[str, Callable[[Array, Array], Array]] = COMPARISONS | {
    "+": np.add,
    "-": np.subtract,
    ".*": np.multiply,
    "./": np.divide,
    ".^": np.power,
    "%/%": lambda a, b: np.trunc(a / b),
    "%": np.fmod,
    "fmin": np.fmin,
    "fmax": np.fmax,
    "hypot": np.hypot,
    "choose": special.binom,
    "lbeta": special.betaln,
    "lchoose": lambda n, k: np.where(k == 0, 0, -np.log1p(n) - special.betaln(n - k + 1, k + 1)),
    "lmultiply": lambda a, b: np.where((a == 0) & (b == 0), 0, a * np.log(b)),
    "log_inv_logit_diff": lambda a, b: special.log_expit(a) + special.log_expit(-b) + np.log(-np.expm1(b - a)),
    "log_diff_exp": lambda a, b: np.where((b == -INF) & (a < INF), a, a + np.log(-np.expm1(b - a))),
}

CONSTANTS = {
    "pi": math.pi, "e": math.e, "sqrt2": math.sqrt(2), "log2": math.log(2), "log10": math.log(10),
    "positive_infinity": INF, "negative_infinity": -INF, "not_a_number": math.nan, "machine_precision": 2.0**-52,
}  # fmt: skip

REDUCTIONS = ("sum", "prod", "min", "max", "log_sum_exp", "variance")
"""Each of these reduces one container to one number."""

STEPS = {"?:", "!", "step", "int_step", "floor", "ceil", "round", "trunc", "%", *COMPARISONS}
CORNERS = {"abs", "fmin", "fmax", "min", "max"}
"""With these and `STEPS`, two functions can agree over a whole range and differ beyond it."""


def elementwise(expr: s.Expr) -> bool:
    if not isinstance(expr, s.Call) or expr.user or not expr.type.plain:
        return False
    return (len(expr.args) == 1 and expr.name in UNARY) or (len(expr.args) == 2 and expr.name in BINARY)


def reduction(expr: s.Expr) -> bool:
    return isinstance(expr, s.Call) and not expr.user and expr.name in REDUCTIONS and expr.args[0].type.plain
