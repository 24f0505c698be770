"""Check that Stan's tail probabilities are the mathematical ones wherever the posterior has mass.

They are not always: `normal_lccdf` is -inf beyond 8.25 standard deviations, `uniform_lccdf` is 0 above the upper
bound, and a vectorised `lognormal_lccdf` is 0 if one limit is 0. So the program's density is worked out again with
SciPy's tails. The posterior draws show where Stan's is wrong, and steps away from them show what it has cut off.
"""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Analysis, Audit, prior_draws, unforked
from stancompare.findings import Code, Finding, finding
from stancompare.fitting.compiled import Compiled
from stancompare.fitting.confirm import env_at, withheld
from stancompare.language import syntax as s
from stancompare.stan.density import Density
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.distributions import ERRATIC_DENSITIES, ERRATIC_TAILS, Argument, Use, recognise
from stancompare.symbolic.graph import Guard, varies, walk
from stancompare.symbolic.terms import Splitter, Term
from stancompare.symbolic.trace import Effect
from stancompare.wording import listed

MOST_AFFECTED = 0.01
"""Up to this share of the posterior, the harm is counted in the stated error."""
EVALUATIONS = 2_000_000
"""How many single terms SciPy may evaluate, and never more at once. It is some twenty times slower than Stan."""
LEAST_LOG_TAIL = -27
"""Below this, a tail that Stan computes as one minus the other has under four digits left."""

Moves = tuple[Array, Callable[[Array], Array], float]
"""Proposed points, the log acceptance ratio of some of them, and the missing mass for each share that is accepted."""

_INSTEAD = {
    "normal": "target += normal_lcdf(-limit | -mu, sigma);  // for normal_lccdf(limit | mu, sigma), exact however far "
    "out\ntarget += normal_lpdf(y[n] | mu, sigma) - normal_lcdf(-limit | -mu, sigma);  // for T[limit, ]",
    "uniform": "beyond[n] ~ bernoulli(fmin(1, fmax(0, (high - limit) / (high - low))));  // with data that are 1 "
    "above the limit, and 0 below it",
}
_INSTEAD["std_normal"] = _INSTEAD["normal"]


@np.errstate(all="ignore")
def check_tails(audit: Audit, compiled: Compiled, density: Density, draws: Array) -> tuple[Audit, float]:
    """Withhold the marginal likelihood if Stan's tails change it. Also return the error that they leave in it."""
    analysis = audit.analysis
    if analysis is None or analysis.rest is None:
        return audit, 0.0
    effects = unforked([effect for effect in analysis.traced.increments if not effect.jacobian])
    terms = Splitter().target(analysis.env, list(effects)) if _tails(*(effect.value for effect in effects)) else []
    if not _tails(*(term.view.expr for term in terms)):
        return audit, 0.0
    compiled.machine.progress("checking Stan's tail probabilities")
    exact = _Exact(analysis, compiled, compiled.open(jacobian=False), terms, effects)
    try:
        share, worst = _affected(exact, density, draws)
    except Unknown:
        return audit, 0.0  # a term that neither the audit nor the program's record can evaluate
    return (audit, share) if share <= MOST_AFFECTED else (withheld(audit, _explained(exact, worst)), 0.0)


def _tails(*values: s.Expr) -> list[Use]:
    """Return the calls in these values that make Stan compute a tail probability."""
    uses = filter(None, map(recognise, walk(values)))
    return [use for use in uses if use.function != "density" or use.limits or use.family in ERRATIC_DENSITIES]


def _moves(use: Use) -> bool:
    """Tell whether a call's tail depends on a parameter. That of a truncation does not depend on the variate."""
    only_truncated = use.function == "density" and use.family not in ERRATIC_DENSITIES
    if only_truncated and _is_halved(use):
        return False
    return any(map(varies, (*(use.call.args[1:] if only_truncated else use.call.args), *use.limits)))


def _is_halved(use: Use) -> bool:
    """Tell whether a truncation is at the centre of symmetry, which leaves exactly half at any scale."""
    centre = use.rule.centre
    ends = [use.call.args[1 + centre.position], *use.limits] if isinstance(centre, Argument) else []
    ends = [end for end in ends if end is not s.NO_LIMIT]
    return len(ends) == 2 and len({float(end.text) if isinstance(end, s.Literal) else end for end in ends}) == 1


@dataclass(frozen=True)
class _Exact:
    """The program's density with the mathematical tails."""

    analysis: Analysis
    compiled: Compiled
    stan: Density
    """The density as Stan computes it. Like the terms, it has no Jacobian."""
    terms: list[Term]
    forks: dict[Effect, list[Guard]]
    """For each statement, the branches that the parameters must choose for it to run."""

    def recorded(self, term: Term, points: Array) -> Array:
        """Return Stan's value of each row of a term, from one call for each: (rows, points)."""
        ledger = self.compiled.ledger
        if not (ledger and ledger.records(term)):
            raise Unknown("a term that the program does not record")
        slots = ledger.slots(term)
        return np.vstack([block[:, slots] for block in self.compiled.terms(points)]).T

    def log_density(self, points: Array) -> tuple[Array, Array]:
        """Return the values (n,), and whether each rests on a tail that only Stan evaluates, perhaps wrongly."""
        blocks = min(len(points), 1 + len(points) * sum(term.n for term in self.terms) // EVALUATIONS)
        values, doubtful = zip(*map(self._in_block, np.array_split(points, max(blocks, 1))), strict=True)
        return np.concatenate(values), np.concatenate(doubtful)

    def _in_block(self, points: Array) -> tuple[Array, Array]:
        env = env_at(self.analysis, self.stan, points)
        total, doubtful = np.zeros(len(points)), np.zeros(len(points), bool)
        for term in self.terms:
            try:
                if term.trouble:
                    raise term.trouble
                values = term.values(env)
                for fork in self.forks.get(term.effect, ()) if term.effect else ():
                    values = np.where((term.view.of(fork.condition).within(env).values() != 0) == fork.holds, values, 0)
                total += values.sum(axis=0)
            except Unknown:
                values = self.recorded(term, points)
                total += term.coefficient @ values
                families = [use.family for use in _tails(term.view.expr) if use.function != "density" or use.limits]
                doubtful |= any(family in ERRATIC_TAILS for family in families)
                if term.applied and not term.is_density:
                    doubtful |= (values < LEAST_LOG_TAIL).any(axis=0)
        return total, doubtful


def _affected(exact: _Exact, density: Density, draws: Array) -> tuple[float, Array]:
    """Estimate generously the share of the posterior that is wrong or missing, and give a point that shows it."""
    rng = np.random.default_rng(exact.compiled.machine.seed)
    uses = [use for term in exact.terms for use in _tails(term.view.expr)]
    moving = any(map(_moves, uses))
    count = int(np.clip(EVALUATIONS // sum(term.n for term in exact.terms), 100, 8000)) if moving else 4
    points = rng.permutation(draws)[:count]
    (values, doubtful), stan_values = exact.log_density(points), exact.stan.log_density(points)
    errors = np.where(doubtful, 1, np.fmin(1, np.abs(np.expm1(values - stan_values))))
    share, worst = float(errors.mean()), points[np.argmax(errors)]
    if share > MOST_AFFECTED or not moving:
        return share, worst

    # Mass that Stan has cut off shows as Metropolis steps into it that the exact density would accept.
    for proposed, log_ratio, factor in (_steps(exact, density, draws, 5 * count, rng), *_jumps(exact, points, rng)):
        cut = np.flatnonzero(np.isfinite(proposed).all(axis=1) & ~np.isfinite(density.log_density(proposed)))
        if len(tried := cut[: count // 10]):
            accepted = np.nan_to_num(np.exp(np.minimum(0, log_ratio(tried))))
            for row in np.flatnonzero(accepted > 1e-9):
                # What the program rejects for another reason has been counted against the prior.
                complaint = density.complaint(proposed[tried[row]])
                if complaint is not None and not re.search("cdf|log density is nan", complaint):
                    accepted[row] = 0
            share += factor * accepted.mean() * len(cut) / len(proposed)
            if share > MOST_AFFECTED:
                return share, proposed[tried[np.argmax(accepted)]]
    return share, worst


def _steps(exact: _Exact, density: Density, draws: Array, count: int, rng: np.random.Generator) -> Moves:
    """Step from a draw along the difference of two others, which moves each parameter by 1 / sqrt(dimension)."""
    start, first, second = rng.integers(len(draws), size=(3, count))
    lengths = rng.uniform(0.3, 3, count) / np.sqrt(density.dimension)
    proposed = draws[start] + lengths[:, None] * (draws[first] - draws[second])

    def log_jacobian(rows: Array) -> Array:
        return density.log_density(draws[rows]) - exact.stan.log_density(draws[rows])

    def log_ratio(rows: Array) -> Array:
        # Stan tells no Jacobian where it has no density. This is exact for parameters with one bound.
        change = lengths[rows] * (log_jacobian(first[rows]) - log_jacobian(second[rows]))
        return exact.log_density(proposed[rows])[0] - exact.stan.log_density(draws[start[rows]]) + change

    return proposed, log_ratio, 4 * np.sqrt(density.dimension)


def _jumps(exact: _Exact, draws: Array, rng: np.random.Generator) -> list[Moves]:
    """Jump from the posterior draws to draws from the prior, if it can be drawn from."""
    analysis = exact.analysis
    try:
        far = prior_draws(analysis.prior, analysis.env, analysis.traced.parameters, min(len(draws), 1000), rng)
    except Unknown:
        return []
    proposed = exact.stan.unconstrain(far)
    prior = replace(exact, terms=[term for term in analysis.rest or () if not (term.effect and term.effect.jacobian)])

    def log_likelihood(points: Array) -> Array:
        return exact.log_density(points)[0] - prior.log_density(points)[0]

    return [(proposed, lambda rows: log_likelihood(proposed[rows]) - log_likelihood(draws[rows]), 1.0)]


def _explained(exact: _Exact, point: Array) -> Finding:
    def gap(term: Term) -> float:
        with contextlib.suppress(Unknown):
            exact_values = term.values(env_at(exact.analysis, exact.stan, point[None]))
            stan_values = term.coefficient[:, None] * exact.recorded(term, point[None])
            return float(np.sum(~np.isclose(exact_values, stan_values, rtol=1e-7)))
        return 0.5  # less suspect than a term that is seen to differ, and more than one that is seen to agree

    suspects = [term for term in exact.terms if _tails(term.view.expr)]
    first_use = {id(term): _tails(term.view.expr)[0] for term in suspects}
    term = max(suspects, key=lambda term: (gap(term), varies(term.view.expr), any(first_use[id(term)].vectorised)))
    use, seen = first_use[id(term)], gap(term) >= 1
    families = [use.family] if seen else [other.family for term in suspects for other in _tails(term.view.expr)]
    message = (
        f"Stan's tail probability of {listed(families)} cannot be relied on where the posterior has mass. Stan loses "
        "the digits of a far tail, and mistakes a limit on or outside the edge of the support, or a whole vector that "
        "holds one. Leave out limits that exclude nothing, or write the term in another way."
    )
    instead = _INSTEAD.get(use.family)
    if instead is None and not seen and any(use.vectorised):
        message += " Add the terms one at a time, in a loop."
    return finding(Code.INEXACT_TAIL, message, term.place, instead)
