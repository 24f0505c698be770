"""Save and load a folder of results: `results.json`, and each model's own record and NetCDF file of draws.

A model's two files are named after everything that decides its numbers, and are written as it finishes. So a run
that was stopped goes on from them, and changed input never finds them. `results.json` is replaced last and in one
step, so the earlier result stays whole until the new one is.
"""

import contextlib
import json
import re
from pathlib import Path
from typing import TypeVar

from stancompare.errors import InputError
from stancompare.findings import Code
from stancompare.output.netcdf import netcdf_bytes
from stancompare.records import FORMAT, Comparison, Groups, ModelResult, Planning, Record
from stancompare.tools.files import write_whole
from stancompare.tools.paths import check_writable, stamp, user_path

RESULTS, TABLE, GROUPS, STUDIES = "results.json", "groups.csv", "finished-groups", "finished-studies"
MARK = b"stancompare report"
"""Every report holds these bytes, which tell it from a file of the user's."""
_TABLE_START = "group,observations,favoured,".encode("utf-8-sig")
_RESULTS_START = re.compile(rb'\{\s*"format": ?\d+,\s*"(verdict|by)":')
_DRAWS = re.compile(r"draws-([0-9a-f]{20})\.nc")
Part = TypeVar("Part", bound=Record)
_written: set[tuple[Path, int, int]] = set()
"""These are the files of draws that this process has written, each with its size and its time of change."""


def is_ours(path: Path) -> bool:
    """Tell whether a file may be replaced. A damaged `results.json` is known by its start, or is empty."""
    content = path.read_bytes()
    if path.name == TABLE:
        return content.startswith(_TABLE_START)
    if path.name != RESULTS:
        return MARK in content
    try:
        return "stancompare" in json.loads(content)["run"]["versions"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return not content or _RESULTS_START.match(content) is not None


def check_file(path: Path) -> None:
    if path.exists() and not (path.is_file() and is_ours(path)):
        raise InputError(
            f"{path} was not written by stancompare, or is too damaged to tell, and would be replaced. "
            "Move it, or choose another place."
        )


def check_folder(folder: Path, reports: list[Path]) -> None:
    """Refuse a folder that could not take the results, before any work is done."""
    check_writable(folder)
    for path in (folder / RESULTS, *reports):
        check_file(path)


def keep(folder: Path, key: str, model: ModelResult) -> None:
    """Save one model's result, unless another run might do better."""
    if model.draws_file and _settled(model):
        # A full disk must not stop the other models. The final save reports it.
        with contextlib.suppress(OSError):
            _write_draws(folder, model)
            write_whole(folder, {f"model-{key}.json": model.model_dump_json().encode()})


def finished(folder: Path, key: str) -> ModelResult | None:
    """Give a model's saved result, or None if either of its files is missing or damaged."""
    try:
        return _with_draws(ModelResult.model_validate_json((folder / f"model-{key}.json").read_bytes()), folder)
    except (OSError, ValueError):
        return None


def keep_group(folder: Path, key: str, group: Comparison) -> None:
    if all(map(_settled, group.models.values())):
        keep_part(folder / GROUPS, key, group)


def finished_group(folder: Path, key: str) -> Comparison | None:
    return finished_part(folder / GROUPS, key, Comparison)


def keep_part(folder: Path, key: str, part: Record) -> None:
    with contextlib.suppress(OSError):
        write_whole(folder, {f"{key}.json": part.model_dump_json().encode()})


def finished_part(folder: Path, key: str, kind: type[Part]) -> Part | None:
    try:
        return kind.model_validate_json((folder / f"{key}.json").read_bytes())
    except (OSError, ValueError):
        return None


def _settled(model: ModelResult) -> bool:
    """Tell whether a second run would do no better. A failure may have come from a full disk or a killed process."""
    passing = (Code.FAILED, Code.SAMPLING_FAILED, Code.ANALYSIS_INTERRUPTED)
    return not any(finding.code in passing for finding in model.findings)


def _write_draws(folder: Path, model: ModelResult) -> None:
    if model.draws_file is None:
        return
    path = folder / model.draws_file
    if (path.is_file() and stamp(path) in _written) or finished(folder, _DRAWS.sub(r"\1", model.draws_file)):
        return
    write_whole(folder, {path.name: netcdf_bytes(model.posterior)})
    _written.add(stamp(path))


def save(result: Comparison | Planning, folder: Path) -> None:
    folder = user_path(folder)
    check_folder(folder, [])
    for model in result.models.values():
        _write_draws(folder, model)
    _replace_results(folder, result, {})


def save_groups(result: Groups, folder: Path, table: bytes) -> None:
    folder = user_path(folder)
    check_folder(folder, [folder / TABLE])
    _replace_results(folder, result, {TABLE: table})


def _replace_results(folder: Path, result: Comparison | Groups | Planning, beside: dict[str, bytes]) -> None:
    text = result.model_dump_json(indent=2) + "\n"
    before = (folder / RESULTS).read_text("utf-8", "replace") if (folder / RESULTS).exists() else ""
    made = [folder / name for name in ("report.html", "report.pdf", TABLE) if name not in beside]
    stale = [path for path in made if text != before and path.is_file() and is_ours(path)]
    write_whole(folder, beside | {RESULTS: text.encode()})
    # A run that failed has not taken the earlier draws' place, and an existing fit may be those very draws.
    failed = isinstance(result, Comparison) and not all(map(_settled, result.models.values()))
    if not failed and not result.run.options.get("fits"):
        for key in set(_DRAWS.findall(before)) - set(_DRAWS.findall(text)):
            stale += [folder / f"model-{key}.json", folder / f"draws-{key}.nc"]
    for path in stale:
        path.unlink(missing_ok=True)


def load(folder: Path) -> Comparison | Groups | Planning:
    path = folder if folder.name == RESULTS else folder / RESULTS
    if not path.is_file():
        raise InputError(f"There are no saved results in {folder}: it has no {RESULTS}.")
    try:
        record = json.loads(path.read_bytes())
        is_newer = record["format"] > FORMAT
        kind = Groups if "groups" in record else Planning if "plan" in record else Comparison
        result = None if is_newer else kind.model_validate(record)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        message = f"{path} is damaged, or is not a result of stancompare's. Run the comparison again."
        raise InputError(f"{message}\n{error}") from error
    if result is None:
        raise InputError(f"{path} has format {record['format']}, which a newer stancompare wrote. Upgrade to read it.")
    if not isinstance(result, Comparison):
        return result
    models = {name: _with_draws(model, path.parent) for name, model in result.models.items()}
    return result.model_copy(update={"models": models})


def earlier(folder: Path) -> Comparison | None:
    """Give the comparison that a folder holds, without its draws, or None if it holds none that can be read."""
    try:
        return Comparison.model_validate_json((folder / RESULTS).read_bytes())
    except (OSError, ValueError):
        return None


def _with_draws(model: ModelResult, folder: Path) -> ModelResult:
    import xarray as xr

    if model.draws_file is None:
        return model
    path = folder / model.draws_file
    if not _DRAWS.fullmatch(model.draws_file) or not path.is_file():
        raise InputError(f"A model's draws are missing: {path}. Run the comparison again.")
    try:
        return model.model_copy(update={"posterior": xr.load_datatree(path, engine="h5netcdf")})
    except (OSError, ValueError, KeyError, RuntimeError) as error:  # HDF5's faults come as any of these
        raise InputError(f"{path} is damaged ({error}). Run the comparison again.") from error
