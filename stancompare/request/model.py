"""One model of a comparison, ready to be sent to a worker: its program, its data and the user's word."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Audit, Overrides, audit, unread
from stancompare.findings import Code, Finding
from stancompare.inputs.fits import ExistingFit
from stancompare.language.reader import Unreadable, read_program
from stancompare.language.source import Source
from stancompare.language.syntax import Program
from stancompare.records import Evidence, ModelResult
from stancompare.request.location_scale import Builtin


@dataclass(frozen=True)
class Model:
    name: str
    text: str
    """As the user wrote it."""
    source: Source
    tree: str
    """From stanc."""
    data: Mapping[str, Any]
    word: Overrides
    builtin: Builtin | None = None
    existing: ExistingFit | None = None
    """Draws that the user already has. Such a model is never sampled."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """For a variable from a table, the name that its columns go by in the whole comparison."""
    averaged: tuple[str, ...] = ()
    """The quantities that are averaged over the models unasked, if every model lists them."""
    variable_data: bool = True

    @property
    def constants(self) -> Mapping[str, Any]:
        """The data that --vary may name."""
        return self.data if self.variable_data else {}

    @property
    def checksum(self) -> str:
        """A digest of every field, so two models with the same checksum give the same results."""
        return hashlib.sha256(repr(_contents(self)).encode()).hexdigest()

    @property
    def may_sample(self) -> bool:
        return self.existing is None

    def program(self) -> Program | None:
        """None if stanc's tree has something that stancompare does not know."""
        try:
            return read_program(self.tree, self.source)
        except Unreadable:
            return None

    def audit(self, stored: Mapping[str, Array] | None = None) -> Audit:
        program = self.program()
        if program is None:
            return unread("this program: stanc's syntax tree has a form that stancompare does not know", self.word)
        plain = [node.name for node in program.declared("data") if node.sized.type.plain]
        result = audit(program, {name: np.asarray(self.data[name]) for name in plain}, self.word, stored)
        return _of_builtin(result, self.builtin) if self.builtin else result

    def record(self, audit: Audit) -> ModelResult:
        """As far as the audit alone fills it."""
        evidence = Evidence(
            status=audit.status, log_prior_mass=audit.log_prior_mass, improper=audit.improper, trusted=audit.trusted
        )
        if outcome := audit.outcome:
            names = tuple(sorted(self.aliases.get(name, name) for name in outcome.names))
            outcome = outcome.model_copy(update={"names": names})
        return ModelResult(evidence=evidence, findings=audit.findings, outcome=outcome, program=self.text)


def _contents(value: Any) -> Any:
    """Turn a value into plain ones whose `repr` leaves nothing out, and is the same in every process."""
    if is_dataclass(value):
        return {part.name: _contents(getattr(value, part.name)) for part in fields(value)}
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


def _of_builtin(result: Audit, model: Builtin) -> Audit:
    made = "the likelihood" if model.prior == "likelihood-interval" else "the median and the median absolute deviation"
    findings = [
        Finding(code=Code.MADE_FROM_DATA, level="note", message=f"The prior is made from the data, by way of {made}.")
    ]
    assert result.outcome is not None
    name = model.sample.name
    outcome = result.outcome.model_copy(
        update={"names": (name,), "description": result.outcome.description.replace("`y`", f"`{name}`")}
    )
    if ties := model.ties():
        return replace(result, findings=[ties], outcome=outcome, correction=None)
    return replace(result, findings=result.findings + findings, outcome=outcome)
