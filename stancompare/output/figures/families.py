"""Draw each kind of outcome beside the best formulas' replicates, in the picture that is usual for that kind."""

from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stancompare.arrays import Array
from stancompare.formulas import INTERCEPT, category_values
from stancompare.output.figures import style
from stancompare.output.figures.style import COLOURS, INK, PALE, short, styled
from stancompare.prediction import Replicated, replicated
from stancompare.records import Comparison

BAND = (0.025, 0.5, 0.975)
MOST_BARS, MOST_LABELLED = 10, 40


@styled
def fit(result: Comparison) -> Figure | None:
    if (made := replicated(result)) is None:
        return None
    if made.observed.standard_errors is not None:
        return _forest(result, made)
    figure, every = style.small_panels(len(made.parts), sharey=True)
    draw = _shares if made.observed.censoring is None else _survival
    for axes, (title, rows) in zip(every, made.parts.items(), strict=True):
        figure.supylabel(draw(axes, made, rows), fontsize=9)
        axes.set(title=short(title, 34), xlabel=short(made.design.formula.outcome.label, 34))
    style.legend(figure, every)
    return figure


def _forest(result: Comparison, made: Replicated) -> Figure:
    assert result.rows is not None and made.observed.standard_errors is not None
    values, order = made.observed.values, np.argsort(made.observed.values)
    places, reach = np.argsort(order), NormalDist().inv_cdf(BAND[-1]) * made.observed.standard_errors
    ((name, effects),) = made.simulated.items()
    figure, (axes,) = style.panels(height=1.4 + 0.22 * min(len(values), MOST_LABELLED))
    axes.axvline(0, color=style.GREY, linewidth=0.8)
    if list(coefficients := result.models[name].coefficients) == [INTERCEPT]:
        pooled = coefficients[INTERCEPT]
        axes.axvspan(pooled.lower or 0, pooled.upper or 0, color=PALE, zorder=0, label="mean effect")
    axes.hlines(places - 0.15, values - reach, values + reach, color=INK, linewidth=1)
    axes.plot(values, places - 0.15, "s", color=INK, markersize=3.5, label="estimate")
    lower, middle, upper = np.quantile(effects, BAND, axis=0)
    axes.hlines(places + 0.15, lower, upper, color=COLOURS[0], linewidth=1.5)
    axes.plot(middle, places + 0.15, "o", color=COLOURS[0], markersize=3.5, label="true effect")
    axes.set(xlabel=short(made.design.formula.outcome.label), ylabel="row, by rank", ylim=(len(values) - 0.4, -0.6))
    axes.set_title(short(name, 70))
    groups = [each.term.group[-1] for each in made.design.varying]
    if groups and len(values) <= MOST_LABELLED:
        labels = [short(x, 24) if isinstance(x, str) else f"{x:g}" for x in result.rows.columns[groups[0]]]
        axes.set_yticks(places, labels, fontsize=8)
        axes.set_ylabel(short(groups[0]))
    style.legend(figure, [axes])
    return figure


def _shares(axes: Axes, made: Replicated, rows: Array) -> str:
    """Draw the share of each category, or of each small count and of all the larger ones."""
    observed, categories = made.observed.values, made.design.categories
    values = category_values(made.design) if categories else np.arange(min(MOST_BARS, int(observed.max()) + 1))
    labels = [short(each, 12) if isinstance(each, str) else f"{each:g}" for each in categories or values.tolist()]
    labels[-1] += "" if categories else "+"

    def shares(outcomes: Array) -> Array:
        return np.mean(np.minimum(outcomes[..., rows, None], values[-1]) == values, axis=-2)

    places = np.arange(len(values))
    axes.bar(places, shares(observed), 0.8, color=PALE, edgecolor=style.GREY, linewidth=0.5, label="observed")
    for at, (name, simulated) in enumerate(made.simulated.items()):
        lower, middle, upper = np.quantile(shares(simulated), BAND, axis=0)
        shifted = places + 0.25 * (at - (len(made.simulated) - 1) / 2)
        axes.vlines(shifted, lower, upper, color=COLOURS[at], linewidth=1.5)
        axes.plot(shifted, middle, "o", color=COLOURS[at], markersize=3.5, label=style.label(short(name, 44), 50))
    axes.set_xticks(places, labels, rotation=90 if len("".join(labels)) > 30 else 0)
    return "share of the rows"


def _survival(axes: Axes, made: Replicated, rows: Array) -> str:
    """Draw the Kaplan-Meier curve. Censoring on the left is that on the right of the negated outcome."""
    assert made.observed.censoring is not None
    sign = -1 if (made.observed.censoring < 0).any() else 1
    values, is_censored = sign * made.observed.values, made.observed.censoring[rows] != 0
    times, curve = kaplan_meier(values[rows], is_censored)
    start = min(values.min(), 0) if sign > 0 else values.min()
    grid = np.linspace(start, values.max(), 100)
    for at, (name, simulated) in enumerate(made.simulated.items()):
        beyond = [np.mean(sign * simulated[:, rows] > time, axis=1) for time in grid]
        lower, upper = np.quantile(beyond, [BAND[0], BAND[-1]], axis=1)
        axes.fill_between(sign * grid, lower, upper, color=COLOURS[at], alpha=0.15, linewidth=0)
        axes.plot(sign * grid, np.mean(beyond, axis=1), color=COLOURS[at], label=style.label(short(name, 44), 50))
    axes.step(sign * np.append(start, times), np.append(1, curve), where="post", color=INK, label="Kaplan-Meier")
    marked = values[rows][is_censored]
    axes.plot(sign * marked, curve[np.searchsorted(times, marked)], "|", color=INK, label="censored")
    return f"share {'above' if sign > 0 else 'below'} this value"


def kaplan_meier(values: Array, is_censored: Array) -> tuple[Array, Array]:
    """Return the distinct values, and the estimated share above each."""
    times, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    at_risk = np.cumsum(counts[::-1])[::-1]
    return times, np.cumprod(1 - np.bincount(which, ~is_censored) / at_risk)
