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

    def cancel(some: list[MassPart], against: list[Constant]) -> None:
        sizes = [piece.log_mass for piece in some] + [constant.value for constant in against]
        if abs(sum(sizes)) < NEGLIGIBLE * (1 + max(map(abs, sizes), default=0)):
            pieces[:] = [piece for piece in pieces if all(piece is not other for other in some)]
            constants[:] = [constant for constant in constants if all(constant is not other for other in against)]

    pieces = [piece for piece in pieces if abs(piece.log_mass) > NEGLIGIBLE]
    constants = [constant for constant in constants if abs(constant.value) > NEGLIGIBLE]
    for constant in list(constants):
        cancel([piece for piece in pieces if piece.place == constant.place], [constant])
    for constant in list(constants):
        for piece in list(pieces):
            if any(constant is other for other in constants):
                cancel([piece], [constant])
    cancel([p for p in pieces if p.code != Code.OUTCOME_JACOBIAN], [c for c in constants if not c.of_outcome])
    cancel(list(pieces), list(constants))
    return pieces, constants
