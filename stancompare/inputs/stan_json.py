"""Read Stan's JSON data format."""

import json
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from stancompare.errors import InputError
from stancompare.inputs.nested import parse_nested
from stancompare.inputs.text import read_text
from stancompare.wording import listed


def read_json(path: Path) -> dict[str, Any]:
    """Return the file's variables. A bare array is the variable `y`, as a bare list of numbers is."""

    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if twice := [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]:
            raise InputError(f"{path.name} gives {listed(twice)} more than once. Keep one.")
        return dict(pairs)

    try:
        variables = parse_nested(partial(json.loads, object_pairs_hook=once_each), read_text(path)[0], path.name)
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    if isinstance(variables, list) and not any(isinstance(item, dict | list) for item in variables):
        return {"N": len(variables), "y": variables}
    if not isinstance(variables, dict):
        raise InputError(f'{path} must hold one JSON object, such as {{"N": 3, "y": [1.2, 0.7, 3.1]}}.')
    return variables
