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
from stancompare.evidence.climbs import Climbed, climb
from stancompare.evidence.hints import Hints
from stancompare.evidence.labels import Labels, find_labels
from stancompare.evidence.laplace import Mode, find_mode, log_volume
from stancompare.evidence.modes.lines import other_peaks
from stancompare.evidence.modes.radii import AwayFromZero
from stancompare.evidence.target import Forgiving, Target, difference_hessian, in_rounding_noise

MOST_SUMMITS = 128
MOST_ROUNDS = 6
NEGLIGIBLE = 1e-6
"""A mode with a smaller share of the mass is dropped."""
MOST_SCANS, WEIGHTY = 8, 1e-3
"""How many modes are scanned from, and the least mass that one needs beside the heaviest."""
MOST_STRAYS = 8
PRIOR_WORK = 40_000
"""Climbs start from as many of the prior's draws as make up this work in one step."""
LARGEST_UNFOUND = 0.02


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
        return self.unfound <= LARGEST_UNFOUND

    @property
    def log_masses(self) -> Array:
        return np.array([log_mass(mode) for mode in self.maxima])


def log_mass(mode: Mode) -> float:
    return mode.value + log_volume(mode)


def squared_distance(mode: Mode, points: Array) -> Array:
    offsets = points - mode.point
    return np.vecdot(offsets @ mode.precision, offsets)


def nearest(modes: Sequence[Mode], points: Array) -> Array:
    """Return the mode whose normal approximation is highest at each point."""
    return np.argmax([mode.value - squared_distance(mode, points) / 2 for mode in modes], axis=0)


def first_mode(target: Target, starts: Array, spread: Array, hints: Hints) -> Mode | None:
    """Return a high mode above these starts, whose coordinates have about this spread, if a smooth one is found."""
    searcher = _Searcher(target, spread, hints)
    steps, axes = 30 + starts.shape[1] // 2, np.diag(spread)
    # The first summit that tops all the climbs will do, unless it is a saddle or a plateau.
    for margin in (0, np.inf)[: len(starts)]:
        ends, values, _ = climb(searcher.target.value_and_gradient, starts, axes, steps, margin=margin)
        for at in np.argsort(-values)[: 2 if margin else 1]:
            if np.isfinite(values[at]) and (mode := searcher.confirm(ends[at], 60)):
                return mode
    return None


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
    count = 4 if dimension > 20 or hints.cost > 3000 else 16 if hints.cost < 300 else 8
    from_draws = draws[:, np.linspace(0, length - 1, max(2, 8 // chains)).astype(int)].reshape(-1, dimension)
    given = [*(mode.point for mode in known), *hints.summits, *(() if hints.starts is None else hints.starts[:64])]
    if hints.prior is not None and not hints.is_surveyed:
        given += list(hints.prior[: PRIOR_WORK // (hints.cost + 10 * dimension + 100)])
    starts, ends, unfound = np.vstack([from_draws, *given]), np.empty((0, dimension)), 0.0
    for rounds in range(MOST_ROUNDS):
        before = len(searcher.maxima)
        starts = starts if hints.is_surveyed else np.vstack([starts, _dispersed(points, count, hints, rng)])
        ends = np.vstack([ends, searcher.examine(*searcher.climb(starts, axes), len(from_draws))])
        # Parameters can be exchangeable around a single mode, and then folding would only cut it up.
        if searcher.wants_labels and hints.program and (labels := find_labels(hints.program, points)):
            folded = labels.fold(points).reshape(draws.shape)
            return search(folded, target, hints, rng, known=searcher.maxima, labels=labels)
        if searcher.wants_labels:
            searcher.may_have_labels = False
            searcher.examine(*searcher.waiting, 0)
        shares = special.softmax([log_mass(mode) for mode in searcher.maxima] or [0.0])
        unfound = float(shares[before:].sum()) if len(shares) > 1 else 0.0
        if hints.is_surveyed:
            unfound = 0.0
        if unfound < WEIGHTY / 10 or searcher.examined > MOST_SUMMITS:
            break
        # Where there are two modes there are often more, so look harder, and around each.
        new = np.array([mode.point for mode in searcher.maxima[before:]])
        starts, count = np.vstack([-new, *(mirror(new) for mirror in hints.mirrors)]), min(32, 2 * count)
        centres = np.array([mode.point for mode in searcher.maxima])
        points = rng.choice(centres, 256) + rng.standard_normal((256, dimension)) @ axes if rounds else points

    masses = np.array([log_mass(mode) for mode in searcher.maxima])
    order = [at for at in np.argsort(-masses) if masses[at] - special.logsumexp(masses) > np.log(NEGLIGIBLE)]
    kept = [searcher.maxima[at] for at in order]
    under_draws = [bool(np.any(squared_distance(mode, ends[: len(from_draws)]) < 1)) for mode in kept]
    slight = [mode for at, mode in enumerate(searcher.maxima) if at not in order]
    return Modes(kept, under_draws, unfound, slight, searcher.strays(ends, axes), searcher.labels)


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
        hessian = self.hints.hessian or partial(difference_hessian, Forgiving(self.plain), 1e-2 * self.spread)
        peaked = AwayFromZero(self.plain, hessian, self.hints.unit_vectors)
        self.target, self.hessian = Forgiving(peaked), peaked.hessian

    @property
    def wants_labels(self) -> bool:
        return self.may_have_labels and self.labels is None and len(self.maxima) > 1

    def climb(self, starts: Array, axes: Array) -> Climbed:
        if not self.known:
            return climb(self.target.value_and_gradient, starts, axes)
        mode = self.known[0]
        ends, values, flat = climb(self.target.value_and_gradient, starts, axes, arrived=partial(_on_slope_of, mode))
        arrived = _on_slope_of(mode, ends, values)
        ends[arrived], values[arrived] = mode.point, mode.value
        return Climbed(ends, values, flat)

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
            if all(squared_distance(other, self.fold(mode.point[None])[0]) > 0.1 for other in self.maxima):
                self.maxima.append(mode)
                summits, heights = self._on_lines(mode)
                ends, values = np.vstack([ends, self.fold(summits)]), np.append(values, heights)
                flat = np.append(flat, np.ones(len(heights), bool))
            self._drop_known(ends, flat)
        self.waiting = ends, values, flat
        return ends[:climbs]

    def strays(self, ends: Array, axes: Array) -> list[Array]:
        values = self.target.log_density(ends)
        top = max((mode.value for mode in self.maxima), default=values.max())
        left = np.flatnonzero(values > top - 12)
        for mode in self.maxima:
            left = left[squared_distance(mode, ends[left]) > 4]
        left = left[np.argsort(-values[left])]
        left = left[~in_rounding_noise(ends[left], self.target)] if len(left) else left
        strays: list[Array] = []
        while len(left) and len(strays) < MOST_STRAYS:
            strays.append(ends[left[0]])
            left = left[np.sum(np.linalg.solve(axes.T, (ends[left] - strays[-1]).T) ** 2, axis=0) > 4]
        return strays

    def _drop_known(self, ends: Array, flat: Array) -> None:
        for mode in self.maxima:
            flat[flat] = squared_distance(mode, ends[flat]) > 0.1

    def _on_lines(self, mode: Mode) -> tuple[Array, Array]:
        # A mode of the same height as a scanned one is its mirror image.
        is_new = not np.isclose(self.scanned, mode.value, rtol=0, atol=1e-5).any()
        weighty = log_mass(mode) > max(map(log_mass, self.maxima)) + np.log(WEIGHTY)
        if self.hints.is_surveyed or not (is_new and weighty and len(self.scanned) < MOST_SCANS):
            return np.empty((0, len(mode.point))), np.empty(0)
        self.scanned.append(mode.value)
        # The lines through later modes mostly cross the same peaks again, so all together get under twice the budget.
        return _summits_on_lines(self.target, mode, self.hints.cost, 1 / len(self.scanned) ** 2)


def _on_slope_of(mode: Mode, points: Array, values: Array) -> Array:
    """Mark the points within three standard deviations of a mode, at which the density is as its Hessian says."""
    distances = squared_distance(mode, points)
    return (distances < 9) & (np.abs(mode.value - values - distances / 2) < 0.01 + distances / 10)


def _summits_on_lines(target: Target, mode: Mode, cost: int, share: float) -> tuple[Array, Array]:
    peaks, heights = other_peaks(target, mode, cost, share)
    if not len(peaks):
        return peaks, heights
    ends, values, flat = climb(target.value_and_gradient, peaks, mode.axes())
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
    first = rng.integers(points.shape[1], size=len(points))
    second = (first + 1) % points.shape[1]
    swapped[rows, first], swapped[rows, second] = points[rows, second], points[rows, first]
    return swapped
