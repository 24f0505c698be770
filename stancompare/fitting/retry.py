"""Choose the sampler's settings for another attempt by what went wrong in the last."""

from dataclasses import replace

import numpy as np

from stancompare.evidence.laplace import Mode, find_mode
from stancompare.evidence.modes import NEGLIGIBLE, log_mass
from stancompare.evidence.survey import Survey
from stancompare.evidence.target import Forgiving
from stancompare.stan.density import Density
from stancompare.stan.nuts import Chains, Plan

ADAPT_DELTAS = (0.95, 0.99, 0.999)
STAN_METRIC_FLOOR = 1e-5
"""Stan's warm-up adds this much to every variance in its metric."""


def next_plan(plan: Plan, chains: Chains, survey: Survey, density: Density) -> tuple[Plan, list[Mode]]:
    """Return the next plan, and any modes that were found while making it."""
    # Fresh starts could all fall into one mode, and so hide a disagreement that has already been seen.
    last = chains.draws[: plan.chains, -1]
    plan = replace(plan, starts=last)
    saturated = np.mean(chains.stats["tree_depth"] >= plan.max_treedepth) > 0.05
    unmixed = not all(np.all(region.checks.rhat < 1.1) for region in survey.major)

    modes: list[Mode] = []
    if unmixed or saturated:
        target = Forgiving(density)
        summits = [find_mode(target.value_and_gradient, density.hessian, point, max_steps=200) for point in last]
        modes = [mode for mode in summits if mode]
    if modes:
        best = max([*modes, *survey.modes.maxima], key=log_mass)
        starts = [
            point if mode is None else (mode if log_mass(mode) > log_mass(best) + np.log(NEGLIGIBLE) else best).point
            for point, mode in zip(last, summits, strict=True)
        ]
        if plan.covariance is None:
            return replace(at_mode(plan, best), starts=np.array(starts)), modes
        plan = replace(plan, starts=np.array(starts))

    diverged = chains.stats["diverging"].any()
    if diverged:
        plan = replace(plan, adapt_delta=next((d for d in ADAPT_DELTAS if d > plan.adapt_delta), plan.adapt_delta))
    if saturated:
        plan = replace(plan, max_treedepth=plan.max_treedepth + 1)
    if not (diverged and survey.converged):
        plan = replace(plan, draws=2 * plan.draws)
    return plan, modes


def at_mode(plan: Plan, mode: Mode) -> Plan:
    """Start every chain at the mode, with the metric that its Hessian gives."""
    axes = mode.axes()
    covariance = axes.T @ axes
    keep = bool(np.diag(mode.precision).max() > 100 / STAN_METRIC_FLOOR)
    # Warm-up is too short to learn a large dense metric.
    dense = keep or len(axes) <= 30
    return replace(
        plan,
        starts=np.tile(mode.point, (plan.chains, 1)),
        covariance=(covariance + covariance.T) / 2 if dense else np.diag(covariance).copy(),
        keep_metric=keep,
    )
