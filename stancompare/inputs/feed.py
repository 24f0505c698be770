"""Filling a program's `data` block from a table: columns by name, and sizes from the declarations."""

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
from stancompare.wording import few, listed

Matches = dict[str, list[Column]]
"""Each variable's columns: one, or those of a matrix in order."""


def parse_fill(text: str) -> tuple[str, list[str]]:
    """`NAME=COLUMN,...`."""
    name, _, columns = (part.strip() for part in text.partition("="))
    if not name or not columns:
        raise InputError(f"--fill takes NAME=COLUMN,..., such as y=score or X=age,height, not `{text}`.")
    return name, [one.strip() for one in columns.split(",")]


def match_columns(
    declared: list[Declare], table: Table, constants: Mapping[str, Any], fill: Mapping[str, Any], spare: str | None
) -> Matches:
    """`fill` has the user's own choices. If one list alone has no column of its name, it takes the column `spare`."""
    names = {one.name for one in declared}
    sizes = {_name(dim) for one in declared for dim in one.sized.dims}
    wanted = [one for one in declared if one.name not in constants and one.sized.type.plain]
    matches: Matches = {}
    for one in wanted:
        if one.name in fill:
            matches[one.name] = _chosen(one, table, fill[one.name])
        elif one.sized.type.rank == 2:
            if numbered := _numbered(one.name, table):
                matches[one.name] = numbered
        elif one.sized.type.rank < 2 and (one.name not in sizes or one.name in table.names):
            column = table.find(one.name)
            # `n` and `N` are two variables, and a column belongs to the one that it spells exactly.
            if column and (column.name == one.name or column.name not in names):
                matches[one.name] = [column]
    lacking = [one for one in wanted if one.sized.type.rank == 1 and one.name not in matches]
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
    """`X1`, `X2`..., also written `X_1`, `X.1` or `X[1]`."""
    pattern = re.compile(rf"{re.escape(plain_name(name))}(\d+)")
    found = [(int(match[1]), one) for one in table.columns if (match := pattern.fullmatch(plain_name(one.name)))]
    found.sort(key=lambda pair: pair[0])
    if [at for at, _ in found] not in (list(range(len(found))), list(range(1, len(found) + 1))):
        raise InputError(
            f"The columns of the matrix `{name}` are {listed(one.name for _, one in found)}. "
            "Number them from 1, without gaps or repeats."
        )
    return [one for _, one in found]


def feed(
    declared: list[Declare], table: Table, matches: Matches, constants: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """The variables that the table and the constants supply, and notes on how they were read."""
    given = dict(constants)
    notes: list[str] = []
    fed = [one for one in declared if one.name in matches]
    for one in fed:
        columns = matches[one.name]
        values = [_values(one, table, column, _peers(one, fed, matches), notes) for column in columns]
        if one.sized.type.rank == 0:
            given[one.name] = _single(one, table, columns[0], values[0])
        else:
            given[one.name] = np.column_stack(values) if one.sized.type.rank == 2 else values[0]
        if len(columns) > 1 or plain_name(columns[0].name) != plain_name(one.name):
            notes.append(f"`{one.name}` is read from {listed((column.name for column in columns), 10)}.")

    # Group counts come first, or `vector[J] u` would make J the number of rows.
    indices = [one for one in fed if one.sized.type.rank and _counts_from_one(one)]
    lengths = {_name(one.sized.dims[0]) for one in indices}
    for count in dict.fromkeys(_name(one.upper) for one in indices):
        if count and count not in given and count not in lengths:
            own = [one for one in indices if _name(one.upper) == count]
            given[count] = _group_count(count, own, given, notes)
    for one in declared:
        if one.name in given:
            for dim, size in zip(one.sized.dims, np.asarray(given[one.name], dtype=object).shape, strict=False):
                if name := _name(dim):
                    given.setdefault(name, size)
    return given, notes


def _values(variable: Declare, table: Table, column: Column, peers: list[Column], notes: list[str]) -> Array:
    whole = variable.sized.type.base == "int"
    if column.numeric:
        values = table.numbers(column)
        notes += column.notes
        if whole and (bad := values != np.round(values)).any():
            raise InputError(
                f"`{column.name}` has {table.cells(column, bad)}, but {declaration(variable)}: whole numbers."
            )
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
    """The columns that share one numbering of labels, as a home and an away team with the same `upper` must."""
    bound = _name(variable.upper)
    peers = [one for one in fed if one is variable or (_name(one.upper) == bound and bound)]
    return [column for one in peers for column in matches[one.name] if not column.numeric]


def _group_count(count: str, indices: list[Declare], given: dict[str, Any], notes: list[str]) -> int:
    used = np.unique(np.concatenate([np.ravel(given[one.name]) for one in indices]))
    largest = int(used[-1])
    unused = f" Only {len(used)} of the numbers up to it occur." if len(used) < largest else ""
    notes.append(f"`{count}` is {largest}, the largest index in {listed(one.name for one in indices)}.{unused}")
    return largest


def _counts_from_one(variable: Declare) -> bool:
    return variable.sized.type.base == "int" and _literal(variable.lower) == "1"


def _name(expr: Expr | None) -> str | None:
    return expr.name if isinstance(expr, Name) else None


def _literal(expr: Expr | None) -> str | None:
    return expr.text if isinstance(expr, Literal) else None
