"""List the formulas that keep some of a formula's fixed terms."""

from collections.abc import Collection

from stancompare.errors import InputError
from stancompare.formulas.parse import parse_formula
from stancompare.inputs.tables import Table
from stancompare.records import Formula, Term

MOST_FORMULAS = 4096
"""This is the limit on the subsets times the families."""


def subsets(formula: Formula, most: int = MOST_FORMULAS, keep: Collection[Term] = ()) -> list[Formula]:
    """Return every subset in which each term comes with those that it is built on, from the smallest to the whole.

    All have the varying terms, lest a slope's evidence count for its mean, and those to `keep` with their parts.
    """
    kept = [term for term in keep if term.key in {own.key for own in formula.terms if not own.group}]
    always = {term for term in formula.terms if term.group or any(_is_part(term, whole) for whole in kept)}
    chosen, free = [always], [term for term in formula.terms if term not in always]
    for term in sorted(free, key=lambda term: len(term.factors)):
        needed = {other for other in free if other != term and _is_part(other, term)}
        chosen += [{*subset, term} for subset in chosen if needed <= subset]
        if len(chosen) > most:
            raise InputError(
                f"The {len(free)} terms of `{formula.text}` have more than {most:,} subsets. The limit is "
                f"{MOST_FORMULAS:,} models in all families together, which is 12 terms in one. Leave some terms out, "
                "or put them in every subset with --keep."
            )
    in_order = (tuple(term for term in formula.terms if term in subset) for subset in sorted(chosen, key=len))
    return [formula.model_copy(update={"terms": terms}) for terms in in_order]


def _is_part(term: Term, whole: Term) -> bool:
    return term.of == whole.of and term.key[0] <= whole.key[0]


def kept_terms(text: str, formula: str, table: Table) -> tuple[Term, ...]:
    """Read what --keep names as if it were the right side of the formula, so that any spelling of a term will do."""
    try:
        terms = parse_formula(f"{formula.partition('~')[0]}~ {'1; ' * ('~' in text)}{text}", table).terms
    except InputError as error:
        raise InputError(f"--keep names `{text}`, which is no term. {error}") from None
    if not terms:
        raise InputError(f"--keep names `{text}`, which is no term. Every subset has the intercept and any offset.")
    return terms
