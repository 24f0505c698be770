"""Draw the other coordinates given the hubs, from Laplace's approximation at their conditional mode.

With its scales, periods and knots held fixed, a posterior is usually close to normal, however narrow its funnels
are. This is the construction of INLA (Rue, Martino and Chopin 2009), but used as a proposal, so that the weights
remove its error. It follows the density alone, so a centred program and a non-centred one get the same proposal.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence.target import Target

SETTLED = 0.01
"""The squared distance from the conditional mode, in standard deviations, at which Newton's method stops."""
MOST_STEPS = 30
BLOCK = 2**20
"""The most numbers in the factors of one block of hub values."""
LEAP = 2.0, 150.0
"""A leap goes between so many standard deviations, evenly in the log."""
SKEW_CENTRE, SKEW_EFFECT = 2.218, 0.57
"""For a standard normal z: the mean of sqrt(4 + z^2), and the multiple of z^2 that it adds to the log slope."""
Batch = TypeVar("Batch")


@dataclass(frozen=True)
class Completed:
    """These are whole points, one for each value of the hubs."""

    points: Array
    values: Array
    """The log density at each point."""
    log_marginal: Array
    """The log of an estimate of the density's integral over the other coordinates."""
    settled: Array
    """Whether the conditional mode was found."""


class Factors(Protocol):
    """The Cholesky factors L of n precision matrices of the other coordinates."""

    @property
    def log_determinant(self) -> Array: ...

    def whiten(self, gradients: Array) -> Array:
        """Multiply gradients (n, k, columns) by the inverse of L."""

    def spread(self, normals: Array) -> Array:
        """Multiply (n, k, columns) by the inverse of L', which gives standard normals the inverse precision."""


class GivenHubs(ABC):
    """A density whose coordinates other than `hubs` are integrated out. `start` is any point with a density."""

    gradients: int
    """How many gradients a Hessian takes."""
    numbers: int
    """How many numbers its factor holds."""
    factoring: float
    """How many multiplications that factor takes."""
    independent: int
    """How many of the coordinates are effects that meet few others."""

    def __init__(self, target: Target, hubs: Array, rest: Array, start: Array) -> None:
        self.target, self.hubs, self.rest, self.dimension = target, hubs, rest, len(start)
        self.known = start[None]
        self.tail = 0.4 / max(1, len(rest)) ** 0.25
        """As in `Proposal`, the draws' tails outlast the posterior's."""
        self.pairs = 2 if len(rest) else 0
        """How many antithetic pairs of draws each value of the hubs gets."""
        self.leaps: Array | None = None
        """For tails that are heavy, each whitened coordinate's chance of a draw from far out."""
        self.centre, self.scale = start[hubs], np.ones(len(hubs))
        self.bends = np.zeros((len(rest), 3, self._features(start[None, hubs]).shape[1]))
        """Each whitened coordinate's shift, log scale and skew, as multiples of features of the hubs."""

    @abstractmethod
    def modes(self, starts: Array, most_steps: int = MOST_STEPS) -> tuple[Completed, Factors]:
        """Climb from each of these points (n, k) with its hubs fixed, and factor minus the Hessian at each top."""

    def modes_to_draw_at(self, hubs: Array) -> tuple[Completed, Factors]:
        """Do as `modes`, where any distribution near Laplace's will serve."""
        return self.modes(self.guess(hubs))

    def keep(self, solved: Sequence[tuple[Completed, Factors]]) -> Completed:
        """Make later guesses from these modes, and return them."""
        modes = joined([modes for modes, _ in solved])
        if (usable := np.isfinite(modes.log_marginal)).any():
            self.known = modes.points[usable]
        return modes

    def laplace(self, starts: Array) -> Completed:
        """Return the conditional modes above these points (n, k), and Laplace's approximation at each."""
        return joined([self.modes(block)[0] for block in self._blocks(starts)])

    def axes(self, start: Array) -> tuple[Completed, Array]:
        """Return the conditional mode above one point, and the proposal's axes there, as rows of whole points."""
        mode, roots = self.modes(start[None])
        axes = np.zeros((len(self.rest), self.dimension))
        axes[:, self.rest] = roots.spread(np.eye(len(self.rest))[None])[0].T
        return mode, axes

    def guess(self, hubs: Array) -> Array:
        """Return points with these hubs, whose other coordinates are those of the nearest remembered mode."""
        return self.whole(hubs, self.known[nearest_rows(hubs, self.known[:, self.hubs])][:, self.rest])

    def remember(self, starts: Array) -> Completed:
        """Return the conditional modes above these points, and make later guesses from them."""
        return self.keep([self.modes(block, 3 * MOST_STEPS) for block in self._blocks(starts)])

    def complete(self, hubs: Array, rng: np.random.Generator) -> Completed:
        """Draw the other coordinates several times, and keep one draw by its weight. The mean weight is unbiased."""
        if not self.pairs:
            points = self.whole(hubs, hubs[:, :0])
            return Completed(points, values := self.target.log_density(points), values, np.ones(len(hubs), bool))
        parts = []
        for block in self._blocks(hubs):
            modes, roots = self.modes_to_draw_at(block)
            z, log_q = self._whitened_draws(len(block), rng)
            points, slopes, _ = self._placed(modes, roots, z)
            log_q -= np.log(slopes).sum(axis=1)
            values = self.target.log_density(points.reshape(-1, self.dimension)).reshape(log_q.shape)
            log_weights = values - log_q - roots.log_determinant[:, None]
            log_weights[~np.isfinite(modes.log_marginal)] = -np.inf
            kept = np.argmax(log_weights + rng.gumbel(size=log_weights.shape), axis=1)
            mean = special.logsumexp(log_weights, axis=1) - np.log(2 * self.pairs)
            rows = np.arange(len(block))
            parts.append(Completed(points[rows, kept], values[rows, kept], mean, modes.settled))
        return joined(parts)

    def learn(self, hubs: Array, rng: np.random.Generator) -> None:
        """Remember the modes at these typical hub values, and fit each coordinate's departure from normality there.

        That fit is to gradients and needs no weights, which hundreds of slightly skewed effects would make useless.
        """
        self.centre, self.scale = hubs.mean(axis=0), hubs.std(axis=0) + 1e-12
        blocks = self._blocks(hubs, 8)
        self.keep(solved := [self.modes(self.guess(block), 3 * MOST_STEPS) for block in blocks])
        self.bends[:] = 0
        for _ in range(3):
            size = self.bends[0].size
            squares, products = (
                np.zeros((len(self.rest), size, size)) + 4 * np.eye(size),
                np.zeros((len(self.rest), size)),
            )
            for block, (modes, roots) in zip(blocks, solved, strict=True):
                z = rng.standard_normal((len(block), len(self.rest), 2))
                z = np.concatenate([z, -z], axis=2)
                points, slopes, curves = self._placed(modes, roots, z)
                values, gradients = self.target.value_and_gradient(points.reshape(-1, self.dimension))
                misses = roots.whiten(gradients.reshape(points.shape)[..., self.rest].mT) * slopes + curves / slopes + z
                usable = np.isfinite(values).reshape(len(block), 1, -1) & modes.settled[:, None, None]
                misses = np.where(usable, np.clip(np.nan_to_num(misses), -4, 4), 0)
                effects = np.stack([np.ones(z.shape), 2 * z, SKEW_EFFECT * (z * z - 1)], axis=3)
                design = np.einsum("nkrb,nf->knrbf", effects, self._features(block)).reshape(len(self.rest), -1, size)
                squares += design.mT @ design
                products += np.einsum("kns,kn->ks", design, misses.swapaxes(0, 1).reshape(len(self.rest), -1))
            change = np.linalg.solve(squares, products[..., None]).reshape(self.bends.shape)
            self.bends += change
            if np.sum(change**2) < 0.01:
                break

    def _whitened_draws(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return antithetic draws (count, rest, 2 pairs), and their log density (count, 2 pairs)."""
        tail, shape = self.tail, (count, len(self.rest), self.pairs)
        z = np.sinh(tail * (normals := rng.standard_normal(shape))) / tail
        if self.leaps is not None:
            leap = np.sign(z) * LEAP[0] * (LEAP[1] / LEAP[0]) ** rng.random(shape)
            z = np.where(rng.random(shape) < self.leaps[:, None], leap, z)
            normals = np.arcsinh(tail * z) / tail
        log_q = -(normals**2 + np.log(2 * np.pi * (1 + (tail * z) ** 2))) / 2
        if self.leaps is not None:
            of_leap = ((np.abs(z) >= LEAP[0]) & (np.abs(z) <= LEAP[1])) / (2 * np.abs(z) * np.ptp(np.log(LEAP)))
            log_q = np.log((1 - self.leaps[:, None]) * np.exp(log_q) + self.leaps[:, None] * of_leap)
        return np.concatenate([z, -z], axis=2), np.tile(log_q.sum(axis=1), 2)

    def _features(self, hubs: Array) -> Array:
        leading = np.tanh((hubs - self.centre) / self.scale / 2)[:, :4]
        return np.column_stack([np.ones(len(hubs)), leading])

    def _placed(self, modes: Completed, roots: Factors, z: Array) -> tuple[Array, Array, Array]:
        """Map whitened draws (n, rest, r) to points (n, r, k). Also return the bend's first two derivatives."""
        shift, log_scale, skew = np.einsum("kbf,nf->bnk", self.bends, self._features(modes.points[:, self.hubs]))[
            ..., None
        ]
        scale, skew, root = np.exp(np.clip(log_scale, -1, 1)), np.clip(skew, -0.6, 0.6), np.sqrt(4 + z * z)
        points = np.repeat(modes.points[:, None], z.shape[2], axis=1)
        points[..., self.rest] += roots.spread(shift + scale * (z + skew * (root - SKEW_CENTRE))).mT
        return points, scale * (1 + skew * z / root), scale * skew * 4 / root**3

    def _blocks(self, hubs: Array, smaller: int = 1) -> list[Array]:
        numbers = len(hubs) * (self.numbers + 2 * self.pairs * len(self.rest)) * smaller
        return np.array_split(hubs, min(len(hubs), 1 + numbers // BLOCK))

    def whole(self, hubs: Array, rest: Array) -> Array:
        points = np.empty((len(hubs), self.dimension))
        points[:, self.hubs], points[:, self.rest] = hubs, rest
        return points


def nearest_rows(points: Array, others: Array) -> Array:
    """Return the row of `others` that is nearest to each point, in units of their spread."""
    if len(others) == 1:
        return np.zeros(len(points), int)
    points, others = ((rows - others.mean(axis=0)) / (others.std(axis=0) + 1e-300) for rows in (points, others))
    return np.argmax(points @ others.T - np.sum(others**2, axis=1) / 2, axis=1)


def joined(parts: Sequence[Batch]) -> Batch:
    return type(parts[0])(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
