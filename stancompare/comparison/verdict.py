"""The comparison in plain words."""

import math

from stancompare.comparison.pairs import Models, leaves_out_groups
from stancompare.records import BayesFactor, Influence, LooDifference, Sensitivity
from stancompare.rounding import elpd, fixed, measured, ratio, with_error
from stancompare.wording import joined, listed

# Kass and Raftery (1995).
STRENGTHS = ((150, "very strongly"), (20, "strongly"), (3, "moderately"))
_WITHHELD = {
    "undefined": "an improper prior",
    "unverified": "not shown to be normalised",
    "unreliable": "the computation failed its checks",
}


def strength(log_bf: float) -> str | None:
    """None where the data cannot tell."""
    return next((words for least, words in STRENGTHS if abs(log_bf) >= math.log(least)), None)


def verdict(
    models: Models,
    factors: list[BayesFactor],
    differences: list[LooDifference],
    influential: list[Influence],
    sensitivity: Sensitivity | None = None,
) -> list[str]:
    """Paragraphs. The first factor is of the best model against the next."""
    by_evidence, left_out = _on_evidence(models, factors, sensitivity), _left_out(models, factors)
    by_loo = _on_loo(factors[0] if factors else None, differences) if len(models) > 1 else ""
    if differences and leaves_out_groups(models[differences[0].reference]):
        by_loo += " Here LOO leaves out whole groups of observations."
    # Without a Bayes factor, the reason is the news.
    parts = [[by_evidence, by_loo], [left_out]] if factors else [[by_evidence, left_out, by_loo]]
    paragraphs = [" ".join(filter(None, sentences)) for sentences in parts]
    if len(models) > 1 and all(model.prior for model in models.values()):
        paragraphs.append(f"{_on_mu(models)} {_on_rows(differences, influential)}".strip())
    return [paragraph for paragraph in paragraphs if paragraph]


def _on_evidence(models: Models, factors: list[BayesFactor], sensitivity: Sensitivity | None) -> str:
    if len(models) == 1:
        ((name, model),) = models.items()
        if model.evidence.status == "ok":
            value = with_error(model.evidence.log_evidence, model.evidence.mcse)
            return f"The log evidence of `{name}` is {value}. A Bayes factor needs a second model."
        return f"No evidence is given for `{name}`."
    if not factors:
        return "No Bayes factor can be given."
    top = factors[0]
    size, word = ratio(top.log_bf, top.mcse), strength(top.log_bf)
    several = sum(factor.numerator == top.numerator for factor in factors) > 1
    if word:
        other = f"the next best, `{top.denominator}`," if several else f"`{top.denominator}`"
        text = f"The data favour `{top.numerator}` {word}: its Bayes factor against {other} is {size}."
    else:
        close = [top.numerator] + [
            f.denominator for f in factors if f.numerator == top.numerator and not strength(f.log_bf)
        ]
        text = (
            f"The data cannot tell {listed(close)} apart: the Bayes factor of `{top.numerator}` against "
            f"`{top.denominator}` is {'just ' if float(size) >= 3 else f'{size}, '}below 3."
        )
    if sensitivity and sensitivity.verdict_changes:
        text += f" {_overturned(sensitivity, top.numerator if word else None)}"
    pair = models[top.numerator].evidence, models[top.denominator].evidence
    return text + " That rests on your word: see the findings." * any(
        one.trusted or one.status == "relative" for one in pair
    )


def _overturned(sensitivity: Sensitivity, favoured: str | None) -> str:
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
    outcome = f"favour `{point.favoured}`" if point.favoured else "cannot tell the best models apart"
    return f"That verdict does not hold {where}: with {change}, the data {outcome}."


def _on_loo(top: BayesFactor | None, differences: list[LooDifference]) -> str:
    own = [d for d in differences if top and top.numerator in (d.model, d.reference)] or differences
    if not own:
        return "LOO cannot compare them." if top else "LOO cannot compare the models either."
    first = own[0]
    size = f"{elpd(-first.elpd_diff, first.se)} in elpd{', approximately' * first.approximate}"
    # Differences under 4 are small whatever their standard error (Sivula, Magnusson, Matamoros and Vehtari 2020).
    clear = -first.elpd_diff > max(2 * first.se, 4)
    lead = "predicts better than" if clear else "is ahead of"
    ahead = f"`{first.reference}` {lead} `{first.model}` by {size}"
    if top is None or top.numerator not in (first.model, first.reference) or not strength(top.log_bf):
        return f"By LOO, {ahead}{', which is not decisive' * (not clear)}."
    if first.reference == top.numerator:
        return f"LOO agrees: {ahead}." if clear else f"LOO leans the same way, but not decisively: {ahead}."
    why = "The Bayes factor also judges the priors; LOO judges only the fitted models."
    return f"LOO {'disagrees' if clear else 'leans the other way, but not decisively'}: {ahead}. {why}"


def _left_out(models: Models, factors: list[BayesFactor]) -> str:
    compared = {name for factor in factors for name in (factor.numerator, factor.denominator)}
    sentences = []
    for status, reason in _WITHHELD.items():
        if names := [name for name, model in models.items() if model.evidence.status == status]:
            sentences.append(f"The evidence of {listed(names)} is {status} ({reason}): see the findings.")
    alone = [
        name for name, model in models.items() if name not in compared and model.evidence.status in ("ok", "relative")
    ]
    if alone and (compared or len(alone) > 1):
        sentences.append(
            f"{listed(alone)} cannot be compared with {'the rest' if compared else 'each other'}: see the findings."
        )
    return " ".join(sentences)


def _on_mu(models: Models) -> str:
    mus = {name: model.parameters["mu"] for name, model in models.items() if model.sampling and model.sampling.ok}
    if len(mus) != 2:
        return ""
    spread = min(mu.sd or 0 for mu in mus.values())
    parts = [
        f"{measured(mu.mean, spread)} (95% interval {measured(mu.lower, spread)} to {measured(mu.upper, spread)}) "
        f"under `{name}`"
        for name, mu in mus.items()
    ]
    return f"The estimate of mu is {parts[0]}, and {parts[1]}."


def _on_rows(differences: list[LooDifference], influential: list[Influence]) -> str:
    if not differences or -differences[0].elpd_diff < 1:
        return ""
    rows = [one for one in influential[:3] if one.elpd_diff >= influential[0].elpd_diff / 5 > 0]
    named = [f"{one.label} ({one.value:.12g})" for one in rows]
    gain = fixed(sum(one.elpd_diff for one in rows), 1)
    return (
        f"Of the LOO difference of {fixed(-differences[0].elpd_diff, 1)}, {gain} comes from {joined(named)}."
        if rows
        else ""
    )
