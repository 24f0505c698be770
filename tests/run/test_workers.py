"""Workers come from one warm launcher, and neither they nor it keep stale state or outlive their parent."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stancompare.run.workers import Task, run_tasks

pytestmark = pytest.mark.compiles


def in_new_worker(tools, function):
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
    launcher, *_, before = in_new_worker(tools, surroundings)
    monkeypatch.delenv("GONE_SOON")
    monkeypatch.setenv("STANCOMPARE_CACHE", "elsewhere")
    monkeypatch.chdir(tmp_path)
    assert (before, in_new_worker(tools, surroundings)) == ("yes", (launcher, str(tmp_path), "elsewhere", None))


def test_a_killed_launcher_is_replaced(tools):
    launcher = in_new_worker(tools, lambda machine: os.getppid())
    os.kill(launcher, signal.SIGKILL)
    assert has_ended(launcher)
    assert in_new_worker(tools, lambda machine: 7) == 7


def test_an_exception_comes_back_with_its_traceback(tools):
    error = in_new_worker(tools, lambda machine: 1 / 0)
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
from stancompare.run.workers import Task, run_tasks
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


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_the_parent(ending):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    listening = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # a background job ignores it
    with subprocess.Popen([sys.executable, "-c", listening + BUSY], text=True, **pipes) as parent:
        folder, *descendants = parent.stdout.readline().split()
        parent.send_signal(ending)
        parent.wait(timeout=20)
    assert [has_ended(pid) for pid in descendants] == [True] * 3
    assert not Path(folder).exists()
