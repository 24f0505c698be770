"""Drop rows with missing values so that every model keeps the same observations."""

from collections.abc import Mapping, Sequence

import numpy as np

from stancompare.errors import InputError
from stancompare.inputs.columns import Column
from stancompare.inputs.tables import Table
from stancompare.wording import listed, rows_named


def complete_rows(
    used: Mapping[str, tuple[Table, Sequence[Column]]], others: Sequence[str]
) -> tuple[dict[str, Table], list[str]]:
    """Return each model's table without the rows that any model lacks. `others` are models that read no table."""
    tables = {name: table for name, (table, _) in used.items()}
    read = [(table, column, column.missing[table.at]) for table, columns in used.values() for column in columns]
    gaps = [(table, column, missing) for table, column, missing in read if missing.any()]
    if not gaps:
        return tables, []
    first, lacking = gaps[0][0], listed(dict.fromkeys(column.name for _, column, _ in gaps))
    if apart := [*others, *(name for name, table in tables.items() if len(table) != len(first))]:
        raise InputError(
            f"Values of {lacking} are missing, but the same rows cannot be dropped for {listed(apart)}, whose data "
            f"are not a table of the same {len(first)} rows. Give all models one table, or remove the rows yourself."
        )
    dropped = np.any([missing for _, _, missing in gaps], axis=0)
    if dropped.all():
        raise InputError(f"Every row lacks a value of {lacking}, so --drop-missing leaves nothing. Check the columns.")
    rows = rows_named(first.take(dropped).rows)
    note = f"Dropped {dropped.sum()} of {len(first)} rows for every model, for missing values of {lacking}: {rows}."
    return {name: table.take(~dropped) for name, table in tables.items()}, [note]
