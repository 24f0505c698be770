"""What stancompare finds about a model, and the status that follows from it. docs/findings.md explains each code."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from stancompare.language.syntax import Place

Status = Literal["ok", "relative", "undefined", "unverified", "unreliable"]
Level = Literal["note", "corrected", "withheld"]


class Code(StrEnum):
    """The kind of a finding, with the status that it gives to the evidence if its level is `withheld`.

    Saved results hold these values, so none is ever removed.
    """

    status: Status | None

    def __new__(cls, value: str, status: Status | None = None) -> Self:
        code = str.__new__(cls, value)
        code._value_, code.status = value, status
        return code

    # An exact amount was added to the log evidence.
    CUT_PRIOR = "cut-prior"
    BOUNDS_ONLY = "bounds-only"
    CONSTRAINED_TYPE = "constrained-type"
    TRANSFORMED_PRIOR = "transformed-prior"
    INTEGRATED_PRIOR = "integrated-prior"
    OUTCOME_JACOBIAN = "outcome-jacobian"
    CONSTANT = "constant"

    # The evidence does not exist.
    NO_PRIOR = "no-prior", "undefined"
    IMPROPER_PRIOR = "improper-prior", "undefined"
    IMPROPER_DIFFERS = "improper-differs", "undefined"

    # The audit could not show that the prior and the likelihood are normalised.
    UNKNOWN_TERM = "unknown-term", "unverified"
    PRIOR_OR_LIKELIHOOD = "prior-or-likelihood", "unverified"
    LIKELIHOOD_CONSTANT = "likelihood-constant", "unverified"
    SUMMARY_OF_OUTCOME = "summary-of-outcome", "unverified"
    PERIODIC_OUTCOME = "periodic-outcome", "unverified"
    PARAMETER_DEPENDENT_CUT = "parameter-dependent-cut", "unverified"
    BOUND_FROM_OUTCOME = "bound-from-outcome", "unverified"
    CONSTRAINED_PRIOR = "constrained-prior", "unverified"
    REJECTED_MASS = "rejected-mass", "unverified"
    INVALID_ARGUMENT = "invalid-argument", "unverified"
    CIRCULAR = "circular", "unverified"
    WEIGHTED = "weighted", "unverified"
    USED_TWICE = "used-twice", "unverified"
    MIXTURE = "mixture", "unverified"
    BRANCHES = "branches", "unverified"
    SELECTED_BY_OUTCOME = "selected-by-outcome", "unverified"
    TRUNCATION = "truncation", "unverified"
    NO_LIKELIHOOD = "no-likelihood", "unverified"
    NOT_NORMALISED = "not-normalised", "unverified"
    NOT_FOLLOWED = "not-followed", "unverified"
    CUT_OFF_SUM = "cut-off-sum", "unverified"
    AUDIT_FAILED = "audit-failed", "unverified"
    UNACCOUNTED = "unaccounted", "unverified"
    INEXACT_TAIL = "inexact-tail", "unverified"

    # The sampler or the estimator failed its checks.
    DIVERGENCES = "divergences", "unreliable"
    UNEXPLORED_TAIL = "unexplored-tail", "unreliable"
    NOT_CONVERGED = "not-converged", "unreliable"
    FEW_DRAWS = "few-draws", "unreliable"
    ROUNDING_NOISE = "rounding-noise", "unreliable"
    OVERFLOW = "overflow", "unreliable"
    UNCOVERED_MODE = "uncovered-mode", "unreliable"
    POOR_OVERLAP = "poor-overlap", "unreliable"
    HEAVY_TAILS = "heavy-tails", "unreliable"
    DRAWS_MISMATCH = "draws-mismatch", "unreliable"
    ROUTES_DISAGREE = "routes-disagree", "unreliable"
    SAMPLING_FAILED = "sampling-failed", "unreliable"
    TIED_VALUES = "tied-values", "unreliable"
    FAILED = "failed", "unreliable"

    # The model cannot be compared with another.
    OTHER_OUTCOME = "other-outcome"
    OTHER_UNITS = "other-units"

    # About cross-validation.
    LOG_LIK_DISAGREES = "log-lik-disagrees"
    NO_LOG_LIK = "no-log-lik"
    LOG_LIK_UNCHECKED = "log-lik-unchecked"
    LOO_UNAVAILABLE = "loo-unavailable"
    HIGH_PARETO_K = "high-pareto-k"
    NO_SEQUENCE = "no-sequence"
    LOO_BY_GROUPS = "loo-by-groups"
    DEPENDENT_OBSERVATIONS = "dependent-observations"

    # Notes.
    NO_COMPILER = "no-compiler"
    SAME_OUTCOME = "same-outcome"
    MADE_FROM_DATA = "made-from-data"
    INTERVAL_LIMIT = "interval-limit"
    SEPARATED = "separated"
    EXCESS_ZEROS = "excess-zeros"
    UNEQUAL_SPREAD = "unequal-spread"
    TRUSTED = "trusted"
    SHARED_IMPROPER = "shared-improper"
    TRIED_ON_PRIOR = "tried-on-prior"
    REFITTED = "refitted"
    CORRECTED_DRAWS = "corrected-draws"
    SEVERAL_MODES = "several-modes"
    EXCHANGEABLE_LABELS = "exchangeable-labels"
    TARGET_MISSED = "target-missed"
    DRAWS_REPAIRED = "draws-repaired"
    FIT_UNCHECKED = "fit-unchecked"
    QUANTITIES_FAILED = "quantities-failed"
    ANALYSIS_FAILED = "analysis-failed"
    ANALYSIS_INTERRUPTED = "analysis-interrupted"


class Finding(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    code: Code
    level: Level
    message: str
    """Names from the program stand in `backticks`."""
    file: str | None = None
    line: int | None = None
    source: str | None = None
    """The user's statement at that line."""
    instead: str | None = None
    """What to write there."""
    size: float | None = None
    """What a correction adds to the log evidence."""


def finding(
    code: Code,
    message: str,
    place: Place | None = None,
    instead: str | None = None,
    *,
    level: Level = "withheld",
    size: float | None = None,
) -> Finding:
    file, line, source = (place.file, place.line, place.text) if place else (None, None, None)
    return Finding(
        code=code, level=level, message=message, file=file, line=line, source=source, instead=instead, size=size
    )


def status_of(findings: Sequence[Finding]) -> Status:
    """Decide the status of a model's evidence from all its findings. Nothing else decides it."""
    withheld = {reported.code.status for reported in findings if reported.level == "withheld"}
    worst_first: list[Status] = ["undefined", "unverified", "unreliable"]
    for status in worst_first:
        if status in withheld:
            return status
    return "relative" if any(reported.code is Code.SHARED_IMPROPER for reported in findings) else "ok"
