"""Bayes factors of hypotheses under narrower and wider priors, and with --vary, against exact values."""

from functools import partial

import numpy as np
import pytest
from exact_hypotheses import CASES
from scipy import special, stats

import stancompare
from stancompare.analyses.stretch import Stretchable
from stancompare.output.report import document


def assert_exact(variant, statement, exact):
    before, after = exact(0)[statement], exact(1)[statement]
    assert abs(variant.log_bf - np.log(after / before)) < 4 * variant.mcse and variant.mcse < 0.1, variant
    if "=" not in statement:
        against = special.logit(after) - special.logit(before)
        assert abs(variant.log_bf_complement - against) < 4 * variant.mcse_complement, variant


@pytest.mark.slow
def test_a_program_s_hypothesis_is_weighed_under_each_prior_that_it_rests_on(stan_file):
    program, data, exact = CASES["centred"]
    result = stancompare.compare(stan_file(program), data, hypothesis=["mu = 0", "theta[1] > 10"], progress=False)
    assert [sorted({each.name for each in test.variants}) for test in result.hypotheses] == [["mu"], ["mu", "tau"]]
    for test in result.hypotheses:
        for each in test.variants:
            assert_exact(each, test.hypothesis, partial(exact, **{f"{each.name}_factor": each.at}))


@pytest.fixture(scope="module")
def slope():
    formula, data, _ = CASES["slope"]
    vary = {"effect_scale": [0.1, 2**0.5 / 4]}
    return stancompare.compare(formula, data, hypothesis=["x = 0", "x < 0"], vary=vary, progress=False)


@pytest.mark.slow
def test_a_formula_s_hypothesis_follows_the_scale_of_the_effects(slope):
    units = {"effects": 1, "effect_scale": 2**0.5 / 4}
    for test in slope.hypotheses:
        assert [each.name for each in test.variants] == ["effect_scale"] * 2 + ["effects"] * 2 + ["sigma"] * 2
        for each in test.variants:
            change = {"sigma_factor": each.at} if each.name == "sigma" else {"factor": each.at / units[each.name]}
            assert_exact(each, test.hypothesis, partial(CASES["slope"][2], **change))


@pytest.mark.slow
def test_the_other_priors_are_shown_and_saved(slope, tmp_path):
    for title in ("Hypotheses under other priors", "Hypotheses at other values of a constant"):
        assert title in str(slope) and title in document(slope, tmp_path)
    row = slope.table("hypothesis_sensitivity").loc[("x < 0", "y ~ x", "effects")]
    assert row.wider == slope.hypotheses[1].variants[3].log_bf_complement
    assert "That changes with the prior of `sigma`" in slope.verdict[0]
    slope.save(tmp_path)
    assert stancompare.load(tmp_path).hypotheses == slope.hypotheses


def test_draws_are_carried_to_a_stretched_prior_that_its_bounds_cut_short():
    ends = np.array([[-1.0]]), np.array([[1.0]])
    prior, levels = Stretchable(stats.norm(0, 0.5), *ends, "linear", (-1, 1)), np.linspace(0.01, 0.99, 9)[None]
    draws = stats.truncnorm(-2, 2, 0, 0.5).ppf(levels)
    np.testing.assert_allclose(prior.carried(draws, 2), stats.truncnorm(-1, 1).ppf(levels), atol=1e-9)
    np.testing.assert_allclose(prior.carried(draws, 0.5), draws / 2, atol=1e-9)
