"""The type of all arrays, and the named arrays that a model's job sends back as a DataTree."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

INTERVAL = (0.025, 0.975)
MOST_KEPT = 5_000_000
"""The most numbers that are kept of one derived variable, such as `log_lik`. Parameters are always kept."""
MOST_KEPT_OF_FORMULA = 200_000
"""A formula keeps about so many of an array of draws by observations, since a run may have thousands of formulas."""


@dataclass(frozen=True, eq=False)
class Numbered(Sequence[str]):
    """These labels, such as `row 7`, are written only when read, since a million strings would fill the memory."""

    before: str
    numbers: Array
    after: str = ""

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, at: Any) -> Any:
        chosen = self.numbers[at]
        return replace(self, numbers=chosen) if np.ndim(chosen) else f"{self.before}{chosen}{self.after}"

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        width = max(len(str(end)) for end in (self.numbers.min(initial=0), self.numbers.max(initial=0)))
        return np.asarray(self.before + self.numbers.astype(f"U{width}") + self.after, dtype)


@dataclass
class Arrays:
    """What a job sends back beside its record. Groups of draws have the chain and the draw first."""

    draws: dict[str, dict[str, Array]] = field(default_factory=dict)
    tables: dict[str, dict[str, Array]] = field(default_factory=dict)
    """Groups whose arrays are columns of equal length."""
    observed: dict[str, Array] = field(default_factory=dict)
    """The observations that the predictive groups replicate."""
    constants: dict[str, Array] = field(default_factory=dict)
    """The program's data, which new rows are added to for a prediction."""
    inputs: str = ""
    """How those data were read, as the JSON of a `records.Inputs`."""
    origin: str = ""
    """Where the posterior's draws came from, in words."""
    labels: dict[str, list[str]] = field(default_factory=dict)
    """The names of the elements of some vectors among the draws, which ArviZ shows in place of their numbers."""

    def join_chains(self) -> None:
        """Make one chain of draws that are no Markov chains, so that nobody computes an R-hat from them."""
        for variables in self.draws.values():
            variables |= {name: x.reshape(1, x.shape[0] * x.shape[1], *x.shape[2:]) for name, x in variables.items()}

    def tree(self) -> Any:
        import xarray as xr

        def of_draws(name: str, values: Array) -> tuple[list[str], Array]:
            return ["chain", "draw", *(f"{name}_dim_{at}" for at in range(values.ndim - 2))], values

        def numbered(dataset: xr.Dataset) -> xr.Dataset:
            named = {f"{name}_dim_0": labels for name, labels in self.labels.items()}
            return dataset.assign_coords(
                {dim: named.get(str(dim), np.arange(size)) for dim, size in dataset.sizes.items()}
            )

        groups = {}
        for group, variables in self.draws.items():
            named = {_safe(name): of_draws(_safe(name), values) for name, values in variables.items()}
            groups[group] = numbered(xr.Dataset(named))
        if self.origin:
            groups["posterior"].attrs["origin"] = self.origin
        for group, table in self.tables.items():
            groups[group] = xr.Dataset({name: ("row", values) for name, values in table.items()})
        if self.observed:
            columns = {_safe(name): (f"{_safe(name)}_dim_0", values) for name, values in self.observed.items()}
            groups["observed_data"] = numbered(xr.Dataset(columns))
        if self.constants:
            dims = {name: [f"{name}_dim_{at}" for at in range(values.ndim)] for name, values in self.constants.items()}
            constants = {name: (dims[name], self.constants[name]) for name in dims}
            groups["constant_data"] = xr.Dataset(constants, attrs={"inputs": self.inputs})
        return xr.DataTree.from_dict(groups)


def _safe(name: str) -> str:
    """Return a name that NetCDF takes, and that is not one of the dimensions."""
    return f"{name}_" if name in ("chain", "draw", "") else re.sub(r"\W", "_", name)


def stacked(blocks: Iterable[Array], rows: int) -> Array:
    """Do as `np.vstack` without holding all the blocks, since fresh memory costs more than filling it."""
    whole, first = np.empty(0), 0
    for block in blocks:
        whole = whole if first else np.empty((rows, *block.shape[1:]), block.dtype)
        whole[first : (first := first + len(block))] = block
    return whole


def summary_fields(draws: Array, weights: Array | None = None) -> list[dict[str, float | None]]:
    """Return the fields of a `records.Summary` for each column of (draw, column). What is not finite is None."""
    with np.errstate(all="ignore"):
        if weights is None:
            moments = draws.mean(axis=0), draws.std(axis=0, ddof=1)
            ends = np.quantile(draws, INTERVAL, axis=0)
        else:
            mean = np.average(draws, axis=0, weights=weights)
            moments = mean, np.sqrt(np.average((draws - mean) ** 2, axis=0, weights=weights))
            ends = np.quantile(draws, INTERVAL, axis=0, weights=weights, method="inverted_cdf")
    rows = np.column_stack([*moments, *ends]).tolist()
    names = "mean", "sd", "lower", "upper"
    return [{name: x if math.isfinite(x) else None for name, x in zip(names, row, strict=True)} for row in rows]


def mixture_fields(samples: Sequence[Array], shares: Sequence[float] | Array) -> dict[str, float | None]:
    """Return the fields of a `records.Summary` of a mixture, in which each sample of numbers counts for its share."""
    sizes = [len(sample) for sample in samples]
    return summary_fields(np.concatenate(samples)[:, None], np.repeat(np.divide(shares, sizes), sizes))[0]


def linked(keys: Sequence[set[str]]) -> list[list[int]]:
    """Group the positions of the sets that share a member, directly or through other sets."""
    # SciPy's DisjointSet would bring in a third of its library, in a process that needs none of it.
    groups = {position: [position] for position in range(len(keys))}
    first_holder: dict[str, int] = {}
    for position, key in enumerate(keys):
        for member in key:
            small, large = sorted((groups[position], groups[first_holder.setdefault(member, position)]), key=len)
            if small is not large:
                large += small
                groups.update(dict.fromkeys(small, large))
    return sorted(sorted(group) for position, group in groups.items() if group[0] == position)
