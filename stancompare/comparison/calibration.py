"""Test whether leave-one-out predictive probabilities (LOO-PIT) are uniform, as those of a calibrated model are.

Their empirical distribution function is held against a simultaneous band (Säilynoja, Bürkner and Vehtari 2022).
"""

from functools import cache

import numpy as np
from scipy.special import gammaln

from stancompare.arrays import Array
from stancompare.records import ModelResult

GRID = np.linspace(0, 1, 101)
FEWEST_OBSERVATIONS = 5


def loo_probabilities(model: ModelResult) -> Array | None:
    """Return the model's LOO-PIT values, (observations,), or None if it has too few sound ones to judge."""
    tree = model.posterior
    if tree is None or "predictive" not in tree or "loo_pit" not in tree["predictive"]:
        return None
    # These values come from reweighting single observations with their latent values left in.
    if (
        model.loo.status != "ok"
        or model.loo.scheme != "observation"
        or 20 * model.loo.integrated > (model.loo.observations or 0)
    ):
        return None
    values = tree["predictive"]["loo_pit"].to_numpy()
    return values if len(values) >= FEWEST_OBSERVATIONS else None


def counts_below(probabilities: Array) -> Array:
    """Count the probabilities that lie below each point of the grid."""
    return np.r_[0, np.searchsorted(np.sort(probabilities), GRID[1:-1]), len(probabilities)]


@cache
def band(n: int) -> tuple[Array, Array]:
    """Return the limits, each (grid,), within which all the counts of n uniform values stay 95 times in 100."""
    # These are the binomial tails at each count (count, grid). Importing scipy.stats for them would take far longer.
    possible, columns, shares = np.arange(n + 1)[:, None], np.arange(len(GRID) - 2), GRID[1:-1]
    log_ways = gammaln(n + 1) - gammaln(possible + 1) - gammaln(n - possible + 1)
    chances = np.exp(log_ways + possible * np.log(shares) + (n - possible) * np.log1p(-shares))
    at_most, at_least = chances.cumsum(axis=0), chances[::-1].cumsum(axis=0)[::-1]
    counts = np.random.default_rng(0).multinomial(n, np.diff(GRID), 4000).cumsum(axis=1)[:, :-1]
    level = np.quantile(np.minimum(at_most, at_least)[counts, columns].min(axis=1), 0.05)
    return np.r_[0, (at_most < level).sum(axis=0), n], np.r_[0, (at_least[1:] > level).sum(axis=0), n]


def is_calibrated(probabilities: Array) -> bool:
    (low, high), counts = band(len(probabilities)), counts_below(probabilities)
    return bool(((low <= counts) & (counts <= high)).all())
