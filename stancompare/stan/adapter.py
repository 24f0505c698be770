"""The compiler's engine: evaluate a compiled program through BridgeStan and adapter.cpp, and sample it with CmdStan."""

import ctypes
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import stanio

from stancompare.arrays import Array
from stancompare.stan.build import Build
from stancompare.stan.columns import STATS
from stancompare.stan.errors import StanError
from stancompare.stan.loading import find_runtimes, stan_model
from stancompare.stan.plan import Plan

FIRST_STREAM = 2**20
"""Random stream 0 belongs to transformed data, and the low ones to the sampler's chains."""


@dataclass(frozen=True)
class Program:
    build: Build
    is_trusted = True

    def read(self, data_json: str, seed: int, *, has_jacobian: bool = True, like: object = None) -> "Adapter":
        return Adapter(self.build, data_json, seed)


class Adapter:
    """See `Evaluator` for what each method does."""

    least_threaded_row = 0.0

    def __init__(self, build: Build, data_json: str, seed: int) -> None:
        find_runtimes()
        self.model = stan_model(build.library, data_json, seed)
        self.build, self.data_json, self.seed = build, data_json, seed
        self.library = ctypes.CDLL(str(build.library))

    def log_density(self, points: Array, gradients: Array | None, jacobian: bool, threads: int) -> Array:
        values = np.empty(len(points))
        self._call("sc_log_density", [ctypes.c_bool(jacobian)], threads, points, values, gradients)
        return values

    def constrain(
        self, points: Array, out: Array, transformed: bool, generated: bool, first: int | None, threads: int
    ) -> None:
        flags = ctypes.c_bool(transformed), ctypes.c_bool(generated)
        streams = ctypes.c_uint(self.seed), ctypes.c_uint(0 if first is None else FIRST_STREAM + first)
        self._call("sc_constrain", [*flags, *streams], threads, points, out)

    def unconstrain(self, values: Array, out: Array, threads: int) -> None:
        self._call("sc_unconstrain", [], threads, values, out)

    def tape_sizes(self, points: Array) -> Array:
        sizes = np.empty(len(points))
        self._call("sc_tape_size", [], 1, points, sizes)
        return sizes

    def curvatures(self, point: Array, jacobian: bool, threads: int) -> Array:
        along = partial(self.model.log_density_hessian_vector_product, point, propto=False, jacobian=jacobian)
        with ThreadPoolExecutor(threads) as pool:
            columns = (pool.map if threads > 1 else map)(along, np.eye(len(point)))
            return np.reshape([column for _, column in columns], (len(point), len(point)))

    def checked_log_density(self, point: Array, jacobian: bool) -> float:
        return float(self.model.log_density(point, propto=False, jacobian=jacobian))

    def run_chains(self, plan: Plan, threads: int) -> tuple[Array, Array]:
        import cmdstanpy  # it takes half a second, and brings pandas and xarray

        with tempfile.TemporaryDirectory(prefix="stancompare-") as folder:
            data = Path(folder) / "data.json"
            data.write_text(self.data_json, encoding="utf-8")
            fit = cmdstanpy.CmdStanModel(exe_file=self.build.executable).sample(
                data,
                chains=plan.chains,
                parallel_chains=threads,
                force_one_process_per_chain=True,
                seed=self.seed,
                chain_ids=plan.first_chain,
                iter_warmup=plan.warmup,
                iter_sampling=plan.draws,
                adapt_delta=plan.adapt_delta,
                max_treedepth=plan.max_treedepth,
                sig_figs=17,
                output_dir=folder,
                show_console=True,
                refresh=plan.refresh,
                **self._starting_options(plan),
            )
            table = fit.draws().swapaxes(0, 1)
        return table[..., [fit.column_names.index(key) for key in STATS]], table[..., len(STATS) :]

    def _starting_options(self, plan: Plan) -> dict[str, Any]:
        options: dict[str, Any] = {}
        if plan.starts is not None:
            variables = stanio.parse_header(",".join(self.model.param_names()))
            options["inits"] = [
                {name: variable.extract_reshape(np.asarray(values)) for name, variable in variables.items()}
                for values in map(self.model.param_constrain, np.array(plan.starts))
            ]
        if plan.covariance is not None:
            options |= {"inv_metric": plan.covariance, "metric": plan.metric}
        if plan.keep_metric:
            # A window of length 0 never closes, so only the step size adapts.
            options |= {"adapt_init_phase": 0, "adapt_metric_window": 0}
        return options

    def _call(self, name: str, options: list[object], threads: int, rows: Array, *outputs: Array | None) -> None:
        error = ctypes.c_char_p()
        arrays = [ctypes.c_void_p(None if array is None else array.ctypes.data) for array in (rows, *outputs)]
        sizes, function = (ctypes.c_long(len(rows)), ctypes.c_int(threads)), getattr(self.library, name)
        if function(ctypes.c_void_p(self.model.model), *options, *sizes, *arrays, ctypes.byref(error)):
            message = (error.value or b"").decode(errors="replace")
            self.library.bs_free_error_msg(error)
            raise StanError(message)
