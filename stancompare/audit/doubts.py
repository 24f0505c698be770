"""How a step of the audit reports the terms that it could not account for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from stancompare.findings import Code, Finding, finding
from stancompare.language.syntax import Place
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.terms import Term


class Doubt(Exception):
    """Something in the program stands in the way of its marginal likelihood."""

    def __init__(self, code: Code, message: str, place: Place | None = None, instead: str | None = None) -> None:
        super().__init__(message)
        self.finding = finding(code, message, place, instead)


@dataclass(frozen=True)
class Doubted:
    """A finding, with the terms that have no role because of it."""

    finding: Finding
    terms: tuple[Term, ...] = ()
    wants_stored: bool = False
    """Whether the values of the transformed data would let the audit go further."""


class Doubts(list[Doubted]):
    """The doubts that one step collects as it goes."""

    @contextmanager
    def about(self, *terms: Term) -> Iterator[None]:
        """Record any doubt that the work inside raises as one about these terms, and go on."""
        try:
            yield
        except Doubt as doubt:
            self.append(Doubted(doubt.finding, terms))
        except Unknown as unknown:
            place = terms[0].place if terms else None
            reason = finding(Code.NOT_FOLLOWED, f"The audit cannot follow {unknown}.", place)
            self.append(Doubted(reason, terms, unknown.stored))
