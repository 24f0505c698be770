"""What every rule for integrating parameters out of the prior takes, and what it gives back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubted
from stancompare.audit.prior.kernels import Kernel
from stancompare.audit.prior.record import Factor, FactorKind, Improper, MassPart, Prior, Sampler
from stancompare.audit.roles import StatedPrior, TermRoles
from stancompare.language.syntax import Place
from stancompare.symbolic.dependence import varying
from stancompare.symbolic.graph import Variable
from stancompare.symbolic.ordering import Dependency
from stancompare.symbolic.terms import Term
from stancompare.symbolic.views import Environment, View


@dataclass(frozen=True, eq=False)
class Cells:
    """These are the cells of some whole parameters, or only some cells of one."""

    env: Environment
    variables: frozenset[Variable]
    only: Array | None = None

    @property
    def variable(self) -> Variable:
        (variable,) = self.variables
        return variable

    @property
    def positions(self) -> Array:
        return self.ids - self.env.offsets[self.variable]

    def limits(self) -> list[View]:
        """Return the declared bounds of the cells of one parameter."""
        declared = self.variable.declared
        return [self.env.cells(self.variable, self.positions, end) for end in (declared.lower, declared.upper) if end]

    def have_moving_bounds(self) -> Array:
        return np.any([np.zeros(len(self.ids), bool), *map(varying, self.limits())], axis=0)

    @property
    def in_order(self) -> list[Variable]:
        return sorted(self.variables, key=self.env.offsets.__getitem__)

    @property
    def ids(self) -> Array:
        if self.only is not None:
            return self.only
        return np.concatenate([self.env.offsets[v] + np.arange(self.env.size(v)) for v in self.in_order])

    def joint_factors(self, sampler: Sampler | None, parents: frozenset[Variable], place: Place) -> list[Factor]:
        """Return the factors of a prior that covers all these cells at once."""
        first, *others = self.in_order
        kind = FactorKind.JOINT if sampler else FactorKind.UNDRAWABLE
        return [Factor(kind, first, self.ids[None], place=place, sampler=sampler, parents=parents)] + [
            Factor(FactorKind.PART, other, Cells(self.env, frozenset([other])).ids[:, None], place=place)
            for other in others
        ]

    def resting_on(self, parents: frozenset[Variable], place: Place) -> list[Dependency]:
        return [Dependency(self.ids, View(self.env, parent, len(self.ids)), place) for parent in parents]


@dataclass(frozen=True)
class Factors:
    """These are the terms of the prior that no rule has integrated yet, with what is known of the program."""

    roles: TermRoles
    trial: Environment
    named_outcome: bool
    stated: list[StatedPrior]
    by_hand: list[Term]
    needs: list[Dependency] = field(default_factory=list)
    used: frozenset[Variable] = frozenset()
    """The variables that the likelihood rests on. `with_needs` sets this together with `needs`."""
    kernels: list[Kernel] = field(default_factory=list)
    """For the rules on single cells, the hand-written terms and what other cells have left behind."""
    cut_by_parent: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    """The cells whose cut is one of those kernels."""
    log_constants: dict[int, float] = field(default_factory=dict)
    """For each cell whose kernels cancel, what they add up to."""

    def is_unused(self, variable: Variable) -> bool:
        """Tell whether the likelihood does not rest on a parameter, which may then stand for an observation."""
        return variable not in self.used

    def with_needs(self, needs: list[Dependency]) -> "Factors":
        terms = [*(share.term for share in self.roles.likelihood.shares), *self.roles.unknown]
        return replace(self, needs=needs, used=Prior(needs=needs).above(self.trial, *(term.reads for term in terms)))

    def after(self, cells: Cells, result: "Eliminated") -> "Factors":
        """Return the factors that are left once some whole parameters are integrated out."""
        return replace(
            self,
            stated=[density for density in self.stated if density.path.variable not in cells.variables],
            by_hand=[term for term in self.by_hand if term not in result.used],
        ).with_needs([need for need in self.needs if not np.isin(need.ids, cells.ids).all()] + result.needs)

    def stated_on(self, cells: Cells) -> list[StatedPrior]:
        return [density for density in self.stated if density.path.variable in cells.variables]


@dataclass(frozen=True)
class Eliminated:
    """This is the result of integrating some cells out of the prior."""

    parts: list[MassPart] = field(default_factory=list)
    factors: list[Factor] = field(default_factory=list)
    remainder: list[Term] = field(default_factory=list)
    """The part of the log mass that is a function of other parameters."""
    needs: list[Dependency] = field(default_factory=list)
    improper: list[Improper] = field(default_factory=list)
    used: list[Term] = field(default_factory=list)
    """The hand-written terms that are now accounted for."""
    doubts: list[Doubted] = field(default_factory=list)
    """If there are any, nothing was integrated out, and the rule is to be tried again without their terms."""

    def add_improper(self, improper: Improper) -> None:
        self.improper.append(improper)
        self.factors.append(Factor(FactorKind.IMPROPER, improper.variable, improper.ids[:, None]))


Rule = Callable[[Cells, Factors], Eliminated | None]
"""A rule gives None where it does not apply, and raises a doubt where it shows that no rule can."""


def connected(links: Iterable[frozenset[Variable]]) -> list[frozenset[Variable]]:
    """Merge the sets that overlap."""
    groups: list[frozenset[Variable]] = []
    for link in links:
        groups = [group for group in groups if not group & link] + [link.union(*(g for g in groups if g & link))]
    return groups
