"""Programs written to get a wrong number out of the audit. Each true value is settled by hand or by quadrature."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import integrate, special, stats

from stancompare.fitting.confirm import try_hazards

DATA = {"N": 6, "y": [0.3, 1.2, 0.8, 2.1, 0.1, 1.5], "k": [1, 2, 1, 4, 3, 1], "M": 3, "w": [1.0, 2.0, 3.0]}
DATA["H"] = [[1, 0, 1], [0, 0, 0], [0, 1, 0]]
LIKELIHOOD = "y ~ normal(0, 1);"


def program(parameters, model, likelihood=LIKELIHOOD):
    return (
        "functions { real barrier_lpdf(real x, real at) { return log_inv_logit(at - x); }\n"
        "real corner_lpdf(real x) { return -fmax(0, x - 50); } }\n"
        "data { int N; vector[N] y; array[N] int k; int M; vector[M] w; array[M, 3] int H; }\n"
        f"parameters {{ {parameters} }}\nmodel {{\n{model}\n{likelihood}\n}}"
    )


def log_integral(density, low, high):
    return math.log(integrate.quad(density, low, high, limit=500)[0])


def codes_of(result):
    return " ".join(sorted({finding.code for finding in result.findings}))


# In this table and in the tables of refusals, each case starts with the codes of its findings.
MASSES = {
    "a soft barrier far from 0": (
        "integrated-prior",
        "real x;",
        "x ~ normal(0, 100); x ~ barrier(50);",
        log_integral(lambda x: stats.norm.pdf(x, 0, 100) * special.expit(50 - x), -900, 100),
    ),
    "a barrier with a corner": (
        "integrated-prior",
        "real x;",
        "x ~ normal(0, 100); x ~ corner();",
        log_integral(lambda x: stats.norm.pdf(x, 0, 100) * math.exp(min(0, 50 - x)), -900, 100),
    ),
    "a prior that reaches a parameter through a bound": (
        "integrated-prior",
        "real<lower=0> a; real<lower=a> b;",
        "b ~ exponential(4); w ~ normal(b, 1);",
        -math.log(4),
    ),
    "a very wide kernel": (
        "integrated-prior",
        "real x;",
        "target += -0.5 * square(x / 1e6);",
        math.log(1e6 * math.sqrt(2 * math.pi)),
    ),
    "a divisor of either sign": (
        "integrated-prior",
        "real a; real x;",
        "a ~ normal(0, 1); x / a ~ std_normal();",
        math.log(2 / math.pi) / 2,
    ),
    "a square times a factor of either sign": (
        "integrated-prior",
        "real<lower=-1, upper=1> x;",
        "target += x * square(x);",
        log_integral(lambda x: math.exp(x**3), -1, 1),
    ),
    "a precision written first": (
        "constant transformed-prior",
        "real<lower=0> tau; real x;",
        "tau ~ gamma(2, 1); target += 0.5 * log(tau) - 0.5 * tau * square(x);",
        math.log(2 * math.pi) / 2,
    ),
    "an ordered vector that the user has truncated": (
        "constrained-type",
        "real<lower=0> tau; positive_ordered[3] x;",
        "tau ~ exponential(1); target += normal_lpdf(x | 0, tau) - 3 * normal_lccdf(0 | 0, tau);",
        -math.log(6),
    ),
    "kernels that differ only far from 0": (
        "integrated-prior",
        "vector[M] x;",
        "x ~ normal(0, 100); for (j in 1:3) x[j] ~ barrier(70 * j);",
        sum(
            log_integral(lambda x, at=at: stats.norm.pdf(x, 0, 100) * special.expit(at - x), -900, 300)
            for at in (70, 140, 210)
        ),
    ),
    "a soft sum to zero": (
        "integrated-prior",
        "vector[3] a;",
        "a ~ normal(1, 2); sum(a) ~ normal(0, 1);",
        stats.norm.logpdf(0, 3, 13**0.5),
    ),
    "a prior on a last element that is minus the sum": (
        "integrated-prior",
        "vector[2] a;",
        "append_row(a, -sum(a)) ~ normal(0, 3);",
        stats.norm.logpdf(0, 0, 27**0.5),
    ),
    # The graph's Laplacian is [[2, -2], [-2, 2]], and the constraint adds 1 everywhere: a determinant of 8.
    "an intrinsic autoregression": (
        "constant integrated-prior",
        "vector[2] phi;",
        "target += -0.5 * dot_self(phi[k[1:2]] - phi[k[2:3]]); sum(phi) ~ normal(0, 1);",
        math.log(2 * math.pi / 8) / 2,
    ),
    # The map from (mu, x) to (x - mu, sum(x)) has a determinant of 2.
    "a sum that confines the mean": (
        "transformed-prior",
        "real mu; vector[2] x;",
        "x ~ normal(mu, 1); x[1] + x[2] ~ cauchy(0, 1);",
        -math.log(2),
    ),
    "a gap and the top of an ordered vector": (
        "transformed-prior",
        "ordered[2] c;",
        "c[2] ~ normal(c[1], 1); c[2] ~ normal(0, 1);",
        -math.log(2),
    ),
    "a mean that the audit cannot compute": ("", "vector[3] a;", "a ~ normal(linspaced_vector(3, -1, 1), 1);", 0),
    "a truncation between ordered parameters": (
        "",
        "real a; real<lower=a> b; real x;",
        "a ~ normal(0, 1); b - a ~ exponential(1); x ~ normal(0, 1) T[a, b];",
        0,
    ),
}


@pytest.mark.parametrize("case", MASSES)
def test_the_mass_is_right(audited, case):
    codes, parameters, model, log_mass = MASSES[case]
    result = audited(program(parameters, model), DATA)
    assert (result.status, codes_of(result)) == ("ok", codes), result.findings
    assert result.log_prior_mass == pytest.approx(log_mass, abs=1e-5)


UNVERIFIED = {
    "an indicator far from 0": ("not-followed", "real x;", "x ~ normal(0, 100); target += log(step(50 - x));"),
    "a narrow bump": ("not-followed", "real x;", "x ~ normal(0, 10); target += 5 * exp(-square(x - 7) * 100);"),
    "a bound that is clipped far from 0": (
        "parameter-dependent-cut",
        "real<lower=0> a; real<lower=0, upper=fmin(a, 50)> x;",
        "a ~ exponential(0.01); x ~ uniform(0, a);",
    ),
    "mixture weights that are clipped far from 0": (
        "mixture",
        "real<lower=0> a;",
        "a ~ exponential(0.01); for (n in 1:N) target += log_sum_exp("
        "log(fmin(a, 50) / (1 + a)) + normal_lpdf(y[n] | 0, 1), -log1p(a) + normal_lpdf(y[n] | 1, 1));",
        "",
    ),
    "a product of two negative numbers": (
        "unknown-term",
        "real a; real b;",
        "a ~ normal(-3, 1); b ~ normal(-3, 1); target += log(a * b);",
    ),
    "a flat tail that ends in an overflow": ("not-followed", "real a;", "target += a - log(1 + exp(a));"),
    "a truncation term on a sum-to-zero vector": (
        "constrained-prior",
        "real<lower=1> tau; sum_to_zero_vector[3] x;",
        "tau ~ exponential(1); target += normal_lpdf(x | 0, tau) - 3 * normal_lccdf(-1 | 0, tau);",
    ),
    "one censored observation at a fixed number": (
        "unknown-term",
        "real mu;",
        "mu ~ normal(0, 5); target += normal_lccdf(3 | mu, 1);",
        "y ~ normal(mu, 1);",
    ),
    "a truncation that is counted once": (
        "unknown-term",
        "real mu;",
        "mu ~ normal(0, 1); target += -normal_lccdf(-3 | mu, 2);",
        "y ~ normal(mu, 2);",
    ),
    "a hand-written truncation of each observation": (
        "prior-or-likelihood",
        "vector<lower=0>[N] rate;",
        "rate ~ gamma(3, 1); target += -log1m_exp(-rate);",
        "k ~ poisson(rate);",
    ),
    "a count that is also a size": (
        "prior-or-likelihood",
        "vector<lower=0, upper=1>[2] p;",
        "target += M * log1m(p[1]);",
    ),
    "a truncation whose limits may cross": (
        "rejected-mass",
        "real a; real b; real x;",
        "a ~ normal(0, 1); b ~ normal(0, 1); x ~ normal(0, 1) T[a, b];",
    ),
    "a factor that turns negative far from 0": (
        "unknown-term",
        "real a; real<lower=0> x;",
        "a ~ normal(0, 20); x * (a + 10) ~ exponential(1);",
    ),
    "a term on a child that confines its parent": (
        "unknown-term",
        "real mu; vector[2] x;",
        "x ~ normal(mu, 1); x[1] + exp(x[2]) * x[1] ~ cauchy(0, 1);",
    ),
    "two densities that confine an ordered vector": (
        "constrained-prior",
        "ordered[2] c;",
        "c[2] ~ normal(c[1], exp(c[1])); c[2] ~ normal(0, 1);",
    ),
    "normal ties that leave a direction free": ("unknown-term", "vector[3] a;", "sum(a) ~ normal(0, 1);"),
    "normal ties beside a truncation term": (
        "parameter-dependent-cut unknown-term",
        "vector[2] a;",
        "a[1] ~ normal(0, 1); sum(a) ~ normal(0, 1);target += normal_lpdf(a[2] | a[1], 1) - normal_lccdf(0 | a[1], 1);",
    ),
    "normal ties that are not linear": (
        "unknown-term",
        "vector[2] a;",
        "a ~ normal(0, 1); sum(exp(a)) ~ normal(0, 1);",
    ),
    "a scale that is clipped to 0": (
        "rejected-mass",
        "real a; real x;",
        "a ~ normal(0, 1); x ~ normal(0, fmax(a, 0));",
    ),
    "a range that is clipped to nothing": (
        "rejected-mass",
        "real a; real x;",
        "a ~ normal(0, 1); x ~ uniform(0, fmax(a, 0));",
    ),
    "a rejection by the target": ("not-followed", "real a;", 'a ~ normal(0, 1); if (target() < -2) reject("far");'),
    "a loop that moves its own end": (
        "not-followed",
        "",
        "int end = N; for (n in 1:end) { y[n] ~ normal(0, 1); end -= 1; }",
        "",
    ),
    "a half-normal likelihood by a constant": (
        "likelihood-constant",
        "real<lower=0> s;",
        "s ~ exponential(1);",
        "target += normal_lpdf(y | 0, s) + N * log(2);",
    ),
    "a count inside a term": ("prior-or-likelihood", "real<lower=0, upper=1> p;", "target += log(pow(1 - p, M));"),
}


@pytest.mark.parametrize("case", UNVERIFIED)
def test_the_evidence_is_withheld(audited, case):
    codes, *parts = UNVERIFIED[case]
    result = audited(program(*parts), DATA)
    assert (result.status, codes_of(result)) == ("unverified", codes), result.findings


def test_a_built_in_transform_adds_to_the_target_out_of_sight(audited):
    text = program("real u;", "u ~ normal(0, 1);", "y ~ normal(0, s);")
    text = text.replace("model {", "transformed parameters { real s = lower_bound_jacobian(u, 0); }\nmodel {")
    result = audited(text, DATA)
    assert (result.status, codes_of(result)) == ("unverified", "not-followed")


@pytest.mark.parametrize("kind", ["ordered", "sum_to_zero_vector", "cov_matrix"])
def test_shared_improper_priors_of_different_sizes_do_not_match(audited, kind):
    small, large = (audited(program(f"{kind}[{size}] c;", ""), DATA, shared=["c"]) for size in (2, 3))
    assert small.status == large.status == "relative"
    assert codes_of(small) == codes_of(large) == "shared-improper"
    assert small.improper != large.improper


STATES = "array[2] simplex[2] G; simplex[2] start; vector[2] mu;", "mu ~ normal(0, 1);"
HIDDEN = (
    "matrix[2, N] d; for (n in 1:N) for (j in 1:2) d[j, n] = {};"
    "target += hmm_marginal(d, append_row(G[1]', G[2]'), start);"
)
CAPTURES = (
    "for (i in 1:M) if (sum(H[i]) > 0) target += log(w0) + bernoulli_lpmf(H[i] | p);"
    "else target += log_sum_exp(log(w0) + bernoulli_lpmf(0 | p), {});"
)
DETECTION = "real<lower=0, upper=1> w0; vector<lower=0, upper=1>[3] p;", ""
LIKELIHOODS = {
    "a hidden Markov model": (*STATES, HIDDEN.format("normal_lpdf(y[n] | mu[j], 1)"), LIKELIHOOD),
    "capture histories": (*DETECTION, CAPTURES.format("log1m(w0)"), "for (i in 1:M) H[i] ~ bernoulli(0.5);"),
    "a count that is truncated by hand": (
        "real<lower=0> rate;",
        "rate ~ gamma(2, 1);",
        "for (n in 1:N) { k[n] ~ poisson(rate); target += -log1m_exp(-rate); }",
        "k ~ poisson(1);",
    ),
    "a mixture of transformed data": (
        *STATES,
        "for (n in 1:N) { vector[2] d = log(start); for (j in 1:2) d[j] += normal_lpdf(log(y[n]) | mu[j], 1);"
        "target += log_sum_exp(d); }",
        LIKELIHOOD,
    ),
    "a difference of two probabilities": (
        *STATES,
        "for (n in 1:N) target += log(normal_cdf(y[n] + 1 | mu[1], 1) - normal_cdf(y[n] | mu[1], 1));",
        "for (n in 1:N) target += log_diff_exp(normal_lcdf(y[n] + 1 | 0, 2), normal_lcdf(y[n] | 0, 2));",
    ),
}


@pytest.mark.parametrize("case", LIKELIHOODS)
def test_the_likelihood_has_the_outcome_of_a_plain_one(audited, case):
    *parts, plain = LIKELIHOODS[case]
    result = audited(program(*parts), DATA)
    assert (result.status, result.log_prior_mass) == ("ok", 0), result.findings
    assert result.outcome.key == audited(program("", "", plain), DATA).outcome.key
    codes, correction = ("outcome-jacobian", -np.log(DATA["y"]).sum()) if "transformed" in case else ("", 0)
    assert (codes_of(result), result.correction) == (codes, pytest.approx(correction))


UNNORMALISED = {
    "hidden states with a weight": (
        "not-followed",
        *STATES,
        HIDDEN.format("normal_lpdf(y[n] | mu[j], 1) + log(start[j])"),
    ),
    "hidden states that share one weight": (
        "mixture",
        *STATES,
        HIDDEN.format("normal_lpdf(y[n] | mu[j], 1) + log(start[1])"),
    ),
    "hidden states of different observations": (
        "used-twice",
        *STATES,
        HIDDEN.format("normal_lpdf(y[j == 1 ? n : 1] | mu[j], 1)"),
    ),
    "hidden states that read their own observation": (
        "circular",
        *STATES,
        HIDDEN.format("normal_lpdf(y[n] | mu[j] * y[n], 1)"),
    ),
    "capture histories that do not add up": ("not-followed", *DETECTION, CAPTURES.format("0")),
}


@pytest.mark.parametrize("case", UNNORMALISED)
def test_the_likelihood_is_not_passed(audited, case):
    codes, *parts = UNNORMALISED[case]
    result = audited(program(*parts), DATA)
    assert (result.status, codes_of(result)) == ("unverified", codes), result.findings


class StandIn:
    """A compiled program whose parameters are their own unconstrained values, and which rejects a negative first."""

    def __init__(self, allowed):
        self.allowed = allowed

    def unconstrain(self, values):
        return np.where(self.allowed(*values.T)[:, None], values, np.nan)

    def log_density(self, points):
        return np.where(points[:, 0] < 0, -np.inf, 0)

    def complaint(self, point):
        return f"Scale parameter is {point[0]:.3f}, but must be positive!"


@pytest.mark.parametrize(
    ("parameters", "model", "allowed", "status"),
    [
        ("real a; real x;", "a ~ normal(0, 1); x ~ normal(0, a);", lambda a, x: a == a, "unverified"),
        ("real a; real x;", "a ~ normal(9, 1); x ~ normal(0, a);", lambda a, x: a == a, "ok"),
        (
            "real a; real<lower=0, upper=a> x;",
            "a ~ normal(0, 1); x ~ uniform(0, a);",
            lambda a, x: (x >= 0) & (x <= a),
            "unverified",
        ),
    ],
)
def test_a_draw_that_cannot_be_made_counts_as_rejected(audited, parameters, model, allowed, status):
    compiled = SimpleNamespace(
        open=lambda: StandIn(allowed),
        machine=SimpleNamespace(seed=1, progress=lambda _: None),
        source=SimpleNamespace(explain=str),
    )
    result = audited(program(parameters, model), DATA)
    assert result.hazards
    assert try_hazards(result, compiled)[0].status == status
