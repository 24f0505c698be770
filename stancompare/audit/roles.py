"""Sorting the terms of the target into likelihood, prior, constants and unknown."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubt
from stancompare.audit.likelihood.branches import claim_branches, of_another_cell
from stancompare.audit.likelihood.enumeration import Tabulated, tabulate
from stancompare.audit.likelihood.mixtures import weigh, weighted
from stancompare.audit.likelihood.outcome_maps import beyond_one_period, check_angles, check_standardised, fits_one_turn
from stancompare.audit.likelihood.record import Likelihood, LikelihoodRows, ObservedCells, observed_cells
from stancompare.audit.likelihood.windows import Match, Window, as_window, match
from stancompare.audit.suggestions import truncation
from stancompare.findings import Code, Finding, finding
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.dependence import ids as cell_ids
from stancompare.symbolic.dependence import latest, varying
from stancompare.symbolic.distributions import recognise
from stancompare.symbolic.evaluate import totals
from stancompare.symbolic.graph import Variable, carries, reads, varies, walk
from stancompare.symbolic.names import cell_names, named
from stancompare.symbolic.ordering import Dependency
from stancompare.symbolic.random_points import is_one
from stancompare.symbolic.terms import TANGLED, UNASKED, Splitter, Term
from stancompare.symbolic.trace import Effect, Trace
from stancompare.symbolic.transforms import Chooser, Path, paths
from stancompare.symbolic.views import Environment, View, join, spread


@dataclass(frozen=True)
class StatedPrior:
    """A density of parameters. `path.rows` gives the term's row for each cell."""

    term: Term
    path: Path


@dataclass
class TermRoles:
    likelihood: Likelihood
    observed: frozenset[Variable]
    terms: list[Term]
    stated: list[StatedPrior] = field(default_factory=list)
    renormalised: list[Match] = field(default_factory=list)
    """The user's own truncation terms for priors."""
    prior_mixtures: list[Term] = field(default_factory=list)
    kernels: list[Term] = field(default_factory=list)
    """Terms that involve parameters and are no density of a cell."""
    constants: list[Term] = field(default_factory=list)
    components: list[Term] = field(default_factory=list)
    """The densities within the likelihood's mixtures."""
    ambiguous: list[Term] = field(default_factory=list)
    """The unknown terms that could be prior or likelihood."""
    unknown: list[Term] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    wants_stored: bool = False
    doubted_likelihood: bool = False

    @contextmanager
    def doubting(self, *terms: Term) -> Iterator[None]:
        """If the work inside meets a doubt, these terms are unknown."""
        try:
            yield
        except Doubt as doubt:
            self.unknown += terms
            self.findings.append(doubt.finding)
        except Unknown as unknown:
            self.unknown += terms
            self.wants_stored |= unknown.stored
            place = terms[0].place if terms else None
            self.findings.append(finding(Code.NOT_FOLLOWED, f"The audit cannot follow {unknown}.", place))


def classify(traced: Trace, env: Environment, trial: Environment, outcome: frozenset[str]) -> TermRoles:
    result = _classified(traced, env, trial, outcome, [])
    tables = tabulate(traced.increments, result.unknown + result.kernels, trial, outcome)
    return _classified(traced, env, trial, outcome, tables) if tables else result


def _classified(
    traced: Trace, env: Environment, trial: Environment, outcome: frozenset[str], tables: list[Tabulated]
) -> TermRoles:
    increments = [effect for effect in traced.increments if not any(effect in table.effects for table in tables)]
    splitter = Splitter(_observed(traced, outcome) | {table.variable for table in tables})
    result = TermRoles(Likelihood(env), splitter.observed, splitter.target(env, increments))
    for table in tables:
        _claim_table(result.likelihood, table)
    _Classifier(result, trial, outcome).run(increments, splitter)
    return result


def _claim_table(likelihood: Likelihood, table: Tabulated) -> None:
    place, loops = table.effects[0].place, list(table.passes.counters)
    unit, measure = table.cells[:, 0], "count" if table.variable.type.base == "int" else "real"
    for cells in table.cells.T:
        likelihood.claims.append(replace(observed_cells(place, cells, measure), unit=unit))
        likelihood.needs += [Dependency(cells, view, place, apart_from=table.variable) for view in table.needs]
    for term in Splitter(whole_calls=True).target(likelihood.env, table.effects):
        rows = own = np.zeros(term.n, np.int64)
        if not term.trouble:
            sides = (
                [np.zeros(view.n, int), *(view.counters[loop] for loop in loops)] for view in (term.view, table.passes)
            )
            rows, own = join(*sides)
        # Its own value may choose and weigh its terms: the sum over all values has been tested.
        term = replace(term, counted_by=term.counted_by - {table.variable})
        likelihood.shares.append(LikelihoodRows(term, rows, unit[own], term.coefficient[rows]))


def _observed(traced: Trace, outcome: frozenset[str]) -> frozenset[Variable]:
    if outcome:
        return frozenset(variable for variable in traced.variables if variable.name in outcome)
    uses = filter(None, map(recognise, walk(effect.value for effect in traced.increments)))
    carried = [carries(use.call.args[0]) for use in uses if use.function == "density"]
    return frozenset(variable for variables in carried for variable in variables if not variable.parameter)


class _Classifier:
    def __init__(self, result: TermRoles, trial: Environment, outcome: frozenset[str]) -> None:
        self.result, self.likelihood, self.trial = result, result.likelihood, trial
        self.env = result.likelihood.env
        self.chooser = Chooser(np.zeros(0, np.int64), outcome)
        self.of_data: dict[Term, Array] = {}
        """The densities of observations, with the unit of each row."""

    def run(self, increments: list[Effect], splitter: Splitter) -> None:
        result = self.result
        plain: list[Term] = []
        branching: dict[Variable, list[Term]] = {}
        for term in result.terms:
            with result.doubting(term):
                if term.trouble:
                    raise term.trouble
                if (term.asked == TANGLED).any():
                    raise Unknown("a branch on the outcome that is no plain comparison of one observation with a limit")
                own = term.asked != UNASKED
                own &= ~of_another_cell(term, splitter) if own.any() else own
                plain += [term.take(~own)] if not own.all() else []
                for variable, rows in self.env.variable_of(np.where(own, term.asked, -1)):
                    branching.setdefault(variable, []).append(term.take(rows))
        for variable, terms in branching.items():
            with result.doubting(*terms):
                claim_branches(self.likelihood, variable, terms, increments, splitter, self.trial)

        self.chooser = replace(self.chooser, claimed=self.claimed(plain))
        subtracted: list[Window] = []
        for term in plain:
            with result.doubting(term):
                if term.is_density:
                    self.density(term)
                elif term.is_mixture:
                    self.mixture(term)
                elif (window := as_window(term, self.trial)) and (term.coefficient < 0).all():
                    subtracted.append(window)
                elif not window:
                    self.other(term)
                elif not self.censored(window):
                    self.stray(window, term)
        with result.doubting(*(window.term for window in subtracted)):
            self.truncations(subtracted)
        before = len(result.findings)
        with result.doubting():
            self.likelihood.check()
        result.doubted_likelihood = len(result.findings) > before

    def claimed(self, terms: list[Term]) -> Array:
        ids = [np.zeros(0, np.int64)]
        for term in terms:
            if term.is_density and term.applied and varies(term.applied.variate.expr):
                try:
                    ids += [path.ids for path in paths(term.applied.variate.elements()[1]) if not path.steps]
                except Unknown:
                    continue  # it is met again, and reported, in `density`
        return np.concatenate(ids)

    def other(self, term: Term) -> None:
        moving = varying(term.view)
        self.result.kernels += [term.take(moving)] if moving.any() else []
        self.result.constants += [term.take(~moving)] if not moving.all() else []

    def stray(self, window: Window, term: Term) -> None:
        """Rows of a window that are neither censored observations nor the truncation of a density."""
        if not (self.chooser.outcome or any(varies(end.expr) for end in window.ends)) and varying(term.view).any():
            raise Doubt(
                Code.UNKNOWN_TERM,
                "This probability matches no density one for one, and no data say that it is censoring. Write a "
                "truncation with T[,], and pass a censoring limit as data; if it is part of a prior, name the outcome "
                "with --outcome.",
                term.place,
                truncation(window.applied.use, "y", "L", "U"),
            )
        self.other(term)

    def density(self, term: Term) -> None:
        assert term.applied is not None
        row, elements = term.applied.variate.elements()
        chosen, left = self.chooser.choose(elements, discrete=term.applied.use.rule.discrete)
        of_parameters = [replace(path, rows=row[path.rows]) for path in chosen if path.variable.parameter]
        of_data = [path for path in chosen if not path.variable.parameter]
        if term.applied.use.rule.ranks[0] and sum(map(bool, (of_parameters, of_data, len(left)))) > 1:
            raise Unknown("a multivariate density of data and parameters together")
        if len(left) and self.derivable(elements.take(left)):
            self.observe(term, [self.derived(term, row, elements, left)], [row[left]])
        elif len(left) and not varying(elements.take(left)).all() and not carries(elements.expr):
            raise Doubt(
                Code.UNKNOWN_TERM,
                "This is the density of a fixed number, which could be an observation or part of a prior. "
                "Pass an observation as data; write a prior with the parameter on the left.",
                term.place,
            )
        elif len(left):
            self.other(term.take(np.unique(row[left])))
        if of_data:
            claims = [self.claim(term, row, path, self.likelihood.needs) for path in of_data]
            self.observe(term, claims, [row[path.rows] for path in of_data])
        self.result.stated += [StatedPrior(term, path) for path in of_parameters]

    def derivable(self, variate: View) -> bool:
        names = {variable.name for variable in carries(variate.expr)}
        return not varies(variate.expr) and bool(names & self.chooser.outcome if self.chooser.outcome else names)

    def claim(self, term: Term, row: Array, path: Path, needs: list[Dependency]) -> ObservedCells:
        assert term.applied is not None
        kind = term.applied.use.rule.variate
        measure = "real" if kind in ("real", "angle", "vector", "matrix") else kind
        if path.steps and measure not in ("real", "count"):
            raise Unknown(f"`{term.applied.use.family}` of transformed data")
        log_jacobian = sum((c * view.constants() for c, view in path.log_slope()), np.zeros(len(path.ids)))
        if not np.isfinite(log_jacobian).all():
            raise Unknown(f"a transform of `{path.variable.name}` that is not invertible at every observation")
        needs += self.needs(term, row[path.rows], path.ids)
        if kind == "angle":
            check_angles(term, path, log_jacobian, self.env)
        for at, step in enumerate(path.steps):
            if step.by_summary and step.other and path.variable in reads(step.other.expr):
                check_standardised(term, row[path.rows], path, at, self.trial)
                self.likelihood.standardised = term.place
            elif step.other:
                needs.append(Dependency(path.ids, step.other, term.place))
        first = totals(path.ids, row[path.rows], term.n, np.minimum)[row[path.rows]].astype(np.int64)
        group = np.zeros(len(first)) if measure in ("real", "count") else first - self.env.offsets[path.variable]
        return ObservedCells(term.place, path.ids, measure, first, log_jacobian, group)

    def needs(self, term: Term, rows: Array, ids: Array) -> list[Dependency]:
        assert term.applied is not None
        needs = [Dependency(ids, view.take(rows), term.place) for view in term.applied.arguments + term.applied.limits]
        for variable, own in self.env.variable_of(term.asked[rows]):
            tested = self.env.cells(variable, term.asked[rows][own] - self.env.offsets[variable])
            needs.append(Dependency(ids[own], tested, term.place))
        return needs

    def derived(self, term: Term, row: Array, elements: View, left: Array) -> ObservedCells:
        """A statistic of the data, such as a sum. It stands in for the last cell that it reads."""
        assert term.applied is not None
        view = elements.take(left)
        ids = latest(view, cell_ids(self.env, carries(view.expr) & self.result.observed)).astype(np.int64)
        if (ids < 0).any():
            raise Unknown("an outcome that is partly fixed numbers")
        self.likelihood.needs += self.needs(term, row[left], ids)
        kind = term.applied.use.rule.variate
        if kind == "angle" and not fits_one_turn(view.constants()):
            raise beyond_one_period(term, next(self.env.variable_of(ids))[0])
        measure = "real" if kind in ("angle", "vector", "matrix") else kind
        return replace(observed_cells(term.place, ids, measure, view.constants()), derived=True)

    def observe(self, term: Term, claims: list[ObservedCells], rows: list[Array]) -> None:
        every, ids = np.concatenate(rows), np.concatenate([claim.ids for claim in claims])
        own = np.unique(every)
        unit = totals(ids, every, term.n, np.minimum).astype(np.int64)
        self.likelihood.claims += [replace(claim, unit=unit[part]) for claim, part in zip(claims, rows, strict=True)]
        if (term.coefficient[own] != 1).any():
            raise weighted(term)
        self.likelihood.shares.append(LikelihoodRows(term, own, unit[own], np.ones(len(own))))
        self.of_data[term.take(own)] = unit[own]

    def mixture(self, term: Term) -> None:
        claims: list[ObservedCells] = []
        needs: list[Dependency] = []
        of_parameters: list[Path] = []

        def mass(part: Term, _: Array) -> tuple[Array, Array, Array] | None:
            assert part.applied is not None
            if not carries(part.applied.variate.expr):
                return None
            row, elements = part.applied.variate.elements()
            chosen, left = self.chooser.choose(elements, discrete=part.applied.use.rule.discrete, repeats=True)
            if len(left):
                raise Unknown("whose density a component of this mixture is")
            of_parameters.extend(path for path in chosen if path.variable.parameter)
            claims.extend(self.claim(part, row, path, needs) for path in chosen if not path.variable.parameter)
            self.result.components += [part] if claims else []
            rows = row[np.concatenate([path.rows for path in chosen])]
            return np.zeros((part.n, 1)), rows, np.concatenate([path.ids for path in chosen])

        form = weigh([(term, np.arange(term.n))], term.n, mass, self.trial, self.result.observed)
        if of_parameters and not claims:
            self.result.prior_mixtures.append(term)
            return
        if of_parameters or form.uneven or not np.isin(np.arange(term.n), form.owners).all():
            raise Doubt(
                Code.MIXTURE,
                "The components of this mixture are not all densities of the same observations.",
                term.place,
            )
        if not is_one(form.log_mass).all():
            raise Doubt(
                Code.MIXTURE,
                f"The weights of this mixture for {cell_names(self.env, form.ids)} do not add up to 1.",
                term.place,
                "target += log_mix(weight, first_log_density, second_log_density);  // or weights from a simplex",
            )
        ids, jacobians, details = (
            np.concatenate([getattr(c, part) for c in claims]) for part in ("ids", "log_jacobian", "detail")
        )
        unique, first, which = np.unique(ids, return_index=True, return_inverse=True)
        if len({claim.measure for claim in claims}) > 1 or not np.allclose(jacobians, jacobians[first][which]):
            raise Doubt(Code.MIXTURE, "The components of this mixture are densities on different scales.", term.place)
        at = first[np.searchsorted(unique, form.ids)]
        self.observe(
            term,
            [ObservedCells(term.place, form.ids, claims[0].measure, form.ids, jacobians[at], details[at])],
            [form.owners],
        )
        for owner, view in form.weights:
            rows, cells = join([owner], [form.owners])
            needs.append(Dependency(form.ids[cells], view.take(rows), term.place))
        self.likelihood.needs += needs
        self.likelihood.mixes = True

    def censored(self, window: Window) -> bool:
        """Take an added window as censored observations, if data say where or how many."""
        term = window.term
        given = term.counted_by.union(*(reads(end.expr) for end in window.ends))
        if any(varies(end.expr) for end in window.ends) or not (given or term.n > 1):
            return False
        if (term.coefficient < 0).any() or (term.coefficient % 1).any():
            raise weighted(term)
        kind = "censored " + ("between limits" if len(window.ends) == 2 else "above" if window.low else "below")
        other_end = window.ends[-1].constants() if len(window.ends) == 2 else np.zeros(term.n)
        ids = np.full(term.n, -1)
        for path in paths(window.ends[0]):
            if path.variable.type.rank and all(step.name in ("log", "log2", "log10", "log1p") for step in path.steps):
                ids[path.rows] = path.ids
        _, which, count = np.unique(ids, return_inverse=True, return_counts=True)
        single = (ids >= 0) & (count[which] == 1) & (term.coefficient == 1)
        if (rows := np.flatnonzero(single)).size:
            self.likelihood.claims.append(observed_cells(term.place, ids[rows], kind, other_end[rows]))
            self.likelihood.shares.append(LikelihoodRows(term, rows, ids[rows], np.ones(len(rows))))
            self.likelihood.needs += [
                Dependency(ids[rows], view.take(rows), term.place) for view in window.applied.arguments
            ]
        if (rows := np.flatnonzero(~single)).size:
            if own := self.result.observed & frozenset().union(*(reads(view.expr) for view in window.applied.operands)):
                raise Unknown(f"repeated censoring that depends on {named(own)}")
            rows = rows[spread(term.coefficient[rows].astype(int))[0]]
            self.likelihood.shares.append(
                LikelihoodRows(term, rows, self.likelihood.new_units(len(rows)), np.ones(len(rows)))
            )
            limits = np.column_stack([window.ends[0].constants(), other_end])[rows]
            for (limit, end), number in zip(*np.unique(limits, axis=0, return_counts=True), strict=True):
                words = f"censored below {end:g} and above" if len(window.ends) == 2 else kind
                self.likelihood.repeated.append((words, float(limit), int(number)))
        return True

    def truncations(self, windows: list[Window]) -> None:
        if not windows:
            return
        priors = list(dict.fromkeys(stated.term for stated in self.result.stated))
        mixed = {share.term: share for share in self.likelihood.shares if share.term in priors}
        units = {term: unit for term, unit in self.of_data.items() if term.is_density}
        moving = [window for window in windows if varies(window.term.view.expr)]
        fixed = [window for window in windows if window not in moving]
        # A constant can only matter to a density of data: a prior's constants are taken out, and its mass computed.
        candidates = [*units, *(term for term in priors if term not in mixed)]
        for own, partners in ((moving, candidates), (fixed, list(units))):
            matches, unmatched = match(own, partners, self.trial)
            for window, rows in unmatched:
                with self.result.doubting(term := window.term.take(rows)):
                    self.stray(window, term)
            for found in matches:
                if found.density in units:
                    self.truncate(found, units[found.density][found.density_rows])
                else:
                    self.result.renormalised.append(found)

    def truncate(self, found: Match, unit: Array) -> None:
        window, rows = found.window, found.window_rows
        assert found.density.applied is not None
        low, high = (end[rows] for end in window.values(self.trial))
        values = found.density.applied.variate.take(found.density_rows).within(self.trial).values()
        above = values > low if window.applied.use.rule.discrete else values >= low
        if any(varies(end.expr) for end in window.ends) or not (above & (values <= high)).all():
            raise Doubt(
                Code.TRUNCATION,
                "This term renormalises the likelihood to a range that does not always hold the observations. "
                "For counts, `lccdf(L)` leaves out L itself.",
                window.term.place,
                truncation(window.applied.use, "y", "L", "U"),
            )
        self.likelihood.shares.append(LikelihoodRows(window.term, rows, unit, -np.ones(len(rows))))
        self.likelihood.windows.append((unit, low[:, 0], high[:, 0]))
        self.likelihood.needs += [Dependency(unit, end.take(rows), window.term.place) for end in window.ends]
