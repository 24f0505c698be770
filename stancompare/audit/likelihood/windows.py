"""Recognise terms that are the log probability of an interval, and match them with the densities that they truncate.

Such a term is a censored observation if it is added, and renormalises a truncated density if it is subtracted.
"""

from dataclasses import dataclass

import numpy as np

from stancompare.arrays import Array
from stancompare.language import syntax as s
from stancompare.symbolic.distributions import recognise
from stancompare.symbolic.evaluate import Applied, apply
from stancompare.symbolic.functions import INF
from stancompare.symbolic.random_points import same
from stancompare.symbolic.terms import Term
from stancompare.symbolic.views import Environment, View, cases


@dataclass(frozen=True, eq=False)
class Window:
    """Each row of `term` is log P(low < X <= high) under the matching row of `applied`."""

    term: Term
    applied: Applied
    low: View | None
    high: View | None

    @property
    def ends(self) -> list[View]:
        return [end for end in (self.low, self.high) if end is not None]

    def values(self, env: Environment) -> tuple[Array, Array]:
        low, high = (
            np.full((self.term.n, env.width), default) if end is None else _wide(end.within(env).values(), env)
            for end, default in ((self.low, -INF), (self.high, INF))
        )
        return low, high


@dataclass(frozen=True)
class Match:
    """In a match, each of some rows of a window renormalises the matching row of a density term."""

    window: Window
    window_rows: Array
    density: Term
    density_rows: Array


def as_window(term: Term, trial: Environment) -> Window | None:
    if term.applied and not term.is_density:
        limit = term.applied.variate
        return Window(term, term.applied, *((limit, None) if term.applied.use.function == "lccdf" else (None, limit)))
    expr = term.view.expr
    if not (isinstance(expr, s.Call) and expr.name == "log_diff_exp" and not expr.user):
        return None
    first, second = (_single_call(term.view.operand(arg)) for arg in expr.args)
    if not first or not second or (first.use.family, first.use.function) != (second.use.family, second.use.function):
        return None
    if not same(_signature(first, trial), _signature(second, trial)).all():
        return None
    ends = [second.variate, first.variate]
    return Window(term, first, *(ends if first.use.function == "lcdf" else ends[::-1]))


def _single_call(view: View) -> Applied | None:
    origins = cases(view)
    use = recognise(origins[0][1].expr) if len(origins) == 1 else None
    return (
        apply(use, origins[0][1])[1] if use and use.function in ("lcdf", "lccdf") and not any(use.vectorised) else None
    )


def _wide(values: Array, env: Environment) -> Array:
    return np.broadcast_to(values, (len(values), env.width))


def _signature(applied: Applied, trial: Environment) -> Array:
    """Return rows that are equal exactly when their arguments are the same functions of the parameters."""
    values = [_wide(view.within(trial).values(), trial) for view in applied.arguments]
    mantissa, exponent = np.frexp(np.nan_to_num(np.hstack([np.zeros((applied.view.n, 1)), *values])))
    return np.ldexp(np.round(mantissa, 11), exponent)


def match(
    windows: list[Window], densities: list[Term], trial: Environment
) -> tuple[list[Match], list[tuple[Window, Array]]]:
    """Pair subtracted windows with densities of the same family and arguments, one for one and in the order written.

    Also return the rows of windows without a partner. A set of equal densities is renormalised wholly or not at all.
    """
    matches, unmatched = [], []
    untruncated = [term for term in densities if term.applied and not term.applied.limits]
    for family in dict.fromkeys(window.applied.use.family for window in windows):
        subtracted = [window for window in windows if window.applied.use.family == family]
        partners = [term for term in untruncated if term.call.use.family == family]
        calls = [window.applied for window in subtracted] + [term.call for term in partners]
        signatures = np.vstack([_signature(applied, trial) for applied in calls])
        kind = np.unique(signatures, axis=0, return_inverse=True)[1].ravel()
        source = np.repeat(np.arange(len(calls)), [applied.view.n for applied in calls])
        row = np.concatenate([np.arange(applied.view.n) for applied in calls])
        times = -np.concatenate([window.term.coefficient for window in subtracted])
        n, kinds = len(times), kind.max() + 1
        fractional = np.bincount(kind[:n], times % 1 != 0, kinds) > 0
        balanced = (np.bincount(kind[:n], times, kinds) == np.bincount(kind[n:], minlength=kinds)) & ~fractional
        left = np.repeat(np.arange(n), np.where(balanced[kind[:n]], times, 0).astype(int))
        right = n + np.flatnonzero(balanced[kind[n:]])
        left, right = (side[np.argsort(kind[side], kind="stable")] for side in (left, right))
        for at, window in enumerate(subtracted):
            unmatched.append((window, np.flatnonzero(~balanced[kind[source == at]])))
            for other, density in enumerate(partners, len(subtracted)):
                if (pairs := (source[left] == at) & (source[right] == other)).any():
                    matches.append(Match(window, row[left[pairs]], density, row[right[pairs]]))
    return matches, [(window, rows) for window, rows in unmatched if len(rows)]
