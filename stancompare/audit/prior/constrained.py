"""The prior mass of Stan's constrained types, with a density or with no statement."""

import math

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubt
from stancompare.audit.likelihood.windows import Match
from stancompare.audit.prior.record import Factor, FactorKind, Improper, MassPart, Prior
from stancompare.audit.prior.truncation import log_kept
from stancompare.audit.roles import StatedPrior
from stancompare.audit.suggestions import usual_prior
from stancompare.findings import Code
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.dependence import varying
from stancompare.symbolic.graph import Variable, call
from stancompare.symbolic.names import cell_names
from stancompare.symbolic.random_points import same
from stancompare.symbolic.terms import Splitter, whole_term
from stancompare.symbolic.views import Environment


def kind_of(variable: Variable) -> str:
    constraint = variable.declared.constraint
    return "simplex" if constraint.endswith("stochastic_matrix") else constraint


def blocks(env: Environment, variable: Variable) -> Array:
    """The ids of the cells that the constraint ties together: (blocks, cells)."""
    shape, constraint = env.shapes[variable], variable.declared.constraint
    ids = (env.offsets[variable] + np.arange(env.size(variable))).reshape(shape)
    if constraint == "column_stochastic_matrix":
        return ids.swapaxes(-1, -2).reshape(-1, shape[-2])
    whole_matrix = variable.type.base == "matrix" and constraint != "row_stochastic_matrix"
    return ids.reshape(-1, shape[-1] * (shape[-2] if whole_matrix else 1))


def settle_constrained(
    prior: Prior,
    variable: Variable,
    stated: list[StatedPrior],
    env: Environment,
    trial: Environment,
    renormalised: list[Match],
) -> None:
    every, kind = blocks(env, variable), kind_of(variable)
    ids = np.concatenate([one.path.ids for one in stated] or [np.zeros(0, np.int64)])
    covered = np.isin(every, ids)
    if len(np.unique(ids)) < len(ids):
        raise _unusual(variable, stated)
    if kind.endswith("ordered") and (open_ended := ~covered[:, -1] | (~covered[:, 0] & (kind == "ordered"))).any():
        _improper(prior, variable, every[open_ended][~covered[open_ended]] if stated else every, shareable=not stated)
        return
    plain = all(not one.path.steps and (one.term.coefficient == 1).all() for one in stated)
    if not plain or (covered.any(axis=1) != covered.all(axis=1)).any():
        raise _unusual(variable, stated)
    if (bare := every[~covered.any(axis=1)]).size:
        _without_statement(prior, variable, bare, env.shapes[variable])
    if not stated:
        return
    kinds = {one.term.applied.use.rule.variate for one in stated if one.term.applied}
    truncated = any(found.density is one.term for found in renormalised for one in stated)
    if kinds == {kind}:
        _own_density(prior, variable, stated, every)
    elif kinds == {"real"} and kind.endswith("ordered"):
        _ordered(prior, variable, stated, every, trial, renormalised)
    elif kinds == {"real"} and kind == "sum_to_zero" and not truncated:
        _sum_to_zero(prior, variable, stated, every[covered.all(axis=1)], trial)
    else:
        raise _unusual(variable, stated)


def _unusual(variable: Variable, stated: list[StatedPrior]) -> Doubt:
    message = f"The mass of this prior on the {variable.declared.constraint} `{variable.name}` is not known."
    return Doubt(Code.CONSTRAINED_PRIOR, message, stated[0].term.place, usual_prior(variable))


def _improper(prior: Prior, variable: Variable, ids: Array, *, shareable: bool = True) -> None:
    shape = f"{variable.declared.constraint} {ids.shape}" if shareable else None
    prior.improper.append(
        Improper(variable, ids.ravel(), Code.NO_PRIOR, "has no prior", variable.declared.place, shape)
    )
    prior.factors.append(Factor(FactorKind.IMPROPER, variable, ids.reshape(-1, 1)))


def _without_statement(prior: Prior, variable: Variable, bare: Array, shape: tuple[int, ...]) -> None:
    kind, k = kind_of(variable), shape[-1]
    if kind == "simplex":
        log_volume = -math.lgamma(bare.shape[1])
    elif kind == "unit_vector":
        log_volume = k / 2 * math.log(2 * math.pi)  # Stan gives the radius a normal kernel
    elif kind == "cholesky_factor_corr":
        log_volume = sum(
            i / 2 * math.log(math.pi) - math.lgamma(i / 2 + 1) for i in range(1, k)
        )  # row i + 1 fills a ball
    elif kind == "corr_matrix":
        # Lewandowski, Kurowicka and Joe (2009), with eta = 1.
        log_volume = sum(i * (i * math.log(2) + special.betaln((i + 1) / 2, (i + 1) / 2)) for i in range(1, k))
    elif kind == "sum_to_zero" and bare.shape[1] == 1:
        log_volume = 0.0
    else:
        _improper(prior, variable, bare)
        return
    reason = f"`{variable.name}` has no prior statement, so it is uniform over its {variable.declared.constraint}."
    instead = None if kind == "sum_to_zero" else usual_prior(variable)
    prior.pieces.append(
        MassPart(
            Code.CONSTRAINED_TYPE, float(len(bare) * log_volume), reason, variable.declared.place, instead, variable
        )
    )
    prior.factors.append(Factor(FactorKind.FLAT, variable, bare))


def _own_density(prior: Prior, variable: Variable, stated: list[StatedPrior], every: Array) -> None:
    for one in stated:
        assert one.term.applied is not None
        rows, counts = np.unique(one.path.rows, return_counts=True)
        elements = one.term.applied.take(rows).variate.elements()[1].n
        if (counts != every.shape[1]).any() or elements != len(one.path.ids):
            raise _unusual(variable, stated)
        ids = one.path.ids[np.argsort(one.path.rows, kind="stable")].reshape(len(rows), -1)
        if not set(map(tuple, ids.tolist())) <= set(map(tuple, every.tolist())):
            raise _unusual(variable, stated)
        prior.factors.append(
            Factor(FactorKind.DENSITY, variable, ids, one.term.applied.take(rows), place=one.term.place)
        )


def _identical(stated: list[StatedPrior], every: Array, trial: Environment) -> Array:
    """For each block, whether all its cells have the same distribution."""
    signature = np.full((every.max() + 1 - every.min(), 1 + 6 * trial.width), 0.0)
    families = sorted({one.term.applied.use.family for one in stated if one.term.applied})
    for one in stated:
        assert one.term.applied is not None
        applied = one.term.applied.take(one.path.rows).within(trial)
        values = [
            np.broadcast_to(x, (len(x), trial.width))
            for x in (*applied.window(), *(view.values() for view in applied.arguments))
        ]
        columns = np.hstack([np.full((applied.view.n, 1), families.index(applied.use.family)), *values])
        signature[one.path.ids - every.min(), : columns.shape[1]] = columns
    own = signature[every - every.min()]
    return same(own.reshape(len(every), -1), np.tile(own[:, 0], every.shape[1]))


def _ordered(
    prior: Prior,
    variable: Variable,
    stated: list[StatedPrior],
    every: Array,
    trial: Environment,
    renormalised: list[Match],
) -> None:
    kept = {
        int(cell): mass
        for one in stated
        for cell, mass in zip(one.path.ids, log_kept(one.term, one.path, trial, renormalised), strict=True)
    }
    log_mass = sum(kept.values())
    for cells, identical in zip(every, _identical(stated, every, trial), strict=True):
        log_mass += -math.lgamma(len(cells) + 1) if identical else _log_in_order(variable, cells, stated, trial)
    reason = f"`{variable.name}` is {variable.declared.constraint}, which keeps only a part of its prior."
    prior.pieces.append(MassPart(Code.CONSTRAINED_TYPE, float(log_mass), reason, stated[0].term.place))
    for one in stated:
        assert one.term.applied is not None
        applied = one.term.applied.take(one.path.rows)
        prior.factors.append(Factor(FactorKind.DENSITY, variable, one.path.ids[:, None], applied, place=one.term.place))


def _log_in_order(variable: Variable, cells: Array, stated: list[StatedPrior], trial: Environment) -> float:
    """log P(X1 < X2 < ...) for independent, unlike X, by the trapezoid rule on their joint quantiles."""
    laws = []
    for cell in cells:
        one = next(one for one in stated if cell in one.path.ids)
        assert one.term.applied is not None
        applied = one.term.applied.take(one.path.rows[one.path.ids == cell])
        if applied.limits or any(varying(view).any() for view in applied.arguments):
            raise _unusual(variable, stated)
        laws.append(applied.law())
    least = 0.0 if variable.declared.constraint == "positive_ordered" else -math.inf

    def on_grid(points: int) -> float:
        tails = special.ndtr(np.linspace(-8, 0, points))
        grid = np.unique(
            np.concatenate(
                [[least, math.inf], *(law.ppf(tails)[0] for law in laws), *(law.isf(tails)[0] for law in laws)]
            )
        )
        grid = grid[grid >= least]
        below, log_scale = np.ones(len(grid)), 0.0
        for law in laws:
            cdf, sf = law.cdf(grid)[0], law.sf(grid)[0]
            steps = np.where(cdf[1:] < 0.5, np.diff(cdf), -np.diff(sf)) / sf[0]
            below = np.append(0, np.cumsum(steps * (below[1:] + below[:-1]) / 2))
            if not below[-1] > 1e-9:
                raise Unknown(f"the mass of priors that almost never put {cell_names(trial, cells)} in order")
            below, log_scale = below / below[-1], log_scale + math.log(below[-1])
        return log_scale

    coarse, fine = on_grid(2001), on_grid(4001)
    if abs(fine - coarse) > 1e-4:
        raise Unknown(f"the mass of the prior on {cell_names(trial, cells)}")
    return fine + (fine - coarse) / 3


def _sum_to_zero(prior: Prior, variable: Variable, stated: list[StatedPrior], every: Array, trial: Environment) -> None:
    """Stan's basis is orthonormal, so each free value takes up one normal density and the others' constants remain."""
    shape = trial.shapes[variable]
    spare = 1 if variable.type.base == "vector" else shape[-1] + shape[-2] - 1
    log_mass = -len(every) * spare * math.log(2 * math.pi) / 2
    for one in stated:
        assert one.term.applied is not None
        applied = one.term.applied.take(one.path.rows)
        centred = applied.use.family == "std_normal" or (
            applied.use.family == "normal" and not applied.arguments[0].within(trial).values().any()
        )
        if applied.limits or not centred or not _identical(stated, blocks(trial, variable), trial).all():
            raise _unusual(variable, stated)
        if applied.arguments:
            scale = applied.arguments[1].take(np.flatnonzero(np.isin(one.path.ids, every[:, 0])))
            start = whole_term(scale.operand(call("log", scale.expr)), one.term.place)
            for part in Splitter().split(start.to(start.view, -spare)):
                moving = varying(part.view)
                log_mass += part.take(~moving).values(trial)[:, 0].sum()
                prior.leftovers += [part.take(moving)] if moving.any() else []
        prior.factors.append(Factor(FactorKind.DENSITY, variable, one.path.ids[:, None], applied, place=one.term.place))
    reason = f"`{variable.name}` sums to zero, so it has more normal densities than free values."
    prior.pieces.append(MassPart(Code.CONSTRAINED_TYPE, float(log_mass), reason, stated[0].term.place))
