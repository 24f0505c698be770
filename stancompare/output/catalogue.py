"""Every figure and table of the report by its name, and why one may not apply."""

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from stancompare.errors import InputError, Withheld
from stancompare.output import variations
from stancompare.output.tables import evidence as tables
from stancompare.output.tables import predictive as tables_predictive
from stancompare.output.tables import priors as tables_priors
from stancompare.output.tables.table import Table
from stancompare.records import Comparison
from stancompare.wording import listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TABLES: dict[str, Callable[..., Table | None]] = {
    "comparison": tables.comparison,
    "weights": tables.weights,
    "evidence": tables.evidence,
    "sensitivity": tables_priors.sensitivity,
    "vary": tables_priors.vary,
    "likelihood": tables_priors.likelihood,
    "laplace_terms": tables_priors.laplace_terms,
    "loo": tables.loo,
    "influential": tables.influential,
    "checks": tables_predictive.checks,
    "prediction": tables_predictive.prediction,
    "variance": tables_predictive.variance,
    "shared": tables_predictive.shared,
    "sampling": tables.sampling,
    "parameters": tables.parameters,
}
# Each with its module, which is imported only when it is needed: matplotlib takes a second.
FIGURES = {
    "data": "figures.data",
    "sensitivity": "figures.priors",
    "vary": "figures.priors",
    "profiles": "figures.priors",
    "loo_differences": "figures.data",
    "pareto_k": "figures.data",
    "prior_predictive": "figures.predictive",
    "posterior_predictive": "figures.predictive",
    "loo_pit": "figures.predictive",
    "prediction": "figures.predictive",
    "shared": "figures.predictive",
}
_NEEDS = {
    "comparison weights": "It needs two models that can be compared.",
    "sensitivity": "It needs a model with an evidence, and a prior that could be varied.",
    "vary": "It needs --vary, and a model with an evidence.",
    "likelihood profiles": "It needs a likelihood with a single regular maximum.",
    "laplace_terms": "It needs a model with an evidence, whose likelihood has a single regular maximum.",
    "loo pareto_k": "It needs a model with parameters and a LOO.",
    "influential loo_differences": "It needs two models that LOO can compare, and whose predictions differ.",
    "checks prior_predictive posterior_predictive": "It needs a model with predictive draws.",
    "loo_pit": "It needs predictive draws, and a LOO of at least five single observations.",
    "prediction variance": "It needs two models with a Bayes factor between them, and with predictive draws.",
    "shared": "It needs two models with a Bayes factor between them, and a quantity named with --average.",
    "sampling parameters": "It needs a model that was sampled and passed its checks.",
    "data": "It needs an outcome that is one variable with several values.",
}
_PREDICTIVE = ("checks", "prior_predictive", "posterior_predictive", "loo_pit", "prediction", "variance")
_LIKELIHOOD = ("likelihood", "profiles", "laplace_terms")


def draw(result: Comparison, name: str) -> "Figure | None":
    return getattr(importlib.import_module(f"stancompare.output.{FIGURES[name]}"), name)(result)


def figure(result: Comparison, name: str) -> "Figure":
    if name not in FIGURES:
        raise InputError(f"There is no figure `{name}`. The figures are {listed(FIGURES)}.")
    if (found := draw(result, name)) is None:
        raise Withheld(f"There is no `{name}` figure for this result. {why_not(result, name)}")
    return found


def table(result: Comparison, name: str) -> Table:
    if name not in TABLES:
        raise InputError(f"There is no table `{name}`. The tables are {listed(TABLES)}.")
    if (found := TABLES[name](result)) is None:
        raise Withheld(f"There is no `{name}` table for this result. {why_not(result, name)}")
    return found


def why_not(result: Comparison, name: str) -> str:
    if result.run.settings.effort == "quick" and name in ("sensitivity", *_LIKELIHOOD, *_PREDICTIVE):
        return "`--effort quick` leaves it out."
    need = next(text for names, text in _NEEDS.items() if name in names.split())
    if name in ("sensitivity", "vary"):
        return " ".join([need, *variations.left_out(result)])
    if name in ("prediction", "variance") and result.probabilities is None:
        return need
    if name == "variance" and result.averaging and result.averaging.averaged:
        return " ".join(["Its parts are not finite.", *result.averaging.notes])
    part = "likelihood" if name in _LIKELIHOOD else "predictive" if name in _PREDICTIVE else None
    return " ".join([need, *(remarks(result, part) if part else [])])


def remarks(result: Comparison, part: str) -> list[str]:
    """What the models' `likelihood` or `predictive` records say of themselves, each note once."""
    notes: dict[str, list[str]] = {}
    for name, model in result.models.items():
        if (own := getattr(model, part)) and own.note:
            notes.setdefault(own.note, []).append(name)
    return [f"{listed(names)}: {note}" for note, names in notes.items()]
