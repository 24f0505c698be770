"""Turn what either route found into draws, estimates and findings."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence.hints import Elimination, Hints
from stancompare.evidence.importance import Weighed
from stancompare.evidence.laplace import Mode
from stancompare.evidence.modes import Modes, nearest
from stancompare.evidence.routes import Settled
from stancompare.evidence.survey import Survey
from stancompare.findings import Code, Finding, finding, status_of
from stancompare.options import Settings
from stancompare.records import Estimate, Estimator, Sampling
from stancompare.stan.density import Density
from stancompare.stan.errors import SamplingFailed
from stancompare.stan.nuts import Chains
from stancompare.stan.plan import Plan
from stancompare.wording import listed

WIDE_GAP = 0.5
MOST_SHARES = 6
LARGEST_FOR_LAPLACE = 500
"""A larger hierarchical model is not searched for its joint mode."""

ADVICE = {
    Code.DIVERGENCES: "Importance sampling could not cover the posterior either. Declare every constraint as a bound, "
    "and give a tighter prior to any parameter that the data say little about.",
    Code.NOT_CONVERGED: "Look for parameters that the data cannot tell apart, and identify them by a constraint or a "
    "tighter prior. If the chains are only slow, raise --warmup and --draws.",
    Code.ROUNDING_NOISE: "Keep the parameter that runs away from such values, by a bound or a prior with a lighter "
    "tail. This is most often a negative binomial's shape.",
    Code.FEW_DRAWS: "Raise --draws, or reparameterise so that the chains move faster.",
    Code.UNCOVERED_MODE: "Remove the symmetry with a constraint (an `ordered` vector, a sign), or use priors that rule "
    "out the modes that you do not mean.",
    Code.UNEXPLORED_TAIL: "A prior that keeps each scale away from 0 would close such a funnel.",
    Code.POOR_OVERLAP: "Raise --draws, or reparameterise towards a more normal posterior, or integrate latent "
    "parameters out.",
    Code.HEAVY_TAILS: "Raise --draws, or use priors with lighter tails.",
    Code.DRAWS_MISMATCH: "The draws must come from this program and these data. If they do, the sampler is biased: "
    "raise --adapt-delta or reparameterise.",
    Code.ROUTES_DISAGREE: "One of them misses part of the posterior. Look for a second mode, or a long tail.",
}
TO_NON_CENTRE = (
    " Here `{0}` is the scale of other parameters, so the non-centred form may help: `{0} * z` with `z ~ std_normal()`."
)


@dataclass(frozen=True)
class Fit:
    draws: Array
    """(chain, draw, k), unconstrained: a fair sample of the whole posterior."""
    stats: dict[str, Array]
    """(chain, draw), under ArviZ's names. Draws that no chain made have only `lp`, the whole log density."""
    sampling: Sampling | None
    """None for a program with no parameters. Its `ok` says whether the draws can be used."""
    bridge: Estimate
    """The log integral of the density, from which the prior's mass has still to be taken."""
    laplace: Estimate
    findings: list[Finding]
    modes: Sequence[Mode] = ()
    """Every mode that was found, but for the negligible ones, which are `slight_modes`."""
    slight_modes: Sequence[Mode] = ()
    elimination: Elimination | None = None
    """That of a mixed model, with what the fit has taught it."""

    @cached_property
    def points(self) -> Array:
        """Return the draws of all chains as rows, with no copy where that can be."""
        chains, length, dimension = self.draws.shape
        return self.draws.reshape(chains * length, dimension)

    @property
    def reliable(self) -> bool:
        """Say whether the sampler and the estimator passed their checks."""
        return status_of(self.findings) == "ok"


@dataclass(frozen=True)
class Attempt:
    plan: Plan
    chains: Chains
    settled: Settled
    number: int = 1
    is_existing: bool = False


def without_parameters(density: Density, settings: Settings) -> Fit:
    value = float(density.log_density(np.empty((1, 0)))[0])
    if not np.isfinite(value):
        reason = density.complaint(np.empty(0)) or f"its log density is {value}"
        raise SamplingFailed(f"The program has no parameters and gives these data no probability: {reason}")
    note = "The value is exact, because the program has no parameters."
    exact = Estimate(log_evidence=value, mcse=0, note=note, estimator="exact")
    return Fit(np.empty((settings.chains, settings.draws, 0)), {}, None, exact, exact, [])


def from_weights(weighed: Weighed, settings: Settings, began: float, rng: np.random.Generator) -> Fit:
    (draws, values), modes = weighed.draws_and_values(settings.chains, settings.draws, rng), weighed.modes
    effective, seconds = weighed.effective_among(draws[..., 0].size), time.perf_counter() - began
    sampling = Sampling(
        ok=True,
        source="importance",
        attempts=0,
        chains=settings.chains,
        warmup=0,
        draws=settings.draws,
        adapt_delta=0,
        max_rhat=None,
        min_ess_bulk=effective,
        min_ess_tail=effective,
        divergences=0,
        treedepth_hits=0,
        seconds=seconds,
        modes=max(1, len(modes.maxima)),
        weighted_draws=len(weighed.weights),
        pareto_k=_finite(weighed.pareto_k),
    )
    work = f"importance sampling with {len(weighed.weights):,} draws from a fitted proposal"
    estimate = _estimate(weighed.log_value, weighed.mcse, "importance", work, settings, seconds)
    shares = (
        np.bincount(nearest(modes.maxima, weighed.points), weighed.weights) if len(modes.maxima) > 1 else np.ones(1)
    )
    findings = list(_notes(modes, shares / shares.sum(), estimate, settings))
    laplace = _laplace(modes, estimate)
    if not modes.maxima and draws.shape[2] > LARGEST_FOR_LAPLACE:
        laplace = Estimate(note=f"This is left out for a hierarchical model of over {LARGEST_FOR_LAPLACE} parameters.")
    return Fit(draws, {"lp": values}, sampling, estimate, laplace, findings, modes.maxima, modes.slight, weighed.again)


def from_chains(attempt: Attempt, hints: Hints, settings: Settings, began: float, rng: np.random.Generator) -> Fit:
    plan, settled, survey = attempt.plan, attempt.settled, attempt.settled.survey
    of_chains = {
        "attempts": attempt.number,
        "warmup": plan.warmup,
        "adapt_delta": plan.adapt_delta,
        "divergences": divergences(attempt.chains, survey),
        "treedepth_hits": int(np.sum(attempt.chains.stats["tree_depth"] >= plan.max_treedepth)),
    }
    if settled.corrected and settled.weighed:
        sized = settings.model_copy(update={"chains": plan.chains, "draws": plan.draws})
        modes = settled.weighed.modes if settled.weighed.modes.maxima else Modes(survey.modes.maxima[:1])
        result = from_weights(replace(settled.weighed, modes=modes), sized, began, rng)
        assert result.sampling is not None
        message = " ".join(problem.message for problem in settled.corrected)
        message += " So the draws and the marginal likelihood come from importance sampling, which passed its checks."
        findings = [finding(Code.CORRECTED_DRAWS, message, level="note"), *result.findings]
        return replace(result, sampling=result.sampling.model_copy(update=of_chains), findings=findings)

    rows, shares = survey.regions[0].rows[: plan.chains], settled.bridged.shares
    if len(survey.regions) > 1:
        rows = survey.fair_rows(shares, (plan.chains, plan.draws), rng)
    points = survey.points[rows.ravel()]
    draws = (survey.labels.shuffle(points, rng) if survey.labels else points).reshape(*rows.shape, -1)
    checks, seconds = [region.checks for region in survey.major], time.perf_counter() - began
    about_estimator = (Code.POOR_OVERLAP, Code.HEAVY_TAILS, Code.DRAWS_MISMATCH)
    sampling = Sampling(
        ok=all(problem.code in about_estimator for problem in settled.problems),
        source="existing" if attempt.is_existing else "nuts",
        pooled=len(survey.regions) > 1,
        chains=plan.chains,
        draws=plan.draws,
        max_rhat=_finite(np.max([check.rhat for check in checks])),
        min_ess_bulk=_finite(np.min([check.ess_bulk for check in checks])),
        min_ess_tail=_finite(np.min([check.ess_tail for check in checks])),
        seconds=seconds,
        modes=max(1, len(survey.modes.maxima)),
        **of_chains,  # type: ignore[arg-type]
    )
    work = f"bridge sampling with {len(survey.points):,} posterior and {settled.bridged.points:,} proposal draws"
    estimator: Estimator = "bridge"
    if settled.weighed and settled.log_value == settled.weighed.log_value:
        estimator = "importance"
        work = f"importance sampling with {len(settled.weighed.weights):,} draws, and bridge sampling agrees"
    estimate = _estimate(settled.log_value, settled.mcse, estimator, work, settings, seconds)
    findings = [
        finding(problem.code, f"{problem.message} {_advice(problem.code, hints)}") for problem in settled.problems
    ]
    if findings and estimate.log_evidence is not None:
        note = "The fit failed its checks, so neither this number nor its error can be trusted."
        estimate = estimate.model_copy(update={"note": note})
    findings += _notes(survey.modes, shares, None if findings else estimate, settings)
    if attempt.number > 1:
        message = (
            f"Sampling took a second attempt, with {len(attempt.chains.draws)} chains of {plan.draws:,} draws and "
            f"adapt_delta {plan.adapt_delta}{'' if plan.covariance is None else ', from the mode and its Hessian'}."
        )
        findings.append(finding(Code.REFITTED, message, level="note"))
    stats = {name: values.ravel()[rows] for name, values in attempt.chains.stats.items()}
    modes = survey.modes
    return Fit(draws, stats, sampling, estimate, _laplace(modes, estimate), findings, modes.maxima, modes.slight)


def divergences(chains: Chains, survey: Survey) -> int:
    """Count the divergent transitions, but for those of chains in a mode with hardly any mass."""
    return sum(int(chains.stats["diverging"].ravel()[region.rows].sum()) for region in survey.major)


def _advice(code: Code, hints: Hints) -> str:
    in_funnel = code in (Code.DIVERGENCES, Code.UNEXPLORED_TAIL) and hints.centred
    return ADVICE[code] + (TO_NON_CENTRE.format(hints.centred[0]) if in_funnel else "")


def _estimate(
    log_value: float, mcse: float, estimator: Estimator, work: str, settings: Settings, seconds: float
) -> Estimate:
    if not np.isfinite(log_value + mcse):
        return Estimate(seconds=seconds, note="No proposal distribution could be fitted to the draws.")
    verb = "reached" if mcse <= settings.target_mcse else "missed"
    note = f"The target error of {settings.target_mcse:g} was {verb} by {work}."
    return Estimate(log_evidence=log_value, mcse=mcse, seconds=seconds, note=note, estimator=estimator)


def _laplace(modes: Modes, simulated: Estimate) -> Estimate:
    if not modes.maxima:
        return Estimate(note="No smooth, isolated maximum was found, as is usual with a funnel, a ridge or a kink.")
    value = float(special.logsumexp(modes.log_masses)) + (modes.labels.log_copies if modes.labels else 0)
    notes = ["It is summed over the modes."] if modes.labels or len(modes.maxima) > 1 else []
    if simulated.log_evidence is not None and abs(gap := value - simulated.log_evidence) > WIDE_GAP:
        notes.append(
            f"It is {abs(gap):.1f} {'above' if gap > 0 else 'below'} the Monte Carlo estimate, because the posterior "
            "is far from normal on the unconstrained scale. That estimate does not assume that it is normal."
        )
    return Estimate(log_evidence=value, note=" ".join(notes) or None)


def _notes(modes: Modes, shares: Array, vouched: Estimate | None, settings: Settings) -> Iterator[Finding]:
    if labels := modes.labels:
        message = (
            f"The {labels.count} labels of {listed(labels.variables)} are exchangeable. "
            "Every order of them is counted and drawn, so summaries do not tell the components apart."
        )
        yield finding(Code.EXCHANGEABLE_LABELS, message, level="note")
    if vouched and len(weighty := np.sort(shares[shares > 1e-3])[::-1]) > 1:
        text = ", ".join(f"{100 * share:.3g}%" for share in weighty[:MOST_SHARES])
        which = "with" if len(weighty) <= MOST_SHARES else "the largest with"
        message = f"The posterior has {len(weighty)} modes, {which} {text} of its mass. The draws cover them all."
        yield finding(Code.SEVERAL_MODES, message, level="note")
    if vouched and (vouched.mcse or 0) > settings.target_mcse:
        yield finding(Code.TARGET_MISSED, f"{vouched.note} The stated error holds.", level="note")


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
