"""The audit's numerical tests of the likelihood, run again where the posterior lies.

That mixture weights add up to 1 is first tested at parameter values of moderate size. A sum over a latent count that
stops at some K passes there, and falls short only where the count can exceed K.
"""

from collections.abc import Callable

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.record import Analysis
from stancompare.audit.roles import classify
from stancompare.findings import Code, Finding, finding
from stancompare.symbolic.graph import calls_of
from stancompare.symbolic.views import Environment

MOST_POINTS = 40


def _outermost(draws: Array, observations: int) -> Array:
    """Choose the draws, of shape (n, k), at which some coordinate is least or greatest. The furthest out come first."""
    rows = np.unique([draws.argmin(axis=0), draws.argmax(axis=0)])
    distances = np.abs((draws[rows] - draws.mean(axis=0)) / draws.std(axis=0)).max(axis=1)
    return draws[rows[np.argsort(-distances)[: np.clip(1_000_000 // observations, 4, MOST_POINTS)]]]


def cut_off_sum(
    analysis: Analysis,
    draws: Array,
    env_at: Callable[[Array], Environment],
    outcome: frozenset[str],
    progress: Callable[[str], object],
) -> Finding | None:
    """Give a finding if the likelihood does not add up to 1 at the outermost of these unconstrained draws."""
    likelihood = analysis.likelihood
    by_hand = [share.term for share in likelihood.shares if share.term.applied is None and not share.term.trouble]
    has_sums = any(calls_of(term.view.expr, {"log_sum_exp", "sum"}) for term in by_hand)
    if not (analysis.whole_likelihood and (has_sums or analysis.answered)):
        return None
    progress("testing that the likelihood adds up to 1 over the posterior")
    points = _outermost(draws, likelihood.size)
    places = [part.effects[-1].place for part in analysis.answered if not part.asked.holds_at(points[:8])]
    if has_sums:
        at_draws = env_at(points)
        trial = at_draws.at(at_draws.parameters, at_draws.width, guess=True)
        again = classify(analysis.traced, analysis.env, trial, outcome, analysis.answered)
        if again.likelihood.size != likelihood.size:
            places += [term.place for term in again.unknown + again.kernels + by_hand]
    message = (
        "This likelihood adds up to 1 at moderate values of the parameters, but not everywhere that the posterior "
        "reaches. If it sums over a latent count, the sum stops too early: raise its upper limit, or use a prior "
        "that rules such counts out."
    )
    return finding(Code.CUT_OFF_SUM, message, places[0]) if places else None
