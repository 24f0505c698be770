"""Simulate a formula's outcome at new rows. This needs no audit, which would be too slow for hundreds of formulas."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Replicates
from stancompare.formulas import FAMILIES, NewRows, category_values
from stancompare.inputs.tables import Table
from stancompare.prediction.forecast import Forecast
from stancompare.records import Design, as_label

MOST_EVENTS = 50
"""Up to this many trials or expected events, to count them one by one for all the rows is faster than NumPy's draw."""


@dataclass(frozen=True)
class _SharedNoise:
    """A generator that gives all the rows one draw's errors. Each row is summarised alone, and errors are dear."""

    rng: np.random.Generator

    def normal(self, size: tuple[int, int]) -> Array:
        return self.rng.normal(size=(size[0], 1))

    def standard_t(self, df: Array, size: tuple[int, int]) -> Array:
        return self.rng.standard_t(df, np.broadcast_shapes(np.shape(df), (size[0], 1)))

    def random(self, size: tuple[int, int]) -> Array:
        return self.rng.random((size[0], 1))

    def beta(self, first: Array, second: Array) -> Array:
        return self.rng.beta(first, second)

    def gamma(self, shape: Array, size: tuple[int, int]) -> Array:
        return self.rng.gamma(shape, size=np.broadcast_shapes(np.shape(shape), (size[0], 1)))

    def binomial(self, trials: Array, chance: Array) -> Array:
        if trials.max() > MOST_EVENTS:
            return self.rng.binomial(trials, chance)
        by_row, counts = np.ascontiguousarray(chance.T), np.zeros(chance.T.shape, np.uint8)
        for trial in range(trials.max()):
            is_success = self.rng.random(len(chance)) < by_row
            is_success[trials <= trial] = False
            counts += is_success.view(np.uint8)
        return counts.T

    def poisson(self, rate: Array) -> Array:
        """Count the events of one Poisson process for each draw, up to the time that is each row's rate."""
        by_row, counts = np.ascontiguousarray(rate.T, np.float32), np.zeros(rate.T.shape, np.uint8)
        is_large = by_row.max(axis=0) > MOST_EVENTS
        time = np.where(is_large, np.float32("inf"), self.rng.standard_exponential(len(rate), np.float32))
        while (is_before := time < by_row).any():
            counts += is_before.view(np.uint8)
            time += self.rng.standard_exponential(len(rate), np.float32)
        every = counts.T.astype(float)
        every[is_large] = self.rng.poisson(rate[is_large])
        return every


def formula_forecast(
    design: Design, table: Table, draws: Mapping[str, Array], rng: np.random.Generator, *, undo_log: bool
) -> Forecast:
    """Make a forecast from the draws (count, ...) of a regression program. `undo_log` predicts y from `log(y) ~ x`."""
    family, new = FAMILIES[design.family], NewRows.of(design, table, draws, rng)
    noise: Any = _SharedNoise(rng)

    def simulate(rows: Array) -> Replicates:
        values, mean, variance = new.simulate(rows, noise)
        if undo_log:
            return Replicates(np.exp(values), np.exp(mean + variance / 2) if family.has_normal_outcome else None, None)
        return Replicates(values, mean, variance)

    new_groups = {}
    for term, rows_of_term in zip(design.varying, new.in_new_group, strict=True):
        new_rows = table.take(rows_of_term)
        labels = zip(*(new_rows.labels(table.column(name)) for name in term.term.group), strict=True)
        new_groups[":".join(term.term.group)] = list(dict.fromkeys(map(":".join, labels)))
    heavy = "the scale of the logarithm is unbounded" if undo_log else family.infinite_variance
    is_symmetric = family.is_symmetric and not undo_log
    new_groups = {name: labels for name, labels in new_groups.items() if labels}
    categories = dict(zip(map(as_label, design.categories), category_values(design).tolist(), strict=True))
    return Forecast(simulate, heavy, is_symmetric, (), new_groups, new.without_mean, categories, _on_outcome(design))


def _on_outcome(design: Design) -> str:
    if any(isinstance(each, str) for each in design.categories):
        return "Means and intervals count the categories as 1, 2, 3 and so on, in their order."
    if design.formula.is_censored:
        return "The predictions are of the outcome itself, without censoring."
    return (
        "A new observation has its row's standard error. Give 0 for a true effect." if design.formula.addition else ""
    )
