import itertools

import numpy as np
import pytest
from evidence.targets import Funnel, LogGamma, Mixture, Normal, Student
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from stancompare.evidence.bridge import bridge


def run(target, draws=None, seed=1, **options):
    draws = target.chains(np.random.default_rng(seed)) if draws is None else draws
    return bridge(draws, target.log_density, target.gradient, seed=seed, **options)


def assert_right(result, largest_error, exact=0.0):
    assert not result.problems
    assert result.mcse < largest_error
    assert abs(result.log_evidence - exact) < 4 * result.mcse


def codes(result):
    assert result.log_evidence is None
    return [problem.code for problem in result.problems]


@pytest.mark.parametrize(
    ("target", "largest_error"),
    [
        (Normal(1), 2e-4),
        (Normal(150), 1e-3),
        (LogGamma(3), 5e-4),
        (LogGamma(40), 5e-3),
        (Student(2, df=3), 1e-3),
        (Student(8, df=5), 5e-3),
        (Funnel(20), 2e-3),
    ],
)
def test_known_integrals(target, largest_error):
    assert_right(run(target), largest_error)


@pytest.mark.parametrize("target", [LogGamma(2), Funnel(6)])
def test_errors_can_be_taken_at_face_value_with_autocorrelated_draws(target):
    results = [run(target, target.chains(np.random.default_rng(seed), 1500, 0.5), seed) for seed in range(40)]
    squares = sum((result.log_evidence / result.mcse) ** 2 for result in results)
    assert stats.chi2.ppf(0.001, 40) < squares < stats.chi2.ppf(0.999, 40)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.floats(-8, 8), min_size=6, max_size=6), st.floats(-1e6, 1e6), st.floats(-1e5, 1e5))
def test_units_offsets_and_constants_change_nothing(log_scales, offset, constant):
    target, scales = Funnel(6), 10.0 ** np.array(log_scales)
    draws = target.chains(np.random.default_rng(1))
    moved = bridge(
        (draws + offset) * scales,
        lambda points: target.log_density(points / scales - offset) + constant,
        lambda points: target.gradient(points / scales - offset) / scales,
        seed=1,
    )
    assert moved.log_evidence - constant - np.log(scales).sum() == pytest.approx(run(target).log_evidence, abs=1e-6)


def test_differences_stand_in_for_the_gradient():
    target = LogGamma(6)
    draws = target.chains(np.random.default_rng(1))
    assert bridge(draws, target.log_density, seed=1).log_evidence == pytest.approx(run(target).log_evidence, abs=1e-6)


@pytest.mark.parametrize("with_gradient", [True, False])
def test_bounds_need_no_jacobian(with_gradient):
    laws = stats.beta(2, 5, 3, 4), stats.gamma(0.7, 1), stats.weibull_max(2, -1), stats.norm(5)
    draws = np.stack([law.rvs((4, 1000), random_state=seed) for seed, law in enumerate(laws)], axis=2)
    lower, upper = np.transpose([law.support() for law in laws])

    def log_density(x):
        return sum(law.logpdf(column) for law, column in zip(laws, x.T, strict=True)) + 2

    def gradient(x):
        a, b, c, d = x.T
        return np.column_stack([1 / (a - 3) - 4 / (7 - a), -0.3 / (b - 1) - 1, 1 / (c + 1) - 2 * (c + 1), 5 - d])

    result = bridge(draws, log_density, gradient if with_gradient else None, lower=lower, upper=upper, seed=1)
    assert_right(result, 0.002, exact=2)
    with pytest.raises(ValueError, match="coordinate 2 of the draws"):
        bridge(draws, log_density, lower=0)


def test_one_chain_and_a_wall():
    draws = np.abs(np.random.default_rng(1).standard_normal((4001, 2)))
    result = bridge(draws, lambda x: np.where((x > 0).all(axis=1), -(x**2).sum(axis=1) / 2, np.nan), seed=1)
    assert_right(result, 2e-3, np.log(np.pi / 2))


def test_more_proposal_draws_reach_a_target_or_the_budget():
    target = LogGamma(5)
    usual, finer, impossible = (run(target, target_mcse=mcse) for mcse in (0.01, 2e-4, 1e-9))
    assert usual.mcse > 2e-4
    assert_right(finer, 2e-4)
    assert usual.proposal_draws < finer.proposal_draws < impossible.proposal_draws == 2**20
    assert (finer.target_reached, impossible.target_reached) == (True, False)


NEAR, FAR = Normal(3), Normal(3, scale=0.3, centre=-15.0)


def test_modes_are_weighed_by_their_mass_and_not_by_their_chains():
    rng = np.random.default_rng(1)
    result = run(Mixture([0.1, 0.9], [NEAR, FAR]), np.concatenate([NEAR.chains(rng)[:3], FAR.chains(rng)[:1]]))
    assert_right(result, 1e-3)
    assert result.modes == 2


def test_modes_between_which_the_chains_move():
    rng, other = np.random.default_rng(1), Normal(3, centre=4.0)
    draws = np.where(rng.random((4, 1000, 1)) < 0.3, NEAR.chains(rng), other.chains(rng))
    assert_right(run(Mixture([0.3, 0.7], [NEAR, other]), draws), 0.005)


def test_a_mode_without_draws_withholds():
    result = run(Mixture([0.7, 0.3], [NEAR, Normal(3, centre=-15.0)]), NEAR.chains(np.random.default_rng(1)))
    assert codes(result) == ["uncovered-mode"]
    assert "30%" in result.problems[0].message


def test_a_slight_mode_without_draws_widens_the_error():
    result = run(Mixture([0.995, 0.005], [NEAR, Normal(3, centre=-15.0)]), NEAR.chains(np.random.default_rng(1)))
    assert result.mcse == pytest.approx(0.005, rel=0.02)


def test_one_mode_missing_among_eight_is_noticed():
    part, rng = Normal(30, scale=0.2, centre=3.0), np.random.default_rng(1)
    signs = np.ones((7, 1, 30))
    signs[:, 0, :3] = list(itertools.product([1, -1], repeat=3))[:7]
    draws = signs * part.transform(rng.standard_normal((7, 1000, 30)))

    def flips(x):
        return np.where(np.arange(30) < 3, np.sign(x), 1)

    result = bridge(
        draws, lambda x: part.log_density(x * flips(x)), lambda x: part.gradient(x * flips(x)) * flips(x), seed=1
    )
    assert (codes(result), result.modes) == (["uncovered-mode"], 8)


def test_countless_modes_withhold():
    part = Normal(12, scale=0.2, centre=3.0)
    result = bridge(part.chains(np.random.default_rng(1)), lambda x: part.log_density(np.abs(x)), seed=1)
    assert codes(result) == ["uncovered-mode"]


def test_chains_that_stop_short_of_a_funnels_neck_withhold():
    target = Funnel(10)
    draws = target.chains(np.random.default_rng(1), 1200).reshape(-1, 10)
    result = run(target, draws[draws[:, -1] > -1.4][:4000].reshape(4, 1000, 10))
    # Which check objects depends on whether the proposal finds its own way into the neck.
    assert codes(result) in (["unexplored-tail"], ["draws-mismatch"])


def test_chains_that_disagree_or_crawl_withhold():
    draws = NEAR.chains(np.random.default_rng(1))
    assert codes(run(NEAR, draws + np.array([0, 0, 0, 1])[:, None, None])) == ["not-converged"]
    assert codes(run(Normal(1), Normal(1).chains(np.random.default_rng(3), 150)[:2])) == ["few-draws"]
    draws[0] = draws[0, 0]
    assert codes(run(NEAR, draws))[0] == "not-converged"


def test_draws_from_another_density_withhold():
    assert codes(run(Normal(10), 1.2 * Normal(10).chains(np.random.default_rng(1)))) == ["draws-mismatch"]
    walled = bridge(
        NEAR.chains(np.random.default_rng(1)), lambda x: np.where(x[:, 0] > 2, -np.inf, NEAR.log_density(x)), seed=1
    )
    assert codes(walled) == ["draws-mismatch"]


def test_a_posterior_that_no_proposal_fits_withholds():
    assert codes(run(Student(60, df=1))) in (["poor-overlap"], ["heavy-tails"])


@pytest.mark.parametrize(
    ("draws", "density", "message"),
    [
        (np.zeros(500), NEAR.log_density, "shape"),
        (np.ones((4, 20, 3)), NEAR.log_density, "100 draws"),
        (np.full((500, 3), np.nan), NEAR.log_density, "finite"),
        (np.ones((500, 3)), NEAR.log_density, "never changes"),
        (NEAR.chains(np.random.default_rng(1)), lambda x: 0.0, "must map"),
    ],
)
def test_bad_input(draws, density, message):
    with pytest.raises(ValueError, match=message):
        bridge(draws, density, seed=1)


def test_an_estimate_that_fails_after_more_proposal_draws_says_why():
    target, evaluated = LogGamma(5), []

    def log_density(points):
        evaluated.append(len(points))
        return target.log_density(points) if sum(evaluated) < 50_000 else np.full(len(points), np.inf)

    result = bridge(target.chains(np.random.default_rng(1)), log_density, target.gradient, seed=1, target_mcse=1e-9)
    assert codes(result) == ["poor-overlap"]
