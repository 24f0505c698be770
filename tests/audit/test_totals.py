"""The sums and integrals that test a hand-written likelihood, against known totals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from stancompare.audit.likelihood.totals import Totals, constant_totals, log_areas, log_sums

ROWS = np.arange(3)
SHAPES = {
    "normal": (stats.norm.logpdf, -np.inf, np.inf),
    "heavy tails": (stats.t(0.7).logpdf, -np.inf, np.inf),
    "a corner at the peak": (stats.laplace_asymmetric(0.3).logpdf, -np.inf, np.inf),
    "corners away from the peak": (stats.trapezoid(0.2, 0.7).logpdf, -np.inf, np.inf),
    "jumps": (stats.truncnorm(-0.4, 1.7).logpdf, -np.inf, np.inf),
    "a pole": (stats.gamma(0.3).logpdf, 0, np.inf),
}


@pytest.mark.parametrize("shape", SHAPES)
@given(st.floats(-4, 4), st.floats(-3, 3), st.floats(-1, 1))
def test_an_area_is_found_at_any_location_and_scale(shape, log_scale, shift, log_area):
    log_density, low, high = SHAPES[shape]
    scale = 10.0**log_scale
    centre = 0 if low == 0 else shift * scale / 10

    def scaled(rows, x):
        return log_density((x - centre) / scale) - np.log(scale) + log_area

    totals = log_areas(
        scaled, ROWS[:1], np.full((1, 1), low), np.full((1, 1), high), np.full((1, 1), centre + scale / 2)
    )
    assert (totals.logs[0], totals.unsure[0]) == (pytest.approx(log_area, abs=1e-5), False)


def test_a_pole_that_rounding_hides_leaves_the_area_unsure():
    totals = log_areas(
        lambda _, x: stats.beta(2, 0.05).logpdf(x), ROWS, np.zeros((3, 1)), np.ones((3, 1)), np.full((3, 1), 0.5)
    )
    assert totals.unsure.all()


@given(st.floats(0.01, 60), st.sampled_from([1.0, 0.5, 2.3]))
def test_a_sum_over_counts_is_its_total(rate, total):
    def log_probability(rows, values):
        return np.full(len(rows), stats.poisson(rate).logpmf(values[0]) + np.log(total))

    totals = log_sums(log_probability, log_probability, ROWS, np.array([[0], [3], [40]]), 0, np.inf)
    assert not totals.unsure.any()
    np.testing.assert_allclose(totals.logs, np.log(total), atol=1e-8)


def test_one_row_that_is_off_among_many_is_noticed():
    def totals_at(_, rows):
        return Totals(np.where(rows == 777, 0.001, 0.0), np.zeros(len(rows), bool))

    assert constant_totals(totals_at, 5000, 4, only_zero=True) is None
