"""The jobs that a worker is given: audit, build, sample, evidence, LOO, and the analyses that follow them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stancompare.analyses import (
    analyse_likelihood,
    estimates_at,
    fitted_density,
    maximum_likelihood,
    not_varied,
    posterior_arrays,
    predict,
    prior_mean,
    summaries,
    vary_constants,
    vary_priors,
)
from stancompare.audit import Audit
from stancompare.findings import Code, Finding, finding
from stancompare.fitting import (
    Compiled,
    Fitted,
    compile_model,
    fit_model,
    full_audit,
    in_rounding_noise,
    try_hazards,
    unaccounted,
    withheld,
)
from stancompare.options import Settings
from stancompare.records import Estimate, Evidence
from stancompare.request import OPEN_RANGES, Model, likelihood_intervals
from stancompare.run.workers import JobResult
from stancompare.stan.density import StanError
from stancompare.stan.nuts import SamplingFailed
from stancompare.stan.toolchain import Machine
from stancompare.validation import LogLik, cross_validate, find_log_lik


def check_job(model: Model, machine: Machine) -> JobResult:
    """The parts of the audit that need a compiled program."""
    audit = full_audit(model, machine)
    if audit.hazards:
        audit, _ = try_hazards(audit, compile_model(model, audit, machine))
    return JobResult(model.record(audit))


def compile_job(model: Model, machine: Machine) -> None:
    compile_model(model, full_audit(model, machine), machine)


@np.errstate(all="ignore")  # wide priors overflow, and each step checks its own results
def run_job(model: Model, settings: Settings, vary: Mapping[str, Sequence[float]], machine: Machine) -> JobResult:
    audit = full_audit(model, machine)
    builtin, ranges = model.builtin, None
    if builtin and builtin.prior == "likelihood-interval" and builtin.ties():
        return JobResult(model.record(audit))
    compiled = compile_model(model, audit, machine)
    try:
        if builtin and builtin.prior == "likelihood-interval":
            machine.progress("profiling the likelihood")
            likelihood = replace(compiled, data=builtin.data(OPEN_RANGES)).likelihood()
            ranges, notes = likelihood_intervals(builtin, likelihood.value_and_gradient)
            model = replace(model, data=builtin.data(ranges, uniform=True))
            audit, compiled = model.audit(), replace(compiled, data=model.data)
            audit = replace(audit, findings=audit.findings + notes)
        done = _results(fit_model(model, audit, compiled, settings), vary)
    except (SamplingFailed, StanError) as error:
        return _not_sampled(model, audit, compiled, error)
    return replace(done, record=done.record.model_copy(update={"prior": builtin and builtin.prior_in_words(ranges)}))


def _not_sampled(model: Model, audit: Audit, compiled: Compiled, error: Exception) -> JobResult:
    findings = [finding(Code.SAMPLING_FAILED, compiled.source.explain(str(error))), *audit.findings]
    return JobResult(model.record(replace(audit, findings=findings)))


def _results(fitted: Fitted, vary: Mapping[str, Sequence[float]]) -> JobResult:
    fitted, log_lik, findings = _confirmed(fitted)
    builtin, progress = fitted.model.builtin, fitted.compiled.machine.progress
    progress("leave-one-out")
    arrays = posterior_arrays(fitted)
    loo, about_loo = cross_validate(log_lik, fitted, arrays)
    findings = fitted.audit.findings + fitted.fit.findings + findings + about_loo
    if builtin:
        arrays.tables["fitted"] = fitted_density(fitted)
        arrays.tables["loo"] = arrays.tables.get("loo", {}) | {
            "label": np.array(builtin.sample.rows),
            "value": builtin.sample.values,
        }

    def optional(what: str, analysis: Callable[[], Any], otherwise: Any = None) -> Any:
        """A failure here must not cost the evidence, which may have taken hours."""
        progress(what)
        try:
            return analysis()
        except Exception as error:
            message = f"The analysis of {what} failed, and is left out: {type(error).__name__}: {error}"
            findings.append(finding(Code.ANALYSIS_FAILED, message, level="note"))
            return otherwise

    maximum = optional(
        "the likelihood", lambda: maximum_likelihood(fitted.audit, fitted.compiled, fitted.fit), "It failed."
    )
    estimates = estimates_at(maximum, fitted.audit, fitted.density, fitted.corrected(fitted.fit.bridge))
    update: dict[str, Any] = (
        {"varied": optional("other constants", lambda: vary_constants(fitted, vary), not_varied(fitted, vary))}
        if vary and fitted.usable
        else {}
    )
    if fitted.settings.effort != "quick":
        update["predictive"] = optional("predictions", lambda: predict(fitted, log_lik, arrays))
        if fitted.density.dimension:
            update["likelihood"] = optional("the likelihood", lambda: analyse_likelihood(fitted, maximum, arrays))
            estimates["prior_mc"] = optional(
                "draws from the prior", lambda: prior_mean(fitted), Estimate(note="It failed.")
            )
        if fitted.usable:
            update["priors"] = optional("other priors", lambda: vary_priors(fitted))

    posterior = arrays.draws["posterior"]
    explain = fitted.compiled.source.explain
    update |= {
        "evidence": _evidence(fitted, estimates),
        "loo": loo,
        "sampling": fitted.fit.sampling,
        "findings": [found.model_copy(update={"message": explain(found.message)}) for found in findings],
        "parameters": summaries({name: posterior[name] for name in builtin.parameters} if builtin else posterior),
        "dimension": fitted.density.dimension,
    }
    return JobResult(fitted.model.record(fitted.audit).model_copy(update=update), arrays)


def _confirmed(fitted: Fitted) -> tuple[Fitted, LogLik | None, list[Finding]]:
    """Hold the audit's account and the user's `log_lik` to the compiled program, at a few of the draws."""
    audit, compiled, program = fitted.audit, fitted.compiled, fitted.model.program()
    if any(reported.code in (Code.INEXACT_TAIL, Code.CUT_OFF_SUM) for reported in audit.findings):
        # The draws are of another posterior than the one that was meant, so they give no LOO either.
        return replace(fitted, compiled=replace(compiled, pointwise=None)), None, []
    few = fitted.points[np.linspace(0, len(fitted.points) - 1, 6).astype(int)]
    if not (noisy := in_rounding_noise(few, fitted.density)).all():
        few = few[~noisy]
    if audit.analysis and (misread := unaccounted(audit.analysis, compiled, few)):
        audit, compiled = (
            audit if audit.correction is None else withheld(audit, misread),
            replace(compiled, pointwise=None),
        )
    declared = program.declared("generated quantities") + program.declared("transformed parameters") if program else []
    log_lik, findings = find_log_lik(
        audit, compiled, few, next((node.place for node in declared if node.name == "log_lik"), None)
    )
    if audit.rests_on_log_lik and not (log_lik and log_lik.confirms):
        message = (
            "This hand-written term reads data, and `log_lik` does not confirm that it is no part of the likelihood. "
            "Name the outcome with --outcome."
        )
        audit = withheld(audit, finding(Code.UNKNOWN_TERM, message, audit.rests_on_log_lik))
    return replace(fitted, audit=audit, compiled=compiled), log_lik, findings


def _evidence(fitted: Fitted, others: dict[str, Estimate]) -> Evidence:
    audit, bridge = fitted.audit, fitted.corrected(fitted.fit.bridge)
    status = "unreliable" if audit.status in ("ok", "relative") and not fitted.usable else audit.status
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
