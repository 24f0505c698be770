"""Likelihoods that branch on the observation's own value: zero inflation, hurdles, censoring at a limit.

They sum to 1 only across their branches. The thresholds that the branches test cut the line into regions. The
program is split again as if the observations lay in each region, and the regions' probabilities are added up.
"""

import math
from itertools import pairwise

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubt
from stancompare.audit.likelihood.mixtures import weigh
from stancompare.audit.likelihood.record import Likelihood, LikelihoodRows, ValueRange, observed_cells
from stancompare.findings import Code
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.functions import INF
from stancompare.symbolic.graph import Variable, reads
from stancompare.symbolic.ordering import Dependency
from stancompare.symbolic.random_points import bounds, is_one, same
from stancompare.symbolic.terms import TANGLED, Splitter, Term
from stancompare.symbolic.trace import Effect
from stancompare.symbolic.views import Environment

MOST_THRESHOLDS = 8


def of_another_cell(term: Term, splitter: Splitter) -> Array:
    """The rows of a density whose branch tests one observation while it models another."""
    if not (term.is_density and term.applied and not term.applied.use.rule.ranks[0]):
        return np.zeros(term.n, bool)
    cells = splitter.cells(term.applied.variate)
    return np.zeros(term.n, bool) if cells is None else cells != term.asked


def claim_branches(
    likelihood: Likelihood,
    variable: Variable,
    terms: list[Term],
    increments: list[Effect],
    splitter: Splitter,
    trial: Environment,
) -> None:
    """Add the terms that branch on the cells of `variable` to the likelihood, or raise a doubt."""
    env, place = likelihood.env, terms[0].place
    cells = np.unique(np.concatenate([term.asked for term in terms]))
    positions = cells - env.offsets[variable]
    observed = env.data[variable.name].ravel()[positions]
    discrete = variable.type.base == "int"
    least, most = (bound[:, 0] for bound in bounds(env, variable, positions))
    floor = 0 if discrete and observed.min() >= 0 else -INF

    total = np.full((len(cells), trial.width), -INF)
    run = np.full((len(cells), trial.width), np.nan)
    first, last, own = np.zeros(len(cells)), np.zeros(len(cells)), np.zeros(len(cells), bool)
    event = np.full((len(cells), 2), np.nan)
    needs: list[Dependency] = []
    regions = _split_by_region(env, increments, splitter, cells, discrete, floor)
    for region, found in regions:
        log_mass, dense, present = _probability(found, cells, region, discrete, splitter, trial, needs)
        # Neighbouring regions with one value and no density are a single event, such as "censored".
        low, high = np.maximum(region.low + discrete, least), np.minimum(region.high, most)
        lump = present & ~dense & ((low <= high) if discrete or region.point else (low < high))
        continued = lump & same(log_mass, run)
        with np.errstate(invalid="ignore"):
            total = np.logaddexp(total, np.where((dense | (lump & ~continued))[:, None], log_mass, -INF))
        here = _holds(region, observed, discrete)
        run, first, last = np.where(lump[:, None], log_mass, np.nan), np.where(continued, first, low), high
        own = lump & (here | (own & continued))
        event[own] = np.column_stack([first, last])[own]
    if not is_one(total).all():
        raise Doubt(
            Code.BRANCHES,
            f"The branches on the value of `{variable.name}` do not add up to a probability of 1 over all its values.",
            place,
        )

    at_atom = (event[:, 0] == event[:, 1]) | (not discrete and np.isin(observed, list(splitter.thresholds)))
    lumped = ~np.isnan(event[:, 0])
    for measure, chosen in (("real", ~lumped & (not discrete)), ("count", np.where(lumped, at_atom, discrete))):
        likelihood.claims.append(observed_cells(place, cells[chosen], measure))
    for low, high in np.unique(event[lumped & ~at_atom], axis=0):
        chosen = ~at_atom & (event == (low, high)).all(axis=1)
        likelihood.claims.append(observed_cells(place, cells[chosen], f"known to lie from {low:g} to {high:g}"))
    likelihood.shares += [LikelihoodRows(term, np.arange(term.n), term.asked, term.coefficient) for term in terms]
    likelihood.needs += needs
    likelihood.regions += regions


def _split_by_region(
    env: Environment, increments: list[Effect], splitter: Splitter, cells: Array, discrete: bool, floor: float
) -> list[tuple[ValueRange, list[Term]]]:
    # A branch that the data never take can hold further thresholds.
    while len(known := sorted(splitter.thresholds)) <= MOST_THRESHOLDS:
        found = []
        for region in _regions(known, discrete, floor):
            terms = Splitter(splitter.observed, region.inside, splitter.thresholds).target(env, increments)
            if any((term.asked == TANGLED).any() or term.trouble for term in terms):
                raise Unknown("a branch that other values of the outcome would take")
            terms = [term.take(np.isin(term.asked, cells)) for term in terms]
            terms = [term.take(~of_another_cell(term, splitter)) for term in terms if term.n]
            found.append((region, [term for term in terms if term.n]))
        if len(splitter.thresholds) == len(known):
            return found
    raise Unknown(f"branches that compare the outcome with over {MOST_THRESHOLDS} values")


def _regions(thresholds: list[float], discrete: bool, floor: float) -> list[ValueRange]:
    regions = []
    for low, high in pairwise([-INF, *filter(math.isfinite, thresholds), INF]):
        if discrete:
            first, last = max(np.floor(low) + 1, floor), np.ceil(high) - 1
            inside = first if math.isfinite(first) else min(last, 0)
            regions += [ValueRange(first - 1, last, inside, first == last)] * bool(first <= last)
            regions += [ValueRange(high - 1, high, high, True)] * bool(high.is_integer() and high >= floor)
        else:
            regions.append(
                ValueRange(low, high, np.nextafter(low, high) if math.isfinite(low) else np.nextafter(high, low), False)
            )
            regions += [ValueRange(high, high, high, True)] * math.isfinite(high)
    return regions


def _holds(region: ValueRange, values: Array, discrete: bool) -> Array:
    if region.point:
        return values == region.inside
    return (values > region.low) & ((values <= region.high) if discrete else (values < region.high))


def _probability(
    terms: list[Term],
    cells: Array,
    region: ValueRange,
    discrete: bool,
    splitter: Splitter,
    trial: Environment,
    needs: list[Dependency],
) -> tuple[Array, Array, Array]:
    """For each cell: the log probability of a region, whether a density gives it, and whether any term does."""

    def mass(term: Term, owner: Array) -> tuple[Array, Array, Array] | None:
        assert term.applied is not None
        applied = term.applied.within(trial)
        if not reads(applied.variate.expr):
            return None
        ids = None if applied.use.rule.ranks[0] else splitter.cells(term.applied.variate)
        if ids is None or (ids != cells[owner]).any() or applied.use.rule.discrete != discrete:
            raise Unknown("a density of something else within a branch on the outcome")
        needs.extend(Dependency(ids, view, term.place) for view in term.applied.arguments + term.applied.limits)
        low, high = applied.support()
        covered, missed = (region.low + discrete <= low) & (high <= region.high), region.high < low
        plain = not applied.limits and (covered | missed).all()
        log_mass = np.where(covered, 0.0, -INF) if plain else applied.log_probability(region.low, region.high)
        return log_mass, np.arange(term.n), ids

    owned = [(term, np.searchsorted(cells, term.asked)) for term in terms]
    form = weigh(owned, len(cells), mass, trial, splitter.observed)
    if form.uneven and not (discrete and region.point):
        raise Unknown("a mixture of a density and a constant")
    needs += [Dependency(cells[owner], view, terms[0].place) for owner, view in form.weights]
    everything = np.arange(len(cells))
    present = np.isin(everything, np.concatenate([owner for _, owner in owned] or [everything[:0]]))
    return form.log_mass, np.isin(everything, form.owners), present
