"""Hold the families of formulas to brms, and time them against sampling.

brms   With every prior given, a formula and brms's program for it must have the same marginal likelihood.
speed  A whole default run of one formula, against compiling and sampling its program with cmdstanpy. One chain is
       run, and its time is multiplied by cmdstanpy's default of four.
"""

import argparse
import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from speed import COMPILE, PR_SET_CHILD_SUBREAPER, timed

import stancompare
from stancompare.formulas import FAMILIES
from stancompare.stan.toolchain import toolchain

CHAINS = 4
SAMPLE = COMPILE + ".sample(sys.argv[2], chains=1, seed=1, show_progress=False)"
PRIORS = {"sigma": "exponential(1)", "nu": "gamma(2, 0.1)", "shape": "gamma(2, 0.2)", "zi": "beta(2, 4)"}
IN_BRMS = {
    "normal": "gaussian",
    "student_t": "student",
    "ordinal": "cumulative",
    "negative_binomial": "negbinomial",
    "zero_inflated_negative_binomial": "zero_inflated_negbinomial",
}
OTHER_LEFT_SIDES = [("lognormal", "y | cens(c)"), ("normal", "y | se(s)")]


def simulated(name: str, rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"x": rng.normal(1, 1, rows), "w": rng.normal(size=rows), "n": 10})
    given = {"sigma": 0.7, "nu": 6.0, "shape": 5.0, "zi": 0.25, "cutpoints": [[-1, 0, 1, 2]], "categories": range(1, 6)}
    given = {key: np.array(value) for key, value in given.items()}
    given["trials"] = np.array(10 if FAMILIES[name].takes_trials else 1)
    eta = (0.3 + 0.4 * table.x - 0.2 * table.w).to_numpy()[None]
    y = FAMILIES[name].simulate(eta, given, rng)[0][0]
    return table.assign(y=y, c=rng.choice(2, rows, p=[0.7, 0.3]), s=rng.uniform(0.5, 1, rows))


def left_side(name: str) -> str:
    return "y | trials(n)" if FAMILIES[name].takes_trials else "y"


def against_brms(names: list[str]) -> None:
    # brms's weibull models the mean, which is another model once the priors are set.
    cases = [(name, left_side(name)) for name in names if name != "weibull"]
    cases += [case for case in OTHER_LEFT_SIDES if case[0] in names]
    statements = []
    for at, (name, left) in enumerate(cases):
        family = FAMILIES[name]
        priors = {
            each.name: PRIORS[each.name] for each in family.parameters if each.name in PRIORS and "se(" not in left
        }
        priors |= {"Intercept": "normal(0, 2)"} if family.has_intercept else {}
        statements.append([f"{key} ~ {law}" for key, law in (priors | dict.fromkeys("xw", "normal(0, 1)")).items()])
        priors = {"phi" if key == "shape" and "beta" in name else key: law for key, law in priors.items()}
        spec = {
            "formula": f"{left} ~ x + w",
            "family": IN_BRMS.get(name, name),
            "link": "identity" if name == "lognormal" else family.link.name,
            "priors": {"Intercept": "logistic(0, 1)", "b": "normal(0, 1)"} | priors,
        }
        Path(f"brms_{at}.spec.json").write_text(json.dumps(spec))
        simulated(name, 60).to_csv(f"brms_{at}.csv", index=False)
    subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), "."], check=True)
    for at, (name, left) in enumerate(cases):
        options = {"effort": "quick", "progress": False}
        results = (
            stancompare.compare([f"{left} ~ x + w"], f"brms_{at}.csv", family=name, prior=statements[at], **options),
            stancompare.compare([f"brms_{at}.stan"], f"brms_{at}.json", **options),
        )
        ours, theirs = (model.evidence for result in results for model in result.models.values())
        if ours.log_evidence is None or theirs.log_evidence is None:
            print(f"| `{name}` | `{left}` | {ours.status} | {theirs.status} | |", flush=True)
            continue
        z = (ours.log_evidence - theirs.log_evidence) / np.hypot(ours.mcse, theirs.mcse)
        print(f"| `{name}` | `{left}` | {ours.log_evidence:.3f} | {theirs.log_evidence:.3f} | {z:+.1f} |", flush=True)


def speed(names: list[str], sizes: list[int], *, with_baseline: bool) -> None:
    command = [sys.executable, "-m", "stancompare"]
    for name in names:
        formula, compile_time = f"{left_side(name)} ~ x + w", None
        for rows in sizes:
            simulated(name, rows).to_csv("table.csv", index=False)
            options = ["--family", name, "--data", "table.csv"]
            ours = timed([*command, "run", formula, *options, "--report", "none", "--out", f"{name}_{rows}"]).cpu
            line = f"| `{name}` | {rows:,} | {ours:.1f} |"
            if with_baseline:
                timed([*command, "write", formula, folder := f"{name}_{rows}_program", *options])
                program, environment = f"{name}_{sizes[0]}_program/model.stan", toolchain().environment
                compile_time = compile_time or timed([sys.executable, "-c", COMPILE, program], environment).cpu
                start = timed([sys.executable, "-c", COMPILE, program], environment).cpu
                chain = timed([sys.executable, "-c", SAMPLE, program, f"{folder}/data.json"], environment).cpu - start
                line += f" {compile_time:.1f} | {CHAINS * chain:.1f} |"
            print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["brms", "speed"])
    parser.add_argument("work", type=Path, help="an empty folder")
    parser.add_argument("--families", nargs="+", default=list(FAMILIES))
    parser.add_argument("--rows", nargs="+", type=int, default=[100, 10_000])
    parser.add_argument("--no-baseline", action="store_true", help="time only stancompare")
    chosen = parser.parse_args()
    chosen.work.mkdir(parents=True, exist_ok=True)
    os.chdir(chosen.work)
    if sys.platform == "linux":  # adopt the workers that end with their parent, so that their CPU time counts
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    if chosen.what == "brms":
        against_brms(chosen.families)
    else:
        speed(chosen.families, chosen.rows, with_baseline=not chosen.no_baseline)
