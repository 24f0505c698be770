"""Weigh the evidence for each term and each family, over all the formulas of a comparison.

An inclusion Bayes factor is the posterior odds of the models that have a term against those that do not, divided by
their prior odds. The evidence for a varying slope can dwarf that for its mean (van den Bergh, Wagenmakers and Aust
2023), so only like is compared with like: the formulas are put into strata by their other varying terms, offsets and
outcome, and each stratum has the same prior weight on both sides.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
from scipy.special import expit, logsumexp, softmax

from stancompare.arrays import Array
from stancompare.comparison.pairs import Models, log_evidence
from stancompare.comparison.verdict import STRENGTHS, side, strength
from stancompare.formulas import EFFECTS, INTERCEPT, SPREADS, own_by_term, scales_to_vary
from stancompare.records import Inclusion, ModelResult, Point
from stancompare.rounding import ratio
from stancompare.wording import joined, listed

MOST_NAMED = 6


def inclusion(models: Models, log_prior: Mapping[str, float]) -> tuple[list[Inclusion], list[str]]:
    """Return the evidence for whatever the formulas differ in, and notes. `log_prior` is by model compared."""
    formulas = {name: model for name, model in models.items() if model.design}
    if len({(frozenset(model.terms or ()), model.family) for model in formulas.values()}) < 2:
        return [], []
    if withheld := [name for name, model in formulas.items() if not model.evidence.is_given]:
        reason = f"since it is a sum over all the formulas, and {listed(withheld, 3)} has no marginal likelihood"
        return [], [f"The evidence for each term is withheld, {reason}."]
    compared = [model for name, model in formulas.items() if name in log_prior]
    priors = np.array([log_prior[name] for name in formulas if name in log_prior])
    own = {term: prior for model in compared if model.design for term, prior in own_by_term(model.design).items()}
    keys = {EFFECTS, SPREADS, *own.values()}
    by_prior = {key: {at: _evidences(compared, key, at) for at in (0.5, 1.0, 2.0)} for key in keys}
    varying = {term.label for model in compared if model.design for term in model.design.formula.terms if term.group}
    held = varying | {INTERCEPT}
    frames, term_sets = list(map(_frame, compared)), [frozenset(model.terms or ()) for model in compared]
    rows, confounded = [], []
    parts = {"term": [model.terms or [] for model in compared], "family": [[str(model.family)] for model in compared]}
    for kind, has in parts.items():
        for name in dict.fromkeys(name for names in has for name in names):
            if (is_in := np.array([name in names for names in has])).all():
                continue
            # A fixed term is weighed over all the other fixed terms, but any other must be the only difference.
            others = (terms - {name} if name in held else terms & held for terms in term_sets)
            strata = list(zip(frames, others, strict=True))
            used, balanced = _balanced(priors, is_in, strata)
            if not used.any():
                confounded.append(name)
                continue
            evidences = by_prior[own.get(name, SPREADS if name in varying else EFFECTS)]
            narrower, fitted, wider = (_point(at, balanced, is_in, used, *each) for at, each in evidences.items())
            assert fitted.log_bf is not None and fitted.mcse is not None
            log_odds = logsumexp(priors[used & is_in]) - logsumexp(priors[used & ~is_in])
            probability = float(expit(log_odds + fitted.log_bf))
            row: dict[str, object] = {"term": name, "kind": kind, "log_bf": fitted.log_bf, "mcse": fitted.mcse}
            row |= {"prior_probability": expit(log_odds), "probability": probability, "strata": len(set(strata))}
            row |= {"probability_mcse": probability * (1 - probability) * fitted.mcse}
            if kind == "term" and (paired := _paired(compared, frames, name)).any() and (paired != used).any():
                row["matched"] = _point(1, priors, is_in, paired, *evidences[1])
            rows.append(Inclusion.model_validate(row | {"narrower": narrower, "wider": wider}))
    note = (
        f"There is no Bayes factor for {listed(confounded, MOST_NAMED)} alone, since it would carry the evidence for "
        "another difference between the formulas. Add two formulas that differ in nothing else."
    )
    return sorted(rows, key=lambda row: (row.kind == "family", -row.log_bf)), [note] if confounded else []


def _frame(model: ModelResult) -> Hashable:
    """Return all that a formula has beside its terms."""
    assert model.design is not None
    formula = model.design.formula
    return formula.left, frozenset(offset.text for offset in formula.offsets)


def _balanced(log_priors: Array, is_in: Array, strata: Sequence[Hashable]) -> tuple[Array, Array]:
    """Mark the models of the strata that have both sides, and give each stratum the same log weight on both."""
    numbers = {stratum: number for number, stratum in enumerate(dict.fromkeys(strata))}
    at, totals = np.array([numbers[stratum] for stratum in strata]), np.full((2, len(numbers)), -np.inf)
    np.logaddexp.at(totals, (is_in.astype(int), at), log_priors)
    return np.isfinite(totals).all(axis=0)[at], log_priors - totals[is_in.astype(int), at] + np.logaddexp(*totals)[at]


def _paired(models: list[ModelResult], frames: list[Hashable], term: str) -> Array:
    """Mark the models for which another differs only in having, or lacking, this term."""
    keys = [(model.family, frame, frozenset(model.terms or ())) for model, frame in zip(models, frames, strict=True)]
    present = set(keys)
    return np.array([(family, frame, terms ^ {term}) in present for family, frame, terms in keys])


def _evidences(models: list[ModelResult], key: str, factor: float) -> tuple[Array, Array]:
    """Return the log evidences and their errors, with the prior `key` so many times as wide. NaN is unknown."""
    rows = []
    for model in models:
        row = log_evidence(model), model.evidence.mcse
        if (
            factor != 1
            and model.design
            and key in (*scales_to_vary(model.design), *(x.name for x in model.design.own_priors))
        ):
            variants = (variant for prior in model.priors or () if prior.parameter == key for variant in prior.variants)
            row = next(((each.log_evidence, each.mcse) for each in variants if each.at == factor), (None, None))
        rows.append(row)
    values, errors = np.array(rows, float).reshape(-1, 2).T
    return values, errors


def _point(at: float, log_priors: Array, is_in: Array, used: Array, values: Array, errors: Array) -> Point:
    if np.isnan(values[used]).any():
        return Point(at=at, log_bf=None, mcse=None)
    sides = used & is_in, used & ~is_in
    weights = log_priors + values
    with_it, without = (logsumexp(weights[part]) - logsumexp(log_priors[part]) for part in sides)
    # The models share a seed, so their errors are not taken to average out within a side.
    mcse = math.hypot(*(softmax(weights[part]) @ errors[part] for part in sides))
    return Point(at=at, log_bf=with_it - without, mcse=mcse)


def on_inclusion(rows: list[Inclusion]) -> str:
    """Say in words which terms matter, and which family fits."""
    terms = [row for row in rows if row.kind == "term"]
    sentences = list(_on_terms(terms))
    if fragile := [row.term for row in terms if side(row.log_bf) and _is_fragile(row)]:
        sentences.append(f"For {listed(fragile, MOST_NAMED)}, that depends on the scale of the prior.")
    for row in [row for row in terms if row.matched and side(row.matched.log_bf) != side(row.log_bf)][:2]:
        assert row.matched is not None
        size = ratio(row.matched.log_bf or 0, row.matched.mcse or 0)
        sentences.append(f"But between models that differ in `{row.term}` alone, its Bayes factor is {size}.")
    if families := [row for row in rows if row.kind == "family"]:
        best = families[0]
        size = f"Bayes factor {ratio(best.log_bf, best.mcse)}"
        if word := strength(best.log_bf):
            sentences.append(f"The data favour the {best.term} family {word} ({size}).")
        else:
            sentences.append(f"The data cannot tell the families apart ({size} for {best.term}).")
    return " ".join(sentences)


def _is_fragile(row: Inclusion) -> bool:
    return any(
        point.log_bf is not None and side(point.log_bf) != side(row.log_bf) for point in (row.narrower, row.wider)
    )


def _on_terms(terms: list[Inclusion]) -> Iterator[str]:
    subject, legend = "The data", "inclusion Bayes factor "
    for sign, verb in ((1, "including"), (-1, "leaving out")):
        clauses = []
        for _, word in STRENGTHS:
            named = []
            for row in (row for row in terms if side(row.log_bf) == sign and strength(row.log_bf) == word):
                named.append(f"`{row.term}` ({legend}{ratio(row.log_bf, row.mcse)})")
                legend = ""
            clauses += [f"{word} favour {verb} {joined(named, MOST_NAMED)}"] if named else []
        if clauses:
            yield f"{subject} {', '.join(clauses[:-1])}{', and ' if clauses[1:] else ''}{clauses[-1]}."
            subject = "They"
    if undecided := [row.term for row in terms if not side(row.log_bf)]:
        yield f"{subject} cannot tell whether to include {listed(undecided, MOST_NAMED)}."
