"""Confirm the numbers of an engine that is not trusted. Whatever cannot be confirmed raises `MustCompile`."""

from dataclasses import replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Analysis, Ledger
from stancompare.fitting.readings import clear_draws, env_at, tolerance
from stancompare.stan.columns import by_variable
from stancompare.stan.density import Density
from stancompare.stan.errors import MustCompile
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.target import log_densities, log_target, widened

DRAWS_EXAMINED = 12
STEP = 1e-4
"""Central differences over this step are right to about eight digits."""
GRADIENT_TOLERANCE = 1e-4
"""Among 5,000 parameters, one whose derivative is out by 1% moves a random direction's by this share."""


def arbitrary_points(density: Density, count: int = 2) -> Array:
    """Return points near the origin, where no constraint loses digits."""
    return np.random.default_rng(0).normal(0, 0.3, (count, density.dimension))


def count_densities(analysis: Analysis, density: Density) -> int:
    """Make sure that the audit can evaluate the program, and return how many densities of one value that takes."""
    env = replace(env_at(analysis, density, arbitrary_points(density, 1)), densities=[0])
    try:
        log_target(env, analysis.traced.increments)
    except Unknown as unknown:
        raise MustCompile(f"its density could not be confirmed: the audit cannot evaluate {unknown}") from None
    return env.densities[0]


def examine_draws(analysis: Analysis, ledger: Ledger | None, plain: Density, recording: Density, draws: Array) -> None:
    """Hold the density, without its Jacobian, and its recorded terms to the audit's own evaluation at some draws."""
    points = clear_draws(plain, draws, DRAWS_EXAMINED)
    env = env_at(analysis, plain, points)
    expected, size = log_target(env, analysis.traced.increments)
    allowed = tolerance(plain, points, size)
    _require_equal("density", plain.log_density(points), expected, allowed)
    if ledger is None or not ledger.probes:
        return
    recorded = np.vstack(list(recording.generate(points))).T
    terms = {*(share.term for share in analysis.likelihood.shares), *(analysis.rest or ())}
    for term in (term for term in terms if ledger.records(term) and not term.trouble):
        with np.errstate(all="ignore"):
            within = widened(env)
            values = log_densities(term.applied.within(within)) if term.applied else term.view.within(within).values()
        found = recorded[ledger.slots(term)]
        # A branch that the parameters did not take leaves its slots 0. The job checks the sum of all the slots.
        _require_equal("record of a term", found, np.where(found == 0, 0, values), allowed)


def examine_weights(weighted: Density, plain: Density, recording: Density, weights: Array, keep: bool) -> None:
    """Hold a density that adds the recorded terms with weights to the sum of those terms."""
    points, used = arbitrary_points(plain), np.flatnonzero(weights)
    with np.errstate(all="ignore"):
        parts = np.vstack(list(recording.generate(points)))[:, used] * weights[used]
        kept = plain.log_density(points) if keep else np.zeros(len(points))
        expected, size = kept + parts.sum(axis=1), np.abs(kept) + np.abs(parts).sum(axis=1)
    if (known := np.isfinite(expected)).any():
        allowed = tolerance(weighted, points[known], size[known])
        _require_equal("weighted density", weighted.log_density(points[known]), expected[known], allowed)
    examine_gradient(weighted, points)


def _require_equal(what: str, found: Array, expected: Array, allowed: Array) -> None:
    with np.errstate(invalid="ignore"):
        gaps = np.where(np.isfinite(found) | np.isfinite(expected), np.abs(found - expected), 0)
    if not (gaps <= np.where(np.isfinite(allowed), allowed, 0)).all():
        raise MustCompile(
            f"its {what} differs from an independent evaluation by {np.nan_to_num(gaps, nan=np.inf).max():.3g}"
        )


def examine_gradient(density: Density, draws: Array) -> None:
    """Hold the gradient to differences of the density, in random directions on the scale of the draws.

    Importance weights and NUTS are valid with any gradient, but control variates and maxima are not.
    """
    if not density.dimension:
        return
    points = draws[np.linspace(0, len(draws) - 1, min(len(draws), DRAWS_EXAMINED)).astype(int)]
    with np.errstate(all="ignore"):
        moves = STEP * draws.std(axis=0) * np.random.default_rng(0).normal(size=points.shape)
        values = density.log_density(np.vstack([points + times * moves for times in (1, -1, 2, -2)]))
        above, below, far_above, far_below = values.reshape(4, -1)
        near, far = (above - below) / 2, (far_above - far_below) / 4
        parts = density.gradient(points) * moves
        allowed = GRADIENT_TOLERANCE * np.linalg.norm(parts, axis=1)
        # At a step or a corner, or in rounding noise, the two differences disagree, and show nothing.
        is_smooth = (np.abs(near - far) < allowed / 10) & (np.spacing(np.abs(above)) < allowed / 10)
        is_flat = (allowed == 0) & (np.abs(near) > 100 * np.abs(near - far) + 100 * np.spacing(np.abs(above)))
        is_wrong = (is_smooth & (np.abs(parts.sum(axis=1) - near) > allowed)) | is_flat
    if is_wrong.any():
        raise MustCompile("its gradient differs from the differences of its density")


def examine_jacobian(analysis: Analysis, whole: Density) -> None:
    """Hold the density of the parameters alone to differences of their constraints.

    A bound reads only earlier variables, so each variable is one block of a triangular matrix.
    """
    point, names = arbitrary_points(whole, 1), whole.names()
    owners = np.array([name.partition(".")[0] for name in whole.unconstrained_names()])
    expected, allowed = 0.0, 1e-5 + 1e-7 * whole.dimension
    for variable in analysis.traced.parameters:
        own, constraint = np.flatnonzero(owners == variable.name), variable.declared.constraint
        if constraint == "unit_vector":
            expected -= np.sum(point[0, own] ** 2) / 2  # the density that Stan gives its length
        elif len(own):
            moves = np.zeros((len(own) if constraint else 1, whole.dimension))
            moves[np.arange(len(own)) if constraint else 0, own] = STEP
            above, below = (by_variable(names, whole.constrain(point + m))[variable.name] for m in (moves, -moves))
            slopes = _free(above - below, constraint) / (2 * STEP)
            with np.errstate(all="ignore"):
                expected += np.linalg.slogdet(slopes @ slopes.T)[1] / 2 if constraint else np.log(np.abs(slopes)).sum()
                allowed += np.sum(np.spacing(np.abs(_free(above, constraint))) / STEP / np.abs(slopes).max(axis=0))
    _require_equal("Jacobian", whole.log_density(point), np.array([expected]), np.array([allowed]))


def _free(values: Array, constraint: str) -> Array:
    """Keep of each row's variable the elements over which Stan's densities are defined."""
    match constraint:
        case "simplex" | "row_stochastic_matrix":
            values = values[..., :-1]
        case "column_stochastic_matrix":
            values = values[..., :-1, :]
        case "cholesky_factor_corr" | "corr_matrix" | "cholesky_factor_cov" | "cov_matrix":
            rows, columns = np.tril_indices(values.shape[-2], -("corr" in constraint), values.shape[-1])
            values = values[..., rows, columns]
    return values.reshape(len(values), -1)
