"""Read the cells of a text file or a worksheet as text, before anything is known of their meaning."""

import csv
import io
import re
from dataclasses import dataclass, field
from datetime import datetime, time
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from stancompare.errors import InputError
from stancompare.inputs.limits import check_shape
from stancompare.inputs.notation import is_number, is_value
from stancompare.inputs.text import read_text
from stancompare.wording import listed, suggestion

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

# A separator that no table holds, so that a file of one column still has its quotes read.
_NONE = "\x1f"
_R_ASSIGNMENT = re.compile(r"""["'`]?[A-Za-z][\w.]*["'`]? *(<-|= *(c|structure)\()""")
_WITH_UNIT = re.compile(r"[^,]+, ([kmcµn]?[gms]|m[lL]|%|°[CF]|\w+/\w+)\n")


@dataclass(frozen=True)
class Cells:
    rows: dict[int, list[str]]
    """The rows that are not empty, by the number that an editor or a spreadsheet shows."""
    separator: str | None = None
    stored: frozenset[str] = frozenset()
    """The cells that a worksheet holds as numbers, whose point is a decimal point in any locale."""
    notes: list[str] = field(default_factory=list)


def text_cells(path: Path) -> Cells:
    text, notes = read_text(path)
    check_shape(path.name, max(text.count("\n"), text.count("\r")) - 1)
    lines = [line.strip(" \n") + "\n" for line in io.StringIO(text.rstrip("\x1a"), newline=None)]
    top = list(islice((line for line in lines if line.strip()), 200))
    if _R_ASSIGNMENT.match(next((line for line in top if not line.startswith("#")), "")):
        raise r_dump_refusal(path)
    if len(top) == 1 and (values := _one_line(top[0].strip())):
        return Cells({at: [value] for at, value in enumerate(values, 1)}, _NONE, notes=notes)
    if top and (stated := re.fullmatch(r'"?sep=(.)"?\n', top[0])):
        separator, lines[lines.index(top[0])] = stated[1], "\n"
    else:
        separator = _separator(top)
        _refuse_two_readings(top, separator, path.name)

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
    return Cells(rows, separator, notes=notes)


def no_such(origin: str, kind: str, name: str, names: list[str]) -> InputError:
    return InputError(f"{origin} has no {kind} `{name}`. It has {listed(names)}.{suggestion(name, names)}")


def r_dump_refusal(path: Path) -> InputError:
    return InputError(
        f"{path.name} is in R's dump format, which is not read. Convert it to Stan JSON in R, with its path for FILE: "
        '`e <- new.env(); source("FILE", local = e); cmdstanr::write_stan_json(as.list(e), "data.json")`.'
    )


def _is_gap(lines: list[str], at: int) -> bool:
    """Say whether this is pandas's lone missing value `""`. Above a header, that is an empty row instead."""
    if lines[at] != '""\n':
        return False
    below = (text for line in lines[at + 1 : at + 20] if (text := line.strip('"\n')))
    return is_value(next(below, "0"))


def _refuse_two_readings(top: list[str], separator: str, origin: str) -> None:
    """Refuse lines whose comma or space could as well be inside one number as between two."""
    start = next((at for at, line in enumerate(top) if is_number(line.strip())), 0)
    if not start:
        return
    header, lines = top[start - 1], [line.strip() for line in top[start:]]
    if separator in (",", _NONE) and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines):
        if separator == "," and _WITH_UNIT.fullmatch(header):
            raise InputError(
                f"{origin} could be two columns, or one column `{header.strip()}` with decimal commas. "
                "For one, put the header in quotes. For two, remove the space after its comma."
            )
        numbered = len(lines) > 2 and all(line.startswith(f"{at},") for at, line in enumerate(lines, 1))
        title = header.startswith("#") or (numbered and " " in header and not header.startswith('"'))
        if separator == _NONE and title and all("," in line for line in lines):
            raise InputError(
                f"{origin} could be one column with decimal commas, or two columns: `{lines[0]}` is either, and "
                f"`{header.strip()}` may be no header. Put one name above the numbers, such as `y`, or two, as `id,y`."
            )
    # The last line of a wrapped list may be short. No number of its own starts with a zero, as in `1 024`.
    spaced = separator == _NONE and all(" " in line and is_number(line) for line in lines[:-1] or lines)
    if spaced and not any(" 0" in line for line in lines):
        raise InputError(
            f"In {origin}, `{lines[0]}` could be several numbers, or one with a space between its thousands. "
            "Write one number on each line, without spaces, or give each column a name."
        )


def _one_line(line: str) -> list[str]:
    """Return the values of a list that is written across the page."""
    between = r"\s*;\s*" if ";" in line else r",?\s+" if re.search(r"\s", line) else ","
    values = re.split(between, line.rstrip(",;"))
    return values if any(map(is_number, values)) else []


def _separator(lines: list[str]) -> str:
    # csv.Sniffer takes a decimal comma, or even a digit, for the separator.
    # The loose pass finds the separator of a file with a stray quote, so that the error can name its row.
    for separators, strict in (("\t;|,", True), (" ", True), ("\t;|,", False)):
        if starts := {mark: at for mark in separators if (at := _splits_from(mark, lines, strict)) is not None}:
            # The true one splits the header too.
            return min(starts, key=starts.__getitem__)
    return _NONE


def _splits_from(separator: str, lines: list[str], strict: bool) -> int | None:
    """Return the row from which on this separator makes a table, if it does."""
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
    """Return a sheet's name and cells. Without a name, read the workbook's only sheet that holds numbers."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            names, read = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=False)
            if sheet is None:
                chosen = [name for name in names if _has_numbers(read(name))] or names[:1]
            else:
                chosen = [name for name in names if name.strip().casefold() == sheet.strip().casefold()]
            if not chosen:
                raise no_such(path.name, "sheet", sheet or "", names)
            if len(chosen) > 1:
                raise InputError(f"{path.name} has several sheets: {listed(chosen)}. Choose one with --sheet.")
            worksheet = read(chosen[0])
            check_shape(path.name, worksheet.total_height, worksheet.total_width + 1)
            values = worksheet.to_python(skip_empty_area=False) if worksheet.start is not None else []
    except CalamineError as error:
        raise InputError(f"{path.name} cannot be read as a workbook ({error}). Save it again, or as CSV.") from None
    rows = {at: cells for at, row in enumerate(values, 1) if any(cells := [_shown(value) for value in row])}
    stored = frozenset(_shown(value) for row in values for value in row if isinstance(value, float))
    return chosen[0], Cells(rows, None, stored)


def _has_numbers(sheet: "CalamineSheet") -> bool:
    rows = [] if sheet.start is None else sheet.to_python(nrows=200)
    return any(is_number(_shown(cell)) for row in rows for cell in row)


def _shown(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value).strip()
