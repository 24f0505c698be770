"""Name the models in a verdict. Two long formulas go by the terms in which they differ."""

from collections.abc import Sequence

from stancompare.comparison.pairs import Models
from stancompare.wording import listed

LONGEST = 30
"""A formula of more letters is harder to tell from its rival than the words that would stand for it."""


def shared_terms(models: Models, pair: Sequence[str]) -> list[str]:
    """Return the terms that two long formulas have in common, if they differ in their other terms and nothing else."""
    formulas = [model.design.formula for name in pair if (model := models[name]).design and name == model.formula]
    if len(pair) != 2 or len(formulas) != 2 or max(map(len, pair)) <= LONGEST:
        return []
    first, second = formulas
    if first.model_copy(update={"terms": second.terms}) != second or set(first.terms) == set(second.terms):
        return []
    return [term.label for term in first.terms if term in second.terms]


def called(models: Models, pair: Sequence[str] = ()) -> dict[str, str]:
    """Return each model's name within a sentence. Of more than two, only a `pair` that was just named is shortened."""
    names, pair = {name: f"`{name}`" for name in models}, pair or list(models)
    if shared := shared_terms(models, pair):
        designs = {name: design for name in pair if (design := models[name].design)}
        own = {
            name: [x.label for x in design.formula.terms if x.label not in shared] for name, design in designs.items()
        }
        without = f"the formula without {listed(label for labels in own.values() for label in labels)}"
        names |= {name: f"the formula with {listed(labels)}" if labels else without for name, labels in own.items()}
    return names
