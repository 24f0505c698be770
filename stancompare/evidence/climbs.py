"""Climb from many starts at once, by L-BFGS (Nocedal and Wright 2006, algorithm 7.4).

On a small model, one call of the density costs as much as a hundred points in it. So all the climbs share each call.
"""

from typing import NamedTuple

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.target import ValueAndGradient

MEMORY = 6
"""How many moves shape the next. Nocedal and Wright find 3 to 20 enough."""


class Climbed(NamedTuple):
    ends: Array
    values: Array
    flat: Array
    """Whether the climb reached a summit."""


@np.errstate(all="ignore")
def climb(
    target: ValueAndGradient, starts: Array, axes: Array, steps: int = 80, flat: float = 0.02, box: Array | None = None
) -> Climbed:
    """Climb from each start (n, k) until the slope is `flat`. The rows of `axes` are unit steps.

    `box` (2, n, k) holds the lower and upper limits of each climb, and needs the identity for `axes`.
    """
    ends, rows, size = starts.copy(), np.arange(len(starts)), starts.shape[1]
    heights, gradients = target(ends)
    points, values, slopes, summits = ends, heights, gradients @ axes.T, np.zeros(len(rows), bool)
    scale, length = 1 / np.maximum(1, np.linalg.norm(slopes, axis=1, keepdims=True)), np.ones((len(rows), 1))
    history = np.empty((0, 2, len(rows), size))
    for step in range(steps + 1):
        free = True if box is None else points != np.where(slopes > 0, box[1, rows], box[0, rows])
        uphill = slopes * free
        level = np.vecdot(uphill, uphill) <= flat**2
        move = length * _direction(uphill, history, scale) * free
        # A gain that is lost in the value's rounding could not be told from a loss.
        promised = np.vecdot(move, uphill)
        going = ~level & (promised > np.spacing(np.abs(values))) & (length[:, 0] > 1e-12)
        if step == steps or not going.all() or not len(rows):
            ends[rows], heights[rows], summits[rows] = points, values, level & np.isfinite(values)
            if step == steps or not going.any():
                break
            state = rows, points, values, slopes, move, scale, length
            rows, points, values, slopes, move, scale, length = (part[going] for part in state)
            history = history[:, :, going]
        trial = points + move @ axes
        if box is not None:
            trial = np.clip(trial, *box[:, rows])
            move = trial - points
        new_values, gradients = target(trial)
        new_slopes, gain = gradients @ axes.T, (new_values - values)[:, None]
        before, after = np.vecdot(move, slopes)[:, None], np.vecdot(move, new_slopes)[:, None]
        gained = gain > 1e-4 * np.abs(before)
        change = (slopes - new_slopes) * (box is None or move != 0)
        curvature = before - after
        curved = gained & (curvature > 0) & (curvature < np.inf)
        pair = np.where(curved, np.array([move, change]) / np.sqrt(curvature), 0)
        history = np.concatenate([pair[None], history[: MEMORY - 1]])
        scale = np.where(curved, curvature / np.vecdot(change, change)[:, None], np.where(gained, 4 * scale, scale))
        length, values = np.where(gained, 1, length / 5), np.where(gained[:, 0], new_values, values)
        points, slopes = np.where(gained, trial, points), np.where(gained, new_slopes, slopes)
    return Climbed(ends, heights, summits)


def _direction(slopes: Array, history: Array, scale: Array) -> Array:
    """`history` holds the latest move and its change of slope first, scaled so that their product is 1."""
    direction, weights = slopes.copy(), []
    for move, change in history:
        weights.append(np.vecdot(move, direction)[:, None])
        direction -= weights[-1] * change
    direction *= scale
    for move, change in history[::-1]:
        direction += (weights.pop() - np.vecdot(change, direction)[:, None]) * move
    return direction
