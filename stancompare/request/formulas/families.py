"""The families of a formula: which outcomes each can have, and the priors that it takes from them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.findings import Code, Finding, finding
from stancompare.formulas.design import whole_numbers
from stancompare.formulas.predictors import Predictors
from stancompare.inputs.columns import TRUTH
from stancompare.inputs.data import Sample
from stancompare.inputs.tables import Table
from stancompare.records import Formula
from stancompare.request.location_scale import builtin
from stancompare.request.model import Shown

LINKS = {
    "normal": "identity", "student_t": "identity", "lognormal": "log", "bernoulli": "logit", "binomial": "logit",
    "poisson": "log", "negative_binomial": "log",
}  # fmt: skip
WITH_SIGMA = ("normal", "student_t", "lognormal")
EFFECT_SCALE = math.sqrt(2) / 4
"""This is the "medium" scale of Rouder and Morey (2012)."""
EFFECTS, SPREADS = "effects", "tau"
"""In the analysis of sensitivity, these name the priors of the standardised effects and of the varying terms."""


@dataclass(frozen=True)
class Response:
    """This is the outcome as one family models it, which all formulas of that outcome and family share."""

    family: str
    sample: Sample
    data: Mapping[str, Any]
    """These are the outcome and the trials, as the program takes them."""
    constants: Mapping[str, float]
    shown: Mapping[str, Shown]
    priors: str
    """These are the priors of the intercept and of the family's own parameters, in words."""
    unit: str
    """The priors of the effects are in this unit."""
    findings: tuple[Finding, ...] = ()
    notes: list[str] = field(default_factory=list)


def response(formula: Formula, family: str, table: Table, prior: str, name: str) -> Response:
    """Check the outcome against the family, and set the priors from it. The outcome is to be called `name`."""
    if (formula.trials is not None) != (family == "binomial"):
        raise InputError(
            f"`{formula.text}` has trials, which only --family binomial takes."
            if formula.trials
            else f"The binomial family needs the number of trials, as in `{formula.outcome.label} | trials(n) ~ x`. "
            "For an outcome of zeros and ones, give --family bernoulli."
        )
    predictors = Predictors(table)
    values, notes = _values(formula, family, predictors)
    sample = Sample(name, values, table.places())
    if family in WITH_SIGMA:
        return _continuous(family, sample, prior)
    data = {"y": whole_numbers(values, name, table) if family != "bernoulli" else values.astype(int)}
    if LINKS[family] == "log":
        return _counts(family, sample, data, sum(map(predictors.number, formula.offsets), np.zeros(len(table))))
    if formula.trials:
        data["trials"] = whole_numbers(predictors.number(formula.trials), formula.trials.text, table)
    most = data.get("trials", np.ones(len(table), int))
    for row in np.flatnonzero((values < 0) | (values % 1 != 0) | (values > most)).tolist():
        allowed = f"at most its {most[row]} trials" if formula.trials else "0 or 1 in the bernoulli family"
        raise InputError(
            f"`{name}` must be {allowed}, but is {values[row]:.12g} in {sample.rows[row]}. Correct it, or choose "
            "another --family."
        )
    return Response(family, sample, data, {}, {"a": Shown("a")}, "a ~ logistic(0, 1)", "pi / sqrt(3)", notes=notes)


def _values(formula: Formula, family: str, predictors: Predictors) -> tuple[Array, list[str]]:
    """Return the outcome's numbers. Of two labels, `yes` or `true` counts as 1, or else the later one does."""
    name = formula.outcome.text
    if not formula.outcome.is_column or (column := predictors.table.column(name)).numeric:
        return predictors.number(formula.outcome), []
    labels = predictors.table.labels(column)
    if not column.logical and len(column.labels) != 2:
        return predictors.number(formula.outcome), []
    if family != "bernoulli":
        raise InputError(f"`{name}` holds two labels, which the {family} family cannot model. Give --family bernoulli.")
    if column.logical:
        return np.array([TRUTH[label.lower()] for label in labels], float), []
    success = column.labels[1]
    return (labels == success).astype(float), [f"The models give the probability that `{name}` is `{success}`."]


def _continuous(family: str, sample: Sample, prior: str) -> Response:
    values, modelled = sample.values, sample
    if set(values) == {0, 1}:
        raise InputError(f"`{sample.name}` is always 0 or 1, which suits no {family} model. Give --family bernoulli.")
    if family == "lognormal":
        for row in np.flatnonzero(values <= 0).tolist():
            raise InputError(
                f"`{sample.name}` must be positive in the lognormal family, but is {values[row]:.12g} in "
                f"{sample.rows[row]}. Correct it, or choose another --family."
            )
        modelled = replace(sample, name=f"log({sample.name})", values=np.log(values))
    constant = builtin("student_t" if family == "student_t" else "normal", modelled, prior)
    constants = {"centre": constant.centre, "scale": constant.scale}
    if family == "normal":
        constants["jzs"] = int(prior == "jzs")
    shown = dict(constant.shown)
    shown = {"a_std": replace(shown.pop("mu_std"), name="a"), **shown}
    note, priors = constant.ties() or constant.made_from_data(), constant.prior_in_words().replace("mu", "a", 1)
    if prior == "jzs":
        message = (
            "Under --prior jzs all the models share an improper prior of the intercept and `sigma`, so Bayes factors "
            "are given, but no marginal likelihood."
        )
        note, priors = finding(Code.SHARED_IMPROPER, message, level="note"), "a flat, sigma with density 1 / sigma"
    return Response(family, sample, {"y": values}, constants, shown, priors, "sigma", (note,), constant.far_values())


def _counts(family: str, sample: Sample, data: Mapping[str, Any], offsets: Array) -> Response:
    centre = float(np.log(sample.values.sum() + 0.5) - scipy.special.logsumexp(offsets))
    priors, shown = f"a ~ student_t(3, {centre:.4g}, 2.5)", {"a": Shown("a")}
    if family == "negative_binomial":
        priors += ", 1 / sqrt(shape) ~ half-normal(0, 1)"
    message = "The prior of the intercept is centred on the overall rate of these data, so the data count twice."
    note = finding(Code.MADE_FROM_DATA, message, level="note")
    return Response(family, sample, data, {"centre": centre}, shown, priors, "1", (note,))
