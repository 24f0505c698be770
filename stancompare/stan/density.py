"""Evaluate a compiled program with its data, through BridgeStan. This only ever runs in a worker process."""

import ctypes
from collections.abc import Callable, Iterator
from pathlib import Path

import bridgestan
import numpy as np

from stancompare.arrays import Array

BLOCK = 2**22
"""The most numbers that one block of constrained values holds."""


class StanError(RuntimeError):
    """The program failed for another reason than a rejected point, such as an index out of range."""


class Density:
    """Points are rows on the unconstrained scale. Every constant of the density is kept."""

    def __init__(self, library: Path, data_json: str, *, seed: int, threads: int = 1, jacobian: bool = True) -> None:
        self.model = bridgestan.StanModel(library, data_json, seed=seed, capture_stan_prints=False, warn=False)
        self.dimension: int = self.model.param_unc_num()
        self.seed = seed
        self.cores: Callable[[], int] = lambda: threads
        self.jacobian = jacobian
        self.rejected = 0
        """How many points Stan has rejected so far."""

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
        gradients[np.isneginf(values)] = 0
        return values, gradients

    def gradient(self, points: Array) -> Array:
        return self.value_and_gradient(points)[1]

    def hessian(self, point: Array) -> Array:
        """Map (k,) to (k, k), all NaN where Stan rejects a point close by."""
        try:
            return np.array(self.model.log_density_hessian(np.array(point), propto=False, jacobian=self.jacobian)[2])
        except RuntimeError:
            return np.full((self.dimension, self.dimension), np.nan)

    def complaint(self, point: Array) -> str | None:
        """Return Stan's reason for rejecting a point, if it does."""
        try:
            value = self.model.log_density(np.array(point), propto=False, jacobian=self.jacobian)
        except RuntimeError as error:
            return str(error)
        return "the log density is nan" if np.isnan(value) else None

    def names(self, *, transformed: bool = False, generated: bool = False) -> list[str]:
        """Return the columns of `constrain`, such as `theta.2.1`. The first index runs fastest."""
        return [name for name in self.model.param_names(include_tp=transformed, include_gq=generated) if name]

    def unconstrained_names(self) -> list[str]:
        return [name for name in self.model.param_unc_names() if name]

    def constrain(
        self, points: Array, *, transformed: bool = False, generated: bool = False, first: int | None = 0
    ) -> Array:
        """Map (n, k) to (n, columns), NaN in a rejected row. Row i uses the random stream `first` + i.

        Starting a stream takes longer than a small model does, so `first` should be None if nothing is random.
        """
        out = np.empty((len(points), self.model.param_num(include_tp=transformed, include_gq=generated)))
        flags = ctypes.c_bool(transformed), ctypes.c_bool(generated)
        # Stream 0 belongs to transformed data, and the low ones to the sampler's chains.
        streams = ctypes.c_uint(self.seed), ctypes.c_uint(0 if first is None else 2**20 + first)
        self._call("sc_constrain", [*flags, *streams], self._rows(points, self.dimension), out)
        return out

    def generate(self, points: Array, *, transformed: bool = False, random: bool = True) -> Iterator[Array]:
        """Yield the generated quantities at each point, in blocks of rows that bound the memory."""
        parameters = self.model.param_num()
        rows = max(1, BLOCK // max(1, self.model.param_num(include_tp=transformed, include_gq=True)))
        for first in range(0, len(points), rows):
            block, stream = points[first : first + rows], first if random else None
            yield self.constrain(block, transformed=transformed, generated=True, first=stream)[:, parameters:]

    def unconstrain(self, values: Array) -> Array:
        """Map (n, columns) to (n, k), NaN in a row that breaks a constraint."""
        out = np.empty((len(values), self.dimension))
        self._call("sc_unconstrain", [], self._rows(values, self.model.param_num()), out)
        return out

    def _evaluate(self, points: Array, gradients: Array | None) -> Array:
        values = np.empty(len(points))
        rows = self._rows(points, self.dimension)
        self._call("sc_log_density", [ctypes.c_bool(self.jacobian)], rows, values, gradients)
        rejected = np.isnan(values)
        self.rejected += int(rejected.sum())
        values[rejected] = -np.inf
        return values

    @staticmethod
    def _rows(rows: Array, width: int) -> Array:
        rows = np.ascontiguousarray(rows, dtype=np.float64)
        if rows.shape[1:] != (width,):
            raise ValueError(f"expected rows of length {width}, not an array of shape {rows.shape}")
        return rows

    def _call(self, name: str, options: list[object], rows: Array, *outputs: Array | None) -> None:
        error = ctypes.c_char_p()
        arrays = [ctypes.c_void_p(None if array is None else array.ctypes.data) for array in (rows, *outputs)]
        sizes = ctypes.c_long(len(rows)), ctypes.c_int(self.threads)
        function = getattr(self.model.stanlib, name)
        if function(ctypes.c_void_p(self.model.model), *options, *sizes, *arrays, ctypes.byref(error)):
            message = (error.value or b"").decode(errors="replace")
            self.model.stanlib.bs_free_error_msg(error)
            raise StanError(message)
