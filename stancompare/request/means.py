"""Write the marginal means that a hypothesis names as sums of a formula's parameters, or say why they are none."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from stancompare.arrays import Array
from stancompare.formulas import INTERCEPT, Marginal, NoMeans, cannot_be_asked, coefficient_names, named_in
from stancompare.language.arithmetic import read_formula
from stancompare.records import Design, Linear
from stancompare.request.statement import Condition, Hypothesis, symbol

TRIALS = 200
"""A quantity is tried at so many random coefficients, to learn what it depends on."""
ROUNDING = 1e-9
_BEYOND_LINK = (
    "under a log or logit link, only the order of two cells' means can be weighed. Write `eta(...)` in place of "
    "`mean(...)` for the linear predictor, on which a difference is a log ratio or a log odds ratio"
)


def is_mean(name: str) -> bool:
    return re.fullmatch(Marginal.CALL, name) is not None


def with_means(hypothesis: Hypothesis, design: Design) -> Hypothesis:
    """Define a hypothesis's means in one formula. Raise `NoMeans` if it says nothing about that formula."""
    named, coefficients = named_in(design), coefficient_names(design)
    means = {name: Marginal.named(design, name) for name in hypothesis.names if is_mean(name) and name not in named}
    if not means:
        return hypothesis
    rng = np.random.default_rng(0)
    tried: dict[str, Array] = {name: rng.normal(size=TRIALS) for name in coefficients}
    tried |= {name: rng.uniform(1, 2, TRIALS) for name in hypothesis.names if name not in {*coefficients, *means}}
    weights = {name: dict(zip(coefficients, mean.rows.mean(axis=0), strict=True)) for name, mean in means.items()}

    def quantity(condition: Condition, shift: float) -> Array:
        values = tried | {INTERCEPT: tried.get(INTERCEPT, np.zeros(TRIALS)) + shift}
        values |= {name: np.dot(list(row.values()), [values[key] for key in row]) for name, row in weights.items()}
        by_symbol = {symbol(at): values[name] for at, name in enumerate(hypothesis.names)}
        with np.errstate(all="ignore"):
            return np.nan_to_num(read_formula(condition.expression).at(by_symbol, "")[0])

    refusal, reads_intercept = hypothesis.refusal, False
    for condition in hypothesis.conditions:
        own = [means[name] for name in hypothesis.names_in(condition) if name in means]
        if not own:
            continue
        if not all(mean.is_linear for mean in own) and not _is_order(condition, own):
            refusal = refusal or _BEYOND_LINK
        elif np.ptp(quantity(condition, 0)) < ROUNDING:  # its sign would be that of a rounding error
            raise NoMeans("its terms fix that contrast at one value")
        elif not np.allclose(quantity(condition, 0), quantity(condition, 1), rtol=0, atol=ROUNDING):
            reads_intercept = True
            if reason := cannot_be_asked(design, {INTERCEPT}):
                refusal = refusal or f"it moves with the intercept, as a difference of means would not, and {reason}"
    # An intercept that cancels is left out, so that its prior, which may be flat, plays no part.
    kept = [name for name in coefficients if reads_intercept or name != INTERCEPT]
    sums = {name: _sum((named[key], row[key]) for key in kept) for name, row in weights.items()}
    return replace(hypothesis, refusal=refusal, sums=tuple(sums.items()))


def _is_order(condition: Condition, means: list[Marginal]) -> bool:
    """Tell whether a condition only says that one mean exceeds another, as their linear predictors then do."""
    is_plain = re.fullmatch(r"\(\s*_\d+\s*\) - \(\s*_\d+\s*\)", condition.expression) and not condition.is_point
    is_about_zero = {condition.low, condition.high} <= {-math.inf, 0, math.inf}
    if not (is_plain and is_about_zero) or len(means) != 2 or any(mean.is_linear for mean in means):
        return False
    return means[0].is_ordered_by_eta(means[1])


def _sum(parts: Iterable[tuple[Linear, float]]) -> Linear:
    constant, weights = 0.0, dict[str, float]()
    for linear, times in parts:
        constant += times * linear.constant
        for element, weight in linear.weights.items() if times else ():
            weights[element] = weights.get(element, 0) + times * weight
    return Linear(constant=constant, weights=weights)
