"""Values that share one multivariate normal or t density are left out exactly: singly, in groups and as a series."""

import numpy as np
import pytest
from scipy import special, stats

import stancompare

pytestmark = pytest.mark.slow

# The switch `given` chooses what `log_lik` holds: nothing but the total, the conditional terms, or the wrong ones.
PROCESS = """functions { vector level(real mu, int N) { return rep_vector(mu, N); } }
data { int N; array[N] real x; vector[N] y; int given; }
parameters { real mu; real<lower=0> s; }
transformed parameters { matrix[N, N] K = add_diag(gp_exp_quad_cov(x, s, 1.5), 0.09); }
model {
  mu ~ normal(0, 1);
  s ~ lognormal(0, 0.5);
  log(y) ~ multi_normal_cholesky(level(mu, N), cholesky_decompose(K));
}
generated quantities {
  vector[given ? N : 1] log_lik;
  vector[N] g = K \\ (log(y) - mu);
  vector[N] c = diagonal(inverse(K));
  if (given == 0) log_lik[1] = multi_normal_lpdf(log(y) | level(mu, N), K);
  if (given == 1) for (n in 1:N) log_lik[n] = normal_lpdf(log(y[n]) | log(y[n]) - g[n] / c[n], inv_sqrt(c[n]));
  if (given == 2) for (n in 1:N) log_lik[n] = normal_lpdf(log(y[n]) | mu, sqrt(K[n, n]));
}"""
X = np.array([0.0, 0.7, 1.1, 2.0, 2.4, 3.5, 4.1, 5.0, 5.2, 6.6])
LOG_Y = np.array([0.4, 0.9, 1.2, 0.7, 0.1, -0.6, -0.2, 0.5, 0.9, 9.0])  # the outlier needs a refit
SITE = np.array([1, 2, 1, 3, 3, 2, 4, 4, 1, 5])
DATA = {"N": 10, "x": X, "y": np.exp(LOG_Y), "given": 0, "site": SITE}


def log_evidence(kept):
    """Integrate the density of some values of y: over the mean in closed form, and over log s on a grid."""
    grid, kernel = np.linspace(-3, 3, 241), np.exp(-0.5 * ((X[:, None] - X) / 1.5) ** 2)
    covariances = (1 + np.exp(2 * log_s) * kernel + 0.09 * np.eye(10) for log_s in grid)
    heights = [stats.multivariate_normal(cov=cov[np.ix_(kept, kept)]).logpdf(LOG_Y[kept]) for cov in covariances]
    return special.logsumexp(heights + stats.norm(0, 0.5).logpdf(grid), b=grid[1] - grid[0]) - LOG_Y[kept].sum()


def exact(units):
    return np.array([log_evidence(units >= 0) - log_evidence(units != unit) for unit in range(units.max() + 1)])


def assert_right(model, terms):
    found = model.posterior["loo"]
    assert (model.loo.status, model.loo.mcse < 0.15) == ("ok", True)
    assert model.loo.elpd == pytest.approx(terms.sum(), abs=4 * model.loo.mcse)
    assert (np.abs(found["elpd"] - terms) < 5 * found["mcse"] + 0.005).all()


@pytest.fixture
def process(stan_file):
    def run(given=0, **options):
        options = {"effort": "quick", "progress": False} | options
        return stancompare.compare(stan_file(PROCESS), DATA | {"given": given}, **options).models["model"]

    return run


@pytest.mark.parametrize("given", [0, 1])
def test_each_value_of_a_gaussian_process_is_predicted_from_the_others(process, given):
    model = process(given)
    assert_right(model, exact(np.arange(10)))
    assert model.loo.refitted > 0


def test_a_log_lik_that_ignores_the_other_values_is_refused(process):
    model = process(2)
    assert (model.loo.status, model.has("log-lik-disagrees")) == ("unavailable", True)


@pytest.mark.parametrize("options", [{"leave_out": "site"}, {"folds": 3}])
def test_a_group_is_predicted_from_the_values_outside_it(process, options):
    model = process(1, **options)
    assert_right(model, exact(model.posterior["observations"]["term"].to_numpy()))
    assert model.loo.refitted > 0


def test_a_step_is_predicted_from_the_values_before_it(process):
    totals = [log_evidence(np.arange(10) < rows) for rows in range(4, 11)]
    assert_right(process(leave_out="future", history=4), np.diff(totals))


def test_it_is_compared_with_independent_errors(stan_file):
    models = [stan_file(PROCESS), "normal"]
    result = stancompare.compare(models, DATA, effort="quick", progress=False)
    (difference,) = result.loo_differences
    assert {difference.model, difference.reference} == {"model", "normal"}


FAMILIES = """data { int N; matrix[N, N] R; matrix[3, N] v; vector[2 * N] w; array[2] vector[N] rows_of; real z; }
parameters { real mu; real<lower=0> s; real<lower=1> nu; }
model {
  vector[N] m = rep_vector(mu, N);
  mu ~ normal(0, 1); s ~ lognormal(0, 0.5); nu ~ gamma(4, 1);
  v[1] ~ multi_normal(m, s * R);
  target += multi_normal_prec_lpdf(v[2]' - m | zeros_vector(N), inverse_spd(s * R));
  reverse(v[3]) ~ multi_student_t(nu, m', s * R);
  for (half in 0:1) segment(w, half * N + 1, N) ~ multi_student_t_cholesky(nu, m, sqrt(s) * cholesky_decompose(R));
  rows_of ~ multi_normal(m, s * R);
  z ~ normal(mu, 1);
}"""
R = np.array([[1.0, 0.6, 0.2], [0.6, 2.0, -0.3], [0.2, -0.3, 0.7]])


def test_each_family_has_the_joint_density_over_that_of_the_rest_beside_other_terms(stan_file):
    values = np.random.default_rng(3).normal(size=(7, 3))
    data = {"N": 3, "R": R, "v": values[:3], "w": values[3:5].ravel(), "rows_of": values[5:], "z": 0.4}
    model = stancompare.compare(stan_file(FAMILIES), data, effort="quick", progress=False).models["model"]
    mu, s, nu = (model.posterior["posterior"][name].to_numpy()[0, 0] for name in ("mu", "s", "nu"))

    def density(row, kept):
        scale = s * (R[::-1, ::-1] if row == 2 else R)[np.ix_(kept, kept)]
        law = stats.multivariate_t(shape=scale, df=nu) if 2 <= row <= 4 else stats.multivariate_normal(cov=scale)
        return law.logpdf(values[row, kept] - mu)

    every = np.arange(3)
    expected = [density(row, every) - density(row, every[every != at]) for row in range(5) for at in every]
    expected += [density(5, every), density(6, every), stats.norm(mu).logpdf(0.4)]
    np.testing.assert_allclose(model.posterior["log_likelihood"]["log_lik"][0, 0], expected, atol=1e-6)


REPLICATED = """data { int N; matrix[N, N] R; vector[N] y; int K; array[K] int counts; }
parameters { real mu; }
model {
  mu ~ normal(0, 1);
  if (K) counts ~ multinomial_logit(mu * linspaced_vector(K, 0, 1));
  else y ~ multi_normal(rep_vector(mu, N), R);
}
generated quantities { vector[N] y_rep = multi_normal_rng(rep_vector(mu, N), R); }"""
REPLICATED_DATA = {"N": 3, "R": R, "y": [0.3, 1.1, -0.4], "K": 0, "counts": np.zeros(0, int)}


def test_conditional_terms_are_not_taken_for_factors_of_the_likelihood(stan_file):
    model = stancompare.compare(stan_file(REPLICATED), REPLICATED_DATA, progress=False).models["model"]
    prior = stats.norm.logpdf(model.posterior["posterior"]["mu"])
    np.testing.assert_allclose(model.posterior["log_prior"]["log_prior"], prior, atol=1e-6)
    assert (model.loo.observations, model.predictive.source) == (3, "y_rep")
    assert "loo_pit" not in model.posterior["predictive"]


def test_a_likelihood_of_one_term_has_nothing_to_cross_validate(stan_file):
    data = REPLICATED_DATA | {"K": 3, "counts": [4, 7, 12]}
    model = stancompare.compare(stan_file(REPLICATED), data, effort="quick", progress=False).models["model"]
    assert (model.evidence.status, model.loo.status, model.has("loo-by-groups")) == ("ok", "unavailable", False)
    assert "nothing to cross-validate" in model.findings[-1].message
