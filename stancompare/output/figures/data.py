"""Draw the figures of the data, of LOO and of groups. Each is None where it does not apply."""

import math
from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stancompare.arrays import Array
from stancompare.comparison import outcome_of, pointwise, question
from stancompare.output.figures import style
from stancompare.output.figures.style import GREY, INK, PALE, short, styled
from stancompare.output.groups import MOST_TERMS, against_first, base_first, by_term
from stancompare.records import Comparison, Groups, ModelResult

MOST_LABELLED = 40


def with_group(result: Comparison, group: str) -> dict[str, ModelResult]:
    """Return the models whose saved draws have this group, and did not fail their checks."""
    return {
        name: model
        for name, model in result.models.items()
        if model.posterior is not None and group in model.posterior and (model.sampling is None or model.sampling.ok)
    }


def observed(result: Comparison) -> tuple[str, Array] | None:
    """Return the outcome's name and values, (observations,), if it is one variable with several values."""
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
    if (outcome := observed(result)) is None:
        return None
    (name, values), fitted = outcome, with_group(result, "fitted")
    figure, axes = style.panels(2 if fitted else 1, height=2.6 if fitted else 1.8)
    axes[0].hist(values, bins(values), density=bool(fitted), color="#d5d5d5", label="data")
    for panel in axes:
        panel.set(xlabel=style.label(name, 36), ylabel="density" if fitted else "count")
    if not fitted:
        style.whole(axes[0].yaxis)
        if few_counts(values):
            style.whole(axes[0].xaxis)
        else:
            style.rug(axes[0], values)
        return figure
    for model, record in fitted.items():
        x, density = (record.posterior["fitted"][column].to_numpy() for column in ("x", "density"))
        axes[0].plot(x, density, **style.line(result.models, model))
        axes[1].plot(x, np.log(np.maximum(density, 1e-300)), **style.line(result.models, model))
    top, bottom = axes[1].dataLim.ymax, axes[1].dataLim.ymin
    style.rug(axes[1], values)
    axes[1].set(ylabel="log density", ylim=(max(bottom, top - 15) - 1, top + 0.5))
    style.legend(figure, axes)
    return figure


def _name_the_units(axes: Axes, result: Comparison, name: str) -> None:
    """Label the horizontal axis with what was left out. A few groups stand under their own labels."""
    model, settings = result.models[name], result.run.settings
    labels = pointwise(model, "label").tolist()
    if settings.scheme == "group" and len(labels) <= MOST_LABELLED:
        own = [short(label.removeprefix(f"{settings.leave_out} "), 12) for label in labels]
        axes.set_xticks(1 + np.arange(len(own)), own, rotation=90)
    else:
        style.whole(axes.xaxis)
    unit = question(settings, model).unit
    of = f" of {short(settings.leave_out or '')}" if settings.scheme == "group" else ""
    axes.set_xlabel(f"{unit}{of}, in the order of the data")


@styled
def loo_differences(result: Comparison) -> Figure | None:
    if not result.loo_differences or any(gap.se_is_bound for gap in result.loo_differences):
        return None
    best = result.loo_differences[0].reference
    figure, (axes,) = style.panels()
    for name in (gap.model for gap in result.loo_differences if gap.reference == best):
        gains = pointwise(result.models[best]) - pointwise(result.models[name])
        look = style.dots(result.models, name, label=f"against {short(name)}")
        axes.plot(1 + np.arange(len(gains)), gains, alpha=0.8, rasterized=True, **look)
    axes.axhline(0, color=GREY, linewidth=0.8)
    _name_the_units(axes, result, best)
    axes.set(ylabel=style.label(f"gain in elpd of {short(best, 26)}", 28))
    style.legend(figure, [axes])
    return figure


@styled
def pareto_k(result: Comparison) -> Figure | None:
    models = with_group(result, "loo")
    models = {name: model for name, model in models.items() if model.loo.elpd is not None and model.dimension}
    if not models:
        return None
    # Models share a panel only if a place on its axis is the same observations in each.
    alike: dict[Hashable, list[str]] = {}
    for name, model in models.items():
        outcome = outcome_of(model, any_name=bool(result.run.outcome))
        alike.setdefault((outcome, model.loo.units or name), []).append(name)
    figure, every = style.panels(len(alike), height=2.6)
    for axes, names in zip(every, alike.values(), strict=True):
        for name in names:
            values = pointwise(models[name], "pareto_k")
            recomputed = ~np.isin(pointwise(models[name], "method"), ["psis", "integrated"])
            places = 1 + np.arange(len(values))
            axes.plot(places, values, alpha=0.8, rasterized=True, **style.dots(result.models, name))
            if recomputed.any():
                rings = places[recomputed], values[recomputed]
                axes.plot(*rings, "o", markersize=8, mfc="none", mec=INK, mew=0.7, label="recomputed")
        axes.axhline(0.7, color=GREY, linewidth=0.8, linestyle="--")
        axes.margins(y=0.08)
        _name_the_units(axes, result, names[0])
        axes.set(ylabel="Pareto k")
    style.legend(figure, every)
    return figure


@styled
def groups(result: Groups) -> Figure | None:
    first, *others = base_first(result)
    if terms := by_term(result):
        others = series = sorted(terms, key=lambda term: -max(row.log_bf for row in terms[term].values()))[:MOST_TERMS]
        rows = {group: [(row := terms[term].get(group)) and row.log_bf for term in others] for group in result.groups}
    else:
        series = list(result.programs)
        rows = {group: [against_first(each, name)[0] for name in others] for group, each in result.groups.items()}
    rows = {group: row for group, row in rows.items() if any(value is not None for value in row)}
    if not rows:
        return None
    values, labelled = np.array(list(rows.values()), float), len(rows) <= MOST_LABELLED
    order = np.argsort(np.nanmax(values, axis=1))
    figure, (axes,) = style.panels(height=1.4 + 0.16 * len(rows) if labelled else 4)
    axes.axvspan(-math.log(3), math.log(3), color=PALE, label="cannot tell")
    axes.axvline(0, color=GREY, linewidth=0.8)
    for name, log_factors in zip(others, values[order].T, strict=True):
        look = style.dots(series, name, markersize=5 if labelled else 2.5)
        axes.plot(log_factors, 1 + np.arange(len(rows)), **look)
    if labelled:
        axes.set_yticks(1 + np.arange(len(rows)), [short(list(rows)[at]) for at in order])
        axes.set_ylim(0.4, len(rows) + 0.6)
    axes.set_xlabel("log inclusion Bayes factor" if terms else f"log Bayes factor against {short(first)}")
    axes.set_ylabel(short(result.by, 20) + ("" if labelled else ", by rank"))
    style.legend(figure, [axes])
    return figure
