"""Say how far the verdict can be trusted, with one short answer to each doubt that a reader should have."""

from stancompare.comparison import loo_probabilities, top_factor
from stancompare.findings import Code
from stancompare.output import variations
from stancompare.output.findings import some_of
from stancompare.output.leading import analysed
from stancompare.output.tables.predictive import Misfit, misfits
from stancompare.records import Comparison, ModelResult
from stancompare.rounding import fixed, with_error
from stancompare.wording import joined, listed


def answers(result: Comparison) -> dict[str, str]:
    by_doubt = {
        "Computation": f"{_on_error(result)} {on_sampling(result)}",
        "Programs": _on_programs(result),
        "Priors": _on_priors(result),
        "Fit": _on_fit(analysed(result)),
    }
    return {doubt: answer.strip() for doubt, answer in by_doubt.items() if answer.strip()}


def _on_error(result: Comparison) -> str:
    if (top := top_factor(result)) is None:
        return ""
    error = "one Monte Carlo standard error" if top.mcse else "exact"
    which = " of the best model against the next" if len(result.models) > 2 else ""
    return f"The log Bayes factor{which} is {with_error(top.log_bf, top.mcse)} ({error})."


def on_sampling(result: Comparison) -> str:
    sampled = {name: model.sampling for name, model in result.models.items() if model.sampling}
    if failed := [name for name, run in sampled.items() if not run.ok]:
        rest = " The other models passed." if len(failed) < len(sampled) else ""
        return f"The posterior draws of {listed(failed, 3)} failed their checks.{rest}"
    if not sampled:
        return ""
    rhats = [run.max_rhat for run in sampled.values() if run.max_rhat]
    rhat = f"R-hat at most {fixed(max(rhats), 3)}, " if rhats else ""
    ess = int(min(min(run.min_ess_bulk or 0, run.min_ess_tail or 0) for run in sampled.values()))
    return f"The posterior draws passed their checks: {rhat}effective sample size at least {ess:,}."


def _on_programs(result: Comparison) -> str:
    kinds: dict[str, list[str]] = {}
    for name, model in result.models.items():
        if not model.evidence.is_given:
            sentence = "The marginal likelihood of {} is withheld."
        elif model.is_formula and model.evidence.status == "relative":
            sentence = "The improper prior of {} is shared, and cancels in each Bayes factor."
        elif model.evidence.trusted or model.evidence.status == "relative":
            sentence = "The marginal likelihood of {} rests on an override that you gave."
        elif model.is_corrected:
            sentence = "The marginal likelihood of {} needed a correction, which the findings explain."
        else:
            sentence = "The prior and likelihood of {} integrate to 1 as written."
        kinds.setdefault(sentence, []).append(name)
    return " ".join(sentence.format(some_of(names, result.models)) for sentence, names in kinds.items())


def _on_priors(result: Comparison) -> str:
    sentences = [variations.summary(result)]
    if not sentences[0] and result.bayes_factors and any(model.dimension for model in result.models.values()):
        sentences = ["A Bayes factor depends on the priors, and they were not varied."]
    varied = [each for test in result.hypotheses for each in test.variants if each.kind == "prior"]
    if names := [each.name for each in varied if each.log_bf is not None]:
        sentences.append(
            f"The hypotheses were weighed again with the prior of {listed(names, 4)} half and twice as wide."
        )
    elif result.hypotheses and variations.summary(result):
        sentences.append("The Bayes factors of the hypotheses were not recomputed under other priors.")
    elif result.hypotheses:
        sentences = ["A Bayes factor depends on the priors, and they were not varied."]
    if made := [name for name, model in result.models.items() if model.has(Code.MADE_FROM_DATA)]:
        sentences.append(
            f"In {some_of(made, result.models)}, the prior is derived from the same data that it is judged on."
        )
    return " ".join(sentences)


def _on_fit(result: Comparison) -> str:
    checked = [name for name, model in result.models.items() if model.predictive and model.predictive.checks]
    failing = misfits(result)
    alike: dict[Misfit, list[str]] = {}
    for name, misfit in failing.items():
        alike.setdefault(misfit, []).append(name)

    def subject(names: list[str], the: str = "the") -> str:
        return f"{the} {len(names)} models that were checked" if 2 < len(names) == len(checked) else listed(names, 4)

    sentences = [
        f"{subject(names, 'The')} {misfit.predicate(plural=len(names) > 1)}." for misfit, names in alike.items()
    ]
    passed: dict[str, list[str]] = {}
    for name in checked:
        if name not in failing:
            passed.setdefault(_what_was_checked(result.models[name]), []).append(name)
    sentences += [f"For {subject(names)}, the checks find no misfit in {what}." for what, names in passed.items()]
    if passed:
        sentences.append("Nothing else was checked.")
    if unchecked := [name for name in result.models if name not in checked]:
        sentences.append(f"The fit of {listed(unchecked)} was not checked.")
    return " ".join(sentences)


def _what_was_checked(model: ModelResult) -> str:
    assert model.predictive is not None
    text = f"the data's {joined(check.statistic for check in model.predictive.checks)}"
    if loo_probabilities(model) is not None:
        text += ", or in the calibration of the LOO predictions"
    if model.posterior is not None and model.outcome:
        replicated = model.posterior["predictive"]["observed"].size
        if replicated < model.outcome.size:
            text += f", judged on {replicated:,} of the {model.outcome.size:,} observations"
    return text
