"""The figures of the data, of LOO and of groups. Each is None where it does not apply."""

import math
from collections.abc import Hashable

import numpy as np
from matplotlib.figure import Figure

from stancompare.arrays import Array
from stancompare.comparison import leaves_out_groups, outcome_of, pointwise
from stancompare.output.figures.style import (
    GREY,
    INK,
    PALE,
    dots,
    label,
    legend,
    line,
    panels,
    rug,
    short,
    styled,
    whole,
)
from stancompare.output.groups import against_first
from stancompare.records import Comparison, Groups, ModelResult

MOST_LABELLED = 40


def with_group(result: Comparison, group: str) -> dict[str, ModelResult]:
    """The models that have it, and whose draws did not fail their checks."""
    return {
        name: model
        for name, model in result.models.items()
        if model.posterior is not None and group in model.posterior and (model.sampling is None or model.sampling.ok)
    }


def observed(result: Comparison) -> tuple[str, Array] | None:
    """The outcome's name and values, if it is one variable with several values."""
    for model in with_group(result, "loo").values():
        values, outcome = pointwise(model, "value"), model.outcome
        if outcome and len(outcome.names) == 1 and len(values) == outcome.size > 1 and np.isfinite(values).all():
            return outcome.names[0], values
    return None


def few_counts(values: Array) -> bool:
    return not (values % 1).any() and np.ptp(values) <= 15


def bins(values: Array) -> list[float]:
    """Whole numbers get bins of whole widths, so that no bin holds more of them than its neighbour."""
    count = int(np.clip(2.5 * np.sqrt(len(values)), 6, 50))
    if (values % 1).any() or np.abs(values).max() > 1e12:
        return np.histogram_bin_edges(values, count).tolist()
    width = max(1, round(np.ptp(values) / count))
    return np.arange(values.min() - 0.5, values.max() + width, width).tolist()


@styled
def data(result: Comparison) -> Figure | None:
    if (found := observed(result)) is None:
        return None
    (name, values), fitted = found, with_group(result, "fitted")
    figure, axes = panels(2 if fitted else 1, height=2.6 if fitted else 1.8)
    axes[0].hist(values, bins(values), density=bool(fitted), color="#d5d5d5", label="data")
    for own in axes:
        own.set(xlabel=label(name, 36), ylabel="density" if fitted else "count")
    if not fitted:
        whole(axes[0].yaxis)
        whole(axes[0].xaxis) if few_counts(values) else rug(axes[0], values)
        return figure
    for model, record in fitted.items():
        x, density = (record.posterior["fitted"][column].to_numpy() for column in ("x", "density"))
        axes[0].plot(x, density, **line(result.models, model))
        axes[1].plot(x, np.log(np.maximum(density, 1e-300)), **line(result.models, model))
    top, bottom = axes[1].dataLim.ymax, axes[1].dataLim.ymin
    rug(axes[1], values)
    axes[1].set(ylabel="log density", ylim=(max(bottom, top - 15) - 1, top + 0.5))
    legend(figure, axes)
    return figure


def _left_out_label(model: ModelResult) -> str:
    return f"{'group' if leaves_out_groups(model) else 'observation'}, in the order of the data"


@styled
def loo_differences(result: Comparison) -> Figure | None:
    if not result.loo_differences:
        return None
    best = result.loo_differences[0].reference
    figure, (axes,) = panels()
    for name in (one.model for one in result.loo_differences if one.reference == best):
        gains = pointwise(result.models[best]) - pointwise(result.models[name])
        look = dots(result.models, name, label=f"against {short(name)}")
        axes.plot(1 + np.arange(len(gains)), gains, alpha=0.8, rasterized=True, **look)
    axes.axhline(0, color=GREY, linewidth=0.8)
    whole(axes.xaxis)
    axes.set(xlabel=_left_out_label(result.models[best]), ylabel=label(f"gain in elpd of {short(best, 26)}", 28))
    legend(figure, [axes])
    return figure


@styled
def pareto_k(result: Comparison) -> Figure | None:
    models = {
        name: one for name, one in with_group(result, "loo").items() if one.loo.elpd is not None and one.dimension
    }
    if not models:
        return None
    # Models share a panel only if a place on its axis is the same observations in each.
    alike: dict[Hashable, list[str]] = {}
    for name, model in models.items():
        outcome = outcome_of(model, any_name=bool(result.run.outcome))
        alike.setdefault((outcome, model.loo.units or name), []).append(name)
    figure, every = panels(len(alike), height=2.6)
    for axes, names in zip(every, alike.values(), strict=True):
        for name in names:
            values, mended = pointwise(models[name], "pareto_k"), pointwise(models[name], "method") != "psis"
            places = 1 + np.arange(len(values))
            axes.plot(places, values, alpha=0.8, rasterized=True, **dots(result.models, name))
            if mended.any():
                rings = places[mended], values[mended]
                axes.plot(*rings, "o", markersize=8, mfc="none", mec=INK, mew=0.7, label="mended")
        axes.axhline(0.7, color=GREY, linewidth=0.8, linestyle="--")
        axes.margins(y=0.08)
        whole(axes.xaxis)
        axes.set(xlabel=_left_out_label(models[names[0]]), ylabel="Pareto k")
    legend(figure, every)
    return figure


@styled
def groups(result: Groups) -> Figure | None:
    first, *others = result.programs
    rows = {group: [against_first(one, name)[0] for name in others] for group, one in result.groups.items()}
    rows = {group: row for group, row in rows.items() if any(value is not None for value in row)}
    if not rows:
        return None
    values, labelled = np.array(list(rows.values()), float), len(rows) <= MOST_LABELLED
    order = np.argsort(np.nanmax(values, axis=1))
    figure, (axes,) = panels(height=1.4 + 0.16 * len(rows) if labelled else 4)
    axes.axvspan(-math.log(3), math.log(3), color=PALE, label="cannot tell")
    axes.axvline(0, color=GREY, linewidth=0.8)
    for name, own in zip(others, values[order].T, strict=True):
        axes.plot(own, 1 + np.arange(len(own)), **dots(result.programs, name, markersize=5 if labelled else 2.5))
    if labelled:
        axes.set_yticks(1 + np.arange(len(rows)), [short(list(rows)[at]) for at in order])
        axes.set_ylim(0.4, len(rows) + 0.6)
    axes.set(
        xlabel=f"log Bayes factor against {short(first)}", ylabel=short(result.by, 20) + ", by rank" * (not labelled)
    )
    legend(figure, [axes])
    return figure
