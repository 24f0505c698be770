"""Find the prior mass of Stan's constrained types, with a density or with no statement."""

import math

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubt
from stancompare.audit.likelihood.windows import Match
from stancompare.audit.prior.elimination import Cells, Eliminated, Factors
from stancompare.audit.prior.order import log_in_order
from stancompare.audit.prior.record import Factor, FactorKind, Improper, MassPart
from stancompare.audit.prior.truncation import log_kept
from stancompare.audit.roles import StatedPrior
from stancompare.audit.suggestions import usual_prior
from stancompare.findings import Code
from stancompare.symbolic.dependence import varying
from stancompare.symbolic.graph import Variable, call
from stancompare.symbolic.random_points import bounds, same
from stancompare.symbolic.terms import Splitter, whole_term
from stancompare.symbolic.views import Environment


def kind_of(variable: Variable) -> str:
    constraint = variable.declared.constraint
    return "simplex" if constraint.endswith("stochastic_matrix") else constraint


def blocks(env: Environment, variable: Variable) -> Array:
    """Return the ids of the cells that the constraint ties together: (blocks, cells)."""
    shape, constraint = env.shapes[variable], variable.declared.constraint
    ids = (env.offsets[variable] + np.arange(env.size(variable))).reshape(shape)
    if constraint == "column_stochastic_matrix":
        return ids.swapaxes(-1, -2).reshape(-1, shape[-2])
    whole_matrix = variable.type.base == "matrix" and constraint != "row_stochastic_matrix"
    return ids.reshape(-1, shape[-1] * (shape[-2] if whole_matrix else 1))


def constrained_type(cells: Cells, factors: Factors) -> Eliminated:
    """Integrate out a parameter of one of Stan's constrained types."""
    variable, env, stated, trial = cells.variable, cells.env, factors.stated_on(cells), factors.trial
    result, renormalised = Eliminated(), factors.roles.renormalised
    every, kind = blocks(env, variable), kind_of(variable)
    ids = np.concatenate([statement.path.ids for statement in stated] or [np.zeros(0, np.int64)])
    covered = np.isin(every, ids)
    if len(np.unique(ids)) < len(ids):
        raise _unusual(variable, stated)
    if kind.endswith("ordered") and (open_ended := ~covered[:, -1] | (~covered[:, 0] & (kind == "ordered"))).any():
        _improper(result, variable, every[open_ended][~covered[open_ended]] if stated else every, shareable=not stated)
        return result
    plain = all(not statement.path.steps and (statement.term.coefficient == 1).all() for statement in stated)
    if not plain or (covered.any(axis=1) != covered.all(axis=1)).any():
        raise _unusual(variable, stated)
    if (bare := every[~covered.any(axis=1)]).size:
        _without_statement(result, variable, bare, env.shapes[variable])
    if not stated:
        return result
    kinds = {statement.term.call.use.rule.variate for statement in stated if statement.term.applied}
    truncated = any(match.density is statement.term for match in renormalised for statement in stated)
    if kinds == {kind}:
        _matching_density(result, variable, stated, every)
    elif kinds == {"real"} and kind.endswith("ordered"):
        _ordered(result, variable, stated, every, trial, renormalised)
    elif kinds == {"real"} and kind == "sum_to_zero" and not truncated:
        _sum_to_zero(result, variable, stated, every[covered.all(axis=1)], trial)
    else:
        raise _unusual(variable, stated)
    return result


def _unusual(variable: Variable, stated: list[StatedPrior]) -> Doubt:
    message = f"The audit cannot normalise this prior on `{variable.name}` under its {kind_of(variable)} constraint."
    return Doubt(Code.CONSTRAINED_PRIOR, message, stated[0].term.place, usual_prior(variable))


def _improper(result: Eliminated, variable: Variable, ids: Array, *, shareable: bool = True) -> None:
    shape = f"{variable.declared.constraint} {ids.shape}" if shareable else None
    place = variable.declared.place
    result.add_improper(Improper(variable, ids.ravel(), Code.NO_PRIOR, place, shape))


def _without_statement(result: Eliminated, variable: Variable, bare: Array, shape: tuple[int, ...]) -> None:
    kind, k = kind_of(variable), shape[-1]
    if kind == "simplex":
        log_volume = -math.lgamma(bare.shape[1])
    elif kind == "unit_vector":
        log_volume = k / 2 * math.log(2 * math.pi)  # Stan gives the radius a normal kernel
    elif kind == "cholesky_factor_corr":
        # Row i + 1 fills a ball of i dimensions.
        log_volume = sum(i / 2 * math.log(math.pi) - math.lgamma(i / 2 + 1) for i in range(1, k))
    elif kind == "corr_matrix":
        # Lewandowski, Kurowicka and Joe (2009), with eta = 1.
        log_volume = sum(i * (i * math.log(2) + special.betaln((i + 1) / 2, (i + 1) / 2)) for i in range(1, k))
    elif kind == "sum_to_zero" and bare.shape[1] == 1:
        log_volume = 0.0
    else:
        _improper(result, variable, bare)
        return
    reason = f"`{variable.name}` has no prior statement, so it is uniform over its {variable.declared.constraint}."
    instead = None if kind == "sum_to_zero" else usual_prior(variable)
    log_mass, place = float(len(bare) * log_volume), variable.declared.place
    result.parts.append(MassPart(Code.CONSTRAINED_TYPE, log_mass, reason, place, instead, variable))
    result.factors.append(Factor(FactorKind.FLAT, variable, bare))


def _matching_density(result: Eliminated, variable: Variable, stated: list[StatedPrior], every: Array) -> None:
    for statement in stated:
        rows, counts = np.unique(statement.path.rows, return_counts=True)
        applied = statement.term.call.take(rows)
        if (counts != every.shape[1]).any() or applied.variate.elements()[1].n != len(statement.path.ids):
            raise _unusual(variable, stated)
        ids = statement.path.ids[np.argsort(statement.path.rows, kind="stable")].reshape(len(rows), -1)
        if not set(map(tuple, ids.tolist())) <= set(map(tuple, every.tolist())):
            raise _unusual(variable, stated)
        result.factors.append(Factor(FactorKind.DENSITY, variable, ids, applied, place=statement.term.place))


def _identical(stated: list[StatedPrior], every: Array, trial: Environment) -> Array:
    """Say for each block whether all its cells have the same distribution."""
    signature = np.full((every.max() + 1 - every.min(), 1 + 6 * trial.width), 0.0)
    families = sorted({statement.term.call.use.family for statement in stated if statement.term.applied})
    for statement in stated:
        applied = statement.term.call.take(statement.path.rows).within(trial)
        settings = (*applied.window(), *(view.values() for view in applied.arguments))
        values = [np.broadcast_to(x, (len(x), trial.width)) for x in settings]
        columns = np.hstack([np.full((applied.view.n, 1), families.index(applied.use.family)), *values])
        signature[statement.path.ids - every.min(), : columns.shape[1]] = columns
    by_block = signature[every - every.min()]
    return same(by_block.reshape(len(every), -1), np.tile(by_block[:, 0], every.shape[1]))


def _ordered(
    result: Eliminated,
    variable: Variable,
    stated: list[StatedPrior],
    every: Array,
    trial: Environment,
    renormalised: list[Match],
) -> None:
    kept: dict[int, float] = {}
    for statement in stated:
        kept.update(zip(statement.path.ids, log_kept(statement.term, statement.path, trial, renormalised), strict=True))
    log_mass = sum(kept.values())
    for cells, identical in zip(every, _identical(stated, every, trial), strict=True):
        log_mass += -math.lgamma(len(cells) + 1) if identical else _log_in_order(variable, cells, stated, trial)
    reason = f"`{variable.name}` is {variable.declared.constraint}, which excludes a part of its prior."
    result.parts.append(MassPart(Code.CONSTRAINED_TYPE, float(log_mass), reason, stated[0].term.place))
    result.factors.extend(map(_cellwise_factor, stated))


def _cellwise_factor(statement: StatedPrior) -> Factor:
    term, path = statement.term, statement.path
    return Factor(FactorKind.DENSITY, path.variable, path.ids[:, None], term.call.take(path.rows), place=term.place)


def _log_in_order(variable: Variable, cells: Array, stated: list[StatedPrior], trial: Environment) -> float:
    """Return log P(X1 < X2 < ...) for independent, unlike X."""
    laws = []
    for cell in cells:
        statement = next(statement for statement in stated if cell in statement.path.ids)
        applied = statement.term.call.take(statement.path.rows[statement.path.ids == cell])
        if applied.limits or any(varying(view).any() for view in applied.arguments):
            raise _unusual(variable, stated)
        laws.append(applied)
    low, high = (end[:, 0] for end in bounds(trial, variable, cells - trial.offsets[variable]))
    log_probability = log_in_order(laws, low, high, np.array([np.arange(len(cells) - 1), np.arange(1, len(cells))]))
    assert log_probability is not None  # a chain has only one set of each size
    return log_probability


def _sum_to_zero(
    result: Eliminated, variable: Variable, stated: list[StatedPrior], every: Array, trial: Environment
) -> None:
    # Stan's basis is orthonormal, so each free value takes up one normal density and the others' constants remain.
    shape = trial.shapes[variable]
    spare = 1 if variable.type.base == "vector" else shape[-1] + shape[-2] - 1
    log_mass = -len(every) * spare * math.log(2 * math.pi) / 2
    for statement in stated:
        applied = statement.term.call.take(statement.path.rows)
        centred = applied.use.family == "std_normal" or (
            applied.use.family == "normal" and not applied.arguments[0].within(trial).values().any()
        )
        if applied.limits or not centred or not _identical(stated, blocks(trial, variable), trial).all():
            raise _unusual(variable, stated)
        if applied.arguments:
            scale = applied.arguments[1].take(np.flatnonzero(np.isin(statement.path.ids, every[:, 0])))
            start = whole_term(scale.operand(call("log", scale.expr)), statement.term.place)
            for part in Splitter().split(start.to(start.view, -spare)):
                moving = varying(part.view)
                log_mass += part.take(~moving).values(trial)[:, 0].sum()
                if moving.any():
                    result.remainder.append(part.take(moving))
        result.factors.append(_cellwise_factor(statement))
    reason = f"`{variable.name}` sums to zero, so it has more normal densities than free values."
    result.parts.append(MassPart(Code.CONSTRAINED_TYPE, float(log_mass), reason, stated[0].term.place))
