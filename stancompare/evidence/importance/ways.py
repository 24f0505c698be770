"""Try the ways to find a posterior's shape, in the order that its hints suggest, and weigh the first that is found."""

import contextlib
from dataclasses import dataclass, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.hints import FEW_HUBS, Hints
from stancompare.evidence.importance.shape import Shape, along_hubs, around_modes, with_hubs
from stancompare.evidence.importance.variances import WithVariances
from stancompare.evidence.importance.weighing import Weighed, weighed_from, work_of_draw
from stancompare.evidence.integral import LARGEST_MCSE, Problem
from stancompare.evidence.target import Target
from stancompare.findings import Code

DEAR, HOPELESS = 2e9, 3e10
"""Work beyond which chains are tried first, and work that is never spent."""
MOST_COORDINATES = 1000
"""Without hubs, a larger posterior is left to the chains."""


def weigh(
    target: Target,
    hints: Hints,
    rng: np.random.Generator,
    target_mcse: float,
    draws: Array | None = None,
    effort: float = 1.0,
) -> Weighed:
    """Integrate the target. `hints` must hold `starts` or `prior`.

    `draws` (chain, draw, k) are from chains that may have gone astray. They only suggest where to look, and since
    nothing else is then left to try, more work is allowed. `effort` scales the draws that the target does not need.
    """
    if draws is not None:
        some = rng.permutation(np.concatenate(draws))[:256]
        hints = replace(hints, starts=some[:16])
        if hints.prior is None and not hints.rough:
            hints = replace(hints, prior=some + 3 * (some - np.median(some, axis=0)))
    ways = _Ways(target, hints, rng, min(target_mcse, LARGEST_MCSE), draws, effort)
    scans = [ways.with_variances, ways.scanned]
    if hints.heavy is not None and len(hints.heavy.columns) > FEW_HUBS:
        scans.reverse()  # many more hubs are hard to fit, and draws that leap far out then serve better
    for way in (ways.eliminated, *scans, ways.searched):
        # Far from the mass, values overflow and matrices turn singular. The weights' checks judge what comes of it.
        with np.errstate(all="ignore"), contextlib.suppress(np.linalg.LinAlgError):
            if result := way():
                return replace(result, guided=draws is not None)
    return Weighed(problems=[Problem(Code.POOR_OVERLAP, "No proposal could be fitted to the posterior's shape.")])


@dataclass(frozen=True)
class _Ways:
    """Each way gives None where it does not apply, or finds no shape."""

    target: Target
    hints: Hints
    rng: np.random.Generator
    target_mcse: float
    draws: Array | None
    effort: float

    def eliminated(self) -> Weighed | None:
        way = self.hints.elimination
        return None if way is None else way.weigh(self.target, self.hints, self.rng, self.target_mcse, self.effort)

    def scanned(self) -> Weighed | None:
        hints = self.hints
        may_scan = hints.can_scan or (self.draws is not None and hints.has_few_hubs)
        if not may_scan or (given := with_hubs(self.target, hints, self.rng)) is None:
            return None
        # With a narrow layout a draw costs less than one of a chain, however many observations there are.
        if given.gradients >= 16 and 8000 * work_of_draw(given, hints) >= self._limit:
            return None
        result = self._weighed(along_hubs(given, hints, self.rng))
        partial = [] if hints.can_scan else [Problem(Code.POOR_OVERLAP, "The scan may have missed other modes.")]
        return result and replace(result, problems=[*result.problems, *partial])

    def with_variances(self) -> Weighed | None:
        hints = self.hints
        if hints.heavy is None or hints.rough or not hints.funnels:
            return None
        wider = WithVariances(self.target, hints.heavy)
        result = replace(self, target=wider, hints=wider.extended(hints, self.rng)).scanned()
        if result is None or not len(result.points):
            return result
        values = result.values - wider.of_variances(result.points)
        return replace(result, points=wider.without(result.points), values=values, hubs=hints.hubs)

    def searched(self) -> Weighed | None:
        hints = self.hints
        # Modes say nothing of a funnel's neck, or of a slab beside a spike. Labels alone can keep a scan from starting.
        if hints.funnels or (hints.rough and not hints.has_few_hubs) or hints.dimension > MOST_COORDINATES:
            return None
        return self._weighed(around_modes(self.target, hints, self.rng, self.draws))

    @property
    def _limit(self) -> float:
        return DEAR if self.draws is None else HOPELESS

    def _weighed(self, shape: Shape | None) -> Weighed | None:
        if shape is None:
            return None
        return weighed_from(shape, self.hints, self.rng, self.target_mcse, self._limit, self.effort)
