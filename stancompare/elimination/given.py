"""Find the effects' conditional modes by Newton's method, with Stan's gradients and the design's Hessian."""

from collections.abc import Sequence

import numpy as np

from stancompare.arrays import Array
from stancompare.elimination.factors import BlockFactors
from stancompare.elimination.layout import Layout
from stancompare.evidence.importance.conditional import MOST_STEPS, SETTLED, Completed, GivenHubs, joined
from stancompare.evidence.target import Target

NUDGE = 0.03
"""An observation's curvature comes from a move of about this many conditional standard deviations in each effect."""
CLOSE = 0.01
"""Draws can start from a point whose squared distance from the mode is this, for each effect. One step is then left."""
EXACT = 1e-4
"""A conditional density is normal if its log misses that of the design's normal distribution by less."""
MOST_HELD = 2**25
"""The most numbers in the factors that are held while the proposal learns its bends."""


class ByElimination(GivenHubs):
    def __init__(self, target: Target, layout: Layout, start: Array) -> None:
        super().__init__(target, layout.hubs, layout.rest, start)
        self.layout, self.design = layout, layout.design
        self.independent, self.factoring = len(layout.places), layout.order.multiplications
        self.gradients = 0 if self.design.is_normal else 6  # as which the recorded terms count
        self.numbers = layout.numbers
        self.observed = np.arange(self.design.normal_rows, len(self.design.weights))
        """The rows that are not normal."""
        self.curvatures = np.ones((len(self.observed), 1))
        """Theirs at the best mode so far, which serve for the first step from any start."""
        self.signs = np.random.default_rng(0).choice([-1.0, 1.0], (1, len(self.rest), 1))
        self.is_exact = False
        """Whether Stan's density has shown that the effects are exactly normal given the hubs."""

    def modes(
        self, starts: Array, most_steps: int = MOST_STEPS, close: float = SETTLED
    ) -> tuple[Completed, BlockFactors]:
        points, multipliers = starts.copy(), self.design.multipliers(starts)
        values, gradients = self.target.value_and_gradient(points)
        factors = self.factors(multipliers, self.curvatures)
        rows = np.flatnonzero(np.isfinite(values + factors.log_determinant))
        latest = factors.take(rows)
        whitened = latest.whiten(gradients[rows][:, self.rest, None])
        for count in range(most_steps):
            gained = self._step(points, values, gradients, rows, latest.spread(whitened)[..., 0])
            whitened = latest.whiten(gradients[rows][:, self.rest, None])
            going = np.flatnonzero((np.sum(whitened**2, axis=(1, 2)) > close) & (gained | (count == 0)))
            if not len(going):
                break
            rows, latest, whitened = rows[going], latest.take(going), whitened[going]
            if len(self.observed) and (count or not gained.all()):
                latest = self._factors_at(points[rows], multipliers[:, rows], latest)
                whitened = latest.whiten(gradients[rows][:, self.rest, None])
        if len(self.observed):
            factors = self._factors_at(points, multipliers, factors)
        whitened = factors.whiten(gradients[:, self.rest, None])
        distances = np.sum(whitened**2, axis=(1, 2))
        # The last step is short, so it is taken on trust.
        settled = distances < 10 * close
        points[:, self.rest] += np.where(settled[:, None], factors.spread(whitened)[..., 0], 0)
        values = values + np.where(settled, distances / 2, 0)
        return self._completed(points, values, values, settled, factors), factors

    def modes_to_draw_at(self, hubs: Array) -> tuple[Completed, BlockFactors]:
        return self.modes(self.guess(hubs), close=CLOSE * len(self.rest) if len(self.observed) else SETTLED)

    def factors(self, multipliers: Array, curvatures: Array) -> BlockFactors:
        return BlockFactors(self.layout, self.layout.entries(multipliers, curvatures))

    def keep(self, solved: Sequence[tuple[Completed, BlockFactors]], *, typical: bool = False) -> Completed:  # type: ignore[override]
        modes, factors = max(solved, key=lambda pair: pair[0].log_marginal.max())
        if len(self.observed) and np.isfinite(modes.log_marginal).any():
            best = modes.points[[at := modes.log_marginal.argmax()]]
            self.curvatures = self._curvatures(best, self.design.multipliers(best), factors.take(np.array([at])))
        return super().keep(solved)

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
            self.is_exact, self.pairs, self.known = True, 1, modes.points[usable][:1]
        return self.is_exact

    def moves(self, factors: BlockFactors) -> Array:
        """Return moves (n, k) of one conditional standard deviation along every axis, in a fixed random sense."""
        moves = np.nan_to_num(factors.spread(np.repeat(self.signs, len(factors.roots), axis=0))[..., 0])
        return self.whole(np.zeros((len(moves), len(self.hubs))), moves)

    def complete(self, hubs: Array, rng: np.random.Generator) -> Completed:
        if not self.is_exact:
            return super().complete(hubs, rng)
        # One step from anywhere reaches the mode, and one draw gives the exact weight.
        parts = []
        for batch in np.array_split(hubs, 1 + len(hubs) * self.dimension // 2**20):
            starts = self.whole(batch, self.known[:1, self.rest])
            multipliers, (_, gradients) = self.design.multipliers(starts), self.target.value_and_gradient(starts)
            for rows in self._blocks(np.arange(len(batch))):
                factors, points = self.factors(multipliers[:, rows], self.curvatures), starts[rows]
                z = rng.standard_normal((len(rows), len(self.rest), 1))
                points[:, self.rest] += factors.spread(factors.whiten(gradients[rows][:, self.rest, None]) + z)[..., 0]
                values = self.target.log_density(points := np.where(np.isfinite(points), points, starts[rows]))
                at_modes = values + np.sum(z**2, axis=(1, 2)) / 2
                parts.append(self._completed(points, values, at_modes, np.ones(len(rows), bool), factors))
        return joined(parts)

    def _completed(
        self, points: Array, values: Array, at_modes: Array, settled: Array, factors: BlockFactors
    ) -> Completed:
        log_marginal = at_modes + len(self.rest) / 2 * np.log(2 * np.pi) - factors.log_determinant
        # Far enough down a funnel, neighbouring doubles are too far apart to hold a draw.
        is_lost = np.any(factors.diagonal * np.spacing(points[:, self.rest]) ** 2 > 1e-8, axis=1)
        is_lost |= ~np.isfinite(log_marginal)
        return Completed(
            points, values, np.where(is_lost, -np.inf, log_marginal), (settled & ~is_lost) | np.isneginf(values)
        )

    def _step(self, points: Array, values: Array, gradients: Array, rows: Array, moves: Array) -> Array:
        """Move these rows in place, as far as they gain. Mark those that did."""
        before, trying = values[rows], np.arange(len(rows))
        for length in 0.25 ** np.arange(12):
            if not len(at := rows[trying]):
                break
            tried = self.whole(points[at][:, self.hubs], points[at][:, self.rest] + length * moves[trying])
            new_values, new_gradients = self.target.value_and_gradient(tried)
            gained = new_values > values[at] - 1e-6
            for old, new in ((points, tried), (values, new_values), (gradients, new_gradients)):
                old[at[gained]] = new[gained]
            trying = trying[~gained & np.isfinite(moves[trying]).all(axis=1)]
        return values[rows] > before + 1e-6

    def _factors_at(self, points: Array, multipliers: Array, earlier: BlockFactors) -> BlockFactors:
        return self.factors(multipliers, self._curvatures(points, multipliers, earlier))

    def _curvatures(self, points: Array, multipliers: Array, earlier: BlockFactors) -> Array:
        curvatures = self.design.derivatives(points, NUDGE * self.moves(earlier), multipliers, self.observed)[2]
        # Where a log density curves upwards, as at an outlier from a t distribution, Newton's method would not climb.
        return np.where(np.isfinite(curvatures), np.maximum(curvatures, 0), self.curvatures)
