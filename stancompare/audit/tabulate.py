"""A hand-written probability of a count or a category is normalised if it adds up to 1 over the possible values.

That can be tested, where each pass of a loop adds the log probability of one integer and reads no other.
"""

from dataclasses import dataclass, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.canonical import ONE, Unknown
from stancompare.audit.functions import INF
from stancompare.audit.reach import ids, latest
from stancompare.audit.symbols import Loop, Scope, Variable, reads, scope_operands
from stancompare.audit.trace import Effect
from stancompare.audit.trials import is_one
from stancompare.audit.values import totals
from stancompare.audit.views import View, World

MOST_VALUES = 150


@dataclass(frozen=True)
class Tabulated:
    """Statements that together give the probability of one cell in each pass through their loops."""

    effects: list[Effect]
    passes: View
    cells: Array
    needs: list[View]
    """What each pass reads."""
    variable: Variable


def tabulate(doubtful: list[Effect], trial: World, outcome: frozenset[str]) -> list[Tabulated]:
    by_loops: dict[Scope, list[Effect]] = {}
    for effect in doubtful:
        depth = max((at + 1 for at, frame in enumerate(effect.scope) if isinstance(frame, Loop)), default=0)
        by_loops.setdefault(effect.scope[:depth], []).append(effect)
    found = []
    for scope, effects in by_loops.items():
        parts = [part for effect in effects for part in (effect.value, *scope_operands(effect.scope[len(scope) :]))]
        read = frozenset[Variable]().union(*map(reads, parts)).difference(*map(reads, scope_operands(scope)))
        for variable in sorted(read, key=trial.offsets.__getitem__):
            if variable.type.base != "int" or variable.parameter or (outcome and variable.name not in outcome):
                continue
            try:
                passes = trial.view(ONE).enter(scope)[1]
                views = [passes.of(part) for part in parts]
                cells = _own_cells(views, variable)
                if cells is not None and _adds_up(effects, len(scope), passes, variable, cells):
                    found.append(Tabulated(effects, passes, cells, views, variable))
                    break
            except Unknown:
                continue
    return found


def _own_cells(views: list[View], variable: Variable) -> Array | None:
    world = views[0].world
    last, first = (
        np.max([latest(view, ids(world, frozenset([variable]), backwards=backwards)) for view in views], axis=0)
        for backwards in (False, True)
    )
    alone = len(last) and (last >= 0).all() and (last == world.cell_count - first).all()
    return last.astype(np.int64) if alone and len(np.unique(last)) == len(last) else None


def _adds_up(effects: list[Effect], depth: int, passes: View, variable: Variable, cells: Array) -> bool:
    world = passes.world
    observed = world.data[variable.name].ravel()[cells - world.offsets[variable]]
    for lowest in (0, 1):
        total, settled = np.full((passes.n, world.width), -INF), np.zeros(passes.n, bool)
        for value in range(lowest, lowest + MOST_VALUES) if observed.min() >= lowest else ():
            rows = np.flatnonzero(~settled)
            data = {**world.data, variable.name: np.full(world.shapes[variable], value)}
            try:
                added = _added(effects, depth, passes.take(rows).within(replace(world, data=data)))
            except Unknown:
                break  # such as a category that does not exist
            with np.errstate(invalid="ignore"):
                total[rows] = np.logaddexp(total[rows], added)
            # The values so far are the sample space, once they hold the observation and all the probability.
            settled[rows] = is_one(total[rows]) & (value >= observed[rows])
            if settled.all():
                return True
            if (total > 1e-6).any():
                break
    return False


def _added(effects: list[Effect], depth: int, passes: View) -> Array:
    added = np.zeros((passes.n, passes.world.width))
    for effect in effects:
        rows, taken = passes.enter(effect.scope[depth:])
        within, elements = taken.of(effect.value).elements()
        added += totals(elements.values(), rows[within], passes.n)
    return added
