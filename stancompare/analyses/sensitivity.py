"""One model's marginal likelihood under wider and narrower priors, and under other values of a constant.

The draws are reweighted where that is sound, and the changed density is integrated where it is not. Neither can see
outside the old prior's support, so a prior whose support grows is always refitted.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stancompare.analyses.reweighting import Reweighter
from stancompare.analyses.stretch import FACTORS, PriorTerm, Stretchable, distributions, prior_terms
from stancompare.arrays import Array, linked
from stancompare.errors import InputError
from stancompare.fitting import Fitted, Unavailable
from stancompare.formulas import FURTHER
from stancompare.language.flatten import PREFIX
from stancompare.language.rewrite import stretching
from stancompare.language.syntax import statements
from stancompare.records import PriorVariants, Variant
from stancompare.request import Model
from stancompare.stan.stanc import syntax_tree
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.names import cell_names
from stancompare.symbolic.random_points import random_env
from stancompare.symbolic.views import Environment

NEVER = "This needs a refit, and an existing fit is never sampled again."
THOROUGH = "This needs a refit, which --effort thorough runs."
USE_VARY = "Make one of the prior's constants a data variable, and use --vary."


def vary_priors(fitted: Fitted) -> list[PriorVariants]:
    if fitted.audit.analysis is None:
        return []
    analysis = fitted.audit.analysis
    trial = random_env(analysis.env, analysis.traced.parameters)
    stretchable, others = stretchable_terms(fitted), prior_terms(analysis)[1]
    stretcher = _Stretcher(fitted, Reweighter(fitted), trial, fitted.settings.budget.prior_refits)
    keys = [distributions(term.factor, analysis) for term in stretchable]
    own = {prior.variable for prior in design.own_priors} if (design := fitted.model.design) else set()
    priors = []
    # Statements that give elements of one variable the same distribution are one prior.
    for positions in linked(keys):
        together = [stretchable[position] for position in positions]
        ids = np.concatenate([term.factor.ids[:, 0] for term in together])
        name = cell_names(analysis.env, ids).replace("`", "")
        further: list[Variant] = []
        try:
            variants = [stretcher.stretched(together, factor) for factor in FACTORS]
            if together[0].variable.name in own:
                # These only fill in a curve, which is not worth a second fit of a mixed model.
                tried = (stretcher.without_refit(together, by, may_integrate=not fitted.mixed) for by in FURTHER)
                further = list(filter(None, tried))
        except Unknown as unknown:
            variants = [Variant(at=factor, note=f"This prior depends on {unknown}: use --vary.") for factor in FACTORS]
        key = " ".join(sorted({word for position in positions for word in keys[position]}))
        shown = fitted.model.shown_as(name).name
        priors.append(PriorVariants(parameter=shown, key=key, variants=variants, further=further))
    note = f"This prior has no single width to stretch. {USE_VARY}"
    for variable in others:
        parts = [part for part in analysis.prior.factors if part.variable is variable]
        parts = [part for part in parts if not any(term.factor is part for term in stretchable)]
        key = " ".join(sorted({word for part in parts for word in distributions(part, analysis)}))
        variants = [Variant(at=factor, note=note) for factor in FACTORS]
        priors.append(PriorVariants(parameter=variable.name, key=key, variants=variants))
    return priors


def refit_at(fitted: Fitted, name: str, value: float) -> Fitted | Unavailable:
    """Return the fit with one constant of the data at this value."""
    variable = fitted.model.varied_as.get(name, name)
    if value == fitted.model.data[variable]:
        return fitted
    if not fitted.model.may_sample:
        return Unavailable(NEVER)
    given = np.asarray(value).astype(np.asarray(fitted.model.data[variable]).dtype)
    return fitted.refit(replace(fitted.model, data={**fitted.model.data, variable: given}), f"{name} = {value:g}")


def vary_constants(
    fitted: Fitted,
    vary: Mapping[str, Sequence[float]],
    also: Callable[[str, float, Fitted | Unavailable], None] = lambda *_: None,
) -> dict[str, list[Variant]]:
    """Return the evidence at each value of each constant. `also` gets each refit, which is then let go."""

    def variant(name: str, value: float) -> Variant:
        also(name, value, refitted := refit_at(fitted, name, value))
        evidence = _evidence_of(refitted, value)
        return evidence.model_copy(update={"method": "as fitted"}) if refitted is fitted else evidence

    return {
        name: [variant(name, float(value)) for value in vary[name]] for name in vary if name in fitted.model.constants
    }


def not_varied(fitted: Fitted, vary: Mapping[str, Sequence[float]]) -> dict[str, list[Variant]]:
    """Mark each value as failed. If it were left out, the model would seem not to take the constant."""
    taken = [name for name in vary if name in fitted.model.constants]
    return {name: [Variant(at=value, note="The refits failed.") for value in vary[name]] for name in taken}


def _evidence_of(fitted: Fitted | Unavailable, at: float) -> Variant:
    if isinstance(fitted, Unavailable):
        return Variant(at=at, note=fitted.reason)
    estimate = fitted.corrected(fitted.fit.bridge)
    return Variant(at=at, log_evidence=estimate.log_evidence, mcse=estimate.mcse, method="refitted")


def stretchable_terms(fitted: Fitted) -> list[PriorTerm]:
    assert fitted.audit.analysis is not None
    stretchable, bounds = prior_terms(fitted.audit.analysis)[0], fitted.model.bounds
    return [
        replace(term, scale=given.scale, allowed=given.widest) if (given := bounds.get(term.variable.name)) else term
        for term in stretchable
    ]


@dataclass
class _Stretcher:
    fitted: Fitted
    reweighter: Reweighter
    trial: Environment
    refits_left: int
    covers: dict[tuple[float, ...], Reweighter | Unavailable] = field(default_factory=dict)

    def grows(self, together: list[PriorTerm], factor: float) -> bool:
        return factor > 1 and any(term.at(self.trial).support_grows(factor) for term in together)

    def without_refit(self, together: list[PriorTerm], factor: float, *, may_integrate: bool = True) -> Variant | None:
        def log_ratio(env: Environment) -> Array:
            return np.vstack([term.log_density(env, factor) - term.log_density(env) for term in together])

        if self.grows(together, factor):
            return None
        return self.reweighter.evidence(together, factor, log_ratio, may_integrate=may_integrate)

    def stretched(self, together: list[PriorTerm], factor: float) -> Variant:
        fitted = self.fitted
        if reweighted := self.without_refit(together, factor):
            return reweighted
        # Only the prior of a whole variable can be refitted, and that is a single statement.
        term = together[0]
        if not fitted.model.may_sample:
            return Variant(at=factor, note=NEVER)
        if fitted.model.bounds:
            return self.by_bounds(term, factor, self.grows(together, factor))
        if not self.refits_left:
            budgeted = fitted.settings.budget.prior_refits
            return Variant(at=factor, note="The budget of refits is spent." if budgeted else THOROUGH)
        self.refits_left -= 1
        changed = _changed_program(fitted, term, term.at(self.trial), factor)
        if isinstance(changed, Unavailable):
            return Variant(at=factor, note=changed.reason)
        what = f"{term.variable.name} {'wider' if factor > 1 else 'narrower'}"
        return _evidence_of(fitted.refit(changed, what), factor)

    def by_bounds(self, stretched: PriorTerm, factor: float, grows: bool) -> Variant:
        """Refit with bounds, given as data, that cover the new prior, and reweight from there."""
        factors = {
            term: factor if term.variable is stretched.variable else 1 for term in stretchable_terms(self.fitted)
        }
        # One refit with every bound widened serves all the wider priors, unless it strays too far from one of them.
        for widths in [dict.fromkeys(factors, factor), factors] if grows else [factors]:
            cover = self.cover(widths)
            if isinstance(cover, Unavailable):
                continue

            def log_ratio(
                env: Environment, covering: Sequence[PriorTerm] = tuple(stretchable_terms(cover.fitted))
            ) -> Array:
                values = {variable.name: x for variable, x in env.parameters.items()}
                new = (term.at(self.trial).log_density(values[term.variable.name], by) for term, by in factors.items())
                return np.vstack([*new, *(-term.log_density(env) for term in covering)])

            if variant := cover.evidence([stretched], factor, log_ratio):
                return variant.model_copy(update={"method": "refitted"})
        note = cover.reason if isinstance(cover, Unavailable) else "Not even a refit could be reweighted to this prior."
        return Variant(at=factor, note=note)

    def cover(self, widths: Mapping[PriorTerm, float]) -> Reweighter | Unavailable:
        """Refit with each parameter's bounds at the ends of its prior, stretched by the given factor."""
        model, bounds = self.fitted.model, {}
        for term, factor in widths.items():
            bounds[model.bounds[term.variable.name].variable] = np.ravel(term.at(self.trial).support(factor))
        key = tuple(np.concatenate(list(bounds.values())))
        if key not in self.covers:
            again = self.fitted.refit(replace(model, data={**model.data, **bounds}), "another prior")
            self.covers[key] = again if isinstance(again, Unavailable) else Reweighter(again)
        return self.covers[key]


def _changed_program(fitted: Fitted, term: PriorTerm, prior: Stretchable, factor: float) -> Model | Unavailable:
    model, variable = fitted.model, term.variable
    program = model.program()
    assert program is not None and fitted.audit.analysis is not None
    declared = next(node for node in program.declared("parameters") if node.name == variable.name)
    numbers = [prior.median, *(prior.moved(end, 1 / factor) for end in prior.support(factor))]
    whole = len(term.factor.ids) == fitted.audit.analysis.env.size(variable)
    alike = whole and all(np.unique(number).size == 1 for number in numbers)
    cannot = Unavailable(f"This needs a refit, and the program cannot be rewritten for one. {USE_VARY}")
    # The rewriting renames the variable within its prior's statement, which must be its variate and nothing else.
    place = term.factor.place
    in_place = place is None or len(re.findall(rf"\b{variable.name}\b", place.text)) == 1
    within_functions = (node for function in program.functions for node in statements(function.body))
    in_function = place in [getattr(node, "place", None) for node in within_functions]
    if not alike or variable.type.arrays or declared.constraint or not in_place or in_function:
        return cannot
    median, low, high = (float(np.ravel(number)[0]) for number in numbers)
    # Rounding must not push the bounds past the prior's own support.
    constants = np.array([factor, median, max(low, prior.low.min()), min(high, prior.high.max())])
    source = stretching(model.source, declared, term.factor.place, prior.scale)
    try:
        tree = syntax_tree(source, fitted.compiled.machine.toolchain)
    except InputError:
        return cannot
    return replace(model, source=source, tree=tree, data={**model.data, f"{PREFIX}stretch": constants})
