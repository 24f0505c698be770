"""Record a program's prior: its factors, and the pieces of its total mass."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.prior.quadrature import Quadrature
from stancompare.findings import Code
from stancompare.language.syntax import Place
from stancompare.symbolic.evaluate import Applied
from stancompare.symbolic.graph import Variable
from stancompare.symbolic.ordering import Dependency
from stancompare.symbolic.transforms import Step
from stancompare.symbolic.views import Environment


@dataclass(frozen=True, eq=False)
class MassPart:
    """This is one part of the prior's log mass, with the reason for it."""

    code: Code
    log_mass: float
    reason: str
    place: Place
    instead: str | None = None
    alone: Variable | None = None
    """It holds only if no unknown term is this variable's prior."""


class FactorKind(Enum):
    """The kind of a factor decides how it is drawn from."""

    DENSITY = auto()  # one of Stan's distributions
    FLAT = auto()  # uniform between bounds, or over a constrained type
    REMAINDER = auto()  # kernels that were integrated numerically
    IMPROPER = auto()
    PART = auto()  # cells that are drawn within another factor's vector
    JOINT = auto()  # several cells that are drawn together, by `sampler`
    UNDRAWABLE = auto()  # proper, but with no known way to draw from it


@dataclass(frozen=True, eq=False)
class Factor:
    """A factor is the normalised distribution of some cells, given those before them."""

    kind: FactorKind
    variable: Variable
    ids: Array
    """One row for each draw from it: (rows, cells)."""
    applied: Applied | None = None
    steps: tuple[Step, ...] = ()
    integral: Quadrature | None = None
    place: Place | None = None
    sampler: "Sampler | None" = None
    parents: frozenset[Variable] = frozenset()
    """The parameters that `sampler` reads."""


Sampler = Callable[[Environment, np.random.Generator], Array]
"""Given the draws so far, a sampler draws a factor's cells: (cells, draws)."""


@dataclass(frozen=True, eq=False)
class Improper:
    """These cells have a prior of infinite mass."""

    variable: Variable
    ids: Array
    code: Code
    place: Place
    shape: str | None = None
    """Equal for two improper priors exactly when one is a multiple of the other. None if it cannot be shared."""
    log_height: float = 0.0
    """At a fixed point. Taking it out makes priors of the same shape equal."""


@dataclass
class Prior:
    """This collects the factors and the mass of the prior as the audit works them out."""

    pieces: list[MassPart] = field(default_factory=list)
    factors: list[Factor] = field(default_factory=list)
    improper: list[Improper] = field(default_factory=list)
    needs: list[Dependency] = field(default_factory=list)

    def above(self, env: Environment, *groups: frozenset[Variable]) -> frozenset[Variable]:
        """Return these variables and all that their priors and bounds rest on, which a further term could confine."""
        parents: dict[Variable, set[Variable]] = {}
        for need in self.needs:
            for variable, _ in env.variable_of(need.ids):
                parents.setdefault(variable, set()).update(need.variables)
        ancestors = set[Variable]().union(*groups)
        pending = list(ancestors)
        while pending:
            reached = parents.get(pending.pop(), set()) - ancestors
            ancestors |= reached
            pending += reached
        return frozenset(ancestors)
