"""The life of a worker process: import the jobs' libraries, and then answer one call after another.

A call and its answer are files in the worker's folder, and a byte down a pipe says that one is there. So neither
side waits for the other to read, however large the arrays are.
"""

import gc
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

import cloudpickle

from stancompare.run.family import found_family

CALL, ANSWER = "call", "answer"
SIGNAL = b"\0"
"""No text that Python might print as it starts has this byte."""


def temporary_in(folder: str) -> dict[str, str]:
    return dict.fromkeys(("TMPDIR", "TMP", "TEMP"), folder)


def serve(folder: str) -> None:
    """Signal once when ready, and then after each answer. The process ends when the parent's pipe is closed."""
    leave, calls = found_family(folder), threading.Semaphore(0)
    try:
        from_parent, to_parent = _take_pipes()
        threading.Thread(target=_listen, args=(from_parent, calls, leave), daemon=True).start()
        _load_jobs()
        while True:
            os.write(to_parent, SIGNAL)
            gc.collect()  # what a job leaves in cycles can be as large as its data
            calls.acquire()
            _answer(folder)
    except BaseException:
        traceback.print_exc()
    finally:
        leave()


def _take_pipes() -> tuple[int, int]:
    """Move the parent's pipes to where no library or child process can read or write them."""
    pipes = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return pipes


def _listen(from_parent: int, calls: threading.Semaphore, leave: Callable[[], None]) -> None:
    """Count the calls, and end the worker as soon as its parent is gone, even in the middle of a task."""
    while os.read(from_parent, 1):
        calls.release()
    leave()


def _load_jobs() -> None:
    gc.disable()  # the imports make no garbage
    from stancompare.run import job

    job.load_ahead()
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    sys.setrecursionlimit(10_000)  # for the audit's graphs, which the analyses walk too


def _answer(folder: str) -> None:
    """Make the call with the parent's present variables and directory, and write its result or its exception.

    Windows removes no open file and no process's directory, so neither is held for longer than it is needed.
    """
    try:
        with Path(folder, CALL).open("rb") as file:
            environment, directory, call = pickle.load(file)
        os.environ.clear()
        os.environ.update(environment | temporary_in(folder))
        with chdir(directory):
            outcome = call()
        _write(folder, (outcome, None))
    except Exception as error:
        _write(folder, (error, traceback.format_exc()))


def _write(folder: str, answer: object) -> None:
    with Path(folder, ANSWER).open("wb") as file:
        cloudpickle.dump(answer, file)


if __name__ == "__main__":
    serve(sys.argv[1])
