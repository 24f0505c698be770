"""Draw each family's outcome at the linear predictor (draw, row). Each also gives the mean and the variance."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.formulas.families.record import Given, Simulated

Simulator = Callable[[Array, Given, Any], Simulated]


def normal(eta: Array, given: Given, rng: Any) -> Simulated:
    return eta + given["sigma"] * rng.normal(size=eta.shape), eta, np.broadcast_to(given["sigma"] ** 2, eta.shape)


def known_errors(eta: Array, given: Given, rng: Any) -> Simulated:
    return normal(eta, {"sigma": given.get("standard_errors", np.zeros(1))}, rng)


def student_t(eta: Array, given: Given, rng: Any) -> Simulated:
    # The variance is not used, since its posterior mean is infinite.
    errors = rng.standard_t(given["nu"], eta.shape)
    return eta + given["sigma"] * errors, eta, np.broadcast_to(given["sigma"] ** 2, eta.shape)


def lognormal(eta: Array, given: Given, rng: Any) -> Simulated:
    logs, _, variance = normal(eta, given, rng)
    mean = np.exp(eta + variance / 2)
    return np.exp(logs), mean, mean**2 * np.expm1(given["sigma"] ** 2)


def binomial(eta: Array, given: Given, rng: Any) -> Simulated:
    chance, trials = scipy.special.expit(eta), given["trials"]
    return 1.0 * rng.binomial(trials, chance), trials * chance, trials * chance * (1 - chance)


def poisson(eta: Array, _: Given, rng: Any) -> Simulated:
    return _count_at(mean := np.exp(eta), rng), mean, mean


def negative_binomial(eta: Array, given: Given, rng: Any) -> Simulated:
    mean, shape = np.exp(eta), given["shape"]
    return _count_at(mean * rng.gamma(shape, size=eta.shape) / shape, rng), mean, mean + mean**2 / shape


def weibull(eta: Array, given: Given, rng: Any) -> Simulated:
    scale, sigma = np.exp(eta), given["sigma"]
    first, second = scipy.special.gamma(1 + sigma), scipy.special.gamma(1 + 2 * sigma)
    return scale * rng.gamma(1.0, size=eta.shape) ** sigma, scale * first, scale**2 * (second - first**2)


def gamma(eta: Array, given: Given, rng: Any) -> Simulated:
    mean, shape = np.exp(eta), given["shape"]
    return mean * rng.gamma(shape, size=eta.shape) / shape, mean, mean**2 / shape


def beta(eta: Array, given: Given, rng: Any) -> Simulated:
    mean, rest, shape = scipy.special.expit(eta), scipy.special.expit(-eta), given["shape"]
    least = np.finfo(float).tiny  # NumPy refuses a shape that has underflowed to 0
    return rng.beta(mean * shape + least, rest * shape + least), mean, mean * rest / (1 + shape)


def beta_binomial(eta: Array, given: Given, rng: Any) -> Simulated:
    (chance, mean, variance), trials = beta(eta, given, rng), given["trials"]
    return 1.0 * rng.binomial(trials, chance), trials * mean, trials * variance * (given["shape"] + trials)


def ordinal(eta: Array, given: Given, rng: Any) -> Simulated:
    values, uniform = given["categories"], rng.random(eta.shape)
    drawn, mean, square = np.zeros(eta.shape, int), np.zeros(eta.shape), np.zeros(eta.shape)
    steps = values - values[0]
    for at, cutpoint in enumerate(given["cutpoints"].T):
        above = scipy.special.expit(eta - cutpoint[:, None])
        drawn += uniform < above
        mean += above * (steps[at + 1] - steps[at])
        square += above * (steps[at + 1] ** 2 - steps[at] ** 2)
    return values[drawn], values[0] + mean, square - mean**2


def with_zeros(counts: Simulator) -> Simulator:
    def simulate(eta: Array, given: Given, rng: Any) -> Simulated:
        (drawn, mean, variance), zi = counts(eta, given, rng), given["zi"]
        return np.where(rng.random(eta.shape) < zi, 0, drawn), (1 - zi) * mean, (1 - zi) * (variance + zi * mean**2)

    return simulate


def _count_at(rate: Array, rng: Any) -> Array:
    # NumPy cannot draw a larger count, whose noise would be lost in rounding anyway.
    return np.where(rate < 1e18, rng.poisson(np.fmin(rate, 1e18)), rate)
