"""Make a model ready on its engine, and open the densities that the switches of its rewritten program give."""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import stanio

from stancompare.arrays import Array
from stancompare.audit import Analysis, Audit, Ledger, Pointwise, conditionals, pointwise
from stancompare.errors import InputError
from stancompare.fitting import examination
from stancompare.fitting.edges import limits_by_name, runs_out_of_steps
from stancompare.fitting.hubs import prior_points
from stancompare.language.rewrite import OUTPUT, parameters_alone, rewrite, storing, switches
from stancompare.language.rows import COUNT, RowProgram, write_row_program
from stancompare.language.solvers import with_step_limit
from stancompare.language.source import Source
from stancompare.request import Model, check_limits
from stancompare.stan.columns import by_variable
from stancompare.stan.density import Density, Runnable
from stancompare.stan.engines import insist_on_compiler, is_valid, load
from stancompare.stan.errors import MustCompile, StanError
from stancompare.stan.toolchain import Machine
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.random_points import random_env
from stancompare.tools.cache import digest

MOST_OPEN = 4
PROBES, MOSTLY = 32, 0.75
"""If this share of so many prior draws runs out of steps, the limit is too low for the equation itself."""


@dataclass(frozen=True)
class Compiled:
    program: Runnable
    source: Source
    """The text of that program."""
    data: Mapping[str, Any]
    machine: Machine
    ledger: Ledger | None = None
    pointwise: Pointwise | None = None
    """How the recorded terms add up to each observation's log likelihood, if they are all of the likelihood."""
    conditionals: Pointwise | None = None
    """The same with each value of a multivariate normal or t given the others, if there is such a density."""
    tables: Mapping[int, Array] = field(default_factory=dict)
    """The data from `Ledger.tables`, which say among other things what each conditional term is given."""
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """For each bounded parameter, the unconstrained values between which it keeps its digits."""
    has_step_limit: bool = False
    densities: int = 0
    """How many densities of one value an evaluation takes, if the audit has counted them."""

    @property
    def slots(self) -> int:
        return self.ledger.ends[-1] if self.ledger else 0

    @cached_property
    def _data_json(self) -> str:
        return stanio.dump_stan_json(self.data)

    @cached_property
    def _opened(self) -> dict[str, Density]:
        """Hold the latest densities by their switches, since Stan takes seconds to read large data."""
        return {}

    def _switches_json(self, **mode: Any) -> str:
        return stanio.dump_stan_json(switches(self.ledger.ends if self.ledger else [0], self.tables, **mode))

    def json(self, **mode: Any) -> str:
        """Return the data as JSON, with the switches of `rewrite.switches`."""
        members = (text[1:-1] for text in (self._data_json, self._switches_json(**mode)))
        return "{" + ", ".join(filter(None, members)) + "}"

    def open(self, *, jacobian: bool = True, **mode: Any) -> Density:
        key = digest(self._switches_json(**mode))
        shared = self._opened.pop(key, None) or self._read(mode)
        self._opened[key] = shared
        if len(self._opened) > MOST_OPEN:
            del self._opened[next(iter(self._opened))]
        density = copy.copy(shared)
        density.jacobian, density.cores = jacobian, self.machine.cores
        return density

    def _read(self, mode: Mapping[str, Any]) -> Density:
        keep, like = mode.get("keep", True), next((other.evaluator for other in self._opened.values()), None)
        try:
            density = Density(self.program.read(self.json(**mode), self.machine.seed, has_jacobian=keep, like=like))
        except RuntimeError as error:
            raise InputError(f"Stan refuses the data: {self.source.explain(str(error))}") from error
        names = np.array([name.partition(".")[0] for name in density.unconstrained_names()])
        for name, limits in self.limits.items():
            density.limits.T[names == name] = limits
        if not self.program.is_trusted:
            if mode.get("record") and len(density.names(generated=True)) != len(density.names()) + self.slots:
                raise MustCompile("it drops the generated quantities")
            if (weights := mode.get("weights")) is not None:
                examination.examine_weights(density, self.open(), self.open(record=True), weights, keep)
        return density

    def examine(self, analysis: Analysis | None, draws: Array) -> None:
        """Raise `MustCompile` unless the engine is trusted, or is right at these posterior draws."""
        if analysis and not self.program.is_trusted:
            examination.examine_draws(analysis, self.ledger, self.open(jacobian=False), self.open(record=True), draws)
            examination.examine_gradient(self.open(), draws)

    def likelihood(self) -> Density:
        """Open the log likelihood alone, on the scale that the program models."""
        assert self.pointwise is not None
        weights = np.bincount(self.pointwise.slots, self.pointwise.weights, self.slots)
        return self.open(jacobian=False, keep=False, weights=weights)

    def terms(self, points: Array) -> Iterator[Array]:
        """Yield the recorded terms at each point (n, k), in blocks (rows, slots)."""
        return self.open(record=True).generate(points)

    def quantities(self, points: Array) -> Iterator[dict[str, Array]]:
        """Yield the user's transformed parameters and generated quantities at each point, in blocks of rows."""
        density = self.open(quantities=True)
        names = density.names(transformed=True, generated=True)[len(density.names()) :]
        for block, _ in density.derive(points, self.open()):
            # The rewriter gives each generated quantity an outer array of one.
            arrays = by_variable(names, block).items()
            yield {name.removeprefix(OUTPUT): rows[:, 0] if name.startswith(OUTPUT) else rows for name, rows in arrays}

    def why_lost(self, points: Array) -> str | None:
        """Give a clause with Stan's own message, if the generated quantities throw at any of the points."""
        density = self.open(quantities=True)
        if not (lost := np.concatenate([lost for _, lost in density.derive(points, self.open())])).any():
            return None
        complaint = self.source.explain(density.complaint_of_quantities(points[lost]) or "it did not happen again")
        return f"`generated quantities` throws an error at {lost.sum():,} of {len(lost):,} draws tried: {complaint}"


@dataclass(frozen=True)
class _RowAnswers:
    """A compiled row program, through which the audit asks Stan about a hand-written likelihood."""

    compiled: Compiled
    opened: dict[int, Density] = field(default_factory=dict)

    def density(self, count: int) -> Density:
        if count not in self.opened:
            self.opened[count] = replace(self.compiled, data={**self.compiled.data, COUNT: count}).open()
        return self.opened[count]

    @property
    def dimension(self) -> int:
        return self.density(1).dimension

    def __call__(self, points: Array, count: int = 1) -> Array:
        try:
            return self.density(count).constrain(points, generated=True)[:, -count:]
        except StanError:  # such as an index out of range, at a value that the outcome cannot have
            if len(points) == 1:
                return np.full((1, count), np.nan)
            return np.vstack([self(half, count) for half in np.array_split(points, 2)])


def full_audit(model: Model, machine: Machine) -> Audit:
    """Audit the model, with compiled programs for whatever its text and its data leave open."""
    result, program = model.audit(), model.program()
    if program is None:
        return result

    def compiled(source: Source) -> Compiled:
        return Compiled(load(source, machine), source, model.data, machine)

    def ask(plan: RowProgram) -> _RowAnswers:
        source = write_row_program(model.source, program, plan)
        if not is_valid(source, machine):
            raise Unknown("a likelihood that cannot be copied out of the model block")
        answers = _RowAnswers(compiled(source))
        machine.progress("testing that the likelihood adds up to 1")
        return answers

    if result.needs_compile:
        # No second evaluation could confirm these answers, or the points that Stan rejects.
        insist_on_compiler(machine, "the audit needs answers from Stan itself")
    if result.has_questions:
        result = model.audit(ask=ask)
    if not result.wants_stored:
        return result
    density = compiled(storing(model.source, program)).open()
    outputs = by_variable(density.names(generated=True), density.constrain(np.empty((1, 0)), generated=True))
    stored = {name.removeprefix(OUTPUT): values[0] for name, values in outputs.items()}
    check_limits(model, stored=stored)
    return model.audit(stored, ask)


def compile_model(model: Model, audit: Audit, machine: Machine, *, limit_steps: bool = True) -> Compiled:
    """Compile the rewritten program. Its solvers' steps are limited, unless most of the prior needs more."""
    program, analysis = model.program(), audit.analysis
    ledger, derived, given_others = _recorded(analysis) if analysis else (None, None, None)
    source = model.source
    if program is not None:
        statements = analysis.flat.model if analysis else ()
        source = rewrite(model.source, program, statements, ledger.probes if ledger else ())
        if not is_valid(source, machine):
            # Stan forbids some calls outside their own block, so not every program can be copied.
            source, ledger, derived, given_others = rewrite(model.source, program, (), ()), None, None, None
    tables, limits = ledger.tables() if ledger else {}, limits_by_name(analysis) if analysis else {}

    def compiled(source: Source, has_step_limit: bool) -> Compiled:
        ready = load(source, machine)
        result = Compiled(
            ready, source, model.data, machine, ledger, derived, given_others, tables, limits, has_step_limit
        )
        return result if ready.is_trusted else _confirmable(result, model, audit)

    if analysis and limit_steps and (limited := with_step_limit(source)) != source and is_valid(limited, machine):
        with contextlib.suppress(InputError):  # the transformed data may need more steps too
            density = (result := compiled(limited, True)).open()
            prior = prior_points(density, analysis, np.random.default_rng(0))
            if prior is None or runs_out_of_steps(density, prior[:PROBES]).mean() < MOSTLY:
                return result
    return compiled(source, False)


def _confirmable(compiled: Compiled, model: Model, audit: Audit) -> Compiled:
    """Raise `MustCompile` for all that shows before the fit. `Compiled.examine` does the rest."""
    analysis, program = audit.analysis, model.program()
    if analysis is None or program is None:
        raise MustCompile("its density could not be confirmed: the audit cannot follow the program")
    if compiled.conditionals:
        raise MustCompile("the density of each value given the others could not be confirmed")
    densities, machine = examination.count_densities(analysis, compiled.open()), compiled.machine
    alone = load(parameters_alone(compiled.source), machine).read(compiled.json(), machine.seed)
    examination.examine_jacobian(analysis, Density(alone))
    outputs = compiled.open(quantities=True)
    if program.declared("generated quantities") and outputs.names(generated=True) == outputs.names():
        raise MustCompile("it drops the generated quantities")
    return replace(compiled, densities=densities)


def _recorded(analysis: Analysis) -> tuple[Ledger, Pointwise | None, Pointwise | None]:
    """Record the likelihood, and any other term whose value the audit cannot work out."""
    ledger, derived, given_others = Ledger(analysis.env), None, None
    if analysis.whole_likelihood:
        for increment in analysis.traced.increments:
            ledger.reserve(increment.value)
        with contextlib.suppress(Unknown):
            derived = pointwise(analysis.likelihood, ledger)
            if analysis.likelihood.joint:
                given_others = conditionals(analysis.likelihood, ledger, derived)
    trial = random_env(analysis.env, analysis.traced.parameters)
    for term in analysis.rest or ():
        try:
            term.take(np.arange(min(term.n, 1000))).values(trial.at(trial.parameters, trial.width))
        except Unknown:
            with contextlib.suppress(Unknown):
                ledger.slots(term)
    return ledger, derived, given_others
