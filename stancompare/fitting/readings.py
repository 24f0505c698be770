"""What the audit's own evaluation needs, to be set beside an engine's."""

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Analysis
from stancompare.evidence.target import in_rounding_noise
from stancompare.stan.columns import by_variable
from stancompare.stan.density import Density
from stancompare.symbolic.views import Environment

MOST_ROUNDING = 0.005
"""A larger gap between two log densities is never put down to rounding, since it would show in a Bayes factor."""


def env_at(analysis: Analysis, density: Density, points: Array) -> Environment:
    """Return the environment in which the audit evaluates expressions at these unconstrained points (n, k)."""
    values = by_variable(density.names(), density.constrain(points))
    parameters = {
        variable: values[variable.name].reshape(len(points), -1).T
        for variable in analysis.traced.parameters
        if variable.name in values
    }
    return analysis.env.at(parameters, len(points))


def clear_draws(density: Density, draws: Array, count: int) -> Array:
    """Pick so many evenly spaced draws (n, k), and keep those at which the density has its digits, if any has."""
    points = np.clip(draws[np.linspace(0, len(draws) - 1, count).astype(int)], *density.limits)
    noisy = in_rounding_noise(points, density)
    return points if noisy.all() else points[~noisy]


def tolerance(density: Density, points: Array, size: Array) -> Array:
    """Return how far two right evaluations of the log density may differ, if its parts add up to `size`.

    Where large parts cancel within a term, the error is far above the last digit: a count of 1e8 has parts of 1e9 in a
    Poisson term near -10. Third differences over tiny steps hold only that error.
    """
    steps = 1e-12 * (1 + np.abs(points)) * np.arange(4)[:, None, None]
    values = density.log_density(np.concatenate(points + steps)).reshape(len(steps), -1)
    with np.errstate(invalid="ignore"):
        rounding = 2 * float(np.nan_to_num(np.abs(np.diff(values, 3, axis=0))).max())
    return 1e-5 + 1e-9 * size + min(rounding, MOST_ROUNDING)
