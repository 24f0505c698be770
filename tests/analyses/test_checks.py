"""The posterior predictive checks see a wrong shape and a wrong calibration, and say what they tested."""

import conjugate
import numpy as np
import pytest
from scipy import stats

import stancompare
from stancompare.analyses.predictions import _to_keep
from stancompare.output import trust

NORMAL = stats.norm.ppf((np.arange(200) + 0.5) / 200)


def answer(known_sigma, y):
    result = stancompare.compare(known_sigma(), conjugate.data(20 + 5 * y), progress=False)
    return trust.answers(result)["Fit"]


@pytest.mark.slow
def test_two_clusters_with_the_right_mean_spread_and_range(known_sigma):
    y = np.r_[-2.7, np.repeat([-0.95, 0.95], 99) + np.tile(NORMAL[1:-1:2], 2) / 10, 2.7]
    text = answer(known_sigma, y)
    assert "does not reproduce the data's kurtosis" in text and "poorly calibrated" in text
    assert "no misfit" not in text


@pytest.mark.slow
def test_a_pass_names_what_was_tested(known_sigma):
    assert answer(known_sigma, NORMAL) == (
        "For `model`, the checks find no misfit in the data's mean, sd, minimum, maximum, skewness and kurtosis, or in "
        "the calibration of the LOO predictions. Nothing else was checked."
    )


@pytest.mark.slow
def test_a_pass_on_part_of_the_data_says_so(known_sigma):
    assert "500 of the 2,000 observations" in answer(known_sigma, stats.norm.ppf((np.arange(2000) + 0.5) / 2000))


def test_calibrated_predictions_leave_the_band_one_time_in_twenty():
    from stancompare.comparison.calibration import is_calibrated

    samples = np.random.default_rng(5).random((2000, 80))
    assert 0.03 < np.mean([not is_calibrated(sample) for sample in samples]) < 0.07


@pytest.mark.parametrize(
    ("rows", "centre", "spread", "kind"),
    [(4000, 400, 6, "float32"), (100, 400, 6, "float64"), (4000, 1e9, 1e-3, "float64"), (4000, 0, 1e40, "float64")],
)
@np.errstate(over="ignore")
def test_only_large_replicates_that_lose_nothing_by_it_are_kept_in_single_precision(rows, centre, spread, kind):
    replicates = np.random.default_rng(1).normal(size=(rows, 200))
    replicates[:, 7] = centre + spread * replicates[:, 7]  # one such observation is enough
    kept = _to_keep(replicates)
    assert kept.dtype == kind and (np.abs(kept - replicates) <= 2e-4 * replicates.std(axis=0)).all()
