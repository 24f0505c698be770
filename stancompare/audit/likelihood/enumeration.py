"""A hand-written probability or density is normalised if it adds up to 1 over the possible values.

That can be tested, where each pass of a loop adds the log density of one observation and reads no other; or the
log probability of a short run of zeros and ones, such as a capture history.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.likelihood.area import MOST_OBSERVATIONS, SAMPLE, WIDE, confirmed, supports
from stancompare.audit.likelihood.record import Likelihood, LikelihoodRows, observed_cells
from stancompare.language import syntax as s
from stancompare.symbolic.canonical import ONE, Unknown
from stancompare.symbolic.dependence import ids, latest
from stancompare.symbolic.evaluate import totals
from stancompare.symbolic.functions import INF, STEPS
from stancompare.symbolic.graph import Local, Loop, Scope, Variable, carries, reads, scope_operands, walk
from stancompare.symbolic.ordering import Dependency
from stancompare.symbolic.random_points import bounds, is_one, random_env
from stancompare.symbolic.terms import Splitter, Term
from stancompare.symbolic.trace import Effect
from stancompare.symbolic.views import Environment, View, join

MOST_VALUES = 150
LONGEST_HISTORY = 8


@dataclass(frozen=True)
class Tabulated:
    """Statements that together give the probability of their own cells in each pass through their loops."""

    effects: list[Effect]
    passes: View
    cells: Array
    """(passes, cells)."""
    needs: list[View]
    """What each pass reads."""
    variable: Variable


def tabulate(
    increments: list[Effect], doubtful: list[Term], trial: Environment, outcome: frozenset[str]
) -> list[Tabulated]:
    by_loops: dict[Scope, list[Effect]] = {}
    for effect in increments:
        depth = max((at + 1 for at, frame in enumerate(effect.scope) if isinstance(frame, Loop)), default=0)
        by_loops.setdefault(effect.scope[:depth], []).append(effect)
    found = []
    for scope, effects in by_loops.items():
        terms = [term for term in doubtful if term.effect in effects]
        if own := [effect for effect in effects if any(term.effect is effect for term in terms)]:
            # A prior's density also integrates to 1 over its mean, so a real outcome must be one by the user's word.
            variates = [carries(term.variate) for term in terms if term.variate]
            named = outcome or {one.name for variate in variates if len(variate) == 1 for one in variate}
            table = partial(_table, scope=scope, trial=trial, outcome=outcome, real=frozenset(named))
            # A hand-written term may also normalise a density in the same loop.
            found.append(table(own) or (table(effects) if scope and own != effects else None))
    return list(filter(None, found))


def add_table(likelihood: Likelihood, table: Tabulated) -> None:
    place, loops = table.effects[0].place, list(table.passes.counters)
    unit, measure = table.cells[:, 0], "count" if table.variable.type.base == "int" else "real"
    for cells in table.cells.T:
        likelihood.claims.append(replace(observed_cells(place, cells, measure), unit=unit))
        likelihood.needs += [Dependency(cells, view, place, apart_from=table.variable) for view in table.needs]
    for term in Splitter(whole_calls=True).target(likelihood.env, table.effects):
        rows = passes = np.zeros(term.n, np.int64)
        if not term.trouble:
            sides = (
                [np.zeros(view.n, int), *(view.counters[loop] for loop in loops)] for view in (term.view, table.passes)
            )
            rows, passes = join(*sides)
        # Its passes value may choose and weigh its terms: the sum over all values has been tested.
        term = replace(term, counted_by=term.counted_by - {table.variable})
        likelihood.shares.append(LikelihoodRows(term, rows, unit[passes], term.coefficient[rows]))


def _table(
    effects: list[Effect], scope: Scope, trial: Environment, outcome: frozenset[str], real: frozenset[str]
) -> Tabulated | None:
    parts = [part for effect in effects for part in (effect.value, *scope_operands(effect.scope[len(scope) :]))]
    read = frozenset[Variable]().union(*map(reads, parts)).difference(*map(reads, scope_operands(scope)))
    for variable in sorted(read, key=trial.offsets.__getitem__):
        counts = variable.type.base == "int"
        if variable.parameter or (outcome and variable.name not in outcome) or not (counts or variable.name in real):
            continue
        with suppress(Unknown):
            passes = _adding(effects, len(scope), trial.view(ONE).enter(scope)[1], variable)
            views = [passes.of(part) for part in parts]
            cells = _own_cells(views, variable)
            test = _adds_up if counts else _integrates
            if cells is not None and test(effects, len(scope), _trying(passes, effects, variable), variable, cells):
                return Tabulated(effects, passes, cells, views, variable)
    return None


def _adding(effects: list[Effect], depth: int, passes: View, variable: Variable) -> View:
    """Without the passes that other data skip."""
    if any(variable in reads(part) for effect in effects for part in scope_operands(effect.scope[depth:])):
        return passes
    return passes.take(np.unique(np.concatenate([passes.enter(effect.scope[depth:])[0] for effect in effects])))


def _own_cells(views: list[View], variable: Variable) -> Array | None:
    """The run of cells that each pass reads, if all are as long and no two overlap."""
    env = views[0].env
    last, first = (
        np.max([latest(view, ids(env, frozenset([variable]), backwards=backwards)) for view in views], axis=0)
        for backwards in (False, True)
    )
    first = env.cell_count - first
    if not len(last) or (last < 0).any() or np.ptp(last - first) or last[0] - first[0] >= LONGEST_HISTORY:
        return None
    cells = (first[:, None] + np.arange(last[0] - first[0] + 1)).astype(np.int64)
    return cells if len(np.unique(cells)) == cells.size else None


def _trying(passes: View, effects: list[Effect], variable: Variable) -> View:
    # Transformed data are worked out afresh from each value.
    stale = {
        node.declared.name for node in walk(_roots(effects)) if isinstance(node, Local) and variable in reads(node)
    }
    stored = {name: values for name, values in passes.env.stored.items() if name not in stale}
    return passes.within(replace(passes.env, stored=stored, tried=variable))


def _integrates(effects: list[Effect], depth: int, passes: View, variable: Variable, cells: Array) -> bool:
    trial, positions = passes.env, cells[:, 0] - passes.env.offsets[variable]
    # No node of a quadrature meets the one value that `y == 0` picks out.
    steps = (node for node in walk(_roots(effects)) if getattr(node, "name", "") in {*STEPS, "&&", "||"})
    if cells.shape[1] > 1 or trial.size(variable) > MOST_OBSERVATIONS or any(variable in reads(one) for one in steps):
        return False

    def log_density(env: Environment, point: int, rows: Array, x: Array) -> Array:
        values = np.zeros((env.size(variable), x.shape[1]))
        values[positions[rows]] = x
        given = {parameter: own[:, point, None] for parameter, own in env.parameters.items()} | {variable: values}
        spread = replace(env, parameters=given, width=x.shape[1], spread=True)
        return _added(effects, depth, passes.take(rows).within(spread))

    def holds(low: Array, high: Array) -> bool:
        sure = np.zeros(passes.n, int)
        for env, rows in ((trial, every), (random_env(trial, list(trial.parameters), WIDE), sample)):
            for point in range(env.width):
                found = confirmed(partial(log_density, env, point, rows), low[rows], high[rows])
                if found is None:
                    return False
                sure[rows] += found
        return bool(sure.min() >= 2)

    every = np.arange(passes.n)
    sample = every[:: -(-passes.n // SAMPLE)]
    # A pass that adds nothing would count as a uniform density on the unit interval.
    if not log_density(trial, 0, every, np.tile([0.3, 0.6], (passes.n, 1))).any(axis=1).all():
        return False
    observed = trial.data[variable.name].ravel()[positions]
    return any(holds(*ends) for ends in supports(observed, bounds(trial, variable, positions)))


def _adds_up(effects: list[Effect], depth: int, passes: View, variable: Variable, cells: Array) -> bool:
    env, positions = passes.env, cells - passes.env.offsets[variable]
    observed = env.data[variable.name].ravel()[positions]
    spaces: list[Iterable[tuple[int, ...]]] = [product((0, 1), repeat=cells.shape[1])]
    if cells.shape[1] == 1:
        spaces = [product(range(lowest, lowest + MOST_VALUES)) for lowest in (0, 1)]
    for space in spaces:
        total = np.full((passes.n, env.width), -INF)
        met, settled = np.zeros(passes.n, bool), np.zeros(passes.n, bool)
        for value in space:
            rows, values = np.flatnonzero(~settled), np.full(env.size(variable), value[0])
            values[positions] = value
            data = {**env.data, variable.name: values.reshape(env.shapes[variable])}
            try:
                added = _added(effects, depth, passes.take(rows).within(replace(env, data=data)))
            except Unknown:
                break  # such as a category that does not exist
            # A switch such as `prior_only` adds nothing at its other value, which would count as a probability of 1.
            if ((added == 0).all(axis=1) & (observed[rows] != value).any(axis=1)).any():
                break
            with np.errstate(invalid="ignore"):
                total[rows] = np.logaddexp(total[rows], added)
            # The values so far are the sample space, once they hold the observation and all the probability.
            met |= (observed == value).all(axis=1)
            settled[rows] = is_one(total[rows]) & met[rows]
            if settled.all():
                return True
            if (total > 1e-6).any():
                break
    return False


def _roots(effects: list[Effect]) -> list[s.Expr]:
    return [part for effect in effects for part in (effect.value, *scope_operands(effect.scope))]


def _added(effects: list[Effect], depth: int, passes: View) -> Array:
    added = np.zeros((passes.n, passes.env.width))
    for effect in effects:
        rows, taken = passes.enter(effect.scope[depth:])
        within, elements = taken.of(effect.value).elements()
        added += totals(elements.values(), rows[within], passes.n)
    return added
