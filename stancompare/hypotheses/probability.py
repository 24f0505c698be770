"""Estimate the probability of a hypothesis under one distribution, or its density if the hypothesis has a point."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap

import numpy as np
from scipy.special import expit, log_expit, logit, logsumexp, softmax

from stancompare.arrays import Array
from stancompare.evidence.convergence import ess
from stancompare.evidence.importance import Weighed
from stancompare.evidence.target import Target
from stancompare.hypotheses.lines import Lines, Quantities, choose_lines, coordinates_read
from stancompare.hypotheses.region import Region, holds, scanned
from stancompare.request import Condition

FEWEST_COUNTED = 50
"""Counting needs this many effective draws on each side of the hypothesis."""
MOST_READ = 200
LARGEST_ERROR = 0.1
MOST_UNDEFINED = 1e-3
NO_ROOM = "it lies outside the values that the parameters can take, on their edge, or in the remotest tail"


class NoNumber(Exception):
    """There is no number. The message is a clause that says why."""


class _NotOneToOne(NoNumber):
    def __str__(self) -> str:
        return "no change of variables that is one to one was found for it"


@dataclass(frozen=True)
class Estimated:
    value: float
    error: float


@dataclass(frozen=True)
class Share:
    """This is the log probability of a hypothesis, or its log density."""

    log_share: Estimated
    log_odds: Estimated | None = None
    """This is None for a point, and where the probability of the negation is not known well enough."""


@dataclass(frozen=True)
class Distribution:
    """A distribution is a density on R^k with some of its draws, and the hypothesis's quantities at any point."""

    density: Target
    log_total: Estimated
    draws: Array
    """(n, k)"""
    quantities: Quantities
    rng: np.random.Generator
    integral: Callable[[Region, Array], Weighed]
    """This integrates a changed density, given some points at which that is not zero."""
    hubs: Sequence[int] = ()
    """`integral` scans these coordinates."""
    limit: float = math.inf
    """The quantities are accurate only while no coordinate exceeds this size."""

    @cached_property
    def read(self) -> Array:
        points = self.draws[self.rng.choice(len(self.draws), 100)]
        noise = 2 * self.draws.std(axis=0) * self.rng.normal(size=points.shape)
        return coordinates_read(self.quantities, points, points + noise)

    def can_meet(self, number: int, condition: Condition) -> bool:
        """Say whether any of many long walks from a draw meets the condition with this number."""
        directions = np.zeros((len(self.read) + 50, self.draws.shape[1]))
        mixed = self.rng.normal(size=(50, len(self.read)))
        directions[:, self.read] = np.vstack([np.eye(len(self.read)), mixed]) * self.draws[:, self.read].std(axis=0)
        values = self.quantities(np.concatenate(scanned(self.draws[:1], directions)))[:, number]
        return bool((values < condition.high).any() and (values > condition.low).any())

    def log_integral(self, conditions: Sequence[Condition]) -> Estimated:
        """Integrate over where the first quantities meet these conditions."""

        def quantities(points: Array) -> Array:
            return self.quantities(points)[:, : len(conditions)]

        if not 0 < len(self.read) <= MOST_READ:
            raise NoNumber(f"it depends on {len(self.read)} parameters, and must depend on 1 to {MOST_READ}")
        if not all(starmap(self.can_meet, enumerate(conditions))):
            raise NoNumber(NO_ROOM)
        scales, probes = self.draws[:, self.read].std(axis=0), self.draws[:: max(1, len(self.draws) // 256)]

        def merit(lines: dict[int, Lines]) -> float:
            """All maps give the same mean weight, so the mean of its root is highest where it is most even."""
            mapped = Region(self.density, quantities, conditions[: max(lines) + 1], lines, self.read, scales)
            return float(logsumexp((mapped.log_density(probes) - self.density.log_density(probes)) / 2))

        def straightness(lines: dict[int, Lines]) -> float:
            return -lines[max(lines)].bend(probes)

        def along(best: Callable[[dict[int, Lines]], float]) -> Estimated:
            lines = choose_lines(quantities, conditions, self.draws, self.read, best, self.hubs)
            return self._integral_over(Region(self.density, quantities, conditions, lines, self.read, scales))

        try:
            return along(merit)
        except _NotOneToOne:
            # Far from the draws a ratio such as b / sigma turns back along most lines, but never where it is linear.
            return along(straightness)

    def _integral_over(self, region: Region) -> Estimated:
        conditions, lines = region.conditions, region.lines
        if any(condition.is_point and number not in lines for number, condition in enumerate(conditions)):
            raise _NotOneToOne
        # An inequality without lines may cut off all the draws, so there are wider points too.
        some, centre = self.draws[:: max(1, len(self.draws) // 1000)], self.draws.mean(axis=0)
        starts = np.vstack([some, *([centre + 4 * (some - centre)] if len(lines) < len(conditions) else [])])
        if not len(starts := starts[np.isfinite(region.log_density(starts))]):
            raise NoNumber("no value of the parameters was found at which it holds")
        weighed = self.integral(region, starts)
        suspicion = ", and its density may be infinite" if conditions[0].is_point else ""
        if not weighed.sound:
            raise NoNumber(f"its integral did not settle{suspicion}")
        images, _ = region.mapped(weighed.draws(1, 1000, self.rng)[0])
        if np.mean(np.abs(images).max(axis=1) > self.limit) > 0.002:
            raise NoNumber(f"it reaches further into the tail than can be followed{suspicion}")
        if not region.is_one_to_one(images, self.draws):
            raise _NotOneToOne
        return Estimated(weighed.log_value - self.log_total.value, math.hypot(weighed.mcse, self.log_total.error))

    def ways_to_fail(self, conditions: Sequence[Condition]) -> list[list[Condition]]:
        """Split the negation into disjoint parts: each condition fails on one side, while the earlier ones hold."""
        return [
            [*conditions[:number], failed]
            for number, condition in enumerate(conditions)
            for failed in (
                replace(condition, low=-math.inf, high=condition.low),
                replace(condition, low=condition.high, high=math.inf),
            )
            if not failed.is_point and self.can_meet(number, failed)
        ]

    def log_negation(self, conditions: Sequence[Condition]) -> Estimated:
        parts = [self.log_integral(way) for way in self.ways_to_fail(conditions)]
        if not parts:
            raise NoNumber(NO_ROOM)
        values, errors = np.array([(part.value, part.error) for part in parts]).T
        return Estimated(float(logsumexp(values)), float(softmax(values) @ errors))


@np.errstate(all="ignore")
def share_of(
    conditions: Sequence[Condition], values: Array, distribution: Callable[[], Distribution], target_mcse: float
) -> Share:
    """Count the draws, whose quantities are `values` (chain, draw, conditions), or integrate if that is too rough."""
    bounds = np.array([(condition.low, condition.high) for condition in conditions]).T
    if (undefined := np.isnan(values).any(axis=2).mean()) > MOST_UNDEFINED:
        raise NoNumber(f"it cannot be evaluated at {undefined:.1%} of the draws")
    if np.mean((np.isfinite(values) & (values == bounds[:, None, None])).any(axis=(0, 3))) > MOST_UNDEFINED:
        raise NoNumber("its quantity equals a bound exactly in some draws, and so has no density")
    if conditions[0].is_point:
        return Share(distribution().log_integral(conditions))
    inside = holds(values, conditions).all(axis=2)
    share = float(inside.mean())
    size = float(
        np.fmin(ess(inside.astype(float)), inside.size) if 0 < share < 1 else np.nanmin(ess(values.transpose(2, 0, 1)))
    )
    counted = None
    if min(share, 1 - share) * size >= FEWEST_COUNTED:
        variance = share * (1 - share)
        counted = Estimated(float(logit(share)), 1 / math.sqrt(size * variance) + undefined / variance)
        if counted.error <= target_mcse:
            return _from_odds(counted)
    if share == 1 and not distribution().ways_to_fail(conditions):
        return Share(Estimated(0.0, 0.0))
    try:
        integrated = _log_odds(distribution(), conditions, is_likely=share > 0.5)
    except NoNumber:
        if counted:
            return _from_odds(counted)
        if share * size < 10 * FEWEST_COUNTED:
            raise
        # Too few draws fail for the odds, but the probability is near 1. Three failures could have gone unseen.
        return Share(Estimated(math.log(share), math.sqrt((1 - share + 3 / size) / size) + undefined))
    # Under the integral's probability, the share of draws inside has this error, even if none is seen.
    expected = float(expit(integrated.value))
    variance = expected * (1 - expected)
    if abs(share - expected) > 5 * math.sqrt((variance + 2 / size) / size + (variance * integrated.error) ** 2):
        raise NoNumber("its integral disagrees with the share of the draws at which it holds")
    return _from_odds(counted if counted and counted.error < integrated.error else integrated)


def _log_odds(distribution: Distribution, conditions: Sequence[Condition], *, is_likely: bool) -> Estimated:
    """Integrate over the less likely side, since one minus a probability near 1 is mostly error."""
    if is_likely:
        with suppress(NoNumber):
            against = _odds(distribution.log_negation(conditions))
            return Estimated(-against.value, against.error)
    return _odds(distribution.log_integral(conditions))


def _odds(log_share: Estimated) -> Estimated:
    rest = -math.expm1(min(log_share.value, 0))
    if log_share.error >= LARGEST_ERROR * rest:
        raise NoNumber("its Monte Carlo error is too large")
    return Estimated(log_share.value - math.log(rest), log_share.error / rest)


def _from_odds(log_odds: Estimated) -> Share:
    log_share = Estimated(float(log_expit(log_odds.value)), float(expit(-log_odds.value)) * log_odds.error)
    return Share(log_share, log_odds)
