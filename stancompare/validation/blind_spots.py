"""Find where leaving an observation out moves the posterior to where there are no draws, which Pareto k can miss."""

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence.integral import LARGEST_DOUBT
from stancompare.evidence.modes import log_mass
from stancompare.evidence.survey import MINOR
from stancompare.fitting import Fitted
from stancompare.validation.log_lik import LogLik
from stancompare.validation.psis import PointwiseLoo

MOST_P_LOO = 0.2
"""The mean p_loo for each observation up to which its own latent value is taken to stay near its prior."""


def blind_spot(loo: PointwiseLoo, reweighted: Array, log_lik: LogLik, fitted: Fitted) -> str | None:
    """Say why the terms that were `reweighted`, and not refitted, cannot be trusted, if they cannot."""
    if not reweighted.any():
        return None
    if (loo.lpd - loo.elpd)[reweighted].mean() > MOST_P_LOO and _have_own_parameters(log_lik, fitted.points[0]):
        return (
            "most observations have a latent value of their own, which the draws do not cover once the observation "
            "is left out. Integrate those values out of the program."
        )
    if len(modes := [*fitted.fit.modes, *fitted.fit.slight_modes]) > 1:
        log_shares = special.log_softmax([log_mass(mode) for mode in modes])
        terms = np.vstack(list(log_lik.at(np.array([mode.point for mode in modes]))))
        raised = (log_shares[:, None] - terms + loo.elpd)[log_shares < np.log(MINOR)]
        if (raised[:, reweighted] > np.log(LARGEST_DOUBT)).any():
            return "leaving out an observation gives weight to a mode of the posterior that has no draws."
    return None


def _have_own_parameters(log_lik: LogLik, point: Array) -> bool:
    """Tell whether most observations have a parameter that moves their term and no other."""
    n = len(log_lik.labels)
    if n < 2 or 2 * len(point) <= n:
        return False
    terms = np.vstack(list(log_lik.at(np.vstack([point, point + 1e-3 * np.eye(len(point))]))))
    moves = terms[1:] != terms[0]
    return bool(moves[moves.sum(axis=1) == 1].any(axis=0).mean() > 0.5)
