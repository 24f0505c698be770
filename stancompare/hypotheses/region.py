"""Write the integral of a density over a hypothesis as the integral of a smooth density over all of R^k.

Each condition in turn moves a point along a line. For an inequality that holds between the positions a and b, the
position t becomes s, with the logistic function F (Genz 1992, "Numerical computation of multivariate normal
probabilities", uses the normal):

    F(s) = F(a) + F(t) (F(b) - F(a))

For a point hypothesis g = c, the position becomes the root, the density is divided by the slope of g there, and t gets
a standard normal density, which integrates to 1.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from stancompare.arrays import Array
from stancompare.evidence.target import Forgiving, Target
from stancompare.hypotheses.lines import REACHES, STEP, Lines, Quantities
from stancompare.request import Condition

DISTANCES = np.geomspace(0.3, REACHES[-1], 48)
NEGLIGIBLE = 10.0
"""A point is negligible if its log density is this much below that of every draw."""


def holds(values: Array, conditions: Sequence[Condition]) -> Array:
    """Say whether each quantity (n, conditions) is within its bounds."""
    low, high = np.array([(condition.low, condition.high) for condition in conditions]).T
    return ((low < values) | np.isinf(low)) & ((values < high) | np.isinf(high)) & ~np.isnan(values)


def scanned(points: Array, directions: Array) -> Array:
    """Walk both ways along each direction from each point: (walk, distance, k)."""
    steps = np.vstack([directions, -directions])[:, None] * DISTANCES[:, None]
    return np.concatenate(points[:, None, None] + steps)


@dataclass(frozen=True)
class Region:
    """This is the target whose integral is a hypothesis's probability, or its density if it has a point."""

    density: Target
    quantities: Quantities
    conditions: Sequence[Condition]
    lines: Mapping[int, Lines]
    """By the condition's number. An inequality without lines cuts the density off instead."""
    read: Array
    scales: Array
    """The quantities depend only on the coordinates `read`, which have these standard deviations."""

    @np.errstate(all="ignore")
    def mapped(self, points: Array) -> tuple[Array, Array]:
        """Return each point's image in the hypothesis and the log Jacobian, which is -inf where it has no image."""
        log_jacobian = np.zeros(len(points))
        for lines in self.lines.values():
            start, (low, high) = lines.position(points), lines.ends(points)
            if lines.condition.is_point:
                end, log_factor = low, -(start**2 + np.log(2 * np.pi)) / 2
            else:
                up, down = log_expit(start), log_expit(-start)
                below = np.logaddexp(down + log_expit(low), up + log_expit(high))
                above = np.logaddexp(down + log_expit(-low), up + log_expit(-high))
                log_mass = log_expit(high) + log_expit(-low) + np.log(-np.expm1(low - high))
                end, log_factor = below - above, log_mass + up + down - below - above
            points = lines.moved(points, np.where(np.isfinite(end), end, start))
            log_jacobian += np.where(np.isfinite(end), log_factor, -np.inf)
        for lines in self.lines.values():
            if lines.condition.is_point:
                log_jacobian -= np.log(lines.slope(points))
        if cutting := [number for number in range(len(self.conditions)) if number not in self.lines]:
            is_inside = holds(self.quantities(points)[:, cutting], [self.conditions[number] for number in cutting])
            log_jacobian[~is_inside.all(axis=1)] = -np.inf
        return points, np.where(np.isfinite(log_jacobian), log_jacobian, -np.inf)

    def log_density(self, points: Array) -> Array:
        images, log_jacobian = self.mapped(points)
        return self.density.log_density(images) + log_jacobian

    @np.errstate(invalid="ignore")
    def value_and_gradient(self, points: Array) -> tuple[Array, Array]:
        """Apply the chain rule, with differences of the map along the coordinates that the quantities read."""
        steps = 10 * STEP * self.scales
        shifts = np.zeros((len(steps), points.shape[1]))
        shifts[np.arange(len(steps)), self.read] = steps
        around = points + np.vstack([np.zeros_like(shifts[:1]), shifts, -shifts])[:, None]
        images, log_jacobian = self.mapped(np.concatenate(around))
        images, log_jacobian = images.reshape(around.shape), log_jacobian.reshape(around.shape[:2])
        values, gradients = self.density.value_and_gradient(images[0])
        above, below = np.split(np.sum((images[1:] - images[0]) * gradients, axis=2) + log_jacobian[1:], 2)
        gradients[:, self.read] = np.nan_to_num((above - below).T / (2 * steps), posinf=0, neginf=0)
        return values + log_jacobian[0], gradients

    @np.errstate(all="ignore")
    def is_one_to_one(self, images: Array, draws: Array) -> bool:
        """Test the map at the `images` of the target's own draws, and on walks from those and the density's `draws`."""
        values = self.quantities(images)
        for number, lines in self.lines.items():
            slope, condition = lines.slope(images), lines.condition
            missed = np.abs(values[:, number] - np.clip(values[:, number], condition.low, condition.high))
            # Two steps give different slopes at a jump, or where the density of the quantity is zero or infinite.
            is_rough = condition.is_point & ~np.isclose(slope, lines.slope(images, 4 * STEP), rtol=1e-3, atol=0)
            if np.mean(is_rough | ~(missed <= 1e-5 * np.abs(slope))) > 0.005:
                return False
        least = self.density.log_density(images).min() - NEGLIGIBLE
        starts = np.vstack([sample[np.linspace(0, len(sample) - 1, 3).astype(int)] for sample in (images, draws)])
        axes = np.zeros((len(self.read), images.shape[1]))
        axes[np.arange(len(self.read)), self.read] = self.scales
        directions = np.vstack([axes, *(lines.direction for lines in self.lines.values())])
        for start in starts:
            walks = scanned(start[None], directions)
            # A walk may step over a narrow mode, so a point also counts if the point before it is not negligible.
            matters = (Forgiving(self.density).log_density(np.concatenate(walks)) > least).reshape(walks.shape[:2])
            matters[:, 1:] |= matters[:, :-1].copy()
            if matters.any() and any(_misplaces(lines, walks[matters]) for lines in self.lines.values()):
                return False
        return True


def _misplaces(lines: Lines, points: Array) -> bool:
    """Say whether the ends that were found on their lines put any of these points on the wrong side of a bound."""
    bounds = np.array([[lines.condition.low], [lines.condition.high]])
    by_value, by_position = lines.quantity(points) - bounds, lines.position(points) - lines.ends(points)
    return bool(((by_value * by_position < 0) & (np.abs(by_position) > 1e-6)).any())
