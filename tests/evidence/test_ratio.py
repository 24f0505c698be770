import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from stancompare.evidence.prior_mc import prior_mc
from stancompare.evidence.ratio import Multiplied, distant_mass, reweighted, tail_shape
from stancompare.evidence.target import Functions


def normal(mean, scale):
    return lambda points: -0.5 * np.sum(((points - mean) / scale) ** 2, axis=-1)


@given(st.integers(0, 999), st.sampled_from([1, 3, 30]), st.floats(0.5, 3))
def test_a_multiplied_target_has_its_exact_gradient_from_few_differences(seed, k, width):
    def log_factors(points):
        return -((points[:, 1:] * np.exp(points[:, :1]) / width) ** 2) / 2

    points = np.random.default_rng(seed).normal(size=(50, 1 + k))
    target = Multiplied(Functions(normal(0, 1), np.negative, None), log_factors, points)
    values, gradients = target.value_and_gradient(points)
    exact = np.column_stack([2 * log_factors(points).sum(axis=1), 2 * log_factors(points) / points[:, 1:]]) - points
    assert values == pytest.approx(normal(0, 1)(points) + log_factors(points).sum(axis=1))
    assert gradients == pytest.approx(exact, rel=1e-4, abs=1e-3)
    assert len(target.groups) == 2


def test_one_draw_that_carries_all_the_weight_is_noticed_however_low_the_weights_are():
    log_weights = -1e290 * np.random.default_rng(1).uniform(1, 2, (1, 4000))
    assert not reweighted(log_weights).sound(0.05)


def test_reweighting_to_a_distant_density_is_not_sound():
    draws = np.random.default_rng(1).normal(size=(4, 1000, 1))
    assert not reweighted(normal(5, 1)(draws) - normal(0, 1)(draws)).sound(0.1)
    assert not reweighted(np.full((4, 1000), -np.inf)).sound(0.1)


@pytest.mark.parametrize("k", [-0.5, 0.3, 0.9])
def test_tail_shape(k):
    assert tail_shape(stats.genpareto(k).rvs(200_000, random_state=1)) == pytest.approx(k, abs=0.15)


def test_prior_mc_and_its_effective_size():
    estimate = prior_mc(np.log([1, 1, 2, 4.0]) - 1000)
    assert (estimate.log_value, estimate.ess) == pytest.approx((np.log(2) - 1000, 64 / 22))


@pytest.mark.parametrize(("width", "missed"), [(1.0, True), (4.0, False)])
def test_a_mode_that_another_prior_makes_dominant_is_noticed(width, missed):
    def with_prior(scale):
        return lambda x: normal(0, scale)(x) + 3 * stats.t(4, 12, 0.1).logpdf(x[:, 0])

    grid = np.linspace(11, 13, 2001)[:, None]
    points = np.random.default_rng(1).choice(grid, 4000, p=special.softmax(with_prior(2)(grid)))
    log_p, log_q = with_prior(2), with_prior(width)
    scouts = np.random.default_rng(2).normal(0, 2, (100, 1))
    assert distant_mass(points, log_p(points), log_q(points) - log_p(points), log_p, log_q, scouts) == missed
