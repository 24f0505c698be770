"""Find exchangeable labels, as in a mixture or a hidden Markov model.

If permuting K labels leaves the density unchanged, the K! orders of any one labelled parameter cut the space into
copies of equal mass, whether or not the components overlap. So

    integral of p = K! times the integral of p over the points where that parameter increases

The symmetry is guessed from the parameters' sizes and then verified on the density itself: one swap and one
rotation of the labels generate every permutation.
"""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.target import Target

MOST_GUESSES = 256
"""For each number of labels."""


class Program(Target, Protocol):
    """A density whose parameters have names such as `theta.2.1`, with the first index running fastest."""

    def names(self) -> list[str]: ...

    def constrain(self, points: Array) -> Array: ...

    def unconstrain(self, values: Array) -> Array: ...


@dataclass(frozen=True)
class Labels:
    program: Program
    variables: tuple[str, ...]
    strides: Array
    """(column, label): how far a column moves when that label goes up by one."""
    key: Array
    """(label,): the columns that increase in the copy that stands for all."""

    @property
    def count(self) -> int:
        return len(self.key)

    @property
    def log_copies(self) -> float:
        return math.lgamma(self.count + 1)

    def permute(self, points: Array, orders: Array) -> Array:
        """In row i, label j takes the values of label orders[i, j]."""
        sources = np.arange(len(self.strides)) + (orders - np.arange(self.count)) @ self.strides.T
        return self.program.unconstrain(np.take_along_axis(self.program.constrain(points), sources, axis=1))

    def fold(self, points: Array) -> Array:
        folded = self.permute(points, self.program.constrain(points)[:, self.key].argsort(axis=1))
        return np.where(np.isfinite(folded).all(axis=1, keepdims=True), folded, points)

    def is_folded(self, points: Array) -> Array:
        return np.all(np.diff(self.program.constrain(points)[:, self.key], axis=1) >= 0, axis=1)

    def shuffle(self, points: Array, rng: np.random.Generator) -> Array:
        shuffled = self.permute(points, rng.random((len(points), self.count)).argsort(axis=1))
        return np.where(np.isfinite(shuffled).all(axis=1, keepdims=True), shuffled, points)


def find_labels(program: Program, points: Array) -> Labels | None:
    """Return the symmetry with the most labels that holds at posterior draws `points` (n, k), if any does."""
    probes = points[np.linspace(0, len(points) - 1, 16).astype(int)]
    values = program.log_density(probes)
    for labels in _guesses(program):
        order = np.arange(labels.count)
        for generator in (np.r_[1, 0, order[2:]], np.roll(order, 1)):
            moved = labels.permute(probes, generator[None])
            if not np.isfinite(moved).all() or not np.allclose(program.log_density(moved), values, 1e-11, 1e-7):
                break
        else:
            if keyed := _with_best_key(labels, program.constrain(points[:: 1 + len(points) // 1000])):
                return keyed
    return None


def _guesses(program: Program) -> Iterator[Labels]:
    """Yield each set of array axes of one length, as the axes that carry the labels. Larger sets come first."""
    names = program.names()
    columns: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        if re.fullmatch(r"\w+(\.\d+)+", name):
            columns.setdefault(name.split(".")[0], []).append(column)
    axes: dict[int, list[tuple[str, Array, int]]] = {}
    for variable, positions in columns.items():
        indices = np.array([names[column].split(".")[1:] for column in positions], dtype=int) - 1
        shape = indices.max(axis=0) + 1
        for axis, size in enumerate(shape):
            axes.setdefault(int(size), []).append((variable, indices[:, axis], int(shape[:axis].prod())))
    for size in sorted((size for size in axes if 2 <= size <= 50), reverse=True):
        subsets = (chosen for n in range(len(axes[size]), 0, -1) for chosen in itertools.combinations(axes[size], n))
        for subset in itertools.islice(subsets, MOST_GUESSES):
            strides = np.zeros((len(names), size), dtype=int)
            for variable, label, stride in subset:
                strides[columns[variable], label] += stride
            yield Labels(program, tuple(dict.fromkeys(variable for variable, _, _ in subset)), strides, np.arange(size))


def _with_best_key(labels: Labels, values: Array) -> Labels | None:
    """Order by the parameter that separates the components best, so that the cut passes through little mass."""

    def separation(key: Array) -> float:
        gaps = np.diff(np.sort(values[:, key], axis=1), axis=1)
        # Equal values have no order, so they cannot be the key.
        return float(np.min(gaps.mean(axis=0) / gaps.std(axis=0))) if gaps.min() > 0 else 0.0

    firsts = np.flatnonzero((labels.strides[:, 0] > 0) & ~labels.strides[:, 1:].any(axis=1))
    keys = [first + labels.strides[first, 0] * np.arange(labels.count) for first in firsts]
    best = max(keys, key=separation)
    return replace(labels, key=best) if separation(best) > 0 else None
