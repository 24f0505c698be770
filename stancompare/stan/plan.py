"""The settings of one run of NUTS."""

from dataclasses import dataclass

from stancompare.arrays import Array

STEP_SIZE_WARMUP = 149
"""A warm-up of this length adapts only the step size, which is stanli's one way to keep a metric."""


@dataclass(frozen=True)
class Plan:
    chains: int
    warmup: int
    draws: int
    adapt_delta: float
    max_treedepth: int
    first_chain: int = 1
    """Chain ids pick the random streams. The seed cannot, since transformed data depends on it."""
    starts: Array | None = None
    """(chain, k), unconstrained. Without them Stan picks its own."""
    covariance: Array | None = None
    """(k,) or (k, k): the inverse metric to begin with."""
    keep_metric: bool = False
    """This needs a warm-up of at most `STEP_SIZE_WARMUP`."""

    @property
    def metric(self) -> str:
        return "dense_e" if self.covariance is not None and self.covariance.ndim == 2 else "diag_e"

    @property
    def refresh(self) -> int:
        """Return the iterations between two reports of progress, each 5% of the run."""
        return max(1, (self.warmup + self.draws) // 20)
