"""Finding or installing Quarto, and calling it."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from rich.text import Text

from stancompare.errors import InputError, StancompareError
from stancompare.tools.conda_forge import Package, version_line
from stancompare.tools.paths import user_path
from stancompare.wording import say

OLDEST = (1, 6)
QUARTO = Package("Quarto", "quarto >={}.{}".format(*OLDEST), "quarto")


@dataclass(frozen=True)
class Quarto:
    program: Path
    environment: dict[str, str]

    def __call__(self, *arguments: str, folder: Path | None = None) -> str:
        """Run Quarto and give what it printed. A document's code runs in this Python, which has stancompare."""
        done = subprocess.run(
            [self.program, *arguments],
            cwd=folder,
            env={"QUARTO_PYTHON": sys.executable} | dict(os.environ) | self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        printed = Text.from_ansi(done.stdout).plain.strip()
        if done.returncode:
            raise StancompareError(f"Quarto failed:\n{printed[-4000:]}")
        return printed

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
    say(quarto().render(path, to))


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
    return Quarto(QUARTO.prefix / "bin" / "quarto", QUARTO.environment())
