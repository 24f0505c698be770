"""Plan where the compiled program records each term, and how those numbers add up to the pointwise log likelihood."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.audit.likelihood.record import Likelihood
from stancompare.language import syntax as s
from stancompare.language.rewrite import Probe
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.distributions import Use, recognise
from stancompare.symbolic.evaluate import apply
from stancompare.symbolic.graph import Loop, Origin, is_fork, reads, unwrapped, varies, without_forks
from stancompare.symbolic.terms import Term
from stancompare.symbolic.views import Environment, join

_UNRECORDABLE = "a term whose value cannot be recorded separately for each observation"


class Ledger:
    """A ledger gives each recorded call a run of slots, one for each element, in the order that Stan computes them."""

    def __init__(self, env: Environment) -> None:
        self.env = env
        self.probes: list[Probe] = []
        self.ends = [0]
        self.passes: dict[int, Array] = {}
        """For each probe in a fork, by its number from 1: a zero and the loops' counters for each of its slots."""
        self._sites: dict[Origin, tuple[list[Array], Array]] = {}

    def records(self, term: Term) -> bool:
        return term.origin in self._sites

    def reserve(self, value: s.Expr) -> None:
        """Record each distribution of data in this sum, even where these data never reach it.

        The rewritten program then has the same text for other data, which therefore need no new compile. For the same
        reason, record a prior that only Stan can evaluate, if it is in a branch or a loop.
        """
        call, origin = unwrapped(value), getattr(unwrapped(value), "origin", None)
        if isinstance(call, s.Call) and call.name in ("+", "-"):
            for summand in call.args:
                self.reserve(summand)
        elif origin and origin not in self._sites and (use := recognise(call)) and use.function != "cdf":
            variate = use.call.args[0]
            with suppress(Unknown):
                if (reads(variate) and not varies(variate)) or (use.rule.law is None and origin.scope):
                    self._sites[origin] = self._open(origin, call, use)

    def slots(self, term: Term) -> Array:
        """Return the slot of each row of a term, and record the term from now on."""
        origin = term.origin
        if origin is None or term.trouble:
            raise Unknown(_UNRECORDABLE)
        loops = [frame for frame in origin.scope if isinstance(frame, Loop)]
        if origin not in self._sites:
            self._sites[origin] = self._open(origin, term.view.expr, term.applied.use if term.applied else None)
        passes, first = self._sites[origin]
        rows, matching_pass = join([np.zeros(term.n, int), *(term.view.counters[loop] for loop in loops)], passes)
        if len(rows) != term.n:
            raise Unknown(_UNRECORDABLE)
        return first[matching_pass] + (term.applied.element if term.applied else 0)

    def _open(self, origin: Origin, call: s.Expr, use: Use | None) -> tuple[list[Array], Array]:
        written, loops = recognise(origin.written), [frame for frame in origin.scope if isinstance(frame, Loop)]
        if origin.written.type.rank or (use and not written and any(use.vectorised)):
            raise Unknown(_UNRECORDABLE)
        _, passes = self.env.view(call).enter(without_forks(origin.scope))
        counts = np.bincount(apply(use, passes)[0], minlength=passes.n) if use else np.ones(passes.n, int)
        first = self.ends[-1] + np.cumsum(counts) - counts
        counters = [np.zeros(passes.n, int), *(passes.counters[loop] for loop in loops)]
        if forked := any(map(is_fork, origin.scope)):
            self.passes[len(self.probes) + 1] = np.repeat(np.column_stack(counters), counts, axis=0)
        vectorised = tuple(written.vectorised) if written else ()
        self.probes.append(Probe(origin.statement, origin.written, vectorised, len(loops) if forked else None))
        self.ends.append(self.ends[-1] + int(counts.sum()))
        return counters, first


@dataclass(frozen=True)
class Pointwise:
    """This says how recorded numbers add up to the log likelihood of each unit that LOO leaves out."""

    units: Array
    slots: Array
    weights: Array
    """Unit `units[i]` gets `weights[i]` times the number in slot `slots[i]`."""
    log_jacobian: Array
    """For each unit: from the scale that the program models to the data's own."""
    cells: Array
    """Each unit's first cell."""

    def matrix(self, size: int) -> "scipy.sparse.csr_array":
        return scipy.sparse.csr_array((self.weights, (self.units, self.slots)), shape=(len(self.cells), size))

    def of_units(self, terms: Array) -> Array:
        """Map recorded numbers (draw, slot) to the log likelihood (draw, unit), without `log_jacobian`."""
        if np.array_equal(self.units, np.arange(len(self.cells))):  # as is usual, and much faster
            in_order = np.array_equal(self.slots, np.arange(terms.shape[1]))
            return (terms if in_order else terms.take(self.slots, axis=1)) * self.weights
        return (self.matrix(terms.shape[1]) @ terms.T).T

    def grouped(self, groups: Array) -> "Pointwise":
        """Merge the units of each group, to be left out together. A group of -1 is never left out."""
        kept = groups >= 0
        _, first, group_of = np.unique(groups[kept], return_index=True, return_inverse=True)
        number = np.full(len(groups), -1)
        number[kept] = np.argsort(np.argsort(first))[group_of]
        rows, cells = kept[self.units], self.cells[kept][np.sort(first)]
        log_jacobian = np.bincount(number[kept], self.log_jacobian[kept])
        return Pointwise(number[self.units[rows]], self.slots[rows], self.weights[rows], log_jacobian, cells)


def pointwise(likelihood: Likelihood, ledger: Ledger) -> Pointwise:
    """Split the log likelihood into the smallest units that the program's terms allow."""
    slots = np.concatenate([ledger.slots(share.term)[share.rows] for share in likelihood.shares])
    cells, units = np.unique(np.concatenate([share.unit for share in likelihood.shares]), return_inverse=True)
    log_jacobian = np.zeros(len(cells))
    for claim in likelihood.claims:
        np.add.at(log_jacobian, np.searchsorted(cells, claim.unit), claim.log_jacobian)
    return Pointwise(units, slots, np.concatenate([share.weight for share in likelihood.shares]), log_jacobian, cells)
