"""Compile a program once, for both CmdStan and BridgeStan, and cache it. This runs in a worker process."""

import contextlib
import logging
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import metadata, resources
from pathlib import Path

from stancompare.errors import StancompareError
from stancompare.stan.toolchain import Toolchain
from stancompare.tools.cache import WHOLE, cache_dir, digest, make_once
from stancompare.tools.paths import stamp

# cmdstanpy logs healthy warm-up as errors. Real failures reach us as exceptions.
logging.getLogger("cmdstanpy").disabled = True

OPTIONS = {"STAN_THREADS": "true", "KEEP_OBJECT": "true", "PRECOMPILED_HEADERS": "true"}


@dataclass(frozen=True)
class Build:
    executable: Path
    library: Path


_whole: set[tuple[Path, int, int]] = set()
"""This worker has read these files, of this size and time of change, and need not do so again for each job."""


def build(code: str, toolchain: Toolchain, progress: Callable[[str], None] = lambda _: None) -> Build:
    """Compile `code`, which has no `#include`, unless the cache holds it."""
    folder = cache_dir() / "builds" / (name := _name(code, toolchain))
    built = Build(folder / name, folder / f"{name}.so")
    with contextlib.suppress(OSError):
        if _whole.issuperset(map(stamp, vars(built).values())):
            return built
    adapter = prepare(toolchain, progress)

    def compile_in(folder: Path) -> None:
        import cmdstanpy  # it takes half a second, which a cached build need not wait for

        progress("compiling")
        source = folder / f"{name}.stan"
        source.write_text(code, encoding="utf-8")
        try:
            cmdstanpy.compile_stan_file(source, cpp_options=dict(OPTIONS))
        except ValueError as error:
            raise StancompareError(f"The C++ compile failed:\n{str(error)[-2000:]}") from error
        compiled = source.with_suffix(".o")
        # Every use of SUNDIALS (stiff ODEs, DAEs and Newton's solver) starts with this call.
        solvers = _solvers(toolchain, adapter, progress) if b"SUNContext_Create" in compiled.read_bytes() else ""
        _make(toolchain, adapter, "stancompare-link", f"MODEL={folder / name}", f"SOLVERS={solvers}")
        compiled.unlink()

    make_once(folder, compile_in, [name, f"{name}.so"])
    _whole.update(map(stamp, vars(built).values()))
    return built


def is_built(code: str, toolchain: Toolchain) -> bool:
    return (cache_dir() / "builds" / _name(code, toolchain) / WHOLE).exists()


def _name(code: str, toolchain: Toolchain) -> str:
    """Give a program a name of its own, which keeps its symbols apart from those of others in the same process."""
    return "m" + digest(code, digest(toolchain.key, *adapter_texts()))


@cache
def adapter_texts() -> tuple[str, str]:
    """Return the adapter's C++ source and its rules for make."""
    files = resources.files("stancompare.stan")
    # StanModel warns unless the library claims the package's own version.
    version = zip(("MAJOR", "MINOR", "PATCH"), metadata.version("bridgestan").split("."), strict=False)
    source = "".join(f"#define SC_{part} {number}\n" for part, number in version) + (files / "adapter.cpp").read_text()
    return source, (files / "adapter.mk").read_text()


def prepare(toolchain: Toolchain, progress: Callable[[str], None] = lambda _: None) -> Path:
    """Compile the adapter, once for each toolchain. Return the stem of its files."""
    source, rules = adapter_texts()

    def compile_in(folder: Path) -> None:
        progress("preparing the compiler (once)")
        (folder / "adapter.cpp").write_text(source)
        (folder / "adapter.mk").write_text(rules)
        _make(toolchain, folder / "adapter", "stancompare-prepare", "-j2")

    folder = cache_dir() / "adapters" / digest(toolchain.key, source, rules)
    return make_once(folder, compile_in, ["adapter.o", "adapter.mk"]) / "adapter"


def _solvers(toolchain: Toolchain, adapter: Path, progress: Callable[[str], None]) -> Path:
    """Compile the SUNDIALS archive that a shared library can link, the first time that a program needs it."""

    def compile_in(folder: Path) -> None:
        progress("compiling the equation solvers (once)")
        _make(toolchain, adapter, "stancompare-solvers", f"SOLVERS={folder / 'sundials.a'}", "-j2")

    return make_once(adapter.parent / "solvers", compile_in, ["sundials.a"]) / "sundials.a"


def _make(toolchain: Toolchain, adapter: Path, *arguments: str) -> None:
    options = [f"{name}={value}" for name, value in OPTIONS.items()]
    command = ["make", "-f", "makefile", "-f", f"{adapter}.mk", f"ADAPTER={adapter}", *options, *arguments]
    environment = os.environ | toolchain.environment
    done = subprocess.run(command, cwd=toolchain.cmdstan, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise StancompareError(f"make failed in {toolchain.cmdstan}:\n{done.stderr[-2000:]}")
