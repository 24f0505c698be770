"""Draw from one program's posterior and integrate its density. This runs in a worker process.

An attempt samples, looks for modes, runs further chains in those that need them, and integrates. One that fails
its checks or misses the target error is followed by a safer or longer one, up to MOST_ATTEMPTS.
"""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special
from threadpoolctl import threadpool_limits

from stancompare.arrays import Array
from stancompare.evidence.integral import BridgeIntegral, Problem, coverage_problems, integrate
from stancompare.evidence.laplace import Mode
from stancompare.evidence.modes import squared_distance
from stancompare.evidence.survey import MINOR, Survey, survey_draws
from stancompare.findings import Code, Finding, finding, status_of
from stancompare.fitting.retry import at_mode, next_plan
from stancompare.fitting.stuck_chains import in_rounding_noise, sample_untrapped
from stancompare.options import Settings
from stancompare.records import Estimate, Sampling
from stancompare.stan.build import Build
from stancompare.stan.density import Density
from stancompare.stan.nuts import Chains, Plan, SamplingFailed, sample
from stancompare.wording import listed

MOST_ATTEMPTS = 4
MOST_MODES = 8
"""How many modes get chains of their own in one attempt."""
HOPELESS = 0.005
"""A share of divergences at adapt_delta 0.99 that no smaller step will remove."""
WIDE_GAP = 0.5

ADVICE = {
    Code.DIVERGENCES: "If a scale parameter sets the spread of others, write them in the non-centred form "
    "(`theta = mu + tau * z` with `z ~ std_normal()`). Declare every constraint as a bound.",
    Code.NOT_CONVERGED: "Look for parameters that the data cannot tell apart, and identify them by a constraint or a "
    "tighter prior. If the chains are only slow, raise --warmup and --draws.",
    Code.ROUNDING_NOISE: "Keep the parameter that runs away from such values, by a bound or a prior with a lighter "
    "tail. This is most often a negative binomial's shape.",
    Code.FEW_DRAWS: "Raise --draws, or reparameterise so that the chains move faster.",
    Code.UNCOVERED_MODE: "Remove the symmetry with a constraint (an `ordered` vector, a sign), or use priors that rule "
    "out the modes that you do not mean.",
    Code.UNEXPLORED_TAIL: "This is typical of a funnel: write random effects in the non-centred form.",
    Code.POOR_OVERLAP: "Raise --draws, or reparameterise towards a more normal posterior, or integrate latent "
    "parameters out.",
    Code.HEAVY_TAILS: "Raise --draws, or use priors with lighter tails.",
    Code.DRAWS_MISMATCH: "The draws must come from this program and these data. If they do, the sampler is biased: "
    "raise --adapt-delta or reparameterise.",
}


@dataclass(frozen=True)
class Fit:
    draws: Array
    """(chain, draw, k), unconstrained: a fair sample of the whole posterior."""
    stats: dict[str, Array]
    """(chain, draw), under ArviZ's names."""
    sampling: Sampling | None
    """None for a program with no parameters. Its `ok` says whether the draws can be used."""
    bridge: Estimate
    """The log integral of the density, from which the prior's mass has still to be taken."""
    laplace: Estimate
    findings: list[Finding]
    modes: Sequence[Mode] = ()
    """Every mode that was found, but for the negligible ones, which are `slight_modes`."""
    slight_modes: Sequence[Mode] = ()

    @property
    def reliable(self) -> bool:
        """Say whether the sampler and the estimator passed their checks."""
        return status_of(self.findings) == "ok"


@dataclass(frozen=True)
class _Attempt:
    plan: Plan
    chains: Chains
    survey: Survey
    integral: BridgeIntegral | None = None
    integral_seconds: float = 0.0
    rejected: int = 0
    """How many of the integral's points Stan rejected."""

    @property
    def divergences(self) -> int:
        return sum(int(self.chains.stats["diverging"].ravel()[region.rows].sum()) for region in self.survey.major)

    @cached_property
    def trapped(self) -> Array:
        """Say whether each chain is in rounding noise at its first draw and at its last: (2, chain)."""
        return np.array([in_rounding_noise(self.chains.draws[:, at], self.survey.target) for at in (0, -1)])

    @property
    def sampler_problems(self) -> list[Problem]:
        if self.trapped.any():
            return [Problem(Code.ROUNDING_NOISE, "A chain is trapped where Stan's density is only rounding error.")]
        problems = coverage_problems(self.survey)
        if self.divergences:
            at = f" at adapt_delta {self.plan.adapt_delta}" if self.plan.warmup else ""
            message = f"{self.divergences} transitions diverged{at}, so the draws may miss part of the posterior."
            problems.insert(0, Problem(Code.DIVERGENCES, message))
        return problems

    @property
    def hopeless(self) -> bool:
        """Say whether another attempt would only cost time."""
        diverging = self.plan.adapt_delta >= 0.99 and self.divergences > HOPELESS * len(self.survey.points)
        crowded = sum(share > MINOR for _, share in self.survey.missed) > MOST_MODES
        return diverging or crowded or self.trapped[0].any() or not self.survey.modes.complete

    @property
    def problems(self) -> list[Problem]:
        return list(dict.fromkeys(self.sampler_problems + (self.integral.problems if self.integral else [])))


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
    """Sample and integrate. Raise SamplingFailed if Stan cannot sample at all."""
    if not density.dimension:
        return _without_parameters(density, settings)
    began = time.perf_counter()
    rng = np.random.default_rng(settings.seed)
    chain_ids = itertools.count(1, settings.chains)
    known: list[Mode] = []

    def run(plan: Plan) -> Chains:
        plan = replace(plan, first_chain=next(chain_ids))
        show = progress if plan.first_chain == 1 else lambda text: progress(f"re{text}")
        return sample(build, data_json, density, plan, unit_vectors=unit_vectors, progress=show)

    def with_integral(attempt: _Attempt) -> _Attempt:
        # Even without the marginal likelihood, separate modes need their weights.
        if attempt.integral or not (want_evidence or len(attempt.survey.regions) > 1):
            return attempt
        progress("estimating the marginal likelihood")
        start, rejected_before = time.perf_counter(), density.rejected
        integral = integrate(attempt.survey, rng, settings.target_mcse)
        seconds, rejected = time.perf_counter() - start, density.rejected - rejected_before
        return replace(attempt, integral=integral, integral_seconds=seconds, rejected=rejected)

    plan = Plan(settings.chains, settings.warmup, settings.draws, settings.adapt_delta, settings.max_treedepth)
    attempts: list[_Attempt] = []
    # BLAS sums in an order that depends on its threads, and the same seed must give the same numbers.
    with threadpool_limits(1, user_api="blas"):
        while True:
            try:
                attempt = _cover(plan, run, density, unit_vectors, known, rng)
            except SamplingFailed:
                if not attempts:
                    raise
                break
            attempts.append(attempt := attempt if attempt.sampler_problems else with_integral(attempt))
            precise = not want_evidence or (attempt.integral and attempt.integral.mcse <= settings.target_mcse)
            if (precise and not attempt.problems) or attempt.hopeless or len(attempts) == MOST_ATTEMPTS:
                break
            plan, modes = next_plan(plan, attempt.chains, attempt.survey, density)
            known += modes
        final = with_integral(attempts[-1])
    sampling_seconds = time.perf_counter() - began - final.integral_seconds
    return _report(final, len(attempts), settings, want_evidence, sampling_seconds, rng)


def fit_existing(
    chains: Chains, density: Density, settings: Settings, *, unit_vectors: Sequence[slice], want_evidence: bool
) -> Fit:
    """Integrate from draws that may not be added to. Their unknown warm-up and adapt_delta are reported as 0."""
    rng, shape = np.random.default_rng(settings.seed), chains.draws.shape[:2]
    default_stats = {"diverging": np.zeros(shape, bool), "tree_depth": np.zeros(shape, int)}
    chains = Chains(chains.draws, default_stats | chains.stats)
    start = time.perf_counter()
    with threadpool_limits(1, user_api="blas"):
        survey = survey_draws(chains.draws, density, density.hessian, rng, program=density, unit_vectors=unit_vectors)
        integral = integrate(survey, rng, settings.target_mcse) if want_evidence or len(survey.regions) > 1 else None
    plan = Plan(shape[0], 0, shape[1], 0.0, settings.max_treedepth)
    attempt = _Attempt(plan, chains, survey, integral, time.perf_counter() - start)
    return _report(attempt, 1, settings, want_evidence, 0.0, rng)


def _cover(
    plan: Plan,
    run: Callable[[Plan], Chains],
    density: Density,
    unit_vectors: Sequence[slice],
    known: list[Mode],
    rng: np.random.Generator,
) -> _Attempt:
    """Sample, and then run chains from each mode that has too few draws. Add the modes to `known`."""
    chains = sample_untrapped(run, plan, density)
    tried: list[Mode] = []
    while True:
        survey = survey_draws(
            chains.draws, density, density.hessian, rng, program=density, known=known, unit_vectors=unit_vectors
        )
        known[:] = survey.modes.maxima
        undersampled = [mode for mode, share in survey.missed if share > MINOR]
        undersampled += [region.mode for region in survey.major if region.mode and not region.checks.ok]
        undersampled = [mode for mode in undersampled if all(squared_distance(old, mode.point) > 0.1 for old in tried)]
        if not undersampled or len(tried) + len(undersampled) > MOST_MODES or not survey.modes.complete:
            return _Attempt(plan, chains, survey)
        tried += undersampled
        parts = [chains, *(sample_untrapped(run, at_mode(plan, mode), density) for mode in undersampled)]
        stats = {name: np.concatenate([part.stats[name] for part in parts]) for name in chains.stats}
        chains = Chains(np.concatenate([part.draws for part in parts]), stats)


def _without_parameters(density: Density, settings: Settings) -> Fit:
    value = float(density.log_density(np.empty((1, 0)))[0])
    if not np.isfinite(value):
        reason = density.complaint(np.empty(0)) or f"its log density is {value}"
        raise SamplingFailed(f"The program has no parameters and gives these data no probability: {reason}")
    exact = Estimate(log_evidence=value, mcse=0, note="The value is exact, because the program has no parameters.")
    return Fit(np.empty((settings.chains, settings.draws, 0)), {}, None, exact, exact, [])


def _report(
    attempt: _Attempt, attempts: int, settings: Settings, want_evidence: bool, seconds: float, rng: np.random.Generator
) -> Fit:
    plan, survey = attempt.plan, attempt.survey
    rows = survey.regions[0].rows[: plan.chains]
    if len(survey.regions) > 1 and attempt.integral:
        rows = survey.fair_rows(attempt.integral.shares, (plan.chains, plan.draws), rng)
    points = survey.points[rows.ravel()]
    if survey.labels:
        points = survey.labels.shuffle(points, rng)
    stats = {name: values.ravel()[rows] for name, values in attempt.chains.stats.items()}

    checks = [region.checks for region in survey.major]
    sampling = Sampling(
        ok=not attempt.sampler_problems,
        attempts=attempts,
        chains=plan.chains,
        warmup=plan.warmup,
        draws=plan.draws,
        adapt_delta=plan.adapt_delta,
        max_rhat=_finite(np.max([check.rhat for check in checks])),
        min_ess_bulk=_finite(np.min([check.ess_bulk for check in checks])),
        min_ess_tail=_finite(np.min([check.ess_tail for check in checks])),
        divergences=attempt.divergences,
        treedepth_hits=int(np.sum(stats["tree_depth"] >= plan.max_treedepth)),
        seconds=seconds,
        modes=max(1, len(survey.modes.maxima)),
    )
    bridge = laplace = Estimate(note="The marginal likelihood was not computed.")
    if want_evidence:
        bridge = _bridge_estimate(attempt, settings.target_mcse)
        laplace = _laplace_estimate(survey, bridge)
    findings = _findings(attempt, attempts, bridge, settings.target_mcse)
    draws = points.reshape(*rows.shape, -1)
    return Fit(draws, stats, sampling, bridge, laplace, findings, survey.modes.maxima, survey.modes.slight)


def _bridge_estimate(attempt: _Attempt, target_mcse: float) -> Estimate:
    integral = attempt.integral
    if integral is None or not np.isfinite(integral.log_value + integral.mcse):
        return Estimate(seconds=attempt.integral_seconds, note="No proposal distribution could be fitted to the draws.")
    work = f"{attempt.chains.draws[..., 0].size:,} posterior and {integral.points:,} proposal draws"
    if attempt.problems:
        note = "The fit failed its checks, so neither this number nor its error can be trusted."
    elif integral.mcse <= target_mcse:
        note = f"The target error of {target_mcse:g} was reached with {work}."
    else:
        note = f"Bridge sampling stopped at its limit of {work}, short of the target error of {target_mcse:g}."
    if attempt.rejected:
        note += f" Stan rejected {attempt.rejected:,} points, which count as having no density."
    return Estimate(log_evidence=integral.log_value, mcse=integral.mcse, seconds=attempt.integral_seconds, note=note)


def _laplace_estimate(survey: Survey, bridge: Estimate) -> Estimate:
    if not survey.modes.maxima:
        return Estimate(note="No smooth, isolated maximum was found, as is usual with a funnel, a ridge or a kink.")
    value = float(special.logsumexp(survey.modes.log_masses)) + (survey.labels.log_copies if survey.labels else 0)
    notes = ["It is summed over the modes."] if survey.labels or len(survey.modes.maxima) > 1 else []
    if bridge.log_evidence is not None and abs(gap := value - bridge.log_evidence) > WIDE_GAP:
        notes.append(
            f"It is {abs(gap):.1f} {'above' if gap > 0 else 'below'} bridge sampling, because the posterior is far "
            "from normal on the unconstrained scale. Bridge sampling does not assume that it is normal."
        )
    return Estimate(log_evidence=value, note=" ".join(notes) or None)


def _findings(attempt: _Attempt, attempts: int, bridge: Estimate, target_mcse: float) -> list[Finding]:
    plan, survey = attempt.plan, attempt.survey
    notes = {}
    if attempts > 1:
        notes[Code.REFITTED] = (
            f"Sampling took {attempts} attempts. The last had {plan.draws:,} draws a chain and adapt_delta "
            f"{plan.adapt_delta}{'' if plan.covariance is None else ', and a metric from the Hessian at the mode'}."
        )
    if labels := survey.labels:
        notes[Code.EXCHANGEABLE_LABELS] = (
            f"The {labels.count} labels of {listed(labels.variables)} are exchangeable. "
            "Every order of them is counted and drawn, so summaries do not tell the components apart."
        )
    if not attempt.problems:
        if len(survey.regions) > 1 and attempt.integral:
            shares = ", ".join(f"{100 * share:.3g}%" for share in sorted(attempt.integral.shares, reverse=True))
            notes[Code.SEVERAL_MODES] = f"The posterior has separate modes with {shares} of its mass. Each was sampled."
        if bridge.mcse is not None and bridge.mcse > target_mcse:
            notes[Code.TARGET_MISSED] = f"{bridge.note} The stated error holds. Raise --draws to lower it."
    withheld = [finding(problem.code, f"{problem.message} {ADVICE[problem.code]}") for problem in attempt.problems]
    return withheld + [finding(code, message, level="note") for code, message in notes.items()]


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
