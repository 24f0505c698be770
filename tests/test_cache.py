import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from stancompare.cache import is_whole, make_once
from stancompare.conda_forge import Package
from stancompare.errors import StancompareError
from stancompare.stan.toolchain import find_toolchain, toolchain


def test_a_killed_install_is_not_taken_for_a_whole_one(tmp_path):
    script = f"""
import os, pathlib, signal
from stancompare.cache import make_once
def make(folder):
    (folder / "half").touch()
    os.kill(os.getpid(), signal.SIGKILL)
make_once(pathlib.Path({str(tmp_path / "tool")!r}), make)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert (tmp_path / "tool" / "half").exists()
    assert not is_whole(tmp_path / "tool")
    make_once(tmp_path / "tool", lambda folder: (folder / "all").touch())
    assert {path.name for path in (tmp_path / "tool").iterdir()} == {"all", ".whole"}


def test_runs_at_once_make_it_once_and_all_see_it_whole(tmp_path):
    calls = []

    def make(folder):
        calls.append(folder)
        time.sleep(0.2)
        (folder / "program").write_text("built")

    with ThreadPoolExecutor(4) as threads:
        seen = list(threads.map(lambda _: (make_once(tmp_path / "build", make) / "program").read_text(), range(4)))
    assert (len(calls), seen) == (1, ["built"] * 4)


def test_a_failed_install_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("STANCOMPARE_CACHE", str(tmp_path))
    package = Package("Nothing", "not a valid spec ((", "nothing")
    with pytest.raises(StancompareError, match="doctor --install"):
        package.environment()
    assert not package.installed


def test_the_machines_own_cmdstan_is_used(tools, monkeypatch, tmp_path):
    for name in ("CMDSTAN", "CXX", "PATH"):
        monkeypatch.setenv(name, tools.environment.get(name, os.environ.get(name, "g++")))
    monkeypatch.setenv("STANCOMPARE_CACHE", str(tmp_path))
    found = find_toolchain()
    assert (found.cmdstan, found.managed) == (tools.cmdstan, False)


def test_a_cmdstan_that_is_too_old_is_passed_over(monkeypatch, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "stanc").touch()
    (tmp_path / "makefile").write_text("CMDSTAN_VERSION := 2.33.1\n")
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    monkeypatch.setenv("STANCOMPARE_CACHE", str(tmp_path / "cache"))
    assert find_toolchain() is None


def test_a_cache_path_that_make_cannot_take_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("STANCOMPARE_CACHE", str(tmp_path / "my cache"))
    with pytest.raises(StancompareError, match="Set STANCOMPARE_CACHE"):
        toolchain()
