"""The known density: a cell with one of Stan's distributions, or with none, integrates out exactly.

That can leave a factor behind, on the cell itself (a missing Jacobian) or on a parent (a range or a scale that depends
on it). The rules here hold only where all the factors on a cell add up to a constant.
"""

from dataclasses import dataclass, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.ambiguity import latent_or_prior, measurements
from stancompare.audit.prior.elimination import Cells, Eliminated, Factors
from stancompare.audit.prior.kernels import POINTS, Kernel, on_one_cell, shape_key
from stancompare.audit.prior.multivariate import multivariate_factors
from stancompare.audit.prior.record import Factor, FactorKind, Improper, MassPart
from stancompare.audit.prior.truncation import image, kept_by_parent, log_kept, truncated
from stancompare.audit.roles import StatedPrior
from stancompare.audit.suggestions import number, on_each_cell
from stancompare.findings import Code
from stancompare.language.syntax import Place
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.dependence import varying
from stancompare.symbolic.graph import Variable, call, reads
from stancompare.symbolic.names import cell_names
from stancompare.symbolic.random_points import bounds
from stancompare.symbolic.terms import Splitter, whole_term
from stancompare.symbolic.views import View


@dataclass(frozen=True)
class LeftBehind:
    """This is what integrating out a parameter's cells one by one would leave."""

    exact: list[StatedPrior]
    """The densities that are their cells' only prior, on a one-to-one map of them."""
    inexact: Array
    """The cells with other densities."""
    kernels: list[Kernel]
    log_constants: Array
    """One for each cell."""
    cut_by_parent: Array
    """The cells whose cut is among the kernels, as a factor on the parameter that bounds them."""


def left_behind(cells: Cells, factors: Factors, mixed: Array) -> LeftBehind:
    """Work out what a parameter's cells leave behind. `mixed` lists the cells that mixtures cover."""
    variable, ids, stated = cells.variable, cells.ids, factors.stated_on(cells)
    given = np.concatenate([mixed[np.isin(mixed, ids)], *(density.path.ids for density in stated)])
    count = np.bincount(given - ids[0], minlength=len(ids))
    if (count[np.isin(ids, mixed)] > 1).any():
        raise Unknown(f"a mixture prior on `{variable.name}` beside another prior")
    exact, inexact, cut_by_parent = [], ids[:0], ids[:0]
    kernels, log_constants = list[Kernel](), np.zeros(len(ids))

    def leave(view: View, factor: float, sources: Array, place: Place) -> None:
        for part in Splitter().split(whole_term(view, place).to(view, factor)):
            moving = varying(part.view)
            fixed = part.take(~moving)
            np.add.at(log_constants, sources[fixed.parent] - ids[0], fixed.values(factors.trial)[:, 0])
            if moving.any():
                kernels.append(replace(on_one_cell(part.take(moving)), sources=sources[part.parent[moving]]))

    for density in stated:
        term = density.term
        alone = (count[density.path.ids - ids[0]] == 1) & (term.coefficient[density.path.rows] == 1)
        alone &= image(density.path, factors.trial) is not None
        path, inexact = density.path.take(alone), np.append(inexact, density.path.ids[~alone])
        if not alone.any():
            continue
        exact.append(StatedPrior(term, path))
        for factor, view in path.log_slope():
            leave(view, -factor, path.ids, term.place)
        renormalised = any(match.density is term for match in factors.roles.renormalised)
        if not renormalised and (kept := kept_by_parent(term, path, cells.env)):
            if factors.is_unused(variable) or _has_measured_bounds(variable):
                raise latent_or_prior(variable, term.place)
            leave(kept, 1, path.ids, term.place)
            cut_by_parent = np.append(cut_by_parent, path.ids)

    if len(ends := cells.limits()) == 2 and (rows := np.flatnonzero((count == 0) & cells.have_moving_bounds())).size:
        log_width = call("log", call("-", ends[1].expr, ends[0].expr))
        leave(cells.env.cells(variable, rows, log_width), 1, ids[rows], variable.declared.place)
    return LeftBehind(exact, inexact, kernels, log_constants, cut_by_parent)


def known_density(cells: Cells, factors: Factors) -> Eliminated:
    """Integrate out cells whose prior is the one stated density, with its truncation."""
    (density,), trial = factors.stated, factors.trial
    term, path = density.term, density.path.take(np.isin(density.path.ids, cells.ids))
    names = cell_names(cells.env, path.ids)
    reason = f"The prior of {names} is stated on a transform of it, or with a constant factor."
    parts = [
        MassPart(Code.TRANSFORMED_PRIOR, sum(factors.log_constants[cell] for cell in path.ids), reason, term.place)
    ]
    if term.call.use.rule.ranks[0]:
        return Eliminated(parts, multivariate_factors(term, path, factors.roles.stated, trial))
    handed_up = np.isin(path.ids, factors.cut_by_parent).all()
    if not handed_up and (kept := float(log_kept(term, path, trial, factors.roles.renormalised).sum())):
        if factors.is_unused(path.variable) and _has_measured_bounds(path.variable):
            raise latent_or_prior(path.variable, term.place)
        reason = f"The bounds of {names} cut its prior."
        parts.insert(0, MassPart(Code.CUT_PRIOR, kept, reason, term.place, truncated(term, path, trial)))
    applied = term.call.take(path.rows)
    return Eliminated(
        parts, [Factor(FactorKind.DENSITY, path.variable, path.ids[:, None], applied, path.steps, place=term.place)]
    )


def flat_prior(cells: Cells, factors: Factors) -> Eliminated:
    """Integrate out cells that have no prior statement: they are uniform between two bounds, or else improper."""
    variable, ids, place = cells.variable, cells.ids, cells.variable.declared.place
    low, high = bounds(factors.trial, variable, cells.positions)
    moving, log_constants = cells.have_moving_bounds(), np.array([factors.log_constants[cell] for cell in ids])
    bounded, result = np.isfinite(high - low).all(axis=1), Eliminated()
    if bounded.any():
        log_mass = float(np.log(high - low)[bounded & ~moving, 0].sum() + log_constants[bounded].sum())
        names = cell_names(cells.env, ids[bounded])
        reason = f"{names} has bounds and no prior statement, so its prior is uniform between them."
        alike = not moving.any() and bounded.sum() == cells.env.size(variable) and not (np.ptp(low) or np.ptp(high))
        instead = on_each_cell(variable, f"uniform({number(low[0, 0])}, {number(high[0, 0])})") if alike else None
        result.parts.append(MassPart(Code.BOUNDS_ONLY, log_mass, reason, place, instead, variable))
        result.factors.append(Factor(FactorKind.FLAT, variable, ids[bounded, None]))
    if (unbounded := ~bounded).any():
        heights = np.zeros((unbounded.sum(), POINTS.size))
        shape = None if moving[unbounded].any() else shape_key(low[unbounded, 0], high[unbounded, 0], heights)
        result.add_improper(
            Improper(variable, ids[unbounded], Code.NO_PRIOR, place, shape, log_constants[unbounded].sum())
        )
    return result


def _has_measured_bounds(variable: Variable) -> bool:
    return any(measurements(reads(end)) for end in (variable.declared.lower, variable.declared.upper) if end)
