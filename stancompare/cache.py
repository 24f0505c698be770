"""The user's cache: where it is, and folders in it that are made once."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

WHOLE = ".whole"


def cache_dir() -> Path:
    return Path(os.environ.get("STANCOMPARE_CACHE") or platformdirs.user_cache_dir("stancompare")).resolve()


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]


def is_whole(folder: Path) -> bool:
    return (folder / WHOLE).exists()


def make_once(folder: Path, make: Callable[[Path], None]) -> Path:
    """Fill `folder` by calling `make`, unless an earlier or concurrent call has finished doing so.

    The folder is filled in place, since installed programs hold their own paths, and marked last.
    """
    if is_whole(folder):
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not is_whole(folder):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            (folder / WHOLE).touch()
    return folder
