"""Results as plain frozen records. `results.json` holds exactly these fields."""

import math
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from stancompare.settings import Settings

FORMAT = 1

Status = Literal["ok", "relative", "undefined", "unverified", "unreliable"]


class Record(BaseModel):
    # Strict JSON has no NaN or infinity, so a number that does not exist is None.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Finding(Record):
    code: str
    """Its entry in docs/findings.md."""
    level: Literal["note", "corrected", "withheld"]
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


class Estimate(Record):
    log_evidence: float | None = None
    mcse: float | None = None
    seconds: float | None = None
    note: str | None = None
    """Why there is no number, or what to know about it."""


class Sampling(Record):
    ok: bool
    attempts: int
    chains: int
    warmup: int
    draws: int
    """For each chain."""
    adapt_delta: float
    max_rhat: float | None
    min_ess_bulk: float | None
    min_ess_tail: float | None
    divergences: int
    treedepth_hits: int
    seconds: float
    modes: int = 1


class Evidence(Record):
    status: Status
    log_evidence: float | None = None
    """Only where the status is `ok`."""
    mcse: float | None = None
    log_prior_mass: float | None = None
    """Of the prior as the program writes it, constants included."""
    relative_log_evidence: float | None = None
    """Where the status is `relative`: up to a constant that models with the same improper prior share."""
    improper: str | None = None
    """Equal for two `relative` models exactly when their improper priors match."""
    trusted: bool = False
    """Whether the status rests on the user's word."""
    estimates: dict[str, Estimate] = {}


class Loo(Record):
    status: Literal["ok", "approximate", "unavailable"]
    elpd: float | None = None
    se: float | None = None
    mcse: float | None = None
    p_loo: float | None = None
    observations: int | None = None
    max_pareto_k: float | None = None
    high_pareto_k: int = 0
    units: str | None = None
    """Equal for two models with one outcome exactly when they leave out the same observations together."""


class Outcome(Record):
    """What a likelihood is the probability of."""

    key: str
    """Of the rows, values and measure, whatever the variables are called."""
    names: tuple[str, ...]
    size: int
    description: str


class Summary(Record):
    mean: float | None
    sd: float | None
    lower: float | None
    upper: float | None
    """Of the central 95% interval."""


class Failure(Record):
    bad_input: bool
    message: str


class ModelResult(Record):
    evidence: Evidence
    findings: list[Finding]
    loo: Loo = Loo(status="unavailable")
    outcome: Outcome | None = None
    sampling: Sampling | None = None
    parameters: dict[str, Summary] = {}
    dimension: int | None = None
    program: str = ""
    prior: str | None = None
    """In words, for a built-in model."""
    failure: Failure | None = None
    draws_file: str | None = None
    """Beside `results.json`."""
    posterior: Any = Field(default=None, exclude=True, repr=False)
    """An xarray DataTree that ArviZ accepts, or None if the model was not sampled."""


class BayesFactor(Record):
    numerator: str
    denominator: str
    log_bf: float
    mcse: float
    """Of `log_bf`."""

    @property
    def value(self) -> float:
        """The factor itself, or infinity past the largest float."""
        return math.exp(self.log_bf) if self.log_bf < 709 else math.inf


class LooDifference(Record):
    model: str
    reference: str
    elpd_diff: float
    se: float
    approximate: bool
    """Whether a high Pareto k remains in either model."""


class Influence(Record):
    """An observation on which two models' predictions differ most."""

    label: str
    value: float | None
    elpd_diff: float
    """In favour of the model that LOO prefers."""


class Run(Record):
    """What it takes to repeat a comparison."""

    data: str
    checksum: str
    settings: Settings
    versions: dict[str, str]
    outcome: list[str] = []
    shared_improper: list[str] = []
    trust: list[str] = []
    """The user's word."""


class Comparison(Record):
    format: int = FORMAT
    verdict: list[str]
    models: dict[str, ModelResult]
    bayes_factors: list[BayesFactor]
    loo_differences: list[LooDifference]
    probabilities: dict[str, float] | None
    probability_errors: dict[str, float] | None
    influential: list[Influence]
    notes: list[str]
    run: Run


class Checked(Record):
    """The audit alone."""

    format: int = FORMAT
    models: dict[str, ModelResult]
    notes: list[str]
