"""Find conditional modes by Newton's method, with Hessians from differences of gradients. Any density will do."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.importance.banded import Roots, factored, layout_of
from stancompare.evidence.importance.conditional import MOST_STEPS, SETTLED, Completed, Factors, GivenHubs, nearest_rows
from stancompare.evidence.target import Target


class ByDifferences(GivenHubs):
    def __init__(self, target: Target, hubs: Array, start: Array, rng: np.random.Generator) -> None:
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
        self.layout = layout = layout_of(meets | meets.T)
        super().__init__(target, hubs, rest[layout.order], start)
        self.gradients, self.numbers, self.independent = layout.gradients, len(rest) * layout.gradients, layout.banded
        self.factoring = (len(rest) - layout.banded) ** 2 * len(rest)
        self.known_steps = 1e-4 * sizes[None, layout.order]
        offsets = np.geomspace(0.1, 5, 5)[:, None] * rng.choice([-1, 1], (5, len(rest)))
        self.escapes = np.stack([offsets, -offsets], axis=1).reshape(10, len(rest))
        """Moves to try from a start that has no density."""
        self.walled = False
        """Whether such a move has ever worked, which shows that the hubs set a limit on the other coordinates."""

    def keep(self, solved: Sequence[tuple[Completed, Factors]]) -> Completed:
        modes, roots = super().keep(solved), [cast(Roots, roots) for _, roots in solved]
        if (usable := np.isfinite(modes.log_marginal)).any():
            self.known_steps = _steps(np.vstack([part.diagonal for part in roots])[usable], self.known[:, self.rest])
        return modes

    def modes(self, starts: Array, most_steps: int = MOST_STEPS) -> tuple[Completed, Roots]:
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
        roots = self._roots(hubs, x, slopes, steps)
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
        return Completed(self.whole(hubs, x), values, log_marginal, settled), roots

    def _at(self, hubs: Array, x: Array) -> tuple[Array, Array]:
        if not len(self.rest):
            return self.target.log_density(self.whole(hubs, x)), x.copy()
        values, gradients = self.target.value_and_gradient(self.whole(hubs, x))
        return values, gradients[:, self.rest]

    def _roots(self, hubs: Array, x: Array, slopes: Array, steps: Array) -> Roots:
        # A step that the doubles hold exactly keeps a narrow funnel's differences exact.
        return factored(self.layout, lambda move: slopes - self._at(hubs, x + move)[1], (x + steps) - x)


def _steps(diagonal: Array, x: Array) -> Array:
    return np.clip(0.01 / np.sqrt(diagonal + 1e-300), 16 * np.spacing(np.abs(x)), 1 + np.abs(x))
