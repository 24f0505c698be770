"""The families."""

import math
from dataclasses import replace

import numpy as np
import scipy

from stancompare.formulas.families import checks, simulators
from stancompare.formulas.families.centring import ties
from stancompare.formulas.families.record import IDENTITY, LOG, LOGIT, Family, Intercept, Parameter, Unit

_OF_ERRORS = Unit("sigma", "sigma_std", lambda draws: draws["sigma_std"])
_OF_LOGISTIC = Unit("pi / sqrt(3)", "pi() / sqrt(3)", lambda _: math.pi / math.sqrt(3))
_ONE = Unit("1", "1", lambda _: 1.0)

_STUDENT = "student_t(3, 0, 2.5)", "student_t(3, {centre}, {width})"
_AT_MEDIAN = Intercept(*_STUDENT, lambda y, offsets: np.median(y - offsets), "median")
_AT_RATE = Intercept(
    *_STUDENT, lambda y, offsets: np.log(y.sum() + 0.5) - scipy.special.logsumexp(offsets), "overall rate"
)
_AT_MEAN = Intercept(*_STUDENT, lambda y, offsets: np.log(y.sum()) - scipy.special.logsumexp(offsets), "overall mean")
_LOGISTIC = Intercept("logistic(0, 1)", "logistic(0, 1)")

_SIGMA = Parameter(
    "sigma", "sigma_std", 0, "lognormal(0, 2)", "sigma ~ lognormal(log({scale}), 2)", "scale * sigma_std", True
)
_NU = Parameter("nu", "nu", 1, "gamma(2, 0.1) T[1, ]", "nu ~ gamma(2, 0.1) T[1, ]")
_SHAPE = Parameter(
    "shape", "dispersion", 0, "normal(0, 1) T[0, ]", "1 / sqrt(shape) ~ half-normal(0, 1)", "inv_square(dispersion)",
    power=-0.5,
)  # fmt: skip
_ZI = Parameter("zi", "zi", 0, "beta(1, 1)", "zi ~ uniform(0, 1)", upper=1)
# Sorted uniform numbers cut (0, 1) into Dirichlet(1, ..., 1) parts, and their logits are logistic.
_CUTPOINTS = Parameter(
    "cutpoints",
    "cutpoints",
    None,
    "logistic(0, 1);\n  target += lgamma(N_categories)",  # for the orders that they cannot have
    "the categories' probabilities at the predictors' means ~ Dirichlet(1, ..., 1)",
    container="ordered[N_categories - 1]",
)
_CAPPED = "inv(inv(shape) + 1e-10)"
"""Past this shape a beta-binomial is the binomial, and past 1e15 Stan's is only rounding, which makes a false peak."""
_TRIALS = ("array[N] int<lower=0> trials;",)

_WITH_ZEROS = """for (n in 1:N) {{
  if (y[n] == 0) {{
    target += log_sum_exp(log(zi[n]), log1m(zi[n]) + {0});
  }} else {{
    target += log1m(zi[n]) + {0};
  }}
}}"""


def _zero_inflated(counts: Family, log_mass: str) -> Family:
    return replace(
        counts,
        name=counts.with_more_zeros,
        title=f"{counts.title} With probability zi, the count is replaced by 0.",
        adds_up_to="log(mean {} apart from the extra zeros)",
        parameters=(*counts.parameters, _ZI),
        likelihood=_WITH_ZEROS.format(log_mass),
        simulate=simulators.with_zeros(counts.simulate),
        also_called=tuple(f"zero_inflated_{name}" for name in counts.also_called),
        has_curve=False,
        with_more_zeros="",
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
        check=checks.check_real,
        simulate=simulators.normal,
        also_called=("gaussian",),
        takes_jzs=True,
        upper_tail="normal_lcdf(-y | -eta, sigma)",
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
        check=checks.check_real,
        simulate=simulators.student_t,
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
        check=checks.check_positive,
        simulate=simulators.lognormal,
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
        check=checks.check_binary,
        simulate=simulators.binomial,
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
        check=checks.check_successes,
        simulate=simulators.binomial,
        largest=1,
        data=_TRIALS,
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
        check=checks.check_counts,
        simulate=simulators.poisson,
        with_more_zeros="zero_inflated_poisson",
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
        check=checks.check_counts,
        simulate=simulators.negative_binomial,
        also_called=("negbinomial",),
        with_more_zeros="zero_inflated_negative_binomial",
    ),
    Family(
        name="ordinal",
        title="Cumulative logistic regression of ordered categories.",
        link=LOGIT,
        adds_up_to="log odds of a higher {}",
        unit=_OF_LOGISTIC,
        intercept=_LOGISTIC,
        parameters=(_CUTPOINTS,),
        outcome="array[N] int<lower=1> y;",
        likelihood="y ~ ordered_logistic(eta, cutpoints);",
        check=checks.check_categories,
        simulate=simulators.ordinal,
        also_called=("cumulative",),
        data=("int<lower=2> N_categories;",),
        has_intercept=False,
        takes_categories=True,
        has_curve=False,
    ),
    Family(
        name="gamma",
        title="Gamma regression with a log link. The variance is mean^2 / shape.",
        link=LOG,
        adds_up_to="log(mean {})",
        unit=_ONE,
        intercept=_AT_MEAN,
        parameters=(_SHAPE,),
        outcome="vector<lower=0>[N] y;",
        likelihood="y ~ gamma(shape, shape * exp(-eta));",
        check=checks.check_positive,
        simulate=simulators.gamma,
        also_called=("Gamma",),
    ),
    Family(
        name="weibull",
        title="Weibull regression with scale exp(eta) and shape 1 / sigma, as in R's survreg.",
        link=LOG,
        adds_up_to="log(Weibull scale of {})",
        unit=_OF_ERRORS,
        intercept=_AT_MEDIAN,
        parameters=(_SIGMA,),
        outcome="vector<lower=0>[N] y;",
        likelihood="y ~ weibull(inv(sigma), exp(eta));",
        check=checks.check_positive,
        simulate=simulators.weibull,
        has_curve=False,
        infinite_variance="the scale of the logarithm is unbounded",
    ),
    Family(
        name="beta",
        title="Beta regression of proportions, with a logit link. The variance is mean (1 - mean) / (1 + shape).",
        link=LOGIT,
        adds_up_to="logit(mean {})",
        unit=_OF_LOGISTIC,
        intercept=_LOGISTIC,
        parameters=(_SHAPE,),
        outcome="vector<lower=0, upper=1>[N] y;",
        likelihood="y ~ beta(shape * inv_logit(eta), shape * inv_logit(-eta));",
        check=checks.check_shares,
        simulate=simulators.beta,
        also_called=("Beta",),
    ),
    Family(
        name="beta_binomial",
        title="Logistic regression of successes in trials, where each row's probability has a beta distribution.",
        link=LOGIT,
        adds_up_to="log odds of {}",
        unit=_OF_LOGISTIC,
        intercept=_LOGISTIC,
        parameters=(_SHAPE,),
        outcome="array[N] int<lower=0> y;",
        likelihood=f"y ~ beta_binomial(trials, {_CAPPED} * inv_logit(eta), {_CAPPED} * inv_logit(-eta));",
        check=checks.check_successes,
        simulate=simulators.beta_binomial,
        largest=1,
        data=_TRIALS,
        takes_trials=True,
    ),
)
FAMILIES = {family.name: family for family in _TABLE}
FAMILIES |= {
    family.name: family
    for family in (
        _zero_inflated(FAMILIES["poisson"], "poisson_log_lpmf(y[n] | eta[n])"),
        _zero_inflated(FAMILIES["negative_binomial"], "neg_binomial_2_log_lpmf(y[n] | eta[n], shape[n])"),
    )
}
DEFAULT_FAMILY = "normal"

WITH_KNOWN_ERRORS = replace(
    FAMILIES["normal"],
    title="Linear regression with normal errors of known size, as in a meta-analysis.",
    unit=_ONE,
    parameters=(),
    likelihood="y ~ normal(eta, standard_errors);",
    simulate=simulators.known_errors,
    data=("vector<lower=0>[N] standard_errors;",),
    takes_jzs=False,
    has_normal_errors=False,
    lacks_unit=True,
)
