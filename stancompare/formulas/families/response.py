"""Read a formula's outcome as one family models it, and set the priors that depend on it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.findings import Code, Finding, finding
from stancompare.formulas.design import offsets_of, trials_of
from stancompare.formulas.families import FAMILIES, Family
from stancompare.formulas.families.centring import centre_and_scale, far_values, in_digits, made_from_data
from stancompare.formulas.families.outcomes import CENSORING, categories_of, censoring_of, standard_errors_of
from stancompare.formulas.families.variants import ROWS_BY_CENSORING
from stancompare.formulas.predictors import Predictors
from stancompare.formulas.quantities import INTERCEPT
from stancompare.inputs.columns import TRUTH
from stancompare.inputs.data import Sample
from stancompare.inputs.tables import Table
from stancompare.records import Formula
from stancompare.wording import joined


@dataclass(frozen=True)
class Response:
    """What all the formulas of one outcome, family and prior share."""

    sample: Sample
    data: Mapping[str, Any]
    """The outcome and the trials, as the program takes them."""
    constants: Mapping[str, float]
    findings: tuple[Finding, ...]
    notes: list[str]
    categories: list[float] | list[str]


def response(
    formula: Formula,
    family: Family,
    table: Table,
    name: str,
    *,
    is_jzs: bool,
    tests_intercept: bool,
    own: Collection[str],
) -> Response:
    """Check the outcome against the family, and set the priors from it. The outcome is to be called `name`.

    `own` names whatever has a prior of the user's.
    """
    _check_trials(formula, family)
    predictors = Predictors(table)
    categories: list[float] | list[str] = []
    if family.takes_categories:
        positions, categories = categories_of(formula, predictors)
        values, notes = 1.0 + positions, [_on_categories(name, categories)]
    else:
        values, notes = _values(formula, family, predictors)
    sample, offsets = Sample(name, values, table.places()), offsets_of(formula, predictors)
    trials = trials_of(formula, predictors)
    family.check(sample, trials)
    data: dict[str, Any] = {"y": values.astype(int) if family.is_discrete else values}
    data |= {"trials": trials} if family.takes_trials else {}
    data |= {"N_categories": len(categories)} if categories else {}
    is_exact = np.full(len(values), True)
    if family.lacks_unit:
        data["standard_errors"] = standard_errors_of(formula, predictors)
    elif formula.addition:
        censoring = censoring_of(formula.addition, predictors)
        is_exact = censoring == 0
        notes.append(_on_censoring(formula, censoring))
        for rows, code in ROWS_BY_CENSORING.items():
            data |= {rows: 1 + np.flatnonzero(censoring == code), f"N_{rows}": int(np.sum(censoring == code))}

    constants, findings, far = priors_from(
        formula, family, sample, offsets, is_exact, is_jzs=is_jzs, tests_intercept=tests_intercept, own=own
    )
    return Response(sample, data, constants, findings, notes + far, categories)


def priors_from(
    formula: Formula,
    family: Family,
    sample: Sample,
    offsets: Array,
    is_exact: Array,
    *,
    is_jzs: bool,
    tests_intercept: bool,
    own: Collection[str],
) -> tuple[dict[str, float], tuple[Finding, ...], list[str]]:
    """Return the constants of the priors that an outcome sets, the findings on them, and notes on far values."""
    modelled, scale, notes = sample, 1.0, []
    is_scaled = any(each.has_units and each.name not in own for each in family.parameters)
    if family.has_errors:
        modelled = Sample(family.adds_up_to.format(sample.name), family.link.apply(sample.values), sample.rows)
        median, scale = centre_and_scale(modelled, needs_deviation=is_scaled and not is_jzs and bool(is_exact.all()))
        notes += far_values(modelled, median, scale)
    centred = None if tests_intercept or INTERCEPT in own else family.intercept.centre
    constants = {"centre": float(centred(modelled.values, offsets)) if centred else 0.0, "scale": scale}
    constants |= {"jzs": int(is_jzs)} if family.takes_jzs else {}
    called = modelled.name + (" less the offset" if formula.offsets else "")
    shifted = Sample(called, (modelled.values - offsets)[is_exact], rows=())
    known = family.withholds(shifted) or _on_priors(family, is_jzs, bool(centred), is_scaled)
    return constants, (known,) if known else (), notes


def shared_priors(
    family: Family, constants: Mapping[str, float], *, with_intercept: bool, without: Collection[str]
) -> list[str]:
    """State the priors of the family's own parameters, and the intercept's usual one."""
    if constants.get("jzs"):
        return [*(["a flat"] if with_intercept else []), "sigma with density 1 / sigma"]
    centre, scale = constants["centre"], constants["scale"]
    numbers = {"centre": in_digits(centre, centre, scale), "width": f"{2.5 * scale:.4g}", "scale": f"{scale:.4g}"}
    statements = [f"a ~ {family.intercept.words}"] if with_intercept and family.has_intercept else []
    return [
        words.format(**numbers)
        for words in (*statements, *(each.words for each in family.parameters if each.name not in without))
    ]


def _on_categories(name: str, categories: list[float] | list[str]) -> str:
    order = " < ".join(each if isinstance(each, str) else f"{each:g}" for each in categories)
    numbered = "" if categories == list(range(1, len(categories) + 1)) else ", which the checks number from 1"
    return f"The categories of `{name}` are {order}{numbered}. The cutpoints hold at the predictors' means."


def _on_censoring(formula: Formula, censoring: Array) -> str:
    """Count the censored rows, since cens() marks them with 1 and Surv() with 0, which is easy to confuse."""
    if censoring.all():
        raise InputError(f"In `{formula.left}` every row is censored. Surv() marks them with 0, and cens() with 1.")
    sides = [f"{count:,} on the {side}" for side in ("right", "left") if (count := sum(censoring == CENSORING[side]))]
    return f"Censored rows of `{formula.left}`: {joined(sides) or 'none'}, out of {len(censoring):,}."


def _check_trials(formula: Formula, family: Family) -> None:
    if formula.trials and not family.takes_trials:
        takers = joined((name for name, other in FAMILIES.items() if other.takes_trials), last="or")
        raise InputError(f"`{formula.text}` has trials, which only --family {takers} takes.")
    if family.takes_trials and not formula.trials:
        raise InputError(
            f"The {family.name} family needs the number of trials, as in `{formula.outcome.label} | trials(n) ~ x`. "
            "For an outcome of zeros and ones, give --family bernoulli."
        )


def _values(formula: Formula, family: Family, predictors: Predictors) -> tuple[Array, list[str]]:
    """Return the outcome's numbers. Of two labels, `yes` or `true` counts as 1, or else the later one does."""
    name = formula.outcome.text
    if not formula.outcome.is_column or (column := predictors.table.column(name)).numeric:
        return predictors.number(formula.outcome), []
    labels = predictors.table.labels(column)
    if not column.logical and len(column.labels) != 2:
        return predictors.number(formula.outcome), []
    if family.largest != 1 or family.takes_trials:
        raise InputError(
            f"`{name}` holds two labels, which the {family.name} family cannot model. Give --family bernoulli."
        )
    if column.logical:
        return np.array([TRUTH[label.lower()] for label in labels], float), []
    success = column.labels[1]
    return (labels == success).astype(float), [f"The models give the probability that `{name}` is `{success}`."]


def _on_priors(family: Family, is_jzs: bool, is_centred: bool, is_scaled: bool) -> Finding | None:
    """Say which priors are improper, or made from the data."""
    if is_jzs:
        message = (
            f"Under --prior jzs all the models share an improper prior of {'the intercept and ' if is_centred else ''}"
            "`sigma`, so Bayes factors are given, but no marginal likelihood."
        )
        return finding(Code.SHARED_IMPROPER, message, level="note")
    if is_scaled and is_centred:
        return made_from_data()
    if is_scaled:
        prior = "`sigma` is centred on the median absolute deviation"
    elif is_centred:
        prior = f"the intercept is centred on the {family.intercept.centred_on}"
    else:
        return None
    return finding(Code.MADE_FROM_DATA, f"The prior of {prior} of these data, so the data count twice.", level="note")
