"""Derive the pointwise log likelihood from the model block, and check it against the user's `log_lik`.

A unit is what LOO leaves out at a time: one observation, or a group of them.
"""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Analysis, Audit, Pointwise, units_of_observations
from stancompare.findings import Code, Finding, finding
from stancompare.fitting import Compiled, likelihood_by_difference
from stancompare.language.syntax import Place
from stancompare.rounding import counted
from stancompare.symbolic.names import cell_name
from stancompare.symbolic.views import Environment
from stancompare.validation.own_effects import own_effects

INTEGRAL_TOLERANCE = 0.03
"""A `log_lik` with the units' own effects integrated out may miss our integral by this much, on average."""


@dataclass(frozen=True)
class Rows:
    """An observation's row is its first index, as in `y[row]` or `y[row, column]`."""

    of_observation: Array
    count: int


@dataclass(frozen=True)
class LogLik:
    at: Callable[[Array], Iterator[Array]]
    """It maps points (n, k) to blocks (rows, units)."""
    labels: list[str]
    values: Array
    """Each unit's value, or NaN unless it is a single known observation."""
    units: str | None
    """A checksum of how the observations are grouped into units."""
    members: Array
    """The unit that holds each observation, in the data's order, or -1 if it is never left out."""
    rows: Rows | None
    """This is None unless the outcome's variables have the same number of rows."""
    pointwise: Pointwise | None = None
    confirms: bool = False
    """Whether the user's `log_lik` agrees that the recognised terms are all of the likelihood."""

    @property
    def conditional(self) -> bool:
        """Say whether a term is given the values that it shares a density with, so that the terms do not add up."""
        return self.pointwise is not None and self.pointwise.conditional


def find_log_lik(
    audit: Audit, compiled: Compiled, points: Array, place: Place | None, *, finest: bool = False
) -> tuple[LogLik | None, list[Finding]]:
    """`points` are a few posterior draws, and `place` is where the program declares `log_lik`, if it does.

    The units are the entries of the user's `log_lik`, unless the `finest` are wanted.
    """

    def user_blocks(points: Array) -> Iterator[Array]:
        return (block["log_lik"].reshape(len(block["log_lik"]), -1) for block in compiled.quantities(points))

    given = None
    if (place is not None or audit.analysis is None) and "log_lik" in next(compiled.quantities(points), {}):
        given = np.vstack(list(user_blocks(points)))
    cause = compiled.why_lost(points) if given is not None and np.isnan(given).any() else None
    if given is not None and cause:
        # The rows that are left still say how a derived likelihood is to be grouped.
        left = ~np.isnan(given).all(axis=1)
        given, points = (given[left], points[left]) if compiled.pointwise and left.any() else (None, points)
    if audit.analysis and compiled.pointwise:
        return _derived(audit.analysis, compiled, compiled.pointwise, points, given, place, regroup=not finest)
    recognised = audit.analysis if audit.analysis and audit.analysis.whole_likelihood else None
    if given is None and recognised and (by_rows := _asked(recognised)):
        return by_rows
    if cause:
        return None, [finding(Code.LOO_UNAVAILABLE, f"Cross-validation is withheld, because {cause}.", level="note")]
    if given is None:
        message = "LOO needs a `log_lik`, which cannot be derived from this model. Add it to `generated quantities`."
        instead = "vector[N] log_lik;  // the log density of each observation"
        return None, [finding(Code.NO_LOG_LIK, message, None, instead)]

    used = np.flatnonzero(_used(given))
    expected = likelihood_by_difference(audit.analysis, compiled, points) if audit.analysis else None
    gaps = given[:, used].sum(axis=1) - expected[0] if expected else np.zeros(1)
    # A kernel may lack constants that `log_lik` has.
    gap = np.abs(gaps).max() if recognised and recognised.likelihood.wholly_asked else np.ptp(gaps)
    if not len(used) or (expected and not gap <= 2 * expected[1].max()):
        return None, [_disagrees(place)]
    unchecked = "`log_lik` could not be checked against the model block."
    notes = [] if expected else [finding(Code.LOG_LIK_UNCHECKED, unchecked, place, level="note")]

    def at(points: Array) -> Iterator[Array]:
        return (block[:, used] for block in user_blocks(points))

    # A few entries short of the data is a series that conditions on its first values.
    rows = Rows(used, given.shape[1]) if audit.outcome is None or len(audit.outcome.names) == 1 else None
    if audit.outcome is not None and audit.outcome.size >= 2 * len(used) > 2:
        notes, rows = [*notes, _by_groups(audit.outcome.size, len(used), place)], None
    whole = audit.outcome is not None and audit.outcome.size == len(used)
    transformed = audit.analysis is not None and audit.analysis.likelihood.log_jacobian != 0
    units = checksum(np.arange(len(used)), len(used)) if whole and not transformed else None
    labels = [f"log_lik[{unit + 1}]" for unit in used]
    return LogLik(at, labels, np.full(len(used), np.nan), units, np.arange(len(used)), rows), notes


def _used(given: Array) -> Array:
    """Say which columns are in use. People leave the entries that a model conditions on at 0, or unset."""
    return ~((given == 0).all(axis=0) | np.isnan(given).all(axis=0))


def _disagrees(place: Place | None) -> Finding:
    message = (
        "`log_lik` is not the log likelihood that the model block states, so LOO is withheld. "
        "Correct it, or delete it: it can be derived from any recognised likelihood."
    )
    return finding(Code.LOG_LIK_DISAGREES, message, place)


def _by_groups(observations: int, groups: int, place: Place | None) -> Finding:
    message = (
        f"The log likelihood of the {observations:,} observations comes in {counted(groups, 'group')}, so LOO leaves "
        "out a whole group at a time. Its score, standard error and Pareto k are of groups."
    )
    return finding(Code.LOO_BY_GROUPS, message, place, level="note")


def _derived(
    analysis: Analysis,
    compiled: Compiled,
    finest: Pointwise,
    points: Array,
    given: Array | None,
    place: Place | None,
    *,
    regroup: bool,
) -> tuple[LogLik | None, list[Finding]]:
    terms = np.vstack(list(compiled.terms(points)))

    def candidates() -> Iterator[Pointwise]:
        if split := compiled.conditionals:
            # The first two groupings never join values that share a density, whose terms would not add up.
            yield from map(split.grouped, islice(_groupings(analysis.env, split.cells), 2))
        yield from map(finest.grouped, _groupings(analysis.env, finest.cells))

    # A `log_lik` that holds only the total says nothing of the units.
    total = finest.grouped(np.zeros(len(finest.cells), int))
    stated = None if given is not None and given.shape[1] == 1 and _agrees(total, terms, given) else given
    chosen = next(
        (candidate for candidate in candidates() if stated is None or _agrees(candidate, terms, stated)), None
    )
    if chosen is None and stated is not None:
        agreeing = (units for units in candidates() if _is_integral(analysis, compiled, units, points, terms, stated))
        chosen = next(agreeing, None)
    if chosen is None:
        return None, [_disagrees(place)]
    chosen = chosen if regroup else next(candidates())
    units = _members(analysis, (chosen.conditional and compiled.conditionals) or finest, chosen)
    log_lik, notes = _labelled(analysis, partial(recorded, compiled, chosen), chosen.cells, units, place)
    notes = notes if regroup else []  # they are about what plain LOO leaves out
    return replace(log_lik, pointwise=chosen, confirms=given is not None), notes


def recorded(compiled: Compiled, units: Pointwise, points: Array) -> Iterator[Array]:
    """Yield the log likelihood of the units at the points (n, k), in blocks (rows, units)."""
    return (units.of_units(block) + units.log_jacobian for block in compiled.terms(points))


def _asked(analysis: Analysis) -> tuple[LogLik, list[Finding]] | None:
    """Take each row's log likelihood from the program that the audit asked, if the rows are independent."""
    likelihood, asked = analysis.likelihood, analysis.likelihood.wholly_asked
    if asked is None or not asked.independent:
        return None
    first_cells = np.concatenate([claim.unit for claim in likelihood.claims])[np.argsort(likelihood.ids)]
    cells, units = np.unique(first_cells, return_inverse=True)
    rows = np.flatnonzero(np.isin(asked.ids, cells).any(axis=1))

    def at(points: Array) -> Iterator[Array]:
        blocks = np.array_split(points, 1 + len(points) * len(asked.ids) // 2**22)
        return (asked.pointwise(block)[:, rows] for block in blocks)

    return _labelled(analysis, at, cells, units, None)


def _labelled(
    analysis: Analysis, at: Callable[[Array], Iterator[Array]], cells: Array, units: Array, place: Place | None
) -> tuple[LogLik, list[Finding]]:
    """Name each unit by its first cell. `units` gives the unit that holds each observation."""
    env = analysis.env
    labels, values = ["a censored value"] * len(cells), np.full(len(cells), np.nan)
    for variable, rows in env.variable_of(cells):
        positions = cells[rows] - env.offsets[variable]
        values[rows] = env.data[variable.name].ravel()[positions]
        for unit, position in zip(np.flatnonzero(rows), positions, strict=True):
            is_list = variable.type.rank == 1
            labels[unit] = f"{variable.name}[{position + 1}]" if is_list else cell_name(env, variable, position)
    sizes = np.bincount(units[units >= 0], minlength=len(labels))
    for unit in np.flatnonzero(sizes > 1):
        labels[unit], values[unit] = f"group {unit + 1} ({labels[unit]} and {sizes[unit] - 1} more)", np.nan
    notes = [_by_groups(int(sizes.sum()), len(labels), place)] if (sizes > 1).any() and len(labels) > 1 else []
    return LogLik(at, labels, values, _partition(analysis, units, len(labels)), units, _rows(analysis)), notes


def _rows(analysis: Analysis) -> Rows | None:
    env, cells = analysis.env, np.sort(analysis.likelihood.ids)
    rows, counts = np.empty(len(cells), int), set()
    for variable, within in env.variable_of(cells):
        shape = env.shapes[variable] or (1,)
        rows[within] = np.unravel_index(cells[within] - env.offsets[variable], shape)[0]
        counts.add(shape[0])
    return Rows(rows, counts.pop()) if len(counts) == 1 else None


def _is_integral(
    analysis: Analysis, compiled: Compiled, candidate: Pointwise, points: Array, terms: Array, given: Array
) -> bool:
    """Say whether `given` is the log likelihood of these units, in any order, with their own effects integrated out."""
    if not 1 < given.shape[1] == len(candidate.cells):
        return False
    effects = own_effects(analysis, compiled, candidate, points)
    if not len(effects.units):
        return False
    derived = candidate.of_units(terms)
    derived[:, effects.units] = effects.integrate(derived[:, effects.units], points, np.random.default_rng(0))
    versions = derived, derived + candidate.log_jacobian
    return any(np.abs(np.sort(version) - np.sort(given)).mean() < INTEGRAL_TOLERANCE for version in versions)


def _agrees(candidate: Pointwise, terms: Array, given: Array) -> bool:
    """Say whether the terms, so grouped, are `given` in any order, with or without the outcome's Jacobian."""
    derived = candidate.of_units(terms)

    def same(ours: Array, theirs: Array) -> bool:
        return len(ours) == len(theirs) and np.allclose(np.sort(ours), np.sort(theirs), rtol=1e-6, atol=1e-6)

    return any(
        all(same((row + shift)[ours], stated[theirs]) for row, stated in zip(derived, given, strict=True))
        for ours, theirs in ((slice(None), slice(None)), (_used(derived), _used(given)))
        for shift in (0, candidate.log_jacobian)
    )


def _groupings(env: Environment, cells: Array) -> Iterator[Array]:
    """Yield the ways in which people group observations into entries of `log_lik`. The first is the default."""
    vectors, leading, trailing = cells.copy(), np.full(len(cells), -1), np.full(len(cells), -1)
    variables = list(env.variable_of(cells))
    for variable, rows in variables:
        at = np.unravel_index(cells[rows] - env.offsets[variable], env.shapes[variable] or (1,))
        leading[rows], trailing[rows] = at[0], at[-1]
        if variable.type.arrays and variable.type.base.endswith("vector"):
            vectors[rows] -= at[-1]
    yield from (vectors, cells, *(groups for groups in (leading, trailing) if groups.min() >= 0))
    for _, rows in variables:
        yield from (np.where(rows, groups, -1) for groups in (cells, leading))
    for labels in env.data.values():
        if labels.dtype.kind == "i" and labels.ndim == 1 and 0 <= leading.min() <= leading.max() < len(labels):
            yield labels[leading] - labels.min()


def _members(analysis: Analysis, finest: Pointwise, chosen: Pointwise) -> Array:
    """Give the unit that holds each observation, in the data's order, or -1 if it is never left out."""
    likelihood = analysis.likelihood
    return chosen.holders(finest)[units_of_observations(likelihood, finest.cells)][np.argsort(likelihood.ids)]


def _partition(analysis: Analysis, units: Array, count: int) -> str:
    """Return a name that two models of one outcome share exactly when their units hold the same observations."""
    # Programs may declare their variables in different orders, which would pair the wrong units.
    names = [variable.name for variable, _ in analysis.env.variable_of(analysis.likelihood.ids)]
    return checksum(units, count) + (":" + ",".join(names) if len(names) > 1 else "")


def checksum(units: Array, count: int) -> str:
    return hashlib.sha256(np.append(units, count).astype(np.int64).tobytes()).hexdigest()[:20]
