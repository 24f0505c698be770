"""Stop processes and watch them end, in the same way on every system."""

import contextlib
import os
import subprocess
import sys
import time

import psutil
import pytest

INTERRUPTIBLE = """
import os, signal, threading

def press_ctrl_c(pipe):
    os.read(pipe, 1)
    signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore Ctrl-C
threading.Thread(target=press_ctrl_c, args=[os.dup(0)], daemon=True).start()
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
"""
"""A script that begins so gets Ctrl-C when its stdin is closed. On Windows only a console can send the real one."""


def has_ended(pid, seconds=20):
    deadline = time.monotonic() + seconds
    with contextlib.suppress(psutil.NoSuchProcess):
        while (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
    return True


def needs_a_small_disk():
    is_required = sys.platform == "linux" and os.environ.get("CI")
    if subprocess.run("unshare -rm true", shell=True, capture_output=True).returncode and not is_required:
        pytest.skip("a small disk of its own needs Linux's user namespaces")
