"""What is known of a posterior's shape before its density is evaluated. A wrong hint costs time, and biases nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.labels import Program
from stancompare.evidence.target import Target

if TYPE_CHECKING:
    from stancompare.evidence.importance import Weighed

FEW_HUBS, MOST_HUBS, MOST_ROUGH = 8, 128, 32
"""Few hubs can be climbed and fitted jointly. Among more than the most, a product of their scans fits too badly."""


class Elimination(Protocol):
    """A way to integrate that knows the Hessian of a mixed model's effects."""

    def weigh(
        self, target: Target, hints: "Hints", rng: np.random.Generator, target_mcse: float, limit: float, effort: float
    ) -> "Weighed | None": ...


@dataclass(frozen=True)
class Hints:
    starts: Array | None = None
    """Points (n, k) near the mass."""
    summits: Sequence[Array] = ()
    """Modes that are already known, and must be covered."""
    prior: Array | None = None
    """Draws (n, k) from the prior, which show the range to search."""
    rough: Sequence[int] = ()
    """The coordinates that pass through a periodic, kinked or branching function, or that have a mixture prior or a
    very long tail."""
    funnels: Sequence[int] = ()
    """The coordinates that set the scale or the correlation of others."""
    noise: Sequence[int] = ()
    """The scales of the likelihood."""
    heavy: Sequence[int] | None = None
    """The coordinates that have t or Cauchy priors."""
    has_t_terms: bool = False
    """Whether other t or Cauchy densities link unbounded parameters to one another or to the data."""
    centred: Sequence[str] = ()
    """The names of the funnels that are written as the scale of a density."""
    tangled: bool = False
    """Whether the other coordinates may have several modes even given the hubs, as in a mixture or a factor model."""
    mirrors: Sequence[Callable[[Array], Array]] = ()
    """Maps of points (n, k) that may leave the density almost unchanged, such as swapping `mu1` with `mu2`."""
    unit_vectors: Sequence[slice] = ()
    ordered: Sequence[tuple[slice, bool]] = ()
    """The coordinates of each ordered vector, and whether it is positive too."""
    constrained: Sequence[int] = ()
    """The coordinates that Stan maps to a bounded range or to a constrained type."""
    is_surveyed: bool = False
    """Whether the `summits` come from a search of nearly the same density, so that no other modes need be sought."""
    program: Program | None = None
    """The density with its names, which allows a search for exchangeable labels."""
    hessian: Callable[[Array], Array] | None = None
    """Without it, the Hessian comes from differences of gradients."""
    elimination: Elimination | None = None
    cost: int = 100
    """The work of one evaluation, in observations. Budgets count work, so that a seed fixes the numbers."""
    progress: Callable[[str], None] = lambda _: None

    @property
    def dimension(self) -> int:
        return int(next(points for points in (self.starts, self.prior) if points is not None).shape[1])

    @property
    def first_points(self) -> Array:
        """Return two of the starts, the origin, and the middles of the starts and of the prior."""
        middles = [np.median(points, axis=0) for points in (self.starts, self.prior) if points is not None]
        return np.array([*([] if self.starts is None else self.starts[:2]), np.zeros(self.dimension), *middles])

    @property
    def hubs(self) -> list[int]:
        """Return the coordinates given which the others should be nearly normal. There are none if all are."""
        return list(dict.fromkeys([*self.rough, *self.funnels, *(self.noise if self.funnels else ())]))

    @property
    def has_few_hubs(self) -> bool:
        return 0 < len(self.hubs) <= MOST_HUBS and len(self.rough) <= MOST_ROUGH

    @property
    def can_scan(self) -> bool:
        """Say whether scanning the hubs shows the whole posterior. A scan of rough ones searches for modes too."""
        return self.has_few_hubs and not (self.tangled and self.funnels)
