"""Draw the figures of sensitivity and of the profile likelihoods. Each is None where it does not apply."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from stancompare.arrays import Array
from stancompare.comparison import width_curves
from stancompare.output import variations
from stancompare.output.figures import style
from stancompare.output.figures.data import with_group
from stancompare.output.figures.style import GREY, INK, PALE, short, styled
from stancompare.records import Comparison
from stancompare.rounding import ratio

MOST_PRIORS = 15
MOST_PROFILES = 12
MOST_CURVES = 9
DROPS = (1.9207, 7.5684)  # that end the 95% and 99.99% intervals
TELLING = math.log(3)


def _quantity(varied: variations.Variations, between: str = " ") -> str:
    if varied.pair is None:
        return "log marginal likelihood"
    return f"log Bayes factor,{between}{short(varied.pair[0], 22)}{between}against {short(varied.pair[1], 22)}"


def _verdicts(result: Comparison, pair: tuple[str, str], axes: Axes, *, upright: bool) -> None:
    """Shade what the Bayes factor says, as far as the axis reaches."""
    low, high = axes.get_ylim() if upright else axes.get_xlim()
    zones = [
        (TELLING, high, style.tint(style.colour(result.models, pair[0]), 0.15), f"favours {short(pair[0])}"),
        (max(low, -TELLING), min(high, TELLING), PALE, "cannot tell"),
        (low, -TELLING, style.tint(style.colour(result.models, pair[1]), 0.15), f"favours {short(pair[1])}"),
    ]
    for start, end, shade, text in zones:
        if start < end:
            (axes.axhspan if upright else axes.axvspan)(start, end, color=shade, label=text, zorder=0, linewidth=0)
    (axes.set_ylim if upright else axes.set_xlim)(low, high)


@styled
def sensitivity(result: Comparison) -> Figure | None:
    if (varied := variations.of_priors(result)) is None:
        return None
    curves = varied.curves[:MOST_PRIORS]
    figure, (axes,) = style.panels(height=1.2 + 0.3 * len(curves))
    marks = {0.5: ("half as wide", "o", "white"), 1: ("as fitted", "|", INK), 2: ("twice as wide", "o", INK)}
    names = []
    for row, curve in enumerate(curves):
        known = dict(curve.known())
        axes.hlines(row, min(known.values()), max(known.values()), color=INK, linewidth=1)
        for factor in known:
            text, marker, face = marks[factor]
            axes.plot(known[factor], row, marker, color=INK, mfc=face, markersize=13 if factor == 1 else 6, label=text)
        where = short(curve.models[0], 22) if len(curve.models) == 1 else f"{len(curve.models)} models"
        names.append(short(curve.name, 20) + (f" in {where}" if len(result.models) > 1 else ""))
    axes.set_yticks(range(len(curves)), names)
    axes.set(ylim=(len(curves) - 0.4, -0.6), xlabel=_quantity(varied), ylabel="prior of")
    axes.margins(x=0.15)
    if varied.pair:
        _verdicts(result, varied.pair, axes, upright=False)
    style.legend(figure, [axes])
    return figure


@styled
def vary(result: Comparison) -> Figure | None:
    if (varied := variations.of_constants(result)) is None:
        return None
    figure, every = style.panels(len(varied.curves))
    for axes, curve in zip(every, varied.curves, strict=True):
        at, values = np.array(curve.known()).T
        shade = INK if varied.pair else style.colour(result.models, curve.models[0])
        axes.plot(at, values, "o-", color=shade, markersize=4)
        if at.min() > 0 and at.max() >= 20 * at.min():
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set(xlabel=short(curve.name), ylabel=_quantity(varied, "\n"))
        axes.margins(y=0.12)
        if varied.pair:
            _verdicts(result, varied.pair, axes, upright=True)
        else:
            axes.set_title(short(curve.models[0]))
    if varied.pair:
        style.legend(figure, every)
    return figure


@styled
def widths(result: Comparison) -> Figure | None:
    if not (curves := width_curves(result)[:MOST_CURVES]):
        return None
    figure, every = style.small_panels(len(curves))
    for axes, curve in zip(every, curves, strict=True):
        at, values, errors = np.array([(point.at, point.log_bf, point.mcse) for point in curve.points], float).T
        axes.errorbar(at, values, 2 * errors, fmt="o-", color=INK, markersize=2.5, linewidth=1)
        axes.plot(1, values[at == 1], "o", color=style.COLOURS[1], markersize=7, label="the chosen width", zorder=3)
        # The axis spans a factor of 10 at least, so that a flat curve looks flat.
        middle, half = (values.max() + values.min()) / 2, max(0.6 * np.ptp(values), math.log(10) / 2)
        axes.axhspan(-TELLING, TELLING, color=PALE, label="cannot tell", zorder=0, linewidth=0)
        axes.set(xscale="log", ylim=(middle - half, middle + half), xlabel=f"prior of {short(curve.prior, 20)}")
        ticks = [2.0**power for power in MaxNLocator(5, integer=True).tick_values(*np.log2([at.min(), at.max()]))]
        axes.set_xticks(ticks, [f"\N{MULTIPLICATION SIGN}{tick:g}" for tick in ticks])
        axes.set_xticks([], minor=True)
        ticks = _round_factors(middle - half, middle + half)
        axes.set_yticks(ticks, [ratio(tick, 1) for tick in ticks])
        axes.set_title(style.label(short(curve.of, 60), 30))
    figure.supylabel("Bayes factor", fontsize=9)
    style.legend(figure, every)
    return figure


def _round_factors(low: float, high: float) -> list[float]:
    """Return the logs of a few round Bayes factors between two logs."""
    powers = MaxNLocator(4, integer=True).tick_values(math.floor(low / math.log(10)), math.ceil(high / math.log(10)))
    steps = (1, 2, 5) if high - low < math.log(100) else (1,)
    logs = (power * math.log(10) + math.log(step) for power in powers for step in steps)
    return [value for value in logs if low <= value <= high]


def _profile_panels(result: Comparison) -> list[tuple[str, dict[str, tuple[Array, Array]]]]:
    """Models share a panel only for a quantity that is known to mean the same in each, if no curve would vanish."""
    shared, compared = result.averaging.shared if result.averaging else {}, result.probabilities or {}
    curves: dict[str, dict[str, tuple[Array, Array]]] = {}
    for name, model in with_group(result, "profiles").items():
        labels, x, drop = (model.posterior["profiles"][c].to_numpy() for c in ("parameter", "value", "log_likelihood"))
        for parameter in dict.fromkeys(labels):
            curves.setdefault(str(parameter), {})[name] = x[labels == parameter], drop[labels == parameter]
    layout = []
    for parameter, by_model in curves.items():
        values = [x for x, _ in by_model.values()]
        same = parameter in shared and by_model.keys() <= compared.keys()
        together = same and min(map(np.ptp, values)) >= 0.1 * np.ptp(np.concatenate(values))
        panels = [by_model] if together else [{name: curve} for name, curve in by_model.items()]
        layout += [(parameter, panel) for panel in panels]
    return layout[:MOST_PROFILES]


@styled
def profiles(result: Comparison) -> Figure | None:
    if not (layout := _profile_panels(result)):
        return None
    figure, every = style.small_panels(len(layout), sharey=True)
    for axes, (parameter, curves) in zip(every, layout, strict=True):
        for name, curve in curves.items():
            axes.plot(*curve, **style.line(result.models, name))
        for drop in DROPS:
            axes.axhline(-drop, color=GREY, linewidth=0.8, linestyle="--")
        axes.set(xlabel=short(parameter), ylim=(-8.3, 0.4))
        if len(curves) == 1 < len(result.models):
            axes.set_title(short(next(iter(curves)), 26))
    figure.supylabel("profile log likelihood", fontsize=9)
    style.legend(figure, every)
    return figure
