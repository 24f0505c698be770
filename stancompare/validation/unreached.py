"""Measure the mass that leaving a unit out would put where the posterior has no draws.

Without the observation next to a step, the step can pass it. No draw lies beyond, so the weights look even and the
term comes out too high. So each suspect coordinate is moved along a line through some draws, with the others fixed.
The density on that line says how seldom a draw would get to each node, and the unit's likelihood what it would weigh.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.evidence.hints import FEW_HUBS, MOST_ROUGH
from stancompare.evidence.target import Forgiving
from stancompare.fitting import Fitted
from stancompare.validation.log_lik import LogLik
from stancompare.validation.own_effects import OwnEffects, own_effects
from stancompare.validation.without import LARGEST_TERM

_ONE_SIDE = np.geomspace(0.03, 300, 32)
NODES = np.r_[-_ONE_SIDE[::-1], 0, _ONE_SIDE]
"""In posterior standard deviations. They are even in the log, since the next gap in the data can be of any size."""
FEWEST_LINES, MOST_LINES, WORK = 2, 16, 4e6
"""A rough coordinate gets as many lines as this work allows, which is about a tenth of a second."""
LARGEST_LOG_MASS = 5.0
"""A larger mass says no more than this one does: that the term must be refitted."""


def unreached_mass(units: LogLik, fitted: Fitted, elpd: Array, integrated_out: Array) -> Array:
    """Return for each unit the mass that reweighting misses, as a multiple of the mass that it finds.

    `elpd` are the plainly reweighted terms. The draws of the coordinates that were `integrated_out` do not matter.
    """
    hints, points, analysis = fitted.hints, fitted.points, fitted.audit.analysis
    rough = np.setdiff1d(hints.rough if len(hints.rough) <= MOST_ROUGH else [], integrated_out).astype(int)
    # A steep logistic curve is a step in all but name, so in a small model every coordinate gets a few lines.
    smooth = np.setdiff1d(np.arange(points.shape[1]), [*rough, *integrated_out])
    smooth = smooth if len(smooth) <= FEW_HUBS else smooth[:0]
    count = int(min(WORK / (len(NODES) * hints.cost * max(1, len(rough) + len(smooth))), MOST_LINES))
    effects = None
    if len(rough) and analysis and units.pointwise:
        effects = own_effects(analysis, fitted.compiled, units.pointwise, points)
    masses = [_Lines(units, fitted, elpd, effects).mass(at, max(count, FEWEST_LINES)) for at in rough]
    masses += [_Lines(units, fitted, elpd).mass(at, count // 4) for at in smooth if count // 4]
    return np.max([np.zeros(len(elpd)), *masses], axis=0)


@dataclass(frozen=True)
class _Lines:
    units: LogLik
    fitted: Fitted
    elpd: Array
    effects: OwnEffects | None = None

    def mass(self, coordinate: int, count: int) -> Array:
        points, density = self.fitted.points, self.fitted.density
        through, drawn = points[np.linspace(0, len(points) - 1, count).astype(int)], points[:, coordinate]
        nodes = np.repeat(through[:, None], len(NODES), axis=1)
        nodes[..., coordinate] += drawn.std() * NODES
        values = Forgiving(density).log_density(np.concatenate(nodes)).reshape(count, -1)
        log_shares = special.log_softmax(values + np.log(np.gradient(NODES)), axis=1) - np.log(count)
        # Pareto smoothing leaves no weight much above the root of the number of draws. Larger ones at the draws
        # themselves show in Pareto k, so only a further rise counts here.
        ceilings = np.minimum(np.vstack(list(self.units.at(through))), self.elpd) - np.log(len(points)) / 2
        # Where a parameter is rounded to its bound, the recorded terms are not those of the continued density.
        usable = (log_shares > -LARGEST_TERM) & ~density.is_beyond(nodes).any(axis=2)
        nodes, log_shares, lines = nodes[usable], log_shares[usable], np.nonzero(usable)[0]
        is_outside = (nodes[:, coordinate] < drawn.min()) | (nodes[:, coordinate] > drawn.max())
        missed, rows = np.zeros(len(self.elpd)), slice(0)
        for terms in self.units.at(nodes) if len(nodes) else ():
            rows = slice(rows.stop, rows.stop + len(terms))
            if self.effects and self.effects.batches:
                # What holds the step back may be the prior of the unit's own effects, which would follow it.
                held = self.effects.prior_misfit(nodes[rows]) - self.effects.prior_misfit(through)[lines[rows]]
                terms[:, self.effects.units] -= held * is_outside[rows, None]
            masses = np.exp(np.minimum(log_shares[rows, None] + self.elpd - terms, LARGEST_LOG_MASS))
            missed += masses.sum(axis=0, where=(terms < ceilings[lines[rows]]) & (terms > -LARGEST_TERM))
        return missed
