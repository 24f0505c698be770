"""Integrate over the variances g of a normal regression's effects, of which each term has one.

A term's Cauchy prior is gamma_t ~ normal(0, g_t sigma^2 I) with g_t ~ inverse gamma(1/2, r^2 / 2). Given the g's, the
least-squares effects b are normal(0, sigma^2 W), where W = C + diag(g) and C = inverse(Z'Z). So

    p(y | g) = (det W / det C)^(-1/2) H(S),   S = SSR + b' inverse(W) b,

with the H of `error_scale.py` (Liang et al. 2008 for one g, and Rouder et al. 2012 for several). The integral over each
log g is a sum over a grid, by the trapezoidal rule. For one g, every node is visited. For several, nodes are drawn by
randomised quasi-Monte Carlo importance sampling, and the spread between independent copies gives the error.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.formulas.closed_form.error_scale import DEPTH, ErrorScale, trapezoid_error

COPIES, FIRST_POINTS, MOST_POINTS = 16, 32, 8192
"""So many copies of the points are drawn, each of a size that doubles from the second number up to the third."""
MOST_VALUES = 20_000_000
"""The matrices W of one round may hold so many numbers, which bounds the memory and the time."""
LEAST_SAMPLED, LARGEST_GAIN = 0.001, 6
"""The copies may agree by chance, so the error that is claimed is at least the first, and at least that of
independent points over the second."""
LEAST_EFFECTIVE = 200
"""With fewer effective points, a few weights decide the sum, and the copies' spread cannot be trusted."""
PROPOSAL_SHARES = np.array([0.8, 0.1, 0.1])
"""A term's g is proposed as if the other terms were of typical size, were unshrunk, or were absent. Where correlated
terms can stand in for each other, the last two reach the modes that the first would miss."""


@dataclass(frozen=True)
class Nodes:
    """Weighted values of the g's, and the integral that they give. Its error is infinite if a check failed."""

    log_value: float
    error: float
    g: Array
    """(node, term)."""
    squares: Array
    shares: Array


@dataclass(frozen=True)
class TermScales:
    effects: Array
    """The least-squares effects b, (K,)."""
    covariance: Array
    """C, (K, K), or its diagonal, (K,), if the columns are orthogonal."""
    term_of: Array
    """The term of each column, from 0."""
    widths: Array
    """The scale r of each term's prior."""
    residual_squares: float
    noise: ErrorScale

    def integral(self, factor: float, target: float, seed: int) -> Nodes:
        """Integrate with every prior `factor` times as wide, and sample until the error is below `target`."""
        ratios = (factor * self.widths[:, None]) ** 2 / 2 / self._grid
        log_prior = np.log(self._step) + np.log(ratios / np.pi) / 2 - ratios
        if len(self.widths) > 1:
            return self._sampled(log_prior, target, seed)
        g = self._grid[:, None] if len(self.widths) else np.empty((1, 0))
        logs, squares = self._log_likelihood(g)
        log_value, shares = _normalised(logs + log_prior.sum(axis=0) if g.size else logs)
        return Nodes(log_value, float(trapezoid_error(shares)) if g.size else 0.0, g, squares, shares)

    def draws(self, g: Array, sigma: Array, rng: np.random.Generator) -> Array:
        """Draw the effects, (draw, K), given the g's and sigma, by shrinking a perturbed b towards a prior draw."""
        covariance, variances = self.covariance, g[:, self.term_of]
        noise, from_prior = rng.standard_normal((2, *variances.shape)) * sigma[:, None]
        from_prior *= np.sqrt(variances)
        if covariance.ndim == 1:
            free = self.effects + noise * np.sqrt(covariance)
            return free - (free - from_prior) * covariance / (covariance + variances)
        free = self.effects + noise @ np.linalg.cholesky(covariance).T
        gaps, count = free - from_prior, len(self.effects)
        for rows in np.array_split(np.arange(len(g)), 1 + g.shape[0] * count**2 // MOST_VALUES):
            gaps[rows] = np.linalg.solve(_with_diagonal(covariance, variances[rows]), gaps[rows, :, None])[..., 0]
        return free - gaps @ covariance

    def _sampled(self, log_prior: Array, target: float, seed: int) -> Nodes:
        terms = len(self.widths)
        heights = self._one_at_a_time + log_prior
        heights = np.exp(heights - heights.max(axis=2, keepdims=True))
        proposal = np.einsum("m,mtn->tn", PROPOSAL_SHARES, heights / heights.sum(axis=2, keepdims=True))
        cumulative, offsets = np.cumsum(proposal), np.arange(terms)  # each term adds 1
        # Taking the terms by size gives the same number for any order in the formula.
        ranks = np.argsort(np.argsort(-self._by_term(self.effects**2)))
        rounds, spread, start, end = [], 0.0, 0, FIRST_POINTS
        while True:
            points = _uniform_points(terms, seed, end)[start:, :, ranks].reshape(-1, terms)
            at = np.searchsorted(cumulative, points + offsets)
            g = self._grid[at % len(self._grid)]
            logs, squares = self._log_likelihood(g)
            rounds.append((g, squares, logs + np.sum(log_prior.ravel()[at] - np.log(proposal.ravel()[at]), axis=1)))
            g, squares, logs = map(np.concatenate, zip(*rounds, strict=True))
            log_sum, shares = _normalised(logs)
            by_copy = shares.reshape(-1, COPIES).sum(axis=0)
            # Sampling stops when the copies agree, which may be by chance, so the round before counts too.
            before, spread = spread, float(by_copy.std(ddof=1)) * _widening() * COPIES**0.5
            error = max(spread, before / 2**0.5, shares.std() * len(logs) ** 0.5 / LARGEST_GAIN, LEAST_SAMPLED)
            error = error if 1 / (shares @ shares) >= LEAST_EFFECTIVE else np.inf
            if error <= target or end >= MOST_POINTS or len(logs) * len(self.effects) ** 2 > MOST_VALUES:
                return Nodes(log_sum - np.log(len(logs)), error, g, squares, shares)
            start, end = end, 2 * end

    def _log_likelihood(self, g: Array) -> tuple[Array, Array]:
        """Return log p(y | g) and S, for g of shape (node, term)."""
        variances, count = g[:, self.term_of], len(self.effects)
        if self.covariance.ndim == 1:
            roots = np.sqrt(self.covariance + variances)
            whitened = self.effects / roots
        else:
            # With b as a border, the last row of one Cholesky factor solves for b too.
            lower = np.linalg.cholesky(_with_diagonal(self._bordered, variances))
            roots, whitened = np.einsum("nkk->nk", lower)[:, :count], lower[:, count, :count]
        squares = self.residual_squares + np.einsum("nk,nk->n", whitened, whitened)
        return self._log_root_det - np.log(roots).sum(axis=1) + self.noise.log_integral(squares), squares

    def _by_term(self, values: Array) -> Array:
        return np.bincount(self.term_of, values)

    @cached_property
    def _matrix(self) -> Array:
        return self.covariance if self.covariance.ndim == 2 else np.diag(self.covariance)

    @cached_property
    def _bordered(self) -> Array:
        bordered = np.full((len(self.effects) + 1,) * 2, np.finfo(float).max)
        bordered[:-1, :-1], bordered[-1, :-1], bordered[:-1, -1] = self.covariance, self.effects, self.effects
        return bordered

    @cached_property
    def _log_root_det(self) -> float:
        return float(np.linalg.slogdet(self._matrix)[1] / 2)

    @cached_property
    def _sizes(self) -> Array:
        return np.bincount(self.term_of)

    @cached_property
    def _step(self) -> float:
        return 0.3 / np.sqrt(self._sizes.max(initial=0) + 1)

    @cached_property
    def _grid(self) -> Array:
        """Return the values of g, which all the terms share."""
        if not len(self.widths):
            return np.ones(1)
        largest = self.effects @ self.effects * self.noise.rows / self.residual_squares + np.trace(self._matrix)
        peak = max(2 * np.log(self.widths.max()) + 2, np.log1p(largest))
        lowest = 2 * np.log(self.widths.min()) - np.log(8 * (DEPTH + self._sizes.max()))
        return np.exp(np.arange(lowest, peak + 2 + 2 * DEPTH / (self._sizes.min() + 1), self._step))

    @cached_property
    def _one_at_a_time(self) -> Array:
        """Approximate each term's log likelihood of g, (3, term, node), in the three cases of `PROPOSAL_SHARES`.

        With the other g's fixed, a term has an estimate e of its effects with variance about v sigma^2 I.
        """
        effects, sizes, covariance, freedom = self.effects, self._sizes, self._matrix, self.noise.freedom

        def estimates(g: Array) -> tuple[Array, Array, Array]:
            """Return v, the squared length of e, and what S would be without e."""
            precision = np.linalg.inv(covariance + np.diag(g[self.term_of]))
            scores, total = precision @ effects, sizes / self._by_term(np.diag(precision))
            lengths = self._by_term(scores**2) * total**2
            rest = self.residual_squares + np.maximum(scores @ effects - lengths / total, 0)
            return np.maximum(total - g, 1 / self.noise.rows), lengths, rest

        squared, variance = self._by_term(effects**2), self._by_term(np.diag(covariance)) / sizes
        # Shrink the estimates as the prior would, lest noise in correlated terms pass for large effects.
        sigma2 = self.residual_squares / max(freedom - len(effects), 1)
        typical = (self.widths**2 + np.maximum(squared / sigma2 - variance * sizes, 0)) / sizes * (1 + 1 / sizes)
        given_typical, given_none = estimates(typical), estimates(np.zeros(len(sizes)))
        alone = self._by_term((np.linalg.solve(covariance, effects) / self.noise.rows) ** 2)
        v = np.array([given_typical[0], variance, given_none[0]])[..., None] + self._grid
        lengths = np.array([given_typical[1], squared, alone])[..., None]
        return -(sizes[:, None] * np.log(v) + freedom * np.log(given_typical[2][:, None] + lengths / v)) / 2


def _with_diagonal(matrix: Array, added: Array) -> Array:
    """Return copies of a matrix, each with one row of `added` added to the start of its diagonal."""
    copies, at = np.repeat(matrix[None], len(added), axis=0), np.arange(added.shape[1])
    copies[:, at, at] += added
    return copies


def _normalised(logs: Array) -> tuple[float, Array]:
    """Return the log of a sum and its terms' shares, from their logs."""
    heights = np.exp(logs - (top := logs.max()))
    return float(top + np.log(total := heights.sum())), heights / total


@lru_cache(maxsize=1)
def _widening() -> float:
    from stancompare.evidence.sobol import widening

    return widening(COPIES - 1)


@lru_cache(maxsize=64)
def _uniform_points(dimension: int, seed: int, count: int) -> Array:
    """Return the first points of every copy: (point, copy, dimension)."""
    from stancompare.evidence.sobol import SobolNormals  # whose import is slow

    normals = SobolNormals(dimension, COPIES, np.random.default_rng([seed, 3])).next(count)
    return scipy.special.ndtr(normals).transpose(1, 0, 2)
