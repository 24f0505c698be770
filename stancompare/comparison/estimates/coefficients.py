"""Average each coefficient over the formulas, where it is 0 in any model that does not have it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from stancompare.arrays import Array, mixture_fields
from stancompare.comparison.names import called
from stancompare.comparison.pairs import Models, log_evidence
from stancompare.formulas import (
    AtMeans,
    Quadrature,
    at_means,
    coded_alike,
    coefficient_names,
    coefficient_values,
    scale_of,
)
from stancompare.records import Coefficient, ModelResult, ShownRows, Summary
from stancompare.rounding import interval, measured

DRAWS = 20_000
"""Models that were integrated with no fit are drawn from about this often in all, each by its probability."""
FEWEST_DRAWS = 20
NEGLECTED = 1e-3
"""Models that together have less than this share of any coefficient's weight are not drawn from."""


def formula_weights(models: Models, log_prior: Mapping[str, float]) -> dict[str, float]:
    """Return the probabilities, among themselves, of the formulas whose coefficients mean what the best one's do."""
    formulas = {name: model.design for name, model in models.items() if model.design and _is_summarised(model)}
    weights = {name: log_prior[name] + (log_evidence(models[name]) or 0) for name in formulas if name in log_prior}
    if not weights:
        is_alone = len(formulas) == 1 and all((run := models[name].sampling) and run.ok for name in formulas)
        return dict.fromkeys(formulas, 1.0) if is_alone else {}
    best_first = sorted(weights, key=lambda name: -weights[name])
    scale = scale_of(formulas[best_first[0]])
    alike = list(coded_alike({name: formulas[name] for name in best_first if scale_of(formulas[name]) == scale}))
    return dict(zip(alike, softmax([weights[name] for name in alike]).tolist(), strict=True))


def _is_summarised(model: ModelResult) -> bool:
    """`y ~ 0` has no coefficients, but counts in the average as an intercept of 0."""
    is_empty = model.design is not None and not coefficient_names(model.design)
    return model.evidence.is_given if is_empty else bool(model.coefficients)


def common_values(models: Models, weights: Mapping[str, float], rows: ShownRows | None) -> AtMeans:
    """Return the values of the predictors at which the formulas' coefficients are of one quantity."""
    columns: Mapping[str, list[Any]] = rows.columns if rows else {}
    spreads = {name: float(np.std(cells)) for name, cells in columns.items() if not isinstance(cells[0], str)}
    designs = [design for name in weights if (design := models[name].design)]
    return at_means(designs, {name: spread for name, spread in spreads.items() if spread})


def averaged_coefficients(
    models: Models, weights: Mapping[str, float], common: AtMeans, seed: int
) -> dict[str, Coefficient]:
    rng = np.random.default_rng([seed, 2])
    # The fullest formula gives the order of the coefficients.
    fullest_first = sorted(weights, key=lambda name: -len(models[name].coefficients))
    maps = {name: common.applied(models[name].coefficients) for name in fullest_first}
    having: dict[str, dict[str, float]] = {}
    for name, (reached, _) in maps.items():
        for coefficient in reached:
            having.setdefault(coefficient, {})[name] = max(weights[name], 1e-300)
    shares = {coefficient: sum(each.values()) for coefficient, each in having.items()}
    draws: dict[str, dict[str, Array]] = {coefficient: {} for coefficient in having}
    for name, (reached, matrix) in maps.items():
        need = max((having[coefficient][name] / shares[coefficient] for coefficient in reached), default=0)
        if need * len(weights) >= NEGLECTED:
            values = coefficient_draws(models[name], max(round(need * DRAWS), FEWEST_DRAWS), rng) @ matrix
            for coefficient, column in zip(reached, values.T, strict=True):
                draws[coefficient][name] = column
    coefficients = {}
    for coefficient, each in having.items():
        share = min(shares[coefficient], 1.0) if len(each) < len(weights) else 1.0
        samples, parts = list(draws[coefficient].values()), np.array([each[name] for name in draws[coefficient]])
        parts /= parts.sum()
        if len(each) == 1 and not common.held:
            included = models[next(iter(each))].coefficients[coefficient]
        else:
            included = Summary(**mixture_fields(samples, parts))
        with_zero = mixture_fields([*samples, np.zeros(1)], [*(share * parts), 1 - share]) if share < 1 else None
        averaged = Summary(**with_zero) if with_zero else included
        coefficients[coefficient] = Coefficient(probability=share, averaged=averaged, included=included)
    return coefficients


def on_difference(models: Models) -> str:
    """Give the size of the one coefficient in which two formulas differ, such as that between two groups."""
    if len(models) != 2:
        return ""
    smaller, larger = sorted(models, key=lambda name: len(models[name].coefficients))
    fewer, more = models[smaller].coefficients, models[larger].coefficients
    if not _is_summarised(models[smaller]) or len(more) != len(fewer) + 1 or not more.keys() > fewer.keys():
        return ""
    ((name, size),) = (pair for pair in more.items() if pair[0] not in fewer)
    mean, ends = measured(size.mean, size.sd), interval(size.lower, size.upper, size.sd)
    return f"In {called(models)[larger]}, the coefficient `{name}` is {mean} (95% interval {ends})."


def coefficient_draws(model: ModelResult, count: int, rng: np.random.Generator) -> Array:
    """Return draws of a model's coefficients, (draws, coefficients): those that it has, or else `count` new ones."""
    assert model.design is not None
    if not model.coefficients:
        return np.empty((count, 0))
    if model.posterior is None:
        return coefficient_values(model.design, Quadrature(model.design).draws(count, rng))[0]
    return np.concatenate(model.posterior["posterior"]["coefficients"].to_numpy())
