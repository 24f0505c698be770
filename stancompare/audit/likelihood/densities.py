"""Observations that one of Stan's distributions accounts for: directly, through a transform, or in a mixture."""

from dataclasses import dataclass, field, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubt
from stancompare.audit.likelihood.mixtures import weigh, weighted
from stancompare.audit.likelihood.outcome_maps import beyond_one_period, check_angles, check_standardised, fits_one_turn
from stancompare.audit.likelihood.record import JointCells, Likelihood, LikelihoodRows, ObservedCells, observed_cells
from stancompare.findings import Code
from stancompare.language.conditionals import FAMILIES
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.dependence import ids as cell_ids
from stancompare.symbolic.dependence import latest
from stancompare.symbolic.evaluate import totals
from stancompare.symbolic.graph import Variable, carries, reads
from stancompare.symbolic.names import cell_names
from stancompare.symbolic.ordering import Dependency
from stancompare.symbolic.random_points import is_one
from stancompare.symbolic.terms import Term
from stancompare.symbolic.transforms import Chooser, Path
from stancompare.symbolic.views import Environment, View, join


@dataclass
class DataDensities:
    """Adds densities of data to a likelihood."""

    likelihood: Likelihood
    trial: Environment
    observed: frozenset[Variable]
    units: dict[Term, Array] = field(default_factory=dict)
    """Each term that was added, with the unit of each of its rows."""
    components: list[Term] = field(default_factory=list)
    """The densities within the mixtures that were added."""

    def add_direct(self, term: Term, row_of_element: Array, paths: list[Path]) -> None:
        """Add a density whose variate leads along these paths to cells of data."""
        covered = [self._covered(term, row_of_element, path, self.likelihood.needs) for path in paths]
        self._add(term, covered, [row_of_element[path.rows] for path in paths])
        if _holds_separate_observations(term, paths):
            elements, ids = (np.concatenate([getattr(path, part) for path in paths]) for part in ("rows", "ids"))
            rows = row_of_element[elements]
            self.likelihood.joint.append(JointCells(term, rows, elements - np.searchsorted(row_of_element, rows), ids))

    def add_statistic(self, term: Term, rows: Array, statistic: View) -> None:
        """Add the density of a statistic of the data, such as a sum. It stands in for the last cell that it reads."""
        env = self.likelihood.env
        ids = latest(statistic, cell_ids(env, carries(statistic.expr) & self.observed)).astype(np.int64)
        if (ids < 0).any():
            raise Unknown("an outcome that is partly fixed numbers")
        values = statistic.constants()
        if term.call.use.rule.variate == "angle" and not fits_one_turn(values):
            raise beyond_one_period(term, next(env.variable_of(ids))[0])
        self.likelihood.needs += self._dependencies(term, rows, ids)
        self._add(term, [replace(observed_cells(term.place, ids, _measure(term), values), derived=True)], [rows])

    def add_mixture(self, term: Term, chooser: Chooser) -> bool:
        """Add a mixture of densities of data. Return False, and add nothing, if it is a mixture of priors."""
        covered: list[ObservedCells] = []
        needs: list[Dependency] = []
        of_parameters: list[Path] = []

        def mass(part: Term, _: Array) -> tuple[Array, Array, Array] | None:
            if not carries(part.call.variate.expr):
                return None
            row, elements = part.call.variate.elements()
            chosen, left = chooser.choose(elements, discrete=part.call.use.rule.discrete, repeats=True)
            if len(left):
                raise Unknown("which variable a component of this mixture is a density of")
            of_parameters.extend(path for path in chosen if path.variable.parameter)
            covered.extend(self._covered(part, row, path, needs) for path in chosen if not path.variable.parameter)
            if covered:
                self.components.append(part)
            rows = row[np.concatenate([path.rows for path in chosen])]
            return np.zeros((part.n, 1)), rows, np.concatenate([path.ids for path in chosen])

        total = weigh([(term, np.arange(term.n))], term.n, mass, self.trial, self.observed)
        if of_parameters and not covered:
            return False
        if of_parameters or total.uneven or not np.isin(np.arange(term.n), total.owners).all():
            message = "The components of this mixture are not all densities of the same observations."
            raise Doubt(Code.MIXTURE, message, term.place)
        if not is_one(total.log_mass).all():
            message = f"The weights of this mixture for {cell_names(self.trial, total.ids)} do not add up to 1."
            instead = "target += log_mix(weight, first_log_density, second_log_density);  // or weights from a simplex"
            raise Doubt(Code.MIXTURE, message, term.place, instead)
        self._add(term, [_merged(term, covered, total.ids)], [total.owners])
        for owner, weight in total.weights:
            rows, cells = join([owner], [total.owners])
            needs.append(Dependency(total.ids[cells], weight.take(rows), term.place))
        self.likelihood.needs += needs
        self.likelihood.mixes = True
        return True

    def _covered(self, term: Term, row_of_element: Array, path: Path, needs: list[Dependency]) -> ObservedCells:
        """Return the cells at the end of a path, with its Jacobian, and add what their density reads to `needs`."""
        env, measure, rows = self.likelihood.env, _measure(term), row_of_element[path.rows]
        if path.steps and measure not in ("real", "count"):
            raise Unknown(f"`{term.call.use.family}` of transformed data")
        log_jacobian = sum((power * view.constants() for power, view in path.log_slope()), np.zeros(len(path.ids)))
        if not np.isfinite(log_jacobian).all():
            raise Unknown(f"a transform of `{path.variable.name}` that is not invertible at every observation")
        needs += self._dependencies(term, rows, path.ids)
        if term.call.use.rule.variate == "angle":
            check_angles(term, path, log_jacobian, env)
        for at, step in enumerate(path.steps):
            if step.by_summary and step.other and path.variable in reads(step.other.expr):
                check_standardised(term, rows, path, at, self.trial)
                self.likelihood.standardised = term.place
            elif step.other:
                needs.append(Dependency(path.ids, step.other, term.place))
        first = totals(path.ids, rows, term.n, np.minimum)[rows].astype(np.int64)
        group = np.zeros(len(first)) if measure in ("real", "count") else first - env.offsets[path.variable]
        return ObservedCells(term.place, path.ids, measure, first, log_jacobian, group)

    def _dependencies(self, term: Term, rows: Array, ids: Array) -> list[Dependency]:
        env = self.likelihood.env
        needs = [Dependency(ids, view.take(rows), term.place) for view in term.call.arguments + term.call.limits]
        for variable, mask in env.variable_of(term.asked[rows]):
            tested = env.cells(variable, term.asked[rows][mask] - env.offsets[variable])
            needs.append(Dependency(ids[mask], tested, term.place))
        return needs

    def _add(self, term: Term, covered: list[ObservedCells], rows: list[Array]) -> None:
        """`rows` gives, for each part of `covered`, the row of the term that covers each of its cells."""
        all_rows, ids = np.concatenate(rows), np.concatenate([cells.ids for cells in covered])
        used = np.flatnonzero(np.bincount(all_rows))  # `np.unique` takes seconds on a million rows
        unit = totals(ids, all_rows, term.n, np.minimum).astype(np.int64)
        self.likelihood.claims += [replace(cells, unit=unit[part]) for cells, part in zip(covered, rows, strict=True)]
        if (term.coefficient[used] != 1).any():
            raise weighted(term)
        self.likelihood.shares.append(LikelihoodRows(term, used, unit[used], np.ones(len(used))))
        self.units[term.take(used)] = unit[used]


def _holds_separate_observations(term: Term, paths: list[Path]) -> bool:
    """Tell a multivariate normal or t of a whole sample or series from one of each row's several measurements."""
    if term.call.use.family not in FAMILIES or any(term.call.use.vectorised):
        return False
    first, *others = variables = {path.variable for path in paths}
    if term.view.counters:
        return not others and first.type.rank == 1
    return not any(variable.type.arrays and variable.type.base.endswith("vector") for variable in variables)


def _measure(term: Term) -> str:
    kind = term.call.use.rule.variate
    return "real" if kind in ("angle", "vector", "matrix") else kind


def _merged(mixture: Term, covered: list[ObservedCells], ids: Array) -> ObservedCells:
    """Join what the components cover, which must agree on each cell's measure and Jacobian."""
    all_ids, jacobians, details = (
        np.concatenate([getattr(cells, part) for cells in covered]) for part in ("ids", "log_jacobian", "detail")
    )
    unique, first, which = np.unique(all_ids, return_index=True, return_inverse=True)
    if len({cells.measure for cells in covered}) > 1 or not np.allclose(jacobians, jacobians[first][which]):
        raise Doubt(Code.MIXTURE, "The components of this mixture are densities on different scales.", mixture.place)
    at = first[np.searchsorted(unique, ids)]
    return ObservedCells(mixture.place, ids, covered[0].measure, ids, jacobians[at], details[at])
