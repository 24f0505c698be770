"""What the user asked for: the options of `compare` laid over those of a comparison file, and checked."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
import pydantic

from stancompare.errors import InputError
from stancompare.examples import find_example
from stancompare.formulas import DEFAULT_FAMILY, EFFECT_SCALE, Formulas, is_formula, parameter_count, read_priors
from stancompare.inputs.data import Data, load_data
from stancompare.inputs.fits import read_fit
from stancompare.options import OF_COMPARE, OPTIONS, Affects, Models, Options, Settings
from stancompare.records import Run
from stancompare.request.comparison_file import read_comparison
from stancompare.request.groups import check_scheme, labelled_rows
from stancompare.request.hypotheses import with_hypotheses
from stancompare.request.limits import check_limits
from stancompare.request.location_scale import PARAMETERS
from stancompare.request.model import Model
from stancompare.request.model_options import ModelOptions, model_options
from stancompare.request.prepare import Declared, names_in, prepare, split_name
from stancompare.stan.toolchain import Toolchain
from stancompare.tools.paths import user_path, with_home
from stancompare.wording import listed, suggestion

MOST_VARIED = 50


@dataclass(frozen=True)
class Request:
    models: Sequence[str | Path]
    given: Options
    settings: Settings

    @property
    def out(self) -> Path | None:
        return None if (out := self.given.get("out")) is None else user_path(out)

    @property
    def declared(self) -> Declared:
        given = self.given
        return Declared(*map(names_in, (given.get("outcome"), given.get("shared_improper"), given.get("trust"))))

    @property
    def formulas(self) -> list[str]:
        return [str(model) for model in self.models if is_formula(model)]

    def reference(self, models: Sequence[Model]) -> str | None:
        """Return the model that --reference names. A formula may be written with other spaces and order of terms."""

        def summands(text: str) -> list[str]:
            text, _, others = re.sub(r"[\s`]", "", text).replace("(1+", "(").partition(";")
            return [others, *sorted(re.split(r"[~+\[]", text))]

        if (given := self.given.get("reference")) is None or given in (names := [model.name for model in models]):
            return given
        for model in models:
            texts = [model.design.formula.text, f"{model.design.formula.text}[{model.file}]"] if model.design else []
            if summands(given) in map(summands, texts):
                return model.name
        raise InputError(f"--reference names `{given}`, but the models are {listed(names, 8)}.")

    @cached_property
    def per_model(self) -> dict[str, ModelOptions]:
        return {name: model_options(name, options) for name, options in (self.given.get("per_model") or {}).items()}

    def load(self) -> Data | None:
        """Read the shared data. There are none if only single models were given data."""
        data, example = self.given.get("data"), self.given.get("example")
        if example is None:
            return None if data is None and self.per_model else load_data(data, sheet=self.given.get("sheet"))
        if data is not None:
            raise InputError("An example brings its own data. Give either --example or --data.")
        return load_data(find_example(example).data)

    def prepare(self, data: Data | None) -> tuple[list[Model], Toolchain, list[str]]:
        """Return the models for these data, the toolchain that read them, and notes for the user."""
        given = self.given
        if len(sets := [name for name in _as_texts(given.get("prior") or []) if "~" not in name]) > 1:
            raise InputError(f"--prior names both `{sets[0]}` and `{sets[1]}`. Give one of them.")
        prior = sets[0] if sets else None
        if (example := given.get("example")) and all(split_name(model)[1] in PARAMETERS for model in self.models):
            prior = prior or find_example(example).prior
        models, tools, notes = prepare(
            self.models,
            labelled_rows(data, self.settings, drop_missing=bool(given.get("drop_missing"))),
            settings=self.settings,
            column=given.get("column"),
            prior=prior,
            declared=self.declared,
            constants=given.get("constants") or {},
            fill=given.get("fill") or {},
            drop_missing=given.get("drop_missing") or False,
            per_model=self.per_model,
            formulas=(formulas := self._formulas()),
        )
        formulas.check_kept()
        formulas.check_priors()
        # There may be thousands of formulas, and if the largest is within the limits then all are.
        by_size = sorted((model for model in models if model.design), key=lambda model: parameter_count(model.data))
        for model in [*(model for model in models if not model.design), *by_size[-1:]]:
            check_limits(model, self.settings)
        for name, values in (given.get("vary") or {}).items():
            _check_varied(name, values, models)
        for name in names_in(given.get("average")):
            _check_averaged(name, models)
        self.reference(models)
        models = with_hypotheses(models, given.get("hypothesis") or ())
        fits, names = given.get("fits") or {}, [model.name for model in models]
        if unknown := [name for name in fits if name not in names]:
            raise InputError(f"--fit names {listed(unknown)}, but the models are {listed(names)}.")
        if unknown := [name for name in given.get("transform") or {} if name not in names]:
            raise InputError(f"--transform names {listed(unknown)}, but the models are {listed(names)}.")
        return [_with_fit(model, fits[model.name]) if model.name in fits else model for model in models], tools, notes

    def _formulas(self) -> Formulas:
        given: Mapping[str, Any] = self.given
        flags = [OPTIONS[name].flag for name in ("family", "subsets", "effect_scale") if given.get(name)]
        if flags and not self.formulas:
            raise InputError(f'{flags[0]} is for formulas, and no model is one. Give a formula such as "y ~ x".')
        if (keep := _as_texts(given.get("keep") or [])) and not given.get("subsets"):
            raise InputError("--keep names the terms that are in every subset, so it needs --subsets.")
        families = names_in(given.get("family")) or (DEFAULT_FAMILY,)
        priors = read_priors(text for text in _as_texts(given.get("prior") or []) if "~" in text)
        if priors and not self.formulas:
            raise InputError(f'--prior "{priors[0].text}" is for formulas, and no model is one, such as "y ~ x".')
        scale = given.get("effect_scale", EFFECT_SCALE)
        return Formulas(families, bool(given.get("subsets")), scale, keep=keep, priors=priors)

    def options(self) -> dict[str, Any]:
        """Return, as plain values, the options that can change a result and have no field of their own in `Run`."""
        as_plain: dict[str, Callable[[Any], Any]] = {
            "assume": _as_texts,
            "average": lambda names: list(names_in(names)),
            "constants": _as_text,
            "family": lambda names: list(names_in(names)),
            "fill": _as_lists,
            "fits": list,
            "hypothesis": _as_texts,
            "keep": _as_texts,
            "per_model": lambda _: {name: _as_record(options) for name, options in self.per_model.items()},
            "prior": lambda prior: texts[0] if len(texts := _as_texts(prior)) == 1 else texts,
            "sizes": lambda sizes: list(map(str, read_sizes(sizes))),
            "transform": dict,
            "vary": lambda vary: {name: list(map(float, values)) for name, values in vary.items()},
        }
        given: Mapping[str, Any] = self.given
        names = [name for name in OPTIONS if name in given and name not in Run.model_fields | Settings.model_fields]
        names = [name for name in names if OPTIONS[name].affects is not Affects.NOTHING]
        plain = {name: as_plain[name](given[name]) if name in as_plain else given[name] for name in names}
        # An empty value or a switch that is off was not given, whereas a zero was.
        return {name: value for name, value in plain.items() if value is not False and value not in ("", [], {})}


def _as_record(options: ModelOptions) -> dict[str, Any]:
    constants, fill = _as_text(options.constants), _as_lists(options.fill)
    return {"own_data": options.data is not None, "constants": constants, "fill": fill, "prior": options.prior}


def _as_texts(texts: str | Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _as_text(constants: Mapping[str, Any]) -> dict[str, Any]:
    """Write numbers as text, since a bound may be infinite and strict JSON has no infinity."""
    return {name: np.asarray(value).astype(str).tolist() for name, value in constants.items()}


def _as_lists(fill: Mapping[str, str | Sequence[str]]) -> dict[str, list[str]]:
    return {name: _as_texts(columns) for name, columns in fill.items()}


def written_options(models: Models) -> dict[str, Any]:
    """Return the options of a comparison file, if `models` names one, and otherwise only the list of `models`."""
    named = [models] if isinstance(models, str | Path) else models or ()
    expanded = [with_home(model) if isinstance(model, str) else user_path(model) for model in named]
    files = [model for model in expanded if Path(model).suffix == ".toml"]
    if files and len(named) > 1:
        raise InputError(f"{files[0]} names the models itself. Give it alone.")
    return read_comparison(files[0]) if files else {"models": expanded}


def make_request(models: Models, keywords: Mapping[str, Any], takes: Collection[str] = OF_COMPARE) -> Request:
    """Check the keywords, and lay them over a comparison file's options. A keyword that is None was not given.

    One file may serve a plan and a comparison, and each `takes` only its own options from it.
    """
    given = written_options(models)
    named = given.pop("models", [])
    given = {name: value for name, value in given.items() if name in takes}
    for name, value in keywords.items():
        if name not in takes:
            raise InputError(f"There is no option `{name}`.{suggestion(name, takes)}")
        if isinstance(value, Mapping) and isinstance(given.get(name), Mapping) and name != "model_prior":
            given[name] = {**given[name], **value}  # but weights make sense only as a whole
        elif value is not None:
            given[name] = _within_limits(name, value)
    if not named and (example := given.get("example")) and (formula := find_example(example).formula):
        named = [formula]
        given.setdefault("subsets", True)
    if given.get("by"):
        given.setdefault("effort", "quick")  # the further analyses would be repeated for every group
    for_nuts = given.keys() & {"chains", "warmup", "draws", "adapt_delta", "max_treedepth"}
    given.setdefault("sampler", "nuts" if for_nuts else "auto")
    settings = Settings(**{name: given[name] for name in Settings.model_fields if name in given})
    check_scheme(settings)
    if settings.per and not settings.sequential and "sequential" in takes:
        raise InputError("--per says in what groups the rows accumulate. Give --sequential with it.")
    return Request(named, cast(Options, given), settings)


def _within_limits(name: str, value: Any) -> Any:
    option = OPTIONS[name]
    if not option.limits and name not in Settings.model_fields:
        return value
    limited: Any = Annotated[option.type, pydantic.Field(**option.limits)]
    try:
        return pydantic.TypeAdapter(limited).validate_python(value)
    except pydantic.ValidationError as error:
        raise InputError(f"{option.flag} is {value}. {error.errors()[0]['msg'].replace('Input', 'It')}.") from None


def read_sizes(given: Any) -> list[int]:
    """List the distinct sizes in `"20,40"`, `[20, 40]` or `20`, from the smallest."""
    texts = [str(size).strip() for size in (given.split(",") if isinstance(given, str) else np.ravel(given))]
    if not texts or not all(re.fullmatch(r"0*[1-9][0-9]{0,17}", text) for text in texts):
        raise InputError(f"--sizes takes positive whole numbers, such as 20,40,80, not `{given}`.")
    return sorted(set(map(int, texts)))


def parse_varied(text: str) -> tuple[str, list[float]]:
    name, _, values = text.partition("=")
    try:
        return name.strip(), [float(value) for value in values.split(",")]
    except ValueError:
        raise InputError(f"--vary takes NAME=V1,V2,..., such as prior_sd=1,10,100, not `{text}`.") from None


def parse_transform(text: str) -> tuple[str, str]:
    name, _, formula = text.partition("=")
    if not formula:
        raise InputError(f"--transform takes MODEL=FORMULA, such as 'b=logit(y)', not `{text}`.")
    return name.strip(), formula


def parse_fit(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    if not path:
        raise InputError(f"--fit takes NAME=PATH, such as a=fits/a, not `{text}`.")
    return name.strip(), Path(path)


def _with_fit(model: Model, given: Any) -> Model:
    program = model.program()
    if program is None:
        raise InputError(f"The parameters of `{model.name}` could not be read, so no existing fit can be used for it.")
    names = [node.name for node in program.declared("parameters")]
    return replace(model, existing=read_fit(given, names)) if names else model


def _check_varied(name: str, values: Sequence[float], models: list[Model]) -> None:
    constants = [model.constants for model in models]
    current = [np.asarray(data[name]) for data in constants if name in data]
    priors = (prior for model in models if model.design for prior in model.design.own_priors)
    if not current and (prior := next((prior for prior in priors if prior.name == name), None)):
        raise InputError(f"--vary changes a prior's scale or rate, and `{prior.text}` has neither.")
    if not current or any(value.ndim for value in current):
        single = [key for data in constants for key, value in data.items() if not np.ndim(value)]
        there = f" There are {listed(single)}." if single else ""
        raise InputError(f"--vary names `{name}`, but no program of yours has that scalar in its data.{there}")
    if any(name in model.varied_as for model in models) and any(value <= 0 for value in values):
        raise InputError(f"--vary changes the width of a prior with `{name}`, so its values must be positive.")
    if len({value.item() for value in current}) > 1:
        raise InputError(
            f"The models have different values of `{name}`, and --vary would give them all the same. "
            "To vary it in one model, give it another name in that program."
        )
    if not 0 < len(values) <= MOST_VARIED or not all(map(math.isfinite, values)):
        raise InputError(f"--vary takes from 1 to {MOST_VARIED} finite values of `{name}`.")
    if any(value.dtype.kind == "i" for value in current) and any(value % 1 for value in values):
        raise InputError(f"`{name}` is an integer, so --vary takes whole numbers for it.")


def _check_averaged(name: str, models: list[Model]) -> None:
    for model in models:
        if program := model.program():
            blocks = "parameters", "transformed parameters", "generated quantities"
            single = [node.name for block in blocks for node in program.declared(block) if node.sized.type.rank == 0]
            if name not in single:
                there = f" It has {listed(single)}." if single else ""
                raise InputError(f"--average names `{name}`, but `{model.name}` has no scalar of that name.{there}")
