"""A comparison as a fragment of HTML, for notebooks."""

import re
from html import escape

from stancompare.output import tables
from stancompare.records import Comparison


def comparison(result: Comparison) -> str:
    parts = [f"<p>{_prose(paragraph)}</p>" for paragraph in result.verdict]
    parts += [
        _table(table) for table in (tables.comparison(result), tables.evidence(result), tables.loo(result)) if table
    ]
    items = [
        f"<li><b>{escape(', '.join(names))}</b>: {escape(tables.heading_of(found))}. {_prose(found.message)}"
        + (f"<pre>{escape(f'{found.file}, line {found.line}: {found.source}')}</pre>" if found.source else "")
        + "</li>"
        for names, found in tables.grouped_findings(result.models)
    ]
    return "".join([*parts, "<ul>", *items, *(f"<li>{_prose(note)}</li>" for note in result.notes), "</ul>"])


def _prose(text: str) -> str:
    return re.sub(r"`([^`]*)`", r"<code>\1</code>", escape(text))


def _table(table: tables.Table) -> str:
    head = "".join(f"<th>{escape(column)}</th>" for column in table.columns)
    body = "".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in table.rows)
    notes = "".join(f"<p><small>{_prose(note)}</small></p>" for note in table.notes)
    return f"<h4>{escape(table.title)}</h4><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{notes}"
