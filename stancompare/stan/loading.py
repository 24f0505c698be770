"""Load a library through BridgeStan, which must never download anything."""

import os
import sys
from pathlib import Path

import bridgestan

# Without this, BridgeStan on Windows downloads its C++ half, to look there for a library that it may not need.
bridgestan.compile.WINDOWS_PATH_SET = True

RUNTIMES = "tbb.dll", "libstdc++-6.dll"
"""A compiled program needs these on Windows, where Python does not look along PATH by itself."""


def stan_model(library: str | Path, data_json: str, seed: int) -> bridgestan.StanModel:
    return bridgestan.StanModel(library, data_json, seed=seed, capture_stan_prints=False, warn=False)


def find_runtimes() -> None:
    if sys.platform == "win32":
        for folder in os.get_exec_path():
            if any(Path(folder, name).is_file() for name in RUNTIMES):
                os.add_dll_directory(os.path.abspath(folder))
