"""Normalised densities with exact samplers, so that every log integral is 0."""

import numpy as np
from scipy import special, stats

from stancompare.evidence.hints import Hints
from stancompare.evidence.importance import weigh

LOG_ROOT = np.log(2 * np.pi) / 2


def weighed(target, dimension, seed=1, **hints):
    rng = np.random.default_rng(seed)
    return weigh(target, Hints(prior=3 * rng.standard_normal((256, dimension)), **hints), rng, 0.01)


def assert_right(result, exact=0.0):
    assert not result.problems
    assert abs(result.log_value - exact) < 4 * result.mcse < 0.04


class Exact:
    def value_and_gradient(self, points):
        return self.log_density(points), self.gradient(points)

    def chains(self, rng, length=1000, correlation=0.0):
        """(4, length, k), from normals that follow an autoregression."""
        normals = rng.standard_normal((4, length, self.dimension))
        for i in range(1, length if correlation else 0):
            normals[:, i] = correlation * normals[:, i - 1] + np.sqrt(1 - correlation**2) * normals[:, i]
        return self.transform(normals)


class Normal(Exact):
    def __init__(self, dimension, scale=1.0, centre=0.0):
        self.dimension, self.centre = dimension, centre
        noise = np.random.default_rng(dimension).standard_normal((dimension, dimension))
        self.root = (np.eye(dimension) + 0.5 * noise / np.sqrt(dimension)) * scale
        self.inverse = np.linalg.inv(self.root)

    def transform(self, normals):
        return self.centre + normals @ self.root

    def log_density(self, points):
        z = (points - self.centre) @ self.inverse
        return -(z**2 / 2 + LOG_ROOT).sum(axis=1) - np.linalg.slogdet(self.root)[1]

    def gradient(self, points):
        return -(points - self.centre) @ self.inverse @ self.inverse.T

    def hessian(self, point):
        return -self.inverse @ self.inverse.T


class LogGamma(Exact):
    """Skewed, with an exponential left tail."""

    def __init__(self, dimension, shape=3.0):
        self.dimension, self.shape = dimension, shape

    def transform(self, normals):
        return np.log(special.gammaincinv(self.shape, special.ndtr(normals)))

    def log_density(self, points):
        return (self.shape * points - np.exp(points) - special.gammaln(self.shape)).sum(axis=1)

    def gradient(self, points):
        return self.shape - np.exp(points)


class Student(Exact):
    def __init__(self, dimension, df):
        self.dimension, self.df = dimension, df

    def transform(self, normals):
        return special.stdtrit(self.df, special.ndtr(normals))

    def log_density(self, points):
        return stats.t.logpdf(points, self.df).sum(axis=1)

    def gradient(self, points):
        return -(self.df + 1) * points / (self.df + points**2)


class Funnel(Exact):
    """The last coordinate is the log scale of the others."""

    def __init__(self, dimension):
        self.dimension = dimension

    def transform(self, normals):
        return np.concatenate([normals[..., :-1] * np.exp(normals[..., -1:]), normals[..., -1:]], axis=-1)

    def log_density(self, points):
        x, v = points[:, :-1], points[:, -1:]
        return -((x * np.exp(-v)) ** 2 / 2 + v + LOG_ROOT).sum(axis=1) - v[:, 0] ** 2 / 2 - LOG_ROOT

    def gradient(self, points):
        x, v = points[:, :-1], points[:, -1:]
        return np.column_stack([-x * np.exp(-2 * v), ((x * np.exp(-v)) ** 2 - 1).sum(axis=1) - v[:, 0]])


class Mixture(Exact):
    def __init__(self, weights, parts):
        self.weights, self.parts = weights, parts

    def _terms(self, points):
        return np.log(self.weights)[:, None] + [part.log_density(points) for part in self.parts]

    def log_density(self, points):
        return special.logsumexp(self._terms(points), axis=0)

    def gradient(self, points):
        shares = special.softmax(self._terms(points), axis=0)
        return np.einsum("mn,mnk->nk", shares, np.array([part.gradient(points) for part in self.parts]))


class Regression(Exact):
    """Coefficients whose scale is the last coordinate's root. Their joint mode lies far below the mass."""

    def __init__(self, dimension, shape):
        self.dimension, self.shape = dimension, shape

    def log_density(self, points):
        x, v = points[:, :-1], points[:, -1]
        of_variance = self.shape * (np.log(self.shape) - v - np.exp(-v)) - special.gammaln(self.shape)
        return of_variance - np.vecdot(x, x) * np.exp(-v) / 2 - x.shape[1] * (v / 2 + LOG_ROOT)

    def gradient(self, points):
        x, v = points[:, :-1], points[:, -1:]
        along_v = (self.shape + np.vecdot(x, x)[:, None] / 2) * np.exp(-v) - self.shape - x.shape[1] / 2
        return np.hstack([-x * np.exp(-v), along_v])


class Banana(Exact):
    """The second coordinate's mean is a parabola in the first."""

    def __init__(self, dimension, bend):
        self.dimension, self.bend = dimension, bend

    def _straightened(self, points):
        return points - self.bend * points[:, :1] ** 2 * (np.arange(self.dimension) == 1)

    def log_density(self, points):
        return -(self._straightened(points) ** 2 / 2 + LOG_ROOT).sum(axis=1)

    def gradient(self, points):
        z = self._straightened(points)
        return 2 * self.bend * points[:, :1] * z[:, 1:2] * (np.arange(self.dimension) == 0) - z


class Counted:
    """A target that counts the points at which it is evaluated, and those among them that get a gradient."""

    def __init__(self, target):
        self.target, self.evaluations, self.gradients = target, 0, 0

    def log_density(self, points):
        self.evaluations += len(points)
        return self.target.log_density(points)

    def value_and_gradient(self, points):
        self.evaluations += len(points)
        self.gradients += len(points)
        return self.target.value_and_gradient(points)
