"""The total mass of the prior as it is written, found by integrating the parameters out.

Every rule takes some cells and the factors that are left, and gives a part of the log mass, a way to draw the cells,
and perhaps a remainder on their parents. Cells that terms or bounds tie together go first, and then the single cells.
The parts add up to the whole only if no prior depends on itself, which is checked last.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubt, Doubted, Doubts
from stancompare.audit.prior.constrained import constrained_type
from stancompare.audit.prior.densities import LeftBehind, flat_prior, known_density, left_behind
from stancompare.audit.prior.elimination import Cells, Eliminated, Factors, Rule
from stancompare.audit.prior.joint import tied_cells
from stancompare.audit.prior.kernels import POINTS, Kernel, on_one_cell, safe_to_integrate
from stancompare.audit.prior.linear import linear_map
from stancompare.audit.prior.mixture import finite_sum
from stancompare.audit.prior.numerical import quadrature
from stancompare.audit.prior.order import bounded_by_each_other, order_restriction
from stancompare.audit.prior.quadratic import quadratic_form
from stancompare.audit.prior.record import FactorKind, Prior
from stancompare.audit.roles import TermRoles
from stancompare.evidence.bounds import within
from stancompare.findings import Code
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.dependence import parameters_of
from stancompare.symbolic.graph import Variable
from stancompare.symbolic.names import cell_names, named
from stancompare.symbolic.ordering import Dependency, circular
from stancompare.symbolic.random_points import bounds
from stancompare.symbolic.terms import Term
from stancompare.symbolic.views import Environment


def prior_mass(
    roles: TermRoles, parameters: list[Variable], trial: Environment, *, named_outcome: bool
) -> tuple[Prior, list[Doubted]]:
    """Work out the prior, and give the doubts about it. What depends on a doubted term is left out of the prior."""
    env, doubts = roles.likelihood.env, Doubts()
    parameters = [variable for variable in parameters if env.size(variable)]
    factors = Factors(roles, trial, named_outcome, roles.stated, roles.kernels).with_needs(_needs(roles, parameters))

    results: list[Eliminated] = []
    for mixture in roles.prior_mixtures:
        with doubts.about(mixture):
            results.append(finite_sum(Cells(env, parameters_of(mixture.view)), replace(factors, by_hand=[mixture])))
            factors = factors.with_needs(factors.needs + results[-1].needs)
    mixed = np.concatenate([np.zeros(0, np.int64), *(f.ids.ravel() for result in results for f in result.factors)])

    tied = frozenset[Variable]()
    for terms, attempts in list(_groups(factors, parameters)):
        with doubts.about(*terms):
            for cells, rule in attempts:
                if not cells.variables & tied and (result := rule(cells, factors)):
                    results.append(result)
                    tied, factors = tied | cells.variables, factors.after(cells, result)
                    break
    doubted = {term for doubt in doubts for term in doubt.terms}
    factors = replace(factors, by_hand=[term for term in factors.by_hand if term not in doubted])

    singles = [Cells(env, frozenset([variable])) for variable in parameters if variable not in tied]
    results += _one_by_one(singles, factors, [term for result in results for term in result.remainder], mixed, doubts)
    prior = Prior(
        [part for result in results for part in result.parts],
        [factor for result in results for factor in result.factors],
        [improper for result in results for improper in result.improper],
        factors.needs,
    )
    with doubts.about():
        _check_order(prior, env)
    return prior, doubts


def _needs(roles: TermRoles, parameters: list[Variable]) -> list[Dependency]:
    """List what each cell's density and bounds depend on."""
    needs = []
    for density in roles.stated:
        applied = density.term.call.take(density.path.rows)
        views = applied.arguments + applied.limits + [step.other for step in density.path.steps if step.other]
        needs += [Dependency(density.path.ids, view, density.term.place) for view in views]
    for variable in parameters:
        cells = Cells(roles.likelihood.env, frozenset([variable]))
        needs += [Dependency(cells.ids, view, variable.declared.place) for view in cells.limits()]
    return needs


def _groups(factors: Factors, parameters: list[Variable]) -> Iterator[tuple[list[Term], list[tuple[Cells, Rule]]]]:
    """Yield the terms that tie each group of cells together, and the rules to try on the group, in turn."""
    for ties, choices in tied_cells(factors):
        yield ties, [(cells, rule) for cells in choices for rule in (linear_map, quadratic_form)]
    for cells in bounded_by_each_other(factors.roles.likelihood.env, parameters):
        yield [density.term for density in factors.stated_on(cells)], [(cells, order_restriction)]


def _one_by_one(
    singles: list[Cells], factors: Factors, remainder: list[Term], mixed: Array, doubts: Doubts
) -> list[Eliminated]:
    """Integrate out the parameters that are tied to no other, given the `remainder` that the tied ones have left."""
    kernels, results, plain = [], [], {}
    for term in factors.by_hand:
        with doubts.about(term):
            kernels.append(on_one_cell(term))
    # Children leave factors on their parents, so all are looked at before any cell is integrated out.
    for cells in singles:
        with doubts.about(*(density.term for density in factors.stated_on(cells))):
            if not cells.variable.type.plain:
                raise Unknown(f"the {cells.variable.type.base} parameter `{cells.variable.name}`")
            if cells.variable.declared.constraint:
                results.append(constrained_type(cells, factors))
            else:
                plain[cells] = left_behind(cells, factors, mixed)
                kernels += plain[cells].kernels
    for term in remainder + [term for result in results for term in result.remainder]:
        with doubts.about(term):
            kernels.append(replace(on_one_cell(term), sources=np.full(term.n, -1)))

    cut_by_parent = np.concatenate([mixed[:0], *(left.cut_by_parent for left in plain.values())])
    factors = replace(factors, cut_by_parent=cut_by_parent)
    kernels_on: dict[Variable, list[Kernel]] = {}
    for kernel in kernels:
        for variable, _ in factors.trial.variable_of(kernel.ids):
            kernels_on.setdefault(variable, []).append(kernel)
    for cells, left in plain.items():
        with doubts.about(*(density.term for density in factors.stated_on(cells))):
            for result in _plain_cells(
                cells, left, replace(factors, kernels=kernels_on.get(cells.variable, [])), mixed
            ):
                results.append(result)
                doubts += result.doubts

    untied = {cells.variable for cells in singles}
    for kernel in kernels:
        with doubts.about(kernel.term):
            holders = [variable for variable, _ in factors.trial.variable_of(kernel.ids)]
            if tied := [variable for variable in holders if variable not in untied]:
                raise Unknown(f"the mass that other priors leave on {named(tied)}")
            if constrained := [variable for variable in holders if variable.declared.constraint]:
                message = f"The mass of a hand-written term on the constrained {named(constrained)} is not known."
                raise Doubt(Code.CONSTRAINED_PRIOR, message, kernel.term.place)
    return results


def _plain_cells(cells: Cells, left: LeftBehind, factors: Factors, mixed: Array) -> Iterator[Eliminated]:
    """Apply the exact rules to the cells of a parameter whose kernels cancel, and quadrature to the others."""
    env, variable, ids, kernels = cells.env, cells.variable, cells.ids, factors.kernels
    points = within(POINTS, *(end[:, :1] for end in bounds(factors.trial, variable)))
    heights, numerical, is_mixed = np.zeros(points.shape), np.isin(ids, left.inexact), np.isin(ids, mixed)
    with np.errstate(invalid="ignore"):
        for kernel in kernels:
            heights += (added := kernel.at(env, variable, points, ids))
            # A term that these points do not move has its effect elsewhere, where nothing is known to cancel it.
            unseen = (np.ptp(added, axis=1) < 1e-4) | (not safe_to_integrate(kernel.term))
            numerical |= unseen & np.isin(ids, kernel.ids)
        numerical |= ~(np.abs(heights - heights[:, :1]) < 1e-7).all(axis=1) | (is_mixed & (heights[:, 0] != 0))
    if (numerical & (cells.have_moving_bounds() | is_mixed)).any():
        raise Unknown(
            f"the hand-written prior on `{variable.name}`, beside a mixture or bounds that depend on parameters"
        )
    if numerical.any():
        yield (result := quadrature(replace(cells, only=ids[numerical]), replace(factors, kernels=kernels)))
        if doubted := [term for doubt in result.doubts for term in doubt.terms]:
            kernels = [kernel for kernel in kernels if kernel.term not in doubted]
            yield from _plain_cells(cells, left, replace(factors, kernels=kernels), mixed)
            return

    log_constants = dict(zip(ids.tolist(), (heights[:, 0] + left.log_constants).tolist(), strict=True))
    factors, bare = replace(factors, log_constants=log_constants), ids[~numerical & ~is_mixed]
    for density in left.exact:
        covered, bare = np.intersect1d(bare, density.path.ids), np.setdiff1d(bare, density.path.ids)
        if len(covered):
            yield known_density(replace(cells, only=covered), replace(factors, stated=[density]))
    if len(bare):
        yield flat_prior(replace(cells, only=bare), factors)


def _check_order(prior: Prior, env: Environment) -> None:
    """Raise a doubt unless the cells can be put in an order in which each follows those that its prior depends on."""
    # A cell that was integrated numerically stands alone, whatever its densities read of it.
    alone = [f.ids.ravel() for f in prior.factors if f.kind in (FactorKind.REMAINDER, FactorKind.IMPROPER)]
    skipped = np.concatenate([np.zeros(0, np.int64), *alone])
    kept = [(need, np.flatnonzero(~np.isin(need.ids, skipped))) for need in prior.needs]
    needs = [Dependency(need.ids[rows], need.view.take(rows), need.place) for need, rows in kept]
    ids = np.concatenate([skipped[:0], *(need.ids for need in needs)])
    if need := circular(env, ids[np.sort(np.unique(ids, return_index=True)[1])], needs):
        message = (
            f"The prior of {cell_names(env, need.ids)} depends on parameters whose priors depend on it in "
            "turn, so the product need not integrate to 1."
        )
        raise Doubt(Code.CIRCULAR, message, need.place)
