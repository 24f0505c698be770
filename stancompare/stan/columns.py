"""Convert between Stan's flat columns of output and one array for each variable."""

import math
from collections.abc import Iterable

import numpy as np

from stancompare.arrays import Array

STATS: dict[str, tuple[str, type]] = {
    "lp__": ("lp", float),
    "accept_stat__": ("acceptance_rate", float),
    "stepsize__": ("step_size", float),
    "treedepth__": ("tree_depth", int),
    "n_leapfrog__": ("n_steps", int),
    "divergent__": ("diverging", bool),
    "energy__": ("energy", float),
}
"""The sampler's own columns, with ArviZ's names for them."""


def by_variable(names: list[str], rows: Array) -> dict[str, Array]:
    """Split rows (n, columns) into an array (n, ...) for each variable, leaving out tuples and complex numbers."""
    arrays, end = {}, len(names)
    while end:
        # A variable's last column has its largest indices, which are its shape.
        (name, *indices), size = names[end - 1].split("."), 1
        if ":" not in name and all(map(str.isdigit, indices)):
            size = math.prod(shape := tuple(map(int, indices)))
            arrays[name] = rows[:, end - size : end].reshape(len(rows), *shape, order="F")
        end -= size
    return dict(reversed(arrays.items()))


def as_columns(variables: Iterable[Array]) -> Array:
    """Join arrays (n, ...) into rows (n, columns), which undoes `by_variable`."""
    return np.hstack([values.reshape(len(values), -1, order="F") for values in variables])
