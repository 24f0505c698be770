"""Weigh a mixed model, or a density that differs from it in a known way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stancompare.arrays import Array
from stancompare.elimination.design import Design
from stancompare.elimination.given import ByElimination
from stancompare.elimination.layout import Layout, Unfit
from stancompare.elimination.variances import WithVariances, with_prior_rows
from stancompare.evidence.hints import MOST_HUBS, Hints
from stancompare.evidence.importance import Weighed
from stancompare.evidence.importance.shape import Shape, along_hubs
from stancompare.evidence.importance.weighing import fewest_draws, weighed_from
from stancompare.evidence.modes import Modes
from stancompare.evidence.target import Forgiving, Target
from stancompare.evidence.work import work_of

FEW_MODES = 16
"""The conditional modes above so many draws give every other a start."""
FEW_ROWS = 3
"""An effect of so few observations can take up an outlier wholly, once another of them is left out."""
OF_DRAW = 20
"""Outside the normal families a draw takes about 7 evaluations, and is worth a third of one that is exact."""
LARGEST_MISFIT = 0.3
"""A Hessian that is further off was misread, as where an observation has two predictors with the same effects."""
STILL_GOOD = 0.6
"""The fit's proposal serves a similar density as it is, if it keeps this share of its efficiency."""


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
    design: Design
    learnt: Shape | None = None
    """The fit's proposal, from which the integral of a similar density starts."""

    @staticmethod
    def of(design: Design, learnt: Shape | None = None) -> "MixedModel | None":
        """Return None where the elimination would not serve."""
        model = MixedModel(design, learnt)
        try:
            return model if 0 < len(model._with_variances.hubs) == len(model.layout.hubs) <= MOST_HUBS else None
        except Unfit:
            return None

    @cached_property
    def _with_variances(self) -> Layout:
        return Layout(with_prior_rows(self.design))

    @cached_property
    def layout(self) -> Layout:
        """Return the layout for the model's own coordinates, in which coefficients with t priors are hubs."""
        columns = self.design.priors.columns
        return Layout(self.design.without(columns)) if len(columns) else self._with_variances

    def changed(self, change: Change) -> "MixedModel | None":
        design = self.design.without(change.moved)
        touched = abs(design.matrix) @ np.isin(design.effects, change.stretched) > 0
        weights = np.where(touched & (design.units < 0), design.weights / change.factor**2, design.weights)
        weights[np.isin(design.units, change.without)] = 0
        scale = design.priors.scale * change.factor ** np.isin(design.priors.columns, change.stretched)
        learnt = self.learnt if len(design.effects) == len(self.design.effects) else None
        return MixedModel.of(replace(design, weights=weights, priors=design.priors._replace(scale=scale)), learnt)

    def partners(self, observations: Array) -> Array:
        """Return the observations that share with one of these an effect that few others have."""
        design = self.design
        rows, columns = design.matrix.nonzero()
        units, effects = np.unique([design.units[rows], design.effects[columns]], axis=1)
        units, effects = units[units >= 0], effects[units >= 0]
        is_rare = np.bincount(effects)[effects] <= FEW_ROWS
        return np.unique(units[np.isin(effects, effects[is_rare & np.isin(units, observations)])])

    def near(self, target: Target, draws: Array) -> ByElimination:
        """Return the elimination, ready for hubs like those of these draws (n, k)."""
        given, some = ByElimination(Forgiving(target), self.layout, draws[0]), draws[:: max(1, len(draws) // FEW_MODES)]
        if not given.proves_exact(some[:4]):
            given.remember(some)
        return given

    def weigh(
        self, target: Target, hints: Hints, rng: np.random.Generator, target_mcse: float, limit: float, effort: float
    ) -> Weighed | None:
        layout, wider = self._with_variances, WithVariances(target, self.design.priors)
        hints, hubs = wider.extended(hints, rng), layout.hubs[layout.hubs < hints.dimension].tolist()
        has_t_terms = hints.has_t_terms and not self.design.is_normal
        hints = replace(hints, funnels=layout.hubs.tolist(), noise=(), heavy=None, has_t_terms=has_t_terms)
        starts = hints.first_points[np.isfinite(Forgiving(wider).log_density(hints.first_points))]
        is_dear = not self.design.is_normal and fewest_draws(len(layout.hubs)) * work_of(OF_DRAW, hints.cost) > limit
        if is_dear or not (hints.can_scan and len(starts)):
            return None
        given = ByElimination(Forgiving(wider), layout, starts[0], hints.progress)
        # A rough hub, such as a change point, can move far when little else changes, so it is always scanned.
        if self.learnt and hints.is_surveyed and not hints.rough:
            shape = replace(self.learnt, given=given)
        elif (scanned := along_hubs(given, hints, rng)) and given.misfit() < LARGEST_MISFIT:
            shape = scanned
        else:
            return None
        result = weighed_from(shape, hints, rng, target_mcse, limit, effort)
        if result.proposal and result.sound:
            enough = STILL_GOOD * result.effective / len(result.weights)
            result = replace(result, again=replace(self, learnt=replace(shape, cover=result.proposal, enough=enough)))
        if not len(result.points):
            return result
        modes = result.modes if not len(self.design.priors.columns) else Modes()
        values = result.values - wider.of_variances(result.points)
        return replace(result, points=wider.without(result.points), values=values, hubs=hubs, modes=modes)
