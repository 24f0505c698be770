"""Read the text of a file, in the encodings that editors and spreadsheets save."""

import math
from pathlib import Path

import charset_normalizer

from stancompare.errors import InputError

# A table has too few letters to tell more encodings apart: given all of them, `Müller` is taken for Urdu.
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "utf_32": "UTF-32", "cp1252": "Windows-1252"}


def read_text(path: Path) -> tuple[str, list[str]]:
    """Return the text, with a note of its encoding unless that is UTF-8."""
    # The library scores prose, so its scores may neither rule out a table nor outvote valid UTF-8.
    matches = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=list(_ENCODINGS), threshold=math.inf)
    match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    if match is None or "\0" in str(match):
        raise InputError(f'{path.name} is not text in a known encoding. Save it as UTF-8 (in Excel, "CSV UTF-8").')
    note = f"{path.name} is read as {_ENCODINGS[match.encoding]} text. If its letters look wrong, save it as UTF-8."
    return str(match), [] if match.encoding == "utf_8" else [note]
