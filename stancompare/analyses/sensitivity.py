"""One model's evidence under wider and narrower priors, and under other values of a constant.

The draws are reweighted where that is sound, and moved by moment matching where it is not. Neither can see outside
the old prior's support, so a prior whose support grows is always refitted.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stancompare.analyses.reweighting import Reweighter
from stancompare.analyses.stretch import FACTORS, Knob, Stretchable, distributions, for_builtin, knobs
from stancompare.arrays import Array, linked
from stancompare.errors import InputError
from stancompare.fitting import Fitted
from stancompare.language.flatten import PREFIX
from stancompare.language.rewrite import stretching
from stancompare.language.syntax import statements
from stancompare.records import PriorVariants, Variant
from stancompare.request import Model, Ranges
from stancompare.stan.stanc import syntax_tree
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.names import cell_names
from stancompare.symbolic.random_points import random_env
from stancompare.symbolic.views import Environment

NEVER = "It needs a refit, and an existing fit is never sampled again."
THOROUGH = "It needs a refit, which --effort thorough runs."


def vary_priors(fitted: Fitted) -> list[PriorVariants]:
    if fitted.audit.analysis is None:
        return []
    analysis, builtin = fitted.audit.analysis, fitted.model.builtin
    trial = random_env(analysis.env, analysis.traced.parameters)
    stretchable, others = _knobs(fitted), knobs(analysis)[1]
    stretcher = _Stretcher(fitted, Reweighter(fitted), trial, fitted.settings.budget.prior_refits)
    keys = [distributions(knob.factor, analysis) for knob in stretchable]
    priors = []
    # Statements that give elements of one variable the same distribution are one prior.
    for positions in linked(keys):
        together = [stretchable[position] for position in positions]
        ids = np.concatenate([knob.factor.ids[:, 0] for knob in together])
        name = cell_names(analysis.env, ids).replace("`", "")
        try:
            variants = [stretcher.stretched(together, factor) for factor in FACTORS]
        except Unknown as unknown:
            variants = [Variant(at=factor, note=f"It depends on {unknown}: use --vary.") for factor in FACTORS]
        key = " ".join(sorted({word for position in positions for word in keys[position]}))
        priors.append(PriorVariants(parameter=builtin.written(name) if builtin else name, key=key, variants=variants))
    note = "It has no one width to stretch. Put a constant of it in the data, and use --vary."
    for variable in others:
        parts = [part for part in analysis.prior.factors if part.variable is variable]
        parts = [part for part in parts if not any(knob.factor is part for knob in stretchable)]
        key = " ".join(sorted({word for part in parts for word in distributions(part, analysis)}))
        variants = [Variant(at=factor, note=note) for factor in FACTORS]
        priors.append(PriorVariants(parameter=variable.name, key=key, variants=variants))
    return priors


def vary_constants(fitted: Fitted, vary: Mapping[str, Sequence[float]]) -> dict[str, list[Variant]]:
    def variant(name: str, value: float) -> Variant:
        if value == fitted.model.data[name]:
            return _evidence_of(fitted, value).model_copy(update={"method": "as fitted"})
        if not fitted.model.may_sample:
            return Variant(at=value, note=NEVER)
        given = np.asarray(value).astype(np.asarray(fitted.model.data[name]).dtype)
        changed = replace(fitted.model, data={**fitted.model.data, name: given})
        return _evidence_of(fitted.refit(changed, f"{name} = {value:g}"), value)

    return {name: [variant(name, one.at) for one in own] for name, own in not_varied(fitted, vary).items()}


def not_varied(fitted: Fitted, vary: Mapping[str, Sequence[float]]) -> dict[str, list[Variant]]:
    """After a failure. Left out altogether, the model would seem not to take the constant."""
    own = {name: values for name, values in vary.items() if name in fitted.model.data and not fitted.model.builtin}
    return {name: [Variant(at=value, note="Its refits failed.") for value in values] for name, values in own.items()}


def _evidence_of(fitted: Fitted | str, at: float) -> Variant:
    if isinstance(fitted, str):
        return Variant(at=at, note=fitted)
    estimate = fitted.corrected(fitted.fit.bridge)
    return Variant(at=at, log_evidence=estimate.log_evidence, mcse=estimate.mcse, method="refitted")


def _knobs(fitted: Fitted) -> list[Knob]:
    assert fitted.audit.analysis is not None
    own = knobs(fitted.audit.analysis)[0]
    return list(map(for_builtin, own)) if fitted.model.builtin else own


@dataclass
class _Stretcher:
    fitted: Fitted
    own: Reweighter
    trial: Environment
    refits: int
    """How many are left."""
    covers: dict[str, Reweighter | str] = field(default_factory=dict)

    def stretched(self, together: list[Knob], factor: float) -> Variant:
        def log_ratio(env: Environment) -> Array:
            return np.sum([knob.log_density(env, factor) - knob.log_density(env) for knob in together], axis=0)

        fitted = self.fitted
        grows = factor > 1 and any(knob.at(self.trial).support_grows(factor) for knob in together)
        if not grows and (reweighted := self.own.evidence(together, factor, log_ratio)):
            return reweighted
        # Only the prior of a whole variable can be refitted, and that is a single statement.
        knob = together[0]
        if not fitted.model.may_sample:
            return Variant(at=factor, note=NEVER)
        if fitted.model.builtin:
            return self.by_ranges(knob, factor, grows)
        if not self.refits:
            return Variant(
                at=factor, note="The budget of refits is spent." if fitted.settings.budget.prior_refits else THOROUGH
            )
        self.refits -= 1
        changed = _changed_program(fitted, knob, knob.at(self.trial), factor)
        what = f"{knob.variable.name} {'wider' if factor > 1 else 'narrower'}"
        return _evidence_of(changed if isinstance(changed, str) else fitted.refit(changed, what), factor)

    def by_ranges(self, knob: Knob, factor: float, grows: bool) -> Variant:
        """A built-in's ranges are data. Refit on ranges that cover the new prior, and reweight from there."""
        fitted, builtin, own = self.fitted, self.fitted.model.builtin, _knobs(self.fitted)
        assert builtin is not None
        # One refit with every range widened serves all the wider priors, unless it strays too far from one of them.
        for together in (True, False) if grows else (False,):
            supports = {
                one: one.at(self.trial).support(factor if together or one.variable is knob.variable else 1)
                for one in own
            }
            ranges: Ranges = {
                builtin.written(one.variable.name): (low.item(), high.item()) for one, (low, high) in supports.items()
            }
            if repr(ranges) not in self.covers:
                data = builtin.data(ranges, uniform=builtin.prior == "likelihood-interval")
                again = fitted.refit(replace(fitted.model, data=data), "another prior")
                self.covers[repr(ranges)] = again if isinstance(again, str) else Reweighter(again)
            cover = self.covers[repr(ranges)]
            if isinstance(cover, str):
                continue

            def log_ratio(env: Environment, cover: Fitted = cover.fitted) -> Array:
                values = {variable.name: x for variable, x in env.parameters.items()}
                stretches = [(one, factor if one.variable is knob.variable else 1) for one in own]
                target = sum(one.at(self.trial).log_density(values[one.variable.name], by) for one, by in stretches)
                return np.asarray(target - sum(one.log_density(env) for one in _knobs(cover)))

            if found := cover.evidence([knob], factor, log_ratio):
                return found.model_copy(update={"method": "refitted"})
        return Variant(
            at=factor, note=cover if isinstance(cover, str) else "Not even a refit could be reweighted to it."
        )


def _changed_program(fitted: Fitted, knob: Knob, prior: Stretchable, factor: float) -> Model | str:
    model, variable = fitted.model, knob.variable
    program = model.program()
    assert program is not None and fitted.audit.analysis is not None
    declared = next(node for node in program.declared("parameters") if node.name == variable.name)
    numbers = [prior.median, *(prior.moved(end, 1 / factor) for end in prior.support(factor))]
    alike = all(np.unique(number).size == 1 for number in numbers) and len(
        knob.factor.ids
    ) == fitted.audit.analysis.env.size(variable)
    cannot = (
        "It needs a refit, and the program cannot be rewritten for one. Put a constant of it in the data, and use "
        "--vary."
    )
    # The rewriting renames the variable within its prior's statement, which must be its variate and nothing else.
    place = knob.factor.place
    in_place = place is None or len(re.findall(rf"\b{variable.name}\b", place.text)) == 1
    in_function = place in [getattr(node, "place", None) for one in program.functions for node in statements(one.body)]
    if not alike or variable.type.arrays or declared.constraint or not in_place or in_function:
        return cannot
    median, low, high = (float(np.ravel(number)[0]) for number in numbers)
    # Rounding must not push the bounds past the prior's own support.
    constants = np.array([factor, median, max(low, prior.low.min()), min(high, prior.high.max())])
    source = stretching(model.source, declared, knob.factor.place, prior.scale)
    try:
        tree = syntax_tree(source, fitted.compiled.machine.toolchain)
    except InputError:
        return cannot
    return replace(model, source=source, tree=tree, data={**model.data, f"{PREFIX}stretch": constants})
