"""Draw the other coordinates given the hubs, from Laplace's approximation at their conditional mode.

With its scales, periods and knots held fixed, a posterior is usually close to normal, however narrow its funnels
are. This is the construction of INLA (Rue, Martino and Chopin 2009), but used as a proposal, so that the weights
remove its error. It follows the density alone, so a centred program and a non-centred one get the same proposal.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence.importance.banded import Roots, factored, layout_of
from stancompare.evidence.importance.neighbours import Lender, nearest_rows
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


Batch = TypeVar("Batch", Completed, Roots)


class GivenHubs:
    """A density whose coordinates other than `hubs` are integrated out. `start` is any point with a density."""

    def __init__(self, target: Target, hubs: Array, start: Array, rng: np.random.Generator) -> None:
        self.target, self.hubs, self.dimension = target, hubs, len(start)
        rest = np.setdiff1d(np.arange(len(start)), hubs)
        sizes = 1 + np.abs(start[rest])
        base = start.copy()
        base[rest] += 1e-3 * sizes * rng.normal(size=len(rest))
        meets = np.eye(len(rest), dtype=bool)
        for rows in np.array_split(np.arange(len(rest)), 1 + len(rest) // 256):
            probes = np.tile(base, (1 + len(rows), 1))
            probes[1 + np.arange(len(rows)), rest[rows]] += 1e-3 * sizes[rows]
            slopes = target.value_and_gradient(probes)[1][:, rest]
            meets[rows] |= slopes[1:] != slopes[0]
        self.layout = layout_of(meets | meets.T)
        self.rest = rest[self.layout.order]
        self.known, self.known_steps = start[None], 1e-4 * sizes[None, self.layout.order]
        self.lender: Lender | None = None
        offsets = np.geomspace(0.1, 5, 5)[:, None] * rng.choice([-1, 1], (5, len(rest)))
        self.escapes = np.stack([offsets, -offsets], axis=1).reshape(10, len(rest))
        """Moves to try from a start that has no density."""
        self.walled = False
        """Whether such a move has ever worked, which shows that the hubs set a limit on the other coordinates."""
        self.pairs = 2 if len(rest) else 0
        """How many antithetic pairs of draws each value of the hubs gets."""
        self.leaps: Array | None = None
        """For tails that are heavy, each whitened coordinate's chance of a draw from far out."""
        self.centre, self.scale = start[hubs], np.ones(len(hubs))
        self.bends = np.zeros((len(rest), 3, self._features(start[None, hubs]).shape[1]))
        """Each whitened coordinate's shift, log scale and skew, as multiples of features of the hubs."""

    def laplace(self, starts: Array) -> Completed:
        """Return the conditional modes above these points (n, k), and Laplace's approximation at each."""
        return _joined([self._modes(block)[0] for block in self._blocks(starts)])

    def axes(self, start: Array) -> tuple[Completed, Array]:
        """Return the conditional mode above one point, and the proposal's axes there, as rows of whole points."""
        mode, roots = self._modes(start[None])
        axes = np.zeros((len(self.rest), self.dimension))
        axes[:, self.rest] = roots.spread(np.eye(len(self.rest))[None])[0].T
        return mode, axes

    def guess(self, hubs: Array) -> Array:
        """Return points with these hubs, whose other coordinates are those of the nearest remembered mode."""
        return self._whole(hubs, self.known[nearest_rows(hubs, self.known[:, self.hubs])][:, self.rest])

    def remember(self, starts: Array) -> Completed:
        """Return the conditional modes above these points, and make later guesses from them."""
        return self._remember([self._modes(block, 3 * MOST_STEPS) for block in self._blocks(starts)])

    def _remember(self, solved: list[tuple[Completed, Roots]]) -> Completed:
        modes = _joined([modes for modes, _ in solved])
        if (usable := np.isfinite(modes.log_marginal)).any():
            self.known = modes.points[usable]
            self.known_steps = _steps(
                np.vstack([roots.diagonal for _, roots in solved])[usable], self.known[:, self.rest]
            )
        return modes

    def complete(self, hubs: Array, rng: np.random.Generator) -> Completed:
        """Draw the other coordinates several times, and keep one draw by its weight. The mean weight is unbiased."""
        if not self.pairs:
            points = self._whole(hubs, hubs[:, :0])
            return Completed(points, values := self.target.log_density(points), values, np.ones(len(hubs), bool))
        parts = []
        for block in self._blocks(hubs):
            modes, roots = self._modes(self.guess(block), lender=self.lender)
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
        return _joined(parts)

    def learn(self, hubs: Array, rng: np.random.Generator) -> None:
        """Remember the modes at these typical hub values, and fit each coordinate's departure from normality there.

        That fit is to gradients and needs no weights, which hundreds of slightly skewed effects would make useless.
        """
        self.centre, self.scale = hubs.mean(axis=0), hubs.std(axis=0) + 1e-12
        blocks = self._blocks(hubs, 8)
        self._remember(solved := [self._modes(self.guess(block), 3 * MOST_STEPS) for block in blocks])
        found, factors = (_joined(parts) for parts in zip(*solved, strict=True))
        self.bends[:], self.lender = 0, Lender.of(hubs, factors, found.settled & np.isfinite(found.log_marginal))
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
        # As in `Proposal`, tails that outlast the posterior's.
        tail, shape = 0.4 / len(self.rest) ** 0.25, (count, len(self.rest), self.pairs)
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

    def _placed(self, modes: Completed, roots: Roots, z: Array) -> tuple[Array, Array, Array]:
        """Map whitened draws (n, rest, r) to points (n, r, k). Also return the bend's first two derivatives."""
        shift, log_scale, skew = np.einsum("kbf,nf->bnk", self.bends, self._features(modes.points[:, self.hubs]))[
            ..., None
        ]
        scale, skew, root = np.exp(np.clip(log_scale, -1, 1)), np.clip(skew, -0.6, 0.6), np.sqrt(4 + z * z)
        points = np.repeat(modes.points[:, None], z.shape[2], axis=1)
        points[..., self.rest] += roots.spread(shift + scale * (z + skew * (root - SKEW_CENTRE))).mT
        return points, scale * (1 + skew * z / root), scale * skew * 4 / root**3

    def _blocks(self, hubs: Array, smaller: int = 1) -> list[Array]:
        numbers = len(hubs) * len(self.rest) * (self.layout.gradients + 2 * self.pairs) * smaller
        return np.array_split(hubs, min(len(hubs), 1 + numbers // BLOCK))

    def _whole(self, hubs: Array, rest: Array) -> Array:
        points = np.empty((len(hubs), self.dimension))
        points[:, self.hubs], points[:, self.rest] = hubs, rest
        return points

    def _modes(
        self, starts: Array, most_steps: int = MOST_STEPS, lender: Lender | None = None
    ) -> tuple[Completed, Roots]:
        """Run Newton's method from every start at once."""
        hubs, x = starts[:, self.hubs], starts[:, self.rest]
        steps = np.maximum(self.known_steps[nearest_rows(hubs, self.known[:, self.hubs])], 16 * np.spacing(np.abs(x)))
        values, slopes = self._at(hubs, x)
        for escape in self.escapes if len(self.rest) else ():
            if not len(lost := np.flatnonzero(np.isneginf(values))):
                break
            values[lost], slopes[lost] = self._at(hubs[lost], x[lost] + escape)
            x[freed := lost[np.isfinite(values[lost])]] += escape
            self.walled |= bool(len(freed))
        roots, far = lender.lend(hubs) if lender else (self._roots(hubs, x, slopes, steps), np.empty(0, int))
        if len(far):
            roots.put(far, self._roots(hubs[far], x[far], slopes[far], steps[far]))
        rows, latest, settled = np.arange(len(hubs)), roots, ~np.isfinite(values)
        for count in range(most_steps if len(self.rest) else 0):
            if count:
                latest = self._roots(hubs[rows], x[rows], slopes[rows], _steps(roots.diagonal[rows], x[rows]))
                roots.put(rows, latest)
            whitened = latest.whiten(slopes[rows, :, None])
            move, before, trying = latest.spread(whitened)[..., 0], values[rows], np.arange(len(rows))
            for length in 0.25 ** np.arange(12):
                at = rows[trying]
                new_values, new_slopes = self._at(hubs[at], x[at] + length * move[trying])
                gained = (new_values > values[at] - 1e-6) & np.isfinite(new_values)
                x[at[gained]] += length * move[trying[gained]]
                values[at[gained]], slopes[at[gained]] = new_values[gained], new_slopes[gained]
                if not len(trying := trying[~gained & ~settled[at]]):
                    break
            settled[rows] |= np.sum(latest.whiten(slopes[rows, :, None]) ** 2, axis=(1, 2)) < SETTLED
            if not len(rows := rows[~settled[rows] & (values[rows] > before + 1e-6)]):
                break
        log_marginal = values + len(self.rest) / 2 * np.log(2 * np.pi) - roots.log_determinant
        # Far enough down a funnel, neighbouring doubles are too far apart to hold a draw, or a pivot is only rounding.
        lost = (roots.diagonal * np.spacing(x) ** 2 > 1e-8) | (roots.pivots**2 < 1e-12 * roots.diagonal)
        too_narrow = lost.any(axis=1) & np.isfinite(values)
        log_marginal[too_narrow | ~np.isfinite(log_marginal)] = -np.inf
        settled = (settled | (not len(self.rest))) & ~too_narrow & ~(self.walled & np.isneginf(values))
        return Completed(self._whole(hubs, x), values, log_marginal, settled), roots

    def _at(self, hubs: Array, x: Array) -> tuple[Array, Array]:
        if not len(self.rest):
            return self.target.log_density(self._whole(hubs, x)), x.copy()
        values, gradients = self.target.value_and_gradient(self._whole(hubs, x))
        return values, gradients[:, self.rest]

    def _roots(self, hubs: Array, x: Array, slopes: Array, steps: Array) -> Roots:
        # A step that the doubles hold exactly keeps a narrow funnel's differences exact.
        return factored(self.layout, lambda move: slopes - self._at(hubs, x + move)[1], (x + steps) - x)


def _steps(diagonal: Array, x: Array) -> Array:
    return np.clip(0.01 / np.sqrt(diagonal + 1e-300), 16 * np.spacing(np.abs(x)), 1 + np.abs(x))


def _joined(parts: Sequence[Batch]) -> Batch:
    return type(parts[0])(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
