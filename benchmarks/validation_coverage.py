"""Do cross-validation scores lie within their stated errors, on fresh data sets whose exact scores are known?

    python benchmarks/validation_coverage.py [WORD ...] [--seeds N ...]

Each seed simulates one data set of each kind. A score is missed if it is `ok` and over four errors plus 0.05 off.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import stancompare

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from held_out import counts, formula, hierarchy, location, series

SINGLE = np.arange(1, 31)
BY_GROUP, FOLDS, FUTURE = {"leave_out": "site"}, {"folds": 5}, {"leave_out": "future", "history": 15}


def groups(rng, count=12, largest=7):
    return rng.permutation(np.repeat(np.arange(1, count + 1), rng.integers(1, largest + 1, count)))


def clusters(rng):
    return location(np.append(rng.normal(0, 0.2, 4), rng.normal(rng.uniform(8, 20), 0.2, 3)).round(2), 0.2)


KINDS = {
    "measurement error, centred": (lambda rng: hierarchy(rng, SINGLE, se=0.3, centred=1), {}),
    "meta-analysis, non-centred": (lambda rng: hierarchy(rng, SINGLE, se=0.5), {}),
    "Poisson effects": (lambda rng: counts(rng, 30), {}),
    "binomial effects, t(4)": (lambda rng: counts(rng, 15, trials=20, nu=4.0), {}),
    "state space, centred": (lambda rng: hierarchy(rng, SINGLE, se=0.5, centred=1, walk=1), {}),
    "state space, non-centred": (lambda rng: hierarchy(rng, SINGLE[:20], se=0.8, walk=1), {}),
    "rows within groups": (lambda rng: hierarchy(rng, groups(rng)), {}),
    "two clusters": (clusters, {}),
    "groups: intercepts": (lambda rng: hierarchy(rng, groups(rng)), BY_GROUP),
    "groups: centred slopes": (lambda rng: hierarchy(rng, groups(rng), centred=1, slopes=1), BY_GROUP),
    "groups: Poisson effects": (lambda rng: counts(rng, 30), BY_GROUP),
    "folds: intercepts": (lambda rng: hierarchy(rng, groups(rng)), FOLDS),
    "folds: measurement error": (lambda rng: hierarchy(rng, SINGLE, se=0.3, centred=1), FOLDS),
    "future: autoregression": (lambda rng: series(rng, 60), FUTURE),
    "future: state space": (lambda rng: hierarchy(rng, SINGLE[:25], se=0.5, centred=1, walk=1), FUTURE),
    "formula: rows": (lambda rng: formula(rng, groups(rng, 8, 5)), {}),
    "formula: groups": (lambda rng: formula(rng, groups(rng, 8, 5)), BY_GROUP),
    "formula: folds": (lambda rng: formula(rng, groups(rng, 8, 5)), FOLDS),
    "formula: future": (lambda rng: formula(rng, groups(rng, 10, 5)), FUTURE),
}


def run(kind, seed, folder):
    """Return the score's status, its miss and its stated error."""
    simulate, options = KINDS[kind]
    case = simulate(np.random.default_rng([seed, list(KINDS).index(kind)]))
    rows = np.arange(case.data["N"])
    site = case.data.get("effect", rows // 3)  # which no program declares
    (path := folder / "model.stan").write_text(case.program)
    named, data = path, case.data | {"site": site}
    if "{" not in case.program:
        named, data = f"model={case.program}", pd.DataFrame(data)
    start = time.perf_counter()
    result = stancompare.compare(named, data, seed=seed, cores=1, progress=False, **options)
    seconds, model = time.perf_counter() - start, result.models["model"]
    if (loo := model.loo).elpd is None:
        print(f"{kind:28}{seed:4} {loo.status}: {' '.join(finding.code for finding in model.findings)}", flush=True)
        return loo.status, np.nan, np.nan
    if options is FUTURE:
        exact = case.future(options["history"])
    else:
        exact = case.terms(
            model.posterior["observations"]["term"].to_numpy() if options is FOLDS else site if options else rows
        )
    miss, terms = loo.elpd - exact.sum(), model.posterior["loo"]["elpd"].to_numpy()
    print(
        f"{kind:28}{seed:4} {loo.status:12} miss {miss:+.3f}  error {loo.mcse:.3f}  worst term "
        f"{np.abs(terms - exact).max():.3f}  integrated {loo.integrated:2}  refitted {loo.refitted:2}  {seconds:.1f} s",
        flush=True,
    )
    return loo.status, miss, loo.mcse


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="Run only the kinds with one of these in their name.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4])
    arguments = parser.parse_args()
    kinds = [kind for kind in KINDS if any(word in kind for word in arguments.words)]
    with tempfile.TemporaryDirectory() as folder:
        runs = [run(kind, seed, Path(folder)) for seed in arguments.seeds for kind in kinds]
    misses, errors = np.array([(miss, error) for status, miss, error in runs if status == "ok"]).T
    print(
        f"{len(misses)} of {len(runs)} ok, {np.sum(np.abs(misses) > 4 * errors + 0.05)} missed. Miss over error: root "
        f"mean square {np.sqrt(np.mean((misses / errors) ** 2)):.2f}, largest {np.abs(misses / errors).max():.1f}. "
        f"Stated error: median {np.median(errors):.3f}, largest {errors.max():.3f}."
    )


if __name__ == "__main__":
    main()
