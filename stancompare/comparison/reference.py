"""Choose which Bayes factors a comparison lists, and which model each has in its denominator."""

from collections.abc import Mapping

from stancompare.arrays import linked
from stancompare.comparison.pairs import Models, bayes_factors, log_evidence
from stancompare.comparison.verdict import strength
from stancompare.records import BayesFactor, Comparison
from stancompare.rounding import ratio

MOST_FOR_ALL_PAIRS = 12


def listed_factors(models: Models, groups: list[list[str]], reference: str | None) -> list[BayesFactor]:
    """Return each pair's factor, better model on top. Of many models, only pairs with the best or the reference."""
    pairs = []
    for group in groups:
        if len(group) <= MOST_FOR_ALL_PAIRS:
            pairs.append(group)
            continue
        pairs += [[group[0], name] for name in group[1:]]
        if reference in group[1:]:
            at = group.index(str(reference))
            pairs += [[name, group[at]] for name in group[1:at]] + [[group[at], name] for name in group[at + 1 :]]
    return bayes_factors(models, pairs)


def over(factor: BayesFactor, denominator: str | None) -> BayesFactor:
    """Turn a factor upside down if `denominator` is on top."""
    if factor.numerator != denominator:
        return factor
    return BayesFactor(numerator=factor.denominator, denominator=denominator, log_bf=-factor.log_bf, mcse=factor.mcse)


def top_factor(result: Comparison) -> BayesFactor | None:
    """Return the factor of the best model against the next."""
    first = next(iter(result.bayes_factors), None)
    return over(first, first.numerator) if first and first.log_bf < 0 else first


def comparable_sets(result: Comparison) -> list[list[str]]:
    """Return each set of models that have Bayes factors between them, best first."""
    pairs = [(factor.numerator, factor.denominator) for factor in result.bayes_factors]
    sets = (dict.fromkeys(name for at in part for name in pairs[at]) for part in linked(list(map(set, pairs))))
    return [sorted(names, key=lambda name: -(log_evidence(result.models[name]) or 0)) for names in sets]


def on_reference(factors: list[BayesFactor], reference: str, names: Mapping[str, str]) -> str:
    """Set the best other model against the user's reference."""
    against = [over(factor, reference) for factor in factors if reference in (factor.numerator, factor.denominator)]
    if not against:
        return f"The reference `{reference}` has no Bayes factor against any model."
    best = max(against, key=lambda factor: factor.log_bf)
    size = f"Against the reference `{reference}`, the Bayes factor of {names[best.numerator]} is "
    size += ratio(best.log_bf, best.mcse)
    if word := strength(best.log_bf):
        return f"{size}, which {word} favours {'the latter' if best.log_bf > 0 else 'the reference'}."
    return f"{size}, which cannot tell the two apart."
