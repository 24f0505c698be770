"""Among many formulas, get only the marginal likelihoods and the coefficients, and analyse the best few in full.

A normal regression needs no fit for those, since they follow from its sufficient statistics.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stancompare.comparison import across_models, log_evidence
from stancompare.findings import Code, finding, status_of
from stancompare.formulas import EFFECTS, Quadrature, scales_to_vary, summarised
from stancompare.options import OPTIONS, Affects
from stancompare.records import Estimate, Evidence, ModelResult, PriorVariants, Variant
from stancompare.request import Model, Request
from stancompare.run.rounds import Records, Work
from stancompare.run.schedule import sources_of

MOST_IN_FULL = 8
LEADING = 4
DRAWS_IN_ALL, FEWEST_DRAWS = 100_000, 200
"""The models that are not analysed in full keep so many draws between them, but each keeps at least the second."""
SUMMARISED_IN_ALL, SUMMARISED = 400_000, (1000, 4000)
"""The coefficients of the models with no fit are summarised from so many draws in all, within these limits for each."""
MOST_ERRORS_APART = 5
"""A fit so many standard errors from the closed form contradicts it. Chance gives that once in a million."""
LEAST_ERROR_OF_FIT = 0.002
"""A smaller error counts as this, since a gap of a few of them would change no printed conclusion."""

Fit = Callable[[list[Model], Request, int | None], Work[Records]]
"""Fits models as a request asks. If a number of draws is given, each record is thinned to it."""


def is_screened(models: list[Model], request: Request) -> bool:
    return sum(model.design is not None for model in models) > MOST_IN_FULL and request.settings.effort != "thorough"


def screened(models: list[Model], request: Request, fit: Fit, *, keeps_draws: bool) -> Work[Records]:
    """Return the records of all the models. Of many formulas, only the leading ones are in full."""
    if not is_screened(models, request):
        return (yield from fit(models, request, None))
    formulas = [replace(model, hypotheses=()) for model in models if model.design and model.may_sample]
    exact = {} if _asks_for_draws(request) else _by_quadrature(formulas, request.settings.seed)
    quick = replace(request, settings=request.settings.model_copy(update={"effort": "quick"}))
    kept = max(DRAWS_IN_ALL // max(len(formulas), 1), FEWEST_DRAWS)
    records = exact | (yield from fit([model for model in formulas if model.name not in exact], quick, kept))

    leading = _leading(records, exact, models, request)
    if not keeps_draws and request.settings.effort == "quick":  # a second fit would only repeat the first
        leading &= {*exact, *(model.name for model in models if model.hypotheses)}
    chosen = [model for model in models if model.name in leading or model.name not in records]
    in_full = yield from fit(chosen, request, None)
    doubts = [doubt for name in exact if name in in_full and (doubt := _disagreement(name, exact[name], in_full[name]))]
    for name, record in in_full.items():
        records[name] = _joined(records[name], record, name in exact) if name in records else record
    return records | {name: _withheld(records[name], doubts[0]) for name in exact if doubts}


def _leading(records: Records, exact: Records, models: list[Model], request: Request) -> set[str | None]:
    comparable = across_models(records, sources_of(models, request))
    values = {name: value for name, model in comparable.items() if (value := log_evidence(model)) is not None}
    worst_first = sorted(models, key=lambda model: values.get(model.name, -np.inf))
    # A hypothesis about a term that the best models lack is weighed in the best model that has it.
    tested = {asked.text: model.name for model in worst_first for asked in model.hypotheses}
    # Stan's own density confirms the closed form of each program, also where another family leads.
    confirming = {model.text: model.name for model in worst_first if model.name in exact}
    best = sorted(values, key=lambda name: -values[name])[:LEADING]
    return {*best, *tested.values(), *confirming.values(), request.reference(models)}


def _disagreement(name: str, brief: ModelResult, full: ModelResult) -> str | None:
    """Say how a model's fit contradicts its closed form, if it does."""
    closed, fitted = log_evidence(brief), log_evidence(full)
    if closed is None or fitted is None:
        return None
    error = max(math.hypot(brief.evidence.mcse or 0, full.evidence.mcse or 0), LEAST_ERROR_OF_FIT)
    if abs(closed - fitted) <= MOST_ERRORS_APART * error:
        return None
    return (
        f"The closed form gives `{name}` a log marginal likelihood of {closed:.3f}, but the fit of its Stan program "
        f"gives {fitted:.3f}. So no formula's closed form is trusted. --effort thorough fits every formula instead."
    )


def _withheld(record: ModelResult, message: str) -> ModelResult:
    findings = [finding(Code.ROUTES_DISAGREE, message), *record.findings]
    evidence = Evidence(status=status_of(findings), log_prior_mass=record.evidence.log_prior_mass)
    return record.model_copy(update={"evidence": evidence, "findings": findings, "priors": []})


def thinned(record: ModelResult, draws: int) -> ModelResult:
    """Keep about so many of a model's draws, and its LOO terms."""
    if (tree := record.posterior) is None:
        return record
    tree = tree.drop_nodes([group for group in tree.children if group in ("log_likelihood", "sample_stats")])
    posterior = tree["posterior"].to_dataset()
    step = -(-posterior.sizes["chain"] * posterior.sizes["draw"] // draws)
    tree["posterior"] = posterior.isel(draw=slice(None, None, step)).copy(deep=True)
    return record.model_copy(update={"posterior": tree})


def _asks_for_draws(request: Request) -> bool:
    """Tell whether an option asks something of each fit, such as --vary does."""
    names = request.options().keys() - {"hypothesis"}
    return any(OPTIONS[name].affects is Affects.FIT or name == "average" for name in names)


def _by_quadrature(models: list[Model], seed: int) -> Records:
    """Return the record of each model whose integral needs no fit."""
    audited: dict[int, ModelResult] = {}
    records, rng = {}, np.random.default_rng(seed)
    draws = int(np.clip(SUMMARISED_IN_ALL // max(len(models), 1), *SUMMARISED))
    for model in models:
        assert model.design is not None and model.observations is not None
        if not (quadrature := Quadrature(model.design, seed)).applies:
            continue
        # The formulas of one outcome and family are the same program, so one audit speaks for them all.
        if (outcome := id(model.observations.sample)) not in audited:
            audited[outcome] = replace(model, hypotheses=()).record(model.audit())
        if audited[outcome].evidence.is_given:
            records[model.name] = _integrated(model.with_formula(audited[outcome]), quadrature, draws, rng)
    return records


def _integrated(audited: ModelResult, quadrature: Quadrature, draws: int, rng: np.random.Generator) -> ModelResult:
    def variant(factor: float) -> Variant:
        if (integral := quadrature.evidence(factor)) is None:
            return Variant(at=factor, note="Its integral failed its checks. --effort thorough fits the model instead.")
        return Variant(at=factor, log_evidence=integral[0], mcse=integral[1], method="quadrature")

    design, integral = quadrature.design, quadrature.evidence()
    assert integral is not None
    value, error = integral
    field = "log_evidence" if audited.evidence.status == "ok" else "relative_log_evidence"
    estimate = Estimate(log_evidence=value, mcse=error, estimator="quadrature")
    evidence = {field: value, "mcse": error, "estimates": {"quadrature": estimate}}
    coefficients, parameters = summarised(design, quadrature.draws(draws, rng))
    prior = PriorVariants(parameter=EFFECTS, key=EFFECTS, variants=[variant(0.5), variant(2)])
    update = {
        "evidence": audited.evidence.model_copy(update=evidence),
        "priors": [prior] if scales_to_vary(design) else [],
    }
    update |= {"coefficients": coefficients, "parameters": parameters, "dimension": len(coefficients) + len(parameters)}
    return audited.model_copy(update=update)


def _joined(brief: ModelResult, full: ModelResult, is_exact: bool) -> ModelResult:
    """Return a leading model's full record, with the brief one's evidence if that is exact."""
    if not full.evidence.is_given:
        reason = next(reported.message for reported in full.findings if reported.level == "withheld")
        note = finding(Code.ANALYSIS_INTERRUPTED, f"There is no LOO or predictive check. {reason}", level="note")
        update = {"findings": [*brief.findings, note], "hypotheses": full.hypotheses}
        return brief.model_copy(update=update) if is_exact else full
    evidence = full.evidence
    if is_exact:
        evidence = brief.evidence.model_copy(update={"estimates": evidence.estimates | brief.evidence.estimates})
    # A prior that all the models share must not seem to be varied in a few of them alone.
    return full.model_copy(update={"evidence": evidence, "priors": brief.priors})
