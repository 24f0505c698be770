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
from stancompare.evidence.proposal import Fold, Form, Proposal, choose_proposal
from stancompare.evidence.proposal.layers import Mix
from stancompare.evidence.sobol import SobolNormals
from stancompare.evidence.target import in_rounding_noise

MOST_ROUNDS = 10
"""A proposal that still improves after so many is left to the weights' checks."""
GOOD = 0.75
"""The effective share of the draws at which a proposal is left as it is."""
FAIR = 0.5
"""Among many coordinates this share will do, since a better fit would cost more than twice the draws."""
WIDE = 0.06
"""The share of the draws that look beyond the fitted proposal."""
FEW_COORDINATES = 20
"""Among more, weights are too uneven to fit to, and a part around one point covers too little."""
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
        return Pool(*map(np.hstack, zip(vars(self).values(), vars(other).values(), strict=True)))


def draw_pool(given: GivenHubs, proposal: Mixture, normals: Array, rng: np.random.Generator) -> Pool:
    """Map standard normals (copy, draw, hubs + 2) to weighted draws."""
    hubs = proposal.draw(np.concatenate(normals))
    whole = given.complete(hubs, rng)
    log_weights = np.nan_to_num(whole.log_marginal - proposal.log_density(hubs), nan=-np.inf, neginf=-np.inf)
    settled = whole.settled
    while np.isfinite(log_weights).any():
        top = np.argpartition(-log_weights, 4)[:4]
        if not (noisy := top[in_rounding_noise(whole.points[top], given.target) & np.isfinite(log_weights[top])]).size:
            break
        log_weights[noisy], settled[noisy] = -np.inf, False
    parts = whole.points, whole.values, log_weights, settled
    return Pool(*(part.reshape(*normals.shape[:2], *part.shape[1:]) for part in parts))


def adapt(
    shape: Shape, hints: Hints, size: int, rng: np.random.Generator, most_rounds: int = MOST_ROUNDS
) -> tuple[Mixture, bool]:
    """Return the best proposal, from rounds of `size` draws, and whether a plain t distribution was good enough."""
    given, cover, fitted, hubs = shape.given, shape.cover, shape.cover, len(shape.given.hubs)
    stream, some_hubs = SobolNormals(hubs + 2, 1, rng), min(256, size // 2)
    if len(given.rest):
        given.learn(cover.draw(stream.next(size)[0])[:some_hubs], rng)
    proposals, pools, shares, plain, most_rounds = [], [], [], not hints.tangled, min(most_rounds, MOST_ROUNDS)
    for rounds in range(most_rounds):
        hints.progress(f"fitting the proposal {rounds / most_rounds:.0%}")
        proposals.append(fitted.beside(shape.wide, WIDE))
        pools.append(pool := draw_pool(given, proposals[-1], stream.next(size), rng))
        shares.append(pool.effective / size)
        if not rounds and shares[0] <= GOOD and (centred := _recentred(shape, rng)):
            cover = fitted = alone(centred)
            continue
        if _is_settled(shape, shares, pool):
            break
        points, weights = pool.points[0][:, given.hubs], _tempered(pool.log_weights[0], size / 10)
        (cover, fitted), plain = _refitted(shape, cover, points, weights, hints, rng), False
        if rounds and shares[-1] < FAIR and hubs <= FEW_COORDINATES:
            patch = alone(_around_heaviest(points, pool.weights))
            cover, fitted = cover.beside(patch, 0.1), fitted.beside(patch, 0.1)
        if len(given.rest) and rounds < 3:
            given.learn(points[resampled(weights, some_hubs, rng)], rng)
    best, plain = proposals[int(np.argmax(shares))], plain and shares[-1] > GOOD
    if not shape.scanned and hubs <= FEW_COORDINATES and (size > 1024 or not plain) and pools[-1].effective > 10:
        best = _patched(best, pools, given, 2 if plain else 6, hints, rng)
    return best, plain


def _is_settled(shape: Shape, shares: list[float], pool: Pool) -> bool:
    """Say whether the effective `shares` are high, or have stopped rising, or the last draws leave nothing to fit."""
    enough = GOOD if shape.scanned or len(shape.given.hubs) <= FEW_COORDINATES else FAIR
    stalled = len(shares) > 2 and max(shares[-2:]) < 1.15 * max(shares[:-2]) and (max(shares) > 0.2 or len(shares) > 5)
    return shares[-1] > min(enough, shape.enough) or stalled or bool(np.isfinite(pool.log_weights).sum() < 50)


def _refitted(
    shape: Shape, cover: Mixture, points: Array, weights: Array, hints: Hints, rng: np.random.Generator
) -> tuple[Mixture, Mixture]:
    """Return the cover refitted to weighted values of the hubs, and a proposal that adds a flexible part to that."""
    hubs = points.shape[1]
    typical = points[resampled(weights, max(2048, 4 * hubs), rng)]
    if not shape.scanned and hubs > FEW_COORDINATES:
        # Resampling repeats a few points, which could not span so many coordinates. Short chains part them.
        some = typical[:: 2 if hubs <= 256 else 1]
        typical = moved(shape.given.target, some, metric(typical, cover), 4, hints, rng).draws[-2 * len(some) :]
        points, weights = typical, np.ones(len(typical))
    for _ in range(2 if len(cover.parts) > 1 else 1):
        cover = cover.refitted(points, weights)
    flexible = _flexible(shape, rng.permutation(typical)) if shape.single else None
    return cover, cover.beside(alone(flexible), 0.6 if shape.scanned else 0.85) if flexible else cover


def _recentred(shape: Shape, rng: np.random.Generator) -> Student | None:
    """Move a lone t distribution from the mode to the mass, if the gradients at its draws lead to a better fit.

    Among many coordinates the two lie apart: with each coefficient, a regression's mode has a smaller residual scale.
    """
    first, *others = shape.cover.parts
    if others or not isinstance(first, Student) or len(first.centre) <= FEW_HUBS:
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


def mended(proposal: Mixture, pool: Pool, given: GivenHubs) -> Mixture:
    """Add parts around the heaviest of many draws."""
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
            return Flexible(Proposal(Fold(typical, unknown[:, 0], unknown), Form(tuple(range(hubs)))))
    return None
