"""Values for a program's `data` block that are in no table, such as a prior's scale."""

import json
import re
from typing import Any

import numpy as np

from stancompare.errors import InputError


def parse_constant(text: str) -> tuple[str, Any]:
    """`NAME=VALUE`, where the value is a number or a JSON array."""
    name, equals, written = (part.strip() for part in text.partition("="))
    if not equals or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise InputError(f"--set takes NAME=VALUE, such as prior_scale=2.5 or alpha=[1,1,1], not `{text}`.")
    for parse in (int, float, json.loads):  # JSON alone has no `.5` or `+1`
        try:
            value = parse(written)
        except (ValueError, RecursionError):
            continue
        check_constant(name, value)
        return name, value
    raise _refusal(name, written)


def check_constant(name: str, value: Any) -> None:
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
