"""stanli's engine: evaluate a program through BridgeStan's C interface, and sample it, with no compile.

stanli gives only the density that its sampler needs, which has the Jacobian and lacks the constants of `~`. So the text
is respelt to keep its constants, and a second program, of the parameters alone, gives the Jacobian to subtract.
"""

import ctypes
import json
import re
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import count, repeat

import bridgestan
import numpy as np
import stanli

from stancompare.arrays import Array
from stancompare.language.constants import keeping_constants
from stancompare.language.rewrite import inside, parameters_alone
from stancompare.language.source import Source
from stancompare.stan.columns import STATS
from stancompare.stan.errors import MustCompile
from stancompare.stan.intervals import Intervals
from stancompare.stan.loading import stan_model
from stancompare.stan.plan import Plan

ROWS_OF_A_STREAM = 64
"""So many rows share a random stream, since starting one takes longer than a small model does."""

# stanli tells a fault of the program from a rejected point only by its words.
_FAULT = re.compile(r"\bindex\b.*out of|must (be the same|match in) size|miscounted|unsupported|^stanli (?!MIR check)")
_NOT_FINITE = re.compile(r"(?<=[\[,: ])(-?Infinity|NaN)(?=[\],}])")
_DECLARED, _BOUNDS = re.compile(r"(\w+)\s*[,;]"), re.compile(r"<[^;]*>")
"""These find at least every parameter's name, and every bound, in a block of parameters."""
_POINTER, _FLAG = ctypes.c_void_p, ctypes.c_bool
_DISCARD = ctypes.CFUNCTYPE(None, _POINTER, ctypes.c_int)(lambda *_: None)


@cache
def _library_path() -> str:
    return str(stanli.bridgestan_model(stan_code="model { }", capture_stan_prints=False).lib_path)


@cache
def _library() -> ctypes.CDLL:
    """Bind the calls with plain addresses, since checking an array's type takes longer than a small model does."""
    library = ctypes.CDLL(_library_path())
    library.bs_log_density.argtypes = [_POINTER, _FLAG, _FLAG, *[_POINTER] * 3]
    library.bs_log_density_gradient.argtypes = library.bs_param_constrain.argtypes = [
        _POINTER, _FLAG, _FLAG, *[_POINTER] * 4
    ]  # fmt: skip
    library.bs_param_unconstrain.argtypes = [_POINTER] * 4
    library.bs_rng_construct.restype = _POINTER
    library.bs_rng_destruct.argtypes = library.bs_free_error_msg.argtypes = [_POINTER]
    library.bs_set_print_callback(_DISCARD, None)
    return library


@dataclass(frozen=True)
class Program:
    whole: str
    parameters: str
    """Both are in stanli's intermediate form."""
    has_fixed_bounds: bool
    is_trusted = False

    def read(self, data_json: str, seed: int, *, has_jacobian: bool = True, like: object = None) -> "Interpreter":
        if "Infinity" in data_json or "NaN" in data_json:
            data_json = _NOT_FINITE.sub(r'"\1"', data_json)
        return Interpreter(self, data_json, seed, has_jacobian, like if isinstance(like, Interpreter) else None)


@lru_cache(maxsize=16)
def translate(source: Source) -> Program:
    if "_rng" in _text_of(source, "transformed data"):
        raise MustCompile("its transformed data are random")  # and stanli's sampler would draw them again
    declarations = _text_of(source, "parameters")
    names = set(_DECLARED.findall(_BOUNDS.sub("", declarations)))
    has_fixed_bounds = all(names.isdisjoint(re.findall(r"\w+", bounds)) for bounds in _BOUNDS.findall(declarations))
    try:
        whole, alone = (stanli.stan_to_mir(keeping_constants(part).text) for part in (source, parameters_alone(source)))
    except RuntimeError as error:
        raise MustCompile(f"its parser refuses the program ({_first_line(error)})") from error
    return Program(whole, alone, has_fixed_bounds)


def _text_of(source: Source, title: str) -> str:
    return "\n".join(line.text for line in inside(source, title))


def _first_line(error: object) -> str:
    return str(error).strip().partition("\n")[0].partition(" | in:")[0].replace("stanli compile: ", "")


class Interpreter:
    """See `Evaluator` for what each method does."""

    least_threaded_row = 5e-5
    """Each row takes Python's lock, for which threads would otherwise only wait."""

    def __init__(self, program: Program, data_json: str, seed: int, has_jacobian: bool, like: "Interpreter | None"):
        self.program, self.data_json, self.seed, self.has_jacobian = program, data_json, seed, has_jacobian
        self.library = _library()
        self.model = self._read(program.whole)
        self.parameters: bridgestan.StanModel = like.parameters if like else self._read(program.parameters)
        self.intervals: Intervals | None = like.intervals if like else None
        if program.has_fixed_bounds and not like:
            self.intervals = Intervals.of(self._constrained, self.model.param_unc_num())

    def _read(self, form: str) -> bridgestan.StanModel:
        """The program travels under a key of the data. `stanli.bridgestan_model` would parse all the data to add it."""
        manifest = json.dumps({"__stanli": {"build_id": stanli.build_id(), "mir": form}})
        members = filter(None, (manifest[1:-1], self.data_json[1:-1]))
        try:
            return stan_model(_library_path(), f"{{{', '.join(members)}}}", self.seed)
        except RuntimeError as error:
            raise MustCompile(f"it cannot load the program ({_first_line(error)})") from error

    def _constrained(self, points: Array) -> Array:
        self.constrain(points, values := np.empty((len(points), self.model.param_num())), False, False, None, 1)
        return values

    def log_density(self, points: Array, gradients: Array | None, jacobian: bool, threads: int) -> Array:
        values = self._log_density(self.model, points, gradients, threads)
        if self.has_jacobian and not jacobian:
            slopes = None if gradients is None else np.zeros_like(gradients)
            with np.errstate(invalid="ignore"):
                values -= self._log_density(self.parameters, points, slopes, 1)
                if gradients is not None:
                    gradients -= slopes
        return values

    def _log_density(self, model: bridgestan.StanModel, points: Array, gradients: Array | None, threads: int) -> Array:
        values = np.empty(len(points))
        function = self.library.bs_log_density if gradients is None else self.library.bs_log_density_gradient
        arrays = [points, values] if gradients is None else [points, values, gradients]

        def run(rows: slice) -> None:
            self._each_row(function, [model.model, True, True], [array[rows] for array in arrays])

        _in_parts(run, len(points), -(-len(points) // threads), threads)
        return values

    def constrain(
        self, points: Array, out: Array, transformed: bool, generated: bool, first: int | None, threads: int
    ) -> None:
        model = self.model if transformed or generated else self.parameters
        if model is self.parameters and self.intervals:
            out[:] = self.intervals.constrain(points)
            return

        def run(rows: slice) -> None:
            rng = self.library.bs_rng_construct(ctypes.c_uint(_seed(self.seed, (first or 0) + rows.start)), None)
            try:
                flags = [model.model, transformed, generated]
                self._each_row(self.library.bs_param_constrain, flags, [points[rows], out[rows]], rng)
            finally:
                self.library.bs_rng_destruct(rng)

        is_random = generated and first is not None
        _in_parts(run, len(points), ROWS_OF_A_STREAM if is_random else -(-len(points) // threads), threads)

    def unconstrain(self, values: Array, out: Array, threads: int) -> None:
        if self.intervals:
            out[:] = self.intervals.unconstrain(values)
        else:
            self._each_row(self.library.bs_param_unconstrain, [self.parameters.model], [values, out], has_faults=False)

    def _each_row(
        self, function: Callable[..., int], before: list[int], arrays: list[Array], *after: int, has_faults: bool = True
    ) -> None:
        """Call the function on each row of the arrays. Where it fails, the second array gets NaN."""
        rows = len(arrays[0])
        errors = np.zeros(rows, np.uintp)
        arguments = (*map(repeat, before), *map(_addresses, arrays), *map(repeat, after), _addresses(errors))
        failed = np.fromiter(map(function, *arguments), bool, rows)
        arrays[1][failed] = np.nan
        messages = []
        for address in filter(None, errors[failed].tolist()):
            messages.append(ctypes.string_at(address).decode(errors="replace"))
            self.library.bs_free_error_msg(address)
        if has_faults and (fault := next(filter(_FAULT.search, messages), None)):
            raise MustCompile(f"it fails on the program ({_first_line(fault)})")

    def tape_sizes(self, points: Array) -> Array:
        return np.zeros(len(points))

    def curvatures(self, point: Array, jacobian: bool, threads: int) -> Array:
        """Do as `curvature` in adapter.cpp does, for all the axes at once."""

        def differences(axes: Array, steps: Array) -> Array:
            moves = np.zeros((len(axes), len(point)))
            moves[np.arange(len(axes)), axes] = steps
            points = np.vstack([point + moves, point - moves])
            gradients = np.zeros_like(points)
            if np.isnan(self.log_density(points, gradients, jacobian, threads)).any():
                raise RuntimeError("Stan rejects a point close by.")
            return (gradients[: len(axes)] - gradients[len(axes) :]) / (2 * steps[:, None])

        every, size = np.arange(len(point)), 1 + np.abs(point)
        near = differences(every, steps := 1e-6 * size)
        with np.errstate(all="ignore"):
            for _ in range(6):
                wanted = np.clip(0.01 / np.sqrt(np.abs(np.diag(near))), 1e-14 * size, 1e-2 * size)
                if not len(axes := np.flatnonzero((wanted > 2 * steps) | (wanted < steps / 2))):
                    break
                steps[axes] = wanted[axes]
                near[axes] = differences(axes, steps[axes])
            return (4 * near - differences(every, 2 * steps)) / 3

    def checked_log_density(self, point: Array, jacobian: bool) -> float:
        return float(self.model.log_density(point))

    def run_chains(self, plan: Plan, threads: int) -> tuple[Array, Array]:
        with warnings.catch_warnings(action="ignore"):  # that a part runs slowly, with a request to report it
            model = stanli.Model(mir=self.program.whole, data=self.data_json, seed=self.seed)
        fit = model.sample(
            chains=plan.chains,
            parallel_chains=threads,
            seed=_seed(self.seed, plan.first_chain),
            warmup=plan.warmup,
            samples=plan.draws,
            delta=plan.adapt_delta,
            max_depth=plan.max_treedepth,
            inits=plan.starts,
            metric=plan.metric,
            inv_metric=plan.covariance,
            refresh=plan.refresh,
        )
        return fit.sampler_stats[..., [stanli.SAMPLER_COLUMNS.index(key) for key in STATS]], fit.draws()


def _addresses(array: Array) -> Iterator[int]:
    return count(array.ctypes.data, array.strides[0])


def _seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


def _in_parts(run: Callable[[slice], None], rows: int, size: int, threads: int) -> None:
    parts = [slice(start, start + size) for start in range(0, rows, max(1, size))]
    if min(threads, len(parts)) <= 1:
        list(map(run, parts))
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(run, parts))
