import os
import shutil
import subprocess
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import pytest
from engines import opened
from packaging.requirements import Requirement

from stancompare.errors import StancompareError
from stancompare.stan.toolchain import find_toolchain, toolchain, with_compiler
from stancompare.tools.cache import is_whole, make_once
from stancompare.tools.conda_forge import Package
from stancompare.tools.quarto import find_quarto


def test_a_killed_install_is_not_taken_for_a_whole_one(tmp_path):
    script = f"""
import pathlib, psutil
from stancompare.tools.cache import make_once
def make(folder):
    (folder / "half").touch()
    psutil.Process().kill()
make_once(pathlib.Path({str(tmp_path / "tool")!r}), make)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode != 0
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
    if tools.obstacle:
        pytest.skip(tools.obstacle)
    for name in ("CMDSTAN", "CXX", "PATH"):
        monkeypatch.setenv(name, tools.environment.get(name, os.environ.get(name, "g++")))
    monkeypatch.setenv("STANCOMPARE_CACHE", str(tmp_path))
    found = find_toolchain().compiler
    assert (found.cmdstan, found.managed) == (tools.compiler.cmdstan, False)


def script(path, body):
    if sys.platform == "win32":
        pytest.skip("Windows runs no shell script as a program")
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("old", "version 2.33.1"),
        ("read-only", "read-only"),
        ("absent", "no built CmdStan"),
        ("compiler stub", "`c++` does not run"),
        ("silent compiler", "`c++` does not run"),
        ("make stub", "`make` does not run"),
    ],
)
def test_an_unusable_cmdstan_is_passed_over_with_the_reason(tools, monkeypatch, tmp_path, capsys, fault, reason):
    cmdstan, stub = tmp_path / "cmdstan", "echo 'no developer tools were found' >&2; exit 1"
    if fault != "absent":
        (cmdstan / "bin").mkdir(parents=True)
        (cmdstan / "bin" / "stanc").touch()
        (cmdstan / "makefile").write_text(f"CMDSTAN_VERSION := {'2.33.1' if fault == 'old' else '2.39.0'}\n")
    script(tmp_path / "c++", {"compiler stub": stub, "silent compiler": ""}.get(fault, "echo c++ 14"))
    script(tmp_path / "make", stub if fault == "make stub" else "echo make 4")
    if fault == "read-only":
        monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # permissions do not bind root
    monkeypatch.setenv("CMDSTAN", str(cmdstan))
    monkeypatch.setenv("CXX", "c++")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("STANCOMPARE_CACHE", str(tmp_path / "cache"))
    assert find_toolchain() is None
    said = capsys.readouterr().err
    assert str(cmdstan) in said and reason in said


@pytest.mark.parametrize(
    ("body", "used"), [("echo 1.10.2", True), ("echo 1.7.30", True), ("echo 1.6.43", False), ("exit 1", False)]
)
def test_a_quarto_on_the_path_must_be_new_enough(monkeypatch, tmp_path, capsys, body, used):
    script(tmp_path / "quarto", body)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("STANCOMPARE_CACHE", str(tmp_path / "cache"))
    assert (find_quarto() is not None) == used
    assert (str(tmp_path / "quarto") in capsys.readouterr().err) != used


def test_pydantic_must_be_one_that_cmdstanpy_can_import():
    """cmdstanpy declares 2.5, but has a type variable with both a bound and a default, which 2.10 refuses."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (pydantic,) = (needed for needed in map(Requirement, project["dependencies"]) if needed.name == "pydantic")
    assert "2.10.6" not in pydantic.specifier and metadata.version("pydantic") in pydantic.specifier


@pytest.mark.parametrize("damaged", [b"", b"bui", b"bxilt", None])
def test_a_damaged_product_is_made_again(tmp_path, damaged):
    def made():
        return make_once(tmp_path / "build", lambda folder: (folder / "program").write_text("built"), ["program"])

    program = made() / "program"
    program.unlink() if damaged is None else program.write_bytes(damaged)
    assert (made() / "program").read_text() == "built"


def density_after_damage(tools, cache):
    """In a cache of its own, which borrows the compiled adapter."""
    from unittest import mock

    import numpy as np

    from stancompare.stan.build import build, prepare

    adapter, code = prepare(tools.compiler).parent, "parameters { real x; } model { target += -x^2; }"
    shutil.copytree(adapter, cache / "adapters" / adapter.name)
    with mock.patch.dict(os.environ, STANCOMPARE_CACHE=str(cache)):
        build(f"{code}\n", tools.compiler).library.write_bytes(b"damaged")
        return opened(tools, code, engine="compiler").log_density(np.array([[3.0]]))[0]


def test_a_damaged_build_is_compiled_again(in_worker, tmp_path):
    assert in_worker(density_after_damage, tmp_path) == -9


def test_a_cache_path_that_make_cannot_take_leaves_stanc_but_no_compiler(tools, monkeypatch, tmp_path):
    if tools.obstacle:
        pytest.skip(tools.obstacle)
    for name in ("CMDSTAN", "CXX", "PATH"):
        monkeypatch.setenv(name, tools.environment.get(name, os.environ.get(name, "g++")))
    monkeypatch.setenv("STANCOMPARE_CACHE", str(tmp_path / "my cache"))
    found = with_compiler(toolchain())
    assert (found.stanc, found.compiler) == (tools.stanc, None) and "Set STANCOMPARE_CACHE" in found.obstacle
