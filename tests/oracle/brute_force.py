"""Integrate Stan's own density on a grid, and estimate the error of doing so."""

import ctypes
import itertools
import re
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import stanli
from oracle.text import Text
from scipy import ndimage

# stanli's Python method takes six times as long as the function of its C interface that it calls.
_log_density_at = ctypes.CDLL(stanli._lib._name).stanli_grad
_log_density_at.argtypes = [ctypes.c_void_p] * 4
_optimised = lru_cache(maxsize=8)(stanli.stan_to_mir)

_TILDE = re.compile(r"^(.+) ~ (\w+)\((.*?)\)( T\[.*\])?;$", re.MULTILINE)
_JACOBIAN = re.compile(r"jacobian \+= (.*);")
MOST_COUNT = 60
PRIOR_POINTS = 12


def for_stanli(text):
    """Write the program with the constants of `~` and `_lupdf`, and without `jacobian +=`, which stanli lacks."""
    moved = "".join(f"\ntarget += {term};" for term in _JACOBIAN.findall(text.transformed_parameters))
    remaining = _JACOBIAN.sub("", text.transformed_parameters)
    program = str(replace(text, transformed_parameters=remaining, model=text.model + moved, generated_quantities=""))

    def restored(statement):
        variate, family, arguments, truncated = statement.groups()
        discrete = re.match("poisson|bernoulli|binomial|neg_binomial", family) or f"{family}_lpmf(int" in program
        suffix, call = "mf" if discrete else "df", f"({variate} | {arguments})" if arguments else f"({variate})"
        if truncated:  # Stan does the truncating, and only the dropped constants are added
            return f"{statement[0]} target += {family}_lp{suffix}{call} - {family}_lup{suffix}{call};"
        return f"target += {family}_lp{suffix}{call};"

    return _TILDE.sub(restored, re.sub(r"_lup([dm]f)\b", r"_lp\1", program))


class Density:
    """A program's log density on the unconstrained scale. It is minus infinity where Stan rejects a point."""

    def __init__(self, text):
        self.model = stanli.Model(mir=_optimised(for_stanli(text)), data=text.values)
        self.dimension = self.model.n_unconstrained

    def __call__(self, points):
        points = np.ascontiguousarray(points, float)
        values, gradient = np.empty(len(points)), np.empty(self.dimension)
        handle, first_point, first_value, scratch = self.model._m, *(a.ctypes.data for a in (points, values, gradient))
        width = 8 * self.dimension
        failed = [
            _log_density_at(handle, first_point + width * row, first_value + 8 * row, scratch)
            for row in range(len(points))
        ]
        return np.where(np.array(failed, bool) | ~np.isfinite(values), -np.inf, values)


def value_of(expression, observed):
    """Have Stan evaluate an expression in the observed outcome."""
    return Density(observed + Text(f"target += {expression};", "real unused;"))([[0.0]])[0]


@dataclass(frozen=True)
class Estimate:
    """A logarithm, with a generous bound on its error."""

    value: float
    error: float = 0.0

    def __add__(self, other):
        return Estimate(self.value + other.value, self.error + other.error)

    def __sub__(self, other):
        return Estimate(self.value - other.value, self.error + other.error)


def grid(dimension, fineness):
    """Return points (n, dimension) and their weights. They are 0.3 / fineness apart near 0, and reach out to 8,000."""
    steps = np.linspace(-26, 26, 52 * fineness + 1)
    growth = (steps / 16) ** 4
    nodes, weights = 0.3 * steps * np.exp(growth), 0.3 * np.exp(growth) * (1 + 4 * growth) / fineness
    points = np.stack(np.meshgrid(*[nodes] * dimension, indexing="ij"), axis=-1).reshape(-1, dimension)
    return points, weights if dimension == 1 else np.outer(weights, weights)


def _summed(masses):
    """Add up the masses on a grid. The error is the change on using every other node, plus the mass left out."""
    total = masses.sum()
    if not 0 < total < np.inf:
        return Estimate(np.nan, np.inf)
    halves = itertools.product([slice(0, None, 2), slice(1, None, 2)], repeat=masses.ndim)
    change = max(abs(2**masses.ndim * masses[half].sum() - total) for half in halves)
    rim = max(1, len(masses) // 52)
    within_one, within_two = (masses[(slice(depth, -depth),) * masses.ndim].sum() for depth in (rim, 2 * rim))
    outermost, next_inwards = total - within_one, within_one - within_two
    # What lies beyond the grid is taken to fall off geometrically, from one rim of nodes to the next.
    beyond = outermost / max(1 - outermost / next_inwards, 1e-3) if min(outermost, next_inwards) > 0 else abs(outermost)
    error = (change + beyond) / total
    return Estimate(np.log(total), error if error < 0.2 else np.inf)


class Integral:
    """The integral of a program's density over its parameters, on a grid that is refined until it is precise."""

    def __init__(self, text, precision):
        self.density = Density(text)
        for fineness in (4, 32) if self.density.dimension == 1 else (1, 2, 4):
            self.points, weights = grid(self.density.dimension, fineness)
            wanted = np.ones(weights.shape, bool)
            if fineness > 1 and weights.ndim == 2:
                # Only the neighbourhood of the nodes that had some mass is refined.
                wanted = _beside(self.masses > 1e-9 * self.masses.sum())
            self.masses = np.zeros(weights.shape)
            self.masses[wanted] = np.exp(self.density(self.points[wanted.ravel()])) * weights[wanted]
            self.masses = _joined_to_centre(self.masses)
            self.log = _summed(self.masses)
            if self.log.error <= precision:
                break

    def quantiles(self, count):
        """Return points (count, dimension) that are spread as draws from the normalised density would be."""
        shares = np.cumsum(self.masses) / self.masses.sum()
        return self.points[np.searchsorted(shares, (np.arange(count) + 0.5) / count)]


def _joined_to_centre(masses):
    """Drop islands of mass far out, where terms of 1e30 cancel and leave rounding. No model here has a real one."""
    central = np.pad(masses[(slice(len(masses) // 3, -(len(masses) // 3)),) * masses.ndim], len(masses) // 3)
    islands, _ = ndimage.label(masses > 1e-14 * central.max(), np.ones((3,) * masses.ndim))
    return np.where(np.isin(islands, islands[central > 0]), masses, 0)


def _beside(coarse):
    """Mark the nodes of a grid twice as fine that lie within one coarse step of a marked node."""
    fine = np.zeros([2 * size - 1 for size in coarse.shape], bool)
    fine[::2, ::2] = coarse
    return ndimage.maximum_filter(fine, 5)


def log_total(program, outcome, prior):
    """Integrate the program's density over the parameters and over an outcome of one row.

    The parameters are integrated by importance sampling from `prior`, the `Integral` of the prior alone. Where the
    program omits a Jacobian, its change from the observed outcome is added, as the audit's correction would change.
    """
    points, text = prior.quantiles(PRIOR_POINTS), program.text
    log_prior = prior.density(points)
    if outcome.discrete:
        counts = range(outcome.lower, (outcome.upper or MOST_COUNT) + 1)
        chances = []
        for count in counts:
            chances.append(np.exp(Density(text + Text(values={"y": [count]}))(points) - log_prior))
            if outcome.upper is None and count > 5 and (chances[-1] < 1e-6 * np.sum(chances, axis=0)).all():
                break
        totals = np.sum(chances, axis=0)
        errors = 0 * totals if outcome.upper else MOST_COUNT * chances[-1] / totals
    else:
        jacobian = Text(f"target += {text.omitted_jacobian or 0};")
        at_observed = value_of(text.omitted_jacobian or 0, program.observed)
        # stanli does not truncate a vector of parameters, so the one row is named.
        statements = re.sub(r"^y( ~ .* T\[)", r"y[1]\1", text.model, flags=re.MULTILINE)
        free_outcome = replace(
            text,
            data=text.data.replace(outcome.declaration, ""),
            transformed_data="",
            parameters=f"{text.parameters}\n{outcome.declaration}",
            model=f"{text.transformed_data}\n{statements}",
        )
        density = Density(free_outcome + jacobian)
        areas = [_area(density, point, height + at_observed) for point, height in zip(points, log_prior, strict=True)]
        totals, errors = np.exp([area.value for area in areas]), np.array([area.error for area in areas])
    sampling_error = 3 * totals.std() / totals.mean() / np.sqrt(PRIOR_POINTS)
    return prior.log + Estimate(np.log(totals.mean()), errors.mean() + sampling_error)


def _area(density, point, log_height):
    """Integrate over the last coordinate with the others held at `point`, and divide by a height."""
    for fineness in (2, 16, 128):
        nodes, weights = grid(1, fineness)
        points = np.column_stack([np.tile(point, (len(nodes), 1)), nodes])
        area = _summed(np.exp(density(points) - log_height) * weights)
        if area.error < 1e-3:
            break
    return area
