"""The closed route to a normal regression, and what no Bayes factor may depend on."""

import numpy as np
import pandas as pd
import pytest
from formulas import only, table
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from stancompare.formulas import Quadrature


def log_evidence(formula, data, factor=1.0, **options):
    quadrature = Quadrature(only(formula, data, **options).design)
    assert quadrature.applies
    return quadrature.evidence(factor)[0]


def test_the_constant_model_has_the_built_in_model_s_integral(speeds):
    centre, scale = np.median(speeds), 1.4826 * np.median(np.abs(speeds - np.median(speeds)))
    mu, log_sigma = np.meshgrid(np.arange(-150, 180, 0.1), np.arange(-1.5, 8, 0.05))
    logs = stats.norm.logpdf(speeds[:, None, None], mu, np.exp(log_sigma)).sum(axis=0)
    logs += stats.t.logpdf(mu, 3, centre, 2.5 * scale) + stats.norm.logpdf(log_sigma, np.log(scale), 2)
    exact = np.log(np.exp(logs).sum() * 0.1 * 0.05)
    assert log_evidence("y ~ 1", pd.DataFrame({"y": speeds})) == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize("factor", [0.5, 1, 2])
def test_jzs_is_the_t_test_of_rouder_and_others(factor):
    """For two groups of n, the effect size is Cauchy(0, sqrt(2) / 2) and t is noncentral with sqrt(n / 2) times it."""
    data = table(24).assign(side=["a", "b"] * 12)
    t = stats.ttest_ind(data.y[::2], data.y[1::2]).statistic

    def integrand(size):
        return stats.nct.pdf(t, 22, size * np.sqrt(6)) * stats.cauchy.pdf(size, 0, factor * np.sqrt(2) / 2)

    exact = np.log(integrate.quad(integrand, -4, 4)[0] / stats.t.pdf(t, 22))
    log_bf = log_evidence("y ~ side", data, factor, prior="jzs") - log_evidence("y ~ 1", data, prior="jzs")
    assert log_bf == pytest.approx(exact, abs=1e-5)


def changed(data, rng):
    """The same study with other units, other baselines, and the rows in another order."""
    units = {name: data[name] * rng.choice([-1, 1]) * 10 ** rng.uniform(-6, 6) for name in ("x", "w")}
    units["x"] += units["x"].std() * rng.normal(0, 1000)
    labels = dict(zip(["low", "mid", "high"], rng.permutation(["a", "b", "c"]), strict=True))
    sites = {"site": data.site.map(dict(enumerate(rng.permutation(5), 1)))}
    return data.assign(**units, **sites, arm=data.arm.map(labels)).sample(frac=1, random_state=rng)


def rewritten(terms, rng):
    coded = rng.choice(["arm", "relevel(factor(arm), ref='b')", "factor(arm, levels=c('c', 'b', 'a'))"])
    return " + ".join(":".join(rng.permutation(term.split(":"))) for term in rng.permutation(terms)).replace(
        "arm", coded
    )


TERMS = st.sampled_from([["x"], ["arm"], ["x", "w", "arm"], ["x", "w", "x:w"], ["x", "arm", "x:arm", "w"]])


@given(TERMS, st.integers(0, 10**6), st.sampled_from([{}, {"prior": "jzs"}, {"family": "lognormal"}]))
def test_no_bayes_factor_depends_on_units_coding_or_order(terms, seed, options):
    rng, data = np.random.default_rng(seed), table(seed=seed)
    other = changed(data, rng).assign(y=lambda rows: rows.y * 1000)
    before = log_evidence(f"y ~ {' + '.join(terms)}", data, **options) - log_evidence("y ~ 1", data, **options)
    after = log_evidence(f"y ~ {rewritten(terms, rng)}", other, **options) - log_evidence("y ~ 1", other, **options)
    assert after == pytest.approx(before, abs=1e-6)


@given(TERMS, st.integers(0, 10**6))
def test_every_family_gets_the_same_prior_on_its_linear_predictor(terms, seed):
    """The priors are spherical, so the data act on a marginal likelihood only through these products of rows."""

    def products(formula, data):
        model = only(f"k ~ {formula} + (w || site)", data, family="poisson")
        given, design = model.data, model.design
        by_term = [
            given["Z"][:, np.array(design.terms) == term.label]
            for term in sorted(design.formula.fixed, key=lambda term: sorted(term.columns))
        ]
        order = np.argsort(data.index)
        varying = given["loading"][:, :, None] * given["loading"][:, None, :]
        varying *= given["effect_of"][:, :, None] == given["effect_of"][:, None, :]
        return np.array([*(columns @ columns.T for columns in by_term), *varying])[:, order][:, :, order]

    rng, data = np.random.default_rng(seed), table(seed=seed)
    after = products(rewritten(terms, rng), changed(data, rng))
    np.testing.assert_allclose(after, products(" + ".join(terms), data), atol=1e-6)
