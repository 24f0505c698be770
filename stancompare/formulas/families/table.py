"""The families, with the checks of their outcomes and their simulators."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.formulas.families.centring import ties
from stancompare.formulas.families.record import (
    IDENTITY,
    LOG,
    LOGIT,
    Family,
    Given,
    Intercept,
    Parameter,
    Simulated,
    Unit,
)
from stancompare.inputs.data import Sample

LARGEST_COUNT = 2**31 - 1
"""Stan's integers have 32 bits."""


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
        data=("array[N] int<lower=0> trials;",),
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
