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
from stancompare.stan.errors import NoCompiler
from stancompare.stan.toolchain import EXE, Compiler
from stancompare.tools.cache import WHOLE, cache_dir, digest, make_once
from stancompare.tools.paths import stamp

# cmdstanpy logs healthy warm-up as errors. Real failures reach us as exceptions.
logging.getLogger("cmdstanpy").disabled = True

OPTIONS = {"STAN_THREADS": "true", "KEEP_OBJECT": "true", "PRECOMPILED_HEADERS": "true", "TBB_LIBRARIES": "tbb"}
"""On a Mac, CmdStan would also link TBB's own malloc, which takes over that of the worker."""
ADAPTER_FILES = "adapter.cpp", "adapter.mk", "trimmed.hpp"


@dataclass(frozen=True)
class Build:
    executable: Path
    library: Path


_whole: set[tuple[Path, int, int]] = set()
"""This worker has read these files, of this size and time of change, and need not do so again for each job."""


def build(code: str, compiler: Compiler, progress: Callable[[str], None] = lambda _: None) -> Build:
    """Compile `code`, which has no `#include`, unless the cache holds it."""
    folder = cache_dir() / "builds" / (name := _name(code, compiler))
    built = Build(folder / f"{name}{EXE}", folder / f"{name}.so")
    with contextlib.suppress(OSError):
        if _whole.issuperset(map(stamp, vars(built).values())):
            return built
    adapter = prepare(compiler, progress)

    def compile_in(folder: Path) -> None:
        import cmdstanpy  # it takes half a second, which a cached build need not wait for

        progress("compiling")
        source = folder / f"{name}.stan"
        source.write_text(code, encoding="utf-8")
        # make adds to a variable of the environment, but not to one that cmdstanpy gives it as an argument.
        headers = compiler.cmdstan / "stan/src/stan/model/model_header.hpp", adapter.with_name("trimmed.hpp")
        os.environ["CXXFLAGS_PROGRAM"] = " ".join(f"-include {header.as_posix()}" for header in headers)
        try:
            cmdstanpy.compile_stan_file(source, cpp_options=dict(OPTIONS))
        except ValueError as error:
            raise StancompareError(f"The C++ compile failed:\n{str(error)[-2000:]}") from error
        compiled = source.with_suffix(".o")
        # Every use of SUNDIALS (stiff ODEs, DAEs and Newton's solver) starts with this call.
        solvers = _solvers(compiler, adapter, progress) if b"SUNContext_Create" in compiled.read_bytes() else ""
        _make(compiler, adapter, "stancompare-link", f"MODEL={(folder / name).as_posix()}", f"SOLVERS={solvers}")
        compiled.unlink()

    make_once(folder, compile_in, [path.name for path in vars(built).values()])
    _whole.update(map(stamp, vars(built).values()))
    return built


def is_built(code: str, compiler: Compiler) -> bool:
    return (cache_dir() / "builds" / _name(code, compiler) / WHOLE).exists()


def _name(code: str, compiler: Compiler) -> str:
    """Give a program a name of its own, which keeps its symbols apart from those of others in the same process."""
    return "m" + digest(code, digest(compiler.key, *adapter_texts().values()))


@cache
def adapter_texts() -> dict[str, str]:
    """Return the files that every compile needs, by their names."""
    texts = {name: (resources.files("stancompare.stan") / name).read_text(encoding="utf-8") for name in ADAPTER_FILES}
    # StanModel warns unless the library claims the package's own version.
    version = zip(("MAJOR", "MINOR", "PATCH"), metadata.version("bridgestan").split("."), strict=False)
    texts["adapter.cpp"] = "".join(f"#define SC_{part} {number}\n" for part, number in version) + texts["adapter.cpp"]
    return texts


def prepare(compiler: Compiler, progress: Callable[[str], None] = lambda _: None) -> Path:
    """Compile the adapter, once for each compiler. Return the stem of its files."""

    def compile_in(folder: Path) -> None:
        progress("preparing the compiler (once)")
        for name, text in adapter_texts().items():
            (folder / name).write_text(text, encoding="utf-8")
        try:
            _make(compiler, folder / "adapter", "stancompare-prepare", "-j2")
        except (StancompareError, FileNotFoundError) as error:  # no program of the user's is involved
            raise NoCompiler(str(error)) from error

    folder = cache_dir() / "adapters" / digest(compiler.key, *adapter_texts().values())
    return make_once(folder, compile_in, ["adapter.o", *ADAPTER_FILES]) / "adapter"


def _solvers(compiler: Compiler, adapter: Path, progress: Callable[[str], None]) -> str:
    """Compile the SUNDIALS archive that a shared library can link, the first time that a program needs it."""

    def compile_in(folder: Path) -> None:
        progress("compiling the equation solvers (once)")
        _make(compiler, adapter, "stancompare-solvers", f"SOLVERS={folder.as_posix()}/sundials.a", "-j2")

    return (make_once(adapter.parent / "solvers", compile_in, ["sundials.a"]) / "sundials.a").as_posix()


def _make(compiler: Compiler, adapter: Path, *arguments: str) -> None:
    options, stem = [f"{name}={value}" for name, value in OPTIONS.items()], adapter.as_posix()
    command = ["make", "-f", "makefile", "-f", f"{stem}.mk", f"ADAPTER={stem}", *options, *arguments]
    environment = os.environ | compiler.environment
    done = subprocess.run(
        command, cwd=compiler.cmdstan, env=environment, capture_output=True, encoding="utf-8", errors="replace"
    )
    if done.returncode:
        raise StancompareError(f"make failed in {compiler.cmdstan}:\n{done.stderr[-2000:]}")
