"""Predict each step of a series from those before it (Buerkner, Gabry and Vehtari 2020).

With Z(t) the marginal likelihood of the history and t more steps, the terms are log Z(t) - log Z(t - 1). Their sum
needs only the first Z and the last. In between, draws given t steps are weighted by the likelihood of the following
ones, which is bounded, and the model is refitted only where those weights have become too uneven.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from stancompare.arrays import Array
from stancompare.evidence.convergence import ess
from stancompare.fitting import Fitted
from stancompare.validation.log_lik import LogLik
from stancompare.validation.psis import psis_loo
from stancompare.validation.terms import REFITTED, REWEIGHTED, Terms
from stancompare.validation.walls import walled
from stancompare.validation.without import LARGEST_ERROR, Integral, Refitter

NOISY = 0.05
"""The error of a reweighted log Z(t) at which the model is refitted."""


@dataclass(frozen=True)
class Followed:
    terms: Terms
    log_integrals: Array
    errors: Array
    """These two are log Z(t) from t = 0, and its error, which is NaN where it failed its checks."""


def predict_future(steps: LogLik, fitted: Fitted) -> Terms | None:
    return followed.terms if (followed := follow(steps, fitted)) else None


def follow(steps: LogLik, fitted: Fitted) -> Followed | None:
    """Return None if the marginal likelihood of the history or of the whole series cannot be found."""
    count, target = len(steps.labels), fitted.settings.target_mcse
    refitter = Refitter(steps, fitted, walled(steps, fitted), fitted.settings.budget.loo_refits + 1)
    whole, first = refitter.whole(target), refitter.without(np.arange(count), None, target)
    if whole is None or first is None:
        return None
    elpd, mcse, pareto_k = np.empty(count), np.empty(count), np.empty(count)
    method = np.full(count, REWEIGHTED, dtype=object)
    refits_left, start, at_start = max(refitter.affordable(), min(count, 100)), 0, first
    ends, levels, level_errors = [(count, whole)], [first.log_value], [first.mcse]
    while ends:
        end, at_end = ends[-1]
        points = np.concatenate(at_start.draws)
        log_weights = np.vstack([block[:, start:end] for block in steps.at(points)]).cumsum(axis=1)
        gains, errors = _log_means(log_weights, at_start)
        known_error = float(np.hypot(at_start.mcse, at_end.mcse))
        gap = at_end.log_value - at_start.log_value - gains[-1]
        # Weights that look even can still miss a mode that later steps raise. They then fall short of the known end.
        misses_end = errors[-1] <= NOISY and abs(gap) > 4 * np.hypot(errors[-1], known_error) + 1e-6
        noisy = np.flatnonzero(~(errors[:-1] <= NOISY))
        if end - start > 1 and (len(noisy) or misses_end) and refits_left:
            refits_left -= 1
            ahead = int(noisy[0]) + 1 if len(noisy) else (end - start) // 2
            near = points[np.argsort(-log_weights[:, ahead - 1] - fitted.rng.gumbel(size=len(points)))[:200]]
            if between := refitter.without(np.arange(start + ahead, count), near, NOISY / 2):
                ends.append((start + ahead, between))
                continue
            refits_left //= 2
        is_sound = (np.maximum.accumulate(errors[:-1]) <= NOISY) & (not misses_end)
        levels += [*(at_start.log_value + gains[:-1]), at_end.log_value]
        level_errors += [*np.where(is_sound, np.hypot(at_start.mcse, errors[:-1]), np.nan), at_end.mcse]
        gains[-1], errors[-1] = at_end.log_value - at_start.log_value, max(known_error, abs(gap) if misses_end else 0)
        elpd[start:end] = np.diff(gains, prepend=0)
        mcse[start:end] = np.hypot(errors, np.append(0, errors[:-1]))
        pareto_k[start:end] = psis_loo([-log_weights], len(points)).pareto_k if len(points) > 1 else 0
        method[end - 1] = REFITTED
        start, at_start = ends.pop()
    failed = ~(mcse <= 3 * LARGEST_ERROR)
    total_mcse = float(np.hypot(whole.mcse, first.mcse))
    terms = Terms(elpd, mcse, np.nan_to_num(pareto_k, posinf=10), method, failed, total_mcse)
    return Followed(terms, np.array(levels), np.array(level_errors))


def _log_means(log_weights: Array, fit: Integral) -> tuple[Array, Array]:
    """Map log weights (draw, step) to the log of each step's mean weight, and its Monte Carlo error."""
    log_means = logsumexp(log_weights, axis=0) - np.log(len(log_weights))
    weights = np.exp(log_weights - log_means)
    if len(weights) == 1:
        return log_means, np.zeros(len(log_means))
    effective = np.fmin(ess(weights.T.reshape(-1, *fit.draws.shape[:2])), len(weights))
    return log_means, weights.std(axis=0) / np.sqrt(effective)
