"""Read values for a program's `data` block that are in no table, such as a prior's scale."""

import json
import re
from typing import Any

import numpy as np

from stancompare.errors import InputError
from stancompare.inputs.nested import parse_nested, plain_values


def parse_constant(text: str) -> tuple[str, Any]:
    """Parse `NAME=VALUE`, where the value is a number or a JSON array."""
    name, equals, written = (part.strip() for part in text.partition("="))
    if not equals or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise InputError(f"--set takes NAME=VALUE, such as prior_scale=2.5 or alpha=[1,1,1], not `{text}`.")
    try:
        value = parse_nested(_number_or_array, written, f"the constant `{name}`")
    except json.JSONDecodeError:
        raise _refusal(name, written) from None
    check_constant(name, value)
    return name, value


def _number_or_array(text: str) -> Any:
    if re.fullmatch(r"[+-]?\d+", text):
        return int(text)
    try:
        return float(text)  # JSON has no `.5` or `+1.5`
    except ValueError:
        return json.loads(text)


def check_constant(name: str, value: Any) -> None:
    value = plain_values(value, f"the constant `{name}`")
    try:
        array = np.asarray(value)
    except ValueError:
        raise _refusal(name, value) from None
    if array.dtype.kind not in "biuf" or np.isnan(array).any():
        raise _refusal(name, value)


def _refusal(name: str, value: Any) -> InputError:
    return InputError(
        f"The constant `{name}` is `{value}`. It must be a number with a decimal point, such as 2.5, "
        "or an array with rows of equal length, such as [1, 2.5]."
    )
