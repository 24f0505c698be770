"""Exact values of `y ~ x` in every family, by dense integration with SciPy's densities and the manual's priors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import optimize, stats
from scipy.special import expit, logsumexp

ROWS, TRIALS, POINTS = 24, 8, 2**15
X = np.random.default_rng(0).normal(size=ROWS)
GROUPS = np.arange(ROWS) % 8
LOGISTIC_UNIT = np.pi / np.sqrt(3)


@dataclass(frozen=True)
class Mixed:
    """Counts with extra zeros."""

    law: object
    zi: np.ndarray

    def logpmf(self, y):
        return np.log(self.zi * (y == 0) + (1 - self.zi) * self.law.pmf(y))

    def cdf(self, y):
        return self.zi * (y >= 0) + (1 - self.zi) * self.law.cdf(y)

    def rvs(self, random_state):
        return self.law.rvs(random_state=random_state) * (random_state.random(ROWS) > self.zi)


@dataclass(frozen=True)
class ThreeCategories:
    """The categories 1, 2 and 3, given the logits of the first's share and of the second's share of the rest."""

    eta: np.ndarray
    first: np.ndarray
    second: np.ndarray

    def cdf(self, y):
        upper = np.log(np.exp(self.first) + np.exp(self.second) + np.exp(self.first + self.second))
        return np.select([y >= 3, y >= 2, y >= 1], [1.0, expit(upper - self.eta), expit(self.first - self.eta)])

    def logpmf(self, y):
        return np.log(self.cdf(y) - self.cdf(y - 1))

    def rvs(self, random_state):
        return 1 + (random_state.random(ROWS) > self.cdf(np.array([[1], [2]]))).sum(axis=0)


# Each further parameter is a function of one real number, whose prior density is given beside it.
def _spread(values):
    return stats.median_abs_deviation(values, scale="normal")


def _log_sigma(linked):
    return stats.norm(np.log(_spread(linked)), 2).logpdf


def _log_shape(_):
    return lambda v: stats.halfnorm.logpdf(np.exp(-v / 2)) - v / 2 - np.log(2)


def _log_nu_less_one(_):
    law = stats.gamma(2, scale=10)
    return lambda v: law.logpdf(1 + np.exp(v)) + v - law.logsf(1)


def _logit_of_beta(b):
    return lambda _: lambda v: stats.beta(1, b).logpdf(expit(v)) + stats.logistic.logpdf(v)


def _at_median(linked):
    return stats.t(3, np.median(linked), 2.5 * _spread(linked))


def _at_rate(y):
    return stats.t(3, np.log((y.sum() + 0.5) / len(y)), 2.5)


def _logistic(_):
    return stats.logistic


def _counts(eta, v):
    return stats.nbinom(np.exp(v), expit(v - eta))


def _shapes(eta, v):
    return np.exp(v) * expit(eta), np.exp(v) * expit(-eta)


@dataclass(frozen=True)
class Case:
    law: Callable
    intercept: Callable | None
    unit: float | None
    """None stands for sigma."""
    others: tuple = ()
    truth: tuple = ()
    link: Callable = np.asarray
    left: str = "y"

    @cached_property
    def table(self):
        rng = np.random.default_rng(3)
        y = self.law(0.8 + 0.5 * X, *self.truth).rvs(random_state=rng)
        censoring = rng.choice([0, 0, 0, 1, -1], ROWS) * ("cens" in self.left)
        return pd.DataFrame({"y": y, "x": X, "n": TRIALS, "c": censoring, "site": GROUPS})

    def law_at(self, points, x):
        slope, *rest = points.T[:, :, None]
        a = rest.pop() if self.intercept else 0
        return self.law(a + slope * (x - X.mean()) / X.std(), *rest)

    def log_likelihood(self, points):
        law, y, censoring = self.law_at(points, X), self.table.y.to_numpy(), self.table.c.to_numpy()
        terms = law.logpdf(y) if y.dtype == float else law.logpmf(y)
        for code, tail in ((1, "logsf"), (-1, "logcdf")):
            if (rows := censoring == code).any():
                terms[:, rows] = getattr(self.law_at(points, X[rows]), tail)(y[rows])
        return np.nan_to_num(terms, nan=-1e300, neginf=-1e300)

    def log_prior(self, points):
        linked = self.link(self.table.y.to_numpy())
        total = stats.cauchy.logpdf(points[:, 0], 0, 2**0.5 / 4 * (self.unit or np.exp(points[:, 1])))
        total += self.intercept(linked).logpdf(points[:, -1]) if self.intercept else 0
        return total + sum(prior(linked)(points[:, at]) for at, prior in enumerate(self.others, 1))

    @cached_property
    @np.errstate(all="ignore")
    def integral(self):
        """Return Sobol points of a wide t about the mode, their log weights, and each row's log likelihood."""
        start = [0.5, *self.truth, *([0.8] if self.intercept else [])]
        mode = optimize.minimize(lambda p: -(self.log_prior(p[None]) + self.log_likelihood(p[None]).sum())[0], start)
        steps = stats.t(3).ppf(stats.qmc.Sobol(len(start), seed=1).random(POINTS))
        root = 1.5 * np.linalg.cholesky(mode.hess_inv)
        points, log_proposal = (
            mode.x + steps @ root.T,
            stats.t(3).logpdf(steps).sum(axis=1) - np.log(np.diag(root)).sum(),
        )
        # Beyond this the priors have no mass to speak of, and SciPy's densities have no digits.
        is_kept = np.abs(points).max(axis=1) < 25
        points, log_proposal = points[is_kept], log_proposal[is_kept]
        return points, self.log_prior(points) - log_proposal - np.log(POINTS), self.log_likelihood(points)

    def log_evidence(self, rows=slice(None)):
        _, log_weights, terms = self.integral
        return logsumexp(log_weights + terms[:, rows].sum(axis=1))

    def score(self, units):
        return sum(self.log_evidence() - self.log_evidence(units != unit) for unit in np.unique(units))

    @np.errstate(all="ignore")
    def predictive_cdf(self, x, y):
        points, log_weights, terms = self.integral
        weights = np.exp(log_weights + terms.sum(axis=1) - self.log_evidence())
        return weights @ np.nan_to_num(self.law_at(points, x).cdf(np.asarray(y)))


_SIGMA, _SHAPE, _ZI = (_log_sigma,), (_log_shape,), (_logit_of_beta(1),)
_OF_TRIALS = "y | trials(n)"

CASES = {
    "normal": Case(lambda eta, v: stats.norm(eta, np.exp(v)), _at_median, None, _SIGMA, (0,)),
    "student_t": Case(
        lambda eta, v, w: stats.t(1 + np.exp(w), eta, np.exp(v)), _at_median, None, (*_SIGMA, _log_nu_less_one), (0, 2)
    ),
    "lognormal": Case(lambda eta, v: stats.lognorm(np.exp(v), 0, np.exp(eta)), _at_median, None, _SIGMA, (-1,), np.log),
    "weibull": Case(
        lambda eta, v: stats.weibull_min(np.exp(-v), 0, np.exp(eta)), _at_median, None, _SIGMA, (-0.5,), np.log
    ),
    "gamma": Case(
        lambda eta, v: stats.gamma(np.exp(v), 0, np.exp(eta - v)),
        lambda y: stats.t(3, np.log(y.mean()), 2.5),
        1,
        _SHAPE,
        (1,),
    ),
    "beta": Case(lambda eta, v: stats.beta(*_shapes(eta, v)), _logistic, LOGISTIC_UNIT, _SHAPE, (2,)),
    "bernoulli": Case(lambda eta: stats.bernoulli(expit(eta)), _logistic, LOGISTIC_UNIT),
    "binomial": Case(lambda eta: stats.binom(TRIALS, expit(eta)), _logistic, LOGISTIC_UNIT, left=_OF_TRIALS),
    "beta_binomial": Case(
        lambda eta, v: stats.betabinom(TRIALS, *_shapes(eta, v)),
        _logistic,
        LOGISTIC_UNIT,
        _SHAPE,
        (1,),
        left=_OF_TRIALS,
    ),
    "ordinal": Case(ThreeCategories, None, LOGISTIC_UNIT, (_logit_of_beta(2), _logit_of_beta(1)), (0, 0)),
    "poisson": Case(lambda eta: stats.poisson(np.exp(eta)), _at_rate, 1),
    "negative_binomial": Case(_counts, _at_rate, 1, _SHAPE, (0.5,)),
    "zero_inflated_poisson": Case(lambda eta, z: Mixed(stats.poisson(np.exp(eta)), expit(z)), _at_rate, 1, _ZI, (-1,)),
    "zero_inflated_negative_binomial": Case(
        lambda eta, v, z: Mixed(_counts(eta, v), expit(z)), _at_rate, 1, (*_SHAPE, *_ZI), (1, -1)
    ),
}
