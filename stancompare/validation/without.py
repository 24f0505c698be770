"""Integrate a model's density without some of its units. Every term of a score is a ratio of two such integrals."""

import contextlib
from dataclasses import dataclass, replace

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.elimination import Change
from stancompare.errors import InputError
from stancompare.evidence.target import Forgiving, Functions, Target
from stancompare.fitting import Compiled, Fitted
from stancompare.stan.density import Density
from stancompare.stan.errors import SamplingFailed, StanError
from stancompare.validation.log_lik import LogLik
from stancompare.validation.walls import with_other_values

LARGEST_TERM = 1e10
"""Subtracting a larger log likelihood leaves an error of over 1e-6 in the log density."""
LARGEST_ERROR = 0.1
SMALL_SHARE = 0.25
"""Without more of the observations than this, the posterior may have modes that the whole one lacks."""


@dataclass(frozen=True)
class Integral:
    log_value: float
    mcse: float
    draws: Array
    """(chain, draw, k), from the posterior given the units that were kept."""


class Remainder(Density):
    """A program computes its `whole` density and then subtracts terms. This has no density where only rounding is left.

    That is so far out in the prior, as at a scale of 1e-9, where a search for the posterior's shape still looks.
    """

    def __init__(self, subtracted: Density, whole: Density) -> None:
        vars(self).update(vars(subtracted))
        self.whole = whole

    def _evaluate(self, points: Array, gradients: Array | None) -> Array:
        values = super()._evaluate(points, gradients)
        return np.where(self.whole.log_density(points) > 100 * LARGEST_TERM * np.minimum(values, -1), values, -np.inf)


@dataclass
class Refitter:
    """A refitter starts from the whole fit. It runs chains only where importance sampling fails, and only so often."""

    log_lik: LogLik
    fitted: Fitted
    walled: Array
    """This marks the units whose values bound the parameters."""
    samplings_left: int
    effort: float = 1.0
    """This is less where the draws of a refit are not needed."""

    def affordable(self, share: float = 1.0) -> int:
        """Return how many integrals this share of the effort's work allows."""
        budget = self.fitted.settings.budget
        return int(min(share * budget.evaluations // self.fitted.work_of_integral(), budget.loo_integrals))

    def whole(self, target_mcse: float) -> Integral | None:
        """Integrate the density with every unit, unless the fit has already done so precisely enough."""
        fit, known = self.fitted.fit, None
        if fit.reliable and fit.bridge.log_evidence is not None:
            known = Integral(fit.bridge.log_evidence, fit.bridge.mcse or 0.0, fit.draws)
        if known and known.mcse <= 1.5 * target_mcse:
            return known
        again = self._weighed(self.fitted.density, None, target_mcse)
        return again if again and (known is None or again.mcse < known.mcse) else known

    def without(self, units: Array, near: Array | None, target_mcse: float, *, afresh: bool = False) -> Integral | None:
        """Integrate the density without these units, on the scale of `whole`.

        `near` are points close to its mass. It is searched `afresh` if that may be far from the whole fit's.
        """
        pointwise, labels = self.log_lik.pointwise, self.log_lik.labels
        stage = f"refitting without {labels[units[0]]}{' onwards' if len(units) > 1 else ''}"
        machine = self.fitted.compiled.machine.during(stage)
        machine.progress("importance sampling")
        share = 1.0 if afresh else float(np.isin(self.log_lik.members, units).mean())
        if pointwise is None:
            return (
                None
                if self.walled[units].any()
                else self._weighed(self._by_difference(units), near, target_mcse, share)
            )
        weights = -pointwise.matrix(self.fitted.compiled.slots)[units].sum(axis=0)
        try:
            subtractable = self._subtractable(weights, units)
            if subtractable is None:
                return None
            remainder = Remainder(subtractable.open(weights=weights), subtractable.open())
            assert self.fitted.compiled.pointwise is not None
            lacking = units[:0] if pointwise.conditional else pointwise.holders(self.fitted.compiled.pointwise)
            change = Change(without=np.flatnonzero(np.isin(lacking, units)))
            integral = self._weighed(remainder, near, target_mcse, share, change)
            integral = integral or self._sampled(replace(subtractable, machine=machine), weights)
        except (InputError, SamplingFailed, StanError):
            return None
        return integral and replace(integral, log_value=integral.log_value - pointwise.log_jacobian[units].sum())

    def _weighed(
        self, target: Target, near: Array | None, target_mcse: float, share: float = 0.0, change: Change | None = None
    ) -> Integral | None:
        """`share` is that of the observations which the target lacks."""
        fitted = self.fitted
        if not fitted.density.dimension:
            return Integral(float(target.log_density(fitted.points[:1])[0]), 0.0, fitted.fit.draws)
        weighed = fitted.integral(
            target, near, target_mcse, self.effort, is_similar=share <= SMALL_SHARE, change=change
        )
        if not weighed.sound or weighed.mcse > LARGEST_ERROR:
            return None
        chains, length, _ = fitted.fit.draws.shape
        return Integral(weighed.log_value, weighed.mcse, weighed.draws(chains, length, fitted.rng))

    def _sampled(self, compiled: Compiled, weights: Array) -> Integral | None:
        if not self.fitted.model.may_sample or self.samplings_left <= 0:
            return None
        self.samplings_left -= 1
        fit = replace(self.fitted, compiled=compiled).sample(weights=weights)
        if not fit.reliable or fit.bridge.log_evidence is None:
            return None
        return Integral(fit.bridge.log_evidence, fit.bridge.mcse or 0.0, fit.draws)

    def _by_difference(self, units: Array) -> Target:
        """Return the density less the units' terms, where only the user's `log_lik` gives those."""

        def log_density(points: Array) -> Array:
            terms = np.concatenate([block[:, units].sum(axis=1) for block in self.log_lik.at(points)])
            return np.where(terms > -LARGEST_TERM, self.fitted.density.log_density(points) - terms, -np.inf)

        return Functions(log_density, None, 1e-4 * self.fitted.points.std(axis=0))

    def _subtractable(self, weights: Array, units: Array) -> Compiled | None:
        """Return the program with data at which the units' terms can be subtracted, if there are any.

        They cannot be where they are infinite, or so large that only rounding is left, as for 999999999 among ordinary
        values. Any value serves for an observation that is left out, unless the program also uses it elsewhere.
        """
        compiled, points = self.fitted.compiled, self.fitted.points[:: max(1, len(self.fitted.points) // 50)]
        without = compiled.open(weights=weights)
        if not without.dimension:
            return compiled

        def typical(values: Array, others: Array) -> Array:
            return np.quantile(others, 0.5, method="nearest") if len(others) else values

        with contextlib.suppress(InputError, StanError):
            changed = with_other_values(self.log_lik, units, self.fitted, typical)
            densities = changed.open(weights=weights).log_density(points), without.log_density(points)
            if np.allclose(*densities, rtol=1e-10, atol=1e-6) and changed.json() != compiled.json():
                return changed

        def downhill(point: Array) -> tuple[float, Array]:
            (value,), (gradient,) = Forgiving(without).value_and_gradient(point[None])
            return -value, -gradient

        summit = scipy.optimize.minimize(downhill, points[-1], jac=True, method="L-BFGS-B", options={"maxfun": 500}).x
        is_huge = np.abs(next(iter(self.log_lik.at(summit[None])))[0, units]) > LARGEST_TERM
        return None if is_huge.any() or self.walled[units].any() else compiled
