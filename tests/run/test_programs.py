"""What only the compiled program can settle, and users' programs from end to end."""

import conjugate
import numpy as np
import pytest
from scipy import integrate, stats

import stancompare


def compare(models, data, **options):
    return stancompare.compare(models, data, progress=False, **options)


def codes(model):
    return [finding.code for finding in model.findings]


FORMS = """functions {
  real inflated_lpmf(int k, real rate, real p) {
    if (k == 0) return log_sum_exp(log(p), log1m(p) + poisson_lpmf(0 | rate));
    return log1m(p) + poisson_lpmf(k | rate);
  }
  real rayleigh_by_hand_lpdf(real v, real s) { return log(2 * v * s) - s * v^2; }
}
data { array[3] int a; array[2] int h; vector[2] b, c, d, g; array[2] int e, f; matrix[2, 1] X; int M; }
transformed data { vector[2] log_d = log(d); }
parameters { real<lower=0, upper=1> p; }
model {
  for (i in 1:3) a[i] ~ inflated(2, p);
  target += normal_lpdf(b | p, 1) - 2 * normal_lccdf(0 | p, 1);
  for (i in 1:2) target += log_mix(p, normal_lpdf(c[i] | 0, 1), normal_lpdf(c[i] | 2, 1));
  log_d ~ normal(p, 2);
  e ~ poisson(3 * p) T[1, 6];
  f ~ bernoulli_logit_glm(X, 0, [p]');
  target += M * logistic_lccdf(1 | p, 1);
  for (i in 1:2) g[i] ~ rayleigh_by_hand(p);
  for (i in 1:2) target += h[i] * log(p) - p - lgamma(h[i] + 1);
}"""
FORMS_DATA = {
    "a": [0, 3, 1],
    "b": [0.2, 1.1],
    "c": [0.1, 2.2],
    "d": [0.5, 4],
    "e": [1, 2],
    "f": [0, 1],
    "X": [[1], [2]],
    "M": 2,
    "g": [0.6, 1.1],
    "h": [1, 0],
}


def forms_terms(p):
    d = {name: np.array(value) for name, value in FORMS_DATA.items()}
    return np.concatenate([
        p * (d["a"] == 0) + (1 - p) * stats.poisson(2).pmf(d["a"]),
        stats.poisson(p).pmf(d["h"]),
        stats.truncnorm(-p, np.inf, p).pdf(d["b"]),
        p * stats.norm(0).pdf(d["c"]) + (1 - p) * stats.norm(2).pdf(d["c"]),
        stats.lognorm(2, scale=np.exp(p)).pdf(d["d"]),
        stats.rayleigh(scale=(2 * p) ** -0.5).pdf(d["g"]),
        stats.poisson(3 * p).pmf(d["e"]) / stats.poisson(3 * p).pmf(np.arange(1, 7)).sum(),
        stats.logistic.cdf([-p, 2 * p]),
        [stats.logistic(p).sf(1)] * 2,
    ])  # fmt: skip


@pytest.mark.slow
def test_evidence_and_derived_loo_for_each_form_of_likelihood(stan_file):
    model = compare(stan_file(FORMS), FORMS_DATA).models["model"]
    whole = integrate.quad(lambda p: forms_terms(p).prod(), 0, 1)[0]
    without = integrate.quad_vec(lambda p: forms_terms(p).prod() / forms_terms(p), 1e-9, 1)[0]
    assert model.evidence.log_evidence == pytest.approx(np.log(whole), abs=4 * model.evidence.mcse + 1e-4)
    np.testing.assert_allclose(model.posterior["loo"]["elpd"], np.log(whole / without), atol=0.03)


SWITCHED = """functions {
  real part(array[] real slice, int start, int end, real mu, int wrong) {
    return normal_lpdf(slice | mu, 5) + wrong * normal_lpdf(mu | 0, 50);
  }
}
data { int N; array[N] real y; real floor_; real factor; int sliced; }
parameters { real mu; }
model {
  if (mu < floor_) reject("below the floor");
  mu ~ normal(20, 5);
  target += reduce_sum_static(part, y, 1, mu, sliced);
}
generated quantities {
  vector[N] log_lik;
  for (i in 1:N) log_lik[N + 1 - i] = normal_lpdf(y[i] | mu, 5 * factor);
}"""


@pytest.fixture
def switched(stan_file, speeds):
    def data(**changes):
        return {"N": 5, "y": speeds, "floor_": -1000, "factor": 1, "sliced": 0} | changes

    return stan_file(SWITCHED), data


@pytest.mark.slow
def test_a_rejection_that_the_prior_never_meets_is_harmless(switched, speeds):
    path, data = switched
    model = compare(path, data(), effort="quick").models["model"]
    assert model.evidence.log_evidence == pytest.approx(conjugate.evidence(speeds), abs=4 * model.evidence.mcse)
    assert model.loo.elpd == pytest.approx(conjugate.loo(speeds).sum(), abs=4 * model.loo.mcse)
    assert "tried-on-prior" in codes(model)


@pytest.mark.slow
def test_a_rejection_that_cuts_the_prior_withholds_the_evidence_but_not_loo(switched):
    path, data = switched
    checked = stancompare.check(path, data(floor_=10), progress=False).models["model"]
    assert checked.evidence.status == "unverified"
    assert "below the floor" in checked.findings[0].message
    assert checked.findings[0].line == 9


@pytest.mark.slow
def test_a_wrong_log_lik_withholds_loo_but_not_the_evidence(switched):
    path, data = switched
    model = compare(path, data(factor=1.01), effort="quick").models["model"]
    assert (model.evidence.status, model.loo.status, model.loo.elpd) == ("ok", "unavailable", None)
    assert "log-lik-disagrees" in codes(model)


@pytest.mark.slow
def test_a_density_that_the_audit_misreads_is_caught(switched):
    path, data = switched
    model = compare(path, data(sliced=1), effort="quick").models["model"]
    assert (model.evidence.status, model.evidence.log_evidence) == ("unverified", None)
    assert "unaccounted" in codes(model)


@pytest.mark.slow
def test_transformed_data_that_the_audit_cannot_work_out_come_from_stan(stan_file):
    text = """data { real y; }
transformed data { real centre = determinant([[1.0, 0], [0, 2]]); }
parameters { real<lower=0> mu; }
model { mu ~ normal(centre, 1); y ~ normal(mu, 1); }"""
    model = stancompare.check(stan_file(text), {"y": 1}, progress=False).models["model"]
    assert model.evidence.log_prior_mass == pytest.approx(stats.norm.logcdf(2))


@pytest.mark.slow
def test_a_shared_improper_prior_gives_the_t_test_of_jeffreys_zellner_and_siow(stan_file):
    # Student's sleep data (Cushny and Peebles 1905).
    y = np.array([1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4])
    head = "data { int N; vector[N] y; real power; } parameters { real<lower=0> s;"
    null = stan_file(head + "} model { target += -log(s); y ~ normal(0, s); }", "null")
    effect = stan_file(
        head + "real d; } model { target += -power * log(s); d ~ cauchy(0, sqrt(0.5)); y ~ normal(d * s, s); }",
        "effect",
    )
    t = stats.ttest_1samp(y, 0).statistic
    exact = integrate.quad(
        lambda d: stats.nct(9, d * np.sqrt(10)).pdf(t) * stats.cauchy(0, np.sqrt(0.5)).pdf(d), -2, 8
    )[0]

    def run(power=1, **word):
        return compare([null, effect], {"N": 10, "y": y, "power": power}, effort="quick", **word)

    plain = run(outcome="y")
    assert [model.evidence.status for model in plain.models.values()] == ["undefined"] * 2
    assert (plain.bayes_factors, plain.probabilities, len(plain.loo_differences)) == ([], None, 1)
    shared = run(shared_improper="s", outcome="y")
    factor = shared.bayes_factor("effect", "null")
    assert factor.log_bf == pytest.approx(np.log(exact / stats.t(9).pdf(t)), abs=4 * factor.mcse + 1e-4)
    assert (shared.models["null"].evidence.status, shared.models["null"].evidence.log_evidence) == ("relative", None)
    assert shared.run.shared_improper == ["s"]
    with pytest.raises(stancompare.Withheld, match="not the same"):
        run(power=2, shared_improper="s", outcome="y").bayes_factor("effect", "null")


@pytest.mark.slow
def test_other_rows_get_no_bayes_factor_and_no_loo_difference(known_sigma, speeds):
    per_model = {"fewer": {"data": conjugate.data(speeds[:4])}}
    result = compare(
        [known_sigma("all"), known_sigma("fewer"), "normal"],
        conjugate.data(speeds),
        per_model=per_model,
        effort="quick",
    )
    assert set(result.probabilities) == {"all", "normal"}
    assert "fewer" not in {name for pair in result.loo_differences for name in (pair.model, pair.reference)}
    assert "other-outcome" in codes(result.models["fewer"])


@pytest.mark.slow
def test_one_models_failure_does_not_lose_the_others(known_sigma, speeds):
    per_model = {"broken": {"constants": {"sigma": -1}}}
    result = compare(
        [known_sigma("broken"), "normal", "student_t"], conjugate.data(speeds), per_model=per_model, effort="quick"
    )
    assert set(result.probabilities) == {"normal", "student_t"}
    broken = result.models["broken"]
    assert broken.evidence.log_evidence is None
    assert any("Scale parameter is -1" in finding.message for finding in broken.findings)


@pytest.mark.slow
def test_a_rejection_that_only_a_wider_prior_meets_withholds_that_point(switched, speeds):
    path, data = switched
    narrower, wider = compare(path, data(floor_=1)).models["model"].priors[0].variants
    assert narrower.log_evidence == pytest.approx(conjugate.evidence(speeds, prior_sd=2.5), abs=4 * narrower.mcse)
    assert wider.log_evidence is None
