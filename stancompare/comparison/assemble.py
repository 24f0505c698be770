"""The record of a whole comparison, from its models' records."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stancompare.comparison import pairs as comparison
from stancompare.comparison.combined import average, stack
from stancompare.comparison.model_prior import decision, log_model_prior
from stancompare.comparison.sensitivity import sensitivity
from stancompare.comparison.verdict import verdict
from stancompare.findings import Code, Finding, finding
from stancompare.options import ModelPrior
from stancompare.records import Comparison, ModelResult, Run
from stancompare.wording import listed


def assemble(
    models: dict[str, ModelResult], run: Run, notes: list[str], model_prior: ModelPrior, shared: Sequence[str]
) -> Comparison:
    """`shared` names the quantities that mean the same in every model."""
    models = across_models(models, any_name=bool(run.outcome))
    groups = comparison.evidence_groups(models, any_name=bool(run.outcome))
    by_loo = comparison.loo_groups(models, any_name=bool(run.outcome))
    factors, differences = comparison.bayes_factors(models, groups), comparison.loo_differences(models, by_loo)
    influential = comparison.influential(models, differences[0]) if differences else []
    weighed: dict[str, Any] = {"probabilities": None, "probability_errors": None}
    if groups:
        group = groups[0]
        values, errors = np.array(
            [(comparison.log_evidence(models[name]), models[name].evidence.mcse) for name in group], float
        ).T
        log_prior = log_model_prior(model_prior, models, group)
        shares, errors = comparison.probabilities(values + log_prior, errors)
        weighed = {
            name: dict(zip(group, part.tolist(), strict=True))
            for name, part in zip(weighed, (shares, errors), strict=True)
        }
        weighed["decision"] = decision(group, log_prior, shares, factors[0])
        weighed["sensitivity"] = sensitivity(models, group)
        weighed["averaging"] = average(models, weighed["probabilities"], shared)
        if left := [name for name in models if name not in group]:
            notes = [*notes, f"The model probabilities and averages leave out {listed(left)}."]
    return Comparison(
        verdict=verdict(models, factors, differences, influential, weighed.get("sensitivity")),
        models=models,
        bayes_factors=factors,
        loo_differences=differences,
        influential=influential,
        stacking=stack(models, by_loo[0], weighed["probabilities"]) if differences else None,
        notes=notes,
        run=run,
        **weighed,
    )


def across_models(models: dict[str, ModelResult], *, any_name: bool) -> dict[str, ModelResult]:
    """With the findings that only the models together can show."""
    models = {name: _unless_unmatched(name, models) for name in models}
    return {
        name: model.model_copy(update={"findings": model.findings + _differing(name, models, any_name)})
        for name, model in models.items()
    }


def _unless_unmatched(name: str, models: dict[str, ModelResult]) -> ModelResult:
    model = models[name]
    others = {other: one.evidence.improper for other, one in models.items() if other != name and one.evidence.improper}
    if not model.evidence.improper or not others or model.evidence.improper in others.values():
        return model
    message = (
        f"Its improper prior is not the same as that of {listed(others)}: the parameters, their bounds, "
        "the prior's shape and the outcome's scale must all agree. So no Bayes factor exists."
    )
    update = {"status": "undefined", "relative_log_evidence": None, "mcse": None, "improper": None}
    findings = [
        finding(Code.IMPROPER_DIFFERS, message),
        *(one for one in model.findings if one.code != Code.SHARED_IMPROPER),
    ]
    return model.model_copy(update={"evidence": model.evidence.model_copy(update=update), "findings": findings})


def _differing(name: str, models: dict[str, ModelResult], any_name: bool) -> list[Finding]:
    """Why a model stands apart from the largest group."""
    model = models[name]
    outcomes = {other: comparison.outcome_of(one, any_name=any_name) for other, one in models.items() if one.outcome}
    if model.outcome is None:
        known = len(models) > 1 and (model.evidence.status in ("ok", "relative") or model.loo.elpd is not None)
        message = (
            "What its likelihood is the probability of is not known, so it is compared with no other model. If you "
            "vouch for it, give --trust and --outcome."
        )
        return [finding(Code.OTHER_OUTCOME, message)] * known
    usual = max(outcomes, key=lambda other: list(outcomes.values()).count(outcomes[other]))
    theirs = models[usual].outcome
    assert theirs is not None
    if outcomes[name] != outcomes[usual]:
        both = f"`{name}` models {model.outcome.description}, and `{usual}` {theirs.description}"
        why = f"{both}{', but not the same ones' * (model.outcome.description == theirs.description)}."
        if model.outcome.key == theirs.key:
            why += (
                " If those are the same observations, say so with --outcome "
                f"{','.join(model.outcome.names + theirs.names)}."
            )
        return [
            finding(
                Code.OTHER_OUTCOME, f"{why} Models of different outcomes have no Bayes factor and no LOO difference."
            )
        ]
    found = []
    peers = [one for other, one in models.items() if outcomes.get(other) == outcomes[name]]
    first = next((one.loo.units for one in peers if one.loo.units), None)
    if model.loo.elpd is not None and len(peers) > 1 and (model.loo.units is None or model.loo.units != first):
        message = (
            "Its LOO leaves out other groups of observations than another model's does, so the two have no LOO "
            "difference. Give them the same `log_lik` entries."
        )
        found.append(finding(Code.OTHER_UNITS, message, level="note"))
    if model.evidence.status == "relative" and any(one.evidence.status == "ok" for one in peers):
        message = "It has no Bayes factor against a model whose priors are all proper."
        found.append(finding(Code.IMPROPER_DIFFERS, message, level="note"))
    return found
