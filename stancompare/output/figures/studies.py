"""Draw the figures of a plan, and that of sequential Bayes factors."""

import math

import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from stancompare.output import plans
from stancompare.output.figures import style
from stancompare.output.figures.style import COLOURS, GREY, INK, PALE, short, styled
from stancompare.records import ENOUGH_RIGHT, Comparison, Planning
from stancompare.rounding import ratio

MOST_TRUTHS = 9
SHADES = dict(zip(plans.ENDS, (COLOURS[2], COLOURS[1], GREY, COLOURS[3]), strict=True))
FARTHEST = 8
"""An axis ends at so many times the threshold's logarithm, lest overwhelming factors squeeze those that matter."""


def _panels(plan: Planning) -> tuple[Figure, dict[str, Axes]]:
    names = list(plan.models)[:MOST_TRUTHS]
    figure, panels = style.small_panels(len(names), sharey=True)
    for name, axes in zip(names, panels, strict=True):
        axes.set(title=f"if {short(name, 36 if len(names) in (2, 4) else 24)} is true")
        axes.set_xlabel(plans.unit(plan.run.settings.per))
    return figure, dict(zip(names, panels, strict=True))


def _as_factors(axes: Axes, threshold: float) -> None:
    """Label an axis of logarithms to base 10 with the factors themselves, and shade where they decide nothing."""
    axes.axhspan(-math.log10(threshold), math.log10(threshold), color=PALE, zorder=0, linewidth=0)
    axes.yaxis.set_major_locator(MaxNLocator(7, integer=True, steps=style.STEPS))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda power, _: ratio(power * math.log(10), 1)))


@styled
def shares(plan: Planning) -> Figure:
    figure, panels = _panels(plan)
    for name, axes in panels.items():
        rows = [row for row in plan.plan if row.truth == name]
        sizes = [row.size for row in rows]
        for end, marker in zip(plans.ENDS[: None if plan.withheld else -1], "osD^", strict=False):
            values = [getattr(row, end) for row in rows]
            errors = [2 * row.error(value) for row, value in zip(rows, values, strict=True)]
            axes.errorbar(sizes, values, errors, color=SHADES[end], marker=marker, markersize=3.5, label=end)
        axes.axhline(ENOUGH_RIGHT, color=INK, linestyle=":", linewidth=1)
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        if min(np.diff(sizes), default=1) >= np.ptp(sizes) / 10:
            axes.set_xticks(sizes)
    figure.axes[0].set_ylabel("share of the studies")
    style.legend(figure, panels.values())
    return figure


@styled
def bayes_factors(plan: Planning) -> Figure:
    figure, panels = _panels(plan)
    for name, axes in panels.items():
        found = {row.size: each for row, each in zip(plan.plan, plan.log_bfs, strict=True) if row.truth == name}
        shade = style.colour(plan.models, name)
        for at, values in enumerate(found.values()):
            if known := [value / math.log(10) for value in values if value is not None]:
                least, low, middle, high, most = np.quantile(known, [0.05, 0.25, 0.5, 0.75, 0.95])
                axes.vlines(at, least, most, color=shade, linewidth=1)
                axes.bar(at, high - low, 0.4, low, color=style.tint(shade, 0.4), edgecolor=shade, zorder=2)
                axes.hlines(middle, at - 0.2, at + 0.2, color=INK, zorder=3)
        step = 1 + len(found) // 8
        axes.set_xticks(range(0, len(found), step), [f"{size:,}" for size in found][::step])
        axes.set_xlim(-0.6, len(found) - 0.4)
        _as_factors(axes, plan.threshold)
    first, band = figure.axes[0], max(math.log10(plan.threshold), 1)
    low, high = first.get_ylim()
    first.set(ylim=(max(min(low, -1.3 * band), -FARTHEST * band), min(max(high, 1.3 * band), FARTHEST * band)))
    first.set_ylabel("Bayes factor of the true model")
    return figure


@styled
def calibration(plan: Planning) -> Figure | None:
    if plan.calibration is None:
        return None
    names = list(dict.fromkeys(each.model for each in plan.calibration.bins))[:MOST_TRUTHS]
    figure, panels = style.small_panels(len(names), sharey=True)
    for name, axes in zip(names, panels, strict=True):
        bins = [(each.probability, each.share, each.studies) for each in plan.calibration.bins if each.model == name]
        probabilities, seen, counts = np.transpose(bins)
        ends = np.array(scipy.stats.binom.interval(0.95, counts, probabilities)) / counts
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=1)
        axes.vlines(probabilities, *ends, color=GREY, linewidth=4, alpha=0.5)
        axes.plot(probabilities, seen, "o", color=style.colour(plan.models, name), markersize=4)
        axes.set_xlabel(f"probability of {short(name, 60 // min(len(names), 3))}")
    panels[0].set_ylabel("share that came from it")
    return figure


@styled
def sequential(result: Comparison) -> Figure | None:
    if not (paths := plans.paths(result)):
        return None
    figure, (axes,) = style.panels()
    for at, ((top, bottom), path) in enumerate(paths.items()):
        sizes, shade = [each.size for each in path], COLOURS[at]
        values, errors = np.array([(each.log_bf, each.mcse) for each in path], float).T / math.log(10)
        axes.fill_between(sizes, values - 2 * errors, values + 2 * errors, color=shade, alpha=0.25, linewidth=0)
        text = style.label(f"{short(top)} against {short(bottom)}", 90)
        axes.plot(sizes, values, color=shade, marker="o", markersize=2.5 if len(sizes) < 60 else 1, label=text)
    _as_factors(axes, 10)
    style.whole(axes.xaxis)
    axes.set(xlabel=plans.unit(result.run.settings.per), ylabel="Bayes factor")
    style.legend(figure, [axes])
    return figure
