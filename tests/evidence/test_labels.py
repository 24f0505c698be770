import itertools

import numpy as np
import pytest

from stancompare.evidence.labels import find_labels


class Markov:
    """`mean[3]` and `move[3, 3]` share their labels. `slope[3]` only has the same size."""

    def __init__(self, tilt=0.0):
        self.tilt = tilt

    def names(self):
        cells = [f"move.{i}.{j}" for j in (1, 2, 3) for i in (1, 2, 3)]
        return ["scale", "slope.1", "slope.2", "slope.3", *cells, "mean.1", "mean.2", "mean.3"]

    def constrain(self, points):
        return np.exp(points)

    def unconstrain(self, values):
        return np.log(values)

    def log_density(self, points):
        slope, move, mean = points[:, 1:4], points[:, 4:13].reshape(-1, 3, 3), points[:, 13:]
        return np.einsum("ni,nij,nj->n", mean, move, mean**2) + slope @ [1, 2, 3] + self.tilt * mean[:, 2]


POINTS = np.random.default_rng(1).normal(size=(200, 16)) + np.r_[np.zeros(13), 5, -5, 0]


def test_finds_the_axes_that_move_together():
    labels = find_labels(Markov(), POINTS)
    assert (labels.variables, labels.count, labels.key.tolist()) == (("move", "mean"), 3, [13, 14, 15])
    assert labels.log_copies == pytest.approx(np.log(6))


def test_exactly_one_of_the_copies_is_kept_and_folding_reaches_it():
    labels = find_labels(Markov(), POINTS)
    copies = [labels.permute(POINTS, np.array([order])) for order in itertools.permutations(range(3))]
    assert np.all(sum(labels.is_folded(copy).astype(int) for copy in copies) == 1)
    for copy in copies:
        assert Markov().log_density(copy) == pytest.approx(Markov().log_density(POINTS))
        assert labels.fold(copy) == pytest.approx(labels.fold(POINTS))
        assert labels.is_folded(labels.fold(copy)).all()


def test_a_near_or_partial_symmetry_is_none():
    assert find_labels(Markov(tilt=1e-4), POINTS) is None
