"""Run jobs in worker processes, on this machine or through an executor such as Dask's."""

import contextlib
import os
from collections.abc import Callable, Generator, Hashable, Iterable, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any, TypeVar

import loky

from stancompare.arrays import Arrays
from stancompare.options import Settings
from stancompare.records import ModelResult
from stancompare.request import Model
from stancompare.run.worker import Task, Worker, ready_worker
from stancompare.stan.toolchain import Machine, Toolchain, toolchain

Key = TypeVar("Key", bound=Hashable)


def run_tasks(
    tasks: Iterable[tuple[Key, Task]],
    count: int,
    tools: Toolchain,
    cores: int | None,
    show: Callable[[Key, str], None],
    meanwhile: Callable[[], None] = lambda: None,
) -> Generator[tuple[Key, Any], None, None]:
    """Yield each task's result or exception as it finishes. At most `count` tasks run at once, and share the cores.

    `show` gets a task's key and what it is doing. `meanwhile` is called once, when the first tasks have started.
    """
    cores = cores or loky.cpu_count()
    slots, waiting = max(1, min(count, cores)), iter(tasks)
    running: dict[Worker, Key] = {}

    def start_next(worker: Worker | None = None) -> None:
        """Give the next task to this worker, or to another if it has died. Let it rest if no task is left."""
        worker = None if worker is None or worker.connection.closed else worker
        if item := next(waiting, None):
            running[worker := worker or ready_worker(tools)] = item[0]
            worker.submit(item[1], cores // slots)
        elif worker:
            worker.rest()
            for place, other in enumerate(running):
                os.truncate(other.freed, (cores + place) // len(running) - cores // slots)

    try:
        for _ in range(slots):
            start_next()
        if running:
            meanwhile()
        while running:
            # An answer ends the wait at once. The timeout only refreshes what is shown.
            answered = wait([worker.connection for worker in running], timeout=0.1)
            for worker, key in running.items():
                worker.relay_output()
                show(key, worker.status.read_text())
            for worker in [worker for worker in running if worker.connection in answered]:
                outcome, key = worker.outcome(), running.pop(worker)
                start_next(worker)
                show(key, "failed" if isinstance(outcome, Exception) else "done")
                yield key, outcome
    finally:
        for worker in running:
            worker.close()


def run_elsewhere(
    tasks: Iterable[tuple[Key, Task]], executor: Any, show: Callable[[Key, str], None]
) -> Generator[tuple[Key, Any], None, None]:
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
