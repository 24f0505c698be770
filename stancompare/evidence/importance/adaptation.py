"""Improve a proposal by rounds of weighted draws. The estimate uses none of them, so the fitting cannot bias it."""

import contextlib
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from stancompare.arrays import Array
from stancompare.evidence.hints import FEW_HUBS, Hints
from stancompare.evidence.importance.conditional import GivenHubs
from stancompare.evidence.importance.mixture import Flexible, Mixture, Student, alone, effective_size, resampled
from stancompare.evidence.importance.moves import moved
from stancompare.evidence.importance.shape import Shape
from stancompare.evidence.layers import Mix
from stancompare.evidence.proposal import Fold, Proposal, choose_proposal
from stancompare.evidence.proposal import Shape as Layers
from stancompare.evidence.sobol import SobolNormals
from stancompare.evidence.target import in_rounding_noise

MOST_ROUNDS = 10
GOOD = 0.75
"""The effective share of the draws at which a proposal is left as it is."""
FAIR = 0.5
"""Among many coordinates this share will do, since a better fit would cost more than twice the draws."""
WIDE = 0.06
"""The share of the draws that look beyond the fitted proposal."""
FEW_COORDINATES = 20
HOLE, PATCH = 12, 0.015
"""Where a weight is this many times the mean, a part is added with this share."""


@dataclass(frozen=True)
class Pool:
    """These are weighted draws, in independent copies of one quasi-random sequence."""

    points: Array
    """(copy, draw, k)"""
    values: Array
    """(copy, draw): the log density."""
    log_weights: Array
    """(copy, draw)"""
    settled: Array
    """(copy, draw): whether the weight can be believed."""

    @property
    def weights(self) -> Array:
        """Return the weights of all copies' draws in one row, with the largest at 1."""
        return np.nan_to_num(np.exp(self.log_weights - self.log_weights.max())).ravel()

    @property
    def effective(self) -> float:
        return effective_size(self.weights)

    def joined(self, other: "Pool") -> "Pool":
        return Pool(
            *(np.concatenate(pair, axis=1) for pair in zip(vars(self).values(), vars(other).values(), strict=True))
        )


def draw_pool(given: GivenHubs, proposal: Mixture, normals: Array, rng: np.random.Generator) -> Pool:
    """Map standard normals (copy, draw, hubs + 2) to weighted draws."""
    hubs = proposal.draw(np.concatenate(normals))
    whole = given.complete(hubs, rng)
    log_weights = np.nan_to_num(whole.log_marginal - proposal.log_density(hubs), nan=-np.inf, neginf=-np.inf)
    settled = whole.settled
    while np.isfinite(log_weights).any():
        top = np.argpartition(-log_weights, 4)[:4]
        if not (noisy := top[in_rounding_noise(whole.points[top], given.target) & settled[top]]).size:
            break
        log_weights[noisy], settled[noisy] = -np.inf, False
    shape = normals.shape[:2]
    return Pool(
        whole.points.reshape(*shape, -1), *(part.reshape(shape) for part in (whole.values, log_weights, settled))
    )


def adapt(shape: Shape, hints: Hints, size: int, rng: np.random.Generator) -> tuple[Mixture, bool]:
    """Return the best proposal, from rounds of `size` draws, and whether a plain t distribution was good enough."""
    given, cover, wide = shape.given, shape.cover, shape.wide
    stream, hubs = SobolNormals(len(given.hubs) + 2, 1, rng), len(given.hubs)
    some_hubs = min(256, size // 2)
    if len(given.rest):
        given.learn(cover.draw(stream.next(size)[0])[:some_hubs], rng)
    best = proposal = cover.beside(wide, WIDE)
    shares: list[float] = []
    pools: list[Pool] = []
    enough, recentred = GOOD if shape.scanned or hubs <= FEW_COORDINATES else FAIR, False
    for rounds in range(MOST_ROUNDS):
        hints.progress("fitting the proposal")
        pools.append(pool := draw_pool(given, proposal, stream.next(size), rng))
        if (share := pool.effective / size) > max(shares, default=0):
            best = proposal
        shares.append(share)
        stalled = rounds > 1 and max(shares[-2:]) < 1.15 * max(shares[:-2])
        if not rounds and share <= GOOD and hubs > FEW_HUBS and (centred := _recentred(shape, rng)):
            cover, recentred = alone(centred), True
            proposal = cover.beside(wide, WIDE)
            continue
        settled = share > enough or (stalled and (max(shares) > 0.2 or rounds > 4))
        if settled or np.isfinite(pool.log_weights).sum() < 50:
            break
        points, weights = pool.points[0][:, given.hubs], _tempered(pool.log_weights[0], size / 10)
        typical = points[resampled(weights, max(2048, 4 * hubs), rng)]
        if not shape.scanned and (share < 0.25 or hubs > FEW_COORDINATES):
            some = typical[:: 2 if hubs <= 256 else 1]
            typical = moved(given.target, some, metric(typical, cover), 4, hints, rng).draws[-2 * len(some) :]
            points, weights = typical, np.ones(len(typical))
        for _ in range(2 if len(cover.parts) > 1 else 1):
            cover = cover.refitted(points, weights)
        if share < 0.5 and hubs <= FEW_COORDINATES and rounds:
            cover = cover.beside(alone(_around_heaviest(pool.points[0][:, given.hubs], pool.weights)), 0.1)
        proposal = cover
        if shape.single:
            wide = shape.wide.beside(
                alone(Student.around(typical.mean(axis=0), metric(typical, cover).T).widened()), 0.7
            )
            if flexible := _flexible(shape, rng.permutation(typical)):
                proposal = cover.beside(alone(flexible), 0.6 if shape.scanned else 0.85)
        proposal = proposal.beside(wide, WIDE)
        if len(given.rest) and rounds < 3:
            given.pairs = max(given.pairs, given.gradients) if share < 0.3 and rounds else given.pairs
            given.learn(points[resampled(weights, some_hubs, rng)], rng)
    plain = len(shares) == 1 + recentred and shares[-1] > GOOD and not hints.tangled
    if not shape.scanned and hubs <= FEW_COORDINATES and (size > 1024 or not plain) and pools[-1].effective > 10:
        best = _patched(best, pools, given, 2 if plain else 6, hints, rng)
    return best, plain


def _recentred(shape: Shape, rng: np.random.Generator) -> Student | None:
    """Move a lone t distribution from the mode to the mass, if the gradients at its draws lead to a better fit.

    Among many coordinates the two lie apart: with each coefficient, a regression's mode has a smaller residual scale.
    """
    first, *others = shape.cover.parts
    if others or not isinstance(first, Student):
        return None
    part, best, least = first, first, np.inf
    for _ in range(3):
        z = rng.standard_normal((32 + 2 * len(part.centre), len(part.centre)))
        z = np.vstack([z, -z])
        values, gradients = shape.given.target.value_and_gradient(part.centre + z @ part.root.T)
        if not (misfit := np.var(values + np.vecdot(z, z) / 2)) < least:
            break
        best, least, normal = part, misfit, Mix(z, gradients @ part.root, np.ones((len(z), 1)))
        axes = normal.matrix @ part.root.T
        part = Student.around(part.centre + normal.shift[0] @ axes, axes)
    return None if best is first else best


def _patched(
    proposal: Mixture, pools: list[Pool], given: GivenHubs, rounds: int, hints: Hints, rng: np.random.Generator
) -> Mixture:
    """Add a part wherever the proposal falls far short, at an earlier draw or where short chains wander.

    Chains enter a thin arm of the posterior in proportion to its mass, however seldom the proposal goes there.
    """
    log_value = np.median([special.logsumexp(pool.log_weights) - np.log(pool.log_weights.size) for pool in pools])
    last = max(pools, key=lambda pool: pool.effective)
    walkers = last.points[0][resampled(last.weights, len(last.weights) // 16, rng)]
    seen, root = np.vstack([pool.points[0][np.argsort(-pool.weights)[:4]] for pool in pools]), metric(walkers, proposal)
    values, log_q = given.target.log_density(seen) - log_value, proposal.log_density(seen)
    for _ in range(rounds):
        states, before = moved(given.target, walkers, root, 8, hints, rng), len(proposal.parts)
        seen, values = np.vstack([seen, states.draws]), np.append(values, states.values - log_value)
        log_q = np.append(log_q, proposal.log_density(states.draws))
        for _ in range(4):
            if (shortfall := np.nan_to_num(values - log_q, nan=-np.inf)).max() < np.log(HOLE):
                break
            patch = _around_heaviest(seen, shortfall).widened()
            proposal = proposal.beside(alone(patch), PATCH)
            log_q = np.logaddexp(np.log1p(-PATCH) + log_q, np.log(PATCH) + patch.log_density(seen))
        if len(proposal.parts) == before and rounds < 3:
            break
        # Some chains go on from the worst places, and so follow an arm to its end.
        worst = np.argsort(-np.nan_to_num(values - log_q, nan=-np.inf))[: len(walkers) // 4]
        walkers = np.vstack([states.draws[len(worst) - len(walkers) :], seen[worst]])
    return proposal


def mended(proposal: Mixture, pool: Pool, given: GivenHubs) -> Mixture | None:
    """Add parts around the heaviest of many draws. Among many hubs, that would not help."""
    if len(given.hubs) > FEW_COORDINATES or not pool.weights.any():
        return None
    points, weights = np.concatenate(pool.points)[:, given.hubs], pool.weights
    heaviest = [at for at in np.argsort(-weights)[:4] if weights[at] > weights.max() / 4]
    parts = [_around_heaviest(points, np.arange(len(points)) == at).widened() for at in heaviest]
    return proposal.beside(Mixture(parts, np.full(len(parts), 1 / len(parts))), 0.12)


def metric(points: Array, proposal: Mixture) -> Array:
    """Return a root of the covariance: that of the proposal's heaviest t, or else the points' own."""
    if isinstance(part := proposal.parts[int(proposal.shares.argmax())], Student):
        return part.root
    covariance = np.atleast_2d(np.cov(points.T))
    return np.linalg.cholesky(covariance + 1e-3 * np.diag(np.diag(covariance)))


def _tempered(log_weights: Array, least: float) -> Array:
    """Return a power of the weights that leaves at least this many effective draws to fit to."""
    finite = np.isfinite(log_weights)
    centred, least = log_weights - log_weights.max(), min(least, finite.sum() / 2)

    def spare(log_power: float) -> float:
        return effective_size(np.exp(centred * np.exp(log_power))) - least

    power = 1 if spare(0) >= 0 or spare(-30) <= 0 else np.exp(optimize.brentq(spare, -30, 0, xtol=0.01))
    return special.softmax(centred * power)


def _around_heaviest(points: Array, weights: Array) -> Student:
    """Cover the place where the proposal falls shortest (Raftery and Bao 2010)."""
    centre = points[weights.argmax()]
    spread = np.subtract(*np.quantile(points, [0.75, 0.25], axis=0))
    # A chain that is stuck there repeats its point, and repeats alone span nothing.
    distinct = np.unique(np.sum(((points - centre) / spread) ** 2, axis=1), return_index=True)[1]
    near = points[distinct[: 20 + 4 * len(centre)]]
    return Student.around(centre, (near - centre) / np.sqrt(len(near)))


def _flexible(shape: Shape, typical: Array) -> Flexible | None:
    with contextlib.suppress(np.linalg.LinAlgError):
        if not shape.scanned:
            folds = (Fold(half, *shape.given.target.value_and_gradient(half)) for half in np.array_split(typical, 2))
            return Flexible(choose_proposal(*folds))
        if 1 < (hubs := typical.shape[1]) <= FEW_HUBS:
            unknown = np.zeros(typical.shape)
            return Flexible(Proposal(Fold(typical, unknown[:, 0], unknown), Layers(tuple(range(hubs)))))
    return None
