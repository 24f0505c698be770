"""Find the table among a file's cells: its header, and the titles, row numbers and totals around it."""

import re
from dataclasses import dataclass, field
from itertools import islice

from stancompare.errors import InputError
from stancompare.inputs.cells import Cells
from stancompare.inputs.limits import check_shape
from stancompare.inputs.notation import NO_NUMBER, is_number, is_value
from stancompare.inputs.summary_rows import observed_rows
from stancompare.wording import rows_named


@dataclass
class Layout:
    names: list[str]
    columns: list[list[str]]
    rows: list[int]
    notes: list[str] = field(default_factory=list)
    """How the file was read, and what was left out."""


def find_layout(cells: Cells, origin: str) -> Layout:
    if not cells.rows:
        raise InputError(f"{origin} is empty.")
    top = dict(islice(cells.rows.items(), 200))
    header = _header(top, origin)
    rows = [at for at in cells.rows if at > header]
    if not rows:
        raise InputError(f"{origin} has a header and no rows of data.")
    body = [cells.rows[at] for at in rows]
    names, width = cells.rows.get(header, []), max(map(len, body))
    check_shape(origin, len(rows), width)
    if header and width > len(names):
        _refuse_long_rows(rows, body, len(names), origin)

    layout = Layout([], [], rows, list(cells.notes))
    for at in range(max(width, len(names))):
        name, column = _cell(names, at), [_cell(row, at) for row in body]
        if name or any(column):
            layout.names.append(" ".join(name.split()))
            layout.columns.append(column)
    if not header:
        _name_bare_list(layout, origin)
    if titles := [at for at in top if at < header]:
        layout.notes.append(f"The header of {origin} is row {header}. Left out above it: {rows_named(titles)}.")
    count, notes = observed_rows(layout.columns, rows, origin)
    layout.rows, layout.columns = rows[:count], [column[:count] for column in layout.columns]
    layout.notes += notes
    _drop_row_numbers(layout, origin)
    layout.names = [name or f"column {at}" for at, name in enumerate(layout.names, 1)]
    if len(layout.names) == 1 and (empty := sorted(set(range(rows[0], rows[-1])) - set(rows))):
        layout.notes.append(f"Skipped as empty in {origin}: {rows_named(empty)}. Write NA for a missing value.")
    return layout


def _cell(row: list[str], at: int) -> str:
    return row[at] if at < len(row) else ""


def _header(rows: dict[int, list[str]], origin: str) -> int:
    """Return the number of the header's row, or 0 if there is none."""
    lower = list(rows.values())[len(rows) // 2 :]
    filled = {at: [row[at] for row in lower if _cell(row, at)] for at in range(max(map(len, lower)))}
    used = [at for at, cells in filled.items() if cells]
    numeric = [at for at in used if 2 * sum(map(_is_datum, filled[at])) >= len(filled[at])]
    first = next(iter(rows))
    if rows[first] == ["", *map(str, range(len(rows[first]) - 1))]:  # pandas, for columns without names
        return first
    data = (at for at, row in rows.items() if 2 * sum(_is_datum(_cell(row, col)) for col in numeric) > len(numeric))
    start = next(data, None)
    if start is None:
        return first

    # The first column may be row names, with no header of its own.
    named = {at: sum(bool(_cell(row, col)) for col in used[1:] or used) for at, row in rows.items() if at < start}
    fullest = max(named.values(), default=0)
    if not fullest:
        return start if len(used) > 1 and not any(map(is_number, rows[start])) else 0
    header = max(at for at in named if named[at] == fullest)
    while named.get(header - 1) == fullest and any(is_number(_cell(rows[header], col)) for col in numeric):
        header -= 1  # that was a row of data with text among its numbers
    above = header - 1
    while above in named:
        if named[above] == fullest and not _is_title(rows[above]):
            raise InputError(
                f"Row {above} (`{_joined(rows[above])}`) and row {header} (`{_joined(rows[header])}`) of {origin} "
                "could each be the header. Put an empty row under a title, and remove or correct a row of units or "
                "other text under the header."
            )
        above -= 1
    return header


def _is_datum(text: str) -> bool:
    return bool(text) and (text in NO_NUMBER or is_value(text))


def _is_title(row: list[str]) -> bool:
    cells = [cell for cell in row if cell]
    return cells[0].startswith("#") or ":" in cells[0] or (len(cells) == 1 and len(cells[0].split()) > 2)


def _joined(row: list[str]) -> str:
    return ", ".join(filter(None, row))


def _refuse_long_rows(rows: list[int], body: list[list[str]], width: int, origin: str) -> None:
    if long := [at for at, row in zip(rows, body, strict=True) if any(row[width:])]:
        raise InputError(
            f"{origin} has more cells than its header's {width} in {rows_named(long)}. "
            "Name every column, and put quotes around a cell that holds the separator, such as a decimal comma."
        )


def _name_bare_list(layout: Layout, origin: str) -> None:
    if len(layout.columns) > 1:
        raise InputError(
            f"Row {layout.rows[0]} of {origin} has several values, and no header stands above it. Add a first row "
            "with each column's name. If it is one column with decimal commas, that is one name, such as `y`."
        )
    first, *rest = layout.columns[0]
    if first == "0" and rest and all("." in cell for cell in rest):
        raise InputError(
            f"The `0` in row {layout.rows[0]} of {origin} could be a value, or the header that pandas gives a column "
            "without a name. Put a name such as `y` above it, or in its place."
        )
    layout.names = ["y"]


def _drop_row_numbers(layout: Layout, origin: str) -> None:
    while len(layout.names) > 1 and re.fullmatch(r"|Unnamed: 0(\.\d+)?|\.\.\.1", layout.names[0]):
        if not all(cell.isdigit() for cell in layout.columns[0]):
            return
        del layout.names[0], layout.columns[0]
        layout.notes.append(f"The first column of {origin} has no name, and is left out as row numbers.")
