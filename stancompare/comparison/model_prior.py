"""Prior probabilities of the models, and the two rules for choosing among them."""

import math

import numpy as np
from scipy.special import log_softmax

from stancompare.arrays import Array
from stancompare.comparison.pairs import Models
from stancompare.errors import InputError
from stancompare.options import ModelPrior
from stancompare.records import BayesFactor, Decision
from stancompare.rounding import ratio
from stancompare.wording import listed


def parse_model_prior(given: ModelPrior | None, names: list[str]) -> ModelPrior:
    """`equal`, `occam`, or a positive weight for every model, as a dict or as `a=1,b=3`."""
    if given is None or given in ("equal", "occam"):
        return given or "equal"
    usage = (
        "--model-prior takes equal, occam, or a weight for each model, such as "
        f"{','.join(f'{name}=1' for name in names)}."
    )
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
    """Normalised over the group. Occam's razor halves the probability with each parameter."""
    if isinstance(prior, str):
        return log_softmax([-math.log(2) * (models[name].dimension or 0) * (prior == "occam") for name in group])
    return log_softmax(np.log([prior[name] for name in group]))


def decision(group: list[str], log_prior: Array, shares: Array, top: BayesFactor) -> Decision:
    """`group` is in order of evidence, and `top` is the factor of its first against its second."""
    chosen = group[int(shares.argmax())]
    if not np.ptp(log_prior):
        rules = f"With equal prior probabilities, both decision rules choose `{chosen}`."
    elif chosen == group[0]:
        rules = f"Both the largest posterior probability and the largest evidence choose `{chosen}`."
    else:
        rules = f"The largest posterior probability chooses `{chosen}`, but the largest evidence chooses `{group[0]}`."
    odds = ratio(top.log_bf, top.mcse)
    return Decision(
        model_prior=dict(zip(group, np.exp(log_prior).tolist(), strict=True)),
        by_probability=chosen,
        by_evidence=group[0],
        rival=group[1],
        flip_log_odds=top.log_bf,
        summary=f"{rules} The choice between the best two flips at prior odds of {odds} to 1 on `{group[1]}`.",
    )
