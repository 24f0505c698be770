"""Let a draw borrow the Hessian at nearby values of the hubs, which saves most of its gradients.

Any Hessian gives a valid proposal, so a poor loan costs efficiency and biases nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy import spatial

from stancompare.arrays import Array
from stancompare.evidence.importance.banded import Roots

MISMATCH = 0.02
"""The squared errors in the logs of a borrowed Hessian's scales may add up to this, which wastes 4% of the draws."""


@dataclass(frozen=True)
class Lender:
    hubs: Array
    roots: Roots
    reaches: Array
    """How far each Hessian serves, as a squared distance in units of the hubs' spread."""

    @staticmethod
    def of(hubs: Array, roots: Roots, sound: Array) -> "Lender":
        """Learn the reach of each `sound` Hessian from how much those of its neighbours differ."""
        scaled, log_pivots = hubs / _spread(hubs), np.log(roots.pivots)
        distances = spatial.distance.cdist(scaled, scaled, "sqeuclidean")
        near = np.argsort(np.where(distances > 0, distances, np.inf), axis=1)[:, : 2 + 2 * min(hubs.shape[1], 8)]
        apart = np.take_along_axis(distances, near, axis=1)
        changes = np.column_stack([np.sum((log_pivots[others] - log_pivots) ** 2, axis=1) for others in near.T])
        reaches = np.minimum(np.min(MISMATCH * apart / (changes + 1e-300), axis=1), apart[:, -1])
        return Lender(hubs, roots, np.where(sound, reaches, 0))

    def lend(self, hubs: Array) -> tuple[Roots, Array]:
        """Return the nearest Hessian to each row of hubs, and the rows for which that is too far away."""
        nearest = nearest_rows(hubs, self.hubs)
        distances = np.sum(((hubs - self.hubs[nearest]) / _spread(self.hubs)) ** 2, axis=1)
        return self.roots.take(nearest), np.flatnonzero(~(distances < self.reaches[nearest]))


def nearest_rows(points: Array, others: Array) -> Array:
    """Return the row of `others` that is nearest to each point, in units of their spread."""
    if len(others) == 1:
        return np.zeros(len(points), int)
    points, others = ((rows - others.mean(axis=0)) / _spread(others) for rows in (points, others))
    return np.argmax(points @ others.T - np.sum(others**2, axis=1) / 2, axis=1)


def _spread(points: Array) -> Array:
    return np.asarray(points.std(axis=0) + 1e-300)
