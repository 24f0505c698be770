"""Time plans against what they replace, in CPU seconds on one core.

two_groups  2,000 studies of two groups, against single runs of that comparison.
logistic    The same for a logistic formula, with 400 studies.
program     The same for two programs of a user's, with 400 studies.
crossed     200 studies of subjects crossed with items, against sampling both models with cmdstanpy. One chain of
            each is run, without the compile, and its time is multiplied by cmdstanpy's default of four.
"""

import argparse
import ctypes
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from speed import COMPILE, PR_SET_CHILD_SUBREAPER, timed

from stancompare.stan.toolchain import toolchain

CHAINS, ROWS, SUBJECTS, ITEMS = 4, 100, 32, 24
COMMAND = [sys.executable, "-m", "stancompare"]
SAMPLE = COMPILE + ".sample(sys.argv[2], chains=1, seed=1, show_progress=False)"
PROGRAM = """data {{ int N; vector[N] x; vector[N] y; }}
parameters {{ real a; {} real<lower=0> sigma; }}
model {{ a ~ normal(0, 2); {} sigma ~ exponential(1); y ~ normal({}, sigma); }}
"""
CROSSED = ["y ~ (cond | subj) + (cond | item)", "y ~ cond + (cond | subj) + (cond | item)"]


def cpu(verb: str, name: str, *arguments: object) -> float:
    return timed(
        [*COMMAND, verb, *arguments, "--data", "table.csv", "--cores", 1, "--report", "none", "--out", name]
    ).cpu


def against_runs(name: str, studies: int) -> None:
    rng, x = np.random.default_rng(1), np.resize([0, 1], ROWS)
    y = rng.normal(0.5 * x)
    pd.DataFrame({"x": x, "y": 1 * (y > 0) if name == "logistic" else y}).to_csv("table.csv", index=False)
    models, assumed = ["y ~ 1", "y ~ x"], ["x = 0.5", "sigma = 1"]
    if name == "logistic":
        models, assumed = [*models, "--family", "bernoulli"], ["x = 0.8", "Intercept = 0"]
    elif name == "program":
        Path("flat.stan").write_text(PROGRAM.format("", "", "a"))
        Path("sloped.stan").write_text(PROGRAM.format("real b;", "b ~ normal(0, 1);", "a + b * x"))
        models, assumed = ["flat.stan", "sloped.stan"], ["b = 0.5", "sigma = 1"]
    run = min(cpu("run", f"{name}_run_{again}", *models) for again in range(2))
    plan = cpu("plan", f"{name}_plan", *models, *(f"--assume={each}" for each in assumed), "--runs", studies // 2)
    print(f"| `{name}` | {studies:,} | {plan:.1f} | One run | {run:.1f} | {plan / run:.1f} |", flush=True)


def against_sampling(studies: int) -> None:
    rng, (subj, item) = np.random.default_rng(1), np.divmod(np.arange(SUBJECTS * ITEMS), ITEMS)
    cond = (subj + item) % 2
    own = [
        rng.normal(0, 0.4, n)[at] + (cond - 0.5) * rng.normal(0, 0.3, n)[at]
        for at, n in ((subj, SUBJECTS), (item, ITEMS))
    ]
    y = rng.normal(0.3 * cond + sum(own))
    pd.DataFrame({"subj": subj, "item": item, "cond": cond, "y": y}).to_csv("table.csv", index=False)
    plan = cpu("plan", "crossed_plan", *CROSSED, "--from-pilot", "--assume", "cond = 0.3", "--runs", studies // 2)
    for at, formula in enumerate(CROSSED):
        timed([*COMMAND, "write", formula, f"crossed_{at}", "--data", "table.csv"])
    # The two programs differ only in a generated quantity, which costs nothing to speak of.
    program, environment, sampling = "crossed_0/model.stan", toolchain().environment, 0.0
    start = [timed([sys.executable, "-c", COMPILE, program], environment).cpu for _ in range(2)][-1]
    for at in range(len(CROSSED)):
        chain = timed([sys.executable, "-c", SAMPLE, program, f"crossed_{at}/data.json"], environment).cpu - start
        sampling += CHAINS * chain
    print(f"| `crossed` | {studies:,} | {plan:.1f} | Sampling both models | {sampling:.1f} | {plan / sampling:.1f} |")


if __name__ == "__main__":
    cases = {"two_groups": 2000, "logistic": 400, "program": 400, "crossed": 200}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="an empty folder")
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    parser.add_argument("--studies", type=int, help="in place of each case's own number")
    chosen = parser.parse_args()
    chosen.work.mkdir(parents=True, exist_ok=True)
    os.chdir(chosen.work)
    if sys.platform == "linux":  # adopt the workers that end with their parent, so that their CPU time counts
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    print("| Case | Studies | Plan | Against | Its time | Ratio |\n|---|---|---|---|---|---|")
    for case in chosen.cases:
        studies = chosen.studies or cases[case]
        against_sampling(studies) if case == "crossed" else against_runs(case, studies)
