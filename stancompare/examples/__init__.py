"""The shipped examples."""

import json
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from stancompare.errors import InputError
from stancompare.tools.paths import user_path


@dataclass(frozen=True)
class Example:
    name: str
    about: str
    prior: str

    @property
    def folder(self) -> Path:
        return Path(str(resources.files(__name__) / self.name))

    @property
    def data(self) -> Path:
        return self.folder / f"{self.name}.csv"


EXAMPLES = {
    "nb10": Example(
        "nb10",
        "NB10: 100 weighings of a 10 g standard, in micrograms below 10 g "
        "(US National Bureau of Standards; Freedman, Pisani and Purves; Draper's course copy)",
        "likelihood-interval",
    ),
    "speeds": Example("speeds", "Five download speeds, in Mbit/s (Villani, Bayesian Learning)", "default"),
}


def find_example(name: str) -> Example:
    if name not in EXAMPLES:
        raise InputError(f"There is no example `{name}`. The examples are {' and '.join(EXAMPLES)}.")
    return EXAMPLES[name]


def write_example(name: str, folder: str | Path) -> list[Path]:
    """Copy an example's data and two programs to edit into a folder, without replacing any file."""
    example, folder = find_example(name), user_path(folder)
    values = [float(line) for line in example.data.read_text().split()[1:]]
    files = {folder / path.name: path.read_text() for path in sorted(example.folder.iterdir())}
    files[folder / "data.json"] = json.dumps({"N": len(values), "y": values}) + "\n"
    if taken := [str(path) for path in files if path.exists()]:
        raise InputError(f"This would replace {', '.join(taken)}. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text)
    return list(files)
