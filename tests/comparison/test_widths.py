"""The Bayes factor over a prior's width, against exact values."""

import numpy as np
import pandas as pd
import pytest
from formulas import table
from scipy import special, stats

import stancompare

SCALE = 2**0.5 / 4


def assert_curve(curve, exact):
    for factor, point in curve.iterrows():
        assert point.log_bf == pytest.approx(exact(factor), abs=4 * point.mcse + 1e-4) and point.mcse < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["effects", "arm[b]"])
def test_a_term_s_curve_over_the_default_prior_or_the_user_s(name):
    data = pd.DataFrame({"arm": ["a", "b"], "k": [7, 15], "n": [22, 22]})
    formulas = ["k | trials(n) ~ 1", "k | trials(n) ~ arm"]
    asked = {"effort": "quick"} if name == "effects" else {"prior": "arm[b] ~ normal(0.4, 1)"}
    result = stancompare.compare(formulas, pd.concat([data, data]), family="binomial", progress=False, **asked)
    a, effect = np.linspace(-4, 4, 401)[:, None], np.linspace(-4, 4, 801)
    mass = stats.binom.pmf(14, 44, special.expit(a - effect)) * stats.binom.pmf(30, 44, special.expit(a + effect))
    likelihood = stats.logistic.pdf(a[:, 0]) @ mass

    def exact(factor):
        # The coefficient is twice the effect.
        prior = stats.cauchy(0, factor * SCALE * np.pi / 3**0.5) if name == "effects" else stats.norm(0.2, factor / 2)
        return np.log(np.trapezoid(likelihood * prior.pdf(effect), effect) / likelihood[400])

    curve = result.table("widths").loc["arm"].loc[name]
    assert len(curve) == 9
    assert_curve(curve, exact)
    assert curve.log_bf[1.0] == result.inclusion[0].log_bf


@pytest.mark.slow
def test_the_curves_of_a_hypothesis_and_of_a_normal_term():
    data = table(30)
    asked = {"prior": "jzs", "vary": {"effect_scale": [8 * SCALE]}, "hypothesis": "x / sigma = 0", "progress": False}
    result = stancompare.compare(["y ~ 1", "y ~ x"], data, **asked)
    g, explained = np.exp(np.linspace(-14, 20, 3000)), data.x.corr(data.y) ** 2

    def exact(factor):
        given = (1 + 30 * g) ** 14 * (1 + 30 * g * (1 - explained)) ** -14.5
        return np.log(np.trapezoid(given * stats.invgamma(0.5, scale=(factor * SCALE) ** 2 / 2).pdf(g) * g, np.log(g)))

    curves = result.table("widths")
    term, point = curves.loc["x"].loc["effects"], curves.loc["x / sigma = 0"].loc["effects"]
    assert len(term) == 9 and list(point.index) == [0.5, 1, 2, 8]
    assert_curve(term, exact)
    assert_curve(point, lambda factor: -exact(factor))
    marks = [line for axes in result.figure("widths").axes for line in axes.lines if "chosen" in line.get_label()]
    assert [tuple(mark.get_xydata()[0]) for mark in marks] == [(1, point.log_bf[1.0]), (1, term.log_bf[1.0])]
