"""Read the text of a formula. Formulaic expands the fixed terms, and this module adds varying terms and offsets.

Only what the user typed is ever parsed. A column that `.` brings in is looked up by its name, and is never code.
"""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stancompare.errors import InputError
from stancompare.inputs.cells import no_such
from stancompare.inputs.tables import Table
from stancompare.records import Expression, Formula, Term

_QUOTED = re.compile(r"`([^`]*)`")
_NAME_OR_TEXT = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|[^\W\d][\w.]*|\^""")


def is_formula(model: str | Path) -> bool:
    return isinstance(model, str) and "~" in model and not model.endswith((".stan", ".toml"))


def functions() -> dict[str, Any]:
    """Return what a formula may call: formulaic's transforms, and a few more under the names that they have in R."""
    from formulaic.transforms import TRANSFORMS

    further = {name: getattr(np, name) for name in ("sqrt", "abs", "log1p", "sin", "cos", "pi")}
    return {**TRANSFORMS, **further, "factor": TRANSFORMS["C"], "logit": lambda share: np.log(share / (1 - share))}


def parse_formula(text: str, table: Table, reserved: Collection[str] = ()) -> Formula:
    """Parse a formula of this table's columns. `.` stands for all that are neither `reserved` nor used otherwise."""
    from formulaic.errors import FormulaicError

    try:
        return _Parser(text, table).formula(reserved)
    except (FormulaicError, SyntaxError) as error:
        reason = (error.msg if isinstance(error, SyntaxError) else str(error)).splitlines()[0].rstrip(".")
        raise InputError(f"The formula `{text}` cannot be read: {reason}.") from None


class _Parser:
    """A formula is handled as a list of words, each an operator, a bracket, a number, a `name` or some {code}."""

    def __init__(self, text: str, table: Table) -> None:
        self.text, self.table = text, table

    def refusal(self, problem: str) -> InputError:
        return InputError(f"In `{self.text}`, {problem}")

    def formula(self, reserved: Collection[str]) -> Formula:
        sides = _split(list(self.words()), "~")
        if len(sides) != 2 or not all(sides):
            raise self.refusal("there must be one ~, with the outcome before it and terms after it, as in y ~ x.")
        outcome, trials = self.outcome(sides[0])
        fixed, varying, offsets = self.parts(sides[1])
        special = [outcome, *filter(None, [trials]), *offsets]
        taken = {*reserved, *(name for expression in special for name in expression.columns)}
        taken |= {name for term in varying for name in term.group}
        has_intercept, terms = self.expanded(fixed, [name for name in self.table.names if name not in taken])
        if terms and not has_intercept:
            raise self.refusal(
                "the intercept is removed, but the priors of fixed terms need one. Leave out the 0 or -1."
            )
        formula = Formula(
            outcome=outcome,
            trials=trials,
            offsets=tuple(offsets),
            terms=(*terms, *varying),
            has_intercept=has_intercept,
        )
        for term in formula.terms:
            if (set(term.columns) - set(trials.columns if trials else ())) & set(outcome.columns):
                raise self.refusal(f"the term `{term.label}` reads the outcome. A column cannot predict itself.")
        if any(set(offset.columns) & set(outcome.columns) for offset in offsets):
            raise self.refusal("an offset reads the outcome. A column cannot predict itself.")
        return formula.model_copy(update={"terms": tuple({term.key: term for term in formula.terms}.values())})

    def words(self) -> Iterator[str]:
        from formulaic.parser.algos import tokenize

        for token in tokenize(self.text):
            kind = token.kind and token.kind.name
            if kind == "OPERATOR":
                yield from re.findall(r"\|\||\*\*|%in%|in|\S", token.token)
            elif kind == "PYTHON":
                yield f"{{{_NAME_OR_TEXT.sub(self.as_python, token.token)}}}"
            else:
                yield f"`{token.token}`" if kind == "NAME" else token.token

    def as_python(self, word: re.Match[str]) -> str:
        """Read a power, and a column's name with a point in it, as R does."""
        if word[0] == "^":
            return "**"
        return f"`{word[0]}`" if "." in word[0] and word[0] in self.table.names else word[0]

    def outcome(self, words: list[str]) -> tuple[Expression, Expression | None]:
        """Return the outcome and the number of trials, from `y`, `y | trials(n)` or `cbind(successes, failures)`."""
        trials = None
        if len(words) == 3 and words[1] == "|" and (count := re.fullmatch(r"\{trials\((.+)\)\}", words[2])):
            outcome, trials = self.word(words[0]), self.code(count[1])
        elif len(words) != 1:
            raise self.refusal("the outcome must be one column, a function of one such as log(y), or y | trials(n).")
        elif pair := re.fullmatch(r"\{cbind\(([^,]+),(.+)\)\}", words[0]):
            return self.code(pair[1]), self.code(f"{pair[1].strip()} + ({pair[2].strip()})")
        else:
            outcome = self.word(words[0])
        if not outcome.columns:
            raise self.refusal("the outcome reads no column.")
        return outcome, trials

    def parts(self, words: list[str]) -> tuple[list[str], list[Term], list[Expression]]:
        """Take the varying terms and the offsets out of the right side, and return the words that are left first."""
        summands, varying, offsets = [], [], []
        for summand in _split(words, "+"):
            first, *removed = _split(summand, "-")
            if len(first) == 1 and (offset := re.fullmatch(r"\{offset\((.+)\)\}", first[0])):
                offsets.append(self.code(offset[1]))
            elif first[:1] == ["("] and first[-1] == ")" and {"|", "||"} & set(first):
                varying += self.varying(first[1:-1])
            else:
                summands += ["+", *summand]
                continue
            summands += [word for part in removed for word in ("-", *part)]
        if any(word in ("|", "||") or word.startswith("{offset(") for word in summands):
            raise self.refusal("an offset or a varying term must be added by itself, as in y ~ x + (1 | group).")
        return ["1", *summands], varying, offsets

    def varying(self, words: list[str]) -> list[Term]:
        bar = "||" if "||" in words else "|"
        if len(sides := _split(words, bar)) != 2 or not all(sides):
            raise self.refusal("a varying term must be like (1 | group) or (0 + x | group).")
        has_intercept, slopes = self.expanded(sides[0])
        effects = [*([()] if has_intercept else []), *(slope.factors for slope in slopes)]
        groups = self.expanded(sides[1])[1]
        if not effects or not groups or not all(part.is_column for group in groups for part in group.factors):
            raise self.refusal("a varying term needs an effect before the bar, and a column after it: (1 | group).")
        if len(effects) > 1 and bar == "|":
            raise self.refusal(
                "one bar asks for correlated effects, whose correlation has no default prior. Write || for "
                "independent effects, as in (1 + x || group)."
            )
        return [Term(factors=factors, group=group.columns) for group in groups for factors in effects]

    def expanded(self, words: list[str], dot: Sequence[str] = ()) -> tuple[bool, list[Term]]:
        """Return whether some words have an intercept, and their other terms, with interactions last."""
        import formulaic

        if "." in words and "1" in dot:
            raise self.refusal("the column `1` cannot be told from the intercept. Rename it.")
        context = {"__formulaic_variables_available__": list(dot)}
        parsed: Any = formulaic.Formula.from_spec(f"~ {' '.join(words)}", context=context)
        terms = []
        for term in parsed:
            factors = [(factor.eval_method.name, factor.expr) for factor in term.factors]
            if factors != [("LITERAL", "1")]:
                parts = (self.column(text) if how == "LOOKUP" else self.code(text) for how, text in factors)
                terms.append(Term(factors=tuple(parts)))
        if constant := [part.text for term in terms for part in term.factors if not part.columns]:
            raise self.refusal(f"`{constant[0]}` reads no column. For arithmetic, write as in I(2 * x).")
        return len(terms) < len(parsed), terms

    def word(self, word: str) -> Expression:
        return self.code(word[1:-1] if word.startswith("{") else word)

    def column(self, name: str) -> Expression:
        if name not in self.table.names:
            raise no_such(self.table.origin, "column", name, self.table.names)
        return Expression(text=name, columns=(name,))

    def code(self, text: str) -> Expression:
        """Find the columns that some Python reads."""
        text = text.strip()
        if quoted := _QUOTED.fullmatch(text):
            return self.column(quoted[1])
        nodes = list(ast.walk(ast.parse(_QUOTED.sub("(0)", text), mode="eval")))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        names, known = _QUOTED.findall(text), functions()
        for node in (node for node in nodes if isinstance(node, ast.Name)):
            if node in called and node.id not in known:
                raise self.refusal(
                    f"there is no function `{node.id}`. The usual ones are log, sqrt, poly, bs, C and I, and NumPy's "
                    "are written as in np.tanh."
                )
            if node not in called and (node.id in self.table.names or node.id not in known):
                names.append(node.id)
        return Expression(text=text, columns=tuple(self.column(name).text for name in dict.fromkeys(names)))


def _split(words: list[str], operator: str) -> list[list[str]]:
    """Split at an operator, wherever it is outside all brackets."""
    parts: list[list[str]] = [[]]
    depth = 0
    for word in words:
        depth += {"(": 1, ")": -1}.get(word, 0)
        if word == operator and not depth:
            parts.append([])
        else:
            parts[-1].append(word)
    return parts
