"""Results for the terminal. Everything goes in as plain text, so that Rich reads no markup in users' names."""

import io
from collections.abc import Iterator

from rich import box
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from stancompare.output import groups, tables
from stancompare.output.numbers import fixed
from stancompare.records import Checked, Comparison, Groups, ModelResult

WIDEST = 100
_COLOURS = {"withheld": "red", "corrected": "yellow", "note": "dim"}


def show(parts: list[RenderableType], *, stderr: bool = False) -> None:
    console = Console(stderr=stderr, force_jupyter=False)
    console.print(Group(*parts), width=min(console.width, WIDEST))


def as_text(parts: list[RenderableType], width: int = 80) -> str:
    out = io.StringIO()
    Console(file=out, width=width, color_system=None, force_jupyter=False).print(Group(*parts))
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())


def comparison(result: Comparison) -> list[RenderableType]:
    outcomes = dict.fromkeys(
        model.outcome.description.split(", as")[0] for model in result.models.values() if model.outcome
    )
    about = f": {next(iter(outcomes))}" if len(outcomes) == 1 and ":" not in result.run.data else ""
    parts: list[RenderableType] = [_prose(f"{result.run.data}{about}. Seed {result.run.settings.seed}.", "dim")]
    for at, paragraph in enumerate(result.verdict):
        parts += [Text(), _prose(paragraph, "bold" if at == 0 else "")]
    for table in (tables.comparison(result), tables.evidence(result), tables.loo(result), tables.sampling(result)):
        parts += _table(table) if table else []
    if priors := {name: model.prior for name, model in result.models.items() if model.prior}:
        parts += [
            Text(),
            Text("Priors", "bold"),
            *(_indented(_prose(f"{name}: {prior}")) for name, prior in priors.items()),
        ]
    return parts + list(findings(result.models, result.notes))


def grouped(result: Groups) -> list[RenderableType]:
    parts = [
        _prose(f"{result.run.data}. Seed {result.run.settings.seed}.", "dim"),
        Text(),
        _prose(groups.summary(result), "bold"),
    ]
    problems = [_indented(_prose(line)) for line in groups.problems(result, 10)]
    return [
        *parts,
        *_table(groups.overview(result, 40)),
        *([Text(), Text("Problems", "bold"), *problems] if problems else []),
    ]


def checked(result: Checked) -> list[RenderableType]:
    rows = [
        [name, model.evidence.status, fixed(model.evidence.log_prior_mass, 4)] for name, model in result.models.items()
    ]
    return [
        *_table(tables.Table("Audit", ["model", "status", "log prior mass"], rows, labels=2)),
        *findings(result.models, result.notes),
    ][1:]


def findings(models: dict[str, ModelResult], notes: list[str]) -> Iterator[RenderableType]:
    grouped = tables.grouped_findings(models)
    if grouped or notes:
        yield from (Text(), Text("Findings", "bold"))
    for names, found in grouped:
        yield _indented(
            Text.assemble(f"{_plain(', '.join(names))}: ", (tables.heading_of(found), _COLOURS[found.level]))
        )
        yield _indented(_prose(found.message), 4)
        if found.source:
            yield _indented(Text(_plain(f"{found.file}, line {found.line}:  {found.source}"), "cyan"), 4)
        if found.instead:
            yield _indented(
                Text(_plain(f"{'write' if found.level == 'withheld' else 'same as'}:  {found.instead}"), "green"), 4
            )
    yield from (_indented(_prose(note)) for note in notes)


def _plain(text: str) -> str:
    """A control character in a name could steer the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text)


def _prose(text: str, style: str = "") -> Text:
    return Text(_plain(text), style)


def _indented(part: RenderableType, by: int = 2) -> RenderableType:
    return Padding(part, (0, 0, 0, by), expand=False)


def _table(table: tables.Table) -> list[RenderableType]:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="")
    for at, column in enumerate(table.columns):
        # A number is never cut or broken. A long name gives way instead.
        drawn.add_column(column, justify="left" if at < table.labels else "right", no_wrap=at > 0, overflow="fold")
    for row in table.rows:
        drawn.add_row(*map(_prose, row))
    return [
        Text(),
        _prose(table.title, "bold"),
        _indented(drawn),
        *(_indented(_prose(note, "dim")) for note in table.notes),
    ]
