"""Evaluate a program with its data, on either engine. This only ever runs in a worker process."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from typing import Protocol

import bridgestan
import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.far_tails import continued
from stancompare.stan.errors import StanError
from stancompare.stan.plan import Plan

SMALL_BLOCK, LARGEST_BLOCK = 2**18, 2**21
"""A block of constrained values should fit in the processor's cache, but have enough rows for many threads."""
FEW_COLUMNS = 20
WORTH_A_THREAD = 2e-4
"""A call of fewer seconds is over before a second thread has started."""
MOST_REPEATS = 40_000
"""So many tries are all but sure to repeat a random failure that struck once in 4,000 draws."""


class Evaluator(Protocol):
    """One program with its data, in an engine. Arrays have a row for each point, and NaN where Stan rejects it."""

    model: bridgestan.StanModel
    seed: int
    least_threaded_row: float
    """The seconds that a row must take for threads to be of use."""

    def log_density(self, points: Array, gradients: Array | None, jacobian: bool, threads: int) -> Array:
        """Return the values, with every constant, and fill in the gradients."""

    def constrain(
        self, points: Array, out: Array, transformed: bool, generated: bool, first: int | None, threads: int
    ) -> None: ...

    def unconstrain(self, values: Array, out: Array, threads: int) -> None: ...

    def tape_sizes(self, points: Array) -> Array:
        """Count the values that are recorded for a gradient, which are none for an engine that keeps no tape."""

    def curvatures(self, point: Array, jacobian: bool, threads: int) -> Array:
        """Return the gradient's derivative along each axis, or raise RuntimeError."""

    def checked_log_density(self, point: Array, jacobian: bool) -> float:
        """Raise RuntimeError with Stan's message if it rejects the point."""

    def run_chains(self, plan: Plan, threads: int) -> tuple[Array, Array]:
        """Return the sampler's `STATS`, and columns that start with the parameters: both (chain, draw, column)."""


class Runnable(Protocol):
    """A program that an engine has made ready."""

    @property
    def is_trusted(self) -> bool:
        """Say whether its numbers may be used without being confirmed."""

    def read(self, data_json: str, seed: int, *, has_jacobian: bool = True, like: Evaluator | None = None) -> Evaluator:
        """`has_jacobian` is false if, with these data, the program takes the Jacobian out of its target itself.

        `like` has the same parameters and bounds, so what is known of those need not be read again.
        """


class Density:
    """Points are rows on the unconstrained scale. Every constant of the density is kept."""

    def __init__(self, evaluator: Evaluator, *, threads: int = 1, jacobian: bool = True) -> None:
        self.evaluator, self.model, self.seed = evaluator, evaluator.model, evaluator.seed
        self.dimension: int = self.model.param_unc_num()
        self.cores: Callable[[], int] = lambda: threads
        self.jacobian = jacobian
        self.limits = np.outer([-np.inf, np.inf], np.ones(self.dimension))
        """Beyond these values (2, k) Stan's own density loses its digits, and a straight tail is continued instead."""
        self._row_seconds: dict[str, float] = {}
        """What a row took last time, by kind of call. This decides the threads, on which no number depends."""

    @property
    def threads(self) -> int:
        """Return how many threads may be used now. That grows as the jobs beside this one finish."""
        return self.cores()

    def log_density(self, points: Array) -> Array:
        """Map (n, k) to (n,), with -inf where Stan rejects the point."""
        return self._evaluate(points, None)

    def value_and_gradient(self, points: Array) -> tuple[Array, Array]:
        """Map (n, k) to (n,) and (n, k), with -inf and zeros where Stan rejects the point."""
        gradients = np.zeros((len(points), self.dimension))
        values = self._evaluate(points, gradients)
        gradients[values == -np.inf] = 0
        return values, gradients

    def gradient(self, points: Array) -> Array:
        return self.value_and_gradient(points)[1]

    def hessian(self, point: Array) -> Array:
        """Map (k,) to (k, k), all NaN where Stan rejects a point close by."""
        # Each thread keeps memory in proportion to the data, which a few columns would not repay.
        threads = self._threads_for("gradient", self.dimension / 10) if self.dimension > FEW_COLUMNS else 1
        try:
            hessian = self.evaluator.curvatures(np.array(point, float), self.jacobian, threads)
            return (hessian + hessian.T) / 2
        except RuntimeError:
            return np.full((self.dimension, self.dimension), np.nan)

    def complaint(self, point: Array) -> str | None:
        """Return Stan's reason for rejecting a point, if it does."""
        try:
            value = self.evaluator.checked_log_density(np.array(point), self.jacobian)
        except RuntimeError as error:
            return str(error)
        return "the log density is nan" if np.isnan(value) else None

    def is_beyond(self, points: Array) -> Array:
        """Mark the coordinates (n, k) that lie beyond the limits."""
        return (points < self.limits[0]) | (points > self.limits[1])

    def tape_sizes(self, points: Array) -> Array:
        """Count the values that Stan records for a gradient at each point (n, k), with NaN where it rejects one."""
        return self.evaluator.tape_sizes(self._rows(points, self.dimension))

    def names(self, *, transformed: bool = False, generated: bool = False) -> list[str]:
        """Return the columns of `constrain`, such as `theta.2.1`. The first index runs fastest."""
        return [name for name in self.model.param_names(include_tp=transformed, include_gq=generated) if name]

    def unconstrained_names(self) -> list[str]:
        return [name for name in self.model.param_unc_names() if name]

    def constrain(
        self, points: Array, *, transformed: bool = False, generated: bool = False, first: int | None = 0
    ) -> Array:
        """Map (n, k) to (n, columns), NaN in a rejected row. Random numbers depend on `first`, the first row's number.

        Starting a stream takes longer than a small model does, so `first` should be None if nothing is random.
        """
        out = np.empty((len(points), self.model.param_num(include_tp=transformed, include_gq=generated)))
        with self._timed("outputs" if transformed or generated else "constrain", len(points)) as threads:
            self.evaluator.constrain(self._rows(points, self.dimension), out, transformed, generated, first, threads)
        return out

    def generate(self, points: Array) -> Iterator[Array]:
        """Yield generated quantities that are not random at each point, in blocks of rows."""
        for _, block in self._blocks(points, transformed=False):
            # A draw that was resampled twice, or at which a chain stood still, is computed once.
            new = np.r_[True, (block[1:] != block[:-1]).any(axis=1)]
            out = self.constrain(block[new], generated=True, first=None)[:, self.model.param_num() :]
            yield out if new.all() else out[np.cumsum(new) - 1]

    def derive(self, points: Array, plain: "Density") -> Iterator[tuple[Array, Array]]:
        """Yield blocks of the transformed parameters and generated quantities, and mark the rows that were lost.

        If one generated quantity throws, Stan gives none of that row's, and they are NaN. Its transformed parameters
        then come from `plain`, which is the same program without generated quantities.
        """

        def rows(block: Array, first: int) -> Array:
            try:
                return self.constrain(block, transformed=True, generated=True, first=first)
            except StanError:  # such as an index out of range, which ends the whole call
                if len(block) == 1:
                    return np.full((1, self.model.param_num(include_tp=True, include_gq=True)), np.nan)
                return np.vstack([rows(point[None], first + at) for at, point in enumerate(block)])

        for first, block in self._blocks(points, transformed=True):
            out = rows(block, first)
            if (lost := np.asarray(np.isnan(out).all(axis=1) & bool(out.size))).any():
                out[lost, : self.model.param_num(include_tp=True)] = plain.constrain(block[lost], transformed=True)
            yield out[:, self.model.param_num() :], lost

    def complaint_of_quantities(self, points: Array) -> str | None:
        """Return Stan's message when the generated quantities throw at one of these points, perhaps only by chance."""
        rng = self.model.new_rng(self.seed)
        try:
            for point in islice(cycle(np.array(points)), MOST_REPEATS):
                self.model.param_constrain(point, include_tp=True, include_gq=True, rng=rng)
        except RuntimeError as error:
            return str(error)
        return None

    def _blocks(self, points: Array, *, transformed: bool) -> Iterator[tuple[int, Array]]:
        """Split the points so that their output bounds the memory. Each block comes with its first row's number."""
        width = max(1, self.model.param_num(include_tp=transformed, include_gq=True))
        rows = max(1, SMALL_BLOCK // width, min(64, LARGEST_BLOCK // width))
        return ((first, points[first : first + rows]) for first in range(0, len(points), rows))

    def unconstrain(self, values: Array) -> Array:
        """Map (n, columns) to (n, k), NaN in a row that breaks a constraint."""
        out = np.empty((len(values), self.dimension))
        with self._timed("unconstrain", len(values)) as threads:
            self.evaluator.unconstrain(self._rows(values, self.model.param_num()), out, threads)
        return out

    def _evaluate(self, points: Array, gradients: Array | None) -> Array:
        points = self._rows(points, self.dimension)
        if not (self.jacobian and self.is_beyond(points).any()):
            return self._by_stan(points, gradients)
        values, slopes = continued(self._both_by_stan, points, self.limits)
        if (others := np.isnan(values)).any() and gradients is None:
            values[others] = self._by_stan(points[others], None)
        elif gradients is not None:
            values[others], slopes[others] = self._both_by_stan(points[others])
            gradients[:] = slopes
        return values

    def _both_by_stan(self, points: Array) -> tuple[Array, Array]:
        gradients = np.zeros((len(points), self.dimension))
        return self._by_stan(points, gradients), gradients

    def _by_stan(self, points: Array, gradients: Array | None) -> Array:
        with self._timed("value" if gradients is None else "gradient", len(points)) as threads:
            return np.fmax(self.evaluator.log_density(points, gradients, self.jacobian, threads), -np.inf)

    @staticmethod
    def _rows(rows: Array, width: int) -> Array:
        rows = np.ascontiguousarray(rows, dtype=np.float64)
        if rows.shape[1:] != (width,):
            raise ValueError(f"expected rows of length {width}, not an array of shape {rows.shape}")
        return rows

    def _threads_for(self, kind: str, rows: float) -> int:
        seconds = self._row_seconds.get(kind, 1)
        return self.threads if rows * seconds > WORTH_A_THREAD and seconds > self.evaluator.least_threaded_row else 1

    @contextmanager
    def _timed(self, kind: str, rows: int) -> Iterator[int]:
        """Give the threads for a call, and note what it took."""
        threads, began = self._threads_for(kind, rows), time.perf_counter()
        yield threads
        self._row_seconds[kind] = (time.perf_counter() - began) * min(threads / max(1, rows), 1)
