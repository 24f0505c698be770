"""The launcher: one warm process that imports the jobs' libraries once, and forks a worker whenever it is asked.

A worker is therefore ready in milliseconds. The launcher itself never runs a job, so every worker starts clean.
This module imports no scientific library, so that the launcher can be started first, and do its imports while the
parent does its own.
"""

import atexit
import contextlib
import gc
import os
import signal
import socket
import subprocess
import sys
import threading
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from typing import NoReturn

from stancompare.errors import StancompareError
from stancompare.stan.toolchain import Toolchain, find_toolchain

ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
"""BLAS sums in an order that depends on its threads, and the same seed must give the same numbers."""
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**26)}
"""Otherwise glibc hands each temporary array back to the system, which takes a tenth of a small job."""


class Launcher:
    def __init__(self, environment: dict[str, str]) -> None:
        self.environment = environment
        self.socket, theirs = socket.socketpair()
        command = [sys.executable, "-P", "-c", f"from {__name__} import _launch; _launch({theirs.fileno()})"]
        with theirs:
            # A session of its own keeps Ctrl-C to the parent, which then ends its workers in order.
            self.process = subprocess.Popen(
                command,
                env=environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )

    def serves(self, environment: dict[str, str]) -> bool:
        """Tell whether the launcher is alive, and began with the variables that a process reads only at its start."""
        names = [name for name in environment | self.environment if name.startswith(("LD_", "DYLD_", "PYTHON"))]
        return self.process.poll() is None and all(
            environment.get(name) == self.environment.get(name) for name in names
        )

    def stop(self) -> None:
        """End the launcher. Workers that it has forked go on until their own connections are closed."""
        self.socket.close()
        self.process.kill()
        self.process.wait()


_current: list[Launcher] = []
_lock = threading.Lock()


def worker_environment(tools: Toolchain) -> dict[str, str]:
    search_path = os.pathsep.join(map(os.path.abspath, sys.path))
    return KEEP_MEMORY | dict(os.environ) | tools.environment | ONE_THREAD | {"PYTHONPATH": search_path}


def warm_up() -> None:
    """Start the launcher ahead of the first job, unless a toolchain would have to be installed for it."""
    with _lock, contextlib.suppress(StancompareError):  # a faulty toolchain is reported when it is needed
        if not _current and sys.platform != "win32" and (tools := find_toolchain()):
            _current.append(Launcher(worker_environment(tools)))


def is_starting() -> bool:
    """Tell whether a worker would still have to wait for the launcher's imports."""
    return any(not wait([launcher.socket], 0) for launcher in _current)


def fork_worker(environment: dict[str, str]) -> Connection:
    """Return the connection to a new worker, which ends when that connection is closed."""
    ours, theirs = Pipe()
    with _lock, theirs:
        if _current and not _current[0].serves(environment):
            _current.pop().stop()
        if not _current:
            _current.append(Launcher(environment))
        socket.send_fds(_current[0].socket, [b"."], [theirs.fileno()])
    return ours


@atexit.register
def _stop() -> None:
    while _current:
        _current.pop().stop()


def _disown() -> None:
    """Leave the launcher to the parent of a forked process, whose copy of the socket would keep it alive."""
    global _lock
    _lock = threading.Lock()
    while _current:
        _current.pop().socket.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown)


def _launch(descriptor: int) -> NoReturn:
    """Fork a worker for each connection that arrives, until the parent's end of the socket is closed."""
    gc.disable()  # the imports make no garbage, and a collection would copy every page into every worker
    from stancompare.run import job, serve

    job.load_ahead()
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    signal.signal(signal.SIGCHLD, _reap)
    with socket.socket(fileno=descriptor) as parent, contextlib.suppress(ConnectionError):
        parent.send(b"ready")
        while connections := socket.recv_fds(parent, 1, 1)[1]:
            if os.fork() == 0:
                parent.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                serve.serve(Connection(connections[0]))
            os.close(connections[0])
    os._exit(0)


def _reap(*_: object) -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
