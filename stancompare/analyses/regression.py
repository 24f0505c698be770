"""What is asked of the fitted model of a formula: its coefficients, and its evidence at other scales of the prior."""

from dataclasses import replace
from typing import Any

import numpy as np

from stancompare.analyses.likelihood import analyse_likelihood
from stancompare.analyses.sensitivity import vary_constants
from stancompare.analyses.stretch import FACTORS
from stancompare.arrays import MOST_KEPT_OF_FORMULA, Array, Arrays
from stancompare.evidence.laplace import Mode
from stancompare.evidence.ratio import reweighted
from stancompare.findings import Code, Finding, finding
from stancompare.fitting import Fitted, Unavailable
from stancompare.formulas import (
    EFFECTS,
    coefficient_names,
    coefficient_values,
    is_separated,
    log_prior_ratio,
    others_to_vary,
    parameter_names,
    scales_to_vary,
    summarised,
)
from stancompare.records import Design, LikelihoodAnalysis, Mle, PriorVariants, Variant
from stancompare.request import Model
from stancompare.stan.columns import by_variable

MOST_ERROR = 0.03
FEWEST_REPLICATES = 50


def by_name(fitted: Fitted, arrays: Arrays, priors: list[PriorVariants] | None) -> dict[str, Any]:
    """Return the fields of a formula's record, and add the coefficients to its draws. `priors` are the program's."""
    design, posterior = fitted.model.design, arrays.draws["posterior"]
    assert design is not None
    if coefficient_names(design):
        posterior["coefficients"] = coefficient_values(design, posterior)
        arrays.labels["coefficients"] = coefficient_names(design)
    _keep_few_replicates(arrays)
    if fitted.usable and priors is not None:
        scales = [_varied_scale(fitted, design, posterior, prior) for prior in scales_to_vary(design)]
        priors = [*scales, *_named_priors(design, priors)]
    coefficients, parameters = summarised(design, posterior)
    return {"coefficients": coefficients, "parameters": parameters, "priors": priors}


def without_maximum(model: Model) -> Unavailable | None:
    """Give the reason, if a formula shows by itself that its likelihood has no maximum to look for."""
    if model.design and model.design.varying:
        return Unavailable("Only their prior ties the varying effects to tau, so the likelihood has no single maximum.")
    return None


def separation(model: Model) -> list[Finding]:
    """Say so if the likelihood of a discrete outcome rises for ever along some combination of the predictors."""
    if model.design is None or not is_separated(model.design, model.data):
        return []
    message = (
        "The predictors separate the outcomes perfectly in some rows, so the data set no limit on the size of an "
        "effect, and only the prior does. Rely on the nearer end of each interval, and not on a coefficient's mean."
    )
    return [finding(Code.SEPARATED, message, level="note")]


def _varied_scale(fitted: Fitted, design: Design, posterior: dict[str, Array], prior: str) -> PriorVariants:
    """Return the evidence with the Cauchy priors of the effects, or of every tau, half and twice as wide."""
    base = fitted.corrected(fitted.fit.bridge)

    def variant(factor: float) -> Variant:
        ratio = reweighted(log_prior_ratio(design, posterior, prior, factor))
        if base.log_evidence is not None and ratio.sound(MOST_ERROR):
            error = float(np.hypot(base.mcse or 0, ratio.mcse))
            return Variant(at=factor, log_evidence=base.log_evidence + ratio.log_value, mcse=error, method="reweighted")
        if prior != EFFECTS:
            return Variant(at=factor, note="The draws are too few to reweight.")
        changed = {"effect_scale": [factor * design.constants["effect_scale"]]}
        return vary_constants(fitted, changed)["effect_scale"][0].model_copy(update={"at": factor})

    return PriorVariants(parameter=prior, key=prior, variants=list(map(variant, FACTORS)))


def _named_priors(design: Design, priors: list[PriorVariants]) -> list[PriorVariants]:
    """Keep the other priors of a regression program that the manual names, under those names."""
    names = others_to_vary(design)
    kept = [(names.get(prior.parameter.split("[")[0]), prior) for prior in priors]
    named = [prior.model_copy(update={"parameter": name}) for name, prior in kept if name]
    # A prior of the user's that was passed over must not seem to leave the verdict as it is.
    passed_over = [own for own in design.own_priors if own.name not in {prior.parameter for prior in named}]
    variants = [Variant(at=factor, note="--effort thorough varies it, and so does --vary.") for factor in FACTORS]
    return named + [PriorVariants(parameter=own.name, key=own.variable, variants=variants) for own in passed_over]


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
    declared = by_variable(fitted.density.names(transformed=True), fitted.density.constrain(points, transformed=True))
    values = coefficient_values(design, {name: each[None] for name, each in declared.items()})[0]
    errors = np.linalg.norm(values[1:] - values[0], axis=0)
    named = zip(coefficient_names(design), values[0], errors, strict=True)
    parameters = {name: Mle(estimate=estimate, se=error) for name, estimate, error in named}
    parameters |= {name: analysis.parameters[name] for name in parameter_names(design) if name in analysis.parameters}
    return LikelihoodAnalysis(parameters=parameters, terms=analysis.terms)


def _keep_few_replicates(arrays: Arrays) -> None:
    """Thin the arrays that grow with the data, so that the results of many formulas stay small."""
    for group in ("posterior_predictive", "prior_predictive"):
        for name, values in arrays.draws.get(group, {}).items():
            most = max(MOST_KEPT_OF_FORMULA // values.shape[-1], FEWEST_REPLICATES)
            arrays.draws[group][name] = values[:, :: -(-values[..., 0].size // most)].copy()
    # ArviZ needs the log likelihood at every draw, so that is kept whole or not at all.
    if any(values.size > MOST_KEPT_OF_FORMULA for values in arrays.draws.get("log_likelihood", {}).values()):
        del arrays.draws["log_likelihood"]
