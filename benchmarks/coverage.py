"""Measure how often 1.96 stated errors cover the exact log marginal likelihood, over whole fits with different seeds.

    python benchmarks/coverage.py CASES [--runs 40] [--sampler nuts] [--models FOLDER/PROGRAM ...]

A run whose stated error is under 3 times the reference value's own is left out.
"""

import argparse

import numpy as np
from accuracy_cases import HEADER, Case, add_arguments, in_worker, summary, whole_fit

MODELS = [
    "bimodal/folded_mean",
    "nb10/normal",
    "nb10/student_t",
    "internet_speed/student_t",
    "eight_schools/noncentred",
    "galaxy/mix2",
    "pima/with_age",
    "turtles/clutch",
    "radon/noncentred",
    "radon/centred",
    "regression_100/conjugate",
]


def measure(toolchain, arguments, name):
    """The misses in stated errors, the stated errors, and how many runs gave no number."""
    case, seeds = Case(arguments.cases, name), range(1, arguments.runs + 1)
    fits = (whole_fit(toolchain, case.program, case.data, seed, sampler=arguments.sampler)[0] for seed in seeds)
    given = [fitted.corrected(fitted.fit.bridge) for fitted in fits if fitted.usable]
    judged = [estimate for estimate in given if estimate.mcse >= 3 * case.reference_error]
    misses = [(estimate.log_evidence - case.log_evidence) / estimate.mcse for estimate in judged]
    return misses, [estimate.mcse for estimate in judged], len(seeds) - len(given)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_arguments(parser, MODELS, runs=40)
    parser.add_argument("--sampler", default="auto")
    arguments = parser.parse_args()

    print(HEADER)
    results = []
    for name in arguments.models:
        results.append(in_worker(measure, arguments, name))
        print(summary(name.replace("/", " "), *results[-1]), flush=True)
    misses, errors, withheld = zip(*results, strict=True)
    print(summary("All", np.concatenate(misses), np.concatenate(errors), sum(withheld)))


if __name__ == "__main__":
    main()
