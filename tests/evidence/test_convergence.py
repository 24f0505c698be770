import numpy as np
import pytest
from arviz_stats.base import array_stats
from evidence.targets import LogGamma, Normal

from stancompare.evidence.convergence import convergence, ess


@pytest.mark.parametrize("correlation", [-0.3, 0, 0.8])
def test_agrees_with_arviz(correlation):
    draws = LogGamma(80).chains(np.random.default_rng(1), 1001, correlation)
    draws[0, :, 0] *= 1.5
    checks, series = convergence(draws), np.moveaxis(draws, 2, 0)
    assert checks.rhat == pytest.approx(array_stats.rhat(series), abs=1e-4)
    assert checks.ess_bulk == pytest.approx(array_stats.ess(series, method="bulk"), rel=0.05)
    assert checks.ess_tail == pytest.approx(array_stats.ess(series, method="tail", prob=(0.05, 0.95)), rel=0.05)


def test_ess_of_an_autoregression():
    series = Normal(1).chains(np.random.default_rng(1), 20_000, 0.6)[..., 0]
    assert ess(series) == pytest.approx(80_000 * 0.4 / 1.6, rel=0.07)


def test_a_coordinate_that_never_moves_fails():
    draws = Normal(2).chains(np.random.default_rng(1))
    assert convergence(draws).ok
    draws[..., 1] = 3
    assert not convergence(draws).ok
