"""Parts of messages. The audit words its own lists, but importing it would load SciPy."""

from collections.abc import Iterable
from difflib import get_close_matches

from stancompare.language.syntax import Declare


def few(items: Iterable[object], most: int = 5) -> str:
    """`1, 2 and 3`, or `1, 2, 3, 4, 5 and 7 more`."""
    words = [str(item) for item in items]
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most:,} more"]
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def quoted(names: Iterable[object], most: int = 30) -> str:
    return few((f"`{name}`" for name in names), most)


def rows_named(rows: Iterable[object]) -> str:
    rows = list(rows)
    return f"row{'s' * (len(rows) > 1)} {few(rows, 10)}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append, or nothing."""
    close = get_close_matches(name.lower(), list(known), n=1)
    return f" Did you mean `{close[0]}`?" if close else ""


def declaration(variable: Declare) -> str:
    return f"{variable.place.file}, line {variable.place.line}, declares `{variable.place.text}`"
