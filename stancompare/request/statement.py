"""Hold a hypothesis as plain values: the names that it reads, and a range or a point for each of its quantities."""

import re
from dataclasses import dataclass
from typing import Any

from stancompare.language.arithmetic import read_formula
from stancompare.records import HypothesisTest, Linear


@dataclass(frozen=True)
class Condition:
    """A condition says that a quantity lies between `low` and `high`, or equals them if they are the same."""

    expression: str
    """This is arithmetic in which `symbol(i)` stands for the hypothesis's name number i."""
    low: float
    high: float

    @property
    def is_point(self) -> bool:
        return self.low == self.high


@dataclass(frozen=True)
class Hypothesis:
    """A hypothesis holds where all its conditions do. The points come first among them."""

    text: str
    names: tuple[str, ...]
    conditions: tuple[Condition, ...]
    refusal: str | None = None
    """Why the model that was given this hypothesis can have no Bayes factor for it."""
    sums: tuple[tuple[str, Linear], ...] = ()
    """The marginal means that it names, in that model."""

    def names_in(self, condition: Condition) -> set[str]:
        symbols = read_formula(condition.expression).variables
        return {name for position, name in enumerate(self.names) if symbol(position) in symbols}

    def record(self, model: str, **numbers: Any) -> HypothesisTest:
        return HypothesisTest(model=model, hypothesis=self.text, is_point=self.conditions[0].is_point, **numbers)


def symbol(position: int) -> str:
    """Return the stand-in for a name, since `lambda` or `x:z` could not be parsed as arithmetic."""
    return f"_{position}"


def element_of(name: str) -> tuple[str, tuple[int, ...]]:
    """Split a name such as `m[2,1]` into its variable and its indices, counted from 0."""
    parts = re.fullmatch(r"(\w+)\[(\d{1,9}(?:,\d{1,9})*)\]", name)
    return (parts[1], tuple(int(index) - 1 for index in parts[2].split(","))) if parts else (name, ())
