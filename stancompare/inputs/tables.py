"""Give some rows of a table's columns as the numbers and labels that a model takes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stancompare.arrays import Array, Numbered
from stancompare.errors import InputError
from stancompare.inputs.cells import Cells, no_such
from stancompare.inputs.columns import Column, text_columns
from stancompare.inputs.layout import find_layout
from stancompare.inputs.limits import MOST_ROWS, check_shape
from stancompare.inputs.notation import is_number
from stancompare.records import Reading, as_label
from stancompare.wording import few, listed, rows_named

if TYPE_CHECKING:  # a worker imports this module, and would wait for pandas in vain
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Table:
    origin: str
    columns: tuple[Column, ...]
    at: Array
    """The positions of its rows in the columns, which all groups of a table share."""
    notes: tuple[str, ...] = ()
    may_drop: bool = True
    """Whether --drop-missing applies, which it does not to rows that are to be predicted."""

    def __len__(self) -> int:
        return len(self.at)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def rows(self) -> list[object]:
        return list(self.columns[0].cells.index[self.at])

    def places(self, before: str = "row ", after: str = "") -> Sequence[str]:
        """Return what the user would call each row."""
        rows = self.columns[0].cells.index[self.at]
        if rows.dtype == np.int64:
            return Numbered(before, rows.to_numpy(), after)
        return [f"{before}{row}{after}" for row in rows]

    def take(self, rows: Array) -> "Table":
        return replace(self, at=self.at[rows])

    def find(self, name: str) -> Column | None:
        """Return the column of that name or else, letter case and separators aside, the only one like it."""
        matches = [column for column in self.columns if column.name == name]
        matches = matches or [column for column in self.columns if plain_name(column.name) == plain_name(name)]
        if len(matches) > 1:
            names = listed(column.name for column in matches)
            raise InputError(f"{self.origin} has several columns that could be `{name}`: {names}. Rename them.")
        return matches[0] if matches else None

    def column(self, name: str) -> Column:
        if column := self.find(name):
            return column
        raise no_such(self.origin, "column", name, self.names)

    def reading(self, column: Column) -> Reading:
        """Return how a column is read, to be kept with a fit."""
        if sum(_letters(name) == _letters(column.name) for name in self.names) == 1:
            return column.reading
        return column.reading.model_copy(update={"has_namesake": True})

    def as_fitted(self, name: str, reading: Reading | None) -> Column:
        """Return a column of new rows, read as the fit's was. Results of earlier versions have no reading."""
        if reading and reading.has_namesake and name not in self.names:
            raise InputError(
                f"{self.origin} has no column `{name}`. The fitted table had another with nearly that name, so the "
                "name must be exact."
            )
        return self.column(name).as_fitted(reading) if reading else self.column(name)

    def numbers(self, column: Column) -> Array:
        values = column.values[self.at]
        if (bad := ~np.isfinite(values) & ~column.missing[self.at]).any():
            raise InputError(
                f"`{column.name}` must hold only numbers, but has {self.cells(column, bad)}. "
                "Remove any units or signs such as %, or correct or remove those rows."
            )
        self._refuse_missing(column)
        return values

    def labels(self, column: Column) -> Array:
        self._refuse_missing(column)
        return column.text[self.at]

    def cells(self, column: Column, which: Array) -> str:
        """Quote some cells with their rows, for a message."""
        part = self.take(which)
        return few(f"`{text}` in row {row}" for text, row in zip(column.text[part.at], part.rows, strict=True))

    def _refuse_missing(self, column: Column) -> None:
        if (missing := column.missing[self.at]).any():
            raise InputError(
                f"`{column.name}` is missing in {rows_named(self.take(missing).rows)}. "
                f"Fill in the values, or leave those rows out{' with --drop-missing' if self.may_drop else ''}."
            )


def plain_name(name: str) -> str:
    """Drop letter case and what only separates words. Signs stay, since `fat %` is not `fat`, nor `CD4-` `CD4+`."""
    return (
        re.sub(r"""[\s_.,:;?!'"()\[\]]|(?<=\w)[-/](?=\w)""", "", unicodedata.normalize("NFKC", name).casefold()) or name
    )


@lru_cache(maxsize=4096)  # each of thousands of formulas compares the names again
def _letters(name: str) -> str:
    return re.sub(r"\W", "", plain_name(name))


def look_alike_notes(column: str, labels: Iterable[str]) -> list[str]:
    """Return a note for the first two labels that may be spellings of one, such as `north` and `North.`."""
    seen: dict[str, str] = {}
    for label in labels:
        if not is_number(label) and (earlier := seen.setdefault(plain_name(label), label)) != label:
            return [
                f"In `{column}`, `{earlier}` and `{label}` differ only in letter case or punctuation. "
                "Each is a group of its own."
            ]
    return []


def from_cells(cells: Cells, origin: str) -> Table:
    layout = find_layout(cells, origin)
    return Table(origin, tuple(text_columns(layout, cells)), np.arange(len(layout.rows)), tuple(layout.notes))


def from_frame(frame: "pd.DataFrame", origin: str) -> Table:
    if frame.empty:
        raise InputError(f"There are no values in {origin}.")
    check_shape(origin, *frame.shape)
    columns = (Column(str(name).strip(), cells) for name, cells in frame.items())
    return Table(origin, tuple(columns), np.arange(len(frame)))


def from_stata_or_spss(path: Path) -> Table:
    """Read a file of Stata or SPSS. Values keep their codes beside their labels, unless declared missing."""
    import pyreadstat

    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    try:
        _, about = read(path, metadataonly=True, user_missing=True)
        check_shape(path.name, about.number_rows or 0, about.number_columns or 0)
        frame, _ = read(path, row_limit=MOST_ROWS + 1)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise InputError(f"{path.name} cannot be read ({error}). Save it again, or as CSV.") from None
    # SPSS stores whole numbers as floats, which would make `1.0` a group's label.
    table = from_frame(frame.convert_dtypes().set_axis(range(1, len(frame) + 1)), path.name)
    return replace(table, columns=tuple(_as_declared(column, about) for column in table.columns))


def _as_declared(column: Column, about: Any) -> Column:
    """Add what a file says of a column. It is nominal if it is declared so, or if each of its values has a label."""
    if column.cells.dtype.kind not in "iuf":
        return column
    declared = about.variable_value_labels.get(column.name, {}).items()
    labels = {as_label(code): label.strip() for code, label in declared if not isinstance(code, str) and label.strip()}
    measure = about.variable_measure.get(column.name)
    is_nominal = bool(labels) and (measure == "nominal" or (measure != "scale" and set(column.labels) <= set(labels)))
    ends = np.nan_to_num([(each["lo"], each["hi"]) for each in about.missing_ranges.get(column.name, [])]).tolist()
    return replace(column, value_labels=labels, is_nominal=is_nominal, missing_ranges=tuple(map(tuple, ends)))


def from_parquet(path: Path) -> Table:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            check_shape(path.name, file.metadata.num_rows, file.metadata.num_columns)
            frame = file.read().to_pandas(integer_object_nulls=True)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path.name} cannot be read as Parquet ({error}). Save it again, or as CSV.") from None
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    return from_frame(frame.set_axis(range(1, len(frame) + 1)), path.name)
