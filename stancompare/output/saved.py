"""A folder of results: `results.json`, and one NetCDF file of draws for each model.

The draws are written first, under names of their own, and `results.json` is replaced last and in one step. So the
earlier result stays whole until the new one is.
"""

import json
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import pydantic

from stancompare.errors import InputError
from stancompare.records import FORMAT, Comparison

RESULTS = "results.json"
MARK = b"stancompare report"
"""In every report, which is how one is told from a file of the user's."""
_DRAWS = re.compile(r"draws-[0-9a-f]{20}\.nc")


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Put a file in place only once all of it is on the disk."""
    with tempfile.TemporaryDirectory(prefix=".stancompare-", dir=path.parent) as folder:
        write(draft := Path(folder, path.name))
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)


def is_ours(path: Path) -> bool:
    if path.name != RESULTS:
        return MARK in path.read_bytes()
    try:
        return "stancompare" in json.loads(path.read_bytes())["run"]["versions"]
    except (ValueError, KeyError, TypeError):
        return False


def check_file(path: Path) -> None:
    if path.exists() and not (path.is_file() and is_ours(path)):
        raise InputError(
            f"{path} was not written by stancompare, and would be replaced. Move it, or choose another place."
        )


def check_folder(folder: Path, reports: list[Path]) -> None:
    """Refuse a folder that could not take the results, before any work is done."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Results cannot be saved in {folder}: {nearest} is not a folder that can be written to.")
    for path in (folder / RESULTS, *reports):
        check_file(path)


def save(result: Comparison, folder: Path) -> None:
    check_folder(folder, [])
    folder.mkdir(parents=True, exist_ok=True)
    text = result.model_dump_json(indent=2) + "\n"
    before = (folder / RESULTS).read_text(encoding="utf-8") if (folder / RESULTS).exists() else ""
    for model in result.models.values():
        if model.draws_file:
            # HDF5 does not survive a full disk, so the file is made in memory.
            content = model.posterior.to_netcdf(engine="h5netcdf")
            write_whole(folder / model.draws_file, lambda draft, content=content: draft.write_bytes(content))  # type: ignore[misc]
    write_whole(folder / RESULTS, lambda draft: draft.write_text(text, encoding="utf-8"))
    if text != before:
        reports = [path for path in (folder / "report.html", folder / "report.pdf") if path.is_file() and is_ours(path)]
        for stale in [*reports, *(folder / name for name in set(_DRAWS.findall(before)) - set(_DRAWS.findall(text)))]:
            stale.unlink(missing_ok=True)


def load(folder: Path) -> Comparison:
    import xarray as xr

    path = folder if folder.name == RESULTS else folder / RESULTS
    if not path.is_file() or not is_ours(path):
        raise InputError(f"There are no saved results in {folder}: it has no {RESULTS} of stancompare's.")
    record = json.loads(path.read_bytes())
    if record.get("format") != FORMAT:
        raise InputError(
            f"{path} has format {record.get('format')}, which a newer stancompare wrote. Upgrade to read it."
        )
    try:
        result = Comparison.model_validate(record)
    except pydantic.ValidationError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    models = dict(result.models)
    for name, model in models.items():
        if model.draws_file:
            if not _DRAWS.fullmatch(model.draws_file) or not (path.parent / model.draws_file).is_file():
                raise InputError(f"The draws of `{name}` are missing: {path.parent / model.draws_file}.")
            models[name] = model.model_copy(
                update={"posterior": xr.load_datatree(path.parent / model.draws_file, engine="h5netcdf")}
            )
    return result.model_copy(update={"models": models})
