"""The life of a worker process: take on the parent's surroundings, and then run one task after another."""

import contextlib
import gc
import os
import pickle
import queue
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

import cloudpickle

OUTPUT = "output"
"""This file in a worker's folder takes all that the worker prints."""


def serve(parent: Connection) -> NoReturn:
    """Answer each pickled call with its result or its exception. The process ends when the connection is closed."""
    os.setpgid(0, 0)  # so that one signal ends its compilers and chains too
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    try:
        parent.send(os.getpid())
        folder = _settle(*parent.recv())
        threading.Thread(target=_listen, args=(parent, calls, folder), daemon=True).start()
        while True:
            # A stream is read straight into its arrays, several times as fast as a message of that size.
            with open(parent.fileno(), "wb", closefd=False) as stream:
                pickle.dump(_answer(calls.get()), stream, protocol=5)
            gc.collect()  # what a job leaves in cycles can be as large as its data
    finally:
        os._exit(1)


def _settle(environment: dict[str, str], working_directory: str, folder: str) -> str:
    """Take on the parent's variables and working directory as they are now, not as the launcher got them."""
    os.environ.clear()
    os.environ.update(environment, TMPDIR=folder)
    tempfile.tempdir = folder
    os.chdir(working_directory)
    with Path(folder, OUTPUT).open("ab") as output:  # C++ would write to the terminal unchecked
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    sys.setrecursionlimit(10_000)  # for the audit's graphs, which the analyses walk too
    return folder


def _listen(parent: Connection, calls: queue.SimpleQueue[bytes], folder: str) -> None:
    """Pass on the calls, and end the worker as soon as its parent is gone, even in the middle of a task."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            calls.put(parent.recv_bytes())
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _answer(call: bytes) -> tuple[bytes, list[pickle.PickleBuffer]]:
    """Pickle the outcome of a call, paired with the traceback if it is an exception. Its arrays are not copied."""
    arrays: list[pickle.PickleBuffer] = []
    try:
        return cloudpickle.dumps((pickle.loads(call)(), None), buffer_callback=arrays.append), arrays
    except Exception as error:
        return cloudpickle.dumps((error, traceback.format_exc())), []
