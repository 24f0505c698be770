"""Simulate a formula's outcome at new rows. This needs no audit, which would be too slow for hundreds of formulas."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.audit import Replicates
from stancompare.inputs.tables import Table
from stancompare.prediction.forecast import Forecast
from stancompare.records import Design
from stancompare.request import LINKS, new_rows_data

_HEAVY = {
    "student_t": "its degrees of freedom can be 2 or less",
    "lognormal": "the scale of the logarithm is unbounded",
}


def formula_forecast(
    design: Design, table: Table, draws: Mapping[str, Array], rng: np.random.Generator, *, undo_log: bool
) -> Forecast:
    """Make a forecast from the draws (count, ...) of a regression program. `undo_log` predicts y from `log(y) ~ x`."""
    data = new_rows_data(design, table)
    suffix, centre, scale = ("_std", data["centre"], data["scale"]) if "scale" in data else ("", 0, 1)
    intercepts, fitted_effects = centre + scale * draws[f"a{suffix}"], sum(len(term.groups) for term in design.varying)
    if design.varying:
        z = np.hstack([draws["z"], rng.normal(size=(len(intercepts), data["J"] - fitted_effects))])
        effects = z * draws["tau"][:, data["term_of"] - 1]
    is_new = data["effect_of"] > fitted_effects

    def simulate(rows: Array) -> Replicates:
        eta = intercepts[:, None] + data["offsets"][rows]
        if design.names:
            eta += scale * draws[f"gamma{suffix}"] @ data["Z"][rows].T
        for effect_of, loading in zip(data["effect_of"], data["loading"], strict=True):
            eta += effects[:, effect_of[rows] - 1] * loading[rows]
        values, mean, variance = _observed(
            design.family, eta, draws, data.get("trials", np.ones(len(table), int))[rows], rng
        )
        if undo_log:
            return Replicates(np.exp(values), np.exp(eta + variance / 2) if design.family == "normal" else None, None)
        return Replicates(values, mean, variance)

    new_groups = {}
    for term, rows_of_term in zip(design.varying, is_new, strict=True):
        new_rows = table.take(rows_of_term)
        labels = zip(*(new_rows.labels(table.column(name)) for name in term.term.group), strict=True)
        new_groups[":".join(term.term.group)] = list(dict.fromkeys(map(":".join, labels)))
    heavy = _HEAVY.get("lognormal" if undo_log else design.family)
    is_symmetric = design.family == "student_t" and not undo_log
    # A half-Cauchy spread leaves exp(effect) with no mean in a new group.
    without_mean = is_new.any(axis=0) if LINKS[design.family] == "log" else None
    new_groups = {name: new for name, new in new_groups.items() if new}
    return Forecast(simulate, heavy, is_symmetric, new_groups=new_groups, without_mean=without_mean)


def _observed(
    family: str, eta: Array, draws: Mapping[str, Array], trials: Array, rng: Any
) -> tuple[Array, Array, Array]:
    """Return an observation, its mean and its variance at each value of the linear predictor (draw, row)."""
    if LINKS[family] == "logit":
        chance = scipy.special.expit(eta)
        return 1.0 * rng.binomial(trials, chance), trials * chance, trials * chance * (1 - chance)
    if family in ("poisson", "negative_binomial"):
        mean = rate = variance = np.exp(eta)
        if family == "negative_binomial":
            shape = draws["shape"][:, None]
            rate, variance = mean * rng.gamma(shape, size=eta.shape) / shape, mean + mean**2 / shape
        # NumPy cannot draw so large a count, whose noise would be lost in rounding anyway.
        return np.where(rate < 1e18, rng.poisson(np.fmin(rate, 1e18)), rate), mean, variance
    sigma = draws["sigma"][:, None]
    errors = rng.standard_t(draws["nu"][:, None], eta.shape) if family == "student_t" else rng.normal(size=eta.shape)
    values = eta + sigma * errors
    if family == "lognormal":
        mean = np.exp(eta + sigma**2 / 2)
        return np.exp(values), mean, mean**2 * np.expm1(sigma**2)
    # The t distribution's variance is not used, since its posterior mean is infinite.
    return values, eta, sigma**2 * np.ones_like(eta)
