"""Read a formula as R and lme4 do: its outcome, its fixed and varying terms, and its offsets.

Only what the user typed is ever parsed. A column that `.` brings in is looked up by its name.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

from stancompare.errors import InputError
from stancompare.formulas.expressions.functions import CONSTANTS, arguments
from stancompare.formulas.expressions.grammar import Node, Unparsable, parse
from stancompare.formulas.expressions.values import OPERATORS, Unusable
from stancompare.formulas.left_side import left_side, observed_columns, protected
from stancompare.formulas.predicted import PREDICTED
from stancompare.inputs.cells import no_such
from stancompare.inputs.tables import Table
from stancompare.records import Expression, Formula, Term
from stancompare.wording import THROUGH_BRMS, joined

MOST_TERMS, MOST_FACTORS, MOST_OPERATIONS = 5000, 10, 200
"""Limits on a formula, an interaction and an expression. They stop `.^20` before it is expanded, and deep recursion."""
_PART = re.compile(r"""(?:`[^`]*`|"[^"]*"|'[^']*'|[^;])+""")

Product = tuple[Expression, ...]


def is_formula(model: str | Path) -> bool:
    return isinstance(model, str) and "~" in model and not model.endswith((".stan", ".toml"))


def parse_formula(text: str, table: Table, reserved: Collection[str] = ()) -> Formula:
    """Parse a formula of this table's columns. `.` stands for all that are neither `reserved` nor before the ~."""
    try:
        first, *others = [_sides(part) for part in _PART.findall(text) if part.strip()]
        if len({left for left, _ in others}) < len(others):
            raise Unusable("a parameter has two formulas. Join their terms with +")
        return _formula(*first, others, table, reserved)
    except Unparsable as error:
        raise InputError(f"The formula `{text}` cannot be read: {error}.") from None
    except Unusable as error:
        raise InputError(f"In `{text}`, {error}.") from None
    except RecursionError:
        raise InputError(f"The formula `{text}` cannot be read: it is nested too deeply.") from None


def _sides(text: str) -> tuple[Node, Node]:
    if text.lstrip().startswith("~") or not (tree := parse(text)).is_operator("~") or tree.parts[0].is_operator("~"):
        raise Unusable("there must be one ~, with the outcome before it and terms after it, as in y ~ x")
    return tree.parts[0], tree.parts[1]


def _terms_of(parameter: Node, right: Node, side: "_Side") -> list[Term]:
    if parameter.kind != "name" or parameter.word not in PREDICTED:
        raise Unusable(
            f"only {joined(PREDICTED, last='or')} can follow a semicolon, as in y ~ x; sigma ~ g. {THROUGH_BRMS}"
        )
    terms = side.terms(right, is_added=True)
    if side.varying or side.offsets or not side.has_intercept:
        raise Unusable(f"`{parameter}` can have only an intercept and fixed terms. {THROUGH_BRMS}")
    return [Term(factors=term.factors, of=parameter.word) for term in terms]


def _formula(
    left: Node, right: Node, others: list[tuple[Node, Node]], table: Table, reserved: Collection[str]
) -> Formula:
    bare = left_side(left, lambda node: _expression(node, table))
    counted = bare.trials.columns if bare.trials else ()
    side = _Side(table, [name for name in table.names if name not in (*reserved, *bare.columns)])
    fixed = side.terms(right, is_added=True)
    if fixed and not side.has_intercept:
        raise Unusable("the intercept is removed, but the priors of fixed terms need one. Leave out the 0 or -1")
    further = [term for other in others for term in _terms_of(*other, _Side(table, side.dot))]
    correlated = {term.key[1] for term in side.varying if term.is_correlated}
    for term, again in combinations((term for term in side.varying if term.key[1] in correlated), 2):
        if term.key[:2] == again.key[:2]:
            raise Unusable(
                f"two bars give the groups of `{term.grouping}` the effect `{term.product}`. Put their effects in one "
                "bar, or write (0 + x | group) for an independent slope"
            )
    terms = tuple({term.key: term for term in (*fixed, *side.varying, *further)}.values())
    for term in terms:
        if (set(term.columns) - set(counted)) & observed_columns(bare):
            raise Unusable(f"the term `{term.label}` reads the outcome. A column cannot predict itself")
    if any(set(offset.columns) & observed_columns(bare) for offset in side.offsets):
        raise Unusable("an offset reads the outcome. A column cannot predict itself")
    special = [name for term in side.varying for name in term.group] + [x for o in side.offsets for x in o.columns]
    for name in special if any(node == Node("name", ".") for node in right.walk()) else ():
        if any(_column(name, table) in term.factors for term in fixed):
            raise Unusable(
                f"`.` makes `{name}` a fixed term too, as it does in R. Write . - {Node('name', name)} to leave it "
                "out, or list the terms"
            )
    offsets = tuple(dict.fromkeys(side.offsets))
    return bare.model_copy(update={"offsets": offsets, "terms": terms, "has_intercept": side.has_intercept})


@dataclass
class _Side:
    """The terms after a ~, or on one side of a bar, by the rules of R's `terms.formula`."""

    table: Table
    dot: Sequence[str] = ()
    has_intercept: bool = True
    varying: list[Term] = field(default_factory=list)
    offsets: list[Expression] = field(default_factory=list)

    def terms(self, node: Node, *, is_added: bool = False) -> list[Term]:
        """Return the fixed terms, with interactions last."""
        return [Term(factors=product) for product in sorted(self.products(node, is_added), key=len)]

    def products(self, node: Node, is_added: bool, is_removed: bool = False) -> list[Product]:
        """Expand a node. `is_added` says that it stands by itself, as an offset or a varying term must."""
        if node.is_operator("+", "-"):
            return self.summed(node, is_added, is_removed)
        if node.is_call("offset") or (node.is_operator("(") and node.parts[0].is_operator("|", "||")):
            if not is_added:
                raise Unusable("an offset or a varying term must be added by itself, as in y ~ x + (1 | group)")
            if node.is_call("offset"):
                self.offsets.append(_expression(_only_argument(node), self.table))
            else:
                self.varying += _varying(node.parts[0], self.table)
            return []
        if node.is_operator("|", "||"):
            raise Unusable("a varying term must be in brackets, as in y ~ x + (1 | group)")
        if node.is_operator("("):
            return self.products(node.parts[0], is_added, is_removed)
        if node.is_operator(":", "*", "/", "%in%", "^"):
            return self.multiplied(node, is_removed)
        if node.kind == "number" and float(node.word) in (0, 1):
            self.has_intercept = bool(float(node.word)) != is_removed
            return []
        if node == Node("name", "."):
            return [(_column(name, self.table),) for name in self.dot]
        if not (expression := _expression(protected(node), self.table)).columns:
            raise Unusable(f"`{node}` reads no column. For arithmetic, write as in I(2 * x)")
        return [(expression,)]

    def summed(self, node: Node, is_added: bool, is_removed: bool) -> list[Product]:
        # A loop, since a sum of a thousand columns is a tree of that depth.
        summands = []
        while node.is_operator("+", "-") and len(node.parts) == 2:
            summands.append((node.word, node.parts[1]))
            node = node.parts[0]
        summands.append((node.word, node.parts[0]) if node.is_operator("+", "-") else ("+", node))
        total: dict[frozenset[Expression], Product] = {}
        for sign, summand in reversed(summands):
            for product in self.products(summand, is_added and sign == "+", is_removed != (sign == "-")):
                if sign == "+":
                    total.setdefault(frozenset(product), product)
                else:
                    total.pop(frozenset(product), None)
        return list(total.values())

    def multiplied(self, node: Node, is_removed: bool) -> list[Product]:
        left = self.products(node.parts[0], False, is_removed)
        right = left if node.word == "^" else self.products(node.parts[1], False, is_removed)
        if not left or not right:
            raise Unusable(f"`{node}` lacks a term on one side. For arithmetic, write I({node})")
        match node.word:
            case ":":
                return _crossed(left, right)
            case "*":
                return _distinct([*left, *right, *_crossed(left, right)])
            case "/":
                return _distinct([*left, *_crossed([sum(left, ())], right)])
            case "%in%":
                return _crossed(left, [sum(right, ())])
        power = float(node.parts[1].word) if node.parts[1].kind == "number" else 0
        if len(left) == 1 or power < 2 or power % 1:
            raise Unusable(f"^ gives the interactions of a sum, as in (a + b + c)^2. For a power, write I({node})")
        for _ in range(min(int(power), len(left)) - 1):
            right = _crossed(left, right)
        return right


def _crossed(left: list[Product], right: list[Product]) -> list[Product]:
    return _distinct(tuple(dict.fromkeys(first + second)) for first in left for second in right)


def _distinct(products: Iterable[Product]) -> list[Product]:
    found: dict[frozenset[Expression], Product] = {}
    for product in products:
        found.setdefault(frozenset(product), product)
        if len(found) > MOST_TERMS or len(product) > MOST_FACTORS:
            raise Unusable(f"there are over {MOST_TERMS:,} terms, or over {MOST_FACTORS} variables in one. Use fewer")
    return list(found.values())


def _varying(bar: Node, table: Table) -> list[Term]:
    side = _Side(table)
    slopes, groups = side.terms(bar.parts[0]), _Side(table).terms(bar.parts[1])
    effects = [*([()] if side.has_intercept else []), *(slope.factors for slope in slopes)]
    is_plain = all(part.is_column for group in groups for part in group.factors)
    if not effects or not groups or not is_plain or any(node == Node("name", ".") for node in bar.walk()):
        raise Unusable("a varying term needs an effect before the bar, and a column after it: (1 | group)")
    is_correlated, present = len(effects) > 1 and bar.word == "|", set(map(frozenset, effects))
    # Only with these is the model the same wherever each variable is 0, so that centring leaves it as in lme4.
    needed = [(), *(part for factors in effects if factors for part in combinations(factors, len(factors) - 1))]
    for part in (part for part in needed if is_correlated and frozenset(part) not in present):
        raise Unusable(
            f"correlated effects need the intercept and each part of an interaction in their bar. Add "
            f"`{Term(factors=part).product}` to it, or write || for independent effects"
        )
    return [
        Term(factors=factors, group=group.columns, is_correlated=is_correlated and bool(factors))
        for group in groups
        for factors in effects
    ]


def _only_argument(call: Node) -> Node:
    if len(call.parts) != 1 or call.parts[0].kind == "argument":
        raise Unusable(f"`{call}` must have one argument")
    return call.parts[0]


def _column(name: str, table: Table) -> Expression:
    if name not in table.names:
        raise no_such(table.origin, "column", name, table.names)
    return Expression(text=name, columns=(name,))


def _expression(tree: Node, table: Table) -> Expression:
    names = [name for name in names_in(tree) if name in table.names or name not in CONSTANTS]
    columns = [_column(name, table) for name in names]
    if tree.kind == "name" and columns:
        return columns[0]
    if columns and str(tree) in table.names:
        raise Unusable(f"{tree} is also the name of a column. Put it in backticks for that column, or rename it")
    return Expression(text=str(tree), columns=tuple(names), grammar="R")


def names_in(tree: Node) -> list[str]:
    """Return the names that an expression reads, once it is known to hold only what the tables allow."""
    nodes = list(tree.walk())
    if sum(bool(node.parts) for node in nodes) > MOST_OPERATIONS:
        raise Unusable(f"an expression has over {MOST_OPERATIONS} operations. Make it a column of the table")
    for node in nodes:
        if node.kind == "call":
            arguments(node)
        elif node.kind == "operator" and node.word not in OPERATORS:
            raise Unusable(f"`{node.word}` cannot stand inside `{tree}`")
    return list(dict.fromkeys(node.word for node in nodes if node.kind == "name"))
