"""Draw a model's true parameters: what is assumed, and the others from a pilot's posterior or from the prior.

The prior is conditioned on the assumed values. What depends on them is drawn given them. What they depend on, as an
effect's prior depends on sigma, is resampled from many candidates in proportion to the assumed values' density.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Analysis, Factor, FactorKind, prior_values
from stancompare.errors import InputError
from stancompare.formulas import Settable
from stancompare.planning.assumptions import Assumption
from stancompare.request import element_of
from stancompare.symbolic.graph import Variable
from stancompare.symbolic.random_points import bounds
from stancompare.symbolic.target import log_densities, widened
from stancompare.wording import listed

FEW_CANDIDATES, CANDIDATES, LEAST_EFFECTIVE = 4, 4000, 200
"""A few candidates show whether their weights differ at all. Resampling errs by about one over the effective number."""

Values = dict[Variable, Array]
"""Each parameter's (cells, studies)."""


@dataclass(frozen=True)
class Parameters:
    name: str
    analysis: Analysis
    quantities: Sequence[Settable]
    assumed: Sequence[tuple[Settable, Assumption]]

    def from_pilot(self, posterior: Mapping[str, Array], count: int, rng: np.random.Generator) -> Values:
        """Put the assumed values into the pilot's draws, and draw anew whatever those lack."""
        values = self._unset(self.analysis.traced.parameters, count)
        values |= {variable: posterior[variable.name].copy() for variable in values if variable.name in posterior}
        self._set(values, self._targets(count, rng))
        return self._completed(values, [f for f in self._others if f.variable.name not in posterior], count, rng)

    def from_prior(self, count: int, rng: np.random.Generator) -> Values:
        env, prior, values = self.analysis.env, self.analysis.prior, self._unset(self.analysis.traced.parameters, count)
        read = frozenset(self._cell(element)[0] for quantity, _ in self.assumed for element in quantity.weights)
        above = prior.above(env, read)
        above |= {held for each in prior.factors if each.variable in above for held, _ in env.variable_of(each.ids)}
        targets, first = self._targets(count, rng), [each for each in self._others if each.variable in above]
        for each in (FEW_CANDIDATES, CANDIDATES) if self.assumed else ():
            wide, repeated = count * each, np.repeat(targets, each, axis=1)
            drawn = self._unset([variable for variable in values if variable in above], wide)
            self._set(drawn, repeated)  # so that their descendants can be drawn
            drawn = self._completed(drawn, first, wide, rng)
            self._set(drawn, repeated)  # a coefficient is a sum of elements, of which some are only now known
            logs = self._log_weights(drawn, wide).reshape(count, each)
            if np.isfinite(logs).all() and np.ptp(logs, axis=1).max() < 1e-9:
                break
        if self.assumed:
            weights = np.nan_to_num(np.exp(logs - logs.max(axis=1, keepdims=True)))
            if each == CANDIDATES and not np.median(weights.sum(1) ** 2 / np.sum(weights**2, 1)) >= LEAST_EFFECTIVE:
                raise InputError(
                    f"Under the prior of `{self.name}`, what is assumed is impossible, or too unlikely for the other "
                    "parameters to be drawn given it. Check its units, and assume the scale that its prior rests on."
                )
            chosen = np.arange(count) * each + np.argmax(logs + rng.gumbel(size=logs.shape), axis=1)
            values |= {variable: cells[:, chosen] for variable, cells in drawn.items()}
        return self._completed(values, [each for each in self._others if each.variable not in above], count, rng)

    def _unset(self, variables: Sequence[Variable], count: int) -> Values:
        return {variable: np.full((self.analysis.env.size(variable), count), np.nan) for variable in variables}

    def _cell(self, element: str) -> tuple[Variable, int]:
        name, index = element_of(element)
        variable = next(variable for variable in self.analysis.traced.parameters if variable.name == name)
        return variable, int(np.ravel_multi_index(index, self.analysis.env.shapes[variable])) if index else 0

    def _id(self, quantity: Settable) -> int:
        variable, position = self._cell(next(iter(quantity.weights)))
        return self.analysis.env.offsets[variable] + position

    def _targets(self, count: int, rng: np.random.Generator) -> Array:
        """Draw the sum that each assumed quantity's elements must have: (assumed, studies)."""
        sums = [each.draws(count, rng) ** quantity.power - quantity.constant for quantity, each in self.assumed]
        return np.reshape(sums, (len(sums), count))

    def _set(self, values: Values, targets: Array) -> None:
        """Solve for the assumed elements, given the others. One that is still unknown counts as 0."""
        own = [next(iter(quantity.weights)) for quantity, _ in self.assumed]
        others = list(dict.fromkeys(x for quantity, _ in self.assumed for x in quantity.weights if x not in own))
        matrix = np.array([[quantity.weights.get(x, 0) for x in own + others] for quantity, _ in self.assumed])
        for at, (variable, position) in enumerate(map(self._cell, others), len(own)):
            targets = targets - matrix[:, at, None] * np.nan_to_num(values[variable][position])
        for element, solved in zip(own, np.linalg.solve(matrix[:, : len(own)], targets) if own else (), strict=True):
            variable, position = self._cell(element)
            values[variable][position] = solved
        for variable in dict.fromkeys(self._cell(element)[0] for element in own):
            self._check_constraint(variable, values[variable], sum(self._cell(x)[0] is variable for x in own))

    def _check_constraint(self, variable: Variable, cells: Array, assumed: int) -> None:
        if not (kind := variable.declared.constraint):
            return
        vectors = cells.reshape(-1, self.analysis.env.shapes[variable][-1], cells.shape[1])
        is_simplex = kind == "simplex" and np.allclose(vectors.sum(axis=1), 1) and (cells >= 0).all()
        if assumed < len(cells) or not (
            is_simplex or (kind.endswith("ordered") and (np.diff(vectors, 1, 1) > 0).all())
        ):
            raise InputError(
                f"`{variable.name}` is declared `{kind}`. Of such types, only an ordered vector or a simplex can be "
                "assumed: give all its elements values that increase, or that add up to 1."
            )

    @cached_property
    def _others(self) -> list[Factor]:
        """Return the prior's factors without the rows that are assumed."""
        ids = [self._id(quantity) for quantity, _ in self.assumed]
        parts = (_rows(each, ~np.isin(each.ids, ids).all(axis=1)) for each in self.analysis.prior.factors)
        return [each for each in parts if len(each.ids)]

    def _completed(self, values: Values, factors: list[Factor], count: int, rng: np.random.Generator) -> Values:
        ids = [self._id(quantity) for quantity, _ in self.assumed]
        for factor in factors:
            if factor.kind is FactorKind.IMPROPER:
                raise InputError(
                    f"In `{self.name}` the prior of {self._named(factor.ids)} is improper, so no true value can be "
                    "drawn from it. Give one with --assume, or use --from-pilot."
                )
            if (is_partly := np.isin(factor.ids, ids).any(axis=1)).any():
                raise InputError(
                    f"In `{self.name}`, {self._named(factor.ids[is_partly])} have one joint prior. Assume all of them "
                    "or none, or use --from-pilot."
                )
        return prior_values(replace(self.analysis.prior, factors=factors), self.analysis.env, values, count, rng)

    def _named(self, ids: Array) -> str:
        names = [quantity.names[0] for quantity in self.quantities if self._id(quantity) in ids]
        return listed(names or [variable.name for variable, _ in self.analysis.env.variable_of(ids)], 8)

    def _log_weights(self, values: Values, count: int) -> Array:
        """Return the log density of the assumed values given each candidate, up to a constant."""
        env, logs = widened(self.analysis.env.at(values, count)), np.zeros(count)
        ids = [self._id(quantity) for quantity, _ in self.assumed if not quantity.follows_data]
        for factor in self.analysis.prior.factors:
            factor = _rows(factor, np.isin(factor.ids, ids).all(axis=1))
            if len(factor.ids) and factor.parents:
                raise InputError(f"In `{self.name}`, {self._named(factor.ids)} can be assumed only with --from-pilot.")
            if len(factor.ids) and factor.applied:
                terms = log_densities(factor.applied.within(env))
                # A value that this prior rules out whatever the others are, such as 0, says nothing about them.
                logs += terms[np.isfinite(terms).any(axis=1)].sum(axis=0)
        for variable, cells in values.items():
            low, high = bounds(env, variable)
            logs[((cells < low) | (cells > high)).any(axis=0)] = -np.inf
        return np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf)


def _rows(factor: Factor, chosen: Array | np.bool) -> Factor:
    if chosen.all():
        return factor
    rows = np.flatnonzero(chosen)
    steps, applied = tuple(step.take(rows) for step in factor.steps), factor.applied and factor.applied.take(rows)
    return replace(factor, ids=factor.ids[rows], applied=applied, steps=steps)
