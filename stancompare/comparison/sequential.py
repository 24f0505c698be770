"""Give the Bayes factors of the first rows or groups, and say since when the evidence has been strong."""

import math
from collections.abc import Iterator, Sequence

from stancompare.comparison.pairs import Models
from stancompare.findings import Code
from stancompare.options import Settings
from stancompare.records import BayesFactor, SequentialFactor
from stancompare.request import size_in_words

MOST_RIVALS = 6
DECISIVE = 10
"""This is the usual threshold of a sequential design, and that of a plan."""


def sequential_factors(models: Models, factors: Sequence[BayesFactor], reference: str | None) -> list[SequentialFactor]:
    """Follow the factors that have the reference in them, or else the best model."""
    pivot = reference or (factors[0].numerator if factors else None)
    pairs = [(each.numerator, each.denominator) for each in factors if pivot in (each.numerator, each.denominator)]
    return [factor for pair in pairs[:MOST_RIVALS] for factor in _followed(models, *pair)]


def _followed(models: Models, top: str, bottom: str) -> Iterator[SequentialFactor]:
    if any(same and (same.formula or same.is_reordered) for same in (models[top].same_as, models[bottom].same_as)):
        return
    others = {each.size: each for each in models[bottom].accumulated}
    for ours in (each for each in models[top].accumulated if each.size in others):
        theirs, log_bf, mcse = others[ours.size], None, None
        if ours.log_evidence is not None and theirs.log_evidence is not None:
            log_bf, mcse = ours.log_evidence - theirs.log_evidence, math.hypot(ours.mcse or 0, theirs.mcse or 0)
        yield SequentialFactor(size=ours.size, numerator=top, denominator=bottom, log_bf=log_bf, mcse=mcse)


def on_sequence(factors: Sequence[SequentialFactor], models: Models, settings: Settings) -> str:
    if not factors:
        reasons = (
            each.message for model in models.values() for each in model.findings if each.code is Code.NO_SEQUENCE
        )
        need = "two models with a Bayes factor, whose outcomes are on one scale and in one order"
        return next(reasons, f"There are no sequential Bayes factors, since those need {need}.")
    top, bottom = factors[0].numerator, factors[0].denominator
    path = [each for each in factors if (each.numerator, each.denominator) == (top, bottom)]
    known = [(each.size, each.log_bf) for each in path if each.log_bf is not None]
    crossed = [(size, value) for size, value in known if abs(value) >= math.log(DECISIVE)]
    opening = f"As the data accumulate, the Bayes factor of `{top}` against `{bottom}`"
    lacking = f" It is withheld at {len(path) - len(known)} of {len(path)} sizes." if len(known) < len(path) else ""
    if not crossed:
        return f"{opening} never reaches {DECISIVE} for either.{lacking}"
    size, sign = crossed[0][0], math.copysign(1, crossed[0][1])
    stays = all(sign * value >= math.log(DECISIVE) for later, value in known if later > size)
    return (
        f"{opening} first reaches {DECISIVE} for the {'former' if sign > 0 else 'latter'} after "
        f"{size_in_words(size, settings.per)}, and {'stays there' if stays else 'later falls back'}.{lacking}"
    )
