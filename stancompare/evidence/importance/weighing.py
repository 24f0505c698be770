"""Estimate an integral as the mean weight of a proposal's draws, and check that the weights can be believed.

This is the bridge sampling estimate too: with the weighted draws as the posterior's sample, the mean weight solves
the equation of Meng and Wong. Mass that may have been missed enters the error at its full size.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.hints import FEW_HUBS, Hints
from stancompare.evidence.importance.adaptation import FEW_COORDINATES, Pool, adapt, draw_pool, mended, metric
from stancompare.evidence.importance.conditional import GivenHubs
from stancompare.evidence.importance.mixture import Mixture, resampled
from stancompare.evidence.importance.moves import moved
from stancompare.evidence.importance.neighbours import nearest_rows
from stancompare.evidence.importance.shape import Shape, along_hubs, around_modes, with_hubs
from stancompare.evidence.importance.variances import WithVariances
from stancompare.evidence.integral import LARGEST_DOUBT, LARGEST_MCSE, Problem
from stancompare.evidence.modes import Modes
from stancompare.evidence.ratio import MOST_K, tail_shape
from stancompare.evidence.sobol import SobolNormals, widening
from stancompare.evidence.target import Target
from stancompare.findings import Code

COPIES = 32
SKEWED = 1.15
"""Unless the posterior is nearly normal, the copies' means are skewed, and their spread falls short by this factor."""
LEAST_EFFECTIVE = 1200
LEAN, AMPLE = 0.25, 4.0
"""The efforts for one of many integrals whose draws are not kept, and for one that stands in for chains."""
CHEAP, DEAR, HOPELESS = 1e7, 2e9, 3e10
"""Work that is spent without need, work beyond which chains are tried first, and work that is never spent."""
MOST_NUMBERS = 2**25
MOST_MENDS = 3
MOST_COORDINATES = 1000
"""Without hubs, a larger posterior is left to the chains."""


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
    guided, limit = draws is not None, DEAR if draws is None else HOPELESS
    if draws is not None:
        some = rng.permutation(np.concatenate(draws))[:256]
        hints = replace(hints, starts=some[:16])
        if hints.prior is None and not hints.rough:
            hints = replace(hints, prior=some + 3 * (some - np.median(some, axis=0)))

    def from_shape(shape: Shape | None, hints: Hints) -> Weighed | None:
        return _weighed(shape, hints, rng, min(target_mcse, LARGEST_MCSE), limit, effort) if shape else None

    def scanned(target: Target = target, hints: Hints = hints) -> Weighed | None:
        given = with_hubs(target, hints, rng) if hints.can_scan or (guided and hints.has_few_hubs) else None
        # With a narrow layout a draw costs less than one of a chain, however many observations there are.
        affordable = given and (given.layout.gradients < 16 or 8000 * _work(given, hints) < limit)
        result = from_shape(along_hubs(given, hints, rng), hints) if given and affordable else None
        partial = [] if hints.can_scan else [Problem(Code.POOR_OVERLAP, "The scan may have missed other modes.")]
        return result and replace(result, problems=[*result.problems, *partial])

    def with_variances() -> Weighed | None:
        if hints.heavy is None or hints.rough or not hints.funnels:
            return None
        wider = WithVariances(target, hints.heavy)
        if (result := scanned(wider, wider.extended(hints, rng))) is None or not len(result.points):
            return result
        values = result.values - wider.of_variances(result.points)
        return replace(result, points=wider.without(result.points), values=values, hubs=hints.hubs)

    def searched() -> Weighed | None:
        # Modes say nothing of a funnel's neck, or of a slab beside a spike. Labels alone can keep a scan from starting.
        may_cover = not hints.funnels and (hints.has_few_hubs or not hints.rough)
        small = hints.dimension <= MOST_COORDINATES
        return from_shape(around_modes(target, hints, rng, draws), hints) if may_cover and small else None

    # Many more hubs are hard to fit, and draws that leap far out then serve better.
    many = hints.heavy is not None and len(hints.heavy.columns) > FEW_HUBS
    for attempt in (scanned, with_variances, searched) if many else (with_variances, scanned, searched):
        # Far from the mass, values overflow and matrices turn singular. The weights' checks judge what comes of it.
        with np.errstate(all="ignore"), contextlib.suppress(np.linalg.LinAlgError):
            if result := attempt():
                return replace(result, guided=guided)
    return Weighed(problems=[Problem(Code.POOR_OVERLAP, "No proposal could be fitted to the posterior's shape.")])


def _work(given: GivenHubs, hints: Hints) -> float:
    """Return the work of one draw, in observations."""
    border = len(given.rest) - given.layout.banded
    newton = 4 * (given.layout.gradients + 2) if len(given.rest) else 1
    return (hints.cost + 50) * (newton + 2 * given.pairs) + border**2 * len(given.rest) / 10 + len(given.hubs) ** 2 / 20


def _weighed(
    shape: Shape, hints: Hints, rng: np.random.Generator, target_mcse: float, limit: float, effort: float
) -> Weighed:
    given, hubs, lean = shape.given, len(shape.given.hubs), min(effort, 1)
    if shape.unseen > LARGEST_DOUBT:
        if shape.scanned:
            message = "The posterior has more peaks, or a longer tail, than a scan of the prior can follow."
        else:
            message = "Ever more starts keep finding new modes, so not all of them can be counted."
        return Weighed(problems=[Problem(Code.UNCOVERED_MODE, message)], modes=shape.modes)
    cheap, least_effective = np.clip(CHEAP / _work(given, hints), 2048, 8192), LEAST_EFFECTIVE * lean
    by_weights = min(hubs, 64 if shape.scanned else FEW_COORDINATES)  # more coordinates are fitted to gradients
    pilot = _power_of_2(max(lean * cheap / 4, 16 * len(shape.cover.parts), 64 * by_weights), 256, 8192)
    proposal, plain = adapt(shape, hints, pilot, rng)
    most = _power_of_2(min(limit / _work(given, hints), MOST_NUMBERS / given.dimension, 2**19 * lean**2), 8192, 2**19)
    stream, first, mends = SobolNormals(hubs + 2, COPIES, rng), _power_of_2(effort * cheap, 512, most), 0
    pool = draw_pool(given, proposal, stream.next(first // COPIES), rng)
    while True:
        hints.progress("weighing draws from the proposal")
        result, size = _estimate(pool, shape, nearly_normal=plain and not shape.scanned), pool.log_weights.size
        short = max(least_effective / max(result.effective, 1), (result.mcse / target_mcse) ** 2)
        hopeless = not size * least_effective / max(result.effective, 1) < 2 * most
        if short <= 1 and _light_tailed(result):
            break
        # Where a few draws have found a place that the proposal neglects, more of the same would be slow to help.
        spoilt = not _light_tailed(result) and (hopeless or size >= min(most, 2 * first))
        if spoilt and mends < MOST_MENDS and (better := mended(proposal, pool, given)):
            proposal, plain, mends, stream = better, False, mends + 1, SobolNormals(hubs + 2, COPIES, rng)
            pool = draw_pool(given, proposal, stream.next(min(size, 4 * first) // COPIES), rng)
        elif size >= most or hopeless:
            break
        else:
            pool = pool.joined(draw_pool(given, proposal, stream.next(size // COPIES), rng))
    if result.effective < least_effective or not _light_tailed(result) or not result.mcse <= LARGEST_MCSE:
        message = (
            f"The weights of {size:,} draws from a proposal are too uneven: {result.effective:,.0f} are effective."
        )
        return replace(result, problems=[Problem(Code.POOR_OVERLAP, message)])
    doubt = shape.unseen + _unsettled_share(pool, given)
    if not (shape.scanned or plain):
        doubt += _share_in_holes(result, given, proposal, rng)
    result = replace(result, mcse=float(np.hypot(result.mcse, doubt)))
    message = f"Roughly {doubt / (1 + doubt):.0%} of the posterior lies where the proposal cannot follow it."
    return result if doubt <= LARGEST_DOUBT else replace(result, problems=[Problem(Code.UNEXPLORED_TAIL, message)])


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
    log_value = (
        pool.log_weights.max() + np.log(means.mean()) + (labels.log_copies if (labels := shape.modes.labels) else 0)
    )
    hubs = shape.given.hubs.tolist() if shape.scanned else []
    points, values = np.concatenate(pool.points), pool.values.ravel()
    return Weighed(float(log_value), float(error), (), points, values, weights, pool.effective, k, shape.modes, hubs)


def _light_tailed(result: Weighed) -> bool:
    """Weights that barely differ can have any shape of tail and still be harmless."""
    return bool(result.weights.any() and result.weights.sum() > (100 if result.pareto_k <= MOST_K else 500))


def _unsettled_share(pool: Pool, given: GivenHubs) -> float:
    """Give each draw that could not be weighed the weight of the nearest that could, and return their share."""
    settled, hubs, weights = pool.settled.ravel(), np.concatenate(pool.points)[:, given.hubs], pool.weights
    if settled.all() or not settled.any():
        return float(not settled.any())
    ranks = hubs.argsort(axis=0).argsort(axis=0).astype(float)
    some, others = np.flatnonzero(~settled)[:256], np.flatnonzero(settled)[:16384]
    return float(weights[others[nearest_rows(ranks[some], ranks[others])]].mean() * np.sum(~settled) / weights.sum())


def _share_in_holes(result: Weighed, given: GivenHubs, proposal: Mixture, rng: np.random.Generator) -> float:
    """Let short chains wander from the draws, and return their share of time where the proposal seldom goes."""
    starts = result.points[resampled(result.weights, 128, rng)]
    visited = moved(given.target, starts, metric(result.points, proposal), 8, rng)
    log_value = result.log_value - (result.modes.labels.log_copies if result.modes.labels else 0)
    log_weights = visited.values - proposal.log_density(visited.draws) - log_value
    # A region of share s and weight w expects s n / w of the n draws. The chains can see an s of about 1 in 1000.
    return float(np.mean(log_weights > np.log(len(result.weights) / 50)))
