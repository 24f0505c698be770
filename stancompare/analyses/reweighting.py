"""A fitted model's marginal likelihood under another prior: from its draws, or else by integrating again."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stancompare.analyses.from_prior import from_the_prior
from stancompare.analyses.stretch import PriorTerm
from stancompare.arrays import MOST_KEPT, Array
from stancompare.elimination import Change, coordinates_of
from stancompare.evidence.importance import LEAN
from stancompare.evidence.ratio import Multiplied, Ratio, distant_mass, log_product, reweighted
from stancompare.findings import Code
from stancompare.fitting import Fitted, columns_of, verdicts
from stancompare.records import Estimate, Variant
from stancompare.stan.columns import as_columns
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.views import Environment

MOST_ERROR = 0.05
MOST_REJECTED = 0.005
DRAWS_OF_HUBS = 400
"""With the effects integrated out, weights hardly vary, and so many draws suffice."""
TERMS_FOR_HEIGHTS = 20_000_000
"""So many terms may be computed to learn how high the draws lie. With fewer draws, more scouts count as distant."""


@dataclass(frozen=True)
class Reweighter:
    fitted: Fitted
    _heights: dict[bytes, Array] = field(default_factory=dict)

    def log_density(self, points: Array) -> Array:
        """Evaluate the fitted density, once for points that every other prior asks about again."""
        if (key := points.tobytes()) not in self._heights:
            self._heights[key] = self.fitted.density.log_density(points)
        return self._heights[key]

    @cached_property
    def some(self) -> slice:
        work = len(self.fitted.points) * self.fitted.observations
        return slice(None, None, min(1 + work // TERMS_FOR_HEIGHTS, 1 + len(self.fitted.points) // 100))

    @cached_property
    def at_some(self) -> Array:
        return self.fitted.log_density_of(self.some)

    @cached_property
    def from_prior(self) -> Array:
        try:
            points = from_the_prior(self.fitted, 1000, self.fitted.rng)
        except Unknown:
            return self.fitted.points[:0]
        return points[np.isfinite(points).all(axis=1)]

    def evidence(
        self,
        terms: list[PriorTerm],
        factor: float,
        log_ratio: Callable[[Environment], Array],
        *,
        may_integrate: bool = True,
    ) -> Variant | None:
        """Multiply the prior by ratios (element, draw) that stretch it. Give None if another program is needed."""
        fitted, scouts = self.fitted, self.scouts(terms[0])

        def log_factors(points: Array) -> Array:
            return log_ratio(fitted.env(points)).T

        def log_q(points: Array) -> Array:
            return self.log_density(points) + log_product(log_factors(points))

        blocks = np.array_split(fitted.points, 1 + fitted.points.size // MOST_KEPT)
        weights = np.concatenate([log_product(log_factors(block)) for block in blocks])
        rejected = sum(self.rejected(term, factor) for term in terms)
        some, base = fitted.points[self.some], fitted.corrected(fitted.fit.bridge)
        # A prior's density cannot be told from a value that has been rounded to its bound.
        rounded = fitted.density.is_beyond(fitted.points).any(axis=1).mean()
        if max(rejected, rounded) > MOST_REJECTED or base.log_evidence is None:
            return None
        ratio = reweighted(weights.reshape(fitted.fit.draws.shape[:2]))
        elsewhere = distant_mass(some, self.at_some, weights[self.some], self.log_density, log_q, scouts)
        if not (ratio.sound(MOST_ERROR) or elsewhere):
            ratio = self.given_hubs(log_factors, self.change(terms, factor)) or ratio
        if ratio.sound(MOST_ERROR) and not elsewhere:
            error = float(np.linalg.norm([base.mcse or 0, ratio.mcse, rejected]))
            return Variant(at=factor, log_evidence=base.log_evidence + ratio.log_value, mcse=error, method="reweighted")
        work = fitted.work_of_integral(sum(term.cost for term in terms))
        if not may_integrate or work > fitted.settings.budget.evaluations / 8:
            return None
        near = np.vstack([scouts[np.argsort(-log_q(scouts))[:4]], fitted.points[np.argsort(-weights)[:4]]])
        target = Multiplied(fitted.density, log_factors, fitted.points)
        change = self.change(terms, factor)
        is_similar = bool(fitted.fit.elimination) and not (elsewhere or fitted.hints.rough)
        weighed = fitted.integral(target, near, MOST_ERROR / 2, LEAN, is_similar=is_similar, change=change)
        if not weighed.sound or weighed.mcse > MOST_ERROR:
            return None
        again = fitted.corrected(Estimate(log_evidence=weighed.log_value, mcse=float(np.hypot(weighed.mcse, rejected))))
        return Variant(at=factor, log_evidence=again.log_evidence, mcse=again.mcse, method="integrated")

    def change(self, terms: list[PriorTerm], factor: float) -> Change:
        """Say which coordinates have their prior stretched."""
        analysis, variable = self.fitted.audit.analysis, terms[0].variable
        assert analysis is not None
        if self.fitted.mixed is None or variable.declared.constraint:
            return Change()
        columns = columns_of(self.fitted.density.unconstrained_names())[variable.name]
        cells = np.concatenate([term.positions(analysis.env) for term in terms])
        return Change(stretched=coordinates_of(analysis.env, variable, columns)[cells], factor=factor)

    def given_hubs(self, log_factors: Callable[[Array], Array], change: Change) -> Ratio | None:
        """Reweight only the hubs of a normal mixed model, whose effects can be integrated under either prior."""
        fitted, mixed = self.fitted, self.fitted.mixed
        is_of_effects = mixed and mixed.design.is_normal and np.isin(change.stretched, mixed.layout.rest).any()
        if not (mixed and is_of_effects and (changed := mixed.changed(change))):
            return None
        draws = fitted.fit.draws[:, :: max(1, len(fitted.points) // DRAWS_OF_HUBS)]
        points, target = np.concatenate(draws), Multiplied(fitted.density, log_factors, fitted.points)
        old, new = mixed.near(fitted.density, points), changed.near(target, points)
        if not (old.is_exact and new.is_exact):
            return None
        before, after = (given.complete(points[:, given.hubs], fitted.rng).log_marginal for given in (old, new))
        return reweighted((after - before).reshape(draws.shape[:2]))

    def scouts(self, term: PriorTerm) -> Array:
        """Return points where another prior could put mass: negligible modes, and draws from this prior."""
        fitted, some = self.fitted, self.from_prior[:100]
        stretched = [name.split(".")[0] == term.variable.name for name in fitted.density.unconstrained_names()]
        near_mode = np.where(stretched, some, fitted.points[self.some][self.at_some.argmax()])
        return np.vstack([*(mode.point for mode in fitted.fit.modes), some, near_mode])

    def rejected(self, term: PriorTerm, factor: float) -> float:
        """Estimate the share of the stretched prior that the program rejects, though it seldom rejects this one."""
        if not any(finding.code == Code.TRIED_ON_PRIOR for finding in self.fitted.audit.findings):
            return 0.0
        if not len(self.from_prior):
            return 1.0
        env = self.fitted.env(self.from_prior)
        values, positions = {variable: x.copy() for variable, x in env.parameters.items()}, term.positions(env)
        prior = term.at(env)
        moved = prior.moved(values[term.variable][positions], factor)
        values[term.variable][positions] = moved
        kept = ((moved > prior.allowed[0]) & (moved < prior.allowed[1])).all(axis=0)
        draws = as_columns(x.T.reshape(-1, *env.shapes[variable]) for variable, x in values.items())
        reasons = verdicts(self.fitted.density, draws[kept])
        return (sum(map(bool, reasons)) + 1) / max(1, len(reasons))
