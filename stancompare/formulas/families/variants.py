"""Find a family by its name, and make of it what a formula's left side asks for."""

import re
from dataclasses import replace
from functools import cache

from stancompare.errors import InputError
from stancompare.formulas.families.record import Family
from stancompare.formulas.families.table import FAMILIES, WITH_KNOWN_ERRORS
from stancompare.records import Formula
from stancompare.wording import THROUGH_BRMS, joined, listed, suggestion

ROWS_BY_CENSORING = {"uncensored": 0, "right_censored": 1, "left_censored": -1}
"""The program's lists of rows, with brms's code for each."""


def family_named(name: str) -> str:
    """Return a family's own name, from that or from its name in R or brms."""
    for family in FAMILIES.values():
        if name in (family.name, *family.also_called):
            return family.name
    hint = suggestion(name, FAMILIES) or f" {THROUGH_BRMS}."
    raise InputError(f"There is no family `{name}`. The families are {listed(FAMILIES)}.{hint}")


def family_of(name: str, formula: Formula) -> Family:
    """Return the record of a family, as this formula uses it."""
    family = FAMILIES[name]
    if not family.has_intercept and not formula.has_intercept:
        raise InputError(f"In the {name} family the cutpoints stand for the intercept, so leave out the 0 or -1.")
    if formula.order and not family.takes_categories:
        raise InputError(f"`{formula.left}` puts categories in order, which needs --family ordinal.")
    if formula.addition is None:
        return family
    if not formula.is_censored:
        if name != WITH_KNOWN_ERRORS.name:
            raise InputError(f"`{formula.left}` needs --family {WITH_KNOWN_ERRORS.name}. {THROUGH_BRMS}.")
        return WITH_KNOWN_ERRORS
    if family.is_discrete:
        takers = joined((other.name for other in FAMILIES.values() if not other.is_discrete), last="or")
        raise InputError(f"`{formula.left}` is censored, which needs --family {takers}. {THROUGH_BRMS}.")
    return _censored(family)


@cache
def _censored(family: Family) -> Family:
    """Give the likelihood's one statement to the uncensored rows, and its tails to the others."""
    name, arguments = family.likelihood.removeprefix("y ~ ").removesuffix(");").split("(", 1)
    above = family.upper_tail or f"{name}_lccdf(y | {arguments})"
    statements = family.likelihood, f"target += {above};", f"target += {name}_lcdf(y | {arguments});"
    by_row = "|".join(["y", "eta", *(parameter.name for parameter in family.parameters)])
    lines = (
        re.sub(rf"\b({by_row})\b", rf"\1[{rows}]", statement)
        for rows, statement in zip(ROWS_BY_CENSORING, statements, strict=True)
    )
    declarations = (
        line
        for rows in ROWS_BY_CENSORING
        for line in (f"int<lower=0> N_{rows};", f"array[N_{rows}] int<lower=1, upper=N> {rows};")
    )
    return replace(
        family,
        likelihood="\n".join(lines),
        data=(*family.data, *declarations),
        takes_jzs=False,
        has_normal_errors=False,
        has_curve=False,
    )
