"""Tie a worker's compilers and chains to it, so that they end together: a process group, or on Windows a Job Object.

A worker starts apart from its parent's terminal. So Ctrl-C reaches only the parent, which ends its workers in order.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import Any

if sys.platform == "win32":
    import ctypes
    import struct
    from ctypes.wintypes import HANDLE

    APART: dict[str, Any] = {"creationflags": subprocess.CREATE_NO_WINDOW}
    # These are from winnt.h: two classes of a job's information, and the one flag of its limits that is set.
    PROCESS_IDS, EXTENDED_LIMITS, KILL_ON_JOB_CLOSE = 3, 9, 0x2000
    THIS_PROCESS = HANDLE(-1)

    def found_family(folder: str) -> Callable[[], None]:
        """In a worker, return the call that removes its folder, and ends it with all that it has started."""
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateJobObjectW.restype = HANDLE
        job = HANDLE(kernel.CreateJobObjectW(None, None))  # the only handle, which closes however the worker ends
        limits = struct.pack("16xI124x", KILL_ON_JOB_CLOSE)
        is_limited = kernel.SetInformationJobObject(job, EXTENDED_LIMITS, limits, len(limits))
        if not (is_limited and kernel.AssignProcessToJobObject(job, THIS_PROCESS)):
            raise ctypes.WinError(ctypes.get_last_error())

        def others() -> set[int]:
            ids = (ctypes.c_size_t * 1024)()  # the first holds two counts
            kernel.QueryInformationJobObject(job, PROCESS_IDS, ids, ctypes.sizeof(ids), None)
            return set(ids[1:]) - {0, os.getpid()}

        def leave() -> None:
            while pids := others():  # a file cannot be removed while one of them has it open
                with contextlib.suppress(OSError):
                    os.kill(pids.pop(), signal.SIGTERM)
            shutil.rmtree(folder, ignore_errors=True)
            os.kill(os.getpid(), signal.SIGTERM)  # an exit would wait for each library to unload

        return leave

    def kill_family(worker: subprocess.Popen[bytes]) -> None:
        worker.kill()

else:
    APART: dict[str, Any] = {"start_new_session": True}

    def found_family(folder: str) -> Callable[[], None]:
        """In a worker, return the call that removes its folder, and ends it with all that it has started."""

        def leave() -> None:
            shutil.rmtree(folder, ignore_errors=True)
            os.killpg(os.getpid(), signal.SIGKILL)

        return leave

    def kill_family(worker: subprocess.Popen[bytes]) -> None:
        with contextlib.suppress(OSError):  # all may be dead already
            os.killpg(worker.pid, signal.SIGKILL)
