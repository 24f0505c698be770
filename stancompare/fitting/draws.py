"""A fit's draws as named arrays, their summaries, and the DataTree that holds them."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.records import ModelResult, Summary

MOST_KEPT = 5_000_000
"""The most numbers that are kept of one derived variable, such as `log_lik`. Parameters are always kept."""
MOST_SUMMARISED = 200


@dataclass
class Arrays:
    """What a job sends back beside its record. Groups of draws have the chain and the draw first."""

    draws: dict[str, dict[str, Array]] = field(default_factory=dict)
    tables: dict[str, dict[str, Array]] = field(default_factory=dict)
    """Groups whose arrays are columns of equal length."""

    observed: dict[str, Array] = field(default_factory=dict)
    """The observations that the predictive groups replicate."""

    def tree(self) -> Any:
        import xarray as xr

        def of_draws(name: str, values: Array) -> tuple[list[str], Array]:
            return ["chain", "draw", *(f"{name}_dim_{at}" for at in range(values.ndim - 2))], values

        def numbered(dataset: xr.Dataset) -> xr.Dataset:
            return dataset.assign_coords({dim: np.arange(size) for dim, size in dataset.sizes.items()})

        groups = {}
        for group, variables in self.draws.items():
            named = {_safe(name): of_draws(_safe(name), values) for name, values in variables.items()}
            groups[group] = numbered(xr.Dataset(named))
        for group, table in self.tables.items():
            groups[group] = xr.Dataset({name: ("row", values) for name, values in table.items()})
        if self.observed:
            columns = {_safe(name): (f"{_safe(name)}_dim_0", values) for name, values in self.observed.items()}
            groups["observed_data"] = numbered(xr.Dataset(columns))
        return xr.DataTree.from_dict(groups)


@dataclass(frozen=True)
class Done:
    record: ModelResult
    arrays: Arrays | None = None


def _safe(name: str) -> str:
    """A name that NetCDF takes, and that is not one of the dimensions."""
    return re.sub(r"\W", "_", name) + "_" * (name in ("chain", "draw", ""))


def summaries(variables: dict[str, Array]) -> dict[str, Summary]:
    """Of each element, smallest variables first if there are too many."""
    sizes = {name: values[0, 0].size for name, values in variables.items()}
    order = sorted(sizes, key=sizes.__getitem__)
    chosen = {
        name
        for name, total in zip(order, np.cumsum([sizes[name] for name in order]), strict=True)
        if total <= MOST_SUMMARISED
    }
    found = {}
    for name in (name for name in variables if name in chosen):
        for at in np.ndindex(variables[name].shape[2:]):
            values = variables[name][(..., *at)]
            with np.errstate(all="ignore"):
                numbers = values.mean(), values.std(ddof=1), *np.quantile(values, [0.025, 0.975])
            mean, sd, lower, upper = (float(number) if np.isfinite(number) else None for number in numbers)
            found[name + (f"[{', '.join(str(index + 1) for index in at)}]" if at else "")] = Summary(
                mean=mean, sd=sd, lower=lower, upper=upper
            )
    return found
