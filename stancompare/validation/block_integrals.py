"""Integrate a density over many small blocks of its coordinates at once, at every draw of the other coordinates.

Where the blocks are independent given the rest, the log density is a sum of one function f for each block. Its value
does not show them apart, but its gradient does. So all blocks move together along lines, and each f is recovered by
integrating its own slope. The steps adapt to each block at each draw, so the density need not be near normal.

A block of one coordinate has two rays, which cover it. A block of d has 2d rays from its mode, along random axes of
the normal approximation there (Monahan and Genz 1997). That is exact for a normal density, and otherwise unbiased.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, logsumexp

from stancompare.arrays import Array
from stancompare.evidence.target import Target

DEPTH = 9.0
"""A ray ends where the mass beyond it is this far below its own, in the log."""
DEPTH_BETWEEN_MODES = 150.0
MOST_BEND = 0.15
"""A step is halved or more if its length times the second difference of the slope is larger."""
MOST_MISMATCH = 0.05
"""A block is given up if its integrated slope misses the density's own value by more, on average."""
MOST_STEPS = 80
MOST_NEWTON_STEPS = 12
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
_SHARES = (_NODES + 1) / 2
# These integrate the parabola through a step's first, middle and last slope, up to each node.
_UP_TO_NODES = np.array([[1, -1.5, 2 / 3], [0, 2, -4 / 3], [0, -0.5, 2 / 3]]) @ _SHARES ** np.arange(1, 4)[:, None]


@dataclass(frozen=True)
class Blocks:
    """These are blocks of equal size in one density, at several draws."""

    target: Target
    points: Array
    """The draws: (draw, k)."""
    coordinates: Array
    """Each block's coordinates: (block, d)."""
    scales: Array
    """The rough spread of those coordinates: (block, d)."""
    has_valleys: bool = False
    """Whether the density is a mixture, so that a ray must go on where it has all but vanished."""
    fineness: float = 1.0
    """The errors of each step and of each ray's end are to be this many times smaller than usual."""

    def at(self, offsets: Array, draws: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Return the log density (draw,) and the gradients (draw, block, d), with the blocks moved by `offsets`."""
        points = self.points[draws].copy()
        points[:, self.coordinates] += offsets * self.scales
        values, gradients = self.target.value_and_gradient(points)
        return values, np.where(
            np.isfinite(values)[:, None, None], gradients[:, self.coordinates], np.nan
        ) * self.scales


def log_integrals(blocks: Blocks, rng: np.random.Generator, *, for_reciprocal: bool = False) -> Array:
    """Return the log integral of exp(f - f(draw)) over each block, (draw, block), or NaN where it could not be found.

    With `for_reciprocal`, the draws follow this density, and one ray passes through each. It is then the reciprocal of
    the integral that is unbiased.
    """
    size = blocks.coordinates.shape[1]
    centre, gradient, axes = _normal_approximation(blocks)
    frames = rng.normal(size=axes.shape)
    if for_reciprocal and size > 1:
        frames[..., 0] = 1e-9 * frames[..., 0] - np.linalg.solve(axes, centre[..., None])[..., 0]
    directions = np.moveaxis(axes @ np.linalg.qr(frames)[0], -1, 0)
    rays = [_follow(blocks, centre, gradient, sign * direction) for direction in directions for sign in (1, -1)]
    log_sphere = np.log(2) + size / 2 * np.log(np.pi) - gammaln(size / 2)
    log_volume = np.linalg.slogdet(axes)[1] + np.log(blocks.scales).sum(axis=1)
    total = logsumexp([ray.log_mass for ray in rays], axis=0) - np.log(2 * size) + log_sphere + log_volume
    if size > 1:
        distance = np.maximum(np.linalg.norm(np.linalg.solve(axes, centre[..., None])[..., 0], axis=-1), 1e-12)
        total -= _follow(blocks, centre, gradient, -centre / distance[..., None], distance).height
    mismatch = np.mean([_mismatch(blocks, centre, ray) for ray in rays[:2]], axis=0)
    return np.where(mismatch < MOST_MISMATCH, total, np.nan)


def _normal_approximation(blocks: Blocks) -> tuple[Array, Array, Array]:
    """Return each block's centre and the gradient there, (draw, block, d), and its axes as columns (draw, block, d, d).

    Two rays cover a single coordinate from any centre, so that stays at the draw.
    """
    size, nudge = blocks.coordinates.shape[1], 1e-4
    centre = np.zeros((len(blocks.points), *blocks.coordinates.shape))
    gradient, axes = blocks.at(centre)[1], np.empty((*centre.shape, size))
    draws = np.arange(len(centre))
    for steps_left in reversed(range(MOST_NEWTON_STEPS if size > 1 else 1)):
        nudged = np.stack([blocks.at(centre[draws] + shift, draws)[1] for shift in nudge * np.eye(size)], axis=-1)
        curvatures, vectors = np.linalg.eigh(np.nan_to_num(nudged - gradient[draws][..., None]) / nudge)
        axes[draws] = vectors / np.sqrt(np.maximum(np.abs(curvatures), 1e-6))[..., None, :]
        step = np.nan_to_num(np.einsum("...i,...ij->...j", gradient[draws], axes[draws]))
        moving = (np.abs(step) > 0.02).any(axis=(1, 2))
        if not steps_left or not moving.any():
            break
        draws = draws[moving]
        _climb(blocks, draws, centre, gradient, np.einsum("...ij,...j->...i", axes[draws], step[moving]))
    return centre, gradient, axes


def _climb(blocks: Blocks, draws: Array, centre: Array, gradient: Array, shift: Array) -> None:
    """Move `centre` and its `gradient` in place, by `shift` or by as much of it as does not overshoot the mode."""
    for _ in range(MOST_NEWTON_STEPS):
        there = blocks.at(centre[draws] + shift, draws)[1]
        overshoots = ~(np.sum((there + gradient[draws]) * shift, axis=-1) >= -1e-6)
        again = overshoots.any(axis=1)
        centre[draws[~again]] += shift[~again]
        gradient[draws[~again]] = there[~again]
        if not again.any():
            return
        draws, shift = draws[again], np.where(overshoots[..., None], shift / 3, shift)[again]


@dataclass(frozen=True)
class _Ray:
    log_mass: Array
    """The log integral of r^(d - 1) exp(f - f(centre)) along the ray: (draw, block)."""
    height: Array
    """The value of f - f(centre) at its end."""
    landmark: Array
    """The offset from the centre of its last step within the bulk of the density: (draw, block, d)."""
    landmark_height: Array


def _follow(blocks: Blocks, centre: Array, gradient: Array, direction: Array, end: Array | None = None) -> _Ray:
    """Step along a ray by Simpson's rule, to its `end` or else until its remaining mass is negligible."""
    shape, power = centre.shape[:2], centre.shape[2] - 1
    slope = np.sum(gradient * direction, axis=-1)
    radius, height, landmark, landmark_height = (np.zeros(shape) for _ in range(4))
    log_mass, log_rest = np.full(shape, -np.inf), np.full(shape, np.inf)
    step = np.minimum(2.5, 8 / np.abs(slope))
    depth = DEPTH_BETWEEN_MODES if blocks.has_valleys else DEPTH + np.log(blocks.fineness)
    active = np.isfinite(slope)
    for _ in range(int(MOST_STEPS * (5 if blocks.has_valleys else 1) * np.cbrt(blocks.fineness))):
        if not active.any():
            break
        draws = np.flatnonzero(active.any(axis=1))
        step = step if end is None else np.minimum(step, end - radius)
        slopes = [slope[active]]
        for share in (0.5, 1):
            offsets = centre[draws] + (radius + share * step * active)[draws, :, None] * direction[draws]
            slopes.append(np.sum(blocks.at(offsets, draws)[1] * direction[draws], axis=-1)[active[draws]])
        (first, middle, last), length = slopes, step[active]

        # Far below the mass so far, an error in the height matters less, unless the density may rise again.
        below = 0 if blocks.has_valleys else np.clip(log_mass[active] - height[active], 0, DEPTH)
        bend = length * np.abs(first - 2 * middle + last) / (MOST_BEND * np.exp(below / 3))
        # Three slopes cannot tell a wide peak from a narrow one between heavy tails, so a peak takes short steps.
        most_turn = np.where((length * first > 1) & (last < 0), 3, 14)
        excess = np.maximum(blocks.fineness * bend, (length * np.abs(last - first) / most_turn) ** 1.5)
        is_good = excess <= 1
        taken = active.copy()
        taken[active] = is_good
        nodes = radius[taken, None] + step[taken, None] * _SHARES
        rises = step[taken, None] * (np.column_stack(slopes)[is_good] @ _UP_TO_NODES)
        mass = (np.exp(rises) * nodes**power) @ _WEIGHTS * step[taken] / 2
        log_mass[taken] = np.logaddexp(log_mass[taken], height[taken] + np.log(mass))
        height[taken] += (length * (first + 4 * middle + last) / 6)[is_good]
        radius[taken] += step[taken]
        slope[taken] = last[is_good]
        log_rest[taken] = height[taken] + np.log(radius[taken] ** power / np.maximum(-slope[taken], 0))
        in_bulk = taken & (height > -5)
        landmark[in_bulk], landmark_height[in_bulk] = radius[in_bulk], height[in_bulk]

        growth = np.fmax(np.minimum(0.8 / np.cbrt(excess), 1.5 if blocks.has_valleys else 3), 0.2)
        step[active] = np.minimum(length * growth, 8 / np.abs(slope[active]))
        active &= log_rest > log_mass - depth if end is None else radius < end * (1 - 1e-12)
    # A ray may stall in a far tail, where the density overflows. That is harmless if little mass is left.
    log_mass = np.where(log_rest < log_mass - DEPTH / 2, np.logaddexp(log_mass, log_rest), np.nan)
    return _Ray(log_mass, np.where(active, np.nan, height), landmark[..., None] * direction, landmark_height)


def _mismatch(blocks: Blocks, centre: Array, ray: _Ray) -> Array:
    """Return each block's mean error in f, by moving one block alone at each draw.

    That shows a jump in the density, which has no slope, and blocks that are not independent after all.
    """
    draws, count = np.arange(len(centre)), centre.shape[1]
    chosen, moved = draws % count, centre.copy()
    moved[draws, chosen] += ray.landmark[draws, chosen]
    errors = np.abs(blocks.at(moved)[0] - blocks.at(centre)[0] - ray.landmark_height[draws, chosen])
    return (np.bincount(chosen, errors, count) + errors.mean()) / (np.bincount(chosen, minlength=count) + 1)
