"""An option is declared once, and reaches a type checker, `help`, the flags, the file and the key for resuming."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import stancompare
from stancompare import InputError
from stancompare.cli import app
from stancompare.options import OPTIONS, Affects, Option
from stancompare.request import make_request
from stancompare.run.schedule import fingerprint, record_of

ROOT = Path(stancompare.__file__).parents[1]
SCRIPT = """import stancompare
reveal_type(stancompare.compare("a.stan", "data.json", seed=2, trust=["a"], constants={"scale": 1}))
reveal_type(stancompare.compare(data="data.csv", by="site", effort="quick"))
reveal_type(stancompare.load("results"))
reveal_type(stancompare.check("a.stan", outcome="y"))
stancompare.compare("a.stan", sede=2)
stancompare.compare("a.stan", effort="fast")
stancompare.check("a.stan", outcom="y")
"""


def test_a_type_checker_knows_the_results_and_the_keywords(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "script.py"]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    revealed = re.findall(r'Revealed type is "(.*)"', printed.stdout.replace("stancompare.result.", ""))
    assert revealed == ["Result", "Grouped", "Result | Grouped | Plan", "Findings"], printed.stdout
    errors = dict(re.findall(r"script\.py:(\d+): error: (.*)", printed.stdout))
    assert list(errors) == ["6", "7", "8"]
    assert 'Unexpected keyword argument "outcom"' in errors["8"]


def test_every_option_is_in_the_signature_the_docstring_and_the_flags():
    parameters = inspect.signature(stancompare.compare).parameters
    of_plan = inspect.signature(stancompare.plan).parameters
    assert {*parameters, *of_plan} == {*OPTIONS, "models", "executor", "progress"}
    assert {"chains", "sizes"} & set(parameters) == {"chains"} and {"chains", "sizes"} & set(of_plan) == {"sizes"}
    assert (parameters["chains"].default, parameters["chains"].annotation) == (4, int | None)
    assert [name for name in parameters if f"\n{name}: " not in stancompare.compare.__doc__] == []
    assert {"outcome", "chains"} & set(inspect.signature(stancompare.check).parameters) == {"outcome"}
    flags = {parameter.name for name in ("run", "plan") for parameter in get_command(app).commands[name].params}
    assert set(OPTIONS) - flags == {"per_model"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sede": 2}, "Did you mean `seed`"),
        ({"cores": 0}, "--cores is 0"),
        ({"effort": "fast"}, "--effort is fast"),
        ({"per_model": {"normal": {"constant": {}}}}, "`per_model` gives `constant` to `normal`"),
    ],
)
def test_a_bad_keyword_is_named(options, message):
    with pytest.raises(InputError, match=message):
        stancompare.compare(example="speeds", **options)


@pytest.fixture
def key(known_sigma):
    program = known_sigma()

    def key(**options):
        data = {"N": 3, "y": [1, 2, 4], "sigma": 1, "prior_mean": 0, "prior_sd": 1}
        request = make_request(program, {"data": data} | options, OPTIONS)
        (model,), tools, _ = request.prepare(request.load())
        return fingerprint(model, request, tools)

    return key


def test_the_key_for_resuming_changes_with_every_option_that_changes_a_fit(key):
    changes = {
        "seed": 2, "effort": "quick", "target_mcse": 0.1, "chains": 3, "warmup": 500, "draws": 500, "adapt_delta": 0.9,
        "max_treedepth": 12, "vary": {"sigma": [2]}, "constants": {"sigma": 2}, "outcome": "y", "trust": "model",
        "shared_improper": "mu", "per_model": {"model": {"constants": {"sigma": 3}}}, "sampler": "nuts",
        "folds": 2, "leave_out": "future", "history": 2, "hypothesis": "mu > 0", "engine": "compiler",
        "sequential": True, "per": "y", "assume": "mu = 0", "from_pilot": True, "threshold": 3,
    }  # fmt: skip
    assert {name for name, option in OPTIONS.items() if option.affects is Affects.FIT} <= set(changes)
    needs = {"history": {"leave_out": "future"}, "leave_out": {"history": 1}, "per": {"sequential": True}}
    keys = {key(**{name: value}, **needs.get(name, {})) for name, value in changes.items()}
    assert len({key(), *keys}) == len(changes) + 1
    assert key() == key(seed=1, cores=1, out="elsewhere", model_prior="occam", average="mu")


def test_a_new_option_is_in_the_key_without_being_put_there(key, monkeypatch):
    monkeypatch.setitem(OPTIONS, "thin", Option("Computing", "N", "The draws to skip."))
    assert len({key(), key(thin=0), key(thin=5), key(thin=10)}) == 4


@pytest.mark.parametrize(("prior", "status"), [("mu ~ normal(0, 1);", "unreliable"), ("", "undefined")])
def test_a_failed_job_has_the_worst_status_of_its_findings(stan_file, prior, status):
    program = stan_file(f"data {{ real y; }} parameters {{ real mu; }} model {{ {prior} y ~ normal(mu, 1); }}")
    request = make_request(program, {"data": {"y": 1}})
    (model,), _, _ = request.prepare(request.load())
    assert record_of(model, OSError("The disk is full.")).evidence.status == status


def test_a_comparison_file_lists_one_program_twice(tmp_path):
    (tmp_path / "a.stan").write_text("data { real s; } parameters { real mu; } model { mu ~ normal(0, s); }")
    (tmp_path / "a.json").write_text('{"s": 1}')
    text = 'models = ["narrow=a.stan", "wide=a.stan"]\ndata = "a.json"\n[model.wide]\nconstants = {s = 10}'
    (tmp_path / "both.toml").write_text(text)
    request = make_request(tmp_path / "both.toml", {})
    models, _, _ = request.prepare(request.load())
    assert {model.name: model.data["s"] for model in models} == {"narrow": 1, "wide": 10}
