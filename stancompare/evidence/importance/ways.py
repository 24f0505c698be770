"""Try the ways to find a posterior's shape, in the order that its hints suggest, and weigh the first that is found."""

import contextlib
from dataclasses import dataclass, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.hints import Hints
from stancompare.evidence.importance.adaptation import FEW_COORDINATES
from stancompare.evidence.importance.shape import Shape, along_hubs, around_modes, with_hubs
from stancompare.evidence.importance.weighing import Weighed, fewest_draws, weighed_from, work_of_draw
from stancompare.evidence.integral import Problem
from stancompare.evidence.target import Target
from stancompare.evidence.thresholds import LARGEST_MCSE
from stancompare.evidence.work import DEAR, OF_CHAINS, work_of
from stancompare.findings import Code

HOPELESS, MANY_GRADIENTS = 3e10, 16
"""Chains can miss a rough hub's peaks, so it is scanned unless the work and a Hessian's gradients are so much."""
MOST_COORDINATES, MOST_SCANNED = 1000, 5000
"""Without hubs, a larger posterior is left to the chains. With them, the Hessian's pattern is a dense matrix."""


def weigh(
    target: Target,
    hints: Hints,
    rng: np.random.Generator,
    target_mcse: float,
    draws: Array | None = None,
    effort: float = 1.0,
    limit: float | None = None,
) -> Weighed:
    """Integrate the target. `hints` must hold `starts` or `prior`.

    `draws` (chain, draw, k) are from chains that may have gone astray, and only suggest where to look. `effort` scales
    the draws that the target does not need. Give a `limit` on the work if chains could do the job instead.
    """
    if draws is not None:
        some = rng.permutation(np.concatenate(draws))[:256]
        hints = replace(hints, starts=some[:16])
        if hints.prior is None and not hints.rough:
            hints = replace(hints, prior=some + 3 * (some - np.median(some, axis=0)))
    if limit is None or hints.rough:
        limit = max(limit or 0, DEAR * min(effort, 1), work_of(OF_CHAINS, hints.cost))
    ways = _Ways(target, hints, rng, min(target_mcse, LARGEST_MCSE), draws, effort, limit)
    for way in (ways.eliminated, ways.scanned, ways.searched):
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
    limit: float

    def eliminated(self) -> Weighed | None:
        hints, way, limit = self.hints, self.hints.elimination, self.limit
        # With many hubs and no scale in the likelihood, as for item responses, it is slow even on small data.
        if not hints.noise and len(hints.hubs) > FEW_COORDINATES:
            limit = min(limit, work_of(OF_CHAINS, hints.cost))
        result = None if way is None else way.weigh(self.target, hints, self.rng, self.target_mcse, limit, self.effort)
        return result if result is None or result.sound else self.scanned() or result

    def scanned(self) -> Weighed | None:
        hints = self.hints
        may_scan = hints.can_scan or (self.draws is not None and hints.has_few_hubs)
        if not may_scan or hints.dimension > MOST_SCANNED or (given := with_hubs(self.target, hints, self.rng)) is None:
            return None
        work = fewest_draws(len(hints.hubs)) * work_of_draw(given, hints)
        if work > self.limit and (not hints.rough or (work > HOPELESS and given.gradients >= MANY_GRADIENTS)):
            return None
        result = self._weighed(along_hubs(given, hints, self.rng))
        partial = [] if hints.can_scan else [Problem(Code.POOR_OVERLAP, "The scan may have missed other modes.")]
        return result and replace(result, problems=[*result.problems, *partial])

    def searched(self) -> Weighed | None:
        hints = self.hints
        # Modes say nothing of a funnel's neck, or of a slab beside a spike. Labels alone can keep a scan from starting.
        if hints.funnels or (hints.rough and not hints.has_few_hubs) or hints.dimension > MOST_COORDINATES:
            return None
        return self._weighed(around_modes(self.target, hints, self.rng, self.draws))

    def _weighed(self, shape: Shape | None) -> Weighed | None:
        return weighed_from(shape, self.hints, self.rng, self.target_mcse, self.limit, self.effort) if shape else None
