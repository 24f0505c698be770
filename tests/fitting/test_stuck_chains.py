import numpy as np
from scipy.special import gammaln

from stancompare.fitting.stuck_chains import MOST_RESTARTS, in_rounding_noise, sample_untrapped
from stancompare.stan.nuts import Chains, Plan


class Shape:
    """The log shape of a negative binomial with one count of 3 and a mean of 3, computed as Stan's GLM does."""

    def log_density(self, points):
        shape = np.exp(points[:, 0])
        terms = shape * np.log(shape) + gammaln(shape + 3) - gammaln(shape) - (shape + 3) * np.log(shape + 3)
        return terms - 0.4 * points[:, 0] - 0.3 / shape


class Narrow:
    def log_density(self, points):
        return -(((points[:, 0] - 1e9) / 1e-6) ** 2) / 2


def test_noise_is_told_from_a_smooth_density_however_narrow():
    assert in_rounding_noise(np.array([[0.0], [3], [20], [40], [135]]), Shape()).tolist() == [0, 0, 0, 1, 1]
    assert not in_rounding_noise(np.array([[1e9], [1e9 + 1e-5]]), Narrow()).any()


def replayed(*runs):
    """Each run is a list of chains, and each chain its draws of the log shape."""
    plans, waiting = [], iter(runs)

    def run(plan):
        plans.append(plan)
        draws = np.array(next(waiting), float)
        return Chains(draws[..., None], {"lp": -draws})

    return sample_untrapped(run, Plan(len(runs[0]), 100, 2, 0.8, 10), Shape()), plans


def test_only_chains_that_warm_up_trapped_are_run_again():
    chains, plans = replayed([[1, 2], [40, 40], [3, 40], [50, 50]], [[4, 5], [45, 45]], [[6, 7]])
    assert chains.draws[..., 0].tolist() == (-chains.stats["lp"]).tolist() == [[1, 2], [4, 5], [3, 40], [6, 7]]
    assert [(plan.chains, plan.adapt_delta) for plan in plans] == [(4, 0.8), (2, 0.95), (1, 0.95)]


def test_restarts_end():
    chains, plans = replayed(*[[[40, 40]]] * 100)
    assert (chains.draws.max(), len(plans)) == (40, 1 + MOST_RESTARTS)
