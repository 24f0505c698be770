"""Whatever the user gave as data: a Stan JSON file, a table, a dict or an array."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import stanio

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.inputs.tables import numbers, numeric_columns, read_table


@dataclass(frozen=True)
class Sample:
    """One column of numbers, for the built-in models."""

    name: str
    values: Array
    rows: list[str]
    """What the user would call each value's place, such as `row 7`."""


@dataclass(frozen=True)
class Data:
    description: str
    checksum: str
    variables: Mapping[str, Any]
    table: pd.DataFrame | None = None

    def for_stan(self, model: str) -> Mapping[str, Any]:
        if self.table is not None:
            raise InputError(f"`{model}` needs its data as a Stan JSON file or a dict, not as a table.")
        return self.variables

    def sample(self, column: str | None) -> Sample:
        names = list(self.variables if self.table is None else self.table.columns)
        if column is None:
            column = self._only_column()
        elif column not in names:
            raise InputError(f"{self.description} has no column `{column}`. It has {_listed(names)}.")
        if self.table is not None:
            return Sample(column, numbers(self.table[column]), [f"row {row}" for row in self.table.index])
        if np.ndim(np.asarray(self.variables[column], dtype=object)) > 1:
            raise InputError(f"`{column}` has several dimensions. The built-in models take one list of numbers.")
        values = pd.Series(np.atleast_1d(np.asarray(self.variables[column], dtype=object)), name=column)
        values.index += 1
        return Sample(column, numbers(values), [f"{column}[{row}]" for row in values.index])

    def _only_column(self) -> str:
        if self.table is not None:
            names = numeric_columns(self.table)
        else:
            names = [name for name, value in self.variables.items() if np.ndim(np.asarray(value, dtype=object)) == 1]
            names = ["y"] if "y" in names else names
        if not names:
            raise InputError(f"{self.description} has no column of numbers for the built-in models.")
        if len(names) > 1:
            raise InputError(
                f"{self.description} has several numeric columns: {_listed(names)}. Choose one with --column."
            )
        return names[0]


def load_data(data: Any) -> Data:
    if data is None:
        raise InputError("There are no data. Give a file with --data, or try --example nb10.")
    if isinstance(data, str | Path):
        return _from_file(Path(data))
    if isinstance(data, Mapping):
        return Data("the data", _checksum(stanio.dump_stan_json(data).encode()), data)
    if isinstance(data, pd.Series):
        data = data.to_frame("y" if data.name is None else data.name)
    if not isinstance(data, pd.DataFrame):
        if np.ndim(data) > 1:
            raise InputError(
                f"The data are an array of shape {np.shape(data)}. Give one dimension, a DataFrame or a dict."
            )
        data = pd.DataFrame({"y": np.atleast_1d(data)})
    table = data.rename(columns=str)
    return Data("the data", _checksum(table.to_csv(index=False).encode()), {}, table)


def _from_file(path: Path) -> Data:
    if not path.is_file():
        raise InputError(f"There is no data file {path}.")
    checksum = _checksum(path.read_bytes())
    if path.suffix.lower() != ".json":
        return Data(path.name, checksum, {}, read_table(path))
    try:
        variables = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(variables, dict):
        raise InputError(f'{path} must hold one JSON object, such as {{"N": 3, "y": [1.2, 0.7, 3.1]}}.')
    return Data(path.name, checksum, variables)


def _checksum(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
