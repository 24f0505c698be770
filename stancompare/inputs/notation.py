"""Read numbers as people write them: with a decimal point or comma, and perhaps with their thousands marked."""

import math
import re
from collections.abc import Iterable

NO_LABEL = frozenset(["", "NA", "N/A", "n/a", "NaN", "nan", "#N/A", "<NA>", ".", "?", "NULL", "#NULL!"])
# These can be real labels, as in a treatment called `None`.
NO_NUMBER = NO_LABEL | {"NAN", "null", "None", "-"}

_PLAIN = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([, '])\d{3}(?:\1\d{3})*(?:\.\d*)?")
_SWAPPED = str.maketrans(",.", ".,")
_TYPESET = str.maketrans("\u2212\u00a0\u202f\u2009\u2019", "-   '")
_START = re.compile(
    r"[<>=~≤≥≈(+\u2212 -]*([A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF)?[ \u00a0-]*[.,]?\d|[+-]?inf(inity)?$|#[A-Z/0]+[!?]$",
    re.IGNORECASE,
)
_DATE = re.compile(r"\d{1,4}([-/. ])\w{1,9}\1\d{1,4}(?!\d)")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_WORD_FIRST = re.compile(
    rf"((mon|tue|wed|thu|fri|sat|sun)\w*,? (\d+ )?)?{_MONTH}[-./ ]+\d|(kr|Rs|Fr|zł|CAD|AUD|JPY|CNY|INR|SEK|%)\.? ?-?\d",
    re.IGNORECASE,
)
# Bands and ranks start with a digit too, but are labels: `18-24`, `65+`, `<18`, `2nd`. `2024-01` is a month.
_BAND = re.compile(r"[<>≤≥]|(?!\d{4}-\d\d$)\W?[\d.,]+\w? ?(\+|(-|\u2013|to) ?\W?[\d.,]+)[^-:/\d]*$|\d+(st|nd|rd|th)\b")


def number(text: str, decimal: str = ".") -> float:
    """Return the number that the text is with this decimal mark, or NaN."""
    return float(digits(text, decimal) or math.nan)


def digits(text: str, decimal: str = ".") -> str | None:
    """Return a number as it is written but with a decimal point and no thousands marks, or None for other text."""
    if decimal == ",":
        text = text.translate(_SWAPPED)
    if not text.isascii():
        text = text.translate(_TYPESET)
    if _PLAIN.fullmatch(text):
        return text
    grouped = _GROUPED.fullmatch(text)
    return text.replace(grouped[1], "") if grouped else None


def is_number(text: str) -> bool:
    return not (math.isnan(number(text)) and math.isnan(number(text, ",")))


def is_value(text: str) -> bool:
    """Say whether the text is meant as a value, sound or not, such as `<0.5` or `12 kg`, and not as a name."""
    return bool(_START.match(text))


def is_quantity(text: str) -> bool:
    """Say whether the text is a number or stands for one, as `12.5%` does and a date does not."""
    return is_number(text) or (is_value(text) and not _DATE.match(text))


def is_measure(text: str) -> bool:
    """Say whether the text is an amount with a unit or a currency, a date or a time."""
    return (is_value(text) and not _BAND.match(text)) or bool(_WORD_FIRST.match(text))


def decimal_marks(texts: Iterable[str]) -> dict[str, str]:
    """Map each decimal mark to the first text that proves it. `1,5` proves a comma, and `1,234` nothing."""
    texts = list(texts)
    proofs = {}
    for mark, other in (".,", ",."):
        for text in texts:
            telling = mark in text or text.count(other) > 1
            if telling and math.isnan(number(text, other)) and not math.isnan(number(text, mark)):
                proofs[mark] = text
                break
    return proofs


def is_two_way(text: str) -> bool:
    return ("," in text or "." in text) and not (math.isnan(number(text, ",")) or math.isnan(number(text)))
