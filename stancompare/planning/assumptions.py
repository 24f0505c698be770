"""Read the statements of --assume, and find the quantities of a model that each of them names."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Analysis
from stancompare.errors import InputError
from stancompare.formulas import Settable, cut_to_range, read_statement, settable, spelling
from stancompare.records import OwnPrior
from stancompare.request import Model
from stancompare.symbolic.distributions import RULES
from stancompare.symbolic.graph import varies
from stancompare.symbolic.random_points import bounds

_VALUE = re.compile(r"(.*[^\s=<>!])\s*=\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\s*", re.DOTALL)


@dataclass(frozen=True)
class Assumption:
    name: str
    truth: float | OwnPrior
    """The quantity's value in every study, or the distribution from which each study draws it."""

    @property
    def text(self) -> str:
        return self.truth.text if isinstance(self.truth, OwnPrior) else f"{self.name} = {self.truth:.12g}"

    def within(self, quantity: Settable) -> "Assumption":
        """Cut a distribution to the quantity's range, and refuse a value outside it."""
        low, high = quantity.lower, quantity.upper
        if isinstance(self.truth, OwnPrior):
            return replace(self, truth=cut_to_range(self.truth, low, high))
        if not low <= self.truth <= high or (quantity.power < 0 and not self.truth):
            ends = f"above {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
            raise InputError(f"--assume cannot use `{self.text}`: `{quantity.names[0]}` must be {ends}.")
        return self

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        if not isinstance(truth := self.truth, OwnPrior):
            return np.full(count, truth)
        family = RULES[truth.distribution].law
        assert family is not None
        law = family(*truth.arguments)
        low, high = (
            0 if truth.lower is None else law.cdf(truth.lower),
            1 if truth.upper is None else law.cdf(truth.upper),
        )
        return np.asarray(law.ppf(rng.uniform(low, high, count)))


def read_assumptions(given: str | Sequence[str]) -> list[Assumption]:
    """Parse the statements. No part of them is run as code."""
    assumptions: dict[tuple[str, ...], Assumption] = {}
    for text in [given] if isinstance(given, str) else given:
        if isinstance(text, str) and (parts := _VALUE.fullmatch(text)) and math.isfinite(float(parts[2])):
            assumption = Assumption(parts[1].strip().replace("`", ""), float(parts[2]))
        elif isinstance(text, str) and "~" in text:
            assumption = Assumption((law := read_statement(text, flag="--assume")).name, law)
        else:
            raise InputError(f"--assume cannot read `{text}`. Write it as 'b = 0.5' or 'b ~ normal(0.5, 0.1)'.")
        if assumptions.setdefault(spelling(assumption.name), assumption) != assumption:
            raise InputError(f"--assume names `{assumption.name}` twice. To compare two values, make two plans.")
    return list(assumptions.values())


def quantities_of(model: Model, analysis: Analysis) -> list[Settable]:
    """List what can be assumed: a formula's named quantities, or each element of a program's parameters."""
    if model.design:
        return settable(model.design)
    quantities = []
    for variable in analysis.traced.parameters:
        shown, low, high = model.shown_as(variable.name), *np.full((2, analysis.env.size(variable), 1), np.inf)
        is_fixed = not any(map(varies, filter(None, (variable.declared.lower, variable.declared.upper))))
        low, high = bounds(analysis.env, variable) if is_fixed else (-low, high)
        for at, index in enumerate(np.ndindex(analysis.env.shapes[variable])):
            suffix = f"[{','.join(str(1 + each) for each in index)}]" if index else ""
            names, weights = (shown.name + suffix, shown.name), {variable.name + suffix: shown.scale}
            quantities.append(
                Settable(names, weights, shown.centre, 1, shown.value(low[at, 0]), shown.value(high[at, 0]))
            )
    return quantities


def assumed_of(quantities: Sequence[Settable], assumptions: Sequence[Assumption]) -> list[tuple[Settable, Assumption]]:
    """Pair each quantity that is assumed with the most particular statement that names it."""
    by_name, pairs = {spelling(each.name): each for each in assumptions}, []
    for quantity in quantities if assumptions else ():
        if assumption := next(filter(None, map(by_name.get, map(spelling, quantity.names))), None):
            pairs.append((quantity, assumption.within(quantity)))
    return pairs
