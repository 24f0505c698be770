import tracemalloc

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

from stancompare.validation.psis import loo_weights, psis_loo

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
