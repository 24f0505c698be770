"""List the formulas that keep some of a formula's terms."""

from stancompare.errors import InputError
from stancompare.records import Formula, Term

MOST_FORMULAS = 4096
"""This is the limit on the subsets times the families."""


def subsets(formula: Formula, most: int = MOST_FORMULAS) -> list[Formula]:
    """Return every subset in which each term comes with those that it is built on, from the smallest to the whole."""
    chosen: list[set[Term]] = [set()]
    for term in sorted(formula.terms, key=lambda term: len(term.factors) + len(term.group)):
        needed = {other for other in formula.terms if _is_part_of(other, term)}
        chosen += [{*subset, term} for subset in chosen if needed <= subset]
        if len(chosen) > most:
            raise InputError(
                f"The {len(formula.terms)} terms of `{formula.text}` have more than {most:,} subsets. The limit is "
                f"{MOST_FORMULAS:,} models in all families together, which is 12 terms in one. Leave some terms out."
            )
    in_order = (tuple(term for term in formula.terms if term in subset) for subset in sorted(chosen, key=len))
    return [formula.model_copy(update={"terms": terms}) for terms in in_order]


def _is_part_of(smaller: Term, larger: Term) -> bool:
    """Tell whether one term is built on another, as `a:b` is on `a`, and `(0 + x | g)` on `x` and `(1 | g)`."""
    (factors, group), (all_factors, all_groups) = smaller.key, larger.key
    return smaller.key != larger.key and factors <= all_factors and group <= all_groups
