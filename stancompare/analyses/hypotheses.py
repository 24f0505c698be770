"""Weigh a model's hypotheses again under narrower and wider priors, and under other values of a constant.

A constant, and the scale of a formula's effects, are data, so the model is refitted. Any other prior that a hypothesis
rests on is stretched as in `stretch.py`: the posterior is integrated again, and the prior's draws are moved.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import scipy

from stancompare.analyses.reweighting import MOST_REJECTED, Reweighter
from stancompare.analyses.sensitivity import USE_VARY, refit_at, stretchable_terms
from stancompare.analyses.stretch import FACTORS, PriorTerm
from stancompare.arrays import Array
from stancompare.evidence.ratio import Multiplied, log_product
from stancompare.fitting import Fitted, Unavailable
from stancompare.formulas import EFFECTS, priors_by_variable, scales_to_vary
from stancompare.hypotheses import Stretched, rests_on, weigh_hypotheses
from stancompare.records import HypothesisTest, HypothesisVariant
from stancompare.request import Hypothesis
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.graph import Variable
from stancompare.symbolic.random_points import random_env
from stancompare.symbolic.views import Environment

TARGET_MCSE = 0.06
"""Another prior needs its Bayes factor only roughly, for which counting draws is often enough."""
EVEN_ENOUGH = 0.8
"""Where reweighting keeps this share of the draws' effective size, they serve again in place of a new integral."""
DRAWS = 16_000
"""More than the effective size of the usual integral, so that resampling loses little of it."""


@dataclass
class VariedHypotheses:
    """A fitted model's hypotheses, which gather their variants."""

    fitted: Fitted
    tests: list[HypothesisTest]
    _variants: dict[str, list[HypothesisVariant]] = field(default_factory=dict)

    @property
    def records(self) -> list[HypothesisTest]:
        return [test.model_copy(update={"variants": self._variants.get(test.hypothesis, [])}) for test in self.tests]

    @property
    def weighed(self) -> list[Hypothesis]:
        """The hypotheses that have a number as fitted."""
        pairs = zip(self.fitted.model.hypotheses, self.tests, strict=True)
        return [hypothesis for hypothesis, test in pairs if test.log_bf is not None]

    def at_constant(self, name: str, value: float, refitted: Fitted | Unavailable) -> None:
        self._add("constant", name, value, self.weighed, refitted)

    def vary_priors(self) -> None:
        fitted, design = self.fitted, self.fitted.model.design
        if design and self.weighed and EFFECTS in scales_to_vary(design):
            for factor in FACTORS:
                refitted = refit_at(fitted, "effect_scale", factor * design.constants["effect_scale"])
                self._add("prior", EFFECTS, factor, self.weighed, refitted)
        readers: dict[Variable, list[Hypothesis]] = {}
        for hypothesis in self.weighed:
            for variable in rests_on(fitted, hypothesis):
                readers.setdefault(variable, []).append(hypothesis)
        work = fitted.settings.budget.evaluations
        for variable, hypotheses in readers.items():
            terms = [term for term in stretchable_terms(fitted) if term.variable is variable]
            name = (
                priors_by_variable(design).get(variable.name) if design else fitted.model.shown_as(variable.name).name
            )
            for factor in FACTORS if name and terms else ():
                cost = (1 + len(hypotheses)) * fitted.work_of_integral(sum(term.cost for term in terms))
                if cost > work:
                    changed: Stretched | Unavailable = Unavailable("This would take long. --effort thorough does it.")
                else:
                    changed, work = _stretched(fitted, terms, factor), work - cost
                self._add("prior", str(name), factor, hypotheses, changed)

    def _add(
        self,
        kind: Literal["prior", "constant"],
        name: str,
        at: float,
        hypotheses: list[Hypothesis],
        changed: Fitted | Stretched | Unavailable,
    ) -> None:
        if isinstance(changed, Unavailable):
            tests = [hypothesis.record(self.fitted.model.name, note=changed.reason) for hypothesis in hypotheses]
        elif changed is self.fitted:
            tests = [test for test in self.tests if test.log_bf is not None]
        else:
            base, stretched = (self.fitted, changed) if isinstance(changed, Stretched) else (changed, None)
            target = max(base.settings.target_mcse, TARGET_MCSE if kind == "prior" else 0)
            settings = base.settings.model_copy(update={"target_mcse": target})
            model = replace(base.model, hypotheses=tuple(hypotheses))
            tests = weigh_hypotheses(replace(base, model=model, settings=settings), stretched, is_rough=kind == "prior")
        for test in tests:
            numbers = test.model_dump(include=set(HypothesisVariant.model_fields))
            variant = HypothesisVariant(kind=kind, name=name, at=at, **numbers)
            self._variants.setdefault(test.hypothesis, []).append(variant)


def _stretched(fitted: Fitted, terms: list[PriorTerm], factor: float) -> Stretched | Unavailable:
    """Return the posterior and the prior with these statements, which are of one variable, `factor` times as wide."""
    analysis, variable, reweighter = fitted.audit.analysis, terms[0].variable, Reweighter(fitted)
    assert analysis is not None

    def log_ratio(env: Environment) -> Array:
        return np.vstack([term.log_density(env, factor) - term.log_density(env) for term in terms])

    def log_factors(points: Array) -> Array:
        return log_ratio(fitted.env(points)).T

    def moved(env: Environment) -> Array:
        values = env.parameters[variable].copy()
        for term in terms:
            values[term.positions(env)] = term.at(env).carried(values[term.positions(env)], factor)
        return values

    try:
        trial = random_env(analysis.env, analysis.traced.parameters)
        if factor > 1 and any(term.at(trial).support_grows(factor) for term in terms):
            return Unavailable(f"A wider prior would reach beyond the parameter's bounds. {USE_VARY}")
        if sum(reweighter.rejected(term, factor) for term in terms) > MOST_REJECTED:
            return Unavailable(f"The program rejects some values of that prior. {USE_VARY}")
        target = Multiplied(fitted.density, log_factors, fitted.points)
        shares = scipy.special.softmax(log_product(log_factors(fitted.points)))
        is_even = 1 / (shares @ shares) > EVEN_ENOUGH * len(shares)
        variant = reweighter.evidence(terms, factor, log_ratio) if is_even else None
        if variant and variant.method == "reweighted" and variant.log_evidence is not None:
            # Systematic resampling keeps the draws in order, so that repeats count as a chain's do.
            rows = np.searchsorted(np.cumsum(shares), (np.arange(len(shares)) + 0.5) / len(shares))
            log_total, draws = variant.log_evidence - (fitted.audit.correction or 0), fitted.points[None, rows]
            return Stretched(target, log_total, variant.mcse or 0, draws, variable, factor, moved)
        scouts, heaviest = reweighter.scouts(terms[0]), fitted.points[np.argsort(-shares)[:4]]
        near = np.vstack([scouts[np.argsort(-target.log_density(scouts))[:4]], heaviest])
        weighed = fitted.integral(target, near, TARGET_MCSE / 6, change=reweighter.change(terms, factor))
    except Unknown as unknown:
        return Unavailable(f"This prior depends on {unknown}: use --vary.")
    if not weighed.sound:
        return Unavailable(f"The integral under that prior did not settle. {USE_VARY}")
    draws = weighed.draws(1, DRAWS, fitted.rng)
    return Stretched(target, weighed.log_value, weighed.mcse, draws, variable, factor, moved)
