"""Draws from the prior against exact moments."""

import numpy as np
import pytest

from stancompare.audit.prior.simulate import prior_draws

DRAWS = {
    "cut": ("real<lower=0> x;", "x ~ normal(0, 2);", [2 * np.sqrt(2 / np.pi)], [4]),
    "hierarchy": ("real x; real<lower=0> s;", "x ~ normal(1, s); s ~ exponential(1);", [1, 1], [3, 2]),
    "walk": ("vector[3] x;", "x[1] ~ std_normal(); x[2:] ~ normal(x[:2], 1);", [0, 0, 0], [1, 2, 3]),
    "kernel": ("real<lower=0> x;", "target += log(x) - x;", [2], [6]),
    "transformed": ("real<lower=0> x;", "log(x) ~ normal(0, 0.5); target += -log(x);", [np.exp(0.125)], [np.exp(0.5)]),
    "triangle": ("real<lower=0, upper=1> a; real<lower=0, upper=1 - a> b;", "", [1 / 3] * 2, [1 / 6] * 2),
    "ordered": ("ordered[2] x;", "x ~ std_normal();", [-1 / np.sqrt(np.pi), 1 / np.sqrt(np.pi)], [1, 1]),
    "ordered by a bound": (
        "real a; real<lower=a> b;",
        "a ~ std_normal(); b ~ std_normal(); w ~ normal(b, 1);",
        [-1 / np.sqrt(np.pi), 1 / np.sqrt(np.pi)],
        [1, 1],
    ),
    "ordered, unlike": (
        "positive_ordered[2] x;",
        "x[1] ~ exponential(1); x[2] ~ exponential(3);",
        [1 / 4, 7 / 12],
        [1 / 8, 37 / 72],
    ),
    "dirichlet": ("simplex[2] p;", "p ~ dirichlet([1, 3]');", [1 / 4, 3 / 4], [1 / 10, 6 / 10]),
    "sum to zero": ("sum_to_zero_vector[3] z;", "z ~ normal(0, 3);", [0] * 3, [6] * 3),
    "lkj": ("corr_matrix[3] R;", "R ~ lkj_corr(2);", np.eye(3).ravel(), (np.eye(3) * 5 + 1).ravel() / 6),
    "wishart": ("cov_matrix[2] S;", "S ~ wishart(4, [[1, 0], [0, 2]]);", [4, 0, 0, 8], [24, 8, 8, 96]),
    "multi_normal": (
        "array[2] vector[2] x;",
        "x ~ multi_normal([1, 2]', [[1, 1], [1, 4]]);",
        [1, 1, 2, 2],
        [2, 2, 8, 8],
    ),
    "a vector of two variables": (
        "real child; vector[2] a; vector[2] b;",
        "for (j in 1:2) [b[j], a[j]]' ~ multi_normal([j, 5]', [[1, 1], [1, 4]]); child ~ normal(a[1] - b[1], 1);",
        [4, 5, 5, 1, 2],
        [20, 29, 29, 2, 5],
    ),
}


@pytest.mark.parametrize(("parameters", "model", "means", "squares"), DRAWS.values(), ids=DRAWS)
def test_prior_draws_have_the_exact_moments(audited, parameters, model, means, squares):
    found = audited(
        f"data {{ real w, y; }} parameters {{ {parameters} }} model {{ y ~ std_normal(); {model} }}", {"w": 0, "y": 0}
    ).analysis
    draws = prior_draws(found.prior, found.env, found.traced.parameters, 20_000, np.random.default_rng(1))
    for values, exact in ((draws, means), (draws**2, squares)):
        assert np.all(np.abs(values.mean(axis=0) - exact) <= 4 * values.std(axis=0) / np.sqrt(len(values)) + 1e-9)
