"""Search for modes by L-BFGS (Nocedal and Wright 2006, algorithm 7.4) from many starts at once.

Draws from one mode give that mode's mass, and nothing in them shows that there is another. So climbs start from
the draws, from points far from them, and from the peaks on lines through each weighty mode.
Newton's method then confirms each distinct summit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence.laplace import Mode, find_mode, log_volume
from stancompare.evidence.lines import other_peaks
from stancompare.evidence.target import Target

MOST_SUMMITS = 64
NEGLIGIBLE = 1e-6
"""A mode with a smaller share of the mass is dropped."""
FLAT = 0.02
"""The gradient's length at a summit, in units of the draws' spread."""
MEMORY = 6
MOST_SCANS, SCANNED = 8, 1e-3
"""How many modes are scanned from, and the least mass that one needs beside the heaviest."""


@dataclass(frozen=True)
class Modes:
    maxima: list[Mode]
    """They are in order of falling mass."""
    under_draws: list[bool]
    """Whether a climb from the draws ended there."""
    complete: bool
    """False if there were more summits than could be examined."""
    slight: Sequence[Mode] = ()
    """The modes that were dropped as negligible. Leaving out an observation can raise one."""

    @property
    def log_masses(self) -> Array:
        return np.array([log_mass(mode) for mode in self.maxima])


def log_mass(mode: Mode) -> float:
    return mode.value + log_volume(mode)


def squared_distance(mode: Mode, points: Array) -> Array:
    offsets = points - mode.point
    return np.sum(offsets @ mode.precision * offsets, axis=-1)


def search(
    draws: Array,
    target: Target,
    hessian: Callable[[Array], Array],
    rng: np.random.Generator,
    *,
    known: Sequence[Mode] = (),
    fold: Callable[[Array], Array] | None = None,
) -> Modes:
    """Find the modes, given draws (chain, draw, k). `fold` maps points that a symmetry makes equivalent to one."""
    chains, length, dimension = draws.shape
    fold = fold or (lambda points: points)
    from_draws = draws[:, np.linspace(0, length - 1, max(2, 8 // chains)).astype(int)].reshape(-1, dimension)
    # Where there are two modes there are often more, so look harder.
    count = 32 if len(known) > 1 else 16 if dimension <= 20 else 4
    starts = np.vstack([from_draws, _dispersed(draws, count, rng), *(mode.point for mode in known)])
    ends, values, flat = climb(target, starts, _axes(draws))
    ends = fold(ends)
    # A climb can run out of steps in a long valley, so Newton's method always gets one try.
    flat[values[: len(from_draws)].argmax()] = True

    maxima: list[Mode] = []
    scanned, examined = [mode.value for mode in known], 0
    while flat.any():
        flat[i := np.where(flat, np.nan_to_num(values), -np.inf).argmax()] = False
        # To matter, a summit this far down would have to be e^25 e^k times as voluminous as the highest.
        if values[i] < max((mode.value for mode in maxima), default=-np.inf) - 25 - dimension:
            break
        if any(squared_distance(mode, ends[i]) < 0.1 for mode in maxima):
            continue
        if (examined := examined + 1) > MOST_SUMMITS:
            break
        mode = find_mode(target.value_and_gradient, hessian, ends[i], max_steps=20)
        if mode is None:
            # The other climbs to this ridge or plateau would fail too.
            flat &= np.abs(values - values[i]) > 0.01
            continue
        ends[i] = mode.point
        if any(squared_distance(other, fold(mode.point[None])[0]) <= 0.1 for other in maxima):
            continue
        maxima.append(mode)
        # A mode of the same height as a scanned one is its mirror image.
        is_new = not np.isclose(scanned, mode.value, rtol=0, atol=1e-5).any()
        if is_new and len(scanned) < MOST_SCANS and log_mass(mode) > max(map(log_mass, maxima)) + np.log(SCANNED):
            scanned.append(mode.value)
            summits, heights = _summits_on_lines(target, mode)
            ends, values = np.vstack([ends, fold(summits)]), np.append(values, heights)
            flat = np.append(flat, np.ones(len(heights), bool))

    masses = np.array([log_mass(mode) for mode in maxima])
    kept = [maxima[i] for i in np.argsort(-masses) if masses[i] - special.logsumexp(masses) > np.log(NEGLIGIBLE)]
    under_draws = [bool(np.any(squared_distance(mode, ends[: len(from_draws)]) < 1)) for mode in kept]
    slight = [mode for mode in maxima if all(mode is not other for other in kept)]
    return Modes(kept, under_draws, examined <= MOST_SUMMITS, slight)


def _summits_on_lines(target: Target, mode: Mode) -> tuple[Array, Array]:
    peaks, heights = other_peaks(target, mode)
    if not len(peaks):
        return peaks, heights
    ends, values, flat = climb(target, peaks, mode.axes())
    # A climb can step over a spike, where Newton's method stays on it.
    spikes = (peaks == 0).any(axis=1)
    return np.vstack([ends[flat], peaks[spikes]]), np.append(values[flat], heights[spikes])


def climb(target: Target, starts: Array, axes: Array, steps: int = 80) -> tuple[Array, Array, Array]:
    """Return each climb's end (n, k), its value, and whether it is a summit. The rows of `axes` are unit steps."""
    points = starts.copy()
    values, slopes = target.value_and_gradient(points)
    slopes = slopes @ axes.T
    history: list[tuple[Array, Array, Array]] = []
    with np.errstate(all="ignore"):
        scale, length = 1 / np.maximum(1, np.linalg.norm(slopes, axis=1)), np.ones(len(points))
        for _ in range(steps):
            active = np.isfinite(values) & (np.linalg.norm(slopes, axis=1) > FLAT) & (length > 1e-12)
            if not active.any():
                break
            move = length[:, None] * _direction(slopes, history, scale)
            trial, new_values, new_slopes = points + move @ axes, values.copy(), slopes.copy()
            new_values[active], gradients = target.value_and_gradient(trial[active])
            new_slopes[active] = gradients @ axes.T
            gained = active & (new_values > values + 1e-4 * np.vecdot(move, slopes))
            change = slopes - new_slopes
            curvature = np.vecdot(move, change)
            curved = gained & (curvature > 0) & np.isfinite(curvature)
            pair = np.where(curved[:, None], [move, change], 0)
            history = [*history[1 - MEMORY :], (pair[0], pair[1], np.where(curved, 1 / curvature, 0))]
            scale = np.where(curved, curvature / np.vecdot(change, change), np.where(gained, 4 * scale, scale))
            length = np.where(gained, 1, length / 5)
            points[gained], values[gained], slopes[gained] = trial[gained], new_values[gained], new_slopes[gained]
        return points, values, np.isfinite(values) & (np.linalg.norm(slopes, axis=1) <= FLAT)


def _direction(slopes: Array, history: list[tuple[Array, Array, Array]], scale: Array) -> Array:
    direction, weights = slopes.copy(), []
    for move, change, inverse in reversed(history):
        weights.append(inverse * np.vecdot(move, direction))
        direction -= weights[-1][:, None] * change
    direction *= scale[:, None]
    for (move, change, inverse), weight in zip(history, reversed(weights), strict=True):
        direction += (weight - inverse * np.vecdot(change, direction))[:, None] * move
    return direction


def _axes(draws: Array) -> Array:
    """Return a root of the covariance within chains, which chains in different modes do not inflate."""
    offsets = (draws - draws.mean(axis=1, keepdims=True)).reshape(-1, draws.shape[2])
    scale = offsets.std(axis=0)
    scale[scale == 0] = 1
    offsets /= scale
    return np.linalg.cholesky(offsets.T @ offsets / len(offsets) + 1e-9 * np.eye(len(scale))).T * scale


def _dispersed(draws: Array, count: int, rng: np.random.Generator) -> Array:
    points = draws.reshape(-1, draws.shape[2])
    picked = points[rng.integers(len(points), size=count)]
    noise = rng.standard_normal((4, *picked.shape))
    near = picked + noise[0] * 4 * points.std(axis=0)
    far = picked + noise[1] * np.geomspace(8, 100, count)[:, None] * points.std(axis=0)
    around_origin = noise[2] * np.geomspace(1, 10, count)[:, None]  # as Stan starts, and wider
    # Sign changes and swaps are the usual symmetries.
    mirrored = [-picked[:1], picked * np.sign(noise[3]), rng.permuted(picked, axis=1), _swap_pairs(picked, rng)]
    return np.vstack([near, far, around_origin, *mirrored])


def _swap_pairs(points: Array, rng: np.random.Generator) -> Array:
    swapped, rows = points.copy(), np.arange(len(points))
    first = rng.integers(points.shape[1], size=len(points))
    second = (first + 1) % points.shape[1]
    swapped[rows, first], swapped[rows, second] = points[rows, second], points[rows, first]
    return swapped
