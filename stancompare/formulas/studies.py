"""A formula in a simulated study: what can be assumed of it, its drawn outcomes, and its data with each of those."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.findings import Finding
from stancompare.formulas.expressions.functions import CONSTANTS
from stancompare.formulas.expressions.grammar import Unparsable, parse
from stancompare.formulas.families import FAMILIES, family_named, family_of
from stancompare.formulas.families.response import priors_from
from stancompare.formulas.fitted_values import NewRows
from stancompare.formulas.priors import open_to_priors, own_elements
from stancompare.formulas.program import declared_as
from stancompare.formulas.quantities import INTERCEPT, named_in
from stancompare.formulas.regressions import with_least_squares
from stancompare.inputs.data import Sample
from stancompare.inputs.tables import Table
from stancompare.records import Design

Data = Mapping[str, Any]


@dataclass(frozen=True)
class Settable:
    """A quantity that can be assumed. To its `power`, it is `constant` plus a weighted sum of declared elements."""

    names: tuple[str, ...]
    """Its own name, and then any that it shares with others."""
    weights: Mapping[str, float]
    """An assumption sets the first of these elements."""
    constant: float = 0.0
    power: float = 1.0
    lower: float = -math.inf
    upper: float = math.inf
    follows_data: bool = False
    """Whether its prior is centred on each study's data, so that its value says nothing of the other parameters."""


def settable(design: Design) -> list[Settable]:
    family, own = family_of(design.family, design.formula), own_elements(design)
    named, declared = named_in(design), declared_as(design)
    parameters, quantities = {each.name: each for each in family.parameters if each.name not in named}, {}
    for names, (low, high) in open_to_priors(design):
        quantity = Settable(names, {}, lower=-math.inf if low is None else low, upper=high or math.inf)
        if names[0] in own and names[0] in parameters:
            quantity = replace(quantity, weights={own[names[0]]: 1.0})
        elif each := parameters.get(names[0]):
            units = design.constants["scale"] if each.has_units else 1.0
            quantity = replace(quantity, weights={each.declared: units}, power=each.power)
        else:
            linear = named[names[0]]
            parts = ((*declared.get(element, (element, 1.0)), weight) for element, weight in linear.weights.items())
            weights = {element: factor * weight for element, factor, weight in parts}
            is_centred = bool(family.intercept.centre) and not (design.tests_intercept or INTERCEPT in own)
            follows_data = is_centred and names[0] == INTERCEPT
            quantity = replace(quantity, weights=weights, constant=linear.constant, follows_data=follows_data)
        quantities[names[0]] = quantity
    for each in (each for each in family.parameters if each.container):
        for element in (f"{each.name}[{at}]" for at in range(1, len(design.categories))):
            quantities[element] = Settable((element,), {element: 1.0})
    return list(quantities.values())


def absent_outcome(text: str, table: Table, families: Sequence[str]) -> tuple[str, bool] | None:
    """Name the column of a formula's outcome if the table lacks it, and say whether it would hold whole numbers."""
    with suppress(Unparsable, RecursionError):  # which is reported when the formula is read in earnest
        tree = parse(text.partition(";")[0])
        # The failures of cbind() leave the trials unknown.
        nodes = tree.parts[0].walk() if tree.is_operator("~") and not tree.parts[0].is_call("cbind") else ()
        name = next((node.word for node in nodes if node.kind == "name" and node.word not in CONSTANTS), None)
        if name and not ((column := table.find(name)) and not column.missing[table.at].all()):
            chosen = [FAMILIES[family_named(family)] for family in families]
            if any(family.takes_categories for family in chosen):
                raise InputError(f"Ordered categories need a column `{name}` in which each of them occurs.")
            return name, any(family.is_discrete for family in chosen)
    return None


def simulating(design: Design, data: Data, pilot: Design | None) -> tuple[Design, Data]:
    """Centre a formula's priors as the pilot's outcome centres them, or without one at 0 and with a scale of 1."""
    if design.formula.is_censored:
        raise InputError(f"`{design.formula.left}` cannot be drawn, since the censoring itself has no model.")
    constants = pilot.constants if pilot else {**design.constants, "centre": 0.0, "scale": 1.0}
    categories = (pilot or design).categories
    design = design.model_copy(update={"constants": constants, "categories": categories})
    return design, {**data, **constants, **({"N_categories": len(categories)} if categories else {})}


def drawn_outcomes(design: Design, rows: Data, draws: Mapping[str, Array], rng: np.random.Generator) -> Array:
    """Draw an outcome (draw, row) from each draw of the program's variables, with new effects for all the groups."""
    new = NewRows.at(design, rows, {**draws, "z": draws["z"][:, :0]}, rng)
    # NumPy refuses to draw from a parameter that has overflowed, and such a study has no outcome to analyse.
    is_sound = np.isfinite(np.hstack([new.coefficients, new.effects, *new.parameters.values()])).all(axis=1)
    if not is_sound.all():
        outcomes = np.full((len(is_sound), len(rows["X"])), np.nan)
        if is_sound.any():
            outcomes[is_sound] = drawn_outcomes(design, rows, {k: each[is_sound] for k, each in draws.items()}, rng)
        return outcomes
    return new.simulate(np.arange(len(rows["X"])), rng)[0]


def with_values(design: Design, data: Data, sample: Sample) -> tuple[Design, Data, Sample, tuple[Finding, ...]]:
    """Give a formula another outcome on the same rows, with all that `Formulas.described` makes of it or refuses."""
    family, update = family_of(design.family, design.formula), {}
    if family.takes_categories:
        numbers, positions = np.unique(sample.values, return_inverse=True)
        sample, update["categories"] = replace(sample, values=1.0 + positions), numbers.tolist()
        data = {**data, "N_categories": len(numbers)}
    family.check(sample, data.get("trials", np.ones(data["N"], int)))
    constants, findings, _ = priors_from(
        design.formula,
        family,
        sample,
        data["offsets"],
        np.full(data["N"], True),
        is_jzs=bool(design.constants.get("jzs")),
        tests_intercept=design.tests_intercept,
        own=design.own_parameters,
    )
    design = design.model_copy(update={**update, "constants": {**design.constants, **constants}})
    data = {**data, **constants, "y": sample.values.astype(int) if family.is_discrete else sample.values}
    return with_least_squares(design, data) if family.has_noise else design, data, sample, findings
