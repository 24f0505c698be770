"""Finding or installing Quarto, and calling it."""

import errno
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rich.text import Text

from stancompare.errors import InputError, NotWritten, StancompareError
from stancompare.tools.conda_forge import Package, version_line
from stancompare.tools.files import write_whole
from stancompare.tools.paths import user_path
from stancompare.wording import say

OLDEST = (1, 7)
"""The Typst in Quarto 1.6 refuses the report's template."""
QUARTO = Package("Quarto", "quarto >={}.{}".format(*OLDEST), "quarto")
OUTPUTS = (".html", ".pdf", ".docx", ".odt", ".pptx", ".epub", ".typ", ".tex", ".quarto_ipynb", "_files")
"""Quarto writes these beside a document, under its name. Endings that may be sources, such as .md, are left out."""
_NO_JUPYTER = re.compile(r"Jupyter is not available|No module named '(yaml|nbformat|nbclient|jupyter_client)'")


@dataclass(frozen=True)
class Quarto:
    program: Path
    environment: dict[str, str]

    def __call__(self, *arguments: str, folder: Path | None = None) -> str:
        """Run Quarto and give what it printed. A document's code runs in this Python, which has stancompare."""
        environment = {"QUARTO_PYTHON": sys.executable} | dict(os.environ) | self.environment
        done = subprocess.run(
            [self.program, *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        printed = Text.from_ansi(done.stdout).plain.strip()
        if not done.returncode:
            return printed
        if _NO_JUPYTER.search(printed):
            raise StancompareError(
                f"The document has Python code, which needs Jupyter, and {environment['QUARTO_PYTHON']} lacks it. "
                'Install stancompare there with its `jupyter` extra: in a clone, run pip install ".[jupyter]".'
            )
        if (full := os.strerror(errno.ENOSPC)) in printed:
            raise NotWritten(errno.ENOSPC, full, "Quarto's output")
        raise StancompareError(f"Quarto failed:\n{printed[-4000:]}")

    def render(self, document: Path, to: str | None) -> str:
        """Render a document. A PDF is made through Typst, which Quarto brings, so that it needs no LaTeX."""
        options = ["--to", "typst" if to == "pdf" else to] if to else []
        return self("render", f"./{document.name}", "--no-execute-daemon", *options, folder=document.parent)


def render(document: str | Path, to: str | None = None) -> None:
    """Render a Quarto document of your own, in the formats that it names or as `to`, such as "html" or "pdf".

    Quarto's messages go to stderr, and say where the output is.
    """
    path = user_path(document)
    if not path.is_file():
        raise InputError(f"There is no document {path}. Give the path of a .qmd file.")
    renderer = quarto()
    with _undone_on_failure(path):
        say(renderer.render(path, to))


@contextmanager
def _undone_on_failure(document: Path) -> Iterator[None]:
    """Put back the earlier outputs of a document if rendering stops, since Quarto writes over them in place."""
    outputs = [document.with_name(document.stem + ending) for ending in OUTPUTS]
    absent = [path for path in outputs if not os.path.lexists(path)]
    earlier = {path: path.read_bytes() for path in outputs if path.is_file()}
    try:
        yield
    except BaseException:
        changed = [path for path in earlier if not path.is_file() or path.read_bytes() != earlier[path]]
        for path in absent + changed:  # removing them first makes room on a full disk
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        if changed:
            write_whole(document.parent, {path.name: earlier[path] for path in changed})
        raise


def find_quarto() -> Quarto | None:
    """Return the Quarto that a report would use, or None if one would have to be installed."""
    if program := shutil.which("quarto"):
        version = version_line(program)
        if version and tuple(map(int, re.findall(r"\d+", version)[:2])) >= OLDEST:
            return Quarto(Path(program).absolute(), {})
        fault = "is version {}, and {}.{} or newer is needed".format(version, *OLDEST) if version else "does not run"
        say(f"The Quarto at {program} {fault}. stancompare uses its own Quarto instead.")
    return _managed() if QUARTO.installed else None


def quarto() -> Quarto:
    return find_quarto() or _managed()


def _managed() -> Quarto:
    environment = QUARTO.environment()
    return Quarto(Path(shutil.which("quarto", path=environment["PATH"]) or "quarto"), environment)
