"""Draw the coefficients, the evidence for the terms, and the fitted effects. Each is None where it does not apply."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stancompare.comparison import Effect, fitted_effects
from stancompare.formulas import INTERCEPT
from stancompare.output.figures import style
from stancompare.output.figures.style import COLOURS, GREY, INK, PALE, short, styled
from stancompare.output.tables.formulas import best_varying, varying_effects
from stancompare.records import Comparison, ShownRows

MOST_ROWS, MOST_TERMS = 30, 4


@styled
def coefficients(result: Comparison) -> Figure | None:
    slopes = [name for name in result.coefficients if name != INTERCEPT]
    likeliest = sorted(slopes, key=lambda name: -result.coefficients[name].probability)
    if not (shown := {name: value for name, value in result.coefficients.items() if name in likeliest[:MOST_ROWS]}):
        return None
    units = _units(result)
    figure, (axes,) = style.panels(height=1.2 + 0.32 * len(shown))
    axes.axvline(0, color=GREY, linewidth=0.8)
    is_averaged = any(coefficient.is_doubtful for coefficient in shown.values())
    kinds = [("averaged over all models", "averaged", -0.14, INK), ("if included", "included", 0.14, COLOURS[0])]
    for text, part, shift, shade in kinds if is_averaged else [("", "averaged", 0.0, INK)]:
        summaries = [getattr(coefficient, part) for coefficient in shown.values()]
        means, lower, upper = np.array([(each.mean, each.lower, each.upper) for each in summaries], float).T
        scales, places = np.array([units[name] for name in shown]), np.arange(len(shown)) + shift
        axes.hlines(places, lower * scales, upper * scales, color=shade, linewidth=1.5)
        axes.plot(means * scales, places, "o", color=shade, markersize=4, label=text)
    labels = [short(name) + ("" if units[name] == 1 else f", per {units[name]:.3g}") for name in shown]
    axes.set_yticks(range(len(shown)), labels)
    axes.set(ylim=(len(shown) - 0.4, -0.6), xlabel=f"change in {short(result.coefficients_of or '', 40)}")
    axes.set_ylabel("coefficient")
    if is_averaged:
        style.legend(figure, [axes])
    return figure


def _units(result: Comparison) -> dict[str, float]:
    """Return a round step near the standard deviation of each coefficient's column, or 1 for a factor's label."""
    units: dict[str, float] = {}
    for design in (model.design for model in result.models.values() if model.design):
        if not units.keys() >= set(design.names):
            spreads = design.spreads or np.linalg.norm(np.linalg.inv(design.basis), axis=0)
            for name, mean, spread in zip(design.names, design.means, spreads, strict=True):
                is_label = math.isclose(spread**2, mean * (1 - mean), rel_tol=1e-6)
                units.setdefault(name, 1.0 if is_label else float(f"{spread:.1g}"))
    return units


@styled
def inclusion(result: Comparison) -> Figure | None:
    if not (rows := result.inclusion[:MOST_ROWS]):
        return None
    figure, (by_share, by_factor) = style.panels(2, height=1.3 + 0.28 * len(rows), sharey=True)
    places = np.arange(len(rows))
    by_share.barh(places, [row.probability for row in rows], 0.6, color=style.tint(COLOURS[0], 0.7))
    by_share.plot([row.prior_probability for row in rows], places, "|", color=INK, markersize=13, label="prior")
    by_share.set_yticks(places, [short(row.term if row.kind == "term" else f"{row.term} family") for row in rows])
    by_share.set(xlim=(0, 1), ylim=(len(rows) - 0.4, -0.6), xlabel="probability of inclusion", ylabel="term")
    by_factor.axvspan(-math.log(3), math.log(3), color=PALE, label="cannot tell")
    by_factor.axvline(0, color=GREY, linewidth=0.8)
    narrower, fitted, wider = np.array([(row.narrower.log_bf, row.log_bf, row.wider.log_bf) for row in rows], float).T
    by_factor.plot(narrower, places, "<", color=GREY, markersize=4, label="prior half as wide")
    by_factor.plot(wider, places, ">", color=GREY, markersize=4, label="twice as wide")
    by_factor.plot(fitted, places, "o", color=INK, markersize=4.5)
    by_factor.set(xlabel="log inclusion Bayes factor")
    if np.abs(fitted).max() > 12:  # one overwhelming term must not squeeze the others into the band
        by_factor.set_xscale("symlog", linthresh=5, linscale=2)
        low, high = by_factor.get_xlim()
        high = next((tick for tick in (20, 100, 1000, 10000) if tick >= high > 5), high)
        ticks = [tick for tick in (-1000, -100, -20, -5, -2, 0, 2, 5, 20, 100, 1000, 10000) if low <= tick <= high]
        by_factor.set_xticks(ticks, list(map(str, ticks)))
    style.legend(figure, [by_share, by_factor])
    return figure


@styled
def effects(result: Comparison) -> Figure | None:
    if result.rows is None or not (panels := fitted_effects(result)):
        return None
    figure, every = style.small_panels(len(panels), sharey=True)
    for axes, effect in zip(every, panels, strict=True):
        _effect(axes, effect, result.rows)
    figure.supylabel(short(result.rows.label, 36), fontsize=9)
    outcome = np.concatenate([effect.outcome[np.isfinite(effect.outcome)] for effect in panels])
    if outcome.min() > 0 and outcome.max() > 50 * outcome.min():
        every[0].set_yscale("log")
    else:  # a wide band must not squeeze the data into a line
        low, high = every[0].get_ylim()
        margin = np.ptp(outcome) / 3 or 1
        every[0].set_ylim(max(low, outcome.min() - margin), min(high, outcome.max() + margin))
    return figure


@styled
def varying(result: Comparison) -> Figure | None:
    if not (name := best_varying(result)):
        return None
    terms = list(varying_effects(result.models[name]).items())[:MOST_TERMS]
    most = max(len(effects) if len(effects) <= MOST_ROWS else 16 for _, effects in terms)
    figure, every = style.panels(len(terms), height=min(1.1 + 0.15 * most, 7.5 / -(-len(terms) // 2)))
    for axes, (term, effects) in zip(every, terms, strict=True):
        groups = sorted(effects, key=lambda group: effects[group].mean or 0)
        means, lower, upper = np.array(
            [(each.mean, each.lower, each.upper) for each in map(effects.__getitem__, groups)]
        ).T
        places, is_labelled = 1 + np.arange(len(groups)), len(groups) <= MOST_ROWS
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.hlines(places, lower, upper, color=style.tint(COLOURS[0], 0.6), linewidth=1.5 if is_labelled else 0.8)
        axes.plot(means, places, "o", color=INK, markersize=3.5 if is_labelled else 1.8)
        if is_labelled:
            axes.set_yticks(places, [short(group, 16) for group in groups], fontsize=8)
        axes.set(xlabel=f"effect of {short(term, 34)}", ylabel="group" if is_labelled else "group, by rank")
    return figure


def _effect(axes: Axes, effect: Effect, rows: ShownRows) -> None:
    rng, outcome = np.random.default_rng(0), effect.outcome
    observed, grid = np.array(rows.columns[effect.column]), np.array(effect.values)
    if not effect.is_curve:
        places = {value: place for place, value in enumerate(effect.values)}
        observed = np.array([places.get(value, np.nan) for value in rows.columns[effect.column]], float)
        observed, grid = observed + rng.uniform(-0.05, 0.05, len(observed)), np.arange(len(places))
        labels = [short(value, 12) if isinstance(value, str) else f"{value:g}" for value in effect.values]
        axes.set_xticks(grid, labels, rotation=90 if len("".join(labels)) > 22 else 0)
        axes.set_xlim(-0.5, len(grid) - 0.5)
    if set(outcome) <= {0, 1}:
        outcome = outcome + rng.uniform(-0.03, 0.03, len(outcome))
    for at, (label, (lower, middle, upper)) in enumerate(effect.bands.items()):
        shade, width = COLOURS[at], 0.7 / len(effect.bands)
        chosen = np.array(rows.columns[effect.by]) == label if effect.by else np.full(len(outcome), True)
        shift = 0 if effect.is_curve else width * (at - (len(effect.bands) - 1) / 2)
        dots = style.tint(shade, 0.6) if effect.by else GREY
        axes.plot(observed[chosen] + shift, outcome[chosen], "o", color=dots, markersize=2.2, alpha=0.6, zorder=1)
        text = style.label(short(label, 14) if isinstance(label, str) else f"{label or 0:g}")
        if effect.is_curve:
            axes.fill_between(grid, lower, upper, color=shade, alpha=0.2, linewidth=0)
            axes.plot(grid, middle, color=shade, label=text)
        else:
            axes.vlines(grid + shift + width / 4, lower, upper, color=shade, linewidth=1.5)
            axes.plot(grid + shift + width / 4, middle, "o", color=shade, markersize=4, label=text)
    axes.set_xlabel(short(effect.column, 26))
    if effect.by:
        axes.legend(title=short(effect.by, 16), fontsize=7, title_fontsize=7, handlelength=1, labelspacing=0.2)
