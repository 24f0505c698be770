"""Time stancompare beside what people would otherwise run, with every program already compiled.

    python benchmarks/speed.py WORK [PART ...] [--nutpie PYTHON] [--earlier FOLDER] [--cases NAME ...] [--plot FILE]

compile   Compile every program that the other parts need, on both sides. The folder WORK keeps programs and data.
whole     A default run against a bare script, which samples the same programs with cmdstanpy and calls ArviZ's `loo`.
fit       Draws and marginal likelihood against nutpie's sampling alone. PYTHON has nutpie and stanio.
repeat    A second `compare` of NB10 in one process, at quick effort, against the bare script.
commands  The other commands, on a small and a large comparison.

These slow parts run only when they are named:

groups    200 groups with --by. FOLDER holds another release, from `pip install --no-deps --target FOLDER`.
rows      Time and memory at 100,000 and a million rows.
build     Compiling our rewritten program, against cmdstanpy compiling the user's own.
edited    A run of an edited program, against an unchanged one and against cmdstanpy compiling and sampling it.
earlier   Each whole run against the release in FOLDER.
empty     The attitude example from an empty cache, against the release in FOLDER.

CPU seconds include all child processes. A time with > is that of a baseline that was stopped.
"""

import argparse
import compileall
import contextlib
import ctypes
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
from speed_cases import CASES, PROGRAMS, write_case

import stancompare
from stancompare.fitting import compile_model, fit_model, full_audit
from stancompare.request import make_request
from stancompare.run.tasks import run_tasks
from stancompare.run.worker import Task
from stancompare.stan.toolchain import toolchain, with_compiler

STANCOMPARE = [sys.executable, "-m", "stancompare"]
PR_SET_CHILD_SUBREAPER = 36
PATIENCE = 30.0
"""The bare script is stopped after so many seconds, or after 3.5 times our own time if that is longer."""

COMPILE = "import sys, cmdstanpy; cmdstanpy.CmdStanModel(stan_file=sys.argv[1])"
BARE = """
import sys
import arviz_base, arviz_stats, cmdstanpy
for program, data in zip(sys.argv[1::2], sys.argv[2::2]):
    fit = cmdstanpy.CmdStanModel(stan_file=program).sample(data, seed=1, show_progress=False)
    print(arviz_stats.loo(arviz_base.from_cmdstanpy(fit, log_likelihood="log_lik")).elpd)
"""
NUTPIE = """
import json, sys, time
import nutpie
from nutpie.compile_stan import CompiledStanModel
for path, data in zip(sys.argv[1::2], sys.argv[2::2]):
    model = CompiledStanModel(code="", library=nutpie._lib.StanLibrary(path), dims=None, _coords=None, model=None, data=None)
    model = model.with_data(**json.load(open(data)))
    wall, cpu = time.perf_counter(), time.process_time()
    nutpie.sample(model, chains=4, seed=1, progress_bar=False, return_raw_trace=True)
    print(time.perf_counter() - wall, time.process_time() - cpu)
"""  # noqa: E501
THREADED = 'extern "C" const char* bs_model_info(const void*) { return "STAN_THREADS=true"; }'
"""nutpie wants a library to say that it was built for threads. Ours is, but does not say so."""
REPEAT = """
import time, psutil, stancompare
def cpu():
    family = psutil.Process(), *psutil.Process().children(recursive=True)
    return sum(sum(process.cpu_times()[:4]) for process in family)
for seed in range(2):
    wall, used = time.perf_counter(), cpu()
    stancompare.compare(example="nb10", effort="quick", seed=seed, progress=False)
    print(time.perf_counter() - wall, cpu() - used)
"""
BRIDGE = """
import sys, numpy, stancompare
draws = numpy.random.default_rng(1).normal(size=(4, 1000, int(sys.argv[1])))
assert stancompare.bridge(draws, lambda x: -(x * x).sum(axis=1) / 2, lambda x: -x, seed=1).log_evidence
"""


class Timing(NamedTuple):
    wall: float
    cpu: float
    gib: float = 0.0
    stopped: bool = False

    def __str__(self) -> str:
        bound = ">" * self.stopped
        return f"{bound + f'{self.wall:.2f}':>7} s {bound + f'{self.cpu:.2f}':>7} CPU s"

    def against(self, baseline: "Timing") -> str:
        bound = "<" if baseline.stopped else " "
        ratios = f"{bound}{self.wall / baseline.wall:.3f} wall, {bound}{self.cpu / baseline.cpu:.3f} CPU"
        return f"{self} against {baseline}: {ratios}"


def timed(
    command: list[Any], environment: dict[str, str] | None = None, *, limit: float = np.inf, memory: bool = False
) -> Timing:
    """Time a command, whose output goes to last.log. Memory is the peak of the sum over all its processes."""
    others = psutil.Process().children()
    start, used, peak = time.perf_counter(), sum(os.times()[2:4]), 0
    with Path("last.log").open("w") as log:
        process = subprocess.Popen(map(str, command), env=os.environ | (environment or {}), stdout=log, stderr=log)
    parent = psutil.Process(process.pid)
    while (memory or limit < np.inf) and process.poll() is None:
        with contextlib.suppress(psutil.Error):
            if memory:
                family = [parent, *parent.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            if (wall := time.perf_counter() - start) > limit:
                family = [parent, *parent.children(recursive=True)]
                cpu = sum(sum(member.cpu_times()[:4]) for member in family)
                for member in family:
                    with contextlib.suppress(psutil.Error):
                        member.kill()
                process.wait()
                psutil.wait_procs(family[1:])
                return Timing(wall, cpu, stopped=True)
        time.sleep(0.2 if memory else 0.01)
    if process.wait():
        raise SystemExit(f"{command} failed:\n{Path('last.log').read_text()}")
    wall = time.perf_counter() - start
    psutil.wait_procs([child for child in psutil.Process().children() if child not in others])
    return Timing(wall, sum(os.times()[2:4]) - used, peak / 2**30)


def in_turns(ours: Callable[[], Timing], baseline: Callable[[Timing], Timing]) -> tuple[Timing, Timing]:
    """Time both sides in turn, since a shared machine's speed drifts. Of three quick pairs, return the median one."""
    pairs = [(first := ours(), baseline(first))]
    while len(pairs) < 3 and not pairs[0][1].stopped:
        pairs.append((again := ours(), baseline(again)))
    return sorted(pairs, key=lambda pair: pair[0].wall / pair[1].wall)[len(pairs) // 2]


def run(*arguments: Any, **keywords: Any) -> Timing:
    shutil.rmtree("out", ignore_errors=True)  # or the run would resume
    return timed([*STANCOMPARE, "run", *arguments, "--report", "none", "--out", "out"], **keywords)


@cache
def files_of(case: str) -> list[Path]:
    """Write a case, and return the program and the data of one model after another."""
    return [path for pair in write_case(case, Path.cwd()).values() for path in pair]


def comparison(case: str) -> Path:
    return files_of(case)[1].with_name("comparison.toml")


def bare_script(case: str, ours: Timing) -> Timing:
    Path("tmp").mkdir(exist_ok=True)
    environment = toolchain().environment | {"TMPDIR": str(Path("tmp").resolve())}
    timing = timed([sys.executable, "-c", BARE, *files_of(case)], environment, limit=max(PATIENCE, 3.5 * ours.wall))
    shutil.rmtree("tmp")
    return timing


def in_worker(function: Callable[..., Any], case: str) -> dict[str, Any]:
    """Call a function with each model of a case in turn, in a worker that has every core."""
    request = make_request(comparison(case), {})
    models, tools, _ = request.prepare(request.load())
    tasks = [(model.name, Task(function, (model, request.settings), request.settings.seed)) for model in models]
    outcomes = dict(run_tasks(tasks, 1, tools, None, lambda *_: None))
    for error in (outcome for outcome in outcomes.values() if isinstance(outcome, Exception)):
        raise error
    return outcomes


def build_of(model: Any, settings: Any, machine: Any) -> tuple[Path, str]:
    machine = replace(machine, engine="compiler")
    compiled = compile_model(model, full_audit(model, machine), machine)
    return compiled.program.build.library, compiled.json()


def fit_of(model: Any, settings: Any, machine: Any) -> tuple[float, float, float, str]:
    audit = full_audit(model, machine)
    compiled = compile_model(model, audit, machine)
    compiled.open()  # reading the data is timed on neither side
    wall, cpu = time.perf_counter(), time.process_time() + sum(os.times()[2:4])
    with np.errstate(all="ignore"):
        fitted = fit_model(model, audit, compiled, settings)
    wall, cpu = time.perf_counter() - wall, time.process_time() + sum(os.times()[2:4]) - cpu
    return wall, cpu, fitted.fit.sampling.min_ess_bulk, fitted.status


def for_nutpie(library: Path) -> Path:
    """Wrap one of our builds, so that both sides evaluate the very same compiled density."""
    wrapper, environment = Path(f"nutpie-{library.name}").resolve(), os.environ | toolchain().environment
    if not wrapper.exists():
        link = ["-shared", "-fPIC", "-x", "c++", "-", "-x", "none", "-Wl,--no-as-needed", library, "-o", wrapper]
        subprocess.run([environment.get("CXX", "c++"), *link], input=THREADED.encode(), env=environment, check=True)
    return wrapper


def t_table(rows: int) -> list[str]:
    values = np.random.default_rng(rows).standard_t(5, rows).round(4)
    pd.DataFrame({"group": np.arange(rows) // 50, "y": values}).to_csv("table.csv", index=False)
    return ["--data", "table.csv", "--column", "y"]


def compile_all(options: argparse.Namespace) -> None:
    compileall.compile_dir(stancompare.__path__[0], quiet=1)  # as pip does, except in an editable install
    with_compiler(toolchain())
    for case in options.cases:
        run(comparison(case))
    for program in (Path(f"{name}.stan") for name in PROGRAMS):
        if program.exists():
            timed([sys.executable, "-c", COMPILE, program], toolchain().environment)
    run("--example", "nb10")
    run(*t_table(50))
    if options.earlier:
        run(*t_table(50), environment={"PYTHONPATH": str(options.earlier)})


def whole(options: argparse.Namespace) -> None:
    pairs = {}
    for case in options.cases:
        ours, bare = in_turns(partial(run, comparison(case)), partial(bare_script, case))
        models = json.loads(Path("out/results.json").read_text())["models"].values()
        statuses = " ".join(f"{model['evidence']['status']}/{model['loo']['status']}" for model in models)
        print(f"{case:19}{max(model['dimension'] for model in models):4} parameters{ours.against(bare)}  {statuses}")
        pairs[case] = ours, bare
    if options.plot:
        plot(pairs, options.plot)


def fit(options: argparse.Namespace) -> None:
    if not options.nutpie:
        print("This part needs --nutpie.")
        return
    ours, files = {}, []
    for case in options.cases:
        ours |= {f"{case:19}{name:11}": outcome for name, outcome in in_worker(fit_of, case).items()}
        for name, (library, data) in in_worker(build_of, case).items():
            files += [for_nutpie(library), Path(case, f"nutpie-{name}.json")]
            files[-1].write_text(data)
    timed([options.nutpie, "-W", "ignore", "-c", NUTPIE, *files], toolchain().environment)
    theirs = np.loadtxt("last.log")
    for (label, (wall, cpu, ess, status)), nutpie in zip(ours.items(), theirs, strict=True):
        print(f"{label}{Timing(wall, cpu).against(Timing(*nutpie))}  ESS {ess:5.0f} {status}")
    ratios = np.array([outcome[:2] for outcome in ours.values()]) / theirs
    print("Geometric mean: {:.3f} wall, {:.3f} CPU".format(*np.exp(np.log(ratios).mean(axis=0))))


def repeat(options: argparse.Namespace) -> None:
    def second_call() -> Timing:
        timed([sys.executable, "-c", REPEAT])
        return Timing(*np.loadtxt("last.log")[1])

    ours, bare = in_turns(second_call, partial(bare_script, "nb10"))
    print(f"The second call: {ours.against(bare)}")


def commands(options: argparse.Namespace) -> None:
    for case, dimension in (("linear-5-rows", 2), ("linear-100000-rows", 100)):
        print(f"{case}\n  run    {run(comparison(case))}")
        shutil.rmtree("fitted", ignore_errors=True)
        models = json.loads((Path("out").rename("fitted") / "results.json").read_text())["models"]
        fits = [f"--fit={name}=fitted/{model['draws_file']}" for name, model in models.items()]
        print(f"  --fit  {run(comparison(case), *fits)}")
        print(f"  --vary {run(comparison(case), '--vary', 'prior_sd=0.5,2,4')}")
        print(f"  check  {timed([*STANCOMPARE, 'check', comparison(case)])}")
        print(f"  report {timed([*STANCOMPARE, 'report', 'fitted'])}")
        print("  load  ", timed([sys.executable, "-c", "import stancompare; stancompare.load('fitted')"]))
        print(f"  bridge {timed([sys.executable, '-c', BRIDGE, dimension])}, of a normal in {dimension} dimensions")


def groups(options: argparse.Namespace) -> None:
    by_group = partial(run, *t_table(200 * 50), "--by", "group")
    earlier = options.earlier and by_group(environment={"PYTHONPATH": str(options.earlier)})
    print(f"200 groups of 50: {by_group().against(earlier) if earlier else by_group()}")


def rows(options: argparse.Namespace) -> None:
    small, large = (run(*t_table(count), memory=True) for count in (100_000, 1_000_000))
    print(f"A million rows and 100,000: {large.against(small)}\nPeak memory: {large.gib:.2f} and {small.gib:.2f} GiB")


def edit(program: Path) -> Path:
    """Change a constant, which makes a program that neither side has compiled."""
    (new := Path("new.stan")).write_text(program.read_text().replace("(0, 5)", f"(0, 5.{time.time_ns()})"))
    assert new.read_text() != program.read_text()
    return new


def edited(options: argparse.Namespace) -> None:
    for case in ("groups-8", "groups-50"):
        program, data = files_of(case)[:2]
        changed, same = in_turns(
            lambda p=program, d=data: run(edit(p), "--data", d), lambda _, d=data: run("new.stan", "--data", d)
        )
        theirs = timed(
            [sys.executable, "-c", COMPILE + ".sample(sys.argv[2])", edit(program), data], toolchain().environment
        )
        print(f"{case}\n  unchanged {changed.against(same)}\n  cmdstanpy {changed.against(theirs)}")


def earlier(options: argparse.Namespace) -> None:
    for case in options.cases:
        old = partial(run, comparison(case), environment={"PYTHONPATH": str(options.earlier)})
        old()  # which compiles
        ours, theirs = in_turns(partial(run, comparison(case)), lambda _, old=old: old())
        print(f"{case:19}{ours.against(theirs)}")


def empty(options: argparse.Namespace) -> None:
    def first_run(environment: dict[str, str]) -> Timing:
        with tempfile.TemporaryDirectory() as cache:
            return run("--example", "attitude", environment=environment | {"STANCOMPARE_CACHE": cache})

    print(f"attitude: {first_run({}).against(first_run({'PYTHONPATH': str(options.earlier)}))}")


def build(options: argparse.Namespace) -> None:
    program, data = files_of("groups-8")[:2]
    new = edit(program)
    first, again = (run(new, "--data", data, "--engine", "compiler") for _ in range(2))
    ours = Timing(first.wall - again.wall, first.cpu - again.cpu)
    print(f"Compiling: {ours.against(timed([sys.executable, '-c', COMPILE, new], toolchain().environment))}")


def plot(pairs: dict[str, tuple[Timing, Timing]], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, cases = figure.subplots(), sorted(pairs, key=lambda case: -pairs[case][1].wall)
    marks = {}
    for row, (ours, bare) in enumerate(map(pairs.get, cases)):
        axes.plot([ours.wall, bare.wall], [row, row], color="0.8")
        (marks["stancompare run"],) = axes.plot(ours.wall, row, "o", color="C0")
        label, marker = ("the bare script, stopped", ">") if bare.stopped else ("the bare script", "o")
        (marks[label],) = axes.plot(bare.wall, row, marker, color="0.35")
    axes.legend(marks.values(), marks.keys(), frameon=False)
    axes.set(xscale="log", xlabel="seconds", yticks=range(len(cases)), yticklabels=cases)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.minorticks_off()
    figure.savefig(path, dpi=110)


USUAL = {"compile": compile_all, "whole": whole, "fit": fit, "repeat": repeat, "commands": commands}
PARTS = USUAL | {"groups": groups, "rows": rows, "build": build, "edited": edited, "earlier": earlier, "empty": empty}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", default=list(USUAL))
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--nutpie", type=os.path.abspath)
    parser.add_argument("--earlier", type=os.path.abspath)
    parser.add_argument("--plot", type=os.path.abspath)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"The parts are {', '.join(PARTS)}, not {', '.join(unknown)}.")
    options.work.mkdir(parents=True, exist_ok=True)
    os.chdir(options.work)
    if sys.platform == "linux":  # adopt the workers that end with their parent, so that their CPU time counts
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    sys.stdout.reconfigure(line_buffering=True)
    print(f"{psutil.cpu_count()} cores")
    for part in options.parts:
        print(f"\n{part} (load average {os.getloadavg()[0]:.1f})")
        PARTS[part](options)


if __name__ == "__main__":
    main()
