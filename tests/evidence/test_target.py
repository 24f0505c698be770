import numpy as np
from scipy.special import gammaln

from stancompare.evidence.target import in_rounding_noise


class Shape:
    """The log shape of a negative binomial with one count of 3 and a mean of 3, computed as Stan's GLM does."""

    def log_density(self, points):
        shape = np.exp(points[:, 0])
        terms = shape * np.log(shape) + gammaln(shape + 3) - gammaln(shape) - (shape + 3) * np.log(shape + 3)
        return terms - 0.4 * points[:, 0] - 0.3 / shape


class Narrow:
    def log_density(self, points):
        return -(((points[:, 0] - 1e9) / 1e-6) ** 2) / 2


def test_noise_is_told_from_a_smooth_density_however_narrow():
    assert in_rounding_noise(np.array([[0.0], [3], [20], [40], [135]]), Shape()).tolist() == [0, 0, 0, 1, 1]
    assert not in_rounding_noise(np.array([[1e9], [1e9 + 1e-5]]), Narrow()).any()
