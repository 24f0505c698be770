"""New observations from a recognised likelihood, at given values of the parameters."""

from dataclasses import dataclass, replace
from functools import reduce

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

Weight = tuple[Term, Array]
"""A term, and the row that each of its own rows adds to."""


@dataclass(frozen=True)
class Component:
    """One way in which some observations arise. One in a mixture, or in a branch on its own value, has several."""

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
    """Each (draws, observations)."""

    values: Array
    mean: Array | None
    variance: Array | None
    """Given each draw of the parameters, where the table knows them."""


def sources(likelihood: Likelihood, cells: Array, chooser: Chooser) -> list[Component]:
    """For the observations with these ids. Raises Unknown for a likelihood that cannot be simulated."""
    if likelihood.repeated or any(
        claim.derived or claim.measure not in ("real", "count") for claim in likelihood.claims if len(claim.ids)
    ):
        raise Unknown("censored, summarised or compositional outcomes")
    found: list[Component] = []
    branched = [term.asked for _, terms in likelihood.regions for term in terms]
    plain = np.setdiff1d(cells, np.concatenate([cells[:0], *branched]))
    truncated = np.concatenate([cells[:0], *(units for units, _, _ in likelihood.windows)])
    for share in likelihood.shares:
        own = np.isin(share.unit, plain) & ~(np.isin(share.unit, truncated) & (share.weight < 0))
        if own.any():
            term = share.term.take(share.rows[own])
            if not (term.is_density or term.is_mixture) or (share.weight[own] != 1).any():
                raise Unknown("a hand-written likelihood")
            found += _ways([(term, share.unit[own])], None, chooser)
    for region, terms in likelihood.regions:
        taken = (term.take(np.isin(term.asked, cells)) for term in terms)
        found += _ways([(term, term.asked) for term in taken if term.n], region, chooser)
    return [_truncated(source, likelihood) for source in found]


def _ways(
    terms: list[Weight], region: ValueRange | None, chooser: Chooser, ids: Array | None = None
) -> list[Component]:
    """Of sums of terms, each row with its sum. `ids` has each sum's cell, if that is not its number."""

    def draws(term: Term) -> bool:
        return term.is_mixture or (
            term.is_density and term.applied is not None and bool(reads(term.applied.variate.expr))
        )

    weights, found = [pair for pair in terms if not draws(pair[0])], []

    def weights_of(sums: Array) -> list[Weight]:
        pairs = ((term, *join([own], [sums])) for term, own in weights)
        return [(term.take(rows), at) for term, rows, at in pairs if len(rows)]

    drawn = np.concatenate([np.zeros(0, int), *(own for term, own in terms if draws(term))])
    if len(np.unique(drawn)) < len(drawn):
        raise Unknown("a mixture of several observations at once")
    for term, own in (pair for pair in terms if draws(pair[0])):
        if term.applied is None:
            row, components = term.view.of(operands(term.view.expr)[0]).elements()
            parts = [(part, part.parent) for part in Splitter().split(whole_term(components, term.place))]
            found += _ways(parts + weights_of(own[row]), region, chooser, own[row] if ids is None else ids[own[row]])
            continue
        if term.applied.use.rule.ranks[0]:
            raise Unknown(f"the multivariate `{term.applied.use.family}`")
        for path in chooser.choose(term.applied.variate, discrete=term.applied.use.rule.discrete)[0]:
            found.append(
                Component(path.ids, weights_of(own[path.rows]), term.applied.take(path.rows), path.steps, region)
            )
    bare = np.setdiff1d(np.concatenate([drawn, *(own for _, own in weights)]), drawn)
    if len(bare) and region and region.point:
        found.append(Component(bare if ids is None else ids[bare], weights_of(bare), region=region))
    return found


def _truncated(source: Component, likelihood: Likelihood) -> Component:
    low, high = np.full((len(source.ids), 1), -np.inf), np.full((len(source.ids), 1), np.inf)
    for units, first, last in likelihood.windows:
        rows, own = join([source.ids], [units])
        low[rows, 0], high[rows, 0] = first[own], last[own]
    return replace(source, window=(low, high)) if np.isfinite([low, high]).any() else source


def replicate(origins: list[Component], cells: Array, env: Environment, rng: np.random.Generator) -> Replicates:
    """`cells` are sorted ids. Where a wide prior overflows, a value is NaN."""
    shape = len(cells), env.width
    values, best, total = np.full(shape, np.nan), np.full(shape, -np.inf), np.zeros(shape)
    moments: Array | None = np.zeros((2, *shape))
    with np.errstate(all="ignore"):
        for source in origins:
            rows = np.searchsorted(cells, source.ids)
            drawn, log_weight, own = _drawn(source, env, rng)
            log_weight = log_weight + sum(totals(part.values(env), at, len(rows)) for part, at in source.weights)
            # The largest log weight plus Gumbel noise picks each way with its own probability.
            score = log_weight + rng.gumbel(size=drawn.shape)
            for layer in _layers(rows):
                wins = score[layer] > best[rows[layer]]
                values[rows[layer]] = np.where(wins, drawn[layer], values[rows[layer]])
                best[rows[layer]] = np.fmax(score[layer], best[rows[layer]])
                total[rows[layer]] += np.exp(log_weight[layer])
            if moments is None or own is None or source.weights:
                moments = None
            else:
                moments[0, rows], moments[1, rows] = own
    if np.mean(np.abs(total - 1) > 1e-6) > 0.5:
        raise Unknown("a branch that stands for a range of values")
    return Replicates(values.T, *((None, None) if moments is None else (moments[0].T, moments[1].T)))


def _layers(rows: Array) -> list[Array]:
    """The positions in sets within which no row repeats."""
    order = np.argsort(rows, kind="stable")
    rank = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    return [order[rank == layer] for layer in range(rank.max(initial=-1) + 1)]


def _drawn(
    source: Component, env: Environment, rng: np.random.Generator
) -> tuple[Array, Array, tuple[Array, Array] | None]:
    """The values, the log probability of the source's region, and the mean and variance where they are known."""
    shape, region = (len(source.ids), env.width), source.region
    if source.applied is None:
        return np.full(shape, region.inside if region else np.nan), np.zeros(shape), None
    applied = source.applied.within(env)
    rule = applied.use.rule
    if rule.law is None:
        if region:
            raise Unknown(f"`{applied.use.family}` in a branch on its own value")
        x = 1.0 + (rng.random(shape)[:, None] > _cumulative(applied)).sum(axis=1)
        return _untransformed(x, source, env), np.zeros(shape), None

    arguments = [np.broadcast_to(view.values(), shape) for view in applied.arguments]
    whole = rule.law(*arguments)
    valid = np.ones(shape, bool) & ~np.isnan(whole.support()[0]) & np.all(np.isfinite(arguments), axis=0)
    if rule.discrete:
        valid &= np.hypot(whole.mean(), whole.std()) < 1e12  # past which NumPy cannot draw a count
    law, x = rule.law(*(values[valid] for values in arguments)), np.full(shape, np.nan)
    cuts = [applied.window(), *filter(None, [source.window, region and (np.array(region.low), np.array(region.high))])]
    if applied.limits or len(cuts) > 1:
        low, high = (
            law.cdf(np.broadcast_to(reduce(pick, ends), shape)[valid])
            for pick, ends in zip((np.maximum, np.minimum), zip(*cuts, strict=True), strict=True)
        )
        x[valid] = law.ppf(low + rng.random(valid.sum()) * (high - low))
        log_mass = applied.log_probability(region.low, region.high) if region else 0
        return _untransformed(x, source, env), np.zeros(shape) + log_mass, None
    x[valid] = law.rvs(size=valid.sum(), random_state=rng)
    centre = getattr(rule.centre, "position", None)
    moments = None if source.steps else (whole.mean() if centre is None else arguments[centre], whole.var())
    return _untransformed(x, source, env), np.zeros(shape), moments


def _untransformed(x: Array, source: Component, env: Environment) -> Array:
    for step in reversed(source.steps):
        x = step.backward(x, env)
    return x


def _cumulative(applied: Applied) -> Array:
    """P(category <= k) for all but the last: (rows, categories - 1, draws)."""
    family, last = applied.use.family, applied.arguments[-1]
    if family not in ("categorical", "categorical_logit", "ordered_logistic", "ordered_probit"):
        raise Unknown(f"`{family}`")
    values = last.elements()[1].values()
    values = values.reshape(last.n, -1, values.shape[1])
    if family.startswith("ordered"):
        return (expit if family == "ordered_logistic" else ndtr)(values - applied.arguments[0].values()[:, None])
    return np.cumsum(softmax(values, axis=1) if family == "categorical_logit" else values, axis=1)[:, :-1]


def infinite_variance(likelihood: Likelihood, ranges: Ranges) -> str | None:
    """Why the predictive variance need not be finite, however finite the draws look."""
    nodes = walk((share.term.view.expr for share in likelihood.shares), through_selectors=False)
    for use in (use for use in map(recognise, nodes) if use and use.function == "density"):
        args = use.call.args[1:]
        if use.family == "cauchy":
            return "`cauchy` has no variance"
        if use.family in _TAILS and ranges.of(args[_TAILS[use.family]])[0] <= 2:
            return f"its {'degrees of freedom' if use.family == 'student_t' else 'shape'} can be 2 or less"
        logged = use.family == "lognormal" or (
            likelihood.log_jacobian and any(c.log_jacobian.std() > 1e-9 for c in likelihood.claims)
        )
        if logged and args and varies(args[-1]) and ranges.of(args[-1])[1] == np.inf:
            return "the scale of the logarithm is unbounded"
    return None
