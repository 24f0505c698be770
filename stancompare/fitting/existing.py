"""Check that an existing fit is of this program and these data, and repair the draws that rounding broke."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Analysis
from stancompare.errors import InputError
from stancompare.evidence.convergence import ess
from stancompare.findings import Code, Finding, finding
from stancompare.inputs.fits import ExistingFit
from stancompare.stan.columns import as_columns, by_variable
from stancompare.stan.density import Density
from stancompare.stan.nuts import MOST_ON_A_BOUND, Chains, unconstrain
from stancompare.stan.repair import digits_kept, inside_bounds, last_place, on_constraint
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.random_points import bounds
from stancompare.wording import listed

MOST_ROUNDING = 0.3
"""The largest standard deviation that the draws' rounding may add to the log density."""


@dataclass(frozen=True)
class Adopted:
    chains: Chains
    allowance: float
    """The error in the log marginal likelihood that rounding, or a mismatch too small to detect, could cause."""
    findings: list[Finding]


def adopt(fit: ExistingFit, density: Density, analysis: Analysis | None, unit_vectors: Sequence[slice]) -> Adopted:
    rng, shape = np.random.default_rng(density.seed), next(iter(fit.parameters.values())).shape[:2]
    given = _parameters(fit, density)
    digits = min(digits_kept(as_columns(given.values())), fit.most_digits)
    broken = ~np.isfinite(density.unconstrain(as_columns(given.values()))).all(axis=1)

    def points_of(values: dict[str, Array], check: bool) -> Array:
        columns, repaired = as_columns(values.values()), as_columns(_repaired(values, analysis, digits).values())
        far = np.abs(repaired - columns) > 50 * last_place(np.abs(columns).max(axis=1, keepdims=True), min(digits, 7))
        if check and (far.any() or np.isnan(density.unconstrain(repaired)).any(axis=1).mean() > MOST_ON_A_BOUND):
            raise _foreign(fit, "its draws break the constraints that the program declares")
        # The same radii for both calls, so that only the rounding differs.
        return unconstrain(repaired.reshape(*shape, -1), density, unit_vectors, np.random.default_rng(density.seed))

    points = points_of(given, check=True)
    log_density = density.log_density(np.concatenate(points))
    if np.isneginf(log_density).mean() > MOST_ON_A_BOUND:
        raise _foreign(fit, "the program gives its draws no density")
    shaken = {name: x + last_place(x, digits) * rng.uniform(-0.5, 0.5, x.shape) for name, x in given.items()}
    some = slice(None, None, 1 + len(log_density) // 500)
    noise = _spread(density.log_density(np.concatenate(points_of(shaken, check=False))[some]) - log_density[some])
    if noise > MOST_ROUNDING:
        raise InputError(f"{fit.description} has {digits} digits, too few for its parameters. Sample with sig_figs=17.")

    findings, allowance, stats = [], noise**2, fit.stats
    # A unit vector's radius is in `lp__` but not in the draws.
    if "lp" in stats and np.ptp(saved_lp := stats["lp"].ravel().astype(float)) and not unit_vectors:
        # NumPyro saves the potential energy, which is -lp.
        if _spread(log_density + saved_lp) < _spread(log_density - saved_lp):
            saved_lp, stats = -saved_lp, stats | {"lp": -stats["lp"]}
        gap = _spread(log_density - saved_lp)
        rounding = last_place(saved_lp, min(digits_kept(saved_lp), fit.most_digits)).max()
        if gap > 3 * noise + rounding + 1e-9 * np.abs(saved_lp).max():
            raise _foreign(fit, f"its `lp__` differs from the program's log density by a varying amount (sd {gap:.2g})")
    else:
        allowance += _check_gradients(fit, points, density)
        message = "The fit has no usable `lp__`, so it was checked only by gradients. The stated error allows for that."
        findings.append(finding(Code.FIT_UNCHECKED, message, level="note"))
    if broken.any():
        share = f"{broken.sum():,} of the {broken.size:,} draws"
        message = f"Rounding to {digits} digits had put {share} on or outside a constraint. They were moved back."
        findings.append(finding(Code.DRAWS_REPAIRED, message, level="note"))
    return Adopted(_in_four(Chains(points, stats)), allowance, findings)


def _foreign(fit: ExistingFit, why: str) -> InputError:
    advice = "Give the data that it was fitted to."
    return InputError(f"{fit.description} is not a fit of this program to these data: {why}. {advice}")


def _parameters(fit: ExistingFit, density: Density) -> dict[str, Array]:
    """Return the program's parameters in its own order, with the draws of all chains as rows."""
    columns = density.names()
    shapes = {name: values.shape[1:] for name, values in by_variable(columns, np.empty((1, len(columns)))).items()}
    if lacking := [name for name in shapes if name not in fit.parameters]:
        raise _foreign(fit, f"it has no {listed(lacking)}")
    if other := [name for name, shape in shapes.items() if fit.parameters[name].shape[2:] != shape]:
        raise _foreign(fit, f"its {listed(other)} has another size")
    if sum(np.prod(shape, dtype=int) for shape in shapes.values()) != len(columns):
        raise InputError("An existing fit cannot be read for a program with tuples or complex numbers as parameters.")
    return {name: np.concatenate(fit.parameters[name]) for name in shapes}


def _repaired(values: dict[str, Array], analysis: Analysis | None, digits: int) -> dict[str, Array]:
    if analysis is None:
        return values
    repaired, n = dict(values), len(next(iter(values.values())))
    earlier: dict = {}
    for variable in (variable for variable in analysis.traced.parameters if variable.name in values):
        draws = values[variable.name]
        if variable.declared.constraint:
            draws = on_constraint(draws, variable.declared.constraint, digits, matrix=variable.type.base == "matrix")
        else:
            try:
                low, high = bounds(analysis.env.at(earlier, n), variable)
                draws = inside_bounds(draws.reshape(n, -1), low.T, high.T, digits).reshape(draws.shape)
            except Unknown:
                pass  # a draw that stays outside is caught afterwards
        repaired[variable.name], earlier[variable] = draws, draws.reshape(n, -1).T
    return repaired


def _spread(differences: Array) -> float:
    """Return a standard deviation that a few repaired draws do not inflate."""
    finite = differences[np.isfinite(differences)]
    return float(np.clip(finite, *np.quantile(finite, [0.01, 0.99])).std())


def _check_gradients(fit: ExistingFit, points: Array, density: Density) -> float:
    """Check that E[g] = 0 and E[(u - mean) g] = -1, and return the most that the misses could matter."""
    gradients = density.gradient(np.concatenate(points)).reshape(points.shape)
    series = np.moveaxis(np.concatenate([gradients, (points - points.mean(axis=(0, 1))) * gradients + 1], axis=2), 2, 0)
    misses = series.mean(axis=(1, 2)) / series.std(axis=(1, 2))
    if (worst := np.abs(misses * np.sqrt(ess(series))).max()) > 6:
        raise _foreign(fit, f"the gradients at its draws miss their expectations by {worst:.0f} standard errors")
    return float(np.sum(misses**2) / 2)


def _in_four(chains: Chains) -> Chains:
    """Cut one or two chains into four, for R-hat and for cross-fitting."""
    count, length = chains.draws.shape[:2]
    parts = 1 if count > 2 else 4 // count

    def cut(values: Array) -> Array:
        return values[:, : length // parts * parts].reshape(count * parts, length // parts, *values.shape[2:])

    return Chains(cut(chains.draws), {name: cut(values) for name, values in chains.stats.items()})
