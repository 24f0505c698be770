"""One worker process, as its parent sees it.

A compiled model is only ever loaded in a worker: it may need another libstdc++ than this process has, and a crash in
C++ must not reach the user's notebook or the other models.
"""

import atexit
import contextlib
import os
import pickle
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

from stancompare.errors import StancompareError
from stancompare.run.launcher import fork_worker, worker_environment
from stancompare.run.serve import OUTPUT
from stancompare.stan.toolchain import Machine, Toolchain
from stancompare.wording import say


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
        self.tools, self.surroundings, self.is_resting = tools, _surroundings(tools), False
        self.connection = fork_worker(self.surroundings[0])
        try:
            self.pid: int = self.connection.recv()
        except (EOFError, OSError):
            raise StancompareError("A worker process could not be started. Any reason is printed above.") from None
        self.folder = tempfile.mkdtemp(prefix="stancompare-")
        self.status = Path(self.folder, "status")
        self.freed = Path(self.folder, "freed")
        """This file has a byte for each further core that the worker may use. A size is quick and safe to read."""
        self.freed.touch()
        self.output = Path(self.folder, OUTPUT).open("a+", encoding="utf-8", errors="replace")  # noqa: SIM115
        self.connection.send((*self.surroundings[:2], self.folder))

    def start(self, call: Callable[[], Any]) -> None:
        with contextlib.suppress(OSError):  # if the process has died, `outcome` says so
            self.connection.send_bytes(cloudpickle.dumps(call))

    def submit(self, task: Task, threads: int) -> None:
        self.status.write_text("starting")
        self.is_resting = False
        os.truncate(self.freed, 0)
        machine = Machine(self.tools, task.seed, threads, self.status.write_text, partial(os.path.getsize, self.freed))
        self.start(partial(task.function, *task.arguments, machine))

    def outcome(self) -> Any:
        """Wait for the call to end, and return its result or its exception. A worker that has died is closed."""
        try:
            with open(self.connection.fileno(), "rb", closefd=False) as stream:
                answer, arrays = pickle.load(stream)
            outcome, traceback = pickle.loads(answer, buffers=arrays)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.close()
            return WorkerDied(
                "This model's worker process died: the program crashed in C++, or the machine ran out of memory."
            )
        self.relay_output()
        if traceback:
            outcome.__cause__ = RuntimeError(f"in the worker:\n{traceback}")
        return outcome

    def relay_output(self) -> None:
        """Pass on what the worker has printed since the last call, such as a warning or the last words of a crash."""
        if printed := self.output.read():
            say(printed, end="")

    def rest(self) -> None:
        """Keep the worker for a later call, since a new one spends a fifth of a small job on touching its memory."""
        self.is_resting = True
        _resting.append(self)

    def close(self) -> None:
        if self.connection.closed:
            return
        # A resting worker ends by itself. If it died long ago, its number may now be another program's.
        if not self.is_resting:
            with contextlib.suppress(OSError):  # it may be dead already
                os.killpg(self.pid, signal.SIGKILL)
        self.connection.close()
        self.relay_output()
        self.output.close()
        shutil.rmtree(self.folder, ignore_errors=True)


_resting: list[Worker] = []


def ready_worker(tools: Toolchain) -> Worker:
    """Return a resting worker whose surroundings are still those of this process, or else a new one."""
    with contextlib.suppress(IndexError):
        while True:
            worker = _resting.pop()
            is_current = (worker.tools, worker.surroundings) == (tools, _surroundings(tools)) and worker.freed.exists()
            if is_current and not worker.connection.poll():  # all that could be read is the end of its life
                return worker
            worker.close()
    return Worker(tools)


def _surroundings(tools: Toolchain) -> tuple[dict[str, str], str, int]:
    """Return the variables and the working directory, with the number that tells it from a new one of that name."""
    return worker_environment(tools), os.getcwd(), os.stat(".").st_ino


@atexit.register
def close_resting() -> None:
    while _resting:
        _resting.pop().close()


def _disown() -> None:
    """Leave the workers to the parent of a forked process."""
    while _resting:
        _resting.pop().connection.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown)
