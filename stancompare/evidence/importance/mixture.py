"""These are the distributions from which the hubs are drawn. Each can be refitted to weighted points.

All map standard normals (n, d + 1) to draws (n, d), so that quasi-random points can drive them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import linalg, special

from stancompare.arrays import Array
from stancompare.evidence.importance.scan import Scan
from stancompare.evidence.proposal import Proposal


class Part(Protocol):
    def draw(self, normals: Array) -> Array: ...

    def log_density(self, points: Array) -> Array: ...

    def refitted(self, points: Array, weights: Array) -> "Part": ...


def effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.max() > 1e-150 else 0.0


def resampled(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Pick rows in proportion to their weights, as evenly as can be. Repeats of a row are next to each other."""
    order = rng.permutation(len(weights))
    levels = np.cumsum(weights[order])
    return order[np.searchsorted(levels, (np.arange(count) + rng.random()) / count * levels[-1])]


@dataclass(frozen=True)
class Student:
    centre: Array
    root: Array
    """The lower Cholesky factor of the scale matrix."""
    freedom: float

    @staticmethod
    def around(centre: Array, axes: Array) -> "Student":
        """Return a t distribution a little wider than the normal whose covariance is axes' axes."""
        root = linalg.qr(axes, mode="r", check_finite=False)[0][: len(centre)].T
        return Student(centre, root * np.where(np.diag(root) < 0, -1, 1), 4 + 2 * len(centre))

    def widened(self) -> "Student":
        return Student(self.centre, self.root * (1 + 1 / len(self.centre) ** 0.5), 3)

    def draw(self, normals: Array) -> Array:
        chi_squared = special.chdtri(self.freedom, special.ndtr(normals[:, -1:]))
        return self.centre + normals[:, :-1] @ self.root.T * np.sqrt(self.freedom / chi_squared)

    def log_density(self, points: Array) -> Array:
        size, freedom = len(self.centre), self.freedom
        z = (points - self.centre) @ self._inverse.T
        log_volume = np.log(np.diag(self.root)).sum() + size / 2 * np.log(freedom * np.pi)
        constant = special.gammaln((freedom + size) / 2) - special.gammaln(freedom / 2) - log_volume
        return constant - (freedom + size) / 2 * np.log1p(np.vecdot(z, z) / freedom)

    def refitted(self, points: Array, weights: Array) -> "Student":
        size, count = len(self.centre), effective_size(weights)
        if count < 3:
            return self
        z, weights = (points - self.centre) @ self._inverse.T, weights / weights.sum()
        mean, trust = weights @ z, count / (count + 3 + size**2 / 4)
        scale = trust * ((z - mean).T * weights) @ (z - mean) + (1 - trust) * np.eye(size)
        centre = self.centre + self.root @ mean * count / (count + size / 4)
        return replace(self, centre=centre, root=self.root @ np.linalg.cholesky(scale))

    @cached_property
    def _inverse(self) -> Array:
        return linalg.solve_triangular(self.root, np.eye(len(self.root)), lower=True)


@dataclass(frozen=True)
class Histogram:
    edges: Array
    shares: Array

    @staticmethod
    def of(scan: Scan, spare: float) -> "Histogram":
        """Follow a scan, but give the share `spare` to where it is low, since the other hubs will move."""
        edges, values = scan.finer(1024)
        heights, widths = np.logaddexp(values[1:], values[:-1]), np.log(np.diff(edges))
        exact, flattened = special.softmax(heights + widths), special.softmax(heights / 3 + widths)
        return Histogram(edges, (1 - spare) * exact + spare * (0.9 * flattened + 0.1 / len(exact)))

    @cached_property
    def levels(self) -> Array:
        return np.r_[0, np.cumsum(self.shares)]

    def cells(self, x: Array) -> Array:
        return np.searchsorted(self.edges[1:-1], x)

    def log_density(self, x: Array) -> Array:
        inside = (x >= self.edges[0]) & (x <= self.edges[-1])
        return np.where(inside, np.log(self.shares / np.diff(self.edges))[self.cells(x)], -np.inf)

    def refitted(self, x: Array, weights: Array) -> "Histogram":
        """Rescale each stretch by the weight that fell on it, which keeps the finer detail."""
        grid = np.linspace(-4, 4, 33)
        stretches = np.searchsorted(grid, special.ndtri(np.clip(self.levels[:-1] + self.shares / 2, 0, 1)))
        count, expected = effective_size(weights), np.bincount(stretches, self.shares, 34)
        seen = np.bincount(stretches[self.cells(x)], weights / weights.sum(), 34)
        kernel = np.exp(-((np.arange(-6, 7) * count**0.2 / 4) ** 2) / 2)
        ratios = (np.convolve(seen, kernel, "same") + 2 / count) / (np.convolve(expected, kernel, "same") + 2 / count)
        shares = self.shares * ratios[stretches]
        return Histogram(self.edges, shares / shares.sum())


@dataclass(frozen=True)
class Copula:
    """Each hub follows its own histogram, and their normal scores are correlated."""

    margins: Sequence[Histogram]
    root: Array

    def draw(self, normals: Array) -> Array:
        levels = special.ndtr(self.root @ normals[:, :-1].T)
        return np.column_stack([np.interp(u, m.levels, m.edges) for u, m in zip(levels, self.margins, strict=True)])

    def log_density(self, points: Array) -> Array:
        scores = self._scores(points)
        z = linalg.solve_triangular(self.root, scores, lower=True, check_finite=False)
        margins = sum(margin.log_density(x) for margin, x in zip(self.margins, points.T, strict=True))
        return margins + np.sum(scores**2 - z**2, axis=0) / 2 - np.log(np.diag(self.root)).sum()

    def refitted(self, points: Array, weights: Array) -> "Copula":
        if (count := effective_size(weights)) < 30:
            return self
        margins = [margin.refitted(x, weights) for margin, x in zip(self.margins, points.T, strict=True)]
        scores = np.clip(replace(self, margins=margins)._scores(points), -4, 4)
        covariance = np.atleast_2d(np.cov(scores, aweights=weights)) + 1e-9 * np.eye(len(margins))
        correlation = covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2))
        # Among many hubs most correlations are noise.
        correlation *= correlation**2 / (correlation**2 + 4 / count)
        np.fill_diagonal(correlation, 1 + max(0, 0.02 - np.linalg.eigvalsh(correlation)[0]) + 4 / count)
        return Copula(margins, np.linalg.cholesky(correlation))

    def _scores(self, points: Array) -> Array:
        levels = [np.interp(x, margin.edges, margin.levels) for margin, x in zip(self.margins, points.T, strict=True)]
        return special.ndtri(np.clip(levels, 1e-16, 1 - 1e-16))


@dataclass(frozen=True)
class Flexible:
    """This is the proposal that bridge sampling uses. It is fitted afresh, and not refitted."""

    proposal: Proposal

    def draw(self, normals: Array) -> Array:
        return self.proposal.draw(normals[:, :-1])[0]

    def log_density(self, points: Array) -> Array:
        return np.nan_to_num(self.proposal.log_density(points), nan=-np.inf, neginf=-np.inf)

    def refitted(self, points: Array, weights: Array) -> "Flexible":
        return self


@dataclass(frozen=True)
class Mixture:
    parts: Sequence[Part]
    shares: Array

    def draw(self, normals: Array) -> Array:
        """The first of the normals (n, d + 2) picks the part."""
        picked = np.searchsorted(np.cumsum(self.shares)[:-1], special.ndtr(normals[:, 0]))
        points = np.empty((len(normals), normals.shape[1] - 2))
        for at in np.unique(picked):
            points[picked == at] = self.parts[at].draw(normals[picked == at, 1:])
        return points

    def log_density(self, points: Array) -> Array:
        total = np.full(len(points), -np.inf)
        for part, share in zip(self.parts, self.shares, strict=True):
            total = np.logaddexp(total, np.log(share) + part.log_density(points))
        return total

    def refitted(self, points: Array, weights: Array) -> "Mixture":
        """Take one step of the EM algorithm (Cappé et al. 2008). A part that few points met keeps some of its share."""
        total, parts, shares = self.log_density(points), [], []
        for part, share in zip(self.parts, self.shares, strict=True):
            its_weights = weights * np.nan_to_num(share * np.exp(part.log_density(points) - total))
            parts.append(part.refitted(points, its_weights))
            shares.append(its_weights.sum() / weights.sum() + 0.1 * share + 0.02 / len(self.parts))
        return Mixture(parts, np.array(shares) / sum(shares))

    def beside(self, other: "Mixture", share: float) -> "Mixture":
        """Return this mixture with the given share handed to another."""
        return Mixture([*self.parts, *other.parts], np.r_[(1 - share) * self.shares, share * other.shares])


def alone(part: Part) -> Mixture:
    return Mixture([part], np.ones(1))
