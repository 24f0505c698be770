"""What is known about one model, as plain frozen records. `results.json` holds exactly these fields."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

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
