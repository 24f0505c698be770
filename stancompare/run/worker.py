"""Worker processes, as their parent sees them.

A model's library is only ever loaded in a worker: it may need another libstdc++ than this process has, and a crash in
C++ must not reach the user's notebook or the other models. This module imports no scientific library, so that a worker
can be started first, and do its imports while the parent does its own.
"""

import atexit
import contextlib
import io
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

from stancompare.errors import StancompareError
from stancompare.run.family import APART, kill_family
from stancompare.run.serve import ANSWER, CALL, SIGNAL, temporary_in
from stancompare.stan.toolchain import Machine, Toolchain, find_toolchain
from stancompare.wording import say

ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
"""BLAS sums in an order that depends on its threads, and the same seed must give the same numbers."""
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**26)}
"""Otherwise glibc hands each temporary array back to the system, which takes a tenth of a small job."""
READ_AT_START = ("LD_", "DYLD_", "PYTHON")
"""A running process cannot take on a new value of a variable that begins so."""
MOST_EARLY = 2
"""So many workers are started before the models are known, since most comparisons have two."""
LAST_WORDS = 5
"""The seconds to wait for a killed worker's output to end, which a program that has left its family could prevent."""


@dataclass(frozen=True)
class Task:
    function: Callable[..., Any]
    """A worker calls it with the arguments and a `Machine`."""
    arguments: tuple[Any, ...]
    seed: int


class WorkerDied(StancompareError):
    """A worker process ended before it had answered."""


class Worker:
    """A worker is one process, which runs one call at a time. It never outlives its parent."""

    def __init__(self, tools: Toolchain) -> None:
        self.tools, self.birth = tools, _birth(tools)
        self.is_loading, self.is_closed = True, False
        self.folder = tempfile.mkdtemp(prefix="stancompare-")
        self.status = Path(self.folder, "status")
        self.freed = Path(self.folder, "freed")
        """This file has a byte for each further core that the worker may use. A size is quick and safe to read."""
        self.freed.touch()
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "stancompare.run.serve", self.folder],
            env=_environment(tools) | temporary_in(self.folder),
            cwd=tempfile.gettempdir(),
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            **APART,
        )
        self._printed: deque[str] = deque()
        self._output = _in_thread(self._collect_output)
        self.signalled = _in_thread(self._next_signal)
        """This becomes true when the worker is ready or has answered, and false if it dies first."""

    def _collect_output(self) -> None:
        with io.TextIOWrapper(io.BufferedReader(self.process.stderr), "utf-8", "replace") as output:
            for line in output:
                self._printed.append(line)

    def _next_signal(self) -> bool:
        return SIGNAL in iter(partial(self.process.stdout.read, 1), b"")

    def _wait(self) -> bool:
        """Wait for the worker's signal, and tell whether it came. A worker that has died is closed."""
        if is_alive := self.signalled.result():
            self.signalled = _in_thread(self._next_signal)
        else:
            self.close()
        return is_alive

    def is_ready(self) -> bool:
        """Tell whether the worker has done its imports."""
        if self.is_loading and self.signalled.done():
            if not self._wait():
                raise StancompareError("A worker process could not be started. Any reason is printed above.")
            self.is_loading = False
        return not self.is_loading

    def start(self, call: Callable[[], Any]) -> None:
        while not self.is_ready():
            wait([self.signalled])
        with Path(self.folder, CALL).open("wb") as file:
            cloudpickle.dump((_environment(self.tools), os.getcwd(), call), file)
        with contextlib.suppress(OSError):  # if the process has died, `outcome` says so
            self.process.stdin.write(SIGNAL)

    def submit(self, task: Task, threads: int) -> None:
        report = partial(self.status.write_text, encoding="utf-8", errors="replace")
        report("starting")
        os.truncate(self.freed, 0)
        machine = Machine(self.tools, task.seed, threads, report, partial(os.path.getsize, self.freed))
        self.start(partial(task.function, *task.arguments, machine))

    def stage(self) -> str:
        return self.status.read_text("utf-8", "replace")

    def outcome(self) -> Any:
        """Wait for the call to end, and return its result or its exception."""
        if not self._wait():
            return WorkerDied(
                "This model's worker process died: the program crashed in C++, or the machine ran out of memory."
            )
        with Path(self.folder, ANSWER).open("rb+") as file:
            outcome, traceback = pickle.load(file)
            file.truncate(0)
        self.relay_output()
        if traceback:
            outcome.__cause__ = RuntimeError(f"in the worker:\n{traceback}")
        return outcome

    def relay_output(self) -> None:
        """Pass on what the worker has printed since the last call, such as a warning or the last words of a crash."""
        while self._printed:
            say(self._printed.popleft(), end="")

    def rest(self) -> None:
        """Keep a living worker for a later call, since a new one's imports take longer than a small job."""
        if not self.is_closed:
            _resting.insert(0 if self.is_loading else len(_resting), self)  # the last is the first to be taken

    def close(self) -> None:
        if self.is_closed:
            return
        self.is_closed = True
        kill_family(self.process)  # before the wait, until which no other program can get its number
        self.process.wait()
        wait([self._output, self.signalled], LAST_WORDS)
        self.process.stdin.close()
        self.process.stdout.close()
        self.relay_output()
        shutil.rmtree(self.folder, ignore_errors=True)


def _in_thread(read: Callable[[], Any]) -> Future[Any]:
    """Only a thread can wait for a pipe on every system. A pool's threads would keep Python from exiting."""
    future: Future[Any] = Future()
    threading.Thread(target=lambda: future.set_result(read()), daemon=True).start()
    return future


def _environment(tools: Toolchain) -> dict[str, str]:
    python = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "PYTHONIOENCODING": "utf-8"}
    return KEEP_MEMORY | dict(os.environ) | tools.environment | ONE_THREAD | python


def _birth(tools: Toolchain) -> dict[str, str]:
    """Return the variables that a worker must have had from its start."""
    fixed = {name: value for name, value in _environment(tools).items() if name.startswith(READ_AT_START)}
    return fixed | tools.environment


_resting: list[Worker] = []


def resting_worker(tools: Toolchain) -> Worker | None:
    """Return a resting worker that can serve these tools, and close on the way those that cannot."""
    with contextlib.suppress(IndexError):
        while True:
            worker = _resting.pop()
            is_dead = worker.signalled.done() and not worker.signalled.result()
            if worker.birth == _birth(tools) and worker.freed.exists() and not is_dead:
                worker.tools = tools
                return worker
            worker.close()
    return None


def warm_up() -> None:
    """Start workers on the cores that this process leaves free, unless a toolchain would have to be installed."""
    with contextlib.suppress(StancompareError):  # a faulty toolchain is reported when it is needed
        if not _resting and (tools := find_toolchain()):
            for _ in range(min(MOST_EARLY, (os.cpu_count() or 1) - 1)):
                Worker(tools).rest()


@atexit.register
def close_resting() -> None:
    while _resting:
        _resting.pop().close()


def _disown() -> None:
    """Leave the workers to the parent of a forked process, whose copies of the pipes would keep them alive."""
    while _resting:
        _resting.pop().process.stdin.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown)
