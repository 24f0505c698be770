"""The terms of a cross-validation score, however they were computed."""

from dataclasses import dataclass

from stancompare.arrays import Array

REWEIGHTED, INTEGRATED, REFITTED = "psis", "integrated", "refit"


@dataclass(frozen=True)
class Terms:
    """Each array has one value for each unit."""

    elpd: Array
    mcse: Array
    pareto_k: Array
    """This is of the weights before any refit."""
    method: Array
    failed: Array
    """This marks the terms that failed their checks."""
    total_mcse: float
    p_loo: float | None = None
