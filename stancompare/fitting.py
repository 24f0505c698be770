"""One program's posterior draws and the integral of its density."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.convergence import convergence
from stancompare.evidence.laplace import find_mode, log_volume
from stancompare.evidence.meng_wong import Bridge
from stancompare.records import Estimate, Finding, Sampling
from stancompare.settings import Settings
from stancompare.stan.build import Build
from stancompare.stan.density import Density
from stancompare.stan.sampling import Plan, sample


@dataclass(frozen=True)
class Fit:
    draws: Array
    stats: dict[str, Array]
    sampling: Sampling | None
    bridge: Estimate
    laplace: Estimate
    reliable: bool
    findings: list[Finding]


def fit(
    build: Build,
    data_json: str,
    density: Density,
    settings: Settings,
    *,
    unit_vectors: Sequence[slice] = (),
    want_evidence: bool = True,
    progress: Callable[[str], None] = lambda _: None,
) -> Fit:
    if not density.dimension:
        exact = Estimate(log_evidence=density.log_density(np.empty((1, 0)))[0], mcse=0)
        return Fit(np.empty((settings.chains, settings.draws, 0)), {}, None, exact, exact, True, [])
    began = time.perf_counter()
    for attempt, delta in enumerate([settings.adapt_delta, 0.95, 0.99]):
        plan = Plan(
            settings.chains, settings.warmup, settings.draws << attempt, delta, settings.max_treedepth, 1 + 64 * attempt
        )
        chains = sample(build, data_json, density, plan, unit_vectors=unit_vectors, progress=progress)
        checks = convergence(chains.draws)
        if ok := checks.ok and not chains.stats["diverging"].any():
            break
    sampling = Sampling(
        ok=ok,
        attempts=attempt + 1,
        chains=plan.chains,
        warmup=plan.warmup,
        draws=plan.draws,
        adapt_delta=delta,
        max_rhat=checks.rhat.max(),
        min_ess_bulk=checks.ess_bulk.min(),
        min_ess_tail=checks.ess_tail.min(),
        divergences=chains.stats["diverging"].sum(),
        treedepth_hits=(chains.stats["tree_depth"] >= plan.max_treedepth).sum(),
        seconds=time.perf_counter() - began,
    )
    findings = [] if ok else [Finding(code="not-converged", level="withheld", message="The chains did not converge.")]
    bridge = laplace = Estimate()
    if want_evidence:
        solution = Bridge(chains.draws, density, np.random.default_rng(settings.seed)).solve()
        bridge = Estimate(log_evidence=solution.log_integral, mcse=solution.mcse)
        if mode := find_mode(density.value_and_gradient, density.hessian, chains.draws.mean(axis=(0, 1))):
            laplace = Estimate(log_evidence=mode.value + log_volume(mode))
    return Fit(chains.draws, chains.stats, sampling, bridge, laplace, ok, findings)
