"""Draw studies from the priors of each pair of models, and test whether their probabilities are calibrated.

This needs no exact value, so it reaches models that no known case does. Priors that would be made from each study's
outcome are replaced by fixed ones. It prints a row of the README's table for each pair, and fails if any pair does.
"""

import argparse
import sys
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

import stancompare

MOST_WITHHELD = 0.01
INTERCEPT, SIGMA, SLOPE = "Intercept ~ normal(0.5, 1)", "sigma ~ lognormal(-0.5, 0.5)", "x ~ normal(0, 0.4)"
ROWS = pd.DataFrame(
    {
        "x": np.linspace(-1.5, 1.5, 24).round(2),
        "arm": np.resize(["a", "b", "c"], 24),
        "cond": np.resize(["off", "on"], 24),
        "n": 6,
    }
)
GROUPS = pd.DataFrame({"subj": np.repeat(np.arange(16), 4), "item": np.tile(np.arange(4), 16), "n": 6, "s": 0.8})
GROUPS["cond"] = np.where((GROUPS.subj + GROUPS["item"]) % 2, "on", "off")


def formulas(*models, data=ROWS, **options):
    return {"models": list(models), "data": data, **options}


def slope(family, *priors, left="y", **options):
    return formulas(f"{left} ~ 1", f"{left} ~ x", family=family, prior=list(priors), **options)


def mixed(*models, prior=(INTERCEPT, SIGMA), **options):
    return formulas(*models, data=GROUPS, prior=[*prior, "sd ~ normal(0, 0.5)"], **options)


def programs(outcome, *bodies, functions=""):
    """Each body holds a program's parameters, its model block, and any expression that it needs to draw an outcome."""
    texts = []
    for parameters, model, *draw in bodies:
        text = f"functions {{ {functions} }}\ndata {{ int N; vector[N] x; array[N] {outcome} y; }}\n"
        text += f"parameters {{ {parameters} }}\nmodel {{ {model} }}\n"
        for each in draw:
            kind = outcome.partition("<")[0]
            text += f"generated quantities {{ array[N] {kind} y_rep; for (n in 1:N) y_rep[n] = {each}; }}\n"
        texts.append(text)
    return {"programs": texts, "data": ROWS[["x", "arm"]]}


ONE_MEAN = "real mu;", "mu ~ normal(0, 1); y ~ normal(mu, 1);"
ONE_RATE = "real<lower=0> rate;", "rate ~ gamma(4, 2); y ~ poisson(rate);"
PAIRS = {
    "normal": formulas("y ~ x", "y ~ x + arm", prior=[INTERCEPT, SIGMA]),
    "student_t": slope("student_t", INTERCEPT, SIGMA),
    "lognormal": slope("lognormal", INTERCEPT, SIGMA, SLOPE),
    "weibull": slope("weibull", INTERCEPT, SIGMA, SLOPE),
    "gamma": slope("gamma", INTERCEPT, SLOPE, "shape ~ gamma(4, 1)"),
    "beta": slope("beta", INTERCEPT, SLOPE, "shape ~ gamma(20, 1)"),
    "bernoulli": slope("bernoulli"),
    "binomial": slope("binomial", left="y | trials(n)"),
    "beta_binomial": slope("beta_binomial", left="y | trials(n)"),
    "poisson": slope("poisson", INTERCEPT, SLOPE),
    "negative_binomial": slope("negative_binomial", INTERCEPT, SLOPE),
    "zero_inflated_poisson": slope("zero_inflated_poisson", INTERCEPT, SLOPE),
    "zero_inflated_negative_binomial": slope("zero_inflated_negative_binomial", INTERCEPT, SLOPE),
    "ordinal": slope("ordinal", data=ROWS.assign(y=np.resize([1, 2, 3, 2], 24))),
    "two_families": formulas("y ~ 1", family="poisson,negative_binomial", prior=INTERCEPT),
    "zero_mean": formulas("y ~ 0", "y ~ 1", prior=SIGMA),
    "unequal_spread": formulas("y ~ 1", "y ~ 1; sigma ~ cond", prior=[INTERCEPT, SIGMA, "sigma_cond ~ normal(0, 1)"]),
    "meta_analysis": mixed("y | se(s) ~ 1", "y | se(s) ~ (1 | subj)", prior=[INTERCEPT]),
    "varying_intercepts": formulas("y ~ 1", "y ~ (1 | subj)", data=GROUPS, prior=[INTERCEPT, SIGMA]),
    "correlated_slopes": mixed("y ~ (1 | subj)", "y ~ cond + (cond | subj)"),
    "crossed": mixed("y ~ (1 | subj)", "y ~ (1 | subj) + (1 | item)"),
    "mixed_logistic": mixed("y | trials(n) ~ 1", "y | trials(n) ~ (1 | subj)", family="binomial", prior=[]),
    "half_cauchy_scale": programs(
        "real", ONE_MEAN, ("real mu; real<lower=0> s;", "mu ~ normal(0, 1); s ~ cauchy(0, 1); y ~ normal(mu, s);")
    ),
    "normal_mixture": programs(
        "real",
        ONE_MEAN,
        (
            "ordered[2] mu; real<lower=0, upper=1> w;",
            "mu ~ normal(0, 1.5); w ~ beta(3, 3);"
            "for (n in 1:N) target += log_mix(w, normal_lpdf(y[n] | mu[1], 1), normal_lpdf(y[n] | mu[2], 1));",
        ),
    ),
    "poisson_mixture": programs(
        "int<lower=0>",
        ONE_RATE,
        (
            "vector<lower=0>[2] rate;",
            "rate ~ gamma(2, 1);"
            "for (n in 1:N) target += log_mix(0.5, poisson_lpmf(y[n] | rate[1]), poisson_lpmf(y[n] | rate[2]));",
        ),
    ),
    "step_change": programs(
        "real",
        ONE_MEAN,
        (
            "real mu; real jump; real<lower=-1.5, upper=1.5> at;",
            "mu ~ normal(0, 1); jump ~ normal(0, 1.5); for (n in 1:N) y[n] ~ normal(mu + jump * step(x[n] - at), 1);",
        ),
    ),
    "broken_stick": programs(
        "real",
        ONE_MEAN,
        (
            "real mu; real bend; real<lower=-1, upper=1> at;",
            "mu ~ normal(0, 1); bend ~ normal(0, 1); for (n in 1:N) y[n] ~ normal(mu + bend * fmax(x[n] - at, 0), 1);",
        ),
    ),
    "own_laplace": programs(
        "real",
        ONE_MEAN,
        (
            "real mu;",
            "mu ~ normal(0, 1); for (n in 1:N) target += -log(1.6) - abs(y[n] - mu) / 0.8;",
            "double_exponential_rng(mu, 0.8)",
        ),
    ),
    "own_geometric": programs(
        "int<lower=0>",
        ("real<lower=0> rate;", "rate ~ gamma(4, 8); y ~ poisson(rate);"),
        (
            "real<lower=0, upper=1> p;",
            "p ~ beta(8, 4); for (n in 1:N) y[n] ~ waiting(p);",
            "neg_binomial_rng(1, p / (1 - p))",
        ),
        functions="real waiting_lpmf(int k, real p) { return log(p) + k * log1m(p); }",
    ),
}  # fmt: skip


def passes(name: str, studies: int, seed: int, cores: int | None) -> bool:
    seed = zlib.crc32(f"{name} {seed}".encode()) // 2  # or like pairs would draw the same truths
    options, began = dict(PAIRS[name]), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        for title, text in zip(("simple", "complex"), options.pop("programs", ()), strict=False):
            (path := Path(folder, f"{title}.stan")).write_text(text)
            options["models"] = [*options.get("models", []), path]
        plan = stancompare.plan(**options, runs=studies // 2, seed=seed, cores=cores, progress=False)
    tested, withheld = plan.calibration, float(np.mean([row.withheld for row in plan.plan]))
    assert tested is not None, plan.verdict
    error = f"{-tested.shift:+.2f} ± {tested.shift_error:.2f}"
    cells = (
        f"`{name}`",
        tested.studies,
        f"{withheld:.1%}",
        error,
        f"{tested.p_value:.2g}",
        round(time.perf_counter() - began),
    )
    print(f"| {' | '.join(map(str, cells))} |", *plan.withheld, sep="\n    ", flush=True)
    return tested.is_calibrated and withheld <= MOST_WITHHELD


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pairs", nargs="*", metavar="PAIR", help=f"by default all of: {', '.join(PAIRS)}")
    parser.add_argument("--studies", type=int, default=400, help="half of them from each model")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cores", type=int)
    chosen = parser.parse_args()
    if unknown := set(chosen.pairs) - PAIRS.keys():
        parser.error(f"there is no pair {min(unknown)}")
    print("| Pair | Studies tested | Withheld | Error of the log odds | p | Seconds |\n|---|---|---|---|---|---|")
    failed = [name for name in chosen.pairs or PAIRS if not passes(name, chosen.studies, chosen.seed, chosen.cores)]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
