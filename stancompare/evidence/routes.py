"""Settle an integral between its two routes: a bridge over chains, and importance sampling that needs no chains.

Either route fails by missing mass, and so by being low. Importance sampling is unbiased, so it cannot often be far
too high. Where it passes its own checks and finds at least the mass that the chains did, it can stand in for them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence import thresholds
from stancompare.evidence.hints import FEW_HUBS, Hints
from stancompare.evidence.importance import AMPLE, Weighed, weigh
from stancompare.evidence.integral import BridgeIntegral, Problem, integrate
from stancompare.evidence.survey import Survey
from stancompare.evidence.target import in_rounding_noise
from stancompare.evidence.work import DEAR, work_of
from stancompare.findings import Code

BRIDGE_SHARE = 0.6
"""The most of the chains' work that a bridge takes, which keeps a whole run under twice theirs."""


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
    of_chains: float = DEAR,
) -> Settled:
    """`diverged` is the share of transitions that did. Give `tried` if the second route has already been taken.

    After chains that passed, the bridge and the second route together take no more than the work `of_chains`.
    """
    hints.progress("bridge sampling")
    trapped = np.any([in_rounding_noise(survey.draws[:, end], survey.target) for end in (0, -1)], axis=0)
    faults = _sampler_faults(trapped, diverged, len(survey.points))
    wanted = thresholds.LARGEST_MCSE if faults else target_mcse
    bridged = integrate(survey, hints, rng, wanted, BRIDGE_SHARE * of_chains)
    faults = faults if trapped.any() else [*faults, *bridged.problems]
    alone = Settled(survey, bridged, bridged.log_value, bridged.mcse, faults, _if_final(tried, hints))
    if faults and not may_correct:
        return alone
    if bridged.neck is not None and not hints.funnels:
        hints, alone = replace(hints, funnels=[bridged.neck]), replace(alone, weighed=None)
    weighed = alone.weighed or _second_route(alone, hints, rng, target_mcse, survey.draws[~trapped], of_chains)
    # An attempt that failed without the chains' help may still have found more mass than they did.
    if (weighed := weighed or (tried if tried and tried.effective else None)) is None:
        return alone
    return _judged(replace(alone, weighed=weighed), weighed, diverged, bool(trapped.any()))


def _sampler_faults(trapped: Array, diverged: float, transitions: int) -> list[Problem]:
    if trapped.any():
        return [Problem(Code.ROUNDING_NOISE, "A chain is trapped where Stan's density is only rounding error.")]
    message = f"{round(diverged * transitions):,} of the {transitions:,} transitions diverged."
    return [Problem(Code.DIVERGENCES, message)] if diverged else []


def _if_final(tried: Weighed | None, hints: Hints) -> Weighed | None:
    """Draws from chains can help a poor proposal, but not one with countless modes or that has had their help."""
    return tried if tried and (tried.sound or tried.guided or not (tried.modes.complete or hints.can_scan)) else None


def _second_route(
    alone: Settled, hints: Hints, rng: np.random.Generator, target_mcse: float, draws: Array, of_chains: float
) -> Weighed | None:
    """Weigh with the help of the chains' `draws`, if they are in doubt or there are hubs to scan."""
    survey, in_doubt = alone.survey, bool(alone.problems) or alone.bridged.neck is not None
    if not (len(draws) and (hints.can_scan or (in_doubt and survey.modes.complete))):
        return None
    hints = replace(hints, summits=[mode.point for mode in survey.modes.maxima[:8]])
    limit = max(of_chains, DEAR) if in_doubt else of_chains - work_of(alone.bridged.points, hints.cost)
    return weigh(survey.target, hints, rng, target_mcse, draws, AMPLE if alone.problems else 1, limit)


def _judged(alone: Settled, weighed: Weighed, diverged: float, trapped: bool) -> Settled:
    faults, gap = alone.problems, np.nan if trapped else weighed.log_value - alone.log_value
    allowed = thresholds.LARGEST_GAP * np.hypot(alone.mcse, weighed.mcse) + 1e-4
    higher, lower = -np.expm1(-gap) > allowed or gap > thresholds.IMPLAUSIBLE, -gap > allowed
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
    return _by_chains(alone, weighed, 0 < diverged <= thresholds.FEW_DIVERGENCES and not lower)


def _by_chains(alone: Settled, weighed: Weighed, may_excuse: bool) -> Settled:
    """Keep the bridge, with what weights that failed their own checks still show of modes, necks and divergences."""
    faults, doubt = alone.problems, _share_beyond(alone, weighed)
    if any(problem.code is Code.UNCOVERED_MODE for problem in weighed.problems):
        return replace(alone, problems=list(dict.fromkeys([*faults, *weighed.problems])))
    if may_excuse and weighed.effective >= thresholds.CONFIRMING:
        faults = [fault for fault in faults if fault.code is not Code.DIVERGENCES]
        doubt = np.hypot(doubt, min(weighed.mcse, thresholds.LARGEST_DOUBT))
    if not faults and not doubt <= thresholds.LARGEST_NECK:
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
