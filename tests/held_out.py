"""Small models whose marginal likelihood is known by quadrature for any rows, and so is every cross-validation score.

The form of each model is in its data, so that one build serves many cases.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

HIERARCHY = """data {
  int N; vector[N] y; vector[N] x; vector[N] se; int J; array[N] int effect;
  int has_noise; int centred; int slopes; int walk;
}
parameters { real a; real b; real<lower=0> sigma; real<lower=0> tau; vector[J] u; vector[slopes * J] v; }
model {
  real spread = centred ? tau : 1;
  vector[J] level = walk && !centred ? cumulative_sum(u) : u;
  vector[N] shift = level[effect];
  a ~ normal(0, 2); b ~ normal(0, 2); sigma ~ lognormal(-0.5, 0.5); tau ~ lognormal(-0.3, 0.5);
  if (walk && centred) { u[1] ~ normal(0, tau); u[2:J] ~ normal(u[1:(J - 1)], tau); } else u ~ normal(0, spread);
  if (slopes) { v ~ normal(0.5 * u, spread); shift += v[effect] .* x; }
  y ~ normal(a + b * x + (centred ? 1 : tau) * shift, sqrt(square(se) + has_noise * square(sigma)));
}"""
COUNTS = """data { int N; array[N] int y; int trials; real nu; }
parameters { real a; real<lower=0> tau; vector[N] z; }
model {
  a ~ normal(1, 1); tau ~ lognormal(-0.3, 0.4); z ~ student_t(nu, 0, 1);
  if (trials) y ~ binomial_logit(trials, a + tau * z); else y ~ poisson_log(a + tau * z);
}"""
SERIES = """data { int N; vector[N] y; int backwards; }
parameters { real a; real<lower=-1, upper=1> phi; real<lower=0> sigma; }
model {
  a ~ normal(0, 2); phi ~ uniform(-1, 1); sigma ~ lognormal(-0.5, 0.5);
  y[backwards ? N : 1] ~ normal(a, 1);
  for (t in 2:N) y[t - backwards] ~ normal(a + phi * y[t - 1 + backwards], sigma);
}"""
CEILING = """data { int N; vector[N] y; }
parameters { real<lower=0> theta; }
model { theta ~ lognormal(1, 1); y ~ uniform(0, theta); }"""
LOCATION = """data { int N; vector[N] y; real scale; }
parameters { real mu; }
model { mu ~ normal(0, 10); y ~ student_t(3, mu, scale); }"""
STEP = """data { int N; vector[N] t; vector[N] y; real latent; }
parameters { real<lower=0, upper=30> change; real early; real late; vector[latent > 0 ? N : 0] truth; }
model {
  vector[N] level;
  for (n in 1:N) level[n] = t[n] < change ? early : late;
  early ~ normal(0, 10); late ~ normal(0, 10);
  if (latent > 0) { truth ~ normal(level, latent); y ~ normal(truth, 1); } else y ~ normal(level, 1);
}"""
STEEP = """data { int N; vector[N] t; vector[N] y; }
parameters { real<lower=0, upper=30> change; real early; real late; }
model {
  early ~ normal(0, 10); late ~ normal(0, 10);
  y ~ normal(early + (late - early) * inv_logit((t - change) / 0.01), 1);
}"""


@dataclass(frozen=True)
class Case:
    program: str
    data: dict
    log_evidence: Callable
    """It takes a mask of the rows."""

    def terms(self, units):
        """The exact term of each distinct label in `units`, in the order of the data."""
        whole = self.log_evidence(np.ones(len(units), bool))
        return np.array([whole - self.log_evidence(units != unit) for unit in dict.fromkeys(units)])

    def future(self, history):
        rows = np.arange(self.data["N"])
        return np.diff([self.log_evidence(rows < end) for end in range(history, len(rows) + 1)])


def lognormal_grid(centre, spread, size):
    """Values and their log prior probabilities."""
    scores = np.linspace(-5.5, 5.5, size)
    return np.exp(centre + spread * scores), special.log_softmax(-(scores**2) / 2)


def hierarchy(rng, effect, *, se=0.0, centred=0, slopes=0, walk=0):
    """A normal regression with an effect for each value of `effect`. With a known `se` it has no other noise."""
    effect = np.asarray(effect)
    n, x = len(effect), rng.normal(size=len(effect)).round(2)
    errors = se * rng.uniform(0.6, 1.4, n)
    shared = np.minimum.outer(effect, effect) if walk else effect[:, None] == effect
    kernel = shared * (np.outer(1 + slopes * x / 2, 1 + slopes * x / 2) + slopes * np.outer(x, x))
    y = rng.multivariate_normal(0.5 + 0.5 * x, 0.8**2 * kernel + np.diag(errors**2 + (0 if se else 0.6**2))).round(2)
    taus, log_tau = lognormal_grid(-0.3, 0.5, 61)
    sigmas, log_sigma = (np.zeros(1), np.zeros(1)) if se else lognormal_grid(-0.5, 0.5, 71)

    def log_evidence(rows):
        covariances = (4 + 4 * np.outer(x, x) + np.diag(errors**2) + taus[:, None, None] ** 2 * kernel)[:, rows][
            ..., rows
        ]
        variances, axes = np.linalg.eigh(covariances)
        variances = variances + sigmas[:, None, None] ** 2
        densities = -np.sum((y[rows] @ axes) ** 2 / variances + np.log(2 * np.pi * variances), axis=-1) / 2
        return special.logsumexp(densities + log_tau + log_sigma[:, None])

    switches = {"has_noise": int(not se), "centred": centred, "slopes": slopes, "walk": walk}
    data = {"N": n, "y": y, "x": x, "se": errors, "J": int(effect.max()), "effect": effect, **switches}
    return Case(HIERARCHY, data, log_evidence)


def step(rng, *, latent=0.0, steep=False):
    """A level that jumps by twelve standard deviations, between two of 20 uneven times."""
    t = (np.arange(20) * 1.5 + rng.uniform(0.3, 1.2, 20)).round(2)
    y = (12.0 * (t > 14) + np.hypot(1, latent) * rng.normal(size=20)).round(2)
    changes = (np.arange(6000) + 0.5) / 200
    late = special.expit((t - changes[:, None]) / 0.01) if steep else (t >= changes[:, None]) * 1.0
    noise = np.hypot(1, latent)

    def log_evidence(rows):
        x, z = 10 / noise * np.stack([1 - late[:, rows], late[:, rows]], axis=2), y[rows] / noise
        precision, fitted = x.mT @ x + np.eye(2), z @ x
        misfit = z @ z - np.vecdot(fitted, np.linalg.solve(precision, fitted[..., None])[..., 0])
        values = -(misfit + np.linalg.slogdet(precision)[1] + len(z) * np.log(2 * np.pi * noise**2)) / 2
        return special.logsumexp(values) - np.log(len(changes))

    return Case(STEEP if steep else STEP, {"N": 20, "t": t, "y": y, "latent": latent}, log_evidence)


def log_grid(distribution, low, high, step):
    """Values whose logs are evenly spaced, and their log prior probabilities."""
    values = np.exp(np.arange(low, high, step))
    return values, distribution.logpdf(values) + np.log(values * step)


def formula(rng, effect):
    """A formula with group intercepts. Its default prior is a scale mixture of normals, made from all the rows."""
    data = hierarchy(rng, effect).data
    y, x, effect = data["y"], data["x"], data["effect"]
    scale = 1.4826 * stats.median_abs_deviation(y)
    standard, z = (y - np.median(y)) / scale, stats.zscore(x)
    ratios, log_ratio = log_grid(stats.halfcauchy, -10, 5, 0.3)
    slopes, log_slope = log_grid(stats.invgamma(0.5, scale=0.5 / 8), -6, 12, 0.7)
    sigmas, log_sigma = log_grid(stats.lognorm(2), -3, 2, 0.06)
    levels, log_level = log_grid(stats.invgamma(1.5, scale=1.5 * 2.5**2), -1, 9, 0.7)
    log_prior = (log_ratio[:, None] + log_slope)[..., None, None] + log_sigma[:, None] + log_level
    shapes = np.eye(len(y)) + np.multiply.outer(ratios**2, effect[:, None] == effect)[:, None]
    shapes = shapes + np.multiply.outer(slopes, np.outer(z, z))

    def log_evidence(rows):
        shape, both = shapes[..., rows, :][..., rows], np.column_stack([standard[rows], np.ones(rows.sum())])
        sums = (both.T @ np.linalg.solve(shape, both))[..., None, None] / sigmas[:, None] ** 2
        widening = 1 + levels * sums[:, :, 1, 1]
        deviance = sums[:, :, 0, 0] - levels * sums[:, :, 0, 1] ** 2 / widening + np.log(widening)
        deviance += np.linalg.slogdet(shape)[1][..., None, None]
        deviance += rows.sum() * np.log(2 * np.pi * (scale * sigmas[:, None]) ** 2)
        return special.logsumexp(log_prior - deviance / 2)

    return Case("y ~ x + (1 | effect)", {"N": len(y), "y": y, "x": x, "effect": effect}, log_evidence)


def on_grid(program, data, log_prior, log_likelihood):
    """A case whose rows are independent given the points of a grid. `log_likelihood` is (point, row)."""
    return Case(program, data, lambda rows: special.logsumexp(log_prior + log_likelihood[:, rows].sum(axis=1)))


def counts(rng, n, *, trials=0, nu=30.0):
    """Poisson or binomial counts, each with an effect of its own from a t distribution."""
    eta = 1 + 0.8 * np.clip(rng.standard_t(nu, n), -4, 4)
    y = rng.binomial(trials, special.expit(eta)) if trials else rng.poisson(np.exp(eta))
    (taus, log_tau), means, etas = lognormal_grid(-0.3, 0.4, 41), np.linspace(-2, 4, 81), np.arange(-40, 40, 0.04)
    at = etas[:, None]
    given_eta = stats.binom.pmf(y, trials, special.expit(at)) if trials else stats.poisson.pmf(y, np.exp(at))
    by_row = np.vstack([0.04 * stats.t.pdf(etas, nu, means[:, None], tau) @ given_eta for tau in taus])
    log_prior = (log_tau[:, None] + stats.norm.logpdf(means, 1, 1) + np.log(means[1] - means[0])).ravel()
    return on_grid(COUNTS, {"N": n, "y": y, "trials": trials, "nu": nu}, log_prior, np.log(by_row))


def series(rng, n):
    """An autoregression of order 1."""
    y = rng.normal(0, 0.6, n).round(2)
    for t in range(1, n):
        y[t] += round(0.6 * y[t - 1], 2)
    (sigmas, log_sigma), (phis, weights) = lognormal_grid(-0.5, 0.5, 91), np.polynomial.legendre.leggauss(60)
    intercepts = np.linspace(-4, 4, 161)
    a, phi, sigma = (part.reshape(-1, 1) for part in np.meshgrid(intercepts, phis, sigmas, indexing="ij"))
    log_prior = (stats.norm.logpdf(intercepts, 0, 2) + np.log(0.05))[:, None, None] + np.log(weights / 2)[:, None]
    squares = np.vstack([y[1:] ** 2, y[1:], y[1:] * y[:-1], y[:-1], y[:-1] ** 2, np.ones(n - 1)])
    factors = np.hstack([a**0, -2 * a, -2 * phi, 2 * a * phi, phi**2, a**2]) / sigma**2
    factors[:, -1:] += np.log(2 * np.pi * sigma**2)
    log_joint = (log_prior + log_sigma).ravel() + stats.norm.logpdf(y[0], a[:, 0], 1)

    def log_evidence(rows):
        return special.logsumexp(log_joint - factors @ squares[:, rows[1:]].sum(axis=1) / 2)

    return Case(SERIES, {"N": n, "y": y, "backwards": 0}, log_evidence)


def ceiling(y):
    """Uniform values, the largest of which bounds the parameter."""

    def log_evidence(rows):
        n = rows.sum()
        return n**2 / 2 - n + stats.norm.logsf(np.log(y[rows].max()), 1 - n)

    return Case(CEILING, {"N": len(y), "y": y}, log_evidence)


def location(y, scale):
    """A t location, whose posterior has a mode at each cluster of readings."""
    means = np.arange(-60, 60, scale / 10)
    log_prior = stats.norm.logpdf(means, 0, 10) + np.log(scale / 10)
    return on_grid(
        LOCATION, {"N": len(y), "y": y, "scale": scale}, log_prior, stats.t.logpdf(y, 3, means[:, None], scale)
    )
