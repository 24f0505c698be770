"""Fill a program's `data` block from a table: columns by name, and sizes from the declarations."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.inputs.columns import TRUTH, Column, alphabetical
from stancompare.inputs.tables import Table, look_alike_notes, plain_name
from stancompare.language.printer import declaration
from stancompare.language.syntax import Declare, Expr, Literal, Name
from stancompare.records import ColumnsRead
from stancompare.wording import few, listed

Matches = dict[str, list[Column]]
"""Each variable's columns: one, or those of a matrix in order."""


def parse_fill(text: str) -> tuple[str, list[str]]:
    """Parse `NAME=COLUMN,...`."""
    name, _, columns = (part.strip() for part in text.partition("="))
    if not name or not columns:
        raise InputError(f"--fill takes NAME=COLUMN,..., such as y=score or X=age,height, not `{text}`.")
    return name, [column.strip() for column in columns.split(",")]


def match_columns(
    declared: list[Declare], table: Table, constants: Mapping[str, Any], fill: Mapping[str, Any], spare: str | None
) -> Matches:
    """`fill` has the user's own choices. If a single list has no column of its name, it takes the column `spare`."""
    names = {variable.name for variable in declared}
    sizes = {_name(dim) for variable in declared for dim in variable.sized.dims}
    wanted = [variable for variable in declared if variable.name not in constants and variable.sized.type.plain]
    matches: Matches = {}
    for variable in wanted:
        if variable.name in fill:
            matches[variable.name] = _chosen(variable, table, fill[variable.name])
        elif variable.sized.type.rank == 2:
            if numbered := _numbered(variable.name, table):
                matches[variable.name] = numbered
        elif variable.sized.type.rank < 2 and (variable.name not in sizes or variable.name in table.names):
            column = table.find(variable.name)
            # `n` and `N` are two variables, and a column belongs to the one that it spells exactly.
            if column and (column.name == variable.name or column.name not in names):
                matches[variable.name] = [column]
    lacking = [variable for variable in wanted if variable.sized.type.rank == 1 and variable.name not in matches]
    if len(lacking) == 1 and spare:
        column = table.column(spare)
        if not any(column in columns for columns in matches.values()):
            matches[lacking[0].name] = [column]
    return matches


def _chosen(variable: Declare, table: Table, given: str | Sequence[str]) -> list[Column]:
    names, rank = [given] if isinstance(given, str) else list(given), variable.sized.type.rank
    if rank > 2 or not names or (rank < 2 and len(names) > 1):
        takes = {2: "one column or more"}.get(rank, "one column" if rank < 2 else "more than a table can hold")
        raise InputError(f"`{variable.name}` takes {takes}, and --fill gives it {len(names)}: {declaration(variable)}.")
    return [table.column(name) for name in names]


def _numbered(name: str, table: Table) -> list[Column]:
    """Return a matrix's columns `X1`, `X2`..., also written `X_1`, `X.1` or `X[1]`."""
    pattern = re.compile(rf"{re.escape(plain_name(name))}(\d+)")
    matches = ((pattern.fullmatch(plain_name(column.name)), column) for column in table.columns)
    numbered = sorted(((int(match[1]), column) for match, column in matches if match), key=lambda pair: pair[0])
    numbers, columns = [number for number, _ in numbered], [column for _, column in numbered]
    if numbers not in (list(range(len(numbers))), list(range(1, len(numbers) + 1))):
        names = listed(column.name for column in columns)
        raise InputError(f"The columns of the matrix `{name}` are {names}. Number them from 1 without gaps or repeats.")
    return columns


def feed(
    declared: list[Declare], table: Table, matches: Matches, constants: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """Return the variables that the table and the constants supply, and notes on how they were read."""
    given = dict(constants)
    notes: list[str] = []
    fed = [variable for variable in declared if variable.name in matches]
    for variable in fed:
        columns = matches[variable.name]
        values = [_values(variable, table, column, _peers(variable, fed, matches), notes) for column in columns]
        if variable.sized.type.rank == 0:
            given[variable.name] = _single(variable, table, columns[0], values[0])
        else:
            given[variable.name] = np.column_stack(values) if variable.sized.type.rank == 2 else values[0]
        if len(columns) > 1 or plain_name(columns[0].name) != plain_name(variable.name):
            notes.append(f"`{variable.name}` is read from {listed((column.name for column in columns), 10)}.")

    # Group counts come first, or `vector[J] u` would make J the number of rows.
    indices = [variable for variable in fed if variable.sized.type.rank and _counts_from_one(variable)]
    lengths = {_name(variable.sized.dims[0]) for variable in indices}
    for count in dict.fromkeys(_name(variable.upper) for variable in indices):
        if count and count not in given and count not in lengths:
            given[count] = _group_count(count, indices, given, notes)
    for variable in declared:
        shape = np.asarray(given[variable.name], dtype=object).shape if variable.name in given else ()
        for dim, size in zip(variable.sized.dims, shape, strict=False):
            if name := _name(dim):
                given.setdefault(name, size)
    return given, notes


def columns_read(table: Table, matches: Matches, data: Mapping[str, Any]) -> dict[str, ColumnsRead]:
    """Record which columns filled each variable of `data`, and the numbers that their labels were given."""
    read = {}
    for name, columns in matches.items():
        by_column = np.broadcast_to(np.transpose(data[name]), (len(columns), len(table)))
        codes = {
            column.name: dict(zip(table.labels(column), values.astype(int).tolist(), strict=True))
            for column, values in zip(columns, by_column, strict=True)
            if not column.numeric
        }
        readings = {column.name: table.reading(column) for column in columns}
        read[name] = ColumnsRead(names=[column.name for column in columns], codes=codes, readings=readings)
    return read


def _values(variable: Declare, table: Table, column: Column, peers: list[Column], notes: list[str]) -> Array:
    whole = variable.sized.type.base == "int"
    if column.numeric:
        values = table.numbers(column)
        notes += column.notes
        if whole and (bad := values != np.round(values)).any():
            cells = table.cells(column, bad)
            raise InputError(f"`{column.name}` has {cells}, but {declaration(variable)}: whole numbers.")
        return values
    labels = table.labels(column)
    present = {label for peer in peers for label in table.labels(peer)}
    order = [label for label in dict.fromkeys(label for peer in peers for label in peer.labels) if label in present]
    if any(peer.labels != column.labels for peer in peers):
        order.sort(key=alphabetical)
    if all(peer.logical for peer in peers) and not _counts_from_one(variable):
        codes = {label: TRUTH[label.lower()] for label in order}
    elif whole and _literal(variable.lower) != "0":
        codes = {label: at for at, label in enumerate(order, 1)}
    else:
        raise InputError(
            f"`{column.name}` has text, such as {table.cells(column, np.array([0]))}, but {declaration(variable)}. "
            "Write numbers in the column or, for labels of groups, declare integers with `lower=1`."
        )
    notes.append(f"In `{column.name}`, {few((f'`{label}` is {code}' for label, code in codes.items()), 50)}.")
    if len(set(codes.values())) == len(codes):
        notes += look_alike_notes(column.name, codes)
    return np.array([codes[label] for label in labels])


def _single(variable: Declare, table: Table, column: Column, values: Array) -> float:
    if (other := values != values[0]).any():
        cells = table.cells(column, np.array([0, other.argmax()]))
        raise InputError(
            f"`{column.name}` has {cells}, but {declaration(variable)}: a single number. "
            f"Declare an array, or give the number with --set {variable.name}=VALUE."
        )
    return float(values[0])


def _peers(variable: Declare, fed: list[Declare], matches: Matches) -> list[Column]:
    """Return the columns that share a numbering of labels, as home and away teams with one `upper` must."""
    bound = _name(variable.upper)
    peers = [peer for peer in fed if peer is variable or (bound and _name(peer.upper) == bound)]
    return [column for peer in peers for column in matches[peer.name] if not column.numeric]


def _group_count(count: str, indices: list[Declare], given: dict[str, Any], notes: list[str]) -> int:
    names = [index.name for index in indices if _name(index.upper) == count]
    used = np.unique(np.concatenate([np.ravel(given[name]) for name in names]))
    largest = int(used[-1])
    unused = f" Only {len(used)} of the numbers up to it occur." if len(used) < largest else ""
    notes.append(f"`{count}` is {largest}, the largest index in {listed(names)}.{unused}")
    return largest


def _counts_from_one(variable: Declare) -> bool:
    return variable.sized.type.base == "int" and _literal(variable.lower) == "1"


def _name(expr: Expr | None) -> str | None:
    return expr.name if isinstance(expr, Name) else None


def _literal(expr: Expr | None) -> str | None:
    return expr.text if isinstance(expr, Literal) else None
