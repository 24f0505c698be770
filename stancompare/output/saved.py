"""A folder of results: `results.json`, and for each model its own record and a NetCDF file of its draws.

A model's two files are named after everything that decides its numbers, and are written as it finishes. So a run
that was stopped goes on from them, and changed input never finds them. `results.json` is replaced last and in one
step, so the earlier result stays whole until the new one is.
"""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import pydantic

from stancompare.errors import InputError
from stancompare.records import FORMAT, Comparison, Groups, ModelResult

RESULTS, TABLE, GROUPS = "results.json", "groups.csv", "finished-groups"
MARK = b"stancompare report"
"""In every report, which is how one is told from a file of the user's."""
_TABLE_START = "group,observations,favoured,".encode("utf-8-sig")
_DRAWS = re.compile(r"draws-([0-9a-f]{20})\.nc")


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Put a file in place only once all of it is on the disk."""
    with tempfile.TemporaryDirectory(prefix=".stancompare-", dir=path.parent) as folder:
        write(draft := Path(folder, path.name))
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)


def is_ours(path: Path) -> bool:
    if path.name == TABLE:
        return path.read_bytes().startswith(_TABLE_START)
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


def keep(folder: Path, key: str, model: ModelResult) -> None:
    """Save one model's result, unless another run might do better."""
    if model.draws_file and _settled(model):
        # A full disk must not stop the other models. The final save reports it.
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            _write_draws(folder, model)
            _write(folder / f"model-{key}.json", model.model_dump_json().encode())


def finished(folder: Path, key: str) -> ModelResult | None:
    record, draws = folder / f"model-{key}.json", folder / f"draws-{key}.nc"
    return (
        _with_draws(ModelResult.model_validate_json(record.read_bytes()), folder)
        if record.exists() and draws.exists()
        else None
    )


def keep_group(folder: Path, key: str, group: Comparison) -> None:
    if all(map(_settled, group.models.values())):
        with contextlib.suppress(OSError):
            (folder / GROUPS).mkdir(parents=True, exist_ok=True)
            _write(folder / GROUPS / f"{key}.json", group.model_dump_json().encode())


def finished_group(folder: Path, key: str) -> Comparison | None:
    path = folder / GROUPS / f"{key}.json"
    return Comparison.model_validate_json(path.read_bytes()) if path.exists() else None


def _settled(model: ModelResult) -> bool:
    """A failure may have come from a full disk or a killed process."""
    passing = ("OSError", "MemoryError")
    return not any(
        found.code in ("failed", "sampling-failed")
        or (found.code == "analysis-failed" and any(one in found.message for one in passing))
        for found in model.findings
    )


def _write(path: Path, content: bytes) -> None:
    write_whole(path, lambda draft: draft.write_bytes(content))


def _write_draws(folder: Path, model: ModelResult) -> None:
    if model.draws_file is None:
        return
    path, record = folder / model.draws_file, folder / _DRAWS.sub(r"model-\1.json", model.draws_file)
    if not (path.exists() and record.exists()):
        # HDF5 does not survive a full disk, so the file is made in memory.
        _write(path, model.posterior.to_netcdf(engine="h5netcdf"))


def save(result: Comparison, folder: Path) -> None:
    check_folder(folder, [])
    folder.mkdir(parents=True, exist_ok=True)
    for model in result.models.values():
        _write_draws(folder, model)
    _replace_results(folder, result)


def save_groups(result: Groups, folder: Path, table: bytes) -> None:
    check_folder(folder, [folder / TABLE])
    folder.mkdir(parents=True, exist_ok=True)
    _replace_results(folder, result)
    _write(folder / TABLE, table)


def _replace_results(folder: Path, result: Comparison | Groups) -> None:
    text = result.model_dump_json(indent=2) + "\n"
    before = (folder / RESULTS).read_text(encoding="utf-8") if (folder / RESULTS).exists() else ""
    made = [folder / name for name in ("report.html", "report.pdf", TABLE)]
    stale = [path for path in made if text != before and path.is_file() and is_ours(path)]
    _write(folder / RESULTS, text.encode())
    # A run that failed has not taken the earlier draws' place, and an existing fit may be those very draws.
    failed = isinstance(result, Comparison) and not all(map(_settled, result.models.values()))
    for key in (
        set() if failed or result.run.options.get("fits") else set(_DRAWS.findall(before)) - set(_DRAWS.findall(text))
    ):
        stale += [folder / f"model-{key}.json", folder / f"draws-{key}.nc"]
    for path in stale:
        path.unlink(missing_ok=True)


def load(folder: Path) -> Comparison | Groups:
    path = folder if folder.name == RESULTS else folder / RESULTS
    if not path.is_file() or not is_ours(path):
        raise InputError(f"There are no saved results in {folder}: it has no {RESULTS} of stancompare's.")
    record = json.loads(path.read_bytes())
    if record.get("format") != FORMAT:
        raise InputError(
            f"{path} has format {record.get('format')}, which a newer stancompare wrote. Upgrade to read it."
        )
    try:
        if "groups" in record:
            return Groups.model_validate(record)
        result = Comparison.model_validate(record)
    except pydantic.ValidationError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    return result.model_copy(
        update={"models": {name: _with_draws(model, path.parent) for name, model in result.models.items()}}
    )


def _with_draws(model: ModelResult, folder: Path) -> ModelResult:
    import xarray as xr

    if model.draws_file is None:
        return model
    if not _DRAWS.fullmatch(model.draws_file) or not (folder / model.draws_file).is_file():
        raise InputError(f"A model's draws are missing: {folder / model.draws_file}.")
    return model.model_copy(update={"posterior": xr.load_datatree(folder / model.draws_file, engine="h5netcdf")})
