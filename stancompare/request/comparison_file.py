"""A comparison written down in TOML."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model

from stancompare.errors import InputError
from stancompare.inputs.constants import check_constant
from stancompare.inputs.nested import parse_nested
from stancompare.inputs.text import read_text
from stancompare.options import Settings
from stancompare.request.model_options import ModelOptions
from stancompare.wording import listed, suggestion

Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]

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


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, protected_namespaces=())


class _Model(_Strict):
    data: str | None = None
    sheet: str | None = None
    constants: dict[str, Any] = {}
    fill: dict[str, Names] = {}
    prior: str | None = None
    fit: str | None = None


class _Options(_Strict):
    models: Names = []
    data: str | None = None
    sheet: str | None = None
    column: str | None = None
    prior: str | None = None
    constants: dict[str, Any] = {}
    fill: dict[str, Names] = {}
    drop_missing: bool = False
    by: str | None = None
    outcome: Names = []
    shared_improper: Names = []
    trust: Names = []
    model: dict[str, _Model] = {}
    vary: dict[str, list[int | float]] = {}
    model_prior: Annotated[str, Field(pattern="^(equal|occam)$")] | dict[str, float] | None = None
    average: Names = []
    cores: int | None = Field(default=None, ge=1)
    out: str | None = None
    report: str | None = None


_SETTINGS: dict[str, Any] = {
    name: (Annotated[(field.annotation, *field.metadata, None)], None) for name, field in Settings.model_fields.items()
}
_File = create_model("_File", __base__=_Options, **_SETTINGS)


def read_comparison(path: str | Path) -> dict[str, Any]:
    """Keyword arguments for `compare`, and `out` and `report`: only those that the file sets."""
    path = Path(path)
    file = _validated(path)

    def beside(name: str) -> Path:
        return path.parent / Path(name).expanduser()

    # In TOML every key below a table's heading belongs to it, which would turn a setting into an idle constant.
    if strays := [name for name in file.constants if name in _SETTINGS and name not in file.model_fields_set]:
        raise InputError(
            f"In {path.name}, {listed(strays[:1])} stands among the constants. If it is the setting, move it above "
            "the first [table]. If it is a program's data, give the setting there as well."
        )
    for constants in (file.constants, *(own.constants for own in file.model.values())):
        for name, value in constants.items():
            check_constant(name, value)
    options = file.model_dump(exclude_unset=True, exclude={"model"})
    options |= {key: beside(options[key]) for key in ("data", "out") if key in options}
    if "models" in options:
        options["models"] = [beside(name) if Path(name).suffix else name for name in file.models]
    if fits := {name: beside(own.fit) for name, own in file.model.items() if own.fit is not None}:
        options["fits"] = fits
    if per_model := {
        name: ModelOptions(
            None if own.data is None else beside(own.data), own.constants, own.prior, own.sheet, own.fill
        )
        for name, own in file.model.items()
        if own.model_fields_set - {"fit"}
    }:
        options["per_model"] = per_model
    return options


def _validated(path: Path) -> _Options:
    try:
        return _File.model_validate(parse_nested(tomllib.loads, read_text(path)[0], path.name))
    except FileNotFoundError:
        raise InputError(f"There is no comparison file {path}.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path.name} is not valid TOML: {error}. Text needs straight quotes, and a path forward slashes."
        ) from None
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
