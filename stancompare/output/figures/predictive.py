"""The figures of predictive checks and of model averaging. Each is None where it does not apply."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

from stancompare.arrays import Array
from stancompare.comparison import GRID, band, counts_below, loo_probabilities, replicates
from stancompare.output.figures.data import bins, few_counts, with_group
from stancompare.output.figures.style import (
    GREY,
    INK,
    PALE,
    colour,
    legend,
    line,
    panels,
    rug,
    short,
    small_panels,
    styled,
    tint,
    whole,
)
from stancompare.output.tables.predictive import AVERAGE, quantiles
from stancompare.records import Comparison, ModelResult


def _outcome(model: ModelResult) -> str:
    return short(model.outcome.names[0], 22) if model.outcome else "outcome"


def _replicated(result: Comparison, group: str) -> dict[str, tuple[Array, Array]]:
    """For each model, its replicates (draws, observations) and the observations."""
    return {
        name: (draws, model.posterior["predictive"]["observed"].to_numpy())
        for name, model in with_group(result, "predictive").items()
        if (draws := replicates(model, group)) is not None
    }


@styled
def prior_predictive(result: Comparison) -> Figure | None:
    if not (found := _replicated(result, "prior_predictive")):
        return None
    figure, every = small_panels(len(found))
    for axes, (name, (draws, observed)) in zip(every, found.items(), strict=True):
        outcome = _outcome(result.models[name])
        if min(draws.min(), observed.min()) > 0 and np.quantile(draws, 0.975) > 30 * np.median(draws):
            draws, observed, outcome = np.log10(draws), np.log10(observed), f"log10 of {outcome}"
        low, high = np.quantile(draws, [0.025, 0.975])
        inside = draws[(draws >= min(low, observed.min())) & (draws <= max(high, observed.max()))]
        counts, edges = np.histogram(inside, bins(inside))
        shade = colour(result.models, name)
        axes.stairs(counts / draws.size / np.diff(edges), edges, fill=True, color=tint(shade, 0.45))
        rug(axes, observed, markersize=10, label="observed")
        axes.set(title=short(name, 26), xlabel=outcome)
        if few_counts(inside):
            whole(axes.xaxis)
    figure.supylabel("prior predictive density", fontsize=9)
    legend(figure, every)
    return figure


@styled
def posterior_predictive(result: Comparison) -> Figure | None:
    if not (found := _replicated(result, "posterior_predictive")):
        return None
    figure, every = small_panels(len(found))
    for axes, (name, (draws, observed)) in zip(every, found.items(), strict=True):
        discrete = few_counts(observed) and len(observed) > 1 and not (draws % 1).any()
        draw = _frequencies if discrete else _sorted_values
        draw(axes, draws, observed, colour(result.models, name), _outcome(result.models[name]))
        axes.set_title(short(name, 26))
    return figure


def _frequencies(axes: Axes, draws: Array, observed: Array, shade: str, outcome: str) -> None:
    values = np.arange(min(observed.min(), np.quantile(draws, 0.05, method="lower")), observed.max() + 1)[-40:]
    low, high = np.quantile([np.sum(draws == value, axis=1) for value in values], [0.025, 0.975], axis=1)
    axes.vlines(values, low, high, color=tint(shade, 0.4), linewidth=6)
    axes.plot(values, [np.sum(observed == value) for value in values], "o", color=INK, markersize=3.5)
    axes.set(xlabel=outcome, ylabel="frequency", xlim=(values[0] - 0.7, values[-1] + 0.7))
    whole(axes.xaxis)
    whole(axes.yaxis)


def _sorted_values(axes: Axes, draws: Array, observed: Array, shade: str, outcome: str) -> None:
    low, middle, high = np.quantile(np.sort(draws, axis=1), [0.025, 0.5, 0.975], axis=0)
    axes.vlines(middle, low, high, color=tint(shade, 0.4), linewidth=3)
    axes.plot(middle, middle, color=shade, linewidth=1)
    axes.plot(middle, np.sort(observed), "o", color=INK, markersize=2.5)
    # A heavy tail's interval would squeeze the data into a line.
    if reach := max(np.ptp(observed), np.ptp(middle)):
        (bottom, top), both = axes.get_ylim(), np.concatenate([observed, middle])
        axes.set_ylim(max(bottom, both.min() - reach), min(top, both.max() + reach))
    axes.set(xlabel=f"replicated {outcome}, sorted", ylabel="observed, sorted")


@styled
def loo_pit(result: Comparison) -> Figure | None:
    found = {
        name: values
        for name, model in with_group(result, "predictive").items()
        if (values := loo_probabilities(model)) is not None
    }
    if not found:
        return None
    figure, every = small_panels(len(found), sharey=True)
    for axes, (name, values) in zip(every, found.items(), strict=True):
        n = len(values)
        low, high = band(n)
        axes.fill_between(GRID, low / n - GRID, high / n - GRID, color=PALE)
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.plot(GRID, counts_below(values) / n - GRID, color=colour(result.models, name))
        title = short(name, 26) + " (approximate)" * (result.models[name].loo.status == "approximate")
        axes.set(title=title, xlabel="LOO predictive probability", xlim=(0, 1))
    figure.supylabel("observed share less expected", fontsize=9)
    return figure


@styled
def prediction(result: Comparison) -> Figure | None:
    if not (found := quantiles(result)):
        return None
    figure, (axes,) = panels(height=0.8 + 0.3 * len(found))
    for row, (name, own) in enumerate(found.items()):
        shade = INK if name == AVERAGE else colour(result.models, name)
        axes.hlines(row, own["0.025"], own["0.975"], color=shade, linewidth=1.2)
        axes.hlines(row, own["0.25"], own["0.75"], color=shade, linewidth=5)
        axes.plot(own["0.5"], row, "o", color=shade, mfc="white", markersize=7)
    axes.set_yticks(range(len(found)), list(map(short, found)))
    outcome = _outcome(result.models[next(iter(found))])
    axes.set(ylim=(len(found) - 0.4, -0.6), xlabel=f"a new value of {outcome}", ylabel="model")
    return figure


@styled
def shared(result: Comparison) -> Figure | None:
    if result.averaging is None or not result.averaging.shared or result.probabilities is None:
        return None
    figure, every = panels(len(result.averaging.shared), height=2.6)
    for axes, quantity in zip(every, result.averaging.shared, strict=True):
        draws = {n: result.models[n].posterior["posterior"][quantity].to_numpy().ravel() for n in result.probabilities}
        ends = np.array([np.nanquantile(own, [0.001, 0.999]) for own in draws.values()])
        edges = np.histogram_bin_edges(ends, 300)
        grid, step, average = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0], np.zeros(300)
        for name, own in draws.items():
            # Silverman's bandwidth. Reflection at the ends keeps a bounded quantity's density up to its bound.
            width = 0.8 * np.ptp(np.nanquantile(own, [0.25, 0.75])) * len(own) ** -0.2 / step
            density = gaussian_filter1d(np.histogram(own, edges)[0] / len(own) / step, max(width, 0.5), mode="reflect")
            axes.plot(grid, density, **line(result.models, name))
            average += result.probabilities[name] * density
        axes.fill_between(grid, average, color=PALE, label=AVERAGE)
        axes.set(xlabel=short(quantity), ylabel="posterior density", ylim=(0, None))
    legend(figure, every)
    return figure
