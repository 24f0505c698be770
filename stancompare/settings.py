"""The numbers that steer a run."""

from pydantic import BaseModel, ConfigDict, Field


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    seed: int = Field(ge=0, lt=2**31)
    chains: int = Field(default=4, ge=2, le=64)
    warmup: int = Field(default=1000, ge=100)
    draws: int = Field(default=1000, ge=100)
    adapt_delta: float = Field(default=0.8, gt=0, lt=1)
    max_treedepth: int = Field(default=10, ge=1, le=20)
    target_mcse: float = Field(default=0.01, gt=0, allow_inf_nan=False)
