"""Check what the user asked cross-validation to leave out, and give each model the group of each of its rows."""

from dataclasses import replace

import numpy as np

from stancompare.errors import InputError
from stancompare.inputs.cells import no_such
from stancompare.inputs.data import Data
from stancompare.inputs.tables import Table, look_alike_notes
from stancompare.options import Settings
from stancompare.request.model import Model
from stancompare.wording import rows_named


def check_scheme(settings: Settings) -> None:
    if settings.folds is not None and settings.leave_out is not None:
        raise InputError("--folds and --leave-out ask different questions. Give one of them.")
    if settings.history is not None and settings.leave_out != "future":
        raise InputError("--history is for predicting a series. Give --leave-out future with it.")
    if settings.history is None and settings.leave_out == "future":
        raise InputError("--leave-out future needs --history L, the number of rows before the first that is predicted.")


def labelled_rows(data: Data | None, settings: Settings, *, drop_missing: bool) -> Data | None:
    """Return the data without the rows that have no group, if those may be dropped, and with notes on the labels."""
    for name in (settings.leave_out if settings.scheme == "group" else None, settings.per):
        data = _labelled(data, name, drop_missing) if data and name else data
    return data


def _labelled(data: Data, name: str, drop_missing: bool) -> Data:
    if (table := data.table) is None or (column := table.find(name)) is None:
        return data
    notes = [*table.notes, *look_alike_notes(column.name, dict.fromkeys(column.text[table.at]))]
    if drop_missing and (missing := column.missing[table.at]).any() and not missing.all():
        notes.append(f"Dropped for a missing `{column.name}`: {rows_named(table.take(missing).rows)}.")
        table = table.take(~missing)
    return replace(data, table=replace(table, notes=tuple(notes)))


def with_groups(model: Model, data: Data, table: Table | None, settings: Settings) -> Model:
    """Give the model its rows' labels in the columns or arrays that the settings name. `table` has the fitted rows."""
    if settings.leave_out and settings.scheme == "group":
        model = replace(model, groups=_labels(model, data, table, settings.leave_out, "--leave-out"))
    if settings.per and settings.sequential:
        model = replace(model, arrivals=_labels(model, data, table, settings.per, "--per"))
    return model


def _labels(model: Model, data: Data, table: Table | None, name: str, flag: str) -> tuple[str, ...]:
    if table is not None and data.table is not None and (column := table.find(name)):
        labels = table.labels(column).tolist()
    elif name in (arrays := {**data.variables, **model.constants}):
        values = np.asarray(arrays[name], dtype=object)
        if values.ndim != 1 or not all(
            isinstance(value, int | float | np.number) and float(value).is_integer() for value in values
        ):
            raise InputError(f"{flag} needs a whole number for each observation, which `{name}` does not hold.")
        if table is not None and data.table is None and len(values) == len(table.columns[0].cells):
            values = values[table.at]
        labels = [str(int(value)) for value in values]
    elif data.table is None:
        raise no_such(data.description, "variable", name, list(data.variables))
    else:
        raise no_such(data.description, "column", name, data.table.names)
    if len(set(labels)) < 2:
        raise InputError(f"{flag} needs at least two groups, but `{name}` has the same value in every row.")
    return tuple(labels)
