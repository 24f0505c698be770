"""Put the result of a comparison into plain words."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from stancompare.comparison.names import called, shared_terms
from stancompare.comparison.pairs import Models
from stancompare.comparison.question import Question, other_questions, question
from stancompare.options import Settings
from stancompare.records import Averaging, BayesFactor, Influence, LooDifference, ParagraphKind, Sensitivity
from stancompare.rounding import elpd, fixed, interval, measured, ratio, with_error
from stancompare.wording import joined, listed

# Kass and Raftery (1995).
STRENGTHS = ((150, "very strongly"), (20, "strongly"), (3, "moderately"))
_WITHHELD = {
    "undefined": "a prior is improper",
    "unverified": "the prior or the likelihood was not shown to integrate to 1",
    "unreliable": "the computation failed its checks",
}


class Paragraph(NamedTuple):
    kind: ParagraphKind
    text: str


def strength(log_bf: float) -> str | None:
    """Return an adverb for the size of a Bayes factor, or None where the data cannot tell the models apart."""
    return next((words for least, words in STRENGTHS if abs(log_bf) >= math.log(least)), None)


def side(log_bf: float | None) -> int:
    """Return 1 for evidence in favour, -1 for evidence against, and 0 where the data cannot tell."""
    return int(math.copysign(1, log_bf)) if log_bf and strength(log_bf) else 0


def verdict(
    models: Models,
    factors: list[BayesFactor],
    differences: list[LooDifference],
    influential: list[Influence],
    sensitivity: Sensitivity | None = None,
    averaging: Averaging | None = None,
    settings: Settings | None = None,
) -> list[Paragraph]:
    """Return the verdict's paragraphs. The first factor is of the best model against the next."""
    by_evidence, left_out = _on_evidence(models, factors, sensitivity), _left_out(models, factors)
    asked = question(settings or Settings(), models[differences[0].reference] if differences else None)
    by_loo = " ".join(_on_validation(models, asked, factors[0] if factors else None, differences))
    # Without a Bayes factor, the reason is the news.
    parts: dict[ParagraphKind, list[str]] = {"best-with-caveat": [by_evidence, left_out, by_loo]}
    if factors:
        kind: ParagraphKind = "best-with-caveat" if _has_caveat(models, factors[0], differences) else "best"
        parts = {kind: [by_evidence, by_loo], "left-out": [left_out]}
    if averaging and averaging.shared:
        estimates = [_on_quantity(models, factors[0], quantity) for quantity in averaging.shared]
        parts["estimates"] = [*estimates, _on_rows(models, differences, influential)]
    return [Paragraph(kind, " ".join(filter(None, sentences))) for kind, sentences in parts.items() if any(sentences)]


def _pair(top: BayesFactor) -> tuple[str, str]:
    return top.numerator, top.denominator


def _has_caveat(models: Models, top: BayesFactor, differences: list[LooDifference]) -> bool:
    """Tell whether cross-validation contradicts the best model or failed, or the Bayes factor rests on an override."""
    gap = _gap_of(top, differences) if differences else None
    disagrees = gap is not None and gap.model == top.numerator and _is_clear(gap) and bool(strength(top.log_bf))
    return disagrees or _is_overridden(models, top) or any(m.loo.status == "approximate" for m in models.values())


def _is_overridden(models: Models, top: BayesFactor) -> bool:
    pair = models[top.numerator].evidence, models[top.denominator].evidence
    return any(one.trusted or one.status == "relative" for one in pair) and not models[top.numerator].design


def _gap_of(top: BayesFactor | None, differences: list[LooDifference]) -> LooDifference:
    return next((gap for gap in differences if top and top.numerator in (gap.model, gap.reference)), differences[0])


def _is_clear(gap: LooDifference) -> bool:
    # Differences under 4 are small whatever their standard error (Sivula, Magnusson, Matamoros and Vehtari 2020).
    return -gap.elpd_diff > max(2 * math.hypot(gap.se, gap.mcse or 0), 4)


def _on_evidence(models: Models, factors: list[BayesFactor], sensitivity: Sensitivity | None) -> str:
    if len(models) == 1:
        ((name, model),) = models.items()
        if model.evidence.status == "ok":
            value = with_error(model.evidence.log_evidence, model.evidence.mcse)
            hint = ": --subsets tests each term" if model.design and model.design.formula.fixed else ""
            advice = "" if model.hypotheses else f" A Bayes factor needs a second model{hint}."
            return f"The log marginal likelihood of `{name}` is {value}.{advice}"
        return f"No marginal likelihood is given for `{name}`."
    if not factors:
        return "No Bayes factor can be given."
    top = factors[0]
    names, shared = called(models, _pair(top)), shared_terms(models, _pair(top))
    size, word = ratio(top.log_bf, top.mcse), strength(top.log_bf)
    of_best = [factor for factor in factors if factor.numerator == top.numerator]
    if word:
        other = f"the next best, {names[top.denominator]}," if len(of_best) > 1 else names[top.denominator]
        text = f"The data favour {names[top.numerator]} {word}: its Bayes factor against {other} is {size}."
    else:
        close = [top.numerator] + [factor.denominator for factor in of_best if not strength(factor.log_bf)]
        pair = "the first against the second" if shared else f"`{top.numerator}` against `{top.denominator}`"
        text = (
            f"The data cannot tell {joined(map(names.get, close), 2)} apart: the Bayes factor of {pair} is "
            f"{'just ' if float(size) >= 3 else f'{size}, '}below 3."
        )
    if shared and len(models) > 2:
        text = f"The two best formulas share {listed(shared)}. {text}"
    if sensitivity and sensitivity.verdict_changes:
        text += f" {_overturned(sensitivity, top.numerator if word else None, names)}"
    if _is_overridden(models, top):
        text += " That rests on an override that you gave: see the findings."
    return text


def _overturned(sensitivity: Sensitivity, favoured: str | None, names: Mapping[str, str]) -> str:
    """Name a setting that changes the verdict, and by preference one that favours another model."""
    settings = [
        (point, "under other priors", f"the prior of `{curve.name}` {'twice' if point.at > 1 else 'half'} as wide")
        for curve in sensitivity.priors
        for point in curve.points
    ] + [
        (point, "at every value tried", f"`{curve.name}` = {point.at:g}")
        for curve in sensitivity.constants
        for point in curve.points
    ]
    changing = [setting for setting in settings if setting[0].log_bf is not None and setting[0].favoured != favoured]
    point, where, change = min(changing, key=lambda setting: setting[0].favoured is None)
    outcome = f"favour {names[point.favoured]}" if point.favoured else "cannot tell the best models apart"
    return f"That verdict does not hold {where}: with {change}, the data {outcome}."


def _on_validation(
    models: Models, asked: Question, top: BayesFactor | None, differences: list[LooDifference]
) -> Iterator[str]:
    if len(models) > 1:
        yield _on_difference(asked.title, top, differences, called(models, _pair(top) if top else ()))
        if failed := [name for name, model in models.items() if model.loo.status == "approximate"]:
            yield f"The score of {listed(failed, 3)} failed its checks, so it is not compared: see the findings."
    if differences and asked.unit != "observation":
        yield f"It asks how well each model predicts {asked.predicts}."
    if differences:
        yield from other_questions(models)


def _on_difference(
    loo: str, top: BayesFactor | None, differences: list[LooDifference], names: Mapping[str, str]
) -> str:
    if not differences:
        return f"{loo} cannot compare {'them' if top else 'the models either'}."
    gap = _gap_of(top, differences)
    size, clear = elpd(-gap.elpd_diff, gap.se), _is_clear(gap)
    lead = "predicts better than" if clear else "is ahead of"
    ahead = f"{names[gap.reference]} {lead} {names[gap.model]} by {size} in expected log predictive density (elpd)"
    if gap.se_is_bound:
        ahead += ", where the standard error is an upper bound"
    if top is None or top.numerator not in (gap.model, gap.reference) or not strength(top.log_bf):
        return f"{loo} finds that {ahead}{'' if clear else ', which is not decisive'}."
    if gap.reference == top.numerator:
        return f"{loo} {'agrees' if clear else 'leans the same way, but not decisively'}: {ahead}."
    why = "The Bayes factor also judges the priors; cross-validation judges only the fitted models."
    return f"{loo} {'disagrees' if clear else 'leans the other way, but not decisively'}: {ahead}. {why}"


def _left_out(models: Models, factors: list[BayesFactor]) -> str:
    compared = {name for factor in factors for name in (factor.numerator, factor.denominator)}
    sentences = []
    for status, reason in _WITHHELD.items():
        if names := [name for name, model in models.items() if model.evidence.status == status]:
            sentences.append(f"The marginal likelihood of {listed(names, 3)} is {status} ({reason}): see the findings.")
    alone = [name for name, model in models.items() if name not in compared and model.evidence.is_given]
    if alone and (compared or len(alone) > 1):
        others = "the rest" if compared else "each other"
        sentences.append(f"{listed(alone, 3)} cannot be compared with {others}: see the findings.")
    return " ".join(sentences)


def _on_quantity(models: Models, top: BayesFactor, quantity: str) -> str:
    """Set side by side what the two best models say of a quantity that they share."""
    pair = top.numerator, top.denominator
    summaries = {name: summary for name in pair if (summary := models[name].parameters.get(quantity))}
    spread = min((summary.sd or 0 for summary in summaries.values()), default=0)
    parts = []
    for name, summary in summaries.items():
        ends = interval(summary.lower, summary.upper, spread)
        parts.append(f"{measured(summary.mean, spread)} (95% interval {ends}) under `{name}`")
    return f"The posterior mean of `{quantity}` is {', and '.join(parts)}." if parts else ""


def _on_rows(models: Models, differences: list[LooDifference], influential: list[Influence]) -> str:
    rows = [row for row in influential[:3] if row.elpd_diff >= influential[0].elpd_diff / 5 > 0]
    if not rows or -differences[0].elpd_diff < 1:
        return ""
    named = [row.label if row.value is None else f"{row.label} (value {row.value:.12g})" for row in rows]
    gain, total = fixed(sum(row.elpd_diff for row in rows), 1), fixed(-differences[0].elpd_diff, 1)
    of_file = " of the file" if models[differences[0].reference].loo.is_by_table_row else ""  # whose header is row 1
    return f"Of the elpd difference of {total}, {gain} comes from {joined(named)}{of_file}."
