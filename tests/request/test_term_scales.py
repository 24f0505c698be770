"""A normal regression with a prior scale for each term, against its density summed over a plain grid."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from stancompare.formulas.closed_form.quadrature import Quadrature, least_squares
from stancompare.records import Coding, Design, Expression, Formula

WIDTH = 0.4


def study(rows, terms, effects, correlation, mean=0.3):
    """Return columns that are orthonormal only within each term, and an outcome."""
    rng, terms = np.random.default_rng(rows), np.array(list(terms))
    columns = (1 - correlation) ** 0.5 * rng.normal(size=(rows, len(terms)))
    columns += correlation**0.5 * rng.normal(size=(rows, 1))
    columns -= columns.mean(axis=0)
    for term in set(terms):
        columns[:, terms == term] = np.linalg.qr(columns[:, terms == term])[0] * rows**0.5
    return columns, list(terms), mean + columns @ effects + rng.normal(size=rows)


def quadrature(columns, terms, outcome, intercept="free", seed=1, jzs=0):
    design = Design(
        formula=Formula(outcome=Expression(text="y", columns=("y",))),
        family="normal",
        **{"coding": Coding(), "names": [], "terms": [], "means": [], "basis": []},
        constants={"effect_scale": WIDTH, "scale": 1, "jzs": jzs},
        least_squares=least_squares(columns, terms, outcome, 0.0, intercept),
    )
    return Quadrature(design, seed)


def brute_force(columns, terms, outcome, intercept="free", factor=1.0):
    """Return the log evidence and the posterior means of sigma and the effects, from the outcome's own covariance."""
    rows, widths = len(outcome), dict.fromkeys(terms, factor * WIDTH)
    if intercept == "tested":
        columns, terms, widths = np.c_[columns, np.ones(rows)], [*terms, "1"], widths | {"1": 2 * factor * WIDTH}
    grids = np.meshgrid(*[np.exp(np.arange(-8, 24, 0.7))] * len(widths))
    g = dict(zip(widths, map(np.ravel, grids), strict=True))
    log_prior = sum(np.log(0.7 * g[t]) + stats.invgamma.logpdf(g[t], 0.5, scale=widths[t] ** 2 / 2) for t in g)
    variances = np.column_stack([g[term] for term in terms])
    covariance = np.eye(rows) + np.einsum("ik,nk,jk->nij", columns, variances, columns)
    solved = np.linalg.solve(covariance, outcome - outcome.mean() * (intercept == "free"))
    sigma = np.exp(np.arange(-3, 7, 0.05))
    logs = (log_prior - np.linalg.slogdet(covariance)[1] / 2)[:, None] - np.outer(solved @ outcome, sigma**-2) / 2
    logs += np.log(0.05) + stats.norm.logpdf(np.log(sigma), 0, 2) - rows / 2 * np.log(2 * np.pi * sigma**2)
    if intercept == "free":  # the columns are centred, so the intercept meets the outcome's mean alone
        steps = np.arange(-8, 8, 0.01)[:, None]
        heights = np.exp(-(steps**2) / 2) * stats.t.pdf(outcome.mean() + steps * sigma / rows**0.5, 3, 0, 2.5)
        logs += np.log(0.01 * heights.sum(axis=0) * sigma / rows**0.5)
    shares = special.softmax(logs)
    return special.logsumexp(logs), shares.sum(axis=0) @ sigma, shares.sum(axis=1) @ (variances * (solved @ columns))


STUDIES = {
    "a factor beside a number": (study(20, "abb", [1, 0.3, 0], 0.3), "free"),
    "a huge effect beside none": (study(15, "ab", [40, 0], 0.3), "free"),
    "two terms that stand in for each other": (study(25, "ab", [8, 0], 0.999), "free"),
    "hardly more rows than columns": (study(6, "aab", [0.5, 0, 1], 0.5), "free"),
    "a tested intercept": (study(12, "aa", [0.5, 0], 0), "tested"),
}


@pytest.mark.parametrize("name", STUDIES)
def test_the_stated_error_covers_the_exact_value(name):
    given, intercept = STUDIES[name]
    for factor, seeds, largest in ((1, 30, 0.004), (0.5, 5, 0.01), (2, 5, 0.01)):
        values, errors = np.array([quadrature(*given, intercept, seed).evidence(factor) for seed in range(seeds)]).T
        misses = np.abs(values - brute_force(*given, intercept, factor)[0]) / errors
        assert errors.max() <= largest and misses.max() < 4 and np.sum(misses > 2) <= 1 + seeds // 10
        assert np.ptp(values) > 0


@pytest.mark.parametrize("name", STUDIES)
def test_the_draws_have_the_exact_means(name):
    given, intercept = STUDIES[name]
    draws = quadrature(*given, intercept).draws(20_000, np.random.default_rng(0))
    parts = ["sigma_std", "gamma_std", "a_std"][: 2 + (intercept == "tested")]
    values, (_, sigma, effects) = np.column_stack([draws[part][0] for part in parts]), brute_force(*given, intercept)
    assert np.all(np.abs(values.mean(axis=0) - [sigma, *effects]) < 4 * values.std(axis=0) / 10_000**0.5)


def test_the_draws_have_the_spread_of_least_squares_where_the_data_outweigh_the_prior():
    columns, terms, outcome = study(400, "abb", [3, -2, 2], 0.8)
    draws = quadrature(columns, terms, outcome).draws(20_000, np.random.default_rng(0))
    exact = np.mean(draws["sigma_std"] ** 2) * np.linalg.inv(columns.T @ columns)
    np.testing.assert_allclose(np.cov(draws["gamma_std"][0].T), exact, atol=0.05 * exact.max())


def test_a_tested_intercept_under_jzs_is_the_one_sample_t_test():
    outcome = np.random.default_rng(0).normal(0.6, 1, 12)
    t = stats.ttest_1samp(outcome, 0).statistic
    exact = integrate.quad(lambda d: stats.nct.pdf(t, 11, d * 12**0.5) * stats.cauchy.pdf(d, 0, 2 * WIDTH), -3, 4)[0]
    tested, absent = (quadrature(np.empty((12, 0)), [], outcome, kind, jzs=1) for kind in ("tested", "absent"))
    assert tested.evidence()[0] - absent.evidence()[0] == pytest.approx(np.log(exact / stats.t.pdf(t, 11)), abs=1e-5)


def test_terms_that_are_all_but_the_same_are_left_to_a_fit():
    assert quadrature(*study(25, "ab", [1, 0], 1 - 1e-6)).applies
    assert not quadrature(*study(25, "ab", [1, 0], 1 - 1e-10)).applies
