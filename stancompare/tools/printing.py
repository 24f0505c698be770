"""The one way to the terminal. A control character in a user's text could steer it, so none is ever printed."""

import re
import sys

# All controls but the new line; the marks that break or reorder a line; and the undecodable bytes of file names.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out each control character as JSON does, so that printed JSON keeps its value. A tab becomes a space."""
    return _CONTROL.sub(lambda control: f"\\u{ord(control[0]):04x}", text.replace("\t", " "))


def say(text: object, *, stdout: bool = False, end: str = "\n") -> None:
    """Print a message on stderr, or a result on stdout."""
    print(printable(str(text)), end=end, file=sys.stdout if stdout else sys.stderr, flush=True)
