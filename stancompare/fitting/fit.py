"""Draw from one program's posterior and integrate its density, by the cheapest sound route. This runs in a worker.

Importance sampling from a fitted proposal comes first. Where its checks fail, or the user asks for it, NUTS runs, and
the two routes are settled against each other. If that fails too, NUTS gets one more attempt. No step may take much more
work than the chains do.
"""

import itertools
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stancompare.evidence.hints import Hints
from stancompare.evidence.importance import Weighed, weigh
from stancompare.evidence.laplace import Mode
from stancompare.evidence.modes import Modes, first_mode
from stancompare.evidence.routes import Settled, settle
from stancompare.evidence.survey import survey_draws
from stancompare.evidence.work import OF_CHAINS, SMALL, work_of
from stancompare.fitting.cost import allowance, gradients_of
from stancompare.fitting.plans import continuing, first_plan, lacking_modes, second_plan, started_at
from stancompare.fitting.record import (
    LARGEST_FOR_LAPLACE,
    Attempt,
    Fit,
    divergences,
    from_chains,
    from_weights,
    without_parameters,
)
from stancompare.options import Settings
from stancompare.request import MOST_PARAMETERS
from stancompare.stan.density import Density
from stancompare.stan.errors import SamplingFailed
from stancompare.stan.nuts import Chains, sample
from stancompare.stan.plan import Plan


def fit(density: Density, hints: Hints, settings: Settings) -> Fit:
    """Raise SamplingFailed if Stan cannot sample at all."""
    if not density.dimension:
        return without_parameters(density, settings)
    began, rng, chain_ids = (
        time.perf_counter(),
        np.random.default_rng(settings.seed),
        itertools.count(1, settings.chains),
    )

    def run(plan: Plan) -> Chains:
        plan = replace(plan, first_chain=next(chain_ids))
        show = hints.progress if plan.first_chain == 1 else lambda text: hints.progress(f"re{text}")
        return sample(density, plan, unit_vectors=hints.unit_vectors, progress=show)

    limit = allowance(OF_CHAINS, hints.cost, settings)
    direct = weigh(density, hints, rng, settings.target_mcse, limit=limit) if settings.sampler == "auto" else Weighed()
    # Chains are run for a smaller error alone only where they are quick.
    is_dear = work_of(OF_CHAINS, hints.cost) > SMALL
    if direct.sound and (direct.mcse <= 2 * settings.target_mcse or direct.hubs or is_dear):
        return from_weights(_with_joint_mode(direct, density, hints), settings, began, rng)
    if density.dimension > MOST_PARAMETERS:
        reasons = " ".join(problem.message for problem in direct.problems)
        raise SamplingFailed(f"{reasons} Bridge sampling over chains takes at most {MOST_PARAMETERS:,} parameters.")
    plan = first_plan(settings, direct, rng)
    attempt = _attempt(plan, run(plan), density, hints, settings, rng, direct, tuple(direct.modes.maxima))
    if attempt.settled.problems:
        attempt = _again(attempt, run, density, hints, settings, rng)
    return from_chains(attempt, hints, settings, began, rng)


def fit_existing(chains: Chains, density: Density, hints: Hints, settings: Settings) -> Fit:
    """Integrate from draws that may not be added to. Their unknown warm-up and adapt_delta are reported as 0."""
    began, rng, shape = time.perf_counter(), np.random.default_rng(settings.seed), chains.draws.shape[:2]
    default_stats = {"diverging": np.zeros(shape, bool), "tree_depth": np.zeros(shape, int)}
    chains = Chains(chains.draws, default_stats | chains.stats)
    plan = Plan(shape[0], 0, shape[1], 0.0, settings.max_treedepth)
    attempt = replace(_attempt(plan, chains, density, hints, settings, rng), is_existing=True)
    return from_chains(attempt, hints, settings, began, rng)


def _attempt(
    plan: Plan,
    chains: Chains,
    density: Density,
    hints: Hints,
    settings: Settings,
    rng: np.random.Generator,
    tried: Weighed | None = None,
    known: tuple[Mode, ...] = (),
) -> Attempt:
    hints.progress("looking for modes")
    survey = survey_draws(chains.draws, density, hints, rng, known)
    diverged = divergences(chains, survey) / len(survey.points)
    limit = allowance(gradients_of(plan, chains), hints.cost, settings)
    settled = settle(survey, hints, rng, settings.target_mcse, diverged, tried, of_chains=limit)
    return Attempt(plan, chains, settled)


def _again(
    first: Attempt,
    run: Callable[[Plan], Chains],
    density: Density,
    hints: Hints,
    settings: Settings,
    rng: np.random.Generator,
) -> Attempt:
    """Add chains in the modes that lack them, or else sample once more with safer settings, if either could help."""
    settled: Settled = first.settled
    try:
        if lacking := lacking_modes(settled.survey):
            plan, parts = first.plan, [first.chains, *(run(started_at(first.plan, mode)) for mode in lacking)]
            stats = {name: np.concatenate([part.stats[name] for part in parts]) for name in first.chains.stats}
            chains = Chains(np.concatenate([part.draws for part in parts]), stats)
        elif safer := second_plan(first.plan, first.chains, settled, density):
            gradients = gradients_of(first.plan, first.chains)
            is_dear = settings.effort != "thorough" and work_of(4 * gradients, hints.cost) > SMALL
            plan = continuing(safer, first.plan, first.chains) if is_dear else safer
            chains = run(plan)
        else:
            return first
    except SamplingFailed:
        return first
    # A scan does not depend on the chains, so it would only come out the same.
    scanned = settled.weighed if settled.weighed and settled.weighed.hubs else None
    second = _attempt(plan, chains, density, hints, settings, rng, scanned, tuple(settled.survey.modes.maxima))
    return replace(second, number=2)


def _with_joint_mode(weighed: Weighed, density: Density, hints: Hints) -> Weighed:
    """Add the mode for Laplace's approximation, which a scan of scales alone has had no need of."""
    if weighed.modes.maxima or hints.rough or density.dimension > LARGEST_FOR_LAPLACE:
        return weighed
    centre = np.average(weighed.points, axis=0, weights=weighed.weights)
    with np.errstate(all="ignore"):
        mode = first_mode(density, centre[None], np.ones(len(centre)), hints)
    return replace(weighed, modes=Modes([mode])) if mode else weighed
