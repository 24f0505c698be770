"""Each sequential Bayes factor is that of a run on the first rows or groups."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stancompare
from stancompare.errors import InputError
from stancompare.output.report import document

QUICK = {"progress": False, "effort": "quick"}
PROGRAM = """data { int N; vector<lower=0>[N] y; } parameters { %s } model { %s log(y) ~ normal(%s, 1); }"""


def assert_close(factor, log_bf, error=0.0):
    assert abs(factor.log_bf - log_bf) < 4 * np.hypot(factor.mcse, error) + 1e-9, (factor, log_bf)


@pytest.mark.slow
@pytest.mark.parametrize("per", [None, "site"])
def test_every_size_has_the_exact_bayes_factor(stan_file, per, tmp_path):
    """The bound halves the prior and the outcome is transformed, so both corrections must carry over."""
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"y": np.exp(rng.normal(0.7, 1, 30)), "site": rng.choice(list("qbzam"), 30)})
    null = stan_file(PROGRAM % ("", "", "0"), "null")
    half = stan_file(PROGRAM % ("real<lower=0> mu;", "mu ~ normal(0, 1);", "mu"), "half")
    result = stancompare.compare([null, half], frame, sequential=True, per=per, **QUICK)
    arrival = 1 + (pd.factorize(frame.site)[0] if per else np.arange(30))
    assert [factor.size for factor in result.sequential] == list(range(1, arrival.max() + 1))
    for factor, own in zip(result.sequential, result.models["null"].accumulated, strict=True):
        seen = frame.y[arrival <= factor.size]
        z = np.log(seen).sum() / np.sqrt(len(seen) + 1)
        assert (factor.numerator, factor.denominator) == ("half", "null")
        assert_close(factor, z**2 / 2 + np.log(2 * stats.norm.cdf(z) / np.sqrt(len(seen) + 1)))
        assert own.log_evidence == pytest.approx(stats.lognorm.logpdf(seen, 1).sum())
    assert result.sequential[-1].log_bf == result.bayes_factors[0].log_bf
    assert "first reaches 10 for the former" in result.verdict[-1] and "Sequential Bayes factor" in str(result)
    assert len(result.table("sequential")) == len(result.sequential)
    if per:
        assert "sequential.png" in document(result, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("models", "prior"),
    [(["y ~ 0", "y ~ 1"], "jzs"), (["y ~ 1", "y ~ g"], ["Intercept ~ normal(0, 2)", "sigma ~ exponential(1)"])],
)
def test_a_formula_has_the_bayes_factor_of_a_run_on_the_first_rows(models, prior):
    frame = pd.DataFrame({"g": ["A", "B"] * 12, "y": np.random.default_rng(0).normal([0, 1] * 12)})
    options = {"prior": prior, "reference": models[0], **QUICK}
    factors = {each.size: each for each in stancompare.compare(models, frame, sequential=True, **options).sequential}
    for size in (4, 10, 18):
        (alone,) = stancompare.compare(models, frame[:size], **options).bayes_factors
        assert_close(factors[size], alone.log_bf, alone.mcse)


def test_groups_mean_nothing_without_sequential(monkeypatch):
    monkeypatch.setattr("stancompare.api.warm_up", lambda: None)
    with pytest.raises(InputError, match="Give --sequential"):
        stancompare.compare(example="sleepstudy", per="Subject")
