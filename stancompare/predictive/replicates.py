"""New observations from a recognised likelihood, at given values of the parameters."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr, softmax

from stancompare.arrays import Array
from stancompare.audit.canonical import Unknown
from stancompare.audit.likelihood import Likelihood
from stancompare.audit.ranges import Ranges
from stancompare.audit.rules import recognise
from stancompare.audit.symbols import varies, walk
from stancompare.audit.terms import Splitter, Term, whole_term
from stancompare.audit.values import Applied, totals
from stancompare.audit.variates import Chooser, Path
from stancompare.audit.views import World

# The argument that must exceed 2 for the variance to be finite, where there is one.
_TAILS = {"student_t": 0, "pareto": 1, "pareto_type_2": 2, "loglogistic": 1, "frechet": 0, "inv_gamma": 0}


@dataclass(frozen=True)
class Source:
    """One way in which some observations arise. An observation in a mixture has several."""

    applied: Applied
    path: Path
    weights: list[tuple[Term, Array]]
    """Terms that add up to the log weight, each with the row of `path` for each of its rows."""


@dataclass(frozen=True)
class Replicates:
    """Each (draws, observations)."""

    values: Array
    mean: Array | None
    variance: Array | None
    """Given each draw of the parameters, where the table knows them."""


def sources(likelihood: Likelihood, cells: Array, chooser: Chooser) -> list[Source]:
    """For the observations with these ids. Raises Unknown for a likelihood that cannot be simulated."""
    found = []
    if likelihood.repeated or any(
        claim.derived or claim.measure not in ("real", "count") for claim in likelihood.claims
    ):
        raise Unknown("censored, summarised or compositional outcomes")
    for share in likelihood.shares:
        term = share.term.take(share.rows[np.isin(share.unit, cells)])
        if (share.weight != 1).any() or (share.term.asked >= 0).any():
            raise Unknown("a likelihood with branches on the outcome, or with truncation terms of its own")
        if term.is_density:
            found += _of_density(term, chooser, [], np.arange(term.n))
        elif term.is_mixture:
            components = term.view.of(term.view.expr.args[0]).elements()[1]  # type: ignore[attr-defined]
            parts = Splitter().split(whole_term(components, term.place))
            densities = [
                part for part in parts if part.is_density and part.applied and part.reads & likelihood.variables
            ]
            if any(part.is_mixture for part in parts) or sum(part.n for part in densities) != components.n:
                raise Unknown("a mixture of several observations at once")
            for part in densities:
                found += _of_density(part, chooser, [other for other in parts if other not in densities], part.parent)
        else:
            raise Unknown("a hand-written likelihood")
    return found


def _of_density(term: Term, chooser: Chooser, weights: list[Term], component: Array) -> list[Source]:
    assert term.applied is not None
    if term.applied.use.rule.ranks[0]:
        raise Unknown(f"the multivariate `{term.applied.use.family}`")
    found = []
    for path in chooser.choose(term.applied.variate, discrete=term.applied.use.rule.discrete)[0]:
        own, order = component[path.rows], np.argsort(component[path.rows])
        parts = [part.take(np.isin(part.parent, own)) for part in weights]
        placed = [(part, order[np.searchsorted(own[order], part.parent)]) for part in parts if part.n]
        found.append(Source(term.applied.take(path.rows), path, placed))
    return found


def replicate(origins: list[Source], cells: Array, world: World, rng: np.random.Generator) -> Replicates:
    """`cells` are sorted ids. Where a wide prior overflows, a value is NaN."""
    shape = len(cells), world.width
    values, best = np.full(shape, np.nan), np.full(shape, -np.inf)
    moments: Array | None = np.zeros((2, *shape))
    with np.errstate(all="ignore"):
        for source in origins:
            rows = np.searchsorted(cells, source.path.ids)
            drawn, own = _drawn(source, world, rng)
            log_weight = np.zeros(drawn.shape) + sum(
                totals(part.values(world), at, len(rows)) for part, at in source.weights
            )
            # The largest log weight plus Gumbel noise picks each component with its own probability.
            score = log_weight + rng.gumbel(size=drawn.shape)
            for layer in _layers(rows):
                wins = score[layer] > best[rows[layer]]
                values[rows[layer]] = np.where(wins, drawn[layer], values[rows[layer]])
                best[rows[layer]] = np.maximum(score[layer], best[rows[layer]])
            if moments is None or own is None or source.weights:
                moments = None
            else:
                moments[0, rows], moments[1, rows] = own
    return Replicates(values.T, *((None, None) if moments is None else (moments[0].T, moments[1].T)))


def _layers(rows: Array) -> list[Array]:
    """The positions in sets within which no row repeats."""
    order = np.argsort(rows, kind="stable")
    rank = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    return [order[rank == layer] for layer in range(rank.max(initial=-1) + 1)]


def _drawn(source: Source, world: World, rng: np.random.Generator) -> tuple[Array, tuple[Array, Array] | None]:
    applied = source.applied.within(world)
    shape, rule = (applied.view.n, world.width), applied.use.rule
    if rule.law is None:
        return 1.0 + (rng.random(shape)[:, None] > _cumulative(applied)).sum(axis=1), None
    arguments = [np.broadcast_to(view.values(), shape) for view in applied.arguments]
    whole = rule.law(*arguments)
    valid = np.ones(shape, bool) & ~np.isnan(whole.support()[0]) & np.all(np.isfinite(arguments), axis=0)
    if rule.discrete:
        valid &= np.hypot(whole.mean(), whole.std()) < 1e12  # past which NumPy cannot draw a count
    law, x = rule.law(*(values[valid] for values in arguments)), np.full(shape, np.nan)
    if applied.limits:
        low, high = (law.cdf(np.broadcast_to(end, shape)[valid]) for end in applied.window())
        x[valid] = law.ppf(low + rng.random(valid.sum()) * (high - low))
    else:
        x[valid] = law.rvs(size=valid.sum(), random_state=rng)
    for step in reversed(source.path.steps):
        x = step.backward(x, world)
    if applied.limits or source.path.steps:
        return x, None
    centre = getattr(rule.centre, "position", None)
    return x, (whole.mean() if centre is None else arguments[centre], whole.var())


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
