"""Time whole default comparisons of two mixed models, on public data, beside what people would otherwise run.

    python benchmarks/mixed.py WORK [PART ...] [--designs NAME ...]

write    Write the tables and brms's programs with mixed.R, and compile the bare script's programs.
bare     Each design against a bare script, which only samples the same programs with cmdstanpy's defaults.
large    The same for 73,421 ratings of 1,128 lecturers by 2,972 students, with the peak of memory.
brms     Each design, which must be one of brms's, at several seeds against brms with bridgesampling at 40,000 draws.

The data are from the R packages afex, brms, lme4 and nlme. A time with > is that of a script that was stopped.
"""

import argparse
import compileall
import ctypes
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import stanio
from speed import COMPILE, PR_SET_CHILD_SUBREAPER, Timing, run, timed

import stancompare
from stancompare.request import make_request
from stancompare.stan.toolchain import toolchain
from stancompare.tools.cache import digest

SCRIPT = Path(__file__).with_suffix(".R").resolve()
SAMPLE = """
import sys, cmdstanpy
for program, data in zip(sys.argv[1::2], sys.argv[2::2]):
    cmdstanpy.CmdStanModel(stan_file=program).sample(data, seed=1, show_progress=False)
"""
SQUARE = "(valid * believable | id) + (valid * believable | content)"
FORMULAS = {
    "syllogisms": ("normal", f"response ~ valid + believable + {SQUARE}", "valid:believable"),
    "words": ("lognormal", "rt ~ frequency + (stimulus | id) + (1 | item)", "stimulus"),
    "department": ("normal", "y ~ (1 | s) + (1 | d)", "service"),
    "maths": ("normal", "MathAch ~ SES + (SES | School)", "Minority"),
    "language": ("normal", "langPOST ~ IQ.verb + (1 | schoolNR)", "ses"),
    "penicillin": ("normal", "diameter ~ (1 | plate)", "(1 | sample)"),
    "aggression": ("bernoulli", "yes ~ (1 | id) + (1 | item)", "situ"),
    "ticks": ("negative_binomial", "TICKS ~ (1 | LOCATION) + (1 | BROOD)", "cHEIGHT"),
    "ratings": ("normal", "y ~ (1 | s) + (1 | d)", "service"),
}
"""For each table: the family, the smaller model, and the term that the larger one adds."""
BY_BRMS = {"crossed": "normal", "pupils": "normal", "decisions": "lognormal", "lectures": "normal"}
BY_BRMS |= {"counts": "negative_binomial", "answers": "bernoulli"}
TARGETS = {"normal": 1 / 3, "lognormal": 1 / 3}
LENIENCE, PATIENCE = 1.1, 20.0
"""The bare script is stopped at this multiple of the time that the target needs, but not before so many seconds."""


def comparison(design: str) -> Path:
    if design in BY_BRMS:
        names = [f"{design}_{model}" for model in ("null", "effect")]
        lines = [f"models = {json.dumps([f'{name}.stan' for name in names])}"]
        lines += [f'[model.{name}]\ndata = "{name}.json"' for name in names]
    else:
        family, formula, term = FORMULAS[design]
        lines = [f"models = {json.dumps([formula, f'{formula} + {term}'])}", f'data = "{design}.csv"']
        lines.append(f'family = "{family}"')
    (path := Path(f"{design}.toml")).write_text("\n".join(lines))
    return path


def files_of(design: str) -> list[Path]:
    """Return the program and the data of one model after the other."""
    request, files = make_request(comparison(design), {}), []
    for at, model in enumerate(request.prepare(request.load())[0]):
        program, data = Path(f"program_{digest(model.source.text)[:8]}.stan"), Path(f"{design}_{at}.data.json")
        if not program.exists():
            program.write_text(model.source.text)
        data.write_text(stanio.dump_stan_json(model.data))
        files += [program, data]
    return files


def write(designs: list[str]) -> None:
    subprocess.run(["Rscript", SCRIPT, "write", "."], check=True)
    for program in {program for design in designs for program in files_of(design)[::2]}:
        timed([sys.executable, "-c", COMPILE, program], toolchain().environment)


def ours(design: str, seed: int = 1, **keywords: bool) -> tuple[Timing, float, float]:
    """Return the time of a run, and its log Bayes factor with the error."""
    timing = run(comparison(design), "--seed", seed, **keywords)
    results = json.loads(Path("out/results.json").read_text())
    null, effect = (model["evidence"] for model in results["models"].values())
    assert all(model["loo"]["status"] == "ok" for model in results["models"].values()), "a LOO score is missing"
    return timing, effect["log_evidence"] - null["log_evidence"], float(np.hypot(effect["mcse"], null["mcse"]))


def against_bare(design: str, *, memory: bool = False) -> None:
    family = BY_BRMS.get(design) or FORMULAS[design][0]
    if memory:  # so many rows are left to the compiler, which is not timed on either side
        run(comparison(design), "--effort", "quick", limit=PATIENCE * 2)
    timing, log_bf, error = ours(design, memory=memory)
    with tempfile.TemporaryDirectory() as folder:
        limit = max(PATIENCE, LENIENCE * timing.wall / TARGETS.get(family, 1))
        environment = toolchain().environment | {"TMPDIR": folder}
        baseline = timed([sys.executable, "-c", SAMPLE, *files_of(design)], environment, limit=limit)
    peak = f", {timing.gib:.2f} GiB" * memory
    print(f"{design:11} {family:18} {timing.against(baseline)}, log BF {log_bf:.3f} +- {error:.3f}{peak}")


def against_brms(design: str, seeds: int) -> None:
    lines = subprocess.check_output(["Rscript", SCRIPT, "bridge", ".", str(seeds), design], text=True).splitlines()
    theirs = np.array([line.split()[1:] for line in lines if line.startswith("RESULT")], float)
    runs = [ours(design, seed + 1) for seed in range(seeds + 2)]
    timing = sorted((each[0] for each in runs), key=lambda each: each.wall)[len(runs) // 2]
    print(timing.against(Timing(*np.median(theirs[:, :2], axis=0))))
    for name, values in (("stancompare", np.array([each[1] for each in runs])), ("brms", theirs[:, 2])):
        print(
            f"{name}: log BF {values.mean():.3f}, standard deviation {values.std(ddof=1):.3f} over {len(values)} seeds"
        )


if __name__ == "__main__":
    usual = [name for name in (*FORMULAS, *BY_BRMS) if name != "ratings"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="+", choices=["write", "bare", "large", "brms"])
    parser.add_argument("--designs", nargs="+", choices=usual, default=usual)
    parser.add_argument("--seeds", type=int, default=3, help="for brms")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    os.chdir(options.work)
    if sys.platform == "linux":  # adopt the workers that end with their parent, so that their CPU time counts
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    sys.stdout.reconfigure(line_buffering=True)
    compileall.compile_dir(Path(stancompare.__file__).parent, quiet=1)
    if "write" in options.parts:
        write([*options.designs, "ratings"])
    for name in options.designs if "bare" in options.parts else ():
        against_bare(name)
    if "large" in options.parts:
        against_bare("ratings", memory=True)
    for name in options.designs if "brms" in options.parts else ():
        against_brms(name, options.seeds)
