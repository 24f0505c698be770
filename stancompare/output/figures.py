"""The figures of a comparison. Each is None where it does not apply."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stancompare.arrays import Array
from stancompare.comparison import pointwise
from stancompare.output.style import GREY, colour, label, legend, line_style, panels, styled
from stancompare.records import Comparison, ModelResult


def with_group(result: Comparison, group: str) -> dict[str, ModelResult]:
    return {
        name: model for name, model in result.models.items() if model.posterior is not None and group in model.posterior
    }


def observed(result: Comparison) -> tuple[str, Array] | None:
    """The outcome's name and values, if it is one variable."""
    for model in with_group(result, "loo").values():
        values = pointwise(model, "value")
        if (
            model.outcome
            and len(model.outcome.names) == 1
            and len(values) == model.outcome.size
            and np.isfinite(values).all()
        ):
            return model.outcome.names[0], values
    return None


def bins(values: Array) -> Array:
    """Whole numbers get bins of whole widths, so that no bin holds more of them than its neighbour."""
    count = int(np.clip(2.5 * np.sqrt(len(values)), 6, 50))
    if (values % 1).any():
        return np.histogram_bin_edges(values, count)
    width = max(1, round(np.ptp(values) / count))
    return np.arange(values.min() - 0.5, values.max() + width, width)


@styled
def data(result: Comparison) -> Figure | None:
    if (found := observed(result)) is None:
        return None
    (name, values), fitted = found, with_group(result, "fitted")
    figure, axes = panels(2 if fitted else 1)
    axes[0].hist(values, bins(values).tolist(), density=True, color="#d5d5d5", label="data")
    for own in axes:
        own.set(xlabel=label(name, 50), ylabel="density")
        own.xaxis.set_major_locator(MaxNLocator(5))
    for model, record in fitted.items():
        x, density = (record.posterior["fitted"][column].to_numpy() for column in ("x", "density"))
        look: dict[str, Any] = {
            "color": colour(result, model),
            "linestyle": line_style(result, model),
            "label": label(model),
        }
        axes[0].plot(x, density, **look)
        axes[1].plot(x, np.log(np.maximum(density, 1e-300)), **look)
    if fitted:
        axes[1].plot(
            values,
            np.full(len(values), 0.03),
            "|",
            color=GREY,
            transform=axes[1].get_xaxis_transform(),
            rasterized=True,
        )
        top = axes[1].dataLim.ymax
        axes[1].set(ylabel="log density", ylim=(max(axes[1].dataLim.ymin, top - 15) - 1, top + 0.5))
        legend(figure, axes)
    return figure


@styled
def loo_differences(result: Comparison) -> Figure | None:
    if not result.loo_differences:
        return None
    best = result.loo_differences[0].reference
    figure, (axes,) = panels()
    for name in (one.model for one in result.loo_differences if one.reference == best):
        gains = pointwise(result.models[best]) - pointwise(result.models[name])
        axes.plot(
            1 + np.arange(len(gains)),
            gains,
            "o",
            markersize=3.5,
            alpha=0.8,
            color=colour(result, name),
            label=label(f"against {name}"),
            rasterized=True,
        )
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="observation, in the order of the data", ylabel=label(f"gain in elpd of {best}", 34))
    legend(figure, [axes])
    return figure


@styled
def pareto_k(result: Comparison) -> Figure | None:
    models = {
        name: model
        for name, model in with_group(result, "loo").items()
        if model.loo.elpd is not None and model.dimension
    }
    if not models:
        return None
    figure, (axes,) = panels(height=2.6)
    for name, model in models.items():
        values = pointwise(model, "pareto_k")
        axes.plot(
            1 + np.arange(len(values)),
            values,
            "o",
            markersize=3,
            alpha=0.8,
            color=colour(result, name),
            label=label(name),
            rasterized=True,
        )
    axes.axhline(0.7, color=GREY, linewidth=0.8, linestyle="--")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="observation, in the order of the data", ylabel="Pareto k")
    legend(figure, [axes])
    return figure


FIGURES = {"data": data, "loo_differences": loo_differences, "pareto_k": pareto_k}
