"""The figures of the report by their names. Importing this package imports Matplotlib, which takes a second."""

from collections.abc import Callable

from matplotlib.figure import Figure

from stancompare.output.figures import data, families, formulas, predictive, priors, studies
from stancompare.records import Comparison, Planning

OF_FORMULAS = {
    "coefficients": formulas.coefficients,
    "inclusion": formulas.inclusion,
    "widths": priors.widths,
    "effects": formulas.effects,
    "sequential": studies.sequential,
    "fit": families.fit,
    "varying": formulas.varying,
}
OF_PLANS: dict[str, Callable[[Planning], Figure | None]] = {
    "shares": studies.shares,
    "bayes_factors": studies.bayes_factors,
    "calibration": studies.calibration,
}
FIGURES: dict[str, Callable[[Comparison], Figure | None]] = {
    **OF_FORMULAS,
    "data": data.data,
    "sensitivity": priors.sensitivity,
    "vary": priors.vary,
    "profiles": priors.profiles,
    "loo_differences": data.loo_differences,
    "pareto_k": data.pareto_k,
    "prior_predictive": predictive.prior_predictive,
    "posterior_predictive": predictive.posterior_predictive,
    "loo_pit": predictive.loo_pit,
    "prediction": predictive.prediction,
    "shared": predictive.shared,
}
