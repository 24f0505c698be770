"""Programs with tail probabilities: the evidence is the mathematical one, or is withheld where Stan's tails fail."""

import numpy as np
import pytest
from scipy import integrate, stats

import stancompare
from stancompare.fitting.tails import _moves, _tails

CENSORED = """data { int N; vector[N] y; int M; vector[M] limit; }
parameters { real<lower=0> theta; }
model {
  theta ~ lognormal(1, 0.5);
  y ~ normal(theta, 1);
  %s
}"""
UNIFORM_ABOVE = "for (m in 1:M) target += uniform_lccdf(limit[m] | 0, theta);"
UNIFORM_BELOW = "for (m in 1:M) target += uniform_lcdf(limit[m] | 0, theta);"
LOGNORMAL = "target += lognormal_lccdf(limit | theta, 1);"
NORMAL = "target += normal_lccdf(limit | theta, 1);"
MIRRORED = "target += normal_lcdf(-limit | -theta, 1);"
TRUNCATED = "limit ~ normal(theta, 1) T[12, ];"
TYPED = "target += normal_lpdf(limit | theta, 2) - M * normal_lccdf(1 | theta, 2);"
Y = np.array([2.4, 3.1, 2.9, 3.7])


def run(stan_file, statement, limits, y=Y):
    data = {"N": len(y), "y": y, "M": len(limits), "limit": limits}
    # Where the density jumps, the sampler would otherwise take ever smaller steps.
    options = {"seed": 1, "effort": "quick", "max_treedepth": 4, "progress": False}
    result = stancompare.compare(stan_file(CENSORED % statement), data, **options)
    return result.models["model"]


def exact(log_term, y=Y):
    grid = np.linspace(1e-6, 30, 60_001)
    values = stats.lognorm(0.5, scale=np.e).logpdf(grid) + stats.norm(grid).logpdf(y[:, None]).sum(axis=0)
    values += log_term(grid).sum(axis=0)
    return values.max() + np.log(integrate.trapezoid(np.exp(values - values.max()), grid))


def truncated(low, scale=1):
    return lambda limit, theta: stats.norm(theta, scale).logpdf(limit) - stats.norm(theta, scale).logsf(low)


RIGHT = {
    "normal": (NORMAL, [3.5, 6.0], Y, lambda limit, theta: stats.norm(theta).logsf(limit)),
    "lognormal": (LOGNORMAL, [5.0, 40.0], Y, lambda limit, theta: stats.norm(theta).logsf(np.log(limit))),
    "uniform, far inside": (UNIFORM_ABOVE, [0.1, 0.2], Y, lambda limit, theta: stats.uniform(0, theta).logsf(limit)),
    "truncated": (TRUNCATED, [12.5, 13.0], Y + 9, truncated(12)),
    "normal, mirrored as suggested": (MIRRORED, [3.5, 14.0], Y, lambda limit, theta: stats.norm(theta).logsf(limit)),
    "typed truncation": (TYPED, [1.5, 3.0], Y, truncated(1, scale=2)),
}
WRONG = {
    "uniform, past the upper bound": (UNIFORM_ABOVE, [2.0, 3.2]),
    "uniform, cut off unseen": (UNIFORM_BELOW, [1.0, 2.2]),
    "a vector with a limit of 0": (LOGNORMAL, [0.0, 40.0]),
    "normal, far out": (NORMAL, [3.5, 14.0]),
    "truncated, far out": (TRUNCATED, [12.1, 12.2]),
}


@pytest.mark.parametrize(("statement", "limits", "y", "log_term"), RIGHT.values(), ids=RIGHT)
@pytest.mark.slow
def test_ordinary_tails_keep_their_number(stan_file, statement, limits, y, log_term):
    model = run(stan_file, statement, limits, y)
    assert (model.evidence.status, model.loo.status != "unavailable") == ("ok", True)
    truth = exact(lambda theta: log_term(np.array(limits)[:, None], theta), y)
    assert model.evidence.log_evidence == pytest.approx(truth, abs=4 * model.evidence.mcse)
    assert model.evidence.mcse < 0.01


@pytest.mark.parametrize(("statement", "limits"), WRONG.values(), ids=WRONG)
@pytest.mark.slow
def test_a_tail_that_stan_has_wrong_is_withheld(stan_file, statement, limits):
    model = run(stan_file, statement, limits)
    assert (model.evidence.log_evidence, model.loo.status) == (None, "unavailable")
    assert (model.findings[0].code, model.findings[0].line) == ("inexact-tail", 6)


@pytest.mark.parametrize(("limits", "moves"), [("0, ", False), (", 0.0", False), ("1, ", True), ("0, 9", True)])
def test_a_truncation_at_the_centre_leaves_half_at_any_scale(audited, limits, moves):
    text = f"parameters {{ real<lower=0> s; real x; }} model {{ s ~ exponential(1); x ~ cauchy(0, s) T[{limits}]; }}"
    increments = audited(text, {}).analysis.traced.increments
    assert any(map(_moves, _tails(*(effect.value for effect in increments)))) == moves
