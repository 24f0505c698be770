"""Add up a program's whole target with NumPy and SciPy, as a check on an engine that owes nothing to Stan's code."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.language import syntax as s
from stancompare.symbolic.canonical import Unknown, sizes
from stancompare.symbolic.distributions import recognise
from stancompare.symbolic.evaluate import Applied, apply, totals
from stancompare.symbolic.graph import is_fork, without_forks
from stancompare.symbolic.trace import Effect
from stancompare.symbolic.views import Environment, View, keys


def log_target(env: Environment, increments: Sequence[Effect]) -> tuple[Array, Array]:
    """Return the target without the Jacobian at each of the points, and the sum of its parts' sizes: both (width,)."""
    env, total, size = widened(env), np.zeros(env.width), np.zeros(env.width)
    with np.errstate(all="ignore"):
        for effect in increments:
            _, elements = env.view(effect.value).enter(without_forks(effect.scope))[1].elements()
            if not elements.n:
                continue
            values = elements.values()
            for fork in filter(is_fork, effect.scope):
                values = np.where((elements.of(fork.condition).values() != 0) == fork.holds, values, 0)
            total, size = total + values.sum(axis=0), size + np.abs(values).sum(axis=0)
    return total, size


def widened(env: Environment) -> Environment:
    """Add the values that no rule of the audit reasons about, such as multivariate densities."""
    return replace(env, further=_further)


def _further(view: View) -> Array | None:
    expr = view.expr
    if not isinstance(expr, s.Call) or expr.user:
        return None
    if (use := recognise(expr)) and use.function == "density" and use.family in DENSITIES and not use.limits:
        rows, applied = apply(use, view)
        return totals(log_densities(applied), rows, view.n)
    if expr.name in CHOICES:
        return CHOICES[expr.name](*(view.operand(arg).values() for arg in expr.args))
    if expr.name in OF_MATRICES:
        few, which = replace(view, at=()).distinct()
        with np.errstate(all="ignore"):
            whole = OF_MATRICES[expr.name](*(_whole(few.of(arg)) for arg in expr.args))
        return np.moveaxis(whole, 1, -1)[(which, *view.at)]
    return None


def log_densities(applied: Applied) -> Array:
    """Evaluate each element of some calls of a distribution: (n, width)."""
    if applied.use.family not in DENSITIES:
        return applied.values()
    operands, n = applied.operands, applied.view.n
    alike, out = (
        keys([length for view in operands for length in _lengths(view)], n),
        np.empty((n, applied.view.env.width)),
    )
    for key in np.unique(alike):
        rows = np.flatnonzero(alike == key)
        try:
            out[rows] = DENSITIES[applied.use.family](*(_whole(view.take(rows)) for view in operands))
        except np.linalg.LinAlgError:  # where Stan rejects one of the points
            out[rows] = np.nan
    return out


def _lengths(view: View) -> list[Array]:
    return [view.integers(dim) for dim in sizes(view.expr)[len(view.at) :]]


def _whole(view: View) -> Array:
    """Evaluate each row's whole slice: (n, width, ...)."""
    few, which = view.distinct()
    if any(np.ptp(length) for length in _lengths(few)):
        raise Unknown("a matrix whose size changes from one pass to the next")
    shape, width = [int(length[0]) for length in _lengths(few)], view.env.width
    values = few.elements()[1].values()
    return np.moveaxis(np.broadcast_to(values, (len(values), width)).reshape(few.n, *shape, width), -1, 1)[which]


def _log_diagonal(factor: Array) -> Array:
    return np.log(np.diagonal(factor, axis1=-2, axis2=-1))


def _distance(x: Array, centre: Array, factor: Array) -> Array:
    return (np.linalg.solve(factor, (x - centre)[..., None]) ** 2).sum(axis=(-2, -1))


def _normal(x: Array, centre: Array, factor: Array) -> Array:
    return -(_distance(x, centre, factor) + x.shape[-1] * np.log(2 * np.pi)) / 2 - _log_diagonal(factor).sum(axis=-1)


def _student(x: Array, nu: Array, centre: Array, factor: Array) -> Array:
    k = x.shape[-1]
    constant = special.gammaln((nu + k) / 2) - special.gammaln(nu / 2) - k / 2 * np.log(nu * np.pi)
    return constant - _log_diagonal(factor).sum(axis=-1) - (nu + k) / 2 * np.log1p(_distance(x, centre, factor) / nu)


def _lkj(factor: Array, eta: Array, *, of_factor: bool = True) -> Array:
    """The constant is equation 16 of Lewandowski, Kurowicka and Joe (2009)."""
    k, eta = factor.shape[-1], eta[..., None]
    left = np.arange(1, k)
    shape = eta + (left - 1) / 2
    log_volume = left * ((2 * eta - 2 + left) * np.log(2) + special.betaln(shape, shape))
    powers = 2 * eta - 2 + of_factor * np.arange(k - 1, -1, -1)
    return (powers * _log_diagonal(factor)).sum(axis=-1) - log_volume.sum(axis=-1)


def _chosen(y: Array, options: Array) -> Array:
    return np.take_along_axis(options, np.clip(y, 1, options.shape[-1]).astype(int)[..., None] - 1, axis=-1)[..., 0]


def _ordered(log_cdf: Callable[[Array], Array]) -> Callable[..., Array]:
    def log_mass(y: Array, eta: Array, cuts: Array) -> Array:
        ends = np.pad(cuts - eta[..., None], [(0, 0), (0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        low, high = _chosen(y, ends), _chosen(y + 1, ends)
        low, high = np.where(low > 0, (-high, -low), (low, high))  # the lower tail keeps its digits
        return log_cdf(high) + np.log(-np.expm1(log_cdf(low) - log_cdf(high)))

    return log_mass


def _multinomial(y: Array, shares: Array) -> Array:
    return special.gammaln(y.sum(axis=-1) + 1) + (special.xlogy(y, shares) - special.gammaln(y + 1)).sum(axis=-1)


def _dirichlet(x: Array, alpha: Array) -> Array:
    return special.gammaln(alpha.sum(axis=-1)) + (special.xlogy(alpha - 1, x) - special.gammaln(alpha)).sum(axis=-1)


def _of_each(function: Callable[[Array], Array], matrices: Array) -> Array:
    """Apply a function to each matrix of a stack, with NaN for those that are singular."""
    try:
        return function(matrices)
    except np.linalg.LinAlgError:
        if matrices.ndim == 2:
            return np.full(matrices.shape, np.nan)
        return np.array([_of_each(function, part) for part in matrices])


_root = np.linalg.cholesky

DENSITIES: dict[str, Callable[..., Array]] = {
    "categorical": lambda y, shares: np.log(_chosen(y, shares)),
    "categorical_logit": lambda y, scores: _chosen(y, special.log_softmax(scores, axis=-1)),
    "dirichlet": _dirichlet,
    "lkj_corr": lambda matrix, eta: _lkj(_root(matrix), eta, of_factor=False),
    "lkj_corr_cholesky": _lkj,
    "multi_normal": lambda x, centre, covariance: _normal(x, centre, _root(covariance)),
    "multi_normal_cholesky": _normal,
    "multi_student_t": lambda x, nu, centre, scale: _student(x, nu, centre, _root(scale)),
    "multi_student_t_cholesky": _student,
    "multinomial": _multinomial,
    "multinomial_logit": lambda y, scores: _multinomial(y, special.softmax(scores, axis=-1)),
    "ordered_logistic": _ordered(special.log_expit),
    "ordered_probit": _ordered(special.log_ndtr),
    "von_mises": lambda x, centre, kappa: kappa * (np.cos(x - centre) - 1) - np.log(2 * np.pi * special.i0e(kappa)),
}
"""Each takes the variate and the arguments as arrays (n, width, ...)."""

CHOICES: dict[str, Callable[..., Array]] = {
    "?:": np.where,
    "&&": np.logical_and,
    "||": np.logical_or,
}

OF_MATRICES: dict[str, Callable[..., Array]] = {
    "multiply_lower_tri_self_transpose": lambda factor: np.tril(factor) @ np.tril(factor).swapaxes(-1, -2),
    "rows_dot_product": lambda a, b: (a * b).sum(axis=-1),
    "inverse of a factor": lambda factor: _of_each(np.linalg.inv, factor),
    "inverse root": lambda covariance: _of_each(lambda each: np.linalg.inv(_root(each)), covariance),
    "root transposed": lambda precision: _of_each(_root, precision).mT,
}

WHITENINGS = {
    "multi_normal_cholesky": "inverse of a factor",
    "multi_normal": "inverse root",
    "multi_normal_prec": "root transposed",
}
"""For each multivariate normal, the function of its last argument that maps residuals to standard normals."""
