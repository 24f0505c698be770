"""Settle an integral between its two routes: a bridge over chains, and importance sampling that needs no chains.

Either route fails by missing mass, and so by being low. Importance sampling is unbiased, so it cannot often be far
too high. Where it passes its own checks and finds at least the mass that the chains did, it can stand in for them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stancompare.evidence.hints import FEW_HUBS, Hints
from stancompare.evidence.importance import AMPLE, Weighed, weigh
from stancompare.evidence.integral import LARGEST_DOUBT, LARGEST_MCSE, BridgeIntegral, Problem, integrate
from stancompare.evidence.survey import Survey
from stancompare.evidence.target import in_rounding_noise
from stancompare.findings import Code

LARGEST_GAP = 4
"""How many errors apart the routes may be."""
IMPLAUSIBLE = 6
"""By Markov's inequality, an unbiased estimate is this much too high in the log less than once in 400 times."""
FEW_DIVERGENCES, CONFIRMING = 0.005, 200
"""This share of divergences is excused if so many effective draws from the other route agree with the bridge."""


@dataclass(frozen=True)
class Settled:
    survey: Survey
    bridged: BridgeIntegral
    log_value: float
    mcse: float
    problems: Sequence[Problem]
    """If there are any, the value cannot be vouched for."""
    weighed: Weighed | None = None
    corrected: Sequence[Problem] = ()
    """The faults of the chains, if `weighed` took their place."""


def settle(
    survey: Survey,
    hints: Hints,
    rng: np.random.Generator,
    target_mcse: float,
    diverged: float = 0.0,
    tried: Weighed | None = None,
    *,
    may_correct: bool = True,
) -> Settled:
    """`diverged` is the share of transitions that did. Give `tried` if the second route has already been taken."""
    # Draws from chains can help a proposal that was poor, but not one with countless modes or that has had their help.
    is_final = tried and (tried.sound or tried.guided or not (tried.modes.complete or hints.can_scan))
    weighed = tried if is_final else None
    hints.progress("bridge sampling")
    trapped = in_rounding_noise(survey.draws[:, 0], survey.target) | in_rounding_noise(
        survey.draws[:, -1], survey.target
    )
    faults = [Problem(Code.ROUNDING_NOISE, "A chain is trapped where Stan's density is only rounding error.")]
    faults = faults if trapped.any() else []
    if diverged:
        count = round(diverged * len(survey.points))
        faults.append(Problem(Code.DIVERGENCES, f"{count:,} of the {len(survey.points):,} transitions diverged."))
    bridged = integrate(survey, rng, LARGEST_MCSE if faults else target_mcse, hints.cost)
    faults = faults[:1] if trapped.any() else [*faults, *bridged.problems]
    alone = Settled(survey, bridged, bridged.log_value, bridged.mcse, faults, weighed)

    if faults and not may_correct:
        return alone
    if bridged.neck is not None and not hints.funnels:
        hints, weighed = replace(hints, funnels=[bridged.neck]), None
    may_help = not trapped.all() and (survey.modes.complete or hints.can_scan)
    if weighed is None and may_help and (faults or bridged.neck is not None or hints.can_scan):
        hints = replace(hints, summits=[mode.point for mode in survey.modes.maxima[:8]])
        weighed = weigh(survey.target, hints, rng, target_mcse, survey.draws[~trapped], AMPLE if faults else 1)
    # An attempt that failed without the chains' help may still have found more mass than they did.
    if (weighed := weighed or (tried if tried and tried.effective else None)) is None:
        return alone
    return _judged(replace(alone, weighed=weighed), weighed, diverged, bool(trapped.any()))


def _judged(alone: Settled, weighed: Weighed, diverged: float, trapped: bool) -> Settled:
    bridged, faults = alone.bridged, alone.problems
    gap = np.nan if trapped else weighed.log_value - bridged.log_value
    allowed = LARGEST_GAP * np.hypot(bridged.mcse, weighed.mcse) + 1e-4
    higher, lower = -np.expm1(-gap) > allowed or gap > IMPLAUSIBLE, -gap > allowed
    disagreement = Problem(
        Code.ROUTES_DISAGREE,
        f"Importance sampling without the chains gives {abs(gap):.2g} {'more' if gap > 0 else 'less'} for the log "
        "marginal likelihood than bridge sampling over them, which their errors do not explain.",
    )
    # Among many hubs no climb starts from the known modes, so only more mass shows that a missed one is covered.
    if len(weighed.hubs) > FEW_HUBS and not higher and any(fault.code is Code.UNCOVERED_MODE for fault in faults):
        return alone
    if weighed.sound and not lower:
        checked = replace(alone, mcse=float(np.hypot(alone.mcse, _share_beyond(alone, weighed))))
        instead = replace(alone, log_value=weighed.log_value, mcse=weighed.mcse, problems=())
        if faults or higher:
            return replace(instead, corrected=faults or [disagreement])
        return checked if checked.mcse < weighed.mcse else instead
    if weighed.sound or higher:
        return replace(alone, problems=[*faults, disagreement])
    if any(problem.code is Code.UNCOVERED_MODE for problem in weighed.problems):
        return replace(alone, problems=list(dict.fromkeys([*faults, *weighed.problems])))

    doubt = _share_beyond(alone, weighed)
    if diverged <= FEW_DIVERGENCES and weighed.effective >= CONFIRMING and not lower and diverged:
        faults = [fault for fault in faults if fault.code is not Code.DIVERGENCES]
        doubt = np.hypot(doubt, min(weighed.mcse, LARGEST_DOUBT))
    if not faults and not doubt <= 1.5 * LARGEST_DOUBT:
        faults = [Problem(Code.UNEXPLORED_TAIL, "The posterior narrows into a tail that no chain entered.")]
    return replace(alone, mcse=float(np.hypot(alone.mcse, np.nan_to_num(doubt))), problems=faults)


def _share_beyond(alone: Settled, weighed: Weighed) -> float:
    """Return the share of the posterior that lies beyond the last draw along a neck, or NaN if it is not known."""
    if (neck := alone.bridged.neck) is None:
        return 0.0
    if not weighed.effective > 10:
        return np.nan
    along, visited = weighed.points[:, neck], alone.survey.points[:, neck]
    return float(np.average((along < visited.min()) | (along > visited.max()), weights=weighed.weights))
