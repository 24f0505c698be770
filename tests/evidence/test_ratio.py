import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from stancompare.evidence.prior_mc import prior_mc
from stancompare.evidence.ratio import distant_mass, moment_matched, reweighted, tail_shape


def normal(mean, scale):
    return lambda points: -0.5 * np.sum(((points - mean) / scale) ** 2, axis=-1)


@given(st.integers(0, 999), st.sampled_from([1, 3, 30]), st.floats(0, 4), st.floats(0.5, 1.6))
def test_moment_matching_finds_the_ratio_of_two_normal_integrals(seed, k, shift, scale):
    rng = np.random.default_rng(seed)
    draws = rng.normal(size=(4, 500, k))
    mean, scales = np.eye(k)[0] * shift, np.where(np.arange(k) == 0, scale, 1)
    estimate = moment_matched(draws, normal(0, 1)(draws), normal(mean, scales), (k / 2 * np.log(2 * np.pi), 0), rng)
    assert estimate.sound(0.1) or k == 30
    assert not estimate.sound(0.1) or abs(estimate.log_value - np.log(scale)) <= 4 * estimate.mcse + 1e-9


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
