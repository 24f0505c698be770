"""Give one model's marginal likelihood for one simulated outcome after another, by the cheapest sound route.

A normal regression has a closed form. Any other model is fitted to its first outcome exactly as a comparison would fit
it. Where the audit cannot depend on the outcome's values, later outcomes reuse that audit and start from that fit. If
such an integral fails a check the whole fit runs, so only the comparison's own route ever withholds a number.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.evidence.importance import LEAN
from stancompare.findings import Code, Finding
from stancompare.fitting import Fitted, check_sums, compile_model, mixed_model
from stancompare.formulas import Quadrature
from stancompare.options import Settings
from stancompare.planning.recalled import Recalled
from stancompare.request import Model
from stancompare.stan.errors import MustCompile, SamplingFailed, StanError
from stancompare.symbolic.distributions import ERRATIC_DENSITIES, recognise
from stancompare.symbolic.graph import walk

DRAWS = 1000
"""So many draws show how far a posterior reaches."""

Fit = Callable[[Model, Settings], tuple[Fitted, float | None, float | None]]
"""Fits a model as a comparison does, and gives its log marginal likelihood and the error unless they are withheld."""


class NoNumber(Exception):
    """A study has no Bayes factor. Its arguments are the kind of reason, and a message."""


@dataclass
class Analyst:
    fit: Fit
    taught: Fitted | None = None
    recalled: Recalled | None = None
    tested: Array | None = None
    """The least and the greatest coordinates (2, k) of the draws at which the likelihood was seen to add up to 1."""

    def evidence(self, model: Model, settings: Settings) -> tuple[float, float]:
        """Return the log marginal likelihood and its error, or raise `NoNumber`."""
        if any(reported.level == "withheld" for reported in model.findings):
            raise _withheld(model, list(model.findings))
        if known := closed_form(model, settings.seed) or self._as_taught(model, settings):
            return known
        try:
            fitted, value, error = self.fit(model, settings)
        except (InputError, SamplingFailed, StanError) as failure:
            raise NoNumber(f"`{model.name}` could not be fitted", str(failure)) from None
        if value is None or error is None:
            raise _withheld(model, [*fitted.audit.findings, *fitted.fit.findings])
        if self.taught is None and _holds_for_any_outcome(fitted):
            self.taught, self.recalled = fitted, Recalled.of(fitted)
        return value, error

    def _as_taught(self, model: Model, settings: Settings) -> tuple[float, float] | None:
        if (taught := self.taught) is None or not _is_alike(model, taught):
            return None
        with suppress(InputError, MustCompile, StanError):
            again = _with_data(replace(taught, settings=settings), model)
            density, recalled = (
                again.compiled.open(),
                self.recalled and again.mixed and replace(self.recalled, mixed=again.mixed),
            )
            if found := recalled and recalled.integral(density, again.rng, settings.target_mcse):
                return _corrected(taught, *found)
            weighed = again.integral(density, effort=LEAN)
            is_precise = weighed.mcse <= 2 * settings.target_mcse or weighed.hubs
            if weighed.sound and is_precise and self._adds_up(taught, weighed.draws(1, DRAWS, again.rng)[0]):
                return _corrected(taught, weighed.log_value, weighed.mcse)
        return None

    def _adds_up(self, taught: Fitted, draws: Array) -> bool:
        """Test a hand-written likelihood where the draws go further than any before. The outcome plays no part."""
        ends = np.vstack([draws, taught.points if self.tested is None else self.tested])
        if np.r_[ends.argmin(axis=0), ends.argmax(axis=0)].min() >= len(draws):
            return True
        audit = check_sums(taught.audit, taught.compiled, taught.density, draws, taught.model.overrides.outcome)
        if adds_up := audit.status == taught.audit.status:
            self.tested = np.array([ends.min(axis=0), ends.max(axis=0)])
        return adds_up


def closed_form(model: Model, seed: int) -> tuple[float, float] | None:
    return quadrature.evidence() if model.design and (quadrature := Quadrature(model.design, seed)).applies else None


def _with_data(taught: Fitted, model: Model) -> Fitted:
    """Put in another outcome. A mixed model's design is read again, unless it is normal and in the outcome's units."""
    mixed, compiled = taught.mixed, replace(taught.compiled, data=model.data)
    if mixed is None or (mixed.design.is_normal and not (model.design and model.design.own_priors)):
        return replace(taught, compiled=compiled)
    audit = model.audit() if model.design else taught.audit
    compiled = compile_model(model, audit, compiled.machine) if model.design else compiled
    hints = replace(taught.hints, elimination=mixed_model(audit.analysis, compiled, taught.hints))
    return replace(taught, compiled=compiled, hints=hints, fit=replace(taught.fit, elimination=None))


def _corrected(taught: Fitted, log_integral: float, mcse: float) -> tuple[float, float]:
    return log_integral + (taught.audit.correction or 0), math.hypot(mcse, taught.allowance)


def _withheld(model: Model, findings: list[Finding]) -> NoNumber:
    reason = next(reported for reported in findings if reported.level == "withheld")
    return NoNumber(f"`{model.name}` has the finding `{reason.code.value}`", reason.message)


def _is_alike(model: Model, taught: Fitted) -> bool:
    """Tell whether a formula has the same categories, and a mixture no tied values, which a whole fit examines."""
    if model.design and taught.model.design:
        return len(model.design.categories) == len(taught.model.design.categories)
    assert taught.audit.analysis is not None
    likelihood = taught.audit.analysis.likelihood
    reals = [np.ravel(model.data[each.name]) for each in likelihood.variables if each.type.base != "int"]
    return not (likelihood.mixes and any(len(np.unique(values)) < len(values) for values in reals))


def _holds_for_any_outcome(fitted: Fitted) -> bool:
    """Tell whether the audit would find the same whatever the outcome's values, and no tail needs checking."""
    audit, analysis = fitted.audit, fitted.audit.analysis
    if analysis is None or analysis.rest is None or audit.trusted or not fitted.density.dimension:
        return False
    if fitted.model.observations:  # the package's own programs
        return True
    likelihood = analysis.likelihood
    uses = filter(None, map(recognise, walk(share.term.view.expr for share in likelihood.shares)))
    return not (
        any(use.function != "density" or use.limits or use.family in ERRATIC_DENSITIES for use in uses)
        or any(claim.log_jacobian.any() or claim.derived for claim in likelihood.claims)
        or any(term.reads & likelihood.variables for term in analysis.rest)
        or any(need.variables & likelihood.variables for need in analysis.prior.needs)
        or any(reported.code in (Code.MADE_FROM_DATA, Code.TRIED_ON_PRIOR) for reported in audit.findings)
        or analysis.env.stored
        or fitted.compiled.has_step_limit
    )
