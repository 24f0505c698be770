"""Record a program's likelihood: which observations it covers, and which rows of which terms belong to each."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubt
from stancompare.audit.likelihood.asking import AskedLikelihood
from stancompare.findings import Code
from stancompare.language.syntax import Place
from stancompare.records import Outcome, OutcomePart
from stancompare.symbolic.graph import Variable, reads, selected_by
from stancompare.symbolic.names import cell_names, named
from stancompare.symbolic.ordering import Dependency, circular
from stancompare.symbolic.terms import Term
from stancompare.symbolic.views import Environment


@dataclass(frozen=True)
class ObservedCells:
    """These observations are accounted for by one normalised form of likelihood."""

    place: Place
    ids: Array
    measure: str
    """What the form is a probability or a density of: `real`, `count`, a kind of censoring, a constrained type..."""
    unit: Array
    """For each, the id of the first cell that it is left out with."""
    log_jacobian: Array
    detail: Array
    """Whatever else must agree between two models: a derived value, a group, an interval's other end."""
    derived: bool = False


def observed_cells(place: Place, ids: Array, measure: str, detail: Array | None = None) -> ObservedCells:
    zeros = np.zeros(len(ids))
    return ObservedCells(place, ids, measure, ids, zeros, zeros if detail is None else detail)


@dataclass(frozen=True)
class LikelihoodRows:
    """These rows of a term add to the log likelihood of `unit`, each with its weight."""

    term: Term
    rows: Array
    unit: Array
    weight: Array


@dataclass(frozen=True)
class JointCells:
    """Each of these observations is at some position in the vector that a row of a multivariate normal or t models."""

    term: Term
    rows: Array
    positions: Array
    ids: Array


@dataclass(frozen=True)
class ValueRange:
    """A range of values is (low, high] among the integers, and an open interval or a point among the reals."""

    low: float
    high: float
    inside: float
    point: bool


@dataclass
class Likelihood:
    """This collects the parts of the likelihood as the audit recognises them."""

    env: Environment
    claims: list[ObservedCells] = field(default_factory=list)
    shares: list[LikelihoodRows] = field(default_factory=list)
    needs: list[Dependency] = field(default_factory=list)
    joint: list[JointCells] = field(default_factory=list)
    """The observations that share a density, and that cross-validation should still leave out one by one."""
    repeated: list[tuple[str, float, int]] = field(default_factory=list)
    """Censored observations that share one limit: the kind of censoring, the limit and their number."""
    windows: list[tuple[Array, Array, Array]] = field(default_factory=list)
    """Units that the user's own terms truncate, each to its (low, high]."""
    regions: list[tuple[ValueRange, list[Term]]] = field(default_factory=list)
    """For observations whose value is branched on: the terms that each range of values would take."""
    mixes: bool = False
    """Whether a mixture has several densities, so that its maximum is not regular."""
    forked: bool = False
    """Whether the parameters choose among the terms, so that a row of a share may add nothing."""
    standardised: Place | None = None
    """Where the outcome is scaled by its own summaries, if it is."""
    asked: list[AskedLikelihood] = field(default_factory=list)
    """The parts that only the compiled program could show to be normalised. Each of their statements is one share."""

    @property
    def ids(self) -> Array:
        return np.concatenate([claim.ids for claim in self.claims] or [np.zeros(0, np.int64)])

    @property
    def variables(self) -> frozenset[Variable]:
        return frozenset(variable for variable, _ in self.env.variable_of(self.ids))

    @property
    def log_jacobian(self) -> float:
        return float(sum(claim.log_jacobian.sum() for claim in self.claims))

    @property
    def size(self) -> int:
        return len(self.ids) + sum(count for _, _, count in self.repeated)

    @property
    def dependent(self) -> bool:
        """Say whether one observation's density depends on another."""
        variables = self.variables
        in_series = any(not part.independent for part in self.asked)
        return in_series or any(need.variables & variables for need in self.needs)

    @property
    def wholly_asked(self) -> AskedLikelihood | None:
        """The one part that the compiled program evaluates, if it is all of the likelihood."""
        alone = len(self.asked) == 1 and len(self.shares) == self.asked[0].chosen.sum()
        return self.asked[0] if alone else None

    def new_units(self, count: int) -> Array:
        """Return ids for observations that have no cell of their own."""
        first = self.env.cell_count + sum(count for _, _, count in self.repeated)
        return first + np.arange(count)

    def check(self) -> None:
        """Raise a doubt unless the claims together are one normalised density."""
        env, ids, variables = self.env, self.ids, self.variables
        unique, count = np.unique(ids, return_counts=True)
        twice = unique[count > 1]
        derived = [claim.ids for claim in self.claims if claim.derived]
        summarised = {variable for cells in derived for variable, _ in env.variable_of(cells)}
        for claim in self.claims:
            if not claim.derived and any(variable in summarised for variable, _ in env.variable_of(claim.ids)):
                twice = np.append(twice, claim.ids)
        if len(twice):
            place = next(claim.place for claim in reversed(self.claims) if np.isin(claim.ids, twice).any())
            message = f"The likelihood uses {cell_names(env, twice)} more than once. Give each observation one density."
            raise Doubt(Code.USED_TWICE, message, place)
        for share in self.shares:
            term = share.term
            chosen = selected_by(term.applied.variate.expr) if term.applied else frozenset()
            if deciding := (term.counted_by | chosen) & variables:
                message = (
                    f"The values of {named(deciding)} decide which observations are modelled, or with what weight."
                )
                raise Doubt(Code.SELECTED_BY_OUTCOME, message, term.place)
        if need := circular(env, ids, self.needs):
            message = (
                f"The distribution of {cell_names(env, need.ids)} is computed from those same observations, "
                "so it need not integrate to 1. It may depend on parameters, covariates and earlier observations."
            )
            raise Doubt(Code.CIRCULAR, message, need.place)

    def outcome(self) -> Outcome:
        env, parts, words = self.env, [repr(sorted(self.repeated))], []
        described: list[OutcomePart] = []
        for variable in sorted(self.variables, key=lambda variable: variable.name):
            rows: dict[str, list[Array]] = {}
            for claim in self.claims:
                position = claim.ids - env.offsets[variable]
                mask = (position >= 0) & (position < env.size(variable))
                values = env.data[variable.name].ravel()[position[mask]] + 0.0
                if mask.any():
                    measure = f"derived {claim.measure}" if claim.derived else claim.measure
                    rows.setdefault(measure, []).append(np.column_stack([position[mask], values, claim.detail[mask]]))
            tables = {measure: np.concatenate(pieces) for measure, pieces in sorted(rows.items())}
            content = [measure.encode() + table[np.argsort(table[:, 0])].tobytes() for measure, table in tables.items()]
            parts.append(hashlib.sha256(b"".join(content)).hexdigest())
            words += [_in_words(variable, measure, len(table), env.size(variable)) for measure, table in tables.items()]
            described += [_part(variable, measure, table) for measure, table in tables.items()]
        words += [f"{count} {kind} {limit:g}" for kind, limit, count in sorted(self.repeated)]
        key = hashlib.sha256(repr(sorted(parts)).encode()).hexdigest()[:20]
        names = tuple(sorted(variable.name for variable in self.variables))
        read = {variable.name for share in self.shares for variable in reads(share.term.view.expr)}
        return Outcome(
            key=key,
            names=names,
            size=self.size,
            description="; ".join(words),
            parts=tuple(described),
            predictors=tuple(sorted((read & env.data.keys()) - set(names))),
        )


def _part(variable: Variable, measure: str, table: Array) -> OutcomePart:
    rows = np.sort(table[:, 0]).astype(int) + 1
    breaks = np.diff(rows) != 1
    runs = zip(rows[np.r_[True, breaks]], rows[np.r_[breaks, True]], strict=True)
    text = ",".join(f"{first}-{last}" if last > first else str(first) for first, last in runs)
    is_plain = not (measure.startswith("derived") or table[:, 2].any())
    return OutcomePart(variable=variable.name, measure=measure, rows=text, is_plain=is_plain)


def _in_words(variable: Variable, measure: str, count: int, size: int) -> str:
    values = "1 value" if count == 1 else f"{count} values"
    if measure.startswith("derived"):
        return f"{values} computed from `{variable.name}`"
    kind = {"real": "as a density", "count": "as probabilities", "counts": "given their totals"}.get(measure, measure)
    return f"{values if count == size else f'{count} of the {size} values'} of `{variable.name}`, {kind}"
