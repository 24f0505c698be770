"""Write files for the user: each one whole, or not at all."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from stancompare.errors import InputError, NotWritten
from stancompare.tools.paths import scratch_in, user_path


def write_whole(folder: Path, files: Mapping[str, bytes | memoryview]) -> None:
    """Put files into a folder only once all of them are on the disk. A failure leaves no new file or folder."""
    new_folders = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    name = next(iter(files), "")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with scratch_in(folder) as drafts:
            for name, content in files.items():
                with Path(drafts, name).open("wb") as draft:
                    draft.write(content)
                    draft.flush()
                    os.fsync(draft.fileno())
            for name in files:
                Path(drafts, name).replace(folder / name)
    except BaseException as error:
        for path in new_folders:
            with contextlib.suppress(OSError):
                path.rmdir()
        if isinstance(error, OSError):
            raise NotWritten(error.errno, error.strerror, folder / name) from error
        raise


def write_new(files: Mapping[str, str], folder: str | Path) -> list[Path]:
    """Write texts into a folder under their names, without replacing any file."""
    paths = [user_path(folder) / name for name in files]
    if taken := [str(path) for path in paths if os.path.lexists(path)]:
        raise InputError(f"This would replace {', '.join(taken)}. Name another folder.")
    write_whole(user_path(folder), {name: text.encode() for name, text in files.items()})
    return paths
