"""Decide whether two outcomes are the same observations, in another order or on another scale, or say what differs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.comparison.maps import FEWEST_DISTINCT, Map, declared_map, find_map
from stancompare.language.arithmetic import Formula
from stancompare.records import Outcome, OutcomePart
from stancompare.wording import few, listed

Data = Mapping[str, Any]
Columns = dict[str, Array]


@dataclass(frozen=True)
class Observed:
    """This is an outcome with the data of the models that describe it, all of which have its rows in one order."""

    outcomes: Mapping[str, Outcome]
    data: Mapping[str, Data]
    """Both are by model."""
    formula: Formula | None = None
    """The user has declared that the outcome is this transform of another."""

    @property
    def model(self) -> str:
        return next(iter(self.outcomes))

    @property
    def outcome(self) -> Outcome:
        return self.outcomes[self.model]

    @cached_property
    def variables(self) -> Columns:
        """Give every value of the outcome's variables, or nothing if the outcome is more than plain values of data."""
        parts, data = self.outcome.parts, self.data.get(self.model, {})
        if not all(part.is_plain and part.variable in data for part in parts):
            return {}
        if sum(len(positions(part)) for part in parts) != self.outcome.size:
            return {}
        return {part.variable: np.asarray(data[part.variable], float) for part in parts}

    @cached_property
    def values(self) -> Array:
        return np.concatenate([self.variables[part.variable].ravel()[positions(part)] for part in self.outcome.parts])

    @property
    def is_density(self) -> bool:
        return bool(self.variables) and [part.measure for part in self.outcome.parts] == ["real"]

    @cached_property
    def table(self) -> Array | None:
        """Give each row's values and measures, (rows, 2 variables), if the outcome is the whole of some columns."""
        shapes = {values.shape for values in self.variables.values()}
        if len(shapes) != 1 or len(shape := shapes.pop()) != 1 or shape[0] * len(self.variables) != self.outcome.size:
            return None
        measures = {name: np.zeros(shape) for name in self.variables}
        for number, part in enumerate(self.outcome.parts):
            measures[part.variable][positions(part)] = number
        return np.column_stack([*self.variables.values(), *measures.values()])

    def columns(self, *, only_predictors: bool = False) -> Iterator[tuple[str, Array]]:
        """Yield each column of the other data that has a value for every row of the outcome."""
        rows = next(iter(self.variables.values())).size
        for model, outcome in self.outcomes.items():
            modelled = {part.variable for part in outcome.parts}
            for name, given in self.data[model].items():
                if name in modelled or (only_predictors and name not in outcome.predictors):
                    continue
                if isinstance(given, tuple) or (values := np.asarray(given)).dtype.kind not in "biuf":
                    continue
                if values.shape == (rows,):
                    yield name, values
                elif values.ndim == 2 and len(values) == rows:
                    yield from ((f"{name}[, {at + 1}]", column) for at, column in enumerate(values.T))


@dataclass(frozen=True)
class Match:
    """This says how an outcome is another, the reference. Arrays are in the order of the reference's rows."""

    map: Map
    order: Array | None = None
    """If the rows are in another order, this is the row that holds each of the reference's."""
    ties: Array | None = None
    """Rows with the same number here cannot be told apart, so `order` pairs them arbitrarily."""


def positions(part: OutcomePart) -> Array:
    runs = (run.split("-") for run in part.rows.split(","))
    return np.concatenate([np.arange(int(ends[0]) - 1, int(ends[-1])) for ends in runs])


def match(reference: Observed, other: Observed, *, any_name: bool) -> Match | str:
    """Return how `other` is the reference's outcome, or say in a sentence or two what differs and what to do."""
    if reference.formula or not (reference.variables and other.variables):
        return _differences(reference, other)
    matched = _in_this_order(reference, other) or _reordered(reference, other) or _differences(reference, other)
    if isinstance(matched, str):
        return matched
    if matched.order is not None and not any_name and (doubt := _doubt_about_order(reference, other)):
        names = ",".join(dict.fromkeys(other.outcome.names + reference.outcome.names))
        advice = f"If they are the same observations, say so with --outcome {names}."
        return f"The values match in another order, but {doubt}. {advice}"
    for first, second in ((reference, other), (other, reference)) if reference.is_density else ():
        for name, column in first.columns(only_predictors=True):
            if np.array_equal(np.sort(column), np.sort(next(iter(second.variables.values())).ravel())):
                return (
                    f"`{first.model}` predicts its outcome from `{name}`, which is the outcome of `{second.model}`. "
                    "Leave that predictor out."
                )
    return matched


def _doubt_about_order(reference: Observed, other: Observed) -> str | None:
    """Say why the same values in another order may yet be other observations."""
    if reference.outcome.names != other.outcome.names:  # as the ranks of two variables are
        return "the variables have different names"
    if len(np.unique(reference.values)) < FEWEST_DISTINCT:  # as two surveys with equally many yeses are
        theirs = dict(reference.columns())
        for name, column in other.columns():
            if name in theirs and not np.array_equal(np.sort(column), np.sort(theirs[name])):
                return f"that may be chance, since those of `{name}` do not"
    return None


def _in_this_order(reference: Observed, other: Observed) -> Match | str | None:
    if not (reference.is_density and other.is_density):
        return None
    (part,), (other_part,) = reference.outcome.parts, other.outcome.parts
    if part.rows != other_part.rows:
        return None
    if other.formula is None:
        noticed = find_map(reference.values, other.values, reference.outcome.names[0])
        return Match(noticed) if noticed else None
    declared = _declared(reference, other.formula, other.values, other.data[other.model])
    return Match(declared) if isinstance(declared, Map) else declared if _reordered(reference, other) is None else None


def _declared(reference: Observed, formula: Formula, z: Array, further_data: Data) -> Map | str:
    """Try the user's formula, in which the reference's outcome has the name that any of its programs gives it."""
    failed = f"The declared transform `{formula.text}` cannot be used:"
    names = {part.variable for outcome in reference.outcomes.values() for part in outcome.parts}
    names = (names | set(reference.outcome.names)) & formula.variables
    if len(names) != 1:
        return f"{failed} it must be a formula of `{reference.outcome.names[0]}`."
    (part,), name = reference.outcome.parts, names.pop()
    data = {name: reference.values}
    for variable in formula.variables - {name}:
        given = next(
            (source[variable] for source in (*reference.data.values(), further_data) if variable in source), ()
        )
        values = np.asarray(given, float).ravel()
        if values.size not in (1, reference.variables[part.variable].size):
            return f"{failed} the models have no data `{variable}` with one value, or with one for each row."
        if values.size > 1 and np.array_equal(values[positions(part)], z):
            return f"{failed} `{variable}` is the transformed outcome itself."
        data[variable] = values[positions(part)] if values.size > 1 else values
    declared = declared_map(formula, data, name, z)
    return declared if isinstance(declared, Map) else f"{failed} {declared}."


def _reordered(reference: Observed, other: Observed) -> Match | str | None:
    first, second = reference.table, other.table
    measures = [[part.measure for part in observed.outcome.parts] for observed in (reference, other)]
    if first is None or second is None or first.shape != second.shape or measures[0] != measures[1]:
        return None
    if np.array_equal(first, second):
        return None
    if other.formula is None and _pairing(first, second) is not None:
        return _paired(reference, other, first, second, Map(None, np.zeros(reference.outcome.size)))
    if not reference.is_density:
        return None
    # A map that rises or falls pairs the values by their ranks.
    ranks = np.argsort(np.argsort(reference.values))
    for z in (np.sort(other.values)[ranks], np.sort(other.values)[::-1][ranks]):
        name = reference.outcome.names[0]
        mapped = _declared(reference, other.formula, z, {}) if other.formula else find_map(reference.values, z, name)
        if isinstance(mapped, Map) and len(np.unique(np.c_[reference.values, z], axis=0)) == len(
            np.unique(first[:, 0])
        ):
            return _paired(reference, other, z[:, None], other.values[:, None], mapped)
    return None


def _paired(reference: Observed, other: Observed, first: Array, second: Array, mapped: Map) -> Match | str:
    """Pair the rows of two tables with the same rows, and settle ties by the columns of data that both sides have."""
    by_values: dict[bytes, tuple[Columns, Columns]] = {}
    for side, observed in enumerate((reference, other)):
        for name, column in observed.columns():
            by_values.setdefault((np.sort(column) + 0.0).tobytes(), ({}, {}))[side][name] = column
    for ours, theirs in by_values.values():
        namesakes = [(name, name) for name in ours if name in theirs]
        # Balanced factors all have the same values, so under other names only a single candidate counts.
        single = list(zip(ours, theirs, strict=True)) if len(ours) == len(theirs) == 1 else []
        for name, other_name in namesakes or single:
            wider = np.c_[first, ours[name]], np.c_[second, theirs[other_name]]
            if _pairing(*wider) is not None:
                first, second = wider
            elif namesakes:
                return (
                    f"The values match in another order, but they go with different values of `{name}`, so the rows "
                    "are not the same. If you sorted the data, sort all of its variables together."
                )
    ties = np.unique(first, axis=0, return_inverse=True)[1].ravel()
    return Match(mapped, _pairing(first, second), ties if ties.max() + 1 < len(ties) else None)


def _pairing(first: Array, second: Array) -> Array | None:
    """Return the order that turns the rows of `second` into those of `first`, if there is one."""
    order = np.empty(len(first), int)
    order[np.lexsort(first.T)] = np.lexsort(second.T)
    return order if np.array_equal(first, second[order]) else None


def _differences(reference: Observed, other: Observed) -> str:
    ours, theirs = other.outcome, reference.outcome
    if ours.key == theirs.key:
        both = ",".join(ours.names + theirs.names)
        return f"Only the names differ. If those are the same observations, say so with --outcome {both}."
    if not (ours.parts and theirs.parts):
        return "Give both models the same observations."
    if len(ours.names) != len(theirs.names):
        return (
            f"The variables differ: {listed(ours.names)} against {listed(theirs.names)}. "
            "Give a distribution to the same variables in both models."
        )
    if any(part.measure.startswith("derived") for part in ours.parts + theirs.parts):
        return (
            "Values that a program computes from the data, such as a sum or ranks, are other observations than the "
            "data themselves. Model the data, or the same computed values, in both."
        )
    if _measures(ours.parts) != _measures(theirs.parts):
        return (
            f"The measures differ: {_measures(ours.parts)} against {_measures(theirs.parts)}. Model the same "
            "observations in both, either as continuous or as discrete, and censor them in the same way."
        )
    for part, namesake in zip(ours.parts, theirs.parts, strict=False):
        if part.rows != namesake.rows:
            rows, other_rows = (few(either.rows.split(",")) for either in (part, namesake))
            return (
                f"The rows differ: `{other.model}` has {rows} of `{part.variable}`, and `{reference.model}` has "
                f"{other_rows} of `{namesake.variable}`. Fit both models to the same rows."
            )
    if not (reference.variables and other.variables) or np.array_equal(reference.values, other.values):
        return "The values, their censoring limits or their grouping differ. Give both models the same observations."
    unequal = np.flatnonzero(reference.values != other.values)
    cells = [(part.variable, row + 1) for part in ours.parts for row in positions(part)]
    (variable, row), at = cells[unequal[0]], unequal[0]
    text = (
        f"The values differ in {len(unequal)} of {ours.size} places, first at `{variable}[{row}]`: "
        f"{other.values[at]:.12g} against {reference.values[at]:.12g}. Give both models the same data"
    )
    if not (other.is_density and reference.is_density):
        return f"{text}. Only a density has a Jacobian, so a transform of these cannot be allowed for."
    return (
        f"{text}. If one outcome is a transform of the other, save it with all its digits and declare it, as in "
        f"--transform '{other.model}=logit({theirs.names[0]})'."
    )


def _measures(parts: Sequence[OutcomePart]) -> str:
    return " and ".join(
        sorted({{"real": "densities", "count": "probabilities"}.get(p.measure, p.measure) for p in parts})
    )
