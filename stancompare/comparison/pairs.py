"""From the models' own results to what can be said between them."""

from collections.abc import Callable, Hashable, Mapping
from itertools import combinations

import numpy as np
from scipy.special import softmax

from stancompare.arrays import Array
from stancompare.findings import Code
from stancompare.records import BayesFactor, Influence, LooDifference, ModelResult

Models = Mapping[str, ModelResult]


def log_evidence(model: ModelResult) -> float | None:
    """Up to a shared constant, for a `relative` model."""
    return model.evidence.relative_log_evidence if model.evidence.status == "relative" else model.evidence.log_evidence


def outcome_of(model: ModelResult, *, any_name: bool) -> Hashable | None:
    """With `any_name`, the user has said that differently named variables hold the same outcome."""
    return model.outcome and (model.outcome.key, () if any_name else model.outcome.names)


def _groups(
    models: Models, kind: Callable[[ModelResult], Hashable | None], score: Callable[[ModelResult], float | None]
) -> list[list[str]]:
    """Two or more models of a kind, best first. The largest group comes first."""
    groups: dict[Hashable, list[str]] = {}
    for name, model in models.items():
        if score(model) is not None and kind(model) is not None:
            groups.setdefault(kind(model), []).append(name)
    ranked = [
        sorted(names, key=lambda name: -(score(models[name]) or 0)) for names in groups.values() if len(names) > 1
    ]
    return sorted(ranked, key=len, reverse=True)


def evidence_groups(models: Models, *, any_name: bool) -> list[list[str]]:
    return _groups(
        models, lambda m: m.outcome and (outcome_of(m, any_name=any_name), m.evidence.improper), log_evidence
    )


def loo_groups(models: Models, *, any_name: bool) -> list[list[str]]:
    return _groups(
        models,
        lambda m: m.outcome and m.loo.units and (outcome_of(m, any_name=any_name), m.loo.units),
        lambda m: m.loo.elpd,
    )


def bayes_factors(models: Models, groups: list[list[str]]) -> list[BayesFactor]:
    """Every pair within a group, the better model on top."""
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
    """Each model's share, and its Monte Carlo error by the delta method."""
    shares = softmax(log_weights)
    slopes = -np.outer(shares, shares)
    # 1 - p, summed from the others, keeps its digits when p is close to 1.
    np.fill_diagonal(slopes, [share * np.delete(shares, at).sum() for at, share in enumerate(shares)])
    return shares, np.sqrt(slopes**2 @ errors**2)


def pointwise(model: ModelResult, column: str = "elpd") -> Array:
    return model.posterior["loo"][column].to_numpy()


def leaves_out_groups(model: ModelResult) -> bool:
    """Whether the model's LOO leaves out several observations at a time."""
    return any(finding.code == Code.LOO_BY_GROUPS for finding in model.findings)


def loo_differences(models: Models, groups: list[list[str]]) -> list[LooDifference]:
    """Each model against the best of its group."""
    found = []
    for best, *others in groups:
        for name in others:
            difference = pointwise(models[name]) - pointwise(models[best])
            if len(difference) > 1:
                approximate = "approximate" in (models[name].loo.status, models[best].loo.status)
                se = float(np.sqrt(len(difference) * difference.var(ddof=1)))
                found.append(
                    LooDifference(
                        model=name, reference=best, elpd_diff=float(difference.sum()), se=se, approximate=approximate
                    )
                )
    return found


def influential(models: Models, difference: LooDifference, most: int = 5) -> list[Influence]:
    best = models[difference.reference]
    gains = pointwise(best) - pointwise(models[difference.model])
    labels, values = pointwise(best, "label"), pointwise(best, "value")
    return [
        Influence(
            label=str(labels[at]),
            value=float(values[at]) if np.isfinite(values[at]) else None,
            elpd_diff=float(gains[at]),
        )
        for at in np.argsort(-np.abs(gains), kind="stable")[:most]
    ]
