"""The summaries of simulated rows, and their errors, against a mixture whose numbers are known."""

import numpy as np
import pytest
from scipy import optimize, stats

from stancompare.audit import Replicates
from stancompare.prediction.forecast import Forecast
from stancompare.prediction.summary import draw_count, resamples, summarise

ROWS = 300
"""Each row has draws of its own, so the rows are independent repetitions."""


def summaries(simulators, shares, log_errors=0.0):
    weights = resamples(np.array(shares), np.full(len(shares), log_errors), np.random.default_rng(1))
    return summarise([Forecast(each, None, True) for each in simulators], np.arange(ROWS), weights)


def normal(centre, share, rng):
    means = rng.normal(centre, 0.75, (draw_count(share), ROWS))
    return lambda _: Replicates(rng.normal(means), means, np.ones(means.shape))


def assert_errors_hold(numbers, exact):
    scores = np.array([(number.value - exact) / number.mcse for number in numbers])
    assert abs(scores.mean()) < 4 / np.sqrt(ROWS) and 0.75 < scores.std() < 1.2


@pytest.mark.parametrize(("centres", "shares"), [([0], [1.0]), ([0, 2, -3, 5], [0.7, 0.28, 0.019, 0.001])])
def test_the_stated_errors_are_those_of_the_numbers(centres, shares):
    rng = np.random.default_rng(0)
    rows = summaries([normal(*model, rng) for model in zip(centres, shares, strict=True)], shares)
    assert_errors_hold([row["mean"] for row in rows], np.dot(shares, centres))
    assert_errors_hold([row["parameters"] for row in rows], 0.75**2)

    def excess(x, level, spread):
        return np.dot(shares, stats.norm.cdf(x, centres, spread)) - float(level)

    for field, spread in (("quantiles", 1.25), ("expected", 0.75)):
        for level in rows[0][field]:
            assert_errors_hold([row[field][level] for row in rows], optimize.brentq(excess, -9, 9, (level, spread)))


def test_doubt_about_the_weights_enters_the_quantiles():
    rng = np.random.default_rng(0)
    models = [normal(centre, 0.5, rng) for centre in (0, 2)]
    sure, unsure = (summaries(models, [0.5, 0.5], error)[0]["quantiles"]["0.5"].mcse for error in (0, 0.2))
    # The weight has the error 0.2 sqrt(2) / 4, and moves the median by (2 Phi(0.8) - 1) / density for each unit.
    expected = 0.2 * np.sqrt(2) / 4 * (2 * stats.norm.cdf(0.8) - 1) / stats.norm.pdf(1, 0, 1.25)
    assert sure < expected / 4 and unsure == pytest.approx(expected, rel=0.3)


@pytest.mark.parametrize(("chance", "is_doubtful"), [(0.5, True), (0.6, False)])
def test_the_median_of_a_count_is_doubtful_only_at_a_step(chance, is_doubtful):
    rng = np.random.default_rng(0)
    rows = summaries([lambda _: Replicates(1.0 * (rng.random((draw_count(1), ROWS)) < chance), None, None)], [1.0])
    for median in (0, 1) if is_doubtful else (1,):
        errors = [number.mcse for row in rows if (number := row["quantiles"]["0.5"]).value == median]
        assert (np.median(errors) > 0.2) == is_doubtful
