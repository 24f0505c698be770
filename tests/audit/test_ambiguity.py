"""Programs that can be read in two ways get no number, and the forms that settle them get the right one."""

from math import log

import numpy as np
import pytest
from scipy import integrate, stats

import stancompare

DATA = {
    "N": 6,
    "y": [0.3, 1.2, 0.8, 2.1, 0.1, 1.5],
    "x": [1.0, 0.0, 2.0, 1.0, 3.0, 0.5],
    "M": 2,
    "limit": [2.5, 4.0],
    "k": [1, 0, 1, 1, 0, 1],
    "off": 0,
    "turn": [0.4, 3.6, 0.9, 4.1, 0.2, 5.9],
    "degrees": [12.0, 340.0, 25.0, 351.0, 3.0, 40.0],
}


def program(parameters, model, functions="", transformed="", generated=""):
    return f"""functions {{ {functions} }}
data {{
  int N; vector[N] y; vector[N] x; int M; vector[M] limit; array[N] int k; int off;
  vector<lower=0, upper=2 * pi()>[N] turn; vector[N] degrees;
}}
transformed data {{ {transformed} }}
parameters {{ {parameters} }}
model {{
{model}
}}
generated quantities {{ {generated} }}"""


def withheld_for(result):
    assert result.status == "unverified", (result.correction, result.findings)
    return {found.code for found in result.findings}


RATE, MEAN, BOTH = "real<lower=0> r;", "real mu;", "real mu; real<lower=0> s;"
LIFETIMES = "r ~ gamma(2, 1);\ny ~ exponential(r);\n"
KERNEL = "-0.5 * dot_self(y - mu)"


@pytest.mark.parametrize(
    "likelihood",
    [
        f"if (!off) target += {KERNEL} - 40;",
        f"if (off == 0) target += {KERNEL} - 40;",
        f"target += (1 - off) * ({KERNEL} - 40);",
        "for (i in 1:N) if (k[i]) target += -0.5 * square(y[i] - mu) - 40;",
    ],
)
def test_a_switch_is_not_taken_for_the_outcome(audited, likelihood):
    result = audited(program(MEAN, f"mu ~ normal(0, 5);\n{likelihood}"), DATA)
    assert withheld_for(result) == {"unknown-term"}


CENSORING = {
    "total time": (RATE, LIFETIMES + "target += -r * sum(limit);"),
    "each time": (RATE, LIFETIMES + "for (m in 1:M) target += -r * limit[m];"),
    "a typed time": (RATE, LIFETIMES + "target += -r * 5;"),
    "censored below": (RATE, LIFETIMES + "target += log1m_exp(-r * limit[1]);"),
    "between limits": (RATE, LIFETIMES + "target += log(exp(-r) - exp(-2 * r));"),
    "delayed entry": (RATE, LIFETIMES + "target += r * 0.05 * sum(x);"),
    "delayed entry that outweighs the prior": (RATE, LIFETIMES + "target += r * sum(x);"),
    "a tail at a typed limit": (RATE, LIFETIMES + "target += exponential_lccdf(5 | r);"),
    "no prior": (RATE, "y ~ exponential(r);\ntarget += -r * sum(limit);"),
    "no prior, and a typed time": (RATE, "y ~ exponential(r);\ntarget += -r * 5;"),
    "a uniform prior": ("real<lower=0.1, upper=9> r;", "y ~ exponential(r);\ntarget += -r * 5;"),
    "a typed prior": (RATE, "target += log(r) - 2 * r;\ny ~ exponential(r);\ntarget += -r * 5;"),
    "a log rate": (MEAN, "mu ~ normal(0, 2);\ny ~ exponential(exp(mu));\ntarget += -exp(mu) * 5;"),
    "three more failures": ("real<lower=0, upper=1> p;", "k ~ bernoulli(p);\ntarget += 3 * log1m(p);"),
    "no events": (RATE, LIFETIMES + "target += poisson_lpmf(0 | r * limit[1]);"),
    "a latent value, non-centred": (
        "real mu; vector<lower=limit[1] - mu>[M] z;",
        "mu ~ normal(0, 5); y ~ normal(mu, 1); z ~ std_normal();",
    ),
    "a latent value for a success": (
        "real mu; real<upper=mu> z;",
        "mu ~ normal(0, 5); y ~ normal(mu, 1); z ~ std_normal();",
    ),
    "a latent value under a fixed distribution": ("vector<lower=limit>[M] z;", "y ~ std_normal(); z ~ std_normal();"),
}


@pytest.mark.parametrize("settled_by", ["nothing", "the outcome's name", "log_lik"])
@pytest.mark.parametrize("case", CENSORING)
def test_hand_written_censoring_is_never_normalised_as_a_prior(audited, case, settled_by):
    text = program(*CENSORING[case], generated="vector[N] log_lik;" if settled_by == "log_lik" else "")
    outcome = ["k" if "bernoulli" in text else "y"] if settled_by == "the outcome's name" else []
    codes = withheld_for(audited(text, DATA, outcome=outcome))
    assert codes <= {"prior-or-likelihood", "unknown-term", "parameter-dependent-cut"}


@pytest.mark.parametrize(
    ("parameters", "model"),
    [
        (MEAN, "mu ~ normal(0, 5);\nmu ~ normal(limit[1], 0.3);\ny ~ normal(mu, 1);"),
        ("vector[2] a;", "a ~ normal(0, 5);\na[1] - a[2] ~ normal(limit[1], 0.3);\ny ~ normal(a[1], 1);"),
    ],
)
def test_a_measurement_that_is_turned_round_is_prior_only_if_another_outcome_is_named(audited, parameters, model):
    withheld_for(audited(program(parameters, model), DATA))
    assert audited(program(parameters, model), DATA, outcome=["y"]).status == "ok"


def test_no_loo_is_derived_while_a_term_may_be_likelihood(audited):
    assert not audited(program(*CENSORING["delayed entry"]), DATA, outcome=["y"]).analysis.whole_likelihood


def test_each_reading_has_a_form_that_settles_it(audited):
    as_likelihood = audited(program(RATE, LIFETIMES + "target += exponential_lccdf(limit | r);"), DATA)
    assert (as_likelihood.status, as_likelihood.correction, as_likelihood.outcome.size) == ("ok", 0, 8)
    tilt = "real tilt_lpdf(real r) { return -5 * r; }"
    as_prior = audited(program(RATE, LIFETIMES + "r ~ tilt();", functions=tilt), DATA)
    assert (as_prior.status, as_prior.log_prior_mass) == ("ok", pytest.approx(-2 * log(6)))


def test_trust_keeps_the_term_and_still_corrects_the_prior_beside_it(audited):
    text = program(RATE, "r ~ normal(0, 1);\ny ~ exponential(r);\ntarget += -r * 5;")
    assert audited(text, DATA, trust=True).correction == pytest.approx(log(2))


def test_a_jacobian_that_makes_the_mass_one_is_prior(audited):
    model = "1 / (1 + exp(-mu)) ~ beta(2, 3);\ntarget += -mu - 2 * log1p_exp(-mu);\ny ~ normal(mu, 1);"
    result = audited(program(MEAN, model), DATA)
    assert (result.status, result.correction) == ("ok", pytest.approx(0, abs=1e-6))


HALF = "r ~ exponential(1);\n"
CONSTANTS = {
    "two samples": HALF
    + "target += normal_lpdf(y | 0, r) + N * log(2);\ntarget += normal_lpdf(limit | 0, r) + M * log(2);",
    "a line of its own": HALF + "y ~ cauchy(0, r);\nlimit ~ exponential(r);\ntarget += N * log(2);",
    "a typed number": HALF + "y ~ normal(0, r);\nlimit ~ exponential(r);\ntarget += 4.158883;",
    "in a loop": HALF + "limit ~ exponential(r);\nfor (i in 1:N) { y[i] ~ student_t(4, 0, r); target += -log(0.5); }",
    "equal to the prior's": "r ~ std_normal();\nlimit ~ exponential(r);\ntarget += normal_lpdf(y[1] | 0, r) + log(2);",
    "a mixture": HALF + "for (i in 1:N) target += log_mix(0.3, normal_lpdf(y[i] | 0, r), cauchy_lpdf(y[i] | 0, r));\n"
    "limit ~ exponential(r);\ntarget += 4.158883;",
    "a truncated fixed distribution": HALF + "y ~ gamma(2, 1);\nlimit ~ exponential(r);\ntarget += 1.3;",
    "a Jacobian for data that came transformed": HALF + "y ~ normal(r, 1);\ntarget += -sum(y);",
}


@pytest.mark.parametrize("case", CONSTANTS)
def test_a_constant_that_may_normalise_the_likelihood_is_not_taken_out(audited, case):
    result = audited(program(RATE, CONSTANTS[case]), DATA)
    assert withheld_for(result) == {"likelihood-constant"}
    assert not result.analysis.whole_likelihood


CIRCLE = "real<lower=0, upper=2 * pi()> mu;"


@pytest.mark.parametrize(
    "likelihood",
    [
        "2 * turn ~ von_mises(2 * mu, 3);",
        "2 * y ~ von_mises(2 * mu, 3);",
        "2 * degrees * pi() / 180 ~ von_mises(2 * mu, 3);",
        "degrees ~ von_mises(mu, 3);",
        "log(y) ~ von_mises(mu, 3);",
        "square(turn) ~ von_mises(mu, 3);",
        "for (i in 1:N) target += log_mix(0.5, von_mises_lpdf(degrees[i] | mu, 3), von_mises_lpdf(degrees[i] | 0, 1));",
    ],
)
def test_angles_must_span_one_period(audited, likelihood):
    assert withheld_for(audited(program(CIRCLE, likelihood), DATA)) == {"periodic-outcome"}


@pytest.mark.parametrize(
    ("variate", "log_jacobian"),
    [("turn", 0), ("turn - pi()", 0), ("y", 0), ("degrees * pi() / 180", 6 * log(np.pi / 180))],
)
def test_angles_within_one_period_pass(audited, variate, log_jacobian):
    result = audited(program(CIRCLE, f"{variate} ~ von_mises(mu, 3);"), DATA)
    assert result.correction == pytest.approx(log_jacobian - log(2 * np.pi))


PRIORS = "mu ~ normal(0, 1); s ~ exponential(1);\n"


@pytest.mark.parametrize(
    "likelihood",
    [
        "y / min(y) ~ pareto(1, s);",
        "y - min(y) ~ exponential(s);",
        "y - mean(y) ~ normal(0, s);",
        "y - mean(y) ~ normal(mu * x, s);",
        "y / sd(y) ~ normal(mu, 1);",
        "(y - mean(y)) / sd(y) ~ normal(mu, 1);",
        "y / max(y) ~ beta(s, 1);",
        "log(y) - mean(log(y)) ~ normal(0, s);",
        "y - mean(y) ~ multi_normal(rep_vector(0, N), s * identity_matrix(N));",
    ],
)
def test_a_summary_of_the_outcome_that_removes_a_dimension_gets_no_jacobian(audited, likelihood):
    assert withheld_for(audited(program(BOTH, PRIORS + likelihood), DATA)) == {"summary-of-outcome"}


@pytest.mark.parametrize(
    ("likelihood", "scale"),
    [
        ("y - mean(y) ~ normal(mu, s);", 1),
        ("y - mean(y) - mu ~ student_t(4, 0, s);", 1),
        ("(y - mean(y)) / sd(y) ~ normal(mu, s);", np.std(DATA["y"], ddof=1)),
        ("y / mean(y) ~ exponential(s);", np.mean(DATA["y"])),
        ("y / max(y) ~ lognormal(mu, s);", np.max(DATA["y"])),
    ],
)
def test_a_summary_that_the_parameters_can_take_up_only_makes_the_prior(audited, likelihood, scale):
    result = audited(program(BOTH, PRIORS + likelihood), DATA)
    assert result.correction == pytest.approx(-6 * log(scale))
    assert "made-from-data" in [found.code for found in result.findings]


@pytest.mark.parametrize("computed", ["rank(y, i)", "fmod(y[i], 1)", "atan2(y[i], x[i])", "digamma(y[i])"])
def test_an_outcome_that_the_audit_cannot_compute_is_left_to_the_compiled_program(audited, computed):
    text = program(BOTH, PRIORS + "z ~ normal(mu, s);", transformed=f"vector[N] z; for (i in 1:N) z[i] = {computed};")
    result = audited(text, DATA)
    assert (withheld_for(result), result.wants_stored) == ({"not-followed"}, True)


def test_a_fault_in_the_audit_withholds_the_evidence_and_raises_nothing(stan_file, monkeypatch):
    monkeypatch.setattr("stancompare.audit.run.prior_mass", lambda *_, **__: {}["missing"])
    model = stancompare.check(stan_file(program(RATE, LIFETIMES)), DATA, progress=False).models["model"]
    assert (model.evidence.status, [found.code for found in model.findings]) == ("unverified", ["audit-failed"])


THINNED = """data { int N; array[N] int k; int most; }
parameters { real<lower=0> abundance; }
model {
  abundance ~ exponential(0.1);
  for (i in 1:N) {
    vector[most + 1] parts;
    for (n in 0:most) parts[n + 1] = poisson_lpmf(n | abundance) + poisson_lpmf(k[i] | 0.1 + 0.2 * n);
    target += log_sum_exp(parts);
  }
}"""


@pytest.mark.slow
def test_a_sum_over_a_latent_count_must_reach_as_far_as_the_posterior(stan_file):
    counts = np.array([3, 5, 2, 4])

    def fitted(most):
        data = {"N": 4, "k": counts, "most": most}
        return stancompare.compare(stan_file(THINNED), data, effort="quick", progress=False).models["model"]

    short = fitted(25)
    assert (short.evidence.status, short.loo.elpd) == ("unverified", None)
    assert short.findings[0].code == "cut-off-sum"

    def joint(abundance):
        latent = np.arange(400)[:, None]
        each = (stats.poisson(abundance).pmf(latent) * stats.poisson(0.1 + 0.2 * latent).pmf(counts)).sum(axis=0)
        return each.prod() * stats.expon(scale=10).pdf(abundance)

    whole = fitted(150).evidence
    assert whole.log_evidence == pytest.approx(log(integrate.quad(joint, 0, 150)[0]), abs=4 * whole.mcse + 1e-4)
