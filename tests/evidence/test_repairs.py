"""Each repair of the proposal has a density here on which its absence shows. All of them integrate to 1."""

import itertools

import numpy as np
import pytest
from evidence.targets import (
    LOG_ROOT,
    Banana,
    Counted,
    Funnel,
    LogGamma,
    Mixture,
    Normal,
    Student,
    assert_right,
    weighed,
)
from scipy import special, stats

from stancompare.evidence.hints import Hints
from stancompare.evidence.importance import weigh, weighing
from stancompare.evidence.importance.mixture import Copula, Histogram, alone
from stancompare.evidence.target import Functions


def by_differences(log_density, dimension):
    return Functions(log_density, None, np.full(dimension, 1e-7))


def test_a_flexible_part_follows_many_skewed_coordinates():
    target = Counted(LogGamma(40, 2.0))
    assert_right(weighed(target, 40))
    assert target.evaluations < 150_000


@pytest.mark.parametrize("seed", [1, 3])
def test_a_flexible_part_follows_hubs_along_a_curve(seed):
    result = weighed(Banana(5, 0.5), 5, seed, funnels=[0, 1, 2])
    assert result.sound and abs(result.log_value) < 2.5 * result.mcse


def test_short_chains_let_a_proposal_fit_hundreds_of_coordinates():
    assert_right(weighed(LogGamma(300, 20.0), 300))


def test_patches_keep_heavy_tails_from_pulling_the_estimate_down():
    results = [weighed(Student(8, 4), 8, seed) for seed in range(1, 7)]
    assert np.mean([result.log_value / result.mcse for result in results]) > -2 / np.sqrt(len(results))


def test_parts_around_the_heaviest_draws_save_draws_where_hubs_form_a_funnel():
    target = Counted(Funnel(5))
    for seed in (1, 2):
        assert_right(weighed(target, 5, seed, funnels=[0, 1, 2, 4]))
    assert target.evaluations < 850_000


def test_short_chains_notice_mass_that_the_proposal_never_reaches(monkeypatch):
    edges = np.linspace(-6, 1.5, 200)
    short = alone(Copula([Histogram(edges, np.diff(special.ndtr(edges)) / special.ndtr(1.5))], np.eye(1)))
    monkeypatch.setattr(weighing, "adapt", lambda *_: (short, False))
    result = weighed(by_differences(lambda u: stats.norm.logpdf(u[:, 0]), 1), 1)
    assert [problem.code for problem in result.problems] == ["unexplored-tail"]


def test_bends_follow_many_skewed_effects():
    assert_right(weighed(LogGamma(60, 2.0), 60, funnels=[0]))


def test_leaps_reach_an_effects_broad_shoulder():
    def log_density(u):
        effect = np.logaddexp(
            stats.norm.logpdf(u[:, 1]) + np.log(0.95), stats.norm.logpdf(u[:, 1], 0, 40) + np.log(0.05)
        )
        return stats.norm.logpdf(u[:, 0]) + effect

    assert_right(weighed(by_differences(log_density, 2), 2, funnels=[0], has_t_terms=True))


def test_a_peak_with_a_kink_is_covered_though_it_is_no_smooth_mode():
    def log_density(u):
        smooth, kinked = -np.sum(u**2 / 2 + LOG_ROOT, axis=1), stats.laplace.logpdf(u, 6, 0.2).sum(axis=1)
        return np.logaddexp(smooth + np.log(0.7), kinked + np.log(0.3))

    assert_right(weighed(by_differences(log_density, 2), 2))


def test_a_scan_is_not_vouched_for_where_the_other_coordinates_have_two_modes():
    target = Mixture([0.5, 0.5], [Normal(2, centre=np.array([0, side])) for side in (-6.0, 6.0)])
    assert not weighed(target, 2, funnels=[0]).sound


def test_a_scan_is_not_vouched_for_where_a_limit_moves_with_the_hub():
    """Given the hub, the other coordinate is a gamma variable that starts at 3 times the hub."""

    def log_density(u):
        return stats.norm.logpdf(u[:, 0]) + stats.gamma.logpdf(u[:, 1] - 3 * u[:, 0], 6, scale=0.02)

    assert not weighed(by_differences(log_density, 2), 2, rough=[0]).sound


class SpikesAndSlabs:
    """Correlated estimates of coefficients whose priors are even mixtures of two normal distributions."""

    SCALES = np.array([0.01, 2.0])

    def __init__(self, dimension):
        self.estimate, covariance = np.linspace(-0.6, 0.9, dimension), 0.06 * (np.eye(dimension) - 0.95 / dimension)
        self.likelihood, self.precision = (
            stats.multivariate_normal(self.estimate, covariance),
            np.linalg.inv(covariance),
        )
        priors = (np.diag(variances) for variances in itertools.product(self.SCALES**2, repeat=dimension))
        terms = [stats.multivariate_normal.logpdf(self.estimate, None, covariance + prior) for prior in priors]
        self.log_total = special.logsumexp(terms)

    def log_density(self, points):
        return self.value_and_gradient(points)[0]

    def value_and_gradient(self, points):
        spike, slab = (-((points / scale) ** 2) / 2 - np.log(scale) - LOG_ROOT for scale in self.SCALES)
        precisions = special.expit(spike - slab) * -np.diff(self.SCALES**-2) + self.SCALES[1] ** -2
        values = np.logaddexp(spike, slab).sum(axis=1) + self.likelihood.logpdf(points) - self.log_total
        return values, (self.estimate - points) @ self.precision - precisions * points


def test_tilted_scans_follow_the_combinations_of_many_spikes():
    target, rng = Counted(SpikesAndSlabs(10)), np.random.default_rng(1)
    prior = rng.normal(size=(256, 10)) * rng.choice(SpikesAndSlabs.SCALES, (256, 10))
    assert_right(weigh(target, Hints(prior=prior, rough=range(10)), rng, 0.01))
    assert target.evaluations < 300_000
