"""Reading a comparison that is written down in TOML."""

import tomllib
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from stancompare.errors import InputError
from stancompare.formulas import is_formula
from stancompare.inputs.constants import check_constant
from stancompare.inputs.nested import parse_nested
from stancompare.inputs.text import read_text
from stancompare.options import OPTIONS, NameList, Settings
from stancompare.request.model_options import ModelOptions
from stancompare.request.prepare import split_name
from stancompare.tools.paths import user_path
from stancompare.wording import listed, suggestion

# What other Stan interfaces and the flags call the same thing, where spelling alone would not find it.
_ALSO_CALLED = {
    "iter": "draws", "iter_sampling": "draws", "num_samples": "draws", "samples": "draws", "iter_warmup": "warmup",
    "tune": "warmup", "target_accept": "adapt_delta", "random_seed": "seed", "set": "constants", "output": "out",
}  # fmt: skip
_FORMS = {
    "model_prior": 'It should be "equal", "occam" or a table of weights',
    "models": "It should be a list of names and paths. A model's own options go in the table [model.NAME]",
    "model": "It should be a table [model.NAME]. The list of models is `models`",
}


def _table(title: str, options: Iterable[str], **further: Any) -> type[BaseModel]:
    """Describe a TOML table whose keys are the named options and the further keys, which are given with their types."""
    types = {name: str if kind is Path else kind for name in options if (kind := OPTIONS[name].written[0])}
    keys: dict[str, Any] = {name: (kind, Field(None, **OPTIONS[name].limits)) for name, kind in types.items()}
    keys |= {name: (kind, None) for name, kind in further.items()}
    return create_model(title, __config__=ConfigDict(extra="forbid", strict=True, protected_namespaces=()), **keys)


_Model: Any = _table("_Model", (option.name for option in fields(ModelOptions)), fit=str)
_File = _table("_File", OPTIONS, models=NameList, model=dict[str, _Model], report=str)


def read_comparison(path: str | Path) -> dict[str, Any]:
    """Return what the file sets: `models`, `report` and the keywords of `compare`. Paths are taken beside the file."""
    path = Path(path)
    options = _validated(path).model_dump(exclude_unset=True)
    per_model = options.pop("model", {})
    # In TOML every key below a table's heading belongs to it, which would turn a setting into an idle constant.
    if strays := [name for name in options.get("constants", ()) if name in Settings.model_fields.keys() - options]:
        raise InputError(
            f"In {path.name}, {listed(strays[:1])} stands among the constants. If it is the setting, move it above "
            "the first [table]. If it is a program's data, give the setting there as well."
        )
    for table in (options, *per_model.values()):
        for name, value in table.get("constants", {}).items():
            check_constant(name, value)
        paths = [key for key in table if key in OPTIONS and OPTIONS[key].written[0] is Path]
        table |= {key: _beside(path, table[key]) for key in paths}
    if "models" in options:
        options["models"] = [_model_beside(path, model) for model in options["models"]]
    fits = {name: _beside(path, table.pop("fit")) for name, table in per_model.items() if "fit" in table}
    by_model = {"fits": fits, "per_model": {name: table for name, table in per_model.items() if table}}
    return options | {key: value for key, value in by_model.items() if value}


def _beside(file: Path, name: str) -> Path:
    return file.parent / user_path(name)


def _model_beside(file: Path, model: str) -> str | Path:
    name, program = split_name(model, file.parent)
    if is_formula(program) or not Path(program).suffix:  # or a built-in model
        return model
    return f"{name}={_beside(file, program)}" if name else _beside(file, model)


def _validated(path: Path) -> BaseModel:
    try:
        return _File.model_validate(parse_nested(tomllib.loads, read_text(path)[0], path.name))
    except FileNotFoundError:
        raise InputError(f"There is no comparison file {path}.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        advice = "Text needs straight quotes, and a path needs forward slashes."
        raise InputError(f"{path.name} is not valid TOML: {error}. {advice}") from None
    except ValidationError as error:
        problem = error.errors()[0]
    place = [str(part) for part in problem["loc"]]
    if problem["type"] == "extra_forbidden":
        raise InputError(_unknown_key(path.name, place, problem["input"]))
    key = ".".join(place[: {"model": 3, "vary": 2, "fill": 2}.get(place[0], 1)])
    should = _FORMS.get(key) or problem["msg"].replace("Input", "It").replace(" or instance of _Model", "")
    raise InputError(f"In {path.name}, `{key}` has `{problem['input']}`. {should.replace('dictionary', 'table')}.")


def _unknown_key(file: str, place: list[str], value: Any) -> str:
    *table, key = place
    known = list(_Model.model_fields if table else _File.model_fields)
    start = f"{file} has an unknown key `{key}`" + (f" in [{'.'.join(table)}]." if table else ".")
    if table and key in _File.model_fields:
        return f"{start} It is for the whole comparison: move it above the first [table]."
    if not table and isinstance(value, dict) and value and all(name in known for name in value):
        return f"{start} Write {listed(value)} at the top of the file, in no table."
    if not table and key in ("fit", "fits"):
        return f'{start} Write `fit = "PATH"` in the table [model.NAME].'
    return start + (suggestion(_ALSO_CALLED.get(key, key), known) or f" The keys are {listed(known)}.")
