"""This is the bridge sampling estimator of Meng and Wong (1996), cross-fitted, with quasi-Monte Carlo proposal draws.

With p the unnormalised density, q a proposal and w = p / (Z q), the integral Z solves

    mean over proposal draws of  w / (s w + 1 - s)  =  mean over posterior draws of  1 / (s w + 1 - s)

for any share s in (0, 1). The left side falls in Z and the right side rises, so the root is unique. The best s
is the posterior draws' share of the effective sample size. The error is by the delta method.

Each half of every chain scores the proposal that was fitted to the other half.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from stancompare.arrays import Array
from stancompare.evidence.convergence import ess
from stancompare.evidence.proposal import Fold, Proposal, choose_proposal
from stancompare.evidence.sobol import SobolNormals, widening
from stancompare.evidence.target import Target
from stancompare.evidence.work import SMALL, work_of

COPIES = 16
"""Independent shifts of the Sobol sequence for each half."""
BLOCK = 2**16
"""The most numbers in one block of proposal draws."""
FEWEST_GRADIENTS = 400
"""The fewest draws of a half to which a proposal is fitted."""
SOBOL_WORTH = 6
"""About how many posterior draws one Sobol point is worth."""
NARROWING = 3
"""A neck is where the other coordinates' squared gradients are this many times their usual size."""


class ForeignDraws(Exception):
    """The density is zero or infinite at a draw."""


@dataclass(frozen=True)
class Solution:
    log_integral: float
    proposal_variance: float
    posterior_variance: float
    effective_terms: float
    """(sum of terms)^2 / sum of squared terms, on the side where a few terms weigh most."""

    @property
    def mcse(self) -> float:
        return float(np.sqrt(self.proposal_variance + self.posterior_variance))


class Bridge:
    """This holds log p - log q at posterior draws (chain, draw, k), and at a growing set of proposal draws.

    `cost` is as in `Hints`. On large data, fewer draws get a gradient, and the proposal draws start from fewer.
    """

    def __init__(self, draws: Array, target: Target, rng: np.random.Generator, cost: int = 100) -> None:
        chains, length, dimension = draws.shape
        halves = [half.reshape(-1, dimension) for half in (draws[:, : length // 2], draws[:, -(length // 2) :])]
        affordable = int(SMALL / 2 / work_of(1, cost))
        stride = max(1, len(halves[0]) // max(FEWEST_GRADIENTS, 20 * dimension, affordable // 8))
        first, second = (Fold(half[::stride], *target.value_and_gradient(half[::stride])) for half in halves)
        values = [first.values, second.values] if stride == 1 else list(map(target.log_density, halves))
        if not np.isfinite(values).all():
            raise ForeignDraws
        self.target, self.fold = target, first
        self.proposals = [chosen := choose_proposal(first, second), Proposal(second, chosen.form)]
        self.streams = [SobolNormals(dimension, COPIES, rng) for _ in self.proposals]
        crossed = zip(self.proposals, halves[::-1], values[::-1], strict=True)
        self.at_posterior = np.reshape([log_p - q.log_density(half) for q, half, log_p in crossed], (2, chains, -1))
        self.at_proposal = np.empty((2, COPIES, 0))
        self.extend(2 ** int(np.clip(np.log2(1 + affordable), 11, 15 if dimension <= 4 else 14)))

    @property
    def points(self) -> int:
        return self.at_proposal.size

    def extend(self, points: int) -> None:
        """Add proposal draws. Sobol points are balanced when their total is a power of 2."""
        count = points // (2 * COPIES)
        rows = min(count, 2 ** int(np.log2(max(16, BLOCK / COPIES / self.proposals[0].dimension))))
        ratios = np.empty((2, COPIES, count))
        for half, (proposal, stream) in enumerate(zip(self.proposals, self.streams, strict=True)):
            for first in range(0, count, rows):
                drawn, log_q = proposal.draw(stream.next(rows).reshape(COPIES * rows, -1))
                ratios[half, :, first : first + rows] = (self.target.log_density(drawn) - log_q).reshape(COPIES, rows)
        self.at_proposal = np.concatenate([self.at_proposal, ratios], axis=2)

    def solve(self) -> Solution:
        return solve(self.at_posterior, self.at_proposal, 1 / (1 + SOBOL_WORTH * self.points / self.at_posterior.size))

    def mismatch(self) -> float:
        """Return how many errors the estimate moves when it leans on the draws. True draws leave it in place."""
        leaning = solve(self.at_posterior, self.at_proposal, 0.5)
        return abs(leaning.log_integral - self.solve().log_integral) / leaning.mcse

    def blindness(self, log_integral: float) -> float:
        """Score from 0 to 1 how far the proposal fails in the posterior's tails: 1/4 if its worst weight is 100."""
        return float(special.expit(self.at_posterior.max() - log_integral - np.log(100)) ** 2)

    def neck(self) -> int | None:
        """Return the coordinate towards one of whose ends the posterior narrows like a funnel, if there is one."""
        if not (hubs := self.proposals[0].form.hubs):
            return None
        draws, along = self.fold.draws, self.fold.draws[:, hubs[0]]
        steepness = np.sum(np.delete(self.fold.gradients * draws.std(axis=0), hubs[0], axis=1) ** 2, axis=1)
        low, high = np.quantile(along, [0.02, 0.98])
        at_ends = max(np.median(steepness[along <= low]), np.median(steepness[along >= high]))
        return hubs[0] if at_ends > NARROWING * np.median(steepness) else None


def solve(at_posterior: Array, at_proposal: Array, share: float) -> Solution:
    """Solve for Z, given log p - log q at posterior (half, chain, draw) and proposal draws (half, copy, point)."""
    centre = float(np.median(at_posterior))
    offset = special.logit(share) - centre

    def terms(log_z: float) -> tuple[Array, Array]:
        left = special.expit(at_proposal + (offset - log_z)) / share
        return left, special.expit((log_z - offset) - at_posterior) / (1 - share)

    def gap(log_z: float) -> float:
        left, right = terms(log_z)
        return float(left.mean() - right.mean())

    width = 0.5
    while not gap(-width) > 0 > gap(width):
        width *= 4
        if width > 1e3:
            return Solution(np.nan, np.inf, np.inf, 0)
    log_z = optimize.brentq(gap, -width, width, xtol=1e-10)
    left, right = terms(log_z)
    slope = np.mean(left * (1 - share * left)) + np.mean(right * (1 - (1 - share) * right))
    copies = left.shape[1]
    proposal_variance = widening(2 * (copies - 1)) ** 2 * left.mean(axis=2).var(axis=1, ddof=1).mean() / (2 * copies)
    # Each half's error depends on the other half through the proposal, so take them as perfectly correlated.
    with np.errstate(invalid="ignore"):
        halves = np.sqrt(right.var(axis=(1, 2)) / np.fmin(ess(right), right[0].size))
    effective = min(side.sum() ** 2 / np.sum(side**2) for side in (left, right))
    return Solution(centre + log_z, proposal_variance / slope**2, (halves.mean() / slope) ** 2, float(effective))
