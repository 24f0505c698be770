"""Give one model's marginal likelihood for one simulated outcome after another, by the cheapest sound route.

A normal regression has a closed form. Any other model is fitted to its first outcome exactly as a comparison would fit
it. Where the audit cannot depend on the outcome's values, later outcomes reuse that audit and start from that fit. If
such an integral fails a check the whole fit runs, so only the comparison's own route ever withholds a number.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from stancompare.errors import InputError
from stancompare.evidence.importance import LEAN
from stancompare.findings import Code, Finding
from stancompare.fitting import Fitted
from stancompare.formulas import Quadrature
from stancompare.options import Settings
from stancompare.request import Model
from stancompare.stan.errors import MustCompile, SamplingFailed, StanError
from stancompare.symbolic.distributions import ERRATIC_DENSITIES

Fit = Callable[[Model, Settings], tuple[Fitted, float | None, float | None]]
"""Fits a model as a comparison does, and gives its log marginal likelihood and the error unless they are withheld."""


class NoNumber(Exception):
    """A study has no Bayes factor. Its arguments are the kind of reason, and a message."""


@dataclass
class Analyst:
    fit: Fit
    taught: Fitted | None = None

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
            self.taught = fitted
        return value, error

    def _as_taught(self, model: Model, settings: Settings) -> tuple[float, float] | None:
        if (taught := self.taught) is None or _categories(model) != _categories(taught.model):
            return None
        with suppress(InputError, MustCompile, StanError):
            density = replace(taught.compiled, data=model.data).open()
            weighed = replace(taught, settings=settings).integral(density, effort=LEAN)
            if weighed.sound and (weighed.mcse <= 2 * settings.target_mcse or weighed.hubs):
                return weighed.log_value + (taught.audit.correction or 0), math.hypot(weighed.mcse, taught.allowance)
        return None


def closed_form(model: Model, seed: int) -> tuple[float, float] | None:
    return quadrature.evidence() if model.design and (quadrature := Quadrature(model.design, seed)).applies else None


def _withheld(model: Model, findings: list[Finding]) -> NoNumber:
    reason = next(reported for reported in findings if reported.level == "withheld")
    return NoNumber(f"`{model.name}` has the finding `{reason.code.value}`", reason.message)


def _categories(model: Model) -> int:
    return len(model.design.categories) if model.design else 0


def _holds_for_any_outcome(fitted: Fitted) -> bool:
    """Tell whether the audit, and the checks that follow a fit, would find the same whatever the outcome's values."""
    audit, analysis = fitted.audit, fitted.audit.analysis
    if analysis is None or analysis.rest is None or audit.trusted or not fitted.density.dimension:
        return False
    if fitted.model.observations:  # the package's own programs
        return True
    likelihood = analysis.likelihood
    calls = [share.term.applied for share in likelihood.shares]
    return (
        all(call and call.use.function == "density" and not call.limits for call in calls)
        and not any(call and call.use.family in ERRATIC_DENSITIES for call in calls)
        and not any(claim.log_jacobian.any() or claim.derived for claim in likelihood.claims)
        and not any(term.reads & likelihood.variables for term in analysis.rest)
        and not any(need.variables & likelihood.variables for need in analysis.prior.needs)
        and not any(reported.code in (Code.MADE_FROM_DATA, Code.TRIED_ON_PRIOR) for reported in audit.findings)
        and not (analysis.env.stored or analysis.answered or fitted.compiled.has_step_limit)
    )
