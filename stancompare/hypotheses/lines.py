"""Find, for each condition of a hypothesis, a direction along which its quantity rises, and where it meets a bound."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.optimize.elementwise import find_root

from stancompare.arrays import Array
from stancompare.request import Condition

Quantities = Callable[[Array], Array]
"""This maps points (n, k) to the quantity of each condition: (n, conditions)."""

REACHES = 4.0 ** np.arange(1, 12)
"""A bound is looked for at these distances along a line, in standard deviations."""
STEP = 1e-4
HUGE = 1e150
MOST_CANDIDATES = 4


@dataclass(frozen=True)
class Lines:
    """These are all the lines in one direction. A point's position on its line is in standard deviations."""

    quantity: Callable[[Array], Array]
    condition: Condition
    direction: Array
    centre: Array
    dual: Array
    """The position is `dual @ (point - centre)`, so `dual @ direction` is 1."""

    def position(self, points: Array) -> Array:
        return (points - self.centre) @ self.dual

    def moved(self, points: Array, positions: Array) -> Array:
        return points + (positions - self.position(points))[:, None] * self.direction

    def slope(self, points: Array, step: float = STEP) -> Array:
        above, below = np.split(
            self.quantity(np.vstack([points + sign * step * self.direction for sign in (1, -1)])), 2
        )
        return (above - below) / (2 * step)

    def bend(self, points: Array) -> float:
        """Return how far the quantity is from linear along these points' lines, which is 0 to rounding if it is."""
        below, here, above = (self.quantity(points + step * self.direction) for step in (-1, 0, 1))
        return float(np.nan_to_num(np.mean(np.abs((above + below - 2 * here) / (above - below))), nan=np.inf))

    def ends(self, points: Array) -> Array:
        """Return the positions (2, n) between which the condition holds on each point's line. They may be infinite."""
        bounds = np.array([self.condition.low, self.condition.high], float)
        finite = np.unique(bounds[np.isfinite(bounds)])
        bases = np.tile(self.moved(points, np.zeros(len(points))), (len(finite), 1))
        ends = np.repeat(bounds[:, None], len(points), axis=1)
        ends[np.isfinite(bounds)] = self._crossings(bases, np.repeat(finite, len(points))).reshape(len(finite), -1)
        return ends

    def _crossings(self, bases: Array, bounds: Array) -> Array:
        """Return the distance along each line to its bound. A secant finds it at once if the quantity is linear."""
        at_base, beside = np.split(self.quantity(np.vstack([bases, bases + self.direction])), 2)
        distances = (bounds - at_base) / (beside - at_base)
        is_usable = (beside > at_base) & (np.abs(distances) < REACHES[-1])
        missed = self.quantity(bases + np.where(is_usable, distances, 0)[:, None] * self.direction) - bounds
        if (curved := ~(is_usable & (np.abs(missed) < 1e-10 * (beside - at_base)))).any():
            distances[curved] = self._searched(bases[curved], bounds[curved], np.where(at_base < bounds, 1, -1)[curved])
        return distances

    def _searched(self, bases: Array, bounds: Array, side: Array) -> Array:
        def overshoot(distance: Array, rows: Array) -> Array:
            values = self.quantity(bases[rows] + (side[rows] * distance)[:, None] * self.direction)
            # Where the quantity has no value, the search turns back.
            return np.clip(np.nan_to_num(side[rows] * (values - bounds[rows]), nan=HUGE), -HUGE, HUGE)

        near, far = np.zeros(len(bases)), np.full(len(bases), np.inf)
        # A call of the quantity costs more than a point does, so the rarely needed reaches are tried together.
        for reaches in (REACHES[:1], REACHES[1:]):
            if len(pending := np.flatnonzero(np.isinf(far))):
                values = overshoot(np.repeat(reaches, len(pending)), np.tile(pending, len(reaches)))
                is_past = values.reshape(len(reaches), -1) > 0
                far[pending] = np.where(is_past, reaches[:, None], np.inf).min(axis=0)
                near[pending] = np.where(far[pending] > REACHES[0], far[pending] / 4, 0)
        if len(rows := np.flatnonzero(np.isfinite(far))):
            root = find_root(overshoot, (near[rows], far[rows]), args=(rows,), tolerances={"xatol": 1e-11}, maxiter=100)
            far[rows] = root.x
        return side * far


def coordinates_read(quantities: Quantities, points: Array, others: Array) -> Array:
    """Return the coordinates on which the quantities depend, by giving blocks of them the values of other points."""
    unchanged = quantities(points)

    def read_among(block: Array) -> list[int]:
        changed = points.copy()
        changed[:, block] = others[:, block]
        if np.array_equal(quantities(changed), unchanged, equal_nan=True):
            return []
        return (
            block.tolist() if len(block) == 1 else [at for half in np.array_split(block, 2) for at in read_among(half)]
        )

    return np.array(read_among(np.arange(points.shape[1])), int)


def choose_lines(
    quantities: Quantities,
    conditions: Sequence[Condition],
    draws: Array,
    read: Array,
    merit: Callable[[dict[int, Lines]], float],
    hubs: Sequence[int],
) -> dict[int, Lines]:
    """Give lines to as many conditions as possible, by number. No line crosses the boundary of an earlier condition."""
    centre, scales = draws.mean(axis=0), draws[:, read].std(axis=0)
    standard = (draws - centre)[:, read] / scales
    precision = np.linalg.pinv(standard.T @ standard / len(draws), hermitian=True)
    # The coordinates that no quantity reads move with their regression on the others, which keeps the draws' shape.
    axes = precision @ standard.T @ (draws - centre) / len(draws)
    # Given any hubs, though, the others keep their sparse Hessian only if they stay where they are.
    axes *= not hubs
    axes[:, read] = np.diag(scales)
    probes = draws[np.linspace(0, len(draws) - 1, 32 + 2 * len(read)).astype(int)]
    chosen: dict[int, Lines] = {}
    boundaries = np.zeros((1, len(read)))
    for number, condition in enumerate(conditions):

        def quantity(points: Array, number: int = number) -> Array:
            return quantities(points)[:, number]

        candidates = []
        normals = _normals(quantity, probes, axes)
        # A line that moves a hub bends the others' conditional distribution, so it is the last resort.
        sparing = null_space(np.vstack([boundaries, np.eye(len(read))[np.isin(read, hubs)]]), rcond=1e-5)
        for way in _rising(normals, sparing) or _rising(normals, null_space(boundaries, rcond=1e-5)):
            unit, dual = way / np.sqrt(way @ precision @ way), np.zeros(len(centre))
            dual[read] = precision @ unit / scales
            candidates.append(Lines(quantity, condition, unit @ axes, centre, dual))
        if candidates:
            lines = max(candidates, key=lambda candidate: merit(chosen | {number: candidate}))
            ends = lines.ends(probes)
            crossings = np.vstack([lines.moved(probes[np.isfinite(end)], end[np.isfinite(end)]) for end in ends])
            chosen[number] = lines
            boundaries = np.vstack([boundaries, _normals(quantity, crossings if len(crossings) else probes, axes)])
    return chosen


def _normals(quantity: Callable[[Array], Array], points: Array, axes: Array) -> Array:
    """Return the quantity's gradient at each point, scaled to length 1, or zeros where it has none: (n, axes)."""
    above, below = (quantity(np.concatenate(points[:, None] + sign * STEP * axes)) for sign in (1, -1))
    gradients = (above - below).reshape(len(points), -1)
    return np.nan_to_num(gradients / np.linalg.norm(gradients, axis=1, keepdims=True))


def _rising(normals: Array, free: Array) -> list[Array]:
    """List some directions among the `free` ones along which the quantity rises at every point, steadiest first."""
    ways = np.vstack([np.eye(normals.shape[1]), normals.mean(axis=0)]) @ free @ free.T
    slopes = ways @ normals.T
    signs = np.sign(slopes.mean(axis=1, keepdims=True))
    rises = np.flatnonzero((signs * slopes > 1e-6).all(axis=1))
    steadiest = rises[np.argsort(np.log(signs * slopes)[rises].std(axis=1).round(3), kind="stable")]
    units = (signs * ways)[steadiest] / np.linalg.norm(ways[steadiest], axis=1, keepdims=True)
    return list(units[~np.tril(units @ units.T > 1 - 1e-6, -1).any(axis=1)][:MOST_CANDIDATES])
