"""Compute the Bayes factor of each hypothesis against the fitted model, with no second fit.

A hypothesis is the model with its prior conditioned on a statement. For an inequality, the Bayes factor is the
posterior probability of the statement over its prior probability (Klugkist, Kato and Hoijtink 2005). For a point, it is
the posterior density over the prior density (the Savage-Dickey ratio).
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from stancompare.arrays import Array
from stancompare.elimination import Change
from stancompare.evidence.importance import Hints, Weighed, weigh
from stancompare.evidence.target import Target
from stancompare.findings import Code
from stancompare.fitting import Fitted
from stancompare.formulas import named_in
from stancompare.hypotheses.lines import coordinates_read
from stancompare.hypotheses.prior import LIMIT, MarginalPrior, StandardNormal, Stretched, marginal_prior
from stancompare.hypotheses.probability import LARGEST_ERROR, Distribution, Estimated, NoNumber, Share, share_of
from stancompare.hypotheses.region import Region
from stancompare.language.arithmetic import Formula, read_formula
from stancompare.records import HypothesisTest, Linear
from stancompare.request import Hypothesis, element_of, symbol
from stancompare.stan.density import LARGEST_BLOCK
from stancompare.stan.errors import MustCompile
from stancompare.symbolic.graph import Variable
from stancompare.wording import listed

PRIOR_DRAWS = 200_000
MOST_PRIOR_VALUES = 40_000_000
MAP_COST = 4000
"""The work of mapping one point onto a hypothesis, in observations."""


def weigh_hypotheses(
    fitted: Fitted, stretched: Stretched | None = None, *, is_rough: bool = False
) -> list[HypothesisTest]:
    """Return a record for each of the model's hypotheses, with its numbers or the reason why there are none.

    If `is_rough`, the posterior's draws are counted wherever that gives a number at all, which saves an integral.
    """
    tests, name = [], fitted.model.name
    for hypothesis in fitted.model.hypotheses:
        fitted.compiled.machine.progress("weighing the hypotheses")
        try:
            tests.append(hypothesis.record(name, **_bayes_factors(_Reader(fitted, hypothesis, stretched), is_rough)))
        except NoNumber as reason:
            tests.append(hypothesis.record(name, note=f"There is no Bayes factor, since {reason}."))
        except MustCompile:
            raise
        except Exception as error:  # one hypothesis must not cost the fit, which may have taken hours
            note = f"There is no Bayes factor, since its computation failed: {type(error).__name__}: {error}"
            tests.append(hypothesis.record(name, note=note))
    return tests


def rests_on(fitted: Fitted, hypothesis: Hypothesis) -> list[Variable]:
    """Return the parameters that a hypothesis reads, and those on which their priors rest."""
    return _Reader(fitted, hypothesis).prior.drawn


def _bayes_factors(reader: "_Reader", is_rough: bool) -> dict[str, float | str]:
    fitted, hypothesis = reader.fitted, reader.hypothesis
    if hypothesis.refusal:
        raise NoNumber(hypothesis.refusal)
    if not fitted.usable or fitted.audit.trusted or fitted.audit.analysis is None:
        raise NoNumber("the model has no marginal likelihood that was verified. See its findings")
    if any(reported.code is Code.EXCHANGEABLE_LABELS for reported in fitted.fit.findings):
        raise NoNumber("the labels of the model's components can be exchanged. Put the components in order")
    # The numbers do not depend on which other hypotheses are asked.
    rng = np.random.default_rng([fitted.settings.seed, *hypothesis.text.encode()])
    with _under("prior"):
        prior = _prior_share(reader, rng)
    with _under("posterior"):
        posterior = _posterior_share(reader, rng, is_rough)
    factor = _difference(posterior.log_share, prior.log_share)
    if factor.error > LARGEST_ERROR:
        raise NoNumber(f"its Monte Carlo error would be {factor.error:.2g}. Lower --target-mcse")
    numbers: dict[str, float | str] = {"log_bf": factor.value, "mcse": factor.error}
    if not hypothesis.conditions[0].is_point:
        chance = math.exp(posterior.log_share.value)
        numbers |= {"probability": chance, "probability_mcse": chance * posterior.log_share.error}
    if posterior.log_odds and prior.log_odds:
        against = _difference(posterior.log_odds, prior.log_odds)
        return numbers | {"log_bf_complement": against.value, "mcse_complement": against.error}
    if not hypothesis.conditions[0].is_point:
        numbers["note"] = "Its negation is impossible, or too improbable for a Bayes factor to be computed."
    return numbers


@contextmanager
def _under(distribution: str) -> Iterator[None]:
    try:
        yield
    except NoNumber as reason:
        raise NoNumber(f"under the {distribution}, {reason}") from None


def _difference(first: Estimated, second: Estimated) -> Estimated:
    return Estimated(first.value - second.value, math.hypot(first.error, second.error))


@dataclass(frozen=True)
class _Reader:
    """A reader computes a hypothesis's quantities (n, conditions) with the compiled program."""

    fitted: Fitted
    hypothesis: Hypothesis
    stretched: Stretched | None = None

    @cached_property
    def prior(self) -> MarginalPrior:
        fitted = self.fitted
        assert fitted.audit.analysis is not None
        prior = marginal_prior(fitted.audit.analysis, self.variables, fitted.env(fitted.points[:1]).parameters)
        return replace(prior, stretched=self.stretched)

    @cached_property
    def sums(self) -> list[Linear]:
        """Write each name as a constant and the weights of some elements of the program's variables."""
        coefficients = named_in(self.fitted.model.design) | dict(self.hypothesis.sums)
        return [coefficients.get(name) or Linear(constant=0, weights={name: 1}) for name in self.hypothesis.names]

    @cached_property
    def variables(self) -> set[str]:
        return {element_of(element)[0] for linear in self.sums for element in linear.weights}

    @cached_property
    def is_transformed(self) -> bool:
        return not self.variables <= {column.split(".")[0] for column in self.fitted.density.names()}

    @cached_property
    def columns(self) -> dict[str, int]:
        """Return the column of each element in the program's output."""
        names = self.fitted.density.names(transformed=self.is_transformed)
        split = (name.partition(".") for name in names)
        columns = {f"{name}[{at.replace('.', ',')}]" if at else name: n for n, (name, _, at) in enumerate(split)}
        if lacking := [element for linear in self.sums for element in linear.weights if element not in columns]:
            raise NoNumber(f"the model has no `{lacking[0]}`")
        return columns

    @cached_property
    def expressions(self) -> list[Formula]:
        return [read_formula(condition.expression) for condition in self.hypothesis.conditions]

    def at_points(self, points: Array) -> Array:
        return self.of(lambda block: self.fitted.density.constrain(block, transformed=self.is_transformed), points)

    def of_parameters(self, draw: Callable[[Array], Array], rows: Array) -> Array:
        """Read the parameters' values that `draw` gives for these rows."""
        if self.is_transformed:
            return self.of(lambda block: self._completed(draw(block)), rows)
        return self.of(draw, rows)

    def _completed(self, values: Array) -> Array:
        return self.fitted.density.constrain(self.fitted.density.unconstrain(values), transformed=True)

    def of(self, output: Callable[[Array], Array], rows: Array) -> Array:
        blocks = []
        for block in np.array_split(rows, 1 + len(rows) * len(self.columns) // LARGEST_BLOCK):
            values = output(block)
            named = {
                symbol(at): values[:, [self.columns[name] for name in linear.weights]] @ list(linear.weights.values())
                + linear.constant
                for at, linear in enumerate(self.sums)
            }
            blocks.append(np.column_stack([expression.at(named, "")[0] for expression in self.expressions]))
        return np.vstack(blocks)


def _posterior_share(reader: _Reader, rng: np.random.Generator, is_rough: bool) -> Share:
    fitted, target_mcse = reader.fitted, reader.fitted.settings.target_mcse / 2
    fit = fitted.fit
    assert fit.bridge.log_evidence is not None
    density: Target = fitted.density
    total, draws = Estimated(fit.bridge.log_evidence, fit.bridge.mcse or 0.0), fit.draws
    if change := reader.stretched:
        density, total, draws = change.density, Estimated(change.log_total, change.mcse), change.draws
    points = np.concatenate(draws)
    # Given hubs, each draw needs many gradients of the map. The copy also has a random generator of its own.
    hints = replace(fitted.hints, cost=fitted.hints.cost + (MAP_COST if fitted.hints.hubs else 0))
    apart = replace(fitted, hints=hints)

    def integral(region: Region, near: Array) -> Weighed:
        return apart.integral(region, near, target_mcse, change=Change(moved=region.read))

    posterior = Distribution(density, total, points, reader.at_points, rng, integral, fitted.hints.hubs)
    values = reader.at_points(points).reshape(*draws.shape[:2], -1)

    def to_integrate() -> Distribution:
        # A wider prior deepens a funnel's neck, where the map onto a hypothesis leaves a ridge too narrow to find.
        if change and change.factor > 1 and change.variable.name in fitted.hints.centred:
            raise NoNumber("it needs an integral over a deep funnel. Write the model in its non-centred form")
        return posterior

    return share_of(
        reader.hypothesis.conditions, values, to_integrate, 0.9 * LARGEST_ERROR if is_rough else target_mcse
    )


def _prior_share(reader: _Reader, rng: np.random.Generator) -> Share:
    fitted, target_mcse = reader.fitted, reader.fitted.settings.target_mcse / 2
    prior = reader.prior
    if prior.improper and not _is_invariant(prior, reader, rng):
        names = [fitted.model.shown_as(variable.name).name for variable in prior.improper]
        hint = ". Compare a coefficient with 0 by < or >, or divide it by `sigma`" if fitted.model.design else ""
        raise NoNumber(f"it changes with {listed(names)}, whose prior is improper{hint}")
    wanted = 5000 if reader.hypothesis.conditions[0].is_point else PRIOR_DRAWS
    count = max(5000, min(wanted, MOST_PRIOR_VALUES // len(reader.columns)))
    values = reader.of_parameters(lambda block: prior.draws(len(block), rng), np.empty(count))
    conditions = reader.hypothesis.conditions
    as_normal = cache(lambda: _as_normal(prior, reader, rng, target_mcse))
    # Counting is so much quicker that it may take the rest of the error that the posterior leaves.
    share = share_of(conditions, values[None], as_normal, math.sqrt(3) * target_mcse)
    # The audit's allowance is for prior mass that the program may reject.
    error = math.hypot(share.log_share.error, fitted.allowance)
    return Share(Estimated(share.log_share.value, error), share.log_odds)


def _is_invariant(prior: MarginalPrior, reader: _Reader, rng: np.random.Generator) -> bool:
    """Say whether the hypothesis is the same whatever the improper parameters, as a sign is whatever the scale."""
    seed = rng.integers(2**32)

    def values(scatter: np.random.Generator | None) -> Array:
        same = np.random.default_rng(seed)
        return reader.of_parameters(lambda block: prior.draws(len(block), same, scatter), np.empty(2000))

    return all(
        np.allclose(fixed, moved, rtol=1e-6, atol=0)
        if condition.is_point
        else all(np.array_equal(fixed > bound, moved > bound) for bound in (condition.low, condition.high))
        for condition, fixed, moved in zip(reader.hypothesis.conditions, values(None).T, values(rng).T, strict=True)
    )


def _as_normal(prior: MarginalPrior, reader: _Reader, rng: np.random.Generator, target_mcse: float) -> Distribution:
    """Return the prior as a standard normal distribution, in only those coordinates that the hypothesis reads."""
    wide = 2 * rng.normal(size=(2, 500, prior.dimension))
    read = coordinates_read(lambda normals: reader.of_parameters(prior.at, normals), *wide)

    def parameters(points: Array) -> Array:
        normals = np.zeros((len(points), prior.dimension))
        normals[:, read] = points
        return prior.at(normals)

    def quantities(points: Array) -> Array:
        return reader.of_parameters(parameters, points)

    def integral(target: Target, near: Array) -> Weighed:
        return weigh(target, Hints(starts=near, cost=MAP_COST), rng, target_mcse)

    draws = rng.normal(size=(4000, len(read)))
    return Distribution(StandardNormal(LIMIT + 1), Estimated(0.0, 0.0), draws, quantities, rng, integral, limit=LIMIT)
