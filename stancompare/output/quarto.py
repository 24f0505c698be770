"""Finding or installing Quarto, and calling it."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from stancompare.conda_forge import Package
from stancompare.errors import StancompareError

QUARTO = Package("Quarto", "quarto >=1.6", "quarto")


@dataclass(frozen=True)
class Quarto:
    program: Path
    environment: dict[str, str]

    def __call__(self, *arguments: str, folder: Path | None = None) -> str:
        done = subprocess.run(
            [self.program, *arguments],
            cwd=folder,
            env=os.environ | self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise StancompareError(f"Quarto failed:\n{done.stderr.strip()[-2000:]}")
        return done.stdout

    def version(self) -> str:
        return self("--version").strip()


def find_quarto() -> Quarto | None:
    if found := shutil.which("quarto"):
        return Quarto(Path(found), {})
    return _managed() if QUARTO.installed else None


def quarto() -> Quarto:
    return find_quarto() or _managed()


def _managed() -> Quarto:
    return Quarto(QUARTO.prefix / "bin" / "quarto", QUARTO.environment())
