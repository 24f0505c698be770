"""The marginal likelihood and the posterior of a normal regression, from its sufficient statistics alone.

The Cauchy prior is gamma ~ normal(0, g sigma^2) with g ~ inverse gamma(1/2, r^2 / 2). Given g and sigma, the
coefficients integrate out (Liang, Paulo, Molina, Clyde and Berger 2008), and with S(g) = SSR + SSM / (1 + n g),

    p(y | g, sigma) = (2 pi sigma^2)^(-(n - 1) / 2) n^(-1/2) (1 + n g)^(-K / 2) exp(-S(g) / (2 sigma^2)) h(sigma)

where h(sigma) is the mean over the intercept's prior of normal(mean(y) | a, sigma / sqrt(n)). The Student-t prior of
the intercept is normal(0, v) with v ~ inverse gamma(3/2, 3 2.5^2 / 2). The integrals over log g, log sigma and log v
are smooth and fall away fast, so the trapezoidal rule gives them to many digits.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stancompare.arrays import Array
from stancompare.records import Design, LeastSquares

DEPTH = 40.0
"""Each grid goes on until the log integrand has fallen by about this much."""
MOST_NODES = 2_000_000
LEAST_ERROR = 1e-6
_V_STEP, _V_RATE = 0.5, 1.5 * 2.5**2


@dataclass(frozen=True)
class Quadrature:
    """This is one normal regression on a grid of log g and log sigma, in the outcome's standard units."""

    design: Design

    @property
    def statistics(self) -> LeastSquares:
        assert self.design.least_squares is not None
        return self.design.least_squares

    @property
    def applies(self) -> bool:
        """Tell whether the model has sufficient statistics, and the grid both fits in memory and holds the mass."""
        if self.design.least_squares is None or len(self._log_g) * len(self._log_sigma) > MOST_NODES:
            return False
        return self.evidence()[1] < 1e-4

    def evidence(self, factor: float = 1.0) -> tuple[float, float]:
        """Return the log marginal likelihood with the effects' prior `factor` times as wide, and its error.

        The error is the change when every second node is left out, plus the share of the mass on the grid's edge.
        """
        top, heights = self._heights
        weights = self._g_weights(factor)
        total = weights @ heights.sum(axis=1)
        has_g = len(weights) > 1
        coarse = (4 if has_g else 2) * weights[::2] @ heights[::2, ::2].sum(axis=1)
        edge = weights @ (heights[:, 0] + heights[:, -1]) + (weights[-1] * heights[-1].sum() if has_g else 0)
        error = max(float((abs(coarse - total) + edge) / total), LEAST_ERROR)
        return float(top + np.log(total) + self.statistics.log_jacobian), error

    def draws(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Draw the program's parameters, and `sigma`, from the posterior. Each array is (1, count, ...)."""
        rows, mean, effects = self.statistics.rows, self.statistics.mean, np.array(self.statistics.effects)
        mass = np.cumsum(self._g_weights(1.0)[:, None] * self._heights[1])
        at_g, at_sigma = np.divmod(np.searchsorted(mass, rng.random(count) * mass[-1]), len(self._log_sigma))
        step = self._log_sigma[1] - self._log_sigma[0]
        sigma = np.exp(self._log_sigma[at_sigma] + step * rng.uniform(-0.5, 0.5, count))
        kept = 1 / (1 + np.exp(-self._log_g[at_g]) / rows)
        noise = rng.standard_normal((count, len(effects))) * (sigma * np.sqrt(kept / rows))[:, None]
        kept_of_mean = np.ones(count)
        if not self._is_jzs:
            by_v = np.cumsum(self._mean_density, axis=1)[at_sigma]
            at_v = np.sum(by_v < rng.random((count, 1)) * by_v[:, -1:], axis=1)
            kept_of_mean = 1 / (1 + sigma**2 / rows / np.exp(self._log_v[at_v]))
        a = kept_of_mean * mean + rng.standard_normal(count) * sigma * np.sqrt(kept_of_mean / rows)
        variables = {"a_std": a, "gamma_std": kept[:, None] * effects + noise, "sigma_std": sigma}
        variables["sigma"] = self.design.constants["scale"] * sigma
        return {name: values[None] for name, values in variables.items() if values.size}

    @property
    def _is_jzs(self) -> bool:
        return bool(self.design.constants.get("jzs"))

    @cached_property
    def _explained(self) -> float:
        return self.statistics.rows * float(np.sum(np.square(self.statistics.effects)))

    @cached_property
    def _log_g(self) -> Array:
        if not (count := len(self.statistics.effects)):
            return np.zeros(1)
        log_r2 = 2 * np.log(self.design.constants["effect_scale"])
        peak = max(log_r2 + 2, np.log1p(self._explained / self.statistics.residual_squares))
        step = 0.3 / np.sqrt(count + 1)
        return np.arange(log_r2 - np.log(8 * (DEPTH + count)), peak + 2 + 2 * DEPTH / (count + 1), step)

    @cached_property
    def _log_sigma(self) -> Array:
        freedom, least = self.statistics.rows - 1, self.statistics.residual_squares
        low, high = np.log([least / freedom, (least + self._explained) / freedom]) / 2
        spread = 1 / np.sqrt(2 * freedom)
        margin = np.sqrt(2 * DEPTH) * spread
        return np.arange(low - margin, high + margin + DEPTH / freedom, 0.25 * spread)

    @cached_property
    def _log_v(self) -> Array:
        widest = max(np.log(_V_RATE + self.statistics.mean**2), 2 * self._log_sigma[-1])
        return np.arange(-2, widest + DEPTH / 2, _V_STEP)

    @cached_property
    def _mean_density(self) -> Array:
        """Return the terms of h, (sigma, v)."""
        v = np.exp(self._log_v)
        prior = _V_STEP * (_V_RATE / v) ** 1.5 * np.exp(-_V_RATE / v) / (np.sqrt(np.pi) / 2)
        variance = np.exp(2 * self._log_sigma)[:, None] / self.statistics.rows + v
        return prior * np.exp(-(self.statistics.mean**2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)

    def _g_weights(self, factor: float) -> Array:
        if len(self._log_g) == 1:
            return np.ones(1)
        ratio = (factor * self.design.constants["effect_scale"]) ** 2 / 2 * np.exp(-self._log_g)
        return (self._log_g[1] - self._log_g[0]) * np.sqrt(ratio / np.pi) * np.exp(-ratio)

    @cached_property
    def _heights(self) -> tuple[float, Array]:
        """Return the integrand but for the prior of g, (g, sigma), as its largest log and its ratios to that."""
        rows, count, log_sigma = self.statistics.rows, len(self.statistics.effects), self._log_sigma
        by_sigma = np.log((log_sigma[1] - log_sigma[0]) / np.sqrt(rows)) - (rows - 1) * log_sigma
        if not self._is_jzs:
            by_sigma += np.log(self._mean_density.sum(axis=1)) - log_sigma**2 / 8 - np.log(8 * np.pi) / 2
        inflation = 1 + rows * np.exp(self._log_g)[:, None]
        squares = self.statistics.residual_squares + self._explained / inflation
        logs = by_sigma - count / 2 * np.log(inflation) - squares / 2 * np.exp(-2 * log_sigma)
        top = float(logs.max())
        return top - (rows - 1) / 2 * np.log(2 * np.pi), np.exp(logs - top)
