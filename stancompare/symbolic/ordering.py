"""Conditional densities multiply to a joint density only if their cells can be ordered, each after those it needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, permutations

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.language.syntax import Place
from stancompare.symbolic.dependence import NONE, Ranks, latest
from stancompare.symbolic.graph import Variable, reads
from stancompare.symbolic.views import Environment, View


@dataclass(frozen=True)
class Dependency:
    """The density of each cell depends on the matching row of `view`."""

    ids: Array
    view: View
    place: Place
    apart_from: Variable | None = None
    """A variable of which the view is known to read only the cell itself."""

    @property
    def variables(self) -> frozenset[Variable]:
        return reads(self.view.expr) - {self.apart_from}


def circular(env: Environment, ids: Array, needs: list[Dependency]) -> Dependency | None:
    """Return a dependency that no order of the cells with these ids meets, if there is one."""
    # A term that was doubted half way has left needs for cells that have no density.
    needs_of: dict[Variable, list[int]] = {variable: [] for variable, _ in env.variable_of(ids)}
    after: dict[Variable, set[Variable]] = {variable: set() for variable in needs_of}
    for at, need in enumerate(needs):
        for variable in after.keys() & dict(env.variable_of(need.ids)):
            needs_of[variable].append(at)
            after[variable] |= after.keys() & need.variables
    for ring in _rings(after):
        within = [needs[at] for at in sorted({at for variable in ring for at in needs_of[variable]})]
        unmet = []
        for ranks in _orders(env, ring, ids):
            unmet.append(next((need for need in within if _unmet(env, need, ranks)), None))
            if unmet[-1] is None:
                break
        else:
            return unmet[0]
    return None


def _rings(after: dict[Variable, set[Variable]]) -> list[tuple[Variable, ...]]:
    """Return each largest group of variables that all need one another, or one that needs itself."""
    number = {variable: at for at, variable in enumerate(after)}
    edges = [(number[variable], number[other]) for variable, others in after.items() for other in others]
    if not edges:
        return []
    graph = scipy.sparse.coo_array((np.ones(len(edges)), np.transpose(edges)), shape=(len(after), len(after)))
    groups: dict[int, list[Variable]] = {}
    labels = scipy.sparse.csgraph.connected_components(graph, connection="strong")[1]
    for variable, label in zip(after, labels, strict=True):
        groups.setdefault(label, []).append(variable)
    return [tuple(group) for group in groups.values() if len(group) > 1 or group[0] in after[group[0]]]


def _unmet(env: Environment, need: Dependency, ranks: Ranks) -> bool:
    for variable, mask in env.variable_of(need.ids):
        if variable in ranks:
            rank = ranks[variable][need.ids[mask] - env.offsets[variable]]
            others = {other: values for other, values in ranks.items() if other is not need.apart_from}
            if (latest(need.view.take(np.flatnonzero(mask)), others) >= rank).any():
                return True
    return False


def _orders(env: Environment, ring: tuple[Variable, ...], ids: Array) -> Iterator[Ranks]:
    """Yield the usual orders of a recursion: along the first or the last index, either way, or as listed."""
    cells_of = {variable: env.offsets[variable] + np.arange(env.size(variable)) for variable in ring}
    ends = np.cumsum([len(cells) for cells in cells_of.values()])[:-1]
    every = np.concatenate(list(cells_of.values()))

    def ranked(*columns: Array) -> Ranks:
        rank = np.argsort(np.lexsort(columns[::-1])).astype(float)
        return dict(zip(ring, np.split(np.where(np.isin(every, ids), rank, NONE), ends), strict=True))

    for axis in (0, -1):
        index = np.concatenate([np.indices(env.shapes[variable] or (1,))[axis].ravel() for variable in ring])
        for turn in islice(permutations(range(len(ring))), 6):
            within = np.concatenate(
                [np.full(len(cells), at) for at, cells in zip(turn, cells_of.values(), strict=True)]
            )
            yield ranked(index, within, every)
            yield ranked(-index, within, every)
    listed = np.zeros(every.max() + 1)
    inside = np.isin(ids, every)
    listed[ids[inside]] = np.flatnonzero(inside)
    yield ranked(listed[every])
