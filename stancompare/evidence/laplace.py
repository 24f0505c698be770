"""Compute Laplace's approximation, as in Villani's and Draper's lectures.

    log integral of exp f  ~  f(u*) + (k/2) log 2 pi - (1/2) log det(-H)

at a maximum u* with Hessian H. The maximum is found by Newton's method, whose steps and stopping rule do not
depend on the units of any coordinate.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.target import ValueAndGradient

SINGULAR = 1e-10
"""Below this, an eigenvalue of the precision scaled to a unit diagonal is lost in the Hessian's rounding."""
SETTLED = 0.01
"""The last two Hessians must agree this well on the log volume. They never do on a plateau, or in rounding noise.
The first flat point is accepted only if they agree far better, since one more step would square its error."""


@dataclass(frozen=True)
class Mode:
    point: Array
    value: float
    precision: Array
    """Minus the Hessian, positive definite."""

    def axes(self) -> Array:
        """Return A (k, k), whose rows are one standard deviation along conjugate directions. The covariance is A'A."""
        scale, curvatures, directions = self.decomposed
        return (directions / np.sqrt(curvatures)).T / scale

    @cached_property
    def decomposed(self) -> tuple[Array, Array, Array]:
        """Return the root of the diagonal, and the eigenvalues and eigenvectors once the diagonal is scaled to 1."""
        scale = np.sqrt(np.abs(np.diag(self.precision)))
        scale = np.where(scale > 0, scale, 1)
        curvatures, directions = np.linalg.eigh(self.precision / scale / scale[:, None])
        return scale, curvatures, directions


def log_volume(mode: Mode) -> float:
    scale, curvatures, _ = mode.decomposed
    return float(len(scale) / 2 * np.log(2 * np.pi) - np.log(scale).sum() - np.log(curvatures).sum() / 2)


def log_mass(mode: Mode) -> float:
    return mode.value + log_volume(mode)


def squared_distance(mode: Mode, points: Array) -> Array:
    offsets = points - mode.point
    return np.vecdot(offsets @ mode.precision, offsets)


def nearest(modes: Sequence[Mode], points: Array) -> Array:
    """Return the mode whose normal approximation is highest at each point."""
    return np.argmax([mode.value - squared_distance(mode, points) / 2 for mode in modes], axis=0)


def find_mode(
    value_and_gradient: ValueAndGradient, hessian: Callable[[Array], Array], start: Array, *, max_steps: int = 60
) -> Mode | None:
    """Return the local maximum above `start`, or None unless it is finite and has a definite, settled curvature.

    `value_and_gradient` maps (n, k) to (n,) and (n, k); `hessian` maps (k,) to (k, k).
    """
    point = np.array(start, dtype=float)
    if not point.size:
        return Mode(point, float(value_and_gradient(point[None])[0][0]), np.empty((0, 0)))
    volume, flat_steps = np.inf, 0
    with np.errstate(all="ignore"):
        for _ in range(max_steps):
            (value,), (gradient,) = value_and_gradient(point[None])
            mode = Mode(point, float(value), -hessian(point))
            if not (np.isfinite(value) and np.isfinite(gradient).all() and np.isfinite(mode.precision).all()):
                return None
            scale, curvatures, directions = mode.decomposed
            slopes = gradient / scale @ directions
            along = slopes / np.maximum(np.abs(curvatures), SINGULAR)
            step, promise = directions @ along / scale, slopes @ along  # which is twice the expected gain
            # The promise is held against the least that rounding of the point allows.
            flat = promise < 1e-8 + np.sum((np.spacing(point) * scale) ** 2)
            previous, volume = volume, log_volume(mode) if curvatures[0] > SINGULAR else np.inf
            if flat and abs(volume - previous) < (SETTLED if flat_steps else SETTLED**3):
                return mode if _is_quadratic(mode, value_and_gradient) else None
            flat_steps += flat
            if flat_steps > 5:
                return None
            # Close to the top, values differ by less than their rounding and cannot judge a step.
            moved = point + step if promise < 1e-6 else _search(value_and_gradient, point, value, step)
            if moved is None and not flat:
                return None
            point = point if moved is None else moved
    return None


def _search(value_and_gradient: ValueAndGradient, point: Array, value: float, step: Array) -> Array | None:
    """Return the best point along the step, among ever shorter lengths until one gains."""
    for lengths in 2.0 ** -np.arange(-1, 59).reshape(-1, 6):
        trials = point + lengths[:, None] * step
        values = value_and_gradient(trials)[0]
        if values.max() > value:
            return trials[values.argmax()]
    return None


def _is_quadratic(mode: Mode, value_and_gradient: ValueAndGradient) -> bool:
    """Say whether the density falls as the Hessian says. It does not at a kink, a wall or a plateau."""
    steps = 0.01 * mode.axes()
    drops = mode.value - value_and_gradient(mode.point + np.vstack([steps, -steps]))[0]
    ratios = drops.reshape(2, -1).sum(axis=0) / 0.01**2
    return bool(np.all((ratios > 0.5) & (ratios < 2)))
