"""One model of a comparison, ready to be sent to a worker: its program, its data and what is known of it."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Protocol

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Ask, Audit, Overrides, audit, unread
from stancompare.findings import Finding, status_of
from stancompare.formulas import INTERCEPT
from stancompare.inputs.data import Sample
from stancompare.inputs.fits import ExistingFit
from stancompare.language.reader import Unreadable, read_program
from stancompare.language.source import Source
from stancompare.language.syntax import Program
from stancompare.records import ColumnsRead, Design, Evidence, ModelResult
from stancompare.request.statement import Hypothesis


@dataclass(frozen=True)
class Shown:
    """A parameter is shown as the program's variable `name`, which equals `centre + scale * parameter`."""

    name: str
    centre: float = 0.0
    scale: float = 1.0

    def value(self, declared: float) -> float:
        return self.centre + self.scale * declared


@dataclass(frozen=True)
class Observations:
    """The outcome is one column of numbers, which the program calls `variable` and the results call `sample.name`."""

    variable: str
    sample: Sample
    grid: Mapping[str, Any] | None = None
    """The data that replace the outcome by the values at which the fitted density is drawn, if all rows share one."""


@dataclass(frozen=True)
class Bounds:
    """A parameter's two bounds are the data `variable`, so a stretched prior needs no new compile."""

    variable: str
    widest: tuple[float, float]
    scale: str
    """The scale on which its prior is stretched."""


@dataclass(frozen=True)
class LikelihoodSearch:
    """The likelihood is profiled with these data, under which no bound hides part of it, from these starts."""

    data: Mapping[str, Any]
    starts: Array
    """Values of the parameters, of shape (start, parameter)."""


class FromLikelihood(Protocol):
    """A step before the fit that works out part of a model's data from its likelihood."""

    def data(self) -> Mapping[str, Any]:
        """Return the data with which the likelihood is evaluated."""

    def complete(self, model: "Model", likelihood: Callable[[Array], tuple[Array, Array]]) -> "Model":
        """Return the model to fit. `likelihood` gives the values and gradients at unconstrained points."""


@dataclass(frozen=True)
class Model:
    name: str
    text: str
    """The program as the user wrote it."""
    source: Source
    tree: str
    """The syntax tree from stanc."""
    data: Mapping[str, Any]
    overrides: Overrides
    file: str | None = None
    existing: ExistingFit | None = None
    """Draws that the user already has. Such a model is never sampled."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """For a variable from a table, the name that its columns go by in the whole comparison."""
    internal_data: frozenset[str] = frozenset()
    """The data that were worked out for the program, and that the user therefore cannot vary."""
    varied_as: Mapping[str, str] = field(default_factory=dict)
    """Those of them that the user may vary after all, by the user's name for each."""
    findings: tuple[Finding, ...] = ()
    """What is known before the audit."""
    prior_in_words: str | None = None
    averaged: tuple[str, ...] = ()
    """The quantities that are averaged over the models unasked, if every model lists them."""
    centred_on_data: tuple[str, ...] = ()
    """A built-in model's parameters whose priors the data placed, so that no hypothesis about them is weighed."""
    shown: Mapping[str, Shown] = field(default_factory=dict)
    """By declared parameter. If there are any, the results summarise these alone."""
    observations: Observations | None = None
    bounds: Mapping[str, Bounds] = field(default_factory=dict)
    """By declared parameter, for all of them or for none."""
    search: LikelihoodSearch | None = None
    from_likelihood: FromLikelihood | None = None
    groups: tuple[str, ...] = ()
    """The label of each row, where cross-validation leaves out whole groups."""
    arrivals: tuple[str, ...] = ()
    """The label of each row, where the Bayes factor is followed as whole groups accumulate."""
    design: Design | None = None
    """For a formula, the functions of `formulas/` read its quantities and its priors from this."""
    rows: Mapping[str, list[Any]] = field(default_factory=dict)
    """For a formula, these are some rows of each column that it reads, at `shown_positions`."""
    columns: Mapping[str, ColumnsRead] = field(default_factory=dict)
    """For each variable that came from a table, how it was read."""
    hypotheses: tuple[Hypothesis, ...] = ()

    @property
    def constants(self) -> Mapping[str, Any]:
        """The data that --vary may name."""
        names = {name: name for name in self.data if name not in self.internal_data} | dict(self.varied_as)
        return {name: self.data[variable] for name, variable in names.items()}

    @property
    def checksum(self) -> str:
        """A digest of every field, so two models with the same checksum give the same results."""
        return hashlib.sha256(repr(_contents(self)).encode()).hexdigest()

    @property
    def is_formula(self) -> bool:
        return self.design is not None

    @property
    def is_built_in(self) -> bool:
        return self.search is not None

    @property
    def may_sample(self) -> bool:
        return self.existing is None

    def shown_as(self, parameter: str) -> Shown:
        return self.shown.get(parameter, Shown(parameter))

    def program(self) -> Program | None:
        """Return the program, or None if stanc's tree has a form that stancompare does not know."""
        try:
            return read_program(self.tree, self.source)
        except Unreadable:
            return None

    def audit(self, stored: Mapping[str, Array] | None = None, ask: Ask | None = None) -> Audit:
        program = self.program()
        if program is None:
            return unread("this program, since stanc's syntax tree has an unknown form", self.overrides)
        plain = [node.name for node in program.declared("data") if node.sized.type.plain]
        result = audit(program, {name: np.asarray(self.data[name]) for name in plain}, self.overrides, stored, ask)
        if status_of(self.findings) != "ok":
            return replace(result, findings=list(self.findings), correction=None)
        # A model that explains a finding in its own words does not need the audit's.
        explained = {known.code for known in self.findings}
        others = [reported for reported in result.findings if reported.code not in explained]
        return replace(result, findings=[*others, *self.findings])

    def early_record(self) -> ModelResult:
        """Return what can be shown before the fit, which is no finding that a compiled program may yet clear."""
        audit = self.audit()
        return self.record(replace(audit, findings=[]) if audit.has_questions or audit.wants_stored else audit)

    def record(self, audit: Audit) -> ModelResult:
        """Return the model's result as far as the audit alone fills it."""
        evidence = Evidence(
            status=audit.status, log_prior_mass=audit.log_prior_mass, improper=audit.improper, trusted=audit.trusted
        )
        if outcome := audit.outcome:
            names, description = sorted(self.aliases.get(name, name) for name in outcome.names), outcome.description
            if column := self.observations:
                description = description.replace(f"`{column.variable}`", f"`{column.sample.name}`")
            outcome = outcome.model_copy(update={"names": tuple(names), "description": description})
        record = ModelResult(
            evidence=evidence, findings=audit.findings, outcome=outcome, program=self.text, file=self.file
        )
        unfitted = "There is no Bayes factor, since the model was not fitted. See its findings."
        tests = [asked.record(self.name, note=unfitted) for asked in self.hypotheses]
        return self.with_formula(record.model_copy(update={"hypotheses": tests}))

    def with_formula(self, record: ModelResult) -> ModelResult:
        """Put the model's formula, if it has one, into a record."""
        if (design := self.design) is None:
            return record
        terms = [INTERCEPT] if design.tests_intercept and design.formula.has_intercept else []
        terms += [term.label for term in design.formula.terms]
        update = {"formula": design.formula.text, "family": design.family, "terms": terms, "design": design}
        return record.model_copy(update=update | {"prior": self.prior_in_words})


def _contents(value: Any) -> Any:
    """Turn a value into plain ones whose `repr` leaves nothing out, and is the same in every process."""
    if is_dataclass(value):
        return type(value), [_contents(getattr(value, part.name)) for part in fields(value)]
    match value:
        case np.ndarray() if value.dtype != object:
            return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        case np.ndarray():
            return _contents(value.tolist())
        case Mapping():
            return {key: _contents(item) for key, item in value.items()}
        case list() | tuple():
            return [_contents(item) for item in value]
        case set() | frozenset():
            return sorted(value)
    return value
