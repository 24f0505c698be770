"""Make trial points: arbitrary valid values of the parameters, at which to compare two expressions.

Two different analytic functions agree at a random point with probability 0. The points come in several sizes, since
a large covariate can saturate a function at one size and hide a difference.
"""

import numpy as np
from scipy.special import softmax

from stancompare.arrays import Array
from stancompare.evidence.bounds import within
from stancompare.symbolic.functions import INF
from stancompare.symbolic.graph import Variable
from stancompare.symbolic.views import Environment

SIZES = np.array([0.8, 0.8, 0.8, 0.02, 0.0005])
TOLERANCE = 1e-9


def random_env(env: Environment, parameters: list[Variable], sizes: Array = SIZES) -> Environment:
    values: dict[Variable, Array] = {}
    env = env.at(values, len(sizes), guess=True)
    for variable in parameters:
        # By name, so that a parameter has the same values in every program.
        rng = np.random.default_rng(list(variable.name.encode()))
        free = rng.normal(size=(*env.shapes[variable], len(sizes))) * sizes
        match variable.declared.constraint:
            case "simplex" | "row_stochastic_matrix":
                free = softmax(free, axis=-2)
            case "column_stochastic_matrix":
                free = softmax(free, axis=-3)
            case "ordered" | "positive_ordered":
                free = np.cumsum(np.exp(free), axis=-2)
            case "":
                free = within(free.reshape(-1, len(sizes)), *bounds(env, variable))
            case _:
                free = np.exp(free)
        values[variable] = free.reshape(-1, len(sizes))
    return env


def bounds(env: Environment, variable: Variable, positions: Array | None = None) -> tuple[Array, Array]:
    """Return the declared bounds of some cells, each (cells, 1 or width)."""
    positions = np.arange(env.size(variable)) if positions is None else positions
    least = 0.0 if variable.declared.constraint == "positive_ordered" else -INF
    low, high = (
        np.full((len(positions), 1), default) if bound is None else env.cells(variable, positions, bound).values()
        for bound, default in ((variable.declared.lower, least), (variable.declared.upper, INF))
    )
    return low, high


def same(first: Array | float, second: Array | float) -> Array:
    """Say for each row whether two values agree at all trial points where both are numbers, and at one at least."""
    first, second = np.broadcast_arrays(first, second)
    known = ~(np.isnan(first) | np.isnan(second))
    agree = np.isclose(first, second, rtol=TOLERANCE, atol=0)
    return np.asarray((agree | ~known).all(axis=1) & known.any(axis=1))


def is_one(log_values: Array) -> Array:
    with np.errstate(over="ignore"):
        return same(np.exp(log_values), 1.0)
