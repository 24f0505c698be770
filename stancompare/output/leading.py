"""Cut a comparison of many models down to those that a reader can take in."""

from typing import Any

from stancompare.comparison import log_evidence
from stancompare.records import Comparison, ModelResult

MOST_SHOWN = 8


def ranked(result: Comparison) -> dict[str, ModelResult]:
    """Order the models best first, by evidence where there is one and then by cross-validation."""
    shares = result.probabilities or {}

    def rank(item: tuple[str, ModelResult]) -> tuple[bool, bool, float]:
        value, loo = log_evidence(item[1]), item[1].loo
        score = loo.elpd if loo.status == "ok" and loo.elpd is not None else -1e300
        return item[0] not in shares, value is None, -(score if value is None else value)

    return dict(sorted(result.models.items(), key=rank))


def analysed(result: Comparison) -> Comparison:
    """Leave out the formulas that were only screened. What is left keeps its probabilities among all the models."""
    if sum(model.is_formula for model in result.models.values()) <= MOST_SHOWN:
        return result
    in_order = ranked(result)
    formulas = [name for name, model in in_order.items() if model.is_formula]
    in_full = [name for name in formulas if in_order[name].predictive or name == result.reference]
    kept = {*formulas[:2], *(in_full if len(in_full) > 1 else formulas[:4])[:MOST_SHOWN], result.reference}
    models = {name: model for name, model in in_order.items() if name in kept or not model.is_formula}

    def only(by_model: dict[str, Any] | None) -> dict[str, Any] | None:
        return by_model and {name: value for name, value in by_model.items() if name in models}

    update = {
        "models": models,
        "bayes_factors": [pair for pair in result.bayes_factors if {pair.numerator, pair.denominator} <= models.keys()],
        "loo_differences": [gap for gap in result.loo_differences if {gap.model, gap.reference} <= models.keys()],
        "probabilities": only(result.probabilities),
        "averaging": None,
    }
    if update["loo_differences"] and result.loo_differences[0] not in update["loo_differences"]:
        update["influential"] = []
    return result.model_copy(update=update if update["loo_differences"] else update | {"influential": []})
