"""What passes as a likelihood, what it is the likelihood of, and the user's word."""

from math import log

import numpy as np
import pytest

from stancompare.symbolic.views import Environment

DATA = {
    "N": 5,
    "y": [0.5, 1.5, 2.0, 4.0, 3.0],
    "x": [1, 3, 2, 5, 4],
    "k": [0, 2, 0, 1, 4],
    "cens": [0, 0, 1, 0, 1],
    "M": 3,
}


def program(model, transformed="", prior="s ~ exponential(1);"):
    return f"""data {{ int N; vector[N] y; vector[N] x; array[N] int<lower=0> k; array[N] int cens; int M; }}
transformed data {{ {transformed} }}
parameters {{ real mu; real<lower=0> s; real<lower=0, upper=1> p; }}
model {{ mu ~ std_normal(); {prior}
{model} }}"""


def each(body):
    return f"for (i in 1:N) {{ {body} }}"


NORMALISED = {
    "truncated": "y ~ normal(mu, s) T[0, 9];",
    "truncated by hand": "y ~ normal(mu, s); target += -N * normal_lccdf(0 | mu, s);",
    "truncated row by row": each("target += normal_lpdf(y[i] | mu * x[i], s) - normal_lcdf(9 | mu * x[i], s);"),
    "censored by a flag": each("if (cens[i]) target += weibull_lccdf(y[i] | s, p); else y[i] ~ weibull(s, p);"),
    "censored and truncated": each(
        "if (cens[i]) target += normal_lccdf(y[i] | mu, s) - normal_lccdf(x[i] / 9 | mu, s);"
        "else target += normal_lpdf(y[i] | mu, s) - normal_lccdf(x[i] / 9 | mu, s);"
    ),
    "censored by a count": "y ~ normal(mu, s); target += M * normal_lccdf(9 | mu, s);",
    "censored at a limit": each("if (y[i] >= 3) target += normal_lccdf(3 | mu, s); else y[i] ~ normal(mu, s);"),
    "a mixture": each("target += log_mix(p, normal_lpdf(y[i] | mu, s), cauchy_lpdf(y[i] | mu, s));"),
    "zero inflation": each(
        "if (k[i] == 0) target += log_sum_exp(log(p), log1m(p) + poisson_lpmf(0 | s));"
        "else target += log1m(p) + poisson_lpmf(k[i] | s);"
    ),
    "a hurdle": each("if (k[i] == 0) 1 ~ bernoulli(p); else { 0 ~ bernoulli(p); k[i] ~ poisson(s) T[1, ]; }"),
    "a typed probability": each("target += k[i] * log(s) - s - lgamma(k[i] + 1);"),
    "residuals": "y - mu * x ~ normal(0, s);",
    "an autoregression": "y[2:] ~ normal(mu + p * y[:N - 1], s);",
    "a moving average": "real e = 0; for (i in 1:N) { y[i] ~ normal(mu + p * e, s); e = y[i] - mu - p * e; }",
    "ragged groups": "int at = 1; for (g in 2:3) { segment(y, at, g) ~ normal(mu, s); at += g; }",
}


@pytest.mark.parametrize("model", NORMALISED.values(), ids=NORMALISED)
def test_normalised(audited, model):
    found = audited(program(model), DATA)
    assert (found.status, found.correction) == ("ok", 0), found.findings


NOT_NORMALISED = {
    "a kernel": ("target += -0.5 * dot_self((y - mu) / s) - N * log(s);", "unknown-term"),
    "weights": (each("target += x[i] * normal_lpdf(y[i] | mu, s);"), "weighted"),
    "tempered": ("target += 0.5 * normal_lpdf(y | mu, s);", "weighted"),
    "twice": ("y ~ normal(mu, s); y[2] ~ normal(mu, 1);", "used-twice"),
    "all of it in a loop": (each("y ~ normal(mu, s);"), "used-twice"),
    "its own mean": ("y ~ normal(mu + mean(y), s);", "circular"),
    "looking ahead": ("real e = 0; for (i in 1:N) { e = y[i] - mu; y[i] ~ normal(mu + p * e, s); }", "circular"),
    "no weights": (each("target += log_sum_exp(normal_lpdf(y[i] | mu, s), cauchy_lpdf(y[i] | mu, s));"), "mixture"),
    "half of zero inflation": (
        each("if (k[i] == 0) target += log(p); else target += log1m(p) + poisson_lpmf(k[i] | s);"),
        "branches",
    ),
    "selection": (each("if (y[i] > 1) y[i] ~ normal(mu, s);"), "branches"),
    "scaled residuals": ("(y - mu) / s ~ std_normal();", "unknown-term"),
    "truncated past the data": ("y ~ normal(mu, s); target += -N * normal_lccdf(1 | mu, s);", "truncation"),
    "censored into the part that is truncated": (
        each(
            "if (cens[i]) target += normal_lcdf(y[i] | mu, s) - normal_lccdf(0 | mu, s);"
            "else target += normal_lpdf(y[i] | mu, s) - normal_lccdf(0 | mu, s);"
        ),
        "truncation",
    ),
    "truncated only where uncensored": (
        each("if (cens[i]) target += normal_lccdf(y[i] | mu, s); else y[i] ~ normal(mu, s) T[0, ];"),
        "truncation",
    ),
    "truncated too few times": ("y ~ normal(mu, s); target += -normal_lccdf(0 | mu, s);", "unknown-term"),
    "a Poisson kernel": (each("target += k[i] * log(s) - s;"), "unknown-term"),
    "a literal": ("y ~ normal(mu, s); 3 ~ poisson(s);", "unknown-term"),
    "none": ("", "no-likelihood"),
}


@pytest.mark.parametrize(("model", "code"), NOT_NORMALISED.values(), ids=NOT_NORMALISED)
def test_not_normalised(audited, model, code):
    found = audited(program(model), DATA)
    assert found.status == "unverified"
    assert code in [one.code for one in found.findings]


def own_density(body, model="y[i] ~ own(mu * x[i], s, p);"):
    return f"functions {{ real own_lpdf(real v, real m, real s, real p) {{ {body} }} }}" + program(each(model))


ROOT = "0.5 * log(2 * pi())"
BY_HAND = {
    "a normal": (f"return -{ROOT} - log(s) - square((v - m) / s) / 2;", True),
    "a Cauchy": ("return -log(pi() * s) - log1p(square((v - m) / s));", True),
    "a Gompertz": ("return log(p * s) + p + s * v - p * exp(s * v);", True),
    "a gamma with a pole": ("return p * log(s) - lgamma(p) + (p - 1) * log(v) - s * v;", True),
    "an inverse Gaussian": (f"return 0.5 * log(s / v^3) - {ROOT} - s * square(v - p) / (2 * p^2 * v);", True),
    "a change of scale": ("return logistic_lpdf(log(v) | m, s) - log(v);", True),
    "no constant": ("return -log(s) - square((v - m) / s) / 2;", False),
    "a rounded constant": ("return -0.9189 - log(s) - square((v - m) / s) / 2;", False),
    "no scale": (f"return -{ROOT} - square((v - m) / s) / 2;", False),
    "data outside its range": ("return log(s) + (s - 1) * log(v);", False),
    "a scale that the audit cannot compute from the observation": (
        f"real w = v < p ? s : 2 * s; return -{ROOT} - log(w) - square((v - m) / w) / 2;",
        False,
    ),
    "mass lost in a part of the prior": ("real g = 6 * p - 1; return log(s) + g * v - s / g * expm1(g * v);", False),
    "a point that is left out": ("return (v != 2) * (log(s) - s * v);", False),
    "a branch on the observation": (f"return -{ROOT} - square(v - m) / 2 + (v > 5 && v < 6 ? 1 : 0);", False),
}


@pytest.mark.parametrize(("body", "normalised"), BY_HAND.values(), ids=BY_HAND)
def test_a_density_of_ones_own_passes_only_if_it_integrates_to_one(audited, body, normalised):
    found = audited(own_density(body), DATA)
    assert found.status == ("ok" if normalised else "unverified"), found.findings
    if normalised:
        assert (found.correction, found.outcome.key) == (0, audited(program("y ~ normal(mu, s);"), DATA).outcome.key)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_a_density_is_found_wherever_it_lies(audited, scale):
    model = f"y[i] ~ own({scale} * (mu + 1000 * x[i]), {scale} * s, p);"
    assert audited(own_density(BY_HAND["a normal"][0], model), DATA).status == "ok"


UNIT = DATA | {"y": [0.2, 0.5, 0.7, 0.4, 0.9]}
BETA = "real a = p * s; real b = s - a; return (a - 1) * log(v) + (b - 1) * log1m(v) - lbeta(a, b);"


def test_a_pole_that_rounding_hides_at_some_parameters_does_not_fail_a_density(audited):
    assert audited(own_density(BETA, "y[i] ~ own(mu, 5 * s, p);"), UNIT).status == "ok"


def test_a_skipped_observation_is_not_uniform(audited):
    skipped = audited(own_density(BETA, "if (cens[i]) y[i] ~ own(mu, 5 * s, p);"), UNIT)
    assert skipped.outcome == audited(program(each("if (cens[i]) y[i] ~ beta(s, p);")), UNIT).outcome
    assert audited(own_density(BETA, "target += cens[i] * own_lpdf(y[i] | mu, 5 * s, p);"), UNIT).status == "unverified"


@pytest.mark.parametrize(
    "model", ["x[i] - y[i] ~ own(mu, s, p);", "if (i == 1) p - x[i] ~ own(0, 1, 1); y[i] ~ normal(mu, s);"]
)
def test_a_variate_of_two_variables_does_not_say_which_is_the_outcome(audited, model):
    assert audited(own_density(BY_HAND["a normal"][0], model), DATA).status == "unverified"


def test_ones_own_tail_probability_is_not_taken_for_a_prior(audited):
    text = "functions { real own_lccdf(real v, real s) { return -s * v; } }"
    text += program("y ~ exponential(s); target += own_lccdf(x[1] | s);")
    assert audited(text, DATA, outcome=["y"]).status == "unverified"


def test_a_typed_density_is_tested_once_the_outcome_is_named(audited):
    text = program(each(f"target += -{ROOT} - log(s) - square((y[i] - mu - x[i]) / s) / 2;"))
    assert audited(text, DATA).status == "unverified"
    assert audited(text, DATA, outcome=["y"]).outcome.key == audited(program("y ~ normal(mu, s);"), DATA).outcome.key


def test_a_rate_that_the_audit_cannot_compute_from_the_count_is_not_taken_as_fixed(audited):
    model = each("real r = k[i] > s ? 1 : 2; target += k[i] * log(r) - r - lgamma(k[i] + 1);")
    assert audited(program(model), DATA).status == "unverified"


@pytest.mark.parametrize(
    ("transformed", "model", "jacobian"),
    [
        ("", "log(y) ~ normal(mu, s);", -np.log(DATA["y"]).sum()),
        ("vector[N] z = log(y);", "z ~ normal(mu, s); target += -sum(z);", 0),
        (
            "vector[N] z; for (i in 1:N) z[i] = log10(y[i]);",
            "z ~ normal(mu, s);",
            -np.log(np.multiply(DATA["y"], log(10))).sum(),
        ),
        ("vector[N] z = (y - mean(y)) / sd(y);", "z ~ normal(mu, s);", -5 * log(np.std(DATA["y"], ddof=1))),
    ],
)
def test_a_transformed_outcome_gets_its_jacobian_once(audited, transformed, model, jacobian):
    found = audited(program(model, transformed), DATA)
    assert found.correction == pytest.approx(jacobian)
    assert found.outcome.key == audited(program("y ~ lognormal(mu, s);"), DATA).outcome.key


def test_different_events_have_different_outcomes(audited):
    models = [
        "y ~ normal(mu, s);",
        "y[2:] ~ normal(mu, s);",
        "y[:4] ~ normal(mu, s);",
        "sqrt(y) ~ normal(mu, s);",
        "y ~ normal(mu, s); x ~ normal(mu, s);",
        NORMALISED["censored by a flag"],
        NORMALISED["censored by a count"],
        "k ~ poisson(s);",
        "k ~ normal(mu, s);",
        "sum(k) ~ poisson(s);",
        "k ~ multinomial(rep_vector(0.2, 5));",
    ]
    assert len({audited(program(model), DATA).outcome.key for model in models}) == len(models)


def test_models_of_the_same_counts_have_one_outcome(audited):
    models = ["k ~ poisson(s);", *(NORMALISED[name] for name in ("zero inflation", "a hurdle", "a typed probability"))]
    assert len({audited(program(model), DATA).outcome.key for model in models}) == 1


def test_naming_the_outcome_settles_a_prior_that_reads_data(audited):
    text = program("y ~ normal(mu, s);", prior="target += log(s) - s / x[2];")
    assert audited(text, DATA).status == "unverified"
    assert audited(text, DATA, outcome=["y"]).log_prior_mass == pytest.approx(2 * log(3))


def test_trust_keeps_constants_and_makes_only_the_corrections_that_are_missing(audited):
    kernel = "target += -0.5 * dot_self((y - mu) / s) - N * log(s) - 0.5 * N * log(2 * pi());"
    bare = audited(program(kernel, prior="s ~ std_normal();"), DATA, trust=True)
    made = audited(program(kernel, prior="s ~ std_normal(); target += log(2);"), DATA, trust=True)
    assert (bare.status, bare.trusted, bare.correction, made.correction) == ("ok", True, pytest.approx(log(2)), 0)
    assert bare.outcome == audited(program("y ~ normal(mu, s);"), DATA).outcome


@pytest.mark.parametrize("model", ["y ~ normal(mu, s);", NOT_NORMALISED["a kernel"][0]])
def test_trust_never_overrides_undefined(audited, model):
    assert audited(program(model, prior=""), DATA, trust=True).status == "undefined"


def test_shared_improper_priors_must_have_one_shape(audited):
    def shared(prior):
        return audited(program("y ~ normal(mu, s);", prior=prior), DATA, shared=["s"])

    first, multiple, other, flat = map(
        shared, ["target += -log(s);", "target += -log(3 * s);", "target += -2 * log(s);", ""]
    )
    assert first.status == flat.status == "relative"
    assert first.improper == multiple.improper
    assert multiple.correction - first.correction == pytest.approx(log(3))
    assert len({first.improper, other.improper, flat.improper}) == 3


def test_the_steps_taken_do_not_grow_with_the_data(audited):
    def steps(n):
        data = {"N": n, "y": np.ones(n), "x": np.ones(n), "k": np.arange(n) % 3, "cens": np.zeros(n, int), "M": 3}
        env: Environment = audited(
            program(NORMALISED["zero inflation"] + NORMALISED["a moving average"]), data
        ).analysis.env
        return env.steps[0]

    assert steps(20_000) == steps(20)
