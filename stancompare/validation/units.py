"""Gather the observations into what the user wants left out: groups, random folds, or the steps of a series."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.audit import Analysis
from stancompare.fitting import Fitted
from stancompare.rounding import counted
from stancompare.symbolic.dependence import NONE, latest
from stancompare.validation.log_lik import LogLik, checksum, recorded
from stancompare.validation.own_effects import owners


class CannotSplit(Exception):
    """The likelihood does not come apart into the units that were asked for. The message completes "..., because"."""


def units_to_leave_out(log_lik: LogLik, fitted: Fitted) -> LogLik:
    """Return the log likelihood of the units that the settings ask for."""
    settings, count = fitted.settings, len(log_lik.labels)
    if settings.scheme == "observation":
        return log_lik
    if settings.folds is not None:
        if settings.folds > count:
            raise CannotSplit(f"the likelihood has only {counted(count, 'term')}, which is fewer than the folds.")
        folds = np.random.default_rng([settings.seed, 2]).permutation(count) % settings.folds
        return _merged(log_lik, by_first_appearance(folds)[0], [f"fold {at + 1}" for at in range(settings.folds)])
    if log_lik.rows is None:
        raise CannotSplit("the terms of the likelihood cannot be matched to the rows of the data.")
    if settings.history is not None:
        if log_lik.rows.of_observation.max() < settings.history:
            raise CannotSplit(
                f"--history {settings.history} leaves none of the {log_lik.rows.count:,} rows to predict."
            )
        times = np.maximum(np.arange(log_lik.rows.count) - settings.history, -1)
        return in_steps(log_lik, times, fitted.audit.analysis)[0]
    labels = np.array(fitted.model.groups)
    if len(labels) != log_lik.rows.count:
        raise CannotSplit(f"`{settings.leave_out}` has {len(labels):,} values, and the outcome {log_lik.rows.count:,}.")
    groups, names = by_first_appearance(_of_each_term(log_lik, labels, f"groups of `{settings.leave_out}`"))
    return _merged(log_lik, groups, [f"{settings.leave_out} {name}" for name in names])


def conditioned_outside(units: LogLik, fitted: Fitted, *, in_order: bool = False) -> tuple[LogLik, Fitted]:
    """Take each conditional term given only what its unit is predicted from, so that a unit's terms add up."""
    ledger, pointwise = fitted.compiled.ledger, units.pointwise
    if not (ledger and pointwise and pointwise.conditional):
        return units, fitted
    in_order |= fitted.settings.scheme == "future"
    compiled = replace(fitted.compiled, tables=ledger.tables(pointwise, in_order=in_order))
    return replace(units, at=partial(recorded, compiled, pointwise)), replace(fitted, compiled=compiled)


def by_first_appearance(labels: Array) -> tuple[Array, Array]:
    """Number the distinct labels in the order of the data. Return each label's number, and each number's label."""
    distinct, first, numbers = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[numbers], distinct[np.argsort(first)]


def _of_each_term(log_lik: LogLik, of_row: Array, what: str) -> Array:
    """Map a label for each row of the data to one for each term, all of whose observations must share it."""
    assert log_lik.rows is not None
    scored = log_lik.members >= 0
    terms, labels = log_lik.members[scored], of_row[log_lik.rows.of_observation[scored]]
    of_term = np.empty(len(log_lik.labels), labels.dtype)
    of_term[terms] = labels
    if len(np.unique(terms)) < len(of_term):
        raise CannotSplit("some terms of the likelihood, such as censored values, have no row in the data.")
    if (of_term[terms] != labels).any():
        raise CannotSplit(f"one term of the likelihood holds several {what}. Give each observation its own density.")
    return of_term


def in_steps(log_lik: LogLik, of_row: Array, analysis: Analysis | None) -> tuple[LogLik, Array]:
    """Make a unit of the rows of each time, and return those times. The rows of time -1 are never left out."""
    times = _of_each_term(log_lik, of_row, "steps of the series")
    steps, first = np.unique(times[times >= 0], return_index=True)
    terms = np.flatnonzero(times >= 0)[first]
    units = _merged(
        log_lik, np.where(times >= 0, np.searchsorted(steps, times), -1), [log_lik.labels[at] for at in terms]
    )
    if analysis and log_lik.pointwise and reads_later_units(analysis, units.members):
        raise CannotSplit("the density of an observation depends on a later row. Put the rows in the order of time.")
    return replace(units, values=log_lik.values[terms]) if len(terms) == np.sum(times >= 0) else units, steps


def _merged(log_lik: LogLik, groups: Array, labels: list[str]) -> LogLik:
    """Add up the terms of each group. The terms of group -1 are never left out."""
    scored = np.flatnonzero(groups >= 0)
    sums = scipy.sparse.csr_array((np.ones(len(scored)), (groups[scored], scored)), shape=(len(labels), len(groups)))

    def at(points: Array) -> Iterator[Array]:
        return ((sums @ block.T).T for block in log_lik.at(points))

    members = np.where(log_lik.members >= 0, groups[log_lik.members], -1)
    key = log_lik.units and checksum(members, len(labels)) + "".join(log_lik.units.partition(":")[1:])
    pointwise = log_lik.pointwise and log_lik.pointwise.grouped(groups)
    return LogLik(at, labels, np.full(len(labels), np.nan), key, members, log_lik.rows, pointwise)


def reads_later_units(analysis: Analysis, members: Array) -> bool:
    """Say whether some observation's density reads one of a later unit. `members` numbers each one's unit from -1."""
    env, likelihood = analysis.env, analysis.likelihood
    rank = np.full(env.cell_count, NONE)
    rank[np.sort(likelihood.ids)] = members + 1
    ranks = {variable: rank[env.offsets[variable] :][: env.size(variable)] for variable in likelihood.variables}
    return any(
        (latest(need.view, {variable: ranks[variable] for variable in read}) > rank[need.ids]).any()
        for need in likelihood.needs
        if (read := need.variables & ranks.keys())
    )


def grouping_with_effects(log_lik: LogLik, fitted: Fitted) -> str | None:
    """Name a grouping of several rows each, most of whose groups have effects of their own."""
    model, rows = fitted.model, log_lik.rows
    if model.design:
        shared = [varying.term.group for varying in model.design.varying if len(varying.groups) < len(log_lik.labels)]
        return next((columns[0] for columns in shared if len(columns) == 1), None)
    if log_lik.pointwise is None or rows is None:
        return None
    outcome = (
        {variable.name for variable in fitted.audit.analysis.likelihood.variables} if fitted.audit.analysis else ()
    )
    for name, labels in model.constants.items():
        if name in outcome or np.shape(labels) != (rows.count,) or np.asarray(labels).dtype.kind != "i":
            continue
        count = len(np.unique(labels))
        if 2 < count < min(fitted.density.dimension, len(log_lik.labels)):
            try:
                groups = _of_each_term(log_lik, np.unique(labels, return_inverse=True)[1], "groups")
            except CannotSplit:
                continue
            owner = owners(fitted.compiled, log_lik.pointwise.grouped(groups), fitted.points[[0, -1]])
            # A latent value for each observation is also its group's own, but it is no effect of the group.
            is_shared = owners(fitted.compiled, log_lik.pointwise, fitted.points[[0, -1]]) < 0
            if 2 * len(np.unique(owner[is_shared & (owner >= 0)])) > count:
                return name
    return None
