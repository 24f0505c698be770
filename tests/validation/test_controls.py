"""Control variates, on normal draws."""

import numpy as np

from stancompare.evidence.target import Functions
from stancompare.validation.controls import controlled, stein_controls


def normal_around(mean):
    return Functions(lambda x: -np.sum((x - mean) ** 2, axis=1) / 2, lambda x: mean - x, None)


def test_they_make_a_quadratic_exact_and_notice_foreign_draws():
    draws = np.random.default_rng(1).normal(size=(4, 500, 2))
    values = np.concatenate(draws[..., :1] ** 2 + draws[..., 1:] * (1 + draws[..., :1]))
    assert abs(controlled(stein_controls(draws, normal_around(0)))(values).mean() - 1) < 0.003
    assert stein_controls(draws, normal_around(0.5)) is None


def test_they_lower_the_error_and_leave_no_bias():
    rng, misses = np.random.default_rng(1), []
    for _ in range(300):
        draws = rng.normal(size=(4, 100, 3))
        weights = np.exp(0.5 * np.concatenate(draws) - 0.125)
        steadier = controlled(stein_controls(draws, normal_around(0)))(weights)
        misses.append([weights.mean() - 1, steadier.mean() - 1])
    plain, steady = np.transpose(misses)
    assert steady.std() < plain.std() / 4
    assert abs(steady.mean()) < 3 * steady.std() / np.sqrt(len(steady))
