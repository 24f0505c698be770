"""Find a posterior's shape before any draw is made: its modes, or its hubs scanned over their whole prior."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence.climbs import climb
from stancompare.evidence.hints import FEW_HUBS, Hints
from stancompare.evidence.importance.conditional import GivenHubs
from stancompare.evidence.importance.differences import ByDifferences
from stancompare.evidence.importance.mixture import Copula, Histogram, Mixture, Part, Student, alone
from stancompare.evidence.importance.reach import allow_leaps
from stancompare.evidence.importance.scan import Scan, scan
from stancompare.evidence.importance.tilted import Tilted
from stancompare.evidence.laplace import Mode
from stancompare.evidence.modes import WEIGHTY, Modes, first_mode, search
from stancompare.evidence.target import Cut, Forgiving, Target
from stancompare.evidence.work import LARGE_DATA, SMALL, work_of

MOST_SWEEPS, MOST_NODES, MOST_PEAKS, MOST_SUMMITS = 6, 2**17, 48, 3
"""These bound the time: of passes over the hubs, of a scan's nodes, of peaks to climb, and of summits to scan from."""
MANY_PEAKS, SLABS = 8, 6
"""A hub with more peaks is taken for a period. So many slabs of its phase leave no peak over 30 degrees from one."""
QUICK_NODE = 2e4
"""Up to this work for each node, grids are finer, since even a thousand nodes are cheap."""


@dataclass(frozen=True)
class Shape:
    given: GivenHubs
    """Where the posterior has no hubs of its own, every coordinate is one."""
    cover: Mixture
    """A first proposal for the hubs."""
    wide: Mixture
    """A proposal that reaches well beyond it."""
    modes: Modes
    unseen: float
    """The share of the mass that the search may have missed."""
    single: bool
    """Whether the hubs have one smooth peak."""
    scanned: bool = False
    enough: float = 1.0
    """At this effective share of the draws, the cover is left as it is."""


def around_modes(target: Target, hints: Hints, rng: np.random.Generator, draws: Array | None = None) -> Shape | None:
    """Put a t distribution on each mode, and on the `draws` (chain, draw, k) of chains if there are any."""
    hints.progress("looking for modes")
    known: list[Mode] = []
    if (near := draws) is None:
        starts = hints.first_points
        sample = starts if hints.prior is None else hints.prior
        spread = np.subtract(*np.quantile(sample, [0.75, 0.25], axis=0))
        starts = np.vstack([starts, sample[:3], rng.uniform(-2, 2, (2, len(spread)))])
        if hints.is_surveyed and hints.summits:
            starts = np.array(hints.summits[:1])
        if (mode := first_mode(target, starts, np.where(spread > 0, np.minimum(spread, 1), 1), hints)) is None:
            return None
        near = mode.point + rng.standard_normal((2, 64 + 2 * len(spread), len(spread))) @ mode.axes()
        # Climbs that had not finished by then start again with the others.
        starts = starts if hints.starts is None else np.vstack([hints.starts, starts])
        known, hints = [mode], replace(hints, starts=starts)
    modes = search(near, target, hints, rng, known=known)
    parts = [Student.around(mode.point, mode.axes()) for mode in modes.maxima]
    shares = list(special.softmax(modes.log_masses)) if parts else []
    if draws is not None:
        for chain in [np.concatenate(draws), *(draws if modes.strays else ())]:
            points = modes.labels.fold(chain) if modes.labels else chain
            ridge = 1e-6 * np.diag(draws.std(axis=(0, 1)))
            deviations = (points - (centre := points.mean(axis=0))) / np.sqrt(len(points))
            parts.append(Student.around(centre, np.vstack([deviations, ridge])))
            shares.append(1.0)
    if not parts:
        return None
    main = parts[-1 if draws is not None else 0]
    parts += [replace(main, centre=stray) for stray in modes.strays]
    cover = _with_floor(parts, np.r_[shares, np.zeros(len(modes.strays))])
    cut = Cut(Forgiving(target), modes.labels.is_folded) if modes.labels else Forgiving(target)
    given = ByDifferences(cut, np.arange(len(main.centre)), main.centre, rng)
    single = not modes.strays and (len(modes.maxima) < 2 or np.diff(modes.log_masses)[0] < np.log(WEIGHTY))
    return Shape(given, cover, Mixture([part.widened() for part in parts], cover.shares), modes, modes.unfound, single)


def with_hubs(target: Target, hints: Hints, rng: np.random.Generator) -> GivenHubs | None:
    starts = hints.first_points
    starts = starts[np.isfinite(Forgiving(target).log_density(starts))]
    return ByDifferences(Forgiving(target), np.array(hints.hubs), starts[0], rng) if len(starts) else None


def along_hubs(given: GivenHubs, hints: Hints, rng: np.random.Generator) -> Shape | None:
    """Scan each hub in turn, with the others at their best values so far. Return None unless the rest have one mode."""
    first = given.remember(hints.first_points)
    if not np.isfinite(first.log_marginal).any():
        return None
    anchor, hubs = first.points[np.argmax(first.log_marginal - 1e3 * ~first.settled)], given.hubs
    spread_out = anchor + special.logit((np.arange(256)[:, None] + 0.5) / 256) * (1 + np.abs(anchor) / 4)
    prior = rng.permuted(spread_out, axis=0) if hints.prior is None else hints.prior
    anchor, scans = _swept(given, anchor, prior, hints)
    if not all(np.isfinite(line.values).any() for line in scans):
        return None
    if (hints.has_t_terms or hints.heavy) and len(given.rest):
        allow_leaps(given, scans, hints.cost, rng)
    lower, middle, upper = np.quantile(prior[:, hubs], [0.25, 0.5, 0.75], axis=0)
    wide, unseen = alone(Student(middle, np.diag(upper - lower + 1e-300), 3)), sum(line.unseen for line in scans)
    single = all(np.sum(line.values[line.peaks] > line.values.max() - 8) < 2 for line in scans)
    shape, tops = Shape(given, alone(_copula(scans)), wide, Modes(), float(unseen), single, scanned=True), [anchor]
    if hints.rough:
        shape = _with_rough_peaks(replace(shape, single=False), anchor, scans, prior, hints, rng)
        tops += [mode.point for mode in shape.modes.maxima]
    elif 1 < len(hubs) <= FEW_HUBS:
        for top, its_scans in _other_summits(given, anchor, scans, prior, hints):
            tops.append(top)
            shape = replace(shape, cover=shape.cover.beside(alone(_copula(its_scans)), 1 / len(tops)), single=False)
    given.remember(np.vstack([*tops, *(line.points[line.peaks[:MOST_PEAKS]] for line in scans)]))
    return None if shape.modes.labels or _has_other_modes(given, np.array(tops), prior, hints, rng) else shape


def _with_rough_peaks(
    shape: Shape, anchor: Array, scans: list[Scan], prior: Array, hints: Hints, rng: np.random.Generator
) -> Shape:
    """Add the modes above the scans' peaks. With several hubs, also cover the peaks that no scan crosses."""
    hubs, cover, slabs = shape.given.hubs, shape.cover, _slabs(shape.given, anchor, scans, prior, hints)
    modes = _modes_near(shape.given, scans, [line for line, _, _ in slabs], hints, rng)
    if slabs:
        _, parts, log_masses = zip(*slabs, strict=True)
        cover = cover.beside(_with_floor(parts, special.softmax(log_masses)), 0.8)
    if len(hubs) == 1 or not modes.maxima:
        return replace(shape, cover=cover, modes=modes)
    peaked = [Student.around(mode.point[hubs], mode.axes()[:, hubs]) for mode in modes.maxima]
    at_modes = _with_floor(peaked, special.softmax(modes.log_masses))
    if not slabs:
        cover = cover.beside(alone(Tilted.of(scans, at_modes.draw(rng.standard_normal((1024, len(hubs) + 2))))), 0.85)
    # The modes that were not found matter as far as the scans alone would have missed those that were.
    centres = np.array([part.centre for part in peaked])
    overlooked = cover.log_density(centres) < at_modes.log_density(centres) - 6
    unseen = shape.unseen + modes.unfound * float(at_modes.shares @ overlooked)
    wide = shape.wide.beside(Mixture([part.widened() for part in peaked], at_modes.shares), 0.7)
    return replace(shape, cover=cover.beside(at_modes, 0.5 if slabs else 0.3), wide=wide, modes=modes, unseen=unseen)


def _with_floor(parts: Sequence[Part], shares: Array) -> Mixture:
    """Laplace's approximation can be far off, so every part gets some draws."""
    return Mixture(parts, 0.8 * shares / shares.sum() + 0.2 / len(parts))


def _swept(given: GivenHubs, anchor: Array, prior: Array, hints: Hints) -> tuple[Array, list[Scan]]:
    height = -np.inf
    for sweeps in range(MOST_SWEEPS):
        before, scans = height, []
        for at, hub in enumerate(given.hubs):
            hints.progress(f"scanning the prior {(sweeps + at / len(given.hubs)) / MOST_SWEEPS:.0%}")
            scans.append(line := _scanned(given, anchor, hub, prior, hints))
            if np.isfinite(line.values).any():
                anchor, height = line.points[line.values.argmax()], line.values.max()
        if len(scans) == 1 or (sweeps and height - before < 0.2 + len(scans) / 20):
            break
    return anchor, scans


def _scanned(given: GivenHubs, anchor: Array, hub: int, prior: Array, hints: Hints) -> Scan:
    if hub not in hints.rough:
        return scan(given, anchor, hub, prior[:, hub], 5, 128)
    work = work_of((given.gradients + 2) * len(hints.rough), hints.cost)
    nodes = 1024 if len(hints.rough) < 3 and work < QUICK_NODE else 128
    return scan(given, anchor, hub, prior[:, hub], nodes, int(np.clip(SMALL / work, 2**12, MOST_NODES)))


def _slabs(
    given: GivenHubs, anchor: Array, scans: list[Scan], prior: Array, hints: Hints
) -> list[tuple[Scan, Copula, float]]:
    """Scan a period again in each of several slabs of its phase, since one phase shows only some of its peaks.

    Return each scan, a proposal that follows it, and its log mass.
    """
    rough = [at for at, hub in enumerate(given.hubs) if hub in hints.rough]
    # Far out in a tail, a scan can have false peaks where Newton's method stops short.
    reach = np.abs(prior[:, given.hubs]).max(axis=0)
    counts = [np.sum(np.abs(line.nodes[line.peaks]) <= end) for line, end in zip(scans, reach, strict=True)]
    periods = [at for at in rough if counts[at] > max(MANY_PEAKS, max(counts) / 4)]
    slabs, cells = [], np.arange(8 * SLABS)
    for period, phase in itertools.product(periods, set(rough) - set(periods)) if len(rough) <= 4 else ():
        edges = np.quantile(prior[:, given.hubs[phase]], np.linspace(0, 1, len(cells) + 1))
        for middle in range(4, len(cells), 8) if np.all(np.diff(edges) > 0) else ():
            moved, margins = anchor.copy(), list(_copula(scans).margins)
            moved[given.hubs[phase]] = edges[middle]
            if np.isfinite((line := _scanned(given, moved, given.hubs[period], prior, hints)).values).any():
                margins[period] = Histogram.of(line, 0.2)
                margins[phase] = Histogram(edges, special.softmax(-np.abs(cells + 0.5 - middle) / 3))
                log_mass = special.logsumexp(line.log_cells) + np.log(edges[middle + 2] - edges[middle - 2])
                slabs.append((line, Copula(margins, np.eye(len(scans))), log_mass))
    return slabs


def _other_summits(
    given: GivenHubs, anchor: Array, scans: list[Scan], prior: Array, hints: Hints
) -> list[tuple[Array, list[Scan]]]:
    """Climb the hubs' marginal density from scattered starts, and scan from each high summit that is not yet covered.

    A Gaussian process can have one at a short length scale with little noise, and another at a long one with more.
    """
    scattered = prior[:: 1 if work_of(given.gradients + 2, hints.cost, given.factoring) < QUICK_NODE else 4, given.hubs]
    given.remember(anchor[None])
    tried, ranks = given.laplace(given.guess(scattered)), scattered.argsort(axis=0).argsort(axis=0)
    # A start is worth a climb if it is higher than its four nearest neighbours.
    neighbours = np.argsort(np.sum((ranks[:, None] - ranks) ** 2, axis=2), axis=1)[:, 1:5]
    order = np.argsort(-tried.log_marginal)
    highest = order[(tried.log_marginal > tried.log_marginal[neighbours].max(axis=1))[order]]
    given.remember(
        np.vstack([anchor, *tried.points[highest[: 2 if hints.cost > LARGE_DATA else 8]], *hints.summits[:8]])
    )
    shifts = np.vstack([np.zeros(len(given.hubs)), 0.02 * np.eye(len(given.hubs))])

    def value_and_gradient(hubs: Array) -> tuple[Array, Array]:
        shifted = given.guess(np.concatenate(hubs + shifts[:, None]))
        values = given.laplace(shifted).log_marginal.reshape(len(shifts), -1)
        return values[0], np.nan_to_num((values[1:] - values[0]).T / 0.02, posinf=0, neginf=0)

    found: list[tuple[Array, list[Scan]]] = [(anchor, scans)]

    def log_weight(hubs: Array, height: float) -> float:
        return height - max(_copula(lines).log_density(hubs[None])[0] for _, lines in found)

    usual = log_weight(anchor[given.hubs], top := scans[-1].values.max())
    ends, heights, _ = climb(value_and_gradient, given.known[:, given.hubs], np.eye(len(given.hubs)), steps=12)
    for at in np.argsort(-heights):
        if len(found) <= MOST_SUMMITS and heights[at] > top - 12 and log_weight(ends[at], heights[at]) > usual + 3:
            summit, lines = _swept(given, given.guess(ends[[at]])[0], prior, hints)
            if all(np.isfinite(line.values).any() for line in lines):
                found += [(summit, lines)] * bool(log_weight(summit[given.hubs], lines[-1].values.max()) > usual + 2)
    return found[1:]


def _copula(scans: list[Scan]) -> Copula:
    spare = 0.02 if len(scans) == 1 else 0.3 / len(scans)
    return Copula([Histogram.of(line, spare) for line in scans], np.eye(len(scans)))


def _modes_near(
    given: GivenHubs, scans: list[Scan], others: list[Scan], hints: Hints, rng: np.random.Generator
) -> Modes:
    """Search the whole space from the scans' peaks, on the scale of the highest."""
    peaks = np.vstack([line.points[[line.values.argmax(), *line.peaks]] for line in scans + others])
    heights = np.concatenate([line.values[[line.values.argmax(), *line.peaks]] for line in scans + others])
    peaks = peaks[np.argsort(-heights)[:MOST_PEAKS]]
    top = np.tile(peaks[0, given.hubs], (64 + 2 * given.dimension, 1))
    for at, line in enumerate(scans):
        near = np.flatnonzero(line.values < line.values.max() - 0.5)
        width = np.abs(line.nodes[near] - line.nodes[line.values.argmax()]).min(initial=1)
        top[:, at] += width * rng.standard_normal(len(top))
    given.remember(peaks[:1])
    starts = peaks if hints.starts is None else np.vstack([peaks, hints.starts[:16]])
    return search(given.complete(top, rng).points[None], given.target, replace(hints, starts=starts), rng)


def _has_other_modes(given: GivenHubs, peaks: Array, prior: Array, hints: Hints, rng: np.random.Generator) -> bool:
    """Say whether, with the hubs fixed, other starts lead to a mode with a valley between it and the usual one."""
    if not len(given.rest):
        return False
    anchor = peaks[:1]
    offsets = given.complete(np.repeat(anchor[:, given.hubs], 8, axis=0), rng).points - anchor
    far = anchor + offsets * np.geomspace(3, 30, 8)[:, None]
    starts = np.vstack([far, -anchor, prior[:: len(prior) // 6], *(mirror(anchor) for mirror in hints.mirrors)])
    starts[:, given.hubs] = anchor[:, given.hubs]
    others = given.laplace(starts := np.vstack([starts, peaks, *hints.summits]))
    usual = given.laplace(given.guess(starts[:, given.hubs]))
    # Where each of many effects can have a second mode, a start that moves them all ends far down.
    matters = others.log_marginal > usual.log_marginal - 15 - 5 * given.independent
    ends = np.array([others.points, usual.points])[:, others.settled & usual.settled & matters]
    shares = np.linspace(0, 1, 7)[:, None, None]
    along = given.target.log_density(np.concatenate(shares * ends[0] + (1 - shares) * ends[1])).reshape(len(shares), -1)
    return bool(np.any(along.min(axis=0) < along[[0, -1]].min(axis=0) - 0.1))
