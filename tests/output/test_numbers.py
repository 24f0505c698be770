import math
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stancompare.output.markdown import prose
from stancompare.rounding import elpd, measured, probability, ratio, share, signed, with_error

values = st.floats(-1e7, 1e7)
errors = st.floats(-4.5, 3).map(lambda power: 10**power)


@given(values, errors)
def test_a_value_is_rounded_where_its_error_begins(value, error):
    shown, stated = with_error(value, error).split(" ± ")
    assert abs(float(shown) - value) <= 0.26 * error + 1e-8
    assert float(stated) == pytest.approx(error, rel=0.26)
    assert len(stated.replace(".", "").strip("0")) <= 2
    assert len(shown.partition(".")[2]) == len(stated.partition(".")[2])


@given(values, st.floats(1e-300, 1e-3))
def test_a_small_error_is_never_shown_as_zero(value, error):
    assert float(with_error(value, error).split(" ± ")[1]) >= 0.74 * error


@given(st.floats(-1e5, 1e5), st.floats(0, 0.1))
def test_a_ratio_reads_back_even_past_the_largest_float(log_value, error):
    number = Decimal(ratio(log_value, error).replace(",", ""))
    assert abs(float(number.ln()) - log_value) <= max(0.0051, 2.6 * error)
    assert len(number.normalize().as_tuple().digits) <= (3 if error < 0.0195 else 2)


@given(st.floats(0, 1), st.floats(1e-9, 0.01))
def test_a_probability_is_never_shown_as_impossible(value, error):
    text = probability(value, error)
    assert text in ("< 0.0001", "> 0.9999") or float(text.split(" ± ")[1]) > 0
    assert (text[0] in "<>") == (not 0.0001 <= value <= 0.9999)


@given(st.floats(-1e3, 1e3), st.integers(-12, 12))
def test_a_measurement_keeps_two_digits_of_its_spread_at_any_scale(value, power):
    spread = 3 * 10.0**power
    assert abs(float(measured(value * spread, spread)) - value * spread) <= spread / 50


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (with_error(-312.12748, 0.00041), "-312.1275 ± 0.0004"),
        (with_error(-0.00001, 0.003), "0.000 ± 0.003"),
        (ratio(math.log(999.9)), "1,000"),
        (ratio(math.log(9.999e6)), "1.00e7"),
        (elpd(-21.31, 9.62), "-21.3 ± 9.6"),
        (elpd(-0.031, 0.022), "-0.03 ± 0.02"),
        (elpd(-6.93, 0.0), "-6.9"),
        (signed(-0.001, 2), "+0.00"),
        (share(0.0), "< 0.01"),
        (share(1.0), "> 0.99"),
    ],
)
def test_examples(text, expected):
    assert text == expected


def test_the_report_typesets_numbers_but_not_names():
    assert prose("`1e5` is 1e-8") == "`1e5` is 1\N{MULTIPLICATION SIGN}10^\N{MINUS SIGN}8^"
    assert prose("run-2 of 1e5.csv") == r"run\-2 of 1e5\.csv"
