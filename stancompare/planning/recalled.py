"""Integrate a normal mixed model from where an earlier study's posterior lay, with no scan of the prior.

Given its scales and correlations, the hubs, such a model's effects integrate out exactly. The hubs climb from their
earlier values to this study's summit. A t distribution is put there, refitted, and used for importance sampling. It is
of the standard deviations themselves: in their logarithms, the chance that one is near 0 is a tail that it would miss.
Whatever fails a check is left to the usual search.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.elimination import ByElimination, MixedModel
from stancompare.evidence.climbs import climb
from stancompare.evidence.importance.mixture import Student, effective_size
from stancompare.evidence.target import Forgiving, Target
from stancompare.fitting import Fitted

FREEDOM, WIDER = 4, 1.1
"""The proposal has heavier tails than the posterior, and starts a little wider than the summit's curvature says."""
STEP, FLAT = 0.01, 0.5
"""In the earlier posterior's standard deviations: the step of a difference, and the slope at which a climb may end."""
PILOT, MOST_PILOTS, FAIR = 192, 3, 0.2
"""The proposal is refitted to so many draws, up to so often, until this share of them is effective."""
FEWEST, MOST_DRAWS, LEAST_EFFECTIVE, LARGEST_SHARE = 384, 16_384, 100, 0.04
"""With fewer effective draws, or with one that has a larger share of the weight, their spread would hide the error."""
MOST_HUBS = 16
"""So few draws could not refit a proposal in more dimensions."""
LOPSIDED = 1.5
"""A prior whose logarithm reaches so much further up than down is that of an inverse, which cannot be near 0."""


@dataclass(frozen=True)
class Recalled:
    mixed: MixedModel
    start: Array
    """A typical point of the earlier posterior."""
    spreads: Array
    is_scale: Array
    """These two are by hub."""

    @classmethod
    def of(cls, fitted: Fitted) -> "Recalled | None":
        mixed, hints, points = fitted.mixed, fitted.hints, fitted.points
        if mixed is None or hints.rough or hints.prior is None or len(mixed.layout.hubs) > MOST_HUBS:
            return None
        hubs = mixed.layout.hubs
        below, above = np.diff(np.quantile(hints.prior[:, hubs], [0.05, 0.5, 0.95], axis=0), axis=0)
        is_scale = np.isfinite(fitted.density.limits[0, hubs]) & (above < LOPSIDED * below)
        return cls(mixed, np.median(points, axis=0), points[:, hubs].std(axis=0), is_scale)

    def integral(self, target: Target, rng: np.random.Generator, target_mcse: float) -> tuple[float, float] | None:
        """Return the log integral and its error, unless a check fails."""
        given = ByElimination(Forgiving(target), self.mixed.layout, self.start)
        with suppress(np.linalg.LinAlgError):
            proposal = self._proposal(given, rng) if given.proves_exact(self.start[None]) else None
            return self._sampled(given, proposal, rng, target_mcse) if proposal else None
        return None

    def _proposal(self, given: ByElimination, rng: np.random.Generator) -> Student | None:
        axes = np.diag(self.spreads)

        def with_slopes(hubs: Array) -> tuple[Array, Array]:
            values = given.complete(np.vstack([hubs, hubs + STEP * axes]), rng).log_marginal
            return values[:1], np.nan_to_num((values[1:] - values[0]) / STEP / self.spreads)[None]

        (top,), (height,), _ = climb(with_slopes, self.start[None, given.hubs], axes, 30, flat=FLAT)
        sides = given.complete(np.vstack([top + STEP * axes, top - STEP * axes]), rng).log_marginal.reshape(2, -1)
        spreads = WIDER * STEP * self.spreads / np.sqrt(2 * height - sides.sum(axis=0))
        if not np.isfinite(spreads).all():
            return None
        slopes = np.where(self.is_scale, np.exp(top), 1)
        proposal = Student(np.where(self.is_scale, slopes, top), np.diag(spreads * slopes), FREEDOM)
        for _ in range(MOST_PILOTS):
            drawn, logs = self._drawn(given, proposal, PILOT, rng)
            proposal = proposal.refitted(drawn, weights := np.nan_to_num(np.exp(logs - logs.max())))
            if effective_size(weights) >= FAIR * PILOT:
                break
        return proposal

    def _sampled(
        self, given: ByElimination, proposal: Student, rng: np.random.Generator, target_mcse: float
    ) -> tuple[float, float] | None:
        logs, wanted = np.empty(0), FEWEST
        while wanted > len(logs):
            logs = np.append(logs, self._drawn(given, proposal, max(wanted - len(logs), FEWEST // 3), rng)[1])
            weights, count = np.exp(logs - logs.max()), len(logs)
            effective, error = effective_size(weights), weights.std() / weights.mean() / np.sqrt(count)
            short = max(LEAST_EFFECTIVE / effective, (error / target_mcse) ** 2, 1 / weights.sum() / LARGEST_SHARE)
            if not (count * short <= MOST_DRAWS and effective > count * FAIR / 4):
                return None
            wanted = int(count * short)
        return float(logs.max() + np.log(weights.mean())), float(error)

    def _drawn(self, given: ByElimination, proposal: Student, count: int, rng: Any) -> tuple[Array, Array]:
        """Return draws and their log weights. A negative standard deviation has no weight."""
        drawn = proposal.draw(rng.standard_normal((count, len(given.hubs) + 1)))
        hubs = np.where(self.is_scale, np.log(np.abs(drawn)), drawn)
        logs = given.complete(hubs, rng).log_marginal - proposal.log_density(drawn) - hubs[:, self.is_scale].sum(axis=1)
        return drawn, np.where((drawn[:, self.is_scale] > 0).all(axis=1), logs, -np.inf)
