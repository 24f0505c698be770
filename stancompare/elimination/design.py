"""A mixed model as the elimination sees it: terms of the log density, each a function of one linear form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from stancompare.arrays import Array


class StudentPriors(NamedTuple):
    """These coordinates have t or Cauchy priors with constant arguments. Each array has one value for each."""

    columns: Array
    freedom: Array
    centre: Array
    scale: Array

    def take(self, kept: Array | slice) -> "StudentPriors":
        return StudentPriors(*(values[kept] for values in self))


@dataclass(frozen=True)
class Design:
    """With the hubs fixed, row i has the linear form sum_j X[i, j] * multiplier[kind[j]] * u[effect[j]].

    The first rows are normal terms of the prior or the likelihood, whose forms are standardised residuals. Each of the
    others is an observation from another family, whose form is its linear predictor. So minus the Hessian of the
    effects u is J' D J, where J holds the forms' slopes, and D is 1 or the curvature of an observation's log density.
    """

    matrix: "scipy.sparse.csr_array"
    kinds: Array
    effects: Array
    """The coordinate that each column belongs to."""
    variables: Array
    """The number of the variable that each coordinate is part of."""
    multipliers: Callable[[Array], Array]
    """It maps points (n, k) to products of scales and correlations, (kind, n)."""
    weights: Array
    """How often each row counts."""
    normal_rows: int
    units: Array
    """The observation that each row belongs to, or -1 for a row of the prior."""
    log_likelihood: Callable[[Array], Array]
    """It maps points (n, k) to Stan's log density of each observation, (n, observation)."""
    priors: StudentPriors
    """These priors of effects have no rows."""

    @property
    def is_normal(self) -> bool:
        return self.normal_rows == len(self.weights)

    def without(self, coordinates: Sequence[int] | Array) -> "Design":
        """Return the design in which these coordinates are hubs."""
        kept = ~np.isin(self.effects, coordinates)
        priors = self.priors.take(~np.isin(self.priors.columns, coordinates))
        return replace(
            self, matrix=self.matrix[:, kept], kinds=self.kinds[kept], effects=self.effects[kept], priors=priors
        )

    def changes(self, multipliers: Array, moves: Array) -> Array:
        """Return how much the moves (n, k) change each row's form: (row, n)."""
        return self.matrix @ (multipliers[self.kinds] * moves.T[self.effects])

    def derivatives(self, points: Array, moves: Array, multipliers: Array, rows: Array) -> tuple[Array, Array, Array]:
        """Return Stan's term for each of the `rows`, and its slope and curvature in the row's form: each (row, n)."""
        around = self.log_likelihood(np.vstack([points - moves, points, points + moves]))[:, self.units[rows]]
        (below, here, above), steps = np.split(around.T, 3, axis=1), self.changes(multipliers, moves)[rows]
        # A row that a move happens to leave almost still gets no slope, instead of one that is rounding error.
        squares = steps**2 + 1e-12 * np.mean(steps**2, axis=0)
        return here, (above - below) * steps / (2 * squares), (2 * here - above - below) / squares
