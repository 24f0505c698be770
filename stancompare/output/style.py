"""What all figures share."""

import textwrap
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stancompare.records import Comparison

# Okabe and Ito's palette, which colour-blind readers can tell apart. Past seven models, the line style changes too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#8a8a8a"
WIDTH = 7.0
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a dollar in a column's name is a dollar
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}

P = ParamSpec("P")


def styled(draw: Callable[P, Figure | None]) -> Callable[P, Figure | None]:
    @wraps(draw)
    def drawn(*args: P.args, **kwargs: P.kwargs) -> Figure | None:
        with matplotlib.rc_context(_STYLE):
            return draw(*args, **kwargs)

    return drawn


def colour(result: Comparison, name: str) -> str:
    return COLOURS[list(result.models).index(name) % len(COLOURS)]


def line_style(result: Comparison, name: str) -> str:
    return ("-", "--", ":")[list(result.models).index(name) // len(COLOURS) % 3]


def label(text: str, width: int = 40) -> str:
    # A legend drops a label that starts with an underscore.
    return textwrap.fill(f" {text}" if text.startswith("_") else text, width, drop_whitespace=not text.startswith("_"))


def panels(count: int = 1, *, columns: int = 2, height: float = 2.9, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(WIDTH, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, sharey=sharey).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def legend(figure: Figure, axes: Iterable[Axes]) -> None:
    entries = {text: handle for own in axes for handle, text in zip(*own.get_legend_handles_labels(), strict=True)}
    longest = max((len(line) for text in entries for line in text.split("\n")), default=1)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=max(1, min(4, 100 // (longest + 8))))
