"""Fill in a template from quarto/, and render the report in a folder of its own."""

import tempfile
import warnings
from collections.abc import Mapping
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from stancompare.comparison import question
from stancompare.errors import InputError
from stancompare.output import (
    brief,
    catalogue,
    findings,
    groups,
    markdown,
    methods,
    plans,
    repeat,
    saved,
    trust,
    variations,
)
from stancompare.output.figures import OF_PLANS, data
from stancompare.output.leading import analysed, ranked
from stancompare.output.tables import questions
from stancompare.records import Comparison, Groups, ModelResult, Planning
from stancompare.tools.files import write_whole
from stancompare.tools.paths import check_writable, user_path
from stancompare.tools.quarto import quarto
from stancompare.wording import joined

FILES = resources.files("stancompare.quarto")
OF_ALL = (
    *("models", "comparison", "inclusion", "coefficients", "means", "differences", "varying", "sequential"),
    *("hypotheses", "hypothesis_sensitivity", "hypothesis_vary"),
)
"""These tables are of all the models. Of many formulas, the others are of the leading ones."""


def render(result: Comparison | Groups | Planning, path: Path) -> Path:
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
        write_whole(path.parent, {path.name: (folder / f"report{path.suffix}").read_bytes()})
    return path


def document(result: Comparison | Groups | Planning, folder: Path) -> str:
    """Return the report as Quarto Markdown, and draw its figures into the folder."""

    @cache
    def drawn(name: str) -> bool:
        if isinstance(result, Planning):
            figure = OF_PLANS[name](result)
        else:
            figure = data.groups(result) if isinstance(result, Groups) else catalogue.draw(result, name)
        if figure is not None:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")
                figure.savefig(folder / f"{name}.png", dpi=180)
        return figure is not None

    if isinstance(result, Planning):
        template, parts = "plan", _of_plan(result)
    elif isinstance(result, Groups):
        template, parts = "groups", _of_groups(result)
    else:
        template, parts = "report", _of_comparison(result)
    parts |= {"result": result, "drawn": drawn, "mark": saved.MARK.decode(), "heading_of": findings.heading_of}
    parts["subjects"] = lambda names: _subjects(names, parts["models"])
    parts["programs"] = _distinct(parts["programs"], parts["models"])
    parts["command"] = repeat.command(result.run, parts["models"], "plan" if template == "plan" else "run")
    parts["references"] = methods.references(parts["methods"])
    return _environment().get_template(f"{template}.qmd.jinja").render(parts)


def _subjects(names: list[str], models: Mapping[str, ModelResult]) -> str:
    words = findings.subjects(names, len(models))
    return ", ".join(markdown.name(word) if word in models else word for word in words)


def _distinct(programs: Mapping[str, str], models: Mapping[str, ModelResult]) -> dict[str, str]:
    """Title the programs. Formulas of a family share one, unless their own priors or their structure differ."""
    sharing: dict[tuple[str, str], list[str]] = {}
    for name, program in programs.items():
        sharing.setdefault((models[name].family or name, program), []).append(name)
    kinds = [kind for kind, _ in sharing]

    def title(kind: str, names: list[str]) -> str:
        is_whole_family = models[names[0]].family and kinds.count(kind) == 1
        return f"Formulas in the {kind} family" if is_whole_family else joined(names, 3)

    return {title(kind, names): program for (kind, program), names in sharing.items()}


def _of_comparison(result: Comparison) -> dict[str, Any]:
    leading = analysed(result)
    is_cut = leading is not result
    return {
        "question": brief.question(result),
        "is_long": brief.is_long(result),
        "has_formulas": all(model.is_formula for model in result.models.values()),
        "leading": leading.models,
        "about": brief.about(result),
        "models": result.models,
        "programs": {name: model.program for name, model in result.models.items()},
        "has_densities": bool(data.with_group(result, "fitted")),
        "methods": methods.paragraph(result.run, [result]),
        "findings": findings.grouped_findings(ranked(result) if is_cut else result.models, merged=is_cut),
        "notes": result.notes,
        "table_of": lambda name, **limits: catalogue.TABLES[name](result if name in OF_ALL else leading, **limits),
        "why_not": lambda name: catalogue.why_not(result, name),
        "remarks": lambda part: catalogue.remarks(leading, part),
        "questions": questions,
        "validation": question(result.run.settings),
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
        "tables": [
            table(result, 300)
            for table in (questions.hypotheses_by_group, groups.terms, groups.overview, groups.coefficients)
        ],
        "problems": groups.problems(result, 50),
    }


def _of_plan(plan: Planning) -> dict[str, Any]:
    return {
        "title": "Study plan",
        "about": plans.about(plan),
        "models": plan.models,
        "programs": {name: model.program for name, model in plan.models.items()},
        "methods": plans.preregistration(plan),
        "findings": findings.grouped_findings(plans.corrected(plan)),
        "notes": plan.notes,
        "shares": plans.shares(plan),
        "truths": plans.truths(plan),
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
