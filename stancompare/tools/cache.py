"""The user's cache: where it is, and folders in it that are made once."""

import hashlib
import os
import shutil
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import platformdirs

from stancompare.tools.paths import user_path

WHOLE = ".whole"
"""This file marks a finished folder. It has a line for each product, with its checksum and its name."""


def cache_dir() -> Path:
    return user_path(os.environ.get("STANCOMPARE_CACHE") or platformdirs.user_cache_dir("stancompare")).resolve()


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]


def is_whole(folder: Path) -> bool:
    """Tell whether the folder was finished, and its products are still as they were made."""
    try:
        lines = (folder / WHOLE).read_text("utf-8").splitlines()
        return all(line == _line_for(folder, line.partition(" ")[2]) for line in lines)
    except (OSError, ValueError):
        return False


def _line_for(folder: Path, product: str) -> str:
    return f"{zlib.crc32((folder / product).read_bytes())} {product}"


def make_once(folder: Path, make: Callable[[Path], object], products: Sequence[str] = ()) -> Path:
    """Fill `folder` by calling `make`, unless another call has done so and the files named in `products` are undamaged.

    The folder is filled in place, since installed programs hold their own paths, and marked last.
    """
    if is_whole(folder):
        return folder
    from filelock import FileLock  # it brings asyncio, which a run that compiles nothing need not wait for

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not is_whole(folder):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            (folder / WHOLE).write_text("\n".join(_line_for(folder, product) for product in products), "utf-8")
    return folder
