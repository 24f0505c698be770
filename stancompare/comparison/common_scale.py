"""Put the models whose outcomes are the same observations on the scale, and in the order, of one of them.

Only the records of the comparison change. A model's draws and its own saved record stay as they were fitted.
"""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from stancompare.comparison.maps import is_standardised
from stancompare.comparison.pairs import Models, outcome_of, pointwise
from stancompare.comparison.same_outcome import Data, Match, Observed, match
from stancompare.findings import Code, Finding, finding
from stancompare.language.arithmetic import Formula
from stancompare.records import Estimate, Evidence, Loo, ModelResult, Outcome, SameAs, Variant
from stancompare.wording import listed

WithEvidence = TypeVar("WithEvidence", Evidence, Estimate, Variant)


@dataclass(frozen=True)
class Sources:
    """This holds what, beside their records, decides whether the models have the same outcome."""

    any_name: bool = False
    """This is true if the user has said that differently named variables may hold the same outcome."""
    data: Mapping[str, Data] = field(default_factory=dict)
    transforms: Mapping[str, Formula] = field(default_factory=dict)
    rows: Mapping[str, Mapping[str, list[Any]]] = field(default_factory=dict)
    """All are by model. The rows are a few of a formula's, by column, and are only for display."""


def on_common_scale(models: Models, sources: Sources) -> tuple[dict[str, ModelResult], dict[str, str]]:
    """Return the records, and for each model outside the largest set with one outcome, what sets it apart."""
    kinds: dict[Hashable, dict[str, Outcome]] = {}
    for name, model in models.items():
        if model.outcome:
            kinds.setdefault(outcome_of(model, any_name=sources.any_name), {})[name] = model.outcome
    left = [_observed(outcomes, sources) for outcomes in kinds.values()]
    records: dict[str, ModelResult] = dict(models)
    apart: dict[str, str] = {}
    while len(left) > 1:
        tried = [
            (
                reference,
                [
                    (other, match(reference, other, any_name=sources.any_name))
                    for other in left
                    if other is not reference
                ],
            )
            for reference in left
        ]
        reference, matches = max(tried, key=lambda attempt: _merit(*attempt))
        left = [other for other, matched in matches if isinstance(matched, str)]
        for other, matched in matches:
            for name, outcome in other.outcomes.items():
                if isinstance(matched, Match):
                    records[name] = _converted(models[name], outcome, other, reference, matched)
                else:
                    theirs = f"`{reference.model}` {reference.outcome.description}"
                    apart.setdefault(name, f"`{name}` models {outcome.description}, and {theirs}. {matched}")
    return records, apart


def _observed(outcomes: dict[str, Outcome], sources: Sources) -> Observed:
    # Without its data, an outcome that has been converted can be matched with nothing, so none is converted twice.
    is_known = all(name in sources.data and not outcome.same_as for name, outcome in outcomes.items())
    formula = next((sources.transforms[name] for name in outcomes if name in sources.transforms), None)
    return Observed(outcomes, {name: sources.data[name] for name in outcomes} if is_known else {}, formula)


def _merit(reference: Observed, matches: list[tuple[Observed, Match | str]]) -> tuple[bool, int, int, int]:
    """Prefer the reference that joins the most models, and then the one that is most likely to be the raw data."""
    joined = [(other, matched) for other, matched in matches if isinstance(matched, Match)]
    size = len(reference.outcomes) + sum(len(other.outcomes) for other, _ in joined)
    unusual = sum(not matched.map.is_usual for _, matched in joined)
    return reference.formula is None, size, -unusual, len(reference.outcomes)


def _converted(
    model: ModelResult, outcome: Outcome, observed: Observed, reference: Observed, matched: Match
) -> ModelResult:
    formula, size, error = matched.map.formula, float(matched.map.log_slopes.sum()), matched.map.error
    if error and model.loo.elpd is not None and model.loo.observations == outcome.size:
        # Rounding matters more to a model that predicts closely. LOO gives the spread of its errors, were they normal.
        precision = math.exp(model.loo.elpd / outcome.size) * math.sqrt(2 * math.pi * math.e)
        error *= max(1, float(observed.values.std()) * precision)

    def shifted(record: WithEvidence) -> WithEvidence:
        values = {name: getattr(record, name, None) for name in ("log_evidence", "relative_log_evidence")}
        update = {name: value + size for name, value in values.items() if value is not None}
        return record.model_copy(
            update=update | {"mcse": None if record.mcse is None else math.hypot(record.mcse, error)}
        )

    estimates = {name: shifted(estimate) for name, estimate in model.evidence.estimates.items()}
    # An improper prior has another constant on another scale, so it is shared only with models on this one.
    improper = (
        f"{model.evidence.improper} {formula}" if formula and model.evidence.improper else model.evidence.improper
    )
    likelihood = model.likelihood
    if likelihood and (terms := likelihood.terms):
        terms = terms.model_copy(update={"log_likelihood": terms.log_likelihood + size})
        likelihood = likelihood.model_copy(update={"terms": terms})
    priors = model.priors and [
        prior.model_copy(update={"variants": list(map(shifted, prior.variants))}) for prior in model.priors
    ]
    same_as = SameAs(
        model=reference.model,
        key=reference.outcome.key,
        names=reference.outcome.names,
        formula=formula,
        is_reordered=matched.order is not None,
    )
    loo, about_loo = _converted_loo(model, outcome, matched, error)
    update = {
        "evidence": shifted(model.evidence).model_copy(update={"estimates": estimates, "improper": improper}),
        "likelihood": likelihood,
        "priors": priors,
        "varied": {name: list(map(shifted, variants)) for name, variants in model.varied.items()},
        "outcome": outcome.model_copy(update={"same_as": same_as}),
        "loo": loo,
        "findings": [*model.findings, _explained(outcome, observed, same_as, size), *about_loo],
    }
    return model.model_copy(update=update)


def _converted_loo(model: ModelResult, outcome: Outcome, matched: Match, error: float) -> tuple[Loo, list[Finding]]:
    loo, order, ties = model.loo, matched.order, matched.ties
    if loo.elpd is None or (order is None and matched.map.formula is None):
        return loo, []
    log_slopes = matched.map.log_slopes
    if loo.observations != outcome.size or loo.scheme == "future":
        if matched.map.formula is None:
            return loo.model_copy(update={"units": loo.units and f"{loo.units} in the order of {outcome.key}"}), []
        tree = model.posterior
        term = tree["observations"]["term"].to_numpy() if tree and "observations" in tree else np.empty(0)
        if order is not None or len(term) != outcome.size:
            message = (
                "Cross-validation is withheld, because the Jacobian cannot be shared out among its terms. "
                "Give the program the untransformed outcome, and transform it there."
            )
            return Loo(status="unavailable", scheme=loo.scheme), [finding(Code.LOO_UNAVAILABLE, message, level="note")]
        log_slopes = np.bincount(term[term >= 0], log_slopes[term >= 0])
    update: dict[str, object] = {}
    if order is not None:
        # The terms of several variables follow each other.
        starts = np.arange(0, outcome.size, len(order))[:, None]
        update = {"order": (starts + order).ravel().tolist()}
        update["ties"] = None if ties is None else (starts + ties).ravel().tolist()
    if matched.map.formula:
        update["log_jacobian"] = log_slopes.tolist()
    loo = loo.model_copy(update=update)

    def total(column: str) -> dict[str, float | None]:
        terms = pointwise(model.model_copy(update={"loo": loo}), column)
        se = float(np.sqrt(len(terms) * terms.var(ddof=1))) if len(terms) > 1 else None
        return {"elpd": float(terms.sum()), "se": se}

    mcse = None if loo.mcse is None else math.hypot(loo.mcse, error)
    arviz = loo.arviz and loo.arviz.model_copy(update=total("arviz_elpd"))
    return loo.model_copy(update={**total("elpd"), "mcse": mcse, "arviz": arviz}), []


def _explained(outcome: Outcome, observed: Observed, same_as: SameAs, log_jacobian: float) -> Finding:
    order = ", with the rows in another order" if same_as.is_reordered else ""
    subject, theirs = f"The outcome {listed(outcome.names)}", f"{listed(same_as.names)} of `{same_as.model}`"
    if same_as.formula is None:
        message = f"{subject} has the same values as {theirs}{order}, so the two are taken as one outcome."
        return finding(Code.SAME_OUTCOME, message, level="note")
    relation = "is a transform of" if outcome.names == (same_as.formula,) else f"equals `{same_as.formula}`, for"
    message = (
        f"{subject} {relation} the outcome {theirs}{order}. The Jacobian is added to the marginal "
        "likelihood and to LOO, which puts them on that model's scale. Parameters and predictions stay on their own."
    )
    if observed.formula is None and is_standardised(observed.values):
        message += (
            " The outcome was centred or scaled by its own values, so the priors are in effect made from the data."
        )
    return finding(Code.OUTCOME_JACOBIAN, message, level="corrected", size=log_jacobian)
