"""Respell a program so that its density keeps every constant, even where Stan is asked to drop them."""

import re

from stancompare.language.source import Source, argument_ends

_STATEMENT = re.compile(r'(?:"[^"\n]*"|[^"~])*~\s*(\w+)\s*(?=\()')
_UNNORMALISED = re.compile(r'("[^"\n]*")|(?<=\w)_lup([dm]f)\b')
_OF_COUNTS = re.compile(r"bernoulli|binomial|categorical|discrete|hypergeometric|multinomial|ordered_|poisson|yule")


def keeping_constants(source: Source) -> Source:
    """Turn each `~` into `target +=`, and each `_lupdf` into `_lpdf`. The lines stay in place."""
    unnormalised = (match for match in _UNNORMALISED.finditer(source.text) if not match[1])
    source = source.edited((*match.span(), f"_lp{match[2]}") for match in unnormalised)
    text, edits = source.text, []
    for title, block in source.blocks.items():
        for extent in block.statements:
            if not (tilde := _STATEMENT.match(text, extent.start, extent.end)):
                continue
            name, closing = tilde[1], argument_ends(text, tilde.end())[-1]
            variate, arguments = tilde[0].rpartition("~")[0], text[tilde.end() + 1 : closing]
            operands = " ".join(f"({variate}{' | ' if arguments.strip() else ''}{arguments})".split())
            kind = _kind(name, text)
            if "T" not in text[closing : extent.end]:
                edits.append((extent.start, extent.end, f"target += {name}_lp{kind}{operands};"))
            elif title == "model":  # Stan allows `_lupdf` nowhere else
                constant = f" target += {name}_lp{kind}{operands} - {name}_lup{kind}{operands}; }}"
                edits += [(extent.start, extent.start, "{ "), (extent.end, extent.end, constant)]
    return source.edited(edits)


def _kind(distribution: str, text: str) -> str:
    """Return the end of the name of a distribution's function: `df` for a density, and `mf` for a mass."""
    defined = re.search(rf"\breal\s+{distribution}_lp([dm]f)\b", text)
    return defined[1] if defined else "mf" if _OF_COUNTS.search(distribution) else "df"
