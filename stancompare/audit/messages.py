"""The findings about a prior as a whole: that it is improper, shared, or made from the outcome."""

import numpy as np

from stancompare.audit.doubts import Doubt
from stancompare.audit.likelihood.record import Likelihood
from stancompare.audit.prior.record import Improper, Prior
from stancompare.audit.roles import TermRoles
from stancompare.audit.suggestions import number, on_each_cell, usual_prior
from stancompare.findings import Code, Finding, finding
from stancompare.symbolic.graph import reads
from stancompare.symbolic.names import cell_names, named
from stancompare.symbolic.random_points import bounds, random_env
from stancompare.symbolic.views import Environment


def improper_finding(one: Improper, env: Environment, bounded: bool) -> Finding:
    names, variable = cell_names(env, one.ids), one.variable
    if variable.declared.constraint:
        instead = usual_prior(variable)
    else:
        ends = [end[0, 0] for end in bounds(random_env(env, [v for v in env.offsets if v.parameter]), variable)]
        limits = f" T[{', '.join(map(number, ends))}]" if np.isfinite(ends).any() else ""
        instead = on_each_cell(variable, f"normal(centre, scale){limits}")
    instead = f"{instead}  // with numbers that suit the problem: the Bayes factor depends on them"
    if bounded:
        message = (
            f"{names} {one.reason}. Only a check that rejects its other values could make that proper: declare its "
            "bounds."
        )
        return Doubt(Code.REJECTED_MASS, message, one.place, instead).finding
    message = f"{names} {one.reason}, so the evidence does not exist."
    if one.shape is not None:
        message += f" If every model has this same prior, --shared-improper {variable.name} gives Bayes factors."
    return finding(one.code, message, one.place, instead)


def cut_by_outcome(made: list[Finding], prior: Prior, likelihood: Likelihood) -> Finding | None:
    """A bound such as max(y) may be the likelihood's support, and then it is no cut of the prior."""
    places = {(one.file, one.line) for one in made if one.code in (Code.CUT_PRIOR, Code.INTEGRATED_PRIOR)}
    for factor in prior.factors:
        declared = factor.variable.declared
        limits = frozenset().union(*map(reads, filter(None, (declared.lower, declared.upper)))) & likelihood.variables
        if limits and factor.place and (factor.place.file, factor.place.line) in places:
            message = (
                f"The bounds of `{declared.name}` are computed from {named(limits)}, and cut its prior. They could be "
                "part of "
                "the prior, or the range outside which the likelihood is 0. If the first, add the truncation; if the "
                "second, drop the bound."
            )
            return finding(
                Code.BOUND_FROM_OUTCOME,
                message,
                declared.place,
                next(one.instead for one in made if one.line == factor.place.line),
            )
    return None


def standing_notes(found: TermRoles, prior: Prior, shared: list[Improper], env: Environment) -> list[Finding]:
    likelihood, notes = found.likelihood, []
    outcome, missing = likelihood.variables, {share.term.place for share in likelihood.shares}
    for need in prior.needs:
        if reads(need.view.expr) & outcome and need.place not in missing:
            message = f"The prior of {cell_names(env, need.ids)} is made from the data, so the data count twice."
            notes.append(finding(Code.MADE_FROM_DATA, message, need.place, level="note"))
    if likelihood.standardised:
        message = f"{named(outcome)} is scaled by its own summaries, so the priors are in effect made from the data."
        notes.append(finding(Code.MADE_FROM_DATA, message, likelihood.standardised, level="note"))
    for one in shared:
        message = (
            f"The prior of `{one.variable.name}` is improper. On the user's word all models share it, so only Bayes "
            "factors are given."
        )
        notes.append(finding(Code.SHARED_IMPROPER, message, one.place, level="note"))
    return list(dict.fromkeys(notes))
