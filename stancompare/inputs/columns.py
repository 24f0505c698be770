"""Decide what the cells of a table's column mean. That is settled on all its rows, whichever of them are used."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.inputs.cells import Cells
from stancompare.inputs.layout import Layout
from stancompare.inputs.nested import plain_values
from stancompare.inputs.notation import (
    NO_LABEL,
    NO_NUMBER,
    decimal_marks,
    digits,
    is_number,
    is_quantity,
    is_two_way,
    number,
)
from stancompare.records import Reading
from stancompare.wording import rows_named

if TYPE_CHECKING:  # a worker imports this module, and would wait for pandas in vain
    import pandas as pd

TRUTH = {"false": 0, "true": 1, "no": 0, "yes": 1}
_MISSING_CODE = re.compile(r"-[1-9]|-?(9+|9+[78]|88+|77+)")
"""Numbers that surveys use for a missing value."""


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
    value_labels: Mapping[str, str] = field(default_factory=dict)
    """The labels that an SPSS or Stata file gives to numbers."""
    is_nominal: bool = False
    """Whether those numbers are only codes."""
    missing_ranges: tuple[tuple[float, float], ...] = ()
    fitted: Reading | None = None
    """For new rows, the reading of the fitted ones."""
    _as_fitted: dict[object, "Column"] = field(default_factory=dict, init=False, repr=False)

    def as_fitted(self, reading: Reading) -> "Column":
        # Hundreds of formulas may ask for the same reading, and the cells are parsed once for all.
        key = reading.decimal, reading.has_thousands, reading.missing
        if key not in self._as_fitted:
            self._as_fitted[key] = replace(self, fitted=reading, missing_ranges=self.missing_ranges + reading.missing)
        return self._as_fitted[key]

    @cached_property
    def reading(self) -> Reading:
        numbers = self.values[np.isfinite(self.values)]
        has_mark = (numbers % 1).any() or (self.numeric and not self._stored and any(map(is_two_way, self._typed)))
        return Reading(
            kind=self.kind,
            decimal=("." if self._stored else self._decimal) if has_mark else None,
            has_thousands=bool((np.abs(numbers) >= 1000).any()),
            missing=self.missing_ranges,
            codes=self.codes,
        )

    @property
    def kind(self) -> Literal["numbers", "labels"]:
        return "labels" if not self.numeric or self.is_nominal or self.cells.dtype == "category" else "numbers"

    @cached_property
    def codes(self) -> dict[str, str]:
        """Return the label of each code of a nominal variable. One that is shared or reads as missing has both."""
        if not self.is_nominal:
            return {}
        named = {code: code for code in self.labels} | dict(self.value_labels)
        counts = Counter([*named.values(), *NO_LABEL])
        return {code: label if counts[label] == 1 else f"{label} ({code})" for code, label in named.items()}

    def digits(self, text: str) -> str | None:
        """Return a cell's number as it was saved, but with a decimal point and no thousands marks."""
        is_stored = self._stored or (self.notation and text in self.notation.stored)
        return digits(text, "." if is_stored else self._decimal)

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
        codes = NO_NUMBER if self.numeric else NO_LABEL
        missing = self.cells.isna().to_numpy() if self._stored else self._each(codes.__contains__, bool)
        for low, high in self.missing_ranges:
            missing = missing | ((low <= self.values) & (self.values <= high))
        return missing

    @cached_property
    def values(self) -> Array:
        """Return the numbers, with NaN where a cell is no number."""
        if self._stored:
            return self.cells.to_numpy(float, na_value=np.nan)
        return self._each(lambda text: float(self.digits(text) or "nan"), float)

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
        """Say how a number that could be read in two ways was read, and which numbers may be codes."""
        notes = self._code_notes() if self.kind == "numbers" else []
        if self._stored:
            return notes
        thousands = "," if self._decimal == "." else "."
        marked = [text for text in self._typed if thousands in text and is_two_way(text)]
        return [f"In `{self.name}`, `{x}` is read as {number(x, self._decimal):g}." for x in marked[:1]] + notes

    def _code_notes(self) -> list[str]:
        """Warn of a number such as -999 that lies far from all the others, or that its file gives a label."""
        distinct = np.unique(self.values[np.isfinite(self.values)])
        # Codes lie at the ends, a few at most. A 9 beside answers from 1 to 5 is one, but not beside 0 to 6.
        codes = [value for value in {*distinct[:3], *distinct[-3:]} if _MISSING_CODE.fullmatch(f"{value:.15g}")]
        others, notes = np.setdiff1d(distinct, codes), []
        for code in sorted(codes) if len(others) else ():
            gap = max(others[0] - code, code - others[-1])
            is_far = gap >= np.ptp(others) * (1 if 0 < code < 10 else 0.5) and (len(others) >= 5 or gap >= 50)
            if gap > 0 and (is_far or f"{code:.15g}" in self.value_labels):
                notes.append(
                    f"Warning: `{self.name}` is {code:.15g} in {rows_named(self.cells.index[self.values == code])}, "
                    "which looks like a code for a missing value, but is read as a number. If it is a code, write NA."
                )
        if self.value_labels:
            notes.append(f"`{self.name}` is read as numbers, though its file has labels for some of them.")
        return notes

    @cached_property
    def _decimal(self) -> Literal[".", ","]:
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
            return "." if "." in marks else ","
        if not doubtful:
            return "."
        elsewhere = self.notation.marks() if self.notation else set()
        # The fit's notation holds for new rows, unless their own file or the size of the fitted numbers is against it.
        if (fitted := self.fitted) and fitted.decimal:
            is_usual = all((fitted.decimal not in text) == fitted.has_thousands for text in doubtful)
            elsewhere = elsewhere | ({fitted.decimal} if elsewhere or is_usual else {".", ","})
        if len(elsewhere) == 1:
            return "." if "." in elsewhere else ","
        commas = [text for text in doubtful if "," in text]
        may_be_thousands = _hundreds(texts, doubtful) or (fitted and (fitted.has_thousands or elsewhere))
        if not commas and self.notation and not self.notation.semicolons and not may_be_thousands:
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
