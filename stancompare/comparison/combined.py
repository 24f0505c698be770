"""The models taken together: averaged by their probabilities, and stacked by LOO."""

from collections.abc import Mapping, Sequence

import numpy as np

from stancompare.arrays import Array
from stancompare.comparison.averaging import mixture_moments, mixture_quantiles
from stancompare.comparison.pairs import Models, pointwise
from stancompare.comparison.stacking import stacking_weights
from stancompare.records import Averaging, ModelResult, Stacking, Summary, VarianceSplit
from stancompare.wording import listed

LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)


def replicates(model: ModelResult, group: str = "posterior_predictive") -> Array | None:
    """(draws, observations)."""
    if model.posterior is None or group not in model.posterior:
        return None
    return np.concatenate(next(iter(model.posterior[group].data_vars.values())).to_numpy())


def average(models: Models, probabilities: Mapping[str, float], shared: Sequence[str]) -> Averaging | None:
    own, shares = [models[name] for name in probabilities], np.array(list(probabilities.values()))
    samples = {name: sample for name in probabilities if (sample := replicates(models[name])) is not None}
    quantities, notes = {}, []
    for name in shared:
        if lacking := [
            model
            for model in probabilities
            if name not in models[model].posterior["posterior"] or models[model].posterior["posterior"][name].ndim != 2
        ]:
            notes.append(f"`{name}` is not averaged, since {listed(lacking)} has no single number of that name.")
        elif not all(np.isfinite(model.posterior["posterior"][name]).all() for model in own):
            notes.append(f"`{name}` is not averaged, since some of its draws are not finite.")
        else:
            quantities[name] = _averaged(
                [model.posterior["posterior"][name].to_numpy().ravel() for model in own], shares
            )
    if not samples and not quantities:
        return None

    def quantiles(parts: list[Array], weights: Array) -> dict[str, float]:
        return {
            f"{level:g}": float(value)
            for level, value in zip(LEVELS, mixture_quantiles(parts, weights, LEVELS), strict=True)
        }

    averaged = variance = None
    if lacking := [name for name in probabilities if name not in samples]:
        notes.append(f"There is no averaged prediction, since {listed(lacking)} has no predictive draws.")
    else:
        averaged, variance = quantiles(list(samples.values()), shares), _split(own, shares)
        reasons = {
            name: one.infinite_variance
            for name in probabilities
            if (one := models[name].predictive) and one.infinite_variance
        }
        notes += [
            f"The predictive variance of `{name}` is infinite: {why}. Read the quantiles instead."
            for name, why in reasons.items()
        ]
    predictive = {name: quantiles([sample], np.ones(1)) for name, sample in samples.items()}
    return Averaging(predictive=predictive, averaged=averaged, variance=variance, shared=quantities, notes=notes)


def _averaged(samples: list[Array], shares: Array) -> Summary:
    means, variances = np.array([(sample.mean(), sample.var()) for sample in samples]).T
    mean, within, between = mixture_moments(means, variances, shares)
    lower, upper = mixture_quantiles(samples, shares, (0.025, 0.975)).tolist()
    return Summary(mean=float(mean), sd=float(np.sqrt(within + between)), lower=lower, upper=upper)


def _split(models: list[ModelResult], shares: Array) -> VarianceSplit:
    means, noises, spreads = (
        np.array([model.posterior["predictive"][part].to_numpy() for model in models])
        for part in ("mean", "noise", "parameters")
    )
    infinite = any(model.predictive and model.predictive.infinite_variance for model in models)
    # Under an infinite variance, only a symmetric law's centre has moments that the draws can estimate.
    settled = not any(
        model.predictive and model.predictive.infinite_variance and not model.predictive.centred for model in models
    )
    with np.errstate(all="ignore"):
        _, parameters, between = mixture_moments(means, spreads, shares)
        parts = [
            np.nan if infinite else np.mean(shares @ noises),
            *((parameters.mean(), between.mean()) if settled else (np.nan, np.nan)),
        ]
    noise, parameter, model = (max(float(part), 0.0) if np.isfinite(part) else None for part in parts)
    return VarianceSplit(noise=noise, parameters=parameter, models=model)


def stack(models: Models, group: list[str], probabilities: Mapping[str, float] | None) -> Stacking | None:
    found = stacking_weights(np.column_stack([pointwise(models[name]) for name in group]))
    if found is None:
        return None
    weights = dict(zip(group, found.tolist(), strict=True))
    sentences = []
    if probabilities and probabilities.keys() == weights.keys():
        gap = max(weights, key=lambda name: weights[name] - probabilities[name])
        if weights[gap] - probabilities[gap] > 0.1:
            sentences.append(
                f"Stacking gives `{gap}` more weight than its probability, because the two ask different things: "
                "probabilities "
                "ask which one model, with its prior, produced the data; stacking asks which blend of the fitted "
                "models predicts best."
            )
        else:
            sentences.append("The stacking weights are close to the model probabilities.")
    if left := [name for name in models if name not in weights]:
        sentences.append(f"Stacking leaves out {listed(left)}.")
    if any(models[name].loo.status == "approximate" for name in group):
        sentences.append("The weights rest on an approximate LOO.")
    return Stacking(weights=weights, summary=" ".join(sentences))
