"""Check nested values from JSON, TOML or Python, before NumPy or a message has to handle them."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stancompare.errors import InputError

MOST_LEVELS = 30


def parse_nested(parse: Callable[[str], Any], text: str, origin: str) -> Any:
    """Parse JSON or TOML. Errors of syntax are left to the caller."""
    try:
        return plain_values(parse(text), origin)
    except RecursionError:
        raise _too_deep(origin) from None
    except ValueError as error:
        # Errors of syntax have subclasses. The plain one is Python's refusal of thousands of digits.
        raise too_large(origin) if type(error) is ValueError else error from None


def plain_values(value: Any, origin: str, level: int = 0) -> Any:
    """Return the value with None for whatever is masked, and with floats for integers of over 64 bits."""
    if level > MOST_LEVELS:
        raise _too_deep(origin)
    if isinstance(value, int) and value.bit_length() > 63:
        if abs(value) > sys.float_info.max:
            raise too_large(origin)
        return float(value)
    if isinstance(value, np.ma.MaskedArray):
        return value.tolist() if np.ma.is_masked(value) else value.data
    if isinstance(value, list | tuple):
        items = [item if type(item) is float else plain_values(item, origin, level + 1) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    if isinstance(value, Mapping):
        return {name: plain_values(item, origin, level + 1) for name, item in value.items()}
    return value


def _too_deep(origin: str) -> InputError:
    return InputError(f"The values in {origin} are nested over {MOST_LEVELS} levels deep. Check their brackets.")


def too_large(origin: str) -> InputError:
    return InputError(f"An integer in {origin} is beyond 1e308, the largest number that Stan can hold. Correct it.")
