"""Find the terms that tie several cells together, and gather all that the prior says about those cells."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.prior.elimination import Cells, Factors, connected
from stancompare.audit.prior.polynomials import NO_POLYNOMIAL, degrees, is_linear_space, joins_cells
from stancompare.language import syntax as s
from stancompare.symbolic.dependence import parameters_of
from stancompare.symbolic.functions import CORNERS, STEPS
from stancompare.symbolic.graph import Variable, calls_of, reads
from stancompare.symbolic.ordering import Dependency
from stancompare.symbolic.random_points import random_env
from stancompare.symbolic.terms import Term
from stancompare.symbolic.views import View

PARENT_SIZES = np.array([0.02, 0.8, 0.8, 0.8, 1.5, 1.5, 2.0])
"""The spread, on the unconstrained scale, of the parents' values at which a remainder must cancel."""


def subject(term: Term) -> View:
    """Return the variate of a density, or else the term itself."""
    return term.call.variate if term.is_density else term.view


def tied_cells(factors: Factors) -> Iterator[tuple[list[Term], list[Cells]]]:
    """Yield each group of terms that are no priors of one cell at a time, with the sets of cells to try for it."""
    env = factors.roles.likelihood.env
    count = np.bincount(np.concatenate([np.zeros(0, np.int64), *(density.path.ids for density in factors.stated)]))
    overlapping = [
        density.term
        for density in factors.stated
        if density.path.steps and (density.path.variable.declared.constraint or (count[density.path.ids] > 1).any())
    ]
    ties = {}
    for term in (*factors.by_hand, *overlapping):
        view = subject(term)
        linear = frozenset(
            variable
            for variable in filter(is_linear_space, reads(view.expr))
            if NO_POLYNOMIAL not in degrees(view.expr, frozenset([variable]))
        )
        if linear and (joins_cells(view, linear) or any(variable.declared.constraint for variable in linear)):
            ties[term] = linear
    for density in factors.stated:
        variable, arguments = density.path.variable, density.term.call.use.call.args[1:]
        if variable.declared.constraint and is_linear_space(variable) and any(variable in reads(a) for a in arguments):
            ties.setdefault(density.term, frozenset([variable]))
    for variables in connected(ties.values()):
        stated = factors.stated_on(Cells(env, variables))
        plain = [density.path.ids for density in stated if not density.path.steps]
        # A parameter with a prior of its own is first tried as a parent, such as the mean of the others.
        lacking = {v for v in variables if not np.isin(Cells(env, frozenset([v])).ids, np.hstack([[], *plain])).all()}
        means = {v for density in stated for v in filter(is_linear_space, density.term.reads)}
        choices = dict.fromkeys(filter(None, (frozenset(lacking), variables, variables | means)))
        yield [term for term in ties if ties[term] <= variables], [Cells(env, choice) for choice in choices]


@dataclass(frozen=True)
class JointPrior:
    """This holds every term of the prior of some cells."""

    terms: list[Term]
    by_hand: list[Term]
    """Those of the terms that are no density of one cell."""
    parents: frozenset[Variable]
    """The other parameters that the terms read."""
    companions: list[Term]
    """The hand-written terms on the parents alone, which may be this prior's normalising constant."""
    trial: dict[Variable, Array]
    """Values of the parents, each (cells, points)."""

    @classmethod
    def of(cls, cells: Cells, factors: Factors) -> "JointPrior | None":
        roles, variables = factors.roles, cells.variables
        rows: dict[Term, list[Array]] = {}
        for density in factors.stated_on(cells):
            rows.setdefault(density.term, []).append(density.path.rows)
        by_hand = [term for term in factors.by_hand if reads(subject(term).expr) & variables]
        terms = [term.take(np.unique(np.concatenate(parts))) for term, parts in rows.items()] + by_hand
        parents = frozenset[Variable]().union(*(parameters_of(term.view) for term in terms)) - variables
        companions = [term for term in factors.by_hand if not term.is_density and parameters_of(term.view) <= parents]
        if (
            not all(map(is_linear_space, variables))
            or any(d.term in rows and d.term.call.use.rule.ranks[0] for d in roles.stated if d.path.variable in parents)
            or any(match.density in rows for match in roles.renormalised)
            or any(term.reads & variables for term in roles.prior_mixtures)
            or any(term.reads & roles.likelihood.variables for term in by_hand)
        ):
            return None
        trial = random_env(cells.env, list(factors.trial.parameters), PARENT_SIZES).parameters
        return cls(terms, by_hand, parents, companions, {parent: trial[parent] for parent in parents})

    @property
    def place(self) -> s.Place:
        return (self.by_hand or self.terms)[-1].place

    def needs(self, cells: Cells) -> list[Dependency]:
        inputs = frozenset[Variable]().union(*(reads(term.view.expr) for term in self.terms))
        return cells.resting_on(inputs - cells.variables, self.place)

    def trial_points(self) -> list[dict[Variable, Array]]:
        count = len(PARENT_SIZES) if self.parents else 1
        return [{parent: values[:, [at]] for parent, values in self.trial.items()} for at in range(count)]

    def cancelled(self, log_masses: list[float]) -> tuple[float, list[Term]] | None:
        """Given the log mass at each trial point, find companions that make it a constant, and give both."""
        beside = [term for term in self.companions if any(term.place == other.place for other in self.terms)]
        for companions in ([], beside, self.companions):
            env = self.terms[0].view.env.at(self.trial, len(log_masses))
            total = np.sum([log_masses, *(term.values(env).sum(axis=0) for term in companions)], axis=0)
            if np.isfinite(total).all() and np.ptp(total) < 1e-7 and is_smooth([t.view for t in companions]):
                return float(total[0]), companions
        return None


def is_smooth(views: list[View]) -> bool:
    """Tell whether an identity that holds at the trial points must hold everywhere."""
    return not any(calls_of(view.expr, STEPS | CORNERS) for view in views)
