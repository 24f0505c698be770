"""Load whatever the user gave as data: a table, a Stan JSON file, a dict or an array."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import stanio

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.inputs.cells import no_such, r_dump_refusal, sheet_cells, text_cells
from stancompare.inputs.columns import Column
from stancompare.inputs.limits import check_bytes
from stancompare.inputs.nested import plain_values, too_large
from stancompare.inputs.stan_json import read_json
from stancompare.inputs.tables import Table, from_cells, from_frame, from_parquet, from_stata_or_spss, look_alike_notes
from stancompare.tools.paths import user_path
from stancompare.wording import listed, rows_named

if TYPE_CHECKING:  # a worker imports this module, and would wait for pandas in vain
    import pandas as pd

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNREAD = (".sas7bdat", ".npy", ".npz", ".pkl", ".gz", ".zip", ".stan")


@dataclass(frozen=True)
class Sample:
    """One column of numbers, for the built-in models."""

    name: str
    values: Array
    rows: Sequence[str]
    is_of_table: bool = True
    """What the user would call each value's place, such as `row 7`."""


@dataclass(frozen=True)
class Data:
    """Either Stan's variables or a table."""

    description: str
    checksum: str
    variables: Mapping[str, Any]
    table: Table | None = None
    group: tuple[str, str] | None = None
    """The column and the label that chose these rows."""

    def groups(self, column: str, *, drop_missing: bool = False) -> dict[str, "Data"]:
        """Split the rows by label, in order of first appearance. Rows without a label are refused, or dropped."""
        import pandas as pd

        if self.table is None:
            raise InputError(f"--by needs a table, but {self.description} holds Stan variables. Give a CSV file.")
        table, by = self.table, self.table.column(column)
        if (blank := by.text[table.at] == "").any():
            rows = rows_named(table.take(blank).rows)
            if not drop_missing or blank.all():
                advice = "Give every row a group, or leave those out with --drop-missing."
                raise InputError(f"`{by.name}` is empty in {rows}. {advice}")
            table = replace(table.take(~blank), notes=(*table.notes, f"Dropped for an empty `{by.name}`: {rows}."))
        codes, labels = pd.factorize(by.text[table.at])
        table = replace(table, notes=(*table.notes, *look_alike_notes(by.name, labels)))
        rows_of_groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        groups = {}
        for label, members in zip(labels, rows_of_groups, strict=True):
            description = f"{self.description} ({by.name} = {label})"
            checksum = _checksum(repr((self.checksum, by.name, label)).encode())
            groups[label] = Data(description, checksum, {}, table.take(members), (by.name, label))
        return groups

    @property
    def candidates(self) -> list[Column]:
        """Return the columns that a model could take unnamed. It takes one only if there is no other."""
        columns = [] if self.table is None else list(self.table.columns)
        columns = [column for column in columns if not self.group or column.name != self.group[0]]
        # A lone column is the one that was meant, whatever it holds, and the message can then name its rows.
        return columns if len(columns) == 1 else [column for column in columns if column.quantitative]

    def numeric_column(self, name: str | None) -> tuple[Table, Column]:
        """Return the built-in models' column, in its table. A Stan variable makes a table of its own."""
        if self.table is None:
            table = self._variable_as_table(name)
            return table, table.columns[0]
        if name is not None:
            return self.table, self.table.column(name)
        self._one_of([column.name for column in self.candidates], self.table.names)
        return self.table, self.candidates[0]

    def sample(self, column: str | None) -> Sample:
        return self.sample_of(*self.numeric_column(column))

    def sample_of(self, table: Table, column: Column) -> Sample:
        places = table.places(f"{column.name}[", "]") if self.table is None else table.places()
        return Sample(column.name, table.numbers(column), places, self.table is not None)

    def _variable_as_table(self, name: str | None) -> Table:
        import pandas as pd

        arrays = {key: np.asarray(value, dtype=object) for key, value in self.variables.items()}
        if name is None:
            lists = [key for key, array in arrays.items() if array.ndim == 1]
            name = "y" if "y" in lists else self._one_of(lists, list(arrays))
        elif name not in arrays:
            raise no_such(self.description, "column", name, list(arrays))
        if arrays[name].ndim > 1:
            raise InputError(f"`{name}` has several dimensions. The built-in models take one list of numbers.")
        values = pd.Series(arrays[name].ravel(), pd.RangeIndex(1, arrays[name].size + 1)).infer_objects()
        return from_frame(values.to_frame(name), f"`{name}`")

    def _one_of(self, numeric: list[str], names: list[str]) -> str:
        if not numeric:
            has = f" It has {listed(names)}." if names else ""
            raise InputError(f"{self.description} has no column of numbers for the built-in models.{has}")
        if len(numeric) > 1:
            choices = listed(numeric)
            raise InputError(f"{self.description} has several numeric columns: {choices}. Choose one with --column.")
        return numeric[0]


def load_data(data: Any, *, sheet: str | None = None) -> Data:
    """Load an array, a Series, a DataFrame, a dict, or the path of a table or of Stan JSON."""
    if data is None:
        raise InputError("There are no data. Give a file with --data, or try --example nb10.")
    path = user_path(data) if isinstance(data, str | os.PathLike) else None
    if sheet is not None and (path is None or path.suffix.lower() not in _WORKBOOKS):
        raise InputError(f"--sheet is for workbooks, and {path.name if path else 'the data'} is none. Leave it out.")
    if isinstance(data, Data):
        return data
    if path is not None:
        try:
            return _from_file(path, sheet)
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    if isinstance(data, Mapping | list | tuple):
        data = plain_values(data, "the data")
    if isinstance(data, Mapping):
        try:
            return Data("the data", _checksum(stanio.dump_stan_json(data).encode()), data)
        except (TypeError, ValueError) as error:
            raise InputError(f"A dict of data must hold numbers and arrays of numbers ({error}).") from None
    frame = _frame(data)
    table = from_frame(frame, "the data")
    try:
        return Data("the data", _checksum(frame.to_csv(index=False, lineterminator="\n").encode()), {}, table)
    except ValueError:  # Python refuses to write an integer of thousands of digits
        raise too_large("the data") from None


def _frame(data: Any) -> "pd.DataFrame":
    import pandas as pd

    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame("y" if data.name is None else data.name)
    array = data if isinstance(data, np.ndarray) else np.asarray(data, dtype=object)
    if array.ndim > 1:
        raise InputError(f"The data are an array of shape {array.shape}. Give one dimension, a DataFrame or a dict.")
    array = np.atleast_1d(array)
    columns = {name: array[name] for name in array.dtype.names} if array.dtype.names else {"y": array}
    return pd.DataFrame(columns).infer_objects()


def _from_file(path: Path, sheet: str | None) -> Data:
    if not path.is_file():
        problem = f"{path} is a folder. Name a file in it." if path.is_dir() else f"There is no data file {path}."
        raise InputError(problem)
    suffix = path.suffix.lower()
    if suffix in (".r", ".rdump"):
        raise r_dump_refusal(path)
    if suffix in (".rds", ".rda", ".rdata"):
        raise InputError(
            f"{path.name} is in R's own format, which is not read. In R, save a data frame with `write.csv`, or a "
            "list of Stan's variables with `cmdstanr::write_stan_json`."
        )
    if suffix in _UNREAD:
        formats = "CSV, Excel, Parquet, Stata, SPSS or Stan JSON"
        raise InputError(f"{path.name} is not in a format for data. Give {formats}.")
    check_bytes(path.name, path.stat().st_size)
    checksum = _checksum(path.read_bytes())
    if suffix == ".json":
        return Data(path.name, checksum, read_json(path))
    if suffix in (".parquet", ".pq"):
        return Data(path.name, checksum, {}, from_parquet(path))
    if suffix in (".dta", ".sav", ".zsav"):
        return Data(path.name, checksum, {}, from_stata_or_spss(path))
    if suffix not in _WORKBOOKS:
        return Data(path.name, checksum, {}, from_cells(text_cells(path), path.name))
    name, cells = sheet_cells(path, sheet)
    origin = f"{path.name} (sheet {name})"
    return Data(origin, _checksum(f"{checksum} {name}".encode()), {}, from_cells(cells, origin))


def _checksum(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
