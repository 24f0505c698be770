"""Closed forms for a normal mean with a known sigma."""

import numpy as np
from scipy import stats


def data(y, sigma=5.0, prior_mean=20.0, prior_sd=5.0):
    return {"N": len(y), "y": y, "sigma": sigma, "prior_mean": prior_mean, "prior_sd": prior_sd}


def evidence(y, sigma=5.0, prior_mean=20.0, prior_sd=5.0):
    return stats.multivariate_normal(np.full(len(y), prior_mean), sigma**2 * np.eye(len(y)) + prior_sd**2).logpdf(y)


def posterior(y, sigma=5.0, prior_mean=20.0, prior_sd=5.0):
    """The mean and the variance of mu."""
    variance = 1 / (len(y) / sigma**2 + 1 / prior_sd**2)
    return variance * (np.sum(y) / sigma**2 + prior_mean / prior_sd**2), variance


def loo(y, **prior):
    return np.array([evidence(y, **prior) - evidence(np.delete(y, i), **prior) for i in range(len(y))])
