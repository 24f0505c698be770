"""Fill in a template from quarto/, and render the report in a folder of its own."""

import shutil
import tempfile
import warnings
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from stancompare.errors import InputError
from stancompare.output import brief, catalogue, findings, groups, markdown, methods, repeat, saved, trust, variations
from stancompare.output.figures import FIGURES, data
from stancompare.output.tables import questions
from stancompare.records import Comparison, Groups
from stancompare.tools.paths import check_writable, user_path
from stancompare.tools.quarto import quarto

FILES = resources.files("stancompare.quarto")


def render(result: Comparison | Groups, path: Path) -> Path:
    path = user_path(path)
    if path.suffix not in (".html", ".pdf"):
        raise InputError(f"A report's name must end in .html or .pdf, and {path} does not.")
    check_writable(path.parent)
    saved.check_file(path)
    renderer = quarto()
    with tempfile.TemporaryDirectory(prefix="stancompare-") as name:
        folder = Path(name)
        for style in ("report.css", "report.typ", "report.lua"):
            (folder / f"style-{style}").write_bytes((FILES / style).read_bytes())
        (folder / "report.qmd").write_text(document(result, folder), "utf-8")
        renderer.render(folder / "report.qmd", path.suffix[1:])
        path.parent.mkdir(parents=True, exist_ok=True)
        saved.write_whole(path, lambda draft: shutil.copyfile(folder / f"report{path.suffix}", draft))
    return path


def document(result: Comparison | Groups, folder: Path) -> str:
    """Return the report as Quarto Markdown, and draw its figures into the folder."""

    def drawn(name: str) -> bool:
        figure = data.groups(result) if isinstance(result, Groups) else FIGURES[name](result)
        if figure is not None:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")
                figure.savefig(folder / f"{name}.png", dpi=180)
        return figure is not None

    template, parts = (
        ("groups", _of_groups(result)) if isinstance(result, Groups) else ("report", _of_comparison(result))
    )
    parts |= {"result": result, "drawn": drawn, "mark": saved.MARK.decode(), "heading_of": findings.heading_of}
    parts["command"] = repeat.command(result.run, parts["models"])
    parts["references"] = methods.references(parts["methods"])
    return _environment().get_template(f"{template}.qmd.jinja").render(parts)


def _of_comparison(result: Comparison) -> dict[str, Any]:
    return {
        "about": brief.about(result),
        "models": result.models,
        "programs": {name: model.program for name, model in result.models.items()},
        "has_densities": bool(data.with_group(result, "fitted")),
        "methods": methods.paragraph(result.run, [result]),
        "findings": findings.grouped_findings(result.models),
        "notes": result.notes,
        "table_of": lambda name, **limits: catalogue.TABLES[name](result, **limits),
        "why_not": lambda name: catalogue.why_not(result, name),
        "remarks": lambda part: catalogue.remarks(result, part),
        "questions": questions,
        "trust": trust.answers(result),
        "sensitivity": variations.summary(result),
        "left_out": variations.left_out(result),
    }


def _of_groups(result: Groups) -> dict[str, Any]:
    every = list(result.groups.values())
    return {
        "about": result.run.data,
        "models": every[0].models,
        "programs": result.programs,
        "methods": methods.paragraph(result.run, every),
        "findings": findings.common_findings([group.models for group in every]),
        "notes": [note for note in every[0].notes if all(note in group.notes for group in every)],
        "summary": groups.summary(result),
        "overview": groups.overview(result, 300),
        "problems": groups.problems(result, 50),
    }


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (FILES / name).read_text("utf-8")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # The usual comment marks would clash with Quarto's {#labels}.
        comment_start_string="<#",
        comment_end_string="#>",
    )
    environment.filters |= {name: getattr(markdown, name) for name in ("text", "name", "prose", "listing", "table")}
    return environment
