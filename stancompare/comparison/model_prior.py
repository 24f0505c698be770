"""Weigh the models by their prior probabilities, and choose among them."""

import math

import numpy as np
from scipy.special import log_softmax

from stancompare.arrays import Array
from stancompare.comparison.pairs import Models
from stancompare.errors import InputError
from stancompare.options import ModelPrior
from stancompare.records import BayesFactor, Decision, ModelResult
from stancompare.rounding import ratio
from stancompare.wording import listed


def parse_model_prior(given: ModelPrior | None, names: list[str]) -> ModelPrior:
    """Accept `equal`, `occam`, or a positive weight for every model, as a dict or as `a=1,b=3`."""
    if given is None or given in ("equal", "occam"):
        return given or "equal"
    example = ",".join(f"{name}=1" for name in names[:4])
    usage = f"--model-prior takes equal, occam, or a weight for each model, such as {example}."
    try:
        pairs = [part.rsplit("=", 1) for part in given.split(",")] if isinstance(given, str) else given.items()
        weights = {name.strip(): float(weight) for name, weight in pairs}
    except (ValueError, TypeError):
        raise InputError(usage) from None
    if unknown := [name for name in weights if name not in names]:
        raise InputError(f"There is no model {listed(unknown)}. {usage}")
    if lacking := [name for name in names if not 0 < weights.get(name, 0) < math.inf]:
        raise InputError(f"{listed(lacking)} needs a positive weight. {usage}")
    return weights


def log_model_prior(prior: ModelPrior, models: Models, group: list[str]) -> Array:
    """Return the group's log prior probabilities, (models,). `occam` halves one with each parameter."""
    if isinstance(prior, str):
        cost = math.log(2) if prior == "occam" else 0.0
        return log_softmax([-cost * _parameters(models[name]) for name in group])
    return log_softmax(np.log([prior[name] for name in group]))


def _parameters(model: ModelResult) -> int:
    return (model.dimension or 0) - (model.design.auxiliary if model.design else 0)


def decision(group: list[str], log_prior: Array, shares: Array, top: BayesFactor) -> Decision:
    """Choose a model. `group` is in order of evidence, and `top` is the factor of its first against its second."""
    chosen = group[int(shares.argmax())]
    if not np.ptp(log_prior):
        rules = f"With equal prior probabilities, `{chosen}` is the most probable model."
    elif chosen == group[0]:
        rules = f"`{chosen}` is the most probable model, and also has the largest marginal likelihood."
    else:
        rules = f"`{chosen}` is the most probable model, but `{group[0]}` has the largest marginal likelihood."
    odds = ratio(top.log_bf, top.mcse)
    return Decision(
        model_prior=dict(zip(group, np.exp(log_prior).tolist(), strict=True)),
        by_probability=chosen,
        by_evidence=group[0],
        rival=group[1],
        flip_log_odds=top.log_bf,
        summary=f"{rules} To overtake `{group[0]}`, `{group[1]}` needs prior odds of {odds} to 1 in its favour.",
    )
