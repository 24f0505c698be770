"""Look after the mass near an edge where Stan's density stops: a double overflows, or a solver runs out of steps."""

import contextlib
import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Analysis
from stancompare.evidence.far_tails import NEAREST, limits_of
from stancompare.evidence.hints import MOST_ROUGH, Hints
from stancompare.evidence.integral import Problem
from stancompare.evidence.target import Forgiving, Target
from stancompare.evidence.thresholds import LARGEST_DOUBT
from stancompare.findings import Code, Finding, finding
from stancompare.fitting.record import Fit
from stancompare.language.solvers import TOO_MANY_STEPS
from stancompare.stan.density import Density
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.random_points import bounds

SLOW = 0.25
"""A tail whose log density falls by less for each unit is too long for a proposal that is fitted at a mode."""
LAST_STRETCH = 0.1
"""The draws in this last share of the way to an edge show how much lies beyond it: about one over this as much."""
MOST_PROBES = 500


def limits_by_name(analysis: Analysis) -> dict[str, tuple[float, float]]:
    """Return the unconstrained limits of each parameter with fixed bounds."""
    limits = {}
    for variable in analysis.traced.parameters:
        with contextlib.suppress(Unknown):
            if not variable.declared.constraint and analysis.env.size(variable):
                low, high = bounds(analysis.env, variable)
                if np.isfinite(low).all() or np.isfinite(high).all():
                    limits[variable.name] = limits_of(low, high)
    return limits


def with_long_tails(hints: Hints, target: Target, limits: Array) -> Hints:
    """Have each coordinate scanned along which the density levels off towards a bound, as under a very vague prior."""
    reached = np.isfinite(limits)
    if hints.prior is not None:
        reached &= np.array([hints.prior.min(axis=0) < -NEAREST, hints.prior.max(axis=0) > NEAREST])
    if not reached.any() or reached.sum() > MOST_PROBES:
        return hints
    (sides, columns), rows = np.nonzero(reached), np.arange(reached.sum())
    probes = np.zeros((len(rows), limits.shape[1]))
    probes[rows, columns] = limits[sides, columns]
    values, gradients = Forgiving(target).value_and_gradient(probes)
    is_long = np.isfinite(values) & (np.abs(gradients[rows, columns]) < SLOW)
    rough = list(dict.fromkeys([*hints.rough, *columns[is_long].tolist()]))
    return replace(hints, rough=rough) if len(rough) <= MOST_ROUGH else hints


def share_past_edges(target: Target, draws: Array, constrained: Sequence[int]) -> float:
    """Estimate generously the mass beyond where the density stops being finite, from draws (n, k) that come close.

    Only the `constrained` coordinates are moved, and only far from both 0 and the median, since a model's own limits
    on a parameter are edges too.
    """
    values = draws[:, list(constrained)]
    offsets = values - np.median(values, axis=0)
    is_far = (np.abs(values) > NEAREST) & (np.abs(offsets) > NEAREST / 5)
    if not len(far := np.flatnonzero(is_far.any(axis=1))):
        return 0.0
    some = far[:: 1 + len(far) // MOST_PROBES]
    moved = draws[some]
    moved[:, list(constrained)] += LAST_STRETCH * offsets[some] * is_far[some]
    return float(np.isneginf(Forgiving(target).log_density(moved)).mean() * len(far) / len(draws) / LAST_STRETCH)


def checked_at_edges(fit: Fit, density: Density, hints: Hints) -> Fit:
    """Add the mass beyond the edges to the fit's error, or withhold its estimate if that is large."""
    if fit.sampling is None or not fit.reliable:
        return fit
    if not fit.sampling.weighted_draws:  # chains have only Stan's own density, which is not continued
        density = copy.copy(density)
        density.limits = np.inf * np.sign(density.limits)
    share = share_past_edges(density, fit.points, hints.constrained)
    advice = "Give that parameter a less vague prior, such as gamma(0.5, 0.001) or beta(0.5, 0.5)."
    reasons = [finding(problem.code, f"{problem.message} {advice}") for problem in edge_problems(share)]
    return doubted(fit, share, reasons)


def doubted(fit: Fit, share: float, reasons: list[Finding]) -> Fit:
    """Allow in the error for a share of the mass that the draws miss, or record why they cannot stand for the rest."""
    if reasons:
        note = "Part of the mass is missing from this number, so it cannot be trusted."
        return replace(fit, bridge=fit.bridge.model_copy(update={"note": note}), findings=[*reasons, *fit.findings])
    return replace(fit, bridge=fit.bridge.model_copy(update={"mcse": float(np.hypot(fit.bridge.mcse or 0, share))}))


def runs_out_of_steps(density: Density, points: Array) -> Array:
    """Mark the points (n, k) at which a solver stops at its limit."""
    return np.array([bool(TOO_MANY_STEPS.search(density.complaint(point) or "")) for point in points])


def nears_step_limit(density: Density, draws: Array) -> bool:
    """Say whether a solver runs out of steps a little beyond these draws (n, k), so that mass may be cut off."""
    outermost = draws[np.r_[draws.argmin(axis=0), draws.argmax(axis=0)][:MOST_PROBES]]
    return bool(runs_out_of_steps(density, 1.5 * outermost - 0.5 * np.median(draws, axis=0)).any())


def edge_problems(share: float) -> list[Problem]:
    message = (
        "Part of the posterior lies so close to a parameter's bound, or so far out, that Stan cannot compute the "
        "density there."
    )
    return [Problem(Code.OVERFLOW, message)] if share > LARGEST_DOUBT else []
