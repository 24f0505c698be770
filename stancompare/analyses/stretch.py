"""A prior made wider or narrower.

It is stretched about its median: on the log scale if it is of a positive parameter, on the logit scale if of a
probability. It is then cut to the values that the likelihood allows, and renormalised.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from scipy.special import expit, logit

from stancompare.arrays import Array
from stancompare.audit import Analysis, Factor, FactorKind
from stancompare.language import syntax as s
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.distributions import log_probability
from stancompare.symbolic.graph import Variable, carries, free_loops, reads, varies, walk
from stancompare.symbolic.random_points import bounds
from stancompare.symbolic.views import Environment
from stancompare.tools.cache import digest

FACTORS = (0.5, 2.0)
Map = Callable[[Array], Array]
_SCALES: dict[str, tuple[Map, Map, Map]] = {
    "linear": (np.asarray, np.asarray, np.zeros_like),
    "log": (np.log, np.exp, lambda x: -np.log(x)),
    "logit": (logit, expit, lambda x: -np.log(x) - np.log1p(-x)),
}
"""Each scale's map, its inverse and its log slope."""


@dataclass(frozen=True)
class Stretchable:
    """The priors of some elements. An array is (element, 1), or (element, draw) where they depend on parameters."""

    law: Any
    low: Array
    high: Array
    scale: str
    allowed: tuple[Array | float, Array | float]
    _cuts: dict[float, tuple[Array, Array, Array]] = field(default_factory=dict)
    """For each factor, the ends of the support and the log mass between them."""

    @cached_property
    def median(self) -> Array:
        below = (self.law.cdf(self.low) + self.law.cdf(self.high)) / 2
        above = (self.law.sf(self.low) + self.law.sf(self.high)) / 2
        return np.where(below < 0.5, self.law.ppf(below), self.law.isf(above))

    def moved(self, x: Array | float, factor: float) -> Array:
        there, back, _ = _SCALES[self.scale]
        with np.errstate(all="ignore"):
            middle = there(self.median)
            return back(middle + factor * (there(np.asarray(x, float)) - middle))

    def carried(self, x: Array, factor: float) -> Array:
        """Turn draws from the prior into draws from the stretched prior, which the allowed values may cut short."""
        ends = [self.moved(end, 1 / factor) for end in self.support(factor)]
        old, new = ([self.law.cdf(end) for end in pair] for pair in ((self.low, self.high), ends))
        if not np.allclose(new[1] - new[0], old[1] - old[0], rtol=1e-9, atol=0):
            x = self.law.ppf(new[0] + (self.law.cdf(x) - old[0]) * (new[1] - new[0]) / (old[1] - old[0]))
        return self.moved(x, factor)

    def support(self, factor: float) -> tuple[Array, Array]:
        low, high = self.moved(self.low, factor), self.moved(self.high, factor)
        return np.maximum(low, self.allowed[0]), np.minimum(high, self.allowed[1])

    def support_grows(self, factor: float) -> bool:
        low, high = self.support(factor)
        slack = 1e-9 * (self.law.ppf(0.75) - self.law.ppf(0.25))
        return bool(((low < self.low - slack) | (high > self.high + slack)).any())

    def log_density(self, x: Array, factor: float = 1.0) -> Array:
        """Return the stretched prior's log density at each `x`: (element, draw)."""
        with np.errstate(all="ignore"):
            if factor not in self._cuts:
                ends = self.support(factor)
                self._cuts[factor] = *ends, log_probability(self.law, *(self.moved(end, 1 / factor) for end in ends))
            low, high, mass = self._cuts[factor]
            source, log_slope = self.moved(x, 1 / factor), _SCALES[self.scale][2]
            density = self.law.logpdf(source) + log_slope(x) - log_slope(source) - np.log(factor) - mass
        return np.where((x >= low) & (x <= high) & ~np.isnan(density), density, -np.inf)


@dataclass(frozen=True, eq=False)
class PriorTerm:
    """One prior statement, or one declaration that stands for a uniform prior."""

    factor: Factor
    scale: str | None = None
    allowed: tuple[float, float] | None = None
    """The scale and the allowed values are given only where the declaration does not show them."""

    @property
    def variable(self) -> Variable:
        return self.factor.variable

    def positions(self, env: Environment) -> Array:
        return self.factor.ids[:, 0] - env.offsets[self.variable]

    def at(self, env: Environment) -> Stretchable:
        """Return the prior, given the values of the parameters in `env`."""
        return self._constant or self._given(env)

    @cached_property
    def reads_parameters(self) -> bool:
        applied = self.factor.applied
        return applied is not None and any(varies(view.expr) for view in applied.arguments + applied.limits)

    @property
    def cost(self) -> int:
        """Return the work of stretching it at one point, in observations."""
        return len(self.factor.ids) * (400 if self.reads_parameters else 40)

    @cached_property
    def _constant(self) -> Stretchable | None:
        """Work out once a prior that no parameter enters, since that costs many calls of SciPy."""
        applied = self.factor.applied
        return self._given(applied.view.env.at({}, 1)) if applied and not self.reads_parameters else None

    def _given(self, env: Environment) -> Stretchable:
        declared = low, high = bounds(env, self.variable, self.positions(env))
        applied = self.factor.applied and self.factor.applied.within(env)
        law = applied.law() if applied else scipy.stats.uniform(low, high - low)
        if applied:
            (first, last), (least, most) = applied.window(), applied.support()
            low, high = np.maximum(low, np.maximum(first, least)), np.minimum(high, np.minimum(last, most))
        unit = (low == 0).all() and (high == 1).all()
        scale = self.scale or ("logit" if unit else "log" if (low >= 0).all() else "linear")
        natural = {"logit": (0.0, 1.0), "log": (0.0, np.inf), "linear": (-np.inf, np.inf)}[scale]
        # The bounds of a uniform prior are the prior itself. Other bounds say what the likelihood allows.
        uniform = applied is None or applied.use.family == "uniform"
        allowed = natural if uniform else (np.maximum(declared[0], natural[0]), np.minimum(declared[1], natural[1]))
        return Stretchable(law, low, high, scale, self.allowed or allowed)

    def log_density(self, env: Environment, factor: float = 1.0) -> Array:
        return self.at(env).log_density(env.parameters[self.variable][self.positions(env)], factor)


def distributions(factor: Factor, analysis: Analysis) -> set[str]:
    """Name the variable's distinct distributions as they are written, whatever its length and its truncation."""
    # Any fixed value serves for the parameters that a prior depends on, if it is the same in every model.
    fixed = {variable: np.full((analysis.env.size(variable), 1), 0.7) for variable in analysis.traced.parameters}
    env = analysis.env.at(fixed, 1)
    try:
        law = factor.applied.within(env).law() if factor.applied else PriorTerm(factor).at(env).law
        quantiles = np.unique(np.hstack([np.atleast_2d(law.ppf(level)) for level in (0.013, 0.41, 0.93)]), axis=0)
    except Unknown:
        return {factor.variable.name}
    return {digest(factor.variable.name, *(f"{value:.9g}" for value in row)) for row in quantiles}


def prior_terms(analysis: Analysis) -> tuple[list[PriorTerm], list[Variable]]:
    """List the priors that can be stretched, and the variables whose priors have no one width."""
    likelihood = analysis.likelihood
    in_likelihood = frozenset[Variable]().union(*(share.term.reads for share in likelihood.shares))
    missing = {share.term.place for share in likelihood.shares}
    stretchable, others = [], []
    for factor in analysis.prior.factors:
        variable, declared = factor.variable, factor.variable.declared
        views = factor.applied.arguments + factor.applied.limits if factor.applied else []
        parents = {parent for view in views for parent in reads(view.expr) if parent.parameter}
        hierarchical = parents - in_likelihood or _non_centred(factor, analysis)
        if factor.kind is FactorKind.IMPROPER or factor.place in missing or hierarchical:
            continue  # a hierarchical prior moves through its hyperpriors
        varying = any(view.expr.type.rank or free_loops(view.expr) for view in views)
        whole = len(factor.ids) == analysis.env.size(variable) and not varying
        plain = not declared.constraint or (declared.constraint.endswith("ordered") and whole)
        moving = variable in parents or any(map(varies, filter(None, (declared.lower, declared.upper))))
        lawful = factor.kind is FactorKind.FLAT or (factor.applied and factor.applied.use.rule.law is not None)
        if plain and lawful and not moving and not factor.steps:
            stretchable.append(PriorTerm(factor))
        else:
            others.append(variable)
    return stretchable, list(dict.fromkeys(others))


def _non_centred(factor: Factor, analysis: Analysis) -> bool:
    """Say whether these are standard normal values that another parameter scales."""
    applied = factor.applied
    if applied is None or not factor.variable.type.rank or applied.use.family not in ("normal", "std_normal"):
        return False
    try:
        arguments = applied.arguments
        if arguments and (arguments[0].constants().any() or (arguments[1].constants() != 1).any()):
            return False
    except Unknown:
        return False
    nodes = walk(effect.value for effect in analysis.traced.computed)
    products = (node.args for node in nodes if isinstance(node, s.Call) and node.name in (".*", "*"))
    return any(
        carries(a) == {factor.variable} and varies(b) and factor.variable not in reads(b)
        for pair in products
        for a, b in (pair, pair[::-1])
    )
