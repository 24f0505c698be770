"""A formula's marginal means: its linear predictor, and the outcome's mean, in each cell of its factors.

Each numeric column is held at its mean over the rows, and offsets and varying effects at 0. That is the same point in
every formula of a table, so their means can be averaged.
"""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from stancompare.arrays import Array
from stancompare.formulas.families import FAMILIES, family_of
from stancompare.formulas.families.record import IDENTITY
from stancompare.formulas.fitted_values import category_values
from stancompare.formulas.quantities import INTERCEPT, Draws, coefficient_names, coefficient_values, parameter_names
from stancompare.records import Design, Expression

MOST_CELLS = 500
"""The draws of more cells would take longer than a small fit."""
Cell = Mapping[str, str]
"""A label for each of some factors."""
Factors = Mapping[str, list[str]]


class NoMeans(Exception):
    """Its text is a clause that says why."""


def factors_of(designs: Iterable[Design]) -> dict[str, list[str]]:
    """Return the labels of the formulas' factors, if each can be set while all else is held."""
    factors: dict[str, list[str]] = {}
    readers: dict[str, set[str | None]] = {}
    groupings = set()
    for design in designs:
        if design.others and FAMILIES[design.family].link is not IDENTITY:
            raise NoMeans(f"the outcome's mean depends on `{min(design.others)}` too, which has predictors of its own")
        groupings |= {term.group for term in design.formula.terms if term.group}
        for part in (part for term in design.formula.fixed for part in term.factors):
            labels, name = design.coding.factors.get(part.text), _name(part)
            if labels and set(factors.setdefault(name, labels)) != set(labels):
                raise NoMeans(f"the formulas give `{name}` different labels")
            for column in part.columns:
                readers.setdefault(column, set()).add(name if labels else None)
    of_factors = {column for column, names in readers.items() if names != {None}}
    twice = [column for column in readers if column in of_factors and len(readers[column]) > 1]
    twice += [group[0] for group in sorted(groupings) if of_factors.issuperset(group)]
    if twice:
        raise NoMeans(f"`{twice[0]}` is read as a factor, and also in another way")
    if math.prod(map(len, factors.values())) > MOST_CELLS:
        raise NoMeans(f"the factors have over {MOST_CELLS} cells")
    return factors


def crossed(design: Design) -> list[frozenset[str]]:
    """Return the factors of each fixed term."""
    known = design.coding.factors
    return [frozenset(_name(part) for part in term.factors if part.text in known) for term in design.formula.fixed]


def cells_of(factors: Factors) -> list[dict[str, str]]:
    return [dict(zip(factors, labels, strict=True)) for labels in product(*factors.values())]


def within(cells: list[dict[str, str]], part: Cell) -> Array:
    """Mark the cells that have these labels."""
    return np.array([part.items() <= cell.items() for cell in cells])


def _name(part: Expression) -> str:
    """Call `factor(dose)` by its column, whose labels it keeps."""
    column = part.columns[0] if len(part.columns) == 1 else ""
    keeps_labels = re.match(rf"(factor|as\.factor|C|relevel)\(`?{re.escape(column)}`?\s*[,)]", part.text)
    return column if keeps_labels or part.is_column else part.label


def cell_rows(design: Design, cells: list[dict[str, str]]) -> Array:
    """Return what each coefficient counts for in each cell's linear predictor: (cell, coefficient)."""
    terms, known = {term.label: term for term in design.formula.fixed}, design.coding.factors
    columns: list[tuple[Cell, frozenset[str]]] = []
    totals: dict[tuple[frozenset[str], str], list[float]] = {}
    for name, label, mean in zip(design.names, design.terms, design.means, strict=True):
        parts = terms[label].factors
        found = re.fullmatch(":".join(_pattern(part, known.get(part.text)) for part in parts), name)
        if found is None:
            raise NoMeans(f"`{name}` is not a plain product of its term's variables")
        pieces = dict(zip(parts, found.groups(), strict=True))
        numbers = frozenset(piece for part, piece in pieces.items() if part.text not in known)
        columns.append(({_name(part): piece for part, piece in pieces.items() if part.text in known}, numbers))
        totals.setdefault((numbers, label), []).append(mean)
    # The columns of a term that drops no baseline add up to the product of its numbers, and so do their means.
    held = {frozenset[str](): 1.0}
    for (numbers, label), means in totals.items():
        if len(means) == math.prod(len(known.get(part.text, [None])) for part in terms[label].factors):
            held[numbers] = sum(means)
    if any(numbers not in held for _, numbers in columns):
        raise NoMeans("an interaction lacks the product of its numeric predictors as a term")
    intercept = [np.ones(len(cells))] * (INTERCEPT in coefficient_names(design))
    rows = [*intercept, *(within(cells, labels) * held[numbers] for labels, numbers in columns)]
    matrix = np.reshape(rows, (len(rows), len(cells))).T
    # Where the family's own parameters take the intercept's place, they hold at the columns' means.
    return matrix if intercept else matrix - design.means


def _pattern(part: Expression, labels: list[str] | None) -> str:
    """Match a variable's piece of a coefficient's name, and capture its label or its numeric column."""
    name = re.escape(part.text if part.is_column else part.label)
    return rf"{name}\[({'|'.join(map(re.escape, labels))})\]" if labels else rf"({name}(?:\[\d+\])?)"


def outcome_means(design: Design, cells: list[dict[str, str]], draws: Draws, rng: np.random.Generator) -> Array:
    """Return the outcome's mean for one trial, (draw, cell)."""
    eta = np.concatenate(coefficient_values(design, draws)) @ cell_rows(design, cells).T
    given = {name: draws[name].reshape(len(eta), -1) for name in parameter_names(design)}
    given |= {"trials": np.ones(len(cells), int), "categories": category_values(design)}
    with np.errstate(all="ignore"):
        return family_of(design.family, design.formula).simulate(eta, given, rng)[1]


def mean_in_words(design: Design) -> str:
    """Name the quantity that `outcome_means` gives."""
    if design.categories:
        lowest, *_, highest = category_values(design)
        return f"mean score of {design.formula.outcome.label} ({lowest:g} to {highest:g})"
    return f"mean of {design.formula.outcome.label}{' for one trial' if design.formula.trials else ''}"


@dataclass(frozen=True)
class Marginal:
    """A mean that a hypothesis names, as in `mean(arm[low], dose[2])`, or its linear predictor, `eta(...)`."""

    rows: Array
    """The `cell_rows` of the cells that it averages."""
    is_linear: bool
    """False for a mean under a log or logit link, which is no sum of the coefficients."""

    CALL = r"\b(?:mean|eta)\s*\((?:\[[^\]]*\]|\([^()]*\)|[^()\[\]])*\)"

    @classmethod
    def named(cls, design: Design, name: str) -> "Marginal":
        factors, (function, _, inside) = factors_of([design]), name[:-1].partition("(")
        spellings = {part.label: _name(part) for term in design.formula.fixed for part in term.factors}
        cell: dict[str, str] = {}
        for written, label in re.findall(r"([^\[\]]+)\[([^\]]*)\]\s*[,:]?", inside):
            factor = spellings.get(written := written.strip(" `"), written)
            if label not in factors.get(factor, ()) or factor in cell:
                known = ", ".join(f"{each}[{'|'.join(labels)}]" for each, labels in factors.items()) or "none"
                raise NoMeans(f"a mean takes one label of each factor that it names, and the factors are {known}")
            cell[factor] = label
        if not cell or not inside.rstrip().endswith("]"):
            raise NoMeans("a mean is of a factor's label, as in mean(arm[low]) or mean(arm[low], sex[F])")
        cells = [each for each in cells_of(factors) if cell.items() <= each.items()]
        return cls(cell_rows(design, cells), function.strip() == "eta" or FAMILIES[design.family].link is IDENTITY)

    def is_ordered_by_eta(self, other: "Marginal") -> bool:
        """Tell whether one linear predictor lies a constant above the other in all their cells, as a link keeps."""
        return self.rows.shape == other.rows.shape and not np.ptp(self.rows - other.rows, axis=0).any()
