"""The table's laws against their stated supports, and draws from the prior against exact moments."""

import numpy as np
import pytest

from stancompare.audit.draws import prior_draws
from stancompare.audit.rules import RULES, Argument

LAWS = {name: rule for name, rule in RULES.items() if rule.law}
WHOLE = {
    "beta_binomial": [7],
    "binomial": [7],
    "binomial_logit": [7],
    "discrete_range": [0, 4],
    "hypergeometric": [4, 5, 6],
}


def arguments(name):
    values = {"real": 0.3, "probability": 0.35, "above": 2.5}
    given = [values.get(kind, 0.6 + 0.7 * at) for at, kind in enumerate(RULES[name].arguments.split())]
    return WHOLE.get(name, []) + given[len(WHOLE.get(name, [])) :]


@pytest.mark.parametrize("name", [name for name, rule in LAWS.items() if not rule.discrete])
def test_support_and_centre(name):
    def value(end):
        return arguments(name)[end.position] if isinstance(end, Argument) else end

    rule, law = RULES[name], RULES[name].law(*arguments(name))
    assert law.support() == pytest.approx(tuple(map(value, rule.support)))
    if rule.centre is not None:
        assert law.cdf(value(rule.centre) - 0.7) == pytest.approx(law.sf(value(rule.centre) + 0.7))


@pytest.mark.parametrize("name", LAWS)
def test_each_law_can_be_drawn_from_with_the_audits_floats(name):
    law = RULES[name].law(*(np.full(4000, float(value)) for value in arguments(name)))
    draws, middle = law.rvs(size=4000, random_state=1), np.ravel(law.median())[0]
    assert np.mean(draws <= middle) == pytest.approx(np.ravel(law.cdf(middle))[0], abs=4 * 0.5 / np.sqrt(4000))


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
        "a ~ std_normal(); b ~ std_normal();",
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
        f"data {{ real y; }} parameters {{ {parameters} }} model {{ y ~ std_normal(); {model} }}", {"y": 0.0}
    ).analysis
    draws = prior_draws(found.prior, found.world, found.traced.parameters, 20_000, np.random.default_rng(1))
    for values, exact in ((draws, means), (draws**2, squares)):
        assert np.all(np.abs(values.mean(axis=0) - exact) <= 4 * values.std(axis=0) / np.sqrt(len(values)) + 1e-9)
