"""Weigh a mixed model, or a density that differs from it in a known way."""

from dataclasses import dataclass, replace

import numpy as np

from stancompare.elimination.design import Design
from stancompare.elimination.given import ByElimination
from stancompare.elimination.layout import Layout
from stancompare.evidence.hints import MOST_HUBS, Hints
from stancompare.evidence.importance import Weighed
from stancompare.evidence.importance.shape import along_hubs
from stancompare.evidence.importance.weighing import weighed_from
from stancompare.evidence.target import Forgiving, Target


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
