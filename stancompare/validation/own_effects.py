"""Integrate a unit's own effects out of its likelihood (Vehtari et al. 2016; Merkle, Furr and Rabe-Hesketh 2019).

A unit's own effects u are the parameters that move its likelihood and no other unit's, such as an observation's latent
value or a group's intercept. Once the unit is left out they follow their prior, which the posterior's draws do not
cover. So each draw of the other parameters gets

    p(y_unit | others) = integral of p(y_unit | u, others) p(u | others) du

This is the likelihood at the draw, times a ratio of two integrals over u: of the posterior, and of the prior.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.audit import Analysis, Pointwise
from stancompare.evidence.target import Forgiving
from stancompare.fitting import Compiled
from stancompare.stan.density import Density
from stancompare.validation.block_integrals import Blocks, log_integrals

LARGEST_BLOCK = 10
"""The most effects that are integrated jointly."""
MOST_AT_ONCE = 500_000
"""The most coordinates of all draws that are held at a time."""
FEW_DRAWS = 40


def owners(compiled: Compiled, units: Pointwise, points: Array) -> Array:
    """Return for each coordinate the only unit whose likelihood it moves at these few points, or -1.

    Multiplying each unit's likelihood by a random tag multiplies the slope of its own coordinates by exactly that tag.
    """
    tags = np.sort(np.random.default_rng(0).uniform(1, 2, len(units.cells)))
    tagged = compiled.open(jacobian=False, keep=False, weights=tags @ units.matrix(compiled.slots))
    slopes = compiled.likelihood().gradient(points)
    ratios = np.ma.masked_where(slopes == 0, tagged.gradient(points) / np.where(slopes == 0, 1, slopes))
    nearest = np.searchsorted((tags[1:] + tags[:-1]) / 2, ratios.mean(axis=0).filled(0))
    return np.where(np.abs(ratios - tags[nearest]).max(axis=0).filled(1) < 1e-9, nearest, -1)


@dataclass(frozen=True)
class OwnEffects:
    """These are the units' own effects, in batches of blocks that are independent given all other parameters."""

    posterior: Density
    prior: Density
    owner: Array
    batches: list[Array]
    """Each holds the coordinates of its blocks: (block, d)."""
    scales: Array
    has_mixture_prior: bool

    @property
    def units(self) -> Array:
        return np.unique(np.concatenate([self.owner[:0], *(self.owner[batch[:, 0]] for batch in self.batches)]))

    @property
    def gradients_per_draw(self) -> int:
        return sum(40 * batch.shape[1] for batch in self.batches)

    @np.errstate(all="ignore")
    def integrate(self, terms: Array, points: Array, rng: np.random.Generator) -> Array:
        """Map the log likelihood of `units` at the points, (draw, unit), to its integral, or to NaN on failure."""
        # The quadrature is off by about 0.001, alike at every draw and for every unit, so that would add up.
        # Finer steps at a few draws, along the same random rays, measure it.
        few, seed = points[:: max(1, len(points) // FEW_DRAWS)], rng.integers(2**32)
        fine, coarse = (self._changes(few, np.random.default_rng(seed), fineness) for fineness in (30, 1))
        return terms + self._changes(points, rng, 1) + np.ma.masked_invalid(fine - coarse).mean(axis=0).filled(0)

    def prior_misfit(self, points: Array) -> Array:
        """Return how far the log prior of the effects lies below its peak (draw, unit), taking it as normal."""
        misfit, nudge = np.zeros((len(points), len(self.units))), 1e-3
        for batch in self.batches:
            blocks = Blocks(Forgiving(self.prior), points, batch, self.scales[batch])
            slopes = blocks.at(np.zeros(1))[1]
            falls = np.stack([slopes - blocks.at(shift)[1] for shift in nudge * np.eye(batch.shape[1])], axis=-1)
            steps = np.linalg.pinv(np.nan_to_num(falls) / nudge) @ slopes[..., None]
            gains = np.nan_to_num(np.vecdot(steps[..., 0], slopes) / 2)
            np.add.at(misfit.T, np.searchsorted(self.units, self.owner[batch[:, 0]]), np.maximum(gains, 0).T)
        return misfit

    def _changes(self, points: Array, rng: np.random.Generator, fineness: float) -> Array:
        changes, valleys = np.zeros((len(points), len(self.units))), self.has_mixture_prior
        for draws in np.array_split(np.arange(len(points)), 1 + points.size // MOST_AT_ONCE):
            for batch in self.batches:
                posterior, prior = (
                    Blocks(Forgiving(density), points[draws], batch, self.scales[batch], valleys, fineness)
                    for density in (self.posterior, self.prior)
                )
                change = log_integrals(posterior, rng, for_reciprocal=True) - log_integrals(prior, rng)
                np.add.at(changes, np.ix_(draws, np.searchsorted(self.units, self.owner[batch[:, 0]])), change)
        return changes


def own_effects(analysis: Analysis, compiled: Compiled, units: Pointwise, points: Array) -> OwnEffects:
    """Find the own effects of every unit. `points` are draws from the posterior."""
    assert compiled.pointwise is not None
    posterior, scales = compiled.open(), points.std(axis=0)
    prior = compiled.open(weights=-compiled.pointwise.matrix(compiled.slots).sum(axis=0))
    owner = owners(compiled, units, points[:: max(1, len(points) // 6)])
    coordinates = np.flatnonzero((owner >= 0) & (scales > 0))
    pairs = _coupled(posterior, points[0], scales, coordinates)
    batches = _batches(coordinates, owner[coordinates], pairs) if len(coordinates) else []
    return OwnEffects(posterior, prior, owner, batches, scales, any(term.is_mixture for term in analysis.rest or ()))


def _coupled(density: Density, point: Array, scales: Array, coordinates: Array) -> Array:
    """Return the pairs (2, pair) of positions in `coordinates` such that moving one changes the other's slope."""
    slopes, pairs = density.gradient(point[None])[0, coordinates], [np.empty((2, 0), int)]
    for part in np.array_split(np.arange(len(coordinates)), 1 + len(coordinates) * len(point) // MOST_AT_ONCE):
        moved = np.tile(point, (len(part), 1))
        moved[np.arange(len(part)), coordinates[part]] += 0.1 * scales[coordinates[part]]
        rows, others = np.nonzero(np.abs(density.gradient(moved)[:, coordinates] - slopes) * scales[coordinates] > 1e-9)
        pairs.append(np.array([part[rows], others]))
    return np.hstack(pairs)


def _batches(coordinates: Array, owner: Array, pairs: Array) -> list[Array]:
    """Join a unit's coupled coordinates into blocks, and sort the blocks into batches of one size with none coupled.

    Neighbouring states of a time series are coupled by their prior, so they take two batches.
    """
    within = pairs[:, owner[pairs[0]] == owner[pairs[1]]]
    graph = scipy.sparse.coo_array((np.ones(within.shape[1]), tuple(within)), shape=(len(owner),) * 2)
    count, block_of = scipy.sparse.csgraph.connected_components(graph, directed=False)
    neighbours: list[set[int]] = [set() for _ in range(count)]
    for first, second in np.unique(block_of[pairs], axis=1).T.tolist():
        neighbours[max(first, second)].add(min(first, second))
    sizes, colours = np.bincount(block_of, minlength=count), np.full(count, -1)
    members = np.split(coordinates[np.argsort(block_of, kind="stable")], np.cumsum(sizes)[:-1])
    too_large = set(owner[sizes[block_of] > LARGEST_BLOCK].tolist())
    batches: dict[tuple[int, int], list[Array]] = {}
    for block, unit in enumerate(owner[np.unique(block_of, return_index=True)[1]].tolist()):
        if unit not in too_large:
            taken = set(colours[list(neighbours[block])].tolist())
            colours[block] = next(colour for colour in range(count) if colour not in taken)
            batches.setdefault((sizes[block], colours[block]), []).append(members[block])
    return [np.array(blocks) for blocks in batches.values()]
