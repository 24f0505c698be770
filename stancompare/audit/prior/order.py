"""Order restrictions: independent priors on cells whose bounds are each other, as in `real<lower=fmax(b, c)> a`.

The mass is the probability that the cells come out in order. For a set S that holds whatever must lie below its
members, let F(S, t) be the probability that they are in order and below t. Then F(S, t) is the sum, over the members
that may be highest, of the integral of F(S less that member, u) over that member's distribution up to t.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.audit.ambiguity import latent_or_prior, measurements
from stancompare.audit.prior.elimination import Cells, Eliminated, Factors, connected
from stancompare.audit.prior.polynomials import cell_span
from stancompare.audit.prior.record import MassPart
from stancompare.audit.prior.truncation import quantiles
from stancompare.findings import Code
from stancompare.language import syntax as s
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.distributions import Use
from stancompare.symbolic.evaluate import Applied, positions
from stancompare.symbolic.functions import INF
from stancompare.symbolic.graph import Variable, reads, varies
from stancompare.symbolic.intervals import Ranges
from stancompare.symbolic.names import named
from stancompare.symbolic.random_points import same
from stancompare.symbolic.views import Environment, View, cases

MOST_SETS = 300
MOST_CELLS = 200
LEAST_DRAWABLE = 0.002
"""Cells are drawn again until they are in order, which takes too long below this probability."""


def bounded_by_each_other(env: Environment, parameters: list[Variable]) -> Iterator[Cells]:
    """Yield the groups of parameters that bounds join, apart from those in which one cell bounds one parameter."""
    ends = {
        v: [env.view(end) for end in (v.declared.lower, v.declared.upper) if end and varies(end)] for v in parameters
    }
    links = [frozenset([v, *(p for p in reads(end.expr) if p.parameter)]) for v in parameters for end in ends[v]]
    for group in connected(links):
        bounds = [end for variable in group for end in ends[variable]]
        if len(bounds) > 1 or len(np.unique(cell_span(bounds[0], group))) > 1:
            yield Cells(env, group)


def order_restriction(cells: Cells, factors: Factors) -> Eliminated | None:
    """Integrate out cells that have independent priors, and bounds that put them in a partial order."""
    if len(cells.ids) > MOST_CELLS or (order := _partial_order(cells)) is None:
        return None
    pairs, low, high = order
    if (priors := _independent_priors(cells, factors)) is None:
        return None
    laws, log_widths = priors
    settings = [view for law in laws for view in law.arguments + law.limits]
    inputs = frozenset[Variable]().union(*(reads(view.expr) for view in settings))
    parents = frozenset(variable for variable in inputs if variable.parameter)
    if parents and (parents & cells.variables or np.isfinite([low, high]).any() or not _alike(laws, factors.trial)):
        return None
    for density in factors.stated_on(cells):
        declared = density.path.variable.declared
        if any(map(varies, filter(None, (declared.lower, declared.upper)))) and factors.is_unused(
            density.path.variable
        ):
            raise latent_or_prior(density.path.variable, density.term.place)

    # Exchangeable cells are in order with the same probability, whatever their common distribution.
    fixed = [_uniform(cells.env, 0, 1)] * len(laws) if parents else laws
    log_cut = sum(law.log_probability(*ends).item() for law, *ends in zip(fixed, low, high, strict=True))
    if not math.isfinite(log_cut) or (log_ordered := log_in_order(fixed, low, high, pairs)) is None:
        return None

    def sampler(env: Environment, rng: np.random.Generator) -> Array:
        drawn, disordered = np.empty((len(laws), env.width)), np.ones(env.width, bool)
        while disordered.any():
            for at, law in enumerate(laws):
                fresh = quantiles(law.within(env), rng.random((1, env.width)), low[[at]], high[[at]])
                drawn[at, disordered] = fresh[0, disordered]
            disordered = (drawn[pairs[0]] > drawn[pairs[1]]).any(axis=0)
        return drawn

    place = cells.in_order[-1].declared.place
    reason = f"The bounds that put {named(cells.variables)} in order exclude a part of their prior."
    log_mass = log_widths + log_cut + log_ordered
    return Eliminated(
        [MassPart(Code.INTEGRATED_PRIOR, log_mass, reason, place, alone=cells.in_order[-1])],
        cells.joint_factors(sampler if log_ordered > math.log(LEAST_DRAWABLE) else None, parents, place),
        needs=cells.resting_on(inputs, place),
    )


def _partial_order(cells: Cells) -> tuple[Array, Array, Array] | None:
    """Return the pairs (2, pairs) of a lower and a higher cell, and each cell's fixed bounds. Cells count from 0."""
    env, ids = cells.env, cells.ids
    pairs, fixed = [np.zeros((2, 0), np.int64)], np.outer([-INF, INF], np.ones(len(ids)))
    for variable in cells.in_order:
        declared, size = variable.declared, env.size(variable)
        rows = np.searchsorted(ids, env.offsets[variable] + np.arange(size))
        ends = (declared.lower, "max", np.maximum), (declared.upper, "min", np.minimum)
        for side, (end, extreme, tighter) in enumerate(ends):
            if end and measurements(reads(end)):
                return None
            for bounded, source in _extremes(rows, env.cells(variable, np.arange(size), end), extreme) if end else ():
                if not varies(source.expr):
                    tighter.at(fixed[side], bounded, source.constants())
                elif isinstance(source.expr, Variable):
                    bounding = np.searchsorted(ids, env.offsets[source.expr] + positions(source))
                    pairs.append(np.array([bounded, bounding] if side else [bounding, bounded]))
                else:
                    return None
    return np.hstack(pairs), fixed[0], fixed[1]


def _extremes(rows: Array, view: View, extreme: str) -> Iterator[tuple[Array, View]]:
    """Yield the values of which each row is the `max` or the `min`."""
    for part, source in cases(view):
        expr = source.expr
        if isinstance(expr, s.Call) and not expr.user and expr.name in (extreme, f"f{extreme}"):
            for arg in expr.args:
                owner, elements = source.operand(arg).elements()
                yield from _extremes(rows[part][owner], elements, extreme)
        else:
            yield rows[part], source


def _independent_priors(cells: Cells, factors: Factors) -> tuple[list[Applied], float] | None:
    """Return the distribution of each cell, and the log width of those that are uniform for want of a statement."""
    roles, stated = factors.roles, factors.stated_on(cells)
    if any(term.reads & cells.variables for term in factors.by_hand + roles.prior_mixtures):
        return None
    laws: dict[int, Applied] = {}
    for density in stated:
        term, path = density.term, density.path
        plain = not path.steps and (term.coefficient == 1).all() and term.call.use.rule.variate == "real"
        if not plain or any(match.density is term for match in roles.renormalised):
            return None
        laws |= {cell: term.call.take(path.rows[[at]]) for at, cell in enumerate(path.ids)}
    if len(laws) < sum(len(density.path.ids) for density in stated):
        return None
    log_widths = 0.0
    for variable, mask in cells.env.variable_of(cells.ids):
        bare = np.setdiff1d(cells.ids[mask], list(laws))
        low, high = Ranges(cells.env, {}).of(variable)
        if variable.declared.constraint or (len(bare) and not 0 < high - low < INF):
            return None
        laws |= dict.fromkeys(bare, _uniform(cells.env, low, high))
        log_widths += len(bare) and len(bare) * math.log(high - low)
    return [laws[cell] for cell in cells.ids], log_widths


def _uniform(env: Environment, low: float, high: float) -> Applied:
    density = s.Call(s.REAL, "uniform_lpdf", tuple(s.Literal(s.REAL, str(number)) for number in (low, low, high)))
    return Applied(Use("uniform", "density", density), env.view(density), np.zeros(1, np.int64))


def _alike(laws: list[Applied], trial: Environment) -> bool:
    """Tell whether these are one distribution for all values of the parameters."""
    if any(law.limits or law.use.family != laws[0].use.family for law in laws):
        return False
    arguments = [[view.values() for view in law.within(trial).arguments] for law in laws]
    return all(
        same(first, second).all() for other in arguments for first, second in zip(arguments[0], other, strict=True)
    )


def log_in_order(laws: list[Applied], low: Array, high: Array, pairs: Array) -> float | None:
    """Return the log probability that independent values, each cut to its range, are in order in all these pairs.

    The integrals use the trapezoid rule on the quantiles of all the distributions. None means too many sets.
    """
    members = np.unique(pairs).tolist()
    below = {member: frozenset(pairs[0, pairs[1] == member].tolist()) for member in members}

    def on_grid(points: int) -> float | None:
        shares = special.ndtr(np.linspace(-8, 8, points))[None]
        marks = [quantiles(laws[at], shares, low[[at]], high[[at]])[0] for at in members]
        grid = np.unique(np.concatenate([[-INF, INF], *marks]))
        steps = {}
        for at in members:
            inside = np.clip(grid, low[at], high[at])
            # Between two marks that differ only by rounding, a probability can come out below 0.
            steps[at] = special.softmax(np.fmax(laws[at].log_probability(inside[:-1], inside[1:])[0], -INF))
        level, log_scale = {frozenset[int](): np.ones(len(grid))}, 0.0
        for _ in members:
            larger: dict[frozenset[int], Array] = {}
            for done, so_far in level.items():
                for top in (member for member in members if member not in done and below[member] <= done):
                    added = np.append(0, np.cumsum(steps[top] * (so_far[1:] + so_far[:-1]) / 2))
                    larger[done | {top}] = larger.get(done | {top}, 0) + added
            if len(larger) > MOST_SETS:
                return None
            if not (largest := max(values[-1] for values in larger.values())) > 1e-9:
                raise Unknown("priors that almost never come out in the order that is declared for them")
            level, log_scale = {key: values / largest for key, values in larger.items()}, log_scale + math.log(largest)
        return log_scale

    coarse = on_grid(4001)
    fine = coarse if coarse is None else on_grid(8001)
    if coarse is None or fine is None:
        return None
    if abs(fine - coarse) > 1e-4:
        raise Unknown("the probability that the priors come out in the order that is declared for them")
    return fine + (fine - coarse) / 3
