"""The start of the command line, which imports the libraries."""

import subprocess
import sys

import pytest

CTRL_C_AT_AN_IMPORT = """
import signal, sys, time, weakref

def plainly():
    signal.raise_signal(signal.SIGINT)

def in_an_extension():  # NumPy and h5py turn whatever stops their import into an ImportError
    try:
        plainly()
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None

def in_a_callback():  # Python cannot raise from here, and its import system has such callbacks
    weakref.finalize(lambda: None, plainly)
    for _ in range(500):
        time.sleep(0.01)

class Finder:
    def find_spec(self, name, *_):
        if name == "{module}":
            sys.meta_path.remove(self)
            {how}()

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore Ctrl-C
sys.meta_path.insert(0, Finder())
from stancompare.__main__ import main
main()
"""


def start(script, *arguments, cwd):
    return subprocess.run(
        [sys.executable, "-c", script, *arguments],
        cwd=cwd,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    ("module", "how"),
    [
        ("stancompare.wording", "plainly"),
        ("stancompare.run.worker", "plainly"),
        ("typer", "plainly"),
        ("numpy", "plainly"),
        ("numpy", "in_an_extension"),
        ("numpy", "in_a_callback"),
    ],
)
def test_ctrl_c_during_the_imports(tmp_path, module, how):
    done = start(CTRL_C_AT_AN_IMPORT.format(module=module, how=how), "run", "--example", "nb10", cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "Interrupted.\n")
    assert list(tmp_path.iterdir()) == []


def test_the_command_hides_no_library_from_the_others(tmp_path):
    """Some versions of xarray import a part of Dask if `sys.modules` has its name, whatever stands there."""
    script = "import atexit; atexit.register(__import__, 'dask.base'); from stancompare.__main__ import main; main()"
    done = start(script, "run", "--example", "none", cwd=tmp_path)
    assert done.stderr.startswith("Error: There is no example") and done.stderr.count("\n") == 1
