"""Confirm with the compiled program what the audit cannot settle from the program's text."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Analysis, Audit, cut_off_sum, prior_draws, with_stand_ins
from stancompare.findings import Code, Finding, finding
from stancompare.fitting.compiled import Compiled
from stancompare.fitting.readings import env_at, tolerance
from stancompare.stan.density import Density
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.names import named

PRIOR_DRAWS = 4000
MOST_REJECTED = 0.02
"""Up to this share of the prior, rejections are counted in the stated error."""

# Overflow, underflow and a solver's limits strike far out in a wide prior, where the model itself is well defined.
_NUMERICAL = re.compile(r"(?:is|=) (-?inf|-?0|1|-?[\d.]+e-(?:0[6-9]|[1-9]\d+)), but|Failed to integrate|CVode|IDASolve")
_NOT_A_NUMBER = re.compile(r"is -?nan, but")


def withheld(audit: Audit, reason: Finding) -> Audit:
    """Add a reason to withhold the marginal likelihood, and drop the corrections that then no longer apply."""
    if audit.correction is None:
        return replace(audit, findings=[*audit.findings, reason])
    kept = [reported for reported in audit.findings if reported.level != "corrected"]
    return replace(audit, findings=[reason, *kept], log_prior_mass=None, correction=None, improper=None)


def verdicts(density: Density, draws: Array) -> list[str | None]:
    """Return why Stan rejects each draw (n, columns), or None. Draws that overflow or underflow are left out."""
    draws = draws[~np.isinf(draws).any(axis=1)]
    # A prior with an invalid argument cannot be drawn from. Any value in its place lets Stan say what is wrong.
    if len(complete := draws[~np.isnan(draws).any(axis=1)]):
        draws = np.where(np.isnan(draws), complete[0], draws)
    points = density.unconstrain(draws)
    outside = int(np.isnan(points).all(axis=1).sum())
    points = points[np.isfinite(points).all(axis=1)]
    rejected = np.isneginf(density.log_density(points))
    reasons = [density.complaint(point) if refused else None for point, refused in zip(points, rejected, strict=True)]
    kept = [reason for reason in reasons if not (reason and _NUMERICAL.search(reason))]
    return kept + ["the declared bounds leave no room for a value"] * outside


def try_hazards(audit: Audit, compiled: Compiled) -> tuple[Audit, float]:
    """Count the prior draws that Stan rejects. Return the audit, and the error that the rejections add."""
    if not audit.hazards or audit.analysis is None:
        return audit, 0.0
    analysis, hazard = audit.analysis, audit.hazards[0]
    advice = "Declare bounds or a constrained type that make the check hold, so that the prior is normalised on them."
    density, rng = compiled.open(), np.random.default_rng(compiled.machine.seed)
    compiled.machine.progress("trying draws from the prior")
    checked = frozenset().union(*(unproved.parameters for unproved in audit.hazards))
    prior, tried = with_stand_ins(analysis.prior, analysis.env, checked), 0
    # Where every function is shown to stay in its domain, only rounding or a solver's tolerance can give a NaN.
    nan_is_numerical = not any(unproved.may_give_nan for unproved in audit.hazards)
    complaints: list[str] = []
    for _ in range(PRIOR_DRAWS // 500):
        try:
            draws = prior_draws(prior, analysis.env, analysis.traced.parameters, 500, rng)
        except Unknown:
            break
        reasons = verdicts(density, draws)
        if nan_is_numerical:
            reasons = [reason for reason in reasons if not (reason and _NOT_A_NUMBER.search(reason))]
        tried += len(reasons)
        complaints += filter(None, reasons)
        if len(complaints) > MOST_REJECTED * PRIOR_DRAWS:
            message = (
                f"Stan rejects {len(complaints) / tried:.0%} of the prior of {named(hazard.parameters)}, so that "
                f"prior does not integrate to 1: {compiled.source.explain(complaints[0])}. {advice}"
            )
            return withheld(audit, finding(Code.REJECTED_MASS, message, hazard.place)), 0.0
    if tried < PRIOR_DRAWS / 10 or len(complaints) > MOST_REJECTED * tried:
        message = f"stancompare cannot show that {hazard.check} for every value of {named(hazard.parameters)}. {advice}"
        return withheld(audit, finding(Code.REJECTED_MASS, message, hazard.place)), 0.0
    share = (len(complaints) + 1) / tried
    message = (
        f"The condition that {hazard.check} was tested on {tried:,} draws from the prior. Stan rejected "
        f"{len(complaints)}, and the stated error allows for a rejected share of {share:.2g}."
    )
    note = finding(Code.TRIED_ON_PRIOR, message, hazard.place, level="note")
    return replace(audit, hazards=[], findings=[*audit.findings, note]), share


def check_sums(audit: Audit, compiled: Compiled, density: Density, draws: Array, outcome: frozenset[str]) -> Audit:
    """Withhold the marginal likelihood if a sum in the likelihood stops short of where these posterior draws reach."""
    analysis = audit.analysis
    if analysis is None or audit.trusted or not density.dimension:
        return audit
    reason = cut_off_sum(analysis, draws, partial(env_at, analysis, density), outcome, compiled.machine.progress)
    return withheld(audit, reason) if reason else audit


def likelihood_by_difference(analysis: Analysis, compiled: Compiled, points: Array) -> tuple[Array, Array] | None:
    """Return the log density less its prior and constant terms at each point, and its rounding error: both (n,)."""
    if analysis.rest is None:
        return None
    density = compiled.open(jacobian=False)
    env = env_at(analysis, density, points)
    recorded = np.vstack(list(compiled.terms(points))) if compiled.slots else np.empty((len(points), 0))
    remainder = density.log_density(points)
    size = np.abs(remainder)
    for term in (term for term in analysis.rest if not (term.effect and term.effect.jacobian)):
        try:
            if term.trouble:
                return None
            if compiled.ledger and compiled.ledger.records(term):
                part = term.coefficient[:, None] * recorded[:, compiled.ledger.slots(term)].T
            else:
                part = term.values(env)
        except Unknown:
            return None
        remainder, size = remainder - part.sum(axis=0), size + np.abs(part).sum(axis=0)
    return remainder, tolerance(density, points, size)


def unaccounted(analysis: Analysis, compiled: Compiled, points: Array) -> Finding | None:
    """Return a finding unless the audit's terms add up to the density that Stan computes from the user's text."""
    asked = analysis.likelihood.wholly_asked if analysis.whole_likelihood else None
    expected = likelihood_by_difference(analysis, compiled, points) if compiled.pointwise or asked else None
    if expected is None:
        return None
    gap = np.abs((asked.whole if asked else compiled.likelihood().log_density)(points) - expected[0])
    if (gap <= expected[1]).all():
        return None
    message = (
        f"The terms that the audit found differ from Stan's log density by {gap.max():.3g}, so it misread the program. "
        "One cause is a `reduce_sum` function whose slices do not add up to the whole. Please report any other."
    )
    return finding(Code.UNACCOUNTED, message)
