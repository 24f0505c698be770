"""Compare stancompare's marginal likelihood with R's bridgesampling, from the same posterior draws.

    python benchmarks/accuracy.py CASES [--runs 20] [--rscript "Rscript"] [--work DIR] [--plot FILE]

CASES is a folder of cases with known answers. R needs bridgesampling, rstan and jsonlite.
Times are CPU seconds on one thread. stancompare's include its checks, its search for modes and its second route.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from accuracy_cases import Case, add_arguments, compiled_model, in_worker

from stancompare.fitting import mixed_model
from stancompare.fitting.fit import fit_existing
from stancompare.fitting.hubs import hints_for
from stancompare.stan.nuts import sample
from stancompare.stan.plan import Plan
from stancompare.tools.cache import cache_dir

ROWS = [
    "nb10/normal",
    "nb10/student_t",
    "pima/with_age",
    "eight_schools/noncentred",
    "turtles/clutch",
    "radon/noncentred",
    "regression_100/conjugate",
]
PLAN = Plan(chains=4, warmup=1000, draws=1000, adapt_delta=0.8, max_treedepth=10)
METHODS = {"normal": "R, normal", "warp3": "R, Warp-III", "stancompare": "stancompare"}


def measure(toolchain, arguments, environment, name):
    """For each method, the root mean squared error and the median time."""
    case = Case(arguments.cases, name)
    arguments.work.mkdir(parents=True, exist_ok=True)
    stem = arguments.work / name.replace("/", "-")
    program, table = stem.with_suffix(".stan"), stem.with_suffix(".csv")
    program.write_text(case.program.read_text().split("generated quantities")[0])
    script = Path(__file__).with_suffix(".R")
    command = [*shlex.split(arguments.rscript), script, program, case.data, stem.with_suffix(".rds")]
    results = defaultdict(list)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as peer:
        for seed in range(1, arguments.runs + 1):
            model, audit, compiled, settings = compiled_model(toolchain, case.program, case.data, seed)
            chains = sample(density := compiled.open(), PLAN)
            write_table(table, chains.draws, density)
            print(table, file=peer.stdin, flush=True)
            for method, answer in json.loads(peer.stdout.readline()).items():
                results[method].append((answer["log_evidence"] - case.log_integral, answer["seconds"]))
            began = time.process_time()
            hints = hints_for(density, model.program(), audit.analysis)
            hints = replace(hints, cost=max(audit.outcome.size, density.dimension))
            hints = replace(hints, elimination=mixed_model(audit.analysis, compiled, hints))
            estimate = fit_existing(chains, density, hints, settings).bridge
            results["stancompare"].append((estimate.log_evidence - case.log_integral, time.process_time() - began))
    summary = {}
    for method, rows in results.items():
        errors, seconds = np.transpose(rows)
        summary[method] = np.sqrt(np.mean(errors**2)), np.median(seconds)
    return summary


def write_table(path, draws, density):
    points = draws.reshape(-1, density.dimension)
    names = [re.sub(r"\.(\d+)$", r"[\1]", name) for name in density.names()]
    chain = np.repeat(np.arange(len(draws)), draws.shape[1])
    columns = np.column_stack([chain, density.log_density(points), density.constrain(points)])
    np.savetxt(path, columns, delimiter=",", header=",".join(["chain", "log_density", *names]), comments="")


def plot(table, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 4.5), layout="constrained")
    for name, row in table.items():
        (their_error, their_time), (error, seconds) = row["warp3"], row["stancompare"]
        axes.plot([their_time, seconds], [their_error, error], color="0.85", zorder=0)
        axes.annotate(name.replace("/", " "), (seconds, error), (5, -3), textcoords="offset points", fontsize=8)
    for (method, label), marker in zip(METHODS.items(), "s^o", strict=True):
        errors, seconds = np.transpose([row[method] for row in table.values()])
        axes.scatter(seconds, errors, marker=marker, label=label)
    axes.set(
        xscale="log",
        yscale="log",
        xlabel="CPU seconds",
        ylabel="Root mean squared error of the log marginal likelihood",
    )
    axes.legend()
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_arguments(parser, ROWS, runs=20)
    parser.add_argument("--work", type=Path, default=cache_dir() / "benchmarks", help="keeps R's compiled programs")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()

    # R has its own compiler, so it must not inherit the worker's.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    print("| Case |", " | ".join(METHODS.values()), "| Gain | Seconds, Warp-III | Seconds, stancompare |")
    print("|---" * 7 + "|")
    table, gains = {}, []
    for name in arguments.models:
        row = table[name] = in_worker(measure, arguments, environment, name)
        gains.append(min(row["normal"][0], row["warp3"][0]) / row["stancompare"][0])
        errors = " | ".join(f"{row[method][0]:.2g}" for method in METHODS)
        times = f"{row['warp3'][1]:.2f} | {row['stancompare'][1]:.2f}"
        print(f"| {name.replace('/', ' ')} | {errors} | {gains[-1]:.1f} | {times} |", flush=True)
    print(f"\nGeometric mean of the gain: {np.exp(np.mean(np.log(gains))):.1f}")
    if arguments.plot:
        plot(table, arguments.plot)


if __name__ == "__main__":
    main()
