"""Restart chains that are trapped where the density is rounding noise, as a negative binomial's is at a shape of 1e15.

Warm-up's first long steps can land there, on a height that only rounding made. Such a chain has found no mode, and
is run again. One that walks in after warm-up may show real mass, so it stays and fails the checks.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.target import Target
from stancompare.stan.nuts import Chains, Plan

MOST_RESTARTS = 6


def in_rounding_noise(points: Array, target: Target) -> Array:
    """Say for each point (n, k) whether the density jumps between nearly neighbouring doubles: (n,)."""
    steps = 64 * np.spacing(points) * np.arange(8)[:, None, None]
    values = target.log_density(np.concatenate(points + steps)).reshape(len(steps), -1)
    with np.errstate(invalid="ignore"):
        return np.isfinite(values).all(axis=0) & (np.abs(np.diff(values, 3, axis=0)).max(axis=0) > 1)


def sample_untrapped(run: Callable[[Plan], Chains], plan: Plan, target: Target) -> Chains:
    chains = run(plan)
    for _ in range(MOST_RESTARTS):
        trapped = in_rounding_noise(chains.draws[:, 0], target)
        if not trapped.any():
            break
        starts = plan.starts
        if starts is not None:
            starts = None if in_rounding_noise(starts, target).any() else starts[trapped]
        again = run(replace(plan, chains=int(trapped.sum()), starts=starts, adapt_delta=max(plan.adapt_delta, 0.95)))
        chains.draws[trapped] = again.draws
        for name, values in chains.stats.items():
            values[trapped] = again.stats[name]
    return chains
