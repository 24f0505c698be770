"""The command that repeats a run."""

import json
import shlex
from collections.abc import Mapping
from importlib import resources
from typing import Any

from stancompare.records import Run

WIDTH = 88


def command(run: Run, programs: Mapping[str, str]) -> str:
    """With DATA for the data file and FIT for existing draws, whose paths are not recorded."""
    words = ["stancompare run", *(shlex.quote(_argument(name, text)) for name, text in programs.items())]
    words += ["--data DATA"] * ("example" not in run.options)
    word = {name: names for name in ("outcome", "shared_improper", "trust") if (names := getattr(run, name))}
    options = dict(run.options)
    own = options.pop("per_model", {})
    for name, value in (options | word | run.settings.model_dump()).items():
        flag = {"constants": "--set", "fits": "--fit"}.get(name, f"--{name.replace('_', '-')}")
        words += [flag] if value is True else [f"{flag} {shlex.quote(one)}" for one in _values(name, value)]
    lines = [words[0]]
    for one in words[1:]:
        lines[-1:] = [f"{lines[-1]} {one}"] if len(lines[-1]) + len(one) < WIDTH else [lines[-1], f"    {one}"]
    # These have no flag.
    remarks = [
        f"\n# {name!r} also had, from a comparison file or Python: {json.dumps(one)}" for name, one in own.items()
    ]
    return " \\\n".join(lines) + "".join(remarks)


def _argument(name: str, text: str) -> str:
    builtins = {path.name: path for path in resources.files("stancompare.stan_models").iterdir()}
    file = f"{name}.stan"
    return name if file in builtins and builtins[file].read_text("utf-8") == text else file


def _values(name: str, value: Any) -> list[str]:
    if name == "constants":
        return [f"{key}={_array(own)}" for key, own in value.items()]
    if name == "vary":
        return [f"{key}={','.join(map(_number, own))}" for key, own in value.items()]
    if name == "fill":
        return [f"{key}={','.join(own)}" for key, own in value.items()]
    if name == "fits":
        return [f"{key}=FIT" for key in value]
    if isinstance(value, Mapping):
        return [",".join(f"{key}={own}" for key, own in value.items())]
    return [",".join(value) if isinstance(value, list) else str(value)]


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")


def _array(value: Any) -> str:
    return f"[{','.join(map(_array, value))}]" if isinstance(value, list) else str(value)
