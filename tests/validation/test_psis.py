import tracemalloc

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

from stancompare.validation import psis
from stancompare.validation.psis import loo_weights, psis_loo, subset_loo

Y = np.array([0.3, -1.1, 0.9, 2.4, -0.2, 0.6])


def log_lik(seed, draws=2000):
    """A normal mean with a flat prior and unit variance."""
    return stats.norm.logpdf(Y, np.random.default_rng(seed).normal(Y.mean(), 1 / np.sqrt(len(Y)), (draws, 1)))


@given(st.integers(0, 99), st.integers(1, 700), st.sampled_from([200, 2000]), st.sampled_from([0.3, 1.0]))
def test_streaming_equals_arviz_on_the_whole_matrix(seed, rows, draws, efficiency):
    values = log_lik(seed, draws)
    loo = psis_loo((values[first : first + rows] for first in range(0, draws, rows)), draws, efficiency)
    log_weights, pareto_k = array_stats.psislw(values.T, r_eff=efficiency)
    elpd = logsumexp(log_weights + values.T, axis=1)
    variance = np.sum(np.exp(2 * log_weights) * (np.exp(values.T - elpd[:, None]) - 1) ** 2, axis=1)
    np.testing.assert_allclose(loo.elpd, elpd, atol=1e-10)
    np.testing.assert_allclose(loo.pareto_k, pareto_k, atol=1e-10)
    np.testing.assert_allclose(loo.lpd, logsumexp(values, axis=0) - np.log(draws))
    np.testing.assert_allclose(loo.mcse, np.sqrt(variance / efficiency), rtol=0.2)


def test_it_finds_the_exact_values_within_their_errors():
    others = (Y.sum() - Y) / (len(Y) - 1)
    exact = stats.norm.logpdf(Y, others, np.sqrt(1 + 1 / (len(Y) - 1)))
    loo = psis_loo([log_lik(1, 4000)], 4000)
    assert np.all(np.abs(loo.elpd - exact) < 4 * loo.mcse)


def test_a_constant_column_is_exact_and_an_infinite_one_is_no_number():
    values = log_lik(1)
    values[:, 0], values[7, 1] = -1.5, -np.inf
    loo = psis_loo([values], len(values))
    assert loo.elpd[0] == pytest.approx(-1.5)
    assert np.isfinite(loo.elpd).tolist() == [True, False, True, True, True, True]


def test_memory_stays_far_below_the_whole_matrix():
    draws, n = 2000, 20_000
    tracemalloc.start()
    psis_loo((np.full((20, n), -1.0) for _ in range(draws // 20)), draws)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < draws * n * 8 / 3


def test_the_weights_for_predictions_equal_arviz():
    values = log_lik(3)
    np.testing.assert_allclose(loo_weights(values).T, np.exp(array_stats.psislw(values.T)[0]), rtol=1e-8)


def large_sample(n, outlier=0.0):
    """A normal mean with a flat prior: the exact terms, the log likelihood, and the numbers of draws used."""
    y = np.r_[outlier, np.random.default_rng(n).normal(size=n - 1)]
    exact, used = stats.norm.logpdf(y, (y.sum() - y) / (n - 1), np.sqrt(1 + 1 / (n - 1))), []

    def at(points):
        used.append(len(points))
        for block in np.array_split(points, 1 + len(points) // 20):
            yield -0.5 * (y - block) ** 2 - 0.5 * np.log(2 * np.pi)

    return exact, at, used, lambda seed: np.random.default_rng(seed).normal(y.mean(), 1 / np.sqrt(n), (4000, 1))


@pytest.mark.parametrize("outlier", [0.0, 30.0])
def test_a_subset_of_the_draws_states_its_error_truly(monkeypatch, outlier):
    monkeypatch.setattr(psis, "CHEAP_TERMS", 0)
    exact, at, used, draws = large_sample(3000, outlier)
    results = [psis.subset_loo(at, draws(seed)) for seed in range(60)]
    scores = [(loo.elpd.sum() - exact.sum()) / np.sqrt(loo.shared_variance) for loo in results]
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.4
    assert max(loo.shared_variance for loo in results) < 0.5**2
    assert np.median(used) < 500
    assert all(abs(loo.elpd[0] - exact[0]) < 5 * loo.mcse[0] + 1e-6 for loo in results)


def test_an_observation_that_moves_the_posterior_far_gets_every_draw(monkeypatch):
    monkeypatch.setattr(psis, "CHEAP_TERMS", 0)
    _, at, _, draws = large_sample(3000, 300.0)
    loo, whole = psis.subset_loo(at, draws(1)), psis_loo(at(draws(1)), 4000)
    assert loo.draws == 4000 and loo.pareto_k[0] > 0.7 and not loo.steady[0]
    np.testing.assert_allclose(loo.elpd, whole.elpd, atol=2e-3)
    np.testing.assert_allclose(loo.lpd, whole.lpd)


def test_among_very_many_observations_only_the_widest_weights_keep_a_tail():
    rng = np.random.default_rng(1)
    spreads, points = rng.uniform(0.1, 0.3, 12_000), rng.normal(size=(400, 1))
    spreads[0] = 0.8
    loo = subset_loo(lambda some: iter([some * spreads]), points)
    assert (np.count_nonzero(loo.pareto_k), loo.pareto_k[0] != 0) == (9_999, True)
    np.testing.assert_allclose(loo.elpd[1:], -np.log(np.exp(-points * spreads[1:]).mean(axis=0)), atol=0.01)
