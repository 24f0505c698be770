"""Choose the sampler's settings: at first from the shape that was found, and then from what went wrong."""

from dataclasses import replace

import numpy as np

from stancompare.evidence.importance import Weighed
from stancompare.evidence.laplace import Mode, find_mode
from stancompare.evidence.modes import NEGLIGIBLE, log_mass
from stancompare.evidence.routes import Settled
from stancompare.evidence.survey import MINOR, Survey
from stancompare.evidence.target import Forgiving, in_rounding_noise
from stancompare.options import Settings
from stancompare.stan.density import Density
from stancompare.stan.nuts import Chains
from stancompare.stan.plan import STEP_SIZE_WARMUP, Plan

MOST_MODES = 8
"""How many modes can get chains of their own."""
SAFE_ADAPT_DELTA = 0.99
HOPELESS = 0.1
"""A share of divergences that no smaller step will remove."""
STAN_METRIC_FLOOR = 1e-5
"""Stan's warm-up adds this much to every variance in its metric."""
SHORT_WARMUP = 400


def first_plan(settings: Settings, tried: Weighed, rng: np.random.Generator) -> Plan:
    """Start from what importance sampling has learnt, though it failed its checks."""
    plan = Plan(settings.chains, settings.warmup, settings.draws, settings.adapt_delta, settings.max_treedepth)
    if tried.effective < 10 * plan.chains:
        return plan
    if not tried.hubs and len(tried.modes.maxima) == 1:
        plan = started_at(replace(plan, warmup=min(plan.warmup, SHORT_WARMUP)), tried.modes.maxima[0])
    return replace(plan, starts=tried.draws(plan.chains, 1, rng)[:, 0])


def lacking_modes(survey: Survey) -> list[Mode]:
    """Return the modes that need chains of their own, unless they are too many."""
    lacking = [mode for mode, share in survey.missed if share > MINOR]
    lacking += [region.mode for region in survey.major if region.mode and not region.checks.ok]
    lacking = list({id(mode): mode for mode in lacking}.values())
    return lacking if len(lacking) <= MOST_MODES and survey.modes.complete else []


def second_plan(plan: Plan, chains: Chains, settled: Settled, density: Density) -> Plan | None:
    """Return None if another attempt would only cost time."""
    survey, diverged = settled.survey, chains.stats["diverging"].mean()
    saturated = np.mean(chains.stats["tree_depth"] >= plan.max_treedepth) > 0.05
    unmixed = not all(np.all(region.checks.rhat < 1.1) for region in survey.major)
    # Fresh starts could all fall into one mode, and so hide a disagreement that has already been seen.
    last = chains.draws[:, -1]
    last = last[~in_rounding_noise(last, density)]
    crowded = not survey.modes.complete or sum(share > MINOR for _, share in survey.missed) > MOST_MODES
    if crowded or not len(last):
        return None
    plan = replace(plan, starts=(last := np.resize(last, (plan.chains, last.shape[1]))))
    if diverged:
        plan = replace(plan, adapt_delta=max(plan.adapt_delta, SAFE_ADAPT_DELTA))
    if (unmixed or saturated) and plan.covariance is None:
        target = Forgiving(density)
        summits = [find_mode(target.value_and_gradient, density.hessian, point, max_steps=200) for point in last]
        if modes := [mode for mode in summits if mode]:
            best = max([*modes, *survey.modes.maxima], key=log_mass)
            starts = [
                point
                if mode is None
                else (mode if log_mass(mode) > log_mass(best) + np.log(NEGLIGIBLE) else best).point
                for point, mode in zip(last, summits, strict=True)
            ]
            return replace(started_at(plan, best), starts=np.array(starts))
    if diverged > HOPELESS or (unmixed and saturated):
        return None
    return plan if diverged and survey.converged else replace(plan, draws=(2 if saturated else 4) * plan.draws)


def continuing(safer: Plan, first: Plan, chains: Chains) -> Plan:
    """Cut a second attempt down to about the work of the first, whose draws give the metric in place of a warm-up."""
    # Shorter steps take about twice the gradients, and so leave no room for more draws.
    draws = min(safer.draws, first.draws * (1 if safer.adapt_delta > first.adapt_delta else 2))
    if safer.covariance is not first.covariance or first.metric == "dense_e":
        return replace(safer, draws=draws)
    variances, warmup = chains.draws.var(axis=1).mean(axis=0), min(first.warmup, STEP_SIZE_WARMUP)
    return replace(safer, draws=draws, warmup=warmup, covariance=variances, keep_metric=True)


def started_at(plan: Plan, mode: Mode) -> Plan:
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
        warmup=min(plan.warmup, STEP_SIZE_WARMUP) if keep else plan.warmup,
    )
