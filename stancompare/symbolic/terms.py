"""The target as a sum of terms, each with a constant coefficient and one row for each time that it is added."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.language import syntax as s
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.dependence import varying
from stancompare.symbolic.distributions import recognise
from stancompare.symbolic.evaluate import Applied, apply, positions
from stancompare.symbolic.functions import COMPARISONS
from stancompare.symbolic.graph import (
    Guard,
    Local,
    Loop,
    Origin,
    Scope,
    Update,
    Variable,
    call,
    reads,
    selected_by,
    selectors,
    unwrapped,
    varies,
    walk,
)
from stancompare.symbolic.intervals import sign
from stancompare.symbolic.trace import Effect
from stancompare.symbolic.views import Environment, View, cases, followable, step, writes

UNASKED, TANGLED = -1, -2


@dataclass(frozen=True, eq=False)
class Term:
    """A term adds each row of `view`, times that row's coefficient, to the log density."""

    view: View
    place: s.Place
    coefficient: Array
    parent: Array
    """Which row of the view that was split each row came from."""
    asked: Array
    """The id of the observation whose value the branches above this row test, or `UNASKED` or `TANGLED`."""
    counted_by: frozenset[Variable] = frozenset()
    """The data that decide its coefficient and how often it is added."""
    variate: s.Expr | None = None
    """The first argument of the user-defined density function that the term stands in, if any."""
    effect: Effect | None = None
    """The statement that adds it to the target."""
    applied: Applied | None = None
    """For a call of a distribution, each row is one element of the call."""
    trouble: Unknown | None = None
    """Why the term could not be split or counted; its rows then mean nothing."""

    @property
    def n(self) -> int:
        return self.view.n

    @property
    def call(self) -> Applied:
        """Return the calls of a distribution, for a term that is known to be one."""
        if self.applied is None:
            raise TypeError(f"`{self.place.text}` is not a call of a distribution")
        return self.applied

    @property
    def origin(self) -> Origin | None:
        return getattr(self.view.expr, "origin", None)

    @property
    def reads(self) -> frozenset[Variable]:
        return reads(self.view.expr) | self.counted_by

    @property
    def is_density(self) -> bool:
        return self.applied is not None and self.applied.use.function == "density"

    @property
    def is_mixture(self) -> bool:
        expr = self.view.expr
        mixes = isinstance(expr, s.Call) and expr.name in ("log_sum_exp", "hmm_marginal") and not expr.user
        return mixes and has_density(expr)

    def take(self, rows: Array, view: View | None = None) -> "Term":
        """Select rows by number or by mask. With `view`, the selected rows stand for that view instead."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        columns = {name: getattr(self, name)[rows] for name in ("coefficient", "parent", "asked")}
        applied = self.applied and self.applied.take(rows)
        return replace(self, view=view or self.view.take(rows), applied=applied, **columns)

    def to(self, view: View, factor: Array | float = 1.0) -> "Term":
        return replace(self, view=view, coefficient=self.coefficient * factor)

    def values(self, env: Environment) -> Array:
        """Evaluate each row with its coefficient: (n, width)."""
        with np.errstate(all="ignore"):
            return self.coefficient[:, None] * (self.applied or self.view).within(env).values()


def whole_term(view: View, place: s.Place) -> Term:
    return Term(view, place, np.ones(view.n), np.arange(view.n), np.full(view.n, UNASKED))


def has_density(expr: s.Expr) -> bool:
    return any((use := recognise(node)) and use.function == "density" for node in walk([expr], through_selectors=False))


@dataclass
class Splitter:
    """A splitter breaks additions to the target into terms, and notes which observations their branches test."""

    observed: frozenset[Variable] = frozenset()
    """The data that may be outcomes. Branches on them are noted in `asked`."""
    trial: float | None = None
    """A value that those branches see in place of every observation."""
    thresholds: set[float] = field(default_factory=set)
    """What those branches have compared observations with."""
    whole_calls: bool = False
    """Whether to stop at any number that the compiled program can record."""

    def target(self, env: Environment, increments: list[Effect]) -> list[Term]:
        terms = []
        for effect in increments:
            start = replace(whole_term(env.view(effect.value), effect.place), effect=effect)
            try:
                terms += self.split(self.enter(start, effect.scope))
            except Unknown as unknown:
                terms.append(_troubled(start, unknown, effect.scope))
        return terms

    def enter(self, term: Term, scope: Scope) -> Term:
        for frame in scope:
            if isinstance(frame, Guard):
                term, holds = self.decide(term, frame.condition)
                term = term.take(holds == frame.holds)
            else:
                term = _counted(term.take(*term.view.enter((frame,))), frame.first, frame.last)
        return term

    def decide(self, term: Term, condition: s.Expr) -> tuple[Term, Array]:
        if varies(condition):
            raise Unknown("a branch whose condition depends on a parameter")
        asked = term.asked.copy()
        holds = self.test(term.view.of(condition), asked)
        return replace(term, asked=asked, counted_by=term.counted_by | (reads(condition) - self.observed)), holds

    def test(self, view: View, asked: Array) -> Array:
        """Say for each row whether a condition holds, and note in `asked` the observations that it tests."""
        expr = unwrapped(view.expr)
        if reads(expr).isdisjoint(self.observed):
            return view.constants() != 0
        match expr:
            case s.Call(name="!"):
                return ~self.test(view.of(expr.args[0]), asked)
            case s.Call(name="&&" | "||"):
                holds = self.test(view.of(expr.args[0]), asked)
                rows = np.flatnonzero(holds == (expr.name == "&&"))
                later = asked[rows]
                holds[rows] = self.test(view.of(expr.args[1]).take(rows), later)
                asked[rows] = later
                return holds
        compared = isinstance(expr, s.Call) and expr.name in COMPARISONS
        name, sides = (expr.name, expr.args) if compared and isinstance(expr, s.Call) else ("!=", (expr, s.integer(0)))
        values = [view.of(side).constants() for side in sides]
        for tested, other in ((0, 1), (1, 0)):
            cells = self.cells(view.of(sides[tested]))
            if cells is not None and reads(sides[other]).isdisjoint(self.observed):
                asked[:] = np.where((asked == UNASKED) | (asked == cells), cells, TANGLED)
                self.thresholds.update(np.unique(values[other]).tolist())
                if self.trial is not None:
                    values[tested] = np.full(view.n, self.trial)
                break
        else:
            asked[:] = TANGLED
        return COMPARISONS[name](*values)

    def cells(self, view: View) -> Array | None:
        """Return the ids of a view's elements, if all are observations as they were given."""
        origins = cases(view)
        if not all(source.expr in self.observed for _, source in origins) or selected_by(view.expr) & self.observed:
            return None
        ids = np.empty(view.n, np.int64)
        for rows, source in origins:
            ids[rows] = view.env.offsets[source.expr] + positions(source)  # type: ignore[index]
        return ids

    def split(self, term: Term) -> list[Term]:
        terms, pending = [], [term.take(*term.view.elements())]
        while pending:
            term = pending.pop()
            if not term.coefficient.all():
                term = term.take(term.coefficient != 0)
            if not term.n:
                continue
            if term.origin is not None:
                term = replace(term, place=term.origin.place, variate=term.variate or term.origin.variate)
            try:
                parts = self.parts(term)
                if parts is None:
                    terms.append(_finished(term))
                pending += reversed(parts or ())
            except Unknown as unknown:
                terms.append(_troubled(term, unknown))
        return [term for term in terms if term.n]

    def parts(self, term: Term) -> list[Term] | None:
        """Return the terms that add up to this one, or None if it is no sum."""
        view, expr = term.view, term.view.expr
        if self.whole_calls and term.origin and not expr.type.rank and getattr(expr, "name", "") != "?:":
            return None
        match expr:
            case Local(stored=True) if not has_density(expr):
                return None
            case Update():
                return list(self.updated(term, expr))
            case s.Call(user=True):
                return None
            case s.Call(name="+" | "-", args=(left, right)):
                return [term.to(view.operand(left)), term.to(view.operand(right), 1 if expr.name == "+" else -1)]
            case s.Call(name="neg", args=(inner,)):
                return [term.to(view.operand(inner), -1)]
            case s.Call(name="sum", args=(inner,)) if inner.type.plain:
                return [term.take(*view.of(inner).elements())]
            case s.Call(name=".*" | "./"):
                return _scaled(term, expr)
            case s.Call(name="log", args=(inner,)):
                return _log_of_product(term, view.operand(inner))
            case s.Call(name="?:", args=(condition, first, second)):
                term, holds = self.decide(term, condition)
                return [term.to(view.of(first, view.at)).take(holds), term.to(view.of(second, view.at)).take(~holds)]
        earlier = step(view)
        return None if earlier is None else [_counted(term.take(*case), *selectors(expr)) for case in earlier]

    def updated(self, term: Term, update: Update) -> Iterator[Term]:
        if not followable(update):
            raise Unknown("a value that is overwritten in a loop, or set in a branch that depends on a parameter")
        # The guards after the last loop are put to `decide`, since they may test an observation.
        scope = update.write.scope
        cut = max((at + 1 for at, frame in enumerate(scope) if isinstance(frame, Loop)), default=0)
        if not any(isinstance(frame, Guard) and reads(frame.condition) & self.observed for frame in scope[cut:]):
            cut = len(scope)
        plain = replace(update, write=replace(update.write, scope=scope[:cut]))
        term = _counted(term, *selectors(plain))
        rows, values = writes(term.view, plain)
        tried = replace(term.take(rows, values), parent=rows)
        written, asked = tried, term.asked.copy()
        for guard in scope[cut:]:
            assert isinstance(guard, Guard)
            written, holds = self.decide(written, guard.condition)
            asked[written.parent] = written.asked
            written = written.take(holds == guard.holds)
        base = term.to(term.view.of(update.base, term.view.at))
        if not update.write.adds:
            written = written.take(np.diff(written.parent, append=term.n) != 0)
            missed = np.setdiff1d(np.arange(term.n), written.parent)
            base = replace(base, asked=asked, counted_by=written.counted_by).take(missed)
        yield base
        yield replace(written, parent=term.parent[written.parent])


def _counted(term: Term, *deciders: s.Expr) -> Term:
    return replace(term, counted_by=term.counted_by.union(*map(reads, deciders)))


def _troubled(term: Term, unknown: Unknown, scope: Scope = ()) -> Term:
    limits = [part for frame in scope for part in vars(frame).values() if isinstance(part, s.Expr)]
    return replace(_counted(term, *limits), trouble=unknown)


def _finished(term: Term) -> Term:
    use = recognise(term.view.expr)
    if use is None or use.function == "cdf":
        return term
    rows, applied = apply(use, term.view)
    return replace(term.take(rows), applied=applied)


def _scaled(term: Term, expr: s.Call) -> list[Term] | None:
    """Split a product with a constant factor, or a square times a scale, which may be a normal kernel."""
    view, divides = term.view, expr.name == "./"
    pairs = [expr.args] if divides else [expr.args[::-1], expr.args]
    for inner, factor in pairs:
        if not varies(factor) and not any(map(recognise, walk([factor], through_selectors=False))):
            values = view.operand(factor).constants()
            return [_counted(term.to(view.operand(inner), 1 / values if divides else values), factor)]
    for inner, factor in pairs:
        squares = [] if factor.type.rank else Splitter().split(whole_term(view.operand(inner), term.place))
        if not all(getattr(part.view.expr, "name", "") == "square" and not part.trouble for part in squares):
            continue
        if squares and (side := sign(view.of(factor))):
            scaled, size = [], factor if side > 0 else call("neg", factor)
            for part in squares:
                root = call(expr.name, s.operands(part.view.expr)[0], call("sqrt", size))
                square = part.view.operand(call("square", root))
                scaled.append(term.take(part.parent).to(square, side * part.coefficient))
            return scaled
    return None


def _log_of_product(term: Term, inner: View) -> list[Term] | None:
    """Split log(a b) into log(a) + log(b), where that separates two parameters."""
    origins = cases(inner) if varies(inner.expr) else []
    if len(origins) != 1 or not isinstance(product := origins[0][1].expr, s.Call) or product.user:
        return None
    view = origins[0][1]
    if product.name == "sqrt":
        return [term.to(view.of(call("log", product.args[0]), view.at), 0.5)]
    if product.name not in (".*", "./") or not all(varying(view.operand(arg)).all() for arg in product.args):
        return None
    if any(sign(view.of(arg)) < 1 for arg in product.args):
        return None
    signs = 1, -1 if product.name == "./" else 1
    return [term.to(view.operand(call("log", arg)), sign) for arg, sign in zip(product.args, signs, strict=True)]
