"""Check likelihoods that branch on the observation's value: zero inflation, hurdles, censoring at a limit.

They sum to 1 only across their branches. The thresholds that the branches test cut the line into regions. The
program is split again as if the observations lay in each region, and the regions' probabilities are added up.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubt
from stancompare.audit.likelihood.mixtures import weigh
from stancompare.audit.likelihood.record import Likelihood, LikelihoodRows, ObservedCells, ValueRange, observed_cells
from stancompare.findings import Code
from stancompare.language.syntax import Place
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
    """Mark the rows of a density whose branch tests one observation while it models another."""
    if not (term.is_density and not term.call.use.rule.ranks[0]):
        return np.zeros(term.n, bool)
    cells = splitter.cells(term.call.variate)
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
    first, last, in_event = np.zeros(len(cells)), np.zeros(len(cells)), np.zeros(len(cells), bool)
    event = np.full((len(cells), 2), np.nan)
    needs: list[Dependency] = []
    regions = _split_by_region(env, increments, splitter, cells, discrete, floor)
    for region, region_terms in regions:
        log_mass, dense, present = _probability(region_terms, cells, region, discrete, splitter, trial, needs)
        # Neighbouring regions with one value and no density are a single event, such as "censored".
        low, high = np.maximum(region.low + discrete, least), np.minimum(region.high, most)
        lump = present & ~dense & ((low <= high) if discrete or region.point else (low < high))
        continued = lump & same(log_mass, run)
        with np.errstate(invalid="ignore"):
            total = np.logaddexp(total, np.where((dense | (lump & ~continued))[:, None], log_mass, -INF))
        here = _holds(region, observed, discrete)
        run, first, last = np.where(lump[:, None], log_mass, np.nan), np.where(continued, first, low), high
        in_event = lump & (here | (in_event & continued))
        event[in_event] = np.column_stack([first, last])[in_event]
    if not is_one(total).all():
        message = f"The branches on `{variable.name}` do not add up to a probability of 1 over its possible values."
        raise Doubt(Code.BRANCHES, message, place)
    at_threshold = not discrete and np.isin(observed, list(splitter.thresholds))
    likelihood.claims += _observed(place, cells, event, at_threshold, discrete)
    likelihood.shares += [LikelihoodRows(term, np.arange(term.n), term.asked, term.coefficient) for term in terms]
    likelihood.needs += needs
    likelihood.regions += regions


def _observed(
    place: Place, cells: Array, event: Array, at_threshold: Array | bool, discrete: bool
) -> Iterator[ObservedCells]:
    """Group the cells by what is observed of them. `event`, (cells, 2), is the range that each lies in, or NaN."""
    at_atom, lumped = (event[:, 0] == event[:, 1]) | at_threshold, ~np.isnan(event[:, 0])
    yield observed_cells(place, cells[~lumped & (not discrete)], "real")
    yield observed_cells(place, cells[np.where(lumped, at_atom, discrete)], "count")
    for low, high in np.unique(event[lumped & ~at_atom], axis=0):
        chosen = ~at_atom & (event == (low, high)).all(axis=1)
        yield observed_cells(place, cells[chosen], f"known to lie from {low:g} to {high:g}")


def _split_by_region(
    env: Environment, increments: list[Effect], splitter: Splitter, cells: Array, discrete: bool, floor: float
) -> list[tuple[ValueRange, list[Term]]]:
    # A branch that the data never take can hold further thresholds.
    while len(known := sorted(splitter.thresholds)) <= MOST_THRESHOLDS:
        by_region = []
        for region in _regions(known, discrete, floor):
            terms = Splitter(splitter.observed, region.inside, splitter.thresholds).target(env, increments)
            if any((term.asked == TANGLED).any() or term.trouble for term in terms):
                raise Unknown("a branch that the observed data skip, but that other values of the outcome would take")
            terms = [term.take(np.isin(term.asked, cells)) for term in terms]
            terms = [term.take(~of_another_cell(term, splitter)) for term in terms if term.n]
            by_region.append((region, [term for term in terms if term.n]))
        if len(splitter.thresholds) == len(known):
            return by_region
    raise Unknown(f"branches that compare the outcome with over {MOST_THRESHOLDS} values")


def _regions(thresholds: list[float], discrete: bool, floor: float) -> list[ValueRange]:
    regions = []
    for low, high in pairwise([-INF, *filter(math.isfinite, thresholds), INF]):
        if discrete:
            first, last = max(np.floor(low) + 1, floor), np.ceil(high) - 1
            inside = first if math.isfinite(first) else min(last, 0)
            if first <= last:
                regions.append(ValueRange(first - 1, last, inside, first == last))
            if high.is_integer() and high >= floor:
                regions.append(ValueRange(high - 1, high, high, True))
        else:
            inside = np.nextafter(low, high) if math.isfinite(low) else np.nextafter(high, low)
            regions.append(ValueRange(low, high, inside, False))
            if math.isfinite(high):
                regions.append(ValueRange(high, high, high, True))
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
    """Return for each cell a region's log probability, whether a density gives it, and whether any term does."""

    def mass(term: Term, owner: Array) -> tuple[Array, Array, Array] | None:
        applied = term.call.within(trial)
        if not reads(applied.variate.expr):
            return None
        ids = None if applied.use.rule.ranks[0] else splitter.cells(term.call.variate)
        if ids is None or (ids != cells[owner]).any() or applied.use.rule.discrete != discrete:
            raise Unknown("a branch that tests one observation and holds the density of something else")
        needs.extend(Dependency(ids, view, term.place) for view in term.call.arguments + term.call.limits)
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
