"""Give the prior of the parameters that a hypothesis rests on as a function of independent standard normal values.

The audit draws from a prior by transforming random numbers. With those numbers as the coordinates, every prior is a
standard normal distribution, whatever its tails, constraints and funnels.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.audit import Analysis, FactorKind, as_stan_values, prior_values
from stancompare.evidence.bounds import within
from stancompare.evidence.target import Target
from stancompare.hypotheses.probability import NoNumber
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.graph import Variable, reads
from stancompare.symbolic.random_points import bounds
from stancompare.symbolic.views import Environment

NORMALS_PER_CELL = 3
"""No sampler needs more random numbers than this for each cell, unless it rejects some draws."""
LIMIT = 7.0
"""Further out, the normal distribution function is too near 1 for a quantile to be accurate."""
WIDEST = 25.0
"""An improper parameter is tried at sizes between exp(-WIDEST) and exp(WIDEST)."""


@dataclass(frozen=True)
class StandardNormal:
    edge: float = np.inf
    """Beyond this size of a coordinate there is no density, which ends a search at once."""

    def log_density(self, points: Array) -> Array:
        values = -np.sum(points**2 + np.log(2 * np.pi), axis=1) / 2
        return np.where(np.abs(points).max(axis=1) > self.edge, -np.inf, values)

    def value_and_gradient(self, points: Array) -> tuple[Array, Array]:
        return self.log_density(points), -points


@dataclass
class _Quantiles:
    """This stands in for a random generator. It turns the columns of `normals` (draw, k) into draws, one by one.

    As in all the audit's samplers, the second axis of each array counts the draws.
    """

    normals: Array
    used: int = 0

    def normal(self, size: tuple[int, ...]) -> Array:
        first, count, *rest = size
        start, self.used = self.used, self.used + first * int(np.prod(rest))
        if self.used > self.normals.shape[1] or count != len(self.normals):
            raise Unknown("a way to draw from it without rejecting draws")
        return np.moveaxis(self.normals[:, start : self.used].reshape(count, first, *rest), 0, 1)

    def random(self, size: tuple[int, ...]) -> Array:
        return special.ndtr(np.clip(self.normal(size), -LIMIT - 1, LIMIT + 1))

    def gamma(self, shape: Array) -> Array:
        return special.gammaincinv(shape, self.random(shape.shape))

    def chisquare(self, degrees: Array) -> Array:
        return 2 * self.gamma(degrees / 2)

    def beta(self, first: float, second: Array) -> Array:
        return special.betaincinv(first, second, self.random(second.shape))

    def dirichlet(self, weights: Array, size: tuple[int, ...]) -> Array:
        parts = self.gamma(np.broadcast_to(weights, (*size, len(weights))))
        return parts / parts.sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class Stretched:
    """A fitted model with one variable's prior made narrower or wider."""

    density: Target
    log_total: float
    mcse: float
    draws: Array
    """The changed posterior's density, its log integral with the error, and its draws (chain, draw, k)."""
    variable: Variable
    factor: float
    moved: Callable[[Environment], Array]
    """Turns draws from the prior as it was into the variable's values, (cells, draw), under the changed one."""


@dataclass(frozen=True)
class MarginalPrior:
    """This draws some parameters and all that their priors rest on. The others keep fixed, valid values."""

    analysis: Analysis
    fixed: Mapping[Variable, Array]
    """These are every parameter's values (cells, 1), and NaN for the cells that are drawn."""
    improper: Mapping[Variable, Array]
    """The drawn cells rest on the cells at these positions, which are fixed since their prior is improper."""
    stretched: Stretched | None = None

    @property
    def dimension(self) -> int:
        passes = 2 if self.stretched else 1
        return passes * NORMALS_PER_CELL * sum(int(np.isnan(cells).sum()) for cells in self.fixed.values())

    @property
    def drawn(self) -> list[Variable]:
        return [variable for variable, cells in self.fixed.items() if np.isnan(cells).any()]

    def draws(self, count: int, rng: Any, scatter: np.random.Generator | None = None) -> Array:
        """Return rows of the parameters' values, as Stan lists them. `scatter` moves the improper cells widely."""
        env = self.analysis.env
        given = {variable: np.repeat(cells, count, axis=1) for variable, cells in self.fixed.items()}
        for variable, positions in self.improper.items() if scatter else ():
            assert scatter is not None
            low, high = bounds(env, variable, positions)
            free = scatter.uniform(-WIDEST, WIDEST, (len(positions), count))
            given[variable][positions] = within(
                np.where(np.isinf(low) & np.isinf(high), np.sinh(free), free), low, high
            )
        try:
            values = prior_values(self.analysis.prior, env, given, count, cast(np.random.Generator, rng))
            if change := self.stretched:
                # Whatever rests on the changed variable is drawn again, given its new values.
                values[change.variable] = change.moved(env.at(values, count))
                values |= {variable: given[variable] for variable in self._below(change.variable)}
                values = prior_values(self.analysis.prior, env, values, count, cast(np.random.Generator, rng))
        except Unknown as unknown:
            raise NoNumber(f"that would need {unknown}") from None
        return as_stan_values(values, env, count)

    def _below(self, variable: Variable) -> list[Variable]:
        env, prior = self.analysis.env, self.analysis.prior
        if any(variable in need.variables and variable in dict(env.variable_of(need.ids)) for need in prior.needs):
            raise Unknown(f"a way to stretch some elements of `{variable.name}` on which others rest")
        return [each for each in self.drawn if each is not variable and variable in prior.above(env, frozenset([each]))]

    def at(self, normals: Array) -> Array:
        return self.draws(len(normals), _Quantiles(normals))


def marginal_prior(analysis: Analysis, names: Collection[str], draw: Mapping[Variable, Array]) -> MarginalPrior:
    """Return the prior behind these parameters and transformed parameters. `draw` has a valid value of each cell."""
    env, prior, traced = analysis.env, analysis.prior, analysis.traced
    needed = frozenset(variable for variable in traced.parameters if variable.name in names)
    needed = needed.union(*(reads(value) for name, value in traced.quantities.items() if name in names))
    holders = {factor: frozenset(variable for variable, _ in env.variable_of(factor.ids)) for factor in prior.factors}
    while (more := prior.above(env, needed, *(held for held in holders.values() if held & needed))) != needed:
        needed = more
    factors = [factor for factor in prior.factors if holders[factor] & needed]
    fixed = {
        variable: np.full((env.size(variable), 1), np.nan)
        if variable in needed or not env.size(variable)
        else draw[variable]
        for variable in traced.parameters
    }
    improper: dict[Variable, Array] = {}
    for factor in (factor for factor in factors if factor.kind is FactorKind.IMPROPER):
        variable = factor.variable
        if variable.declared.constraint or prior.above(env, holders[factor]) != {variable}:
            raise NoNumber(f"it rests on `{variable.name}`, whose prior is improper")
        positions = factor.ids.ravel() - env.offsets[variable]
        improper[variable] = np.union1d(improper.get(variable, positions), positions)
        fixed[variable][positions] = draw[variable][positions]
    proper = [factor for factor in factors if factor.kind is not FactorKind.IMPROPER]
    return MarginalPrior(replace(analysis, prior=replace(prior, factors=proper)), fixed, improper)
