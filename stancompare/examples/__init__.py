"""The shipped examples."""

import json
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from stancompare.errors import InputError
from stancompare.tools.files import write_new
from stancompare.wording import joined


@dataclass(frozen=True)
class Example:
    name: str
    about: str
    prior: str
    formula: str | None = None
    """Unless models are named, the subsets of this formula are compared."""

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
    "attitude": Example(
        "attitude",
        "Attitude: the percentage of favourable answers to seven questions, in 30 departments of a company "
        "(Chatterjee and Price 1977; R's datasets)",
        "default",
        "rating ~ .",
    ),
    "sleepstudy": Example(
        "sleepstudy",
        "Sleep study: the mean reaction times of 18 people, in milliseconds, on each of ten days with little sleep "
        "(Belenky et al. 2003; R's lme4)",
        "default",
        "Reaction ~ Days + (1 + Days | Subject)",
    ),
}


def find_example(name: str) -> Example:
    if name not in EXAMPLES:
        raise InputError(f"There is no example `{name}`. The examples are {joined(EXAMPLES)}.")
    return EXAMPLES[name]


def write_example(name: str, folder: str | Path) -> list[Path]:
    """Copy an example's data, and any programs to edit, into a folder."""
    example = find_example(name)
    files = {path.name: path.read_text("utf-8") for path in sorted(example.folder.iterdir())}
    if not example.formula:
        values = [float(line) for line in example.data.read_text("utf-8").split()[1:]]
        files["data.json"] = json.dumps({"N": len(values), "y": values}) + "\n"
    return write_new(files, folder)
