"""The bridge sampling estimator of Meng and Wong (1996), cross-fitted, with quasi-Monte Carlo proposal draws.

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
from stancompare.evidence.proposal import fit_proposals
from stancompare.evidence.sobol import SobolNormals
from stancompare.evidence.target import Target

COPIES = 16
"""Independent shifts of the Sobol sequence for each half."""
FIRST_POINTS = 2**15
MOST_POINTS = 2**20
BLOCK = 2**17
"""The most numbers in one block of proposal draws."""
LEAST_SHARE = 0.01


@dataclass(frozen=True)
class Solution:
    log_integral: float
    proposal_variance: float
    posterior_variance: float

    @property
    def mcse(self) -> float:
        return float(np.sqrt(self.proposal_variance + self.posterior_variance))


class Bridge:
    """The log ratios of density to proposal on both sides, to which more proposal draws can be added."""

    def __init__(self, draws: Array, target: Target, rng: np.random.Generator) -> None:
        chains, length, dimension = draws.shape
        halves = [half.reshape(-1, dimension) for half in (draws[:, : length // 2], draws[:, -(length // 2) :])]
        folds = [(half, *target.value_and_gradient(half)) for half in halves]
        self.target = target
        self.proposals = fit_proposals(folds)
        self.streams = [SobolNormals(proposal.dimension, COPIES, rng) for proposal in self.proposals]
        scored = [
            values - q.log_density(half) for q, (half, values, _) in zip(self.proposals, folds[::-1], strict=True)
        ]
        self.at_posterior = np.reshape(scored, (2, chains, -1))
        self.at_proposal = np.empty((2, COPIES, 0))
        self.extend(FIRST_POINTS)

    @property
    def points(self) -> int:
        return self.at_proposal.size

    def extend(self, points: int) -> None:
        """Add proposal draws. Sobol points are balanced when their total is a power of 2."""
        count = points // (2 * COPIES)
        rows = min(count, 2 ** int(np.log2(max(1, BLOCK / COPIES / self.proposals[0].dimension))))
        ratios = np.empty((2, COPIES, count))
        for proposal, stream, out in zip(self.proposals, self.streams, ratios, strict=True):
            for first in range(0, count, rows):
                drawn, log_q = proposal.draw(stream.next(rows).reshape(COPIES * rows, -1))
                out[:, first : first + rows] = (self.target.log_density(drawn) - log_q).reshape(COPIES, rows)
        self.at_proposal = np.concatenate([self.at_proposal, ratios], axis=2)

    def solve(self) -> Solution:
        return solve(self.at_posterior, self.at_proposal, 0.05)


def solve(at_posterior: Array, at_proposal: Array, share: float) -> Solution:
    """From log p - log q at posterior draws (half, chain, draw) and at proposal draws (half, copy, point)."""
    centre = float(np.median(at_posterior))
    offset = special.logit(share) - centre

    def terms(log_z: float) -> tuple[Array, Array]:
        left = special.expit(at_proposal + (offset - log_z)) / share
        return left, special.expit((log_z - offset) - at_posterior) / (1 - share)

    def gap(log_z: float) -> float:
        left, right = terms(log_z)
        return float(left.mean() - right.mean())

    width = 0.5
    while gap(-width) < 0 or gap(width) > 0:
        width *= 4
        if width > 1e4:
            return Solution(np.nan, np.inf, np.inf)
    log_z = optimize.brentq(gap, -width, width, xtol=1e-10)
    left, right = terms(log_z)
    slope = np.mean(left * (1 - share * left)) + np.mean(right * (1 - (1 - share) * right))
    proposal_variance = left.mean(axis=2).var(axis=1, ddof=1).mean() / (2 * left.shape[1])
    # Each half's error depends on the other half through the proposal, so take them as perfectly correlated.
    halves = np.sqrt(right.var(axis=(1, 2)) / np.fmin(ess(right), right[0].size))
    return Solution(centre + log_z, proposal_variance / slope**2, (halves.mean() / slope) ** 2)
