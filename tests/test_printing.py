"""No control character of a user's reaches the terminal."""

import json
import re

import pytest

import stancompare
from stancompare.output.progress import Progress
from stancompare.run.tasks import run_tasks
from stancompare.run.worker import Task

STEERING = "\x1b]0;title\x07\x9b2J\x7f\u202e"
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
PROGRAM = "data { int N; vector[N] y; } parameters { real mu; } model { y ~ normal(mu, 1); }"


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "--data", f"absent{STEERING}.csv"],
        ["run", "--data", "columns.csv"],
        ["check", "broken.stan", "--data", "y.csv"],
        ["check", f"a{STEERING}.stan", "--data", "y.csv"],
        ["check", f"a{STEERING}.stan", "--data", "y.csv", "--json"],
        ["example", "speeds", f"folder{STEERING}"],
        ["report", ".", f"extra{STEERING}"],
    ],
    ids=["file", "column", "program line", "model", "JSON", "folder", "usage"],
)
def test_the_command_line(cli, tmp_path, arguments):
    files = {
        "columns.csv": "a\x1b]0;title\x07,b\n1,2\n3,5\n",
        "y.csv": "y\n1\n3\n",
        "broken.stan": f"model {{ {STEERING} }}",
        f"a{STEERING}.stan": PROGRAM,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = cli(*arguments, cwd=tmp_path)
    assert "title" in done.stdout + done.stderr
    assert not CONTROL.search(done.stdout + done.stderr)
    if "--json" in arguments:
        assert list(json.loads(done.stdout)["models"]) == [f"a{STEERING}"]


def test_an_error_in_python():
    with pytest.raises(stancompare.InputError, match="title") as raised:
        stancompare.compare(example=STEERING)
    assert not CONTROL.search(str(raised.value))


@pytest.mark.parametrize("is_terminal", ["0", "1"])
def test_progress(capsys, monkeypatch, is_terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    with Progress(shown=True) as shown:
        shown.update(STEERING, "sampling")
    printed = capsys.readouterr().err
    assert "title" in printed and "\x1b]" not in printed and "\x9b" not in printed


@pytest.mark.slow
def test_what_a_worker_prints(tools, tmp_path, monkeypatch, capfd):
    """C++ that crashes writes to the worker's file descriptors, as this job does."""
    (tmp_path / "printing_jobs.py").write_text(
        "import os\ndef job(text, machine):\n    os.write(1, text)\n    os.write(2, text)\n    os._exit(1)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    from printing_jobs import job

    list(run_tasks([("a", Task(job, (STEERING.encode(),), 1))], 1, tools, 1, lambda *_: None))
    printed = capfd.readouterr()
    assert (printed.out, printed.err.count("title"), CONTROL.search(printed.err)) == ("", 2, None)
