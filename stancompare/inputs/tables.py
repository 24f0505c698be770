"""Tables of text, and the numbers in them."""

from pathlib import Path

import numpy as np
import pandas as pd

from stancompare.arrays import Array
from stancompare.errors import InputError


def read_table(path: Path) -> pd.DataFrame:
    """Indexed by line number."""
    try:
        table = pd.read_csv(path, dtype=str, header=None, keep_default_na=False, skip_blank_lines=False)
    except ValueError as error:
        raise InputError(f"{path} cannot be read as CSV: {error}") from error
    table.index += 1
    return table.iloc[1:].set_axis(list(table.iloc[0]), axis=1)


def numeric_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns if pd.to_numeric(table[name], errors="coerce").notna().any()]


def numbers(column: pd.Series) -> Array:
    values = pd.to_numeric(column, errors="coerce").to_numpy(float)
    if (bad := ~np.isfinite(values)).any():
        rows = ", ".join(f"{text!r} in row {row}" for row, text in column[bad].head(5).items())
        raise InputError(f"`{column.name}` must hold only numbers, but has {rows}. Correct or remove those rows.")
    return values
