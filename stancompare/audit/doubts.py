"""How the audit says what it found."""

from stancompare.findings import Code, finding
from stancompare.language.syntax import Place


class Doubt(Exception):
    """Something that stands between a program and its evidence."""

    def __init__(self, code: Code, message: str, place: Place | None = None, instead: str | None = None) -> None:
        super().__init__(message)
        self.finding = finding(code, message, place, instead)
