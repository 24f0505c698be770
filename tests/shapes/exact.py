"""Exact marginal likelihoods for `narrow.stan` and `vague.stan`, whose mass lies where no draw would go unaided."""

import numpy as np
from scipy import special, stats


def narrow(y, lognormal_prior=1, least=0.0):
    """The data and their log evidence, as a sum over every way to share up to 14 values between the components."""
    step = 0.1
    above = np.arange(-40, 8, step)
    sigmas = least + np.exp(above)
    law = stats.lognorm(2) if lognormal_prior else stats.halfnorm(scale=2)
    log_prior = law.logpdf(sigmas) - law.logsf(least) + above + np.log(step)
    inside = (np.arange(2 ** len(y))[:, None] >> np.arange(len(y))) & 1
    n = inside.sum(axis=1, keepdims=True)
    # Deviations from a member are exactly 0 for tied values.
    offsets = inside * (y - y[inside.argmax(axis=1), None])
    total = offsets.sum(axis=1, keepdims=True)
    squares = np.sum(offsets**2, axis=1, keepdims=True) - total**2 / np.maximum(n, 1)
    variance, mean = sigmas**2 + 100 * n, inside @ y[:, None] / np.maximum(n, 1)
    values = -n / 2 * np.log(2 * np.pi) - (n - 1) * np.log(sigmas) - np.log(variance) / 2
    values -= squares / (2 * sigmas**2) + n * mean**2 / (2 * variance)
    of_subset = special.logsumexp(values + log_prior, axis=1)
    exact = special.logsumexp(of_subset + of_subset[::-1] + special.betaln(n + 1, len(y) - n + 1)[:, 0])
    return {"N": len(y), "y": y, "lognormal_prior": lognormal_prior, "least": least}, exact


def vague(events=(), trials=(), successes=(), background=0.0, shape=0.001):
    """The data and their log evidence. Each count has a parameter of its own, so that is also the exact LOO score."""
    years, exact = 40.0, stats.betabinom.logpmf(successes, trials, shape, shape).sum()
    for count in events:
        own = np.arange(count + 1)
        of_own = stats.nbinom.logpmf(own, shape, 0.001 / (0.001 + years))
        exact += special.logsumexp(of_own + stats.poisson.logpmf(count - own, background * years))
    counts = {"events": events, "trials": trials, "successes": successes}
    data = {name: np.array(values, int) for name, values in counts.items()} | {"background": background, "shape": shape}
    return data | {"J": len(events), "K": len(trials), "years": np.full(len(events), years)}, exact
