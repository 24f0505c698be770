"""Two climbs tell a ridge of the likelihood from a single maximum, however weak."""

import numpy as np
import pytest

from stancompare.analyses.at_maximum import FLAT, MOST_STEPS, _on_a_ridge
from stancompare.evidence.climbs import climb
from stancompare.evidence.target import Functions

LIKELIHOODS = {
    "only a sum matters": (lambda a, b: -((a + b - 1) ** 2), True),
    "only a product matters": (lambda a, b: -((a * np.exp(b) - 1) ** 2), True),
    "correlated": (lambda a, b: -((a + b - 1) ** 2) - 0.01 * a**2, False),
    "far weaker than the prior": (lambda a, b: -(a**2) - 1e-8 * b**2, False),
}


@pytest.mark.parametrize(("function", "is_ridge"), LIKELIHOODS.values(), ids=LIKELIHOODS)
@np.errstate(all="ignore")
def test_a_ridge_is_told_from_a_maximum(function, is_ridge):
    likelihood = Functions(lambda points: function(*points.T), None, np.full(2, 1e-5))
    ends = climb(
        likelihood.value_and_gradient, np.array([[0.3, -0.8], [1.0, 0.9]]), np.eye(2), MOST_STEPS, flat=FLAT
    ).ends
    assert _on_a_ridge(likelihood, *ends, np.ones(2)) == is_ridge
