"""Write the command that repeats a run."""

import json
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from stancompare.options import OF_PLAN
from stancompare.records import ModelResult, Run
from stancompare.wording import CONTINUED, quoted

WIDTH = 88


def command(run: Run, models: Mapping[str, ModelResult], verb: str = "run") -> str:
    """Write the command, with DATA for the data file and FIT for existing draws, whose paths are not recorded."""
    words = [quoted(_argument(name, model)) for name, model in models.items() if not model.is_formula]
    words = [*map(quoted, run.formulas), *(word for word in words if " ~ " not in word)]
    if "example" not in run.options:
        words.append("--data DATA")
    overrides = {name: names for name in ("outcome", "shared_improper", "trust") if (names := getattr(run, name))}
    options = dict(run.options)
    per_model = options.pop("per_model", {})
    settings = run.settings.model_dump(exclude_none=True, include=set(OF_PLAN) if verb == "plan" else None)
    for name, value in (options | overrides | settings).items():
        if value is False:
            continue
        flag = {"constants": "--set", "fits": "--fit"}.get(name, f"--{name.replace('_', '-')}")
        words += [flag] if value is True else [f"{flag} {quoted(text)}" for text in _values(name, value)]
    lines = [f"stancompare {verb}"]
    for word in words:
        lines[-1:] = [f"{lines[-1]} {word}"] if len(lines[-1]) + len(word) < WIDTH else [lines[-1], f"    {word}"]
    # A model's own options have no flag.
    remark = "\n# {!r} also had, from a comparison file or Python: {}"
    text = f" {CONTINUED}\n".join(lines)
    return text + "".join(remark.format(name, json.dumps(given)) for name, given in per_model.items())


def _argument(name: str, model: ModelResult) -> str:
    # Older results do not record the file. In those, a model has its prior in words exactly if it had no file.
    file = model.file or (name if model.prior else f"{name}.stan")
    return file if PurePath(file).stem == name else f"{name}={file}"


def _values(name: str, value: Any) -> list[str]:
    if name == "constants":
        return [f"{key}={_array(entry)}" for key, entry in value.items()]
    if name == "vary":
        return [f"{key}={','.join(map(_number, entry))}" for key, entry in value.items()]
    if name == "fill":
        return [f"{key}={','.join(entry)}" for key, entry in value.items()]
    if name == "transform":
        return [f"{key}={entry}" for key, entry in value.items()]
    if name in ("assume", "hypothesis", "keep", "prior") and not isinstance(value, str):
        return list(value)
    if name == "fits":
        return [f"{key}=FIT" for key in value]
    if isinstance(value, Mapping):
        return [",".join(f"{key}={entry}" for key, entry in value.items())]
    return [",".join(value) if isinstance(value, list) else str(value)]


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")


def _array(value: Any) -> str:
    return f"[{','.join(map(_array, value))}]" if isinstance(value, list) else str(value)
