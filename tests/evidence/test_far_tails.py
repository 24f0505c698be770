import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stancompare.evidence.far_tails import FARTHEST, continued, limits_of

LIMITS = np.array([[-FARTHEST, -np.inf], [FARTHEST, np.inf]])


@given(st.floats(-1e5, -601), st.floats(0.001, 5))
def test_a_gamma_tail_is_continued_with_its_gradient_in_the_shape(log_rate, shape):
    def evaluate(points):
        u, a = points.T
        return np.where(u > -700, a * u - np.exp(u), np.nan), np.column_stack([a - np.exp(u), u])

    values, gradients = continued(evaluate, np.array([[log_rate, shape], [0, shape]]), LIMITS)
    assert values[0] == pytest.approx(shape * log_rate) and np.isnan(values[1])
    assert gradients[0] == pytest.approx([shape, log_rate])


def test_a_curved_tail_is_not_continued():
    values, _ = continued(lambda x: (-np.sum(x**2, axis=1) / 2e6, -x / 1e6), np.array([[-900.0, 0]]), LIMITS)
    assert np.isnan(values).all()


@pytest.mark.parametrize(
    ("low", "high", "limits"),
    [(0, np.inf, (-600, 600)), (0, 1, (-600, 20)), (1, np.inf, (-20, 600)), (-np.inf, 1, (-20, 600))],
)
def test_a_bound_other_than_0_is_reached_much_sooner(low, high, limits):
    assert limits_of(np.array([low]), np.array([high])) == pytest.approx(limits, abs=0.1)
