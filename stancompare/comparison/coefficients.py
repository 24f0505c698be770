"""Average each coefficient over the formulas, where it is 0 in any model that does not have it."""

from collections.abc import Mapping

import numpy as np
from scipy.special import softmax

from stancompare.arrays import Array
from stancompare.comparison.pairs import Models, log_evidence
from stancompare.formulas import Quadrature, coefficient_values, scale_of
from stancompare.records import Coefficient, ModelResult, Summary
from stancompare.rounding import measured

DRAWS = 20_000
"""Models that were integrated with no fit are drawn from about this often in all, each by its probability."""
FEWEST_DRAWS = 20


def formula_weights(models: Models, log_prior: Mapping[str, float]) -> dict[str, float]:
    """Return the probabilities, among themselves, of the formulas whose coefficients are on the best one's scale."""
    formulas = {name: model.design for name, model in models.items() if model.design and _is_summarised(model)}
    weights = {name: log_prior[name] + (log_evidence(models[name]) or 0) for name in formulas if name in log_prior}
    if not weights:
        is_alone = len(formulas) == 1 and all((run := models[name].sampling) and run.ok for name in formulas)
        return dict.fromkeys(formulas, 1.0) if is_alone else {}
    best_first = sorted(weights, key=lambda name: -weights[name])
    alike = [name for name in best_first if scale_of(formulas[name]) == scale_of(formulas[best_first[0]])]
    return dict(zip(alike, softmax([weights[name] for name in alike]).tolist(), strict=True))


def _is_summarised(model: ModelResult) -> bool:
    """`y ~ 0` has no coefficients, but counts in the average as an intercept of 0."""
    is_empty = model.design is not None and not model.design.formula.has_intercept
    return model.evidence.is_given if is_empty else bool(model.coefficients)


def averaged_coefficients(models: Models, weights: Mapping[str, float], seed: int) -> dict[str, Coefficient]:
    rng = np.random.default_rng([seed, 2])
    parts: dict[str, list[tuple[float, Summary, Array]]] = {}
    # The fullest formula gives the order of the coefficients.
    for name in sorted(weights, key=lambda name: -len(models[name].coefficients)):
        weight = max(weights[name], 1e-300)
        draws = coefficient_draws(models[name], max(round(weight * DRAWS), FEWEST_DRAWS), rng)
        for (coefficient, summary), column in zip(models[name].coefficients.items(), draws.T, strict=True):
            parts.setdefault(coefficient, []).append((weight, summary, column))
    coefficients = {}
    for name, having in parts.items():
        share = min(sum(weight for weight, _, _ in having), 1.0) if len(having) < len(weights) else 1.0
        absent = 1 - share, Summary(mean=0, sd=0, lower=0, upper=0), np.zeros(1)
        included = having[0][1] if len(having) == 1 else _mixed(having)
        averaged = _mixed([*having, absent]) if share < 1 else included
        coefficients[name] = Coefficient(probability=share, averaged=averaged, included=included)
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
    mean, lower, upper = (measured(value, size.sd) for value in (size.mean, size.lower, size.upper))
    return f"In `{larger}`, the coefficient `{name}` is {mean} (95% interval {lower} to {upper})."


def coefficient_draws(model: ModelResult, count: int, rng: np.random.Generator) -> Array:
    """Return draws of a model's coefficients, (draws, coefficients): those that it has, or else `count` new ones."""
    assert model.design is not None
    if not model.coefficients:
        return np.empty((count, 0))
    if model.posterior is None:
        return coefficient_values(model.design, Quadrature(model.design).draws(count, rng))[0]
    return np.concatenate(model.posterior["posterior"]["coefficients"].to_numpy())


def _mixed(parts: list[tuple[float, Summary, Array]]) -> Summary:
    weights = np.array([weight for weight, _, _ in parts])
    weights /= weights.sum()
    means, spreads = np.array([(summary.mean, summary.sd) for _, summary, _ in parts], float).T
    mean = weights @ means
    sd = np.sqrt(weights @ (spreads**2 + (means - mean) ** 2))
    sizes = [len(draws) for _, _, draws in parts]
    every, by_draw = np.concatenate([draws for _, _, draws in parts]), np.repeat(weights / sizes, sizes)
    lower, upper = np.quantile(every, [0.025, 0.975], weights=by_draw, method="inverted_cdf")
    return Summary(mean=mean, sd=sd, lower=lower, upper=upper)
