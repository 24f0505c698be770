"""Write text as Quarto Markdown in which it stays text.

Quarto acts on raw HTML and Typst, on images, on citations and on shortcodes, the last even inside code.
"""

import re
import string

from stancompare.output.tables.table import ResultTable

_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
_POWER = re.compile(r"(?<![\w.])(\d(?:\.\d+)?)e\+?(-?)0*(\d+)(?!\w|\.\w)")
_MINUS = re.compile(r"(?<![^\s(])-(?=\d|BIC)")


def text(value: object) -> str:
    printable = "".join(letter if letter.isprintable() or letter == "\xa0" else " " for letter in str(value))
    return _PUNCTUATION.sub(r"\\\g<0>", printable)


def prose(value: str) -> str:
    """Escape a sentence, typeset its numbers, and set apart its flags and the names in `backticks`."""
    pieces = re.split(r"(?<!`)`([^`]+)`(?!`)|(?<!\S)(--[a-z][a-z-]+)", value)
    return "".join(name(piece) if at % 3 else _typeset(piece) for at, piece in enumerate(pieces) if piece)


def name(value: str) -> str:
    """Set a name as code if it is too plain to mean anything to Quarto there, and otherwise in quotes."""
    return f"`{value}`" if re.fullmatch(r"([\w.\[\], ()+*/=~;:|>-]|<(?=[ =\d-]))+", value) else f"“{text(value)}”"


def _typeset(value: str) -> str:
    first, *rest = _POWER.split(_MINUS.sub("\N{MINUS SIGN}", value).replace(" ± ", "\xa0±\xa0"))
    pieces = [text(first)]
    for mantissa, sign, exponent, after in zip(*[iter(rest)] * 4, strict=True):
        power = sign.replace("-", "\N{MINUS SIGN}") + exponent
        pieces.append(f"{text(mantissa)}\N{MULTIPLICATION SIGN}10^{power}^{text(after)}")
    return "".join(pieces)


def listing(code: str, language: str = "stan") -> str:
    code = "".join(letter for letter in code.expandtabs(4) if letter.isprintable() or letter == "\n")
    code = code.replace("{{<", "{{ <")
    # Quarto's own reader takes any line that starts with a fence for one.
    code = re.sub(r"^(\s*)(?=```|~~~|:::|---)", "\\1\u200b", code.strip("\n"), flags=re.MULTILINE)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return f"{fence}{language}\n{code}\n{fence}"


def table(shown: ResultTable) -> str:
    head, *rows = shown.texts()
    sizes = [max(len(row[at]) for row in rows) for at in range(len(head))]
    # A long name may wrap. A number may not, and is never that long.
    widths = [max(size, len(title)) + 2 for size, title in zip(sizes, head, strict=True)]
    widths = [min(width, max(28, 96 - sum(min(other, 28) for other in widths) + 28)) for width in widths]
    rule = [f":{'-' * width}" if at < shown.labels else f"{'-' * width}:" for at, width in enumerate(widths)]
    body = [[text(cell) if at < shown.labels else _typeset(cell) for at, cell in enumerate(row)] for row in rows]
    if shown.labels > 1:
        for at in range(1, len(rows)):
            if rows[at][0] == rows[at - 1][0] and rows[at][1] != rows[at - 1][1]:
                body[at][0] = ""
    lines = "\n".join(f"| {' | '.join(cells)} |" for cells in (list(map(_typeset, head)), rule, *body))
    shares = [100 * width // sum(widths) for width in widths]
    shares[0] += 100 - sum(shares)
    parts = [f"::: {{.table-title}}\n{text(shown.title)}\n:::", lines, f': {{tbl-colwidths="{shares}"}}']
    parts += [f"::: {{.small-print}}\n{prose(note)}\n:::" for note in shown.notes]
    # In print, a short table stays on one page with its title and notes.
    whole = "\n\n".join(parts)
    return f"::: {{.together}}\n{whole}\n:::" if len(rows) <= 25 else whole
