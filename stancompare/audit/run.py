"""The audit of one program with its data: the steps in order, and the status that they come to."""

import sys
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.ambiguity import likelihood_constant
from stancompare.audit.corrections import Constant, correction
from stancompare.audit.likelihood.record import Likelihood, observed_cells
from stancompare.audit.messages import cut_by_outcome, improper_finding, standing_notes
from stancompare.audit.prior.mass import prior_mass
from stancompare.audit.prior.record import MassPart, Prior
from stancompare.audit.rejections import Hazard, check_constants, hazards
from stancompare.audit.roles import TermRoles, classify
from stancompare.audit.screening import like_likelihood, screen_kernels
from stancompare.findings import Code, Finding, Status, finding, status_of
from stancompare.language import syntax as s
from stancompare.language.flatten import Flat, flatten
from stancompare.records import Outcome
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.evaluate import new_env
from stancompare.symbolic.graph import Variable, scope_operands, walk
from stancompare.symbolic.random_points import random_env
from stancompare.symbolic.terms import Term
from stancompare.symbolic.trace import Trace, trace
from stancompare.symbolic.views import Environment
from stancompare.wording import listed

DEEPEST = 10_000
"""A long chain of assignments is a deep graph."""


@dataclass(frozen=True)
class Overrides:
    """What the user has declared about a model."""

    outcome: frozenset[str] = frozenset()
    shared_improper: frozenset[str] = frozenset()
    trusted: bool = False


@dataclass(frozen=True)
class Analysis:
    """What the audit worked out on the way, for the steps that follow it."""

    flat: Flat
    traced: Trace
    env: Environment
    likelihood: Likelihood
    prior: Prior
    whole_likelihood: bool
    """Whether the recognised terms are all of the likelihood."""
    rest: list[Term] | None
    """Every term that is not likelihood, or None if some cannot be seen."""


@dataclass(frozen=True)
class Audit:
    findings: list[Finding]
    log_prior_mass: float | None = None
    correction: float | None = None
    """What turns the log integral of the program's density into the log evidence."""
    outcome: Outcome | None = None
    improper: str | None = None
    """Equal for two `relative` models exactly when their improper priors match."""
    hazards: list[Hazard] = field(default_factory=list)
    """The status holds only if none of these rejects draws from the prior."""
    rests_on_log_lik: s.Place | None = None
    """The status holds only if `log_lik` agrees that this term is no part of the likelihood."""
    wants_stored: bool = False
    """The values of the transformed data would let the audit go further."""
    trusted: bool = False
    """Whether the status rests on the user's word."""
    analysis: Analysis | None = None

    @property
    def status(self) -> Status:
        return status_of(self.findings)


def audit(
    program: s.Program, data: Mapping[str, Array], word: Overrides, stored: Mapping[str, Array] | None = None
) -> Audit:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, DEEPEST))
    try:
        return _audit(program, data, word, stored or {})
    except Unknown as unknown:
        return replace(unread(str(unknown), word), wants_stored=unknown.stored)
    except (RecursionError, MemoryError):
        return unread("so large a program", word)
    except Exception as error:  # a fault of ours must not cost the user LOO, or the other models
        message = f"The audit failed on this program, with a {type(error).__name__}. Please report it as a fault."
        return _without_analysis(finding(Code.AUDIT_FAILED, message), word)
    finally:
        sys.setrecursionlimit(limit)


def unread(what: str, word: Overrides) -> Audit:
    """Of a program that the audit can make nothing of."""
    return _without_analysis(finding(Code.NOT_FOLLOWED, f"The audit cannot follow {what}."), word)


def _without_analysis(reason: Finding, word: Overrides) -> Audit:
    return _trusted(Audit([reason], 0.0, 0.0)) if word.trusted else Audit([reason])


def _audit(program: s.Program, data: Mapping[str, Array], word: Overrides, stored: Mapping[str, Array]) -> Audit:
    flat = flatten(program)
    traced = trace(program, flat)
    env = new_env(traced.variables, data, stored)
    trial = random_env(env, traced.parameters)
    found = classify(traced, env, trial, word.outcome)
    hidden = _hidden_terms(traced, found)
    has_log_lik = any(node.name == "log_lik" for node in program.declared("generated quantities"))
    rests = screen_kernels(found, traced, named_outcome=bool(word.outcome), has_log_lik=has_log_lik)
    constants = _constants(found, trial)
    likelihood = found.likelihood
    unknown_data = {variable for term in found.unknown for variable in term.reads if not variable.parameter}
    whole = bool(likelihood.shares) and not (hidden or found.doubted_likelihood or unknown_data & found.observed)
    whole &= not any(like_likelihood(term, found) for term in found.unknown)
    rest = None if hidden else _rest(found)
    prior = prior_mass(found, traced.parameters, trial, named_outcome=bool(word.outcome))
    if not found.findings:
        taken_out = correction(prior.pieces, constants, likelihood, keep_constants=False).findings
        left_over = {(made.file, made.line, made.source) for made in taken_out if made.code == Code.CONSTANT}
        places = {one.place for one in constants if astuple(one.place) in left_over}
        if doubt_of_constant := likelihood_constant(found, places, trial):
            found.findings.append(doubt_of_constant.finding)
            whole = False
    if found.ambiguous:
        whole, rest = False, rest and [term for term in rest if term not in found.ambiguous]
    for term in found.terms:
        with found.doubting():
            check_constants(term)
    risks = hazards(traced, prior, env, _rejecting(program))
    if not likelihood.shares and not found.unknown:
        found.findings.append(
            finding(Code.NO_LIKELIHOOD, "No term is the density of any data, so there is no likelihood.")
        )
    _check_named_outcome(found, word)

    # An unknown term may be the prior of whatever it reads, and a rejection may bound it.
    maybe_prior = [term for term in found.unknown if not (word.trusted and like_likelihood(term, found))]
    touched = hidden.union(*(term.reads for term in maybe_prior))
    bounded = frozenset[Variable]().union(*(risk.parameters for risk in risks if risk.may_bound))
    reached = prior.above(env, *(term.reads for term in found.unknown if not like_likelihood(term, found)))
    improper = [one for one in prior.improper if one.variable not in touched | reached]
    shared = [one for one in improper if one.variable.name in word.shared_improper and one.shape is not None]
    unshared = [one for one in improper if one not in shared]
    findings = list(dict.fromkeys(found.findings)) + [
        improper_finding(one, env, one.variable in bounded) for one in unshared
    ]
    outcome = likelihood.outcome() if whole else _declared_outcome(found, traced, word)
    result = Audit(findings, outcome=outcome, wants_stored=found.wants_stored)
    result = replace(result, analysis=Analysis(flat, traced, env, likelihood, prior, whole, rest))
    if any(one.variable not in bounded for one in unshared):
        return result
    if findings and not word.trusted:
        return result

    pieces = [piece for piece in prior.pieces if piece.alone not in touched]
    pieces += [
        MassPart(Code.SHARED_IMPROPER, one.log_height, "A constant factor of the shared prior is taken out.", one.place)
        for one in shared
    ]
    made = correction(pieces, constants, likelihood, keep_constants=bool(findings))
    notes = standing_notes(found, prior, shared, env)
    if not findings and (doubt := cut_by_outcome(made.findings, prior, likelihood)):
        if not word.trusted:
            return replace(result, findings=[doubt])
        findings, made = [doubt], correction(pieces, constants, likelihood, keep_constants=True)
    result = replace(
        result,
        findings=findings + made.findings + notes,
        log_prior_mass=None if shared else made.log_prior_mass,
        correction=made.total,
        improper=repr((sorted((one.variable.name, one.shape) for one in shared), round(likelihood.log_jacobian, 6)))
        if shared
        else None,
    )
    if word.trusted:
        return _trusted(result) if findings or risks or rests else result
    return replace(result, hazards=risks, rests_on_log_lik=rests)


def _rest(found: TermRoles) -> list[Term]:
    rows: dict[Term, list[Array]] = {}
    for one in found.stated:
        rows.setdefault(one.term, []).append(one.path.rows)
    for match in found.renormalised:
        rows.setdefault(match.window.term, []).append(match.window_rows)
    doubtful = [term for term in found.unknown if not like_likelihood(term, found) and term not in found.constants]
    parts = [term.take(np.unique(np.concatenate(own))) for term, own in rows.items()]
    return parts + found.prior_mixtures + found.kernels + found.constants + doubtful


def _trusted(result: Audit) -> Audit:
    findings = [one.model_copy(update={"level": "note"}) if one.level == "withheld" else one for one in result.findings]
    message = "The evidence rests on the user's word (--trust) that what the audit could not check is normalised."
    return replace(result, trusted=True, findings=[finding(Code.TRUSTED, message, level="note"), *findings])


def _hidden_terms(traced: Trace, found: TermRoles) -> frozenset[Variable]:
    """Note the calls that touch the target out of sight, and give what they may read."""
    hidden: frozenset[Variable] = frozenset()
    seen: set[s.Expr] = set()
    conditions = (part for effect in traced.rejections for part in scope_operands(effect.scope))
    used = set(walk([*(effect.value for effect in traced.increments), *conditions]))
    for effect in traced.computed:
        for node in walk([effect.value], seen=seen):
            if isinstance(node, s.Call) and (
                node.name.endswith(("_lp", "_jacobian")) or (node.name == "target" and node in used)
            ):
                found.findings.append(
                    finding(Code.NOT_FOLLOWED, f"The audit cannot follow what `{node.name}` adds.", effect.place)
                )
                hidden |= frozenset(traced.variables)
    return hidden


def _rejecting(program: s.Program) -> frozenset[str]:
    """The user's functions that hold a `reject`, or call another of the user's functions."""

    def may_reject(node: s.Statement) -> bool:
        calls = (part for expr in s.expressions(node) for part in s.subexpressions(expr))
        return getattr(node, "keyword", "") == "reject" or any(isinstance(part, s.Call) and part.user for part in calls)

    return frozenset(
        function.name for function in program.functions if any(map(may_reject, s.statements(function.body)))
    )


def _constants(found: TermRoles, trial: Environment) -> list[Constant]:
    totals: dict[tuple[s.Place, bool], float] = {}
    for term in found.constants:
        with found.doubting(term):
            value = float(term.values(trial)[:, 0].sum())
            if not np.isfinite(value):
                raise Unknown("a constant that is not a finite number")
            key = term.place, bool(term.reads & found.observed)
            totals[key] = totals.get(key, 0.0) + value
    return [Constant(place, value, of_outcome) for (place, of_outcome), value in totals.items()]


def _check_named_outcome(found: TermRoles, word: Overrides) -> None:
    modelled = {variable.name for variable in found.likelihood.variables}
    if word.outcome and not modelled and not found.unknown and found.likelihood.shares:
        found.findings.append(finding(Code.NO_LIKELIHOOD, f"No term is the density of {listed(sorted(word.outcome))}."))


def _declared_outcome(found: TermRoles, traced: Trace, word: Overrides) -> Outcome | None:
    """Of a trusted likelihood: all of the data that the user names, or of the one variable that it reads."""
    read = {variable for term in found.unknown for variable in term.reads} | found.likelihood.variables
    if word.outcome:
        variables = [variable for variable in traced.variables if variable.name in word.outcome]
    else:
        variables = list(found.observed & read) or [
            variable for variable in read if variable.type.rank and not variable.parameter
        ]
    if not word.trusted or not variables or (len(variables) > 1 and not word.outcome):
        return None
    env = found.likelihood.env
    claims = [
        observed_cells(
            variable.declared.place,
            env.offsets[variable] + np.arange(env.size(variable)),
            "count" if variable.type.base == "int" else "real",
        )
        for variable in variables
    ]
    return Likelihood(env, claims).outcome()
