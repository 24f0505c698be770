"""A generated quantity that throws costs only the generated quantities, and is named as the cause."""

import numpy as np
import pytest
from scipy import stats

import stancompare

pytestmark = pytest.mark.slow

Y = np.array([3, 5, 2, 4, 6, 3])
PROGRAM = """data { array[6] int y; real most; int at; real chance; }
parameters { real<lower=0> rate; }
transformed parameters { real twice = 2 * rate; }
model { rate ~ gamma(2, 1); LIKELIHOOD }
generated quantities {
  vector[6] log_lik;
  for (i in 1:6) log_lik[i] = poisson_lpmf(y[i] | rate);
  array[6] int y_rep = poisson_rng(rep_vector(rate, 6));
  int count = poisson_log_rng(rate > most || bernoulli_rng(chance) ? 30 : 0);
  int picked = y[rate > 4 ? at : 1];
}"""
DERIVED = "y ~ poisson(rate);"
NOT_DERIVED = "{ real total = 0; int i = 0; while (i < 6 + (rate < 0)) { i += 1; total += poisson_lpmf(y[i] | rate); } "
NOT_DERIVED += "target += total; }"
FAULTS = {
    "always": ({"most": 0}, "poisson_log_rng", 9),
    "often": ({"most": 3.5}, "poisson_log_rng", 9),
    "seldom, at random": ({"chance": 0.002}, "poisson_log_rng", 9),
    "an index": ({"at": 7}, "out of range", 10),
}


def fitted(stan_file, likelihood, fault):
    data = {"y": Y, "most": 1e9, "at": 1, "chance": 0} | fault
    result = stancompare.compare(stan_file(PROGRAM.replace("LIKELIHOOD", likelihood)), data, progress=False)
    return result.models["model"], {finding.code: finding.message for finding in result.models["model"].findings}


@pytest.mark.parametrize(("fault", "words", "line"), FAULTS.values(), ids=FAULTS)
def test_all_that_follows_from_the_model_block_is_still_given(stan_file, fault, words, line):
    model, messages = fitted(stan_file, DERIVED, fault)
    assert list(messages) == ["quantities-failed"]
    assert words in messages["quantities-failed"] and f"model.stan, line {line}" in messages["quantities-failed"]
    exact = stats.nbinom(2 + Y.sum() - Y, 6 / 7).logpmf(Y).sum()
    assert model.loo.elpd == pytest.approx(exact, abs=4 * model.loo.mcse + 0.005)
    assert model.parameters["twice"].mean == pytest.approx(2 * model.parameters["rate"].mean)
    assert model.parameters["y_rep[1]"].mean is None
    assert model.predictive.source == "derived"
    assert model.posterior["posterior_predictive"]["y"].mean() == pytest.approx(25 / 7, abs=0.1)


@pytest.mark.parametrize(("fault", "words", "line"), FAULTS.values(), ids=FAULTS)
def test_a_score_that_needs_log_lik_is_withheld_for_the_real_cause(stan_file, fault, words, line):
    model, messages = fitted(stan_file, NOT_DERIVED, fault)
    assert model.loo.elpd is None and "log-lik-disagrees" not in messages
    assert words in messages["loo-unavailable"] and f"model.stan, line {line}" in messages["loo-unavailable"]


def test_prior_draws_that_throw_are_not_dropped_in_silence(stan_file):
    model, messages = fitted(stan_file, "y ~ poisson(rate);", {"y": [0, 1, 0, 0, 1, 0], "most": 4.5})
    assert not messages and model.predictive.source == "y_rep"
    assert "% of the prior predictive draws" in model.predictive.note
