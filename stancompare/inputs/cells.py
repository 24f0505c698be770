"""The cells of a text file or a worksheet, as text, before anything is known of their meaning."""

import csv
import io
import re
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice
from pathlib import Path

import webencodings

from stancompare.errors import InputError
from stancompare.inputs.limits import check_shape
from stancompare.inputs.notation import is_number
from stancompare.inputs.wording import quoted, suggestion

# A separator that no table holds, so that a file of one column still has its quotes read.
_NONE = "\x1f"


@dataclass(frozen=True)
class Cells:
    rows: dict[int, list[str]]
    """Those that are not empty, by the number that an editor or a spreadsheet shows."""
    separator: str | None
    """None for a worksheet."""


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
        separator = next((one for one in "\t;|, " if _separates(one, top)), _NONE)

    rows: dict[int, list[str]] = {}
    reader, at = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                rows[at] = cells
            elif separator == _NONE and lines[at - 1] == '""\n':  # how pandas tells a missing value from an empty row
                rows[at] = ["NA"]
            at = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Row {at} of {path.name} cannot be read ({error}). Check its quotation marks.") from None
    # R's write.table leaves the row names out of the header.
    if len(rows.get(2, ())) == len(rows.get(1, ())) + 1 > 1 and lines[0][0] == '"' and lines[1].startswith('"1"'):
        rows[1].insert(0, "")
    return Cells(rows, separator)


def _one_line(line: str) -> list[str]:
    """The values of a list that is written across the page."""
    between = r"\s*;\s*" if ";" in line else r",?\s+" if re.search(r"\s", line) else ","
    values = re.split(between, line.rstrip(",;"))
    return values if any(map(is_number, values)) else []


def _separates(separator: str, lines: list[str]) -> bool:
    # csv.Sniffer takes a decimal comma, or even a digit, for the separator.
    reader = csv.reader((line[:100_000] for line in lines), delimiter=separator, skipinitialspace=True)
    try:
        rows = list(reader)
    except csv.Error:
        return False
    lower = rows[len(rows) // 2 :]
    if 2 * sum(len(row) > 1 for row in lower) <= len(lower):
        return False
    # Under a header of one name, a comma or a space belongs to the number.
    first = next((at for at, row in enumerate(rows) if row and is_number(row[0])), 0)
    return separator not in ", " or first == 0 or len(rows[first - 1]) > 1


def sheet_cells(path: Path, sheet: str | None) -> tuple[str, Cells]:
    """The sheet's name and its cells. Without a name, the workbook's only sheet that holds anything."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            if sheet is None:
                chosen = [name for name in names if book.get_sheet_by_name(name).start is not None] or names[:1]
            else:
                chosen = [name for name in names if name.strip().casefold() == sheet.strip().casefold()]
            if not chosen:
                raise InputError(
                    f"{path.name} has no sheet `{sheet}`. It has {quoted(names)}.{suggestion(sheet or '', names)}"
                )
            if len(chosen) > 1:
                raise InputError(f"{path.name} has several sheets: {quoted(chosen)}. Choose one with --sheet.")
            found = book.get_sheet_by_name(chosen[0])
            check_shape(path.name, found.total_height, found.total_width + 1)
            values = found.to_python(skip_empty_area=False) if found.start is not None else []
    except CalamineError as error:
        raise InputError(f"{path.name} cannot be read as a workbook ({error}). Save it again, or as CSV.") from None
    rows = {at: cells for at, row in enumerate(values, 1) if any(cells := [_shown(value) for value in row])}
    return chosen[0], Cells(rows, None)


def _shown(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value).strip()
