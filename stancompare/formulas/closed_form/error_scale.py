"""Integrate sigma and the intercept out of a normal regression whose effects have been integrated out.

What is left depends on the effects' prior only through a sum of squares S. With f degrees of freedom,

    H(S) = integral of (2 pi sigma^2)^(-f / 2) exp(-S / (2 sigma^2)) h(sigma) p(sigma) d sigma.

If the intercept is absent or is one of the effects, f = n and h = 1. Otherwise f = n - 1, and h is n^(-1/2) times the
mean over the intercept's prior of normal(mean(y) | a, sigma / sqrt(n)). Its Student-t prior is normal(0, v) with
v ~ inverse gamma(3/2, 3 2.5^2 / 2). The integrals over log sigma and log v are smooth and fall away fast, so the
trapezoidal rule gives them to many digits. One table of H serves all the formulas of an outcome.
"""

from functools import lru_cache

import numpy as np
import scipy

from stancompare.arrays import Array

DEPTH = 40.0
"""Each grid goes on until the log integrand has fallen by about this much."""
TABLE_STEP = 0.2
"""Log H is so nearly straight in log S that a spline with this step is right to six decimals."""
_V_STEP, _V_RATE = 0.5, 1.5 * 2.5**2


class ErrorScale:
    """A table of H for `lowest` <= log S <= `highest`. `mean` is None unless the intercept is integrated here."""

    def __init__(self, rows: int, mean: float | None, is_jzs: bool, lowest: int, highest: int) -> None:
        self.rows, self.mean, self.freedom = rows, mean, rows - (mean is not None)
        self.log_squares = np.arange(lowest - TABLE_STEP, highest + 2 * TABLE_STEP, TABLE_STEP)
        spread = 1 / np.sqrt(2 * self.freedom)
        margin, self.step = np.sqrt(2 * DEPTH) * spread, 0.25 * spread
        # These are the values of log sigma less log sqrt(S / f).
        self.offsets = np.arange(-margin, margin + DEPTH / self.freedom, self.step)
        log_sigma = (self.log_squares[:, None] - np.log(self.freedom)) / 2 + self.offsets
        logs = np.log(self.step) - self.freedom * (np.log(2 * np.pi) + 2 * log_sigma + np.exp(-2 * self.offsets)) / 2
        if not is_jzs:
            logs -= log_sigma**2 / 8 + np.log(8 * np.pi) / 2
        self.v, terms = np.array([np.inf]), np.full((*logs.shape, 1), 1 if mean is None else rows**-0.5)
        if mean is not None and not is_jzs:
            self.v = np.exp(np.arange(-2, max(np.log(_V_RATE + mean**2), 2 * log_sigma.max()) + DEPTH / 2, _V_STEP))
            prior = _V_STEP * (_V_RATE / self.v) ** 1.5 * np.exp(-_V_RATE / self.v) / (np.sqrt(np.pi) / 2)
            variance = np.exp(2 * log_sigma)[..., None] / rows + self.v
            terms = terms * prior * np.exp(-(mean**2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)
        tops = logs.max(axis=1)
        terms = terms * np.exp(logs - tops[:, None])[..., None]
        totals = terms.sum(axis=(1, 2))
        shares = terms / totals[:, None, None]
        self.error = float(trapezoid_error(shares.sum(axis=2)).max())
        self._spline = scipy.interpolate.CubicSpline(self.log_squares, tops + np.log(totals))
        self._cumulative = np.cumsum(shares)  # each value of S adds 1

    def log_integral(self, squares: Array) -> Array:
        return self._spline(np.log(squares))

    def draws(self, squares: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw sigma and the intercept for each S. The intercept is 0 unless it is integrated here."""
        count, nearest = len(squares), np.round((np.log(squares) - self.log_squares[0]) / TABLE_STEP)
        at, at_v = np.divmod(np.searchsorted(self._cumulative, nearest + rng.random(count)), len(self.v))
        offsets = self.offsets[at % len(self.offsets)] + self.step * rng.uniform(-0.5, 0.5, count)
        sigma = np.sqrt(squares / self.freedom) * np.exp(offsets)
        if self.mean is None:
            return sigma, np.zeros(count)
        kept = 1 / (1 + sigma**2 / self.rows / self.v[at_v])
        return sigma, kept * self.mean + rng.standard_normal(count) * sigma * np.sqrt(kept / self.rows)


error_scale = lru_cache(maxsize=8)(ErrorScale)


def trapezoid_error(shares: Array) -> Array:
    """Return the relative change of a sum when every second node is left out, plus the share at its two ends."""
    return np.abs(2 * shares[..., ::2].sum(axis=-1) - 1) + shares[..., 0] + shares[..., -1]
