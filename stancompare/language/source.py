"""Read a program's text with its includes filled in, and find where each block and statement stands in it.

stanc's tree has no positions. Its simple statements come in the order of the semicolons, so they are paired here.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from stancompare.errors import InputError
from stancompare.language.syntax import Place

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_INCLUDE = re.compile(r'"[^"\n]*"|#include\s*(?:"([^"\n]*)"|<([^>\n]*)>|(\S+))')
_TOKEN = re.compile(r'"[^"\n]*"|\w+|\S')
_PUNCTUATION = re.compile(r'"[^"\n]*"|[][(){},]')


@dataclass(frozen=True)
class Line:
    """A line of text remembers the file and the line that it came from."""

    text: str
    file: str = ""
    number: int = 0
    """0 for a line that stancompare wrote."""


@dataclass(frozen=True)
class Extent:
    """An extent locates a simple statement by offsets into the text."""

    start: int
    end: int
    top_level: bool


@dataclass(frozen=True)
class BlockExtent:
    """This locates a block, such as `model`, and its simple statements by offsets into the text."""

    start: int
    """At the start of its title."""
    opening: int
    """Just after its `{`."""
    closing: int
    """At its `}`."""
    statements: tuple[Extent, ...]


@dataclass(frozen=True)
class Source:
    """A source is a program's text, without comments and with its includes filled in."""

    lines: tuple[Line, ...]

    @cached_property
    def text(self) -> str:
        return "".join(f"{line.text}\n" for line in self.lines)

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def line_at(self, offset: int) -> Line:
        return self.lines[min(bisect_right(self._starts, offset), len(self.lines)) - 1]

    def place(self, extent: Extent) -> Place:
        line = self.line_at(extent.start)
        return Place(line.file, line.number, " ".join(self.text[extent.start : extent.end].split()))

    def between(self, start: int, end: int) -> list[Line]:
        """Return the text between two offsets, each line with its origin."""
        first = bisect_right(self._starts, start) - 1
        pieces = zip(self.text[start:end].split("\n"), self.lines[first:], strict=False)
        return [Line(text, line.file, line.number) for text, line in pieces if text.strip()]

    @cached_property
    def blocks(self) -> dict[str, BlockExtent]:
        tokens = list(_TOKEN.finditer(self.text))
        blocks, at = {}, 0
        while at < len(tokens):
            opening = _find(tokens, at, "{")
            closing = _partner(tokens, opening, "{", "}")
            title = " ".join(token[0] for token in tokens[at:opening])
            simple = _statements(tokens[opening + 1 : closing], functions=title == "functions")
            blocks[title] = BlockExtent(tokens[at].start(), tokens[opening].end(), tokens[closing].start(), simple)
            at = closing + 1
        return blocks

    def edited(self, edits: Iterable[tuple[int, int, str]]) -> "Source":
        """Put one line of new text between each pair of offsets. Every other line keeps its place."""
        text = self.text
        for start, end, new in sorted(edits, key=lambda edit: edit[:2])[::-1]:
            text = text[:start] + new + "\n" * text.count("\n", start, end) + text[end:]
        return Source(tuple(replace(line, text=new) for line, new in zip(self.lines, text.split("\n"), strict=False)))

    def explain(self, message: str) -> str:
        """Reword a message of Stan's about this text, so that it points at the user's line."""

        def located(match: re.Match[str]) -> str:
            line = self.lines[min(int(match[1]), len(self.lines)) - 1]
            return f"(in {line.file}, line {line.number})" if line.number else ""

        if "(in " not in message and (drawn := re.search(r"\b\w+_rng(?=:)", message)):  # stanli gives no place
            callers = [line for line in self.lines if line.number and re.search(rf"\b{drawn[0]}\b", line.text)]
            message += f" (in {callers[0].file}, line {callers[0].number})" if len(callers) == 1 else ""
        return re.sub(r"\(in '[^']*', line (\d+)[^)]*\)", located, message).replace("Exception: ", "").strip()


def read_source(path: Path) -> Source:
    """Read a program without its comments, so that editing one costs no compile. Includes are beside `path`."""
    return Source(tuple(_lines(path.parent, (path.name,))))


def source_of(text: str, name: str) -> Source:
    """Read a program that has no file and no includes. Messages call it `name`."""
    numbered = enumerate(_without_comments(text).split("\n"), 1)
    return Source(tuple(Line(line.rstrip(), name, number) for number, line in numbered if line.strip()))


def argument_ends(text: str, start: int) -> list[int]:
    """Return the offset of the comma or the parenthesis after each argument of the call that opens at `start`."""
    ends, depth = [], 0
    for token in _PUNCTUATION.finditer(text, start):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if not depth or (depth, token[0]) == (1, ","):
            ends.append(token.start())
        if not depth:
            break
    return ends


def _without_comments(text: str) -> str:
    return _COMMENT.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)


def _lines(folder: Path, chain: tuple[str, ...]) -> list[Line]:
    """Return the lines of the last file of `chain`, each of which includes the next."""
    *includers, name = chain
    if name in includers:
        raise InputError(f"{name} includes itself: {' -> '.join(chain)}.")
    if not (folder / name).is_file():
        wanted = f", which {includers[-1]} includes" if includers else ""
        raise InputError(f"There is no file {folder / name}{wanted}.")
    text = _without_comments((folder / name).read_text(encoding="utf-8-sig", errors="replace"))
    lines = []
    for number, line in enumerate(text.split("\n"), 1):
        at = 0
        for match in _INCLUDE.finditer(line):
            if included := match[1] or match[2] or match[3]:
                lines += [Line(line[at : match.start()], name, number), *_lines(folder, (*chain, included))]
                at = match.end()
        lines.append(Line(line[at:].rstrip(), name, number))
    return [line for line in lines if line.text.strip()]


def _statements(tokens: list[re.Match[str]], *, functions: bool) -> tuple[Extent, ...]:
    extents, at, depth, governed = [], 0, 0, False
    while at < len(tokens):
        word = tokens[at][0]
        if word in ("{", "}"):
            depth += 1 if word == "{" else -1
            at, governed = at + 1, False
        elif word in ("if", "for", "while", "profile"):
            at, governed = _partner(tokens, at + 1, "(", ")") + 1, True
        elif word == "else":
            at, governed = at + 1, True
        elif functions and depth == 0 and not governed and tokens[end := _find(tokens, at, "{", ";")][0] == "{":
            at = end
        else:
            end = _find(tokens, at, ";")
            extents.append(Extent(tokens[at].start(), tokens[end].end(), depth == 0 and not governed))
            at, governed = end + 1, False
    return tuple(extents)


def _find(tokens: list[re.Match[str]], start: int, *wanted: str) -> int:
    return next(at for at in range(start, len(tokens)) if tokens[at][0] in wanted)


def _partner(tokens: list[re.Match[str]], start: int, opening: str, closing: str) -> int:
    depth = 0
    for at in range(start, len(tokens)):
        depth += (tokens[at][0] == opening) - (tokens[at][0] == closing)
        if depth == 0:
            return at
    raise ValueError(f"{opening} is never closed")
