"""Give a model's marginal likelihood of the first rows or groups, as more arrive. The prior stays as it was fitted."""

import numpy as np

from stancompare.findings import Code, Finding, finding
from stancompare.fitting import Fitted
from stancompare.records import Accumulated, Estimate
from stancompare.validation.future import follow
from stancompare.validation.log_lik import LogLik
from stancompare.validation.units import CannotSplit, by_first_appearance, conditioned_outside, in_steps

MOST_SIZES = 200
"""A plot shows no more, so a longer study is followed at evenly spaced sizes."""
LATER = 2
"""Where the first few rows leave a posterior that cannot be integrated, so many times as many sizes are passed over."""


def accumulate(fitted: Fitted, log_lik: LogLik | None) -> tuple[list[Accumulated], list[Finding]]:
    try:
        return _accumulated(fitted, log_lik), []
    except CannotSplit as reason:
        message = f"There are no sequential Bayes factors, because {reason}"
        return [], [finding(Code.NO_SEQUENCE, message, level="note")]


def _accumulated(fitted: Fitted, log_lik: LogLik | None) -> list[Accumulated]:
    if log_lik is None or log_lik.rows is None:
        raise CannotSplit("the terms of the likelihood cannot be matched to the rows of the data.")
    analysis, count = fitted.audit.analysis, log_lik.rows.count
    if fitted.model.arrivals and len(fitted.model.arrivals) != count:
        raise CannotSplit(f"`{fitted.settings.per}` has {len(fitted.model.arrivals):,} values, the outcome {count:,}.")
    arrival = 1 + (
        by_first_appearance(np.array(fitted.model.arrivals))[0] if fitted.model.arrivals else np.arange(count)
    )
    sizes = np.unique(np.ceil(np.arange(1, MOST_SIZES + 1) * arrival.max() / MOST_SIZES)).astype(int)
    # Under an improper prior the integral is infinite until there are more rows than such parameters.
    fewest = sum(len(improper.ids) for improper in analysis.prior.improper) if analysis else 0
    first = int(np.searchsorted(sizes, np.sort(arrival)[min(fewest, count - 1)]))
    start, known = first, {len(sizes) - 1: fitted.corrected(fitted.fit.bridge)}
    while start < np.searchsorted(sizes, arrival[log_lik.rows.of_observation].max()):
        steps, times = in_steps(log_lik, np.maximum(np.searchsorted(sizes, arrival) - start - 1, -1), analysis)
        if followed := follow(*conditioned_outside(steps, fitted, in_order=True)):
            for at, value, error in zip([-1, *times], followed.log_integrals, followed.errors, strict=True):
                if np.isfinite(value + error):
                    known.setdefault(start + 1 + at, fitted.corrected(Estimate(log_evidence=value, mcse=error)))
            break
        start = LATER * (start + 1) - 1
    estimates = ((size, known.get(at, Estimate())) for at, size in enumerate(sizes.tolist()) if at >= first)
    return [Accumulated(size=size, log_evidence=each.log_evidence, mcse=each.mcse) for size, each in estimates]
