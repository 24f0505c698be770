"""The report: the template in quarto/, filled in and rendered in a folder of its own."""

import shutil
import tempfile
import warnings
from importlib import resources
from pathlib import Path

import jinja2

from stancompare.errors import InputError
from stancompare.output import markdown, saved, tables
from stancompare.output.figures import FIGURES
from stancompare.output.quarto import quarto
from stancompare.records import Comparison

FORMATS = {".html": "html", ".pdf": "typst"}


def render(result: Comparison, path: Path) -> Path:
    if path.suffix not in FORMATS:
        raise InputError(f"A report's name must end in .html or .pdf, and {path} does not.")
    saved.check_file(path)
    renderer, files = quarto(), resources.files("stancompare.quarto")
    with tempfile.TemporaryDirectory(prefix="stancompare-") as name:
        folder = Path(name)
        for style in ("report.css", "report.typ"):
            (folder / f"style-{style}").write_text((files / style).read_text())
        (folder / "report.qmd").write_text(
            _document(result, folder, (files / "report.qmd.jinja").read_text("utf-8")), "utf-8"
        )
        renderer("render", "report.qmd", "--to", FORMATS[path.suffix], folder=folder)
        path.parent.mkdir(parents=True, exist_ok=True)
        saved.write_whole(path, lambda draft: shutil.copyfile(folder / f"report{path.suffix}", draft))
    return path


def _document(result: Comparison, folder: Path, template: str) -> str:
    def drawn(name: str) -> bool:
        """Draws the figure into the folder, if it applies."""
        figure = FIGURES[name](result)
        if figure is not None:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")
                figure.savefig(folder / f"{name}.png", dpi=180)
        return figure is not None

    # The usual comment marks would clash with Quarto's {#labels}.
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        comment_start_string="<#",
        comment_end_string="#>",
    )
    environment.filters |= {
        "text": markdown.text,
        "prose": markdown.prose,
        "listing": markdown.listing,
        "table": markdown.table,
    }
    return environment.from_string(template).render(result=result, tables=tables, drawn=drawn, mark=saved.MARK.decode())
