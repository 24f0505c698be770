import json
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, special, stats

import stancompare
from stancompare.evidence.profiles import Profiler

OCCUPANCY = Path(__file__).parents[1] / "audit" / "corpus" / "occupancy.stan"


def test_a_profile_follows_the_highest_of_several_ridges():
    def two_ridges(points):
        x, y = points.T
        low, high = -2 * x**2 - 8 * (y - 2) ** 2, -1 - x**2 / 2 - 8 * (y + 2) ** 2
        upper = (high > low)[:, None]
        return np.maximum(low, high), np.where(upper, np.c_[-x, -16 * (y + 2)], np.c_[-4 * x, -16 * (y - 2)])

    profiler = Profiler(two_ridges, np.array([[-np.inf, 2.5], [-9, 9]]), np.array([[0, 2.0], [0, -2.0]]))
    top = np.zeros(1), np.array([[0, 2.0]])
    assert profiler.intervals(np.array([0]), top, drop=5.5)[0] == pytest.approx((-3, 2.5))


@pytest.mark.slow
def test_a_ridge_is_followed_to_where_probabilities_round_to_one():
    data = json.loads(OCCUPANCY.with_suffix(".json").read_text())["data"]
    forest, seen = np.array(data["forest"]), np.array(data["seen"])

    def minus_log_likelihood(point):
        logit = point[0] + point[1] * forest
        present = special.log_expit(logit) + stats.binom.logpmf(seen, data["visits"], special.expit(point[2]))
        return -np.where(seen > 0, present, np.logaddexp(present, special.log_expit(-logit))).sum()

    top = optimize.minimize(minus_log_likelihood, [1, 1, 0])

    def drop(at, value, start):
        held = optimize.minimize(lambda rest: minus_log_likelihood(np.insert(rest, at, value)), np.delete(start, at))
        return held.fun - top.fun

    parameters = stancompare.compare([OCCUPANCY], data, progress=False).models["occupancy"].likelihood.parameters
    narrow, wide = stats.chi2(1).ppf([0.95, 0.9999]) / 2
    far = [10 - 1000 * forest[seen > 0].min(), 1000, 0]  # occupied from the barest site with a sighting upwards
    for at, name in enumerate(["beta[1]", "beta[2]"]):
        low, high = parameters[name].interval_95
        assert drop(at, low, top.x) == pytest.approx(narrow, abs=1e-3)
        assert drop(at, far[at], far) < narrow and high is None
    for end in parameters["p"].interval_9999:
        assert drop(2, special.logit(end), top.x) == pytest.approx(wide, abs=1e-2)
