"""Integrals over many blocks at once, from the gradient alone, against normalised densities."""

import numpy as np
import pytest
from scipy import special, stats

from stancompare.evidence.target import Functions
from stancompare.validation.block_integrals import Blocks, log_integrals


class TwoComponents:
    def rvs(self, size, random_state):
        return random_state.normal(size=size) + np.where(random_state.random(size) < 0.3, 16, 0)

    def logpdf(self, x):
        return np.logaddexp(np.log(0.7) + stats.norm.logpdf(x), np.log(0.3) + stats.norm.logpdf(x, 16))


def errors(log_density, points, size, has_valleys=False, fineness=1, **keywords):
    """Each block's log density is normalised, so its integral relative to a draw is 1 over the density there."""
    count = points.shape[1] // size

    def by_block(points):
        return log_density(points.reshape(len(points), count, size)).reshape(-1, count)

    def gradient(points):
        shifts = np.tile(1e-6 * np.eye(size), count)
        slopes = [(by_block(points + shift) - by_block(points - shift)) / 2e-6 for shift in shifts]
        return np.stack(slopes, axis=-1).reshape(points.shape)

    target = Functions(lambda points: by_block(points).sum(axis=1), gradient, np.empty(0))
    coordinates = np.arange(count * size).reshape(count, size)
    blocks = Blocks(target, points, coordinates, np.full((count, size), 0.3), has_valleys, fineness)
    with np.errstate(all="ignore"):
        return log_integrals(blocks, np.random.default_rng(2), **keywords) + by_block(points)


@pytest.mark.parametrize(
    ("distribution", "tolerance"),
    [
        (stats.norm(3, 0.001), 0.001),
        (stats.norm(0, 200), 0.001),
        (stats.t(3), 0.02),
        (stats.cauchy(), 0.04),
        (stats.loggamma(0.4), 0.02),
        (stats.logistic(), 0.02),
        (stats.laplace(), 0.1),
        (TwoComponents(), 0.05),
    ],
)
def test_one_coordinate_of_any_shape(distribution, tolerance):
    points = distribution.rvs(size=(200, 5), random_state=np.random.default_rng(1))
    misses = errors(lambda x: distribution.logpdf(x[..., 0]), points, 1, isinstance(distribution, TwoComponents))
    assert np.abs(misses).max() < tolerance
    assert abs(misses.mean()) < tolerance / 15


def test_correlated_normal_blocks_are_exact():
    normal = stats.multivariate_normal([1, -2, 0], [[4, 1.9, 0], [1.9, 1, 0.01], [0, 0.01, 0.01]])
    points = normal.rvs(size=(50, 4), random_state=1).reshape(50, 12)
    assert np.abs(errors(normal.logpdf, points, 3)).max() < 0.005


@pytest.mark.parametrize("sign", [1, -1])
def test_skewed_blocks_are_unbiased(sign):
    points = stats.loggamma(1.5).rvs(size=(1000, 8), random_state=1)
    misses = errors(lambda x: stats.loggamma.logpdf(x, 1.5).sum(axis=-1), points, 2, for_reciprocal=sign < 0)
    assert special.logsumexp(sign * misses) - np.log(misses.size) == pytest.approx(0, abs=0.003)


def test_a_jump_in_the_density_gives_no_number():
    def with_jump(x):
        return stats.norm.logpdf(x[..., 0]) + (x[..., 0] > 0.5)

    assert np.isnan(errors(with_jump, np.random.default_rng(1).normal(size=(100, 3)), 1)).all()


def test_finer_steps_remove_the_bias_of_the_usual_ones():
    points = stats.loggamma(3).rvs((100, 3), random_state=np.random.default_rng(1))
    usual, fine = (errors(stats.loggamma(3).logpdf, points, 1, fineness=fineness).mean() for fineness in (1, 30))
    assert abs(fine) < min(abs(usual) / 5, 1e-4)
