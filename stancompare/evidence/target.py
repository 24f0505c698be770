"""This is what the estimators need of a density."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.thresholds import LARGEST_ROUNDING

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

    def slopes(self, points: Array) -> Array:
        if self.gradient is None:
            shifts = np.diag(self.steps)
            with np.errstate(invalid="ignore"):
                differences = [self.log_density(points + shift) - self.log_density(points - shift) for shift in shifts]
            gradients = np.column_stack(differences) / (2 * self.steps)
        else:
            gradients = np.asarray(self.gradient(points), dtype=float)
            if gradients.shape != points.shape:
                raise ValueError(f"gradient must keep the shape {points.shape}, not give {gradients.shape}")
        return np.where(np.isfinite(gradients), gradients, 0)

    def value_and_gradient(self, points: Array) -> tuple[Array, Array]:
        return self.log_density(points), self.slopes(points)


@dataclass(frozen=True)
class Forgiving:
    """This target treats a point that overflows or throws as having no density, for searches far from any draw."""

    target: Target

    def log_density(self, points: Array) -> Array:
        try:
            with np.errstate(all="ignore"):
                values = self.target.log_density(points)
        except (RuntimeError, ValueError, ArithmeticError):
            return self.value_and_gradient(points)[0]
        return np.where(np.isfinite(values), values, -np.inf)

    def value_and_gradient(self, points: Array) -> tuple[Array, Array]:
        try:
            with np.errstate(all="ignore"):
                values, gradients = self.target.value_and_gradient(points)
        except (RuntimeError, ValueError, ArithmeticError):
            if len(points) == 1:
                return np.array([-np.inf]), np.zeros_like(points)
            halves = [self.value_and_gradient(half) for half in np.array_split(points, 2)]
            values, gradients = map(np.concatenate, zip(*halves, strict=True))
        usable = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
        return np.where(usable, values, -np.inf), np.where(usable[:, None], gradients, 0)


@dataclass(frozen=True)
class Cut:
    """This target has no density outside a region."""

    target: Target
    contains: Callable[[Array], Array]

    def log_density(self, points: Array) -> Array:
        return np.where(self.contains(points), self.target.log_density(points), -np.inf)

    def value_and_gradient(self, points: Array) -> tuple[Array, Array]:
        values, gradients = self.target.value_and_gradient(points)
        return np.where(self.contains(points), values, -np.inf), gradients


def in_rounding_noise(points: Array, target: Target) -> Array:
    """Say for each point (n, k) whether the density jumps between nearly neighbouring doubles: (n,).

    A negative binomial's does at a shape of 1e15, where rounding alone can make a great height.
    """
    steps = 64 * np.spacing(points) * np.arange(8)[:, None, None]
    values = target.log_density(np.concatenate(points + steps)).reshape(len(steps), -1)
    with np.errstate(invalid="ignore"):
        return np.isfinite(values).all(axis=0) & (np.abs(np.diff(values, 3, axis=0)).max(axis=0) > LARGEST_ROUNDING)


def difference_hessian(target: Target, steps: Array, point: Array) -> Array:
    above, below = (target.value_and_gradient(point + sign * np.diag(steps))[1] for sign in (1, -1))
    hessian = (above - below) / (2 * steps[:, None])
    return (hessian + hessian.T) / 2
