"""Stan's flat columns of output."""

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
    """Stan's flat columns as one array for each variable, rows first. Tuples and complex numbers are left out."""
    shapes: dict[str, tuple[int, list[str]]] = {}
    for at, column in enumerate(names):
        name, *indices = column.split(".")
        shapes[name] = at + 1, indices
    plain = {
        name: (end, tuple(map(int, last)))
        for name, (end, last) in shapes.items()
        if ":" not in name and all(map(str.isdigit, last))
    }
    return {
        name: rows[:, end - int(np.prod(shape, dtype=int)) : end].reshape(len(rows), *shape, order="F")
        for name, (end, shape) in plain.items()
    }


def as_columns(variables: Iterable[Array]) -> Array:
    """The inverse of `by_variable`."""
    return np.hstack([values.reshape(len(values), -1, order="F") for values in variables])
