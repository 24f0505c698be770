"""Work out a formula's linear predictor at any rows, and the outcome to set beside it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.formulas.design import new_rows_data
from stancompare.formulas.expressions.values import Labels
from stancompare.formulas.families import FAMILIES, LOG, Simulated, family_of
from stancompare.formulas.families.outcomes import censoring_of, standard_errors_of
from stancompare.formulas.predicted import PREDICTED
from stancompare.formulas.predictors import Predictors
from stancompare.formulas.quantities import coefficient_values, effect_values, other_coefficients, parameter_names
from stancompare.inputs.tables import Table
from stancompare.records import Design


def fixed_part(design: Design, table: Table, coefficients: Array) -> Array:
    """Return the linear predictor without offsets or varying effects, (draw, row), from (draw, coefficient).

    It is NaN where a term has no value, as log(end - start) has none in part of a grid over both columns.
    """
    formula = design.formula
    is_defined = Predictors(table, design.coding, is_new=True).defined_rows(formula.fixed)
    columns = np.ones((len(table), coefficients.shape[1]))
    matrix = Predictors(table.take(is_defined), design.coding, is_new=True).matrix(formula.fixed)
    columns[is_defined, int(formula.has_intercept) :], columns[~is_defined] = matrix.values, np.nan
    return coefficients @ columns.T


def read_rows(design: Design, table: Table) -> dict[str, Any]:
    """Return as arrays all that a formula reads of new rows."""
    data = new_rows_data(design, table)
    data["standard_errors"] = standard_errors_of(design.formula, Predictors(table, design.coding, is_new=True))
    others = design.others.items()
    return data | {f"{name}_X": new_rows_data(other, table)["X"][:, 1:] - other.means for name, other in others}


@dataclass(frozen=True)
class NewRows:
    """A formula at new rows, and at one fixed set of posterior draws."""

    design: Design
    data: Mapping[str, Any]
    coefficients: Array
    effects: Array
    """The draws (draw, effect) of the fitted groups' effects, and then of the new groups'."""
    parameters: Mapping[str, Array]
    others: Mapping[str, tuple[Array, Array]]
    """For each parameter with a linear predictor, its coefficients (draw, k) and its centred columns (row, k)."""

    @classmethod
    def of(cls, design: Design, table: Table, draws: Mapping[str, Array], rng: np.random.Generator) -> "NewRows":
        """Take the draws (draw, ...) of the program's variables. A new group's effects are drawn from their prior."""
        return cls.at(design, read_rows(design, table), draws, rng)

    @classmethod
    def at(cls, design: Design, data: Mapping[str, Any], draws: Mapping[str, Array], rng: Any) -> "NewRows":
        """Do the same for the `data` of `read_rows`."""
        coefficients = coefficient_values(design, {name: values[None] for name, values in draws.items()})[0]
        effects = np.empty((len(coefficients), 0))
        if design.varying:
            z = np.hstack([draws["z"], rng.normal(size=(len(coefficients), data["J"] - draws["z"].shape[1]))])
            effects = effect_values(design, draws, z, data["term_of"])
        if not FAMILIES[design.family].has_intercept:  # so the linear predictor is 0 at the predictors' means
            coefficients = np.column_stack([-coefficients @ design.means, coefficients])
        parameters = {name: draws[name].reshape(len(coefficients), -1) for name in parameter_names(design)}
        others = {name: (other_coefficients(design, name, draws), data[f"{name}_X"]) for name in design.others}
        return cls(design, data, coefficients, effects, parameters, others)

    @property
    def in_new_group(self) -> Array:
        """Whether each row's group is new, (varying term, row)."""
        return self.data["effect_of"] > sum(len(varying.groups) for varying in self.design.varying)

    @property
    def without_mean(self) -> Array | None:
        """The rows whose outcome has no mean, since a half-Cauchy spread leaves exp(effect) none in a new group."""
        return np.asarray(self.in_new_group.any(axis=0)) if FAMILIES[self.design.family].link is LOG else None

    def linear_predictor(self, rows: Array) -> Array:
        """Return (draw, row) at the positions `rows`."""
        eta = self.coefficients @ self.data["X"][rows].T + self.data["offsets"][rows]
        for effect_of, loading in zip(self.data["effect_of"], self.data["loading"], strict=True):
            eta += self.effects[:, effect_of[rows] - 1] * loading[rows]
        return eta

    def parameters_at(self, rows: Array) -> dict[str, Array]:
        """Return the family's parameters, of which those with a linear predictor are (draw, row)."""
        values = dict(self.parameters)
        for name, (coefficients, columns) in self.others.items():
            link = PREDICTED[name].link
            values[name] = link.inverse(link.apply(values[name]) + coefficients @ columns[rows].T)
        return values

    def simulate(self, rows: Array, rng: np.random.Generator) -> Simulated:
        given = {
            **self.parameters_at(rows),
            "trials": self.data["trials"][rows],
            "standard_errors": self.data["standard_errors"][rows],
            "categories": category_values(self.design),
        }
        return family_of(self.design.family, self.design.formula).simulate(self.linear_predictor(rows), given, rng)


def category_values(design: Design) -> Array:
    """Return the number that stands for each category: its own, or for a label its place in the order."""
    return np.array([at if isinstance(each, str) else each for at, each in enumerate(design.categories, 1)], float)


@dataclass(frozen=True)
class Recorded:
    """An outcome of a kind that has a picture of its own: categories, counts with zeros, censored, or estimates."""

    values: Array
    censoring: Array | None = None
    """Each row's code, as in cens()."""
    standard_errors: Array | None = None


def recorded(design: Design, table: Table) -> Recorded | None:
    """Read the outcome of some of the fitted rows, if it is of such a kind."""
    family, formula, predictors = FAMILIES[design.family], design.formula, Predictors(table)
    if labels := [each for each in design.categories if isinstance(each, str)]:
        value = predictors.value(formula.order or formula.outcome)
        cells = value.cells if isinstance(value, Labels) else predictors.labels(formula.outcome.text)
        return Recorded(np.array([1.0 + labels.index(cell) for cell in cells]))
    if formula.addition and not formula.is_censored:
        return Recorded(predictors.number(formula.outcome), standard_errors=standard_errors_of(formula, predictors))
    if formula.addition:
        censoring = censoring_of(formula.addition, predictors)
        return Recorded(predictors.number(formula.outcome), censoring) if np.ptp(censoring) < 2 else None
    if not family.is_discrete or family.largest == 1:
        return None
    values = predictors.number(formula.outcome)
    return Recorded(values) if design.categories or (values == 0).any() else None


def comparable_outcome(design: Design, data: Mapping[str, Any]) -> tuple[Array, str]:
    """Return the fitted outcome for each trial or without its offsets, and a name for that."""
    family, formula = FAMILIES[design.family], design.formula
    outcome, label = np.asarray(data["y"], float), formula.outcome.label
    if formula.trials:
        return outcome / np.maximum(data["trials"], 1), f"share of {label}"
    if formula.offsets and family.link is LOG:
        return outcome / np.exp(data["offsets"]), f"{label} per unit of exposure"
    if formula.offsets and family.has_errors:
        return outcome - data["offsets"], f"{label} less the offset"
    return outcome, label
