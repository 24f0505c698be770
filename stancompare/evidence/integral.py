"""Integrate a surveyed density as the sum of a bridge estimate for each region, and check the result.

Mass that may have been missed enters the error at its full size, and withholds the number once it is large.
"""

import contextlib
from dataclasses import dataclass

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence import thresholds
from stancompare.evidence.hints import Hints
from stancompare.evidence.meng_wong import Bridge, ForeignDraws, Solution
from stancompare.evidence.survey import Survey
from stancompare.evidence.thresholds import LARGEST_DOUBT, LARGEST_MCSE, MAX_RHAT, MIN_ESS
from stancompare.evidence.work import CHEAP, work_of
from stancompare.findings import Code

CHEAP_POINTS, MOST_POINTS = 2**17, 2**20
"""A region's proposal draws go on to a twentieth of the target error while they are cheap, and never past the most."""


@dataclass(frozen=True)
class Problem:
    code: Code
    message: str


@dataclass(frozen=True)
class BridgeIntegral:
    log_value: float
    """NaN if it could not be computed. It is vouched for only if there are no `problems`."""
    mcse: float
    shares: Array
    """Each region's share of the integral."""
    points: int
    """How many proposal draws it took."""
    problems: list[Problem]
    neck: int | None = None
    """A coordinate along which the posterior narrows, so that the chains may not have reached its end."""


def integrate(survey: Survey, hints: Hints, rng: np.random.Generator, target: float, limit: float) -> BridgeIntegral:
    """Add proposal draws until the error is at most `target`, or more would pass the `limit` on their work."""
    problem = Problem(Code.POOR_OVERLAP, "No proposal distribution could be fitted to the draws.")
    try:
        # Degenerate draws end as a singular matrix or as NaN.
        with np.errstate(all="ignore"), contextlib.suppress(np.linalg.LinAlgError):
            if integral := _integrate(survey, hints, rng, min(target, LARGEST_MCSE), limit):
                return integral
    except ForeignDraws:
        problem = Problem(Code.DRAWS_MISMATCH, "The draws do not follow the density, which is 0 or infinite at some.")
    rough = np.array([region.share for region in survey.regions])
    return BridgeIntegral(np.nan, np.nan, rough / rough.sum(), 0, coverage_problems(survey) or [problem])


def coverage_problems(survey: Survey) -> list[Problem]:
    """Return what is wrong with the draws as a sample of the whole posterior."""
    problems = []
    if not survey.converged:
        checks = [region.checks for region in survey.major]
        rhat = np.max([check.rhat for check in checks])
        ess = np.min([[check.ess_bulk, check.ess_tail] for check in checks])
        if not np.isfinite(rhat + ess):
            problems.append(Problem(Code.NOT_CONVERGED, "A chain is stuck, so R-hat cannot be computed."))
        elif rhat > MAX_RHAT:
            problems.append(Problem(Code.NOT_CONVERGED, f"The chains disagree: R-hat is {rhat:.3f}, above {MAX_RHAT}."))
        else:
            problems.append(Problem(Code.FEW_DRAWS, f"The effective sample size is {ess:.0f}, below {MIN_ESS}."))
    missed = sum(share for _, share in survey.missed)
    if not survey.modes.complete:
        problems.append(Problem(Code.UNCOVERED_MODE, "The posterior has too many modes for each to be sampled."))
    elif missed > LARGEST_DOUBT:
        message = f"The draws miss one or more modes, which hold roughly {missed:.0%} of the posterior."
        problems.append(Problem(Code.UNCOVERED_MODE, message))
    return problems


def _integrate(
    survey: Survey, hints: Hints, rng: np.random.Generator, target_mcse: float, limit: float
) -> BridgeIntegral | None:
    problems, each = coverage_problems(survey), work_of(1, hints.cost)
    cheap, most = min(CHEAP_POINTS, 2 * CHEAP / each), min(MOST_POINTS, limit / each / len(survey.regions))
    bridges = [Bridge(survey.points[region.rows], survey.within(region), rng, hints.cost) for region in survey.regions]
    solutions = [bridge.solve() for bridge in bridges]
    while True:
        shares = special.softmax([solution.log_integral for solution in solutions])
        if not np.isfinite(shares).all():
            return None
        doubt = _missed_mass(survey, bridges, solutions, shares)
        variances = (shares * [solution.mcse for solution in solutions]) ** 2
        mcse, worst = float(np.sqrt(variances.sum() + doubt**2)), int(variances.argmax())
        hopeless = bool(problems) or variances.sum() < doubt**2 / 4
        wanted = target_mcse / 20 if 2 * bridges[worst].points <= cheap else target_mcse
        if not mcse > wanted or hopeless or 2 * bridges[worst].points > most:
            break
        hints.progress(f"bridge sampling {bridges[worst].points / most:.0%}")
        bridges[worst].extend(bridges[worst].points)
        solutions[worst] = bridges[worst].solve()
    weighty = [(bridges[at], solutions[at]) for at in np.flatnonzero(shares > LARGEST_DOUBT)]
    problems = problems or _fit_problems(mcse, weighty)
    log_value = special.logsumexp([solution.log_integral for solution in solutions]) + survey.modes.log_copies
    points, neck = sum(bridge.points for bridge in bridges), bridges[shares.argmax()].neck()
    return BridgeIntegral(float(log_value), mcse, shares, points, problems, neck)


def _fit_problems(mcse: float, weighty: list[tuple[Bridge, Solution]]) -> list[Problem]:
    if not mcse <= LARGEST_MCSE:
        message = f"The proposal distribution fits badly: the error is {mcse:.2f}, above {LARGEST_MCSE}."
        return [Problem(Code.POOR_OVERLAP, message)]
    if (terms := min(solution.effective_terms for _, solution in weighty)) < thresholds.FEWEST_TERMS:
        message = f"The bridge estimate rests on about {terms:.0f} draws, too few to know its error."
        return [Problem(Code.HEAVY_TAILS, message)]
    mismatch = max(bridge.mismatch() for bridge, _ in weighty)
    message = f"The draws do not follow the density: two estimates differ by {mismatch:.0f} standard errors."
    return [Problem(Code.DRAWS_MISMATCH, message)] if mismatch > thresholds.LARGEST_MISMATCH else []


def _missed_mass(survey: Survey, bridges: list[Bridge], solved: list[Solution], shares: Array) -> float:
    """Return the share of the posterior that may have been missed."""
    unsettled = sum(share for share, region in zip(shares, survey.regions, strict=True) if not region.checks.ok)
    tails = 0.0
    for share, region, bridge, solution in zip(shares, survey.regions, bridges, solved, strict=True):
        # Chains leave out a few draws' worth of the tails. That mass is lost if the proposal fails there too.
        tails += share * bridge.blindness(solution.log_integral) * 5 / np.fmax(region.checks.ess_tail.min(), MIN_ESS)
    missed = sum(share for _, share in survey.missed)
    # A slight mode often sits on a shelf that Laplace does not see, and that can hold a couple of draws' worth.
    effective = np.fmax(survey.regions[0].checks.ess_tail.min(), MIN_ESS)
    in_modes = max(missed, min(10 * missed, 2 / effective))
    return in_modes + survey.modes.unfound + tails + (unsettled if survey.converged else 0)
