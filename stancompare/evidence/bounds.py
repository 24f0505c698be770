"""Map between an interval and the whole line by Stan's logs and logits. An end is infinite where there is no bound."""

import numpy as np
from scipy.special import expit

from stancompare.arrays import Array
from stancompare.evidence.target import Functions

End = Array | float


def _by_ends(low: End, high: End, both: End, only_low: End, only_high: End, neither: End) -> Array:
    below, above = np.isfinite(low), np.isfinite(high)
    return np.where(below, np.where(above, both, only_low), np.where(above, only_high, neither))


@np.errstate(all="ignore")
def within(free: Array, low: End, high: End) -> Array:
    """Map the whole line to an interval."""
    return _by_ends(low, high, low + (high - low) * expit(free), low + np.exp(free), high - np.exp(-free), free)


@np.errstate(all="ignore")
def unbounded(x: Array, low: End, high: End) -> Array:
    """Undo `within`."""
    from_low, from_high = np.log(x - low), -np.log(high - x)
    return _by_ends(low, high, from_low + from_high, from_low, from_high, x)


@np.errstate(all="ignore")
def log_slope(free: Array, low: End, high: End) -> Array:
    """Return the log of the derivative of `within`."""
    between = np.log(high - low) - np.logaddexp(0, free) - np.logaddexp(0, -free)
    return _by_ends(low, high, between, free, -free, 0.0)


def without_bounds(given: Functions, low: Array, high: Array) -> Functions:
    """Return the density of the unbounded coordinates, to which `given.steps` already refers."""

    def log_density(free: Array) -> Array:
        x = within(free, low, high)
        # Rounding can put a point on its bound, where the density may have a pole.
        inside = ((low < x) & (x < high)).all(axis=1)
        values = np.full(len(free), -np.inf)
        if inside.any():
            values[inside] = given.log_density(x[inside]) + log_slope(free[inside], low, high).sum(axis=1)
        return values

    def gradient(free: Array) -> Array:
        of_log_slope = _by_ends(low, high, 1 - 2 * expit(free), 1.0, -1.0, 0.0)
        return given.slopes(within(free, low, high)) * np.exp(log_slope(free, low, high)) + of_log_slope

    return Functions(log_density, gradient if given.gradient else None, given.steps)
