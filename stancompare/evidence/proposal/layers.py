"""These are the invertible steps that a proposal is made of.

Each is fitted to draws x (n, k), and maps them towards independent standard normals z. Both directions also give
log |dx/dz|. A step may depend on `features` (n, f), which are functions of coordinates that it leaves alone.

Steps fitted with the gradients g of the log density minimise the Fisher divergence, the mean of |g + z|^2 on the
scale of z. It vanishes draw by draw where the step is exact, so such a fit has far less noise than moments have.
"""

import numpy as np
from scipy import special

from stancompare.arrays import Array

Mapped = tuple[Array, Array | float]
FAR_GROWTH = 0.8
"""From 3 to 4.5 standard deviations out, a marginal's log slope grows by this much for each."""


class Mix:
    """x = (z + features @ shift) @ matrix, whose covariance C solves C cov(g) C = cov(x).

    That is the geometric mean of cov(x) and the inverse of cov(g), and exact for a normal density.
    """

    def __init__(self, x: Array, g: Array, features: Array, *, along: Array | None = None) -> None:
        location = regress(features, x)
        x = x - features @ location
        scale = (x.var(axis=0) / g.var(axis=0)) ** 0.25
        root = _power(np.atleast_2d(np.cov((x / scale).T)), 0.5)
        # The symmetric root keeps each z close to its own x, which the steps for single coordinates need.
        self.matrix = _power(root @ _power(np.atleast_2d(np.cov((g * scale @ root).T)), -0.5) @ root, 0.5) * scale
        self.inverse = np.linalg.inv(self.matrix)
        z, slope = x @ self.inverse, g @ self.matrix.T
        if along is not None:
            # On the axes of the covariance's change with `along`, a scale for each axis can follow that change.
            weights = (along - along.mean())[:, None]
            axes = np.linalg.eigh(z.T @ (weights * z) - slope.T @ (weights * slope))[1]
            self.matrix, self.inverse, z, slope = axes.T @ self.matrix, self.inverse @ axes, z @ axes, slope @ axes
        self.shift = location @ self.inverse + regress(features, z + slope)
        self.log_determinant = float(np.linalg.slogdet(self.matrix)[1])

    def inward(self, x: Array, features: Array) -> Mapped:
        return x @ self.inverse - features @ self.shift, self.log_determinant

    def outward(self, z: Array, features: Array) -> Mapped:
        return (z + features @ self.shift) @ self.matrix, self.log_determinant

    def gradient(self, g: Array, features: Array) -> Array:
        return g @ self.matrix.T


class Stretch:
    """x = features @ shift + z exp(features @ log_scale), for each coordinate: the shape of a funnel.

    Without gradients the fit is by maximum likelihood.
    """

    def __init__(self, x: Array, g: Array | None, features: Array) -> None:
        self.shift = regress(features, x)
        self.log_scale = np.zeros_like(self.shift)
        self.log_scale[0] = np.log((x - features @ self.shift).std(axis=0)) if g is None else 0
        projection = _projection(features)
        for _ in range(5):
            scale = np.exp(self._log_scales(features))
            residual = x - features @ self.shift
            # Newton steps, damped so that one far draw cannot throw the scale.
            if g is None:
                self.log_scale += projection @ np.minimum((residual / scale) ** 2 - 1, 15) / 2
            else:
                spread, slope = (residual / scale) ** 2, (g * scale) ** 2
                damping = 1 / (8 + spread + slope)
                self.log_scale += projection @ ((spread - slope) * damping) / (2 - 16 * damping.mean(axis=0))
                residual += g * np.exp(2 * self._log_scales(features))
            weights = 1 / scale.mean(axis=1, keepdims=True)
            weights /= weights.mean()
            self.shift += regress(features * weights, residual * weights)

    def inward(self, x: Array, features: Array) -> Mapped:
        log_scales = self._log_scales(features)
        return (x - features @ self.shift) * np.exp(-log_scales), log_scales.sum(axis=1)

    def outward(self, z: Array, features: Array) -> Mapped:
        log_scales = self._log_scales(features)
        return z * np.exp(log_scales) + features @ self.shift, log_scales.sum(axis=1)

    def gradient(self, g: Array, features: Array) -> Array:
        return g * np.exp(self._log_scales(features))

    def _log_scales(self, features: Array) -> Array:
        return np.clip(features @ self.log_scale, -30, 30)


class Skew:
    """x = z + skew (sqrt(4 + z^2) - centre), for each coordinate. The fit is to first order in the skew."""

    def __init__(self, x: Array, g: Array) -> None:
        root = np.sqrt(4 + x * x)
        self.centre = root.mean(axis=0)
        effect = root - self.centre + (x * x - 4 / (root * root)) / root
        self.skew = np.clip((effect * (g + x)).sum(axis=0) / (effect * effect).sum(axis=0), -0.6, 0.6)

    def inward(self, x: Array, features: Array) -> Mapped:
        y, rest = x + self.skew * self.centre, 1 - self.skew**2
        z = (y - self.skew * np.sqrt(y * y + 4 * rest)) / rest
        return z, np.log1p(self.skew * z / np.sqrt(4 + z * z)).sum(axis=1)

    def outward(self, z: Array, features: Array) -> Mapped:
        root = np.sqrt(4 + z * z)
        return z + self.skew * (root - self.centre), np.log1p(self.skew * z / root).sum(axis=1)


class Marginal:
    """This is one coordinate's quantile function. Its log slope is a quartic in z, tabulated to be invertible."""

    GRID = np.linspace(-9, 9, 721)

    def __init__(self, x: Array) -> None:
        z = np.linspace(-2.7, 2.7, 19)
        quantiles = np.quantile(x, special.ndtr(z))
        slopes = np.maximum(np.diff(quantiles) / np.diff(z), 1e-3 * (quantiles[12] - quantiles[6]) + 1e-12)
        quartic = np.polyfit(_midpoints(z), np.log(slopes), 4, w=np.sqrt(np.diff(special.ndtr(z))))
        self.log_slopes = np.polyval(quartic, np.clip(_midpoints(self.GRID), -2.5, 2.5))
        # A steep edge to the draws may be chance or a sampler's limit, so the proposal looks beyond it.
        outside = np.abs(_midpoints(self.GRID)) > z[-1]
        self.log_slopes[outside] = np.maximum(self.log_slopes[outside], quartic[-1])
        # Under a flat prior between bounds, the tails turn exponential only further out than any draws can show.
        self.log_slopes += FAR_GROWTH * np.clip(np.abs(_midpoints(self.GRID)) - 3, 0, 1.5)
        self.knots = np.r_[0, np.cumsum(np.exp(self.log_slopes) * np.diff(self.GRID))]
        self.knots += np.mean((quantiles - np.interp(z, self.GRID, self.knots))[5:-5])

    def inward(self, x: Array) -> Mapped:
        piece = np.searchsorted(self.knots[1:-1], x)
        return self.GRID[piece] + (x - self.knots[piece]) * np.exp(-self.log_slopes[piece]), self.log_slopes[piece]

    def outward(self, z: Array) -> Mapped:
        piece = np.clip((z - self.GRID[0]) / (self.GRID[1] - self.GRID[0]), 0, len(self.log_slopes) - 1).astype(int)
        return self.knots[piece] + (z - self.GRID[piece]) * np.exp(self.log_slopes[piece]), self.log_slopes[piece]


def regress(features: Array, response: Array) -> Array:
    return _projection(features) @ response


def _projection(features: Array) -> Array:
    """Return the matrix of least squares, with just enough ridge for features that repeat each other."""
    return np.linalg.inv(features.T @ features + 1e-6 * len(features) * np.eye(features.shape[1])) @ features.T


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, values[-1] * 1e-14) ** exponent) @ vectors.T


def _midpoints(grid: Array) -> Array:
    return (grid[1:] + grid[:-1]) / 2
