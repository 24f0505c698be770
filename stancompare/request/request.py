"""What the user asked for: the options of `compare`, over those of a comparison file, checked."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

from stancompare.errors import InputError
from stancompare.examples import find_example
from stancompare.inputs.data import Data, load_data
from stancompare.inputs.fits import read_fit
from stancompare.options import ModelPrior, Settings
from stancompare.request.comparison_file import read_comparison
from stancompare.request.limits import check_limits
from stancompare.request.model import Model
from stancompare.request.prepare import Declared, ModelOptions, names_in, prepare
from stancompare.stan.toolchain import Toolchain
from stancompare.tools.paths import user_path
from stancompare.wording import listed, suggestion

MOST_VARIED = 50


@dataclass(frozen=True)
class Request:
    settings: Settings
    models: Sequence[str | Path] = ()
    data: Any = None
    example: str | None = None
    sheet: str | None = None
    column: str | None = None
    constants: Mapping[str, Any] = field(default_factory=dict)
    fill: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    drop_missing: bool = False
    per_model: Mapping[str, ModelOptions] = field(default_factory=dict)
    by: str | None = None
    fits: Mapping[str, Any] = field(default_factory=dict)
    prior: str | None = None
    outcome: Any = None
    shared_improper: Any = None
    trust: Any = None
    vary: Mapping[str, Sequence[float]] = field(default_factory=dict)
    model_prior: ModelPrior | None = None
    average: Any = None
    cores: int | None = None
    out: str | Path | None = None

    @property
    def declared(self) -> Declared:
        return Declared(names_in(self.outcome), names_in(self.shared_improper), names_in(self.trust))

    def load(self) -> Data | None:
        if self.example is None:
            return None if self.data is None and self.per_model else load_data(self.data, sheet=self.sheet)
        if self.data is not None:
            raise InputError("An example brings its own data. Give either --example or --data.")
        return load_data(find_example(self.example).data)

    def prepare(self, data: Data | None) -> tuple[list[Model], Toolchain, list[str]]:
        usual = (
            find_example(self.example).prior
            if self.example and all(Path(one).suffix != ".stan" for one in self.models)
            else None
        )
        models, tools, notes = prepare(
            self.models,
            data,
            column=self.column,
            prior=self.prior or usual,
            declared=self.declared,
            constants=self.constants,
            fill=self.fill,
            drop_missing=self.drop_missing,
            per_model=self.per_model,
        )
        for model in models:
            check_limits(model, self.settings)
        for name, values in self.vary.items():
            _check_varied(name, values, models)
        for name in names_in(self.average):
            _check_averaged(name, models)
        if unknown := [name for name in self.fits if name not in [model.name for model in models]]:
            raise InputError(
                f"--fit names {listed(unknown)}, but the models are {listed(model.name for model in models)}."
            )
        return (
            [_with_fit(model, self.fits[model.name]) if model.name in self.fits else model for model in models],
            tools,
            notes,
        )

    def options(self) -> dict[str, Any]:
        """Those that change the numbers, and that the settings and the user's word do not hold."""
        given = {
            name: getattr(self, name)
            for name in ("example", "sheet", "column", "drop_missing", "by", "prior", "model_prior")
        }
        given["average"] = list(names_in(self.average))
        given["constants"] = _as_text(self.constants)
        given["fill"] = _as_lists(self.fill)
        given["per_model"] = {
            name: {
                "own_data": own.data is not None,
                "constants": _as_text(own.constants),
                "fill": _as_lists(own.fill),
                "prior": own.prior,
            }
            for name, own in self.per_model.items()
        }
        given["fits"] = list(self.fits)
        given["vary"] = {name: list(map(float, values)) for name, values in self.vary.items()}
        return {name: value for name, value in given.items() if value}


def _as_text(constants: Mapping[str, Any]) -> dict[str, Any]:
    """Strict JSON has no infinity, which a bound may be."""
    return {name: np.asarray(value).astype(str).tolist() for name, value in constants.items()}


def _as_lists(fill: Mapping[str, str | Sequence[str]]) -> dict[str, list[str]]:
    return {name: [columns] if isinstance(columns, str) else list(columns) for name, columns in fill.items()}


def _named(models: Any) -> list[str]:
    """List the built-in names and the paths, with `~` as the home folder."""
    return list(map(os.path.expanduser, [models] if isinstance(models, str | Path) else models or ()))


def comparison_file(models: Any) -> Path | None:
    named = _named(models)
    files = [Path(name) for name in named if Path(name).suffix == ".toml"]
    if files and len(named) > 1:
        raise InputError(f"{files[0]} names the models itself. Give it alone.")
    return files[0] if files else None


def make_request(models: Any, given: dict[str, Any]) -> Request:
    """An option that is None was not given."""
    options: dict[str, Any] = read_comparison(path) if (path := comparison_file(models)) else {"models": _named(models)}
    options.pop("report", None)
    for name, value in given.items():
        if value is not None:
            merged = name in ("constants", "fill", "vary", "fits", "per_model") and isinstance(value, Mapping)
            options[name] = {**options.get(name, {}), **value} if merged else value
    known = [one.name for one in fields(Request) if one.name != "settings"] + list(Settings.model_fields)
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"There is no option `{unknown[0]}`.{suggestion(unknown[0], known)}")
    if options.get("cores", 1) < 1:
        raise InputError(f"--cores must be at least 1, not {options['cores']}.")
    if "out" in options:
        options["out"] = user_path(options["out"])
    options["per_model"] = {
        name: ModelOptions(**own) if isinstance(own, Mapping) else own
        for name, own in options.get("per_model", {}).items()
    }
    settings: dict[str, Any] = (
        {"effort": "quick"} if options.get("by") else {}
    )  # the further analyses, times many groups
    settings |= {name: options.pop(name) for name in Settings.model_fields if name in options}
    try:
        return Request(Settings(**settings), **options)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        flag = str(problem["loc"][0]).replace("_", "-")
        raise InputError(f"--{flag} is {problem['input']}. {problem['msg'].replace('Input', 'It')}.") from None


def parse_varied(text: str) -> tuple[str, list[float]]:
    name, _, values = text.partition("=")
    try:
        return name.strip(), [float(value) for value in values.split(",")]
    except ValueError:
        raise InputError(f"--vary takes NAME=V1,V2,..., such as prior_sd=1,10,100, not `{text}`.") from None


def parse_fit(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    if not path:
        raise InputError(f"--fit takes NAME=PATH, such as a=fits/a, not `{text}`.")
    return name.strip(), Path(path)


def _with_fit(model: Model, given: Any) -> Model:
    program = model.program()
    if program is None:
        raise InputError(
            f"The parameters of `{model.name}` could not be read, so an existing fit cannot be matched to them."
        )
    names = [node.name for node in program.declared("parameters")]
    return replace(model, existing=read_fit(given, names)) if names else model


def _check_varied(name: str, values: Sequence[float], models: list[Model]) -> None:
    data = [model.data for model in models if not model.builtin]
    own = [np.asarray(one[name]) for one in data if name in one]
    if not own or any(value.ndim for value in own):
        single = [key for one in data for key, value in one.items() if not np.ndim(value)]
        there = f" There are {listed(single)}." if single else ""
        raise InputError(f"--vary names `{name}`, which is no single number in the data of a program of yours.{there}")
    if len({value.item() for value in own}) > 1:
        raise InputError(
            f"The models have different values of `{name}`, and --vary would give them all the same. "
            "To vary it in one model, give it another name in that program."
        )
    if not 0 < len(values) <= MOST_VARIED or not all(map(math.isfinite, values)):
        raise InputError(f"--vary takes from 1 to {MOST_VARIED} finite values of `{name}`.")
    if any(value.dtype.kind == "i" for value in own) and any(value % 1 for value in values):
        raise InputError(f"`{name}` is an integer, so --vary takes whole numbers for it.")


def _check_averaged(name: str, models: list[Model]) -> None:
    for model in models:
        if program := model.program():
            blocks = "parameters", "transformed parameters", "generated quantities"
            single = [node.name for block in blocks for node in program.declared(block) if node.sized.type.rank == 0]
            if name not in single:
                there = f" It has {listed(single)}." if single else ""
                raise InputError(
                    f"--average names `{name}`, but `{model.name}` has no single number of that name.{there}"
                )
