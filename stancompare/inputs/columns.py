"""Decide what the cells of a table's column mean. That is settled on all its rows, whichever of them are used."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.inputs.cells import Cells
from stancompare.inputs.layout import Layout
from stancompare.inputs.nested import plain_values
from stancompare.inputs.notation import NO_LABEL, NO_NUMBER, decimal_marks, is_number, is_quantity, is_two_way, number

if TYPE_CHECKING:  # a worker imports this module, and would wait for pandas in vain
    import pandas as pd

TRUTH = {"false": 0, "true": 1, "no": 0, "yes": 1}


@dataclass(frozen=True)
class FileNotation:
    """What the rest of a file says about a column that could be read in two ways."""

    marks: Callable[[], set[str]]
    """The decimal marks that its columns prove."""
    semicolons: bool
    stored: frozenset[str]


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: "pd.Series"
    """Indexed by the rows' numbers as the user knows them."""
    notation: FileNotation | None = None
    """None for a DataFrame, where a point is never a thousands mark."""

    @cached_property
    def _stored(self) -> bool:
        return self.cells.dtype.kind in "iuf"

    @cached_property
    def _distinct(self) -> tuple[Array, list[str]]:
        import pandas as pd

        codes, values = pd.factorize(self.cells.astype(object).where(self.cells.notna(), "").map(self._shown))
        return codes, [_cleaned(value) for value in values.tolist()]

    def _shown(self, cell: object) -> str:
        cell = cell if isinstance(cell, str | float) else plain_values(cell, f"`{self.name}`")
        return "" if cell is None else str(cell)

    def _each(self, function: Callable[[str], object], dtype: type) -> Array:
        codes, texts = self._distinct
        return np.array([function(text) for text in texts], dtype=dtype)[codes]

    @cached_property
    def text(self) -> Array:
        return self._each(str, object)

    @cached_property
    def numeric(self) -> bool:
        """Say whether any cell is a number."""
        return bool(self.cells.notna().any()) if self._stored else any(map(is_number, self._distinct[1]))

    @cached_property
    def quantitative(self) -> bool:
        """Say whether a user could mean to model this column, even if its numbers carry units."""
        return self.numeric or 2 * sum(map(is_quantity, self.labels)) > len(self.labels)

    @cached_property
    def missing(self) -> Array:
        if self._stored:
            return self.cells.isna().to_numpy()
        return self._each((NO_NUMBER if self.numeric else NO_LABEL).__contains__, bool)

    @cached_property
    def values(self) -> Array:
        """Return the numbers, with NaN where a cell is no number."""
        if self._stored:
            return self.cells.to_numpy(float, na_value=np.nan)
        decimal, stored = self._decimal, self.notation.stored if self.notation else ()
        return self._each(lambda text: number(text, "." if text in stored else decimal), float)

    @cached_property
    def labels(self) -> list[str]:
        """Return the labels in the order of their indices: a categorical's own, and otherwise alphabetical."""
        if self.cells.dtype == "category":
            return [_cleaned(str(label)) for label in self.cells.cat.categories]
        return sorted(set(self._distinct[1]) - NO_LABEL, key=alphabetical)

    @cached_property
    def logical(self) -> bool:
        return not self.numeric and all(label.lower() in TRUTH for label in self.labels)

    @cached_property
    def _typed(self) -> list[str]:
        """Return the cells that are text in the file, and so follow somebody's notation."""
        return [text for text in self._distinct[1] if not (self.notation and text in self.notation.stored)]

    @cached_property
    def marks(self) -> dict[str, str]:
        return decimal_marks(self._typed)

    @cached_property
    def notes(self) -> list[str]:
        """Say how a number that could be read in two ways was read."""
        if self._stored:
            return []
        thousands = "," if self._decimal == "." else "."
        marked = [text for text in self._typed if thousands in text and is_two_way(text)]
        return [f"In `{self.name}`, `{text}` is read as {number(text, self._decimal):g}." for text in marked[:1]]

    @cached_property
    def _decimal(self) -> str:
        texts, marks = self._typed, dict(self.marks)
        doubtful = [text for text in texts if is_two_way(text)]
        if not self.notation and (points := [text for text in doubtful if "." in text]):
            marks.setdefault(".", points[0])
        if len(marks) == 2:
            raise InputError(
                f"`{self.name}` has a decimal point in {self._place(marks['.'])} and a decimal comma in "
                f"{self._place(marks[','])}. Write all its numbers the same way."
            )
        if marks:
            return next(iter(marks))
        if not doubtful:
            return "."
        elsewhere = self.notation.marks() if self.notation else set()
        if len(elsewhere) == 1:
            return next(iter(elsewhere))
        commas = [text for text in doubtful if "," in text]
        if not commas and self.notation and not self.notation.semicolons and not _hundreds(texts, doubtful):
            return "."
        text = (commas or doubtful)[0]
        small, large = sorted([number(text), number(text, ",")], key=abs)
        raise InputError(
            f"In `{self.name}`, {self._place(text)} could be {small:g} or {large:g}, and nothing in the table says "
            f"which. Remove the thousands marks or, if it is a decimal, write it as `{text}0`."
        )

    def _place(self, text: str) -> str:
        return f"row {self.cells.index[int(np.argmax(self.text == text))]} (`{text}`)"


def text_columns(layout: Layout, cells: Cells) -> list[Column]:
    import pandas as pd

    def marks() -> set[str]:
        return {mark for column in columns for mark in column.marks}

    index, notation = pd.Index(layout.rows), FileNotation(marks, cells.separator == ";", cells.stored)
    named = zip(layout.names, layout.columns, strict=True)
    # Arrow holds a million cells in a tenth of the memory that Python's strings take.
    columns = [Column(name, pd.Series(texts, index, dtype="string[pyarrow]"), notation) for name, texts in named]
    return columns


def alphabetical(label: str) -> tuple[str, str]:
    return label.casefold(), label


def _cleaned(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _hundreds(texts: list[str], doubtful: list[str]) -> bool:
    """Say whether these could be whole numbers on both sides of a thousand, as `987` and `1.024` are."""
    return any(len(text) == 3 and text.isdigit() for text in texts) and min(map(number, doubtful)) < 10
