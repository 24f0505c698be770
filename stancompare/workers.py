"""Running jobs in worker processes.

A compiled model is only ever loaded there: it may need another libstdc++ than this process has, and a crash in C++
must not reach the user's notebook or the other models.
"""

import importlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import loky

from stancompare.stan.toolchain import Toolchain


@dataclass(frozen=True)
class Machine:
    """What a job runs with."""

    toolchain: Toolchain
    seed: int
    threads: int = 1
    progress: Callable[[str], None] = lambda _: None


@dataclass(frozen=True)
class Task:
    function: str
    """`module:name`, so that this process need not import what only workers use. It gets `machine=` too."""
    arguments: tuple[Any, ...]


def start_worker(toolchain: Toolchain) -> loky.ProcessPoolExecutor:
    threads = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    # Results go to stdout, so nothing that a worker prints may.
    return loky.ProcessPoolExecutor(1, env=toolchain.environment | threads, initializer=os.dup2, initargs=(2, 1))


def run_tasks(
    tasks: Mapping[str, Task], toolchain: Toolchain, seed: int, cores: int | None, show: Callable[[str, str], None]
) -> Iterator[tuple[str, Any]]:
    """Each task's result, or its exception, as it finishes. `show` gets a task's name and what it is doing."""
    cores = cores or loky.cpu_count()
    slots = max(1, min(len(tasks), cores))
    waiting = list(tasks.items())[::-1]
    idle: list[loky.ProcessPoolExecutor] = []
    running: dict[Future[Any], tuple[str, Path, loky.ProcessPoolExecutor]] = {}
    with tempfile.TemporaryDirectory(prefix="stancompare-") as folder:
        try:
            while waiting or running:
                while waiting and len(running) < slots:
                    # Each worker has a pool of its own, since a crash breaks a whole pool.
                    worker = idle.pop() if idle else start_worker(toolchain)
                    (name, task), status = waiting.pop(), Path(folder, str(len(waiting)))
                    status.write_text("starting")
                    machine = Machine(toolchain, seed, cores // slots, status.write_text)  # type: ignore[arg-type]
                    running[worker.submit(_call, task, machine)] = name, status, worker
                finished, _ = wait(running, timeout=0.1, return_when=FIRST_COMPLETED)
                for name, status, _ in running.values():
                    show(name, status.read_text())
                for future in finished:
                    name, _, worker = running.pop(future)
                    if not isinstance(error := future.exception(), loky.BrokenProcessPool):
                        idle.append(worker)
                    show(name, "failed" if error else "done")
                    yield name, error or future.result()
        finally:
            for _, _, worker in running.values():
                worker.shutdown(kill_workers=True)
            for worker in idle:
                worker.shutdown(wait=False)


def _call(task: Task, machine: Machine) -> Any:
    module, name = task.function.split(":")
    return getattr(importlib.import_module(module), name)(*task.arguments, machine=machine)
