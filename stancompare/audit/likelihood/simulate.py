"""Simulate new observations from a recognised likelihood, at given values of the parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import expit, ndtr, softmax

from stancompare.arrays import Array
from stancompare.audit.likelihood.record import Likelihood, ValueRange
from stancompare.language.syntax import operands
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.distributions import recognise
from stancompare.symbolic.evaluate import Applied, totals
from stancompare.symbolic.graph import reads, varies, walk
from stancompare.symbolic.intervals import Ranges
from stancompare.symbolic.terms import Splitter, Term, whole_term
from stancompare.symbolic.transforms import Chooser, Step
from stancompare.symbolic.views import Environment, join

# The argument that must exceed 2 for the variance to be finite, where there is one.
_TAILS = {"student_t": 0, "pareto": 1, "pareto_type_2": 2, "loglogistic": 1, "frechet": 0, "inv_gamma": 0}

TRIES = 8
"""A count is drawn so many times before a quantile is taken in its place, which costs about as much as all of them."""

Weight = tuple[Term, Array]
"""A term, and the row that each of its own rows adds to."""


@dataclass(frozen=True)
class Component:
    """A component is one way in which some observations arise. Mixtures and branches give an observation several."""

    ids: Array
    weights: list[Weight]
    applied: Applied | None = None
    steps: tuple[Step, ...] = ()
    region: ValueRange | None = None
    """The values that this way covers, if not all. Without a density it is a point."""
    window: tuple[Array, Array] | None = None
    """The (low, high] to which the user's own term truncates each row."""


@dataclass(frozen=True)
class Replicates:
    """This holds simulated observations. Each array is (draws, observations)."""

    values: Array
    mean: Array | None
    variance: Array | None
    """The mean and variance are given each draw of the parameters, and None where they are not known."""


def sources(likelihood: Likelihood, cells: Array, chooser: Chooser) -> list[Component]:
    """List the components of the observations with these ids. Raise `Unknown` if they cannot be simulated."""
    claims = [claim for claim in likelihood.claims if len(claim.ids)]
    if likelihood.repeated or any(claim.derived or claim.measure not in ("real", "count") for claim in claims):
        raise Unknown("censored, summarised or compositional outcomes")
    if likelihood.forked:
        raise Unknown("a branch whose condition depends on a parameter")
    components: list[Component] = []
    branched = [term.asked for _, terms in likelihood.regions for term in terms]
    plain = np.setdiff1d(cells, np.concatenate([cells[:0], *branched]))
    truncated = np.concatenate([cells[:0], *(units for units, _, _ in likelihood.windows)])
    for share in likelihood.shares:
        chosen = np.isin(share.unit, plain) & ~(np.isin(share.unit, truncated) & (share.weight < 0))
        if chosen.any():
            term = share.term.take(share.rows[chosen])
            if not (term.is_density or term.is_mixture) or (share.weight[chosen] != 1).any():
                raise Unknown("a hand-written likelihood")
            components += _ways([(term, share.unit[chosen])], None, chooser)
    for region, terms in likelihood.regions:
        taken = (term.take(np.isin(term.asked, cells)) for term in terms)
        components += _ways([(term, term.asked) for term in taken if term.n], region, chooser)
    return [_truncated(source, likelihood) for source in components]


def _ways(
    terms: list[Weight], region: ValueRange | None, chooser: Chooser, ids: Array | None = None
) -> list[Component]:
    """List the components of sums of terms. `ids` gives the cell of each sum, where that is not the sum's number."""

    def draws(term: Term) -> bool:
        return term.is_mixture or (term.is_density and bool(reads(term.call.variate.expr)))

    weights, ways = [pair for pair in terms if not draws(pair[0])], []

    def weights_of(sums: Array) -> list[Weight]:
        pairs = ((term, *join([owner], [sums])) for term, owner in weights)
        return [(term.take(rows), at) for term, rows, at in pairs if len(rows)]

    drawn = np.concatenate([np.zeros(0, int), *(owner for term, owner in terms if draws(term))])
    if len(np.unique(drawn)) < len(drawn):
        raise Unknown("a mixture of several observations at once")
    for term, owner in (pair for pair in terms if draws(pair[0])):
        if term.applied is None:
            row, components = term.view.of(operands(term.view.expr)[0]).elements()
            parts = [(part, part.parent) for part in Splitter().split(whole_term(components, term.place))]
            ways += _ways(
                parts + weights_of(owner[row]), region, chooser, owner[row] if ids is None else ids[owner[row]]
            )
            continue
        if term.applied.use.rule.ranks[0]:
            raise Unknown(f"the multivariate `{term.applied.use.family}`")
        for path in chooser.choose(term.applied.variate, discrete=term.applied.use.rule.discrete)[0]:
            applied = term.applied.take(path.rows)
            ways.append(Component(path.ids, weights_of(owner[path.rows]), applied, path.steps, region))
    bare = np.setdiff1d(np.concatenate([drawn, *(owner for _, owner in weights)]), drawn)
    if len(bare) and region and region.point:
        ways.append(Component(bare if ids is None else ids[bare], weights_of(bare), region=region))
    return ways


def _truncated(component: Component, likelihood: Likelihood) -> Component:
    low, high = np.full((len(component.ids), 1), -np.inf), np.full((len(component.ids), 1), np.inf)
    for units, first, last in likelihood.windows:
        rows, matching = join([component.ids], [units])
        low[rows, 0], high[rows, 0] = first[matching], last[matching]
    return replace(component, window=(low, high)) if np.isfinite([low, high]).any() else component


def replicate(components: list[Component], cells: Array, env: Environment, rng: np.random.Generator) -> Replicates:
    """Draw the observations with the sorted ids `cells`. Where a wide prior overflows, a value is NaN."""
    if (
        len(components) == 1
        and not ((only := components[0]).weights or only.region)
        and np.array_equal(only.ids, cells)
    ):
        with np.errstate(all="ignore"):
            drawn, _, known_moments = _drawn(only, env, rng)
        return Replicates(drawn.T, *(moment.T for moment in known_moments) if known_moments else (None, None))
    shape = len(cells), env.width
    values, best, total = np.full(shape, np.nan), np.full(shape, -np.inf), np.zeros(shape)
    moments: Array | None = np.zeros((2, *shape))
    with np.errstate(all="ignore"):
        for component in components:
            rows = np.searchsorted(cells, component.ids)
            drawn, log_weight, known_moments = _drawn(component, env, rng)
            log_weight = log_weight + sum(totals(part.values(env), at, len(rows)) for part, at in component.weights)
            # The largest log weight plus Gumbel noise picks each way with its own probability.
            score = log_weight + rng.gumbel(size=drawn.shape)
            for layer in _layers(rows):
                wins = score[layer] > best[rows[layer]]
                values[rows[layer]] = np.where(wins, drawn[layer], values[rows[layer]])
                best[rows[layer]] = np.fmax(score[layer], best[rows[layer]])
                total[rows[layer]] += np.exp(log_weight[layer])
            if moments is None or known_moments is None or component.weights:
                moments = None
            else:
                moments[0, rows], moments[1, rows] = known_moments
    if np.mean(np.abs(total - 1) > 1e-6) > 0.5:
        raise Unknown("a branch that stands for a range of values")
    return Replicates(values.T, *((None, None) if moments is None else (moments[0].T, moments[1].T)))


def _layers(rows: Array) -> list[Array]:
    """Split the positions into sets within which no row repeats."""
    order = np.argsort(rows, kind="stable")
    rank = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    return [order[rank == layer] for layer in range(rank.max(initial=-1) + 1)]


def _drawn(
    component: Component, env: Environment, rng: np.random.Generator
) -> tuple[Array, Array, tuple[Array, Array] | None]:
    """Draw values. Also return the log probability of the component's region, and its mean and variance if known."""
    shape, region = (len(component.ids), env.width), component.region
    if component.applied is None:
        return np.full(shape, region.inside if region else np.nan), np.zeros(shape), None
    applied = component.applied.within(env)
    rule = applied.use.rule
    if rule.law is None:
        if region:
            raise Unknown(f"`{applied.use.family}` in a branch on its own value")
        x = 1.0 + (rng.random(shape)[:, None] > _cumulative(applied)).sum(axis=1)
        return _untransformed(x, component, env), np.zeros(shape), None

    arguments = [view.compact_values() for view in applied.arguments]
    whole = rule.law(*arguments)
    valid = reduce(np.logical_and, map(np.isfinite, arguments), np.ones(shape, bool) & ~np.isnan(whole.support()[0]))
    if rule.discrete:
        valid &= np.hypot(whole.mean(), whole.std()) < 1e12  # past which NumPy cannot draw a count
    # Where every value is valid, as at the posterior's draws, nothing need be picked out or spread to full size.
    at: Any = ... if valid.all() else valid
    law = whole if at is ... else rule.law(*(np.broadcast_to(values, shape)[at] for values in arguments))
    x = np.full(shape, np.nan)
    cuts = [
        applied.window(),
        *filter(None, [component.window, region and (np.array(region.low), np.array(region.high))]),
    ]
    if region and rule.discrete and not (applied.limits or component.window):
        inside = np.full(shape, np.nan)
        x[at], inside[at] = _counts_in(region, rule.law, [np.broadcast_to(v, shape)[at] for v in arguments], rng)
        return _untransformed(x, component, env), inside, None
    if applied.limits or len(cuts) > 1:
        lows, highs = zip(*cuts, strict=True)
        low = law.cdf(np.broadcast_to(reduce(np.maximum, lows), shape)[at])
        high = law.cdf(np.broadcast_to(reduce(np.minimum, highs), shape)[at])
        x[at] = law.ppf(low + rng.random(low.shape) * (high - low))
        log_mass = applied.log_probability(region.low, region.high) if region else 0
        return _untransformed(x, component, env), np.zeros(shape) + log_mass, None
    x[at] = law.rvs(size=valid[at].shape, random_state=rng)
    centre = getattr(rule.centre, "position", None)
    if component.steps:
        return _untransformed(x, component, env), np.zeros(shape), None
    mean = whole.mean() if centre is None else arguments[centre]
    return x, np.zeros(shape), (np.broadcast_to(mean, shape), np.broadcast_to(whole.var(), shape))


def _counts_in(
    region: ValueRange, law: Callable[..., Any], arguments: list[Array], rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw counts within a region, and give its log probability. This avoids SciPy's slow quantiles."""
    whole, shape = law(*arguments), arguments[0].shape
    if region.point:
        return np.full(shape, region.inside), whole.logpmf(region.inside)
    is_first = region.low == 0 and whole.dist.a == 0  # and then a mass is much faster than a tail
    below, up_to = whole.pmf(0) if is_first else whole.cdf(region.low), whole.cdf(region.high)
    x, left = np.empty(shape), np.ones(shape, bool)
    for _ in range(TRIES):
        x[left] = law(*(values[left] for values in arguments)).rvs(size=int(left.sum()), random_state=rng)
        left = (x <= region.low) | (x > region.high)
    share = below[left] + rng.random(int(left.sum())) * (up_to - below)[left]
    x[left] = law(*(values[left] for values in arguments)).ppf(share)
    return x, np.log(np.maximum(up_to - below, 0))


def _untransformed(x: Array, component: Component, env: Environment) -> Array:
    for step in reversed(component.steps):
        x = step.backward(x, env)
    return x


def _cumulative(applied: Applied) -> Array:
    """Return P(category <= k) for all but the last category: (rows, categories - 1, draws)."""
    family, last = applied.use.family, applied.arguments[-1]
    if family not in ("categorical", "categorical_logit", "ordered_logistic", "ordered_probit"):
        raise Unknown(f"the distribution `{family}`")
    values = last.elements()[1].values()
    values = values.reshape(last.n, -1, values.shape[1])
    if family.startswith("ordered"):
        return (expit if family == "ordered_logistic" else ndtr)(values - applied.arguments[0].values()[:, None])
    return np.cumsum(softmax(values, axis=1) if family == "categorical_logit" else values, axis=1)[:, :-1]


def infinite_variance(likelihood: Likelihood, ranges: Ranges) -> str | None:
    """Say why the predictive variance need not be finite, however finite the draws look."""
    nodes = walk((share.term.view.expr for share in likelihood.shares), through_selectors=False)
    nonlinear = likelihood.log_jacobian and any(claim.log_jacobian.std() > 1e-9 for claim in likelihood.claims)
    for use in (use for use in map(recognise, nodes) if use and use.function == "density"):
        args = use.call.args[1:]
        if use.family == "cauchy":
            return "`cauchy` has no variance"
        if use.family in _TAILS and ranges.of(args[_TAILS[use.family]])[0] <= 2:
            return f"its {'degrees of freedom' if use.family == 'student_t' else 'shape'} can be 2 or less"
        logged = use.family == "lognormal" or nonlinear
        if logged and args and varies(args[-1]) and ranges.of(args[-1])[1] == np.inf:
            return "the scale of the logarithm is unbounded"
    return None
