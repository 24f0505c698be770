"""Read draws that the user already has: CmdStan's or rstan's CSV files, NetCDF, a `CmdStanMCMC` or a DataTree."""

import glob
import hashlib
import io
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.stan.columns import STATS, by_variable
from stancompare.tools.paths import user_path
from stancompare.wording import listed

if TYPE_CHECKING:  # a worker imports this module, and would wait for pandas in vain
    import pandas as pd

FEWEST_DRAWS = 400


@dataclass(frozen=True)
class ExistingFit:
    """Arrays have the chain and the draw first. There is no warm-up."""

    description: str
    parameters: dict[str, Array]
    stats: dict[str, Array]
    most_digits: int = 17
    """The significant digits that can be relied on, which are fewer for draws in single precision."""

    @property
    def checksum(self) -> str:
        arrays = (self.parameters | self.stats).items()
        return hashlib.sha256(b"".join(f"{name}{x.shape}".encode() + x.tobytes() for name, x in arrays)).hexdigest()


def read_fit(given: Any, names: Collection[str]) -> ExistingFit:
    """Read the draws of the program's parameters `names`, and the sampler's statistics."""
    if hasattr(given, "csv_files"):
        fit = _from_csv([Path(path) for path in given.csv_files], names, "the fit")
    elif hasattr(given, "posterior"):
        fit = _from_tree(given, names, "the fit")
    elif isinstance(given, str | Path):
        fit = _from_path(user_path(given), names)
    elif isinstance(given, Sequence) and given and all(isinstance(path, str | Path) for path in given):
        fit = _from_csv(list(map(user_path, given)), names, "the fit")
    else:
        raise InputError(f"A {type(given).__name__} is not a fit by MCMC. Give a CmdStanMCMC, a DataTree or a path.")
    if not fit.parameters:
        wanted = listed(names) or "any parameter"
        raise InputError(f"{fit.description} has no draws of {wanted}, so it is not of this program.")
    values = np.concatenate([x.reshape(*x.shape[:2], -1) for x in fit.parameters.values()], axis=2)
    if (count := values[..., 0].size) < FEWEST_DRAWS:
        raise InputError(f"{fit.description} has {count} draws after warm-up, and needs at least {FEWEST_DRAWS}.")
    if not np.isfinite(values).all():
        raise InputError(f"{fit.description} has draws that are not finite numbers.")
    if len(np.unique(values[:, -1], axis=0)) < len(values):
        raise InputError(f"{fit.description} holds the same chain twice. Give each chain once.")
    return fit


def _from_path(path: Path, names: Collection[str]) -> ExistingFit:
    if path.suffix == ".nc" and path.is_file():
        import xarray as xr

        try:
            with xr.open_datatree(path, engine="h5netcdf") as tree:
                return _from_tree(tree, names, path.name)
        except (OSError, KeyError, RuntimeError) as error:
            raise InputError(f"{path} cannot be read as NetCDF: {error}") from error
    if path.is_file():
        return _from_csv([path], names, str(path))
    files = sorted(path.glob("*.csv") if path.is_dir() else map(Path, glob.glob(str(path))))
    if not files:
        raise InputError(f"There is no fit at {path}. Give a folder or a pattern of Stan's CSV files, or a .nc file.")
    return _from_csv([file for file in files if _holds_draws(file)] or files, names, str(path))


def _holds_draws(path: Path) -> bool:
    """Tell draws from the tables that may lie beside them: profiles, data, and the sampler's diagnostic files."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        columns = next((line for line in file if line.strip() and not line.startswith("#")), "").rstrip().split(",")
    variables = [name for name in columns if not name.endswith("__")]
    # A diagnostic file has each position, then each momentum, then each gradient.
    positions = variables[: len(variables) // 3]
    is_diagnostic = variables == [prefix + name for prefix in ("", "p_", "g_") for name in positions]
    return "lp__" in columns and not is_diagnostic


def _from_tree(tree: Any, names: Collection[str], description: str) -> ExistingFit:
    def arrays(group: str, wanted: Collection[str]) -> dict[str, Array]:
        data = getattr(tree, group, {})
        present = {name: data[name] for name in wanted if name in data}
        if any(not {"chain", "draw"} <= set(values.dims) for values in present.values()):
            raise InputError(f"The draws in {description} must have the dimensions `chain` and `draw`.")
        return {name: values.transpose("chain", "draw", ...).to_numpy() for name, values in present.items()}

    given, stats = arrays("posterior", names), arrays("sample_stats", [name for name, _ in STATS.values()])
    single = any(values.dtype == np.float32 for values in (*given.values(), stats.get("lp", np.empty(0))))
    parameters = {name: values.astype(float) for name, values in given.items()}
    return ExistingFit(description, parameters, stats, np.finfo(np.float32).precision if single else 17)


def _from_csv(files: list[Path], names: Collection[str], description: str) -> ExistingFit:
    import pandas as pd

    tables = [_chain(path, names) for path in files]
    if any(list(table.columns) != list(tables[0].columns) for table in tables):
        raise InputError(f"The CSV files of {description} have different columns, so they are not chains of one fit.")
    length = min(map(len, tables))
    if length < max(map(len, tables)):
        short = files[[len(table) for table in tables].index(length)]
        raise InputError(f"{short} has {length} draws, and another chain more. Leave out a chain that did not finish.")
    rows = pd.concat(tables)
    columns = [str(name) for name in rows if name not in STATS]
    values = by_variable(columns, rows[columns].to_numpy())
    parameters = {name: x.reshape(len(tables), length, *x.shape[1:]) for name, x in values.items()}
    stats: dict[str, Array] = {name: np.array(rows[key], kind) for key, (name, kind) in STATS.items() if key in rows}
    return ExistingFit(description, parameters, {name: x.reshape(len(tables), length) for name, x in stats.items()})


def _chain(path: Path, names: Collection[str]) -> "pd.DataFrame":
    import pandas as pd

    settings: dict[str, str] = {}
    kept, columns, warmup = io.StringIO(), None, None
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        rows = -1
        for line in file:
            if setting := re.match(r"#\s*(\w+)\s*=\s*(\S+)", line):
                settings.setdefault(setting[1], setting[2])
            elif line.startswith("# Adaptation terminated"):
                warmup = rows
            elif line.strip() and not line.startswith("#"):
                cells = line.rstrip().split(",")
                if columns is None:
                    width = len(cells)
                    columns = [at for at, name in enumerate(cells) if name.split(".")[0] in names or name in STATS]
                if len(cells) != width:
                    raise InputError(f"{path} has a row that is cut short, so its chain did not finish. Leave it out.")
                kept.write(",".join(cells[at] for at in columns) + "\n")
                rows += 1
    _check_sampler(path, settings if columns else {})
    if warmup is None:
        iterations = int(settings.get("num_warmup") or settings.get("warmup", "0"))
        warmup = -(-iterations // int(settings.get("thin", 1))) if settings.get("save_warmup") in ("1", "true") else 0
    kept.seek(0)
    try:
        return pd.read_csv(kept, dtype=float).iloc[warmup:]
    except ValueError as error:
        raise InputError(f"{path} holds something other than numbers: {error}") from error


def _check_sampler(path: Path, settings: dict[str, str]) -> None:
    # CmdStan names a `method`. rstan names its sampler, or else the algorithm that it ran in place of one.
    method = settings.get("method") or ("sample" if "sampler_t" in settings else settings.get("algorithm"))
    if method is None:
        raise InputError(f"{path} is not a CSV file of CmdStan's or rstan's. Give its files with their comment lines.")
    sampler = settings.get("sampler_t") or settings.get("algorithm", "")
    if not method.startswith("sampl") or sampler.lower() == "fixed_param":
        maker = sampler if method == "sample" else method
        raise InputError(f"{path} was made by `{maker}`, so its draws are not from the posterior. Sample with NUTS.")
