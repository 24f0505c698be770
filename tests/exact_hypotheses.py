"""Models whose hypotheses have known probabilities or densities, under the prior and under the posterior."""

import numpy as np
from formulas import table
from scipy import integrate, special, stats

COUNTS = """data { array[3] int n; array[3] int k; array[3] int votes; }
parameters { vector<lower=0, upper=1>[3] p; simplex[3] share; }
transformed parameters { real odds = p[1] / (1 - p[1]); }
model { p ~ beta(2, 0.8); share ~ dirichlet([1, 2, 3]); k ~ binomial(n, p); votes ~ multinomial(share); }"""
N, K, VOTES = np.array([60, 40, 12]), np.array([6, 30, 12]), np.array([50, 20, 5])
SCHOOLS = """data { int J; vector[J] y; vector[J] se; }
parameters { real mu; real<lower=0> tau; vector[J] z; }
transformed parameters { vector[J] theta = mu + tau * z; }
model { mu ~ normal(0, 5); tau ~ cauchy(0, 5); z ~ std_normal(); y ~ normal(theta, se); }"""
CENTRED = """data { int J; vector[J] y; vector[J] se; }
parameters { real mu; real<lower=0> tau; vector[J] theta; }
model { mu ~ normal(0, 5); tau ~ cauchy(0, 5); theta ~ normal(mu, tau); y ~ normal(theta, se); }"""
Y, SE = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def integral(function, low, high):
    return integrate.quad(function, low, high, points=np.linspace(low, high, 30)[1:-1], epsabs=0, limit=200)[0]


def of_counts(weight):
    """Return each hypothesis's probability or density, when the data have this weight."""
    p = [stats.beta(2 + weight * k, 0.8 + weight * (n - k)) for n, k in zip(N, K, strict=True)]
    votes = np.arange(1, 4) + weight * VOTES
    parts = [stats.gamma(count) for count in votes]
    return {
        "p[1] > 0.8": p[0].sf(0.8),
        "p[3] > 0.99": p[2].sf(0.99),
        "p[1] = p[2]": integral(lambda x: p[0].pdf(x) * p[1].pdf(x), 0, 1),
        "p[2] < p[1] < p[3]": integral(lambda x: p[1].cdf(x) * p[0].pdf(x) * p[2].sf(x), 0, 1),
        "odds = 1": p[0].pdf(0.5) / 4,
        "share[1] = 0.1": stats.beta(votes[0], votes[1:].sum()).pdf(0.1),
        "share[1] < share[2] < share[3]": integral(lambda x: parts[0].cdf(x) * parts[1].pdf(x) * parts[2].sf(x), 0, 99),
    }


def given_tau(weight, mu_factor=1, tau_factor=1):
    """Return the mass at each tau on a grid, those taus, and the mean and variance of mu, which is then normal."""
    log_tau = np.linspace(-12, 14, 5201) * tau_factor
    tau = np.exp(log_tau)
    precisions = weight / (SE**2 + tau[:, None] ** 2)
    variance = 1 / ((5 * mu_factor) ** -2 + precisions.sum(axis=1))
    mean = variance * (precisions @ Y)
    unstretched = 5 * (tau / 5) ** (1 / tau_factor)  # about its median, on the log scale
    log_mass = np.log(unstretched) + stats.cauchy(0, 5).logpdf(unstretched)
    if weight:
        log_mass += (np.log(precisions).sum(axis=1) + np.log(variance) - precisions @ Y**2 + mean**2 / variance) / 2
    return special.softmax(log_mass), tau, mean, variance


def of_schools(weight, **factors):
    mass, tau, mean, variance = given_tau(weight, **factors)
    kept = SE[0] ** 2 / (SE[0] ** 2 + weight * tau**2)
    mu = stats.norm(mean, np.sqrt(variance))
    first = stats.norm(Y[0] + kept * (mean - Y[0]), np.sqrt(tau**2 * kept + kept**2 * variance))
    return {
        "mu = 0": mass @ mu.pdf(0),
        "mu < -15": mass @ mu.cdf(-15),
        "tau = 1": mass[2400] / 0.005,
        "tau > 1": mass[2401:].sum() + mass[2400] / 2,
        "theta[1] > 10": mass @ first.sf(10),
        "theta[1] = 0": mass @ first.pdf(0),
        "theta[1] > 100": mass @ first.sf(100),
    }


def of_slope(weight, factor=1, sigma_factor=1):
    data = table(30)
    centre, spread = data.y.median(), stats.median_abs_deviation(data.y, scale="normal")
    x, residuals = data.x - data.x.mean(), data.y - data.y.mean()
    width = factor * np.sqrt(2) / 4 / x.std(ddof=0)
    # The intercept, which is orthogonal to the slope, is summed out first.
    sigma, slope = spread * np.exp(np.linspace(-2, 2, 401))[:, None], np.linspace(-1, 1, 8001)
    level = data.y.mean() + sigma / np.sqrt(30) * np.linspace(-7, 7, 71)
    of_level = stats.t(3, centre, 2.5 * spread).pdf(level) @ stats.norm.pdf(np.linspace(-7, 7, 71))
    squares = residuals @ residuals - 2 * slope * (x @ residuals) + slope**2 * (x @ x)
    joint = -29 * np.log(sigma) - squares / (2 * sigma**2) - (np.log(sigma / spread) / sigma_factor) ** 2 / 8
    density = of_level @ (np.exp(joint) * stats.cauchy(0, width * sigma).pdf(slope))
    density /= np.trapezoid(density, slope)
    if not weight:
        return {"x = 0": np.exp(2 * sigma_factor**2) / (np.pi * width * spread), "x < 0": 0.5}
    return {"x = 0": density[4000], "x < 0": np.trapezoid(density[:4001], slope[:4001])}


CASES = {
    "counts": (COUNTS, {"n": N, "k": K, "votes": VOTES}, of_counts),
    "noncentred": (SCHOOLS, {"J": 8, "y": Y, "se": SE}, of_schools),
    "centred": (CENTRED, {"J": 8, "y": Y, "se": SE}, of_schools),
    "slope": ("y ~ x", table(30), of_slope),
}
