"""What the estimators need of a density."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from stancompare.arrays import Array

ValueAndGradient = Callable[[Array], tuple[Array, Array]]


class Target(Protocol):
    """An unnormalised log density on all of R^k. Points are rows, and -inf stands for no density."""

    def log_density(self, points: Array) -> Array: ...

    def value_and_gradient(self, points: Array) -> tuple[Array, Array]: ...


@dataclass(frozen=True)
class Functions:
    """A target made of a caller's functions. Without a gradient it takes central differences."""

    function: Callable[[Array], Array]
    gradient: Callable[[Array], Array] | None
    steps: Array

    def log_density(self, points: Array) -> Array:
        values = np.asarray(self.function(points), dtype=float)
        if values.shape != (len(points),):
            raise ValueError(f"log_density must map shape {points.shape} to ({len(points)},), not to {values.shape}")
        return np.where(np.isnan(values), -np.inf, values)

    def value_and_gradient(self, points: Array) -> tuple[Array, Array]:
        if self.gradient is None:
            shifts = np.diag(self.steps)
            differences = [self.log_density(points + shift) - self.log_density(points - shift) for shift in shifts]
            gradients = np.column_stack(differences) / (2 * self.steps)
        else:
            gradients = np.asarray(self.gradient(points), dtype=float)
            if gradients.shape != points.shape:
                raise ValueError(f"gradient must keep the shape {points.shape}, not give {gradients.shape}")
        return self.log_density(points), np.where(np.isfinite(gradients), gradients, 0)
