"""The families of a formula. Each is one record, from which its program, priors, checks and predictions all follow."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.findings import Finding
from stancompare.formulas.centring import ties
from stancompare.inputs.data import Sample

Simulated = tuple[Array, Array, Array]
"""An observation, its mean and its variance, each (draw, row)."""
Given = Mapping[str, Array]
"""The family's parameters by name, each (draw, 1), and `trials`, (row,)."""
LARGEST_COUNT = 2**31 - 1
"""Stan's integers have 32 bits."""


@dataclass(frozen=True)
class Link:
    name: str
    apply: Callable[[Array], Array]
    inverse: Callable[[Array], Array]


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
    lower: int
    distribution: str
    """The prior of `declared`, in Stan."""
    words: str
    """The prior of `name` for the reader, in which `{scale}` stands for the outcome's scale."""
    expression: str = ""
    """`name` from `declared`, in Stan, unless they are the same."""
    has_units: bool = False
    """Whether `name` is `scale` times `declared`, which centres its prior on the data's spread."""

    @property
    def declaration(self) -> str:
        return f"real<lower={self.lower}> {self.declared};"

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
    """The centre, from the outcome and the offsets. Without it the centre is 0. A continuous outcome comes linked."""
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
    """The outcome's declaration, and its distribution given `eta`, in Stan."""
    check: Callable[[Sample, Array], None]
    """Refuses an outcome that the family cannot have, given each row's trials."""
    simulate: Callable[[Array, Given, Any], Simulated]
    """Simulates at each value of the linear predictor (draw, row), with a random generator."""
    also_called: tuple[str, ...] = ()
    largest: float = math.inf
    """The largest outcome of one trial."""
    takes_trials: bool = False
    takes_jzs: bool = False
    has_normal_errors: bool = False
    """Whether the linked outcome is normal, so that least squares gives sufficient statistics."""
    infinite_variance: str | None = None
    """Why a new observation's variance is infinite, if it is."""
    is_symmetric: bool = False
    """Whether the linear predictor stands for a new observation's mean, even where that has none."""
    withholds: Callable[[Sample], Finding | None] = lambda _: None
    """Finds values of the outcome less its offsets for which the marginal likelihood would mean nothing."""

    @property
    def is_continuous(self) -> bool:
        """Whether the linked outcome is the linear predictor plus an error, so that its own spread sets the priors."""
        return any(parameter.has_units for parameter in self.parameters)

    @property
    def has_normal_outcome(self) -> bool:
        return self.has_normal_errors and self.link is IDENTITY


def check_counts(sample: Sample) -> None:
    values = sample.values
    is_bad = (values < 0) | (values % 1 != 0) | (values > LARGEST_COUNT)
    _refuse(sample, is_bad, lambda _: "hold counts, which are whole numbers from 0 to two billion")


def _refuse(sample: Sample, is_bad: Array, rule: Callable[[int], str]) -> None:
    for row in np.flatnonzero(is_bad).tolist():
        raise InputError(
            f"`{sample.name}` must {rule(row)}, but is {sample.values[row]:.12g} in {sample.rows[row]}. Correct it, "
            "or choose another --family."
        )


def _check_real(sample: Sample, _: Array) -> None:
    if set(sample.values) == {0, 1}:
        raise InputError(f"`{sample.name}` is always 0 or 1, which suits no continuous model. Give --family bernoulli.")


def _check_positive(sample: Sample, trials: Array) -> None:
    _check_real(sample, trials)
    _refuse(sample, sample.values <= 0, lambda _: "be positive in this family")


def _check_binary(sample: Sample, _: Array) -> None:
    _refuse(sample, ~np.isin(sample.values, (0, 1)), lambda _: "be 0 or 1 in the bernoulli family")


def _check_successes(sample: Sample, trials: Array) -> None:
    check_counts(sample)
    _refuse(sample, sample.values > trials, lambda row: f"be at most its {trials[row]} trials")


def _normal(eta: Array, given: Given, rng: Any) -> Simulated:
    return eta + given["sigma"] * rng.normal(size=eta.shape), eta, np.broadcast_to(given["sigma"] ** 2, eta.shape)


def _student_t(eta: Array, given: Given, rng: Any) -> Simulated:
    # The variance is not used, since its posterior mean is infinite.
    errors = rng.standard_t(given["nu"], eta.shape)
    return eta + given["sigma"] * errors, eta, np.broadcast_to(given["sigma"] ** 2, eta.shape)


def _lognormal(eta: Array, given: Given, rng: Any) -> Simulated:
    logs, _, variance = _normal(eta, given, rng)
    mean = np.exp(eta + variance / 2)
    return np.exp(logs), mean, mean**2 * np.expm1(given["sigma"] ** 2)


def _binomial(eta: Array, given: Given, rng: Any) -> Simulated:
    chance, trials = scipy.special.expit(eta), given["trials"]
    return 1.0 * rng.binomial(trials, chance), trials * chance, trials * chance * (1 - chance)


def _poisson(eta: Array, _: Given, rng: Any) -> Simulated:
    return _count_at(mean := np.exp(eta), rng), mean, mean


def _negative_binomial(eta: Array, given: Given, rng: Any) -> Simulated:
    mean, shape = np.exp(eta), given["shape"]
    return _count_at(mean * rng.gamma(shape, size=eta.shape) / shape, rng), mean, mean + mean**2 / shape


def _count_at(rate: Array, rng: Any) -> Array:
    # NumPy cannot draw a larger count, whose noise would be lost in rounding anyway.
    return np.where(rate < 1e18, rng.poisson(np.fmin(rate, 1e18)), rate)


IDENTITY = Link("identity", np.asarray, np.asarray)
LOG = Link("log", np.log, np.exp)
LOGIT = Link("logit", lambda share: scipy.special.logit(share), lambda eta: scipy.special.expit(eta))

_OF_ERRORS = Unit("sigma", "sigma_std", lambda draws: draws["sigma_std"])
_OF_LOGISTIC = Unit("pi / sqrt(3)", "pi() / sqrt(3)", lambda _: math.pi / math.sqrt(3))
_ONE = Unit("1", "1", lambda _: 1.0)

_STUDENT = "student_t(3, 0, 2.5)", "student_t(3, {centre}, {width})"
_AT_MEDIAN = Intercept(*_STUDENT, lambda y, offsets: np.median(y - offsets), "median")
_AT_RATE = Intercept(
    *_STUDENT, lambda y, offsets: np.log(y.sum() + 0.5) - scipy.special.logsumexp(offsets), "overall rate"
)
_LOGISTIC = Intercept("logistic(0, 1)", "logistic(0, 1)")

_SIGMA = Parameter(
    "sigma", "sigma_std", 0, "lognormal(0, 2)", "sigma ~ lognormal(log({scale}), 2)", "scale * sigma_std", True
)
_NU = Parameter("nu", "nu", 1, "gamma(2, 0.1) T[1, ]", "nu ~ gamma(2, 0.1) T[1, ]")
_SHAPE = Parameter(
    "shape", "dispersion", 0, "normal(0, 1) T[0, ]", "1 / sqrt(shape) ~ half-normal(0, 1)", "inv_square(dispersion)"
)

_TABLE = (
    Family(
        name="normal",
        title="Linear regression with normal errors.",
        link=IDENTITY,
        adds_up_to="{}",
        unit=_OF_ERRORS,
        intercept=_AT_MEDIAN,
        parameters=(_SIGMA,),
        outcome="vector[N] y;",
        likelihood="y ~ normal(eta, sigma);",
        check=_check_real,
        simulate=_normal,
        also_called=("gaussian",),
        takes_jzs=True,
        has_normal_errors=True,
    ),
    Family(
        name="student_t",
        title="Linear regression with Student-t errors.",
        link=IDENTITY,
        adds_up_to="{}",
        unit=_OF_ERRORS,
        intercept=_AT_MEDIAN,
        parameters=(_SIGMA, _NU),
        outcome="vector[N] y;",
        likelihood="y ~ student_t(nu, eta, sigma);",
        check=_check_real,
        simulate=_student_t,
        also_called=("student", "t"),
        infinite_variance="its degrees of freedom can be 2 or less",
        is_symmetric=True,
        withholds=ties,
    ),
    Family(
        name="lognormal",
        title="Linear regression of log y with normal errors, as a density of y.",
        link=LOG,
        adds_up_to="log({})",
        unit=_OF_ERRORS,
        intercept=_AT_MEDIAN,
        parameters=(_SIGMA,),
        outcome="vector<lower=0>[N] y;",
        likelihood="y ~ lognormal(eta, sigma);",
        check=_check_positive,
        simulate=_lognormal,
        has_normal_errors=True,
        infinite_variance="the scale of the logarithm is unbounded",
    ),
    Family(
        name="bernoulli",
        title="Logistic regression of zeros and ones.",
        link=LOGIT,
        adds_up_to="log odds of {}",
        unit=_OF_LOGISTIC,
        intercept=_LOGISTIC,
        parameters=(),
        outcome="array[N] int<lower=0, upper=1> y;",
        likelihood="y ~ bernoulli_logit(eta);",
        check=_check_binary,
        simulate=_binomial,
        also_called=("logistic",),
        largest=1,
    ),
    Family(
        name="binomial",
        title="Logistic regression of successes in trials.",
        link=LOGIT,
        adds_up_to="log odds of {}",
        unit=_OF_LOGISTIC,
        intercept=_LOGISTIC,
        parameters=(),
        outcome="array[N] int<lower=0> y;",
        likelihood="y ~ binomial_logit(trials, eta);",
        check=_check_successes,
        simulate=_binomial,
        largest=1,
        takes_trials=True,
    ),
    Family(
        name="poisson",
        title="Poisson regression with a log link.",
        link=LOG,
        adds_up_to="log(mean {})",
        unit=_ONE,
        intercept=_AT_RATE,
        parameters=(),
        outcome="array[N] int<lower=0> y;",
        likelihood="y ~ poisson_log(eta);",
        check=lambda sample, _: check_counts(sample),
        simulate=_poisson,
    ),
    Family(
        name="negative_binomial",
        title="Negative binomial regression with a log link. The variance is mean + mean^2 / shape.",
        link=LOG,
        adds_up_to="log(mean {})",
        unit=_ONE,
        intercept=_AT_RATE,
        parameters=(_SHAPE,),
        outcome="array[N] int<lower=0> y;",
        likelihood="y ~ neg_binomial_2_log(eta, shape);",
        check=lambda sample, _: check_counts(sample),
        simulate=_negative_binomial,
    ),
)
FAMILIES = {family.name: family for family in _TABLE}
DEFAULT_FAMILY = "normal"
