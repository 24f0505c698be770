"""Read what stands before a formula's ~: the outcome, and its trials, its censoring or its standard errors."""

from collections.abc import Callable

from stancompare.formulas.expressions.grammar import Node
from stancompare.formulas.expressions.values import Unusable
from stancompare.records import Addition, Expression, Formula
from stancompare.wording import THROUGH_BRMS


def left_side(node: Node, read: Callable[[Node], Expression]) -> Formula:
    """Return a formula without terms. `read` makes an expression of the table's columns."""
    trials, addition = None, None
    if node.is_operator("|", "||"):
        call = node.parts[1]
        if node.word != "|" or not call.is_call("trials", "cens", "se") or not _takes(call, 1):
            raise Unusable(f"a bar before the ~ must be followed by just trials(n), cens(c) or se(s). {THROUGH_BRMS}")
        node, value = node.parts[0], read(call.parts[0])
        if call.word == "trials":
            trials = value
        else:
            addition = Addition.model_validate({"kind": call.word, "value": value})
    elif node.is_call("cbind"):
        if not _takes(node, 2):
            raise Unusable("cbind takes two counts, as in cbind(successes, failures)")
        node, trials = node.parts[0], read(Node("operator", "+", tuple(map(_bracketed, node.parts))))
    elif node.is_call("Surv"):
        if not _takes(node, 2):
            raise Unusable(
                "Surv takes a time and an event, without their names, as in Surv(days, died). For censoring on the "
                f"left, write days | cens(c). {THROUGH_BRMS}"
            )
        node, addition = node.parts[0], Addition(kind="Surv", value=read(node.parts[1]))
    order = None
    # Only an outcome may be `ordered`, since R gives such a predictor other contrasts.
    if node.is_call("factor", "ordered") and any(part.word == "levels" for part in node.parts[1:]):
        node, order = node.parts[0], read(Node("call", "factor", node.parts))
    if not (outcome := read(protected(node))).columns:
        raise Unusable("the outcome reads no column")
    return Formula(outcome=outcome, trials=trials, addition=addition, order=order)


def observed_columns(formula: Formula) -> set[str]:
    """Name the columns that are part of what was observed, and so can predict nothing."""
    addition = formula.addition
    return {*formula.outcome.columns, *(addition.value.columns if addition and formula.is_censored else ())}


def protected(node: Node) -> Node:
    """Put a bare operator in I(), so that the formula as it is shown reads the same."""
    return Node("call", "I", (node,)) if node.kind == "operator" else node


def _takes(call: Node, count: int) -> bool:
    return len(call.parts) == count and not any(part.kind == "argument" for part in call.parts)


def _bracketed(node: Node) -> Node:
    return Node("operator", "(", (node,)) if node.kind == "operator" else node
