"""Name the models in a verdict. Two long formulas go by the terms in which they differ."""

from stancompare.comparison.pairs import Models
from stancompare.wording import listed

LONGEST = 30
"""A formula of more letters is harder to tell from its rival than the words that would stand for it."""


def called(models: Models) -> dict[str, str]:
    """Return each model's name as it stands within a sentence."""
    plain = {name: f"`{name}`" for name in models}
    formulas = {name: m.design.formula for name, m in models.items() if m.design and name == m.formula}
    if len(models) != 2 or len(formulas) != 2 or max(map(len, models)) <= LONGEST:
        return plain
    first, second = formulas.values()
    if first.model_copy(update={"terms": second.terms}) != second:  # they differ in more than their terms
        return plain
    shared = set(first.terms) & set(second.terms)
    own = {name: [term.label for term in formula.terms if term not in shared] for name, formula in formulas.items()}
    differing = [label for labels in own.values() for label in labels]
    if not shared or not differing:
        return plain
    without = f"the formula without {listed(differing)}"
    return {name: f"the formula with {listed(labels)}" if labels else without for name, labels in own.items()}
