"""Make independent draws from a program's normalised prior, each cell after the cells that it depends on."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.audit.prior.constrained import blocks, kind_of
from stancompare.audit.prior.record import Factor, FactorKind, Prior
from stancompare.audit.prior.truncation import image, limits, quantiles
from stancompare.evidence.bounds import within
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.dependence import NONE, latest
from stancompare.symbolic.evaluate import Applied
from stancompare.symbolic.graph import Variable
from stancompare.symbolic.random_points import bounds
from stancompare.symbolic.transforms import Path
from stancompare.symbolic.views import Environment, View


def prior_draws(prior: Prior, env: Environment, parameters: list[Variable], n: int, rng: np.random.Generator) -> Array:
    """Draw (n, values), in the order of Stan's output. An improper prior gets values of widely different sizes."""
    unset = {variable: np.full((env.size(variable), n), np.nan) for variable in parameters}
    return as_stan_values(prior_values(prior, env, unset, n, rng), env, n)


def as_stan_values(values: Mapping[Variable, Array], env: Environment, n: int) -> Array:
    """Join each variable's cells (cells, n) into rows (n, values) as Stan lists them, with the first index fastest."""
    columns = [cells.reshape(*env.shapes[variable], n).T.reshape(n, -1) for variable, cells in values.items()]
    return np.hstack([np.empty((n, 0)), *columns])


def prior_values(
    prior: Prior, env: Environment, given: Mapping[Variable, Array], n: int, rng: np.random.Generator
) -> dict[Variable, Array]:
    """Complete each parameter's values (cells, n), drawing the cells that are NaN from their prior given the rest."""
    values = {variable: cells.copy() for variable, cells in given.items()}
    waiting = {variable: np.where(np.isnan(cells[:, 0]), 0.0, NONE) for variable, cells in values.items()}
    is_unset = np.zeros(env.cell_count, bool)
    for variable, ranks in waiting.items():
        is_unset[env.offsets[variable] + np.flatnonzero(ranks != NONE)] = True
    env = env.at(values, n)
    groups = _groups([factor for factor in prior.factors if factor.kind is not FactorKind.PART])
    pending = {factor: np.flatnonzero(is_unset[factor.ids].all(axis=1)) for group in groups for factor in group}
    for factor, unset_rows in pending.items():
        kept = np.setdiff1d(np.arange(len(factor.ids)), unset_rows)
        if len(kept) and (is_unset[factor.ids[kept]].any() or not _ready(factor, kept, env, waiting).all()):
            raise Unknown(f"draws of some elements of `{factor.variable.name}` given others that depend on them")
    while any(map(len, pending.values())):
        before = sum(map(len, pending.values()))
        for group in groups:
            ready = {factor: _ready(factor, pending[factor], env, waiting) for factor in group}
            if len(group) > 1 or group[0].variable.declared.constraint:
                ready = ready if all(rows.all() for rows in ready.values()) else {}
            rows = {factor: pending[factor][chosen] for factor, chosen in ready.items() if chosen.any()}
            with np.errstate(all="ignore"):
                _fill(rows, env, values, rng)
            for factor, chosen in rows.items():
                for variable, mask in env.variable_of(ids := factor.ids[chosen]):
                    waiting[variable][ids[mask] - env.offsets[variable]] = NONE
                pending[factor] = np.setdiff1d(pending[factor], chosen)
        if sum(map(len, pending.values())) == before:
            raise Unknown("an order in which the parameters can be drawn one after another")
    return values


def with_stand_ins(prior: Prior, env: Environment, needed: frozenset[Variable]) -> Prior:
    """Give arbitrary values to the cells that cannot be drawn, where the `needed` parameters do not rest on them."""
    needed, factors = prior.above(env, needed), []
    for factor in prior.factors:
        holders = dict(env.variable_of(factor.ids)) if factor.kind is FactorKind.UNDRAWABLE else {}
        if holders and needed.isdisjoint(holders):
            factors += [Factor(FactorKind.IMPROPER, holder, factor.ids[mask, None]) for holder, mask in holders.items()]
        else:
            factors.append(factor)
    return replace(prior, factors=factors)


def _groups(factors: list[Factor]) -> list[list[Factor]]:
    """Group the factors of each constrained variable, since they are drawn together."""
    groups: dict[object, list[Factor]] = {}
    for factor in factors:
        groups.setdefault(factor.variable if factor.variable.declared.constraint else factor, []).append(factor)
    return list(groups.values())


def _path(factor: Factor, rows: Array) -> Path:
    return Path(rows, factor.variable, factor.ids[rows, 0], tuple(step.take(rows) for step in factor.steps))


def _ready(factor: Factor, rows: Array, env: Environment, waiting: dict[Variable, Array]) -> Array:
    path = _path(factor, rows)
    parents = [] if factor.sampler else limits(path, env) + [step.other for step in path.steps if step.other]
    parents += [View(env, parent, len(rows)) for parent in factor.parents]
    if factor.applied:
        parents += factor.applied.take(rows).arguments + factor.applied.take(rows).limits
    return np.all([np.ones(len(rows), bool), *(latest(view, waiting) == NONE for view in parents)], axis=0)


def _fill(rows: dict[Factor, Array], env: Environment, values: dict[Variable, Array], rng: np.random.Generator) -> None:
    if not rows:
        return
    variable = next(iter(rows)).variable
    variable_values, offset, kind = values[variable], env.offsets[variable], kind_of(variable)

    def draw(into: dict[Variable, Array]) -> Array:
        for factor, chosen in rows.items():
            ids, drawn = factor.ids[chosen], _draw(factor, chosen, env, rng)
            for holder, mask in env.variable_of(ids):
                into[holder][ids[mask] - env.offsets[holder]] = np.broadcast_to(drawn, (*ids.shape, env.width))[mask]
        return into[variable]

    draw(values)
    if any(factor.sampler for factor in rows):
        return
    if kind == "sum_to_zero":
        shaped = variable_values.reshape(*env.shapes[variable], -1)
        for axis in (-2, -3) if variable.type.base == "matrix" else (-2,):
            shaped -= shaped.mean(axis=axis, keepdims=True)
    elif kind.endswith("ordered"):
        cells = blocks(env, variable) - offset
        # Sorting is exact for identical priors. Unlike ones are drawn again until they come out in order.
        alike = len(rows) == 1 and all(_alike(factor, cells.shape, env) for factor in rows)
        for _ in range(0 if alike or any(factor.kind is FactorKind.IMPROPER for factor in rows) else 10_000):
            disordered = (np.diff(variable_values[cells], axis=1) <= 0).any(axis=1, keepdims=True)
            if not disordered.any():
                break
            variable_values[cells] = np.where(
                disordered, draw({variable: variable_values.copy()})[cells], variable_values[cells]
            )
        else:
            if not alike and all(factor.kind is not FactorKind.IMPROPER for factor in rows):
                raise Unknown(f"draws of `{variable.name}` that are in order")
        variable_values[cells] = np.sort(variable_values[cells], axis=1)


def _alike(factor: Factor, shape: tuple[int, ...], env: Environment) -> bool:
    arguments = factor.applied.within(env).arguments if factor.applied else []
    order = np.argsort(factor.ids[:, 0])
    return not any(np.ptp(view.values()[order].reshape(*shape, -1), axis=1).any() for view in arguments)


def _draw(factor: Factor, rows: Array, env: Environment, rng: np.random.Generator) -> Array:
    """Draw from some rows of a factor: (rows, cells, draws)."""
    shape, kind = (len(rows), factor.ids.shape[1], env.width), kind_of(factor.variable)
    if factor.sampler:
        return factor.sampler(env, rng)[None]
    no_stand_in = factor.kind is FactorKind.IMPROPER and kind not in ("", "ordered", "positive_ordered", "sum_to_zero")
    if no_stand_in or factor.kind is FactorKind.UNDRAWABLE:
        raise Unknown(f"draws from the prior of `{factor.variable.name}`")
    if factor.applied and factor.applied.use.rule.ranks[0]:
        try:
            return np.moveaxis(_multivariate(factor.applied.take(rows).within(env), shape, rng), 1, -1).reshape(shape)
        except ValueError:
            raise Unknown(f"draws of `{factor.variable.name}` from a prior with invalid arguments") from None
    if factor.kind is FactorKind.FLAT and kind:
        return np.moveaxis(_uniform_on(kind, shape, rng), 1, -1).reshape(shape)
    uniform, path = rng.random(shape[::2]), _path(factor, rows)
    low, high = bounds(env, factor.variable, path.ids - env.offsets[factor.variable])
    if factor.integral and factor.integral.quantile:
        return factor.integral.quantile(uniform)[:, None]
    if factor.applied is None:
        sizes = np.where(np.isfinite(low + high), 1, 10 ** (uniform - 0.5))
        wide = within(rng.normal(size=uniform.shape) * sizes, low, high)
        return (low + uniform * (high - low) if factor.kind is FactorKind.FLAT else wide)[:, None]
    x = quantiles(factor.applied.take(rows).within(env), uniform, *(image(path, env) or (low, high)))
    for step in reversed(path.steps):
        x = step.backward(x, env)
    return x[:, None]


def _argument(view: View, k: int) -> Array:
    """Evaluate an argument as (rows, draws, ...), with its own dimensions last."""
    values = view.elements()[1].values()
    dims = [k] * (view.expr.type.rank - len(view.at))
    shaped = np.broadcast_to(values, (len(values), view.env.width)).reshape(view.n, *dims, -1)
    return np.moveaxis(shaped, -1, 1)


def _multivariate(applied: Applied, shape: tuple[int, int, int], rng: np.random.Generator) -> Array:
    """Draw from a multivariate distribution: (rows, draws, ...)."""
    family, (rows, cells, n) = applied.use.family, shape
    k = cells if applied.use.rule.ranks[0] == 1 else round(cells**0.5)
    *first, last = (_argument(view, k) for view in applied.arguments)
    if family == "dirichlet":
        return scipy.special.softmax(np.log(rng.gamma(last + 1)) + np.log(rng.random(last.shape)) / last, axis=-1)
    if family.startswith("lkj_corr"):
        factor = _lkj(last, k, rng)
        return factor if family.endswith("cholesky") else factor @ factor.mT
    if not family.startswith(("multi_normal", "multi_student_t", "wishart", "inv_wishart")):
        raise Unknown(f"draws from `{family}`")
    root = last if family.endswith("cholesky") else _root(last, inverse=family.endswith("prec"))
    if "wishart" in family:
        # Bartlett's decomposition.
        below = np.tril(rng.normal(size=(rows, n, k, k)), -1)
        triangle = below + np.eye(k) * np.sqrt(rng.chisquare(first[0][..., None] - np.arange(k)))[..., None]
        factor = root @ (np.linalg.inv(triangle).mT if family.startswith("inv") else triangle)
        return np.linalg.cholesky(factor @ factor.mT) if family.endswith("cholesky") else factor @ factor.mT
    noise = (root @ rng.normal(size=(rows, n, k, 1)))[..., 0]
    if "student_t" in family:
        noise = noise * np.sqrt(first[0] / rng.chisquare(first[0]))[..., None]
    return first[-1] + noise


def _root(covariance: Array, *, inverse: bool) -> Array:
    """Return a square root that rounding cannot make fail, as it can a Cholesky factor."""
    sizes, directions = np.linalg.eigh(np.nan_to_num(covariance))
    return directions * (np.abs(sizes) ** (-0.5 if inverse else 0.5))[..., None, :]


def _lkj(eta: Array, k: int, rng: np.random.Generator, *, flat_factor: bool = False) -> Array:
    """Draw Cholesky factors by the onion method: each row is a direction and a squared length."""
    factor = np.zeros((*eta.shape, k, k))
    factor[..., 0, 0] = 1
    for i in range(1, k):
        length = rng.beta(i / 2, eta + (0 if flat_factor else (k - 1 - i) / 2))
        direction = rng.normal(size=(*eta.shape, i))
        factor[..., i, :i] = direction * (np.sqrt(length) / np.linalg.norm(direction, axis=-1))[..., None]
        factor[..., i, i] = np.sqrt(1 - length)
    return factor


def _uniform_on(kind: str, shape: tuple[int, int, int], rng: np.random.Generator) -> Array:
    rows, cells, n = shape
    if kind == "simplex":
        return rng.dirichlet(np.ones(cells), (rows, n))
    if kind in ("unit_vector", "sum_to_zero"):
        direction = rng.normal(size=(rows, n, cells))
        return direction / np.linalg.norm(direction, axis=-1, keepdims=True)
    factor = _lkj(np.ones((rows, n)), round(cells**0.5), rng, flat_factor=kind == "cholesky_factor_corr")
    return factor if kind == "cholesky_factor_corr" else factor @ factor.mT
