"""Parse text into a tree by R's grammar, and print a tree as text that parses to it again. Nothing here is run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

# How tightly each operator binds, as in R's help page `?Syntax`.
_INFIX = {
    "~": 1, "|": 2, "||": 2, "&": 3, "==": 5, "!=": 5, "<": 5, "<=": 5, ">": 5, ">=": 5, "+": 6, "-": 6, "*": 7, "/": 7,
    "%in%": 8, "%%": 8, "%/%": 8, ":": 9, "^": 11,
}  # fmt: skip
_PREFIX = {"!": 4, "+": 10, "-": 10}
COMPARISONS = frozenset(operator for operator, power in _INFIX.items() if power == _INFIX["=="])
_NAME = r"(?!\.?[0-9])(?:[A-Za-z0-9_.]|[^\x00-\x7f\s])+"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)L?|(?P<name>{_NAME}|`[^`]+`)"""
    r"""|(?P<text>"[^"\\]*"|'[^'\\]*')|(?P<sign>%in%|%%|%/%|\*\*|\|\||[=!<>]=|<-|\S)"""
)


class Unparsable(ValueError):
    """Text that the grammar does not allow. The message is a clause, to follow a colon."""


@dataclass(frozen=True)
class Node:
    """A leaf, a call, a named argument or an operator. Brackets are the operator `(`, as in R."""

    kind: Literal["number", "name", "text", "call", "argument", "operator"]
    word: str
    parts: tuple["Node", ...] = ()

    def is_operator(self, *words: str) -> bool:
        return self.kind == "operator" and self.word in words

    def is_call(self, *words: str) -> bool:
        return self.kind == "call" and self.word in words

    def walk(self) -> Iterator["Node"]:
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting += reversed(node.parts)

    def __str__(self) -> str:
        parts = [part.__str__() for part in self.parts]
        match self.kind:
            case "number":
                return self.word
            case "name":
                return self.word if re.fullmatch(_NAME, self.word) else f"`{self.word}`"
            case "text":
                return f'"{self.word}"' if "'" in self.word else f"'{self.word}'"
            case "call":
                return f"{self.word}({', '.join(parts)})"
            case "argument":
                return f"{self.word}={parts[0]}"
        if len(parts) == 1:
            return f"({parts[0]})" if self.word == "(" else self.word + parts[0]
        return (self.word if self.word in "^:" else f" {self.word} ").join(parts)


@lru_cache(maxsize=1024)  # thousands of subsets share their terms
def parse(text: str) -> Node:
    reader = _Reader(text)
    try:
        tree = reader.expression()
    except RecursionError:
        raise Unparsable("its brackets are nested too deeply") from None
    reader.expect("")
    return tree


class _Reader:
    """Precedence climbing over a stack of tokens, each a kind and its text."""

    def __init__(self, text: str) -> None:
        tokens = [(str(match.lastgroup), match[str(match.lastgroup)]) for match in _TOKEN.finditer(text)]
        self.tokens = [("sign", ""), *((kind, "^" if word == "**" else word) for kind, word in reversed(tokens))]

    @property
    def next(self) -> str:
        return self.tokens[-1][1]

    def take(self, sign: str) -> bool:
        return self.next == sign and bool(self.tokens.pop())

    def expect(self, sign: str) -> None:
        if not self.take(sign):
            raise Unparsable(f"a `{sign}` is missing") if not self.next else self.unexpected()

    def unexpected(self) -> Unparsable:
        return Unparsable(f"`{self.next}` is out of place" if self.next else "it ends too soon")

    def expression(self, weakest: int = 0) -> Node:
        left = self.operand()
        while (power := _INFIX.get(self.next, -1)) > weakest:
            if self.next in COMPARISONS and left.is_operator(*COMPARISONS):
                raise Unparsable("comparisons cannot be chained, so join them with &")
            operator = self.tokens.pop()[1]
            # Only a power groups from the right.
            left = Node("operator", operator, (left, self.expression(power - (operator == "^"))))
        return left

    def operand(self) -> Node:
        kind, word = self.tokens[-1]
        if kind == "sign" and word not in (*_PREFIX, "(", "["):
            raise self.unexpected()
        self.tokens.pop()
        if word in _PREFIX:
            return Node("operator", word, (self.expression(_PREFIX[word]),))
        if word == "(":
            inner = self.expression()
            self.expect(")")
            return Node("operator", "(", (inner,))
        if word == "[":  # Python's way to write c(...)
            return Node("call", "c", self.arguments("]"))
        if kind == "number":
            return Node("number", word)
        if kind == "text":
            return Node("text", word[1:-1])
        if word[0] != "`" and self.take("("):
            return Node("call", word, self.arguments(")"))
        return Node("name", word.strip("`"))

    def arguments(self, end: str) -> tuple[Node, ...]:
        found: list[Node] = []
        while not self.take(end):
            if found:
                self.expect("," if self.next else end)
            is_named = re.fullmatch(_NAME, self.next) and self.tokens[-2][1] == "="
            name = self.tokens.pop()[1] if is_named else ""
            found.append(Node("argument", name, (self.expression(),)) if name and self.take("=") else self.expression())
        return tuple(found)
