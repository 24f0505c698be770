"""From the formulas that the user named to models of the built-in regression programs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import stanio

from stancompare.arrays import Array
from stancompare.audit import Overrides
from stancompare.errors import InputError
from stancompare.formulas.design import check_row_by_row, make_design, residual_share
from stancompare.formulas.parse import parse_formula
from stancompare.formulas.predictors import Predictors, is_labels
from stancompare.formulas.quadrature import least_squares
from stancompare.formulas.subsets import MOST_FORMULAS, subsets
from stancompare.inputs.data import Data
from stancompare.inputs.tables import Table, from_frame, look_alike_notes
from stancompare.records import Design, Formula, Term
from stancompare.request.formulas.families import EFFECT_SCALE, LINKS, WITH_SIGMA, Response, response
from stancompare.request.location_scale import PARAMETERS
from stancompare.request.model import Model, Observations
from stancompare.wording import listed, printable, suggestion

MOST_DESIGN_VALUES = 200_000_000
"""All the formulas' design matrices are in memory together."""
MOST_SHOWN_ROWS = 500
_ALSO_CALLED = {"gaussian": "normal", "student": "student_t", "t": "student_t", "logistic": "bernoulli"}


@dataclass(frozen=True)
class Regression:
    """This is one formula in one family."""

    formula: Formula
    family: str

    @property
    def key(self) -> tuple[Any, ...]:
        """This is equal for two models that differ only in the order of their terms."""
        formula = self.formula
        return self.family, formula.outcome, formula.trials, frozenset(formula.offsets), frozenset(formula.terms)

    @property
    def is_built_in(self) -> bool:
        """Tell whether this is the built-in `normal` or `student_t` model of a column."""
        formula = self.formula
        return self.family in PARAMETERS and formula.outcome.is_column and not (formula.terms or formula.offsets)


@dataclass
class Formulas:
    """This makes the models of one comparison's formulas, and works out once what several of them share."""

    families: tuple[str, ...] = ("normal",)
    all_subsets: bool = False
    effect_scale: float = EFFECT_SCALE
    notes: list[str] = field(default_factory=list)
    _spellings: dict[Any, Term] = field(default_factory=dict)
    _responses: dict[Any, Response] = field(default_factory=dict)
    _checked: set[Any] = field(default_factory=set)
    _cells: dict[Any, list[Any]] = field(default_factory=dict)
    _values: int = 0

    def __post_init__(self) -> None:
        for family in (family for family in self.families if family not in LINKS):
            hint = suggestion(_ALSO_CALLED.get(family, family), LINKS)
            raise InputError(f"There is no family `{family}`. The families are {listed(LINKS)}.{hint}")

    def named(self, name: str | None, text: str, data: Data) -> Iterator[tuple[str, Regression]]:
        """Yield each model that a formula stands for, with its name. The user's name goes to the whole formula."""
        whole = parse_formula(text, as_table(data), data.group[:1] if data.group else ())
        # `a:b` and `b:a` are one term, which must have one name in all the models.
        terms = tuple(self._spellings.setdefault(term.key, term) for term in whole.terms)
        whole = whole.model_copy(update={"terms": terms})
        for formula in subsets(whole, MOST_FORMULAS // len(self.families)) if self.all_subsets else [whole]:
            called = name if name and len(formula.terms) == len(terms) else formula.text
            for family in self.families:
                yield called if len(self.families) == 1 else f"{called} [{family}]", Regression(formula, family)

    def described(self, model: Model, regression: Regression, table: Table, prior: str, outcome: str) -> Model:
        """Give the model of a family's bare program its data, its priors and its names for display."""
        formula, family = regression.formula, regression.family
        if prior == "jzs" and (family != "normal" or len(formula.fixed) < len(formula.terms)):
            raise InputError(
                f"--prior jzs is for the normal family without varying terms, which `{model.name}` is not."
            )
        key = id(table.columns), formula.outcome, formula.trials, formula.offsets, family, prior
        if key not in self._responses:
            self._responses[key] = response(formula, family, table, prior, outcome)
            self.notes += self._responses[key].notes
        given = self._responses[key]
        design, data = make_design(formula, table)
        self._check(design, table, data["Z"].size)
        constants = {**given.constants, "effect_scale": self.effect_scale}
        design = design.model_copy(update={"family": family, "constants": constants})
        data |= {**given.data, **constants}
        if family in WITH_SIGMA:
            design = _with_least_squares(design, data)
        improper = frozenset(["a_std", "sigma_std"] if prior == "jzs" else [])
        return replace(
            model,
            data=data,
            overrides=Overrides(frozenset(["y"]), improper),
            internal_data=frozenset(data) - {"effect_scale"},
            aliases={"y": outcome},
            findings=given.findings,
            prior_in_words=self._prior_in_words(formula, given),
            shown=given.shown,
            observations=Observations("y", given.sample),
            design=design,
            rows={name: self._shown_cells(table, name) for name in formula.columns},
        )

    def _shown_cells(self, table: Table, name: str) -> list[Any]:
        if (key := (id(table.columns), name)) not in self._cells:
            column, some = table.column(name), table.take(shown_positions(len(table)))
            is_text = is_labels(column) or np.isnan(column.values[table.at]).any()
            self._cells[key] = Predictors(some).labels(name) if is_text else some.numbers(column).tolist()
        return self._cells[key]

    def _check(self, design: Design, table: Table, values: int) -> None:
        formula = design.formula
        self._values += values
        if self._values > MOST_DESIGN_VALUES:
            raise InputError(
                f"The formulas' design matrices hold over {MOST_DESIGN_VALUES:,} numbers in all, which is the limit. "
                "Use fewer terms, or a sample of the rows."
            )
        if not self._checked.issuperset(parts := (*formula.terms, *formula.offsets)):
            check_row_by_row(formula, table, design.coding)
            self._checked.update(parts)
            for name, labels in design.coding.labels.items():
                self.notes += look_alike_notes(name, labels)
            for varying in design.varying:
                self.notes += look_alike_notes(":".join(varying.term.group), map(":".join, varying.groups))

    def _prior_in_words(self, formula: Formula, given: Response) -> str:
        width = f"{self.effect_scale:.3g}" + ("" if given.unit == "1" else f" {given.unit}")
        parts = [given.priors]
        if formula.fixed:
            parts.append(f"standardised effects ~ multivariate Cauchy(0, {width})")
        if len(formula.fixed) < len(formula.terms):
            parts.append(f"varying effects ~ normal(0, tau), tau ~ half-Cauchy(0, {given.unit})")
        return ", ".join(parts)


def editable_files(models: list[Model]) -> dict[str, str]:
    """Return the program and the data of one formula's model, with a comment that says what their indices mean."""
    if len(models) != 1 or (design := models[0].design) is None:
        raise InputError('Give one formula, such as "y ~ x", in one family and with the default or the jzs prior.')
    lines = [design.formula.text]
    lines += [f"b[{at}] is the coefficient of {name}" for at, name in enumerate(design.names, 1)]
    lines += [f"tau[{at}] is the spread of {varying.term.label}" for at, varying in enumerate(design.varying, 1)]
    # A new line in a column's name would end the comment.
    comment = "".join(f"// {printable(' '.join(line.split()))}\n" for line in lines)
    return {"model.stan": comment + models[0].text, "data.json": stanio.dump_stan_json(models[0].data) + "\n"}


def shown_positions(rows: int) -> Array:
    """Choose the rows that figures show. A sorted or periodic table would mislead if they were evenly spaced."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:MOST_SHOWN_ROWS])


def as_table(data: Data) -> Table:
    """Return the data's table or, of Stan variables, the table of the lists that have the commonest length."""
    import pandas as pd

    if data.table is not None:
        return data.table
    lists = {name: value for name, value in data.variables.items() if np.ndim(np.asarray(value, object)) == 1}
    if not lists:
        raise InputError(f"A formula needs a table, but {data.description} has no columns. Give a CSV file.")
    rows = Counter(map(len, lists.values())).most_common(1)[0][0]
    columns = {name: list(values) for name, values in lists.items() if len(values) == rows}
    return from_frame(pd.DataFrame(columns, pd.RangeIndex(1, rows + 1)), data.description)


def _groups_fit_exactly(data: dict[str, Any], values: Array) -> bool:
    """Tell whether the varying effects leave no noise although rows are to spare, where that is cheap to see."""
    rows, columns = data["N"], 1 + data["K"] + data["J"]
    if not data["G"] or rows * columns**2 > 1e9:
        return False
    effects = np.zeros((rows, data["J"]))
    effects[np.arange(rows), data["effect_of"] - 1] = data["loading"]
    matrix = np.column_stack([np.ones(rows), data["Z"], effects])
    solution, _, rank, _ = np.linalg.lstsq(matrix, values)
    return bool(rank < rows and np.mean((values - matrix @ solution) ** 2) < 1e-20 * values.var())


def _with_least_squares(design: Design, data: dict[str, Any]) -> Design:
    """Refuse a fit that leaves no noise, and keep the sufficient statistics of a model that has some."""
    formula, rows = design.formula, data["N"]
    for varying in design.varying:
        if len(varying.groups) == rows and not varying.term.factors:
            raise InputError(
                f"In `{varying.term.label}` every row is a group of its own, so its effects cannot be told from the "
                "errors. Leave it out."
            )
    logs = np.log(data["y"]) if design.family == "lognormal" else None
    standard = ((data["y"] if logs is None else logs) - data["offsets"] - data["centre"]) / data["scale"]
    if residual_share(data, standard) < 1e-20 or _groups_fit_exactly(data, standard):
        raise InputError(
            f"`{formula.text}` fits every row exactly, so there is no noise to model. Leave out any predictor that "
            "was computed from the outcome, and any grouping within which the outcome is constant, or use more rows."
        )
    if design.varying or design.family == "student_t":
        return design
    log_jacobian = -rows * np.log(data["scale"]) - (0 if logs is None else logs.sum())
    statistics = least_squares(data["Z"], [""] * len(design.terms), standard, log_jacobian)
    return design.model_copy(update={"least_squares": statistics})
