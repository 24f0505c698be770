"""Refuse input that is too large. Each limit is checked before the work that it guards."""

from stancompare.errors import InputError

MOST_BYTES = 500 * 10**6
MOST_ROWS = 5_000_000
MOST_CELLS = 100_000_000


def check_bytes(name: str, size: int) -> None:
    if size > MOST_BYTES:
        sizes = f"{size / 1e6:,.0f} MB, and the limit is {MOST_BYTES / 1e6:,.0f} MB"
        raise InputError(f"{name} is {sizes}. Save only the rows and columns that the models use.")


def check_shape(name: str, rows: int, columns: int = 1) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"{name} has {rows:,} rows, and the limit is {MOST_ROWS:,}. Compare the models on a part.")
    if rows * columns > MOST_CELLS:
        sizes = f"{rows * columns:,} cells, and the limit is {MOST_CELLS:,}"
        raise InputError(f"{name} has {sizes}. Save only the columns that the models use.")
