"""Find CmdStan and a compiler, or install them."""

import os
import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from stancompare.errors import StancompareError
from stancompare.tools.cache import cache_dir, digest
from stancompare.tools.conda_forge import Package, version_line
from stancompare.tools.paths import user_path
from stancompare.wording import say

CMDSTAN = Package("CmdStan with its compiler", "cmdstan 2.39.*", "cmdstan-2.39")
OLDEST = (2, 37)
_say_once = cache(say)


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path
    version: str
    compiler: str
    managed: bool
    """Whether stancompare installed it, because the machine had none."""
    environment: dict[str, str]
    """What a process must start with to compile, sample or load a model."""

    @property
    def stanc(self) -> Path:
        return self.cmdstan / "bin" / "stanc"

    @property
    def key(self) -> str:
        """Return a digest that changes whenever the same program could compile to other machine code."""
        local = self.cmdstan / "make" / "local"
        flags = [self.environment.get(name, os.getenv(name, "")) for name in ("CXXFLAGS", "CPPFLAGS", "LDFLAGS")]
        options = local.read_text() if local.exists() else ""
        return digest(str(self.cmdstan), self.version, self.compiler, options, *flags)


def find_toolchain() -> Toolchain | None:
    """Return the toolchain that a run would use, or None if one would have to be installed."""
    return _on_the_machine() or (_managed() if CMDSTAN.installed else None)


def toolchain() -> Toolchain:
    """Return the toolchain to use, installed first if need be."""
    if sys.platform == "win32":
        raise StancompareError("stancompare does not run on Windows itself. Run it under WSL.")
    if re.search(r"[\s~$%#:;]", str(cache_dir())):
        raise StancompareError(
            f"CmdStan cannot build in {cache_dir()}, whose path has a space or another special character. "
            "Set STANCOMPARE_CACHE to a folder with a plain path."
        )
    return _on_the_machine() or _managed()


def _on_the_machine() -> Toolchain | None:
    cmdstan = user_path(os.environ["CMDSTAN"]) if os.environ.get("CMDSTAN") else _installed_by_cmdstanpy()
    if cmdstan is None:
        return None
    compiler = os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")
    if fault := _why_unusable(cmdstan, compiler):
        _say_once(f"The CmdStan in {cmdstan} cannot be used: {fault}. stancompare uses its own CmdStan instead.")
        return None
    flags = {"CXXFLAGS": os.environ.get("CXXFLAGS", "")}
    return _assemble(cmdstan, shutil.which(compiler) or compiler, flags, managed=False)


def _installed_by_cmdstanpy() -> Path | None:
    """Return the newest CmdStan in cmdstanpy's own folder. Importing cmdstanpy to ask it would take half a second."""
    releases = [
        folder for folder in Path("~/.cmdstan").expanduser().glob("cmdstan-*") if (folder / "makefile").is_file()
    ]
    return max(releases, key=lambda folder: _release(_version(folder)), default=None)


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def _why_unusable(cmdstan: Path, compiler: str) -> str | None:
    if not all((cmdstan / part).is_file() for part in ("makefile", "bin/stanc")):
        return "that folder holds no built CmdStan"
    version = _version(cmdstan)
    if _release(version) < OLDEST:
        return "it is version {}, and {}.{} or newer is needed".format(version, *OLDEST)
    if not os.access(cmdstan, os.W_OK):
        return "its folder is read-only, and CmdStan compiles its own parts there"
    for program in (compiler, "make"):
        if version_line(program) is None:
            return f"`{program}` does not run on this machine"
    return None


def _managed() -> Toolchain:
    environment = CMDSTAN.environment()
    compiler = CMDSTAN.prefix / "bin" / environment["CXX"]
    return _assemble(Path(environment["CMDSTAN"]), str(compiler), environment, managed=True)


def _assemble(cmdstan: Path, compiler: str, environment: dict[str, str], *, managed: bool) -> Toolchain:
    environment = environment | {"CMDSTAN": str(cmdstan), "CXXFLAGS": f"{environment['CXXFLAGS']} -fPIC"}
    # A model needs its compiler's libstdc++, and SciPy would load the system's older one first.
    runtime = Path(compiler).parent.parent / "lib" / "libstdc++.so.6"
    if runtime.exists():
        environment["LD_PRELOAD"] = str(runtime)
    name = version_line(compiler)
    if name is None:
        raise StancompareError(
            f"The C++ compiler {compiler} does not run. On a Mac, run `xcode-select --install`. "
            f"Otherwise delete {CMDSTAN.prefix}, which is then installed again."
        )
    return Toolchain(cmdstan, _version(cmdstan), name, managed, environment)


def _version(cmdstan: Path) -> str:
    stated = re.search(r"CMDSTAN_VERSION := (\d+\.\d+\S*)", (cmdstan / "makefile").read_text())
    return stated[1] if stated else "0.0"


@dataclass(frozen=True)
class Machine:
    """What a job runs with."""

    toolchain: Toolchain
    seed: int
    threads: int = 1
    progress: Callable[[str], Any] = lambda _: None
    freed: Callable[[], int] = lambda: 0
    """This counts the cores that finished jobs have left to this one."""

    def cores(self) -> int:
        return self.threads + self.freed()

    def during(self, stage: str) -> "Machine":
        """Return the machine with the stage's name before each report of progress."""
        return replace(self, progress=lambda text: self.progress(f"{stage}: {text}"))
