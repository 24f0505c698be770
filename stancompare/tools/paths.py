"""The paths that users give."""

import os
import tempfile
from pathlib import Path

from stancompare.errors import InputError


def user_path(path: str | Path) -> Path:
    """Take a leading `~` for the home folder. Unlike `Path.expanduser`, this leaves a name such as `~old.csv` alone."""
    return Path(os.path.expanduser(path))


def check_writable(folder: Path) -> None:
    """Make the folder on trial and remove it again, since permissions alone do not tell whether that will work."""
    whole = Path(os.path.abspath(folder))
    nearest = next(path for path in (whole, *whole.parents) if os.path.lexists(path))
    try:
        with tempfile.TemporaryDirectory(prefix=".stancompare-", dir=nearest) as trial:
            Path(trial, whole.relative_to(nearest)).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        problem = f"writing to {nearest} fails ({error.strerror})"
        raise InputError(f"Nothing can be saved in {folder}: {problem}. Choose another folder.") from None


def stamp(path: Path) -> tuple[Path, int, int]:
    """Return what changes whenever the file does, without reading it."""
    status = path.stat()
    return path, status.st_size, status.st_ctime_ns
