"""Simulate the fitted rows again under the best formula of each family, to set beside what was observed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stancompare.arrays import Array
from stancompare.formulas import NewRows, Recorded, recorded
from stancompare.inputs.data import load_data
from stancompare.records import Comparison, Design, ShownRows

DRAWS = 1000
MOST_MODELS, MOST_PARTS = 3, 4


@dataclass(frozen=True)
class Replicated:
    design: Design
    """That of the best formula."""
    observed: Recorded
    parts: dict[str, Array]
    """Marks the rows of each part into which a predictor divides them, by the part's title."""
    simulated: dict[str, Array]
    """By model, (draw, row), before any censoring or known error."""


def replicated(result: Comparison) -> Replicated | None:
    """Use the rows that figures show, and the formulas that were fitted and have a marginal likelihood."""
    shares = result.probabilities or {name: 1.0 for name, model in result.models.items() if model.evidence.is_given}
    best: dict[str, tuple[str, Design]] = {}
    for name in sorted(shares, key=lambda name: -shares[name]):
        design, shown = result.models[name].design, result.rows.columns if result.rows else {}
        if design and result.models[name].posterior is not None and shown.keys() >= set(design.formula.columns):
            best.setdefault(design.family, (name, design))
    if not best or result.rows is None:
        return None
    table, first = load_data(pd.DataFrame(result.rows.columns)).table, next(iter(best.values()))[1]
    assert table is not None
    if (observed := recorded(first, table)) is None:
        return None
    rng, simulated = np.random.default_rng(result.run.settings.seed), {}
    for name, design in [pair for pair in best.values() if pair[1].formula.left == first.formula.left][:MOST_MODELS]:
        saved = result.models[name].posterior["posterior"].data_vars
        draws = {variable: np.concatenate(values.to_numpy()) for variable, values in saved.items()}
        draws = {variable: values[np.arange(DRAWS) * len(values) // DRAWS] for variable, values in draws.items()}
        values, means, _ = NewRows.of(design, table, draws, rng).simulate(np.arange(len(table)), rng)
        simulated[name] = values if observed.standard_errors is None else means
    return Replicated(first, observed, _parts(first, result.rows), simulated)


def _parts(design: Design, rows: ShownRows) -> dict[str, Array]:
    """Divide the rows by the first predictor with few values, or else at the median of the first number."""
    columns = {name: np.array(rows.columns[name]) for term in design.formula.fixed for name in term.columns}
    for name, cells in columns.items():
        if len(values := np.unique(cells).tolist()) <= MOST_PARTS:
            return {f"{name} = {x if isinstance(x, str) else format(x, 'g')}": cells == x for x in values}
    for name, cells in columns.items():
        if cells.dtype.kind in "if" and (middle := np.median(cells)) < cells.max():
            return {f"{name} up to {middle:.4g}": cells <= middle, f"{name} above {middle:.4g}": cells > middle}
    return {"": np.full(len(rows.outcome), True)}
