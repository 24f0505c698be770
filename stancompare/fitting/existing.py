"""An existing fit as chains of this program: repaired where rounding broke them, and checked to be its own."""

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
"""In the log density, as a standard deviation."""


@dataclass(frozen=True)
class Adopted:
    chains: Chains
    allowance: float
    """The error in the log evidence that rounding, or a mismatch too small to detect, could cause."""
    findings: list[Finding]


def adopt(fit: ExistingFit, density: Density, analysis: Analysis | None, unit_vectors: Sequence[slice]) -> Adopted:
    rng, shape = np.random.default_rng(density.seed), next(iter(fit.parameters.values())).shape[:2]
    given = _fitting(fit, density)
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
    ours = density.log_density(np.concatenate(points))
    if np.isneginf(ours).mean() > MOST_ON_A_BOUND:
        raise _foreign(fit, "the program gives its draws no density")
    shaken = {name: x + last_place(x, digits) * rng.uniform(-0.5, 0.5, x.shape) for name, x in given.items()}
    noise = _spread(density.log_density(np.concatenate(points_of(shaken, check=False))) - ours)
    if noise > MOST_ROUNDING:
        raise InputError(
            f"The {digits} digits of {fit.description} are too few for parameters of this size. Sample with "
            "sig_figs=17."
        )

    findings, allowance, stats = [], noise**2, fit.stats
    # A unit vector's radius is in `lp__` but not in the draws.
    if "lp" in stats and np.ptp(theirs := stats["lp"].ravel().astype(float)) and not unit_vectors:
        if _spread(ours + theirs) < _spread(ours - theirs):  # NumPyro saves the potential energy, which is -lp
            theirs, stats = -theirs, stats | {"lp": -stats["lp"]}
        gap, rounding = _spread(ours - theirs), last_place(theirs, min(digits_kept(theirs), fit.most_digits)).max()
        if gap > 3 * noise + rounding + 1e-9 * np.abs(theirs).max():
            raise _foreign(fit, f"its `lp__` differs from the program's log density by a varying amount (sd {gap:.2g})")
    else:
        allowance += _by_gradients(fit, points, density)
        message = (
            "The fit has no `lp__` that can be compared, so it was checked only through the density's gradients, and "
            "the error allows for that."
        )
        findings.append(finding(Code.FIT_UNCHECKED, message, level="note"))
    if broken.any():
        message = (
            f"Rounding to {digits} digits had put {broken.sum():,} of the {broken.size:,} draws on or off a "
            "constraint. They were put back."
        )
        findings.append(finding(Code.DRAWS_REPAIRED, message, level="note"))
    return Adopted(_in_four(Chains(points, stats)), allowance, findings)


def _foreign(fit: ExistingFit, why: str) -> InputError:
    return InputError(
        f"{fit.description} is not a fit of this program to these data: {why}. Give the data that it was fitted to."
    )


def _fitting(fit: ExistingFit, density: Density) -> dict[str, Array]:
    """The program's parameters in its own order, with the draws of all chains as rows."""
    shapes = {
        name: x.shape[1:] for name, x in by_variable(density.names(), np.empty((1, len(density.names())))).items()
    }
    if lacking := [name for name in shapes if name not in fit.parameters]:
        raise _foreign(fit, f"it has no {listed(lacking)}")
    if other := [name for name, shape in shapes.items() if fit.parameters[name].shape[2:] != shape]:
        raise _foreign(fit, f"its {listed(other)} has another size")
    if sum(np.prod(shape, dtype=int) for shape in shapes.values()) != len(density.names()):
        raise InputError("An existing fit cannot be read for a program with tuples or complex numbers as parameters.")
    return {name: np.concatenate(fit.parameters[name]) for name in shapes}


def _repaired(values: dict[str, Array], analysis: Analysis | None, digits: int) -> dict[str, Array]:
    if analysis is None:
        return values
    repaired, n = dict(values), len(next(iter(values.values())))
    earlier: dict = {}
    for variable in (variable for variable in analysis.traced.parameters if variable.name in values):
        own = values[variable.name]
        if variable.declared.constraint:
            own = on_constraint(own, variable.declared.constraint, digits, matrix=variable.type.base == "matrix")
        else:
            try:
                low, high = bounds(analysis.env.at(earlier, n), variable)
                own = inside_bounds(own.reshape(n, -1), low.T, high.T, digits).reshape(own.shape)
            except Unknown:
                pass  # a draw that stays outside is caught afterwards
        repaired[variable.name], earlier[variable] = own, own.reshape(n, -1).T
    return repaired


def _spread(differences: Array) -> float:
    """A standard deviation that a few repaired draws do not inflate."""
    finite = differences[np.isfinite(differences)]
    return float(np.clip(finite, *np.quantile(finite, [0.01, 0.99])).std())


def _by_gradients(fit: ExistingFit, points: Array, density: Density) -> float:
    """For the density's own draws, E[g] = 0 and E[(u - mean) g] = -1. Gives the most that the miss could matter."""
    gradients = density.gradient(np.concatenate(points)).reshape(points.shape)
    series = np.moveaxis(np.concatenate([gradients, (points - points.mean(axis=(0, 1))) * gradients + 1], axis=2), 2, 0)
    misses = series.mean(axis=(1, 2)) / series.std(axis=(1, 2))
    if (worst := np.abs(misses * np.sqrt(ess(series))).max()) > 6:
        raise _foreign(
            fit, f"the density's gradients at its draws miss their expectations by {worst:.0f} standard errors"
        )
    return float(np.sum(misses**2) / 2)


def _in_four(chains: Chains) -> Chains:
    """One or two chains are cut into four, for R-hat and for cross-fitting."""
    count, length = chains.draws.shape[:2]
    parts = 1 if count > 2 else 4 // count

    def cut(values: Array) -> Array:
        return values[:, : length // parts * parts].reshape(count * parts, length // parts, *values.shape[2:])

    return Chains(cut(chains.draws), {name: cut(values) for name, values in chains.stats.items()})
