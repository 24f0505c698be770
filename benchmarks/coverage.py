"""Measure how often 1.96 stated errors cover the exact log marginal likelihood, over whole fits with different seeds.

    python benchmarks/coverage.py CASES [--runs 14] [--models FOLDER/PROGRAM ...]

Programs that sample quickly get six times the runs.
A run whose stated error is under 3 times the reference value's own is left out.
"""

import argparse

import numpy as np
from accuracy_cases import Case, add_arguments, in_worker

from stancompare.fitting.fit import fit
from stancompare.options import Settings

QUICK = [
    "bimodal/folded_mean",
    "nb10/normal",
    "nb10/student_t",
    "internet_speed/student_t",
    "eight_schools/noncentred",
]
SLOW = [
    "galaxy/mix2",
    "pima/with_age",
    "turtles/clutch",
    "radon/noncentred",
    "radon/centred",
    "regression_100/conjugate",
]


def measure(toolchain, arguments, name):
    """The misses in stated errors, the stated errors, and how many runs gave no number."""
    case = Case(toolchain, arguments.cases, name)
    runs = arguments.runs * (6 if name in QUICK else 1)
    data = case.data.read_text()
    fits = (fit(case.build, data, case.density(seed), Settings(seed=seed)) for seed in range(1, runs + 1))
    given = [result.bridge for result in fits if result.reliable]
    judged = [bridge for bridge in given if bridge.mcse >= 3 * case.reference_error]
    misses = [(bridge.log_evidence - case.exact) / bridge.mcse for bridge in judged]
    return misses, [bridge.mcse for bridge in judged], runs - len(given)


def show(name, misses, errors, withheld):
    cells = [name, len(misses), withheld]
    if misses:
        sizes = np.abs(misses)
        cells += [f"{np.median(errors):.2g}", f"{np.mean(sizes <= 1.96):.1%}"]
        cells += [f"{np.mean(misses):+.2f}", f"{np.sqrt(np.mean(sizes**2)):.2f}", f"{sizes.max():.1f}"]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_arguments(parser, QUICK + SLOW, runs=14)
    arguments = parser.parse_args()

    print("| Case | Runs | Withheld | Median error | Covered | Mean z | RMS z | Largest z |")
    print("|---" * 8 + "|")
    results = []
    for name in arguments.models:
        results.append(in_worker(measure, arguments, name))
        show(name.replace("/", " "), *results[-1])
    misses, errors, withheld = zip(*results, strict=True)
    show("All", np.concatenate(misses).tolist(), np.concatenate(errors), sum(withheld))


if __name__ == "__main__":
    main()
