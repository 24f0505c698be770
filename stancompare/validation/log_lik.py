"""The pointwise log likelihood for LOO: derived from the model block, and checked against the user's `log_lik`."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Analysis, Audit, Pointwise
from stancompare.findings import Code, Finding, finding
from stancompare.fitting import Compiled, likelihood_by_difference
from stancompare.language.syntax import Place
from stancompare.rounding import counted
from stancompare.symbolic.names import cell_name
from stancompare.symbolic.views import Environment


@dataclass(frozen=True)
class LogLik:
    at: Callable[[Array], Iterator[Array]]
    """Points -> blocks of rows, with one column for each unit."""
    labels: list[str]
    values: Array
    """Each unit's value, or NaN unless it is a single known observation."""
    units: str | None
    """Names how the observations are grouped into units."""
    pointwise: Pointwise | None = None
    confirms: bool = False
    """Whether the user's `log_lik` agrees that the recognised terms are all of the likelihood."""


def find_log_lik(
    audit: Audit, compiled: Compiled, points: Array, place: Place | None
) -> tuple[LogLik | None, list[Finding]]:
    """`points` are a few posterior draws, and `place` is where the program declares `log_lik`, if it does."""
    given = None
    if place is not None or audit.analysis is None:
        given = next(compiled.quantities(points), {}).get("log_lik")
    if given is not None:
        given = np.vstack(
            [block["log_lik"].reshape(len(block["log_lik"]), -1) for block in compiled.quantities(points)]
        )
    if audit.analysis and compiled.pointwise:
        return _derived(audit.analysis, compiled, compiled.pointwise, points, given, place)
    if given is None:
        message = (
            "There is no `log_lik`, and the likelihood is not one that it can be derived from. Add it to `generated "
            "quantities`."
        )
        return None, [
            finding(Code.NO_LOG_LIK, message, None, "vector[N] log_lik;  // the log density of each observation")
        ]

    used = np.flatnonzero(_used(given))
    expected = likelihood_by_difference(audit.analysis, compiled, points) if audit.analysis else None
    # A kernel may lack constants that `log_lik` has.
    if not len(used) or (expected and not np.ptp(given[:, used].sum(axis=1) - expected[0]) <= 2 * expected[1].max()):
        return None, [_disagrees(place)]
    notes = (
        []
        if expected
        else [
            finding(
                Code.LOG_LIK_UNCHECKED, "`log_lik` could not be checked against the model block.", place, level="note"
            )
        ]
    )

    def at(points: Array) -> Iterator[Array]:
        return (block["log_lik"].reshape(len(block["log_lik"]), -1)[:, used] for block in compiled.quantities(points))

    # A few entries short of the data is a series that conditions on its first values.
    if audit.outcome is not None and audit.outcome.size >= 2 * len(used):
        notes.append(_by_groups(audit.outcome.size, len(used), place))
    whole = audit.outcome is not None and audit.outcome.size == len(used)
    transformed = audit.analysis is not None and audit.analysis.likelihood.log_jacobian != 0
    units = _name(np.arange(len(used)), len(used)) if whole and not transformed else None
    return LogLik(at, [f"log_lik[{unit + 1}]" for unit in used], np.full(len(used), np.nan), units), notes


def _used(given: Array) -> Array:
    """People leave rows that the model conditions on at 0, or unset."""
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
    analysis: Analysis, compiled: Compiled, finest: Pointwise, points: Array, given: Array | None, place: Place | None
) -> tuple[LogLik | None, list[Finding]]:
    env, likelihood = analysis.env, analysis.likelihood
    terms = np.vstack(list(compiled.terms(points)))
    candidates = (finest.grouped(groups) for groups in _groupings(env, finest.cells))
    chosen: Pointwise | None = next(candidates)
    assert chosen is not None
    if (
        given is not None
        and given.shape[1] == 1
        and _agrees(finest.grouped(np.zeros(len(finest.cells), int)), terms, given)
    ):
        pass  # only the total, which says nothing of the units
    elif given is not None and not _agrees(chosen, terms, given):
        chosen = next((candidate for candidate in candidates if _agrees(candidate, terms, given)), None)
    if chosen is None:
        return None, [_disagrees(place)]
    matrix, jacobian = chosen.matrix(compiled.slots), chosen.log_jacobian

    def at(points: Array) -> Iterator[Array]:
        return ((matrix @ block.T).T + jacobian for block in compiled.terms(points))

    labels, values = ["a censored value"] * len(chosen.cells), np.full(len(chosen.cells), np.nan)
    for variable, own in env.variable_of(chosen.cells):
        positions = chosen.cells[own] - env.offsets[variable]
        values[own] = env.data[variable.name].ravel()[positions]
        for unit, position in zip(np.flatnonzero(own), positions, strict=True):
            labels[unit] = (
                f"{variable.name}[{position + 1}]" if variable.type.rank == 1 else cell_name(env, variable, position)
            )
    units = _units_of_observations(analysis, finest, chosen)
    sizes = np.bincount(units[units >= 0], minlength=len(labels))
    for unit in np.flatnonzero(sizes > 1):
        labels[unit], values[unit] = f"group {unit + 1} ({labels[unit]} and {sizes[unit] - 1} more)", np.nan
    notes = [_by_groups(int(sizes.sum()), len(labels), place)] if (sizes > 1).any() else []
    if likelihood.dependent:
        message = (
            "Observations depend on earlier ones. LOO leaves out each one's own term, while later terms still read it."
        )
        notes.append(finding(Code.DEPENDENT_OBSERVATIONS, message, level="note"))
    return LogLik(at, labels, values, _partition(analysis, units, len(labels)), chosen, given is not None), notes


def _agrees(candidate: Pointwise, terms: Array, given: Array) -> bool:
    """In any order, and with or without the outcome's Jacobian."""
    derived = (candidate.matrix(terms.shape[1]) @ terms.T).T
    for ours, theirs in ((derived, given), (derived[:, _used(derived)], given[:, _used(given)])):
        shifts = (0, candidate.log_jacobian) if ours is derived else (0, candidate.log_jacobian[_used(derived)])
        if ours.shape == theirs.shape and any(
            np.allclose(np.sort(ours + shift), np.sort(theirs), rtol=1e-6, atol=1e-6) for shift in shifts
        ):
            return True
    return False


def _groupings(env: Environment, cells: Array) -> Iterator[Array]:
    """The ways in which people group observations into the entries of `log_lik`. The first is the default."""
    vectors, leading, trailing = cells.copy(), np.full(len(cells), -1), np.full(len(cells), -1)
    owners = list(env.variable_of(cells))
    for variable, own in owners:
        at = np.unravel_index(cells[own] - env.offsets[variable], env.shapes[variable] or (1,))
        leading[own], trailing[own] = at[0], at[-1]
        if variable.type.arrays and variable.type.base.endswith("vector"):
            vectors[own] -= at[-1]
    yield from (vectors, cells, *(groups for groups in (leading, trailing) if groups.min() >= 0))
    for _, own in owners:
        yield from (np.where(own, groups, -1) for groups in (cells, leading))
    for labels in env.data.values():
        if labels.dtype.kind == "i" and labels.ndim == 1 and 0 <= leading.min() <= leading.max() < len(labels):
            yield labels[leading] - labels.min()


def _units_of_observations(analysis: Analysis, finest: Pointwise, chosen: Pointwise) -> Array:
    """Give the unit that holds each observation, in the data's order, or -1 if it is never left out."""
    likelihood = analysis.likelihood
    unit_of_slot = dict(zip(chosen.slots.tolist(), chosen.units.tolist(), strict=True))
    unit = np.full(len(finest.cells), -1)
    unit[finest.units] = [unit_of_slot.get(slot, -1) for slot in finest.slots.tolist()]
    by_cell = unit[
        np.searchsorted(finest.cells, np.concatenate([finest.cells[:0], *(claim.unit for claim in likelihood.claims)]))
    ]
    return by_cell[np.argsort(likelihood.ids)]


def _partition(analysis: Analysis, units: Array, count: int) -> str:
    """Equal for two models with one outcome exactly when their units hold the same cells."""
    # Programs may declare their variables in different orders, which would pair the wrong units.
    names = [variable.name for variable, _ in analysis.env.variable_of(analysis.likelihood.ids)]
    return _name(units, count) + ",".join(names) * (len(names) > 1)


def _name(units: Array, count: int) -> str:
    return hashlib.sha256(np.append(units, count).astype(np.int64).tobytes()).hexdigest()[:20]
