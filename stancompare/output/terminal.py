"""Show results on the terminal. All goes in as plain text, so that Rich reads no markup in users' names."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from stancompare.output import brief, groups, plans
from stancompare.output.findings import code_lines, grouped_findings, heading_of, subjects
from stancompare.output.leading import ranked
from stancompare.output.tables import questions
from stancompare.output.tables.table import ResultTable
from stancompare.records import Change, Checked, Comparison, Groups, ModelResult, Planning, Predictions
from stancompare.rounding import counted, fixed
from stancompare.wording import displayable

WIDEST = 100
LONG_NAME = 30
"""For a name longer than this, narrower headings would not make enough room."""
MOST_LINES = 8
"""So many lines of an edit are enough to recognise it."""
_COLOURS = {"withheld": "red", "corrected": "yellow", "note": "dim"}


def show(parts: list[RenderableType], *, stderr: bool = False) -> None:
    console = Console(stderr=stderr, force_jupyter=False)
    console.print(Group(*parts), width=min(console.width, WIDEST))


def as_text(parts: list[RenderableType], width: int = 80) -> str:
    out = io.StringIO()
    Console(file=out, width=width, color_system=None, force_jupyter=False).print(Group(*parts))
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())


def comparison(result: Comparison, *, full: bool = False) -> list[RenderableType]:
    parts: list[RenderableType] = [_prose(f"{brief.about(result)}. Seed {result.run.settings.seed}.", "dim")]
    is_short = brief.is_long(result) and not full
    for at, paragraph in enumerate(brief.short_verdict(result) if is_short else result.verdict):
        parts += [Text(), _prose(paragraph, "bold" if at == 0 else "")]
    for part in brief.answers(result) if is_short else brief.parts(result):
        parts += _table(part) if isinstance(part, ResultTable) else _section(*part)
    parts += findings(ranked(result) if is_short else result.models, result.notes, merged=is_short)
    parts += _changes(result.changes)  # last, where a long output leaves the eye
    return [*parts, Text(), _prose(brief.MORE, "dim")] if is_short else parts


def grouped(result: Groups) -> list[RenderableType]:
    about = _prose(f"{result.run.data}. Seed {result.run.settings.seed}.", "dim")
    parts: list[RenderableType] = [about, Text(), _prose(groups.summary(result), "bold")]
    terms, has_reference = groups.terms(result, 40), any(group.reference for group in result.groups.values())
    tables = [terms, groups.overview(result, 40) if has_reference or not terms else None]
    tables.append(groups.coefficients(result, 15))
    tables.insert(0, questions.hypotheses_by_group(result, 40))
    parts += [part for table in tables if table for part in _table(table)]
    return [*parts, *_section("Problems", groups.problems(result, 10))]


def planned(plan: Planning) -> list[RenderableType]:
    parts: list[RenderableType] = [_prose(f"{plans.about(plan)} Seed {plan.run.settings.seed}.", "dim")]
    for at, paragraph in enumerate(plan.verdict):
        parts += [Text(), _prose(paragraph, "bold" if at == 0 else "")]
    parts += [*_table(plans.shares(plan)), *_section("True values", plans.truths(plan))]
    return [*parts, *_section("Withheld studies", plan.withheld), *findings(plans.corrected(plan), plan.notes)]


def predicted(predictions: Predictions) -> list[RenderableType]:
    tables = [part for table in questions.of_predictions(predictions, 20) for part in _table(table)]
    return [_prose(questions.about_predictions(predictions), "bold"), *tables, *_section("Notes", predictions.notes)]


def checked(result: Checked) -> list[RenderableType]:
    evidences = {name: model.evidence for name, model in result.models.items()}
    rows = [[name, evidence.status, fixed(evidence.log_prior_mass, 4)] for name, evidence in evidences.items()]
    columns = {"model": "model", "status": "status", "log prior mass": "log_prior_mass"}
    return [*_table(ResultTable("Audit", columns, rows, labels=2)), *findings(result.models, result.notes)][1:]


def findings(models: dict[str, ModelResult], notes: list[str], *, merged: bool = False) -> Iterator[RenderableType]:
    gathered = grouped_findings(models, merged=merged)
    if gathered or notes:
        yield from (Text(), Text("Findings", "bold"))
    for names, finding in gathered:
        heading = displayable(heading_of(finding)), _COLOURS[finding.level]
        yield _indented(Text.assemble(f"{displayable(', '.join(subjects(names, len(models))))}: ", heading))
        yield _indented(_prose(finding.message), 4)
        for line, colour in zip(code_lines(finding), ("cyan", "green"), strict=True):
            if line:
                yield _indented(_prose(line, colour), 4)
    yield from (_indented(_prose(note)) for note in notes)


def _changes(changes: list[Change]) -> Iterator[RenderableType]:
    if changes:
        yield from (Text(), Text(brief.CHANGES, "bold"))
    for change in changes:
        yield _indented(_prose(f"{change.model}: {change.message}"))
        for line in change.lines[:MOST_LINES]:
            yield _indented(_prose(line, "green" if line.startswith("+") else "red"), 4)
        if more := len(change.lines[MOST_LINES:]):
            yield _indented(_prose(f"and {counted(more, 'more line')}", "dim"), 4)


def _prose(text: str, style: str = "") -> Text:
    return Text(displayable(text), style)


def _indented(part: RenderableType, by: int = 2) -> RenderableType:
    return Padding(part, (0, 0, 0, by), expand=False)


def _section(title: str, lines: list[str]) -> list[RenderableType]:
    return [Text(), Text(title, "bold"), *(_indented(_prose(line)) for line in lines)] if lines else []


def _table(table: ResultTable) -> list[RenderableType]:
    notes = [_indented(_prose(note, "dim")) for note in table.notes]
    return [Text(), _prose(table.title, "bold"), _Grid(table), *notes]


@dataclass(frozen=True)
class _Grid:
    """A number is never cut or broken. A name that leaves too little room for them gets a line of its own."""

    table: ResultTable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        rows = [[displayable(cell).replace("\n", " ") for cell in row] for row in self.table.texts()]
        headings = 1
        usual = [max(size for size in map(cell_len, column) if size <= LONG_NAME) for column in zip(*rows, strict=True)]
        if sum(usual) + 2 * len(usual) > options.max_width:
            stacked = [_stacked(*column) for column in zip(*rows, strict=True)]
            if any(upper for upper, _ in stacked):
                headings, rows[:1] = 2, map(list, zip(*stacked, strict=True))
        sizes = [[cell_len(cell) for cell in column] for column in zip(*rows, strict=True)]
        widths = [max(column) for column in sizes]
        for at in sorted(range(self.table.labels), key=lambda at: -widths[at]):
            room = options.max_width - sum(widths) - 2 * len(widths) + widths[at]
            widths[at] = max(size for size in sizes[at] if size <= max(room, *sizes[at][:headings]))
        for number, row in enumerate(rows):
            line, start = "", 2
            for at, (cell, width) in enumerate(zip(row, widths, strict=True)):
                if cell_len(line) > start - 2:
                    yield Text(line, overflow="fold")
                    line = ""
                end = start + (cell_len(cell) if at < self.table.labels else width)
                line += " " * (end - cell_len(line) - cell_len(cell)) + cell
                start += width + 2
            yield Text(line, overflow="fold")
            if number == headings - 1:
                yield Text("  " + displayable("─") * (min(start - 2, options.max_width) - 2), "dim")


def _stacked(heading: str, *cells: str) -> tuple[str, str]:
    """Put a heading on two lines, if that narrows its column."""
    upper, _, lower = heading.rpartition(" ")
    return (upper, lower) if len(heading) > max(map(cell_len, cells)) else ("", heading)
