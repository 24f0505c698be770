"""Cases with known answers, as accuracy.py and coverage.py use them."""

import json
from pathlib import Path

import loky

from stancompare.stan.build import build
from stancompare.stan.density import Density
from stancompare.stan.toolchain import toolchain


class Case:
    """One program, named `folder/program`. Only in a worker."""

    def __init__(self, toolchain, cases, name):
        folder = (cases / name).parent
        expected = json.loads((folder / "expected.json").read_text())
        wanted = expected["models"][Path(name).name]
        self.exact = wanted["log_evidence"] + wanted.get("log_prior_mass", 0)
        self.reference_error = wanted.get("error", 1e-6)
        self.data = (folder / expected.get("data", "data.json")).resolve()
        self.code = (cases / f"{name}.stan").read_text().split("generated quantities")[0]
        self.build = build(self.code, toolchain)

    def density(self, seed):
        return Density(self.build.library, self.data.read_text(), seed=seed)


def add_arguments(parser, models, runs):
    parser.add_argument("cases", type=Path)
    parser.add_argument("--models", nargs="+", default=models, metavar="FOLDER/PROGRAM")
    parser.add_argument("--runs", type=int, default=runs)


def in_worker(function, *arguments):
    tools = toolchain()
    with loky.ProcessPoolExecutor(1, env=tools.environment | {"OPENBLAS_NUM_THREADS": "1"}) as pool:
        return pool.submit(function, tools, *arguments).result()
