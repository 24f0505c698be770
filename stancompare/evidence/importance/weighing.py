"""Estimate an integral as the mean weight of a proposal's draws, and check that the weights can be believed.

This is the bridge sampling estimate too: with the weighted draws as the posterior's sample, the mean weight solves
the equation of Meng and Wong. Mass that may have been missed enters the error at its full size.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence import thresholds
from stancompare.evidence.hints import Elimination, Hints
from stancompare.evidence.importance.adaptation import FEW_COORDINATES, Pool, adapt, draw_pool, mended, metric
from stancompare.evidence.importance.conditional import GivenHubs, nearest_rows
from stancompare.evidence.importance.mixture import Mixture, resampled
from stancompare.evidence.importance.moves import moved
from stancompare.evidence.importance.shape import Shape
from stancompare.evidence.integral import Problem
from stancompare.evidence.modes import Modes
from stancompare.evidence.ratio import tail_shape
from stancompare.evidence.sobol import SobolNormals, widening
from stancompare.evidence.work import CHEAP, work_of
from stancompare.findings import Code

COPIES = 32
"""With so many copies of the Sobol sequence, their spread is known to an eighth."""
SKEWED = 1.15
"""Unless the posterior is nearly normal, the copies' means are skewed, and their spread falls short by this factor."""
LEAN, AMPLE = 0.25, 4.0
"""The efforts for one of many integrals whose draws are not kept, and for one that stands in for chains."""
MOST_NUMBERS, MOST_DRAWS, MOST_MENDS = 2**25, 2**19, 3
"""These bound the memory of the draws, and how often they are thrown away for a mended proposal."""


@dataclass(frozen=True)
class Weighed:
    log_value: float = np.nan
    """It is vouched for only if the result is `sound`."""
    mcse: float = np.nan
    problems: Sequence[Problem] = ()
    points: Array = field(default_factory=lambda: np.empty((0, 0)))
    values: Array = field(default_factory=lambda: np.empty(0))
    """The log density at each point."""
    weights: Array = field(default_factory=lambda: np.empty(0))
    effective: float = 0.0
    """The effective number of the weighted points."""
    pareto_k: float = np.inf
    modes: Modes = field(default_factory=Modes)
    hubs: Sequence[int] = ()
    """The coordinates that were scanned."""
    guided: bool = False
    """Whether draws from chains suggested where to look."""
    proposal: Mixture | None = None
    again: Elimination | None = None
    """The distribution that the hubs were drawn from, and an elimination that has learnt it."""

    @property
    def sound(self) -> bool:
        return not self.problems and self.effective > 0

    def effective_among(self, count: int) -> float:
        """Return the effective size of this many `draws`, in which each point comes as near its due as it can."""
        due = count * self.weights / self.weights.sum()
        return float(count**2 / np.sum(due**2 + due % 1 * (1 - due % 1)))

    def draws(self, chains: int, length: int, rng: np.random.Generator) -> Array:
        """Return equally weighted draws (chain, draw, k). A heavy point repeats in a row, as in a Markov chain."""
        return self.draws_and_values(chains, length, rng)[0]

    def draws_and_values(self, chains: int, length: int, rng: np.random.Generator) -> tuple[Array, Array]:
        rows, labels = resampled(self.weights, chains * length, rng), self.modes.labels
        points = labels.shuffle(self.points[rows], rng) if labels else self.points[rows]
        return points.reshape(chains, length, -1), self.values[rows].reshape(chains, length)


def fewest_draws(hubs: int) -> int:
    """A scanned proposal needs about so many draws: each hub must be scanned, and each pair makes it less efficient."""
    return 4096 + 192 * hubs + 8 * min(hubs, 32) ** 2


def work_of_draw(given: GivenHubs, hints: Hints) -> float:
    """Newton's method takes about four steps to the conditional mode, each with a Hessian and two trials."""
    newton = 4 * (given.gradients + 2) if len(given.rest) else 1
    return work_of(newton + 2 * given.pairs, hints.cost, given.factoring + len(given.hubs) ** 2 / 2)


def weighed_from(
    shape: Shape, hints: Hints, rng: np.random.Generator, target_mcse: float, limit: float, effort: float
) -> Weighed:
    """Fit a proposal to the shape, and draw from it until the target error is reached or `limit` work is spent."""
    if shape.unseen > thresholds.LARGEST_DOUBT:
        of_scan = "The posterior has more peaks, or a longer tail, than a scan of the prior can follow."
        message = of_scan if shape.scanned else "Ever more starts keep finding new modes, so not all can be counted."
        return Weighed(problems=[Problem(Code.UNCOVERED_MODE, message)], modes=shape.modes)
    given, lean, each = shape.given, min(effort, 1), work_of_draw(shape.given, hints)
    cheap, least_effective = np.clip(CHEAP / each, 2048, 8192), thresholds.LEAST_EFFECTIVE * lean
    by_weights = min(len(given.hubs), 64 if shape.scanned else FEW_COORDINATES)  # more are fitted to gradients
    pilot = _power_of_2(max(lean * cheap / 4, 16 * len(shape.cover.parts), 64 * by_weights), 256, 8192)
    proposal, plain = adapt(shape, hints, pilot, rng, max(3, int(limit / 2 / each / pilot)))
    most = _power_of_2(min(limit / each, MOST_NUMBERS / given.dimension, MOST_DRAWS * lean**2), 8192, MOST_DRAWS)
    size = first = _power_of_2(effort * cheap, 512, most)
    for mends in range(MOST_MENDS + 1):
        for pool in _doubling_pools(given, proposal, min(size, 4 * first), rng):
            result, size = _estimate(pool, shape, nearly_normal=plain and not shape.scanned), pool.log_weights.size
            short = max(least_effective / max(result.effective, 1), (result.mcse / target_mcse) ** 2)
            hints.progress(f"weighing draws from the proposal {min(max(size / most, 1 / short), 0.99):.0%}")
            spent = size >= most or not size * least_effective / max(result.effective, 1) < 2 * most
            # Where a few draws have found a place that the proposal neglects, more of the same would be slow to help.
            may_mend = not _light_tailed(result) and mends < MOST_MENDS and len(given.hubs) <= FEW_COORDINATES
            if spent or (size >= 2 * first if may_mend else short <= 1 and _light_tailed(result)):
                break
        if not (may_mend and result.effective):
            break
        proposal, plain = mended(proposal, pool, given), False
    if not all([result.effective >= least_effective, _light_tailed(result), result.mcse <= thresholds.LARGEST_MCSE]):
        message = f"The weights of {size:,} draws from a proposal are uneven: {result.effective:,.0f} are effective."
        return replace(result, problems=[Problem(Code.POOR_OVERLAP, message)])
    in_holes = 0 if shape.scanned or plain else _share_in_holes(result, given, proposal, hints, rng)
    return _doubted(replace(result, proposal=proposal), shape.unseen + _unsettled_share(pool, given) + in_holes)


def _doubling_pools(given: GivenHubs, proposal: Mixture, size: int, rng: np.random.Generator) -> Iterator[Pool]:
    stream = SobolNormals(len(given.hubs) + 2, COPIES, rng)
    pool = draw_pool(given, proposal, stream.next(size // COPIES), rng)
    while True:
        yield pool
        pool = pool.joined(draw_pool(given, proposal, stream.next(pool.log_weights.shape[1]), rng))


def _doubted(result: Weighed, doubt: float) -> Weighed:
    """Add a share of the mass that may have been missed to the error."""
    message = f"Roughly {doubt / (1 + doubt):.0%} of the posterior lies where the proposal cannot follow it."
    problems = [] if doubt <= thresholds.LARGEST_DOUBT else [Problem(Code.UNEXPLORED_TAIL, message)]
    return replace(result, mcse=float(np.hypot(result.mcse, doubt)), problems=problems)


def _power_of_2(wanted: float, least: int, most: int) -> int:
    return int(2 ** np.floor(np.log2(np.clip(wanted, least, most))))


def _estimate(pool: Pool, shape: Shape, *, nearly_normal: bool) -> Weighed:
    weights = pool.weights
    if not weights.any():
        return Weighed(modes=shape.modes)
    means, k = weights.reshape(COPIES, -1).mean(axis=1), tail_shape(weights)
    error = means.std(ddof=1) / means.mean() / np.sqrt(COPIES) * widening(COPIES - 1)
    # Past k = 1/2 the variance says too little, and about one more of the largest weights is still to come.
    # In a posterior that is not nearly normal, such a tail also hints at mass that no draw has reached.
    error *= 1 if nearly_normal else SKEWED + 2 * np.clip(k - 0.5, 0, 0.4)
    error = np.hypot(error, (k > 0.5) / weights.sum())
    log_value = pool.log_weights.max() + np.log(means.mean()) + shape.modes.log_copies
    hubs = shape.given.hubs.tolist() if shape.scanned else []
    points, values = np.concatenate(pool.points), pool.values.ravel()
    return Weighed(float(log_value), float(error), (), points, values, weights, pool.effective, k, shape.modes, hubs)


def _light_tailed(result: Weighed) -> bool:
    """Weights that barely differ can have any shape of tail and still be harmless."""
    fewest = thresholds.FEWEST_TERMS if result.pareto_k <= thresholds.MOST_K else thresholds.FEWEST_HEAVY_TERMS
    return bool(result.weights.sum() > fewest)


def _unsettled_share(pool: Pool, given: GivenHubs) -> float:
    """Give each draw that could not be weighed the weight of the nearest that could, and return their share."""
    settled, hubs, weights = pool.settled.ravel(), np.concatenate(pool.points)[:, given.hubs], pool.weights
    if settled.all() or not settled.any():
        return float(not settled.any())
    ranks = hubs.argsort(axis=0).argsort(axis=0).astype(float)
    some, others = np.flatnonzero(~settled)[:256], np.flatnonzero(settled)[:16384]
    return float(weights[others[nearest_rows(ranks[some], ranks[others])]].mean() * np.sum(~settled) / weights.sum())


def _share_in_holes(
    result: Weighed, given: GivenHubs, proposal: Mixture, hints: Hints, rng: np.random.Generator
) -> float:
    """Let short chains wander from the draws, and return their share of time where the proposal seldom goes."""
    starts = result.points[resampled(result.weights, 128, rng)]
    visited = moved(given.target, starts, metric(result.points, proposal), 8, hints, rng)
    log_value = result.log_value - result.modes.log_copies
    log_weights = visited.values - proposal.log_density(visited.draws) - log_value
    # A region of share s and weight w expects s n / w of the n draws. The chains can see an s of about 1 in 1000.
    return float(np.mean(log_weights > np.log(len(result.weights) / 50)))
