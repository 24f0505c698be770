"""Continue a density past the point where a double can no longer tell a parameter from its bound.

Under gamma(0.001, 0.001) and no events, half of a rate's posterior lies below the smallest double. So close to a
bound, a density is nearly always a power of the distance. Its log is then a straight line on the unconstrained scale.
"""

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.target import ValueAndGradient

FARTHEST = 600.0
"""exp(-600) leaves room in a double for a gradient, which divides by it."""
NEAREST = 15.0
"""Within this distance of 0, no unconstrained value is close enough to its bound to matter."""
RESOLVED = 2e-9
"""At this relative distance from a bound other than 0, rounding and curvature each spoil only the eighth digit."""
STRAIGHT = 1e-3
"""Over the last twentieth of the way, the slope may change by this share. A lognormal prior's changes by 0.05."""


@np.errstate(divide="ignore", invalid="ignore")
def limits_of(low: Array, high: Array) -> tuple[float, float]:
    """Return the unconstrained values between which parameters with these bounds keep their digits."""
    width = np.where(np.isfinite(high - low), high - low, 1)
    near_low, near_high = (
        float(np.clip(np.log(width / RESOLVED / np.nan_to_num(np.abs(end), posinf=0)), NEAREST, FARTHEST).min())
        for end in (low, high)
    )
    # With only an upper bound, Stan approaches it as the unconstrained value falls.
    return (-near_low, near_high) if np.isfinite(low).all() else (-near_high, near_low)


def continued(evaluate: ValueAndGradient, points: Array, limits: Array) -> tuple[Array, Array]:
    """Return values and gradients, with NaN unless a point lies beyond the `limits` (2, k) on a straight tail."""
    edges = np.clip(points, *limits)
    rows = np.flatnonzero((edges != points).any(axis=1) & np.isfinite(points).all(axis=1))
    edges, beyond = edges[rows], points[rows] - edges[rows]
    steps = np.max(20 * np.abs(beyond) / np.maximum(np.abs(edges), 1), axis=1, keepdims=True, initial=0)
    values, both = evaluate(np.vstack([edges, edges - beyond / steps]))
    (at_edge, inside), (gradients, inner) = np.split(values, 2), np.split(both, 2)
    with np.errstate(all="ignore"):
        rise, bend = np.vecdot(gradients, beyond), np.vecdot(gradients - inner, beyond)
        straight = np.isfinite(at_edge + inside + rise) & (np.abs(bend) <= STRAIGHT * np.abs(rise))
        # The slope can depend on other parameters, as on a gamma prior's shape.
        gradients = gradients + np.where(beyond == 0, steps * (gradients - inner), 0)
    all_values, all_gradients = np.full(len(points), np.nan), np.zeros(points.shape)
    all_values[rows], all_gradients[rows] = np.where(straight, at_edge + rise, np.nan), gradients
    return all_values, all_gradients
