"""Checking data against a program's `data` block, before anything is compiled."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.canonical import Unknown
from stancompare.audit.doubts import cell_name, listed
from stancompare.audit.symbols import Variable
from stancompare.audit.trace import trace_declarations
from stancompare.audit.trials import bounds
from stancompare.audit.values import new_world
from stancompare.audit.views import World
from stancompare.errors import InputError
from stancompare.stan.syntax import Program


def declared_data(program: Program, given: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """The variables that the program declares, as arrays of the declared shapes. `origin` names the data."""
    variables = trace_declarations(program).variables
    data: dict[str, Any] = {}
    for at, variable in enumerate(variables):
        place = variable.declared.place
        where = f"{place.file}, line {place.line}, declares `{place.text}`"
        world = None
        with contextlib.suppress(Unknown, KeyError):  # sizes that only Stan can work out are left to Stan
            world = new_world(variables[: at + 1], data, {})
        if variable.name not in given and not (world and world.size(variable) == 0):
            missing = [later.name for later in variables[at:] if later.name not in given]
            has = f" It has {listed(given)}." if given else ""
            raise InputError(f"{origin} lacks {listed(missing)}: {where}.{has}")
        value = given.get(variable.name, [])
        data[variable.name] = _array(variable, value, where) if variable.type.plain else value
        if world and variable.type.plain:
            data[variable.name] = _shaped(variable, data[variable.name], world.shapes[variable], where)
            with contextlib.suppress(Unknown):
                _check_bounds(variable, world, where)
    return data


def _array(variable: Variable, value: Any, where: str) -> Array:
    name = variable.name
    try:
        if any(item is None for item in np.asarray(value, dtype=object).flat):
            raise InputError(f"`{name}` has missing values, which Stan cannot take. {where}.")
        array = np.asarray(value, dtype=float)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` must be numbers in rows of equal length ({error}). {where}.") from error
    if variable.type.base != "int":
        return array
    if (bad := array[~((array == np.round(array)) & (np.abs(array) < 2**31))]).size:
        raise InputError(f"`{name}` holds {bad[0]:g}, which is no 32-bit integer. {where}.")
    return array.astype(np.int64)


def _shaped(variable: Variable, array: Array, shape: tuple[int, ...], where: str) -> Array:
    # R writes a vector of one value as a bare number, and an empty matrix as [].
    if array.shape == shape or (array.size <= 1 and min(shape, default=1) >= 0 and array.size == np.prod(shape)):
        return array.reshape(shape)
    have, want = (
        " by ".join(map(str, dims)) + " values" if dims else "a single number" for dims in (array.shape, shape)
    )
    raise InputError(f"`{variable.name}` is {have}, but must be {want}: {where}.")


def _check_bounds(variable: Variable, world: World, where: str) -> None:
    if variable.declared.lower or variable.declared.upper:
        values = world.data[variable.name].ravel()
        low, high = (bound[:, 0] for bound in bounds(world, variable))
        if (outside := np.flatnonzero(~((low <= values) & (values <= high)))).size:
            raise InputError(f"`{cell_name(world, variable, outside[0])}` is {values[outside[0]]:g}, but {where}.")
