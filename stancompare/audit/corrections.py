"""Correct the log marginal likelihood for the prior's mass, the constants and the outcome's Jacobian, each once."""

from dataclasses import dataclass

from stancompare.audit.likelihood.record import Likelihood
from stancompare.audit.prior.record import MassPart
from stancompare.findings import Code, Finding, finding
from stancompare.language.syntax import Place
from stancompare.symbolic.names import named

NEGLIGIBLE = 1e-8


@dataclass(frozen=True)
class Constant:
    """A constant sums the terms of one statement that involve no parameter and are no density of data."""

    place: Place
    value: float
    of_outcome: bool


@dataclass(frozen=True)
class Correction:
    """A correction holds the amount to add, and the findings that explain it."""

    log_prior_mass: float
    """The log mass of the prior as written, with the user's constants."""
    total: float
    """What turns the log integral of the program's density into the log marginal likelihood."""
    findings: list[Finding]


def correction(
    pieces: list[MassPart], constants: list[Constant], likelihood: Likelihood, *, keep_constants: bool
) -> Correction:
    """Take the constants out and make each correction once. With `keep_constants`, leave them as written, and make
    a correction only where no constant makes it."""
    jacobian = likelihood.log_jacobian
    mass = sum(piece.log_mass for piece in pieces) + sum(c.value for c in constants if not c.of_outcome)
    if abs(jacobian) > NEGLIGIBLE:
        place = next(claim.place for claim in likelihood.claims if claim.log_jacobian.any())
        outcome = named(likelihood.variables)
        reason = f"The program models a transform of {outcome}. The Jacobian is added, to give a density of {outcome}."
        pieces = [*pieces, MassPart(Code.OUTCOME_JACOBIAN, -jacobian, reason, place)]
    pieces, constants = _uncancelled(pieces, constants)
    constants = [] if keep_constants else constants
    findings = [finding(p.code, p.reason, p.place, p.instead, level="corrected", size=-p.log_mass) for p in pieces]
    reason = "This statement adds a constant that belongs to no normalised density, so the constant is taken out."
    findings += [finding(Code.CONSTANT, reason, c.place, level="corrected", size=-c.value) for c in constants]
    if keep_constants:
        mass = sum(piece.log_mass for piece in pieces if piece.code != Code.OUTCOME_JACOBIAN)
    return Correction(
        0.0 if abs(mass) < NEGLIGIBLE else mass, sum(reported.size or 0.0 for reported in findings), findings
    )


def _uncancelled(pieces: list[MassPart], constants: list[Constant]) -> tuple[list[MassPart], list[Constant]]:
    """Leave out what the user has already normalised: statement by statement, then pair by pair, then as a whole."""
    open_pieces = {at: piece for at, piece in enumerate(pieces) if abs(piece.log_mass) > NEGLIGIBLE}
    open_constants = {at: constant for at, constant in enumerate(constants) if abs(constant.value) > NEGLIGIBLE}

    def cancel(some: list[int], against: list[int]) -> bool:
        sizes = [pieces[at].log_mass for at in some] + [constants[at].value for at in against]
        if cancels := abs(sum(sizes)) < NEGLIGIBLE * (1 + max(map(abs, sizes), default=0)):
            for at in some:
                del open_pieces[at]
            for at in against:
                del open_constants[at]
        return cancels

    by_place: dict[Place | None, list[int]] = {}
    for at, piece in open_pieces.items():
        by_place.setdefault(piece.place, []).append(at)
    for at, constant in list(open_constants.items()):
        cancel([piece for piece in by_place.get(constant.place, []) if piece in open_pieces], [at])
    for at in list(open_constants):
        for other in list(open_pieces):
            if cancel([other], [at]):
                break
    cancel(
        [at for at, piece in open_pieces.items() if piece.code != Code.OUTCOME_JACOBIAN],
        [at for at, constant in open_constants.items() if not constant.of_outcome],
    )
    cancel(list(open_pieces), list(open_constants))
    return list(open_pieces.values()), list(open_constants.values())
