"""Use the installed command as its user would, in the present folder, with output that is redirected in cp1252."""

import csv
import json
import os
import shutil
import subprocess
import sysconfig
import time
from pathlib import Path

import numpy as np
import psutil
from scipy import stats

import stancompare

NB10, ATTITUDE = 18.2617, "complaints"
"""These are the log Bayes factor of t against normal by quadrature, and the one predictor that matters."""
ORPHAN_SECONDS = 20
"""A worker has this long to end after its parent."""
COMMAND = shutil.which("stancompare", path=sysconfig.get_path("scripts"))
LEGACY = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "cp1252", "stdin": subprocess.DEVNULL}


def command(*arguments):
    start = time.monotonic()
    done = subprocess.run([COMMAND, *arguments], capture_output=True, **LEGACY)
    print(f"{time.monotonic() - start:5.1f} s  stancompare {arguments!a}", flush=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def run(out, *arguments):
    done = command("run", *arguments, "--report", "none", "--out", out)
    result = stancompare.load(out)
    failed = [found for model in result.models.values() for found in model.findings if "failed" in found.code]
    assert not failed, failed
    return done, result


def nb10():
    _, result = run("nb10 results", "--example", "nb10")
    factor = result.bayes_factor("student_t", "normal")
    print(f"         log Bayes factor {factor.log_bf:.4f} +/- {factor.mcse:.4f}, exactly {NB10}")
    assert abs(factor.log_bf - NB10) < 4 * factor.mcse < 0.05


def attitude_and_predictions():
    _, result = run("attitude results", "--example", "attitude")
    assert ATTITUDE in result.verdict[0], result.verdict
    command("example", "attitude", "my data")
    printed = command("predict", "attitude results", "--data", str(Path("my data", "attitude.csv")), "--csv").stdout
    rows = list(csv.DictReader(printed.splitlines()))
    assert len(rows) == 30 and all(30 < float(row["mean"]) < 95 for row in rows), printed


def a_program_and_its_edit():
    command("example", "speeds", "my models")
    program, data = Path("my models", "modèle Σ.stan").absolute(), Path("my models", "data.json")
    values = json.loads(data.read_bytes())["y"]
    text = "data { int N; vector[N] y; }\nparameters { real mu; }\nmodel {\nmu ~ normal(20, 10);\ny ~ normal(mu, 5);\n}"
    for scale in (10, 100):
        program.write_text(text.replace("10", str(scale)), "utf-8")
        done, result = run("my results", str(program), "--data", str(data), "--sampler", "nuts")
        evidence = result.models[program.stem].evidence
        assert abs(evidence.log_evidence - conjugate(values, scale)) < 4 * evidence.mcse + 1e-6, evidence
    assert "a fall of" in " ".join(done.stdout.split()), done.stdout


def conjugate(values, scale):
    return stats.multivariate_normal(np.full(len(values), 20), 25 * np.eye(len(values)) + scale**2).logpdf(values)


def a_kill_and_a_resumed_run():
    arguments = ["--example", "speeds", "--effort", "quick", "--cores", "1"]
    whole = [COMMAND, "run", *arguments, "--report", "none", "--out", "killed results"]
    with subprocess.Popen(whole, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **LEGACY) as parent:
        next(line for line in parent.stderr if line.startswith("student_t: "))
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert family and not psutil.wait_procs(family, ORPHAN_SECONDS)[1], "a worker outlived its parent"
    assert not Path("killed results", "results.json").exists(), "the kill came too late"
    done, resumed = run("killed results", *arguments)
    assert "normal: finished earlier" in done.stderr, done.stderr
    assert resumed.bayes_factors == run("whole results", *arguments)[1].bayes_factors


for step in (nb10, attitude_and_predictions, a_program_and_its_edit, a_kill_and_a_resumed_run):
    step()
