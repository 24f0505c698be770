"""Plan where the compiled program records each term, and how those numbers add up to the pointwise log likelihood."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import scipy

from stancompare.arrays import Array
from stancompare.audit.likelihood.record import Likelihood
from stancompare.language import syntax as s
from stancompare.language.rewrite import Probe
from stancompare.symbolic.canonical import Unknown, sizes
from stancompare.symbolic.distributions import Use, recognise
from stancompare.symbolic.evaluate import apply
from stancompare.symbolic.graph import Loop, Origin, is_fork, reads, unwrapped, varies, without_forks
from stancompare.symbolic.terms import Term
from stancompare.symbolic.views import Environment, join, keys

_UNRECORDABLE = "a term whose value cannot be recorded separately for each observation"


class Ledger:
    """A ledger gives each recorded call a run of slots, one for each element, in the order that Stan computes them."""

    def __init__(self, env: Environment) -> None:
        self.env = env
        self.probes: list[Probe] = []
        self.ends = [0]
        self._passes: dict[int, Array] = {}
        """For each forked or conditional probe, by its number: a zero and the loops' counters at each slot."""
        self._conditional_sites: dict[Origin, tuple[list[Array], Array]] = {}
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

    def tables(self, units: "Pointwise | None" = None, *, in_order: bool = False) -> dict[int, Array]:
        """Return the data that the probes need. Conditional terms are given all observations outside their unit.

        Each observation is a unit unless `units` are given. With `in_order`, only the earlier units are given.
        """
        tables, unit = dict(self._passes), np.arange(self.ends[-1])
        if units is not None:
            unit[:], unit[units.slots] = -1, units.units
        for number, passes in self._passes.items():
            if self.probes[number - 1].conditional:
                calls, within = keys(list(passes.T), len(passes)), unit[self.ends[number - 1] : self.ends[number]]
                order = np.lexsort([-within, calls])
                positions = order - np.searchsorted(calls, calls) + 1
                tables[number] = np.column_stack([positions, within[order] * (not in_order)])
        return tables

    def slots(self, term: Term, *, conditional: bool = False) -> Array:
        """Return the slot of each row of a term, or the first of its `conditional` ones. Record them from now on."""
        origin, sites = term.origin, self._conditional_sites if conditional else self._sites
        if origin is None or term.trouble:
            raise Unknown(_UNRECORDABLE)
        loops = [frame for frame in origin.scope if isinstance(frame, Loop)]
        if origin not in sites:
            sites[origin] = self._open(origin, term.view.expr, term.applied.use if term.applied else None, conditional)
        passes, first = sites[origin]
        rows, matching_pass = join([np.zeros(term.n, int), *(term.view.counters[loop] for loop in loops)], passes)
        if len(rows) != term.n:
            raise Unknown(_UNRECORDABLE)
        return first[matching_pass] + (term.applied.element if term.applied else 0)

    def _open(
        self, origin: Origin, call: s.Expr, use: Use | None, conditional: bool = False
    ) -> tuple[list[Array], Array]:
        written, loops = recognise(origin.written), [frame for frame in origin.scope if isinstance(frame, Loop)]
        if origin.written.type.rank or (use and not written and (conditional or any(use.vectorised))):
            raise Unknown(_UNRECORDABLE)
        _, passes = self.env.view(call).enter(without_forks(origin.scope))
        counts = np.bincount(apply(use, passes)[0], minlength=passes.n) if use else np.ones(passes.n, int)
        if use and conditional:
            counts = passes.integers(sizes(use.call.args[0])[0])
        first = self.ends[-1] + np.cumsum(counts) - counts
        counters = [np.zeros(passes.n, int), *(passes.counters[loop] for loop in loops)]
        if (forked := any(map(is_fork, origin.scope))) or conditional:
            self._passes[len(self.probes) + 1] = np.repeat(np.column_stack(counters), counts, axis=0)
        vectorised = tuple(written.vectorised) if written else ()
        self.probes.append(
            Probe(origin.statement, origin.written, vectorised, len(loops) if forked else None, conditional)
        )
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
    conditional: bool = False
    """Whether some terms are given the other observations, so that the units' terms do not add up to the likelihood."""

    def matrix(self, size: int) -> "scipy.sparse.csr_array":
        return scipy.sparse.csr_array((self.weights, (self.units, self.slots)), shape=(len(self.cells), size))

    def of_units(self, terms: Array) -> Array:
        """Map recorded numbers (draw, slot) to the log likelihood (draw, unit), without `log_jacobian`."""
        if np.array_equal(self.units, np.arange(len(self.cells))):  # as is usual, and much faster
            in_order = np.array_equal(self.slots, np.arange(terms.shape[1]))
            return (terms if in_order else terms.take(self.slots, axis=1)) * self.weights
        return (self.matrix(terms.shape[1]) @ terms.T).T

    def holders(self, finest: "Pointwise") -> Array:
        """Return the unit that holds each of the `finest` units, or -1 for one that is never left out."""
        of_slot, holders = np.full(finest.slots.max(initial=0) + 1, -1), np.full(len(finest.cells), -1)
        of_slot[self.slots] = self.units
        holders[finest.units] = of_slot[finest.slots]
        return holders

    def grouped(self, groups: Array) -> "Pointwise":
        """Merge the units of each group, to be left out together. A group of -1 is never left out."""
        kept = groups >= 0
        _, first, group_of = np.unique(groups[kept], return_index=True, return_inverse=True)
        number = np.full(len(groups), -1)
        number[kept] = np.argsort(np.argsort(first))[group_of]
        rows, cells = kept[self.units], self.cells[kept][np.sort(first)]
        log_jacobian = np.bincount(number[kept], self.log_jacobian[kept])
        units = number[self.units[rows]]
        return Pointwise(units, self.slots[rows], self.weights[rows], log_jacobian, cells, self.conditional)


def pointwise(likelihood: Likelihood, ledger: Ledger) -> Pointwise:
    """Split the log likelihood into the smallest units that the program's terms allow."""
    slots = np.concatenate([ledger.slots(share.term)[share.rows] for share in likelihood.shares])
    first_cells = np.concatenate([share.unit for share in likelihood.shares])
    return _by_cell(likelihood, first_cells, slots, np.concatenate([share.weight for share in likelihood.shares]))


def conditionals(likelihood: Likelihood, ledger: Ledger, factors: Pointwise) -> Pointwise:
    """Replace each multivariate normal or t among the `factors` by the density of each of its values given the rest."""
    ids = np.concatenate([joint.ids for joint in likelihood.joint])
    slots = [ledger.slots(joint.term, conditional=True)[joint.rows] + joint.positions for joint in likelihood.joint]
    kept = ~np.isin(first_cells := factors.cells[factors.units], ids)
    weights = np.append(factors.weights[kept], np.ones(len(ids)))
    split = _by_cell(likelihood, np.append(first_cells[kept], ids), np.hstack([factors.slots[kept], *slots]), weights)
    return replace(split, conditional=True)


def units_of_observations(likelihood: Likelihood, cells: Array) -> Array:
    """Give the unit that holds each of `likelihood.ids`, from the sorted first `cells` of the finest units."""
    ids, together = likelihood.ids, np.concatenate([cells[:0], *(claim.unit for claim in likelihood.claims)])
    return np.searchsorted(cells, np.where(np.isin(ids, cells), ids, together))


def _by_cell(likelihood: Likelihood, first_cells: Array, slots: Array, weights: Array) -> Pointwise:
    cells, units = np.unique(first_cells, return_inverse=True)
    of_cells = np.concatenate([np.zeros(0), *(claim.log_jacobian for claim in likelihood.claims)])
    log_jacobian = np.bincount(units_of_observations(likelihood, cells), of_cells, len(cells))
    return Pointwise(units, slots, weights, log_jacobian, cells)
