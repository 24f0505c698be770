"""Read the expressions in results that were saved when transforms were Python, if they mean the same in R."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from stancompare.formulas.expressions.grammar import COMPARISONS, Node, parse
from stancompare.formulas.expressions.values import Unusable


def check_same_in_r(tree: Node) -> None:
    for node in tree.walk():
        logical = [_is_logical(part) for part in node.parts]
        if node.is_operator("&", "|"):  # Python binds these tighter than a comparison
            differs = not all(logical) or any(part.is_operator(*COMPARISONS) for part in node.parts)
        elif node.is_operator("(", *COMPARISONS) or node.is_call("I", "C", "factor"):
            differs = False
        elif node.is_call("np.where"):
            differs = any(logical[1:])
        else:  # NumPy keeps logical values logical, so that + is "or", and takes a second argument of log as its output
            differs = (any(logical) and all(logical)) or (node.is_call("log") and len(node.parts) > 1)
        if differs:
            raise Unusable(f"`{node}` now means what it does in R")


def saved_state(call: Node, transforms: Mapping[str, Any]) -> Any:
    """Return a transform's state, which was kept under its Python spelling, with `_` for each sign in a name."""
    wanted = _with_python_names(call)
    return next((state for text, state in transforms.items() if parse(text) == wanted), None)


def _with_python_names(node: Node) -> Node:
    word = re.sub(r"\W|^(?=\d)", "_", node.word) if node.kind == "name" and node.word[:3] != "np." else node.word
    return replace(node, word=word, parts=tuple(map(_with_python_names, node.parts)))


def _is_logical(node: Node) -> bool:
    if node.is_operator("(") or node.is_call("I"):
        return _is_logical(node.parts[0])
    return node.is_operator("&", "|", *COMPARISONS)
