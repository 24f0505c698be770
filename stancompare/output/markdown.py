"""Text as Quarto Markdown in which it stays text.

Quarto acts on raw HTML and Typst, on images, on citations and on shortcodes, the last even inside code.
"""

import re
import string

from stancompare.output.tables import Table

_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")


def text(value: object) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in str(value))
    return _PUNCTUATION.sub(r"\\\g<0>", printable)


def prose(value: str) -> str:
    """With plain names in `backticks` set as code."""
    pieces = re.split(r"(?<!`)`([\w.\[\], ]{1,40})`(?!`)", value)
    return "".join(f"`{piece}`" if at % 2 else text(piece) for at, piece in enumerate(pieces))


def listing(code: str, language: str = "stan") -> str:
    code = "".join(letter for letter in code.expandtabs(4) if letter.isprintable() or letter == "\n").replace(
        "{{<", "{{ <"
    )
    # Quarto's own reader takes any line that starts with a fence for one.
    code = re.sub(r"^(\s*)(?=```|~~~|:::|---)", "\\1\u200b", code.strip("\n"), flags=re.MULTILINE)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return f"{fence}{language}\n{code}\n{fence}"


def table(own: Table | None) -> str:
    if own is None:
        return ""
    widths = [
        min(28, max(len(column), *(len(row[at]) for row in own.rows)) + 3) for at, column in enumerate(own.columns)
    ]
    rule = [f":{'-' * width}" if at < own.labels else f"{'-' * width}:" for at, width in enumerate(widths)]
    lines = [list(map(text, own.columns)), rule, *([_breakable(cell) for cell in row] for row in own.rows)]
    shares = [100 * width // sum(widths) for width in widths]
    caption = f': {text(own.title)} {{tbl-colwidths="{shares}"}}'
    notes = [f"::: {{.remark}}\n{' '.join(map(prose, own.notes))}\n:::"] if own.notes else []
    return "\n\n".join(["\n".join(f"| {' | '.join(cells)} |" for cells in lines), caption, *notes])


def _breakable(cell: str) -> str:
    """A long name may break, since it would otherwise run into the next column."""
    return text(re.sub(r"\S{19,}", lambda word: "\u200b".join(re.findall(r"[^_]{1,14}_?|_", word[0])), cell))
