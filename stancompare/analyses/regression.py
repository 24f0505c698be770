"""What is asked of the fitted model of a formula: its coefficients, and its evidence at other scales of the prior."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from stancompare.analyses.likelihood import analyse_likelihood
from stancompare.analyses.sensitivity import vary_constants
from stancompare.analyses.stretch import FACTORS
from stancompare.arrays import MOST_KEPT_OF_FORMULA, Array, Arrays
from stancompare.evidence.laplace import Mode
from stancompare.evidence.ratio import reweighted
from stancompare.findings import Code, Finding, finding
from stancompare.fitting import Fitted, Unavailable
from stancompare.records import LikelihoodAnalysis, Mle, PriorVariants, Variant
from stancompare.request import EFFECTS, LINKS, SPREADS, WITH_SIGMA, Model, coefficient_values, summarised
from stancompare.stan.columns import by_variable

MOST_ERROR = 0.03
FEWEST_REPLICATES = 50


def by_name(fitted: Fitted, arrays: Arrays, priors: list[PriorVariants] | None) -> dict[str, Any]:
    """Return the fields of a formula's record, and add the coefficients to its draws. `priors` are the program's."""
    design, posterior = fitted.model.design, arrays.draws["posterior"]
    assert design is not None
    posterior["coefficients"] = coefficient_values(design, posterior)
    _keep_few_replicates(arrays)
    if fitted.usable and priors is not None:
        priors = [*_vary_scales(fitted, posterior), *_named_priors(priors)]
    coefficients, parameters = summarised(design, posterior)
    return {"coefficients": coefficients, "parameters": parameters, "priors": priors}


def without_maximum(model: Model) -> Unavailable | None:
    """Give the reason, if a formula shows by itself that its likelihood has no maximum to look for."""
    if model.design and model.design.varying:
        return Unavailable("Only their prior ties the varying effects to tau, so the likelihood has no single maximum.")
    return None


def separation(model: Model) -> list[Finding]:
    """Say so if the likelihood of a discrete outcome rises for ever along some combination of the predictors.

    Such a combination is 0 in the rows whose outcome could be both larger and smaller, and in the others it has the
    sign that makes their outcome certain. A linear program finds one (Konis 2007).
    """
    if model.design is None or model.design.family in WITH_SIGMA or not model.design.names:
        return []
    y, most = model.data["y"], model.data.get("trials", 1 if model.design.family == "bernoulli" else np.inf)
    rows = np.column_stack([np.ones(len(y)), model.data["Z"]])
    at_an_end = np.vstack([rows[(y == 0) & (y < most)], -rows[(y == most) & (y > 0)]])
    between = rows[(y > 0) & (y < most)]
    if len(between) and np.linalg.matrix_rank(between) == rows.shape[1]:
        return []
    zeros = np.zeros(len(at_an_end)), np.zeros(len(between))
    best = scipy.optimize.linprog(at_an_end.sum(axis=0), at_an_end, zeros[0], between, zeros[1], bounds=(-1, 1))
    if not best.success or best.fun > -1e-4:
        return []
    message = (
        "The predictors separate the outcomes perfectly in some rows, so the data set no limit on the size of an "
        "effect, and only the prior does. Rely on the nearer end of each interval, and not on a coefficient's mean."
    )
    return [finding(Code.SEPARATED, message, level="note")]


def _vary_scales(fitted: Fitted, posterior: dict[str, Array]) -> Iterator[PriorVariants]:
    """Yield the evidence with the Cauchy prior of the effects, and then that of every tau, half and twice as wide."""
    design = fitted.model.design
    assert design is not None
    base = fitted.corrected(fitted.fit.bridge)

    def in_units(name: str) -> Array:
        if "sigma_std" in posterior:
            return posterior[f"{name}_std"] / posterior["sigma_std"][..., None]
        return posterior[name] / (np.pi / np.sqrt(3) if LINKS[design.family] == "logit" else 1)

    def variant(factor: float, squares: Array, size: int) -> Variant:
        """`squares` are the squared lengths, (chain, draw, vectors), of standard Cauchy vectors of this size."""
        change = np.log(factor) - (size + 1) / 2 * np.log((factor**2 + squares) / (1 + squares))
        ratio = reweighted(change.sum(axis=-1))
        if base.log_evidence is None or not ratio.sound(MOST_ERROR):
            return Variant(at=factor, log_evidence=None, mcse=None, note="The draws are too few to reweight.")
        error = float(np.hypot(base.mcse or 0, ratio.mcse))
        return Variant(at=factor, log_evidence=base.log_evidence + ratio.log_value, mcse=error, method="reweighted")

    if design.names:
        scale = design.constants["effect_scale"]
        squares = np.sum((in_units("gamma") / scale) ** 2, axis=-1, keepdims=True)
        variants = [variant(factor, squares, len(design.names)) for factor in FACTORS]
        for at, factor in enumerate(FACTORS):
            if variants[at].log_evidence is None:
                (refitted,) = vary_constants(fitted, {"effect_scale": [factor * scale]})["effect_scale"]
                variants[at] = refitted.model_copy(update={"at": factor})
        yield PriorVariants(parameter=EFFECTS, key=EFFECTS, variants=variants)
    if design.varying:
        variants = [variant(factor, in_units("tau") ** 2, 1) for factor in FACTORS]
        yield PriorVariants(parameter=SPREADS, key=SPREADS, variants=variants)


def _named_priors(priors: list[PriorVariants]) -> list[PriorVariants]:
    """Keep the other priors of a regression program that the manual names, under those names."""
    names = {"a": "a", "sigma": "sigma", "nu": "nu", "dispersion": "shape"}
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
            most = max(MOST_KEPT_OF_FORMULA // values.shape[-1], FEWEST_REPLICATES)
            arrays.draws[group][name] = values[:, :: -(-values[..., 0].size // most)].copy()
    # ArviZ needs the log likelihood at every draw, so that is kept whole or not at all.
    if any(values.size > MOST_KEPT_OF_FORMULA for values in arrays.draws.get("log_likelihood", {}).values()):
        del arrays.draws["log_likelihood"]
