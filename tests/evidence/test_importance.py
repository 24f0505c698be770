"""Importance sampling with no chains, on densities that integrate to 1."""

import numpy as np
import pytest
from evidence.targets import Counted, Funnel, LogGamma, Mixture, Normal, Regression, Student, assert_right, weighed
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from stancompare.evidence.hints import Hints
from stancompare.evidence.importance import weigh
from stancompare.evidence.importance.mixture import resampled
from stancompare.evidence.routes import settle
from stancompare.evidence.survey import survey_draws
from stancompare.evidence.target import Functions


@pytest.mark.parametrize("target", [Normal(1), Normal(80), LogGamma(12), Student(3, df=3)])
def test_known_integrals(target):
    assert_right(weighed(target, target.dimension))


@pytest.mark.parametrize(("target", "funnels"), [(LogGamma(2), []), (Funnel(8), [7]), (Regression(24, 40), [])])
def test_errors_can_be_taken_at_face_value(target, funnels):
    results = [weighed(target, target.dimension, seed, funnels=funnels) for seed in range(40)]
    scores = np.array([result.log_value / result.mcse for result in results])
    assert stats.chi2.ppf(0.001, 40) < scores @ scores < stats.chi2.ppf(0.999, 40)
    assert abs(scores.mean()) < 0.55


def test_many_coefficients_need_no_chains_to_lead_the_proposal_away_from_the_mode():
    target = Counted(Regression(60, 300))
    assert_right(weighed(target, 60))
    assert target.gradients < 15_000  # one round of short chains alone takes over 20,000


@settings(max_examples=8)
@given(st.floats(0.02, 0.98), st.floats(-7, -4), st.floats(0.2, 1))
def test_draws_give_each_mode_its_share(share, centre, scale):
    result = weighed(Mixture([share, 1 - share], [Normal(2, scale, centre), Normal(2, centre=3.0)]), 2)
    assert_right(result)
    assert np.mean(result.draws(4, 1000, np.random.default_rng(1))[..., 0] < -1) == pytest.approx(share, abs=0.03)


def test_a_scan_follows_a_hundred_narrow_peaks():
    def log_density(u):
        ripple = np.logaddexp(np.log(0.5), np.log(0.5) + 40 * np.cos(60 * u[:, 0]) - 40 - np.log(special.i0e(40)))
        return ripple + stats.norm.logpdf(u[:, 0], 0, 3) + stats.norm.logpdf(u[:, 1], np.sin(u[:, 0]))

    assert_right(weighed(Functions(log_density, None, np.full(2, 1e-6)), 2, rough=[0]))


def test_countless_modes_are_not_vouched_for():
    part = Normal(12, scale=0.2, centre=3.0)
    target = Functions(lambda x: part.log_density(np.abs(x)), lambda x: part.gradient(np.abs(x)) * np.sign(x), None)
    assert [problem.code for problem in weighed(target, 12).problems] == ["uncovered-mode"]


def test_a_density_without_an_integral_is_not_vouched_for():
    assert not weighed(Functions(lambda x: -np.log1p(x[:, 0] ** 2) / 2, None, np.full(1, 1e-5)), 1).sound


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=30), st.integers(1, 200))
def test_resampling_gives_each_point_its_due_within_one(weights, count):
    weights = np.array(weights)
    counts = np.bincount(resampled(weights, count, np.random.default_rng(1)), minlength=len(weights))
    assert np.abs(counts - count * weights / weights.sum()).max() < 1 + 1e-9


def settled(target, draws, **options):
    rng, hints = np.random.default_rng(1), Hints()
    return settle(survey_draws(draws, target, hints, rng), hints, rng, 0.01, **options)


def test_chains_that_stop_short_of_a_neck_are_corrected_with_no_hint():
    draws = Funnel(10).chains(np.random.default_rng(1), 1200).reshape(-1, 10)
    result = settled(Funnel(10), draws[draws[:, -1] > -1.4][:4000].reshape(4, 1000, 10), diverged=0.01)
    assert_right(result)
    assert result.corrected[0].code == "divergences"


def test_a_second_route_that_finds_less_than_the_chains_withholds():
    target = Normal(2)
    halved = weighed(Functions(lambda x: target.log_density(x) - np.log(2), target.gradient, None), 2)
    result = settled(target, target.chains(np.random.default_rng(1)), tried=halved)
    assert [problem.code for problem in result.problems] == ["routes-disagree"]


def two_summits():
    """The first three coordinates are hubs, and no line along one of them joins the two modes."""
    centres = np.array([[0.5, 0.3, -0.5, 0, 0, 0], [-1.2, -0.3, -1.5, 0, 0, 0]])
    return Mixture([0.5, 0.5], [Normal(6, np.array([0.1, 0.1, 0.1, 1, 1, 1]), centre) for centre in centres])


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_scales_can_have_a_second_mode_that_no_scan_crosses(seed):
    rng = np.random.default_rng(seed)
    assert_right(weigh(two_summits(), Hints(prior=rng.normal(size=(256, 6)), funnels=[0, 1], noise=[2]), rng, 0.01))


def test_a_correction_covers_the_mode_that_the_chains_missed():
    target, rng, hints = two_summits(), np.random.default_rng(1), Hints(funnels=[0, 1], noise=[2])
    result = settle(survey_draws(target.parts[0].chains(rng), target, hints, rng), hints, rng, 0.01)
    assert_right(result)
    assert result.corrected[0].code == "uncovered-mode"
