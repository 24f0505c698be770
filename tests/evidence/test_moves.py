import numpy as np
import pytest

from stancompare.evidence.hints import Hints
from stancompare.evidence.importance.moves import moved
from stancompare.evidence.target import Functions


@np.errstate(all="ignore")
def test_short_chains_follow_an_empty_components_mean_along_its_ridge():
    def log_density(points):
        # The upper mean is held at 0, and the lower one follows its prior below it.
        return -((points[:, 0] / 5) ** 2 + ((points[:, 0] + np.exp(points[:, 1])) / 0.001) ** 2) / 2 + points[:, 1]

    rng = np.random.default_rng(1)
    means = np.sort(rng.normal(0, 5, (256, 2)))
    hints = Hints(prior=np.c_[means[:, 0], np.log(np.diff(means))], ordered=[(slice(0, 2), False)], tangled=True)
    starts, target = np.tile([-1.0, 0], (2000, 1)), Functions(log_density, None, np.full(2, 1e-7))
    ends = moved(target, starts, 1e-4 * np.eye(2), 40, hints, rng).draws[-2000:]
    assert ends[:, 0].mean() == pytest.approx(-5 * np.sqrt(2 / np.pi), abs=0.25)
