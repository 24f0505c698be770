"""Show a comparison as a fragment of HTML, for notebooks."""

import re
from html import escape

from stancompare.findings import Finding
from stancompare.output import brief
from stancompare.output.findings import code_lines, grouped_findings, heading_of, subjects
from stancompare.output.leading import ranked
from stancompare.output.tables.table import ResultTable
from stancompare.records import Comparison


def comparison(result: Comparison) -> str:
    is_short = brief.is_long(result)
    parts = [f"<p>{_prose(text)}</p>" for text in (brief.short_verdict(result) if is_short else result.verdict)]
    for part in brief.answers(result) if is_short else brief.parts(result):
        parts.append(_table(part) if isinstance(part, ResultTable) else _section(part[0], list(map(_prose, part[1]))))
    gathered = grouped_findings(ranked(result) if is_short else result.models, merged=is_short)
    items = [_finding(subjects(names, len(result.models)), finding) for names, finding in gathered]
    items += map(_prose, result.notes)
    changes = [_prose(f"{change.model}: {change.message}") for change in result.changes]
    sections = {"Findings": items, brief.CHANGES: changes}
    return "".join(parts) + "".join(_section(title, lines) for title, lines in sections.items() if lines)


def _prose(text: str) -> str:
    return re.sub(r"`([^`]*)`", r"<code>\1</code>", escape(text))


def _section(title: str, items: list[str]) -> str:
    return f"<p><b>{title}</b></p><ul>{''.join(f'<li>{item}</li>' for item in items)}</ul>"


def _finding(names: list[str], finding: Finding) -> str:
    code = "".join(f"<pre>{escape(line)}</pre>" for line in code_lines(finding) if line)
    return f"<b>{escape(', '.join(names))}</b>: {escape(heading_of(finding))}. {_prose(finding.message)}{code}"


def _table(table: ResultTable) -> str:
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
