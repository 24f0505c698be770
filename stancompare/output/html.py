"""A comparison as a fragment of HTML, for notebooks."""

import re
from html import escape

from stancompare.findings import Finding
from stancompare.output import brief
from stancompare.output.findings import grouped_findings, heading_of
from stancompare.output.tables.table import Table
from stancompare.records import Comparison


def comparison(result: Comparison) -> str:
    parts = [f"<p>{_prose(paragraph)}</p>" for paragraph in result.verdict]
    for part in brief.parts(result):
        parts.append(_table(part) if isinstance(part, Table) else _section(part[0], list(map(_prose, part[1]))))
    items = [_finding(names, found) for names, found in grouped_findings(result.models)]
    items += map(_prose, result.notes)
    return "".join(parts) + _section("Findings", items) * bool(items)


def _prose(text: str) -> str:
    return re.sub(r"`([^`]*)`", r"<code>\1</code>", escape(text))


def _section(title: str, items: list[str]) -> str:
    return f"<p><b>{title}</b></p><ul>{''.join(f'<li>{item}</li>' for item in items)}</ul>"


def _finding(names: list[str], found: Finding) -> str:
    lines = [f"{found.file}, line {found.line}:  {found.source}"] * bool(found.source)
    lines += [f"{'write' if found.level == 'withheld' else 'same as'}:  {found.instead}"] * bool(found.instead)
    code = "".join(f"<pre>{escape(line)}</pre>" for line in lines)
    return f"<b>{escape(', '.join(names))}</b>: {escape(heading_of(found))}. {_prose(found.message)}{code}"


def _table(table: Table) -> str:
    def line(row: list[str], tag: str) -> str:
        sides = ["left"] * table.labels + ["right"] * (len(row) - table.labels)
        cells = (
            f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>' for cell, side in zip(row, sides, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    head, *rows = table.texts()
    body = "".join(line(row, "td") for row in rows)
    notes = "".join(f"<p><small>{_prose(note)}</small></p>" for note in table.notes)
    title = f"<p><b>{escape(table.title)}</b></p>"
    return f"{title}<table><thead>{line(head, 'th')}</thead><tbody>{body}</tbody></table>{notes}"
