"""Asking the compiled program whether a likelihood that the audit cannot follow adds up to 1.

The likelihood is written as a product of steps, each of which brings in one observation, and every step must conserve
mass: summed or integrated over that observation, it gives what the steps before it gave. Where the rows' own values add
up to that of the whole data, each row is taken alone, and a row of several cells grows column by column, as a capture
history does. Otherwise the rows are a series, as in a forward algorithm, and each is added to those before it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Protocol

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.likelihood.totals import (
    Totals,
    are_zero,
    constant_totals,
    log_areas,
    log_shares,
    log_sums,
    supports,
)
from stancompare.language.rows import RowProgram
from stancompare.symbolic.graph import Variable
from stancompare.symbolic.random_points import bounds
from stancompare.symbolic.views import Environment

SIZES = (0.5, 0.02, 1.5, 0.5, 0.0005)
"""The standard deviations of the unconstrained parameter values that are tried."""
MEMORY = 5
"""How many rows of a series each step is tried with. A few steps are also tried with all the rows before them."""
MOST_NUMBERS = 4_000_000


class Answers(Protocol):
    """A compiled row program (`language.rows`) with its data."""

    @property
    def dimension(self) -> int: ...

    def __call__(self, points: Array, count: int = 1) -> Array:
        """Take unconstrained points (n, dimension) to the answers (n, count), with NaN where Stan rejects a point."""


Ask = Callable[[RowProgram], Answers]


@dataclass(frozen=True)
class Step:
    """For each of some rows: the program on `lengths` rows that end there, over that without the new cells."""

    rows: Array
    lengths: Array
    columns: int
    cells: Array
    """The positions of the new cells among a row's values."""
    after_column: bool = False
    totalled: bool = False
    """Whether the cells are zeros and ones of which only the total is modelled. The step then has that one value."""
    given_total: bool = False
    """Whether the cells are counts whose total is taken as fixed, as in a multinomial distribution."""


@dataclass(frozen=True)
class AskedLikelihood:
    """Some statements of a row program, taken as the likelihood of some of its outcomes."""

    answers: Answers
    env: Environment
    inputs: Sequence[Variable]
    """The outcomes of the row program, of which `variables` are those that the likelihood is summed over."""
    variables: Sequence[Variable]
    chosen: Array
    columns: int
    """The last dimension of the outcome if it can be shortened, and else 1."""
    steps: tuple[Step, ...] = ()
    least: int = 0
    support: tuple[Array, Array] | None = None

    @cached_property
    def values(self) -> Array:
        """The data as (rows, cells), with the cells of all the inputs side by side."""
        return np.hstack([self._by_row(self.env.data[variable.name]) for variable in self.inputs]).astype(float)

    @cached_property
    def ids(self) -> Array:
        """The id of each cell in `values`."""
        cells = [self.env.offsets[variable] + np.arange(self.env.size(variable)) for variable in self.inputs]
        return np.hstack(list(map(self._by_row, cells)))

    @cached_property
    def points(self) -> Array:
        """Unconstrained values of the user's parameters, at which the data have a density."""
        width = self.answers.dimension - 3 - len(self.chosen) - self.values.shape[1]
        points = np.random.default_rng(1).normal(size=(len(SIZES), width)) * np.array(SIZES)[:, None]
        return points[np.isfinite(self.whole(points))]

    @property
    def independent(self) -> bool:
        return bool((self.steps[0].lengths == 1).all())

    def _by_row(self, values: Array) -> Array:
        return values.reshape(self.env.shapes[self.inputs[0]][0], -1)

    def _asked(self, points: Array, rows: Array, lengths: Array, columns: int, values: Array, count: int = 1) -> Array:
        """The first axis of each argument is that of the questions, or has length 1."""
        parts = points, rows[:, None] + 1, lengths[:, None], np.array([[columns]]), self.chosen[None], values
        n, block = max(map(len, parts)), max(1, MOST_NUMBERS // (self.answers.dimension + count))
        parts = tuple(np.broadcast_to(part, (n, part.shape[1])) for part in parts)  # type: ignore[assignment]
        blocks = (np.hstack([part[first : first + block] for part in parts]) for first in range(0, n, block))
        return np.vstack([self.answers(questions, count) for questions in blocks])

    def whole(self, points: Array) -> Array:
        """Return the log likelihood of all the data at each point."""
        n = np.array([len(self.values)])
        return self._asked(points, n - 1, n, self.columns, self.values[-1:])[:, 0]

    def pointwise(self, points: Array) -> Array:
        """Return the log likelihood of each row alone, as (points, rows)."""
        return self._asked(points, np.zeros(1), np.ones(1), self.columns, self.values[:1], len(self.values))

    def added(self, step: Step, point: Array, at: Array, values: Array) -> Array:
        """Return what rows `at` of a step add with new values for its cells: (rows, width, cells) -> (rows, width)."""
        rows, lengths, width = step.rows[at], step.lengths[at], values.shape[1]
        changed = np.repeat(self.values[rows], width, axis=0)
        values = values.reshape(len(changed), -1)
        changed[:, step.cells] = np.arange(len(step.cells)) < values if step.totalled else values
        after = self._asked(point[None], np.repeat(rows, width), np.repeat(lengths, width), step.columns, changed)
        before = np.zeros((len(rows), 1))
        if step.after_column:
            before = self._asked(point[None], rows, lengths, step.columns - 1, self.values[rows])
        elif (later := lengths > 1).any():
            earlier = rows[later] - 1
            before[later] = self._asked(point[None], earlier, lengths[later] - 1, step.columns, self.values[earlier])
        # A history with no capture yet may be outside what the program can evaluate. It has then added nothing.
        return after.reshape(-1, width) - np.nan_to_num(before, nan=0, neginf=-np.inf)

    def observed(self, step: Step) -> Array:
        """Return the values that a step brings in, as (rows, values)."""
        values = self.values[step.rows][:, step.cells]
        return values.sum(axis=1, keepdims=True) if step.totalled else values

    def covering(self, step: Step) -> Step:
        """Leave out the rows whose observed cells add nothing: those are conditioned on, or coded as missing."""
        every, observed = np.arange(len(step.rows)), self.observed(step)[:, None]
        added = np.hstack([self.added(step, point, every, observed) for point in self.points])
        adds = (np.abs(np.nan_to_num(added, nan=0)) > 1e-13).any(axis=1)
        return replace(step, rows=step.rows[adds], lengths=step.lengths[adds])

    def totals(self, step: Step, point: Array, at: Array) -> Totals:
        """Sum over the step's whole numbers, and integrate over its one real number if it has one."""
        observed = self.observed(step)
        if step.given_total:
            return log_shares(partial(self.added, step, point), at, observed[at])
        real = np.arange(observed.shape[1]) == (0 if self.support else -1)
        unsure = np.zeros(len(step.rows), bool)

        def given(point: Array, rows: Array, whole_numbers: Array) -> Array:
            def log_density(rows: Array, x: Array) -> Array:
                values = np.empty((*x.shape, len(real)))
                values[..., real], values[..., ~real] = x[..., None], whole_numbers
                return self.added(step, point, rows, values)

            if self.support is None:
                return log_density(rows, np.zeros((len(rows), 1)))[:, 0]
            low, high = (end[step.rows[rows]] for end in self.support)
            areas = log_areas(log_density, rows, low, high, observed[rows, :1])
            unsure[rows] |= areas.unsure
            return areas.logs

        if real.all():
            return Totals(given(point, at, np.zeros(0)), unsure[at])
        most = 1 if self.support else bounds(self.env, self.variables[0])[1].max()
        most = len(step.cells) if step.totalled else most
        sums = log_sums(
            partial(given, point), partial(given, self.points[-1]), at, observed[at][:, ~real], self.least, most
        )
        return Totals(sums.logs, sums.unsure | unsure[at])

    def holds_at(self, points: Array) -> bool:
        """Tell whether no step clearly loses or gains mass at these points, in a sample of its rows."""
        for step, point in product(self.steps, points):
            totals = self.totals(step, point, np.arange(len(step.rows))[:: -(-len(step.rows) // 200)])
            if not are_zero(totals.logs[~totals.unsure]):
                return False
        return True

    def has_atom(self, step: Step) -> bool:
        """Tell whether an observed real value has a term of its own, which no integral would meet."""
        observed = np.repeat(self.observed(step)[:, None], 3, axis=1)
        observed[..., 0] += np.spacing(observed[..., 0]) * [0, -4, 4]
        added = self.added(step, self.points[0], np.arange(len(step.rows)), observed)
        return not np.isclose(added[:, :1], added[:, 1:], rtol=1e-6, atol=1e-6).any(axis=1).all()


def with_steps(likelihood: AskedLikelihood) -> Iterator[AskedLikelihood]:
    """Give each way in which the likelihood may be a product of steps, with each sample space that it may have."""
    if len(likelihood.points) < 2:
        return
    outcome, env = likelihood.variables[0], likelihood.env
    low, high = (end.reshape(len(likelihood.values), -1) for end in bounds(env, outcome))
    for steps in _factorisations(likelihood):
        stepped = replace(likelihood, steps=tuple(step for step in map(likelihood.covering, steps) if len(step.rows)))
        if not stepped.steps:
            continue
        if outcome.type.base == "int":
            smallest = min(likelihood.observed(step).min() for step in stepped.steps)
            yield from (replace(stepped, least=least) for least in (0, 1) if low.min() <= least <= smallest)
        elif not any(map(stepped.has_atom, stepped.steps)):
            declared = low.min(axis=1, keepdims=True), high.max(axis=1, keepdims=True)
            observed = np.full(likelihood.values.shape, np.nan)
            for step in stepped.steps:
                observed[step.rows, step.cells[0]] = likelihood.values[step.rows, step.cells[0]]
            yield from (replace(stepped, support=ends) for ends in supports(observed, declared))


def _factorisations(likelihood: AskedLikelihood) -> Iterator[list[Step]]:
    n, columns, env = len(likelihood.values), likelihood.columns, likelihood.env
    rows, ones = np.arange(n), np.ones(n, int)
    by_variable = [likelihood.ids[0] - env.offsets[variable] for variable in likelihood.variables]
    sizes = [env.size(variable) for variable in likelihood.variables]
    cells = np.concatenate(
        [np.flatnonzero((at >= 0) & (at < size)) for at, size in zip(by_variable, sizes, strict=True)]
    )
    whole_row = likelihood.variables[0].type.base == "int" or sizes[0] == n
    points = likelihood.points
    if np.allclose(likelihood.pointwise(points).sum(axis=1), likelihood.whole(points), rtol=1e-9, atol=1e-7):
        if len(cells) > 1 and _reads_only_totals(
            likelihood, by_total := Step(rows, ones, columns, cells, totalled=True)
        ):
            yield [by_total]
        if columns > 1 and len(sizes) == 1 and (whole_row or len(cells) == columns):
            yield [Step(rows, ones, at + 1, cells[at::columns], after_column=at > 0) for at in range(columns)]
        if whole_row and len(cells) <= 12:
            yield [Step(rows, ones, columns, cells)]
        if len(cells) > 1 and likelihood.variables[0].type.base == "int":
            yield [Step(rows, ones, columns, cells, given_total=True)]
    elif whole_row and len(cells) <= 12:
        some = np.unique(np.linspace(min(MEMORY, n - 1), n - 1, 4).astype(int))
        yield [Step(rows, np.minimum(rows + 1, MEMORY), columns, cells), Step(some, some + 1, columns, cells)]


def _reads_only_totals(likelihood: AskedLikelihood, step: Step) -> bool:
    if not np.isin(likelihood.values[:, step.cells], (0, 1)).all():
        return False
    ones_first = likelihood.added(step, likelihood.points[0], step.rows, likelihood.observed(step)[:, None])
    return np.allclose(ones_first[:, 0], likelihood.pointwise(likelihood.points[:1])[0], rtol=1e-10, atol=0)


def log_totals(likelihood: AskedLikelihood, points: Array, *, short_is_unsure: bool = False) -> list[Array] | None:
    """Return each step's log total in each of its rows, if those are the same at all the points.

    A sum over a latent count falls short at parameter values that the posterior may never reach. With
    `short_is_unsure` such values are passed over, and the test must be repeated at posterior draws.
    """
    results = []
    for step in likelihood.steps:

        def totals_at(point: int, rows: Array, step: Step = step) -> Totals:
            totals = likelihood.totals(step, points[point], rows)
            return replace(totals, unsure=totals.unsure | ((totals.logs < -1e-7) & short_is_unsure))

        if (logs := constant_totals(totals_at, len(step.rows), len(points))) is None:
            return None
        results.append(logs)
    return results
