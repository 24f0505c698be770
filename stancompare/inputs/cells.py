"""The cells of a text file or a worksheet, as text, before anything is known of their meaning."""

import csv
import io
import re
from dataclasses import dataclass
from datetime import datetime, time
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import webencodings

from stancompare.errors import InputError
from stancompare.inputs.limits import check_shape
from stancompare.inputs.notation import is_number, is_value
from stancompare.inputs.wording import quoted, suggestion

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

# A separator that no table holds, so that a file of one column still has its quotes read.
_NONE = "\x1f"
_WITH_UNIT = re.compile(r"[^,]+, ([kmcµn]?[gms]|m[lL]|%|°[CF]|\w+/\w+)\n")


@dataclass(frozen=True)
class Cells:
    rows: dict[int, list[str]]
    """Those that are not empty, by the number that an editor or a spreadsheet shows."""
    separator: str | None = None
    stored: frozenset[str] = frozenset()
    """Those that a worksheet holds as numbers, whose point is a decimal point in any locale."""


def text_of(path: Path) -> str:
    try:
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"Line {line} of {path.name} is not UTF-8 text, and the file does not say which encoding it has. "
            'Save it as UTF-8 (in Excel, "CSV UTF-8").'
        ) from None
    return str(text)


def text_cells(path: Path) -> Cells:
    text = text_of(path)
    if "\0" in text:
        raise InputError(f"{path.name} is not plain text. Save it as CSV in UTF-8, or as .xlsx or .parquet.")
    check_shape(path.name, max(text.count("\n"), text.count("\r")) - 1)
    lines = [line.strip(" \n") + "\n" for line in io.StringIO(text.rstrip("\x1a"), newline=None)]
    top = list(islice((line for line in lines if line.strip()), 200))
    if len(top) == 1 and (values := _one_line(top[0].strip())):
        return Cells({at: [value] for at, value in enumerate(values, 1)}, _NONE)
    if top and (stated := re.fullmatch(r'"?sep=(.)"?\n', top[0])):
        separator, lines[lines.index(top[0])] = stated[1], "\n"
    else:
        separator = _separator(top)
        if separator == ",":
            _refuse_unit(top, path.name)

    rows: dict[int, list[str]] = {}
    reader, at = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                rows[at] = cells
            elif separator == _NONE and _is_gap(lines, at - 1):
                rows[at] = ["NA"]
            at = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Row {at} of {path.name} cannot be read ({error}). Check its quotation marks.") from None
    # R's write.table leaves the row names out of the header.
    if len(rows.get(2, ())) == len(rows.get(1, ())) + 1 > 1 and lines[0][0] == '"' and lines[1].startswith('"1"'):
        rows[1].insert(0, "")
    return Cells(rows, separator)


def _is_gap(lines: list[str], at: int) -> bool:
    """pandas writes a lone missing value as `""`. Above a header, that is an empty row."""
    if lines[at] != '""\n':
        return False
    below = (text for line in lines[at + 1 : at + 20] if (text := line.strip('"\n')))
    return is_value(next(below, "0"))


def _refuse_unit(top: list[str], origin: str) -> None:
    if _WITH_UNIT.fullmatch(top[0]) and all(re.fullmatch(r"-?\d+(,\d+)?\n", line) for line in top[1:]):
        raise InputError(
            f"{origin} could be two columns, or one column `{top[0].strip()}` with decimal commas. "
            "For one, put the header in quotes. For two, remove the space after its comma."
        )


def _one_line(line: str) -> list[str]:
    """The values of a list that is written across the page."""
    between = r"\s*;\s*" if ";" in line else r",?\s+" if re.search(r"\s", line) else ","
    values = re.split(between, line.rstrip(",;"))
    return values if any(map(is_number, values)) else []


def _separator(lines: list[str]) -> str:
    # csv.Sniffer takes a decimal comma, or even a digit, for the separator.
    # The loose pass finds the separator of a file with a stray quote, so that the error can name its row.
    for separators, strict in (("\t;|,", True), (" ", True), ("\t;|,", False)):
        if starts := {one: at for one in separators if (at := _splits_from(one, lines, strict)) is not None}:
            # The true one splits the header too.
            return min(starts, key=starts.__getitem__)
    return _NONE


def _splits_from(separator: str, lines: list[str], strict: bool) -> int | None:
    """The row from which on this separator makes a table, if it does."""
    try:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict))
    except csv.Error:
        return None
    middle = len(rows) // 2
    split = [at for at in range(middle, len(rows)) if len(rows[at]) > 1]
    if 2 * len(split) <= len(rows) - middle:
        return None
    # Under a header of one name, a comma or a space belongs to the number, unless it follows R's row name.
    first = next((at for at, row in enumerate(rows) if row and is_number(row[0])), 0)
    if separator in ", " and first and len(rows[first - 1]) == 1 and not lines[first].startswith(f'"1"{separator}'):
        return None
    return next((at + 1 for at in reversed(range(split[0])) if len(rows[at]) < 2), 0)


def sheet_cells(path: Path, sheet: str | None) -> tuple[str, Cells]:
    """The sheet's name and its cells. Without a name, the workbook's only sheet that holds numbers."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            names, read = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=False)
            if sheet is None:
                chosen = [name for name in names if _has_numbers(read(name))] or names[:1]
            else:
                chosen = [name for name in names if name.strip().casefold() == sheet.strip().casefold()]
            if not chosen:
                raise InputError(
                    f"{path.name} has no sheet `{sheet}`. It has {quoted(names)}.{suggestion(sheet or '', names)}"
                )
            if len(chosen) > 1:
                raise InputError(f"{path.name} has several sheets: {quoted(chosen)}. Choose one with --sheet.")
            found = read(chosen[0])
            check_shape(path.name, found.total_height, found.total_width + 1)
            values = found.to_python(skip_empty_area=False) if found.start is not None else []
    except CalamineError as error:
        raise InputError(f"{path.name} cannot be read as a workbook ({error}). Save it again, or as CSV.") from None
    rows = {at: cells for at, row in enumerate(values, 1) if any(cells := [_shown(value) for value in row])}
    stored = frozenset(_shown(value) for row in values for value in row if isinstance(value, float))
    return chosen[0], Cells(rows, None, stored)


def _has_numbers(sheet: "CalamineSheet") -> bool:
    return sheet.start is not None and any(
        is_number(_shown(cell)) for row in sheet.to_python(nrows=200) for cell in row
    )


def _shown(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value).strip()
