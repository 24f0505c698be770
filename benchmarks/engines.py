"""How many programs stanli runs, and whether it agrees with the compiler on them.

    python benchmarks/engines.py PROGRAM.stan ... [--no-compile]

A program's data are in the JSON file of its own name, or else in data.json beside it. The engines are compared near the
origin and far from it: in density, gradient, recorded terms, constrained values and the points that they reject.
The exit status is 1 if they differ on a program that stanli would be given.
"""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from stancompare import InputError
from stancompare.fitting import compile_model, full_audit
from stancompare.request import make_request
from stancompare.run.tasks import run_tasks
from stancompare.run.worker import Task
from stancompare.stan.errors import MustCompile
from stancompare.stan.toolchain import toolchain, with_compiler

SPREADS, POINTS = (0.3, 2), 20
TOLERANCE = 1e-8


def readings(compiled, points):
    density, plain = compiled.open(), compiled.open(jacobian=False)
    values, gradients = density.value_and_gradient(points)
    found = {"density": values[:, None], "gradient": gradients, "parameters": density.constrain(points)}
    found["density without Jacobian"] = plain.log_density(points)[:, None]
    if compiled.slots:
        is_kept = np.isfinite(values)[:, None]
        found["recorded terms"] = np.where(is_kept, np.vstack(list(compiled.terms(points))), 0)
        weights = np.random.default_rng(2).integers(-1, 2, compiled.slots) / 2
        found["weighted density"] = np.where(is_kept, compiled.open(weights=weights).log_density(points)[:, None], 0)
    return found


def gap(first, second):
    """Return the largest difference, as a share of the largest value at the same point."""
    same = (first == second) | (np.isnan(first) & np.isnan(second))
    size = 1 + np.nan_to_num(np.abs(second), posinf=0).max(axis=1, initial=0, keepdims=True)
    return float(np.where(same, 0, np.nan_to_num(np.abs(first - second) / size, nan=np.inf)).max(initial=0))


def compare(model, compiles, machine):
    np.seterr(all="ignore")
    try:
        audit = full_audit(model, machine)
        interpreted = compile_model(model, audit, machine)
        rng = np.random.default_rng(1)
        points = np.vstack([rng.normal(0, spread, (POINTS, interpreted.open().dimension)) for spread in SPREADS])
        ours = readings(interpreted, points)
    except MustCompile as reason:
        return "compiler", str(reason)
    if not compiles:
        return "stanli", ""
    theirs = readings(compile_model(model, audit, replace(machine, engine="compiler")), points)
    worst, what = max((gap(ours[name], theirs[name]), name) for name in theirs)
    return "stanli" if worst < TOLERANCE else "DIFFERENT", f"{worst:.1e} in the {what}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", nargs="+", type=Path)
    parser.add_argument("--no-compile", action="store_true", help="only say which engine each program gets")
    parser.add_argument("--cores", type=int)
    arguments = parser.parse_args()
    tasks, counts = [], Counter()
    for program in arguments.programs:
        data = own if (own := program.with_suffix(".json")).exists() else program.with_name("data.json")
        try:
            request = make_request([program], {"data": data})
            tasks.append((program, Task(compare, (request.prepare(request.load())[0][0], not arguments.no_compile), 1)))
        except InputError as error:
            print(f"{program}: bad input: {error}")
    tools = toolchain() if arguments.no_compile else with_compiler(toolchain())
    for program, outcome in run_tasks(tasks, len(tasks), tools, arguments.cores, lambda *_: None):
        verdict, detail = ("FAILED", f"{outcome!r} {outcome.__cause__}") if isinstance(outcome, Exception) else outcome
        counts[verdict] += 1
        print(f"{program}: {verdict}  {detail}", flush=True)
    print(", ".join(f"{verdict}: {count}" for verdict, count in counts.items()))
    return int(bool(counts["DIFFERENT"] or counts["FAILED"]))


if __name__ == "__main__":
    sys.exit(main())
