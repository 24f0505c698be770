"""Hold each cell's text with the numbers behind it, so that a table's display and its DataFrame cannot differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stancompare.rounding import NONE, briefly, fixed, with_error

if TYPE_CHECKING:
    import pandas as pd

Value = float | str | None


@dataclass(frozen=True)
class Cell:
    text: str
    values: tuple[Value, ...] = ()
    """These are unrounded, in the order of the column's keys."""


EMPTY = Cell(NONE)


def same_keys(*headings: str) -> dict[str, str]:
    return {heading: heading for heading in headings}


def number(value: float | None, places: int) -> Cell:
    return Cell(fixed(value, places), (value,))


def estimate(value: float | None, error: float | None, *, brief: bool = False) -> Cell:
    return Cell((briefly if brief else with_error)(value, error), (value, error))


@dataclass(frozen=True)
class ResultTable:
    title: str
    columns: dict[str, str]
    """This maps each heading to the keys of its values in the DataFrame, with spaces between."""
    rows: Sequence[Sequence[Cell | str]]
    notes: Sequence[str] = ()
    labels: int = 1
    """So many of the first columns hold words."""

    def texts(self) -> list[list[str]]:
        """Return the headings and then the rows, without the columns in which there is nothing."""
        rows = [[cell if isinstance(cell, str) else cell.text for cell in row] for row in self.rows]
        kept = [at for at in range(len(self.columns)) if at < self.labels or any(row[at] != NONE for row in rows)]
        return [[row[at] for at in kept] for row in (list(self.columns), *rows)]

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        columns: dict[str, pd.Series] = {}
        for at, keys in enumerate(self.columns.values()):
            cells = [(cell,) if isinstance(cell := row[at], str) else cell.values for row in self.rows]
            for place, key in enumerate(keys.split()):
                values = [cell[place] if place < len(cell) else None for cell in cells]
                columns[key] = pd.Series(values, dtype=float if all(value is None for value in values) else None)
        return pd.DataFrame(columns).set_index(list(columns)[: self.labels])
