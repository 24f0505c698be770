"""The statements of --assume and --sizes, and the true values that follow from them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from stancompare.errors import InputError
from stancompare.formulas import EFFECT_SCALE, read_rows, simulating, summarised
from stancompare.inputs.data import load_data
from stancompare.planning import Truth, read_assumptions
from stancompare.planning.truth import named_variables
from stancompare.request import read_sizes
from tests.formulas import only, table

NAMES = st.from_regex(r"[a-z]\w{0,5}(\[[A-Z<=]{1,3}[0-9]\])?", fullmatch=True)


@given(NAMES, st.floats(allow_nan=False, allow_infinity=False))
def test_a_value_is_read_back(name, value):
    (assumption,) = read_assumptions(f" {name}= {value!r} ")
    assert (assumption.name, assumption.truth) == (name, value)


@given(st.text() | st.text("ab[]()=~<T,.01e- `"))
def test_any_text_is_read_or_refused(text):
    for read in (read_assumptions, read_sizes):
        try:
            assert len(read(text)) >= 1
        except InputError as error:
            assert "--assume" in str(error) or "--sizes" in str(error)


@given(st.lists(st.integers(1, 10**9), min_size=1))
def test_sizes_are_sorted_however_they_are_given(sizes):
    assert read_sizes(sizes) == read_sizes(" , ".join(map(str, sizes))) == sorted(set(sizes))


@pytest.mark.parametrize("text", ["b > 0", "b >= 1", "b = 1e999", "b = __import__('os')", "b ~ eval(1)", "= 1"])
def test_what_is_no_statement_is_refused(text):
    with pytest.raises(InputError, match="--assume cannot"):
        read_assumptions(text)


def drawn(formula, assume, count=200, data=None, **options):
    """The draws of a formula's variables, and its design."""
    model = only(formula, data, **options)
    parameters = Truth(model, read_assumptions(assume)).parameters(model.audit())
    values = parameters.from_prior(count, np.random.default_rng(0))
    return named_variables(parameters.analysis, values, count), model.design


@pytest.mark.parametrize(
    ("formula", "options", "values"),
    [
        ("y ~ x * w", {}, {"Intercept": 3, "x": 0.1, "x:w": -0.02, "sigma": 0.4}),
        ("y ~ arm", {"prior": "jzs"}, {"Intercept": 300, "arm[low]": 1, "arm[mid]": 2, "sigma": 5}),
        ("y ~ 1 + (x | site)", {}, {"sd(1 | site)": 0.3, "sd(x | site)": 0, "sigma": 0.5}),
        ("y ~ x + w + (x || site)", {"prior": ["x ~ normal(0, 1)", "sd(x | site) ~ exponential(1)"]},
         {"x": 0.2, "w": 0.1, "sd(x | site)": 0.25, "sd(1 | site)": 0.5}),
        ("y ~ x; sigma ~ w", {"prior": ["Intercept ~ normal(0, 9)", "sigma ~ exponential(1)"]},
         {"Intercept": 2, "sigma_w": 0.3, "sigma": 2}),
        ("k ~ x", {"family": "zero_inflated_negative_binomial"}, {"shape": 4, "zi": 0.1, "x": 0.2}),
        ("site ~ x", {"family": "ordinal"}, {f"cutpoints[{at}]": at - 2 for at in range(1, 5)}),
    ],
)  # fmt: skip
def test_what_is_assumed_is_what_the_output_would_print(formula, options, values):
    variables, design = drawn(formula, [f"{name} = {value}" for name, value in values.items()], 20, **options)
    coefficients, others = summarised(design, {name: each[None] for name, each in variables.items()})
    for name, value in values.items():
        summary = (coefficients | others)[name]
        assert (summary.lower, summary.upper) == pytest.approx((value, value), abs=1e-9)


def test_sigma_is_drawn_given_the_effect_whose_prior_rests_on_it():
    frame = pd.DataFrame({"g": ["A", "B"] * 5, "y": np.arange(10.0)})
    variables, design = drawn("y ~ g", "g[B] = 40", 400, frame)
    scale, logs = design.constants["scale"], np.linspace(-12, 16, 2001)
    density = stats.norm.pdf(logs, np.log(scale), 2) * stats.cauchy.pdf(40, 0, 2 * EFFECT_SCALE * np.exp(logs))
    below = integrate.cumulative_trapezoid(density, logs, initial=0) / integrate.trapezoid(density, logs)
    seen = np.log(variables["sigma"].ravel())
    assert stats.kstest(seen, lambda x: np.interp(x, logs, below)).pvalue > 0.01
    assert stats.kstest(seen, stats.norm(np.log(scale), 2).cdf).pvalue < 1e-6


def test_an_assumed_distribution_is_cut_to_the_range():
    sigma = drawn("y ~ 1", "sigma ~ normal(0, 2)", 500)[0]["sigma"].ravel()
    assert stats.kstest(sigma, stats.halfnorm(0, 2).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("assume", "options", "message"),
    [
        ("sigma = -1", {}, "`sigma` must be above 0"),
        (["sigma = 1", "sigma = 2"], {}, "twice"),
        ("sigma = 1", {"prior": "jzs"}, "prior of `Intercept` is improper"),
        ("arm[low] = 1", {}, r"`arm\[low\]` and `arm\[mid\]` have one joint prior"),
        ("arm = 1e9", {}, "too unlikely"),
    ],
)
def test_an_assumption_that_gives_no_truth_is_refused(assume, options, message):
    with pytest.raises(InputError, match=message):
        drawn("y ~ arm", assume, 20, **options)


def test_a_pilots_draws_keep_their_other_values_and_its_groups_get_new_effects():
    model, rng = only("y ~ x + (1 | site)"), np.random.default_rng(0)
    design, _ = simulating(model.design, model.data, model.design)
    posterior = {"a_std": [0], "gamma_std": [9], "sigma_std": [1e-6], "tau_std": [2], "z": [50] * 5, "mixing": [1]}
    posterior = {name: np.tile(np.array(cells, float)[:, None], 400) for name, cells in posterior.items()}
    truth = Truth(model, read_assumptions("x = 0"), read_rows(design, load_data(table()).table), posterior)
    (outcomes,) = truth.outcomes(model.audit(), 400, rng, None)
    sites, scale = table().site.to_numpy(), design.constants["scale"]
    assert outcomes[:, sites == 1].std(axis=1).max() < 1e-4
    assert stats.kstest(outcomes[:, 0], stats.norm(design.constants["centre"], 2 * scale).cdf).pvalue > 0.01
