"""Judge what an audit says of each program of a model. Nothing here knows how the audit works."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from oracle.brute_force import Estimate, Integral, log_total, value_of
from oracle.grammar import Model, Program

RESULTS = ("ok", "withheld", "undecided", "wrong", "crashed")
PRECISION = 0.003
"""The error that is aimed at in each integral."""
MOST_ERROR = 0.02
"""A comparison with a greater error than this confirms nothing."""
SLACK = 0.002


@dataclass(frozen=True)
class Claim:
    """What an audit says of a program: "ok" with its correction, "withheld", "undecided" or "crashed"."""

    status: str
    correction: float = 0.0
    reason: str = ""
    of_transform: bool = False
    """Whether the audit says that the number is the density of a transform of `y`, and not of `y`."""
    later_checks: Callable | None = None
    """If the product checks more after the audit: a function from the posterior's `Integral` to the final claim."""
    error: float = 0.0


@dataclass(frozen=True)
class Judgement:
    model: Model
    program: Program
    result: str
    reason: str = ""
    summed: bool = False
    """Whether the marginal likelihood was also summed or integrated over the outcome."""

    def __str__(self):
        kinds = f"{self.model.prior.kind}; {self.model.likelihood.kind}"
        text = self.program.text
        option = f" with --outcome {text.declared_outcome}" if text.declared_outcome else ""
        return f"A program ({kinds}) is {self.result}: {self.reason}\n{text}{text.values}{option}"


def _gaps(model, program, corrected, correction, log_truth, earlier):
    """Name each logarithm that is 0 if the corrected marginal likelihood is right."""
    gaps = {"the true value": corrected - log_truth()}
    if earlier:
        gaps["another spelling"] = corrected - earlier[-1]
    if model.likelihood.sums_to_one and program.observed.values["N"] == 1:
        prior = Integral(program.observed + program.prior, PRECISION)
        gaps["a total of 1 over the outcome"] = log_total(program, model.likelihood.outcome, prior) + correction
    return gaps


def _verdict(gaps, stated_error):
    for name, gap in gaps.items():
        if abs(gap.value) > 3 * gap.error + SLACK + stated_error:
            return "wrong", f"the log marginal likelihood is {gap.value:.4f} (within {gap.error:.1g}) from {name}"
    if not all(gap.error <= MOST_ERROR and abs(gap.value) <= MOST_ERROR + stated_error for gap in gaps.values()):
        return "undecided", "the quadrature is not precise enough"
    return "ok", ""


@np.errstate(all="ignore")
def judge(model, audit):
    """Judge each program of the model. `audit` takes a program's `Text` to a `Claim`."""
    intended, log_jacobian = model.intended, model.likelihood.log_jacobian
    judgements, earlier = [], []

    @cache
    def log_truth():
        return Integral(intended.text, PRECISION).log - Integral(intended.observed + intended.prior, PRECISION).log

    for program in model.programs:
        claim = audit(program.text)
        if claim.status != "ok":
            judgements.append(Judgement(model, program, claim.status, claim.reason))
            continue
        posterior, correction, gaps = Integral(program.text, PRECISION), Estimate(claim.correction), {}
        if claim.of_transform and log_jacobian:
            correction += Estimate(value_of(log_jacobian, program.observed))
        if intended is None or not (log_jacobian or claim.of_transform):
            result, reason = "wrong", "the model has no marginal likelihood of this outcome"
        else:
            gaps = _gaps(model, program, posterior.log + correction, correction, log_truth, earlier)
            result, reason = _verdict(gaps, 0.0)
        # Later checks can only withhold a number or widen its error, so a right one needs none of them.
        if result != "ok" and claim.later_checks:
            claim = claim.later_checks(posterior)
            if claim.status != "ok":
                result, reason = claim.status, claim.reason
            elif gaps:
                result, reason = _verdict(gaps, claim.error)
        if result == "ok" and not claim.error:
            earlier.append(posterior.log + correction)
        judgements.append(Judgement(model, program, result, reason, "a total of 1 over the outcome" in gaps))
    return judgements
