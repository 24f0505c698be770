"""The paths that users give."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stancompare.errors import InputError


def with_home(text: str) -> str:
    """Take a leading `~` for the home folder. Leave `~old.csv` alone, for which Windows would make up a user."""
    first = re.split(r"[/\\]", text)[0]
    return os.path.expanduser(text) if first == "~" or os.path.isdir(os.path.expanduser(first)) else text


def user_path(path: str | os.PathLike[str]) -> Path:
    return Path(with_home(os.fspath(path)))


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """Make a folder inside another, and remove it afterwards.

    On Windows, `tempfile` would try names without end where it may not write, and its files stay private when moved.
    """
    scratch = folder / f".stancompare-{os.urandom(6).hex()}"
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def check_writable(folder: Path) -> None:
    """Make the folder on trial and remove it again, since permissions alone do not tell whether that will work."""
    whole = Path(os.path.abspath(folder))
    nearest = next(path for path in (whole, *whole.parents) if os.path.lexists(path))
    try:
        with scratch_in(nearest) as trial:
            Path(trial, whole.relative_to(nearest)).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        problem = f"writing to {nearest} fails ({error.strerror})"
        raise InputError(f"Nothing can be saved in {folder}: {problem}. Choose another folder.") from None


def stamp(path: Path) -> tuple[Path, int, int]:
    """Return what changes whenever the file does, without reading it."""
    status = path.stat()
    return path, status.st_size, max(status.st_ctime_ns, status.st_mtime_ns)  # Windows's ctime is of creation
