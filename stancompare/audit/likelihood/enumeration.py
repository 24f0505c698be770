"""Testing from the program's text that a hand-written likelihood adds up to 1, which needs no compile.

That can be done where each pass of a loop adds the log density of one observation and reads no other, or the log
probability of a short run of zeros and ones. Anything else is left to `asking`.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.likelihood.record import Likelihood, LikelihoodRows, observed_cells
from stancompare.audit.likelihood.totals import Totals, are_zero, constant_totals, log_areas, log_sums, supports
from stancompare.language import syntax as s
from stancompare.symbolic.canonical import ONE, Unknown
from stancompare.symbolic.dependence import ids, latest
from stancompare.symbolic.distributions import recognise
from stancompare.symbolic.evaluate import totals
from stancompare.symbolic.functions import INF, STEPS
from stancompare.symbolic.graph import Local, Loop, Scope, Update, Variable, carries, reads, scope_operands, walk
from stancompare.symbolic.ordering import Dependency
from stancompare.symbolic.random_points import bounds, random_env
from stancompare.symbolic.terms import Splitter, Term
from stancompare.symbolic.trace import Effect
from stancompare.symbolic.views import Environment, View, join

LONGEST_HISTORY = 8
MOST_PASSES = 10_000
"""The most densities that are integrated here, where all the nodes of all of them are in memory at once."""
WIDE = np.full(24, 2.5)
"""The sizes of further trial points for a density, which reach the ends of bounded ranges."""


@dataclass(frozen=True)
class Tabulated:
    """Statements that together give the probability of their own cells in each pass through their loops."""

    effects: list[Effect]
    passes: View
    cells: Array
    """The ids of the cells, as (passes, cells)."""
    needs: list[View]
    """What each pass reads."""
    variable: Variable

    @property
    def variables(self) -> list[Variable]:
        return [self.variable]

    def add_to(self, likelihood: Likelihood) -> None:
        place, loops = self.effects[0].place, list(self.passes.counters)
        unit, measure = self.cells[:, 0], "count" if self.variable.type.base == "int" else "real"
        for cells in self.cells.T:
            likelihood.claims.append(replace(observed_cells(place, cells, measure), unit=unit))
            likelihood.needs += [Dependency(cells, view, place, apart_from=self.variable) for view in self.needs]
        for term in Splitter(whole_calls=True).target(likelihood.env, self.effects):
            rows = passes = np.zeros(term.n, np.int64)
            if not term.trouble:
                sides = term.view, self.passes
                rows, passes = join(*([np.zeros(v.n, int), *(v.counters[loop] for loop in loops)] for v in sides))
            # The observation may choose and weigh its terms, since the sum over all its values has been tested.
            term = replace(term, counted_by=term.counted_by - {self.variable})
            likelihood.shares.append(LikelihoodRows(term, rows, unit[passes], term.coefficient[rows]))


def tabulate(
    increments: list[Effect], doubtful: list[Term], trial: Environment, outcome: frozenset[str]
) -> list[Tabulated]:
    """Find the loops whose doubtful terms add up to 1 over the values of one variable."""
    by_loops: dict[Scope, list[Effect]] = {}
    for effect in increments:
        depth = max((at + 1 for at, frame in enumerate(effect.scope) if isinstance(frame, Loop)), default=0)
        by_loops.setdefault(effect.scope[:depth], []).append(effect)
    tables = []
    for scope, effects in by_loops.items():
        terms = [term for term in doubtful if term.effect in effects]
        if doubted := [effect for effect in effects if any(term.effect is effect for term in terms)]:
            # A prior's density also integrates to 1 over its mean, so a real outcome must be named as one.
            variates = [carries(term.variate) for term in terms if term.variate]
            real = outcome or {variable.name for variate in variates if len(variate) == 1 for variable in variate}
            table = partial(_table, scope=scope, trial=trial, outcome=outcome, real=frozenset(real))
            # A hand-written term may also normalise a density in the same loop.
            tables.append(table(doubted) or (table(effects) if scope and doubted != effects else None))
    return list(filter(None, tables))


def _table(
    effects: list[Effect], scope: Scope, trial: Environment, outcome: frozenset[str], real: frozenset[str]
) -> Tabulated | None:
    parts = [part for effect in effects for part in (effect.value, *scope_operands(effect.scope[len(scope) :]))]
    read = frozenset[Variable]().union(*map(reads, parts)).difference(*map(reads, scope_operands(scope)))
    # A size is no observation, and a sum over its values would be a long one.
    read = read.difference(*(reads(dim) for variable in trial.variables for dim in variable.declared.sized.dims))
    data = {variable for variable in read if not variable.parameter and (not outcome or variable.name in outcome)}
    candidates = _possible_counts(data, parts) | {v for v in data if v.type.base != "int" and v.name in real}
    for variable in sorted(candidates, key=trial.offsets.__getitem__):
        counts = variable.type.base == "int"
        with suppress(Unknown):
            passes = _adding(effects, len(scope), trial.view(ONE).enter(scope)[1], variable)
            views = [passes.of(part) for part in parts]
            if (cells := _cells_read(views, variable)) is not None:
                loop = _Loop(effects, len(scope), passes, variable, cells - trial.offsets[variable])
                if any(logs is not None and are_zero(logs) for logs in (loop.sums() if counts else loop.areas())):
                    return Tabulated(effects, passes, cells, views, variable)
    return None


def _possible_counts(data: set[Variable], parts: list[s.Expr]) -> set[Variable]:
    """Choose the integers that may be the outcome: those that a density is of, or else those that end no sum.

    The sum over the values of a sum's upper limit never settles, and each value costs more than the last.
    """
    nodes, integers = list(walk(parts)), {variable for variable in data if variable.type.base == "int"}
    variates = (use.call.args[0] for use in map(recognise, nodes) if use and use.function == "density")
    loops = (frame for node in nodes if isinstance(node, Update) for frame in node.write.scope)
    ends = {v for loop in loops if isinstance(loop, Loop) for v in reads(loop.last) if not v.type.rank}
    return integers.intersection(frozenset[Variable]().union(*map(carries, variates))) or integers - ends or integers


def _adding(effects: list[Effect], depth: int, passes: View, variable: Variable) -> View:
    """Leave out the passes that other data skip."""
    if any(variable in reads(part) for effect in effects for part in scope_operands(effect.scope[depth:])):
        return passes
    return passes.take(np.unique(np.concatenate([passes.enter(effect.scope[depth:])[0] for effect in effects])))


def _cells_read(views: list[View], variable: Variable) -> Array | None:
    """Return the run of cells that each pass reads, if all are as long and no two overlap."""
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


@dataclass(frozen=True)
class _Loop:
    """Evaluates the passes of a loop with other values of the outcome. Gives log totals for each sample space."""

    effects: list[Effect]
    depth: int
    passes: View
    variable: Variable
    positions: Array

    @property
    def observed(self) -> Array:
        return self.passes.env.data[self.variable.name].ravel()[self.positions]

    def nodes(self) -> Iterator[s.Expr]:
        return walk(part for effect in self.effects for part in (effect.value, *scope_operands(effect.scope)))

    def points(self, trial: Environment) -> list[Environment]:
        """Give one environment for each trial point, in which transformed data follow the outcome's new values."""
        stale = {
            node.declared.name for node in self.nodes() if isinstance(node, Local) and self.variable in reads(node)
        }
        stored = {name: values for name, values in trial.stored.items() if name not in stale}
        trial = replace(trial, stored=stored, tried=self.variable, width=1)
        columns = range(max((x.shape[1] for x in trial.parameters.values()), default=2))
        return [replace(trial, parameters={v: x[:, [at]] for v, x in trial.parameters.items()}) for at in columns]

    def added(self, env: Environment, rows: Array) -> Array:
        passes, added = self.passes.take(rows).within(env), np.zeros((len(rows), env.width))
        for effect in self.effects:
            taken_rows, taken = passes.enter(effect.scope[self.depth :])
            within, elements = taken.of(effect.value).elements()
            added += totals(elements.values(), taken_rows[within], passes.n)
        return added

    def log_probability(self, env: Environment, rows: Array, values: Array) -> Array:
        changed = np.full(env.size(self.variable), values[0])
        changed[self.positions] = values
        data = {**env.data, self.variable.name: changed.reshape(env.shapes[self.variable])}
        try:
            return self.added(replace(env, data=data), rows)[:, 0]
        except Unknown:  # such as a category that does not exist
            return np.full(len(rows), -INF)

    def log_density(self, env: Environment, rows: Array, x: Array) -> Array:
        values = np.zeros((env.size(self.variable), x.shape[1]))
        values[self.positions[rows, 0]] = x
        parameters = {**env.parameters, self.variable: values}
        return self.added(replace(env, parameters=parameters, width=x.shape[1], spread=True), rows)

    def sums(self) -> Iterator[Array | None]:
        at_points = [partial(self.log_probability, env) for env in self.points(self.passes.env)]
        observed, history = self.observed, self.positions.shape[1] > 1

        def totals_at(least: int, point: int, rows: Array) -> Totals:
            most = 1 if history else INF
            return log_sums(at_points[point], at_points[-1], rows, observed[rows], least, most, only_zero=True)

        for least in (0, 1):
            if least <= observed.min() and not (history and (least or observed.max() > 1)):
                yield constant_totals(partial(totals_at, least), self.passes.n, len(at_points), only_zero=True)

    def areas(self) -> Iterator[Array | None]:
        trial, n, observed = self.passes.env, self.passes.n, self.observed
        steps = (node for node in self.nodes() if getattr(node, "name", "") in {*STEPS, "&&", "||"})
        if self.positions.shape[1] > 1 or n > MOST_PASSES or any(self.variable in reads(step) for step in steps):
            return
        points = self.points(trial) + self.points(random_env(trial, list(trial.parameters), WIDE))
        # A pass that adds nothing would count as a uniform density on the unit interval.
        if not self.log_density(points[0], np.arange(n), np.tile([0.3, 0.6], (n, 1))).any(axis=1).all():
            return

        def totals_at(low: Array, high: Array, point: int, rows: Array) -> Totals:
            return log_areas(partial(self.log_density, points[point]), rows, low[rows], high[rows], observed[rows])

        for ends in supports(observed, bounds(trial, self.variable, self.positions[:, 0])):
            yield constant_totals(partial(totals_at, *ends), n, len(points), only_zero=True)
