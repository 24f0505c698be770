"""What a family of formulas is: one record, from which its program, priors, checks and predictions all follow."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.findings import Finding
from stancompare.inputs.data import Sample

Simulated = tuple[Array, Array, Array]
"""An observation, its mean and its variance, each (draw, row)."""
Given = Mapping[str, Array]
"""The family's parameters by name, each (draw, 1) or (draw, element), and its data, such as `trials`, (row,)."""


@dataclass(frozen=True)
class Link:
    name: str
    apply: Callable[[Array], Array]
    inverse: Callable[[Array], Array]


IDENTITY = Link("identity", np.asarray, np.asarray)
LOG = Link("log", np.log, np.exp)
LOGIT = Link("logit", lambda share: scipy.special.logit(share), lambda eta: scipy.special.expit(eta))


@dataclass(frozen=True)
class Unit:
    """The unit u of the priors of the effects and of tau."""

    words: str
    stan: str
    """An expression in the program, in units of `scale`."""
    value: Callable[[Mapping[str, Array]], Array | float]
    """The same, from draws of the program's parameters."""


@dataclass(frozen=True)
class Parameter:
    """A parameter of a family, which the output calls `name` and the program declares as `declared`."""

    name: str
    declared: str
    lower: int | None
    distribution: str
    """The prior of `declared`, in Stan."""
    words: str
    """The prior of `name` for the reader, in which `{scale}` stands for the outcome's scale."""
    expression: str = ""
    """`name` from `declared`, in Stan, unless they are the same."""
    has_units: bool = False
    """Whether `name` is `scale` times `declared`, which centres its prior on the data's spread."""
    upper: int | None = None
    container: str = ""
    """Its type in Stan, if it has several elements."""
    power: float = 1.0
    """`declared` is `name` to this power, apart from any units."""

    @property
    def declaration(self) -> str:
        bounds = f"lower={self.lower}" + ("" if self.upper is None else f", upper={self.upper}")
        return f"{self.container or f'real<{bounds}>'} {self.declared};"

    @property
    def definition(self) -> str:
        return self.expression and f"real {self.name} = {self.expression};"

    @property
    def prior(self) -> str:
        return f"{self.declared} ~ {self.distribution};"


@dataclass(frozen=True)
class Intercept:
    """The prior of a, the linear predictor at the predictors' means, unless that is tested."""

    distribution: str
    """The prior of (a - centre) / scale, in Stan."""
    words: str
    """The prior of a for the reader, in which `{centre}` and `{width}` stand for the centre and 2.5 scales."""
    centre: Callable[[Array, Array], float] | None = None
    """The centre, from the outcome and the offsets. Without it the centre is 0. An outcome with errors comes linked."""
    centred_on: str = ""

    @property
    def prior(self) -> str:
        return f"a_std ~ {self.distribution};"


@dataclass(frozen=True)
class Family:
    name: str
    title: str
    link: Link
    adds_up_to: str
    """What the coefficients add up to, in which `{}` stands for the outcome."""
    unit: Unit
    intercept: Intercept
    parameters: tuple[Parameter, ...]
    outcome: str
    likelihood: str
    """The outcome's declaration, and its distribution given `eta`, in Stan.

    The likelihood is written as if each parameter had a value in every row: `sigma`, or `sigma[n]` in some rows.
    """
    check: Callable[[Sample, Array], None]
    """Refuses an outcome that the family cannot have, given each row's trials."""
    simulate: Callable[[Array, Given, Any], Simulated]
    """Simulates at each value of the linear predictor (draw, row), with a random generator."""
    also_called: tuple[str, ...] = ()
    largest: float = math.inf
    """The largest outcome of one trial."""
    data: tuple[str, ...] = ()
    """The declarations of any further data that the likelihood reads."""
    has_intercept: bool = True
    """False where the family's own parameters take the intercept's place, so that a is 0."""
    takes_trials: bool = False
    takes_jzs: bool = False
    takes_categories: bool = False
    """Whether the outcome is ordered categories, which the program numbers from 1."""
    upper_tail: str = ""
    """The log probability above `y`, in Stan, where the distribution's own `lccdf` would lose its digits."""
    lacks_unit: bool = False
    """Whether nothing sets the unit of the default priors, as where the errors are known, so that there are none."""
    has_curve: bool = True
    """Whether the inverse link of the linear predictor is the mean or the median of the outcome as it is recorded."""
    with_more_zeros: str = ""
    """The family that has the same counts, and further zeros."""
    has_normal_errors: bool = False
    """Whether the linked outcome is normal, so that least squares gives sufficient statistics."""
    infinite_variance: str | None = None
    """Why a new observation's variance is infinite, if it is."""
    is_symmetric: bool = False
    """Whether the linear predictor stands for a new observation's mean, even where that has none."""
    withholds: Callable[[Sample], Finding | None] = lambda _: None
    """Finds values of the outcome less its offsets for which the marginal likelihood would mean nothing."""

    def likelihood_with(self, vectors: Mapping[str, str]) -> str:
        """Return the likelihood, in which `vectors` names the vector that stands for a parameter that varies by row."""
        text = self.likelihood
        for name in (parameter.name for parameter in self.parameters):
            text = re.sub(rf"\b{name}\b" + ("" if name in vectors else r"\[\w+\]"), vectors.get(name, name), text)
        return text

    @property
    def is_discrete(self) -> bool:
        return " int" in self.outcome

    @property
    def has_errors(self) -> bool:
        """Whether the linked outcome is the linear predictor plus an error, so that its own spread sets the priors."""
        return any(parameter.has_units for parameter in self.parameters)

    @property
    def has_noise(self) -> bool:
        """Whether the outcome is continuous and its spread is unknown, so that an exact fit has infinite likelihood."""
        return not self.is_discrete and bool(self.parameters)

    @property
    def has_normal_outcome(self) -> bool:
        return self.has_normal_errors and self.link is IDENTITY
