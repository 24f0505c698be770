"""The prior's mass, against closed forms."""

from math import factorial, lgamma, log, pi, sqrt

import pytest
from scipy import stats

DATA = {"N": 3, "y": [0.5, 1.5, 2.0], "flag": 1, "scales": [1, 2, 4]}
HALF, ROOT = -log(2), log(2 * pi) / 2


def program(parameters, model, functions="", transformed=""):
    return f"""functions {{ {functions} }}
data {{ int N; vector[N] y; int flag; vector[3] scales; }}
parameters {{ {parameters} }}
transformed parameters {{ {transformed} }}
model {{ {"" if "y ~" in model else "y ~ normal(scales[1], 1);"}
{model} }}"""


S, X = "real<lower=0> s;", "real x;"
MASSES = {
    "half-normal": (S, "s ~ normal(0, 1);", HALF),
    "with T[,]": (S, "s ~ normal(1, 1) T[0, ];", 0),
    "with lccdf": (S, "target += normal_lpdf(s | 1, 1) - normal_lccdf(0 | 1, 1);", 0),
    "with a typed constant": (S, "s ~ cauchy(0, 1); target += log(2);", 0),
    "T[,] wider than the bounds": ("real<lower=1> s;", "s ~ std_normal() T[0, ];", log(2 * stats.norm.sf(1))),
    "far in a tail": ("real<lower=40> s;", "s ~ std_normal();", stats.norm.logsf(40)),
    "both bounds": (
        "real<lower=1, upper=3> s;",
        "s ~ gamma(2, 1);",
        log(stats.gamma.cdf(3, 2) - stats.gamma.cdf(1, 2)),
    ),
    "a vector": ("vector<lower=0>[3] s;", "s ~ normal(1, scales);", stats.norm.logsf(0, 1, [1, 2, 4]).sum()),
    "bounds from data": (
        "vector<upper=scales>[3] s;",
        "s ~ std_normal(); y ~ normal(s, 1);",
        stats.norm.logcdf([1, 2, 4]).sum(),
    ),
    "a matrix": ("matrix<lower=0>[2, 3] m;", "to_vector(m) ~ std_normal();", 6 * HALF),
    "a branch on data": (S, "if (flag) s ~ std_normal(); else s ~ exponential(1);", HALF),
    "a scale from a parameter": (S + "vector<lower=0>[4] h;", "s ~ exponential(1); h ~ cauchy(0, s);", 4 * HALF),
    "truncated under a parameter": (X + S, "x ~ std_normal(); s ~ normal(x, 1) T[0, ];", 0),
    "renormalised under a parameter": (
        X + S,
        "x ~ std_normal(); s ~ normal(x, 1); target += -normal_lccdf(0 | x, 1);",
        0,
    ),
    "bounds alone": ("array[2] real<lower=-1, upper=4> x;", "", 2 * log(5)),
    "a triangle": ("real<lower=0, upper=1> a; real<lower=0, upper=1 - a> b;", "", HALF),
    "a random walk": ("vector[5] x;", "x[1] ~ std_normal(); x[2:] - x[:4] ~ normal(0, 2);", 0),
    "ordered": ("ordered[4] x;", "x ~ normal(0, 3);", -log(factorial(4))),
    "positive_ordered": ("positive_ordered[3] x;", "x ~ normal(0, 3);", 3 * HALF - log(6)),
    "ordered, unlike": ("ordered[2] x;", "x[1] ~ normal(0, 1); x[2] ~ normal(1, 2);", stats.norm.logcdf(1 / sqrt(5))),
    "simplex": ("array[2] simplex[4] p;", "", -2 * log(6)),
    "stochastic matrix": ("column_stochastic_matrix[4, 2] p;", "", -2 * log(6)),
    "sum to zero": ("sum_to_zero_vector[5] z;", "z ~ normal(0, 3);", -log(3) - ROOT),
    "sum to zero, scaled": (S + "sum_to_zero_vector[5] z;", "s ~ gamma(3, 1); z ~ normal(0, s);", HALF - ROOT),
    "unit vector": ("unit_vector[3] u;", "", 3 * ROOT),
    "correlations": ("corr_matrix[3] R;", "", log(pi**2 / 2)),
    "their factor": ("cholesky_factor_corr[3] L;", "", log(2 * pi)),
    "with its Jacobian": (S, "log(s) ~ normal(3, 1); target += -log(s);", 0),
    "without its Jacobian": (S, "log(s) ~ normal(3, 1);", 3.5),
    "a precision with no Jacobian": (S, "1 / s ~ gamma(4, 1);", -log(6)),
    "scaled, with its Jacobian": (
        S + "vector[3] z;",
        "s ~ exponential(1); s * z ~ std_normal(); target += 3 * log(s);",
        0,
    ),
    "a normal kernel": (X, "target += -0.5 * square((x - 1e6) / 0.01);", log(0.01) + ROOT),
    "a beta kernel": ("real<lower=0, upper=1> p;", "target += -0.5 * log(p) - 0.5 * log1m(p);", log(pi)),
    "a power tail": (S, "target += -1.5 * log1p(s);", log(2)),
    "a vector kernel": ("vector[3] x;", "target += -sum(abs(x));", 3 * log(2)),
    "a hierarchical kernel": (
        S + "vector[3] x;",
        "s ~ exponential(1); target += -dot_self(x) / (2 * s^2) - 3 * log(s);",
        3 * ROOT,
    ),
    "two priors": (X, "x ~ normal(0, 1); x ~ normal(1, 2);", stats.norm.logpdf(1, 0, sqrt(5))),
    "a mixture": (S, "target += log_mix(0.25, normal_lpdf(s | 0, 0.01), exponential_lpdf(s | 1));", log(0.875)),
    "a vector of two variables": (X + "real z;", "[x, z]' ~ multi_normal([0, 1]', [[2, 1], [1, 2]]);", 0),
    "a bound that orders two priors": (
        X + "real<lower=x> z;",
        "x ~ normal(0, 3); z ~ normal(1, 4); y ~ normal(z, 1);",
        stats.norm.logcdf(0.2),
    ),
    "a bound on a narrow prior": (
        X + "real<upper=x> z;",
        "x ~ normal(0, 3); z ~ normal(6, 1e-4); y ~ normal(z, 1);",
        stats.norm.logsf(2),
    ),
    "a bound on several": (
        S + "vector<lower=0, upper=s>[3] z;",
        "s ~ exponential(1); z ~ exponential(1); y ~ normal(z, 1);",
        -log(4),
    ),
    "a bound that is already truncated": (
        X + "real<lower=x> z;",
        "x ~ std_normal(); target += normal_lpdf(z | 0, 1) - normal_lccdf(x | 0, 1);",
        0,
    ),
    "a vague gamma": (S, "s ~ gamma(0.001, 0.001);", 0),
    "a constant": (X, "x ~ std_normal(); y ~ normal(x, 1);\ntarget += lgamma(5);", lgamma(5)),
}


@pytest.mark.parametrize(("parameters", "model", "expected"), MASSES.values(), ids=MASSES)
def test_mass(audited, parameters, model, expected):
    found = audited(program(parameters, model), DATA)
    assert found.status == "ok", found.findings
    assert found.log_prior_mass == pytest.approx(expected, abs=1e-6)
    assert found.correction == pytest.approx(-expected, abs=1e-6)
    assert bool(found.findings) == (expected != 0)


def test_accumulators_functions_and_jacobian_statements(audited):
    text = program(
        "real<lower=0> a; real<lower=0> b; real raw;",
        "target += lprior; half_lp(b); c ~ exponential(2);",
        functions="void half_lp(real x) { x ~ student_t(3, 0, 1); }",
        transformed="real lprior = 0; lprior += normal_lpdf(a | 0, 1); real c = exp(raw); jacobian += raw;",
    )
    assert audited(text, DATA).log_prior_mass == pytest.approx(2 * HALF)


def test_a_correction_shows_its_parameter_line_and_size(audited):
    (found,) = audited(program(S, "s ~ cauchy(0, 5);"), DATA).findings
    assert (found.code, found.line, found.source) == ("cut-prior", 6, "s ~ cauchy(0, 5);")
    assert (found.instead, found.size) == ("s ~ cauchy(0, 5) T[0, ];", pytest.approx(log(2)))
    assert "`s`" in found.message


WITHHELD = {
    "no prior": (X, "", "undefined", "no-prior"),
    "one element without": ("vector[3] x;", "x[1:2] ~ std_normal();", "undefined", "no-prior"),
    "a branch not taken": (X, "if (!flag) x ~ std_normal();", "undefined", "no-prior"),
    "a covariance": ("cov_matrix[2] x;", "", "undefined", "no-prior"),
    "1 / s": (S, "target += -log(s);", "undefined", "improper-prior"),
    "1 / p(1 - p)": ("real<lower=0, upper=1> p;", "target += -log(p) - log1m(p);", "undefined", "improper-prior"),
    "a tail that overflows": (X, "target += 0.25 * log(1 / (1 + x^4));", "undefined", "improper-prior"),
    "log divergence": (
        S + "sum_to_zero_vector[3] z;",
        "s ~ std_normal(); z ~ normal(0, s);",
        "undefined",
        "improper-prior",
    ),
    "too slow to tell": (S, "target += -1.001 * log1p(s);", "unverified", "not-followed"),
    "a moving cut": (X + S, "x ~ std_normal(); s ~ normal(x, 1);", "unverified", "parameter-dependent-cut"),
    "a cycle": (X + "real z;", "x ~ normal(z, 1); z ~ normal(x, 1);", "unverified", "circular"),
    "a cycle of elements": ("vector[2] x;", "x ~ normal(reverse(x), 1);", "unverified", "circular"),
    "a joint kernel": (X + "real z;", "target += -abs(x * z) - square(x);", "unverified", "unknown-term"),
    "a branch on a parameter": (X, "if (x > 0) x ~ std_normal();", "unverified", "not-followed"),
    "a while loop": (X, "real i = 0; while (i < 1) { x ~ std_normal(); i += 1; }", "unverified", "not-followed"),
    "a bound within a vector": (
        X + S,
        "[x, s]' ~ multi_normal([0, 1]', [[2, 1], [1, 2]]);",
        "unverified",
        "constrained-prior",
    ),
    "a vector with a second prior": (
        X + "real z;",
        "[x, z]' ~ multi_normal([0, 1]', [[2, 1], [1, 2]]); z ~ std_normal();",
        "unverified",
        "unknown-term",
    ),
    "a vector with a repeat": (
        X + "real z;",
        "[x, x, z]' ~ multi_normal(scales, diag_matrix(scales));",
        "unverified",
        "unknown-term",
    ),
    "a vector about itself": (
        X + "real z;",
        "[x, z]' ~ multi_normal([z, 0]', [[2, 1], [1, 2]]);",
        "unverified",
        "circular",
    ),
    "a bound with no prior": (
        X + "real<lower=x> z;",
        "z ~ std_normal(); y ~ normal(z, 1);",
        "undefined",
        "improper-prior",
    ),
    "part of a simplex": ("simplex[3] p;", "p[1] ~ beta(2, 2);", "unverified", "constrained-prior"),
    "a bound from the outcome": (
        "real<lower=max(y)> x;",
        "x ~ exponential(1); y ~ uniform(0, x);",
        "unverified",
        "bound-from-outcome",
    ),
}


@pytest.mark.parametrize(("parameters", "model", "status", "code"), WITHHELD.values(), ids=WITHHELD)
def test_withheld(audited, parameters, model, status, code):
    found = audited(program(parameters, model), DATA)
    assert (found.status, found.correction) == (status, None)
    assert code in [one.code for one in found.findings]


@pytest.mark.parametrize(
    ("model", "transformed", "hazardous"),
    [
        ("x ~ std_normal(); z ~ normal(0, x);", "", True),
        ("x ~ exponential(1); z ~ normal(0, x);", "", False),
        ("x ~ std_normal(); z ~ normal(0, sqrt(1 + square(x)));", "", False),
        ('x ~ std_normal(); z ~ std_normal(); if (x > z) reject("no");', "", True),
        ("x ~ std_normal(); z ~ std_normal();", "real<lower=0> gap = x - z;", True),
        ("x ~ std_normal(); z ~ std_normal();", "real<lower=0, upper=1> p = inv_logit(x);", False),
    ],
)
def test_a_check_that_may_remove_mass_is_left_to_be_tried(audited, model, transformed, hazardous):
    assert bool(audited(program("real x; real z;", model, transformed=transformed), DATA).hazards) == hazardous
