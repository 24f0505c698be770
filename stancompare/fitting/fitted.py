"""Fit one audited and compiled model, and hold what every later analysis starts from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Audit
from stancompare.elimination import Change, MixedModel
from stancompare.errors import InputError
from stancompare.evidence.hints import Hints
from stancompare.evidence.importance import Weighed, weigh
from stancompare.evidence.target import Target
from stancompare.evidence.work import work_of
from stancompare.findings import Code, Status, status_of
from stancompare.fitting.compiled import Compiled, compile_model, full_audit
from stancompare.fitting.confirm import check_sums, try_hazards
from stancompare.fitting.cost import cost_of
from stancompare.fitting.edges import (
    checked_at_edges,
    doubted,
    edge_problems,
    nears_step_limit,
    share_past_edges,
    with_long_tails,
)
from stancompare.fitting.effects import mixed_model
from stancompare.fitting.existing import adopt
from stancompare.fitting.fit import fit, fit_existing
from stancompare.fitting.hubs import hints_for
from stancompare.fitting.readings import env_at
from stancompare.fitting.record import Fit
from stancompare.fitting.tails import check_tails
from stancompare.fitting.ties import check_ties
from stancompare.fitting.unavailable import Unavailable
from stancompare.language.solvers import TOO_MANY_STEPS
from stancompare.options import Settings
from stancompare.records import Estimate
from stancompare.request import MOST_PARAMETERS, Model, too_many_parameters
from stancompare.stan.density import Density
from stancompare.stan.errors import SamplingFailed, StanError
from stancompare.symbolic.views import Environment

EVALUATIONS = 20_000
"""A lean integral evaluates the density about so many times."""
CHEAP_SEARCH = 300
"""Up to this cost a refit searches the whole prior again. That is quick, and among few data one can hide a mode."""
EDGE_DRAWS = 2000


@dataclass(frozen=True)
class Fitted:
    model: Model
    audit: Audit
    compiled: Compiled
    density: Density
    hints: Hints
    fit: Fit
    settings: Settings
    allowance: float = 0.0
    """The error that the audit leaves in the log marginal likelihood."""

    @property
    def points(self) -> Array:
        """Return the draws of all chains as rows: (chain * draw, k)."""
        return self.fit.points

    @cached_property
    def log_density(self) -> Array:
        """Return the log density at each draw: (chain, draw)."""
        return self.log_density_of(slice(None)).reshape(self.fit.draws.shape[:2])

    def log_density_of(self, rows: slice) -> Array:
        """Return the log density at these rows of `points`. Weighted draws bring it with them."""
        if self.fit.sampling and self.fit.sampling.weighted_draws:
            return self.fit.stats["lp"].ravel()[rows]
        return self.density.log_density(self.points[rows])

    @property
    def converged(self) -> bool:
        """Say whether the draws can stand for the posterior."""
        astray = self._found(Code.DRAWS_MISMATCH, Code.OVERFLOW, Code.TIED_VALUES)
        return self.fit.sampling is None or (self.fit.sampling.ok and not astray)

    def _found(self, *codes: Code) -> bool:
        return any(reported.code in codes for reported in self.fit.findings)

    @property
    def status(self) -> Status:
        return status_of([*self.audit.findings, *self.fit.findings])

    @property
    def usable(self) -> bool:
        """Say whether the marginal likelihood can enter a Bayes factor."""
        return self.status in ("ok", "relative")

    @property
    def mixed(self) -> MixedModel | None:
        way = self.fit.elimination or self.hints.elimination
        return way if isinstance(way, MixedModel) else None

    @property
    def observations(self) -> int:
        """Return a measure of what one evaluation of the density costs."""
        return self.hints.cost

    def work_of_integral(self, added_cost: int = 0) -> int:
        """Return about how many densities of one observation a lean `integral` computes."""
        return int(work_of(EVALUATIONS, self.observations + added_cost))

    def corrected(self, estimate: Estimate) -> Estimate:
        """Turn the log integral of the program's density into the log marginal likelihood."""
        if self.audit.status == "undefined":
            return Estimate(note="The marginal likelihood does not exist.")
        if estimate.log_evidence is None:
            return estimate
        if self.audit.correction is None:
            note = "This is the integral of the program's density as written, which may not be a marginal likelihood."
            return estimate.model_copy(update={"note": note})
        mcse = None if estimate.mcse is None else float(np.hypot(estimate.mcse, self.allowance))
        return estimate.model_copy(update={"log_evidence": estimate.log_evidence + self.audit.correction, "mcse": mcse})

    def env(self, points: Array) -> Environment:
        """Return the environment in which the audit evaluates expressions at these points (n, k)."""
        assert self.audit.analysis is not None
        return env_at(self.audit.analysis, self.density, points)

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, 1])

    def sample(self, **mode: Any) -> Fit:
        """Fit the same program and data again, with these switches set."""
        density = self.compiled.open(**mode)
        hints = self._hints_for(density, None)
        result = fit(density, hints, self.settings)
        if self.compiled.has_step_limit and nears_step_limit(density, np.concatenate(result.draws)):
            raise SamplingFailed("A solver runs out of steps close to the draws.")
        return checked_at_edges(result, density, hints)

    def integral(
        self,
        target: Target,
        near: Array | None = None,
        target_mcse: float | None = None,
        effort: float = 1.0,
        *,
        is_similar: bool = False,
        change: Change | None = None,
    ) -> Weighed:
        """Integrate another density of the same parameters, with no chains. `near` are points (n, k) in its mass.

        If it `is_similar` to the fitted one, it starts from the fit's modes, and searches afresh only if that fails.
        """
        hints, target_mcse = self._hints_for(target, near), target_mcse or self.settings.target_mcse
        hints = replace(hints, elimination=self.mixed.changed(change) if change and self.mixed else self.mixed)
        from_modes = is_similar and self._needs_no_search(hints)
        weighed = weigh(target, replace(hints, is_surveyed=from_modes), self.rng, target_mcse, effort=effort)
        if from_modes and not weighed.sound:
            weighed = weigh(target, hints, self.rng, target_mcse, effort=effort)
        if not weighed.sound:
            return weighed
        lost = self._share_cut_off(target, weighed.draws(1, EDGE_DRAWS, np.random.default_rng(0))[0])
        return replace(weighed, mcse=float(np.hypot(weighed.mcse, lost)), problems=edge_problems(lost))

    def _needs_no_search(self, hints: Hints) -> bool:
        if hints.tangled or self._found(Code.EXCHANGEABLE_LABELS):
            return False  # a mixture's components regroup when one observation goes
        if hints.rough:
            return hints.has_few_hubs  # which are scanned over their whole prior in any case
        if hints.elimination and self.fit.elimination:
            return True
        return bool(self.fit.modes) and not hints.hubs and hints.cost > CHEAP_SEARCH

    def _share_cut_off(self, target: Target, draws: Array) -> float:
        if self.compiled.has_step_limit and nears_step_limit(self.density, draws):
            return 1.0
        return share_past_edges(target, draws, self.hints.constrained)

    def _hints_for(self, target: Target, near: Array | None) -> Hints:
        some = self.points[:: max(1, len(self.points) // 8)]
        modes = [mode.point for mode in (*self.fit.modes, *self.fit.slight_modes)][:32]
        starts = some if near is None else np.vstack([near[:: max(1, len(near) // 16)], some])
        program = target if isinstance(target, Density) else None
        hessian = program.hessian if program else None
        hints = replace(self.hints, starts=starts, summits=modes, program=program, hessian=hessian)
        return with_long_tails(replace(hints, progress=lambda _: None), target, self.density.limits)

    def refit(self, model: Model, what: str) -> "Fitted | Unavailable":
        """Fit a changed model, or say why its marginal likelihood cannot be compared with this model's."""
        machine = self.compiled.machine.during(what)
        try:
            audit = full_audit(model, machine)
            if audit.status != self.audit.status:
                return Unavailable(f"The marginal likelihood is then {audit.status}.")
            if audit.improper != self.audit.improper:
                return Unavailable("It changes the shared improper prior.")
            if audit.outcome and self.audit.outcome and audit.outcome.key != self.audit.outcome.key:
                return Unavailable("It changes the outcome.")
            again = fit_model(model, audit, compile_model(model, audit, machine), self.settings)
        except (InputError, SamplingFailed, StanError) as error:
            return Unavailable(str(error))
        reasons = (reason.message for reason in again.audit.findings + again.fit.findings if reason.level == "withheld")
        return again if again.usable else Unavailable(next(reasons))


def fit_model(model: Model, audit: Audit, compiled: Compiled, settings: Settings) -> Fitted:
    """Fit the model, and again with no limit on its solvers' steps if that limit could have mattered."""
    fitted = _fit_once(model, audit, compiled, settings)
    if not compiled.has_step_limit:
        return fitted
    lost = compiled.why_lost(fitted.points[:: max(1, len(fitted.points) // 32)])
    if not (nears_step_limit(fitted.density, fitted.points) or TOO_MANY_STEPS.search(lost or "")):
        return fitted
    return _fit_once(model, audit, compile_model(model, audit, compiled.machine, limit_steps=False), settings)


def _fit_once(model: Model, audit: Audit, compiled: Compiled, settings: Settings) -> Fitted:
    audit, allowance = try_hazards(audit, compiled)
    density, progress = compiled.open(), compiled.machine.progress
    hints = with_long_tails(hints_for(density, model.program(), audit.analysis), density, density.limits)
    hints = replace(
        hints, cost=cost_of(density, model.program(), audit, hints.first_points, compiled.densities), progress=progress
    )
    hints = replace(hints, elimination=mixed_model(audit.analysis, compiled, hints))
    if density.dimension > MOST_PARAMETERS and hints.elimination is None:
        raise too_many_parameters(model, density.dimension)
    if model.existing is None:
        result = fit(density, hints, settings)
    else:
        progress("checking the existing fit")
        adopted = adopt(model.existing, density, audit.analysis, hints.unit_vectors)
        result = fit_existing(adopted.chains, density, hints, settings)
        result = replace(result, findings=adopted.findings + result.findings)
        allowance = float(np.hypot(allowance, adopted.allowance))
    result, points = checked_at_edges(result, density, hints), result.points
    compiled.examine(audit.analysis, points)
    if audit.analysis and result.bridge.log_evidence is not None and density.dimension:
        result = doubted(result, *check_ties(audit.analysis, density, points, result.bridge.log_evidence))
    audit, from_tails = check_tails(audit, compiled, density, points)
    audit = check_sums(audit, compiled, density, points, model.overrides.outcome)
    return Fitted(model, audit, compiled, density, hints, result, settings, float(np.hypot(allowance, from_tails)))
