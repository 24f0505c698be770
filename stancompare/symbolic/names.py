"""Name variables and their cells in messages."""

from collections.abc import Iterable

import numpy as np

from stancompare.arrays import Array
from stancompare.symbolic.graph import Variable
from stancompare.symbolic.views import Environment
from stancompare.wording import listed


def named(variables: Iterable[Variable]) -> str:
    return listed(sorted(variable.name for variable in variables))


def cell_name(env: Environment, variable: Variable, position: int) -> str:
    at = np.unravel_index(position, env.shapes[variable]) if env.shapes[variable] else ()
    return f"{variable.name}[{', '.join(str(index + 1) for index in at)}]" if at else variable.name


def cell_names(env: Environment, ids: Array) -> str:
    """Name whole variables by their names, and a part of one by its first three cells."""
    names = []
    for variable, mask in env.variable_of(ids):
        positions = np.unique(ids[mask]) - env.offsets[variable]
        if len(positions) == env.size(variable):
            names.append(variable.name)
        else:
            names += [cell_name(env, variable, at) if rank < 3 else "..." for rank, at in enumerate(positions[:4])]
    return listed(names).replace("`...`", "more")
