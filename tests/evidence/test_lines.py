"""Modes that no chain visits and no climb from a scattered start meets."""

from functools import partial

import numpy as np
import pytest
from scipy import special, stats

from stancompare.evidence.hints import Hints
from stancompare.evidence.laplace import find_mode
from stancompare.evidence.survey import survey_draws
from stancompare.evidence.target import Functions, difference_hessian


def modes_seen_from(start, log_density, **options):
    """Survey draws that stay around the maximum above `start`."""
    rng, steps = np.random.default_rng(1), np.full(len(start), 1e-6)
    target = Functions(log_density, None, steps)
    hessian = partial(difference_hessian, target, steps * 10)
    mode = find_mode(target.value_and_gradient, hessian, np.array(start))
    noise = rng.standard_normal((4, 500, len(start)))
    draws = mode.point + noise @ mode.axes() if mode else start + noise / 20
    return survey_draws(draws, target, Hints(hessian=hessian, **options), rng).modes


@pytest.mark.parametrize(("seed", "first_time"), [(1, 0), (2, -200), (3, 50)])
def test_the_true_period_is_found_from_a_false_one(seed, first_time):
    rng = np.random.default_rng(seed)
    t, period = first_time + rng.uniform(0, 400, 40), rng.uniform(1.5, 9)
    y = 2 * np.sin(2 * np.pi * t / period + rng.uniform(0, 6)) + rng.normal(size=40)

    def log_density(u):
        share = special.expit(u[:, :1])
        angle = 2 * np.pi * t / (1 + 19 * share)
        misses = y - u[:, 1:2] * np.cos(angle) - u[:, 2:] * np.sin(angle)
        return np.log(share * (1 - share))[:, 0] - np.sum(misses**2, axis=1) / 2 - np.sum(u[:, 1:] ** 2, axis=1) / 8

    best = modes_seen_from([1.5, 0.3, 0.3], log_density).maxima[0]
    assert 1 + 19 * special.expit(best.point[0]) == pytest.approx(period, rel=0.005)


def test_every_combination_of_spikes_gets_its_mass():
    estimate, covariance = np.array([0.7, -0.6]), np.array([[0.04, 0.02], [0.02, 0.04]])

    def log_density(b):
        prior = np.logaddexp(stats.norm.logpdf(b, 0, 0.001), stats.norm.logpdf(b, 0, 2) - 6)
        return prior.sum(axis=1) + np.atleast_1d(stats.multivariate_normal.logpdf(b, estimate, covariance))

    exact = [
        stats.multivariate_normal.logpdf(estimate, None, covariance + np.diag(np.where(slab, 4, 1e-6))) - 6 * sum(slab)
        for slab in [(1, 1), (1, 0), (0, 1), (0, 0)]
    ]
    assert modes_seen_from(estimate, log_density).log_masses == pytest.approx(sorted(exact, reverse=True), abs=0.01)


def test_a_unit_vector_has_both_of_its_mirror_modes_and_their_mass():
    def log_density(u):
        direction = u[:, :3] / np.linalg.norm(u[:, :3], axis=1, keepdims=True)
        return -np.sum(u[:, :3] ** 2, axis=1) / 2 - np.sum((u[:, 3:] * direction - [0.6, 0.8, 0]) ** 2, axis=1) * 200

    modes = modes_seen_from([0.9, 1.2, 0, 1], log_density, unit_vectors=[slice(0, 3)])
    assert sorted(mode.point[3] for mode in modes.maxima) == pytest.approx([-1, 1], abs=0.01)
    # Each sign gives the normal integral over slope * direction, whose volume element is about 1, over 4 pi directions.
    exact = 1.5 * np.log(2 * np.pi) + 1.5 * np.log(np.pi / 200) - np.log(4 * np.pi)
    assert modes.log_masses == pytest.approx([exact, exact], abs=0.3)
