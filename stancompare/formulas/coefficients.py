"""Put a regression program's parameters on the predictors' own scale, under their own names."""

import math
from collections.abc import Mapping

import numpy as np

from stancompare.arrays import Array
from stancompare.records import Design, Summary

LEVELS = (0.025, 0.975)
_PARTS = ("mean", "sd", "lower", "upper")


def coefficient_values(design: Design, parameters: Mapping[str, Array]) -> Array:
    """Return the intercept and the coefficients, (..., 1 + K), from `a`, (...), and `gamma`, (..., K).

    This is `Design.coefficients` for many draws at once.
    """
    is_scaled = "scale" in design.constants
    centre, scale = (design.constants["centre"], design.constants["scale"]) if is_scaled else (0, 1)
    a = centre + scale * parameters["a_std" if is_scaled else "a"][..., None]
    if not design.names:
        return a
    slopes = scale * parameters["gamma_std" if is_scaled else "gamma"] @ np.array(design.basis).T
    return np.concatenate([a - (slopes @ design.means)[..., None], slopes], axis=-1)


def summarised(design: Design, variables: Mapping[str, Array]) -> tuple[dict[str, Summary], dict[str, Summary]]:
    """Summarise the draws of the coefficients, and of the family's parameters and the varying terms' spreads."""
    others = {name: variables[name] for name in ("sigma", "nu", "shape") if name in variables}
    for at, varying in enumerate(design.varying):
        others[f"sd{varying.term.label}"] = variables["tau"][..., at] / varying.scale
    coefficients = coefficient_values(design, variables)
    columns = np.vstack([coefficients.reshape(-1, coefficients.shape[-1]).T, *map(np.ravel, others.values())])
    rows = np.column_stack([columns.mean(axis=1), columns.std(axis=1, ddof=1), *np.quantile(columns, LEVELS, axis=1)])
    summaries = [
        Summary(**{part: value if math.isfinite(value) else None for part, value in zip(_PARTS, row, strict=True)})
        for row in rows.tolist()
    ]
    names = ["Intercept", *design.names]
    return dict(zip(names, summaries, strict=False)), dict(zip(others, summaries[len(names) :], strict=True))
