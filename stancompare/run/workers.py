"""Running jobs in worker processes, on this machine or through an executor such as Dask's.

A compiled model is only ever loaded in a worker: it may need another libstdc++ than this process has, and a crash in
C++ must not reach the user's notebook or the other models.
"""

import contextlib
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import loky

from stancompare.arrays import Arrays
from stancompare.options import Settings
from stancompare.records import ModelResult
from stancompare.request import Model
from stancompare.stan.toolchain import Machine, Toolchain, toolchain
from stancompare.wording import say

Key = TypeVar("Key", bound=Hashable)
OUTPUT = "output"
"""This file in a worker's folder takes all that the worker prints."""


@dataclass(frozen=True)
class Task:
    function: Callable[..., Any]
    """A worker calls it with the arguments and a `Machine`."""
    arguments: tuple[Any, ...]
    seed: int


class Worker:
    """A worker is one process in its own pool, since a crash breaks a whole pool. It never outlives its parent."""

    def __init__(self, tools: Toolchain) -> None:
        self.tools = tools
        self.folder = tempfile.TemporaryDirectory(prefix="stancompare-", ignore_cleanup_errors=True)
        self.status = Path(self.folder.name, "status")
        self.output = Path(self.folder.name, OUTPUT).open("a+", encoding="utf-8", errors="replace")  # noqa: SIM115
        threads = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        environment = tools.environment | threads | {"TMPDIR": self.folder.name}
        self.pool = loky.ProcessPoolExecutor(
            1, env=environment, initializer=_begin, initargs=(os.getpid(), self.folder.name)
        )
        self.pid = self.pool.submit(os.getpid)

    def submit(self, task: Task, threads: int) -> Future[Any]:
        self.status.write_text("starting")
        machine = Machine(self.tools, task.seed, threads, self.status.write_text)
        return self.pool.submit(task.function, *task.arguments, machine)

    def relay_output(self) -> None:
        """Pass on what the worker has printed since the last call, such as a warning or the last words of a crash."""
        if printed := self.output.read():
            say(printed, end="")

    def release(self, error: BaseException | None, idle: list["Worker"]) -> None:
        """Join the idle workers after a task, unless the task's error shows that the process died."""
        self.relay_output()
        if isinstance(error, loky.BrokenProcessPool):
            self.close()
        else:
            idle.append(self)

    def close(self, *, busy: bool = True) -> None:
        if busy:
            with contextlib.suppress(Exception):  # it may be dead already, or not yet started
                os.killpg(self.pid.result(timeout=0), signal.SIGKILL)
        self.pool.shutdown(wait=busy, kill_workers=busy)
        self.relay_output()
        self.output.close()
        self.folder.cleanup()


def _begin(parent: int, folder: str) -> None:
    with Path(folder, OUTPUT).open("ab") as output:  # C++ would write to the terminal unchecked
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    sys.setrecursionlimit(10_000)  # for the audit's graphs, which the analyses walk too
    os.setpgid(0, 0)  # so that one signal ends its compilers and chains too

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        shutil.rmtree(folder, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def run_tasks(
    tasks: Iterable[tuple[Key, Task]], count: int, tools: Toolchain, cores: int | None, show: Callable[[Key, str], None]
) -> Iterator[tuple[Key, Any]]:
    """Yield each task's result or exception as it finishes. At most `count` tasks run at once, and share the cores.

    `show` gets a task's key and what it is doing.
    """
    cores = cores or loky.cpu_count()
    slots, waiting = max(1, min(count, cores)), iter(tasks)
    idle: list[Worker] = []
    running: dict[Future[Any], tuple[Key, Worker]] = {}

    def fill() -> None:
        while len(running) < slots and (item := next(waiting, None)):
            worker = idle.pop() if idle else Worker(tools)
            running[worker.submit(item[1], cores // slots)] = item[0], worker

    try:
        fill()
        while running:
            finished, _ = wait(running, timeout=0.1, return_when=FIRST_COMPLETED)
            for key, worker in running.values():
                worker.relay_output()
                show(key, worker.status.read_text())
            for future in finished:
                key, worker = running.pop(future)
                error = future.exception()
                worker.release(error, idle)
                fill()
                show(key, "failed" if error else "done")
                yield key, error or future.result()
    finally:
        for _, worker in running.values():
            worker.close()
        for worker in idle:
            worker.close(busy=False)


def run_elsewhere(
    tasks: Iterable[tuple[Key, Task]], executor: Any, show: Callable[[Key, str], None]
) -> Iterator[tuple[Key, Any]]:
    """Do as `run_tasks` does, through a Dask client or any `concurrent.futures` executor."""
    executor = executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
    running: dict[Future[Any], Key] = {}
    try:
        for key, task in tasks:
            running[executor.submit(_run_remotely, task)] = key
            show(key, "sent")
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                key, error = running.pop(future), future.exception()
                show(key, "failed" if error else "done")
                yield key, error or future.result()
    finally:
        for future in running:
            future.cancel()


_spare: list[Worker] = []


def _run_remotely(task: Task) -> Any:
    """Run a task on the executor's machine, with that machine's toolchain and cache, and one core."""
    # Dask's workers are daemons, which may not have children. Ours end with their parent anyway.
    multiprocessing.current_process().daemon = False
    try:
        worker = _spare.pop()
    except IndexError:
        worker = Worker(toolchain())
    future = worker.submit(task, 1)
    worker.release(future.exception(), _spare)
    return future.result()


@dataclass(frozen=True)
class JobResult:
    record: ModelResult
    arrays: Arrays | None = None


# The jobs are imported only in a worker, since they need BridgeStan, CmdStanPy and ArviZ, which are slow to import.
def run_job(model: Model, settings: Settings, vary: Mapping[str, Sequence[float]], machine: Machine) -> JobResult:
    from stancompare.run import job

    return job.run_job(model, settings, vary, machine)


def check_job(model: Model, machine: Machine) -> JobResult:
    from stancompare.run import job

    return job.check_job(model, machine)


def compile_job(model: Model, machine: Machine) -> None:
    from stancompare.run import job

    job.compile_job(model, machine)
