"""Text for people: lists and hints for messages, and the one way to the terminal."""

import json
import re
import shlex
import sys
from collections.abc import Iterable
from difflib import get_close_matches

# All controls but the new line; the marks that break or reorder a line; and the undecodable bytes of file names.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_STAND_INS = {"─": "-", "±": "+/-", "≤": "<=", "≥": ">=", "≈": "~", "…": "...", "†": "+"}
CONTINUED = "`" if sys.platform == "win32" else "\\"
"""This ends a line of a command that goes on. Commands are written for PowerShell on Windows, and else for sh."""
THROUGH_BRMS = (
    "If brms can write this model, save its stancode() and standata() with a proper prior on every parameter, and "
    "compare that program: see the manual's Reference"
)


def printable(text: str) -> str:
    """Spell out each control character as JSON does, so that printed JSON keeps its value. A tab becomes a space."""
    return _CONTROL.sub(lambda control: f"\\u{ord(control[0]):04x}", text.replace("\t", " "))


def displayable(text: str) -> str:
    """Make a text printable, and replace each character that the encoding of stdout lacks, as cp1252 lacks most."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"

    def shown(found: re.Match[str]) -> str:
        return found[0] if found[0].encode(encoding, "ignore") else _STAND_INS.get(found[0], ascii_json(found[0]))

    return _NOT_ASCII.sub(shown, printable(text))


def ascii_json(text: str) -> str:
    """Escape all but ASCII, so that JSON is valid and keeps its value in any encoding."""
    return _NOT_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text)


def quoted(word: str) -> str:
    """Write one word of a command that the user may paste."""
    return for_powershell(word) if sys.platform == "win32" else shlex.quote(word)


def for_powershell(word: str) -> str:
    """PowerShell takes a curly quote for a straight one, and either is doubled inside quotes."""
    is_plain = re.fullmatch(r"[\w/\\.][\w/\\.:=+-]*", word)
    return word if is_plain else "'{}'".format(re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word))


def say(text: object, *, stdout: bool = False, end: str = "\n") -> None:
    """Print a message on stderr, or a result on stdout. A control character could steer the terminal, so none is."""
    print(displayable(str(text)), end=end, file=sys.stdout if stdout else sys.stderr, flush=True)


def joined(items: Iterable[object], most: int | None = None, last: str = "and") -> str:
    """Join the distinct items as `1, 2 and 3`, or past `most` of them as `1, 2, 3, 4, 5 and 7 more`."""
    words = list(dict.fromkeys(map(str, items)))
    if most is not None and len(words) > most + 1:
        words[most:] = [f"{len(words) - most:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def few(items: Iterable[object], most: int = 5) -> str:
    return joined(items, most)


def listed(names: Iterable[object], most: int = 30) -> str:
    """Join names, each in backticks."""
    return joined((f"`{name}`" for name in names), most)


def rows_named(rows: Iterable[object]) -> str:
    rows = list(rows)
    return f"{'rows' if len(rows) > 1 else 'row'} {few(rows, 10)}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence to append that names the closest known name, or nothing if none is close."""
    close = get_close_matches(name.lower(), list(known), n=1)
    return f" Did you mean `{close[0]}`?" if close else ""
