"""How the time of `check` grows with the length of a program.

    python benchmarks/audit_speed.py [SHAPE ...] [--size 50] [--repeats 3]

Each shape of program is written at one size and at ten times that size. Times are the least CPU time of the repeats,
stanc's included. None of these programs needs a compile.
"""

import argparse
import itertools
import resource
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import stancompare

DATA = {"N": 20, "x": np.linspace(-1, 1, 20), "y": np.sin(np.arange(20))}
SERIALS = itertools.count()


def lines(template: str, size: int) -> str:
    """Repeat a line with `{i}` counting from 1, and `{before}` from 0."""
    return "\n".join(template.format(i=i, before=i - 1) for i in range(1, size + 1))


def program(model: str, parameters: str = "") -> str:
    return f"""data {{ int N; vector[N] x; vector[N] y; }}
parameters {{ real mu; real<lower=0> sigma; {parameters} }}
model {{ mu ~ normal(0, 1); sigma ~ normal(0, 1); \n{model} }}"""


SHAPES: dict[str, Callable[[int], str]] = {
    "scalar-parameters": lambda size: program(
        f"{lines('b{i} ~ normal(0, 1);', size)} y ~ normal(mu, sigma);", lines("real b{i};", size)
    ),
    "bounded-parameters": lambda size: program(
        f"{lines('b{i} ~ normal(0, sigma);', size)} y ~ normal(mu, sigma);", lines("real<lower=0> b{i};", size)
    ),
    "chain-of-priors": lambda size: program(
        f"b0 ~ normal(0, 1); {lines('b{i} ~ normal(b{before}, 1);', size)} y ~ normal(mu + b{size}, sigma);",
        f"real b0; {lines('real b{i};', size)}",
    ),
    "long-predictor": lambda size: program(
        f"vector[N] m = x * mu; {lines('b{i} ~ normal(0, 1); m += b{i} * cos({i} * x);', size)} y ~ normal(m, sigma);",
        lines("real b{i};", size),
    ),
    "statements": lambda size: program(
        f"{lines('b[{i}] ~ normal(0, {i});', size)} y ~ normal(mu, sigma);", f"vector[{size}] b;"
    ),
    "chain-of-variables": lambda size: program(
        f"real m0 = mu; {lines('real m{i} = 0.5 * m{before} + 1;', size)} y ~ normal(m{size}, sigma);"
    ),
    "chain-of-assignments": lambda size: program(
        f"real m = mu; {lines('m = 0.5 * m + {i};', size)} y ~ normal(m, sigma);"
    ),
    "elements-in-turn": lambda size: program(
        f"vector[{size + 1}] m; m[1] = mu; {lines('m[{i} + 1] = 0.5 * m[{i}];', size)} y ~ normal(sum(m), sigma);"
    ),
    "accumulated-prior": lambda size: program(
        f"real lp = 0; {lines('lp += normal_lpdf(b{i} | 0, 1);', size)} target += lp; y ~ normal(mu, sigma);",
        lines("real b{i};", size),
    ),
    "hand-written-terms": lambda size: program(
        f"{lines('target += -0.5 * square(b{i} / {i});', size)} y ~ normal(mu, sigma);", lines("real b{i};", size)
    ),
}


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def timed_check(text: str, folder: Path) -> tuple[float, str]:
    # A new name each time, so that nothing is remembered from the last repeat.
    path = folder / f"model{next(SERIALS)}.stan"
    path.write_text(text)
    start = cpu_seconds()
    (model,) = stancompare.check([path], DATA, progress=False).models.values()
    return cpu_seconds() - start, model.evidence.status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="*", help=", ".join(SHAPES))
    parser.add_argument("--size", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.shapes or SHAPES:
            timed_check(SHAPES[name](2), Path(folder))  # this pays for the imports
            (short, _), (long, status) = (
                min(timed_check(SHAPES[name](size), Path(folder)) for _ in range(arguments.repeats))
                for size in (arguments.size, 10 * arguments.size)
            )
            print(f"{name:22}{short:7.2f} s{long:7.2f} s{long / short:7.1f} x  {status}", flush=True)


if __name__ == "__main__":
    main()
