"""Evaluate a formula's terms on the rows of a table, from their trees and the tables of operators and functions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.formulas import contrasts
from stancompare.formulas.expressions import earlier, values
from stancompare.formulas.expressions.functions import CONSTANTS, FACTORS, FUNCTIONS, REMEMBERING, State, arguments
from stancompare.formulas.expressions.grammar import Node, parse
from stancompare.formulas.expressions.values import Labels, Logical, Unusable, Value
from stancompare.formulas.parse import names_in
from stancompare.inputs.columns import TRUTH, Column
from stancompare.inputs.labels import check_labels, fitted_labels, label_notes, new_labels, plain_label
from stancompare.inputs.notation import number
from stancompare.inputs.tables import Table
from stancompare.records import Coding, Expression, Reading, Term
from stancompare.wording import listed, rows_named

MOST_LABELS = 500
MOST_DESIGN_VALUES = 200_000_000
"""The limit on the numbers in design matrices, which take 8 bytes each."""


@dataclass(frozen=True)
class Matrix:
    """A design matrix without its intercept, with the name and the term of each column."""

    values: Array
    names: list[str]
    terms: list[Term]


@dataclass(frozen=True)
class _Variable:
    """A term's variable as columns, which are made only when the design is known to be small enough."""

    names: list[str]
    cells: Array
    """The numbers (row, column), or each row's position among a factor's labels."""

    @property
    def is_factor(self) -> bool:
        return self.cells.ndim == 1

    def column(self, at: int) -> Array:
        return np.where(self.cells < 0, np.nan, self.cells == at) if self.is_factor else self.cells[:, at]


@dataclass
class Predictors:
    """A table as some terms read it. What they learn from its rows goes into `coding`, unless it is there already."""

    table: Table
    coding: Coding = field(default_factory=Coding)
    is_new: bool = False
    """True for rows that were not fitted, whose columns are read as the fitted ones were."""

    def matrix(self, terms: Sequence[Term]) -> Matrix:
        variables = {part: self._variable(part) for part in dict.fromkeys(x for term in terms for x in term.factors)}
        factors = {part for part, variable in variables.items() if variable.is_factor}
        if not self.is_new:
            contrasts.check_same_as_r(terms, factors)
        blocks = [
            (term, {part: range(drops, len(variables[part].names)) for part, drops in block.items()})
            for term, block in contrasts.blocks(terms, factors)
        ]
        widths = [(term, math.prod(map(len, block.values()))) for term, block in blocks]
        self._check_size(widths)
        matrix = Matrix(np.ones((len(self.table), sum(width for _, width in widths)), order="F"), [], [])
        for term, block in blocks:
            # As in R, the first variable's columns change fastest.
            for positions in product(*reversed(block.values())):
                chosen = [(variables[part], at) for part, at in zip(block, reversed(positions), strict=True)]
                with np.errstate(all="ignore"):
                    column = math.prod(variable.column(at) for variable, at in chosen)
                matrix.values[:, len(matrix.names)] = self._finite(np.asarray(column), term.label)
                matrix.names.append(":".join(variable.names[at] for variable, at in chosen))
                matrix.terms.append(term)
        if len({"Intercept", *matrix.names}) <= len(matrix.names):
            raise InputError("Two coefficients would have one name. Rename any column called `Intercept`, or with [.")
        return matrix

    def number(self, expression: Expression) -> Array:
        """Evaluate something that must be one number for each row, such as the outcome or an offset."""
        if expression.is_column:
            return self._numbers(expression.text)
        try:
            numbers = values.numbers(self._evaluated(expression))
        except Unusable as error:
            raise InputError(f"`{expression.label}` cannot be worked out: {error}.") from None
        return self._finite(np.full(len(self.table), numbers), expression.label)

    def value(self, expression: Expression) -> Value:
        return self._read(expression.text) if expression.is_column else self._evaluated(expression)

    def groups(self, columns: Sequence[str]) -> list[tuple[str, ...]]:
        """Return each row's labels in some columns."""
        return list(zip(*(self.labels(name) for name in columns), strict=True))

    def labels(self, name: str) -> list[str]:
        return self._labels(name).cells.tolist()

    def defined_rows(self, terms: Sequence[Term]) -> Array:
        """Mark the new rows at which the variables of all these terms are finite numbers or fitted labels."""
        is_defined = np.full(len(self.table), True)
        for part in {part for term in terms for part in term.factors}:
            variable = self._variable(part, allow_unknown=True)
            is_defined &= variable.cells >= 0 if variable.is_factor else np.isfinite(variable.cells).all(axis=1)
        return is_defined

    def _finite(self, column: Array, label: str) -> Array:
        if not (is_finite := np.isfinite(column)).all():
            rows = rows_named(self.table.take(~is_finite).rows)
            raise InputError(f"`{label}` is not a finite number in {rows}. Change it, or those rows.")
        return column

    def _check_size(self, widths: list[tuple[Term, int]]) -> None:
        rows, count = len(self.table), sum(width for _, width in widths)
        is_too_wide = count >= rows and not self.is_new
        if is_too_wide or rows * count > MOST_DESIGN_VALUES:
            widest = max(widths, key=lambda pair: pair[1])[0]
            limit = f"there are only {rows:,} rows" if is_too_wide else f"a design holds {MOST_DESIGN_VALUES:,} numbers"
            raise InputError(
                f"The terms have {count + 1:,} coefficients, but {limit}. Leave some terms out: `{widest.label}` has "
                f"{sum(width for term, width in widths if term == widest):,} of the coefficients."
            )

    def _variable(self, part: Expression, *, allow_unknown: bool = False) -> _Variable:
        value, name = (self._read(part.text), part.text) if part.is_column else (self._evaluated(part), part.label)
        if isinstance(value, list):
            raise InputError(f"`{name}` is a list, and a term must have one value for each row.")
        if isinstance(value, Logical):  # a factor in R, and a number in results that were saved as Python
            value = values.labels(value) if part.grammar == "R" else value.cells
        if not isinstance(value, Labels):
            if np.ndim(value) < 2:
                return _Variable([name], np.full(len(self.table), value)[:, None])
            return _Variable([f"{name}[{at + 1}]" for at in range(value.shape[1])], value)
        cells = np.broadcast_to(value.cells, len(self.table)).tolist()
        present = set(cells) - {""}
        if not self.is_new:
            saved = self.coding.labels if part.is_column else self.coding.levels
            saved.setdefault(part.text, [label for label in value.order if label in present])
            if part.is_column:
                check_labels(self._column(name), saved[name], str(Node("name", name)))
        if len(known := self.coding.factors.get(part.text, [])) > MOST_LABELS:
            raise InputError(
                f"`{name}` has {len(known):,} labels, and a predictor may have {MOST_LABELS}. Leave it out if it only "
                f"names the rows, or give its groups varying intercepts with (1 | {part.columns[0]})."
            )
        if (unknown := sorted(present.difference(known))) and not allow_unknown:
            raise InputError(f"`{name}` has {listed(unknown)}, but the fitted rows have only {listed(known)}.")
        positions = {label: at for at, label in enumerate(known)}
        return _Variable([f"{name}[{label}]" for label in known], np.array([positions.get(x, -1) for x in cells], int))

    def _evaluated(self, part: Expression) -> Value:
        try:
            tree = parse(part.text)
            if unknown := set(names_in(tree)) - {*part.columns, *CONSTANTS}:
                raise Unusable(f"it reads {listed(sorted(unknown))}")
            if part.grammar == "Python":
                earlier.check_same_in_r(tree)
            with np.errstate(all="ignore"):
                return self._value(tree, part)
        except InputError:
            raise
        except (ValueError, LookupError, TypeError) as error:  # the last two come from a damaged state
            if part.grammar == "R":
                raise InputError(f"`{part.label}` cannot be worked out: {error}.") from None
            raise InputError(
                f"`{part.label}` is from an earlier stancompare, and cannot be worked out as it was then: {error}. "
                "Run the comparison again."
            ) from None

    def _value(self, node: Node, part: Expression) -> Value:
        match node.kind:
            case "number":
                return np.array(float(node.word))
            case "text":
                return Labels(np.array(node.word, object), [node.word])
            case "name":
                return self._read(node.word) if node.word in part.columns else CONSTANTS[node.word]
            case "operator":
                return values.operate(node.word, *[self._value(operand, part) for operand in node.parts])

        def argument(given: Node) -> Value:
            # A factor is made from a column's text, since as numbers `3.1` and `3.10` would be one.
            if node.word in FACTORS and part.grammar == "R" and given.kind == "name" and given.word in part.columns:
                return self._labels(given.word)
            return self._value(given, part)

        placed, named = arguments(node)
        state = [self._state(node, part)] if node.word in REMEMBERING else []
        return FUNCTIONS[node.word](*state, *map(argument, placed), **{key: argument(x) for key, x in named.items()})

    def _state(self, call: Node, part: Expression) -> State:
        transforms = self.coding.transforms
        if not self.is_new:
            return transforms.setdefault(str(call), {})
        state = transforms.get(str(call)) if part.grammar == "R" else earlier.saved_state(call, transforms)
        if state is None:
            raise Unusable(f"what `{call}` learnt from the fitted rows was not saved")
        return {"is_fitted": True, **state}  # an empty state would be filled from the new rows

    def _column(self, name: str) -> Column:
        if self.is_new:
            return self.table.as_fitted(name, self.coding.columns.get(name))
        if name not in self.coding.columns:
            self.coding.columns[name] = self.table.reading(self.table.column(name))
        return self.table.column(name)

    def _read(self, name: str) -> Value:
        column, reading = self._column(name), self.coding.columns.get(name)
        if not (reading.kind == "labels" if reading else name in self.coding.labels):
            return self._numbers(name)
        read = self._labels(name)
        codes = {label: float(code) for code, label in reading.codes.items()} if reading else {}
        if {label.lower() for label in read.order} <= {"true", "false"} and column.logical:
            codes = {label: float(TRUTH[label.lower()]) for label in read.order}
        return Labels(read.cells, read.order, np.array([codes.get(x, np.nan) for x in read.cells]) if codes else None)

    def _numbers(self, name: str) -> Array:
        return self.table.numbers(self._column(name))

    def _labels(self, name: str) -> Labels:
        column, reading = self._column(name), self.coding.columns.get(name)
        texts = self.table.labels(column).tolist()
        if reading is None:  # results that were saved without readings
            labels, known = {text: plain_label(text) for text in set(texts)}, self.coding.labels.get(name, [])
        elif self.is_new:
            labels, known = new_labels(column, set(texts), reading), list(reading.labels)
        else:
            labels = fitted_labels(column, set(texts))
            known = list(dict.fromkeys(labels.values()))
            self.coding.columns[name] = reading.model_copy(update={"labels": tuple(known)})
        return Labels(np.array([labels[text] for text in texts], object), [*dict.fromkeys([*known, *labels.values()])])


def notes_on_labels(coding: Coding) -> Iterator[str]:
    """Say which predictors were taken as labels, and which labels may be spellings of one."""
    for name, labels in coding.labels.items():
        yield f"The predictor `{name}` is read as {len(labels)} labels: {listed(labels, 5)}."
    for name, reading in coding.columns.items():
        yield from label_notes(name, reading.labels)


def is_shown_as_text(reading: Reading) -> bool:
    """Tell whether a column's cells would not survive as numbers, as `3.10` beside `3.1` or a long id would not."""
    numbers = [number(label) for label in reading.labels]
    is_lossy = len(set(numbers)) < len(numbers) or not all(abs(each) < 2**53 for each in numbers)
    return reading.kind == "labels" or is_lossy
