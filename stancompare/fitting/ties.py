"""Measure the mass where a mixture's component shrinks onto values that are tied, as rounded values often are.

With a component's location at k tied values, the likelihood grows as scale^-k, while the location has room in
proportion to the scale. That spike is too narrow for any search to meet, yet it can hold nearly all of the mass, or an
infinite mass. So a component is put on each of the commonest values, and the other parameters climb to their mode.
Laplace's approximation there gives the mass at one small scale. At smaller ones only the room shrinks, and the
density follows Stan's.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from stancompare.arrays import Array
from stancompare.audit import Analysis
from stancompare.evidence.climbs import climb
from stancompare.evidence.importance.differences import ByDifferences
from stancompare.evidence.target import Forgiving
from stancompare.evidence.thresholds import LARGEST_DOUBT
from stancompare.findings import Code, Finding, finding
from stancompare.fitting.confirm import env_at
from stancompare.fitting.hubs import MIXTURES
from stancompare.language import syntax as s
from stancompare.stan.density import Density
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.distributions import recognise
from stancompare.symbolic.evaluate import Applied, apply
from stancompare.symbolic.graph import varies, walk

LOCATED = {
    "normal": 0, "lognormal": 0, "cauchy": 0, "logistic": 0, "double_exponential": 0, "gumbel": 0, "skew_normal": 0,
    "student_t": 1,
}  # fmt: skip
"""The position of the location among a family's arguments. The scale follows it."""
MOST_TIES, MOST_COMPONENTS, STARTS = 6, 12, 3
"""So many of the commonest values are tried, in each of so many components, from so many posterior draws."""
MOST_STEPS = 20
APART = 5
"""A spike begins where the nearest other value is this many of its scales away."""
DESCENT = np.arange(0, -17.0, -1)
"""The changes in the log scale at which the density is evaluated. Further down, the location's rounding would tell."""


@dataclass(frozen=True)
class _Tie:
    """The rows of one component that have the same outcome."""

    rows: Applied
    value: float
    gap: float
    """The distance to the nearest other value, on the scale of the location."""
    place: s.Place


@np.errstate(all="ignore")
def check_ties(analysis: Analysis, density: Density, draws: Array, log_total: float) -> tuple[float, list[Finding]]:
    """Return the spikes' share of the mass, with a reason to withhold the marginal likelihood if that is large.

    `log_total` is the log integral of the density as it was estimated with these `draws` (n, k).
    """
    starts, masses = draws[np.linspace(0, len(draws) - 1, STARTS).astype(int)], []
    ties = list(_ties(analysis, density, starts[0]))
    for tie in ties:
        with contextlib.suppress(Unknown, np.linalg.LinAlgError):
            masses.append((_Spike(tie, analysis, density, draws.std(axis=0)).log_mass(starts), tie))
    if not masses:
        return 0.0, []
    share = float(np.exp(special.logsumexp([mass for mass, _ in masses]) - log_total))
    if share <= LARGEST_DOUBT:
        return share, []
    mass, tie = max(masses, key=lambda pair: (pair[0], pair[1].rows.view.n))
    effect = "makes the marginal likelihood infinite" if mass == np.inf else "holds much of the posterior"
    message = (
        f"A component of this mixture can shrink onto the observations that equal {tie.value:g}. That spike {effect}, "
        "and comes only from rounding. Give each component's scale a lower bound of about the rounding's step, "
        f"such as `lower={min(tie.gap for tie in ties):.2g}`, or a prior that vanishes near 0, such as `inv_gamma`."
    )
    return share, [finding(Code.TIED_VALUES, message, tie.place)]


def _ties(analysis: Analysis, density: Density, point: Array) -> Iterator[_Tie]:
    env = env_at(analysis, density, point[None])
    nodes = walk(effect.value for effect in analysis.traced.increments)
    for call in walk(node for node in nodes if isinstance(node, s.Call) and node.name in MIXTURES):
        use, origin = recognise(call), getattr(call, "origin", None)
        if not (use and origin and use.function == "density" and use.family in LOCATED) or varies(use.call.args[0]):
            continue
        with contextlib.suppress(Unknown):
            rows = apply(use, analysis.env.view(call).enter(origin.scope)[1])[1]
            values, (_, log_scales) = rows.variate.constants().ravel(), _placing(rows.within(env))
            scales, component = np.unique(log_scales[:, 0], return_inverse=True)
            # Where the scale changes from row to row, each call is taken for one component.
            for chosen in [component == at for at in range(len(scales))] if len(scales) <= MOST_COMPONENTS else [True]:
                distinct, counts = np.unique(values[chosen], return_counts=True)
                gaps = np.diff(np.log(distinct) if use.family == "lognormal" else distinct)
                nearest = np.minimum(np.r_[1 if len(distinct) == 1 else np.inf, gaps], np.r_[gaps, np.inf])
                for at in np.argsort(-counts, kind="stable")[: min(MOST_TIES, np.sum(counts > 1))]:
                    tied = np.flatnonzero(chosen & (values == distinct[at]))
                    yield _Tie(rows.take(tied), distinct[at], nearest[at], origin.place)


def _placing(rows: Applied) -> tuple[Array, Array]:
    """Return each row's distance from its location, and its log scale: both (rows, points)."""
    at, values = LOCATED[rows.use.family], rows.variate.values()
    location, scale = (argument.values() for argument in rows.arguments[at : at + 2])
    residuals = (np.log(values) if rows.use.family == "lognormal" else values) - location
    return tuple(np.broadcast_arrays(residuals, np.log(scale)))  # type: ignore[return-value]


@dataclass(frozen=True)
class _Spike:
    tie: _Tie
    analysis: Analysis
    density: Density
    spread: Array
    """Each coordinate's standard deviation in the draws."""

    def log_mass(self, starts: Array) -> float:
        """Return the log integral of the density over the spike."""
        target, first_scale = Forgiving(self.density), self.tie.gap / APART
        if not len(starts := self._placed(starts, np.log(first_scale))):
            return -np.inf
        slopes = self._linearised(starts[:1])[1][0]
        hub, (sizes, directions) = np.abs(slopes[-1]).argmax(), np.linalg.svd(slopes[:-1] / first_scale)[1:]
        pinned = int(np.sum(sizes > 1e-5 * sizes[0]))
        directions[:pinned] /= np.maximum(sizes[:pinned, None], 1)
        ends, heights, _ = climb(target.value_and_gradient, starts, directions * self.spread * (slopes[-1] == 0))
        best = ends[heights.argmax()]
        mode = ByDifferences(target, np.array([hub]), best, np.random.default_rng(0)).remember(best[None])
        levels = np.repeat(mode.points, len(DESCENT), axis=0)
        levels[:, hub] += np.sign(slopes[-1, hub]) * DESCENT
        if len(levels := self._placed(levels, None)) < len(DESCENT):
            return -np.inf
        log_scales = self._linearised(levels)[0][:, -1]
        profile = target.log_density(levels) + pinned * log_scales
        return float(np.nan_to_num(mode.log_marginal[0] - profile[0], nan=-np.inf)) + _log_integral(profile)

    def _linearised(self, points: Array) -> tuple[Array, Array]:
        """Return the residuals and then the mean log scale (n, rows + 1), with their slopes (n, rows + 1, k)."""
        shifts = 1e-6 * np.vstack([np.zeros(len(self.spread)), np.diag(self.spread)])
        env = env_at(self.analysis, self.density, np.concatenate(points[:, None] + shifts))
        residuals, log_scales = _placing(self.tie.rows.within(env))
        values = np.vstack([residuals, log_scales.mean(axis=0)]).reshape(-1, len(points), len(shifts)).swapaxes(0, 1)
        return values[..., 0], np.nan_to_num(values[..., 1:] - values[..., :1], posinf=0, neginf=0) / 1e-6

    def _placed(self, points: Array, log_scale: float | None) -> Array:
        """Move the points by Gauss and Newton's method until the location is at the tie. Drop those that fail."""
        for _ in range(MOST_STEPS):
            misses, slopes = self._linearised(points)
            misses[:, -1] = 0 if log_scale is None else misses[:, -1] - log_scale
            misses[:, :-1] /= self.tie.gap
            slopes[:, :-1] /= self.tie.gap
            if not (np.abs(misses) > 1e-11).any():
                break
            steps = (np.linalg.pinv(slopes, rtol=1e-9) @ np.nan_to_num(misses)[..., None])[..., 0] * self.spread
            # A step on a log scale must not overflow. One in the data's own units may be long.
            limit = np.abs(steps / np.maximum(2, 10 * self.spread)).max(axis=1, keepdims=True)
            points = points - steps / np.maximum(limit, 1)
        return points[np.abs(misses).max(axis=1) < 1e-8]


def _log_integral(profile: Array) -> float:
    """Integrate exp of these values at unit steps, and of the parabola that continues them. That may be infinite."""
    if not np.isfinite(profile).all():
        return float(special.logsumexp(profile))
    slope, bend, ahead = profile[-1] - profile[-2], min(np.diff(profile, 2)[-1], 0), np.arange(1, 1000)
    further = profile[-1] + slope * ahead + bend * ahead * (ahead + 1) / 2
    whole = np.r_[profile[0] - np.log(2), profile[1:], further]
    return float(special.logsumexp(whole)) if further[-1] < further.max() - 10 else np.inf
