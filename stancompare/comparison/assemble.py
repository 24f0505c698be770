"""Build the record of a whole comparison from its models' records."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from stancompare.comparison import pairs
from stancompare.comparison.combined import average, stack
from stancompare.comparison.common_scale import Sources, on_common_scale
from stancompare.comparison.estimates.coefficients import (
    averaged_coefficients,
    common_values,
    formula_weights,
    on_difference,
)
from stancompare.comparison.estimates.effects import shown_rows
from stancompare.comparison.estimates.means import marginal_means
from stancompare.comparison.hypotheses import gathered, on_hypotheses
from stancompare.comparison.inclusion import inclusion, on_inclusion
from stancompare.comparison.model_prior import decision, log_model_prior
from stancompare.comparison.names import called
from stancompare.comparison.reference import listed_factors, on_reference, over
from stancompare.comparison.sensitivity import sensitivity
from stancompare.comparison.sequential import on_sequence, sequential_factors
from stancompare.comparison.slopes import on_missing_slopes
from stancompare.comparison.verdict import Paragraph, verdict
from stancompare.findings import Code, Finding, finding, status_of
from stancompare.formulas import scale_of
from stancompare.options import ModelPrior
from stancompare.records import Comparison, ModelResult, Run
from stancompare.wording import listed

_UNPAIRED = (
    "The rows are in different orders, and those with tied values cannot be paired. The LOO difference of {} is right "
    "all the same, but its standard error is the largest that any pairing gives, and there are no stacking weights. "
    "Give all models the rows in one order to get both."
)


def assemble(
    models: dict[str, ModelResult],
    run: Run,
    notes: list[str],
    model_prior: ModelPrior,
    shared: Sequence[str],
    sources: Sources | None = None,
    reference: str | None = None,
) -> Comparison:
    """Compare the models. `shared` names the quantities that mean the same in every one."""
    any_name = bool(run.outcome)
    models = across_models(models, sources or Sources(any_name))
    groups, by_loo = pairs.evidence_groups(models, any_name=any_name), pairs.loo_groups(models, any_name=any_name)
    factors, differences = listed_factors(models, groups, reference), list(pairs.loo_differences(models, by_loo))
    unpaired = [difference.model for difference in differences if difference.se_is_bound]
    if unpaired:
        notes = [*notes, _UNPAIRED.format(listed(unpaired))]
    is_paired = bool(differences) and not unpaired
    influential = pairs.influential(models, differences[0]) if is_paired else []
    probabilities = probability_errors = choice = variations = averaging = None
    log_priors: dict[str, float] = {}
    if groups:
        group = groups[0]
        evidences = [(pairs.log_evidence(models[name]), models[name].evidence.mcse) for name in group]
        values, errors = np.array(evidences, float).T
        log_prior = log_model_prior(model_prior, models, group)
        log_priors = dict(zip(group, log_prior.tolist(), strict=True))
        shares, errors = pairs.probabilities(values + log_prior, errors)
        probabilities, probability_errors = (dict(zip(group, part.tolist(), strict=True)) for part in (shares, errors))
        choice, variations = decision(group, log_prior, shares, factors[0]), sensitivity(models, group)
        # Of many formulas, only the leading ones have the draws for an averaged prediction.
        if shared or all(models[name].predictive for name in group if models[name].design):
            averaging = average(models, probabilities, shared)
        if left := [name for name in models if name not in group]:
            notes = [*notes, f"The model probabilities and averages leave out {listed(left, 5)}."]
    paragraphs = verdict(models, factors, differences, influential, variations, averaging, run.settings)
    included, about_inclusion = inclusion(models, log_priors)
    if reference:
        paragraphs.insert(1, Paragraph("reference", on_reference(factors, reference, called(models))))
    if included and len(log_priors) > 2:  # of two models, it is their Bayes factor over again
        paragraphs.insert(0, Paragraph("inclusion", on_inclusion(included)))
    if tests := gathered(models, run.options.get("hypothesis", []), probabilities or {}):
        paragraphs.insert(0, Paragraph("hypotheses", on_hypotheses(tests, models)))
    if sources and (warning := on_missing_slopes(models, sources, bool(run.options.get("subsets")))):
        paragraphs.insert(1, Paragraph("slopes", warning))
    weights = formula_weights(models, log_priors)
    if len(weights) == 2 and (size := on_difference(models)):
        paragraphs.append(Paragraph("estimates", size))
    sequential = sequential_factors(models, [over(factor, reference) for factor in factors], reference)
    if run.settings.sequential:
        paragraphs.append(Paragraph("sequential", on_sequence(sequential, models, run.settings)))
    rows = shown_rows(models, weights, sources) if sources else None
    common = common_values(models, weights, rows)
    return Comparison(
        verdict=[paragraph.text for paragraph in paragraphs],
        verdict_kinds=[paragraph.kind for paragraph in paragraphs],
        models=models,
        bayes_factors=[over(factor, reference) for factor in factors],
        loo_differences=differences,
        probabilities=probabilities,
        probability_errors=probability_errors,
        influential=influential,
        notes=[*notes, *about_inclusion],
        run=run,
        sensitivity=variations,
        decision=choice,
        averaging=averaging,
        hypotheses=tests,
        stacking=stack(models, by_loo[0], probabilities) if is_paired else None,
        reference=reference,
        sequential=sequential,
        inclusion=included,
        means=marginal_means(models, log_priors, next(iter(weights), None), run.settings.seed),
        rows=rows,
        coefficients=averaged_coefficients(models, weights, common, run.settings.seed),
        coefficients_at=common.held,
        coefficients_without=[name for name in log_priors if models[name].design and name not in weights],
        coefficients_of=next((scale_of(design) for name in weights if (design := models[name].design)), None),
    )


def across_models(models: dict[str, ModelResult], sources: Sources) -> dict[str, ModelResult]:
    """Add the findings that only the models together can show."""
    models, apart = on_common_scale(models, sources)
    improper = {name: key for name, model in models.items() if (key := model.evidence.improper)}
    sharing = Counter(improper.values())
    models |= {name: _unmatched(name, models, improper) for name, key in improper.items() if sharing[key] == 1}
    by_outcome: dict[Hashable, list[ModelResult]] = {}
    for model in models.values():
        by_outcome.setdefault(pairs.outcome_of(model, any_name=sources.any_name), []).append(model)
    result = {}
    for name, model in models.items():
        peers = by_outcome[pairs.outcome_of(model, any_name=sources.any_name)]
        differing = list(_differing(model, peers, apart.get(name), len(models) > 1))
        result[name] = model.model_copy(update={"findings": [*model.findings, *differing]}) if differing else model
    return result


def _unmatched(name: str, models: dict[str, ModelResult], improper: dict[str, str]) -> ModelResult:
    """Withhold a relative evidence whose improper prior matches that of no other model, if another has one."""
    model = models[name]
    if not (others := [other for other in improper if other != name]):
        return model
    message = (
        f"This model's improper prior is not the same as that of {listed(others)}: the parameters, their bounds, "
        "the prior's shape and the outcome's scale must all agree. So no Bayes factor exists."
    )
    kept = [earlier for earlier in model.findings if earlier.code != Code.SHARED_IMPROPER]
    findings = [finding(Code.IMPROPER_DIFFERS, message), *kept]
    update = {"status": status_of(findings), "relative_log_evidence": None, "mcse": None, "improper": None}
    return model.model_copy(update={"evidence": model.evidence.model_copy(update=update), "findings": findings})


def _differing(model: ModelResult, peers: list[ModelResult], apart: str | None, has_rivals: bool) -> Iterator[Finding]:
    """Say why a model stands apart from the largest set of models that can be compared. `peers` share its outcome."""
    if model.outcome is None:
        if has_rivals and (model.evidence.is_given or model.loo.elpd is not None):
            message = "It is not known which data are this model's outcome, so it is compared with no other model."
            yield finding(Code.OTHER_OUTCOME, f"{message} If you vouch for the model, give --trust and --outcome.")
        return
    if apart:
        yield finding(
            Code.OTHER_OUTCOME, f"{apart} Models of different outcomes have no Bayes factor and no LOO difference."
        )
        return
    units = (peer.loo.units for peer in peers if peer.loo.units)
    if model.loo.elpd is not None and len(peers) > 1 and (not model.loo.units or model.loo.units != next(units)):
        message = "This model's LOO leaves out other groups of observations than another model's does, so the two "
        message += "have no LOO difference. Give them the same `log_lik` entries."
        yield finding(Code.OTHER_UNITS, message, level="note")
    if model.evidence.status == "relative" and any(peer.evidence.status == "ok" for peer in peers):
        message = "With its improper prior, this model has no Bayes factor against a model whose priors are all proper."
        yield finding(Code.IMPROPER_DIFFERS, message, level="note")
