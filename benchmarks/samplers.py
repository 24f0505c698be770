"""Compare CmdStan's NUTS with nutpie on the same compiled densities, each at its own defaults.

    python benchmarks/samplers.py CASES --nutpie PYTHON [--runs 3]

PYTHON has nutpie and stanio. Each cell has the median CPU seconds, least bulk effective sample size and divergences.
"""

import argparse
import contextlib
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from accuracy_cases import Case, add_arguments, compiled_model, cpu_seconds, in_worker
from speed import for_nutpie

from stancompare.evidence.convergence import convergence
from stancompare.stan.nuts import sample
from stancompare.stan.plan import Plan

MODELS = [
    "eight_schools/centred",
    "four_similar_groups/centred",
    "galaxy/mix3_ordered",
    "horseshoe_means/horseshoe",
    "poisson_effect_per_count/overdispersed",
    "radon/centred",
    "varying_intercepts_and_slopes/centred",
]
NUTPIE = """
import json, sys, time, numpy, nutpie
from nutpie.compile_stan import CompiledStanModel
library = nutpie._lib.StanLibrary(sys.argv[1])
model = CompiledStanModel(code="", library=library, dims=None, _coords=None, model=None, data=None)
model = model.with_data(**json.load(open("data.json")))
for seed in range(int(sys.argv[2])):
    began = time.process_time()
    stats = nutpie.sample(model, chains=4, seed=seed + 1, progress_bar=False, store_unconstrained=True).sample_stats
    numpy.savez(f"{seed}", time.process_time() - began, stats.unconstrained_draw, stats.diverging)
"""


def measure(toolchain, arguments, name):
    case, rows = Case(arguments.cases.resolve(), name), {"cmdstan": [], "nutpie": []}
    for seed in range(1, arguments.runs + 1):
        _, _, compiled, _ = compiled_model(toolchain, case.program, case.data, seed)
        began = cpu_seconds()
        chains = sample(compiled.open(), Plan(4, 1000, 1000, 0.8, 10))
        rows["cmdstan"].append((cpu_seconds() - began, chains.draws, chains.stats["diverging"]))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("data.json").write_text(compiled.json())
        command = [arguments.nutpie, "-W", "ignore", "-c", NUTPIE, for_nutpie(compiled.program.build.library)]
        subprocess.run([*command, str(arguments.runs)], check=True)
        rows["nutpie"] = [tuple(np.load(path).values()) for path in Path().glob("?.npz")]
    return [
        np.median(
            [(seconds, convergence(draws).ess_bulk.min(), diverged.sum()) for seconds, draws, diverged in runs], 0
        )
        for runs in rows.values()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_arguments(parser, MODELS, runs=3)
    parser.add_argument("--nutpie", required=True)
    arguments = parser.parse_args()
    print("| Case | CmdStan | nutpie |\n|---|---|---|")
    results = []
    for name in arguments.models:
        results.append(in_worker(measure, arguments, name))
        print(f"| {name} |", " | ".join("{:.1f}, {:.0f}, {:.0f}".format(*row) for row in results[-1]), "|", flush=True)
    seconds, sizes, _ = np.exp(np.mean(np.log(np.add(results, 1e-9)), axis=0)).T
    print(f"\nnutpie over CmdStan: {seconds[1] / seconds[0]:.2f} of the time, {sizes[1] / sizes[0]:.2f} of the ESS")


if __name__ == "__main__":
    main()
