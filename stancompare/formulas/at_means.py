"""Give the coefficients of several formulas one meaning, so that they can be averaged.

In `y ~ age * dose`, `dose` is the slope at age 0, but in `y ~ age + dose` it is the slope over all ages. So where only
some formulas have an interaction, its predictors are held at their means in all. The same goes for `x` where only some
have a curve such as `I(x^2)`. That changes no fitted value, and is one linear map of every formula's coefficients.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.formulas.predictors import Predictors
from stancompare.formulas.quantities import INTERCEPT, has_intercept
from stancompare.inputs.data import load_data
from stancompare.records import Design, Term

STEP = 1e-5
"""A curve's slope is a central difference over this share of its predictor's spread."""


@dataclass(frozen=True)
class AtMeans:
    held: dict[str, float | None]
    """The value of each predictor that is held, or None for one that is averaged over its labels or rows."""
    parts: dict[str, dict[str, float]]
    """What one unit of each coefficient adds to the coefficients at those values."""

    def applied(self, names: Iterable[str]) -> tuple[list[str], Array]:
        """Return the coefficients to which these add, and the matrix (these, those) that gives them."""
        rows = {name: self.parts.get(name, {name: 1.0}) for name in names}
        reached = list(dict.fromkeys([*rows, *(name for row in rows.values() for name in row)]))
        return reached, np.array([[row.get(name, 0) for name in reached] for row in rows.values()])


def coded_alike(designs: Mapping[str, Design]) -> Iterator[str]:
    """Yield the first formula, and each later one whose coefficients mean what those of the earlier ones do.

    Without `x`, the term `x:arm` has a slope for each label, and with it the differences between those slopes.
    """
    present, absorbed = set[frozenset[str]](), set[frozenset[str]]()
    offsets = None
    for name, design in designs.items():
        terms, factors = {term.key[0] for term in design.formula.fixed}, set(design.coding.factors)
        lacking = {term - {part} for term in terms if len(term) > 1 for part in term & factors} - terms
        offsets = set(design.formula.offsets) if offsets is None else offsets
        if set(design.formula.offsets) == offsets and not terms & absorbed and not lacking & present:
            present, absorbed = present | terms, absorbed | lacking
            yield name


def at_means(designs: list[Design], spreads: Mapping[str, float]) -> AtMeans:
    """Return the map for these formulas. `spreads` gives a typical size of the changes in each numeric column."""
    counts = Counter(term.label for design in designs for term in design.formula.fixed)
    owners = {term.label: (term, design) for design in designs for term in design.formula.fixed}
    columns = {label: _columns(design, label) for label, (_, design) in owners.items()}
    factors = {part for _, design in owners.values() for part in design.coding.factors}
    # The transforms, such as I(x^2), of a number that is a term itself.
    curves = {
        part.label: part.columns[0]
        for term, _ in owners.values()
        for part in term.factors
        if not part.is_column and part.text not in factors and len(part.columns) == 1 and part.label in columns
        if part.columns[0] in columns.get(part.columns[0], ()) and part.columns[0] in spreads
    }
    tangents = {
        label: tangent
        for label, x in curves.items()
        if (tangent := _tangent(*owners[label], x, columns[x][x], STEP * spreads[x]))
    }
    curves = {label: curves[label] for label in tangents}
    optional = [term for label, (term, _) in owners.items() if counts[label] < len(designs)]
    parts = (part.label for term in optional for part in term.factors if term.factors[1:] or part.label in curves)
    held = {curves.get(label, label) for label in parts if label in columns}

    # Each column of a main effect is itself, plus a constant (None), plus for a curve a multiple of its predictor.
    pieces: dict[str, dict[str | None, float]] = {}
    for label in owners:
        if label in held:
            pieces |= {name: {name: 1, None: mean} for name, mean in columns[label].items()}
        elif (x := curves.get(label, "")) in held:
            for name, value, slope in zip(columns[label], *tangents[label], strict=True):
                pieces[name] = {name: 1, None: value, x: slope}
    products: dict[tuple[str, ...], str] = {}
    for label, (term, _) in owners.items():
        of_parts = product(*(columns.get(part.label, [part.label]) for part in term.factors))
        products |= {names: name for names in of_parts if (name := ":".join(names)) in columns[label]}
    named = {tuple(sorted(names)): name for names, name in products.items()}
    named |= {(): INTERCEPT} if any(map(has_intercept, designs)) else {}
    adds: dict[str, dict[str, float]] = {}
    for names, name in products.items():
        for chosen in product(*(pieces.get(part, {part: 1}).items() for part in names)):
            if lower := named.get(tuple(sorted(part for part, _ in chosen if part))):
                row = adds.setdefault(name, {})
                row[lower] = row.get(lower, 0) + math.prod(weight for _, weight in chosen)
    return AtMeans({label: columns[label].get(label) for label in columns if label in held}, adds)


def _columns(design: Design, term: str) -> dict[str, float]:
    """Return the mean of each of a term's columns."""
    every = zip(design.names, design.terms, design.means, strict=True)
    return {name: mean for name, owner, mean in every if owner == term}


def _tangent(term: Term, design: Design, column: str, at: float, step: float) -> tuple[Array, Array] | None:
    """Return the values and the slopes of a transform's columns at one point, unless it jumps or is undefined there."""
    import pandas as pd

    table = load_data(pd.DataFrame({column: at + step * np.array([-1, -0.1, 0, 0.1, 1])})).table
    assert table is not None
    try:
        values = Predictors(table, design.coding.model_copy(deep=True), is_new=True).matrix([term]).values
    except InputError:
        return None
    # A difference over a tenth of the step is the same for a smooth curve, but ten times as large across a jump.
    wide, narrow = (values[4] - values[0]) / (2 * step), (values[3] - values[1]) / (0.2 * step)
    return None if np.any(np.abs(narrow) > 5 * np.abs(wide) + 1e-9 * np.abs(values[2]) / step) else (values[2], wide)
