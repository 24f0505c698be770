"""The comparisons that benchmarks/speed.py times. Each has two models, and all but NB10 have simulated data."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import stanio
from scipy.special import expit

from stancompare.examples import EXAMPLES

Models = dict[str, tuple[str, dict[str, Any]]]
"""By name, each model's program and its data."""

_REGRESSION = """\
data {{ int N; int K; matrix[N, K] X; {data} }}
parameters {{ real alpha; vector[K] beta; {parameters} }}
model {{
  alpha ~ normal(0, 5);
  beta ~ normal(0, 1);
  {priors}
  y ~ {family}({arguments});
}}
generated quantities {{
  vector[N] log_lik;
  {{
    vector[N] eta = {predictor};
    for (n in 1:N) log_lik[n] = {family}_{kind}(y[n] | {one_row});
  }}
}}
"""
_GROUPS = "int J; array[N] int<lower=1, upper=J> group;"
_SIGMA, _SIGMA_PRIOR = "real<lower=0> sigma;", "sigma ~ exponential(0.5);"


def _regression(family: str, arguments: str, data: str, parameters: str = "", priors: str = "", more: str = "") -> str:
    predictor, kind = f"alpha + X * beta{more}", "lpdf" if "vector[N] y" in data else "lpmf"
    parts = {"arguments": arguments.format(predictor), "one_row": arguments.format("eta[n]"), "predictor": predictor}
    return _REGRESSION.format(family=family, kind=kind, data=data, parameters=parameters, priors=priors, **parts)


def _nb10(name: str, term: str) -> str:
    log_lik = f"generated quantities {{ vector[N] log_lik; for (i in 1:N) log_lik[i] = {term}; }}\n"
    return (EXAMPLES["nb10"].folder / f"{name}.stan").read_text() + log_lik


PROGRAMS = {
    "nb10_normal": _nb10("normal", "normal_lpdf(y[i] | mu, sigma)"),
    "nb10_student_t": _nb10("student_t", "student_t_lpdf(y[i] | nu, mu, sigma)"),
    "linear": _regression("normal", "{}, sigma", "vector[N] y; real prior_sd;", _SIGMA, "sigma ~ normal(0, prior_sd);"),
    "logistic": _regression("bernoulli_logit", "{}", "array[N] int<lower=0, upper=1> y;"),
    "noncentred": _regression(
        "normal",
        "{}, sigma",
        f"vector[N] y; {_GROUPS}",
        f"{_SIGMA} real<lower=0> tau; vector[J] z;",
        f"{_SIGMA_PRIOR} tau ~ normal(0, 1); z ~ std_normal();",
        " + tau * z[group]",
    ),
    "centred": _regression(
        "poisson_log",
        "{}",
        f"array[N] int<lower=0> y; {_GROUPS}",
        "real<lower=0> tau; vector[J] effect;",
        "tau ~ normal(0, 1); effect ~ normal(0, tau);",
        " + effect[group]",
    ),
}


def simulate(program: str, rows: int, predictors: int, groups: int = 0, correlation: float = 0.0) -> dict[str, Any]:
    rng = np.random.default_rng([rows, predictors])
    shared = np.sqrt(correlation) * rng.normal(size=(rows, 1))
    x = (shared + np.sqrt(1 - correlation) * rng.normal(size=(rows, predictors))).round(3)
    eta = 1 + x @ rng.normal(0, 0.7 / np.sqrt(predictors), predictors)
    data: dict[str, Any] = {"N": rows, "K": predictors, "X": x, "prior_sd": 3}
    if groups:
        data |= {"J": groups, "group": np.arange(rows) % groups + 1}
        eta += rng.normal(0, 0.6, groups)[data["group"] - 1]
    if program == "logistic":
        return data | {"y": rng.binomial(1, expit(eta))}
    return data | {"y": rng.poisson(np.exp(eta)) if program == "centred" else rng.normal(eta, 1).round(3)}


def _nested(program: str, *size: int, correlation: float = 0.0) -> Callable[[], Models]:
    """Compare a regression with the same one on half of its predictors."""

    def models() -> Models:
        data = simulate(program, *size, correlation=correlation)
        half = data["K"] // 2
        return {"full": (program, data), "reduced": (program, data | {"K": half, "X": data["X"][:, :half]})}

    return models


def _pooled(*size: int) -> Callable[[], Models]:
    """Compare a regression that has an intercept for each group with one that has none."""
    return lambda: {name: (name, simulate("linear", *size)) for name in ("noncentred", "linear")}


def _measured() -> Models:
    y = np.loadtxt(EXAMPLES["nb10"].data, skiprows=1)
    return {name: (f"nb10_{name}", {"N": len(y), "y": y}) for name in ("normal", "student_t")}


CASES: dict[str, Callable[[], Models]] = {
    "nb10": _measured,
    "linear-5-rows": _nested("linear", 5, 2),
    "linear-correlated": _nested("linear", 500, 24, correlation=0.95),
    "linear-wide": _nested("linear", 1000, 98),
    "linear-100000-rows": _nested("linear", 100_000, 4),
    "logistic-small": _nested("logistic", 60, 2),
    "logistic-large": _nested("logistic", 5000, 10),
    "groups-8": _pooled(40, 1, 8),
    "groups-50": _pooled(1000, 3, 50),
    "groups-495": _pooled(4950, 2, 495),
    "centred-counts": _nested("centred", 300, 2, 30),
}


def write_case(case: str, work: Path) -> dict[str, tuple[Path, Path]]:
    """Write a case's programs, data and comparison file, and return each model's program and data file."""
    (work / case).mkdir(parents=True, exist_ok=True)
    files = {}
    for name, (program, data) in CASES[case]().items():
        files[name] = work / f"{program}.stan", work / case / f"{name}.json"
        # cmdstanpy compiles again if a program's file is newer than its executable.
        if not files[name][0].exists() or files[name][0].read_text() != PROGRAMS[program]:
            files[name][0].write_text(PROGRAMS[program])
        stanio.write_stan_json(str(files[name][1]), data)
    models = [f"{name}=../{program.name}" for name, (program, _) in files.items()]
    tables = "".join(f'[model.{name}]\ndata = "{name}.json"\n' for name in files)
    (work / case / "comparison.toml").write_text(f"models = {models}\n{tables}")
    return files
