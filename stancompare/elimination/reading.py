"""Read a mixed model's design from its traced program. Formulas and users' programs are read alike."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.audit import Analysis
from stancompare.elimination.design import Design, StudentPriors
from stancompare.language import syntax as s
from stancompare.symbolic.canonical import Unknown, sizes
from stancompare.symbolic.evaluate import Applied, positions
from stancompare.symbolic.graph import Variable, reads, varies
from stancompare.symbolic.linear import NotLinear, Summand, expanded, linear_parts, whole
from stancompare.symbolic.target import WHITENINGS, widened
from stancompare.symbolic.terms import Term
from stancompare.symbolic.views import Environment, View, cases, keys, spread

MOST_SCALES = 64
"""A normal likelihood with more distinct scales is treated as another family, since each multiplies the columns."""
TRIALS = 3
"""Two products of hubs that are in one ratio at this many random points are taken to be in that ratio everywhere."""


class _Rows(NamedTuple):
    """These are the summands of every row, and the fields of `Design` with the same names."""

    summands: list[Summand]
    weights: Array
    units: Array
    normal_rows: int
    priors: StudentPriors


@dataclass(frozen=True)
class Reader:
    analysis: Analysis
    columns: Mapping[str, list[int]]
    """The coordinates of each variable."""
    env_at: Callable[[Array], Environment]
    cells: Array
    """The first cell of each observation."""
    log_likelihood: Callable[[Array], Array]

    def design(self, candidates: frozenset[Variable]) -> Design | None:
        """Take as many of the `candidates` for effects as can be. Return None if none can."""
        dimension = sum(map(len, self.columns.values()))
        with contextlib.suppress(Unknown, RecursionError), np.errstate(all="ignore"):
            trial = self._env(np.random.default_rng(0).uniform(-1, 1, (TRIALS, dimension)))
            while candidates:
                try:
                    return self._assembled(self._rows(candidates, trial), trial)
                except NotLinear as obstacle:
                    candidates -= obstacle.variables
        return None

    def _size(self, variables: frozenset[Variable]) -> int:
        return sum(len(self.columns[variable.name]) for variable in variables)

    def _env(self, points: Array) -> Environment:
        return widened(self.env_at(points))

    def _rows(self, effects: frozenset[Variable], trial: Environment) -> _Rows:
        terms = [(term, np.full(term.n, -1)) for term in self.analysis.rest or ()]
        for share in self.analysis.likelihood.shares:
            term = replace(share.term.take(share.rows), coefficient=share.weight)
            terms.append((term, np.searchsorted(self.cells, share.unit)))
        summands, weights, units, t_priors = [], [np.empty(0)], [np.empty(0, int)], [np.empty((4, 0))]
        predictors: list[list[Summand]] = []
        for term, of_rows in terms:
            if not term.n or effects.isdisjoint(reads(term.view.expr)):
                continue
            if term.trouble:
                raise NotLinear(effects & reads(term.view.expr))
            if residuals := _residuals(term, effects, trial if of_rows[0] >= 0 else None):
                first, (owners, parts) = sum(map(len, weights)), residuals
                summands += [replace(part, rows=first + part.rows) for part in parts]
                weights.append(term.coefficient[owners])
                units.append(of_rows[owners])
            elif of_rows[0] < 0:
                if (fields := self._t_prior(term, effects)) is None:
                    raise NotLinear(effects & reads(term.view.expr))
                t_priors.append(fields)
            else:
                for operand in term.applied.operands if term.applied else [term.view]:
                    start = replace(whole(operand), rows=of_rows)
                    predictors += linear_parts(start.take(*operand.elements()), effects)
        normal_rows, others = sum(map(len, weights)), self._one_for_each(predictors)
        observed = np.unique(np.concatenate([units[0], *(part.rows for part in others)]))
        summands += [replace(part, rows=normal_rows + np.searchsorted(observed, part.rows)) for part in others]
        columns, *arguments = np.hstack(t_priors)
        both = np.hstack([*weights, np.ones(len(observed))]), np.hstack([*units, observed])
        return _Rows(summands, *both, normal_rows, StudentPriors(columns.astype(int), *arguments))

    def _t_prior(self, term: Term, effects: frozenset[Variable]) -> Array | None:
        """Return the fields of `StudentPriors`, if this term of the prior is one."""
        applied = term.applied
        if not (applied and term.is_density and applied.use.family in ("cauchy", "student_t")):
            return None
        if any(varies(argument.expr) for argument in applied.arguments):
            return None
        parts, (*freedom, centre, scale) = cases(applied.variate), (view.constants() for view in applied.arguments)
        columns = np.empty(term.n)
        for rows, view in parts:
            declared = view.expr.declared if isinstance(view.expr, Variable) and view.expr in effects else None
            if declared is None or declared.multiplier or declared.has_offset:
                return None
            columns[rows] = self._coordinates(view)
        return np.array([columns, freedom[0] if freedom else np.ones(term.n), centre, scale])

    def _one_for_each(self, predictors: list[list[Summand]]) -> list[Summand]:
        """Keep one predictor for each observation. Any other must hold the same effects, as in `beta(m*k, k-m*k)`."""

        def variables(parts: list[Summand]) -> frozenset[Variable]:
            return frozenset().union(*(reads(part.view.expr) for part in parts))

        predictors = sorted(predictors, key=lambda parts: -self._size(variables(parts)))
        owner, kept = np.full(len(self.cells), -1), []
        for number, parts in enumerate(predictors):
            rows = np.concatenate([part.rows for part in parts])
            for earlier in np.setdiff1d(owner[rows], -1):
                first, second = variables(predictors[earlier]), variables(parts)
                if first != second:
                    is_variant = 2 * self._size(first & second) > self._size(first)
                    raise NotLinear(first ^ second if is_variant else second)
            kept += [part.take(np.flatnonzero(owner[part.rows] < 0)) for part in parts]
            owner[rows[owner[rows] < 0]] = number
        return kept

    def _assembled(self, rows: _Rows, trial: Environment) -> Design | None:
        summands, weights, units, normal_rows, priors = rows
        summands = [part.take(np.flatnonzero(part.product(trial).any(axis=1))) for part in summands]
        if not (summands := [part for part in summands if part.view.n]):
            return None
        products = np.vstack([part.product(trial) for part in summands])
        coefficients = np.concatenate([part.coefficients for part in summands]) * products[:, 0]
        if not np.isfinite(coefficients).all():
            return None
        examples, kinds = _proportional(products)
        coordinates = np.concatenate([self._coordinates(part.view) for part in summands])
        _, firsts, columns = np.unique(keys([coordinates, kinds], len(kinds)), return_index=True, return_inverse=True)
        at = np.concatenate([part.rows for part in summands]), columns
        values = coefficients / products[examples[kinds], 0]
        matrix = scipy.sparse.csr_array((values, at), shape=(len(weights), len(firsts)))
        ends = np.cumsum([part.view.n for part in summands])
        chosen = np.split(examples, np.searchsorted(examples, ends[:-1]))
        few = [part.take(its - end + part.view.n) for part, its, end in zip(summands, chosen, ends, strict=True)]

        def multipliers(points: Array) -> Array:
            env = replace(self._env(points), memory={})
            return np.vstack([part.product(env) for part in few if part.view.n])

        variables = np.repeat(np.arange(len(self.columns)), list(map(len, self.columns.values())))
        of_columns, priors = (kinds[firsts], coordinates[firsts]), priors.take(np.isin(priors.columns, coordinates))
        return Design(
            matrix, *of_columns, variables, multipliers, weights, normal_rows, units, self.log_likelihood, priors
        )

    def _coordinates(self, view: View) -> Array:
        assert isinstance(view.expr, Variable)
        return coordinates_of(view.env, view.expr, self.columns[view.expr.name])[positions(view)]


def coordinates_of(env: Environment, variable: Variable, columns: list[int]) -> Array:
    """Return the coordinate of each of a variable's cells. Stan lays out an array by rows, but a matrix by columns."""
    if variable.type.base != "matrix":
        return np.array(columns)
    *outer, height, width = env.shapes[variable]
    return np.reshape(columns, (*outer, width, height)).mT.ravel()


def _proportional(values: Array) -> tuple[Array, Array]:
    """Group the rows that are multiples of one another. Return each group's first row, rising, and each row's group."""
    ratios = (values[:, 1:] / values[:, :1]).astype(np.float32).view(np.int32).astype(np.int64)
    _, firsts, groups = np.unique(keys(list(ratios.T), len(values)), return_index=True, return_inverse=True)
    return np.sort(firsts), np.argsort(np.argsort(firsts))[groups]


def _residuals(
    term: Term, effects: frozenset[Variable], trial: Environment | None
) -> tuple[Array, list[Summand]] | None:
    """Return a normal term's standardised residuals: the row that each is from, and their summands.

    Return None for any other term. With `trial` points, a term with too many distinct scales is such another.
    """
    applied = term.applied
    if applied is None or not term.is_density or applied.use.limits or np.any(term.coefficient < 0):
        return None
    family, (variate, *arguments) = applied.use.family, applied.operands
    if family not in ("std_normal", "normal", "lognormal", *WHITENINGS):
        return None
    fixed = [*arguments[1:], *[variate] * (family == "lognormal")]
    if any(effects & reads(view.expr) for view in fixed):
        return None
    has_offset = any(variable.declared.has_offset for variable in effects & reads(variate.expr))
    if has_offset and arguments and (centres := effects & reads(arguments[0].expr)):
        raise NotLinear(centres)  # the offset, which is not traced, is most likely that centre
    scales = arguments[1] if family in ("normal", "lognormal") else None
    if trial and scales and len(_proportional(scales.within(trial).compact_values())[0]) > MOST_SCALES:
        return None
    owners, starts = _standardised(applied)
    try:
        return owners, [part for start in starts for part in expanded(start, effects)]
    except NotLinear:
        if trial is None:
            raise
        return None


def _standardised(applied: Applied) -> tuple[Array, Iterator[Summand]]:
    variate, *arguments = applied.operands
    sides = list(zip((variate, *arguments[:1]), (1, -1), strict=False))
    if applied.use.family not in WHITENINGS:
        starts = (whole(view).to(view, sign) for view, sign in sides)
        return np.arange(variate.n), (start.times(arguments[1], -1) if arguments else start for start in starts)
    # Residual i of a vector is the sum over j of whitening[i, j] * (variate[j] - centre[j]).
    lengths = variate.integers(sizes(variate.expr)[-1])
    owners, i = spread(lengths)
    rows, j = spread(lengths[owners])
    spread_of = arguments[1]
    whitening = s.Call(s.MATRIX, WHITENINGS[applied.use.family], (spread_of.expr,))
    factor = spread_of.take(owners[rows]).of(whitening, (i[rows], j))
    views = ((view.take(owners[rows]), sign) for view, sign in sides)
    return owners, (
        Summand(view.of(view.expr, (*view.at, j)), rows, np.full(len(rows), sign), ((factor, 1.0),))
        for view, sign in views
    )
