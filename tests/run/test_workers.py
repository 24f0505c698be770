"""Workers come from one warm launcher, and neither they nor it keep stale state or outlive their parent."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import stancompare
from stancompare.run.tasks import run_tasks
from stancompare.run.worker import Task, close_resting

pytestmark = pytest.mark.compiles


def in_a_worker(tools, function):
    return dict(run_tasks([("only", Task(function, (), 1))], 1, tools, 1, lambda *_: None))["only"]


def has_ended(pid, seconds=20):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
        if not state or state.startswith("Z"):
            return True
        time.sleep(0.05)
    return False


def test_a_second_call_has_the_same_launcher_and_the_present_surroundings(tools, tmp_path, monkeypatch):
    def surroundings(machine):
        return os.getppid(), os.getcwd(), os.environ.get("STANCOMPARE_CACHE"), os.environ.get("GONE_SOON")

    monkeypatch.setenv("GONE_SOON", "yes")
    launcher, *_, before = in_a_worker(tools, surroundings)
    monkeypatch.delenv("GONE_SOON")
    monkeypatch.setenv("STANCOMPARE_CACHE", "elsewhere")
    monkeypatch.chdir(tmp_path)
    assert (before, in_a_worker(tools, surroundings)) == ("yes", (launcher, str(tmp_path), "elsewhere", None))


def test_a_killed_launcher_is_replaced(tools):
    launcher = in_a_worker(tools, lambda machine: os.getppid())
    os.kill(launcher, signal.SIGKILL)
    assert has_ended(launcher)
    close_resting()
    assert in_a_worker(tools, lambda machine: os.getppid()) != launcher


def test_a_worker_serves_the_next_call_unless_it_has_lost_its_life_or_its_folder(tools):
    def identity(machine):
        return os.getpid(), os.environ["TMPDIR"]

    close_resting()
    first = in_a_worker(tools, identity)
    assert in_a_worker(tools, identity) == first
    os.kill(first[0], signal.SIGKILL)
    assert has_ended(first[0])
    second = in_a_worker(tools, identity)
    shutil.rmtree(second[1])
    assert len({first, second, in_a_worker(tools, identity)}) == 3 and has_ended(second[0])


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
    child = subprocess.Popen(["sleep", "600"])
    machine.progress(f"{tempfile.gettempdir()} {os.getppid()} {os.getpid()} {child.pid}")
    time.sleep(600)

def show(key, text):
    if " " in text:
        print(text, flush=True)

list(run_tasks([("busy", Task(job, (), 1))], 1, toolchain(), 1, show))
"""


RESTING = """
import os, time
from stancompare.run.tasks import run_tasks
from stancompare.run.worker import Task
from stancompare.stan.toolchain import toolchain

job = Task(lambda machine: (os.environ["TMPDIR"], os.getppid(), os.getpid()), (), 1)
print(*dict(run_tasks([("done", job)], 1, toolchain(), 1, lambda *_: None))["done"], flush=True)
time.sleep(600)
"""


@pytest.mark.parametrize(("script", "processes"), [(BUSY, 3), (RESTING, 2)], ids=["busy", "resting"])
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_the_parent(ending, script, processes):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    listening = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # a background job ignores it
    with subprocess.Popen([sys.executable, "-c", listening + script], text=True, **pipes) as parent:
        folder, *descendants = parent.stdout.readline().split()
        parent.send_signal(ending)
        parent.wait(timeout=20)
    assert [has_ended(pid) for pid in descendants] == [True] * processes
    assert not Path(folder).exists()
