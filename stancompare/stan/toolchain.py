"""Finding CmdStan and a compiler, or installing them."""

import os
import re
import shutil
import subprocess
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

from stancompare.cache import cache_dir, digest
from stancompare.conda_forge import Package
from stancompare.errors import StancompareError

CMDSTAN = Package("CmdStan with its compiler", "cmdstan 2.39.*", "cmdstan-2.39")
OLDEST = (2, 37)


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path
    version: str
    compiler: str
    managed: bool
    """Installed by stancompare, and not found on the machine."""
    environment: dict[str, str]
    """What a process must start with to compile, sample or load a model."""

    @property
    def stanc(self) -> Path:
        return self.cmdstan / "bin" / "stanc"

    @property
    def key(self) -> str:
        """Changes whenever the same program could compile to other machine code."""
        local = self.cmdstan / "make" / "local"
        flags = [(os.environ | self.environment).get(name, "") for name in ("CXXFLAGS", "CPPFLAGS", "LDFLAGS")]
        options = local.read_text() if local.exists() else ""
        return digest(str(self.cmdstan), self.version, self.compiler, options, *flags)


def find_toolchain() -> Toolchain | None:
    """The toolchain that a run would use, or None if one would have to be installed."""
    return _on_the_machine() or (_managed() if CMDSTAN.installed else None)


def toolchain() -> Toolchain:
    """The toolchain to use, installed first if need be."""
    if sys.platform == "win32":
        raise StancompareError("stancompare does not run on Windows itself. Run it under WSL.")
    if re.search(r"[\s~$%#:;]", str(cache_dir())):
        raise StancompareError(
            f"CmdStan cannot build in {cache_dir()}, whose path has a space or another special character. "
            "Set STANCOMPARE_CACHE to a folder with a plain path."
        )
    return _on_the_machine() or _managed()


def _on_the_machine() -> Toolchain | None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # of progress bars that are never drawn
        import cmdstanpy

    try:
        cmdstan = Path(cmdstanpy.cmdstan_path())
    except ValueError:
        return None
    version = _version(cmdstan)
    compiler = shutil.which(os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++"))
    # make writes CmdStan's own threaded objects into its folder.
    usable = (cmdstan / "bin" / "stanc").exists() and os.access(cmdstan, os.W_OK) and shutil.which("make")
    if not usable or compiler is None or tuple(map(int, version.split(".")[:2])) < OLDEST:
        return None
    return _assemble(cmdstan, compiler, {"CXXFLAGS": os.environ.get("CXXFLAGS", "")}, managed=False)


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
    name = subprocess.run([compiler, "--version"], capture_output=True, text=True, check=True).stdout.splitlines()[0]
    return Toolchain(cmdstan, _version(cmdstan), name, managed, environment)


def _version(cmdstan: Path) -> str:
    found = re.search(r"CMDSTAN_VERSION := (\d+\.\d+\S*)", (cmdstan / "makefile").read_text())
    return found[1] if found else "0.0"
