"""The models of a planned study: on the table's rows repeated to each size, and then with each simulated outcome."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.formulas import DEFAULT_FAMILY, absent_outcome, as_table, is_formula, with_values
from stancompare.inputs.columns import Column
from stancompare.inputs.data import load_data
from stancompare.inputs.stan_data import declared_data
from stancompare.inputs.tables import Table
from stancompare.language.syntax import Declare, Literal, Name
from stancompare.request.groups import labelled_rows
from stancompare.request.location_scale import builtin
from stancompare.request.model import Model
from stancompare.request.model_options import ModelOptions
from stancompare.request.prepare import names_in, split_name, unfed_lists
from stancompare.request.request import Request, read_sizes
from stancompare.rounding import counted
from stancompare.wording import listed, suggestion

MOST_ROWS = 100_000
"""A worker holds the outcomes of a few hundred studies at once."""
UNEVEN = 0.05
"""A label whose share of the rows differs by more than this from its share of the table is worth a warning."""


class Layouts:
    """The table at each size, and the models on it. Where the table has no outcome, arbitrary values stand in."""

    def __init__(self, request: Request) -> None:
        if any(options.data is not None for options in request.per_model.values()):
            raise InputError("A plan simulates one table for all the models, so it takes no model's own data.")
        self.request, self.per, given = request, request.settings.per, request.given
        self.data = request.load() or load_data(None)
        is_table = self.data.table is not None or len(request.formulas) == len(request.models) > 0
        if not is_table and (self.per or given.get("sizes") is not None):
            raise InputError(f"--sizes and --per repeat a table's rows, but {self.data.description} holds variables.")
        self.data = replace(self.data, table=as_table(self.data)) if is_table else self.data
        self.data = (
            labelled_rows(self.data, request.settings, drop_missing=bool(given.get("drop_missing"))) or self.data
        )
        self.table = self.data.table
        self.absent = next(self._absent(self.table), None) if self.table else None
        """The name of the outcome that the table lacks, and the range of the values that stand in for it."""
        self.pilot: Sequence[Model] = ()
        self.nested: list[str] = []
        if self.absent and given.get("from_pilot"):
            raise InputError(f"--from-pilot needs the pilot's outcome, but {self._lack()}")
        if self.absent is None:
            self.pilot, self.tools, self.notes = request.prepare(self.data)
        self.models, self.tables = self._at_sizes(self.table) if self.table else ({self._length(): self.pilot}, {})
        if self.absent:
            self.notes = [f"The table only gives the layout, since {self._lack()}"]
        self.notes = [*self.notes, *self._uneven()]

    def _at_sizes(self, table: Table) -> tuple[dict[int, Sequence[Model]], dict[int, Table]]:
        asked = self.request.given.get("sizes")
        known = self.pilot or self.at(max(read_sizes(asked)) if asked is not None else self.count)[0]
        if self.request.given.get("drop_missing"):
            read = (table.find(name) for model in known for name in _columns(model) if name not in (self.absent or ()))
            self.table = table = table.take(~np.any([each.missing[table.at] for each in read if each], axis=0))
        if self.per:
            groupings = dict.fromkeys(name for model in known for name in _groupings(model))
            self.nested = [name for name in groupings if _is_nested(table, name, self.per)]
        made = {size: self.at(size) for size in ([self.count] if asked is None else read_sizes(asked))}
        return {size: each[0] for size, each in made.items()}, {size: each[1] for size, each in made.items()}

    @property
    def count(self) -> int:
        """Return the table's own size."""
        assert self.table is not None
        return len(set(self.table.labels(self.table.column(self.per)))) if self.per else len(self.table)

    def _length(self) -> int:
        with suppress(InputError):
            return len(as_table(self.data))
        return 1

    def at(self, size: int) -> tuple[Sequence[Model], Table]:
        table = self._repeated(size)
        try:
            models, self.tools, _ = self.request.prepare(replace(self.data, table=table))
        except InputError as error:
            raise InputError(f"With {size_in_words(size, self.per)}: {error}") from None
        return models, table

    def _repeated(self, size: int) -> Table:
        import pandas as pd

        table = self.table
        assert table is not None
        groups = pd.factorize(table.labels(table.column(self.per)))[0] if self.per else np.arange(len(table))
        copies, rest = divmod(size, self.count)
        if (count := copies * len(table) + int(np.sum(groups < rest))) > MOST_ROWS:
            raise InputError(f"A study of size {size:,} has {count:,} rows, and a plan's limit is {MOST_ROWS:,}.")
        order = np.argsort(groups, kind="stable")
        copy, rows = np.arange(count) // len(table), np.resize(order, count)
        index = pd.RangeIndex(1, count + 1)
        columns = {x.name: replace(x, cells=x.cells.iloc[table.at[rows]].set_axis(index)) for x in table.columns}
        for column in map(table.column, [self.per, *self.nested] if self.per else []):
            codes, labels = pd.factorize(table.labels(column)[order])
            numbers = 1 + copy * len(labels) + np.resize(codes, count)
            cells = numbers if column.kind == "numbers" else [f"group {number:06}" for number in numbers]
            columns[column.name] = Column(column.name, pd.Series(cells, index))
        if self.absent:
            name, low, high, is_whole = self.absent
            name = blank.name if (blank := table.find(name)) else name
            values = low + min(high - low, 1) * np.random.default_rng(0).uniform(0.1, 0.9, count)
            columns[name] = Column(name, pd.Series(values.round().astype(int) if is_whole else values, index))
        return Table(table.origin, tuple(columns.values()), np.arange(count))

    def _absent(self, table: Table) -> Iterator[tuple[str, float, float, bool]]:
        given = self.request.given
        options = ModelOptions(constants=given.get("constants") or {}, fill=given.get("fill") or {})
        for _, target in map(split_name, self.request.models):
            if is_formula(target):
                if absent := absent_outcome(target, table, names_in(given.get("family")) or [DEFAULT_FAMILY]):
                    yield absent[0], 0, 1, absent[1]
            elif Path(target).suffix == ".stan" and not self.request.per_model:
                for node in unfed_lists(target, self.data, options, given.get("column")):
                    yield node.name, *_range(node), node.sized.type.base == "int"

    def _lack(self) -> str:
        assert self.absent is not None and self.table is not None
        others = [name for name in self.table.names if name != self.absent[0]]
        return f"{self.data.description} has no values of `{self.absent[0]}`.{suggestion(self.absent[0], others)}"

    def _uneven(self) -> Iterator[str]:
        """Refuse a size that leaves out a label of a predictor, and name those that change the labels' shares."""
        designs = [model.design for models in self.models.values() for model in models if model.design]
        for name in dict.fromkeys(name for design in designs for name in design.coding.labels):
            assert self.table is not None
            if (column := self.table.column(name)) is self.table.find(self.per or "") or name in self.nested:
                continue
            labels, counts = np.unique(self.table.labels(column), return_counts=True)
            for size, table in self.tables.items():
                shares, at = (table.labels(table.column(name))[:, None] == labels).mean(axis=0), f"At size {size:,}"
                advice = "The rows are repeated in order, so let its labels alternate in the table."
                if not shares.all():
                    raise InputError(f"{at}, `{name}` has no rows of {listed(labels[shares == 0], 5)}. {advice}")
                if np.abs(shares - counts / counts.sum()).max() > UNEVEN + 1 / size:
                    yield f"Warning: {at.lower()}, the labels of `{name}` lack their shares of the table. {advice}"


def size_in_words(size: int, per: str | None) -> str:
    return f"{counted(size, 'group')} of `{per}`" if per else counted(size, "row")


def _range(node: Declare) -> tuple[float, float]:
    low, high = (float(end.text) if isinstance(end, Literal) else None for end in (node.lower, node.upper))
    low = min(0, (1 if high is None else high) - 1) if low is None else low
    return low, np.inf if high is None else high


def _columns(model: Model) -> list[str]:
    if model.design:
        return model.design.formula.columns
    read = [name for each in model.columns.values() for name in each.names]
    return [*read, *([model.observations.sample.name] if model.observations else [])]


def _groupings(model: Model) -> list[str]:
    """Name the columns that number or label groups."""
    if model.design:
        return [name for each in model.design.varying for name in each.term.group]
    declared = program.declared("data") if (program := model.program()) else []
    indices = [node.name for node in declared if isinstance(node.upper, Name) and node.sized.type.base == "int"]
    return [name for index in indices if index in model.columns for name in model.columns[index].names]


def _is_nested(table: Table, name: str, outer: str) -> bool:
    """Tell whether a grouping divides the groups of another, so that each new group needs new ones of its own."""
    inner, groups = (table.labels(table.column(each)) for each in (name, outer))
    return len(set(zip(inner, groups, strict=True))) == len(set(inner)) > len(set(groups))


def with_outcome(model: Model, outcome: Mapping[str, Array]) -> Model:
    """Return the model that `prepare` would make with these values of the outcome, or refuse as it would."""
    if not all(np.isfinite(values).all() for values in outcome.values()):
        raise InputError("The outcome overflowed, so it is not a finite number in every row.")
    if (column := model.observations) is None:
        program = model.program()
        assert program is not None
        shaped = {name: values.reshape(np.shape(model.data[name])) for name, values in outcome.items()}
        return replace(model, data=declared_data(program, {**model.data, **shaped}, "the study"))
    sample = replace(column.sample, values=outcome[column.variable])
    if model.design is None:
        return builtin(str(model.file), sample, "default").described(model)
    design, data, sample, findings = with_values(model.design, model.data, sample)
    return replace(model, design=design, data=data, findings=findings, observations=replace(column, sample=sample))
