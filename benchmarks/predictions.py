"""Time the prediction of 10,000 rows against the fit that it reads.

    python benchmarks/predictions.py [CASE ...]

Each command is run whole, from a new process, with its program already compiled and with no report. The fit has 200
rows, and the prediction prints all its rows as CSV.
"""

import argparse
import ctypes
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from subsets import ROWS, compared, show_ratio, timed

NEW_ROWS = 10_000
CASES = {
    "two": ["y ~ x0", "y ~ x0 + x1"],
    "subsets": ["y ~ x0 + x1 + x2 + x3 + x4", "--subsets"],
    "groups": ["y ~ x0 + (1 | g)", "y ~ x0 + x1 + (1 | g)"],
    "poisson": ["k ~ x0", "k ~ x0 + x1", "--family", "poisson"],
    "hundreds": ["many ~ x0", "many ~ x0 + x1", "--family", "poisson"],
    "negative_binomial": ["k ~ x0", "k ~ x0 + x1", "--family", "negative_binomial"],
    "binomial": ["hits | trials(n) ~ x0", "hits | trials(n) ~ x0 + x1", "--family", "binomial"],
}


def table(rows, rng):
    data = pd.DataFrame(rng.normal(size=(rows, 5))).add_prefix("x").assign(g=rng.integers(10, size=rows))
    signal = 0.5 * data.x0 + 0.15 * data.x1 + 0.3 * np.sin(data.g)
    data = data.assign(y=signal + rng.normal(size=rows), k=rng.poisson(np.exp(signal)), n=rng.integers(10, 30, rows))
    hits = rng.binomial(data.n, 1 / (1 + np.exp(-signal)))
    return data.assign(many=rng.poisson(200 * np.exp(signal)), hits=hits).round(4)


def main(folder, cases):
    rng = np.random.default_rng(1)
    table(ROWS, rng).to_csv(folder / "data.csv", index=False)
    table(NEW_ROWS, rng).to_csv(folder / "new.csv", index=False)
    for name in cases:
        compared("to compile", folder, *CASES[name], "--effort", "quick")
        fit, out = compared(f"{name}: the fit", folder, *CASES[name])
        command = [sys.executable, "-m", "stancompare", "predict", out, "--data", "new.csv", "--csv"]
        show_ratio(f"{name}: prediction / fit", timed(f"{name}: {NEW_ROWS:,} rows", command, folder)[0], fit)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE", help=", ".join(CASES))
    ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER, by which orphaned workers become this process's children
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), parser.parse_args().cases)
