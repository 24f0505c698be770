"""Evaluate a formula's terms on the rows of a table, with formulaic."""

import json
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.formulas.parse import functions
from stancompare.inputs.columns import Column
from stancompare.inputs.tables import Table
from stancompare.records import Coding, Expression, Term
from stancompare.wording import listed, rows_named

if TYPE_CHECKING:
    import pandas as pd

MOST_LABELS = 500


@dataclass(frozen=True)
class Matrix:
    """This is a design matrix without its intercept, with the name and the term of each column."""

    values: Array
    names: list[str]
    terms: list[Term]


@dataclass
class Predictors:
    """A table as some terms read it. What they learn from its rows goes into `coding`, unless it is there already."""

    table: Table
    coding: Coding = field(default_factory=Coding)
    is_new: bool = False
    """This is true for rows that were not fitted, whose columns must be of the kinds that the fitted ones were."""

    def matrix(self, terms: Sequence[Term]) -> Matrix:
        import formulaic
        from formulaic.errors import DataMismatchWarning, FormulaicError
        from formulaic.parser import types

        def factor(part: Expression) -> Any:
            return types.Factor(part.text, eval_method="lookup" if part.is_column else "python")

        if not terms:
            return Matrix(np.empty((len(self.table), 0)), [], [])
        asked = {types.Term(map(factor, term.factors)): term for term in terms}
        spec = formulaic.ModelSpec(
            formula=formulaic.SimpleFormula([types.Term([types.Factor("1", eval_method="literal")]), *asked]),
            na_action="ignore",
            output="numpy",
            transform_state=_with_whole_keys(self.coding.transforms),
            encoder_state={
                text: (types.Factor.Kind.CATEGORICAL, {"categories": levels})
                for text, levels in self.coding.levels.items()
            },
        )
        frame = self._frame(part for term in terms for part in term.factors)
        try:
            with warnings.catch_warnings(action="error", category=DataMismatchWarning), np.errstate(all="ignore"):
                made = spec.get_model_matrix(frame, context=functions())
                values = np.asarray(made, float)[:, 1:]
        except (FormulaicError, DataMismatchWarning, ValueError, TypeError) as error:
            raise InputError(f"{listed(term.label for term in terms)} cannot be worked out: {error}") from None
        spec = made.model_spec
        self._remember(spec)
        owners = [asked[term] for term, columns in spec.term_indices.items() if term in asked for _ in columns]
        names = [re.sub(r"\[T\.(.*?)(\.0)?\]", r"[\1]", name).replace("`", "") for name in spec.column_names[1:]]
        if "Intercept" in frame or not values.shape[1] == len(set(names)) == len(names):
            raise InputError("Two coefficients would have one name. Rename any column called `Intercept`, or with [.")
        for column in np.flatnonzero(~np.isfinite(values).all(axis=0)):
            rows = rows_named(self.table.take(~np.isfinite(values[:, column])).rows)
            raise InputError(f"`{owners[column].label}` is not a finite number in {rows}. Change it, or those rows.")
        return Matrix(values, names, owners)

    def number(self, expression: Expression) -> Array:
        """Evaluate something that must be one number for each row, such as the outcome or an offset."""
        for name in expression.columns if expression.is_column else ():
            return self.table.numbers(self.table.column(name))
        if not expression.columns:
            expression = Expression(text=f"np.full({len(self.table)}, {expression.text})", columns=())
        values = self.matrix([Term(factors=(expression,))]).values
        if values.shape[1] != 1:
            raise InputError(f"`{expression.text}` must give one number for each row, but gives {values.shape[1]}.")
        return values[:, 0]

    def groups(self, columns: Sequence[str]) -> list[tuple[str, ...]]:
        """Return each row's labels in some columns."""
        return list(zip(*(self.labels(name) for name in columns), strict=True))

    def labels(self, name: str) -> list[str]:
        """Return a column's cells as labels, of which 3 and 3.0 are the same."""
        texts = self.table.labels(self.table.column(name)).tolist()
        labels = {text: _as_label(text) for text in set(texts)}
        return [labels[text] for text in texts]

    def _frame(self, parts: Iterable[Expression]) -> "pd.DataFrame":
        import pandas as pd

        columns: dict[str, Any] = {}
        for part in parts:
            for name in (name for name in part.columns if name not in columns):
                column = self.table.column(name)
                as_factor = part.text.startswith(("C(", "factor(")) and np.isnan(column.values[self.table.at]).any()
                is_text = name in self.coding.labels or ((as_factor or is_labels(column)) and not self.is_new)
                columns[name] = pd.Categorical(*self._coded(name)) if is_text else self.table.numbers(column)
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self.table)))

    def _coded(self, name: str) -> tuple[list[str], list[str]]:
        """Return a text column's labels by row, and those that the fitted rows have."""
        labels = self.labels(name)
        present = set(labels)
        if name not in self.coding.labels:
            in_order = dict.fromkeys([*map(_as_label, self.table.column(name).labels), *sorted(present)])
            self.coding.labels[name] = [label for label in in_order if label in present]
        known = self.coding.labels[name]
        if len(known) > MOST_LABELS:
            raise InputError(
                f"`{name}` has {len(known):,} labels, and a predictor may have {MOST_LABELS}. Leave it out if it only "
                f"names the rows, or give its groups varying intercepts with (1 | {name})."
            )
        if unknown := sorted(present.difference(known)):
            raise InputError(f"`{name}` has {listed(unknown)}, but the fitted rows have only {listed(known)}.")
        return labels, known

    def _remember(self, spec: Any) -> None:
        if spec.transform_state:
            as_json = json.dumps(spec.transform_state, default=lambda value: np.asarray(value).tolist())
            self.coding.transforms.update(json.loads(as_json))
        for text, (_, state) in spec.encoder_state.items():
            if "categories" in state and text not in self.coding.labels:
                self.coding.levels[text] = [np.asarray(level).item() for level in state["categories"]]


def is_labels(column: Column) -> bool:
    return not column.numeric or column.cells.dtype == "category"


def _as_label(text: str) -> str:
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def _with_whole_keys(state: Any) -> Any:
    """Copy the state of formulaic's transforms, and undo JSON's turning of whole numbers into text."""
    if not isinstance(state, Mapping):
        return state
    return {int(key) if key.isdigit() else key: _with_whole_keys(value) for key, value in state.items()}
