"""Look up a figure or a table by its name, or say why it does not apply."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from stancompare.errors import InputError, Withheld
from stancompare.output import plans, variations
from stancompare.output.leading import analysed
from stancompare.output.tables import evidence, formulas, hypotheses, means, predictive, priors, questions
from stancompare.output.tables.table import ResultTable
from stancompare.records import Comparison
from stancompare.wording import listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TABLES: dict[str, Callable[..., ResultTable | None]] = {
    "comparison": evidence.comparison,
    "weights": evidence.weights,
    "models": formulas.models,
    "inclusion": formulas.inclusion,
    "coefficients": formulas.coefficients,
    "means": means.means,
    "differences": means.differences,
    "varying": formulas.varying,
    "evidence": evidence.evidence,
    "hypotheses": questions.hypotheses,
    "hypothesis_sensitivity": hypotheses.sensitivity,
    "hypothesis_vary": hypotheses.vary,
    "sequential": plans.sequential,
    "sensitivity": priors.sensitivity,
    "widths": priors.widths,
    "vary": priors.vary,
    "likelihood": priors.likelihood,
    "laplace_terms": priors.laplace_terms,
    "loo": evidence.loo,
    "arviz": evidence.arviz,
    "influential": evidence.influential,
    "checks": predictive.checks,
    "prediction": predictive.prediction,
    "variance": predictive.variance,
    "shared": predictive.shared,
    "sampling": evidence.sampling,
    "parameters": evidence.parameters,
}
_NEEDS = {
    "comparison weights": "It needs two models that can be compared.",
    "inclusion": "It needs formulas that differ in a term or the family, and that all have a marginal likelihood.",
    "coefficients effects": "It needs a formula with a predictor, whose fit passed its checks.",
    "means differences": "It needs a formula with a factor, whose fit passed its checks.",
    "fit": "It needs a formula of ordered categories, counts with zeros, values censored on one side, or se().",
    "varying": "It needs a formula with a varying term, whose fit passed its checks.",
    "sensitivity": "It needs a model with a marginal likelihood, and a prior that could be varied.",
    "hypotheses": "It needs --hypothesis.",
    "sequential": "It needs --sequential, and two models with a Bayes factor.",
    "hypothesis_sensitivity": "It needs a hypothesis with a Bayes factor, and more effort than `quick`.",
    "hypothesis_vary": "It needs a hypothesis with a Bayes factor, and --vary.",
    "widths": "It needs formulas that differ in a term, or a hypothesis that was weighed under other priors.",
    "vary": "It needs --vary, and a model with a marginal likelihood.",
    "likelihood profiles": "It needs a likelihood with a single regular maximum.",
    "laplace_terms": "It needs a model with a marginal likelihood, whose likelihood has a single regular maximum.",
    "loo pareto_k": "It needs a model with parameters and a LOO score.",
    "arviz": "It needs a score by plain LOO, of a model with parameters whose pointwise log likelihood is kept.",
    "influential loo_differences": "It needs two models that LOO can compare, and whose predictions differ.",
    "checks prior_predictive posterior_predictive": "It needs a model with predictive draws.",
    "loo_pit": "It needs predictive draws, and a LOO score from at least five single observations.",
    "prediction variance": "It needs two models with a Bayes factor between them, and with predictive draws.",
    "shared": "It needs two models with a Bayes factor between them, and a quantity named with --average.",
    "sampling parameters": "It needs a model that was sampled and passed its checks.",
    "data": "It needs an outcome that is one variable with several values.",
}
_PREDICTIVE = ("checks", "prior_predictive", "posterior_predictive", "loo_pit", "prediction", "variance")
_LIKELIHOOD = ("likelihood", "profiles", "laplace_terms")


def figure(result: Comparison, name: str) -> "Figure":
    from stancompare.output.figures import FIGURES

    if name not in FIGURES:
        raise InputError(f"There is no figure `{name}`. The figures are {listed(FIGURES)}.")
    if (drawn := draw(result, name)) is None:
        raise Withheld(f"There is no `{name}` figure for this result. {why_not(result, name)}")
    return drawn


def draw(result: Comparison, name: str) -> "Figure | None":
    """Draw a figure of all the formulas together, or else of each model that was analysed in full."""
    from stancompare.output.figures import FIGURES, OF_FORMULAS

    return FIGURES[name](result if name in OF_FORMULAS else analysed(result))


def table(result: Comparison, name: str) -> ResultTable:
    if name not in TABLES:
        raise InputError(f"There is no table `{name}`. The tables are {listed(TABLES)}.")
    if (filled := TABLES[name](result)) is None:
        raise Withheld(f"There is no `{name}` table for this result. {why_not(result, name)}")
    return filled


def why_not(result: Comparison, name: str) -> str:
    if result.run.settings.effort == "quick" and name in ("sensitivity", "arviz", *_LIKELIHOOD, *_PREDICTIVE):
        return "`--effort quick` leaves it out."
    if name in ("means", "differences") and result.means and result.means.note:
        return result.means.note
    need = next(text for names, text in _NEEDS.items() if name in names.split())
    if name in ("sensitivity", "vary"):
        return " ".join([need, *variations.left_out(result)])
    if name in ("influential", "loo_differences") and any(gap.se_is_bound for gap in result.loo_differences):
        return "The models have their rows in different orders, and those with tied values cannot be paired."
    if name in ("prediction", "variance") and result.probabilities is None:
        return need
    if name in ("prediction", "variance") and result.averaging and not result.averaging.predictive:
        return " ".join([need, *result.averaging.notes])
    if name == "variance" and result.averaging and result.averaging.averaged:
        return " ".join(["The parts of the variance are not finite.", *result.averaging.notes])
    part = "likelihood" if name in _LIKELIHOOD else "predictive" if name in _PREDICTIVE else None
    return " ".join([need, *(remarks(result, part) if part else [])])


def remarks(result: Comparison, part: str) -> list[str]:
    """Return the notes of the models' `likelihood` or `predictive` records, each once."""
    notes: dict[str, list[str]] = {}
    for name, model in result.models.items():
        if (analysis := getattr(model, part)) and analysis.note:
            notes.setdefault(analysis.note, []).append(name)
    return [f"{listed(names)}: {note}" for note, names in notes.items()]
