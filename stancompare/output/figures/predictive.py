"""Draw the figures of predictive checks and of model averaging. Each is None where it does not apply."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

from stancompare.arrays import Array
from stancompare.comparison import GRID, band, counts_below, loo_probabilities, replicates
from stancompare.output.figures import style
from stancompare.output.figures.data import bins, few_counts, with_group
from stancompare.output.figures.style import GREY, INK, PALE, short, styled
from stancompare.output.tables.predictive import AVERAGE, quantiles
from stancompare.records import Comparison, ModelResult


def _outcome(model: ModelResult) -> str:
    return short(model.outcome.names[0], 22) if model.outcome else "outcome"


def _replicated(result: Comparison, group: str) -> dict[str, tuple[Array, Array]]:
    """Return each model's replicates, (draws, observations), and its observations."""
    return {
        name: (draws, model.posterior["predictive"]["observed"].to_numpy())
        for name, model in with_group(result, "predictive").items()
        if (draws := replicates(model, group)) is not None
    }


@styled
def prior_predictive(result: Comparison) -> Figure | None:
    if not (by_model := _replicated(result, "prior_predictive")):
        return None
    figure, every = style.small_panels(len(by_model))
    for axes, (name, (draws, observed)) in zip(every, by_model.items(), strict=True):
        outcome = _outcome(result.models[name])
        if min(draws.min(), observed.min()) > 0 and np.quantile(draws, 0.975) > 30 * np.median(draws):
            draws, observed, outcome = np.log10(draws), np.log10(observed), f"log10 of {outcome}"
        low, high = np.quantile(draws, [0.025, 0.975])
        inside = draws[(draws >= min(low, observed.min())) & (draws <= max(high, observed.max()))]
        counts, edges = np.histogram(inside, bins(inside))
        shade = style.colour(result.models, name)
        axes.stairs(counts / draws.size / np.diff(edges), edges, fill=True, color=style.tint(shade, 0.45))
        style.rug(axes, observed, markersize=10, label="observed")
        axes.set(title=short(name, 26), xlabel=outcome)
        if few_counts(inside):
            style.whole(axes.xaxis)
    figure.supylabel("prior predictive density", fontsize=9)
    style.legend(figure, every)
    return figure


@styled
def posterior_predictive(result: Comparison) -> Figure | None:
    if not (by_model := _replicated(result, "posterior_predictive")):
        return None
    figure, every = style.small_panels(len(by_model))
    for axes, (name, (draws, observed)) in zip(every, by_model.items(), strict=True):
        discrete = few_counts(observed) and len(observed) > 1 and not (draws % 1).any()
        draw = _frequencies if discrete else _sorted_values
        draw(axes, draws, observed, style.colour(result.models, name), _outcome(result.models[name]))
        axes.set_title(short(name, 26))
    return figure


def _frequencies(axes: Axes, draws: Array, observed: Array, shade: str, outcome: str) -> None:
    values = np.arange(min(observed.min(), np.quantile(draws, 0.05, method="lower")), observed.max() + 1)[-40:]
    low, high = np.quantile([np.sum(draws == value, axis=1) for value in values], [0.025, 0.975], axis=1)
    axes.vlines(values, low, high, color=style.tint(shade, 0.4), linewidth=6)
    axes.plot(values, [np.sum(observed == value) for value in values], "o", color=INK, markersize=3.5)
    axes.set(xlabel=outcome, ylabel="frequency", xlim=(values[0] - 0.7, values[-1] + 0.7))
    style.whole(axes.xaxis)
    style.whole(axes.yaxis)


def _sorted_values(axes: Axes, draws: Array, observed: Array, shade: str, outcome: str) -> None:
    low, middle, high = np.quantile(np.sort(draws, axis=1), [0.025, 0.5, 0.975], axis=0)
    axes.vlines(middle, low, high, color=style.tint(shade, 0.4), linewidth=3)
    axes.plot(middle, middle, color=shade, linewidth=1)
    axes.plot(middle, np.sort(observed), "o", color=INK, markersize=2.5)
    # A heavy tail's interval would squeeze the data into a line.
    if reach := max(np.ptp(observed), np.ptp(middle)):
        (bottom, top), both = axes.get_ylim(), np.concatenate([observed, middle])
        axes.set_ylim(max(bottom, both.min() - reach), min(top, both.max() + reach))
    axes.set(xlabel=f"replicated {outcome}, sorted", ylabel="observed, sorted")


@styled
def loo_pit(result: Comparison) -> Figure | None:
    models = with_group(result, "predictive")
    by_model = {name: values for name, model in models.items() if (values := loo_probabilities(model)) is not None}
    if not by_model:
        return None
    figure, every = style.small_panels(len(by_model), sharey=True)
    for axes, (name, values) in zip(every, by_model.items(), strict=True):
        n = len(values)
        low, high = band(n)
        axes.fill_between(GRID, low / n - GRID, high / n - GRID, color=PALE)
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.plot(GRID, counts_below(values) / n - GRID, color=style.colour(result.models, name))
        axes.set(title=short(name, 26), xlabel="LOO predictive probability", xlim=(0, 1))
    figure.supylabel("observed minus expected share", fontsize=9)
    return figure


@styled
def prediction(result: Comparison) -> Figure | None:
    if not (by_model := quantiles(result)):
        return None
    figure, (axes,) = style.panels(height=0.8 + 0.3 * len(by_model))
    for row, (name, levels) in enumerate(by_model.items()):
        shade = INK if name == AVERAGE else style.colour(result.models, name)
        axes.hlines(row, levels["0.025"], levels["0.975"], color=shade, linewidth=1.2)
        axes.hlines(row, levels["0.25"], levels["0.75"], color=shade, linewidth=5)
        axes.plot(levels["0.5"], row, "o", color=shade, mfc="white", markersize=7)
    axes.set_yticks(range(len(by_model)), list(map(short, by_model)))
    outcome = _outcome(result.models[next(iter(by_model))])
    axes.set(ylim=(len(by_model) - 0.4, -0.6), xlabel=f"a new value of {outcome}", ylabel="model")
    return figure


@styled
def shared(result: Comparison) -> Figure | None:
    if result.averaging is None or not result.averaging.shared or result.probabilities is None:
        return None
    figure, every = style.panels(len(result.averaging.shared), height=2.6)
    for axes, quantity in zip(every, result.averaging.shared, strict=True):
        draws = {n: result.models[n].posterior["posterior"][quantity].to_numpy().ravel() for n in result.probabilities}
        ends = np.array([np.nanquantile(values, [0.001, 0.999]) for values in draws.values()])
        edges = np.histogram_bin_edges(ends, 300)
        grid, step, average = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0], np.zeros(300)
        for name, values in draws.items():
            # Silverman's bandwidth. Reflection at the ends keeps a bounded quantity's density up to its bound.
            width = 0.8 * np.ptp(np.nanquantile(values, [0.25, 0.75])) * len(values) ** -0.2 / step
            heights = np.histogram(values, edges)[0] / len(values) / step
            density = gaussian_filter1d(heights, max(width, 0.5), mode="reflect")
            axes.plot(grid, density, **style.line(result.models, name))
            average += result.probabilities[name] * density
        axes.fill_between(grid, average, color=PALE, label=AVERAGE)
        axes.set(xlabel=short(quantity), ylabel="posterior density", ylim=(0, None))
    style.legend(figure, every)
    return figure
