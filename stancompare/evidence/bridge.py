"""Estimate a marginal likelihood from draws and a density of any origin."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from stancompare.arrays import Array
from stancompare.evidence.bounds import unbounded, without_bounds
from stancompare.evidence.hints import Hints
from stancompare.evidence.integral import Problem
from stancompare.evidence.routes import settle
from stancompare.evidence.survey import survey_draws
from stancompare.evidence.target import Forgiving, Functions, difference_hessian

FEWEST_DRAWS = 100


@dataclass(frozen=True)
class BridgeResult:
    log_evidence: float | None
    """None where it cannot be vouched for, and then `problems` says why."""
    mcse: float | None
    problems: tuple[Problem, ...]
    target_reached: bool
    modes: int
    proposal_draws: int


def bridge(
    draws: ArrayLike,
    log_density: Callable[[Array], Array],
    gradient: Callable[[Array], Array] | None = None,
    *,
    lower: ArrayLike = -np.inf,
    upper: ArrayLike = np.inf,
    seed: int | None = None,
    target_mcse: float = 0.01,
) -> BridgeResult:
    """Estimate the log of the integral of exp(`log_density`) between `lower` and `upper`, by bridge sampling.

    `draws` follow that density and are in sampling order: (chain, draw, k), or (draw, k) for one chain. Each bound is
    one number or k of them. The draws and the density are on the bounded scale, and need no Jacobian. `log_density`
    maps points (n, k) to (n,), keeps every constant, and gives -inf where there is no density. `gradient` maps (n, k)
    to (n, k); without it, each gradient costs 2k calls of the density. Proposal draws are added until the standard
    error is at most `target_mcse`, or 2^20 are spent.
    """
    chains = np.asarray(draws, dtype=float)
    if chains.ndim == 2:
        chains = chains[None]
    if chains.ndim != 3 or not chains.size:
        raise ValueError(f"draws must have the shape (chain, draw, k) or (draw, k), not {np.shape(draws)}")
    if chains.shape[1] < FEWEST_DRAWS:
        raise ValueError(f"each chain needs {FEWEST_DRAWS} draws or more, and the shape is {chains.shape}")
    if not np.isfinite(chains).all():
        raise ValueError("draws must be finite")
    if not target_mcse > 0:
        raise ValueError(f"target_mcse must be positive, not {target_mcse}")
    if np.any(constant := np.ptp(chains, axis=1).max(axis=0) == 0):
        raise ValueError(f"coordinate {constant.argmax()} of the draws never changes: leave it out")

    low, high = (np.broadcast_to(np.asarray(end, float), chains.shape[2]) for end in (lower, upper))
    if np.any(outside := ~((low < chains) & (chains < high)).all(axis=(0, 1))):
        raise ValueError(f"coordinate {outside.argmax()} of the draws is not always strictly between its bounds")
    chains = unbounded(chains, low, high)
    spread = chains.std(axis=1).mean(axis=0)
    target = without_bounds(Functions(log_density, gradient, 1e-3 * spread), low, high)
    # The search for modes forgives errors, so let a faulty function fail here.
    target.value_and_gradient(chains[0, :3])
    rng = np.random.default_rng(seed)
    hints = Hints(hessian=partial(difference_hessian, Forgiving(target), 1e-2 * spread))
    # BLAS sums in an order that depends on its threads, and the same seed must give the same numbers.
    with threadpool_limits(1, user_api="blas"):
        survey = survey_draws(chains, target, hints, rng)
        # The density may be the one at fault, as when a bound is left out, so it cannot overrule the draws.
        settled = settle(survey, hints, rng, target_mcse, may_correct=False)
    problems = tuple(settled.problems or settled.corrected)
    return BridgeResult(
        log_evidence=None if problems else settled.log_value,
        mcse=None if problems else settled.mcse,
        problems=problems,
        target_reached=not problems and settled.mcse <= target_mcse,
        modes=max(1, len(survey.modes.maxima)),
        proposal_draws=settled.bridged.points,
    )
