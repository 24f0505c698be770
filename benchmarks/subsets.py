"""Time --subsets against two of its models, against sampling with cmdstanpy, and against R's regressionBF.

    python benchmarks/subsets.py [--rscript Rscript] [--only five|ten]

Each command is run whole, from a new process, with its program already compiled and with no report.
"""

import argparse
import ctypes
import itertools
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import stancompare
from stancompare.stan.toolchain import toolchain, with_compiler

ROWS, EFFECTS = 200, [0.5, 0.3, 0.2, 0, 0, 0.1, 0, 0, 0, 0]
BUILD = """
import sys
from stancompare.stan.build import build
from stancompare.stan.toolchain import toolchain
print(build(open(sys.argv[1]).read(), toolchain().compiler, lambda _: None).executable)
"""
SAMPLE = """
import sys
from cmdstanpy import CmdStanModel
program, *files = sys.argv[1:]
model = CmdStanModel(exe_file=program)
for data in files:
    model.sample(data=data, seed=1, show_progress=False)
"""


def timed(label, command, folder, environment=None):
    """Run a command, print its times, and return its wall-clock and CPU seconds with what it printed."""
    before, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True, check=True
    )
    wall = time.perf_counter() - start
    with suppress(ChildProcessError):  # any worker that outlived the command counts too
        while os.wait():
            pass
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"{label:44}{wall:7.1f} s wall{cpu:7.1f} s CPU", flush=True)
    return np.array([wall, cpu]), done.stdout


def compared(label, folder, *arguments):
    out = tempfile.mkdtemp(dir=folder)
    command = [sys.executable, "-m", "stancompare", "run", *arguments, "--data", "data.csv", "--report", "none"]
    return timed(label, [*command, "--out", out], folder)[0], Path(out)


def sampled(folder, data, count=50):
    """Sample evenly spaced subsets with cmdstanpy's defaults. That gives no marginal likelihood."""
    subsets = [terms for size in range(11) for terms in itertools.combinations(data.columns[:-1], size)]
    files = []
    for at in np.linspace(0, len(subsets) - 1, count).astype(int):
        files.append(stancompare.write_formula(f"y ~ {' + '.join(subsets[at]) or 1}", folder / f"subset-{at}", data)[1])
    program = folder / "subset-0" / "model.stan"  # which names no coefficient, and so takes every subset's data
    environment = os.environ | with_compiler(toolchain()).environment
    executable = timed("to compile", [sys.executable, "-c", BUILD, program], folder, environment)[1].strip()
    command = [sys.executable, "-c", SAMPLE, executable, *files]
    return timed(f"cmdstanpy, {count} subsets", command, folder, environment)[0]


def show_ratio(label, top, bottom):
    print(f"{label:44}{top[0] / bottom[0]:7.2f} x wall{top[1] / bottom[1]:7.2f} x CPU")


def main(folder, rscript, only):
    rng = np.random.default_rng(1)
    predictors = rng.normal(size=(ROWS, 10)) + 0.5 * rng.normal(size=(ROWS, 1))
    data = pd.DataFrame(predictors).add_prefix("x").assign(y=predictors @ EFFECTS + rng.normal(size=ROWS))
    data.to_csv(folder / "data.csv", index=False)
    compared("to compile", folder, "y ~ x0", "--effort", "quick")
    if only != "ten":
        of_five(folder)
    if only != "five":
        of_ten(folder, data, rscript)


def of_five(folder):
    five = "y ~ x0 + x1 + x2 + x3 + x4"
    two, _ = compared("two models", folder, five, "y ~ x0 + x1 + x2")
    show_ratio("32 subsets / two models", compared("32 subsets", folder, five, "--subsets")[0], two)
    robust = ["--family", "student_t"]
    compared("to compile", folder, five, *robust, "--effort", "quick")
    two, _ = compared("two models, student_t", folder, five, "y ~ x0 + x1 + x2", *robust)
    show_ratio("32 / two, student_t", compared("32 subsets, student_t", folder, five, "--subsets", *robust)[0], two)


def of_ten(folder, data, rscript):
    every, out = compared("1,024 subsets", folder, "y ~ .", "--subsets")
    print(f"They saved {sum(path.stat().st_size for path in out.iterdir()) / 1e6:.0f} MB.")
    show_ratio("1,024 subsets / sampling 50", every, sampled(folder, data))
    if not rscript:
        return
    in_r, seconds = timed(
        "regressionBF", [rscript, Path(__file__).resolve().with_suffix(".R"), "data.csv", "r.csv"], folder
    )
    ours, out = compared("1,024 subsets, jzs", folder, "y ~ .", "--subsets", "--prior", "jzs", "--reference", "y ~ 1")
    show_ratio(f"1,024 subsets / R ({float(seconds):.1f} s in regressionBF)", ours, in_r)
    factors = json.loads((out / "results.json").read_text())["bayes_factors"]
    by_terms = {factor["numerator"][4:]: factor["log_bf"] for factor in factors if factor["denominator"] == "y ~ 1"}
    gaps = pd.read_csv(folder / "r.csv", index_col=0)["bf"] - pd.Series(by_terms)
    print(f"Of {gaps.count():,} log Bayes factors, the furthest from R's differs by {gaps.abs().max():.1e}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rscript", help="An Rscript that has the package BayesFactor.")
    parser.add_argument("--only", choices=["five", "ten"], help="Time only the subsets of so many predictors.")
    ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER, by which orphaned workers become this process's children
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), **vars(parser.parse_args()))
