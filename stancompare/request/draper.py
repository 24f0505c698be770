"""Draper's prior for the built-in models: uniform on each parameter's 99.99% profile likelihood interval."""

from collections.abc import Callable

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import StancompareError
from stancompare.evidence.profiles import Profiler
from stancompare.findings import Code, Finding
from stancompare.request.location_scale import Builtin, Ranges

NU = (1.0, 30.0)
"""Without limits on nu, the t likelihood is unbounded for all data."""
OPEN_RANGES: Ranges = {"nu": (0.0, np.inf)}
"""With these the unconstrained coordinates are mu, log sigma and log nu."""


def starts(model: Builtin) -> Array:
    """Standardised parameters from which to climb."""
    standard = (model.sample.values - model.centre) / model.scale
    found = [[standard.mean(), standard.std(), NU[1]]]
    if "nu" in model.parameters:
        # A t likelihood has local maxima near single values or clusters, where sigma is small and nu is near 1.
        levels = np.linspace(0, 1, len(standard) if len(standard) <= 30 else 5)
        found += [[value, 0.15, 1.05] for value in np.unique(np.quantile(standard, levels, method="nearest"))]
    return np.array(found)[:, : len(model.parameters)]


def likelihood_intervals(
    model: Builtin, likelihood: Callable[[Array], tuple[Array, Array]]
) -> tuple[Ranges, list[Finding]]:
    k, first = len(model.parameters), starts(model)
    box = np.array([(-np.inf, np.inf), (-np.inf, np.inf), np.log(NU)])
    profiler = Profiler(likelihood, box[:k], np.column_stack([first[:, 0], np.log(first[:, 1:])]))
    maxima = profiler.maxima()
    ends = np.array([profiler.interval(coordinate, maxima) for coordinate in range(k)])
    if not np.isfinite(ends).all():
        raise StancompareError("The likelihood does not close the interval of mu or sigma. Use the default prior.")
    ranges = {
        name: tuple(map(float, own if name == "mu" else np.exp(own)))
        for name, own in zip(model.parameters, ends, strict=True)
    }
    closed = [f"{limit:g}" for limit, own, end in zip(NU, box[2], ends[-1], strict=True) if k == 3 and own == end]
    message = (
        f"The likelihood does not close the interval of `nu`, so the limit {' and '.join(closed)} does. "
        "The Bayes factor depends on that limit; the default prior has none."
    )
    return ranges, [Finding(code=Code.INTERVAL_LIMIT, level="note", message=message)] * bool(closed)  # type: ignore[return-value]
