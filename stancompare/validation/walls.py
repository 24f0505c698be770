"""Find the units whose values bound the parameters, as the largest y bounds theta in `y ~ uniform(0, theta)`.

Without such a unit the posterior spreads beyond the wall. No draw lies there, and no weight shows it.
"""

import contextlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.evidence.target import Forgiving
from stancompare.fitting import Compiled, Fitted
from stancompare.validation.log_lik import LogLik

PROBES, HALVINGS, NUDGE = 200, 30, 1e-6


def walled(units: LogLik, fitted: Fitted) -> Array:
    """Mark the units that alone rule out some points close to the draws."""
    marked, outside = np.zeros(len(units.labels), bool), _just_outside(fitted)
    if not len(outside):
        return marked
    if units.pointwise is None:
        return np.isneginf(np.vstack(list(units.at(outside)))).sum(axis=0) > 0

    def gives_way(some: Array, step: float) -> bool:
        def nudged(values: Array, _: Array) -> Array:
            return values + step * (np.abs(values) + values.std()) if values.dtype.kind == "f" else values

        with contextlib.suppress(InputError):
            moved = with_other_values(units, some, fitted, nudged).open()
            return bool(np.isfinite(Forgiving(moved).log_density(outside)).any())
        return True  # a value is at its declared bound, so look at the halves

    for step in (NUDGE, -NUDGE):
        suspects = [np.arange(len(marked))]
        while suspects:
            if gives_way(some := suspects.pop(), step):
                marked[some] |= len(some) == 1
                suspects += np.array_split(some, 2) if len(some) > 1 else []
    return marked


def with_other_values(units: LogLik, some: Array, fitted: Fitted, change: Callable[[Array, Array], Array]) -> Compiled:
    """Return the program with other data for `some` units. `change` takes their values, and those of the rest."""
    assert fitted.audit.analysis is not None
    env, cells = fitted.audit.analysis.env, np.sort(fitted.audit.analysis.likelihood.ids)
    data, chosen = dict(fitted.compiled.data), np.isin(units.members, some)
    for variable, within in env.variable_of(cells):
        if variable.name in data:
            values, positions = env.data[variable.name].copy(), cells[within] - env.offsets[variable]
            theirs, others = positions[chosen[within]], positions[~chosen[within]]
            if len(theirs):
                values.flat[theirs] = change(values.flat[theirs], values.flat[others])
                data[variable.name] = values
    return replace(fitted.compiled, data=data)


def _just_outside(fitted: Fitted) -> Array:
    """Return points that have no density, each a hair beyond one that has."""
    density, points = Forgiving(fitted.density), fitted.points
    inside = points[:: max(1, len(points) // PROBES)]
    outside = 3 * inside - 2 * points.mean(axis=0)
    blocked = np.isneginf(density.log_density(outside))
    inside, outside = inside[blocked], outside[blocked]
    for _ in range(HALVINGS if blocked.any() else 0):
        middle = (inside + outside) / 2
        is_in = np.isfinite(density.log_density(middle))
        inside[is_in], outside[~is_in] = middle[is_in], middle[~is_in]
    return outside
