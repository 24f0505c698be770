"""Running jobs in worker processes, on this machine or through an executor such as Dask's.

A compiled model is only ever loaded in a worker: it may need another libstdc++ than this process has, and a crash in
C++ must not reach the user's notebook or the other models.
"""

import contextlib
import os
import pickle
import signal
import tempfile
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import loky

from stancompare.arrays import Arrays
from stancompare.errors import StancompareError
from stancompare.options import Settings
from stancompare.records import ModelResult
from stancompare.request import Model
from stancompare.run.launcher import fork_worker, worker_environment
from stancompare.run.serve import OUTPUT
from stancompare.stan.toolchain import Machine, Toolchain, toolchain
from stancompare.wording import say

Key = TypeVar("Key", bound=Hashable)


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
        self.tools, environment = tools, worker_environment(tools)
        self.connection = fork_worker(environment)
        try:
            self.pid: int = self.connection.recv()
        except (EOFError, OSError):
            raise StancompareError("A worker process could not be started. Any reason is printed above.") from None
        self.folder = tempfile.TemporaryDirectory(prefix="stancompare-", ignore_cleanup_errors=True)
        self.status = Path(self.folder.name, "status")
        self.freed = Path(self.folder.name, "freed")
        """This file has a byte for each further core that the worker may use. A size is quick and safe to read."""
        self.freed.touch()
        self.output = Path(self.folder.name, OUTPUT).open("a+", encoding="utf-8", errors="replace")  # noqa: SIM115
        self.connection.send((environment, os.getcwd(), self.folder.name))

    def start(self, call: Callable[[], Any]) -> None:
        with contextlib.suppress(OSError):  # if the process has died, `outcome` says so
            self.connection.send_bytes(cloudpickle.dumps(call))

    def submit(self, task: Task, threads: int) -> None:
        self.status.write_text("starting")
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

    def close(self) -> None:
        if self.connection.closed:
            return
        with contextlib.suppress(OSError):  # it may be dead already
            os.killpg(self.pid, signal.SIGKILL)
        self.connection.close()
        self.relay_output()
        self.output.close()
        self.folder.cleanup()


def run_tasks(
    tasks: Iterable[tuple[Key, Task]],
    count: int,
    tools: Toolchain,
    cores: int | None,
    show: Callable[[Key, str], None],
) -> Iterator[tuple[Key, Any]]:
    """Yield each task's result or exception as it finishes. At most `count` tasks run at once, and share the cores.

    `show` gets a task's key and what it is doing.
    """
    cores = cores or loky.cpu_count()
    slots, waiting = max(1, min(count, cores)), iter(tasks)
    running: dict[Worker, Key] = {}
    with contextlib.ExitStack() as open_workers:

        def start_next(worker: Worker | None = None) -> None:
            """Give the next task to this worker, or to a new one if it has died. Close it if no task is left."""
            if item := next(waiting, None):
                if worker is None or worker.connection.closed:
                    worker = Worker(tools)
                    open_workers.callback(worker.close)
                running[worker] = item[0]
                worker.submit(item[1], cores // slots)
            elif worker:
                worker.close()
                for place, other in enumerate(running):
                    os.truncate(other.freed, (cores + place) // len(running) - cores // slots)

        for _ in range(slots):
            start_next()
        while running:
            # An answer ends the wait at once. The timeout only refreshes what is shown.
            answered = wait([worker.connection for worker in running], timeout=0.1)
            for worker, key in running.items():
                worker.relay_output()
                show(key, worker.status.read_text())
            for worker in [worker for worker in running if worker.connection in answered]:
                key, outcome = running.pop(worker), worker.outcome()
                start_next(worker)
                show(key, "failed" if isinstance(outcome, Exception) else "done")
                yield key, outcome


def run_elsewhere(
    tasks: Iterable[tuple[Key, Task]], executor: Any, show: Callable[[Key, str], None]
) -> Iterator[tuple[Key, Any]]:
    """Do as `run_tasks` does, through a Dask client or any `concurrent.futures` executor."""
    executor = executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
    running: dict[futures.Future[Any], Key] = {}
    try:
        for key, task in tasks:
            running[executor.submit(_run_remotely, task)] = key
            show(key, "sent")
        while running:
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                key, error = running.pop(future), future.exception()
                show(key, "failed" if error else "done")
                yield key, error or future.result()
    finally:
        for future in running:
            future.cancel()


def _run_remotely(task: Task) -> Any:
    """Run a task on the executor's machine, with that machine's toolchain and cache, and one core."""
    with contextlib.closing(Worker(toolchain())) as worker:
        worker.submit(task, 1)
        outcome = worker.outcome()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


@dataclass(frozen=True)
class JobResult:
    record: ModelResult
    arrays: Arrays | None = None


# The jobs are imported only in a worker, since they need libraries that are slow to import.
def run_job(model: Model, settings: Settings, vary: Mapping[str, Sequence[float]], machine: Machine) -> JobResult:
    from stancompare.run import job

    return job.run_job(model, settings, vary, machine)


def check_job(model: Model, machine: Machine) -> JobResult:
    from stancompare.run import job

    return job.check_job(model, machine)


def compile_job(model: Model, machine: Machine) -> None:
    from stancompare.run import job

    job.compile_job(model, machine)
