"""Control variates, on normal draws."""

import numpy as np

from stancompare.validation.controls import controlled, stein_controls


def test_they_lower_the_error_and_leave_no_bias():
    rng, misses = np.random.default_rng(1), []
    for _ in range(300):
        draws = rng.normal(size=(4, 100, 3))
        weights = np.exp(0.5 * np.concatenate(draws) - 0.125)
        steadier = controlled(weights, stein_controls(draws, -draws))
        misses.append([weights.mean() - 1, steadier.mean() - 1])
    plain, steady = np.transpose(misses)
    assert steady.std() < plain.std() / 4
    assert abs(steady.mean()) < 3 * steady.std() / np.sqrt(len(steady))
