"""What the benchmarks of accuracy share."""

import json
import os
from pathlib import Path

import loky
import numpy as np

from stancompare.fitting import compile_model, fit_model, full_audit
from stancompare.request import make_request
from stancompare.stan.toolchain import Machine, toolchain, with_compiler


class Case:
    """One program, named `folder/program`."""

    def __init__(self, cases, name):
        self.program = cases / f"{name}.stan"
        expected = json.loads(self.program.with_name("expected.json").read_text())
        wanted = expected["models"][self.program.stem]
        self.log_evidence = wanted["log_evidence"]
        self.log_integral = wanted["log_evidence"] + wanted.get("log_prior_mass", 0)
        self.reference_error = wanted.get("error", 1e-6)
        self.data = (self.program.parent / expected.get("data", "data.json")).resolve()


def add_arguments(parser, models, runs):
    parser.add_argument("cases", type=Path)
    parser.add_argument("--models", nargs="+", default=models, metavar="FOLDER/PROGRAM")
    parser.add_argument("--runs", type=int, default=runs)


def in_worker(function, *arguments):
    tools = with_compiler(toolchain())
    with loky.ProcessPoolExecutor(1, env=tools.environment | {"OPENBLAS_NUM_THREADS": "1"}) as pool:
        return pool.submit(function, tools, *arguments).result()


def compiled_model(toolchain, program, data, seed, **options):
    """The arguments of `fit_model`, made as `stancompare run` makes them. Only in a worker."""
    request = make_request([program], {"data": data, "seed": seed, **options})
    [model], *_ = request.prepare(request.load())
    audit = full_audit(model, machine := Machine(toolchain, seed))
    return model, audit, compile_model(model, audit, machine), request.settings


def whole_fit(*arguments, **options):
    """The fitted model, and the CPU seconds of the fit."""
    prepared, began = compiled_model(*arguments, **options), cpu_seconds()
    with np.errstate(all="ignore"):
        return fit_model(*prepared), cpu_seconds() - began


def cpu_seconds():
    return sum(os.times()[:4])


def summary(name, misses, errors, withheld):
    """A row of a table. `misses` are in stated errors."""
    cells = [name, len(misses), withheld]
    if len(misses):
        sizes = np.abs(misses)
        cells += [f"{np.median(errors):.2g}", f"{np.mean(sizes <= 1.96):.1%}"]
        cells += [f"{np.mean(misses):+.2f}", f"{np.sqrt(np.mean(sizes**2)):.2f}", f"{sizes.max():.1f}"]
    return f"| {' | '.join(map(str, cells))} |"


HEADER = "| Case | Runs | Withheld | Median error | Covered | Mean z | RMS z | Largest z |\n" + "|---" * 8 + "|"
