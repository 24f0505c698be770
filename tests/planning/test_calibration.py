"""The test of calibration keeps its level, and sees the faults that it is for."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stancompare
from stancompare.planning import calibration as tested

PROGRAM = """data {{ int N; vector[N] y; }} parameters {{ {} }} model {{ {} y ~ normal({}, 1); }}"""


def p_value(seed, distance, distort=lambda logs: logs, runs=200, models=2):
    """Each model gives one observation a normal distribution of its own."""
    rng, truths = np.random.default_rng(seed), np.repeat(np.arange(models), runs)
    logs = stats.norm.logpdf(rng.normal(distance * truths)[:, None], distance * np.arange(models))
    return tested.calibration(list("abc")[:models], special.softmax(distort(logs), axis=1), truths, seed).p_value


@pytest.mark.parametrize(("distance", "runs", "models"), [(0.3, 200, 2), (2, 15, 2), (6, 200, 2), (1, 100, 3)])
def test_right_probabilities_fail_no_more_often_than_they_should(distance, runs, models, monkeypatch):
    monkeypatch.setattr(tested, "RESAMPLES", 200)
    values = np.array([p_value(seed, distance, runs=runs, models=models) for seed in range(150)])
    assert np.sum(values < 0.1) <= stats.binom.ppf(0.999, len(values), 0.1)


@pytest.mark.parametrize("distort", [lambda logs: logs - [0, np.log(2)], lambda logs: logs / 2, lambda logs: 3 * logs])
def test_a_wrong_constant_or_a_wrong_confidence_fails(distort):
    assert p_value(0, 1.5, distort, 400) < tested.LEVEL


@pytest.mark.slow
def test_a_missing_log_2_is_caught(stan_file, monkeypatch):
    """The bound halves the prior of `mu`. The fault is planted by taking the audit's correction out of each study."""
    null = stan_file(PROGRAM.format("", "", "0"), "null")
    half = stan_file(PROGRAM.format("real<lower=0> mu;", "mu ~ normal(0, 0.5);", "mu"), "half")
    seen, test = [], tested.calibration
    monkeypatch.setattr("stancompare.planning.summary.calibration", lambda *given: seen.append(given) or test(*given))
    plan = stancompare.plan([null, half], pd.DataFrame({"id": ["a"]}), sizes=8, runs=100, progress=False)
    assert plan.calibration.is_calibrated and abs(plan.calibration.shift) < 4 * plan.calibration.shift_error
    (size,) = [finding.size for finding in plan.models["half"].findings if finding.code == "cut-prior"]
    assert size == pytest.approx(np.log(2))
    ((names, probabilities, truths, seed),) = seen
    faulty = test(names, special.softmax(np.log(probabilities) - [0, size], axis=1), truths, seed)
    assert not faulty.is_calibrated and faulty.shift == pytest.approx(size, abs=4 * faulty.shift_error)
    assert plan.figure("calibration").axes[0].has_data()
