"""Priors that tie several cells together: their masses against closed forms, their draws, and near misses."""

from math import lgamma, log, pi

import numpy as np
import pytest
from scipy import integrate, stats

from stancompare.audit.prior.simulate import prior_draws, with_stand_ins
from stancompare.symbolic.canonical import Unknown

R = np.array([[2.0, 1, -1], [0, 3, 0.5], [1, 0, 1]])
FROM, TO = np.array([1, 1, 2, 3, 1]), np.array([2, 3, 3, 4, 4])
INCIDENCE = np.eye(4)[FROM - 1] - np.eye(4)[TO - 1]
LAPLACIAN = INCIDENCE.T @ INCIDENCE
DEGREE = np.diag(LAPLACIAN)
SPECTRUM = np.linalg.eigvalsh(np.eye(4) - LAPLACIAN / np.sqrt(np.outer(DEGREE, DEGREE)))
DATA = {"y": 0.3, "z": [1, 2, 4], "R": R, "N": 4, "E": 5, "i": FROM, "j": TO, "degree": DEGREE, "spectrum": SPECTRUM}
FUNCTIONS = """
real pairs_lpdf(vector x, real sd, array[] int i, array[] int j) {
  return -0.5 * dot_self(x[i] - x[j]) / sd^2 - 3 * log(sd) + normal_lpdf(sum(x) | 0, 0.01);
}
real fitted_lpdf(vector x, vector z) { return -dot_self(x[2:] - x[:2]) - dot_self(z - x); }
real car_lpdf(vector x, real rho, real sd, vector degree, vector spectrum, array[] int i, array[] int j) {
  vector[4] around = rep_vector(0, 4);
  for (e in 1:5) { around[i[e]] += x[j[e]]; around[j[e]] += x[i[e]]; }
  return -4 * log(sd) + sum(log1m(rho * spectrum)) / 2 - ((x .* degree)' * x - rho * (around' * x)) / (2 * sd^2);
}"""


def program(parameters, model):
    likelihood = "" if "y ~" in model else "y ~ std_normal();"
    return f"""functions {{ {FUNCTIONS} }}
data {{
  real y; vector[3] z; matrix[3, 3] R; int N, E; array[E] int i, j; vector[N] degree, spectrum;
}}
transformed data {{ matrix[3, 3] doubled = 2 * R; }}
parameters {{ {parameters} }}
model {{
{likelihood}
{model}
}}"""


def log_gaussian(precision):
    return (len(precision) * log(2 * pi) - np.linalg.slogdet(precision)[1]) / 2


def log_mean(function, law):
    return log(integrate.quad(lambda x: function(x) * law.pdf(x), 0, np.inf, epsrel=1e-10)[0])


LOG_DET = np.linalg.slogdet(R)[1]
SOFT = log_gaussian(LAPLACIAN + 1e4) + stats.norm.logpdf(0, 0, 0.01)
HARD = log_gaussian(np.diag(np.linalg.eigvalsh(LAPLACIAN)[1:]))
PAIRS, SUM = "dot_self(x[i] - x[j])", "\nsum(x) ~ normal(0, 0.01);"
A2, A3, X, S = "vector[2] a;", "vector[3] a;", "vector[N] x;", "real<lower=0> s;"
CAR = S + "real<lower=0, upper=1> rho;" + X, "s ~ exponential(1);\nx ~ car(rho, s, degree, {}, i, j);"
NORMALS = "a ~ std_normal(); b ~ std_normal(); c ~ std_normal(); y ~ normal(a + b + c, 1);"
MASSES = {
    "a sum and a difference": (A2, "a[1] + a[2] ~ cauchy(0, 1); a[1] - a[2] ~ logistic(1, 2);", -log(2)),
    "two numbers": ("real a, b;" + S, "s ~ exponential(1); a + b ~ cauchy(0, s); a - 2 * b ~ gamma(2, s);", -log(3)),
    "a matrix": (A3 + S, "s ~ exponential(1); R * a ~ student_t(3, 0, s);", -LOG_DET),
    "transformed data": (A3, "doubled * a ~ student_t(3, 0, 1);", -LOG_DET - log(8)),
    "a multivariate density": (A3, "R * a ~ multi_student_t(3, z, diag_matrix(z));", -LOG_DET),
    "a scale in the map": (A3 + S, "s ~ exponential(1); R * a / s ~ cauchy(0, 1);\ntarget += -3 * log(s);", -LOG_DET),
    "steps and a sum": (A3, "a[2:] ~ student_t(3, a[:2], 1); sum(a) ~ normal(0, 1);", -log(3)),
    "second differences": (X, "x[3:] - 2 * x[2:3] + x[:2] ~ cauchy(0, 1); x[1] ~ std_normal();" + SUM, -log(6)),
    "quad_form": (A3, "target += -0.5 * quad_form(R' * R, a);", log_gaussian(R.T @ R)),
    "a gap": ("ordered[2] a;", "a[1] ~ normal(0, 1); a[2] - a[1] ~ exponential(1);", 0),
    "a gap turned round": (
        "ordered[2] a;",
        "sum(a) ~ cauchy(0, 1); a[1] - a[2] ~ normal(1, 1);",
        stats.norm.logcdf(-1) - log(2),
    ),
    "cut gaps": (
        "positive_ordered[3] a;" + S,
        "s ~ gamma(2, 1); a[1] ~ cauchy(0, 1); a[2:] - a[:2] ~ normal(0, s);",
        -log(8),
    ),
    "neighbours": (X, f"target += -0.5 * {PAIRS};" + SUM, SOFT),
    "neighbours, by a density": (X, "x[i] - x[j] ~ std_normal();" + SUM, SOFT - 2.5 * log(2 * pi)),
    "a precision": (
        X + S,
        f"s ~ gamma(0.001, 0.001);\ntarget += (N - 1) / 2.0 * log(s) - s / 2 * {PAIRS};" + SUM,
        SOFT,
    ),
    "its power apart": (X + S, f"s ~ gamma(2, 1);\ntarget += 1.5 * log(s);\ntarget += -s / 2 * {PAIRS};" + SUM, SOFT),
    "another power": (X + S, f"s ~ gamma(2, 1);\ntarget += 2 * log(s) - s / 2 * {PAIRS};" + SUM, SOFT + lgamma(2.5)),
    "a log scale": (X + "real u;", f"u ~ std_normal();\ntarget += 1.5 * u - exp(u) / 2 * {PAIRS};" + SUM, SOFT),
    "a user's density": (X + S, "s ~ exponential(1);\nx ~ pairs(s, i, j);", SOFT),
    "a loop over neighbours": (X, "for (e in 1:E) target += -square(x[i[e]] - x[j[e]]) / 2;" + SUM, SOFT),
    "a mean of 0": (X, f"target += -0.5 * {PAIRS};\nmean(x) ~ normal(0, 0.0025);", SOFT + log(4)),
    "a scale inside": (X + S, "s ~ exponential(1);\ntarget += pairs_lpdf(x / s | 1, i, j) - N * log(s);", SOFT),
    "a precision matrix": (A3, "target += -0.5 * a' * (R' * R) * a;", log_gaussian(R.T @ R)),
    "two fields": (
        X + "vector[N] w;" + S,
        "s ~ exponential(1);\nx ~ pairs(s, i, j);\nw ~ pairs(2 * s, i, j);",
        2 * SOFT,
    ),
    "fields in an array": (
        "array[2] sum_to_zero_vector[N] x; vector<lower=0>[2] s;",
        "s ~ exponential(1);\nfor (k in 1:2) target += 1.5 * log(s[k]) - s[k] / 2 * dot_self(x[k][i] - x[k][j]);",
        2 * HARD,
    ),
    "a walk that sums to zero": ("sum_to_zero_vector[N] x;" + S, "s ~ gamma(2, 1); x[2:] ~ normal(x[:3], s);", -log(2)),
    "gaps by a location": ("ordered[3] a;", "a[1] ~ std_normal(); for (k in 2:3) a[k] ~ normal(a[k - 1], 2);", -log(4)),
    "the logs of gaps": (
        "ordered[3] a;",
        "a[1] ~ std_normal(); for (k in 2:3) a[k] - a[k - 1] ~ lognormal(0, 2);",
        0,
    ),
    "a hard constraint": ("sum_to_zero_vector[N] x;", f"target += -0.5 * {PAIRS};", HARD),
    "a hard constraint and a scale": (
        "sum_to_zero_vector[N] x;" + S,
        f"s ~ exponential(1);\ntarget += -0.5 * {PAIRS} / s^2 - 3 * log(s);",
        HARD,
    ),
    "a proper autoregression": (CAR[0], CAR[1].format("spectrum"), log_gaussian(np.diag(DEGREE))),
    "a soft sum under a scale": (
        X + S,
        "s ~ gamma(2, 1); x ~ normal(0, s); sum(x) ~ normal(0, 0.5);",
        log_mean(lambda s: stats.norm.pdf(0, 0, np.hypot(2 * s, 0.5)), stats.gamma(2)),
    ),
    "the largest of three": ("real b, c; real<lower=fmax(b, c)> a;", NORMALS, -log(3)),
    "a chain of bounds": ("real a; real<lower=a> b; real<lower=b> c;", NORMALS, -log(6)),
    "a value between two": ("real a, b; real<lower=a, upper=b> c;", NORMALS, -log(6)),
    "a diamond": ("real d; real<lower=d> b, c; real<lower=max({b, c})> a;", NORMALS + "d ~ std_normal();", -log(12)),
    "the smallest, with unlike priors": (
        "vector<lower=0>[2] b; real<lower=0, upper=min(b)> a;",
        "a ~ exponential(1); b ~ exponential(z[2:]); y ~ normal(a, 1);",
        -log(7),
    ),
    "an order with a cut": ("real<lower=0> b, c; real<lower=fmax(b, c)> a;", NORMALS, -log(24)),
    "an order under a scale": (
        S + "vector[2] b; real<lower=max(b)> a;",
        "s ~ exponential(1); a ~ cauchy(0, s); b ~ cauchy(0, s); y ~ normal(a, 1);",
        -log(3),
    ),
    "a chain of bounds alone": (
        "real<lower=0, upper=2> a; real<lower=a, upper=2> b; real<lower=b, upper=2> c;",
        "",
        log(8 / 6),
    ),
    "a support inside the bounds": ("vector<lower=0, upper=1>[2] p;", "p[1] ~ beta(2, 2); p[2] ~ uniform(0, p[1]);", 0),
}


@pytest.mark.parametrize(("parameters", "model", "log_mass"), MASSES.values(), ids=MASSES)
def test_the_mass_is_exact(audited, parameters, model, log_mass):
    result = audited(program(parameters, model), DATA)
    assert result.status == "ok", result.findings
    assert (result.log_prior_mass, result.correction) == pytest.approx((log_mass, -log_mass), abs=1e-6)
    assert result.rests_on_log_lik is None


NEAR_MISSES = {
    "a singular map": (A2, "a[1] + a[2] ~ cauchy(0, 1); 2 * a[1] + 2 * a[2] ~ cauchy(0, 1);"),
    "a density too many": (A3, "R * a ~ cauchy(0, 1); a[1] ~ cauchy(0, 1);"),
    "a map of bounded values": ("vector<lower=0>[3] a;", "R * a ~ cauchy(0, 1);"),
    "a map that is not linear": (A3, "R * exp(a) ~ cauchy(0, 1);"),
    "a scale that reads the cells": (A3, "R * a ~ cauchy(0, exp(a[1]));"),
    "a parent that rests on the cells": (A3 + S, "R * a ~ cauchy(0, s); s ~ exponential(exp(a[1]));"),
    "a map across the order": ("ordered[3] a;", "R * a ~ cauchy(0, 1);"),
    "gaps whose cut moves": (
        "ordered[2] a;" + S,
        "s ~ exponential(1); a[1] ~ std_normal(); a[2] - a[1] ~ normal(s, 1);",
    ),
    "a regression turned round": (A3, "a ~ std_normal(); R * a ~ normal(z, 1);"),
    "a regression by hand": (A3, "a ~ std_normal(); target += -0.5 * dot_self(z - R * a);"),
    "a regression on ratios": (A3, "a ~ std_normal(); (R * a) ./ z ~ normal(1, 0.1);"),
    "observations inside a user's density": (A3, "a ~ fitted(z);"),
    "no constraint on the sum": (X, f"target += -0.5 * {PAIRS};"),
    "the wrong sign": (X, f"target += 0.5 * {PAIRS};" + SUM),
    "a precision of either sign": (X + "real s;", f"s ~ normal(1, 1); target += -s * {PAIRS};" + SUM),
    "a clipped precision": (X + S, f"s ~ gamma(2, 1); target += 1.5 * log(s) - fmin(s, 900) * {PAIRS};" + SUM),
    "a power that may count observations": (
        X + S,
        f"s ~ gamma(2, 1);\ntarget += N * log(s);\ntarget += -s * {PAIRS};" + SUM,
    ),
    "the wrong determinant": (CAR[0], CAR[1].format("spectrum / 2")),
    "a largest value that may be censored": (
        "real b, c; real<lower=fmax(b, c)> a;",
        "a ~ std_normal(); b ~ std_normal(); c ~ std_normal(); y ~ normal(b + c, 1);",
    ),
    "a bound that is no order": ("real b, c; real<lower=fmin(b, c)> a;", NORMALS),
    "an order of unlike priors under a scale": (
        S + "vector[2] b; real<lower=max(b)> a;",
        "s ~ exponential(1); a ~ cauchy(1, s); b ~ cauchy(0, s); y ~ normal(a, 1);",
    ),
    "a support beyond the bounds": ("real<lower=0, upper=2> p; real<lower=0, upper=1> q;", "q ~ uniform(0, p);"),
}


@pytest.mark.parametrize(("parameters", "model"), NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_a_near_miss_gets_no_number(audited, parameters, model):
    assert audited(program(parameters, model), DATA).correction is None


INVERSE = np.linalg.inv(R)
MOMENTS = {
    "a matrix": (A3, "R * a ~ normal(1, 1);", INVERSE.sum(axis=1), INVERSE.sum(axis=1) ** 2 + (INVERSE**2).sum(axis=1)),
    "gaps": ("ordered[2] a;", "a[1] ~ std_normal(); a[2] - a[1] ~ exponential(1);", [0, 1], [1, 3]),
    "a chain": (
        "real<lower=0, upper=1> a; real<lower=a, upper=1> b; real<lower=b, upper=1> c;",
        "",
        [1 / 4, 2 / 4, 3 / 4],
        [1 / 10, 3 / 10, 6 / 10],
    ),
    "a soft sum": (A2, "a ~ normal(3, 1); sum(a) ~ std_normal();", [1, 1], [5 / 3, 5 / 3]),
    "a precision": (
        "sum_to_zero_vector[N] x;" + S,
        f"s ~ gamma(5, 4); target += 1.5 * log(s) - s / 2 * {PAIRS};",
        [0, 0, 0, 0, 5 / 4],
        [*np.diag(np.linalg.pinv(LAPLACIAN)), 30 / 16],
    ),
}


@pytest.mark.parametrize(("parameters", "model", "means", "squares"), MOMENTS.values(), ids=MOMENTS)
def test_draws_have_the_exact_moments(audited, parameters, model, means, squares):
    analysis = audited(program(parameters, model), DATA).analysis
    draws = prior_draws(analysis.prior, analysis.env, analysis.traced.parameters, 20_000, np.random.default_rng(1))
    for values, exact in ((draws, means), (draws**2, squares)):
        assert np.all(np.abs(values.mean(axis=0) - exact) <= 4 * values.std(axis=0) / np.sqrt(len(values)))


def test_a_check_on_a_parent_can_be_tried_without_draws_of_its_child(audited):
    analysis = audited(program(CAR[0], CAR[1].format("spectrum")), DATA).analysis
    _, rho, x = parameters = analysis.traced.parameters

    def draws(needed):
        prior = with_stand_ins(analysis.prior, analysis.env, frozenset([needed]))
        return prior_draws(prior, analysis.env, parameters, 2000, np.random.default_rng(1))

    assert np.isfinite(draws(rho)).all()
    assert stats.kstest(draws(rho)[:, 1], "uniform").pvalue > 0.001
    with pytest.raises(Unknown):
        draws(x)
