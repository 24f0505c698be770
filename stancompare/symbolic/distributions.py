"""This is the table of the distributions that the audit knows, with one row for each.

Each is normalised over its support for all valid arguments. `wiener` is absent because it is not.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from scipy.special import expit

from stancompare.language import syntax as s

INF = math.inf
_RANKS = {"vector": 1, "simplex": 1, "ordered": 1, "positives": 1, "matrix": 2, "covariance": 2, "cholesky": 2}


@dataclass(frozen=True)
class Argument:
    """This stands for the value of an argument, counted from 0 after the variate."""

    position: int


@dataclass(frozen=True)
class Rule:
    """A rule says what is known of one family of distributions."""

    arguments: str
    """What each must be: `real`, `positive`, `probability`, or one of the kinds of container in `_RANKS`."""
    law: Callable[..., Any] | None = None
    """The arguments -> the same distribution in SciPy. Needed only to cut it or to draw from it."""
    support: tuple[float | Argument, float | Argument] = (-INF, INF)
    centre: float | Argument | None = None
    """The point about which it is symmetric."""
    variate: str = "real"
    """`real`, `count`, `angle`, `vector`, `matrix`, `counts` (given their total), or a constrained type."""

    @property
    def discrete(self) -> bool:
        return self.variate in ("count", "counts")

    @property
    def ranks(self) -> tuple[int, ...]:
        """Return the number of dimensions of the variate and of each argument, in one unvectorised call."""
        variate = {"real": 0, "count": 0, "angle": 0, "vector": 1, "counts": 1, "simplex": 1}.get(self.variate, 2)
        return (variate, *(_RANKS.get(kind, 0) for kind in self.arguments.split()))


@dataclass(frozen=True, eq=False)
class _Frozen:
    """This is a distribution with its arguments. SciPy's own takes milliseconds to make, as it rewrites its docs."""

    dist: Any
    shapes: tuple[Any, ...]
    placing: dict[str, Any]

    def var(self) -> Any:
        """SciPy would first spread the location and the scale out to their common size, several times over."""
        return self.dist.var(*self.shapes) * self.placing.get("scale", 1) ** 2

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *x, **options: getattr(self.dist, name)(*x, *self.shapes, **self.placing, **options)


def _law(name: str, *shapes: Any, loc: Any = 0, scale: Any = None) -> Any:
    # scipy.stats takes a second to import, and most audits never need it.
    return _Frozen(getattr(scipy.stats, name), shapes, {"loc": loc} | ({} if scale is None else {"scale": scale}))


def _whole(values: Any) -> Any:
    """Convert to integers, since NumPy draws only from sizes that are typed as such."""
    return np.asarray(values).astype(np.int64)


def _located(name: str) -> Callable[..., Any]:
    return lambda loc, scale: _law(name, loc=loc, scale=scale)


def _count(arguments: str, law: Callable[..., Any] | None = None, least: float = 0) -> Rule:
    return Rule(arguments, law, (least, INF), variate="count")


FIRST, SECOND, POSITIVE, UNIT = Argument(0), Argument(1), (0, INF), (0, 1)

# fmt: off
RULES = {
    "beta": Rule("positive positive", lambda a, b: _law("beta", a, b), UNIT),
    "beta_proportion": Rule("probability positive", lambda m, k: _law("beta", m * k, (1 - m) * k), UNIT),
    "cauchy": Rule("real positive", _located("cauchy"), centre=FIRST),
    "chi_square": Rule("positive", lambda n: _law("chi2", n), POSITIVE),
    "double_exponential": Rule("real positive", _located("laplace"), centre=FIRST),
    "exp_mod_normal": Rule("real positive positive", lambda m, d, r: _law("exponnorm", 1 / (d * r), loc=m, scale=d)),
    "exponential": Rule("positive", lambda r: _law("expon", scale=1 / r), POSITIVE),
    "frechet": Rule("positive positive", lambda a, d: _law("invweibull", a, scale=d), POSITIVE),
    "gamma": Rule("positive positive", lambda a, r: _law("gamma", a, scale=1 / r), POSITIVE),
    "gumbel": Rule("real positive", _located("gumbel_r")),
    "inv_chi_square": Rule("positive", lambda n: _law("invgamma", n / 2, scale=0.5), POSITIVE),
    "inv_gamma": Rule("positive positive", lambda a, b: _law("invgamma", a, scale=b), POSITIVE),
    "logistic": Rule("real positive", _located("logistic"), centre=FIRST),
    "loglogistic": Rule("positive positive", lambda a, b: _law("fisk", b, scale=a), POSITIVE),
    "lognormal": Rule("real positive", lambda m, d: _law("lognorm", d, scale=np.exp(m)), POSITIVE),
    "normal": Rule("real positive", _located("norm"), centre=FIRST),
    "pareto": Rule("positive positive", lambda low, a: _law("pareto", a, scale=low), (FIRST, INF)),
    "pareto_type_2": Rule("real positive positive", lambda m, d, a: _law("lomax", a, loc=m, scale=d), (FIRST, INF)),
    "rayleigh": Rule("positive", lambda d: _law("rayleigh", scale=d), POSITIVE),
    "scaled_inv_chi_square": Rule(
        "positive positive", lambda n, d: _law("invgamma", n / 2, scale=n * d**2 / 2), POSITIVE),
    "skew_double_exponential": Rule("real positive probability", lambda m, d, t: _law(
        "laplace_asymmetric", np.sqrt(t / (1 - t)), loc=m, scale=d / (2 * np.sqrt(t * (1 - t))))),
    "skew_normal": Rule("real positive real", lambda m, d, a: _law("skewnorm", a, loc=m, scale=d)),
    "std_normal": Rule("", lambda: _law("norm"), centre=0),
    "student_t": Rule("positive real positive", lambda n, m, d: _law("t", n, loc=m, scale=d), centre=SECOND),
    "uniform": Rule("real above", lambda a, b: _law("uniform", loc=a, scale=b - a), (FIRST, SECOND)),
    "von_mises": Rule("real positive", variate="angle"),
    "weibull": Rule("positive positive", lambda a, d: _law("weibull_min", a, scale=d), POSITIVE),

    "bernoulli": _count("probability", lambda p: _law("bernoulli", p)),
    "bernoulli_logit": _count("real", lambda x: _law("bernoulli", expit(x))),
    "beta_binomial": _count("real positive positive", lambda n, a, b: _law("betabinom", _whole(n), a, b)),
    "beta_neg_binomial": _count("positive positive positive"),
    "binomial": _count("real probability", lambda n, p: _law("binom", _whole(n), p)),
    "binomial_logit": _count("real real", lambda n, x: _law("binom", _whole(n), expit(x))),
    "categorical": _count("simplex", least=1),
    "categorical_logit": _count("vector", least=1),
    "categorical_logit_glm": _count("vector vector matrix", least=1),
    "discrete_range": _count("real real", lambda a, b: _law("randint", _whole(a), _whole(b) + 1), least=-INF),
    "hypergeometric": _count("real real real", lambda n, a, b: _law("hypergeom", *map(_whole, (a + b, a, n)))),
    "neg_binomial": _count("positive positive", lambda a, b: _law("nbinom", a, b / (1 + b))),
    "neg_binomial_2": _count("positive positive", lambda m, k: _law("nbinom", k, k / (k + m))),
    "neg_binomial_2_log": _count("real positive", lambda x, k: _law("nbinom", k, expit(np.log(k) - x))),
    "ordered_logistic": _count("real ordered", least=1),
    "ordered_probit": _count("real ordered", least=1),
    "poisson": _count("positive", lambda m: _law("poisson", m)),
    "poisson_log": _count("real", lambda x: _law("poisson", np.exp(x))),
    "yule_simon": _count("positive", lambda a: _law("yulesimon", a)),

    "dirichlet": Rule("positives", variate="simplex"),
    "dirichlet_multinomial": Rule("positives", variate="counts"),
    "gaussian_dlm_obs": Rule("matrix matrix covariance covariance vector covariance", variate="matrix"),
    "inv_wishart": Rule("degrees covariance", variate="cov_matrix"),
    "inv_wishart_cholesky": Rule("degrees cholesky", variate="cholesky_factor_cov"),
    "lkj_corr": Rule("positive", variate="corr_matrix"),
    "lkj_corr_cholesky": Rule("positive", variate="cholesky_factor_corr"),
    "multi_gp": Rule("covariance positives", variate="matrix"),
    "multi_gp_cholesky": Rule("cholesky positives", variate="matrix"),
    "multi_normal": Rule("vector covariance", variate="vector"),
    "multi_normal_cholesky": Rule("vector cholesky", variate="vector"),
    "multi_normal_prec": Rule("vector covariance", variate="vector"),
    "multi_student_t": Rule("positive vector covariance", variate="vector"),
    "multi_student_t_cholesky": Rule("positive vector cholesky", variate="vector"),
    "multinomial": Rule("simplex", variate="counts"),
    "multinomial_logit": Rule("vector", variate="counts"),
    "wishart": Rule("degrees covariance", variate="cov_matrix"),
    "wishart_cholesky": Rule("degrees cholesky", variate="cholesky_factor_cov"),
}
# fmt: on

WITHOUT_TAILS = {
    "loglogistic", "bernoulli_logit", "binomial_logit", "hypergeometric", "neg_binomial_2_log", "poisson_log",
}  # fmt: skip
"""The laws for which Stan has no `lcdf` and `lccdf`, and so no `T[,]`."""
ERRATIC_TAILS = {"uniform", "exp_mod_normal"}
"""Stan's tails of these can be wrong at any probability. The others lose only their digits, far out."""
ERRATIC_DENSITIES = {"exp_mod_normal"}
"""Stan's density is 0 where the scale times the rate is above about 38."""


@dataclass(frozen=True)
class Use:
    """A use is a call of one of the table's distributions."""

    family: str
    function: str
    """`density`, `lcdf`, `lccdf` or `cdf`."""
    call: s.Call
    limits: tuple[s.Expr, ...] = ()
    """The lower and upper limits of `T[,]`, if the call is truncated."""

    @property
    def rule(self) -> Rule:
        return RULES[self.family]

    @property
    def support(self) -> list[s.Expr]:
        """Return the lower and the upper end of the support as expressions, before any `T[,]`."""
        args, ends = self.call.args, self.rule.support
        return [args[1 + end.position] if isinstance(end, Argument) else s.Literal(s.REAL, str(end)) for end in ends]

    @property
    def vectorised(self) -> list[bool]:
        """Say, for the variate and each argument, whether the call runs along its first index."""
        return [arg.type.rank > rank for arg, rank in zip(self.call.args, self.rule.ranks, strict=True)]


def recognise(expr: s.Expr) -> Use | None:
    if not isinstance(expr, s.Call) or expr.user:
        return None
    if expr.name == "T[]":
        inner = recognise(expr.args[0])
        return inner and Use(inner.family, inner.function, inner.call, expr.args[1:])
    family, _, suffix = expr.name.rpartition("_")
    if family not in RULES or suffix not in ("lpdf", "lpmf", "lcdf", "lccdf", "cdf"):
        return None
    if len(expr.args) != len(RULES[family].ranks):
        return None
    return Use(family, "density" if suffix in ("lpdf", "lpmf") else suffix, expr)


def log_probability(law: Any, low: Any, high: Any) -> Any:
    """Return log P(low < X <= high), from whichever tail keeps its digits."""
    with np.errstate(all="ignore"):
        upper = law.sf(low) < 0.5
        outer = np.where(upper, law.logsf(low), law.logcdf(high))
        inner = np.where(upper, law.logsf(high), law.logcdf(low))
        return np.where((high > low) & (outer > -INF), outer + np.log(-np.expm1(inner - outer)), -INF)
