"""The numbers that steer a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    seed: int = Field(default=1, ge=0, lt=2**31)
    chains: int = Field(default=4, ge=2, le=64)
    warmup: int = Field(default=1000, ge=100)
    draws: int = Field(default=1000, ge=100)
    adapt_delta: float = Field(default=0.8, gt=0, lt=1)
    max_treedepth: int = Field(default=10, ge=1, le=20)
    target_mcse: float = Field(default=0.01, gt=0, allow_inf_nan=False)
    effort: Literal["quick", "standard", "thorough"] = "standard"

    @property
    def budget(self) -> "Budget":
        return BUDGETS[self.effort]


@dataclass(frozen=True)
class Budget:
    """The most that is spent on each model beyond its evidence and plain LOO. In work, never in seconds."""

    evaluations: int
    """Of one observation's density, for each of the analyses that evaluate the model many times."""
    loo_matches: int
    loo_refits: int
    prior_refits: int
    """Of a user's program, each of which may need a compile."""
    profiles: int
    """Parameters whose likelihood is profiled."""


BUDGETS = {
    "quick": Budget(0, 0, 0, 0, 0),
    "standard": Budget(4 * 10**8, 20, 3, 0, 12),
    "thorough": Budget(10**11, 200, 50, 100, 100),
}


ModelPrior = str | Mapping[str, float]
