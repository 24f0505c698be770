"""What the audit takes from the user, and what it gives back."""

from dataclasses import dataclass, field

from stancompare.audit.likelihood.questions import Answered
from stancompare.audit.likelihood.record import Likelihood
from stancompare.audit.prior.record import Prior
from stancompare.audit.rejections import Hazard
from stancompare.findings import Finding, Status, status_of
from stancompare.language.flatten import Flat
from stancompare.language.syntax import Place
from stancompare.records import Outcome
from stancompare.symbolic.terms import Term
from stancompare.symbolic.trace import Trace
from stancompare.symbolic.views import Environment


@dataclass(frozen=True)
class Overrides:
    """What the user has declared about a model, with --outcome, --shared-improper and --trust."""

    outcome: frozenset[str] = frozenset()
    shared_improper: frozenset[str] = frozenset()
    trusted: bool = False


@dataclass(frozen=True)
class Analysis:
    """What the audit worked out on the way, for the stages that follow it."""

    flat: Flat
    traced: Trace
    env: Environment
    likelihood: Likelihood
    prior: Prior
    whole_likelihood: bool
    """Whether the recognised terms are all of the likelihood."""
    rest: list[Term] | None
    """Every term that is not likelihood, or None if some cannot be seen."""
    answered: list[Answered]


@dataclass(frozen=True)
class Audit:
    """The audit's conclusions about one program with its data."""

    findings: list[Finding]
    log_prior_mass: float | None = None
    correction: float | None = None
    """What turns the log integral of the program's density into the log evidence."""
    outcome: Outcome | None = None
    improper: str | None = None
    """A key that is equal for two `relative` models exactly when their improper priors match."""
    hazards: list[Hazard] = field(default_factory=list)
    """The status holds only if none of these rejects draws from the prior."""
    rests_on_log_lik: Place | None = None
    """The status holds only if `log_lik` agrees that this term is no part of the likelihood."""
    wants_stored: bool = False
    """Whether the values of the transformed data would let the audit go further."""
    has_questions: bool = False
    """Whether the compiled program could show that a doubted likelihood is normalised."""
    trusted: bool = False
    """Whether the status rests on --trust."""
    analysis: Analysis | None = None

    @property
    def needs_compile(self) -> bool:
        """Whether only a compiled program can settle the status."""
        return bool(self.hazards) or self.wants_stored or self.has_questions

    @property
    def status(self) -> Status:
        return status_of(self.findings)
