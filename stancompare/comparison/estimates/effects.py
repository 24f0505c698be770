"""Trace the fitted outcome along each predictor, averaged over the formulas, with the other predictors held typical."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.comparison.common_scale import Sources
from stancompare.comparison.estimates.coefficients import coefficient_draws, formula_weights
from stancompare.comparison.pairs import Models
from stancompare.formulas import FAMILIES, comparable_outcome, family_of, fixed_part, shown_positions
from stancompare.inputs.data import load_data
from stancompare.records import Comparison, Design, ShownRows

MOST_MODELS, DRAWS = 200, 2000
MOST_PANELS, MOST_VALUES, MOST_CURVES = 9, 40, 5


@dataclass(frozen=True)
class Effect:
    """This is the fitted outcome along one predictor, for each label of another with which it interacts."""

    column: str
    values: list[Any]
    is_curve: bool
    by: str | None
    bands: dict[Any, Array]
    """These are the 2.5%, 50% and 97.5% quantiles, (3, values), by the label of `by`."""
    outcome: Array
    """This is the outcome in the shown rows."""


def shown_rows(models: Models, weights: Mapping[str, float], sources: Sources) -> ShownRows | None:
    """Keep a few hundred rows of the formulas' columns, and of the outcome for each trial or unit of exposure."""
    best = next(iter(weights), "")
    if best not in sources.data or (design := models[best].design) is None:
        return None
    outcome, label = comparable_outcome(design, sources.data[best])
    outcome = outcome[shown_positions(len(outcome))]
    columns = {name: values for model in weights for name, values in sources.rows.get(model, {}).items()}
    if not columns or not np.isfinite(outcome).all() or any(len(values) != len(outcome) for values in columns.values()):
        return None
    return ShownRows(columns=columns, outcome=outcome.tolist(), label=label)


def fitted_effects(result: Comparison) -> list[Effect]:
    """Return the effect of each predictor, the likeliest first. Offsets and varying effects are left out.

    A continuous outcome is adjusted to the other predictors' typical values, which makes it a partial residual.
    """
    import pandas as pd

    if (rows := result.rows) is None:
        return []
    log_prior = {name: np.log(share) for name, share in result.decision.model_prior.items()} if result.decision else {}
    weights = formula_weights(result.models, log_prior)
    designs = {name: design for name in weights if (design := result.models[name].design)}
    if not all(family_of(design.family, design.formula).has_curve for design in designs.values()):
        return []
    typical = {
        name: Counter(values).most_common(1)[0][0] if isinstance(values[0], str) else sorted(values)[len(values) // 2]
        for name, values in rows.columns.items()
    }
    panels = _panels(designs, weights, rows)
    settings = [
        typical | {panel.column: value} | ({panel.by: label} if panel.by else {})
        for panel in panels
        for label in panel.bands
        for value in panel.values
    ]
    if not settings:
        return []
    settings += [dict(zip(rows.columns, cells, strict=True)) for cells in zip(*rows.columns.values(), strict=True)]
    table, rng = load_data(pd.DataFrame(settings)).table, np.random.default_rng(result.run.settings.seed)
    assert table is not None
    # Systematic sampling gives each model its share of the draws.
    ends = np.cumsum(list(weights.values()))
    counts = np.diff(np.floor(ends * (DRAWS if len(weights) <= MOST_MODELS else MOST_MODELS) + 0.5), prepend=0)
    fitted = []
    for (name, design), count in zip(designs.items(), counts * round(DRAWS / counts.sum()), strict=True):
        if count:
            draws = coefficient_draws(result.models[name], int(count), rng)
            fitted.append(fixed_part(design, table, draws[rng.integers(len(draws), size=int(count))]))
    family = FAMILIES[next(iter(designs.values())).family]
    link, start = family.link, 0
    quantiles = link.inverse(np.quantile(np.vstack(fitted), [0.025, 0.5, 0.975], axis=0))
    at_rows = quantiles[1, -len(rows.outcome) :]
    for panel in panels:
        for label in panel.bands:
            panel.bands[label] = quantiles[:, start : (start := start + len(panel.values))]
        if family.has_errors:
            shift = link.apply(_along(panel, rows)) - link.apply(at_rows)
            panel.outcome[:] = link.inverse(link.apply(panel.outcome) + shift)
    return [panel for panel in panels if np.isfinite(panel.outcome).any()]


def _along(panel: Effect, rows: ShownRows) -> Array:
    """Return the height of a panel's curve at each shown row, or NaN at a label that the panel leaves out."""
    cells: list[Any] = rows.columns[panel.column]
    heights = np.full(len(cells), np.nan)
    for label, (_, middle, _) in panel.bands.items():
        by_value = dict(zip(panel.values, middle, strict=True))
        along = np.interp(cells, panel.values, middle) if panel.is_curve else [by_value.get(x, np.nan) for x in cells]
        heights = np.where(np.array(rows.columns[panel.by]) == label if panel.by else True, along, heights)
    return heights


def _panels(designs: Mapping[str, Design], weights: Mapping[str, float], rows: ShownRows) -> list[Effect]:
    """Choose the predictors, their values, and the factor for whose labels each gets separate curves."""
    shares: dict[str, float] = {}
    interactions, factors = set(), set()
    for name, design in designs.items():
        for column in dict.fromkeys(column for term in design.formula.fixed for column in term.columns):
            shares[column] = shares.get(column, 0) + weights[name]
        for term in design.formula.fixed:
            interactions.add(term.columns)
            # A factor of two levels may be a test such as I(x > 2), which leaves x a number.
            computed = [part for part in term.factors if len(design.coding.levels.get(part.text, ())) > 2]
            factors |= {column for part in computed for column in part.columns}
    cells: dict[str, list[Any]] = dict(rows.columns)
    distinct = {column: sorted(set(cells[column])) for column in shares}
    factors |= {column for column, values in distinct.items() if isinstance(values[0], str) or len(values) <= 2}
    panels = []
    for column in sorted(shares, key=lambda column: -round(shares[column], 6))[:MOST_PANELS]:
        partners = [other for term in sorted(interactions) if column in term for other in term if other != column]
        by = next((other for other in partners if len(distinct[other]) <= MOST_CURVES), None)
        values: list[Any] = distinct[column]
        values = [values[at] for at in np.unique(np.linspace(0, len(values) - 1, MOST_VALUES).round().astype(int))]
        if column not in factors and len(distinct[column]) > MOST_CURVES:
            values = np.linspace(values[0], values[-1], MOST_VALUES).tolist()
        bands = dict.fromkeys(distinct[by] if by else [None], np.empty(0))
        panels.append(Effect(column, values, column not in factors, by, bands, np.array(rows.outcome)))
    return panels
