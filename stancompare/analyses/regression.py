"""What is asked of the fitted model of a formula: its coefficients, and its evidence at other scales of the prior."""

from dataclasses import replace
from typing import Any

import numpy as np

from stancompare.analyses.likelihood import analyse_likelihood
from stancompare.analyses.sensitivity import vary_constants
from stancompare.analyses.stretch import FACTORS
from stancompare.arrays import Array, Arrays
from stancompare.evidence.laplace import Mode
from stancompare.evidence.ratio import reweighted
from stancompare.fitting import Fitted, Unavailable
from stancompare.records import LikelihoodAnalysis, Mle, PriorVariants, Variant
from stancompare.request import EFFECTS, LINKS, coefficient_values, summarised
from stancompare.stan.columns import by_variable

MOST_ERROR = 0.03
MOST_PER_OBSERVATION = 200_000
"""A formula's results keep about this many numbers of each array that has one for every draw and observation."""
FEWEST_REPLICATES = 50


def by_name(fitted: Fitted, arrays: Arrays, priors: list[PriorVariants] | None) -> dict[str, Any]:
    """Return the fields of a formula's record, and add the coefficients to its draws. `priors` are the program's."""
    design, posterior = fitted.model.design, arrays.draws["posterior"]
    assert design is not None
    posterior["coefficients"] = coefficient_values(design, posterior)
    _keep_few_replicates(arrays)
    if fitted.usable and priors is not None:
        priors = _vary_effect_scale(fitted, posterior) + _named_priors(priors)
    coefficients, parameters = summarised(design, posterior)
    return {"coefficients": coefficients, "parameters": parameters, "priors": priors}


def _vary_effect_scale(fitted: Fitted, posterior: dict[str, Array]) -> list[PriorVariants]:
    """Return the evidence with the Cauchy prior of the effects half and twice as wide, if there are effects."""
    design = fitted.model.design
    assert design is not None
    if not design.names:
        return []
    if "sigma_std" in posterior:
        effects = posterior["gamma_std"] / posterior["sigma_std"][..., None]
    else:
        effects = posterior["gamma"] / (np.pi / np.sqrt(3) if LINKS[design.family] == "logit" else 1)
    scale, count, squares = design.constants["effect_scale"], len(design.names), np.sum(effects**2, axis=-1)
    base = fitted.corrected(fitted.fit.bridge)

    def log_prior(width: float) -> Array:
        return np.log(width) - (count + 1) / 2 * np.log(width**2 + squares)

    def variant(factor: float) -> Variant:
        ratio = reweighted(log_prior(factor * scale) - log_prior(scale))
        if base.log_evidence is None or not ratio.sound(MOST_ERROR):
            (refitted,) = vary_constants(fitted, {"effect_scale": [factor * scale]})["effect_scale"]
            return refitted.model_copy(update={"at": factor})
        error = float(np.hypot(base.mcse or 0, ratio.mcse))
        return Variant(at=factor, log_evidence=base.log_evidence + ratio.log_value, mcse=error, method="reweighted")

    return [PriorVariants(parameter=EFFECTS, key=EFFECTS, variants=list(map(variant, FACTORS)))]


def _named_priors(priors: list[PriorVariants]) -> list[PriorVariants]:
    """Keep those of a regression program's priors that the manual names, under those names."""
    names = {"a": "a", "sigma": "sigma", "nu": "nu", "dispersion": "shape", "tau": "tau", "tau_std": "tau"}
    kept = [(names.get(prior.parameter.split("[")[0]), prior) for prior in priors]
    return [prior.model_copy(update={"parameter": name}) for name, prior in kept if name]


def likelihood_by_name(fitted: Fitted, maximum: Mode | Unavailable, arrays: Arrays) -> LikelihoodAnalysis:
    """Return the maximum likelihood estimates of the coefficients with their standard errors, and Laplace's terms."""
    design = fitted.model.design
    assert design is not None
    # A profile would be of the rotated predictors, which mean nothing to the reader.
    unprofiled = replace(fitted, settings=fitted.settings.model_copy(update={"effort": "quick"}))
    analysis = analyse_likelihood(unprofiled, maximum, arrays)
    if isinstance(maximum, Unavailable):
        return analysis
    points = maximum.point + np.vstack([np.zeros(len(maximum.point)), maximum.axes()])
    values = coefficient_values(design, by_variable(fitted.density.names(), fitted.density.constrain(points)))
    errors = np.linalg.norm(values[1:] - values[0], axis=0)
    named = zip(["Intercept", *design.names], values[0], errors, strict=True)
    parameters = {name: Mle(estimate=estimate, se=error) for name, estimate, error in named}
    parameters |= {name: analysis.parameters[name] for name in ("sigma", "nu") if name in analysis.parameters}
    return LikelihoodAnalysis(parameters=parameters, terms=analysis.terms)


def _keep_few_replicates(arrays: Arrays) -> None:
    """Thin the arrays that grow with the data, so that the results of many formulas stay small."""
    for group in ("posterior_predictive", "prior_predictive"):
        for name, values in arrays.draws.get(group, {}).items():
            most = max(MOST_PER_OBSERVATION // values.shape[-1], FEWEST_REPLICATES)
            arrays.draws[group][name] = values[:, :: -(-values[..., 0].size // most)].copy()
    # ArviZ needs the log likelihood at every draw, so that is kept whole or not at all.
    if any(values.size > MOST_PER_OBSERVATION for values in arrays.draws.get("log_likelihood", {}).values()):
        del arrays.draws["log_likelihood"]
