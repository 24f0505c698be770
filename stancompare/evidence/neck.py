"""Estimate the mass in a funnel's neck, beyond the last draw.

A sampler that cannot enter the neck leaves no trace of it in the draws, nor in a proposal fitted to them. But with
the funnel's scale held fixed the other coordinates are close to normal, so Laplace's approximation over them gives
the scale's marginal density anywhere (Tierney and Kadane 1986). It is matched to the draws where there are many.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence.laplace import Mode, find_mode, log_volume
from stancompare.evidence.proposal import Fold
from stancompare.evidence.target import Target

NARROWING = 3
"""A neck is where the other coordinates' squared gradients are this many times their usual size."""
MOST_STEPS = 8


def neck_mass(fold: Fold, hub: int, edge: float, target: Target, hessian: Callable[[Array], Array]) -> float:
    """Return the posterior's share beyond `edge`, an extreme of coordinate `hub`, or 0 if no neck is there."""
    rest = np.delete(np.arange(fold.draws.shape[1]), hub)
    sign = np.sign(edge - np.median(fold.draws[:, hub]))
    outward = sign * fold.draws[:, hub]
    steepness = np.sum((fold.gradients * fold.draws.std(axis=0))[:, rest] ** 2, axis=1)
    inner, anchor, outer, last = np.quantile(outward, [0.75, 0.85, 0.95, 0.98])
    if not (np.median(steepness[outward >= last]) > NARROWING * np.median(steepness) and outer > inner):
        return 0.0

    def conditional_mode(position: float, start: Array) -> Mode | None:
        def value_and_gradient(points: Array) -> tuple[Array, Array]:
            values, gradients = target.value_and_gradient(np.insert(points, hub, sign * position, axis=1))
            return values, gradients[:, rest]

        def curvature(point: Array) -> Array:
            return hessian(np.insert(point, hub, sign * position))[np.ix_(rest, rest)]

        return find_mode(value_and_gradient, curvature, start, max_steps=15)

    step = outward.std()
    start = fold.draws[outward >= inner][:, rest].mean(axis=0)
    heights: list[float] = []
    for position in [anchor, *(sign * edge + step * np.arange(MOST_STEPS))]:
        if (mode := conditional_mode(position, start)) is None:
            break
        start = mode.point
        heights.append(mode.value + log_volume(mode))
        if len(heights) > 2 and heights[-1] < heights[1] - 3:
            break
    log_density = np.array(heights[1:]) - heights[:1] + np.log(0.2 / (outer - inner))
    # Exact where the log density is linear between the steps.
    return float(step * np.sum(np.exp(log_density[:-1]) * special.exprel(np.diff(log_density))))
