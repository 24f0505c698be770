"""Find the effects' conditional modes by Newton's method, with Stan's gradients and the design's Hessian."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from stancompare.arrays import Array
from stancompare.elimination.factors import BlockFactors
from stancompare.elimination.layout import Layout
from stancompare.evidence.importance.conditional import (
    BLOCK,
    MOST_STEPS,
    SETTLED,
    Completed,
    Factors,
    GivenHubs,
    joined,
    nearest_rows,
)
from stancompare.evidence.target import Target
from stancompare.evidence.work import work_of

NUDGE = 0.03
"""An observation's curvature comes from a move of about this many conditional standard deviations in each effect."""
CLOSE = 0.01
"""Draws can start from a point whose squared distance from the mode is this, for each effect. One step is then left."""
EXACT = 1e-4
"""A conditional density is normal if its log misses that of the design's normal distribution by less."""
MOST_HELD = 2**25
"""The most numbers in the factors that are held while the proposal learns its bends."""
HOPELESS = 100.0
"""A climb is given up if twice the gain that it expects would leave it this far below the known modes."""
LONG, STAGES = 2e8, 20
"""Draws that take more work than this report their progress, so many times."""


class ByElimination(GivenHubs):
    def __init__(
        self, target: Target, layout: Layout, start: Array, progress: Callable[[str], None] = lambda _: None
    ) -> None:
        super().__init__(target, layout.hubs, layout.rest, start)
        self.layout, self.design, self.progress = layout, layout.design, progress
        self.independent, self.factoring, self.numbers = len(layout.places), layout.arithmetic, layout.numbers
        self.gradients = 0 if self.design.is_normal else 3  # which are Stan's recorded terms
        self.observed = np.arange(self.design.normal_rows, len(self.design.weights))
        """The rows that are not normal."""
        self.curvatures = np.ones((len(self.observed), 1))
        """Theirs at each known mode, which serve for the first step from near it."""
        sizes = (rng := np.random.default_rng(0)).uniform(0.5, 1.5, (1, len(self.rest), 1))
        self.probe = rng.choice([-1, 1], sizes.shape) * sizes / np.sqrt(np.mean(sizes**2))
        """A whitened move. Its sizes differ, or in a balanced design they would cancel and leave some rows still."""
        self.usual = -np.inf
        """The median log marginal density of the known modes."""
        self.is_exact = False
        """Whether Stan's density has shown that the effects are exactly normal given the hubs."""

    def modes(
        self, starts: Array, most_steps: int = MOST_STEPS, *, roughly: bool = False
    ) -> tuple[Completed, BlockFactors]:
        """`roughly` stops sooner, and keeps the curvatures of the nearest known mode where one step was enough."""
        points, multipliers = starts.copy(), self.design.multipliers(starts)
        close = CLOSE * len(self.rest) if roughly and len(self.observed) else SETTLED
        curvatures = self.curvatures[:, nearest_rows(starts[:, self.hubs], self.known[:, self.hubs])]
        values, gradients = self.target.value_and_gradient(points)
        factors = self.factors(multipliers, curvatures)
        if roughly and len(self.observed):
            # A much larger scale can carry a guess far up an exponential link, from where the climb down is slow.
            low = np.flatnonzero(self._log_marginal(values, factors) < self.usual - HOPELESS)
            self._step(points, values, gradients, low, -points[low][:, self.rest], lengths=1)
        slow = self._climb(points, values, gradients, multipliers, factors, close, most_steps)
        if len(self.observed) and len(rows := slow if roughly else np.arange(len(points))):
            curvatures[:, rows] = self._curvatures(points[rows], multipliers[:, rows], factors.take(rows))
            factors = self.factors(multipliers, curvatures)
        whitened = factors.whiten(gradients[:, self.rest, None])
        distances = np.sum(whitened**2, axis=(1, 2))
        # The last step is short, so it is taken on trust.
        settled = distances < 10 * close
        points[:, self.rest] += np.where(settled[:, None], factors.spread(whitened)[..., 0], 0)
        values = values + np.where(settled, distances / 2, 0)
        # Where a climb was given up, the weight is negligible however far it is off.
        settled |= self._log_marginal(values + distances, factors) < self.usual - HOPELESS
        return self._completed(points, values, values, settled, factors), factors

    def modes_to_draw_at(self, hubs: Array) -> tuple[Completed, BlockFactors]:
        return self.modes(self.guess(hubs), roughly=True)

    def factors(self, multipliers: Array, curvatures: Array) -> BlockFactors:
        return BlockFactors(self.layout, multipliers, curvatures)

    def keep(self, solved: Sequence[tuple[Completed, Factors]]) -> Completed:
        modes = super().keep(solved)
        if (usable := np.isfinite(modes.log_marginal)).any():
            self.curvatures = np.hstack([cast(BlockFactors, factors).curvatures for _, factors in solved])[:, usable]
            self.usual = float(np.median(modes.log_marginal[usable]))
        return modes

    def learn(self, hubs: Array, rng: np.random.Generator) -> None:
        if not (self.is_exact or self.proves_exact(self.guess(hubs[:4]))):
            super().learn(hubs[: max(16, MOST_HELD // self.numbers)], rng)

    def proves_exact(self, starts: Array) -> bool:
        """Say whether Stan's density falls from the modes above these points just as the design says. Note it if so."""
        if not self.design.is_normal:
            return False
        modes, factors = self.modes(starts)
        falls = modes.values - self.target.log_density(modes.points + self.moves(factors))
        usable = np.isfinite(modes.log_marginal)
        if usable.any() and np.all(np.abs(falls[usable] - len(self.rest) / 2) < EXACT):
            self.is_exact, self.pairs = True, 1
            self.keep([(modes, factors)])
        return self.is_exact

    def misfit(self) -> float:
        """Return by what share the design's Hessian misses Stan's, along one move from the first known mode."""
        modes, factors = self.modes(self.known[:1])
        step = NUDGE * self.moves(factors)
        below, above = self.target.value_and_gradient(modes.points + np.vstack([-step, step]))[1][:, self.rest]
        return float(np.std(factors.whiten((below - above)[None, :, None]) / (2 * NUDGE) - self.probe))

    def moves(self, factors: BlockFactors) -> Array:
        """Return the probe as moves (n, k), of about one conditional standard deviation along every axis."""
        moves = np.nan_to_num(factors.spread(np.repeat(self.probe, len(factors.roots), axis=0))[..., 0])
        return self.whole(np.zeros((len(moves), len(self.hubs))), moves)

    def complete(self, hubs: Array, rng: np.random.Generator) -> Completed:
        is_long = work_of(len(hubs) * (self.gradients + 3), len(self.design.weights), len(hubs) * self.factoring) > LONG
        parts: list[Completed] = []
        count = min(len(hubs), max(STAGES * is_long, 1 + len(hubs) * self.dimension // BLOCK))
        for batch in np.array_split(hubs, count):
            if is_long:
                self.progress(f"integrating out the effects at {len(hubs):,} draws {len(parts) / count:.0%}")
            parts.append(self._exact_draws(batch, rng) if self.is_exact else super().complete(batch, rng))
        return joined(parts)

    def _exact_draws(self, hubs: Array, rng: np.random.Generator) -> Completed:
        """One step from anywhere reaches the mode, and one draw gives the exact weight."""
        starts, parts = self.guess(hubs), []
        multipliers, (_, gradients) = self.design.multipliers(starts), self.target.value_and_gradient(starts)
        for rows in self._blocks(np.arange(len(hubs))):
            factors, points = self.factors(multipliers[:, rows], np.empty((0, len(rows)))), starts[rows]
            z = rng.standard_normal((len(rows), len(self.rest), 1))
            points[:, self.rest] += factors.spread(factors.whiten(gradients[rows][:, self.rest, None]) + z)[..., 0]
            values = self.target.log_density(points := np.where(np.isfinite(points), points, starts[rows]))
            at_modes = values + np.sum(z**2, axis=(1, 2)) / 2
            parts.append(self._completed(points, values, at_modes, np.ones(len(rows), bool), factors))
        return joined(parts)

    def _log_marginal(self, at_modes: Array, factors: BlockFactors) -> Array:
        return at_modes + len(self.rest) / 2 * np.log(2 * np.pi) - factors.log_determinant

    def _completed(
        self, points: Array, values: Array, at_modes: Array, settled: Array, factors: BlockFactors
    ) -> Completed:
        log_marginal = self._log_marginal(at_modes, factors)
        # Far enough down a funnel, neighbouring doubles are too far apart to hold a draw.
        is_lost = np.any(factors.diagonal * np.spacing(points[:, self.rest]) ** 2 > 1e-8, axis=1)
        is_lost |= ~np.isfinite(log_marginal)
        return Completed(
            points, values, np.where(is_lost, -np.inf, log_marginal), (settled & ~is_lost) | np.isneginf(values)
        )

    def _climb(
        self,
        points: Array,
        values: Array,
        gradients: Array,
        multipliers: Array,
        factors: BlockFactors,
        close: float,
        most_steps: int,
    ) -> Array:
        """Take Newton's steps in place. Return the rows that needed more than one."""
        rows = np.flatnonzero(np.isfinite(values + factors.log_determinant))
        latest, slow = factors.take(rows), rows[:0]
        whitened = latest.whiten(gradients[rows][:, self.rest, None])
        for count in range(most_steps):
            gained = self._step(points, values, gradients, rows, latest.spread(whitened)[..., 0])
            whitened = latest.whiten(gradients[rows][:, self.rest, None])
            distances = np.sum(whitened**2, axis=(1, 2))
            promising = gained & (self._log_marginal(values[rows] + distances, latest) > self.usual - HOPELESS)
            if not len(going := np.flatnonzero((distances > close) & (promising | (count < 2)))):
                break
            rows, latest, whitened = rows[going], latest.take(going), whitened[going]
            slow = slow if count else rows
            if len(self.observed) and (count or not gained.all()):
                theirs = multipliers[:, rows]
                latest = self.factors(theirs, self._curvatures(points[rows], theirs, latest))
                whitened = latest.whiten(gradients[rows][:, self.rest, None])
        return slow

    def _step(
        self, points: Array, values: Array, gradients: Array, rows: Array, moves: Array, lengths: int = 12
    ) -> Array:
        """Move these rows in place, as far as they gain. Mark those that did."""
        before, trying = values[rows], np.arange(len(rows))
        for length in 0.25 ** np.arange(lengths):
            if not len(at := rows[trying]):
                break
            tried = self.whole(points[at][:, self.hubs], points[at][:, self.rest] + length * moves[trying])
            new_values, new_gradients = self.target.value_and_gradient(tried)
            gained = new_values > values[at] - 1e-6
            for old, new in ((points, tried), (values, new_values), (gradients, new_gradients)):
                old[at[gained]] = new[gained]
            trying = trying[~gained & np.isfinite(moves[trying]).all(axis=1)]
        return values[rows] > before + 1e-6

    def _curvatures(self, points: Array, multipliers: Array, earlier: BlockFactors) -> Array:
        curvatures = self.design.derivatives(points, NUDGE * self.moves(earlier), multipliers, self.observed)[2]
        # Where a log density curves upwards, as at an outlier from a t distribution, Newton's method would not climb.
        return np.where(np.isfinite(curvatures), np.maximum(curvatures, 0), earlier.curvatures)
