"""Probabilities and densities under known distributions, with no compiled program."""

from math import inf

import numpy as np
import pytest
from scipy import integrate, special, stats

from stancompare.evidence.importance import Hints, weigh
from stancompare.evidence.target import Functions
from stancompare.hypotheses.prior import StandardNormal, marginal_prior
from stancompare.hypotheses.probability import Distribution, Estimated, NoNumber, share_of
from stancompare.request import Condition

NORMAL, GAPS = stats.norm(), stats.multivariate_normal(cov=[[2, -1], [-1, 2]])
LOG_TRIANGLE = np.log(integrate.quad(lambda a: NORMAL.pdf(a) * (NORMAL.sf(4) - NORMAL.sf(9 - a)), 4, 5, epsabs=0)[0])


def share(quantities, *bounds, dimension=3):
    """Weigh conditions on functions of independent standard normal values."""
    rng = np.random.default_rng(3)
    draws = rng.normal(size=(4000, dimension))

    def at(points):
        return np.column_stack(quantities(*points.T))

    def integral(target, near):
        return weigh(target, Hints(starts=near, cost=4000), rng, 0.005)

    distribution = Distribution(StandardNormal(), Estimated(0, 0), draws, at, rng, integral)
    conditions = [Condition("", *ends) for ends in bounds]
    return share_of(conditions, at(draws).reshape(4, 1000, -1), lambda: distribution, 0.005)


def log_mean(function):
    return np.log(integrate.quad(lambda x: function(x) * NORMAL.pdf(x), -20, 20, points=[-5, 0, 5], epsabs=0)[0])


@pytest.mark.parametrize(
    ("quantities", "bounds", "exact"),
    [
        (lambda a, b, c: [a + b], [(40, inf)], NORMAL.logsf(40 / np.sqrt(2))),
        (lambda a, b, c: [a], [(9, 9 + 1e-6)], NORMAL.logpdf(9) + np.log(1e-6)),
        (lambda a, b, c: [special.expit(a)], [(0.9999, inf)], NORMAL.logsf(special.logit(0.9999))),
        (lambda a, b, c: [a * np.exp(b)], [(0, 0)], NORMAL.logpdf(0) + 0.5),
        (lambda a, b, c: [a * np.exp(b)], [(50, inf)], log_mean(lambda b: NORMAL.sf(50 * np.exp(-b)))),
        (lambda a, b, c: [a - b, b - c], [(7, 7), (0, 0)], GAPS.logpdf([7, 0])),
        (lambda a, b, c: [a - b, b], [(0, 0), (4, inf)], NORMAL.logsf(4 * np.sqrt(2)) - np.log(4 * np.pi) / 2),
        (lambda a, b, c: [a - b, b - c], [(6, inf), (0, inf)], log_mean(lambda b: NORMAL.sf(b + 6) * NORMAL.cdf(b))),
        (lambda a, b, c: [a, b, a + b], [(4, inf), (4, inf), (-inf, 9)], LOG_TRIANGLE),
        (lambda a, b, c: [a * b], [(0, inf)], np.log(0.5)),
    ],
    ids=["tail", "narrow", "bounded", "point", "curved", "two points", "mixed", "order", "triangle", "counted"],
)  # fmt: skip
def test_a_share_is_right_within_its_error(quantities, bounds, exact):
    estimate = share(quantities, *bounds).log_share
    assert abs(estimate.value - exact) < 4 * estimate.error + 1e-4 and estimate.error < 0.02


def test_a_point_needs_no_other_parameter():
    assert share(lambda a: [2 * a], (20, 20), dimension=1).log_share.value == pytest.approx(
        NORMAL.logpdf(10) - np.log(2), abs=0.01
    )


@pytest.mark.parametrize(("low", "high"), [(12, inf), (29, 29), (-inf, 1)])
def test_a_slight_mode_carries_the_tail(low, high):
    rng, centres, log_shares = np.random.default_rng(1), np.array([[0.0, 0, 0], [30, 10, -10]]), np.array([0, -40])

    def log_density(points):
        return special.logsumexp(log_shares + NORMAL.logpdf(points[:, None] - centres).sum(axis=2), axis=1)

    def integral(target, near):
        return weigh(target, Hints(starts=np.vstack([near[::64], centres]), cost=4000), rng, 0.005)

    draws, density = rng.normal(size=(4000, 3)), Functions(log_density, None, np.full(3, 1e-5))
    distribution = Distribution(density, Estimated(0, 0), draws, lambda points: points[:, :1], rng, integral)
    estimate = distribution.log_integral([Condition("", low, high)])
    first = stats.norm(centres[:, 0])
    parts = first.logpdf(low) if low == high else first.logsf(low) if high == inf else first.logcdf(high)
    assert abs(estimate.value - special.logsumexp(log_shares + parts)) < 4 * estimate.error + 1e-4


def test_the_odds_of_a_near_certainty_come_from_its_negation():
    odds = share(lambda a, b, c: [a, b], (-8, 8.1), (-8.2, inf)).log_odds
    assert abs(odds.value + np.log(NORMAL.sf([8, 8.1, 8.2]).sum())) < 4 * odds.error + 1e-4 and odds.error < 0.02


@pytest.mark.parametrize(
    ("quantities", "bounds", "reason"),
    [
        (lambda a, b, c: [np.exp(a)], (0, 0), "on their edge"),
        (lambda a, b, c: [special.expit(a)], (1, inf), "outside the values"),
        (lambda a, b, c: [(a - 4) ** 2], (1e-4, 1e-4), "one to one|outside"),
        (lambda a, b, c: [(a + 5) / (b + 5)], (-inf, 0), "one to one|did not settle"),
        (lambda a, b, c: [np.cbrt(a)], (0, 0), "one to one"),
        (lambda a, b, c: [a**3], (0, 0), "one to one"),
        (lambda a, b, c: [np.maximum(a, 0)], (0, inf), "equals a bound"),
        (lambda a, b, c: [np.log(a)], (0, inf), "cannot be evaluated"),
    ],
    ids=["edge", "impossible", "two roots", "ratio", "zero", "infinite", "atom", "undefined"],
)
def test_no_number_is_given_where_the_map_fails(quantities, bounds, reason):
    with np.errstate(all="ignore"), pytest.raises(NoNumber, match=reason):
        share(quantities, bounds)


@pytest.mark.parametrize(
    ("declared", "prior"),
    [
        ("simplex[3] a;", "a ~ dirichlet([0.5, 2, 3]);"),
        ("simplex[3] a;", ""),
        ("ordered[3] a;", "a ~ normal(0, 1);"),
        ("cholesky_factor_corr[3] a;", "a ~ lkj_corr_cholesky(2);"),
        ("cov_matrix[2] a;", "a ~ wishart(4, identity_matrix(2));"),
        ("real<lower=0> s; vector[2] a;", "s ~ cauchy(0, 1); a ~ multi_student_t(1, [0, 0], s * identity_matrix(2));"),
    ],
)
def test_normal_values_map_to_the_prior(audited, declared, prior):
    text = f"data {{ real y; }} parameters {{ {declared} real m; }} model {{ {prior} y ~ normal(m, 1); }}"
    analysis, rng = audited(text, {"y": 1.0}).analysis, np.random.default_rng(1)
    draw = {variable: np.zeros((analysis.env.size(variable), 1)) for variable in analysis.traced.parameters}
    marginal = marginal_prior(analysis, ["a"], draw)
    mapped, drawn = marginal.at(rng.normal(size=(4000, marginal.dimension))), marginal.draws(4000, rng)
    assert stats.ks_2samp(mapped, drawn, method="asymp").pvalue.min() > 1e-4
    assert [variable.name for variable in marginal_prior(analysis, ["a", "m"], draw).improper] == ["m"]
