"""Give a formula's quantities under their own names and on the predictors' own scale, from its program's variables."""

from collections.abc import Collection, Mapping
from itertools import combinations

import numpy as np

from stancompare.arrays import Array, summary_fields
from stancompare.formulas.families import FAMILIES, family_of
from stancompare.records import Design, Linear, Summary, Varying

Draws = Mapping[str, Array]
"""Draws of a program's variables, each (chain, draw, ...)."""
INTERCEPT = "Intercept"


def coefficient_names(design: Design) -> list[str]:
    return [INTERCEPT, *design.names] if has_intercept(design) else design.names


def has_intercept(design: Design) -> bool:
    return design.formula.has_intercept and FAMILIES[design.family].has_intercept


def parameter_names(design: Design) -> list[str]:
    """Name the family's own parameters, which the program has under the same names."""
    return [parameter.name for parameter in family_of(design.family, design.formula).parameters]


def spread_name(varying: Varying) -> str:
    return f"sd({varying.term.product} | {varying.term.grouping})"


def is_contrast(design: Design, at: int) -> bool:
    """Tell whether a varying column is one of several in its term, and so means nothing to the reader by itself."""
    return any(at in columns for columns in design.contrasts)


def correlation_names(design: Design) -> list[str]:
    bars = ([design.varying[at].term for at in bar if not is_contrast(design, at)] for bar in design.bars)
    pairs = (pair for bar in bars for pair in combinations(bar, 2))
    return [f"cor({first.product}, {second.product} | {first.grouping})" for first, second in pairs]


def effect_values(design: Design, draws: Draws, z: Array, term_of: Array) -> Array:
    """Turn standard normal values (draw, effect) into the groups' effects. `draws` are (draw, ...) here."""
    effects = z.copy()
    for number, bar in enumerate(design.bars, 1):
        at = np.array([np.flatnonzero(term_of == term + 1) for term in bar])
        effects[:, at] = draws[f"L_{number}"] @ z[:, at]
    for number, columns in enumerate(design.contrasts, 1):
        at = np.array([np.flatnonzero(term_of == term + 1) for term in columns])
        effects[:, at] *= np.sqrt(len(columns) * draws[f"shares_{number}"])[..., None]
    return effects * draws["tau"][:, term_of - 1]


def other_coefficients(design: Design, parameter: str, draws: Draws) -> Array:
    """Return the draws (..., coefficient) of the coefficients in a parameter's linear predictor."""
    return draws[f"{parameter}_gamma_std"] @ np.transpose(design.others[parameter].basis)


def scale_of(design: Design) -> str:
    """Name the quantity that a formula's coefficients add up to."""
    return FAMILIES[design.family].adds_up_to.format(design.formula.outcome.label)


def _coefficient_map(design: Design) -> tuple[Array, Array]:
    """Return the constants (1 + K,) and the matrix (1 + K, 1 + K) that give the coefficients from `a` and `gamma`."""
    count = len(design.names)
    constants, matrix = np.zeros(1 + count), np.eye(1 + count)
    matrix[1:, 1:] = np.reshape(design.basis, (count, count))
    constants[0], matrix[0, 1:] = design.constants.get("centre", 0), -np.array(design.means) @ matrix[1:, 1:]
    first = int(not FAMILIES[design.family].has_intercept)
    return constants[first:], design.constants.get("scale", 1) * matrix[first:, first:]


def coefficient_values(design: Design, draws: Draws) -> Array:
    """Return the draws of `coefficient_names`, (chain, draw, coefficient), which saved draws already hold."""
    if "coefficients" in draws:
        return draws["coefficients"]
    shape = next(iter(draws.values())).shape[:2]
    if not coefficient_names(design):
        return np.empty((*shape, 0))
    constants, matrix = _coefficient_map(design)
    parts = [draws[name].reshape(*shape, -1) for name in ("a_std", "gamma_std") if name in draws]
    return constants + np.concatenate(parts, axis=-1) @ matrix.T


def named_in(design: Design | None) -> dict[str, Linear]:
    """Return the coefficients and the varying terms' spreads as sums of the program's variables. A baseline is 0."""
    if design is None:
        return {}
    elements = ["a_std[1]" if design.tests_intercept else "a_std"] if has_intercept(design) else []
    elements += [f"gamma_std[{at}]" for at in range(1, len(design.names) + 1)]
    named = {
        name: Linear(constant=constant, weights={elements[at]: row[at] for at in np.flatnonzero(row)})
        for name, constant, row in zip(coefficient_names(design), *_coefficient_map(design), strict=False)
    }
    for factor, levels in design.coding.factors.items():
        names = [f"{factor}[{level}]" for level in levels]
        if len(absent := [name for name in names if name not in named]) == 1:
            named[absent[0]] = Linear(constant=0, weights={})
    for at, varying in enumerate(design.varying, 1):
        named[spread_name(varying)] = Linear(constant=0, weights={f"tau[{at}]": 1 / varying.scale})
    for at, name in enumerate(correlation_names(design), 1):
        named[name] = Linear(constant=0, weights={f"correlations[{at}]": 1})
    for parameter, other in design.others.items():
        for name, row in zip(other.names, other.basis, strict=True):
            weights = {f"{parameter}_gamma_std[{at}]": weight for at, weight in enumerate(row, 1) if weight}
            named[name] = Linear(constant=0, weights=weights)
    return named


def shown_parameters(design: Design) -> dict[str, tuple[str, float, float]]:
    """For each declared parameter that is shown as `centre + scale * parameter`, give that name, centre and scale."""
    centre, scale = design.constants["centre"], design.constants["scale"]
    with_units = (each for each in family_of(design.family, design.formula).parameters if each.has_units)
    shown = {"a_std": ("a", centre, scale)} | {each.declared: (each.name, 0.0, scale) for each in with_units}
    own = {"a" if name == INTERCEPT else name for name in design.own_parameters}  # which are declared as they are shown
    return {declared: (how[0], 0.0, 1.0) if how[0] in own else how for declared, how in shown.items()}


def lacks_error_scale(design: Design, names: Collection[str]) -> bool:
    """Tell whether an expression in these names has a coefficient in the outcome's units, and not over `sigma`."""
    unitless = {*correlation_names(design), *(name for other in design.others.values() for name in other.names)}
    coefficients = named_in(design).keys() - unitless
    # A predictor may be called `sigma`, and then that name is its coefficient.
    scales = {each.name for each in family_of(design.family, design.formula).parameters if each.has_units}
    return bool(scales and coefficients & set(names)) and not (scales - coefficients) & set(names)


def summarised(design: Design, draws: Draws) -> tuple[dict[str, Summary], dict[str, Summary]]:
    """Summarise the draws of the coefficients, and of the family's parameters and the varying terms' spreads."""
    others = {}
    for name in parameter_names(design):
        if (values := draws[name]).ndim == 2:
            others[name] = values
        else:
            others |= {f"{name}[{at + 1}]": values[..., at] for at in range(values.shape[-1])}
    for parameter, other in design.others.items():
        others |= dict(zip(other.names, np.moveaxis(other_coefficients(design, parameter, draws), -1, 0), strict=True))
    others |= {spread_name(each): draws["tau"][..., at] / each.scale for at, each in enumerate(design.varying)}
    others |= {name: draws["correlations"][..., at] for at, name in enumerate(correlation_names(design))}
    coefficients = np.concatenate(coefficient_values(design, draws))
    names, summaries = (
        coefficient_names(design),
        _summaries(np.vstack([coefficients.T, *map(np.ravel, others.values())])),
    )
    return dict(zip(names, summaries, strict=False)), dict(zip(others, summaries[len(names) :], strict=True))


def group_effects(design: Design, draws: Draws) -> dict[str, dict[str, Summary]]:
    """Summarise each varying term's effects by group. A slope is for one unit of its predictor."""
    names = ["tau", "z", *(f"L_{number}" for number, _ in enumerate(design.bars, 1))]
    names += [f"shares_{number}" for number, _ in enumerate(design.contrasts, 1)]
    flat = {name: np.concatenate(np.asarray(draws[name])) for name in names}
    term_of = np.array([number for number, varying in enumerate(design.varying, 1) for _ in varying.groups])
    effects, every = {}, effect_values(design, flat, flat["z"], term_of)
    for at, varying in enumerate(design.varying):
        if is_contrast(design, at):
            continue
        values = every[:, term_of == at + 1] / varying.scale
        effects[varying.term.label] = dict(zip(map(":".join, varying.groups), _summaries(values.T), strict=True))
    return effects


def _summaries(rows: Array) -> list[Summary]:
    """Summarise each row of (quantity, draw)."""
    return [Summary(**fields) for fields in summary_fields(rows.T)]
