"""Recognise a likelihood that stands in forks: branches whose condition depends on a parameter, as at a change point.

Each arm of a fork is read as if it were always taken. If in every pass both arms are a normalised likelihood of the
same observations and nothing else, then so is the fork, whichever arm the parameters choose.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.likelihood.record import Likelihood
from stancompare.language import syntax as s
from stancompare.symbolic.canonical import ONE, Unknown
from stancompare.symbolic.graph import (
    Guard,
    Loop,
    Scope,
    Unset,
    Update,
    Variable,
    is_fork,
    reads,
    unwrapped,
    without_forks,
)
from stancompare.symbolic.ordering import Dependency
from stancompare.symbolic.trace import Effect
from stancompare.symbolic.views import Environment, View, join

ReadArm = Callable[[list[Effect]], Likelihood]
"""Gives the likelihood that some statements are, or raises `Unknown` if they are anything more."""


@dataclass(frozen=True)
class Fork:
    """Statements whose two arms are each a likelihood of the same observations."""

    effects: list[Effect]
    arms: list[Likelihood]
    condition: Dependency
    chosen_by: frozenset[Variable]
    """What the condition reads, apart from outcomes."""

    @property
    def variables(self) -> list[Variable]:
        return list(self.arms[0].variables)

    def add_to(self, likelihood: Likelihood) -> None:
        likelihood.claims += self.arms[0].claims
        likelihood.needs.append(self.condition)
        likelihood.forked |= bool(self.arms[0].claims)
        for arm in self.arms:
            for share in arm.shares:
                term = replace(share.term, counted_by=share.term.counted_by | self.chosen_by)
                likelihood.shares.append(replace(share, term=term))
            likelihood.needs += arm.needs
            likelihood.mixes |= arm.mixes
            likelihood.standardised = likelihood.standardised or arm.standardised


def forks(increments: list[Effect], env: Environment, read_arm: ReadArm, observed: frozenset[Variable]) -> list[Fork]:
    """Find the outermost forks that are a likelihood. `read_arm` deals with those that are nested in them."""
    under: dict[s.Expr, list[Effect]] = {}
    for effect in increments:
        conditions = {guard and guard.condition for guard in map(_outermost, by_branch(effect))}
        if len(conditions) == 1 and (condition := conditions.pop()):
            under.setdefault(condition, []).append(effect)
    found = []
    for effects in under.values():
        with suppress(Unknown):  # the statements are then doubted, and put to the compiled program
            found.append(_fork(effects, env, read_arm, observed))
    return found


def by_branch(effect: Effect) -> list[Effect]:
    """Restate the addition of a number that each arm of a fork sets, as a function's `return` does, as one in each."""
    value, branches = unwrapped(effect.value), []
    while isinstance(value, Update) and not value.type.rank and not value.write.adds:
        branches.append(replace(effect, scope=effect.scope + value.write.scope, value=value.write.value))
        value = unwrapped(value.base)
    paths = [branch.scope[len(effect.scope) :] for branch in branches]
    in_forks = all(path and all(map(is_fork, path)) for path in paths)
    overwritten = sum(long[: len(short)] == short for short in paths for long in paths) > len(paths)
    return branches if branches and in_forks and not overwritten and isinstance(value, Unset) else [effect]


def unforked(increments: list[Effect]) -> dict[Effect, list[Guard]]:
    """Give each statement as if every fork led to it, with the branches of the forks that do."""
    return {
        replace(branch, scope=without_forks(branch.scope)): list(filter(is_fork, branch.scope))
        for effect in increments
        for branch in by_branch(effect)
    }


def _outermost(effect: Effect) -> Guard | None:
    return next((frame for frame in effect.scope if is_fork(frame)), None)


def _fork(effects: list[Effect], env: Environment, read_arm: ReadArm, observed: frozenset[Variable]) -> Fork:
    statements: dict[bool, list[Effect]] = {True: [], False: []}
    for effect in (branch for whole in effects for branch in by_branch(whole)):
        guard = _outermost(effect)
        assert guard is not None
        at = effect.scope.index(guard)
        around, condition = effect.scope[:at], guard.condition
        statements[guard.holds].append(replace(effect, scope=around + effect.scope[at + 1 :]))
    passes = env.view(ONE).enter(around)[1]
    arms = [read_arm(arm if passes.n else []) for arm in statements.values()]
    (pass_of_cell, first), (other_pass, second) = (_covered(arm, passes, around) for arm in arms)
    if not np.array_equal(pass_of_cell, other_pass) or first != second:
        raise Unknown("a fork whose arms are likelihoods of different observations")
    need = Dependency(np.sort(arms[0].ids), passes.take(pass_of_cell).of(condition), effects[0].place)
    return Fork(effects, arms, need, reads(condition) - observed)


def _covered(arm: Likelihood, passes: View, around: Scope) -> tuple[Array, list[tuple[object, ...]]]:
    """Give for each observation, in the order of their ids, the pass that covers it and how it is covered."""
    loops = [frame for frame in around if isinstance(frame, Loop)]
    if arm.repeated or any(share.term.trouble for share in arm.shares):
        raise Unknown("a fork whose observations cannot be matched")
    of_passes = [np.zeros(passes.n, int), *(passes.counters[loop] for loop in loops)]
    pairs = [np.zeros((2, 0), int)]
    for share in arm.shares:
        counters = (share.term.view.counters[loop][share.rows] for loop in loops)
        rows, matching = join([np.zeros(len(share.rows), int), *counters], of_passes)
        pairs.append(np.array([share.unit[rows], matching]))
    units, pass_of_unit = np.unique(np.hstack(pairs), axis=1)
    if len(np.unique(units)) < len(units):
        raise Unknown("an observation whose terms are in several passes through a fork")
    how = sorted(
        (*cell, claim.measure, claim.derived)
        for claim in arm.claims
        for cell in zip(
            *(part.tolist() for part in (claim.ids, claim.unit, claim.log_jacobian, claim.detail)), strict=True
        )
    )
    return pass_of_unit[np.searchsorted(units, [cell[1] for cell in how])], how
