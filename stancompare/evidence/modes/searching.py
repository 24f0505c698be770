"""Search for modes by climbing from many starts.

Draws from one mode give that mode's mass, and nothing in them shows that there is another. So climbs start from
the draws, from points far from them, from the prior, and from the peaks on lines through each weighty mode.
Newton's method then confirms each distinct summit. The search goes on for as long as it finds weighty modes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence.climbs import climb
from stancompare.evidence.hints import Hints
from stancompare.evidence.labels import Labels, find_labels
from stancompare.evidence.laplace import Mode, find_mode, log_mass, squared_distance
from stancompare.evidence.modes.lines import other_peaks
from stancompare.evidence.modes.radii import AwayFromZero
from stancompare.evidence.target import Forgiving, Target, difference_hessian, in_rounding_noise
from stancompare.evidence.thresholds import LARGEST_DOUBT
from stancompare.evidence.work import LARGE_DATA, work_of

MOST_SUMMITS, MOST_ROUNDS, MOST_STRAYS = 128, 6, 8
"""These end the search in a posterior with countless modes. What its last round found is then taken as missed."""
NEGLIGIBLE = 1e-6
"""A mode with a smaller share of the mass is dropped."""
MOST_SCANS, WEIGHTY = 8, 1e-3
"""How many modes are scanned from, and the least mass that one needs beside the heaviest."""
SAME = 0.1
"""Within this squared distance in standard deviations, two summits are one."""
PRIOR_WORK = 40_000
"""Climbs start from as many of the prior's draws as make up this work in one step."""


@dataclass(frozen=True)
class Modes:
    maxima: Sequence[Mode] = ()
    """They are in order of falling mass."""
    under_draws: Sequence[bool] = ()
    """Whether a climb from the draws ended there."""
    unfound: float = 0.0
    """The share of the mass that further modes may hold: what the last round found, if the search was cut short."""
    slight: Sequence[Mode] = ()
    """The modes that were dropped as negligible. Leaving out an observation can raise one."""
    strays: Sequence[Array] = ()
    """High points, away from the modes, at which a climb ended without a smooth maximum."""
    labels: Labels | None = None
    """If labels are exchangeable, the modes are those of one order of them."""

    @property
    def complete(self) -> bool:
        return self.unfound <= LARGEST_DOUBT

    @property
    def log_copies(self) -> float:
        return self.labels.log_copies if self.labels else 0.0

    @property
    def log_masses(self) -> Array:
        return np.array([log_mass(mode) for mode in self.maxima])


def first_mode(target: Target, starts: Array, spread: Array, hints: Hints) -> Mode | None:
    """Return a high mode above these starts, whose coordinates have about this spread, if a smooth one is found."""
    searcher = _Searcher(target, spread, hints)
    ends, values, _ = climb(searcher.target.value_and_gradient, starts, np.diag(spread), 30 + starts.shape[1] // 2)
    # The highest end may be a saddle or a plateau.
    modes = (searcher.confirm(ends[at], 60) for at in np.argsort(-values)[:2] if np.isfinite(values[at]))
    return next(filter(None, modes), None)


def search(
    draws: Array,
    target: Target,
    hints: Hints,
    rng: np.random.Generator,
    *,
    known: Sequence[Mode] = (),
    labels: Labels | None = None,
) -> Modes:
    """Find the modes, given draws (chain, draw, k) that show the posterior's size near at least one of them."""
    chains, length, dimension = draws.shape
    points, axes = np.concatenate(draws), _axes(draws)
    searcher = _Searcher(target, np.linalg.norm(axes, axis=0), hints, labels, known)
    count = 4 if dimension > 20 or hints.cost > LARGE_DATA else 16 if hints.cost < LARGE_DATA / 10 else 8
    from_draws = draws[:, np.linspace(0, length - 1, max(2, 8 // chains)).astype(int)].reshape(-1, dimension)
    starts = np.vstack([from_draws, *(mode.point for mode in known), *_hinted_starts(hints, dimension)])
    ends, unfound = np.empty((0, dimension)), 0.0
    for rounds in range(MOST_ROUNDS):
        before = len(searcher.maxima)
        starts = starts if hints.is_surveyed else np.vstack([starts, _dispersed(points, count, hints, rng)])
        climbed = climb(searcher.target.value_and_gradient, starts, axes)
        ends = np.vstack([ends, searcher.examine(*climbed, len(from_draws))])
        # Parameters can be exchangeable around a single mode, and then folding would only cut it up.
        if searcher.wants_labels and hints.program and (labels := find_labels(hints.program, points)):
            folded = labels.fold(points).reshape(draws.shape)
            return search(folded, target, hints, rng, known=searcher.maxima, labels=labels)
        if searcher.wants_labels:
            searcher.may_have_labels = False
            searcher.examine(*searcher.waiting, 0)
        shares = special.softmax(Modes(searcher.maxima).log_masses) if searcher.maxima else np.ones(1)
        unfound = float(shares[before:].sum()) if len(shares) > 1 and not hints.is_surveyed else 0.0
        if unfound < WEIGHTY / 10 or searcher.examined > MOST_SUMMITS:
            break
        # Where there are two modes there are often more, so look harder, and around each.
        new = (centres := np.array([mode.point for mode in searcher.maxima]))[before:]
        starts, count = np.vstack([-new, *(mirror(new) for mirror in hints.mirrors)]), min(32, 2 * count)
        points = rng.choice(centres, 256) + rng.standard_normal((256, dimension)) @ axes if rounds else points
    return searcher.found(ends[: len(from_draws)], unfound, searcher.strays(ends, axes))


def _hinted_starts(hints: Hints, dimension: int) -> list[Array]:
    count = 0 if hints.is_surveyed else int(PRIOR_WORK / work_of(1, hints.cost, 100 * dimension))
    groups = (hints.starts, 64), (hints.prior, count)
    return [*hints.summits, *(points[:most] for points, most in groups if points is not None)]


@dataclass
class _Searcher:
    """This collects the distinct smooth maxima among the ends of climbs."""

    plain: Target
    spread: Array
    hints: Hints
    labels: Labels | None = None
    known: Sequence[Mode] = ()
    """These modes have been confirmed before."""
    maxima: list[Mode] = field(default_factory=list)
    scanned: list[float] = field(default_factory=list)
    examined: int = 0
    may_have_labels: bool = True

    def __post_init__(self) -> None:
        vectors = self.hints.unit_vectors
        self.target = Forgiving(AwayFromZero(self.plain, vectors) if vectors else self.plain)
        by_differences = partial(difference_hessian, self.target, 1e-2 * self.spread)
        self.hessian = self.hints.hessian if self.hints.hessian and not vectors else by_differences

    @property
    def wants_labels(self) -> bool:
        return self.may_have_labels and self.labels is None and len(self.maxima) > 1

    def confirm(self, point: Array, max_steps: int = 20) -> Mode | None:
        same = next((mode for mode in self.known if np.array_equal(mode.point, point)), None)
        return same or find_mode(self.target.value_and_gradient, self.hessian, point, max_steps=max_steps)

    def fold(self, points: Array) -> Array:
        return self.labels.fold(points) if self.labels and len(points) else points

    def examine(self, ends: Array, values: Array, flat: Array, from_draws: int) -> Array:
        """Confirm the summits, the highest first, and return the ends. Pause when it is time to look for labels."""
        ends, climbs = self.fold(ends), len(ends)
        if from_draws and not self.maxima:
            # A climb can run out of steps in a long valley, so Newton's method always gets one try.
            flat[values[:from_draws].argmax()] = True
        self._drop_known(ends, flat)
        while flat.any() and not self.wants_labels:
            flat[i := np.where(flat, np.nan_to_num(values), -np.inf).argmax()] = False
            # To matter, a summit this far down would have to be e^25 e^k times as voluminous as the highest.
            if values[i] < max((mode.value for mode in self.maxima), default=-np.inf) - 25 - ends.shape[1]:
                break
            self.examined += 1
            if self.examined > MOST_SUMMITS:
                break
            if (mode := self.confirm(ends[i])) is None:
                # The other climbs to this ridge or plateau would fail too.
                flat &= np.abs(values - values[i]) > 0.01
                continue
            ends[i] = mode.point
            if all(squared_distance(other, self.fold(mode.point[None])[0]) > SAME for other in self.maxima):
                self.maxima.append(mode)
                summits, heights = self._on_lines(mode)
                ends, values = np.vstack([ends, self.fold(summits)]), np.append(values, heights)
                flat = np.append(flat, np.ones(len(heights), bool))
            self._drop_known(ends, flat)
        self.waiting = ends, values, flat
        return ends[:climbs]

    def found(self, from_draws: Array, unfound: float, strays: list[Array]) -> Modes:
        """Rank the maxima, given the ends of the climbs that began at draws."""
        ranked, masses = sorted(self.maxima, key=log_mass, reverse=True), Modes(self.maxima).log_masses
        count = sum(log_mass(mode) - special.logsumexp(masses) > np.log(NEGLIGIBLE) for mode in ranked)
        under_draws = [bool(np.any(squared_distance(mode, from_draws) < 1)) for mode in ranked[:count]]
        return Modes(ranked[:count], under_draws, unfound, ranked[count:], strays, self.labels)

    def strays(self, ends: Array, axes: Array) -> list[Array]:
        values = self.target.log_density(ends)
        top = max((mode.value for mode in self.maxima), default=values.max())
        left = np.argsort(-values)[: np.sum(values > top - 12)]
        for mode in self.maxima:
            left = left[squared_distance(mode, ends[left]) > 4]
        left = left[~in_rounding_noise(ends[left], self.target)] if len(left) else left
        strays: list[Array] = []
        while len(left) and len(strays) < MOST_STRAYS:
            strays.append(ends[left[0]])
            left = left[np.sum(np.linalg.solve(axes.T, (ends[left] - strays[-1]).T) ** 2, axis=0) > 4]
        return strays

    def _drop_known(self, ends: Array, flat: Array) -> None:
        for mode in self.maxima:
            flat[flat] = squared_distance(mode, ends[flat]) > SAME

    def _on_lines(self, mode: Mode) -> tuple[Array, Array]:
        # A mode of the same height as a scanned one is its mirror image.
        is_new = not np.isclose(self.scanned, mode.value, rtol=0, atol=1e-5).any()
        weighty = log_mass(mode) > max(map(log_mass, self.maxima)) + np.log(WEIGHTY)
        if self.hints.is_surveyed or not (is_new and weighty and len(self.scanned) < MOST_SCANS):
            return np.empty((0, len(mode.point))), np.empty(0)
        self.scanned.append(mode.value)
        # The lines through later modes mostly cross the same peaks again, so all together get under twice the budget.
        peaks, heights = other_peaks(self.target, mode, self.hints.cost, 1 / len(self.scanned) ** 2)
        if not len(peaks):
            return peaks, heights
        ends, values, flat = climb(self.target.value_and_gradient, peaks, mode.axes())
        # A climb can step over a spike, where Newton's method stays on it.
        spikes = (peaks == 0).any(axis=1)
        return np.vstack([ends[flat], peaks[spikes]]), np.append(values[flat], heights[spikes])


def _axes(draws: Array) -> Array:
    """Return a root of the covariance within chains, which chains in different modes do not inflate."""
    offsets = (draws - draws.mean(axis=1, keepdims=True)).reshape(-1, draws.shape[2])
    scale = offsets.std(axis=0)
    scale[scale == 0] = 1
    offsets /= scale
    return np.linalg.cholesky(offsets.T @ offsets / len(offsets) + 1e-9 * np.eye(len(scale))).T * scale


def _dispersed(points: Array, count: int, hints: Hints, rng: np.random.Generator) -> Array:
    picked = points[rng.integers(len(points), size=count)]
    noise = rng.standard_normal((4, *picked.shape))
    near = picked + noise[0] * 4 * points.std(axis=0)
    far = picked + noise[1] * np.geomspace(8, 100, count)[:, None] * points.std(axis=0)
    around_origin = noise[2] * np.geomspace(1, 10, count)[:, None]  # as Stan starts, and wider
    # Sign changes and swaps are the usual symmetries.
    mirrored = [-picked[:1], picked * np.sign(noise[3]), rng.permuted(picked, axis=1), _swap_pairs(picked, rng)]
    mirrored += [mirror(picked[:1]) for mirror in hints.mirrors]
    return np.vstack([near, far, around_origin if hints.prior is None else rng.choice(hints.prior, count), *mirrored])


def _swap_pairs(points: Array, rng: np.random.Generator) -> Array:
    swapped, rows = points.copy(), np.arange(len(points))
    first, second = (rng.integers(points.shape[1], size=len(points)) + np.arange(2)[:, None]) % points.shape[1]
    swapped[rows, first], swapped[rows, second] = points[rows, second], points[rows, first]
    return swapped
