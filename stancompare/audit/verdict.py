"""The audit of one program with its data: the steps in order, and the status that they come to."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.canonical import Unknown
from stancompare.audit.classify import Sorted, classify
from stancompare.audit.constrained import usual_prior
from stancompare.audit.corrections import Constant, correction
from stancompare.audit.doubts import Doubt, cell_names, finding, listed, named
from stancompare.audit.hazards import Hazard, hazards
from stancompare.audit.kernels import as_normal, screen
from stancompare.audit.likelihood import Likelihood, plain_claim
from stancompare.audit.mass import prior_mass
from stancompare.audit.prior import Improper, Piece, Prior
from stancompare.audit.symbols import Variable, reads, walk
from stancompare.audit.terms import Term
from stancompare.audit.trace import Trace, trace
from stancompare.audit.trials import bounds, trial_world
from stancompare.audit.values import new_world
from stancompare.audit.variates import Chooser
from stancompare.audit.views import World
from stancompare.records import Finding, Outcome, Status
from stancompare.stan import syntax as s
from stancompare.stan.flatten import Flat, flatten


@dataclass(frozen=True)
class Word:
    """What the user has declared about a model."""

    outcome: frozenset[str] = frozenset()
    shared_improper: frozenset[str] = frozenset()
    trusted: bool = False


@dataclass(frozen=True)
class Analysis:
    """What the audit worked out on the way, for the steps that follow it."""

    flat: Flat
    traced: Trace
    world: World
    found: Sorted
    prior: Prior
    whole_likelihood: bool
    """Whether the recognised terms are all of the likelihood."""
    rest: list[Term] | None
    """Every term that is not likelihood, or None if some cannot be seen."""


@dataclass(frozen=True)
class Audit:
    status: Status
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


def audit(
    program: s.Program, data: Mapping[str, Array], word: Word, stored: Mapping[str, Array] | None = None
) -> Audit:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 10_000))  # a long chain of assignments is a deep graph
    try:
        return _audit(program, data, word, stored or {})
    except Unknown as unknown:
        return replace(unread(str(unknown), word), wants_stored=unknown.stored)
    except (RecursionError, MemoryError):
        return unread("so large a program", word)


def unread(what: str, word: Word) -> Audit:
    """Of a program that the audit can make nothing of."""
    findings = [finding("not-followed", f"The audit cannot follow {what}.")]
    return _trusted(Audit("ok", findings, 0.0, 0.0)) if word.trusted else Audit("unverified", findings)


def _audit(program: s.Program, data: Mapping[str, Array], word: Word, stored: Mapping[str, Array]) -> Audit:
    flat = flatten(program)
    traced = trace(program, flat)
    world = new_world(traced.variables, data, stored)
    trial = trial_world(world, traced.parameters)
    found = classify(traced, world, trial, word.outcome)
    hidden = _hidden_terms(traced, found)
    rests = _screen_kernels(
        found, traced, word, any(node.name == "log_lik" for node in program.declared("generated quantities"))
    )
    constants = _constants(found, trial)
    likelihood = found.likelihood
    unknown_data = {variable for term in found.unknown for variable in term.reads if not variable.parameter}
    whole = bool(likelihood.shares) and not (hidden or found.doubted_likelihood or unknown_data & found.observed)
    whole &= not any(_like_likelihood(term, found) for term in found.unknown)
    rest = None if hidden else _rest(found)
    prior = prior_mass(found, traced.parameters, trial)
    risks = hazards(traced, prior, world, _rejecting(program))
    if not likelihood.shares and not found.unknown:
        found.findings.append(
            finding("no-likelihood", "No term is the density of any data, so there is no likelihood.")
        )
    _check_named_outcome(found, word)

    # An unknown term may be the prior of whatever it reads, and a rejection may bound it.
    maybe_prior = [term for term in found.unknown if not (word.trusted and _like_likelihood(term, found))]
    touched = hidden.union(*(term.reads for term in maybe_prior))
    bounded = frozenset[Variable]().union(*(risk.parameters for risk in risks if risk.may_bound))
    improper = [one for one in prior.improper if one.variable not in touched]
    shared = [one for one in improper if one.variable.name in word.shared_improper and one.shape is not None]
    unshared = [one for one in improper if one not in shared]
    findings = list(dict.fromkeys(found.findings)) + [
        _improper(one, world, one.variable in bounded) for one in unshared
    ]
    outcome = likelihood.outcome() if whole else _declared_outcome(found, traced, word)
    result = Audit("unverified", findings, outcome=outcome, wants_stored=found.wants_stored)
    result = replace(result, analysis=Analysis(flat, traced, world, found, prior, whole, rest))
    if any(one.variable not in bounded for one in unshared):
        return replace(result, status="undefined")
    if findings and not word.trusted:
        return result

    pieces = [piece for piece in prior.pieces if piece.alone not in touched]
    pieces += [
        Piece("shared-improper", one.log_height, "A constant factor of the shared prior is taken out.", one.place)
        for one in shared
    ]
    made = correction(pieces, constants, likelihood, keep_constants=bool(findings))
    notes = _notes(found, prior, shared, world)
    if not findings and (cut := _cut_by_outcome(made.findings, prior, likelihood)):
        if not word.trusted:
            return replace(result, findings=[cut])
        findings = [cut]
    result = replace(
        result,
        status="relative" if shared else "ok",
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


def _rest(found: Sorted) -> list[Term]:
    rows: dict[Term, list[Array]] = {}
    for one in found.stated:
        rows.setdefault(one.term, []).append(one.path.rows)
    for match in found.renormalised:
        rows.setdefault(match.window.term, []).append(match.window_rows)
    doubtful = [term for term in found.unknown if not _like_likelihood(term, found) and term not in found.constants]
    parts = [term.take(np.unique(np.concatenate(own))) for term, own in rows.items()]
    return parts + found.prior_mixtures + found.kernels + found.constants + doubtful


def _trusted(result: Audit) -> Audit:
    findings = [one.model_copy(update={"level": "note"}) if one.level == "withheld" else one for one in result.findings]
    message = "The evidence rests on the user's word (--trust) that what the audit could not check is normalised."
    return replace(result, trusted=True, findings=[finding("trusted", message, level="note"), *findings])


def _hidden_terms(traced: Trace, found: Sorted) -> frozenset[Variable]:
    """Note the calls that touch the target out of sight, and give what they may read."""
    hidden: frozenset[Variable] = frozenset()
    seen: set[s.Expr] = set()
    added = set(walk(effect.value for effect in traced.increments))
    for effect in traced.computed:
        for node in walk([effect.value], seen=seen):
            if isinstance(node, s.Call) and (
                node.name.endswith(("_lp", "_jacobian")) if node.user else node.name == "target" and node in added
            ):
                found.findings.append(
                    finding("not-followed", f"The audit cannot follow what `{node.name}` adds.", effect.place)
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


def _sizes(traced: Trace) -> frozenset[Variable]:
    dims = (dim for variable in traced.variables for dim in variable.declared.sized.dims)
    return frozenset(variable for dim in dims for variable in reads(dim) if variable.type == s.INT)


def _screen_kernels(found: Sorted, traced: Trace, word: Word, has_log_lik: bool) -> s.Place | None:
    """Leave in `found.kernels` only what can be part of the prior."""
    sizes, rests, kept = _sizes(traced), None, []
    for term in found.kernels:
        with found.doubting(term):
            if screen(found, term, sizes, bool(word.outcome) or has_log_lik) and not word.outcome:
                rests = term.place
            kept.append(term)
    # The rest of a hand-written likelihood, such as -N log(sigma), reads no data of its own.
    partners = [term for term in kept if found.unknown and _like_likelihood(term, found)]
    found.unknown += partners
    found.kernels = []
    for term in (term for term in kept if term not in partners):
        with found.doubting(term):
            claimed = np.concatenate([np.zeros(0, np.int64), *(one.path.ids for one in found.stated)])
            if normal := as_normal(term, Chooser(claimed, frozenset())):
                found.stated += normal[0]
                found.constants.append(normal[1])
            else:
                found.kernels.append(term)
    return rests


def _like_likelihood(term: Term, found: Sorted) -> bool:
    """Whether a term reads observations, stands beside one that does, or is added once for each."""
    if term.is_density and any(one.term is term for one in found.stated):
        return False

    def observes(other: Term) -> bool:
        data = {
            variable
            for variable in other.reads | (reads(other.variate) if other.variate else frozenset())
            if not variable.parameter
        }
        return bool(data & found.observed) or (not found.observed and any(variable.type != s.INT for variable in data))

    counted = term in found.kernels and any(variable.type == s.INT for variable in term.counted_by)
    beside = any(observes(other) and (counted or other.place == term.place) for other in found.unknown)
    return observes(term) or beside


def _constants(found: Sorted, trial: World) -> list[Constant]:
    totals: dict[tuple[s.Place, bool], float] = {}
    for term in found.constants:
        with found.doubting(term):
            value = float(term.values(trial)[:, 0].sum())
            if not np.isfinite(value):
                raise Unknown("a constant that is not a finite number")
            key = term.place, bool(term.reads & found.observed)
            totals[key] = totals.get(key, 0.0) + value
    return [Constant(place, value, of_outcome) for (place, of_outcome), value in totals.items()]


def _check_named_outcome(found: Sorted, word: Word) -> None:
    modelled = {variable.name for variable in found.likelihood.variables}
    if word.outcome and not modelled and not found.unknown and found.likelihood.shares:
        found.findings.append(finding("no-likelihood", f"No term is the density of {listed(sorted(word.outcome))}."))


def _declared_outcome(found: Sorted, traced: Trace, word: Word) -> Outcome | None:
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
    world = found.likelihood.world
    claims = [
        plain_claim(
            variable.declared.place,
            world.offsets[variable] + np.arange(world.size(variable)),
            "count" if variable.type.base == "int" else "real",
        )
        for variable in variables
    ]
    return Likelihood(world, claims).outcome()


def _improper(one: Improper, world: World, bounded: bool) -> Finding:
    names, variable = cell_names(world, one.ids), one.variable
    if variable.declared.constraint:
        instead = usual_prior(variable)
    else:
        ends = [end[0, 0] for end in bounds(trial_world(world, [v for v in world.offsets if v.parameter]), variable)]
        window = ", ".join(f"{end:.6g}" if np.isfinite(end) else "" for end in ends)
        instead = f"{variable.name} ~ normal(centre, scale){f' T[{window}]' * (window != ', ')};"
    instead += "  // with numbers that suit the problem: the Bayes factor depends on them"
    if bounded:
        message = (
            f"{names} {one.reason}. Only a check that rejects its other values could make that proper: declare its "
            "bounds."
        )
        return Doubt("rejected-mass", message, one.place, instead).finding
    message = f"{names} {one.reason}, so the evidence does not exist."
    if one.shape is not None:
        message += f" If every model has this same prior, --shared-improper {variable.name} gives Bayes factors."
    return finding(one.code, message, one.place, instead)


def _cut_by_outcome(made: list[Finding], prior: Prior, likelihood: Likelihood) -> Finding | None:
    """A bound such as max(y) may be the likelihood's support, and then it is no cut of the prior."""
    places = {(one.file, one.line) for one in made if one.code in ("cut-prior", "integrated-prior")}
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
                "bound-from-outcome",
                message,
                declared.place,
                next(one.instead for one in made if one.line == factor.place.line),
            )
    return None


def _notes(found: Sorted, prior: Prior, shared: list[Improper], world: World) -> list[Finding]:
    likelihood, notes = found.likelihood, []
    outcome, missing = likelihood.variables, {share.term.place for share in likelihood.shares}
    for need in prior.needs:
        if reads(need.view.expr) & outcome and need.place not in missing:
            message = f"The prior of {cell_names(world, need.ids)} is made from the data, so the data count twice."
            notes.append(finding("made-from-data", message, need.place, level="note"))
    if likelihood.standardised:
        message = f"{named(outcome)} is scaled by its own summaries, so the priors are in effect made from the data."
        notes.append(finding("made-from-data", message, likelihood.standardised, level="note"))
    for one in shared:
        message = (
            f"The prior of `{one.variable.name}` is improper. On the user's word all models share it, so only Bayes "
            "factors are given."
        )
        notes.append(finding("shared-improper", message, one.place, level="note"))
    return list(dict.fromkeys(notes))
