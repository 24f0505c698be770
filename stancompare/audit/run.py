"""The audit of one program with its data: its steps in order. Each step takes records and gives new ones."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.ambiguity import likelihood_constant
from stancompare.audit.corrections import Constant, correction
from stancompare.audit.doubts import Doubted, Doubts
from stancompare.audit.likelihood.asking import Ask
from stancompare.audit.likelihood.questions import OPEN, Answered, answers, questions
from stancompare.audit.likelihood.record import Likelihood, observed_cells
from stancompare.audit.messages import cut_by_outcome, improper_finding, standing_notes
from stancompare.audit.prior.mass import prior_mass
from stancompare.audit.prior.record import Improper, MassPart, Prior
from stancompare.audit.record import Analysis, Audit, Overrides
from stancompare.audit.rejections import Hazard, check_constants, hazards
from stancompare.audit.roles import TermRoles, classify
from stancompare.audit.screening import hidden_terms, like_likelihood, screen_kernels
from stancompare.findings import Code, Finding, finding
from stancompare.language import syntax as s
from stancompare.language.flatten import Flat, flatten
from stancompare.records import Outcome
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.evaluate import new_env
from stancompare.symbolic.graph import Variable
from stancompare.symbolic.random_points import random_env
from stancompare.symbolic.terms import Term
from stancompare.symbolic.trace import trace
from stancompare.symbolic.unroll import steering_data, unroll
from stancompare.symbolic.views import Environment
from stancompare.wording import listed

DEEPEST = 10_000
"""The recursion limit, since a long chain of assignments is a deep graph."""


def audit(
    program: s.Program,
    data: Mapping[str, Array],
    overrides: Overrides,
    stored: Mapping[str, Array] | None = None,
    ask: Ask | None = None,
) -> Audit:
    """Audit a program. Where Stan can be run, `stored` holds its transformed data, and `ask` compiles a question."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, DEEPEST))
    try:
        flat = flatten(program)
        reading = _read(program, flat, data, overrides, stored or {}, ask)
        if reading.roles.doubts:
            reading = _read_unrolled(program, flat, data, overrides, stored or {}) or reading
        return _concluded(reading, overrides)
    except Unknown as unknown:
        return replace(unread(str(unknown), overrides), wants_stored=unknown.stored)
    except (RecursionError, MemoryError):
        return unread("so large a program", overrides)
    except Exception as error:  # a fault of ours must not cost the user LOO, or the other models
        message = f"The audit failed on this program, with a {type(error).__name__}. Please report it as a fault."
        return _without_analysis(finding(Code.AUDIT_FAILED, message), overrides)
    finally:
        sys.setrecursionlimit(limit)


def unread(what: str, overrides: Overrides) -> Audit:
    """Return the audit of a program that could not be analysed at all, because of `what`."""
    return _without_analysis(finding(Code.NOT_FOLLOWED, f"The audit cannot follow {what}."), overrides)


def _without_analysis(reason: Finding, overrides: Overrides) -> Audit:
    return _trusted(Audit([reason], 0.0, 0.0)) if overrides.trusted else Audit([reason])


@dataclass(frozen=True)
class _Reading:
    """All that the program's text and data show, before any conclusion is drawn."""

    analysis: Analysis
    roles: TermRoles
    constants: list[Constant]
    hazards: list[Hazard]
    rests_on_log_lik: s.Place | None
    has_questions: bool


def _read_unrolled(
    program: s.Program, flat: Flat, data: Mapping[str, Array], overrides: Overrides, stored: Mapping[str, Array]
) -> _Reading | None:
    """Read the program with its `while` loops written out, if that leaves no doubt and the outcome steers none."""
    with suppress(Unknown):
        if unrolled := unroll(program, flat, data):
            reading = _read(program, unrolled, data, overrides, stored, None)
            observed = {variable.name for variable in reading.roles.observed | reading.roles.likelihood.variables}
            if not reading.roles.doubts and observed.isdisjoint(steering_data(unrolled)):
                return reading
    return None


def _read(
    program: s.Program,
    flat: Flat,
    data: Mapping[str, Array],
    overrides: Overrides,
    stored: Mapping[str, Array],
    ask: Ask | None,
) -> _Reading:
    named_outcome = bool(overrides.outcome)
    traced = trace(program, flat)
    env = new_env(traced.variables, data, stored)
    trial = random_env(env, traced.parameters)

    hidden = hidden_terms(traced)
    has_log_lik = any(node.name == "log_lik" for node in program.declared("generated quantities"))

    def roles_given(answered: list[Answered]) -> tuple[TermRoles, s.Place | None]:
        roles = classify(traced, env, trial, overrides.outcome, answered).doubting(hidden)
        return screen_kernels(roles, traced, named_outcome=named_outcome, has_log_lik=has_log_lik)

    roles, rests_on_log_lik = roles_given([])
    open_questions = [] if hidden or overrides.trusted else questions(roles, flat, traced, overrides.outcome)
    answered, wrong_totals = answers(open_questions, roles, ask) if ask else ([], [])
    if answered:
        roles, rests_on_log_lik = roles_given(answered)
    roles = replace(roles, doubts=(*wrong_totals, *roles.doubts))
    roles, constants = _constants(roles, trial)
    whole, rest = not hidden and _is_whole_likelihood(roles), None if hidden else _all_but_likelihood(roles)

    prior, about_prior = prior_mass(roles, traced.parameters, trial, named_outcome=named_outcome)
    roles = roles.doubting(about_prior)
    roles = roles.doubting(_doubt_constants(roles, prior, constants, trial) + _doubt_missing(roles, overrides))
    either_role = (Code.PRIOR_OR_LIKELIHOOD, Code.LIKELIHOOD_CONSTANT)
    if ambiguous := [doubt for doubt in roles.doubts if doubt.finding.code in either_role]:
        whole, rest = False, rest and [term for term in rest if not any(term in doubt.terms for doubt in ambiguous)]

    analysis = Analysis(flat, traced, env, roles.likelihood, prior, whole, rest, answered)
    risks = hazards(traced, prior, env, program.functions)
    return _Reading(analysis, roles, constants, risks, rests_on_log_lik, bool(open_questions) and not ask)


def _concluded(reading: _Reading, overrides: Overrides) -> Audit:
    analysis, roles = reading.analysis, reading.roles
    # A term with no role may be the prior of whatever it reads, and a rejection may bound a parameter.
    maybe_prior = [term for term in roles.unknown if not (overrides.trusted and like_likelihood(term, roles))]
    touched = frozenset(analysis.traced.variables if analysis.rest is None else ()).union(
        *(term.reads for term in maybe_prior)
    )
    bounded = frozenset[Variable]().union(*(hazard.parameters for hazard in reading.hazards if hazard.may_bound))
    reached = analysis.prior.above(analysis.env, *(t.reads for t in roles.unknown if not like_likelihood(t, roles)))
    improper = [prior for prior in analysis.prior.improper if prior.variable not in touched | reached]
    shared = [prior for prior in improper if prior.variable.name in overrides.shared_improper and prior.shape]

    findings = list(dict.fromkeys(doubt.finding for doubt in roles.doubts))
    if any(reported.code is Code.NOT_NORMALISED for reported in findings):
        findings = [reported for reported in findings if reported.code not in OPEN]
    findings += [improper_finding(p, analysis.env, p.variable in bounded) for p in improper if p not in shared]
    outcome = analysis.likelihood.outcome() if analysis.whole_likelihood else _trusted_outcome(reading, overrides)
    wants_stored = any(doubt.wants_stored for doubt in roles.doubts)
    result = Audit(
        findings, outcome=outcome, wants_stored=wants_stored, has_questions=reading.has_questions, analysis=analysis
    )
    if result.status == "undefined" or (findings and not overrides.trusted):
        return result
    return _corrected(result, reading, [p for p in analysis.prior.pieces if p.alone not in touched], shared, overrides)


def _corrected(
    result: Audit, reading: _Reading, parts: list[MassPart], shared: list[Improper], overrides: Overrides
) -> Audit:
    """Add the correction to an audit that has no findings, or only ones that the user has overridden."""
    findings, prior, likelihood = result.findings, reading.analysis.prior, reading.analysis.likelihood
    reason = "A constant factor of the shared prior is taken out."
    parts = parts + [MassPart(Code.SHARED_IMPROPER, improper.log_height, reason, improper.place) for improper in shared]
    made = correction(parts, reading.constants, likelihood, keep_constants=bool(findings))
    if not findings and (doubt := cut_by_outcome(made.findings, prior, likelihood)):
        if not overrides.trusted:
            return replace(result, findings=[doubt])
        findings, made = [doubt], correction(parts, reading.constants, likelihood, keep_constants=True)
    notes = standing_notes(likelihood, prior, shared)
    result = replace(result, findings=findings + made.findings + notes, correction=made.total)
    if shared:
        shapes = sorted((improper.variable.name, improper.shape) for improper in shared)
        result = replace(result, improper=repr((shapes, round(likelihood.log_jacobian, 6))))
    else:
        result = replace(result, log_prior_mass=made.log_prior_mass)
    if overrides.trusted:
        return _trusted(result) if findings or reading.hazards or reading.rests_on_log_lik else result
    return replace(result, hazards=reading.hazards, rests_on_log_lik=reading.rests_on_log_lik)


def _trusted(result: Audit) -> Audit:
    notes = [f.model_copy(update={"level": "note"}) if f.level == "withheld" else f for f in result.findings]
    message = "You declared with --trust that what the audit could not check is normalised. The number rests on that."
    return replace(result, trusted=True, findings=[finding(Code.TRUSTED, message, level="note"), *notes])


def _is_whole_likelihood(roles: TermRoles) -> bool:
    if not (roles.likelihood.shares and roles.is_joint_density):
        return False
    return not any(term.reads & roles.observed or like_likelihood(term, roles) for term in roles.unknown)


def _all_but_likelihood(roles: TermRoles) -> list[Term]:
    rows: dict[Term, list[Array]] = {}
    for stated in roles.stated:
        rows.setdefault(stated.term, []).append(stated.path.rows)
    for match in roles.renormalised:
        rows.setdefault(match.window.term, []).append(match.window_rows)
    densities = [term.take(np.unique(np.concatenate(parts))) for term, parts in rows.items()]
    doubtful = [term for term in roles.unknown if not like_likelihood(term, roles) and term not in roles.constants]
    return densities + roles.prior_mixtures + roles.kernels + roles.constants + doubtful


def _constants(roles: TermRoles, trial: Environment) -> tuple[TermRoles, list[Constant]]:
    """Add up the constants of each statement, keeping apart those that read the outcome."""
    totals: dict[tuple[s.Place, bool], float] = {}
    doubts = Doubts()
    for term in roles.constants:
        with doubts.about(term):
            value = float(term.values(trial)[:, 0].sum())
            if not np.isfinite(value):
                raise Unknown("a constant that is not a finite number")
            key = term.place, bool(term.reads & roles.observed)
            totals[key] = totals.get(key, 0.0) + value
    return roles.doubting(doubts), [Constant(place, value, of_outcome) for (place, of_outcome), value in totals.items()]


def _doubt_constants(roles: TermRoles, prior: Prior, constants: list[Constant], trial: Environment) -> list[Doubted]:
    """Doubt a constant that may belong to the likelihood, and a constant argument that Stan would refuse."""
    doubts = Doubts()
    if not roles.doubts:
        corrections = correction(prior.pieces, constants, roles.likelihood, keep_constants=False).findings
        taken_out = {(made.file, made.line, made.source) for made in corrections if made.code == Code.CONSTANT}
        with doubts.about():
            likelihood_constant(roles, {c.place for c in constants if astuple(c.place) in taken_out}, trial)
    for term in roles.terms:
        with doubts.about():
            check_constants(term)
    return doubts


def _doubt_missing(roles: TermRoles, overrides: Overrides) -> list[Doubted]:
    """Doubt a program that has no likelihood, or none for the outcome that the user named."""
    if roles.unknown or roles.likelihood.variables or (roles.likelihood.shares and not overrides.outcome):
        return []
    missing = listed(sorted(overrides.outcome)) if roles.likelihood.shares else "any data"
    return [Doubted(finding(Code.NO_LIKELIHOOD, f"No term is the density of {missing}, so there is no likelihood."))]


def _trusted_outcome(reading: _Reading, overrides: Overrides) -> Outcome | None:
    """Return the outcome of a trusted likelihood: the data that the user names, or the one variable that it reads."""
    roles, env = reading.roles, reading.analysis.env
    read = {variable for term in roles.unknown for variable in term.reads} | roles.likelihood.variables
    if overrides.outcome:
        variables = [variable for variable in env.offsets if variable.name in overrides.outcome]
    else:
        variables = list(roles.observed & read) or [v for v in read if v.type.rank and not v.parameter]
    if not overrides.trusted or not variables or (len(variables) > 1 and not overrides.outcome):
        return None
    covered = []
    for variable in variables:
        ids = env.offsets[variable] + np.arange(env.size(variable))
        covered.append(observed_cells(variable.declared.place, ids, "count" if variable.type.base == "int" else "real"))
    return Likelihood(env, covered).outcome()
