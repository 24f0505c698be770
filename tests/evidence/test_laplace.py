from functools import partial

import numpy as np
import pytest
from evidence.targets import LogGamma, Normal
from hypothesis import given, settings
from hypothesis import strategies as st

from stancompare.evidence.laplace import find_mode, log_volume
from stancompare.evidence.target import Functions, difference_hessian


def test_exact_for_a_normal():
    target = Normal(20, centre=3.0)
    mode = find_mode(target.value_and_gradient, target.hessian, np.zeros(20))
    assert mode.value + log_volume(mode) == pytest.approx(0, abs=1e-9)
    assert mode.axes().T @ mode.axes() == pytest.approx(target.root.T @ target.root)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.floats(-9, 9), min_size=3, max_size=3), st.floats(-1e8, 1e8), st.floats(-6, 6))
def test_gives_stirlings_formula_in_any_units(log_scales, offset, start):
    target, scales = LogGamma(3, shape=4.0), 10.0 ** np.array(log_scales)

    def value_and_gradient(points):
        values, gradients = target.value_and_gradient(points / scales - offset)
        return values, gradients / scales

    mode = find_mode(
        value_and_gradient, lambda u: -np.diag(np.exp(u / scales - offset) / scales**2), (offset + start) * scales
    )
    stirling = 4 * np.log(4) - 4 + np.log(2 * np.pi / 4) / 2 - np.log(6)
    assert mode.value + log_volume(mode) - np.log(scales).sum() == pytest.approx(3 * stirling, abs=2e-6)


IRREGULAR = {
    "at infinity": (lambda x, y: -np.exp(-x) - y**2, lambda x, y: (np.exp(-x), -2 * y)),
    "unbounded": (lambda x, y: x - y**2, lambda x, y: (1 + 0 * x, -2 * y)),
    "ridge": (lambda x, y: -((x + y) ** 2), lambda x, y: (-2 * (x + y), -2 * (x + y))),
    "curved ridge": (lambda x, y: -((x * y - 1) ** 2), lambda x, y: (-2 * (x * y - 1) * y, -2 * (x * y - 1) * x)),
    "unused": (lambda x, y: -(y**2), lambda x, y: (0 * x, -2 * y)),
    "flat top": (lambda x, y: -(x**4) - y**2, lambda x, y: (-4 * x**3, -2 * y)),
    "kink": (lambda x, y: -np.abs(x) - x**2 - y**2, lambda x, y: (-np.sign(x) - 2 * x, -2 * y)),
    "wall": (lambda x, y: np.where(x > 0, -((x + 1) ** 2) - y**2, -np.inf), lambda x, y: (-2 * (x + 1), -2 * y)),
}


@pytest.mark.parametrize("name", IRREGULAR)
def test_no_mode_unless_it_is_regular(name):
    value, gradient = IRREGULAR[name]
    steps = np.full(2, 1e-5)
    target = Functions(lambda u: value(*u.T), lambda u: np.column_stack(gradient(*u.T)), steps)
    assert (
        find_mode(target.value_and_gradient, partial(difference_hessian, target, steps), np.array([0.7, 0.4])) is None
    )
