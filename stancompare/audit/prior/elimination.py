"""What every rule for integrating parameters out of the prior takes, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.prior.record import Factor, FactorKind, Improper, MassPart, Sampler
from stancompare.audit.roles import StatedPrior, TermRoles
from stancompare.language.syntax import Place
from stancompare.symbolic.graph import Variable
from stancompare.symbolic.ordering import Dependency
from stancompare.symbolic.terms import Term
from stancompare.symbolic.views import Environment, View


@dataclass(frozen=True)
class Cells:
    """These are the cells of some whole parameters."""

    env: Environment
    variables: frozenset[Variable]

    @property
    def in_order(self) -> list[Variable]:
        return sorted(self.variables, key=self.env.offsets.__getitem__)

    @property
    def ids(self) -> Array:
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


Rule = Callable[[Cells, Factors], Eliminated | None]
"""A rule gives None where it does not apply, and raises a doubt where it shows that no rule can."""
