"""Run jobs in worker processes, on this machine or through an executor such as Dask's."""

import os
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass
from typing import Any, TypeVar

from stancompare.arrays import Arrays
from stancompare.options import Settings
from stancompare.records import ModelResult
from stancompare.request import Model
from stancompare.run.worker import Task, Worker, resting_worker
from stancompare.stan.errors import CompilerWanted
from stancompare.stan.toolchain import Machine, Toolchain, toolchain, with_compiler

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

    `show` gets a task's key and what it is doing. `meanwhile` imports what the results will need. It runs in another
    thread, since Ctrl-C strikes only the main one and an import can swallow it. Until it ends, it counts for a core.
    A task goes to the first worker that is ready, so a small run may be over before a second worker is worth starting.
    """
    import loky  # which a worker, that imports this module for its jobs, does not need

    cores = cores or loky.cpu_count()
    slots, waiting = max(1, min(count, cores)), deque(tasks)
    idle: list[Worker] = []
    running: dict[Worker, Key] = {}
    by_key = dict(waiting)
    finished: deque[tuple[Key, Any]] = deque()

    def start_tasks(free_cores: int) -> None:
        while (hired := len(idle) + len(running)) < min(slots, len(running) + len(waiting)):
            if not (worker := resting_worker(tools)) and hired >= max(1, free_cores):
                break
            idle.append(worker or Worker(tools))
        for worker in [worker for worker in idle if worker.is_ready()][: len(waiting)]:
            idle.remove(worker)
            running[worker], task = waiting.popleft()
            worker.submit(task, cores // slots)
        for place, worker in enumerate(() if waiting else running):
            os.truncate(worker.freed, (cores + place) // len(running) - cores // slots)

    with futures.ThreadPoolExecutor(1) as thread:
        aside = thread.submit(meanwhile if waiting else lambda: None)
        try:
            while waiting or running or finished:
                is_aside = not aside.done()
                start_tasks(cores - is_aside)
                if not is_aside:  # two threads that import one library can see it half made
                    aside.result()
                    while finished:
                        key, outcome = finished.popleft()
                        show(key, "failed" if isinstance(outcome, Exception) else "done")
                        yield key, outcome
                    for worker, key in running.items():
                        worker.relay_output()
                        show(key, worker.stage())
                # An answer ends the wait at once. The timeout only refreshes what is shown.
                awaited = [worker.signalled for worker in (*running, *(idle if waiting else ()))]
                futures.wait(awaited + [aside] * is_aside, 0.1, futures.FIRST_COMPLETED)
                for worker in [worker for worker in running if worker.signalled.done()]:
                    outcome, key = worker.outcome(), running.pop(worker)
                    if isinstance(outcome, CompilerWanted):
                        tools = with_compiler(tools)
                        waiting.appendleft((key, by_key[key]))
                        for outdated in (worker, *idle):
                            outdated.close()
                        idle.clear()
                    else:
                        finished.append((key, outcome))
                        worker.rest()
        finally:
            for worker in running:
                worker.close()
            for worker in idle:
                worker.rest()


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
    ((_, outcome),) = run_tasks([("only", task)], 1, toolchain(), 1, lambda *_: None)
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


def planning_job(function: Callable[..., Any], arguments: Sequence[Any], machine: Machine) -> Any:
    from stancompare.run import job

    return job.planning_job(function, arguments, machine)
