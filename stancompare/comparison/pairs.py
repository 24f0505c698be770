"""Find which models can be compared, and their Bayes factors and LOO differences."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import combinations

import numpy as np
from scipy.special import softmax

from stancompare.arrays import Array, linked
from stancompare.findings import Code
from stancompare.records import BayesFactor, Influence, LooDifference, ModelResult

Models = Mapping[str, ModelResult]
Kind = Callable[[ModelResult], Hashable | None]
Score = Callable[[ModelResult], float | None]


def log_evidence(model: ModelResult) -> float | None:
    """Return the log evidence, which for a `relative` model lacks a shared constant."""
    return model.evidence.relative_log_evidence if model.evidence.status == "relative" else model.evidence.log_evidence


def outcome_of(model: ModelResult, *, any_name: bool) -> Hashable | None:
    """Return a key of the outcome. With `any_name`, differently named variables may hold the same outcome."""
    outcome = model.same_as or model.outcome
    return outcome and (outcome.key, () if any_name else outcome.names)


def _groups(models: Models, any_name: bool, kind: Kind, score: Score) -> list[list[str]]:
    """Return each set of two or more models of one outcome and kind, best first. The largest set comes first."""
    groups: dict[Hashable, list[str]] = {}
    for name, model in models.items():
        if model.outcome and score(model) is not None and kind(model) is not None:
            groups.setdefault((outcome_of(model, any_name=any_name), kind(model)), []).append(name)
    ranked = [sorted(names, key=lambda name: -(score(models[name]) or 0)) for names in groups.values()]
    return sorted((names for names in ranked if len(names) > 1), key=len, reverse=True)


def evidence_groups(models: Models, *, any_name: bool) -> list[list[str]]:
    return _groups(models, any_name, lambda model: (model.evidence.improper,), log_evidence)


def loo_groups(models: Models, *, any_name: bool) -> list[list[str]]:
    """Return the sets of models whose scores can be compared. A score that failed its checks is in none."""
    passed = {name: model for name, model in models.items() if model.loo.status == "ok"}
    return _groups(passed, any_name, lambda model: model.loo.units, lambda model: model.loo.elpd)


def bayes_factors(models: Models, groups: list[list[str]]) -> list[BayesFactor]:
    """Return the factor of every pair within a group, with the better model on top."""
    return [
        BayesFactor(
            numerator=top,
            denominator=bottom,
            log_bf=(log_evidence(models[top]) or 0) - (log_evidence(models[bottom]) or 0),
            mcse=float(np.hypot(models[top].evidence.mcse or 0, models[bottom].evidence.mcse or 0)),
        )
        for group in groups
        for top, bottom in combinations(group, 2)
    ]


def probabilities(log_weights: Array, errors: Array) -> tuple[Array, Array]:
    """Return the models' probabilities and their Monte Carlo errors by the delta method. All are (models,)."""
    shares = softmax(log_weights)
    slopes = -np.outer(shares, shares)
    # 1 - p, summed from the others, keeps its digits when p is close to 1.
    np.fill_diagonal(slopes, [share * np.delete(shares, at).sum() for at, share in enumerate(shares)])
    return shares, np.sqrt(slopes**2 @ errors**2)


def pointwise(model: ModelResult, column: str = "elpd") -> Array:
    """Return a column of the model's LOO terms, in the order and on the scale in which the models are compared."""
    values, loo = model.posterior["loo"][column].to_numpy(), model.loo
    values = values[loo.order] if loo.order else values
    return values + np.array(loo.log_jacobian) if column in ("elpd", "arviz_elpd") and loo.log_jacobian else values


def leaves_out_groups(model: ModelResult) -> bool:
    """Tell whether the model's LOO leaves out several observations at a time."""
    return model.has(Code.LOO_BY_GROUPS)


def loo_differences(models: Models, groups: list[list[str]]) -> Iterator[LooDifference]:
    """Set each model against the best of its group."""
    for best, *others in groups:
        for name in others:
            gaps = pointwise(models[name]) - pointwise(models[best])
            if len(gaps) > 1:
                least, most = _standard_errors(models[name], models[best])
                yield LooDifference(
                    model=name,
                    reference=best,
                    elpd_diff=float(gaps.sum()),
                    se=most,
                    mcse=float(np.hypot(models[name].loo.mcse or 0, models[best].loo.mcse or 0)),
                    se_is_bound=most > 1.01 * least + 1e-9,
                )


def _standard_errors(first: ModelResult, second: ModelResult) -> tuple[float, float]:
    """Return the least and the largest standard error of a difference, over the ways of pairing tied rows.

    By the rearrangement inequality, those pair the tied terms in the same order of size, and in the opposite one.
    """
    ours, theirs = pointwise(first), pointwise(second)
    tied = np.arange(len(ours))
    ties = [model.loo.ties for model in (first, second) if model.loo.ties]
    if ties and first.outcome and second.outcome and first.outcome.key != second.outcome.key:
        keys = [{f"{side} {tie}" for side, tie in enumerate(row)} for row in zip(*ties, strict=True)]
        for number, rows in enumerate(linked(keys)):
            tied[rows] = number
    gaps = (ours[np.lexsort([ours, tied])] - theirs[np.lexsort([sign * theirs, tied])] for sign in (1, -1))
    least, most = (float(np.sqrt(len(gap) * gap.var(ddof=1))) for gap in gaps)
    return least, most


def influential(models: Models, difference: LooDifference, most: int = 5) -> list[Influence]:
    best = models[difference.reference]
    gains = pointwise(best) - pointwise(models[difference.model])
    labels = pointwise(best, "label")
    values = [float(value) if np.isfinite(value) else None for value in pointwise(best, "value")]
    largest = np.argsort(-np.abs(gains), kind="stable")[:most]
    return [Influence(label=str(labels[at]), value=values[at], elpd_diff=float(gains[at])) for at in largest]
