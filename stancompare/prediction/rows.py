"""Add the rows of a new table to a program's data, read as the rows of the fit were."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.inputs.columns import Column
from stancompare.inputs.feed import match_columns
from stancompare.inputs.labels import respelt
from stancompare.inputs.stan_data import declared_data
from stancompare.inputs.tables import Table
from stancompare.language.printer import declaration
from stancompare.language.syntax import Declare, Expr, Name, Program
from stancompare.records import ColumnsRead
from stancompare.symbolic.canonical import Unknown
from stancompare.wording import few, listed

MOST_NEW_GROUPS = 10_000


@dataclass(frozen=True)
class Extended:
    """These are a program's data with the new rows after the fitted ones."""

    data: Mapping[str, Array]
    new_groups: Mapping[str, list[str]]
    """By column, these are the labels that the fit did not have."""


def with_new_rows(
    program: Program,
    fitted: Mapping[str, Array],
    outcome: str,
    predictors: Collection[str],
    read: Mapping[str, ColumnsRead],
    table: Table,
) -> Extended:
    """Extend every variable that has a value for each observation. Only `predictors` need be in the table."""
    declared = {node.name: node for node in program.declared("data")}
    length = _length(declared[outcome])
    if length is None or declared[outcome].sized.type.rank != 1:
        raise Unknown("an outcome that is not one list whose length is a variable of the data")
    data, new_groups = dict(fitted), {}
    codes: dict[str, dict[str, int]] = {}
    for name, columns_read in read.items():
        for known in columns_read.codes.values():
            codes.setdefault(_count(declared[name]) or name, {}).update(known)
    group_of_row: dict[str, Array] = {}

    def values_of(node: Declare) -> Array:
        columns = _columns(node, read, table)
        is_text = [node.name in read and name in read[node.name].codes for name in _names(node, read, columns)]
        values = [
            _coded(node, column, table, codes[_count(node) or node.name]) if coded else table.numbers(column)
            for column, coded in zip(columns, is_text, strict=True)
        ]
        if node.sized.type.rank == 2 and len(columns) != fitted[node.name].shape[1]:
            width = fitted[node.name].shape[1]
            raise InputError(f"`{node.name}` had {width} columns in the fit, and has {len(columns)} in {table.origin}.")
        if (count := _count(node)) and (is_new := values[0] > fitted[count]).any():
            if values[0].max() > fitted[count] + MOST_NEW_GROUPS:
                raise InputError(f"Number the new groups of `{columns[0].name}` from {fitted[count] + 1} onwards.")
            new_groups[columns[0].name] = list(dict.fromkeys(table.labels(columns[0])[is_new]))
            data[count], group_of_row[count] = np.maximum(data[count], int(values[0].max())), values[0]
        return np.column_stack(values) if node.sized.type.rank == 2 else values[0]

    for node in (node for node in declared.values() if _length(node) == length):
        is_read = node.name in predictors and fitted[node.name].size
        # What the model does not read, and the outcome itself, only have to be valid.
        added = values_of(node) if is_read else np.repeat(fitted[node.name][:1], len(table), axis=0)
        data[node.name] = np.concatenate([fitted[node.name], added])
    data[length] = fitted[length] + len(table)
    for node in declared.values():
        if (count := _length(node)) and count != length and count in group_of_row:
            by_row = values_of(node) if node.name in predictors else np.repeat(fitted[node.name][:1], len(table), 0)
            data[node.name] = _by_group(node, fitted[node.name], by_row, group_of_row[count], int(data[count]))
    try:
        return Extended(declared_data(program, data, table.origin), new_groups)
    except InputError as error:
        place = f"With the rows of {table.origin} after the {fitted[length]} that were fitted"
        raise InputError(f"{place}, the program refuses its data. {error}") from None


def _columns(node: Declare, read: Mapping[str, ColumnsRead], table: Table) -> list[Column]:
    if fitted := read.get(node.name):
        return [table.as_fitted(name, fitted.readings.get(name)) for name in fitted.names]
    if columns := match_columns([node], table, {}, {}, None).get(node.name):
        return columns
    wanted = f"columns `{node.name}1`, `{node.name}2`..." if node.sized.type.rank > 1 else f"column `{node.name}`"
    raise InputError(f"{table.origin} needs the {wanted}: {declaration(node)}. It has {listed(table.names)}.")


def _names(node: Declare, read: Mapping[str, ColumnsRead], columns: list[Column]) -> list[str]:
    return read[node.name].names if node.name in read else [column.name for column in columns]


def _coded(node: Declare, column: Column, table: Table, codes: dict[str, int]) -> Array:
    """Give labels the numbers that they had in the fit. A new label of a group is added to `codes`."""
    spelt = respelt(table.labels(column), codes)
    labels = [spelt[text] for text in table.labels(column)]
    unseen = [label for label in dict.fromkeys(labels) if label not in codes]
    if unseen and not _count(node):
        known = few((f"`{label}`" for label in codes), 10)
        raise InputError(f"`{column.name}` has {listed(unseen, 5)} in {table.origin}, but the fit had only {known}.")
    codes.update({label: code for code, label in enumerate(unseen, max(codes.values()) + 1)})
    return np.array([codes[label] for label in labels])


def _by_group(node: Declare, fitted: Array, by_row: Array, groups: Array, count: int) -> Array:
    """Extend a predictor that has one value for each group, by the values in the rows of the new groups."""
    values = np.concatenate([fitted, np.repeat(fitted[:1], count - len(fitted), axis=0)]).astype(float)
    is_new = groups > len(fitted)
    positions = groups[is_new].astype(int) - 1
    values[positions] = by_row[is_new]
    if (values[positions] != by_row[is_new]).any():
        raise InputError(f"`{node.name}` differs between the rows of one new group, but {declaration(node)}.")
    return values


def _length(node: Declare) -> str | None:
    return _name(node.sized.dims[0]) if node.sized.dims else None


def _count(node: Declare) -> str | None:
    """Return the variable that counts the groups, if this variable is an index of groups."""
    return _name(node.upper) if node.sized.type.base == "int" and node.sized.type.rank == 1 else None


def _name(expr: Expr | None) -> str | None:
    return expr.name if isinstance(expr, Name) else None
