"""How the audit says what it found."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from stancompare.arrays import Array
from stancompare.language.syntax import Place
from stancompare.records import Finding
from stancompare.symbolic.graph import Variable
from stancompare.symbolic.views import World


def finding(
    code: str,
    message: str,
    place: Place | None = None,
    instead: str | None = None,
    *,
    level: Literal["note", "corrected", "withheld"] = "withheld",
    size: float | None = None,
) -> Finding:
    file, line, source = (place.file, place.line, place.text) if place else (None, None, None)
    return Finding(
        code=code, level=level, message=message, file=file, line=line, source=source, instead=instead, size=size
    )


class Doubt(Exception):
    """Something that stands between a program and its evidence."""

    def __init__(self, code: str, message: str, place: Place | None = None, instead: str | None = None) -> None:
        super().__init__(message)
        self.finding = finding(code, message, place, instead)


def listed(names: Iterable[str]) -> str:
    quoted = [f"`{name}`" for name in dict.fromkeys(names)]
    return " and ".join([", ".join(quoted[:-1]), quoted[-1]] if len(quoted) > 1 else quoted)


def named(variables: Iterable[Variable]) -> str:
    return listed(sorted(variable.name for variable in variables))


def cell_name(world: World, variable: Variable, position: int) -> str:
    at = np.unravel_index(position, world.shapes[variable]) if world.shapes[variable] else ()
    return f"{variable.name}[{', '.join(str(index + 1) for index in at)}]" if at else variable.name


def cell_names(world: World, ids: Array) -> str:
    """Whole variables by their names, and parts of one by their first few cells."""
    names = []
    for variable, own in world.variable_of(ids):
        positions = np.unique(ids[own]) - world.offsets[variable]
        few = [cell_name(world, variable, position) for position in positions[:3]]
        names += [variable.name] if len(positions) == world.size(variable) else few + ["..."] * (len(positions) > 3)
    return listed(names).replace("`...`", "more")
