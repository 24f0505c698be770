"""Bayes factors for Stan programs, right to within their stated error or withheld."""

import importlib
from typing import TYPE_CHECKING, Any

from stancompare.errors import InputError, NotSaved, StancompareError, Withheld

if TYPE_CHECKING:
    from stancompare.api import check, compare, load
    from stancompare.diagnosis import doctor
    from stancompare.evidence.bridge import bridge
    from stancompare.examples import write_example
    from stancompare.grouped import Grouped
    from stancompare.output.quarto import render
    from stancompare.result import Result

__all__ = [
    "Grouped",
    "InputError",
    "NotSaved",
    "Result",
    "StancompareError",
    "Withheld",
    "bridge",
    "check",
    "compare",
    "doctor",
    "load",
    "render",
    "write_example",
]

# The scientific libraries take seconds to import, which `stancompare --help` must not wait for.
_HOMES = {
    "Result": "result", "bridge": "evidence.bridge", "check": "api", "compare": "api", "doctor": "diagnosis",
    "load": "api", "Grouped": "grouped", "write_example": "examples", "render": "output.quarto",
}  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stancompare' has no attribute '{name}'")
    return getattr(importlib.import_module(f"stancompare.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
