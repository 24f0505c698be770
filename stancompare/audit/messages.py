"""The findings about a prior as a whole: that it is improper, shared, or made from the outcome."""

import numpy as np

from stancompare.audit.doubts import Doubt
from stancompare.audit.likelihood.record import Likelihood
from stancompare.audit.prior.record import Improper, Prior
from stancompare.audit.suggestions import number, on_each_cell, usual_prior
from stancompare.findings import Code, Finding, finding
from stancompare.symbolic.graph import reads
from stancompare.symbolic.names import cell_names, named
from stancompare.symbolic.random_points import bounds, random_env
from stancompare.symbolic.views import Environment


def improper_finding(improper: Improper, env: Environment, bounded: bool) -> Finding:
    names, variable = cell_names(env, improper.ids), improper.variable
    if variable.declared.constraint:
        instead = usual_prior(variable)
    else:
        ends = [end[0, 0] for end in bounds(random_env(env, [v for v in env.offsets if v.parameter]), variable)]
        limits = f" T[{', '.join(map(number, ends))}]" if np.isfinite(ends).any() else ""
        instead = on_each_cell(variable, f"normal(centre, scale){limits}")
    instead = f"{instead}  // with numbers that suit the problem: the Bayes factor depends on them"
    absent = improper.code is Code.NO_PRIOR
    lacks = f"There is no prior for {names}" if absent else f"The prior of {names} has infinite mass"
    if bounded:
        message = f"{lacks}. Only a check that rejects its other values could make that proper, so declare its bounds."
        return Doubt(Code.REJECTED_MASS, message, improper.place, instead).finding
    message = f"{lacks}, so the marginal likelihood does not exist."
    if improper.shape is not None:
        message += f" If every model has this same prior, --shared-improper {variable.name} gives Bayes factors."
    return finding(improper.code, message, improper.place, instead)


def cut_by_outcome(made: list[Finding], prior: Prior, likelihood: Likelihood) -> Finding | None:
    """Doubt a bound such as max(y), which may be the likelihood's support and so no cut of the prior."""
    places = {
        (correction.file, correction.line)
        for correction in made
        if correction.code in (Code.CUT_PRIOR, Code.INTEGRATED_PRIOR)
    }
    for factor in prior.factors:
        declared = factor.variable.declared
        limits = frozenset().union(*map(reads, filter(None, (declared.lower, declared.upper)))) & likelihood.variables
        if limits and factor.place and (factor.place.file, factor.place.line) in places:
            message = (
                f"The bounds of `{declared.name}` are computed from {named(limits)}, and cut its prior. They could be "
                "part of the prior, or mark where the likelihood is 0. In the first case add the truncation, and in "
                "the second drop the bound."
            )
            return finding(
                Code.BOUND_FROM_OUTCOME,
                message,
                declared.place,
                next(correction.instead for correction in made if correction.line == factor.place.line),
            )
    return None


def standing_notes(likelihood: Likelihood, prior: Prior, shared: list[Improper]) -> list[Finding]:
    env, notes = likelihood.env, []
    outcome, missing = likelihood.variables, {share.term.place for share in likelihood.shares}
    for need in prior.needs:
        if reads(need.view.expr) & outcome and need.place not in missing:
            message = f"The prior of {cell_names(env, need.ids)} is made from the data, so the data count twice."
            notes.append(finding(Code.MADE_FROM_DATA, message, need.place, level="note"))
    if likelihood.standardised:
        message = f"{named(outcome)} is scaled by its own summaries, so the priors are in effect made from the data."
        notes.append(finding(Code.MADE_FROM_DATA, message, likelihood.standardised, level="note"))
    for improper in shared:
        message = (
            f"The prior of `{improper.variable.name}` is improper. You declared that all models share it, so "
            "Bayes factors are given, but no marginal likelihood."
        )
        notes.append(finding(Code.SHARED_IMPROPER, message, improper.place, level="note"))
    return list(dict.fromkeys(notes))
