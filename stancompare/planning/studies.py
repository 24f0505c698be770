"""What a worker does for a plan: fit the pilot, rehearse a size, or draw and analyse a batch of studies."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Audit
from stancompare.comparison import Sources, across_models, outcome_of
from stancompare.errors import InputError, StancompareError
from stancompare.findings import Code
from stancompare.fitting import full_audit
from stancompare.options import Settings
from stancompare.planning.analyst import Analyst, Fit, NoNumber, closed_form
from stancompare.planning.truth import Truth, outcome_variables
from stancompare.records import ModelResult, Record
from stancompare.request import Model, with_outcome
from stancompare.stan.engines import on_an_engine
from stancompare.stan.toolchain import Machine
from stancompare.wording import listed, suggestion

LOOSE_ERROR = 0.07
"""The error of a log marginal likelihood. Log Bayes factors differ by about 1, so this adds 1% to their variance."""
NEAR, CLOSE_ERROR = 2, 0.02
"""A Bayes factor within so many errors of the threshold is computed again to this error: studies may crowd there."""
REHEARSED = 20
"""So many studies are drawn from each model before any work, which shows an assumption that nothing can follow from."""
MOST_ERRORS_APART, LEAST_ERROR = 5, 0.002
"""A fit contradicts a closed form as it does among subsets: by so many errors, each of at least this size."""


@dataclass(frozen=True)
class Batch:
    """Some studies of one size and true model. Their numbers depend on nothing outside this record."""

    models: Sequence[Model]
    variables: Mapping[str, Sequence[str]]
    """By model, its `outcome_variables`."""
    truth: Truth
    identity: tuple[int, ...]
    drawn: int
    count: int
    """A whole batch is always drawn and the first so many analysed, so that more runs only add to the same studies."""
    log_threshold: float
    settings: Settings


class Studies(Record):
    log_evidences: list[list[float] | None]
    """By study and model, or None for a study that is withheld."""
    reasons: list[tuple[str, str]]
    """The kind of reason and the message, for each study that is withheld."""
    has_other_prior: list[bool]
    """Whether the analysis has another prior than the truth had, since an ordered category did not occur."""


@dataclass(frozen=True)
class Rehearsal:
    records: dict[str, ModelResult]
    variables: dict[str, list[str]]
    assumed: dict[str, list[str]]
    """All are by model. The last has the statements that apply to it."""


def pilot_draws(model: Model, larger: Model | None, settings: Settings, fit: Fit, machine: Machine) -> dict[str, Array]:
    """Draw (cells, draws) from the pilot's posterior, but for the parameters that grow in a `larger` study."""
    fitted = fit(model, settings)[0]
    if not fitted.converged or fitted.audit.analysis is None:
        reasons = (each.message for each in (*fitted.fit.findings, *fitted.audit.findings) if each.level == "withheld")
        raise InputError(f"`{model.name}` has no posterior of the pilot to draw from. {next(reasons, '')}")
    env = fitted.env(fitted.points)
    grown = larger and _audit(larger, settings, machine).analysis
    shapes = {variable.name: shape for variable, shape in (grown.env if grown else env).shapes.items()}
    return {x.name: cells for x, cells in env.parameters.items() if shapes[x.name] == env.shapes[x]}


def rehearse(
    models: Sequence[Model], truths: Sequence[Truth], absent: str | None, settings: Settings, fit: Fit, machine: Machine
) -> Rehearsal:
    """Refuse what would fail in every study of one size, and hold the closed forms to Stan's own density."""
    audits = {model.name: _audit(model, settings, machine) for model in models}
    records = {model.name: model.record(audits[model.name]) for model in models}
    records = across_models(records, Sources(bool(models[0].overrides.outcome and not models[0].design)))
    of_truths = [_audit(truth.model, settings, machine) for truth in truths]
    _check_comparable(records, absent)
    variables = {model.name: outcome_variables(model, audits[model.name]) for model in models}
    parameters = [truth.parameters(audit) for truth, audit in zip(truths, of_truths, strict=True)]
    used = {each.name for known in parameters for _, each in known.assumed}
    for name in (each.name for each in truths[0].assumptions if each.name not in used):
        names = [quantity.names[0] for known in parameters for quantity in known.quantities]
        there = f" They have {listed(names, 12)}.{suggestion(name, names)}" if names else ""
        raise InputError(f"--assume names `{name}`, but no model has such a parameter left to assume.{there}")
    rng, unconfirmed = np.random.default_rng(settings.seed), {model.name: model for model in models if model.design}
    for truth, audit in zip(truths, of_truths, strict=True):
        for outcome in zip(*_drawn(truth, audit, REHEARSED, rng, settings, machine), strict=True):
            for name, model in list(unconfirmed.items()):
                if _is_confirmed(model, dict(zip(variables[name], outcome, strict=True)), settings, fit):
                    del unconfirmed[name]
    assumed = {known.name: list(dict.fromkeys(each.text for _, each in known.assumed)) for known in parameters}
    return Rehearsal(records, variables, assumed)


def _check_comparable(records: Mapping[str, ModelResult], absent: str | None) -> None:
    for name, record in records.items():
        for reason in (x for x in record.findings if x.level == "withheld" and x.code is not Code.OTHER_OUTCOME):
            raise InputError(f"No study would have a Bayes factor, because of `{name}`. {reason.message}")
        if absent and record.outcome and not record.design and absent not in record.outcome.names:
            raise InputError(f"The table has no column `{absent}`, and that is not the outcome of `{name}`.")
        if absent and not record.design and record.has(Code.MADE_FROM_DATA):
            raise InputError(
                f"The prior of `{name}` is made from the outcome, so the table needs values of `{absent}`."
            )
    kinds = {(outcome_of(record, any_name=True), record.evidence.improper) for record in records.values()}
    if len(kinds) > 1 or any(record.same_as or not record.outcome for record in records.values()):
        raise InputError("A plan needs models of one outcome on one scale, which share any improper prior.")


def _is_confirmed(model: Model, outcome: Mapping[str, Array], settings: Settings, fit: Fit) -> bool:
    """Tell whether a formula has no closed form, or this study confirms it. Raise an error if it contradicts it."""
    if model.design is None or model.design.least_squares is None:
        return True
    try:
        closed = closed_form(study := with_outcome(model, outcome), settings.seed)
    except InputError:
        return False
    _, value, error = fit(study, settings)
    if closed is None or value is None or error is None:
        return False
    if abs(closed[0] - value) > MOST_ERRORS_APART * max(math.hypot(closed[1], error), LEAST_ERROR):
        raise StancompareError(
            f"In a simulated study the closed form gives `{model.name}` a log marginal likelihood of {closed[0]:.3f}, "
            f"but the fit of its Stan program gives {value:.3f}. Please report this as a fault."
        )
    return True


def run_batch(batch: Batch, fit: Fit, machine: Machine) -> Studies:
    rng, truth = np.random.default_rng(batch.identity), batch.truth
    audit = _audit(truth.model, batch.settings, machine)
    outcomes = _drawn(truth, audit, batch.drawn, rng, batch.settings, machine)
    analysts, at = [Analyst(fit) for _ in batch.models], list(batch.variables).index(truth.model.name)
    categories = len(truth.model.design.categories) if truth.model.design else 0
    studies = Studies(log_evidences=[], reasons=[], has_other_prior=[])
    for number, seed in enumerate(rng.integers(2**31, size=batch.drawn)[: batch.count].tolist()):
        outcome = [values[number] for values in outcomes]
        try:
            studies.log_evidences.append(_analysed(batch, analysts, outcome, at, seed))
        except NoNumber as reason:
            studies.log_evidences.append(None)
            studies.reasons.append(reason.args)
        studies.has_other_prior.append(categories > 0 and len(np.unique(outcome[0])) < categories)
    return studies


def _analysed(batch: Batch, analysts: list[Analyst], outcome: list[Array], truth: int, seed: int) -> list[float]:
    try:
        models = [with_outcome(x, dict(zip(batch.variables[x.name], outcome, strict=True))) for x in batch.models]
    except InputError as refusal:
        raise NoNumber("the data would be refused", str(refusal)) from None
    for target in (LOOSE_ERROR, CLOSE_ERROR):
        settings = batch.settings.model_copy(update={"seed": seed, "target_mcse": target})
        values, errors = np.transpose([each.evidence(x, settings) for each, x in zip(analysts, models, strict=True)])
        error, margin = math.hypot(errors[truth], np.delete(errors, truth).max()), lead(values, truth)
        if error <= 2 * CLOSE_ERROR or abs(abs(margin) - batch.log_threshold) > NEAR * error:
            break
    return list(values.tolist())


def lead(log_evidences: Sequence[float] | Array, truth: int) -> float:
    """Return the log Bayes factor of the true model against its best rival."""
    return float(log_evidences[truth] - np.delete(log_evidences, truth).max())


def _audit(model: Model, settings: Settings, machine: Machine) -> Audit:
    return on_an_engine(partial(full_audit, model), machine, settings.engine)[0]


def _drawn(
    truth: Truth, audit: Audit, count: int, rng: np.random.Generator, settings: Settings, machine: Machine
) -> list[Array]:
    seed = int(rng.integers(2**31))  # which Stan's own generator takes too

    def draw(machine: Machine) -> list[Array]:
        return truth.outcomes(audit, count, np.random.default_rng(seed), replace(machine, seed=seed))

    return on_an_engine(draw, machine, settings.engine)[0]
