"""Trace the Bayes factor of each term and of each hypothesis over the width of a prior.

The default priors are traced only when that is shown, from the saved draws and statistics, so that no fit pays for it.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from stancompare.comparison.inclusion import inclusion
from stancompare.comparison.pairs import Models, log_evidence
from stancompare.evidence.ratio import reweighted
from stancompare.formulas import EFFECTS, FURTHER, SPREADS, Quadrature, log_prior_ratio, own_by_term, scales_to_vary
from stancompare.records import Comparison, Design, HypothesisTest, ModelResult, Point

MOST_TRACED = 32
"""More formulas would take seconds, so they get only the widths that their fits tried."""
MOST_ERROR = 0.03


@dataclass(frozen=True)
class WidthCurve:
    of: str
    """A term, or a hypothesis."""
    prior: str
    points: list[Point]
    """Each has a number, and is `at` a multiple of the chosen width."""
    model: str | None = None
    """The model in which a hypothesis was weighed."""


def width_curves(result: Comparison) -> list[WidthCurve]:
    """Return the curves of each hypothesis, in the best model that weighed it, and then of each term."""
    best: dict[str, HypothesisTest] = {}
    for test in (test for test in result.hypotheses if test.log_bf is not None):
        best.setdefault(test.hypothesis, test)
    curves = [curve for test in best.values() for curve in _of_hypothesis(test, result.models[test.model].design)]
    return [curve for curve in (*curves, *_of_terms(result)) if len(curve.points) > 1]


def _of_hypothesis(test: HypothesisTest, design: Design | None) -> Iterator[WidthCurve]:
    by_prior: dict[str, dict[float, tuple[float | None, float | None]]] = {}
    for each in test.variants:
        if each.kind == "prior":
            by_prior.setdefault(each.name, {})[each.at] = test.quoted(each)
        elif design and each.name == "effect_scale":
            by_prior.setdefault(EFFECTS, {})[each.at / design.constants[each.name]] = test.quoted(each)
    for prior, numbers in by_prior.items():
        known = sorted((at, *pair) for at, pair in (numbers | {1.0: test.quoted()}).items() if pair[0] is not None)
        points = [Point(at=at, log_bf=value, mcse=error) for at, value, error in known]
        yield WidthCurve(test.hypothesis, prior, points, test.model)


def _of_terms(result: Comparison) -> Iterator[WidthCurve]:
    # Results that were saved without strata weighed their terms in another way, which a curve would not meet.
    if not result.inclusion or not result.decision or result.inclusion[0].strata is None:
        return
    log_prior = {name: math.log(share) for name, share in result.decision.model_prior.items() if share}
    designs = {name: design for name in log_prior if (design := result.models[name].design)}
    terms = (term for design in designs.values() for term in design.formula.terms)
    prior_of = {term.label: SPREADS for term in terms if term.group}
    prior_of |= {term: prior for design in designs.values() for term, prior in own_by_term(design).items()}
    priors = {name: [*scales_to_vary(each), *(own.name for own in each.own_priors)] for name, each in designs.items()}
    by_term: dict[tuple[str, str], list[Point]] = {}
    for prior in dict.fromkeys(prior for each in priors.values() for prior in each):
        having = [name for name in priors if prior in priors[name]]
        is_of_no_term = prior != EFFECTS and prior not in prior_of.values()
        traced = {name: _traced(result.models[name], prior, len(designs) <= MOST_TRACED) for name in having}
        # A term's Bayes factor is a sum over all the formulas, so a width needs them all.
        for factor in sorted(set.intersection(*map(set, traced.values()))):
            changed = _with_evidence(result.models, {name: traced[name][factor] for name in having})
            for row in inclusion(changed, log_prior)[0]:
                if row.kind == "term" and (is_of_no_term or prior_of.get(row.term, EFFECTS) == prior):
                    by_term.setdefault((row.term, prior), []).append(Point(at=factor, log_bf=row.log_bf, mcse=row.mcse))
    for row in result.inclusion:
        yield from (WidthCurve(*key, points) for key, points in by_term.items() if key[0] == row.term)


def _traced(model: ModelResult, prior: str, may_compute: bool) -> dict[float, tuple[float, float]]:
    """Return a formula's log marginal likelihood and its error, at each width at which they pass their checks."""
    design, fitted, error = model.design, log_evidence(model), model.evidence.mcse or 0
    assert design is not None and fitted is not None
    variants = [x for each in model.priors or () if each.parameter == prior for x in (*each.variants, *each.further)]
    known = {each.at: (each.log_evidence, each.mcse or 0) for each in variants if each.log_evidence is not None}
    known[1.0] = fitted, error
    wanted = FURTHER if may_compute and prior in scales_to_vary(design) else ()
    if wanted and prior == EFFECTS and (quadrature := Quadrature(design)).applies:
        known |= {factor: integral for factor in wanted if (integral := quadrature.evidence(factor))}
    elif wanted and model.posterior is not None:
        draws = {name: values.to_numpy() for name, values in model.posterior["posterior"].data_vars.items()}
        for factor in wanted:
            if (ratio := reweighted(log_prior_ratio(design, draws, prior, factor))).sound(MOST_ERROR):
                known[factor] = fitted + ratio.log_value, float(np.hypot(error, ratio.mcse))
    return known


def _with_evidence(models: Models, evidences: Mapping[str, tuple[float, float]]) -> dict[str, ModelResult]:
    changed = dict(models)
    for name, (value, error) in evidences.items():
        evidence = models[name].evidence
        field = "log_evidence" if evidence.status == "ok" else "relative_log_evidence"
        evidence = evidence.model_copy(update={field: value, "mcse": error})
        changed[name] = models[name].model_copy(update={"evidence": evidence})
    return changed
