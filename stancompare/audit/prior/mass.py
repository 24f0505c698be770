"""The total mass of the prior as it is written.

A cell with one known density, in a graph with no cycle, is integrated out exactly. That can leave a factor behind
on the cell itself (a missing Jacobian) or on a parent (a range or a scale that depends on it). Where those factors
and the hand-written terms on a cell do not cancel, the cell must stand alone, and is integrated numerically.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import ambiguity
from stancompare.audit.doubts import Doubt, Doubted, Doubts
from stancompare.audit.likelihood.mixtures import weigh
from stancompare.audit.prior.constrained import settle_constrained
from stancompare.audit.prior.elimination import Factors
from stancompare.audit.prior.joint import tied_cells
from stancompare.audit.prior.kernels import Kernel, may_overflow, on_one_cell, safe_to_integrate
from stancompare.audit.prior.linear import linear_map
from stancompare.audit.prior.multivariate import multivariate_factors
from stancompare.audit.prior.quadratic import quadratic_form
from stancompare.audit.prior.quadrature import Quadrature, integrate
from stancompare.audit.prior.record import Factor, FactorKind, Improper, MassPart, Prior
from stancompare.audit.prior.truncation import image, kept_by_parent, limits, log_kept, truncated
from stancompare.audit.roles import StatedPrior, TermRoles
from stancompare.audit.suggestions import number, on_each_cell
from stancompare.findings import Code
from stancompare.language.syntax import INT, Place
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.dependence import varying
from stancompare.symbolic.functions import INF
from stancompare.symbolic.graph import Variable, call, carries, reads
from stancompare.symbolic.names import cell_names, named
from stancompare.symbolic.ordering import Dependency, circular
from stancompare.symbolic.random_points import bounds, same, within
from stancompare.symbolic.terms import Splitter, Term, whole_term
from stancompare.symbolic.transforms import Path, paths
from stancompare.symbolic.views import Environment, View, join

POINTS = np.array([[0.0, -9.1, -2.3, -0.7, 0.4, 1.3, 3.1, 11.7]])
"""On the unconstrained scale, where kernels are compared."""
FAR = np.outer([-1, 1], np.geomspace(20, 1e8, 8)).reshape(1, -1)
MOST_INTEGRALS = 500


def prior_mass(
    roles: TermRoles, parameters: list[Variable], trial: Environment, *, named_outcome: bool
) -> tuple[Prior, list[Doubted]]:
    """Work out the prior, and give the doubts about it. What depends on a doubted term is left out of the prior."""
    mass = _Mass(roles, trial, named_outcome)
    return mass.run([variable for variable in parameters if trial.size(variable)]), mass.doubts


class _Mass:
    def __init__(self, roles: TermRoles, trial: Environment, named_outcome: bool) -> None:
        self.roles, self.trial, self.env = roles, trial, roles.likelihood.env
        self.named_outcome = named_outcome
        self.prior, self.doubts = Prior(), Doubts()
        self.kernels: list[Kernel] = []
        self.mixed = np.zeros(0, np.int64)
        """The cells that a mixture covers."""
        self.left = np.zeros(self.env.cell_count)
        """For each cell, the constant that integrating it out leaves behind."""
        self.handed_up = np.zeros(self.env.cell_count, bool)
        """The cells whose cut is a factor on the parameter that bounds them."""

    def run(self, parameters: list[Variable]) -> Prior:
        roles = self.roles
        factors = Factors(roles, self.trial, self.named_outcome, roles.stated, roles.kernels)
        tied = frozenset[Variable]()
        for tie, choices in list(tied_cells(factors)):
            with self.doubts.about(tie):
                untried = [cells for cells in choices if not cells.variables & tied]
                attempts = ((cells, rule(cells, factors)) for cells in untried for rule in (linear_map, quadratic_form))
                for cells, result in attempts:
                    if result:
                        tied |= cells.variables
                        self.prior.pieces += result.parts
                        self.prior.factors += result.factors
                        self.prior.needs += result.needs
                        self.prior.leftovers += result.remainder
                        stated = [density for density in factors.stated if density.path.variable not in tied]
                        factors = replace(
                            factors, stated=stated, by_hand=[t for t in factors.by_hand if t not in result.used]
                        )
                        break
        doubted = [term for doubt in self.doubts for term in doubt.terms]
        for density in factors.stated:
            applied = density.term.call.take(density.path.rows)
            views = applied.arguments + applied.limits + [step.other for step in density.path.steps if step.other]
            self.prior.needs += [Dependency(density.path.ids, view, density.term.place) for view in views]
        for term in roles.prior_mixtures:
            with self.doubts.about(term):
                self.mixture(term)
        for term in (term for term in factors.by_hand if term not in doubted):
            with self.doubts.about(term):
                self.kernels.append(on_one_cell(term))

        # Children leave factors on their parents, so all are looked at before any cell is settled.
        standard = []
        for variable in (variable for variable in parameters if variable not in tied):
            stated = [density for density in roles.stated if density.path.variable is variable]
            with self.doubts.about(*(density.term for density in stated)):
                if not variable.type.plain:
                    raise Unknown(f"the {variable.type.base} parameter `{variable.name}`")
                if variable.declared.constraint:
                    settle_constrained(self.prior, variable, stated, self.env, self.trial, roles.renormalised)
                else:
                    standard.append((variable, *self.leave_factors(variable, stated)))
        for term in self.prior.leftovers:
            with self.doubts.about(term):
                self.kernels.append(replace(on_one_cell(term), sources=np.full(term.n, -1)))
        for variable, exact, others in standard:
            with self.doubts.about(*(density.term for density in exact + others)):
                self.settle(variable, exact, others)
        for kernel in self.kernels:
            with self.doubts.about(kernel.term):
                if kernel.term.reads & tied:
                    raise Unknown(f"the mass that other priors leave on {named(tied)}")
                if constrained := [
                    variable for variable, _ in self.env.variable_of(kernel.ids) if variable.declared.constraint
                ]:
                    message = f"The mass of a hand-written term on the constrained {named(constrained)} is not known."
                    raise Doubt(Code.CONSTRAINED_PRIOR, message, kernel.term.place)
        with self.doubts.about():
            self.check_order()
        return self.prior

    def check_order(self) -> None:
        # A cell that was integrated numerically stands alone, whatever its densities read of it.
        alone = [
            factor.ids.ravel()
            for factor in self.prior.factors
            if factor.kind in (FactorKind.REMAINDER, FactorKind.IMPROPER)
        ]
        skipped = np.concatenate([np.zeros(0, np.int64), *alone])
        kept = [np.flatnonzero(~np.isin(need.ids, skipped)) for need in self.prior.needs]
        needs = [
            Dependency(need.ids[rows], need.view.take(rows), need.place)
            for need, rows in zip(self.prior.needs, kept, strict=True)
        ]
        ids = np.concatenate([skipped[:0], *(need.ids for need in needs)])
        if need := circular(self.env, ids[np.sort(np.unique(ids, return_index=True)[1])], needs):
            message = (
                f"The prior of {cell_names(self.env, need.ids)} depends on parameters whose priors depend on it in "
                "turn, so the product need not integrate to 1."
            )
            raise Doubt(Code.CIRCULAR, message, need.place)

    def mixture(self, term: Term) -> None:
        def mass(part: Term, _: Array) -> tuple[Array, Array, Array] | None:
            if not reads(part.call.variate.expr):
                return None
            ways = [] if part.call.use.rule.ranks[0] else list(paths(part.call.variate))
            if len(ways) != 1 or ways[0].steps or ways[0].variable.declared.constraint or len(ways[0].rows) != part.n:
                raise Unknown("a mixture prior on anything but plain parameters")
            needs.extend(Dependency(ways[0].ids, view, part.place) for view in part.call.arguments + part.call.limits)
            return log_kept(part, ways[0], self.trial, [])[:, None], ways[0].rows, ways[0].ids

        needs: list[Dependency] = []
        form = weigh([(term, np.arange(term.n))], term.n, mass, self.trial, self.roles.observed)
        if form.uneven or not same(np.exp(form.log_mass), np.exp(form.log_mass[:, :1])).all():
            raise Doubt(Code.MIXTURE, "The mass of this mixture prior depends on the parameters.", term.place)
        for owner, view in form.weights:
            rows, cells = join([owner], [form.owners])
            needs.append(Dependency(form.ids[cells], view.take(rows), term.place))
        self.prior.needs += needs
        self.mixed = np.append(self.mixed, form.ids)
        reason = f"The mixture prior of {cell_names(self.env, form.ids)} does not integrate to 1 between its bounds."
        self.prior.pieces.append(MassPart(Code.CUT_PRIOR, float(form.log_mass[:, 0].sum()), reason, term.place))
        for variable, mask in self.env.variable_of(form.ids):
            self.prior.factors.append(Factor(FactorKind.UNDRAWABLE, variable, form.ids[mask, None], place=term.place))

    def leave_factors(
        self, variable: Variable, stated: list[StatedPrior]
    ) -> tuple[list[StatedPrior], list[StatedPrior]]:
        """Part a variable's densities into those that integrate out exactly and the others."""
        offset, place = self.env.offsets[variable], variable.declared.place
        cells = offset + np.arange(self.env.size(variable))
        given = np.concatenate([self.mixed[np.isin(self.mixed, cells)], *(density.path.ids for density in stated)])
        count = np.bincount(given - offset, minlength=len(cells))
        if (count[np.isin(cells, self.mixed)] > 1).any():
            raise Unknown(f"a mixture prior on `{variable.name}` beside another prior")
        exact, others = [], []
        for density in stated:
            good = (count[density.path.ids - offset] == 1) & (density.term.coefficient[density.path.rows] == 1)
            good &= image(density.path, self.trial) is not None
            exact += [StatedPrior(density.term, density.path.take(good))] if good.any() else []
            others += [StatedPrior(density.term, density.path.take(~good))] if not good.all() else []
        for density in exact:
            for factor, view in density.path.log_slope():
                self.leave(view, -factor, density.path.ids, density.term.place)
            renormalised = any(match.density is density.term for match in self.roles.renormalised)
            if not renormalised and (kept := kept_by_parent(density.term, density.path, self.env)):
                if self.may_be_latent(variable) or self.has_measured_bounds(variable):
                    raise ambiguity.latent_or_prior(variable, density.term.place)
                self.leave(kept, 1, density.path.ids, density.term.place)
                self.handed_up[density.path.ids] = True

        ends = limits(Path(cells, variable, cells), self.env)
        self.prior.needs += [Dependency(cells, view, place) for view in ends]
        if len(ends) == 2 and (rows := np.flatnonzero((count == 0) & (varying(ends[0]) | varying(ends[1])))).size:
            width = call("log", call("-", ends[1].expr, ends[0].expr))
            self.leave(self.env.cells(variable, rows, width), 1, cells[rows], place)
        return exact, others

    def may_be_latent(self, variable: Variable) -> bool:
        """Tell whether the likelihood does not use a parameter, which may then stand for an observation."""
        terms = [*(share.term for share in self.roles.likelihood.shares), *self.roles.unknown]
        return variable not in self.prior.above(self.env, *(term.reads for term in terms))

    @staticmethod
    def has_measured_bounds(variable: Variable) -> bool:
        ends = filter(None, (variable.declared.lower, variable.declared.upper))
        return any(ambiguity.measurements(reads(end)) for end in ends)

    def leave(self, view: View, factor: float, sources: Array, place: Place) -> None:
        """Note what integrating out the cells `sources` leaves behind."""
        for part in Splitter().split(whole_term(view, place).to(view, factor)):
            moving = varying(part.view)
            fixed = part.take(~moving)
            np.add.at(self.left, sources[fixed.parent], fixed.values(self.trial)[:, 0])
            if moving.any():
                self.kernels.append(replace(on_one_cell(part.take(moving)), sources=sources[part.parent[moving]]))

    def settle(self, variable: Variable, exact: list[StatedPrior], others: list[StatedPrior]) -> None:
        env, place = self.env, variable.declared.place
        cells = env.offsets[variable] + np.arange(env.size(variable))
        low, high = bounds(self.trial, variable)
        moving = np.any([np.zeros(len(cells), bool), *map(varying, limits(Path(cells, variable, cells), env))], axis=0)
        kernels = [kernel for kernel in self.kernels if np.isin(kernel.ids, cells).any()]
        points = within(POINTS, low[:, :1], high[:, :1])
        heights, numeric = np.zeros(points.shape), np.zeros(len(cells), bool)
        with np.errstate(invalid="ignore"):
            for kernel in kernels:
                heights += (added := kernel.at(env, variable, points, cells))
                # A term that these points do not move has its effect elsewhere, where nothing is known to cancel it.
                unseen = (np.ptp(added, axis=1) < 1e-4) | (not safe_to_integrate(kernel.term))
                numeric |= unseen & np.isin(cells, kernel.ids)
            numeric |= ~(np.abs(heights - heights[:, :1]) < 1e-7).all(axis=1)
        numeric |= np.isin(cells, [cell for density in others for cell in density.path.ids])
        numeric |= np.isin(cells, self.mixed) & (heights[:, 0] != 0)
        if (numeric & (moving | np.isin(cells, self.mixed))).any():
            raise Unknown(
                f"the hand-written prior on `{variable.name}`, beside a mixture or bounds that depend on parameters"
            )
        if numeric.any():
            rows = [
                (density.term, density.path.rows[numeric[density.path.ids - cells[0]]]) for density in exact + others
            ]
            densities = [on_one_cell(term.take(np.unique(taken))) for term, taken in rows if len(taken)]
            written = densities + [kernel.as_written() for kernel in kernels]
            if doubted := self.remainder(variable, cells[numeric], low[numeric, 0], high[numeric, 0], written):
                self.kernels = [kernel for kernel in self.kernels if kernel.term not in doubted]
                return self.settle(variable, exact, others)
        constant = heights[:, 0] + self.left[cells]

        flat = ~numeric & ~np.isin(cells, self.mixed)
        for density in exact:
            path = density.path.take(~numeric[density.path.ids - cells[0]])
            flat[path.ids - cells[0]] = False
            if len(path.ids):
                self.exact(density.term, path, constant[path.ids - cells[0]].sum())
        bounded = np.isfinite(high - low).all(axis=1)
        if (bare := flat & bounded).any():
            log_mass = np.log(high - low)[bare & ~moving, 0].sum() + constant[bare].sum()
            reason = (
                f"{cell_names(env, cells[bare])} has bounds and no prior statement, so its prior is uniform between "
                "them."
            )
            instead = on_each_cell(variable, f"uniform({number(low[bare][0, 0])}, {number(high[bare][0, 0])})")
            alike = not moving.any() and bare.all() and not (np.ptp(low) or np.ptp(high))
            self.prior.pieces.append(
                MassPart(Code.BOUNDS_ONLY, float(log_mass), reason, place, instead if alike else None, variable)
            )
            self.prior.factors.append(Factor(FactorKind.FLAT, variable, cells[bare, None]))
        if (bare := flat & ~bounded).any():
            shape = (
                None if moving[bare].any() else _shape(low[bare, 0], high[bare, 0], np.zeros((bare.sum(), POINTS.size)))
            )
            self.improper(Improper(variable, cells[bare], Code.NO_PRIOR, place, shape, constant[bare].sum()))

    def improper(self, improper: Improper) -> None:
        self.prior.improper.append(improper)
        self.prior.factors.append(Factor(FactorKind.IMPROPER, improper.variable, improper.ids[:, None]))

    def exact(self, term: Term, path: Path, constant: float) -> None:
        names, rule = cell_names(self.env, path.ids), term.call.use.rule
        if rule.ranks[0]:
            self.prior.factors += multivariate_factors(term, path, self.roles.stated, self.trial)
        else:
            handed_up = self.handed_up[path.ids].all()
            kept = 0.0 if handed_up else float(log_kept(term, path, self.trial, self.roles.renormalised).sum())
            if kept and self.may_be_latent(path.variable) and self.has_measured_bounds(path.variable):
                raise ambiguity.latent_or_prior(path.variable, term.place)
            reason = f"The bounds of {names} cut its prior."
            self.prior.pieces += (
                [MassPart(Code.CUT_PRIOR, kept, reason, term.place, truncated(term, path, self.trial))] if kept else []
            )
            applied = term.call.take(path.rows)
            self.prior.factors.append(
                Factor(FactorKind.DENSITY, path.variable, path.ids[:, None], applied, path.steps, place=term.place)
            )
        reason = f"The prior of {names} is stated on a transform of it, or with a constant factor."
        self.prior.pieces.append(MassPart(Code.TRANSFORMED_PRIOR, float(constant), reason, term.place))

    def remainder(self, variable: Variable, cells: Array, low: Array, high: Array, kernels: list[Kernel]) -> list[Term]:
        """Integrate the terms on these cells numerically. If some may be likelihood, doubt and give those instead."""
        env = self.env
        kernels = [kernel for kernel in kernels if np.isin(kernel.ids, cells).any()]
        if not all(safe_to_integrate(kernel.term) for kernel in kernels):
            raise Unknown("the mass of a hand-written prior that may have spikes, steps or waves")

        def log_density(x: Array, ids: Array, some: list[Kernel] = kernels) -> Array:
            with np.errstate(invalid="ignore"):
                return np.sum([kernel.at(env, variable, x, ids) for kernel in some], axis=0)

        def of_cell(row: int, x: Array) -> Array:
            return log_density(x[None], cells[row : row + 1])[0]

        near, distant = (within(free, low[:, None], high[:, None]) for free in (POINTS, FAR))
        heights, far = log_density(near, cells), log_density(distant, cells)
        # Cells whose kernels are the same function are integrated once. Only numbers can show that they are.
        distinct = np.where(np.isfinite(heights).sum(axis=1) < 3, cells, 0)
        _, first, kind = np.unique(
            np.nan_to_num(np.column_stack([low, high, distinct, heights, far])),
            axis=0,
            return_index=True,
            return_inverse=True,
        )
        if len(first) > MOST_INTEGRALS:
            raise Unknown(f"over {MOST_INTEGRALS} different hand-written priors on `{variable.name}`")
        overflows = any(may_overflow(kernel.term) for kernel in kernels)
        integrals = [integrate(partial(of_cell, row), low[row], high[row], may_overflow=overflows) for row in first]
        along_range = np.sort(np.hstack([near, distant]), axis=1)
        if not self.is_normalised(kernels, [integrals[at] for at in kind.ravel()]) and (
            doubted := self.doubt_likelihood(variable, cells, kernels, partial(log_density, along_range, cells))
        ):
            return doubted
        place, log_mass = kernels[-1].term.place, 0.0
        for at, (row, integral) in enumerate(zip(first, integrals, strict=True)):
            alike = kind.ravel() == at
            if integral.log_mass == INF:
                shape = (
                    _shape(low[alike], high[alike], heights[alike] - heights[alike, :1])
                    if np.isfinite(heights[row, 0])
                    else None
                )
                self.improper(
                    Improper(variable, cells[alike], Code.IMPROPER_PRIOR, place, shape, heights[alike, 0].sum())
                )
            else:
                log_mass += alike.sum() * integral.log_mass
                self.prior.factors.append(
                    Factor(FactorKind.REMAINDER, variable, cells[alike, None], integral=integral, place=place)
                )
        bounding = any(
            kernel.sources is not None and np.isin(kernel.sources, np.flatnonzero(self.handed_up)).any()
            for kernel in kernels
        )
        beside = "the priors that it bounds" if bounding else "every term on it"
        reason = f"The prior of {cell_names(env, cells)}, with {beside}, does not integrate to 1."
        self.prior.pieces.append(MassPart(Code.INTEGRATED_PRIOR, float(log_mass), reason, place, alone=variable))
        return []

    def is_normalised(self, kernels: list[Kernel], integrals: list[Quadrature]) -> bool:
        """Tell whether several terms, with the constants beside them, have a mass of 1, as only a prior would."""
        places = {kernel.term.place for kernel in kernels}
        constants = [term.values(self.trial)[:, 0].sum() for term in self.roles.constants if term.place in places]
        log_mass = sum(integral.log_mass for integral in integrals) + sum(constants)
        return len(kernels) + len(constants) > 1 and abs(log_mass) < 1e-6

    def doubt_likelihood(
        self, variable: Variable, cells: Array, kernels: list[Kernel], heights: Callable[[list[Kernel]], Array]
    ) -> list[Term]:
        """Doubt, and give, the terms on these cells that could also be part of the likelihood."""
        roles, written = self.roles, [kernel for kernel in kernels if kernel.sources is None]
        densities = [kernel for kernel in written if kernel.term.is_density or ambiguity.is_declared_prior(kernel.term)]
        with_prior = [kernel.ids for kernel in densities if not (kernel.term.effect and kernel.term.effect.jacobian)]
        has_prior = np.concatenate([cells[:0], *with_prior])
        if len(np.unique(has_prior)) < len(has_prior) and not self.named_outcome:
            for kernel in densities:
                if ambiguity.may_be_measurement(kernel.term):
                    raise ambiguity.prior_or_likelihood(kernel.term, variable)
        by_hand, doubted = [kernel for kernel in written if kernel not in densities], []
        for place in dict.fromkeys(kernel.term.place for kernel in by_hand):
            statement = [kernel for kernel in by_hand if kernel.term.place == place]
            terms, added = [kernel.term for kernel in statement], heights(statement)
            # A parameter that has a prior already needs no other, so a further term may be anything.
            extra = any(np.isin(kernel.ids, has_prior).any() for kernel in statement)
            censors = any(ambiguity.may_be_censoring(term, added, cells, roles) for term in terms)
            if extra or censors or any(map(_counts_observations, statement)):
                doubted += terms
                with self.doubts.about(*terms):
                    raise ambiguity.prior_or_likelihood(terms[0], variable)
        return doubted


def _counts_observations(kernel: Kernel) -> bool:
    """Tell whether a term is added several times to one cell, or is weighted by a count, as `-N * log(sigma)` is."""
    term = kernel.term
    counts = carries(term.view.expr) | (term.counted_by if len(kernel.ids) == 1 else frozenset())
    return len(np.unique(kernel.ids)) < len(kernel.ids) or any(variable.type == INT for variable in counts)


def _shape(low: Array, high: Array, heights: Array) -> str:
    return repr((np.column_stack([low, high, heights]).round(7) + 0.0).tolist())
