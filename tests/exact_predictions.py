"""Predictions that are known by quadrature. Each function gives one row's numbers, under their names in `table()`."""

from functools import cache

import numpy as np
from exact_hypotheses import SCHOOLS, SE, Y, given_tau
from formulas import table
from scipy import optimize, special, stats

LEVELS = {"2.5%": 0.025, "25%": 0.25, "median": 0.5, "75%": 0.75, "97.5%": 0.975}
ENDS = {"mean_2.5%": 0.025, "mean_97.5%": 0.975}
COUNTS = table(20, seed=3)


@cache
def of_new_school():
    """Given tau, a new school's effect is normal. Its standard error is 10."""
    mass, tau, mean, variance = given_tau(1)

    def quantile(level, noise):
        law = stats.norm(mean, np.sqrt(variance + tau**2 + noise))
        return optimize.brentq(lambda value: mass @ law.cdf(value) - level, -99, 99)

    moments = {"mean": mass @ mean, "parameters": mass @ (variance + tau**2 + mean**2) - (mass @ mean) ** 2}
    quantiles = {name: quantile(level, 100) for name, level in LEVELS.items()}
    return moments | quantiles | {name: quantile(level, 0) for name, level in ENDS.items()}


@cache
def of_average():
    """Average the Poisson regressions `k ~ 1` and `k ~ w` at w = 3, on a grid of the log rate there and the slope."""
    k, w = COUNTS.k.to_numpy(), COUNTS.w.to_numpy()
    z, new_z = (w - w.mean()) / w.std(), (3 - w.mean()) / w.std()
    log_rate, slope = np.linspace(-1.5, 3.5, 2001), np.linspace(-1.2, 1.2, 481)[:, None]
    intercept, rate = log_rate - slope * new_z, np.exp(log_rate)
    joint = stats.t(3, np.log((k.sum() + 0.5) / len(k)), 2.5).logpdf(intercept)
    joint += k.sum() * intercept + slope * (k @ z) - np.exp(intercept) * np.exp(slope * z).sum(axis=1, keepdims=True)
    with_slope = special.logsumexp(joint + stats.cauchy(0, np.sqrt(2) / 4).logpdf(slope) + np.log(0.005), axis=0)
    mass = special.softmax([joint[240], with_slope])
    shares, mean = mass.sum(axis=1), mass.sum(axis=0) @ rate
    between = shares @ (mass @ rate / shares - mean) ** 2
    below = np.cumsum(mass.sum(axis=0)) - mass.sum(axis=0) / 2
    moments = {"mean": mean, "parameters": mass.sum(axis=0) @ (rate - mean) ** 2 - between, "models": between}
    return moments | {name: np.interp(level, below, rate) for name, level in ENDS.items()}


CASES = {
    "new_school": ([SCHOOLS], {"J": 8, "y": Y, "se": SE}, {}, {"se": [10]}, of_new_school),
    "average": (["k ~ 1", "k ~ w"], COUNTS, {"family": "poisson"}, {"w": [3]}, of_average),
}
