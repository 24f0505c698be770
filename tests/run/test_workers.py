"""Workers serve one call after another, and neither keep stale state nor outlive their parent."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from processes import INTERRUPTIBLE, has_ended

import stancompare
from stancompare.run.tasks import run_tasks
from stancompare.run.worker import Task, WorkerDied, close_resting

pytestmark = pytest.mark.slow


def in_a_worker(tools, function):
    return dict(run_tasks([("only", Task(function, (), 1))], 1, tools, 1, lambda *_: None))["only"]


def test_a_second_call_has_the_same_worker_and_the_present_surroundings(tools, tmp_path, monkeypatch):
    def surroundings(machine):
        return os.getpid(), os.getcwd(), os.environ.get("STANCOMPARE_CACHE"), os.environ.get("GONE_SOON")

    monkeypatch.setenv("GONE_SOON", "yes")
    worker, *_, before = in_a_worker(tools, surroundings)
    monkeypatch.delenv("GONE_SOON")
    monkeypatch.setenv("STANCOMPARE_CACHE", "elsewhere")
    monkeypatch.chdir(tmp_path)
    assert (before, in_a_worker(tools, surroundings)) == ("yes", (worker, str(tmp_path), "elsewhere", None))
    assert psutil.Process(worker).cwd() != str(tmp_path)


def test_a_worker_starts_with_the_variables_of_its_tools(tools):
    def at_its_start(machine):
        return os.getpid(), psutil.Process().environ().get("FOR_THE_LOADER")

    first, _ = in_a_worker(tools, at_its_start)
    other = SimpleNamespace(environment=tools.environment | {"FOR_THE_LOADER": "yes"})
    second, value = in_a_worker(other, at_its_start)
    assert (value, second != first, has_ended(first)) == ("yes", True, True)


def test_a_worker_that_cannot_start_says_why(tools, tmp_path, monkeypatch, capsys):
    (tmp_path / "scipy.py").write_text("raise ImportError('a broken install')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(stancompare.StancompareError, match="could not be started"):
        in_a_worker(tools, lambda machine: None)
    assert "a broken install" in capsys.readouterr().err


def test_a_worker_serves_the_next_call_unless_it_has_lost_its_life_or_its_folder(tools):
    def identity(machine):
        return os.getpid(), tempfile.gettempdir()

    close_resting()
    first = in_a_worker(tools, identity)
    assert in_a_worker(tools, identity) == first
    psutil.Process(first[0]).kill()
    assert has_ended(first[0])
    second = in_a_worker(tools, identity)
    shutil.rmtree(second[1])
    assert len({first, second, in_a_worker(tools, identity)}) == 3 and has_ended(second[0])


def test_no_second_worker_is_started_while_the_parent_needs_the_core(tools, tmp_path):
    def until_both_are_done():
        while not (tmp_path / "second").exists():
            time.sleep(0.01)

    close_resting()
    before = set(psutil.Process().children())
    tasks = [(name, Task(lambda path, _: path.touch(), (tmp_path / name,), 1)) for name in ("first", "second")]
    list(run_tasks(tasks, 2, tools, 2, lambda *_: None, until_both_are_done))
    assert len(set(psutil.Process().children()) - before) == 1


def test_a_worker_that_dies_takes_its_children_with_it(tools, tmp_path):
    def crash(machine):
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        (tmp_path / "child").write_text(str(child.pid))
        os._exit(1)

    assert isinstance(in_a_worker(tools, crash), WorkerDied)
    assert has_ended(int((tmp_path / "child").read_text()))


def test_a_worker_that_has_done_other_jobs_gives_the_same_numbers():
    def numbers():
        result = stancompare.compare(example="nb10", progress=False)
        return [(model.evidence.log_evidence, model.loo, model.priors) for model in result.models.values()]

    close_resting()
    first = numbers()
    stancompare.compare(example="speeds", seed=5, progress=False)
    assert numbers() == first


def test_an_exception_comes_back_with_its_traceback(tools):
    error = in_a_worker(tools, lambda machine: 1 / 0)
    assert isinstance(error, ZeroDivisionError) and "in <lambda>" in str(error.__cause__)


def test_a_finished_task_leaves_its_cores_to_the_others(tools):
    def cores_after_waiting(seconds, machine):
        deadline = time.monotonic() + seconds
        while machine.cores() < 5 and time.monotonic() < deadline:
            time.sleep(0.01)
        return machine.cores()

    tasks = [(seconds, Task(cores_after_waiting, (seconds,), 1)) for seconds in (0, 20)]
    assert dict(run_tasks(tasks, 2, tools, 5, lambda *_: None)) == {0: 2, 20: 5}


BUSY = """
import os, subprocess, sys, tempfile, time
from stancompare.run.tasks import run_tasks
from stancompare.run.worker import Task
from stancompare.stan.toolchain import toolchain

def job(machine):
    with open(os.path.join(tempfile.gettempdir(), "chain.csv"), "w") as held_open:
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], stdout=held_open)
    machine.progress(f"{tempfile.gettempdir()}|{os.getpid()}|{child.pid}")
    time.sleep(600)

def show(key, text):
    if "|" in text:
        print(text, flush=True)

list(run_tasks([("busy", Task(job, (), 1))], 1, toolchain(), 1, show))
"""


RESTING = """
import os, tempfile, time
from stancompare.run.tasks import run_tasks
from stancompare.run.worker import Task
from stancompare.stan.toolchain import toolchain

job = Task(lambda machine: (tempfile.gettempdir(), os.getpid()), (), 1)
print(*dict(run_tasks([("done", job)], 1, toolchain(), 1, lambda *_: None))["done"], sep="|", flush=True)
while True:
    time.sleep(0.1)
"""


@pytest.mark.parametrize(("script", "processes"), [(BUSY, 2), (RESTING, 1)], ids=["busy", "resting"])
@pytest.mark.parametrize("ending", ["killed", "interrupted"])
def test_nothing_outlives_the_parent(ending, script, processes):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", INTERRUPTIBLE + script], text=True, **pipes) as parent:
        folder, *descendants = parent.stdout.readline().split("|")
        parent.kill() if ending == "killed" else parent.stdin.close()
        parent.wait(timeout=20)
    assert [has_ended(int(pid)) for pid in descendants] == [True] * processes
    assert not Path(folder).exists()
