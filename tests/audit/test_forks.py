"""A likelihood in branches that the parameters choose is read from the text, and recorded for each observation."""

import numpy as np
import pytest
from scipy import stats

import stancompare

PROGRAM = """functions {
  real stepped_lpdf(real y, int early, real a, real b) {
    if (early) return normal_lpdf(y | a, 1);
    return normal_lpdf(y | b, 1);
  }
}
data { int N; vector[N] t; vector[N] y; }
parameters { real<lower=0, upper=7> tau; real a; real b; }
model { a ~ normal(0, 2); b ~ normal(0, 2); %s }"""
T, Y = np.arange(1.0, 7), np.array([0.3, 0.1, 0.6, 2.2, 1.7, 2.4])
DATA = {"N": 6, "t": T, "y": Y}
EARLY, LATE = "y[n] ~ normal(a, 1);", "y[n] ~ normal(b, 1);"
CHOSEN = "for (n in 1:N) y[n] ~ normal(t[n] < tau ? a : b, 1);"


def each(body):
    return f"for (n in 1:N) {{ {body} }}"


RECOGNISED = {
    "if and else": each(f"if (t[n] < tau) {EARLY} else {LATE}"),
    "the counter as time": each(f"if (n < tau) {EARLY} else {LATE}"),
    "a chain": each(f"if (n < tau) {EARLY} else if (n < 2 * tau) y[n] ~ lognormal(a, 1); else {LATE}"),
    "a choice of terms": each("target += n < tau ? normal_lpdf(y[n] | a, 1) : cauchy_lpdf(y[n] | b, 1);"),
    "continue": each(f"if (n < tau) {{ {EARLY} continue; }} {LATE}"),
    "a function": each("y[n] ~ stepped(n < tau, a, b);"),
    "the whole vector": f"if (tau < 3) y ~ normal(a, 1); else {each(LATE)}",
    "switched off": f"if (N < 0) {each(f'if (n < tau) {EARLY}')} {CHOSEN}",
    "an earlier value": "y[1] ~ normal(0, 1);" + f"for (n in 2:N) if (y[n - 1] < tau) {EARLY} else {LATE}",
}
DOUBTED = {
    "one arm": each(f"if (n < tau) {EARLY}"),
    "a chain with no end": each(f"if (n < tau) {EARLY} else if (n < 2 * tau) {LATE}"),
    "its own value": each(f"if (y[n] < tau) {EARLY} else {LATE}"),
    "another observation": each(f"if (n < tau) {EARLY} else y[N + 1 - n] ~ normal(b, 1);"),
    "another scale": each(f"if (n < tau) {EARLY} else log(y[n]) ~ normal(b, 1);"),
    "a constant": each(f"if (n < tau) {EARLY} else {{ {LATE} target += -1; }}"),
    "a prior": each(f"if (n < tau) {EARLY} else {{ {LATE} a ~ normal(b, 1); }}"),
    "twice in one arm": each(f"if (n < tau) {EARLY} else {{ {LATE} {LATE} }}"),
    "again outside": each(f"if (n < tau) {EARLY} else {LATE} {LATE}"),
}


@pytest.mark.parametrize("model", RECOGNISED.values(), ids=RECOGNISED)
def test_arms_that_model_the_same_observations_are_a_likelihood(audited, model):
    result = audited(PROGRAM % model, DATA)
    assert (result.status, result.needs_compile) == ("ok", False)
    assert result.outcome.key == audited(PROGRAM % CHOSEN, DATA).outcome.key


@pytest.mark.parametrize("model", DOUBTED.values(), ids=DOUBTED)
def test_arms_that_differ_in_more_than_the_density_are_doubted(audited, model):
    assert audited(PROGRAM % model, DATA).status == "unverified"


SPELLINGS = """for (n in 1:N) {
  if (form == 1) y[n] ~ normal(n < tau ? a : b, 1);
  else if (form == 2) { if (n < tau) y[n] ~ normal(a, 1); else y[n] ~ normal(b, 1); }
  else if (form == 3) y[n] ~ stepped(n < tau, a, b);
}
if (form == 4) for (half in 0:1) {
  if (3 * half + 3 < tau) y[(3 * half + 1):(3 * half + 3)] ~ normal(a, 1);
  else for (n in (3 * half + 1):(3 * half + 3)) {
    if (n >= tau + 1) target += normal_lpdf(y[n] | b, 1);
    else if (n >= tau) y[n] ~ normal(b, 1);
    else { real z = y[n]; z ~ normal(a, 1); }
  }
}
if (form == 5) for (n in 1:N) { if (n < tau) y[n] ~ normal(a, 1); else y[n] ~ normal(b, 1) T[limit, ]; }"""


def fitted(stan_file, **data):
    path = stan_file(PROGRAM.replace("int N;", "int N; int form; real limit;") % SPELLINGS)
    return stancompare.compare(path, DATA | {"limit": 0} | data, effort="quick", progress=False).models["model"]


@pytest.mark.slow
@pytest.mark.parametrize("form", [1, 2, 3, 4, 5])
def test_every_spelling_of_a_step_has_the_same_pointwise_log_likelihood(stan_file, form):
    model = fitted(stan_file, form=form)
    tau, a, b = (model.posterior["posterior"][name].to_numpy()[..., None] for name in ("tau", "a", "b"))
    expected = np.where(tau > T, stats.norm.logpdf(Y, a), stats.norm.logpdf(Y, b) - (form == 5) * stats.norm.logcdf(b))
    assert (model.evidence.status, model.loo.observations) == ("ok", 6)
    np.testing.assert_allclose(model.posterior["log_likelihood"]["log_lik"], expected, atol=1e-5)


@pytest.mark.slow
def test_a_tail_that_stan_has_wrong_is_found_in_an_arm(stan_file):
    model = fitted(stan_file, form=5, y=[0.3, 0.1, 0.6, 12.1, 12.2, 12.1], limit=12)
    assert (model.evidence.log_evidence, model.findings[0].code) == (None, "inexact-tail")
