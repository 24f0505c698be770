"""Variables and their cells, as messages name them."""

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
    """Whole variables by their names, and parts of one by their first few cells."""
    names = []
    for variable, own in env.variable_of(ids):
        positions = np.unique(ids[own]) - env.offsets[variable]
        few = [cell_name(env, variable, position) for position in positions[:3]]
        names += [variable.name] if len(positions) == env.size(variable) else few + ["..."] * (len(positions) > 3)
    return listed(names).replace("`...`", "more")
