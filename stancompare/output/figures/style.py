"""Give all figures one look."""

import io
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stancompare.arrays import Array

# Okabe and Ito's palette, which colour-blind readers can tell apart. Past seven models, the line style changes too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY, PALE, INK = "#8a8a8a", "#e6e6e6", "#333333"
WIDTH = 7.0
STEPS = (1, 2, 5, 10)
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a dollar in a column's name is a dollar
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}

P = ParamSpec("P")


class _Shown(Figure):
    """A notebook draws a plain Figure only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        self.savefig(out := io.BytesIO(), format="png")
        return out.getvalue()


class _Ticks(MaxNLocator):
    """Place as many ticks as fit along an axis that has room for so many letters."""

    def __init__(self, room: int) -> None:
        super().__init__(steps=STEPS)
        self.room = room

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        for count in range(9, 1, -1):
            self.set_params(nbins=count)
            ticks = super().tick_values(vmin, vmax)
            shown = [f"{tick:.12g}" for tick in ticks if vmin <= tick <= vmax]
            if len(shown) * (max(map(len, shown), default=0) + 2) <= self.room:
                return ticks
        return [tick for tick in ticks if round(tick / (ticks[1] - ticks[0])) % 2 == 0] if len(shown) > 3 else ticks


def whole(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=STEPS, min_n_ticks=1))


def styled(draw: Callable[P, Figure | None]) -> Callable[P, Figure | None]:
    @wraps(draw)
    def drawn(*args: P.args, **kwargs: P.kwargs) -> Figure | None:
        with matplotlib.rc_context(_STYLE):
            return draw(*args, **kwargs)

    return drawn


def colour(models: Iterable[str], name: str) -> str:
    return COLOURS[list(models).index(name) % len(COLOURS)]


def line(models: Iterable[str], name: str) -> dict[str, Any]:
    dashes = ("-", "--", ":")[list(models).index(name) // len(COLOURS) % 3]
    return {"color": colour(models, name), "linestyle": dashes, "label": label(short(name))}


def dots(models: Iterable[str], name: str, **changes: Any) -> dict[str, Any]:
    marker = "os^Dv"[list(models).index(name) % 5]
    return line(models, name) | {"marker": marker, "linestyle": "", "markersize": 3.5} | changes


def tint(shade: str, strength: float) -> tuple[float, float, float]:
    """Lighten a colour but keep it opaque, so that marks which overlap do not darken."""
    red, green, blue = (1 - strength * (1 - part) for part in to_rgb(shade))
    return red, green, blue


def short(name: str, most: int = 30) -> str:
    """Shorten a name by leaving out its middle, since long names tend to differ at an end."""
    if " ~ " in name:  # the formulas of a comparison have one outcome, unless some transform it
        name = name if len(name) <= most else name.replace(" + ", "+").replace(" | ", "|")
        name = name if len(name) <= most else re.sub(r"^([\w. ]+|.*\|trials\(.*\)) ~", "~", name)
    return name if len(name) <= most else f"{name[: most - most // 3 - 1]}…{name[-(most // 3) :]}"


def label(text: str, width: int = 40) -> str:
    # A legend drops a label that starts with an underscore.
    return textwrap.fill(f" {text}" if text.startswith("_") else text, width, drop_whitespace=not text.startswith("_"))


def panels(count: int = 1, *, columns: int = 2, height: float = 2.9, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = _Shown(figsize=(WIDTH, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, sharey=sharey).flat)
    for spare in axes[count:]:
        spare.remove()
    for panel in axes[:count]:
        panel.xaxis.set_major_locator(_Ticks(72 // columns - 2))
    return figure, axes[:count]


def small_panels(count: int, *, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    columns = 2 if count in (1, 2, 4) else 3
    return panels(count, columns=columns, height=2.5 if count <= 2 else 2.0, sharey=sharey)


def rug(axes: Axes, values: Array, **look: Any) -> None:
    heights = np.full(len(values), 0.07)
    axes.plot(values, heights, "|", color=INK, transform=axes.get_xaxis_transform(), rasterized=True, **look)


def legend(figure: Figure, axes: Iterable[Axes]) -> None:
    entries = {text: handle for panel in axes for handle, text in zip(*panel.get_legend_handles_labels(), strict=True)}
    sizes = sorted((len(text) + 9 for text in entries), reverse=True)
    columns = max(1, int(np.searchsorted(np.cumsum(sizes), 102)))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + 0.2 * ((len(entries) - 1) // columns))
