import numpy as np
import pytest
from scipy import special, stats

from stancompare.audit.likelihood.simulate import replicate, sources
from stancompare.comparison.stacking import stacking_weights
from stancompare.symbolic.transforms import Chooser

MU, S = 0.4, 0.7
FORMS = {
    "regression": ("y ~ normal(mu * x, s);", stats.norm(2 * MU, S).cdf),
    "log scale": ("log(y) ~ normal(mu, s);", stats.lognorm(S, scale=np.exp(MU)).cdf),
    "residuals": ("y - mu * x ~ logistic(0, s);", stats.logistic(2 * MU, S).cdf),
    "truncated": ("y ~ normal(mu, s) T[0, 3];", stats.truncnorm(-MU / S, (3 - MU) / S, MU, S).cdf),
    "mixture": (
        "for (i in 1:2) target += log_mix(inv_logit(mu), normal_lpdf(y[i] | 0, s), normal_lpdf(y[i] | 5, 1));",
        lambda x: special.expit(MU) * stats.norm(0, S).cdf(x) + special.expit(-MU) * stats.norm(5).cdf(x),
    ),
    "truncated by hand": (
        "target += normal_lpdf(y | mu, s) - 2 * normal_lccdf(0 | mu, s);",
        stats.truncnorm(-MU / S, np.inf, MU, S).cdf,
    ),
    "zero inflation": (
        "for (i in 1:2) if (k[i] == 0) target += log_mix(inv_logit(mu), 0, poisson_lpmf(k[i] | s));"
        "else target += log1m_inv_logit(mu) + poisson_lpmf(k[i] | s);",
        lambda k: special.expit(MU) + special.expit(-MU) * stats.poisson(S).cdf(k),
    ),
    "hurdle": (
        "for (i in 1:2) if (y[i] > 0) { 0 ~ bernoulli_logit(mu); y[i] ~ lognormal(0, s); } else 1 ~ "
        "bernoulli_logit(mu);",
        lambda y: special.expit(MU) + special.expit(-MU) * stats.lognorm(S).cdf(y),
    ),
    "counts": ("k ~ neg_binomial_2_log(mu, s);", stats.nbinom(S, S / (S + np.exp(MU))).cdf),
    "ordinal": (
        "for (i in 1:2) k[i] ~ ordered_logistic(mu, [0, s]');",
        lambda k: special.expit(np.array([-np.inf, 0, S, np.inf])[np.clip(k, 0, 3).astype(int)] - MU),
    ),
}


@pytest.mark.parametrize(("model", "cdf"), FORMS.values(), ids=FORMS)
def test_replicates_follow_the_likelihood(audited, model, cdf):
    text = f"""data {{ vector[2] y; vector[2] x; array[2] int k; }} parameters {{ real mu; real<lower=0> s; }}
model {{ mu ~ std_normal(); s ~ exponential(1); {model} }}"""
    found = audited(text, {"y": [1.0, 2.0], "x": [1.0, 2.0], "k": [1, 3]}).analysis
    likelihood, n = found.likelihood, 20_000
    env = found.env.at(dict(zip(found.traced.parameters, (np.full((1, n), MU), np.full((1, n), S)), strict=True)), n)
    chooser = Chooser(np.arange(env.cell_count), frozenset(variable.name for variable in likelihood.variables))
    cells = np.sort(likelihood.ids)
    draws = replicate(sources(likelihood, cells, chooser), cells, env, np.random.default_rng(1)).values[:, 1]
    for at in (0.0, 1.0, 2.0, 5.0):
        assert np.mean(draws <= at) == pytest.approx(cdf(at), abs=4 * 0.5 / np.sqrt(n))


def test_stacking_survives_an_observation_that_underflows():
    elpd = np.log([[0.9, 0.1]] * 3 + [[0.1, 0.9]])
    assert stacking_weights(elpd)[0] == pytest.approx(13 / 16, abs=1e-6)
    assert stacking_weights(elpd - [[0], [0], [0], [5000]])[0] == pytest.approx(13 / 16, abs=1e-6)
    assert stacking_weights(np.array([[0, -2000.0], [0, -1]]))[0] == pytest.approx(1)
