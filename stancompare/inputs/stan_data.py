"""Check data against a program's `data` block, before anything is compiled."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.inputs.tables import Table
from stancompare.language.printer import declaration
from stancompare.language.syntax import Program
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.evaluate import new_env
from stancompare.symbolic.graph import Variable
from stancompare.symbolic.names import cell_name
from stancompare.symbolic.random_points import bounds
from stancompare.symbolic.trace import trace_declarations
from stancompare.symbolic.views import Environment
from stancompare.wording import listed, rows_named


def declared_data(
    program: Program, given: Mapping[str, Any], origin: str, table: Table | None = None, matched: Collection[str] = ()
) -> dict[str, Any]:
    """Return the variables that the program declares, as arrays of the declared shapes.

    `origin` names the data. Those in `matched` came from `table`, so that messages can name its rows and columns.
    """
    variables = trace_declarations(program).variables
    data: dict[str, Any] = {}
    for at, variable in enumerate(variables):
        where = declaration(variable.declared)
        env = None
        with contextlib.suppress(Unknown, KeyError):  # sizes that only Stan can work out are left to Stan
            env = new_env(variables[: at + 1], data, {})
        if variable.name not in given and not (env and env.size(variable) == 0):
            missing = [later for later in variables[at:] if later.name not in given]
            raise _lacking(variables, missing, given, origin, table)
        value = given.get(variable.name, [])
        data[variable.name] = _array(variable, value, where) if variable.type.plain else value
        if env and variable.type.plain:
            data[variable.name] = _shaped(variable, data[variable.name], env.shapes[variable], where)
            with contextlib.suppress(Unknown):
                _check_bounds(variable, env, where, table if variable.name in matched else None)
    return data


def _lacking(
    variables: Sequence[Variable], missing: list[Variable], given: Mapping[str, Any], origin: str, table: Table | None
) -> InputError:
    if table is not None:
        # A size or a number of groups follows from its array, so the array is what to ask for.
        sizes = {getattr(dim, "name", None) for array in missing for dim in array.declared.sized.dims}
        sizes |= {getattr(array.declared.upper, "name", None) for array in missing if array.type.base == "int"}
        missing = [variable for variable in missing if variable.name not in sizes]
    first, names = missing[0], list(given if table is None else table.names)
    has = f" It has {listed(names)}." if names else ""
    if first.type.rank == 0:
        advice = f" Give a constant with --set {first.name}=VALUE."
    elif table is None:
        advice = ""
    elif first.type.rank == 1:
        advice = f" Choose its column with --fill {first.name}=COLUMN, or give --set '{first.name}=[1, 2]'."
    elif first.type.rank == 2:
        advice = f" Choose its columns with --fill {first.name}=COLUMN,COLUMN, or give the data as Stan JSON."
    else:
        advice = " A table cannot hold that: give the data as Stan JSON."
    if close := get_close_matches(first.name, given.keys() - {variable.name for variable in variables}, n=1):
        advice += f" Is `{close[0]}` meant to be `{first.name}`?"
    lacks = listed(variable.name for variable in missing)
    return InputError(f"{origin} lacks {lacks}: {declaration(first.declared)}.{has}{advice}")


def _array(variable: Variable, value: Any, where: str) -> Array:
    name = variable.name
    try:
        incomplete = any(item is None for item in np.asarray(value, dtype=object).flat)
        array = np.empty(0) if incomplete else np.asarray(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` must be numbers in rows of equal length ({error}). {where}.") from error
    if incomplete:
        raise InputError(f"`{name}` has missing values, which Stan cannot take. {where}.")
    if variable.type.base != "int":
        return array
    if (bad := array[~((array == np.round(array)) & (np.abs(array) < 2**31))]).size:
        raise InputError(f"`{name}` holds {bad[0]:g}, which is no 32-bit integer. {where}.")
    return array.astype(np.int64)


def _shaped(variable: Variable, array: Array, shape: tuple[int, ...], where: str) -> Array:
    # R writes a vector of one value as a bare number, and an empty matrix as [].
    if array.shape == shape or (array.size <= 1 and min(shape, default=1) >= 0 and array.size == np.prod(shape)):
        return array.reshape(shape)
    shapes = array.shape, shape
    have, want = (" by ".join(map(str, size)) + " values" if size else "a single number" for size in shapes)
    raise InputError(f"`{variable.name}` is {have}, but must be {want}: {where}.")


def _check_bounds(variable: Variable, env: Environment, where: str, table: Table | None) -> None:
    if variable.declared.lower or variable.declared.upper:
        values = env.data[variable.name].ravel()
        low, high = (bound[:, 0] for bound in bounds(env, variable))
        if (outside := np.flatnonzero(~((low <= values) & (values <= high)))).size:
            if table is not None and variable.type.rank:
                rows = rows_named(table.take(np.unique(outside // (len(values) // len(table)))).rows)
                raise InputError(
                    f"`{variable.name}` is out of bounds in {rows}, starting with {values[outside[0]]:g}: {where}. "
                    "Correct the data or the bounds."
                )
            raise InputError(f"`{cell_name(env, variable, outside[0])}` is {values[outside[0]]:g}, but {where}.")
