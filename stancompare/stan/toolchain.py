"""Find or install stanc, which every run needs, and CmdStan with a C++ compiler, which only some do."""

import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from stancompare.errors import StancompareError
from stancompare.tools.cache import cache_dir, digest
from stancompare.tools.conda_forge import Package, version_line
from stancompare.tools.paths import user_path
from stancompare.wording import say

CMDSTAN = Package("CmdStan with its compiler", "cmdstan 2.39.*", "cmdstan-2.39")
STANC = Package("Stan's parser", CMDSTAN.spec, "stanc-2.39", only="cmdstan")
OLDEST = (2, 37)
EXE = sysconfig.get_config_var("EXE") or ""
_say_once = cache(say)

Engine = Literal["stanli", "compiler"]


@dataclass(frozen=True)
class Compiler:
    """CmdStan, with the C++ compiler that it uses."""

    cmdstan: Path
    name: str
    managed: bool
    """Whether stancompare installed it, because the machine had none."""
    environment: dict[str, str]
    """What a process must start with to compile, sample or load a model."""

    @property
    def key(self) -> str:
        """Return a digest that changes whenever the same program could compile to other machine code."""
        local = self.cmdstan / "make" / "local"
        flags = [self.environment.get(name, os.getenv(name, "")) for name in ("CXXFLAGS", "CPPFLAGS", "LDFLAGS")]
        options = local.read_text(encoding="utf-8") if local.exists() else ""
        return digest(str(self.cmdstan), _version(self.cmdstan), self.name, options, *flags)


@dataclass(frozen=True)
class Toolchain:
    stanc: Path
    version: str
    """That of Stan."""
    compiler: Compiler | None = None
    obstacle: str | None = None
    """Why no compiler can be had. With neither this nor a compiler, one has yet to be installed."""

    @property
    def environment(self) -> dict[str, str]:
        return self.compiler.environment if self.compiler else {}


def find_toolchain() -> Toolchain | None:
    """Return the toolchain that a run would use, or None if stanc would have to be installed."""
    return _with_a_compiler() or (_parser_alone() if STANC.installed or _stanlis_stanc() else None)


def toolchain() -> Toolchain:
    """Return the toolchain to use. This installs stanc if need be, but no compiler."""
    return _with_a_compiler() or _parser_alone()


def with_compiler(tools: Toolchain) -> Toolchain:
    """Return the toolchain with a compiler, installed first if need be, or else with the reason why it has none."""
    if tools.compiler or tools.obstacle:
        return tools
    try:
        return _managed()
    except StancompareError as error:
        return replace(tools, obstacle=str(error))


def _with_a_compiler() -> Toolchain | None:
    return _on_the_machine() or (_managed() if CMDSTAN.installed else None)


def _parser_alone() -> Toolchain:
    if stanc := _stanlis_stanc():
        return Toolchain(stanc, ".".join(map(str, _release(version_line(str(stanc)) or "", 1))), obstacle=_bad_cache())
    cmdstan = Path(STANC.environment()["CMDSTAN"])
    return Toolchain(cmdstan / "bin" / f"stanc{EXE}", _version(cmdstan), obstacle=_bad_cache())


@cache
def _stanlis_stanc() -> Path | None:
    """Only stanli's wheel for Windows has one."""
    return next((Path(file.locate()) for file in metadata.files("stanli") or () if file.name == f"stanc{EXE}"), None)


def _bad_cache() -> str | None:
    if not re.search(r"[\s~$%#:;]", os.path.splitdrive(cache_dir())[1]):
        return None
    return (
        f"CmdStan cannot build in {cache_dir()}, whose path has a space or another special character. "
        "Set STANCOMPARE_CACHE to a folder with a plain path."
    )


def _on_the_machine() -> Toolchain | None:
    cmdstan = user_path(os.environ["CMDSTAN"]) if os.environ.get("CMDSTAN") else _installed_by_cmdstanpy()
    if cmdstan is None:
        return None
    compiler = os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")
    if fault := _why_unusable(cmdstan, compiler):
        _say_once(f"The CmdStan in {cmdstan} cannot be used: {fault}. stancompare uses its own CmdStan instead.")
        return None
    return _assemble(cmdstan, shutil.which(compiler) or compiler, {}, managed=False)


def _installed_by_cmdstanpy() -> Path | None:
    """Return the newest CmdStan in cmdstanpy's own folder. Importing cmdstanpy to ask it would take half a second."""
    releases = [
        folder for folder in Path("~/.cmdstan").expanduser().glob("cmdstan-*") if (folder / "makefile").is_file()
    ]
    return max(releases, key=lambda folder: _release(_version(folder)), default=None)


def _release(version: str, skipped: int = 0) -> tuple[int, ...]:
    """Return the three numbers of a version. stanc calls itself `stanc3`, so there one number is `skipped`."""
    return tuple(map(int, re.findall(r"\d+", version)[skipped : skipped + 3]))


def _why_unusable(cmdstan: Path, compiler: str) -> str | None:
    if not all((cmdstan / part).is_file() for part in ("makefile", f"bin/stanc{EXE}")):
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
    compiler = shutil.which(name := environment.get("CXX", "g++"), path=environment["PATH"]) or name
    return _assemble(Path(environment["CMDSTAN"]), compiler, environment, managed=True)


def _assemble(cmdstan: Path, compiler: str, environment: dict[str, str], *, managed: bool) -> Toolchain:
    tools = Toolchain(cmdstan / "bin" / f"stanc{EXE}", _version(cmdstan), obstacle=_bad_cache())
    if tools.obstacle:
        return tools
    if (name := version_line(compiler)) is None:
        obstacle = (
            f"The C++ compiler {compiler} does not run. On a Mac, run `xcode-select --install`. "
            f"Otherwise delete {CMDSTAN.prefix}, which is then installed again."
        )
        return replace(tools, obstacle=obstacle)
    flags = environment.get("CXXFLAGS", os.environ.get("CXXFLAGS", ""))
    environment = environment | {"CMDSTAN": str(cmdstan), "CXXFLAGS": f"{flags} -fPIC"}
    # A model needs its compiler's libstdc++, and SciPy would load the system's older one first.
    runtime = Path(compiler).parent.parent / "lib" / "libstdc++.so.6"
    if runtime.exists():
        environment["LD_PRELOAD"] = str(runtime)
    return replace(tools, compiler=Compiler(cmdstan, name, managed, environment))


def _version(cmdstan: Path) -> str:
    stated = re.search(r"CMDSTAN_VERSION := (\d+\.\d+\S*)", (cmdstan / "makefile").read_text(encoding="utf-8"))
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
    engine: Engine = "stanli"

    def cores(self) -> int:
        return self.threads + self.freed()

    def during(self, stage: str) -> "Machine":
        """Return the machine with the stage's name before each report of progress."""
        return replace(self, progress=lambda text: self.progress(f"{stage}: {text}"))
