"""A fitted model's evidence under another prior, from the draws that it has, where they can give it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stancompare.analyses.from_prior import from_the_prior
from stancompare.analyses.stretch import Knob
from stancompare.arrays import Array
from stancompare.evidence.ratio import distant_mass, reweighted
from stancompare.findings import Code
from stancompare.fitting import Fitted, verdicts
from stancompare.records import Variant
from stancompare.stan.columns import as_columns
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.views import Environment

MOST_ERROR = 0.05
MOST_REJECTED = 0.005


@dataclass(frozen=True)
class Reweighter:
    fitted: Fitted

    @cached_property
    def from_prior(self) -> Array:
        try:
            points = from_the_prior(self.fitted, 1000, self.fitted.rng)
        except Unknown:
            return self.fitted.points[:0]
        return points[np.isfinite(points).all(axis=1)]

    def evidence(self, knobs: list[Knob], factor: float, log_ratio: Callable[[Environment], Array]) -> Variant | None:
        """Multiply the prior by a ratio that stretches knobs of one variable. Give None if only a refit could tell."""
        fitted, scouts = self.fitted, self.scouts(knobs[0])

        def log_weights(points: Array) -> Array:
            with np.errstate(invalid="ignore"):
                return np.nan_to_num(log_ratio(fitted.env(points)), nan=-np.inf, neginf=-np.inf, posinf=-np.inf)

        def log_q(points: Array) -> Array:
            return fitted.density.log_density(points) + log_weights(points)

        weights, rejected = log_weights(fitted.points), sum(self.rejected(knob, factor) for knob in knobs)
        if rejected > MOST_REJECTED or distant_mass(
            fitted.points, fitted.log_density.ravel(), weights, fitted.density.log_density, log_q, scouts
        ):
            return None
        ratio, method = reweighted(weights.reshape(fitted.fit.draws.shape[:2])), "reweighted"
        # Stretching one value's prior costs about as much as fifty observations do.
        cost = fitted.observations + 50 * sum(len(knob.factor.ids) for knob in knobs)
        affordable = 10 * len(fitted.points) * cost <= fitted.settings.budget.evaluations / 4
        if not ratio.sound(MOST_ERROR) and affordable:
            ratio, method = fitted.ratio(log_q), "moment-matched"
        base = fitted.corrected(fitted.fit.bridge)
        if not ratio.sound(MOST_ERROR) or base.log_evidence is None:
            return None
        error = float(np.linalg.norm([base.mcse or 0, ratio.mcse, rejected]))
        return Variant.model_validate(
            {"at": factor, "log_evidence": base.log_evidence + ratio.log_value, "mcse": error, "method": method}
        )

    def scouts(self, knob: Knob) -> Array:
        """Where another prior could put mass: at modes that were negligible, and where this prior has its own."""
        fitted, some = self.fitted, self.from_prior[:100]
        own = [name.split(".")[0] == knob.variable.name for name in fitted.density.unconstrained_names()]
        return np.vstack(
            [
                *(mode.point for mode in fitted.fit.modes),
                some,
                np.where(own, some, fitted.points[fitted.log_density.argmax()]),
            ]
        )

    def rejected(self, knob: Knob, factor: float) -> float:
        """A check that the fitted prior seldom fails may cut much from a wider one."""
        if not any(found.code == Code.TRIED_ON_PRIOR for found in self.fitted.audit.findings):
            return 0.0
        if not len(self.from_prior):
            return 1.0
        env = self.fitted.env(self.from_prior)
        values, positions = {variable: x.copy() for variable, x in env.parameters.items()}, knob.positions(env)
        prior = knob.at(env)
        moved = prior.moved(values[knob.variable][positions], factor)
        values[knob.variable][positions] = moved
        kept = ((moved > prior.allowed[0]) & (moved < prior.allowed[1])).all(axis=0)
        draws = as_columns(x.T.reshape(-1, *env.shapes[variable]) for variable, x in values.items())
        found = verdicts(self.fitted.density, draws[kept])
        return (sum(map(bool, found)) + 1) / max(1, len(found))
