"""Giving each term of the target its role: likelihood, prior, hand-written kernel or constant."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubt, Doubted, Doubts
from stancompare.audit.likelihood.branches import claim_branches, of_another_cell
from stancompare.audit.likelihood.censoring import (
    add_censored,
    add_truncation,
    check_truncated_alike,
    is_censoring,
    truncate_censored,
)
from stancompare.audit.likelihood.densities import DataDensities
from stancompare.audit.likelihood.enumeration import tabulate
from stancompare.audit.likelihood.forks import forks
from stancompare.audit.likelihood.record import Likelihood
from stancompare.audit.likelihood.windows import Match, Window, as_window, match
from stancompare.audit.suggestions import truncation
from stancompare.findings import Code
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.dependence import varying
from stancompare.symbolic.distributions import recognise
from stancompare.symbolic.graph import Variable, carries, varies, walk
from stancompare.symbolic.terms import TANGLED, UNASKED, Splitter, Term
from stancompare.symbolic.trace import Effect, Trace
from stancompare.symbolic.transforms import Chooser, Path, paths
from stancompare.symbolic.views import Environment, View


@dataclass(frozen=True)
class StatedPrior:
    """A density of parameters. `path.rows` gives the term's row for each cell."""

    term: Term
    path: Path


@dataclass(frozen=True)
class TermRoles:
    """The terms of the target, by their roles. Each later step gives a new record, with its own doubts added."""

    terms: list[Term]
    observed: frozenset[Variable]
    """The data that may be outcomes."""
    likelihood: Likelihood
    is_joint_density: bool
    """Whether the parts of the likelihood cover each observation once, in an order without a cycle."""
    components: list[Term]
    """The densities within the likelihood's mixtures."""
    stated: list[StatedPrior]
    renormalised: list[Match]
    """The user's own truncation terms for priors."""
    prior_mixtures: list[Term]
    kernels: list[Term]
    """The terms that involve parameters and are no density of a cell."""
    constants: list[Term]
    doubts: tuple[Doubted, ...]

    @property
    def unknown(self) -> list[Term]:
        return [term for doubt in self.doubts for term in doubt.terms]

    def doubting(self, doubts: list[Doubted]) -> "TermRoles":
        return replace(self, doubts=(*self.doubts, *doubts))


class Tested(Protocol):
    """Statements that have been shown to add up to 1 over the values of some variables."""

    @property
    def effects(self) -> list[Effect]: ...

    @property
    def variables(self) -> list[Variable]: ...

    def add_to(self, likelihood: Likelihood) -> None: ...


def classify(
    traced: Trace, env: Environment, trial: Environment, outcome: frozenset[str], tested: Sequence[Tested] = ()
) -> TermRoles:
    """Give the terms their roles. `outcome` holds the names that the user gave with --outcome."""

    def read_arm(effects: list[Effect]) -> Likelihood:
        arm = classify(replace(traced, increments=effects), env, trial, outcome)
        if arm.doubts or arm.stated or arm.prior_mixtures or arm.kernels or arm.constants:
            raise Unknown("a branch that depends on a parameter, and holds more than a likelihood")
        return arm.likelihood

    untested = [effect for effect in traced.increments if not any(effect in part.effects for part in tested)]
    tested = [*tested, *forks(untested, env, read_arm, _observed(traced, outcome))]
    classifier = _Classifier(traced, env, trial, outcome, tested)
    roles = classifier.run()
    tables = tabulate(classifier.increments, roles.unknown + roles.kernels, trial, outcome)
    return _Classifier(traced, env, trial, outcome, [*tested, *tables]).run() if tables else roles


def _observed(traced: Trace, outcome: frozenset[str]) -> frozenset[Variable]:
    if outcome:
        return frozenset(variable for variable in traced.variables if variable.name in outcome)
    uses = filter(None, map(recognise, walk(effect.value for effect in traced.increments)))
    carried = [carries(use.call.args[0]) for use in uses if use.function == "density"]
    return frozenset(variable for variables in carried for variable in variables if not variable.parameter)


def _with_plain_density(terms: list[Term]) -> Array:
    """Return the cells that stand untransformed on the left of a density of parameters."""
    ids = [np.zeros(0, np.int64)]
    for term in terms:
        if term.is_density and varies(term.call.variate.expr):
            with suppress(Unknown):  # it is met again, and reported, when the density gets its role
                ids += [path.ids for path in paths(term.call.variate.elements()[1]) if not path.steps]
    return np.concatenate(ids)


class _Classifier:
    def __init__(
        self, traced: Trace, env: Environment, trial: Environment, outcome: frozenset[str], tested: Sequence[Tested]
    ) -> None:
        self.trial, self.likelihood, self.doubts = trial, Likelihood(env), Doubts()
        self.increments = [added for added in traced.increments if not any(added in part.effects for part in tested)]
        self.splitter = Splitter(_observed(traced, outcome) | {v for part in tested for v in part.variables})
        self.of_data = DataDensities(self.likelihood, trial, self.splitter.observed)
        self.chooser = Chooser(np.zeros(0, np.int64), outcome)
        self.stated: list[StatedPrior] = []
        self.renormalised: list[Match] = []
        self.prior_mixtures: list[Term] = []
        self.kernels: list[Term] = []
        self.constants: list[Term] = []
        for part in tested:
            part.add_to(self.likelihood)

    def run(self) -> TermRoles:
        terms = self.splitter.target(self.likelihood.env, self.increments)
        plain = self.without_branches(terms)
        self.chooser = replace(self.chooser, claimed=_with_plain_density(plain))
        subtracted: list[Window] = []
        for term in plain:
            with self.doubts.about(term):
                subtracted += self.give_role(term)
        with self.doubts.about(*(window.term for window in subtracted)):
            self.truncations(truncate_censored(self.likelihood, subtracted, self.trial))
            check_truncated_alike(self.likelihood)
        as_a_whole = Doubts()
        with as_a_whole.about():
            self.likelihood.check()
        return TermRoles(
            terms, self.splitter.observed, self.likelihood, not as_a_whole, self.of_data.components, self.stated,
            self.renormalised, self.prior_mixtures, self.kernels, self.constants, (*self.doubts, *as_a_whole),
        )  # fmt: skip

    def without_branches(self, terms: list[Term]) -> list[Term]:
        """Add the terms that branch on their own observation to the likelihood, and return the others."""
        plain: list[Term] = []
        branching: dict[Variable, list[Term]] = {}
        for term in terms:
            with self.doubts.about(term):
                if term.trouble:
                    raise term.trouble
                if (term.asked == TANGLED).any():
                    raise Unknown("a branch on the outcome that is no plain comparison of one observation with a limit")
                branches = term.asked != UNASKED
                if branches.any():
                    branches &= ~of_another_cell(term, self.splitter)
                if not branches.all():
                    plain.append(term.take(~branches))
                for variable, rows in self.trial.variable_of(np.where(branches, term.asked, -1)):
                    branching.setdefault(variable, []).append(term.take(rows))
        for variable, branch_terms in branching.items():
            with self.doubts.about(*branch_terms):
                claim_branches(self.likelihood, variable, branch_terms, self.increments, self.splitter, self.trial)
        return plain

    def give_role(self, term: Term) -> list[Window]:
        """Give a term its role. Return it instead if it is a subtracted interval, which waits for its density."""
        if term.is_density:
            self.density(term)
        elif term.is_mixture:
            if not self.of_data.add_mixture(term, self.chooser):
                self.prior_mixtures.append(term)
        elif (window := as_window(term, self.trial)) is None:
            self.hand_written(term)
        elif (term.coefficient < 0).all():
            return [window]
        elif is_censoring(window):
            add_censored(self.likelihood, window, self.splitter.observed)
        else:
            self.stray_interval(window, term)
        return []

    def hand_written(self, term: Term) -> None:
        moving = varying(term.view)
        if moving.any():
            self.kernels.append(term.take(moving))
        if not moving.all():
            self.constants.append(term.take(~moving))

    def stray_interval(self, window: Window, term: Term) -> None:
        """Deal with rows of an interval that are neither censored observations nor the truncation of a density."""
        if not (self.chooser.outcome or any(varies(end.expr) for end in window.ends)) and varying(term.view).any():
            message = (
                "This tail probability is not the truncation of a density in the program, and its limit is not data, "
                "as a censored observation's would be. Write a truncation with T[,], and pass a censoring limit as "
                "data. If it is part of a prior, name the outcome with --outcome."
            )
            raise Doubt(Code.UNKNOWN_TERM, message, term.place, truncation(window.applied.use, "y", "L", "U"))
        self.hand_written(term)

    def density(self, term: Term) -> None:
        row, elements = term.call.variate.elements()
        chosen, left = self.chooser.choose(elements, discrete=term.call.use.rule.discrete)
        of_parameters = [replace(path, rows=row[path.rows]) for path in chosen if path.variable.parameter]
        of_data = [path for path in chosen if not path.variable.parameter]
        if term.call.use.rule.ranks[0] and sum(map(bool, (of_parameters, of_data, len(left)))) > 1:
            raise Unknown("a multivariate density of data and parameters together")
        if len(left):
            self.density_of_expression(term, row[left], elements.take(left))
        if of_data:
            self.of_data.add_direct(term, row, of_data)
        self.stated += [StatedPrior(term, path) for path in of_parameters]

    def density_of_expression(self, term: Term, rows: Array, variate: View) -> None:
        """Deal with rows of a density whose variate is no invertible function of one cell."""
        names = {variable.name for variable in carries(variate.expr)}
        if not varies(variate.expr) and (names & self.chooser.outcome if self.chooser.outcome else names):
            self.of_data.add_statistic(term, rows, variate)
        elif not names and not varying(variate).all():
            message = (
                "This is the density of a fixed number, which could be an observation or part of a prior. "
                "Pass an observation as data, and write a prior with the parameter on the left."
            )
            raise Doubt(Code.UNKNOWN_TERM, message, term.place)
        else:
            self.hand_written(term.take(np.unique(rows)))

    def truncations(self, windows: list[Window]) -> None:
        """Match subtracted intervals with the densities that they renormalise."""
        of_data = {share.term for share in self.likelihood.shares}
        priors = [term for term in dict.fromkeys(stated.term for stated in self.stated) if term not in of_data]
        units = {term: unit for term, unit in self.of_data.units.items() if term.is_density}
        moving = [window for window in windows if varies(window.term.view.expr)]
        fixed = [window for window in windows if window not in moving]
        # A constant can only matter to a density of data: a prior's constants are taken out, and its mass computed.
        for intervals, densities in ((moving, [*units, *priors]), (fixed, list(units))):
            matches, unmatched = match(intervals, densities, self.trial)
            for window, rows in unmatched:
                with self.doubts.about(term := window.term.take(rows)):
                    self.stray_interval(window, term)
            for pair in matches:
                if pair.density in units:
                    add_truncation(self.likelihood, pair, units[pair.density][pair.density_rows], self.trial)
                else:
                    self.renormalised.append(pair)
