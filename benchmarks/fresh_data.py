"""Measure how often the stated error holds on fresh data, for posteriors with modes, kinks and funnels.

    python benchmarks/fresh_data.py [--first 2001] [--runs 16] [--kinds KIND ...]

Each run simulates new data, and compares the whole fit with quadrature. tests/shapes holds the programs.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from accuracy_cases import HEADER, in_worker, summary, whole_fit

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from shapes.kinds import KINDS, simulated


def measure(toolchain, kind, seeds):
    """The miss and the stated error of each run that gave a number."""
    rows = []
    for seed in seeds:
        program, data, exact = simulated(kind, seed)
        fitted, _ = whole_fit(toolchain, program, data, seed)
        if fitted.status == "ok":
            estimate = fitted.corrected(fitted.fit.bridge)
            rows.append((estimate.log_evidence - exact, estimate.mcse))
    return np.reshape(rows, (-1, 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=2001, help="the first seed")
    parser.add_argument("--runs", type=int, default=16)
    parser.add_argument("--kinds", nargs="+", default=list(KINDS), choices=KINDS)
    arguments = parser.parse_args()

    def show(name, rows, runs):
        print(summary(name, rows[:, 0] / rows[:, 1], rows[:, 1], runs - len(rows)), flush=True)

    print(HEADER)
    results = []
    for kind in arguments.kinds:
        results.append(in_worker(measure, kind, range(arguments.first, arguments.first + arguments.runs)))
        show(kind, results[-1], arguments.runs)
    show("All", rows := np.vstack(results), len(results) * arguments.runs)
    print(f"\nMissed by more than four errors plus 0.0005: {np.sum(np.abs(rows[:, 0]) > 4 * rows[:, 1] + 0.0005)}")


if __name__ == "__main__":
    main()
