"""Average the marginal means of the formulas' factors, and their differences, over the formulas."""

import math
from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
from scipy.special import softmax

from stancompare.arrays import Array, summary_fields
from stancompare.comparison.pairs import Models, log_evidence
from stancompare.formulas import (
    NoMeans,
    Quadrature,
    cells_of,
    crossed,
    factors_of,
    mean_in_words,
    outcome_means,
    within,
)
from stancompare.records import Design, Mean, Means, ModelResult, Summary

DRAWS = 4000
"""As many as a fit keeps, so that the same digits hold."""
MOST_UNCROSSED = 24
"""The cells of factors that no term crosses are listed only if they fit on a page."""
MOST_PAIRED = 8
"""Of a factor with more labels, each is set only against the first."""


def marginal_means(models: Models, log_prior: Mapping[str, float], best: str | None, seed: int) -> Means | None:
    """Return the means over the formulas that have the outcome and the offsets of the `best`, if any has a factor."""
    if best is None or (first := models[best].design) is None:
        return None
    designs = {
        name: design
        for name in (log_prior if best in log_prior else [best])
        if (design := models[name].design) and _outcome(design) == _outcome(first)
    }
    logs = [log_prior.get(name, 0) + (log_evidence(models[name]) or 0) for name in designs]
    # Systematic sampling gives each formula its share of the draws.
    counts = np.diff(np.floor(np.cumsum(softmax(logs)) * DRAWS + 0.5), prepend=0).astype(int)
    rng = np.random.default_rng([seed, 3])
    try:
        if not (factors := factors_of(designs.values())):
            return None
        cells = cells_of(factors)
        drawn = (_drawn(models[name], cells, count, rng) for name, count in zip(designs, counts, strict=True) if count)
        values = np.vstack(list(drawn))
    except NoMeans as reason:
        return Means(of=mean_in_words(first), note=f"There are no marginal means, since {reason}.")

    def mean(cell: Mapping[str, str]) -> Array:
        return values[:, within(cells, cell)].mean(axis=1)

    sets = {frozenset([name]) for name in factors} | {each for design in designs.values() for each in crossed(design)}
    sets |= {frozenset(factors)} if len(cells) <= MOST_UNCROSSED else set()
    margins = [{name: factors[name] for name in factors if name in each} for each in sets if each]
    margins.sort(key=lambda margin: (len(margin), [list(factors).index(name) for name in margin]))
    parts = (part for design in designs.values() for term in design.formula.fixed for part in term.factors)
    of_factors = {text for design in designs.values() for text in design.coding.factors}
    return Means(
        of=mean_in_words(first),
        means=[Mean(cell=cell, summary=_summary(mean(cell))) for margin in margins for cell in cells_of(margin)],
        differences=[
            Mean(cell=cell, minus=other, summary=_summary(mean(cell) - mean(cell | other)))
            for margin in margins
            for cell, other in _pairs(margin)
        ],
        at_mean=list(dict.fromkeys(part.label for part in parts if part.text not in of_factors)),
        at_zero=list(dict.fromkeys(label for design in designs.values() for label in _at_zero(design))),
        without=[name for name in log_prior if name not in designs],
    )


def _outcome(design: Design) -> object:
    return design.formula.outcome.text, design.formula.trials, set(design.formula.offsets)


def _at_zero(design: Design) -> list[str]:
    formula = design.formula
    return [*(term.label for term in formula.terms if term.group), *(f"offset({x.label})" for x in formula.offsets)]


def _drawn(model: ModelResult, cells: list[dict[str, str]], count: int, rng: np.random.Generator) -> Array:
    assert model.design is not None
    if model.posterior is None:
        return outcome_means(model.design, cells, Quadrature(model.design).draws(count, rng), rng)
    draws = {name: values.to_numpy() for name, values in model.posterior["posterior"].data_vars.items()}
    means = outcome_means(model.design, cells, draws, rng)
    return means[np.arange(count) * len(means) // count]


def _pairs(margin: dict[str, list[str]]) -> Iterator[tuple[dict[str, str], dict[str, str]]]:
    """Yield each cell with the one label that is changed in the cell that it is set against."""
    for name, labels in margin.items():
        pairs = [pair for pair in combinations(labels, 2) if len(labels) <= MOST_PAIRED or pair[0] == labels[0]]
        for rest in cells_of({other: margin[other] for other in margin if other != name}):
            yield from (({name: later} | rest, {name: earlier}) for earlier, later in pairs)


def _summary(values: Array) -> Summary:
    (fields,) = summary_fields(values[:, None])
    width = (fields["upper"] or 0) - (fields["lower"] or 0)
    if width and (fields["sd"] or math.inf) > width:  # a few draws make the mean, which need not even exist
        fields |= {"mean": None, "sd": None}
    return Summary(**fields)
