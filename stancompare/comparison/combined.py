"""Combine the models: average them by their probabilities, and stack them by LOO."""

from collections.abc import Mapping, Sequence

import numpy as np

from stancompare.arrays import Array, mixture_fields
from stancompare.comparison.averaging import mixture_moments, mixture_quantiles, pooled
from stancompare.comparison.pairs import Models, pointwise
from stancompare.comparison.stacking import stacking_weights
from stancompare.records import Averaging, ModelResult, Stacking, Summary, VarianceSplit
from stancompare.wording import listed

LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)
ENOUGH_VALUES = 1_000_000


def replicates(model: ModelResult, group: str = "posterior_predictive") -> Array | None:
    """Return the model's replicated data sets, (draws, observations), if it has any."""
    if model.posterior is None or group not in model.posterior:
        return None
    by_chain: Array = next(iter(model.posterior[group].data_vars.values())).to_numpy()
    return by_chain.reshape(-1, by_chain.shape[-1])


def paired_replicates(model: ModelResult) -> Array | None:
    """Return the replicates in the order of rows in which the models are compared, if they are also on that scale."""
    sample, rows = replicates(model), _common_rows(model)
    return None if sample is None or rows is None else sample[:, rows]


def _common_rows(model: ModelResult) -> list[int] | slice | None:
    same_as, sample = model.same_as, replicates(model)
    if same_as is None or not (same_as.formula or same_as.is_reordered):
        return slice(None)
    is_whole = sample is not None and sample.shape[1] == len(model.loo.order or ())
    return model.loo.order if is_whole and not same_as.formula else None


def average(models: Models, probabilities: Mapping[str, float], shared: Sequence[str]) -> Averaging | None:
    members, shares = {name: models[name] for name in probabilities}, np.array(list(probabilities.values()))
    if len({model.same_as and model.same_as.formula for model in members.values()}) > 1:
        note = "Nothing is averaged over the models, since their outcomes are on different scales."
        return Averaging(predictive={}, averaged=None, variance=None, shared={}, notes=[note])
    samples = {
        name: pooled(sample[:: max(1, sample.size // ENOUGH_VALUES)])
        for name, model in members.items()
        if (sample := paired_replicates(model)) is not None
    }
    quantities, notes = {}, []
    for quantity in shared:
        draws = {name: model.posterior["posterior"].get(quantity) for name, model in members.items()}
        if lacking := [name for name, values in draws.items() if values is None or values.ndim != 2]:
            notes.append(f"`{quantity}` is not averaged, since {listed(lacking)} has no single number of that name.")
        elif not all(np.isfinite(values).all() for values in draws.values()):
            notes.append(f"`{quantity}` is not averaged, since some of its draws are not finite.")
        else:
            quantities[quantity] = Summary(**mixture_fields([x.to_numpy().ravel() for x in draws.values()], shares))
    if not samples and not quantities:
        return None
    averaged = variance = None
    if lacking := [name for name in members if name not in samples]:
        rows = " of the same rows" if any(replicates(members[name]) is not None for name in lacking) else ""
        notes.append(f"There is no averaged prediction, since {listed(lacking)} has no predictive draws{rows}.")
    else:
        averaged, variance = _quantiles(list(samples.values()), shares), _split(list(members.values()), shares)
        for name, model in members.items():
            if why := model.predictive and model.predictive.infinite_variance:
                notes.append(f"The predictive variance of `{name}` is infinite: {why}. Use intervals instead.")
    predictive = {name: _quantiles([sample], np.ones(1)) for name, sample in samples.items()}
    return Averaging(predictive=predictive, averaged=averaged, variance=variance, shared=quantities, notes=notes)


def _quantiles(pools: list[Array], shares: Array) -> dict[str, float]:
    values = mixture_quantiles(pools, shares, LEVELS)
    return {f"{level:g}": float(value) for level, value in zip(LEVELS, values, strict=True)}


def _split(models: list[ModelResult], shares: Array) -> VarianceSplit:
    means, noises, spreads = (
        np.array([model.posterior["predictive"][part].to_numpy()[_common_rows(model)] for model in models])
        for part in ("mean", "noise", "parameters")
    )
    infinite = [model.predictive for model in models if model.predictive and model.predictive.infinite_variance]
    # Under an infinite variance, only a symmetric law's centre has moments that the draws can estimate.
    settled = all(predictive.centred for predictive in infinite)
    with np.errstate(all="ignore"):
        _, parameters, between = mixture_moments(means, spreads, shares)
        parts = [np.nan if infinite else np.mean(shares @ noises)]
        parts += [parameters.mean(), between.mean()] if settled else [np.nan, np.nan]
    noise, parameter, model = (max(float(part), 0.0) if np.isfinite(part) else None for part in parts)
    return VarianceSplit(noise=noise, parameters=parameter, models=model)


def stack(models: Models, group: list[str], probabilities: Mapping[str, float] | None) -> Stacking | None:
    optimum = stacking_weights(np.column_stack([pointwise(models[name]) for name in group]))
    if optimum is None:
        return None
    weights = dict(zip(group, optimum.tolist(), strict=True))
    sentences = []
    if probabilities and probabilities.keys() == weights.keys():
        gainer = max(weights, key=lambda name: weights[name] - probabilities[name])
        if weights[gainer] - probabilities[gainer] > 0.1:
            sentences.append(
                f"Stacking gives `{gainer}` more weight than its probability, because the two ask different things: "
                "which blend of the fitted models predicts best, and which single model and prior produced the data."
            )
        else:
            sentences.append("The stacking weights are close to the model probabilities.")
    if left := [name for name in models if name not in weights]:
        sentences.append(f"Stacking leaves out {listed(left, 3)}.")
    return Stacking(weights=weights, summary=" ".join(sentences))
