"""Posteriors on which chains go astray. Each function simulates data for its program, and integrates by quadrature."""

import itertools
from pathlib import Path

import numpy as np
from scipy import special, stats

SIGMAS = np.exp(np.arange(-4, 3, 0.04))


def midpoints(low, high, count):
    """Nodes, and the log of their spacing."""
    return low + (np.arange(count) + 0.5) * (high - low) / count, np.log((high - low) / count)


def linear(y, designs):
    """The log evidence of y = X b + sigma e for each X (..., N, K), with b standard normal and sigma exponential."""
    values, vectors = np.linalg.eigh(designs.mT @ designs)
    squares = (vectors.mT @ (y @ designs)[..., None]) ** 2
    values = np.maximum(values, 0)[..., None]
    misfit = (y @ y - np.sum(squares / (values + SIGMAS**2), axis=-2)) / SIGMAS**2
    log_volume = len(y) * np.log(2 * np.pi * SIGMAS**2) + np.log1p(values / SIGMAS**2).sum(axis=-2)
    return special.logsumexp(-(misfit + log_volume) / 2 - SIGMAS + np.log(0.04 * SIGMAS), axis=-1)


def wave(rng):
    n, span = rng.integers(15, 60), rng.uniform(30, 300)
    t = np.sort(rng.uniform(0, span, n)) if rng.random() < 0.7 else np.sort(rng.choice(60, n, replace=False)) * 1.0
    y = rng.uniform(0.2, 2) * np.sin(2 * np.pi * rng.uniform(0.02, 1) * t + rng.uniform(0, 7)) + rng.normal(size=n)
    frequencies, _ = midpoints(0.02, 1, 40_000)
    angles = (2 * np.pi * block[:, None] * t for block in np.split(frequencies, 20))
    values = [linear(y, 2 * np.stack([np.ones(a.shape), np.cos(a), np.sin(a)], axis=2)) for a in angles]
    return {"N": n, "t": t, "y": y}, special.logsumexp(values) - np.log(len(frequencies))


def phase(rng):
    return wave(rng)


def step(rng):
    t = np.sort(rng.uniform(0, 100, n := rng.integers(15, 120)))
    y = rng.poisson(np.where(t < rng.uniform(10, 90), *rng.gamma(2, 2, 2)))
    before, counts = np.r_[0, np.cumsum(y)], np.arange(n + 1)

    def side(total, count):
        return special.gammaln(2 + total) - (2 + total) * np.log(0.5 + count) + 2 * np.log(0.5)

    values = side(before, counts) + side(y.sum() - before, n - counts) - special.gammaln(y + 1).sum()
    return {"N": n, "t": t, "y": y}, special.logsumexp(values, b=np.diff(np.r_[0, t, 100]) / 100)


def hinge(rng):
    t = rng.uniform(-3, 3, n := rng.integers(15, 80))
    y = (
        rng.normal() * t
        + rng.normal() * np.maximum(t - rng.uniform(-2, 2), 0)
        + rng.uniform(0.2, 1) * rng.normal(size=n)
    )
    knots, spacing = midpoints(-12, 12, 12_000)
    designs = 2 * np.stack(np.broadcast_arrays(1, t, np.maximum(t - knots[:, None], 0)), axis=2)
    return {"N": n, "t": t, "y": y}, special.logsumexp(linear(y, designs) + stats.norm.logpdf(knots, 0, 2)) + spacing


def mixture(rng):
    n, gap = rng.integers(15, 60), rng.uniform(0, 7)
    y = rng.normal(size=n) + gap * (rng.random(n) < rng.uniform(0.1, 0.9)) - gap / 2
    means, spacing = midpoints(-22, 22, 440)
    densities = stats.norm.pdf(y, means[:, None]) + 1e-300
    # The likelihood is a polynomial in the weight, for which these nodes are exact.
    weights, masses = special.roots_sh_jacobi(n // 2 + 1, 4, 2)
    values = [np.log(w * densities[:, None] + (1 - w) * densities).sum(axis=2) for w in weights]
    values = special.logsumexp(values, axis=0, b=masses[:, None, None] / masses.sum())
    prior = stats.norm.logpdf(means, -1, 4)[:, None] + stats.norm.logpdf(means, 1, 4)
    return {"N": n, "y": y}, special.logsumexp(values + prior) + 2 * spacing


def spikes(rng, sizes=(2, 7)):
    n, k, spike = rng.integers(20, 80), rng.integers(*sizes), 10 ** rng.uniform(-3, -1)
    x = rng.normal(size=(n, k)) + rng.uniform(0, 1) * rng.normal(size=(n, 1))
    y = x @ (rng.normal(0, 0.6, k) * (rng.random(k) < 0.6)) + rng.normal(size=n)
    in_slab = np.array(list(itertools.product([0, 1], repeat=k)))
    prior = special.betaln(1 + in_slab.sum(axis=1), 1 + k - in_slab.sum(axis=1))
    exact = special.logsumexp(linear(y, x * np.where(in_slab, 2, spike)[:, None]) + prior)
    return {"N": n, "K": k, "X": x, "y": y, "spike": spike}, exact


def groups(rng):
    count = rng.integers(3, 30)
    group = np.repeat(np.arange(count), rng.integers(1, 8, count))
    y = rng.choice([0, 0.3, 1]) * rng.normal(size=count)[group] + rng.normal(size=len(group))
    log_taus, spacing = midpoints(-16, 6, 440)
    taus, members = np.exp(log_taus), np.eye(count)[group]
    designs = np.array([np.column_stack([np.full(len(y), 2), tau * members]) for tau in taus])
    exact = special.logsumexp(linear(y, designs) + stats.halfcauchy.logpdf(taus) + log_taus) + spacing
    return {"N": len(y), "J": count, "group": group + 1, "y": y}, exact


def rates(rng):
    trials = rng.integers(2, 30, count := rng.integers(4, 40))
    y = rng.binomial(trials, special.expit(rng.normal() + rng.choice([0, 0.4, 1]) * rng.normal(size=count)))
    (mus, mu_spacing), (log_taus, spacing), (z, z_spacing) = (
        midpoints(*grid) for grid in [(-7, 7, 280), (-14, 3, 136), (-8, 8, 400)]
    )
    values, masses = [], stats.norm.pdf(z) * np.exp(z_spacing)
    for tau in np.exp(log_taus):
        logits = (mus[:, None] + tau * z)[..., None]
        likelihoods = masses @ np.exp(y * logits - trials * np.logaddexp(0, logits))
        values.append(np.log(likelihoods + 1e-300).sum(axis=1) + stats.norm.logpdf(mus, 0, 1.5) - tau + np.log(tau))
    exact = special.logsumexp(values) + np.log(special.comb(trials, y)).sum() + mu_spacing + spacing
    return {"J": count, "trials": trials, "y": y}, exact


def cauchy(rng):
    count, k, nu, width = rng.integers(3, 7), rng.integers(1, 3), rng.choice([1.0, 3.0]), rng.choice([0.2, 0.35, 1])
    group = np.repeat(np.arange(count), rng.integers(3, 8))
    x = np.column_stack([np.ones(len(group)), rng.normal(size=count)[group]])[:, :k]
    y = x @ rng.normal(0, 2.5, k) + rng.normal(0, rng.choice([0.2, 1]), count)[group] + rng.normal(size=len(group))
    # Each t prior is a normal one with an inverse gamma variance.
    (log_taus, spacing), (log_variances, its_spacing) = midpoints(-10, 6, 40), midpoints(-8, 12, 28)
    variances = np.exp(list(itertools.product(log_variances, repeat=k)))
    prior = np.sum(stats.invgamma.logpdf(variances, nu / 2, scale=nu * width**2 / 2) + np.log(variances), axis=1)
    columns, values = np.column_stack([x, np.eye(count)[group]]), []
    for tau in np.exp(log_taus):
        scales = np.column_stack([np.sqrt(variances), np.full((len(variances), count), tau)])
        values.append(linear(y, columns * scales[:, None]) + prior + stats.halfcauchy.logpdf(tau) + np.log(tau))
    data = {"N": len(y), "K": k, "J": count, "X": x, "group": group + 1, "y": y, "nu": nu, "width": width}
    return data, special.logsumexp(values) + spacing + k * its_spacing


def robust(rng):
    s, (nu_y, nu_theta) = rng.uniform(0.5, 2, count := rng.integers(4, 16)), rng.choice([(3, 100), (100, 3), (4, 4)])
    y = rng.choice([0.3, 1, 3]) * rng.standard_t(nu_theta, count) + s * rng.standard_t(nu_y, count)
    y[0] += rng.choice([0, 6])
    (mus, mu_spacing), (log_taus, spacing), (x, x_spacing) = (
        midpoints(*grid) for grid in [(-16, 16, 128), (-9, 3, 48), (-8, 8, 1000)]
    )
    values, masses = [], stats.t.pdf(np.sinh(x), nu_theta) * np.cosh(x) * np.exp(x_spacing)
    for tau in np.exp(log_taus):
        residuals = (y - (mus[:, None] + tau * np.sinh(x))[..., None]) / s
        likelihoods = masses @ (1 + residuals**2 / nu_y) ** -((nu_y + 1) / 2) * stats.t.pdf(0, nu_y) / s
        prior = stats.norm.logpdf(mus, 0, 5) + stats.halfnorm.logpdf(tau, 0, 3) + np.log(tau)
        values.append(np.log(likelihoods).sum(axis=1) + prior)
    data = {"J": count, "y": y, "s": s, "nu_y": nu_y, "nu_theta": nu_theta}
    return data, special.logsumexp(values) + mu_spacing + spacing


def scales():
    """Nodes for a scale with the prior exponential(1), which thin out towards 0, and their log masses."""
    x, spacing = midpoints(-4.6, 3, 32)
    taus = np.exp(x - np.exp(-x - 2))
    return taus, np.log(taus * (1 + np.exp(-x - 2))) - taus + spacing


def crossed(rng):
    counts = rng.integers(12, 18), rng.integers(3, 8)
    subject, item = np.divmod(np.flatnonzero(rng.random(np.prod(counts)) < 0.8), counts[1])
    effects = (rng.choice([0, 0.4, 1]) * rng.normal(size=count) for count in counts)
    y = rng.normal(0, 2) + next(effects)[subject] + next(effects)[item] + rng.normal(size=len(item))
    data = {"N": len(y), "J": counts[0], "K": counts[1], "subject": subject + 1, "item": item + 1, "y": y}
    return data, of_crossed(data)


def of_crossed(data, kept=slice(None)):
    (taus, masses), (log_variances, spacing) = scales(), midpoints(-2, 9, 16)
    prior = stats.invgamma.logpdf(np.exp(log_variances), 1.5, scale=6) + log_variances + spacing
    members = np.ones(data["N"]), np.eye(data["J"])[data["subject"] - 1], np.eye(data["K"])[data["item"] - 1]
    pairs = np.array(list(itertools.product(taus, repeat=2)))
    values = []
    for root in np.exp(log_variances / 2):
        sizes = np.repeat(np.c_[np.full(len(pairs), root), pairs], [1, data["J"], data["K"]], axis=1)
        values.append(linear(data["y"][kept], np.column_stack(members)[kept] * sizes[:, None]))
    return special.logsumexp(values + prior[:, None] + np.add.outer(masses, masses).ravel())


def slopes(rng):
    group = np.repeat(np.arange(count := rng.integers(8, 12)), rng.integers(3, 9, count))
    x = np.column_stack([np.ones(len(group)), rng.normal(size=len(group))])
    effects = rng.normal(size=(count, 2)) @ np.array([[1, rng.uniform(-1, 1)], [0, 0.5]]) * rng.choice([0, 0.4, 1], 2)
    y = np.vecdot(x, rng.normal(size=2) + effects[group]) + rng.normal(size=len(group))
    (taus, masses), (rhos, shares) = scales(), special.roots_jacobi(14, 1, 1)
    first, second = np.array(list(itertools.product(taus, repeat=2))).T[..., None, None]
    members, values = np.eye(count)[group], []
    for rho in rhos:
        parts = 2 * x + 0 * first, members * (first + rho * second * x[:, 1:]), members * second * x[:, 1:]
        values.append(linear(y, np.concatenate([*parts[:2], parts[2] * np.sqrt(1 - rho**2)], axis=2)))
    exact = special.logsumexp(values + np.log(shares / shares.sum())[:, None] + np.add.outer(masses, masses).ravel())
    return {"N": len(y), "J": count, "group": group + 1, "X": x, "y": y}, exact


KINDS = {
    kind.__name__: kind
    for kind in (wave, phase, step, hinge, mixture, spikes, groups, rates, cauchy, robust, crossed, slopes)
}


def simulated(kind, seed):
    """The program's path, fresh data, and their log marginal likelihood."""
    data, exact = KINDS[kind](np.random.default_rng([list(KINDS).index(kind), seed]))
    return Path(__file__).with_name(f"{kind}.stan"), data, float(exact)
