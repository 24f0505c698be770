"""Weigh a mixed model, or a density that differs from it in a known way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.elimination.design import Design
from stancompare.elimination.given import ByElimination
from stancompare.elimination.layout import Layout
from stancompare.evidence.hints import MOST_HUBS, Hints
from stancompare.evidence.importance import Weighed
from stancompare.evidence.importance.shape import along_hubs
from stancompare.evidence.importance.weighing import weighed_from
from stancompare.evidence.target import Forgiving, Target

FEW_MODES = 16
"""The conditional modes above so many draws give every other a start."""


@dataclass(frozen=True)
class Change:
    """How a density differs from the fitted one. What is not said here costs time, and biases nothing."""

    without: Sequence[int] | Array = ()
    """The observations that it lacks."""
    stretched: Sequence[int] | Array = ()
    """The coordinates whose priors are `factor` times as wide."""
    factor: float = 1.0
    moved: Sequence[int] | Array = ()
    """The coordinates on which it depends in some other way. They become hubs."""


@dataclass(frozen=True)
class MixedModel:
    layout: Layout

    @staticmethod
    def of(design: Design) -> "MixedModel | None":
        try:
            layout = Layout(design)
        except ValueError:
            return None
        return MixedModel(layout) if 0 < len(layout.hubs) <= MOST_HUBS else None

    @property
    def is_normal(self) -> bool:
        return self.layout.design.is_normal

    def changed(self, change: Change) -> "MixedModel | None":
        design = self.layout.design
        touched = abs(design.matrix) @ np.isin(design.effects, change.stretched) > 0
        weights = np.where(touched & (design.units < 0), design.weights / change.factor**2, design.weights)
        weights[np.isin(design.units, change.without)] = 0
        kept = ~np.isin(design.effects, change.moved)
        if kept.all() and np.array_equal(weights, design.weights):
            return self
        columns = {"matrix": design.matrix[:, kept], "kinds": design.kinds[kept], "effects": design.effects[kept]}
        return MixedModel.of(replace(design, weights=weights, **columns)) if kept.any() else None

    def near(self, target: Target, draws: Array) -> ByElimination:
        """Return the elimination, ready for hubs like those of these draws (n, k)."""
        given, some = ByElimination(Forgiving(target), self.layout, draws[0]), draws[:: max(1, len(draws) // FEW_MODES)]
        if not given.proves_exact(some[:4]):
            given.remember(some)
        return given

    def weigh(
        self, target: Target, hints: Hints, rng: np.random.Generator, target_mcse: float, effort: float
    ) -> Weighed | None:
        hubs, target = self.layout.hubs.tolist(), Forgiving(target)
        hints = replace(hints, funnels=hubs, noise=(), heavy=None)
        starts = hints.first_points[np.isfinite(target.log_density(hints.first_points))]
        if not (hints.can_scan and len(starts)):
            return None
        given = ByElimination(target, self.layout, starts[0])
        shape = along_hubs(given, hints, rng)
        return None if shape is None else weighed_from(shape, hints, rng, target_mcse, 3e10, effort)
