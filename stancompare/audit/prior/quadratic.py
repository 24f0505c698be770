"""The quadratic form: terms that add up to a normal kernel, such as pairwise differences with a constraint on the sum.

The log mass of h - g'x - x'Hx / 2 in k coordinates is h + g'H⁻¹g / 2 + (k log 2π - log det H) / 2. Where that depends
on other parameters it must cancel against the user's own normalising terms, or be left on one scale parameter.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.audit.ambiguity import may_be_measurement, measurements, prior_or_likelihood
from stancompare.audit.prior.elimination import Cells, Eliminated, Factors
from stancompare.audit.prior.joint import JointPrior, is_smooth
from stancompare.audit.prior.polynomials import Coordinates, cell_span, degrees, is_linear, joins_cells
from stancompare.audit.prior.record import MassPart, Sampler
from stancompare.findings import Code
from stancompare.language import syntax as s
from stancompare.symbolic.canonical import ONE
from stancompare.symbolic.graph import Variable, call, carries, reads
from stancompare.symbolic.intervals import sign
from stancompare.symbolic.names import named
from stancompare.symbolic.terms import Splitter, Term, whole_term
from stancompare.symbolic.views import Environment, View

LOG_2PI = math.log(2 * math.pi)
Point = dict[Variable, Array]


@dataclass(frozen=True)
class _Product:
    """Each row adds its coefficient, times its weights, times two values that are linear in the cells."""

    coefficient: Array
    left: View
    right: View
    weights: tuple[View, ...]

    def matrix(self, coordinates: Coordinates, point: Point) -> Array:
        """Return the symmetric M for which the rows add up to -(x, 1)' M (x, 1) / 2."""
        weights = [weight.within(coordinates.origin(point)).values()[:, 0] for weight in self.weights]
        left = coordinates.coefficients(self.left, point)
        right = left if self.right is self.left else coordinates.coefficients(self.right, point)
        half = left.T @ (np.prod([self.coefficient, *weights], axis=0)[:, None] * right)
        return -(half + half.T)


@dataclass(frozen=True)
class _Integral:
    """This is the integral over the cells: a constant, and a remainder on the parents."""

    log_mass: float
    used: list[Term]
    sampler: Sampler | None = None
    remainder: list[Term] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class _LogDeterminant(Term):
    """This term is -Σ count log(1 - share + share w) / 2, where w is the value of its view."""

    shares: Array = field(default_factory=lambda: np.zeros(0))
    counts: Array = field(default_factory=lambda: np.zeros(0))

    def values(self, env: Environment) -> Array:
        weight = self.view.within(env).values()
        total = np.zeros(weight.shape)
        for share, count in zip(self.shares, self.counts, strict=True):
            total -= count / 2 * np.log(1 - share + share * weight)
        return total


def quadratic_form(cells: Cells, factors: Factors) -> Eliminated | None:
    """Integrate out cells whose terms add up to a positive definite quadratic form."""
    joint = JointPrior.of(cells, factors)
    if joint is None or any(variable.declared.constraint.endswith("ordered") for variable in cells.variables):
        return None
    expanded = [product for term in joint.terms for product in _products(term, cells.variables)]
    products = [product for product in expanded if product]
    if len(products) < len(expanded) or not is_smooth([term.view for term in joint.terms]):
        return None
    if sum(term.n for term in joint.terms) > len(cells.ids) and not factors.named_outcome:
        for term in joint.terms:
            if _may_be_observed(term, cells.variables):
                raise prior_or_likelihood(term, cells.in_order[0])
    coordinates = Coordinates.of(cells)
    integral = _on_one_scale(joint, products, coordinates) or _cancelling(joint, products, coordinates)
    if integral is None:
        return None
    reason = f"The normal terms on {named(cells.variables)} do not integrate to 1 together."
    return Eliminated(
        [MassPart(Code.INTEGRATED_PRIOR, integral.log_mass, reason, joint.place, alone=cells.in_order[0])],
        cells.joint_factors(integral.sampler, joint.parents, joint.place),
        integral.remainder,
        joint.needs(cells),
        used=joint.by_hand + integral.used,
    )


def _may_be_observed(term: Term, variables: frozenset[Variable]) -> bool:
    """Tell whether a normal density sets a combination of cells against data, as a regression turned round would."""
    if not (term.is_density and joins_cells(term.call.variate, variables)):
        return False
    variate, *law = term.call.use.call.args
    off_centre = bool(law and degrees(law[0], variables) - {1})
    return may_be_measurement(term) or (off_centre and bool(measurements(carries(variate))))


def _products(term: Term, variables: frozenset[Variable], weights: tuple[View, ...] = ()) -> Iterator[_Product | None]:
    """Yield the products that add up to a term, apart from a constant, and None for a part that is not quadratic."""
    view, expr = term.view, term.view.expr
    if term.applied:
        use, (x, *law) = term.applied.use, term.applied.use.call.args
        normal = term.is_density and use.family in ("normal", "std_normal") and not use.limits
        z = call("./", call("-", x, law[0]), law[1]) if normal and law else x
        residual = term.applied.view.of(z, [term.applied.element][: z.type.rank])
        yield (
            _Product(-term.coefficient / 2, residual, residual, weights) if normal and is_linear(z, variables) else None
        )
    elif term.trouble:
        yield None
    elif is_linear(expr, variables):
        yield _Product(term.coefficient, view, view.of(ONE), weights)
    elif not isinstance(expr, s.Call) or expr.user or expr.name not in ("square", ".*", "./"):
        yield None
    elif expr.name != "./" and all(is_linear(arg, variables) for arg in expr.args):
        sides = [view.operand(arg) for arg in expr.args]
        yield _Product(term.coefficient, sides[0], sides[-1], weights)
    else:
        inner, weight = expr.args[0], expr.args[-1]
        inner, weight = (weight, inner) if expr.name == ".*" and reads(weight) & variables else (inner, weight)
        if reads(weight) & variables:
            yield None
            return
        factor = view.operand(call("inv", weight) if expr.name == "./" else weight)
        for part in Splitter().split(replace(term.to(view.operand(inner)), parent=np.arange(term.n))):
            yield from _products(part, variables, tuple(outer.take(part.parent) for outer in (*weights, factor)))


def _height(joint: JointPrior, coordinates: Coordinates, point: Point) -> float:
    return float(sum(term.values(coordinates.origin(point)).sum() for term in joint.terms))


def _root(precision: Array) -> Array | None:
    """Return the lower Cholesky factor, or None unless the matrix is positive definite beyond rounding."""
    if not np.isfinite(precision).all():
        return None
    try:
        root = np.linalg.cholesky(precision)
    except np.linalg.LinAlgError:
        return None
    return root if (np.diag(root) ** 2 > 1e-11 * np.diag(precision)).all() else None


def _cancelling(joint: JointPrior, products: list[_Product], coordinates: Coordinates) -> _Integral | None:
    """Integrate a form whose mass, with the user's normalising terms, is the same for all values of the parents."""
    log_masses = []
    for point in joint.trial_points():
        matrix = np.sum([product.matrix(coordinates, point) for product in products], axis=0)
        if (root := _root(matrix[:-1, :-1])) is None:
            return None
        shift = scipy.linalg.solve_triangular(root, matrix[:-1, -1], lower=True, check_finite=False)
        height = _height(joint, coordinates, point) + shift @ shift / 2
        log_masses.append(height + len(root) * LOG_2PI / 2 - np.log(np.diag(root)).sum())

    def sampler(env: Environment, rng: np.random.Generator) -> Array:
        assert root is not None
        noise = rng.normal(size=(len(shift), env.width)) - shift[:, None]
        return coordinates.basis @ scipy.linalg.solve_triangular(root.T, noise)

    cancelled = joint.cancelled(log_masses)
    return cancelled and _Integral(*cancelled, None if joint.parents else sampler)


def _on_one_scale(joint: JointPrior, products: list[_Product], coordinates: Coordinates) -> _Integral | None:
    """Integrate a form whose matrix is A + wB, where w is a power of one positive parameter, and whose centre is 0.

    In the coordinates that make A + B the identity and B diagonal, the determinant is a product of linear factors.
    """
    env = coordinates.cells.env
    parent_ids = np.unique(np.hstack([end for term in joint.terms for end in cell_span(term.view, joint.parents)]))
    if len(parent_ids) != 1:
        return None
    parent = next(env.variable_of(parent_ids))[0]
    scale = env.cells(parent, parent_ids - env.offsets[parent])
    if sign(scale) < 1:
        return None
    values = np.array([1, 2, 0.037, 29.0])
    points = [{other: np.full((env.size(other), 1), value) for other in joint.parents} for value in values]

    by_power: dict[int, Array] = {}
    for product in products:
        first, *others = (product.matrix(coordinates, point) for point in points)
        fits = (
            power
            for power in (0, 1, -1, 2, -2)
            if all(_close(matrix, first * value**power) for matrix, value in zip(others, values[1:], strict=True))
        )
        if (power := next(fits, None)) is None or first[:-1, -1].any():
            return None
        by_power[power] = by_power.get(power, 0) + first[:-1, :-1]
    fixed = by_power.pop(0, None)
    heights = np.array([_height(joint, coordinates, point) for point in points])
    log_slope = (heights[1] - heights[0]) / math.log(2)
    if len(by_power) != 1 or not np.allclose(heights, heights[0] + log_slope * np.log(values), rtol=1e-12, atol=1e-9):
        return None
    ((power, moving),) = by_power.items()
    fixed = np.zeros_like(moving) if fixed is None else fixed
    if (root := _root(fixed + moving)) is None:
        return None
    shares, directions = scipy.linalg.eigh(moving, fixed + moving)
    if shares[0] < -1e-8 or shares[-1] > 1 + 1e-8:
        return None
    # The ranks say which shares are exactly 0 or 1, which decides the tails of the remainder.
    steady, not_scaled = (
        len(root) - np.linalg.matrix_rank(moving, hermitian=True),
        np.linalg.matrix_rank(fixed, hermitian=True),
    )
    shares[:steady], shares[not_scaled:] = 0, 1
    between = shares[steady:not_scaled]
    if ((between < 1e-12) | (between > 1 - 1e-12)).any():
        return None

    weight = scale.operand(call(".^", scale.expr, s.Literal(s.REAL, repr(float(power)))))
    logarithm = whole_term(scale.operand(call("log", scale.expr)), joint.place)
    log_slope = round(log_slope - power * (len(root) - not_scaled) / 2, 9)
    # The normalising terms in the form's own statement belong to it, whether or not they cancel the determinant.
    beside = [term for term in joint.companions if any(term.place == other.place for other in joint.terms)]
    remainder = [*beside, logarithm.to(logarithm.view, log_slope)] if log_slope else [*beside]
    if len(between):
        distinct, counts = np.unique(between, return_counts=True)
        remainder.append(_LogDeterminant(**vars(whole_term(weight, joint.place)), shares=distinct, counts=counts))

    def sampler(drawn: Environment, rng: np.random.Generator) -> Array:
        precisions = 1 - shares[:, None] + shares[:, None] * weight.within(drawn).values()
        return coordinates.basis @ directions @ (rng.normal(size=precisions.shape) / np.sqrt(precisions))

    log_mass = heights[0] + len(root) * LOG_2PI / 2 - np.log(np.diag(root)).sum()
    return _Integral(float(log_mass), beside, sampler, remainder)


def _close(first: Array, second: Array) -> bool:
    return bool(np.abs(first - second).max() <= 1e-12 * np.abs(second).max())
