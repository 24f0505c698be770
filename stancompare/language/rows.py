"""A program that evaluates some of the user's statements on a few rows of the data, with other values of the outcome.

It is how the audit asks Stan itself whether a hand-written likelihood adds up to 1. Its parameters are the user's,
followed by the question: which statements, which rows and columns, and the last row's new values. Its one generated
quantity is what those statements then add to the target.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from stancompare.language import syntax as s
from stancompare.language.flatten import PREFIX, Flat
from stancompare.language.printer import show, show_type
from stancompare.language.rewrite import FlatText, assembled, inside
from stancompare.language.source import Line, Source

COUNT = f"{PREFIX}count"
"""Data: how many rows in succession one evaluation answers for. Only the first gets new values."""
_QUESTION, _CHOSEN, _ROW, _ANSWER = (PREFIX + name for name in ("question", "chosen", "row", "answer"))


@dataclass(frozen=True)
class RowProgram:
    """What to write. The outcomes are data variables whose first dimension is the data variable `rows`."""

    flat: Flat
    statements: Sequence[s.Increment]
    outcomes: Sequence[str]
    rows: str
    columns: str | None
    """The data variable that is an outcome's last dimension, if that may be shortened too."""


def write_row_program(source: Source, program: s.Program, plan: RowProgram) -> Source:
    outcomes = [next(node for node in program.declared("data") if node.name == name) for name in plan.outcomes]
    blocks = {title: inside(source, title) for title in ("functions", "data")}
    blocks["data"].append(Line(f"int {COUNT};"))
    blocks["transformed data"] = list(map(Line, FlatText().body(plan.flat.transformed_data)))
    inputs = [f"vector[3] {_QUESTION}; vector[{len(plan.statements)}] {_CHOSEN};"]
    inputs += [f"vector[{_cells_in_row(node)}] {PREFIX}new_{node.name};" for node in outcomes]
    blocks["parameters"] = [*inside(source, "parameters"), *map(Line, inputs)]
    blocks["generated quantities"] = [
        Line(f"vector[{COUNT}] {_ANSWER} = zeros_vector({COUNT}); for ({PREFIX}at in 1:{COUNT}) {{"),
        Line(f"int {_ROW} = to_int({_QUESTION}[1]) + {PREFIX}at - 1;"),
        *map(Line, _Shortened(program, plan).lines()),
        Line("}"),
    ]
    return assembled(blocks)


def _cells_in_row(outcome: s.Declare) -> str:
    return " * ".join(["1", *(f"({show(dim)})" for dim in outcome.sized.dims[1:])])


class _Shortened(FlatText):
    """Prints the flat program with a local copy of each variable that the question changes."""

    def __init__(self, program: s.Program, plan: RowProgram) -> None:
        super().__init__()
        flat = plan.flat
        self.plan, self.model = plan, flat.model
        self.top_level = (*program.block("data"), *flat.transformed_data, *program.block("parameters"))
        # Other transformed data, such as centred predictors, are cut from those of the whole data.
        self.by_rows = _spread({plan.rows}, flat.transformed_data, integers_only=True)
        self.sizes = self.by_rows | _spread({plan.columns or plan.rows}, flat.transformed_data, integers_only=True)
        self.recomputed = (self.sizes | _spread(plan.outcomes, flat.transformed_data)) - set(plan.outcomes)
        declared = [node for node in self.top_level if isinstance(node, s.Declare)]
        self.cut = {node.name for node in declared if _names(node.sized.dims) & self.sizes} - self.recomputed

    def local(self, text: str) -> str:
        return re.sub(rf"(?<![\w.])({'|'.join(self.recomputed | self.cut)})\b(?!\()", rf"{PREFIX}local_\1", text)

    def lines(self) -> Iterator[str]:
        for node in self.top_level:
            if isinstance(node, s.Declare) and node.name in (self.plan.rows, self.plan.columns):
                size = f"to_int({_QUESTION}[{2 if node.name == self.plan.rows else 3}])"
                yield f"int {self.local(node.name)} = {size};"
            elif isinstance(node, s.Declare) and node.name in self.cut:
                yield from self.cut_copy(node)
            elif _assigned(node) & self.recomputed:
                yield from map(self.local, self.statement(node))
        yield from map(self.local, self.body(self.model))

    def cut_copy(self, node: s.Declare) -> Iterator[str]:
        skipped = f"{_ROW} - {self.local(self.plan.rows)}"
        starts = [skipped if _names([dim]) & self.by_rows else "0" for dim in node.sized.dims]
        sizes = [self.local(f"({show(dim)})") for dim in node.sized.dims]
        spans = ", ".join(f"({start} + 1):({start} + {size})" for start, size in zip(starts, sizes, strict=True))
        yield f"{self.local(f'{show_type(node.sized)} {node.name}')} = {node.name}[{spans}];"
        if node.name in self.plan.outcomes:
            loops, indices, position = "", [sizes[0]], "0"
            for axis, (dim, size) in enumerate(zip(node.sized.dims[1:], sizes[1:], strict=True)):
                loops += f"for ({PREFIX}axis_{axis} in 1:{size}) "
                indices.append(f"{PREFIX}axis_{axis}")
                position = f"({position}) * ({show(dim)}) + {indices[-1]} - 1"
            value = f"{'to_int' if node.sized.type.base == 'int' else ''}({PREFIX}new_{node.name}[{position} + 1])"
            yield f"if ({PREFIX}at == 1) {loops}{self.local(node.name)}[{', '.join(indices)}] = {value};"

    def statement(self, node: s.Statement) -> Iterator[str]:
        if isinstance(node, s.Increment) and node in self.plan.statements:
            value = f"sum({show(node.value)})" if node.value.type.rank else show(node.value)
            yield f"if ({_CHOSEN}[{self.plan.statements.index(node) + 1}] > 0) {_ANSWER}[{PREFIX}at] += {value};"
        yield from super().statement(node)


def _names(expressions: Iterable[s.Expr]) -> set[str]:
    return {part.name for expr in expressions for part in s.subexpressions(expr) if isinstance(part, s.Name)}


def _assigned(statement: s.Statement) -> set[str]:
    """Name the variables that a top-level statement declares or changes."""
    targets = [node.target for node in s.statements((statement,)) if isinstance(node, s.Assign)]
    for at, target in enumerate(targets):
        while isinstance(target, s.Index):
            targets[at] = target = target.base
    return {statement.name} if isinstance(statement, s.Declare) else _names(targets)


def _spread(start: Iterable[str], body: s.Body, *, integers_only: bool = False) -> set[str]:
    """Name the variables of `body` that are worked out from those in `start`, and those in `start` too."""
    declared = {node.name: node.sized.type for node in body if isinstance(node, s.Declare)}
    reached, before = set(start), 0
    while len(reached) > before:
        before = len(reached)
        for statement in body:
            assigned = _assigned(statement) & declared.keys()
            read = _names(expr for node in s.statements((statement,)) for expr in s.expressions(node))
            if read & reached and (not integers_only or all(declared[name] == s.INT for name in assigned)):
                reached |= assigned
    return reached
