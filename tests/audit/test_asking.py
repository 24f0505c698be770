"""Likelihoods that only the compiled program can show to be normalised, and their near misses.

The data switch `fault` breaks each program in several ways, so that one compile serves them all.
"""

import numpy as np
import pytest
from scipy import integrate, special, stats

import stancompare

pytestmark = pytest.mark.slow


@pytest.fixture
def checked(stan_file):
    return lambda text, data: stancompare.check(stan_file(text), data, progress=False).models["model"]


def is_passed(model):
    return model.evidence.status == "ok" and model.evidence.log_prior_mass == 0


STEPS = """functions {
  real steps_lpmf(int y, real eta, int C, int fault) {
    real lp = 0;
    int k = 1;
    while (k < y) { lp += log1m_inv_logit(eta * k); k += 1; }
    return y < C || fault == 1 ? lp + log_inv_logit(eta * y) : lp;
  }
}
data { int N; int C; array[N] int<lower=0, upper=C> y; vector[N] x; vector[N] weight; int fault; }
transformed data { vector[N] centred = x - mean(x); }
parameters { real b; }
model {
  b ~ normal(0, 1);
  for (n in 1:N) if (y[n] > 0) target += weight[n] * steps_lpmf(y[n] | b * centred[n], C, fault);
}"""
STEPS_DATA = {
    "N": 90,
    "C": 4,
    "y": np.arange(90) * 7 % 5,
    "x": np.sin(np.arange(90)) + 3,
    "weight": np.ones(90),
    "fault": 0,
}


def test_a_while_loop_with_missing_entries_gets_the_exact_evidence_and_loo(stan_file):
    model = stancompare.compare(stan_file(STEPS), STEPS_DATA, progress=False).models["model"]
    y, x = STEPS_DATA["y"], STEPS_DATA["x"] - STEPS_DATA["x"].mean()

    def terms(b):
        passed = [np.prod(special.expit(-b * at * np.arange(1, k))) for k, at in zip(y, x, strict=True)]
        return (passed * np.where(y < 4, special.expit(b * x * y), 1))[y > 0]

    whole = integrate.quad(lambda b: terms(b).prod() * stats.norm.pdf(b), -3, 3, epsabs=0)[0]
    without = integrate.quad_vec(lambda b: terms(b).prod() / terms(b) * stats.norm.pdf(b), -3, 3, epsabs=0)[0]
    assert model.outcome.size == 72
    assert model.evidence.log_evidence == pytest.approx(np.log(whole), abs=4 * model.evidence.mcse + 1e-4)
    assert model.loo.elpd == pytest.approx(np.log(whole / without).sum(), abs=4 * model.loo.mcse + 0.01)


@pytest.mark.parametrize("change", [{"fault": 1}, {"weight": np.where(np.arange(90) == 53, 1.01, 1)}])
def test_steps_that_lose_mass_and_one_weight_among_many_are_not_passed(checked, change):
    assert checked(STEPS, STEPS_DATA | change).evidence.status == "unverified"


HUBER = """functions {
  real huber_lpdf(vector y, vector mu, real s, int fault) {
    real lp = -rows(y) * log(sqrt(2 * pi()) * (2 * Phi(1.5) - 1) + 2 * exp(-1.125) / 1.5);
    for (i in 1:rows(y)) {
      real z = abs(y[i] - mu[i]) / s;
      lp -= z < 1.5 ? square(z) / 2 : 1.5 * z - (fault == 1 ? 1.12 : 1.125);
      if (fault == 2 && y[i] == 0) lp += 1;
      if (fault == 3 && i > 1) lp -= square(y[i] - y[i - 1]);
    }
    return lp - rows(y) * (fault == 4 ? 0 : log(s));
  }
}
data { int N; vector[N] y; vector[N] x; int fault; }
parameters { real b; real<lower=0> s; }
model { b ~ normal(0, 1); s ~ exponential(1); y ~ huber(b * x, s, fault); }"""


@pytest.mark.parametrize("fault", range(5))
def test_a_vectorised_density_that_branches_passes_only_if_it_integrates_to_one(checked, fault):
    model = checked(HUBER, {"N": 40, "y": np.sin(np.arange(40)), "x": np.cos(np.arange(40)), "fault": fault})
    assert is_passed(model) if fault == 0 else model.evidence.status == "unverified"


FORWARD = """data { int T; vector[T] y; vector[2] start; vector[T] weight; real leak; }
parameters { vector<lower=0, upper=1>[2] stay; ordered[2] mu; }
model {
  matrix[2, 2] move = [[stay[1], leak - stay[1]], [1 - stay[2], stay[2]]];
  vector[2] alpha;
  mu[1] ~ normal(0, 1); mu[2] ~ normal(0, 1); target += log(2);
  for (t in 1:T) {
    alpha = t == 1 ? log(start) : log(move' * exp(alpha - max(alpha))) + max(alpha);
    for (k in 1:2) alpha[k] += weight[t] * normal_lpdf(y[t] | mu[k], 1);
  }
  target += log_sum_exp(alpha);
}"""
SERIES = {"T": 60, "y": np.sin(np.arange(60)), "start": [0.3, 0.7], "weight": np.ones(60), "leak": 1}


def test_a_forward_algorithm_passes(checked):
    model = checked(FORWARD, SERIES)
    assert is_passed(model)
    assert model.outcome.size == 60


@pytest.mark.parametrize("change", [{"leak": 1.001}, {"weight": np.where(np.arange(60) == 31, 1.01, 1)}])
def test_a_step_that_does_not_conserve_mass_is_not_passed(checked, change):
    assert checked(FORWARD, SERIES | change).evidence.status == "unverified"


def test_a_forward_algorithm_without_initial_probabilities_is_named_with_its_line(checked):
    (reason,) = checked(FORWARD, SERIES | {"start": [1, 1]}).findings
    assert (reason.code, reason.instead) == ("not-normalised", "target += log_sum_exp(alpha) - log(2);")
    assert "adds up to 2 " in reason.message


HISTORIES = """data { int I; int T; array[I, T] int<lower=0, upper=1> y; int fault; }
transformed data {
  array[I] int first = rep_array(0, I), last = rep_array(0, I);
  for (i in 1:I) for (t in 1:T) if (y[i, t]) { last[i] = t; if (!first[i]) first[i] = t; }
}
parameters { real<lower=0, upper=1> survival; vector<lower=0, upper=1>[T] p; }
model {
  vector[T] unseen = rep_vector(1, T);
  if (fault != 1)
    for (k in 1:T - 1) unseen[T - k] = 1 - survival + survival * (1 - p[T - k + 1]) * unseen[T - k + 1];
  for (i in 1:I) {
    for (t in first[i] + 1:last[i])
      target += (fault == 2 && t == 20 ? 0 : log(survival)) + bernoulli_lpmf(y[i, t] | p[t]);
    target += log(unseen[last[i]]);
  }
}"""


@pytest.mark.parametrize("fault", range(3))
def test_long_capture_histories_are_conditioned_on_the_first_capture(checked, fault):
    y = (np.random.default_rng(1).random((25, 30)) < 0.2).astype(int)
    model = checked(HISTORIES, {"I": 25, "T": 30, "y": y, "fault": fault})
    assert is_passed(model) if fault == 0 else model.evidence.status == "unverified"
    assert fault or model.outcome.size == np.sum(29 - y.argmax(axis=1))


COUNTS = """data { int S; int V; int K; array[S, V] int<lower=0> y; }
parameters { real<lower=0> abundance; }
model {
  abundance ~ exponential(0.1);
  for (s in 1:S) {
    vector[K - max(y[s]) + 1] lp;
    for (n in max(y[s]):K) lp[K - n + 1] = poisson_lpmf(n | abundance) + binomial_lpmf(y[s] | n, 0.3);
    target += log_sum_exp(lp);
  }
}"""


def test_an_n_mixture_gets_its_exact_evidence_unless_its_sum_stops_where_the_posterior_has_mass(stan_file):
    y = np.array([[3, 5, 2], [4, 1, 3], [6, 4, 4]])

    def fitted(most):
        data = {"S": 3, "V": 3, "K": most, "y": y}
        return stancompare.compare(stan_file(COUNTS), data, effort="quick", progress=False).models["model"]

    def joint(abundance):
        n = np.arange(200)[:, None, None]
        sites = (stats.poisson(abundance).pmf(n[..., 0]) * stats.binom(n, 0.3).pmf(y).prod(axis=2)).sum(axis=0)
        return sites.prod() * stats.expon(scale=10).pdf(abundance)

    whole, exact = fitted(80).evidence, np.log(integrate.quad(joint, 0, 60, epsabs=0)[0])
    assert whole.log_evidence == pytest.approx(exact, abs=4 * whole.mcse + 1e-4)
    assert [reason.code for reason in fitted(20).findings if reason.level == "withheld"] == ["cut-off-sum"]


OCCUPANCY = """data { int S; int V; array[S, V] int<lower=0, upper=1> y; int totals; }
parameters { real<lower=0, upper=1> occupied; real<lower=0, upper=1> p; }
model {
  for (s in 1:S) {
    real seen = totals ? binomial_lpmf(sum(y[s]) | V, p) : bernoulli_lpmf(y[s] | p);
    target += sum(y[s]) > 0 ? log(occupied) + seen : log_sum_exp(log(occupied) + seen, log1m(occupied));
  }
}"""


def test_occupancy_is_a_model_of_the_histories_or_of_their_totals_and_those_are_different_outcomes(checked, audited):
    data = {"S": 20, "V": 40, "y": (np.random.default_rng(1).random((20, 40)) < 0.03).astype(int)}
    head = "data { int S; int V; array[S, V] int y; } model { for (s in 1:S) "
    for totals, plain in enumerate(["y[s] ~ bernoulli(0.5); }", "sum(y[s]) ~ binomial(V, 0.5); }"]):
        model = checked(OCCUPANCY, data | {"totals": totals})
        assert is_passed(model)
        assert model.outcome.key == audited(head + plain, data).outcome.key


DIFFUSION = """data { int N; vector[N] time; array[N] int choice; int fault; }
parameters { real drift; real<lower=0, upper=1> bias; }
model {
  drift ~ normal(0, 1);
  for (n in 1:N)
    if (choice[n]) time[n] ~ wiener(1.5, 0.2, bias, drift);
    else time[n] ~ wiener(1.5, 0.2, fault ? bias : 1 - bias, -drift);
}"""


@pytest.mark.parametrize("fault", range(2))
def test_a_diffusion_model_is_one_of_times_and_choices_together(checked, fault):
    data = {"N": 8, "time": np.linspace(0.4, 2, 8), "choice": np.arange(8) % 2, "fault": fault}
    model = checked(DIFFUSION, data)
    assert model.evidence.status == ("unverified" if fault else "ok")
    assert fault or model.outcome.names == ("choice", "time")


SHARES = """functions {
  real own_lpmf(array[] int y, vector alpha, int fault) {
    vector[3] v = to_vector(y);
    real ways = fault ? 0 : lgamma(sum(v) + 1) - sum(lgamma(v + 1));
    return ways + lgamma(sum(alpha)) - lgamma(sum(v + alpha)) + sum(lgamma(v + alpha) - lgamma(alpha));
  }
}
data { int N; array[N, 3] int y; int fault; }
parameters { vector<lower=0>[3] alpha; }
model { alpha ~ exponential(1); for (n in 1:N) y[n] ~ own(alpha, fault); }"""


def test_ones_own_multinomial_has_the_outcome_of_stans(checked, audited):
    data = {"N": 4, "y": [[1, 0, 4], [2, 2, 1], [7, 3, 0], [0, 1, 1]]}
    stans = "data { int N; array[N, 3] int y; } model { for (n in 1:N) y[n] ~ multinomial([0.2, 0.3, 0.5]'); }"
    model = checked(SHARES, data | {"fault": 0})
    assert is_passed(model)
    assert model.outcome.key == audited(stans, data).outcome.key
    assert checked(SHARES, data | {"fault": 1}).evidence.status == "unverified"
