"""The largest problems that are taken on. Past these, time and memory grow faster than anyone would wait for."""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.language.flatten import flatten
from stancompare.language.syntax import Call, Program
from stancompare.options import Settings
from stancompare.request.model import Model
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.evaluate import new_env
from stancompare.symbolic.graph import carries, varies, walk
from stancompare.symbolic.trace import trace

MOST_PARAMETERS = 5_000
"""The Hessian and the proposal's covariance are dense."""
MOST_WITH_EFFECTS = 25_000
"""A mixed model's effects need neither, but their draws are kept: 0.8 GB, in each of a few copies."""
MOST_OBSERVATIONS = 1_000_000
"""LOO keeps a few hundred numbers for each."""
MOST_DRAWN_VALUES = 200_000_000
MOST_GROUPS = 20_000


def check_limits(model: Model, settings: Settings | None = None, stored: Mapping[str, Array] | None = None) -> None:
    """Refuse too large a model from its declarations and its data, with no work that grows with its size.

    `stored` holds the transformed data, where a size rests on a value that only the compiled program can work out.
    """
    program = model.program()
    if program is None:
        return
    data = {node.name: np.asarray(model.data[node.name]) for node in program.declared("data") if node.sized.type.plain}
    parameters = _count_parameters(program, data, stored or {})
    by_chains = model.existing is not None or (settings is not None and settings.sampler == "nuts")
    if parameters > (MOST_PARAMETERS if by_chains else MOST_WITH_EFFECTS):
        raise too_many_parameters(model, parameters)
    if sum(values.size for values in data.values()) > MOST_OBSERVATIONS:
        outcome = model.overrides.outcome & data.keys() or _modelled_data(program, data)
        if (count := sum(data[name].size for name in outcome)) > MOST_OBSERVATIONS:
            raise InputError(
                f"`{model.name}` has {count:,} observations, and the limit is {MOST_OBSERVATIONS:,}. Use a sample."
            )
    if settings and settings.chains * settings.draws * max(parameters, 20) > MOST_DRAWN_VALUES:
        raise InputError(
            f"The draws of `{model.name}` would be over {MOST_DRAWN_VALUES:,} numbers. Lower --draws or --chains."
        )


def too_many_parameters(model: Model, count: int) -> InputError:
    return InputError(
        f"`{model.name}` has {count:,} parameters, and the limit is {MOST_PARAMETERS:,}. It is {MOST_WITH_EFFECTS:,} "
        "for a mixed model whose normal effects are integrated out, with no chains. Integrate latent values out, or "
        "use fewer groups."
    )


def _count_parameters(program: Program, data: Mapping[str, Array], stored: Mapping[str, Array]) -> int:
    """Count the numbers in the parameters block, leaving out any variable whose size cannot be worked out."""
    blocks = {title: program.block(title) for title in ("data", "transformed data", "parameters")}
    declarations, count = replace(program, blocks=blocks), 0
    with contextlib.suppress(Unknown, RecursionError):
        for variable in trace(declarations, flatten(declarations)).parameters:
            with contextlib.suppress(Unknown):
                count += math.prod(new_env([variable], data, stored).shapes[variable])
    return count


def _modelled_data(program: Program, data: Mapping[str, Array]) -> set[str]:
    """Name the largest data variable on the left of each density."""
    modelled = set()
    with contextlib.suppress(Unknown, RecursionError):
        for node in walk(effect.value for effect in trace(program, flatten(program)).increments):
            if isinstance(node, Call) and node.name.endswith(("_lpdf", "_lpmf")) and not varies(node.args[0]):
                names = sorted({variable.name for variable in carries(node.args[0])} & data.keys())
                modelled.update(sorted(names, key=lambda name: data[name].size)[-1:])
    return modelled
