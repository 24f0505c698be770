"""What stancompare costs beside a bare script that samples the same two models and calls ArviZ's `loo`.

    python benchmarks/overhead.py [--repeats 5]

Times are wall-clock medians of whole processes, taken in turn, with every program already compiled.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from stancompare.examples import EXAMPLES
from stancompare.stan.toolchain import toolchain
from stancompare.tools.cache import cache_dir, make_once

LOG_LIK = "generated quantities {{ vector[N] log_lik; for (i in 1:N) log_lik[i] = {}; }}\n"
TERMS = {"normal": "normal_lpdf(y[i] | mu, sigma)", "student_t": "student_t_lpdf(y[i] | nu, mu, sigma)"}
BARE = """
import sys
import arviz_base, arviz_stats, cmdstanpy, numpy
y = numpy.loadtxt(sys.argv[1], skiprows=1)
for name in ("normal", "student_t"):
    fit = cmdstanpy.CmdStanModel(stan_file=f"{name}.stan").sample({"N": len(y), "y": y}, seed=1, show_progress=False)
    print(arviz_stats.loo(arviz_base.from_cmdstanpy(fit, log_likelihood="log_lik")).elpd)
"""


def write_programs(folder: Path) -> None:
    for name, term in TERMS.items():
        program = (EXAMPLES["nb10"].folder / f"{name}.stan").read_text()
        (folder / f"{name}.stan").write_text(program + LOG_LIK.format(term))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    folder = make_once(cache_dir() / "benchmarks" / toolchain().key, write_programs)
    product = [sys.executable, "-m", "stancompare"]
    nb10 = [*product, "run", "--example", "nb10", "--report", "none", "--out"]
    seconds: dict[str, list[float]] = {}
    for _ in range(repeats + 1):
        with tempfile.TemporaryDirectory() as out:
            commands = {
                "bare script": ([sys.executable, "-c", BARE, str(EXAMPLES["nb10"].data)], toolchain().environment),
                "run": ([*nb10, f"{out}/a"], {}),
                "run --effort quick": ([*nb10, f"{out}/b", "--effort", "quick"], {}),
                "--help": ([*product, "--help"], {}),
            }
            for name, (command, environment) in commands.items():
                start = time.perf_counter()
                subprocess.run(command, cwd=folder, env=os.environ | environment, check=True, capture_output=True)
                seconds.setdefault(name, []).append(time.perf_counter() - start)
    # The first round compiles.
    medians = {name: statistics.median(times[1:]) for name, times in seconds.items()}
    for name, median in medians.items():
        print(f"{name:20}{median:6.2f} s{median / medians['bare script']:7.2f} x")


if __name__ == "__main__":
    main()
