"""The jobs that a worker is given: audit, build, sample, estimate, LOO, and the analyses that follow them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy

from stancompare.analyses import (
    Unavailable,
    VariedHypotheses,
    analyse_likelihood,
    by_name,
    estimates_at,
    fitted_density,
    likelihood_by_name,
    lost_quantities,
    mark_origin,
    maximum_likelihood,
    not_varied,
    on_misfit,
    posterior_arrays,
    predict,
    prior_mean,
    separation,
    summaries,
    vary_constants,
    vary_priors,
    without_maximum,
)
from stancompare.findings import Code, Finding, finding, status_of
from stancompare.fitting import (
    Fitted,
    clear_draws,
    compile_model,
    fit_model,
    full_audit,
    try_hazards,
    unaccounted,
    withheld,
)
from stancompare.hypotheses import weigh_hypotheses
from stancompare.options import Settings
from stancompare.records import Estimate, Evidence
from stancompare.request import Model
from stancompare.run.cross_check import most_rows
from stancompare.run.tasks import JobResult
from stancompare.stan.build import adapter_texts
from stancompare.stan.engines import MOST_INTERPRETED_ROWS, on_an_engine
from stancompare.stan.errors import MustCompile, SamplingFailed, StanError
from stancompare.stan.toolchain import Machine
from stancompare.validation import LogLik, accumulate, cross_validate, find_log_lik


def load_ahead() -> None:
    """Do once what libraries leave to their first use, and every new worker would otherwise repeat."""
    scipy.stats.qmc.Sobol(1)
    adapter_texts()


def check_job(model: Model, machine: Machine) -> JobResult:
    """Run the audit, with the parts of it that need a compiled program."""
    return on_an_engine(partial(_check, model), machine)[0]


def _check(model: Model, machine: Machine) -> JobResult:
    audit = full_audit(model, machine)
    if audit.hazards:
        audit, _ = try_hazards(audit, compile_model(model, audit, machine))
    return JobResult(model.record(audit))


def compile_job(model: Model, machine: Machine) -> None:
    on_an_engine(lambda machine: compile_model(model, full_audit(model, machine), machine), machine, "compiler")


def run_job(model: Model, settings: Settings, vary: Mapping[str, Sequence[float]], machine: Machine) -> JobResult:
    job = partial(_run, model, settings, vary)
    done, engine, notes = on_an_engine(job, machine, settings.engine, _why_compile(model))
    record = done.record.model_copy(update={"engine": engine, "findings": [*done.record.findings, *notes]})
    return replace(done, record=record)


@np.errstate(all="ignore")
def planning_job(function: Callable[..., Any], arguments: Sequence[Any], machine: Machine) -> Any:
    """Call a part of a plan, and give it the means to fit a model just as `run_job` does."""

    def fit(model: Model, settings: Settings) -> tuple[Fitted, float | None, float | None]:
        def job(machine: Machine) -> Fitted:
            audit = full_audit(model, machine)
            return _confirmed(fit_model(model, audit, compile_model(model, audit, machine), settings))[0]

        fitted = on_an_engine(job, replace(machine, seed=settings.seed), settings.engine, _why_compile(model))[0]
        estimate = fitted.corrected(fitted.fit.bridge) if fitted.usable else Estimate()
        return fitted, estimate.log_evidence, estimate.mcse

    return function(*arguments, fit, machine)


def _why_compile(model: Model) -> str:
    if model.is_built_in:
        return "it is a built-in model"
    return "its data are large" if most_rows(model) > MOST_INTERPRETED_ROWS else ""


@np.errstate(all="ignore")  # wide priors overflow, and each step checks its own results
def _run(model: Model, settings: Settings, vary: Mapping[str, Sequence[float]], machine: Machine) -> JobResult:
    audit = full_audit(model, machine)
    if model.from_likelihood and status_of(model.findings) != "ok":
        return JobResult(model.record(audit))
    compiled = compile_model(model, audit, machine)
    try:
        if step := model.from_likelihood:
            machine.progress("profiling the likelihood")
            model = step.complete(model, replace(compiled, data=step.data()).likelihood().value_and_gradient)
            audit, compiled = model.audit(), replace(compiled, data=model.data)
        return _results(fit_model(model, audit, compiled, settings), vary)
    except (SamplingFailed, StanError) as error:
        failure = finding(Code.SAMPLING_FAILED, compiled.source.explain(str(error)))
        return JobResult(model.record(replace(audit, findings=[failure, *audit.findings])))


def _results(fitted: Fitted, vary: Mapping[str, Sequence[float]]) -> JobResult:
    fitted, log_lik, findings = _confirmed(fitted)
    model, progress = fitted.model, fitted.compiled.machine.progress
    progress("cross-validation")
    arrays = posterior_arrays(fitted)
    loo, about_loo = cross_validate(log_lik, fitted, arrays)
    findings = fitted.audit.findings + fitted.fit.findings + findings + lost_quantities(fitted, arrays) + about_loo
    if column := model.observations:
        if column.grid:
            arrays.tables["fitted"] = fitted_density(fitted, column)
        if loo.scheme == "observation":
            arrays.tables.setdefault("loo", {}).update(label=np.array(column.sample.rows), value=column.sample.values)
            loo = loo.model_copy(update={"is_by_table_row": column.sample.is_of_table})

    def optional(what: str, analysis: Callable[[], Any], otherwise: Any = None) -> Any:
        """Run an analysis whose failure must not cost the marginal likelihood, which may have taken hours."""
        progress(what)
        try:
            return analysis()
        except MustCompile:
            raise
        except Exception as error:
            message = f"The analysis of {what} failed, and is left out: {type(error).__name__}: {error}"
            code = Code.ANALYSIS_INTERRUPTED if isinstance(error, OSError | MemoryError) else Code.ANALYSIS_FAILED
            findings.append(finding(code, message, level="note"))
            return otherwise

    failed = "The analysis failed."
    maximum = optional(
        "the likelihood", lambda: without_maximum(model) or maximum_likelihood(fitted), Unavailable(failed)
    )
    estimates = estimates_at(maximum, fitted)
    if isinstance(maximum, Unavailable):
        findings += separation(model)
    update: dict[str, Any] = {}
    if fitted.settings.sequential and fitted.usable:
        following = partial(accumulate, fitted, log_lik)
        update["accumulated"], about = optional("the rows as they accumulate", following, ([], []))
        findings += about
    hypotheses = VariedHypotheses(fitted, weigh_hypotheses(fitted))
    if vary and fitted.usable:
        varied = partial(vary_constants, fitted, vary, hypotheses.at_constant)
        update["varied"] = optional("other constants", varied, not_varied(fitted, vary))
    if fitted.settings.effort != "quick":
        update["predictive"] = optional("predictions", lambda: predict(fitted, log_lik, arrays))
        findings += optional("the misfit", lambda: on_misfit(fitted, arrays), [])
        if fitted.density.dimension:
            analyse = likelihood_by_name if model.is_formula else analyse_likelihood
            update["likelihood"] = optional("the likelihood", lambda: analyse(fitted, maximum, arrays))
        if fitted.density.dimension and not model.is_formula:  # whose wide priors would defeat it
            estimates["prior_mc"] = optional("draws from the prior", lambda: prior_mean(fitted), Estimate(note=failed))
        if fitted.usable:
            update["priors"] = optional("other priors", lambda: vary_priors(fitted))
        if hypotheses.weighed:
            optional("the hypotheses under other priors", hypotheses.vary_priors)

    posterior, explain = arrays.draws["posterior"], fitted.compiled.source.explain
    update |= {
        "evidence": _evidence(fitted, estimates),
        "loo": loo,
        "hypotheses": hypotheses.records,
        "sampling": fitted.fit.sampling,
        "findings": [reported.model_copy(update={"message": explain(reported.message)}) for reported in findings],
        "parameters": summaries({shown.name: posterior[shown.name] for shown in model.shown.values()} or posterior),
        "prior": model.prior_in_words,
        "dimension": fitted.density.dimension,
    }
    if model.is_formula:
        update |= by_name(fitted, arrays, update.get("priors", []))
    mark_origin(fitted.fit.sampling, arrays)
    return JobResult(model.record(fitted.audit).model_copy(update=update), arrays)


def _confirmed(fitted: Fitted) -> tuple[Fitted, LogLik | None, list[Finding]]:
    """Hold the audit's account and the user's `log_lik` to the compiled program, at a few of the draws."""
    audit, compiled, program = fitted.audit, fitted.compiled, fitted.model.program()
    if any(reported.code in (Code.INEXACT_TAIL, Code.CUT_OFF_SUM) for reported in audit.findings):
        # The draws are of another posterior than the one that was meant, so they give no LOO either.
        return replace(fitted, compiled=replace(compiled, pointwise=None)), None, []
    few = clear_draws(fitted.density, fitted.points, 6)
    if audit.analysis and (misread := unaccounted(audit.analysis, compiled, few)):
        audit = withheld(audit, misread)
        compiled = replace(compiled, pointwise=None)
    declared = program.declared("generated quantities") + program.declared("transformed parameters") if program else []
    place = next((node.place for node in declared if node.name == "log_lik"), None)
    log_lik, findings = find_log_lik(audit, compiled, few, place, finest=fitted.settings.scheme != "observation")
    if audit.rests_on_log_lik and not (log_lik and log_lik.confirms):
        message = (
            "This hand-written term reads data, and `log_lik` does not confirm that it is no part of the likelihood. "
            "Name the outcome with --outcome."
        )
        audit = withheld(audit, finding(Code.UNKNOWN_TERM, message, audit.rests_on_log_lik))
    return replace(fitted, audit=audit, compiled=compiled), log_lik, findings


def _evidence(fitted: Fitted, others: dict[str, Estimate]) -> Evidence:
    audit, status, bridge = fitted.audit, fitted.status, fitted.corrected(fitted.fit.bridge)
    return Evidence(
        status=status,
        log_evidence=bridge.log_evidence if status == "ok" else None,
        relative_log_evidence=bridge.log_evidence if status == "relative" else None,
        mcse=bridge.mcse if fitted.usable else None,
        log_prior_mass=audit.log_prior_mass,
        improper=audit.improper,
        trusted=audit.trusted,
        estimates={"bridge": bridge, "laplace": fitted.corrected(fitted.fit.laplace), **others},
    )
