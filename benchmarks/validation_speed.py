"""What leaving out 85 groups, and predicting 50 steps, cost beside refitting for every term with cmdstanpy.

    python benchmarks/validation_speed.py [--refits 3]

A few of cmdstanpy's refits are timed, at its defaults, and scaled up to all the terms. They only sample: computing the
terms from their draws would come on top. The times of stancompare are of whole processes, with the fit, the marginal
likelihood and imports included, and of the cross-validation stage alone. Every program is already compiled.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from stancompare.request.request import make_request
from stancompare.run.worker import Worker
from stancompare.stan.toolchain import toolchain, with_compiler
from stancompare.tools.cache import cache_dir, make_once

PROGRAMS = {
    "groups": """data { int N; vector[N] y; vector[N] x; int J; array[N] int county; }
parameters { real a; real b; real<lower=0> sigma; real<lower=0> tau; vector[J] z; }
model {
  a ~ normal(0, 10); b ~ normal(0, 10); sigma ~ normal(0, 1); tau ~ normal(0, 1); z ~ std_normal();
  y ~ normal(a + tau * z[county] + b * x, sigma);
}""",
    "steps": """data { int N; vector[N] y; }
parameters { real mu; real<lower=-1, upper=1> phi; real<lower=0> sigma; }
model {
  mu ~ normal(0, 3); phi ~ uniform(-1, 1); sigma ~ exponential(1);
  y[1] ~ normal(mu, sigma / sqrt(1 - square(phi)));
  y[2:N] ~ normal(mu + phi * (y[1:(N - 1)] - mu), sigma);
}""",
}
REFITS = """
import resource, sys, time
import cmdstanpy
def clocks():
    return time.perf_counter(), time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
model = cmdstanpy.CmdStanModel(stan_file=sys.argv[1])
before = clocks()
for data in sys.argv[2:]:
    model.sample(data, seed=1, show_progress=False).draws()
print(*(after - start for start, after in zip(before, clocks())))
"""


def groups(rng, refits):
    """Return 919 rows in 85 groups of uneven size, the options, the number of terms, and the data of some refits."""
    county = np.sort(np.append(np.arange(1, 86), rng.choice(85, 834, p=rng.dirichlet(np.full(85, 0.6))) + 1))
    x = (rng.random(919) < 0.2) * 1.0
    y = 1.5 + rng.normal(0, 0.33, 86)[county] - 0.7 * x + rng.normal(0, 0.75, 919)

    def rows(kept):
        return {
            "N": int(kept.sum()),
            "J": 85,
            "y": y[kept].tolist(),
            "x": x[kept].tolist(),
            "county": county[kept].tolist(),
        }

    return rows(county > 0), {"leave_out": "county"}, 85, [rows(county != left) for left in range(1, refits + 1)]


def steps(rng, refits):
    y = rng.normal(0, 0.7, 100)
    for t in range(1, 100):
        y[t] += 0.8 * y[t - 1]
    *shorter, whole = ({"N": int(n), "y": y[: int(n)].tolist()} for n in np.linspace(50, 100, refits + 1))
    return whole, {"leave_out": "future", "history": 50}, 50, shorter


def clocks():
    return np.array([time.perf_counter(), time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])])


def stage_alone(tools, model, settings):
    """Time the cross-validation stage of a job. This runs in a worker."""
    from stancompare.run.job import run_job
    from stancompare.stan.toolchain import Machine

    stages = []
    result = run_job(model, settings, {}, Machine(tools, 1, progress=lambda text: stages.append((text, clocks()))))
    within = [at for at, (text, _) in enumerate(stages) if text.startswith("cross-validation")]
    return stages[within[-1] + 1][1] - stages[within[0]][1], result.record.loo


def write_programs(folder):
    for name, text in PROGRAMS.items():
        (folder / f"{name}.stan").write_text(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--refits", type=int, default=3)
    refits, tools = parser.parse_args().refits, with_compiler(toolchain())
    programs = make_once(cache_dir() / "benchmarks" / f"{tools.compiler.key}-validation", write_programs)
    run = partial(subprocess.run, check=True, capture_output=True, text=True)
    for name, simulate in (("groups", groups), ("steps", steps)):
        data, options, terms, reduced = simulate(np.random.default_rng(1), refits)
        program, worker = str(programs / f"{name}.stan"), Worker(tools)
        request = make_request(program, {"data": data, **options})
        worker.start(partial(stage_alone, tools, request.prepare(request.load())[0][0], request.settings))
        stage, loo = worker.outcome()
        worker.close()
        with tempfile.TemporaryDirectory() as folder:
            files = [str(Path(folder) / f"{at}.json") for at in range(refits + 1)]
            for file, values in zip(files, [data, *reduced], strict=True):
                Path(file).write_text(json.dumps(values))
            printed = run(
                [sys.executable, "-c", REFITS, program, *files[1:]], env=os.environ | tools.environment
            ).stdout
            bare = np.array(printed.split(), float) * terms / refits
            flags = [
                text for option, value in options.items() for text in (f"--{option.replace('_', '-')}", str(value))
            ]
            before = clocks()
            command = ["run", program, "--data", files[0], "--out", f"{folder}/out", "--report", "none", *flags]
            run([sys.executable, "-m", "stancompare", *command])
            whole = clocks() - before
        print(f"{terms} {name}: {loo.status}, error {loo.mcse:.3f}, {loo.refitted} refitted")
        for label, seconds in (("cmdstanpy", bare), ("whole run", whole), ("cross-validation alone", stage)):
            (wall, cpu), (wall_share, cpu_share) = seconds, seconds / bare
            print(f"  {label:24}{wall:7.1f} s wall {wall_share:6.3f} x {cpu:7.1f} s CPU {cpu_share:6.3f} x", flush=True)


if __name__ == "__main__":
    main()
