"""Everything that is done for one model, in a worker process: audit, build, sample, evidence, LOO."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from stancompare.arrays import Array
from stancompare.at_maximum import estimates_at, maximum_likelihood
from stancompare.audit.doubts import finding
from stancompare.audit.verdict import Audit
from stancompare.compiled import Compiled, by_variable, compile_model, full_audit
from stancompare.confirm import try_hazards, unaccounted, withheld
from stancompare.cross_validation import cross_validate
from stancompare.fitting import Fit, fit
from stancompare.log_lik import find_log_lik
from stancompare.model import Model
from stancompare.posterior import MOST_KEPT, Arrays, Done, summaries
from stancompare.priors.intervals import OPEN_RANGES, likelihood_intervals
from stancompare.records import Estimate, Evidence, Finding, ModelResult
from stancompare.settings import Settings
from stancompare.stan.density import Density, StanError
from stancompare.stan.sampling import SamplingFailed
from stancompare.stan.syntax import Place
from stancompare.workers import Machine


def check_job(model: Model, machine: Machine) -> Done:
    """The parts of the audit that need a compiled program."""
    audit = full_audit(model, machine)
    if audit.hazards:
        audit, _ = try_hazards(audit, compile_model(model, audit, machine))
    return Done(model.record(audit))


def compile_job(model: Model, machine: Machine) -> None:
    compile_model(model, full_audit(model, machine), machine)


def run_job(model: Model, settings: Settings, machine: Machine) -> Done:
    audit = full_audit(model, machine)
    compiled = compile_model(model, audit, machine)
    try:
        return _run(model, audit, compiled, settings)
    except (SamplingFailed, StanError) as error:
        return Done(_not_sampled(model, audit, compiled.source.explain(str(error))))


def _not_sampled(model: Model, audit: Audit, reason: str) -> ModelResult:
    status = audit.status if audit.status in ("undefined", "unverified") else "unreliable"
    findings = [finding("sampling-failed", reason), *audit.findings]
    return model.record(replace(audit, status=status, findings=findings))


def _run(model: Model, audit: Audit, compiled: Compiled, settings: Settings) -> Done:
    machine, builtin, ranges = compiled.machine, model.builtin, None
    if builtin and builtin.prior == "likelihood-interval":
        if builtin.ties():
            return Done(model.record(audit))
        machine.progress("profiling the likelihood")
        ranges, notes = likelihood_intervals(
            builtin, replace(compiled, data=builtin.data(OPEN_RANGES)).likelihood().value_and_gradient
        )
        model = replace(model, data=builtin.data(ranges, uniform=True))
        audit, compiled = model.audit(), replace(compiled, data=model.data)
        audit = replace(audit, findings=audit.findings + notes)
    audit, allowance = try_hazards(audit, compiled)

    density = compiled.open()
    fitted = fit(
        compiled.build,
        compiled.json(),
        density,
        settings,
        unit_vectors=_unit_vectors(model, density),
        want_evidence=audit.status != "undefined",
        progress=machine.progress,
    )
    points = fitted.draws.reshape(fitted.draws.shape[0] * fitted.draws.shape[1], -1 if density.dimension else 0)
    few = points[np.linspace(0, len(points) - 1, 6).astype(int)]
    if audit.analysis and (misread := unaccounted(audit.analysis, compiled, few)):
        audit, compiled = (
            withheld(audit, misread) if audit.correction is not None else audit,
            replace(compiled, pointwise=None),
        )
    log_lik, about_log_lik = find_log_lik(audit, compiled, few, _declared(model, "log_lik"))
    if audit.rests_on_log_lik and not (log_lik and log_lik.confirms):
        message = (
            "This hand-written term reads data, and `log_lik` does not confirm that it is no part of the likelihood. "
            "Name the outcome with --outcome."
        )
        audit = withheld(audit, finding("unknown-term", message, audit.rests_on_log_lik))

    machine.progress("leave-one-out")
    arrays = _arrays(compiled, density, fitted, points)
    loo, about_loo = cross_validate(log_lik, fitted, points, arrays)
    maximum = maximum_likelihood(audit, compiled, fitted)
    if builtin:
        _add_fitted_density(model, compiled, points, arrays)
    shown = {
        name: values for name, values in arrays.draws["posterior"].items() if not builtin or name in builtin.parameters
    }
    update = {
        "evidence": _evidence(audit, fitted, allowance, estimates_at(maximum, audit, density)),
        "loo": loo,
        "sampling": fitted.sampling,
        "findings": _explained(audit.findings + fitted.findings + about_log_lik + about_loo, compiled),
        "parameters": summaries({name: shown[name] for name in builtin.parameters} if builtin else shown),
        "dimension": density.dimension,
        "prior": builtin and builtin.prior_in_words(ranges),
    }
    return Done(model.record(audit).model_copy(update=update), arrays)


def _explained(findings: list[Finding], compiled: Compiled) -> list[Finding]:
    return [found.model_copy(update={"message": compiled.source.explain(found.message)}) for found in findings]


def _declared(model: Model, name: str) -> Place | None:
    program = model.program()
    declared = program.declared("generated quantities") + program.declared("transformed parameters") if program else []
    return next((node.place for node in declared if node.name == name), None)


def _unit_vectors(model: Model, density: Density) -> list[slice]:
    program, names = model.program(), density.unconstrained_names()
    slices = []
    for node in program.declared("parameters") if program else ():
        if node.constraint == "unit_vector":
            own = [at for at, name in enumerate(names) if name.split(".")[0] == node.name]
            length = max(int(names[at].rsplit(".", 1)[1]) for at in own) if own else 1
            slices += [slice(first, first + length) for first in own[::length]]
    return slices


def _evidence(audit: Audit, fitted: Fit, allowance: float, others: dict[str, Estimate]) -> Evidence:
    def corrected(estimate: Estimate) -> Estimate:
        if audit.status == "undefined":
            return Estimate(note="The evidence does not exist.")
        if estimate.log_evidence is None:
            return estimate
        if audit.correction is None:
            return estimate.model_copy(
                update={"note": "The integral of the program's density as written, which may not be an evidence."}
            )
        mcse = None if estimate.mcse is None else float(np.hypot(estimate.mcse, allowance))
        return estimate.model_copy(update={"log_evidence": estimate.log_evidence + audit.correction, "mcse": mcse})

    bridge = corrected(fitted.bridge)
    usable = audit.status in ("ok", "relative")
    status = "unreliable" if usable and not (fitted.reliable and bridge.log_evidence is not None) else audit.status
    return Evidence(
        status=status,
        log_evidence=bridge.log_evidence if status == "ok" else None,
        relative_log_evidence=bridge.log_evidence if status == "relative" else None,
        mcse=bridge.mcse if status in ("ok", "relative") else None,
        log_prior_mass=audit.log_prior_mass,
        improper=audit.improper,
        trusted=audit.trusted,
        estimates={"bridge": bridge, "laplace": corrected(fitted.laplace), **others},
    )


def _arrays(compiled: Compiled, density: Density, fitted: Fit, points: Array) -> Arrays:
    """The parameters, and those derived variables that are small enough to keep."""

    def small(block: dict[str, Array]) -> dict[str, Array]:
        return {
            name: values.copy()
            for name, values in block.items()
            if values[0].size * len(points) <= MOST_KEPT and name != "log_lik"
        }

    variables = by_variable(density.names(), density.constrain(points))
    if small(next(compiled.quantities(points[:1]))):
        blocks = [small(block) for block in compiled.quantities(points)]
        variables |= {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    posterior = {name: values.reshape(*fitted.draws.shape[:2], *values.shape[1:]) for name, values in variables.items()}
    return Arrays({"posterior": posterior, "sample_stats": fitted.stats})


def _add_fitted_density(model: Model, compiled: Compiled, points: Array, arrays: Arrays) -> None:
    """The posterior predictive density on a grid: the program's own `log_lik`, with the grid as its data."""
    assert model.builtin is not None
    values = model.builtin.sample.values
    margin = 0.15 * np.ptp(values) + model.builtin.scale * 4 / np.sqrt(len(values))
    even = np.linspace(values.min() - margin, values.max() + margin, 150)
    grid = np.unique(
        [*even, *np.clip(model.builtin.centre + model.builtin.scale * np.linspace(-4, 4, 100), even[0], even[-1])]
    )
    on_grid = replace(compiled, data={**model.data, "N": len(grid), "y": grid})
    rows = np.vstack([block["log_lik"] for block in on_grid.quantities(points[:: max(1, len(points) // 500)])])
    arrays.tables["fitted"] = {"x": grid, "density": np.exp(logsumexp(rows, axis=0)) / len(rows)}
    arrays.tables["loo"] = arrays.tables.get("loo", {}) | {
        "label": np.array(model.builtin.sample.rows),
        "value": values,
    }
