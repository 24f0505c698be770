import json
import os
import subprocess
import sys

import pytest

import stancompare

PROGRAM = "data { int N; vector[N] y; }\nparameters { real mu; }\nmodel {\n  y ~ normal(mu, 1);\n}\n"
BAD = {
    "syntax error": ({"a.stan": PROGRAM.replace("mu, 1", "mu 1")}, "a.stan --data d.json", "4:   y ~ normal(mu 1);"),
    "missing variable": ({"d.json": '{"N": 2}'}, "a.stan --data d.json", "lacks `y`"),
    "wrong size": ({"d.json": '{"N": 3, "y": [1, 2]}'}, "a.stan --data d.json", "must be 3 values"),
    "broken JSON": ({"d.json": '{"N": 3,}'}, "a.stan --data d.json", "not valid JSON"),
    "missing program": ({}, "b.stan --data d.json", "no file b.stan"),
    "missing data": ({}, "--data none.csv", "none.csv"),
    "no data": ({}, "", "--data"),
    "unknown model": ({}, "cauchy --data d.json", "`normal` and `student_t`"),
    "unknown column": ({"t.csv": "height,age\n1,2\n3,5\n"}, "--data t.csv --column mass", "`height`"),
    "several columns": ({"t.csv": "height,age\n1,2\n3,5\n"}, "--data t.csv", "--column"),
    "text": ({"t.csv": "y\n1.5\n<0.5\n2\n"}, "--data t.csv", "row 3"),
    "constant": ({"t.csv": "y\n2\n2\n2\n"}, "--data t.csv", "Constant data"),
    "single value": ({"t.csv": "y\n2\n"}, "--data t.csv", "a single value"),
    "no scale": ({"t.csv": "y\n2\n2\n2\n5\n"}, "--data t.csv", "median absolute deviation is 0"),
    "unknown example": ({}, "--example nb11", "speeds, attitude and sleepstudy"),
    "unknown prior": ({}, "--example nb10 --prior flat", "likelihood-interval"),
    "one chain": ({}, "--example nb10 --chains 1", "--chains"),
    "unknown trust": ({}, "a.stan --data d.json --trust b", "no such model"),
    "unknown vary": ({}, "a.stan --data d.json --vary s=1,2", "`N`"),
    "unknown fit": ({}, "a.stan --data d.json --fit b=x", "--fit names `b`"),
    "someone's results": ({"results.json": "{}"}, "--example nb10 --out .", "not written by stancompare"),
    "someone's report": ({"report.html": "<p>mine"}, "--example nb10 --out .", "not written by stancompare"),
    "too large": (
        {"a.stan": PROGRAM.replace("real mu;", "real mu; vector[26000] z;")},
        "a.stan --data d.json",
        "limit is 5,000",
    ),
}


@pytest.mark.parametrize(("files", "arguments", "message"), BAD.values(), ids=BAD)
def test_bad_input_is_named_before_anything_is_compiled(cli, tools, tmp_path, files, arguments, message):
    files = {"a.stan": PROGRAM, "d.json": '{"N": 2, "y": [1, 2]}'} | files
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = cli("run", *arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert done.stderr.startswith("Error: ")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_json_on_stdout_is_what_is_saved(cli, tmp_path, nb10_result):
    done = cli("run", "--example", "nb10", "--json", "--out", tmp_path)
    assert done.returncode == 0
    printed = json.loads(done.stdout, parse_constant=pytest.fail)
    assert printed == json.loads((tmp_path / "results.json").read_bytes())
    assert printed["bayes_factors"] == [factor.model_dump() for factor in nb10_result.bayes_factors]
    assert "student_t: done" in done.stderr

    (tmp_path / "report.html").unlink()
    assert cli("report", tmp_path).returncode == 0
    assert "very strongly" in (tmp_path / "report.html").read_text()


def test_an_example_can_be_written_out_and_checked(cli, tmp_path):
    assert cli("example", "nb10", tmp_path).returncode == 0
    assert cli("example", "nb10", tmp_path).returncode == 2
    done = cli("check", "normal.stan", "student_t.stan", "--data", "data.json", "--json", cwd=tmp_path)
    models = json.loads(done.stdout)["models"]
    assert models["normal"]["evidence"]["log_prior_mass"] == pytest.approx(2.95991, abs=1e-4)
    assert [finding["code"] for finding in models["student_t"]["findings"]] == ["bounds-only"] * 3
    assert done.stderr == ""


def test_findings_come_before_sampling_and_flags_override_the_file(cli, known_sigma, tmp_path):
    (tmp_path / "a.stan").write_text(known_sigma().read_text())
    (tmp_path / "y.csv").write_text("y\n15.77\n20.5\n8.26\n")
    (tmp_path / "c.toml").write_text(
        'models = ["a.stan"]\ndata = "y.csv"\nprior = "default"\nseed = 5\n'
        'effort = "quick"\nout = "here"\nreport = "none"\n'
        "[constants]\nsigma = 5\nprior_mean = 20\nprior_sd = 1\n"
    )
    done = cli("run", tmp_path / "c.toml", "--seed", 7, "--set", "prior_sd=5")
    assert done.stderr.index("--prior affects only the built-in") < done.stderr.index("a: done")
    run = stancompare.load(tmp_path / "here").run
    assert (run.settings.seed, run.options["constants"]["prior_sd"], run.options["constants"]["sigma"]) == (7, "5", "5")


def test_doctor_shows_what_is_in_use(cli, tools):
    assert f"{tools.version}, in {tools.compiler.cmdstan}" in cli("doctor").stdout


def test_help_imports_no_scientific_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "stancompare", "run", "--help"],
        capture_output=True,
        text=True,
        env=os.environ,
    )
    assert "--target-mcse" in done.stdout
    assert not {line.split("|")[-1].strip() for line in done.stderr.splitlines()} & {
        "numpy",
        "scipy",
        "pandas",
    }
