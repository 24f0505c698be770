"""Bayes factors for Stan programs, right to within their stated error or withheld."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = [
    "Findings", "Grouped", "InputError", "NotSaved", "Plan", "Result", "StancompareError", "Withheld",
    "bridge", "check", "compare", "convert", "doctor", "load", "plan", "render", "write_example", "write_formula",
]  # fmt: skip

if TYPE_CHECKING:
    from stancompare.api import check, compare, load, plan, write_formula
    from stancompare.errors import InputError, NotSaved, StancompareError, Withheld
    from stancompare.evidence.bridge import bridge
    from stancompare.examples import write_example
    from stancompare.result import Findings, Grouped, Plan, Result
    from stancompare.run.doctor import doctor
    from stancompare.stan.convert import convert
    from stancompare.tools.quarto import render
else:
    # The scientific libraries take seconds to import, which `stancompare --help` must not wait for.
    _MODULES = {
        "Result": "result", "bridge": "evidence.bridge", "check": "api", "compare": "api", "doctor": "run.doctor",
        "load": "api", "Grouped": "result", "write_example": "examples", "render": "tools.quarto",
        "convert": "stan.convert", "write_formula": "api", "Findings": "result", "plan": "api", "Plan": "result",
        "InputError": "errors", "NotSaved": "errors", "StancompareError": "errors", "Withheld": "errors",
    }  # fmt: skip

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'stancompare' has no attribute '{name}'")
        return getattr(importlib.import_module(f"stancompare.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
