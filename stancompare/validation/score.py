"""Cross-validate one fitted model in the way that the user asked for, and record the score with its findings."""

from dataclasses import replace

import numpy as np

from stancompare.arrays import MOST_KEPT, Array, Arrays, stacked
from stancompare.findings import Code, Finding, finding
from stancompare.fitting import Fitted
from stancompare.records import Loo
from stancompare.validation.future import predict_future
from stancompare.validation.log_lik import LogLik
from stancompare.validation.loo import leave_out_each
from stancompare.validation.terms import INTEGRATED, REFITTED, Terms
from stancompare.validation.units import (
    CannotSplit,
    conditioned_outside,
    grouping_with_effects,
    reads_later_units,
    units_to_leave_out,
)
from stancompare.wording import few, listed


def cross_validate(log_lik: LogLik | None, fitted: Fitted, arrays: Arrays) -> tuple[Loo, list[Finding]]:
    """Return the score and its findings, and add the pointwise values to `arrays`."""
    settings = fitted.settings
    question = Loo(status="unavailable", scheme=settings.scheme)

    def withheld(reason: object) -> tuple[Loo, list[Finding]]:
        return question, [
            finding(Code.LOO_UNAVAILABLE, f"Cross-validation is withheld, because {reason}", level="note")
        ]

    if log_lik is None:
        return question, []
    if not fitted.converged:
        return withheld("the sampler failed its checks.")
    if (column := fitted.model.observations) and len(column.sample.rows) == len(log_lik.labels):
        log_lik = replace(log_lik, labels=list(column.sample.rows), values=column.sample.values)
    if (whole := _at_draws(log_lik, fitted)) is not None:
        arrays.draws["log_likelihood"] = {"log_lik": whole.reshape(*fitted.fit.draws.shape[:2], -1)}
    try:
        units = units_to_leave_out(log_lik, fitted)
    except CannotSplit as reason:
        return withheld(reason)
    if len(units.labels) == 1 and settings.scheme != "future":
        return withheld(
            "the likelihood is a single term, so there is nothing to cross-validate. With that term left out, only the "
            "prior would predict it, and that score is the marginal likelihood."
        )
    if units is not log_lik:
        units, fitted = conditioned_outside(units, fitted)
        values = log_lik.values[log_lik.members]
        arrays.tables["observations"] = {"value": values, "term": units.members}
    if settings.scheme == "future":
        terms = predict_future(units, fitted)
    else:
        terms = leave_out_each(units, fitted, whole if units is log_lik else _at_draws(units, fitted))
    is_finite = terms is not None and np.isfinite(terms.elpd).all()
    if not is_finite and log_lik.pointwise is None and (cause := fitted.compiled.why_lost(fitted.points)):
        return withheld(f"{cause}.")
    if terms is None:
        return withheld(
            f"the model could not be fitted reliably to the first {settings.history:,} rows, or to all of them. "
            "A longer --history may help."
        )
    if (infinite := np.flatnonzero(~np.isfinite(terms.elpd))).size:
        names = listed(units.labels[unit] for unit in infinite[:3])
        return withheld(f"the log likelihood of {names} is not finite at some draws.")

    arrays.tables["loo"] = {"label": np.array(units.labels), "value": units.values, "method": terms.method.astype(str)}
    arrays.tables["loo"] |= {"elpd": terms.elpd, "mcse": terms.mcse, "pareto_k": terms.pareto_k}
    count, reweighted = len(units.labels), terms.method != REFITTED
    record = Loo(
        status="approximate" if terms.failed.any() else "ok",
        scheme=settings.scheme,
        elpd=float(terms.elpd.sum()),
        se=float(np.sqrt(count * terms.elpd.var(ddof=1))) if count > 1 else None,
        mcse=terms.total_mcse,
        p_loo=terms.p_loo,
        observations=count,
        max_pareto_k=float(terms.pareto_k[reweighted].max()) if reweighted.any() else None,
        high_pareto_k=int(terms.failed.sum()),
        integrated=int(np.sum(terms.method == INTEGRATED)),
        refitted=int(np.sum(~reweighted)),
        units=units.units,
        group_effects=grouping_with_effects(log_lik, fitted) if settings.scheme in ("observation", "folds") else None,
    )
    return record, _dependence(units, fitted) + _failures(terms, units, fitted)


def _at_draws(log_lik: LogLik, fitted: Fitted) -> Array | None:
    """Return the log likelihood (draw, unit), unless it is too large to keep."""
    is_small = len(log_lik.labels) * len(fitted.points) <= MOST_KEPT
    return stacked(log_lik.at(fitted.points), len(fitted.points)) if is_small else None


def _dependence(units: LogLik, fitted: Fitted) -> list[Finding]:
    analysis = fitted.audit.analysis
    if fitted.settings.scheme == "future" or analysis is None or not analysis.likelihood.dependent:
        return []
    orders = units.members, np.where(units.members < 0, -1, units.members.max() - units.members)
    if units.pointwise and not any(reads_later_units(analysis, order) for order in orders):
        return []
    message = (
        "Observations depend on earlier ones. Cross-validation leaves out a value's own term, but later terms still "
        "use the value, and the fit still uses later values. To score forecasts, give --leave-out future --history L."
    )
    return [finding(Code.DEPENDENT_OBSERVATIONS, message, level="note")]


def _failures(terms: Terms, units: LogLik, fitted: Fitted) -> list[Finding]:
    if not terms.failed.any():
        return []
    worst_first = [unit for unit in np.argsort(-terms.mcse).tolist() if terms.failed[unit]]
    advice = "Refitting gave no reliable value for them."
    if fitted.settings.effort != "thorough":
        advice = "With --effort thorough, more terms are refitted, and in more ways."
    message = (
        f"{len(worst_first)} of the {len(terms.failed)} terms of the cross-validation score failed their checks, so "
        f"the score is not compared: {few(units.labels[unit] for unit in worst_first)}. {advice}"
    )
    return [finding(Code.HIGH_PARETO_K, message, level="note")]
