"""The probabilities of intervals as part of a likelihood: censored observations, and truncations written by hand."""

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubt
from stancompare.audit.likelihood.mixtures import weighted
from stancompare.audit.likelihood.record import Likelihood, LikelihoodRows, observed_cells
from stancompare.audit.likelihood.windows import Match, Window, match
from stancompare.audit.suggestions import truncation
from stancompare.findings import Code
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.functions import INF
from stancompare.symbolic.graph import Variable, reads, varies
from stancompare.symbolic.names import named
from stancompare.symbolic.ordering import Dependency
from stancompare.symbolic.terms import UNASKED
from stancompare.symbolic.transforms import Path, paths
from stancompare.symbolic.views import Environment, spread


def is_censoring(window: Window) -> bool:
    """Tell whether data say where an added interval lies, or how many observations it holds."""
    from_data = window.term.counted_by.union(*(reads(end.expr) for end in window.ends))
    return not any(varies(end.expr) for end in window.ends) and bool(from_data or window.term.n > 1)


def add_censored(likelihood: Likelihood, window: Window, observed: frozenset[Variable]) -> None:
    """Add censored observations. Each has a cell of its own as its limit, or is one of several at a shared limit."""
    term, two_sided = window.term, len(window.ends) == 2
    if (term.coefficient < 0).any() or (term.coefficient % 1).any():
        raise weighted(term)
    # `normal_lcdf(-y | -mu, sigma)` is the upper tail, written so that Stan keeps its digits.
    every = list(paths(window.ends[0]))
    is_mirrored = not (two_sided or window.applied.use.rule.discrete) and _is_negated(every, term.n)
    kind = "censored " + ("between limits" if two_sided else "above" if bool(window.low) != is_mirrored else "below")
    other_end = window.ends[-1].constants() if two_sided else np.zeros(term.n)
    ids = np.full(term.n, -1)
    for path in every:
        is_logged = all(step.name in ("log", "log2", "log10", "log1p") for step in path.steps)
        if path.variable.type.rank and (is_logged or is_mirrored):
            ids[path.rows] = path.ids
    _, which, count = np.unique(ids, return_inverse=True, return_counts=True)
    single = (ids >= 0) & (count[which] == 1) & (term.coefficient == 1)
    if (rows := np.flatnonzero(single)).size:
        likelihood.claims.append(observed_cells(term.place, ids[rows], kind, other_end[rows]))
        likelihood.shares.append(LikelihoodRows(term, rows, ids[rows], np.ones(len(rows))))
        likelihood.needs += [Dependency(ids[rows], view.take(rows), term.place) for view in window.applied.arguments]
    if (rows := np.flatnonzero(~single)).size:
        if outcomes := observed & frozenset().union(*(reads(view.expr) for view in window.applied.operands)):
            raise Unknown(f"repeated censoring that depends on {named(outcomes)}")
        rows = rows[spread(term.coefficient[rows].astype(int))[0]]
        likelihood.shares.append(LikelihoodRows(term, rows, likelihood.new_units(len(rows)), np.ones(len(rows))))
        limits = np.column_stack([window.ends[0].constants() * (-1 if is_mirrored else 1), other_end])[rows]
        for (limit, end), number in zip(*np.unique(limits, axis=0, return_counts=True), strict=True):
            words = f"censored below {end:g} and above" if two_sided else kind
            likelihood.repeated.append((words, float(limit), int(number)))


def _is_negated(every: list[Path], rows: int) -> bool:
    """Tell whether each of so many rows is minus a cell."""
    is_whole = sum(len(path.rows) for path in every) == rows
    return is_whole and all([step.name for step in path.steps] == ["neg"] for path in every)


def truncate_censored(likelihood: Likelihood, subtracted: list[Window], trial: Environment) -> list[Window]:
    """Add the subtracted intervals that stand beside a censored observation, row for row. Return the others."""
    for share in list(likelihood.shares):
        term = share.term
        if term.effect and term.applied and not term.is_density and np.array_equal(share.rows, range(term.n)):
            beside = [one for one in subtracted if one.term.effect and one.term.effect.scope == term.effect.scope]
            for pair in match(beside, [term], trial)[0]:
                if len(pair.window_rows) == pair.window.term.n == term.n:
                    add_truncation(likelihood, pair, share.unit[pair.density_rows], trial)
                    subtracted = [one for one in subtracted if one is not pair.window]
    return subtracted


def check_truncated_alike(likelihood: Likelihood) -> None:
    """Raise a doubt if a distribution is truncated where it is observed, and not where it is censored."""
    units = np.concatenate([np.zeros(0, np.int64), *(unit for unit, _, _ in likelihood.windows)])
    shares = [share for share in likelihood.shares if share.term.applied and (share.term.asked == UNASKED).all()]
    densities = [share for share in shares if share.term.is_density]
    truncated = {
        share.term.call.use.family for share in densities if share.term.call.limits or np.isin(share.unit, units).any()
    }
    for share in shares:
        censored = not share.term.is_density and (share.weight > 0).all()
        if censored and share.term.call.use.family in truncated and not np.isin(share.unit, units).all():
            message = (
                "The uncensored observations are truncated, but these censored ones are not, so the probabilities do "
                "not add up to 1. Subtract the log probability of the truncation's range from each censored term too."
            )
            raise Doubt(Code.TRUNCATION, message, share.term.place)


def add_truncation(likelihood: Likelihood, pair: Match, unit: Array, trial: Environment) -> None:
    """Add a subtracted interval that renormalises observations. `unit` has the unit of each matched row."""
    window, rows, place = pair.window, pair.window_rows, pair.window.term.place
    low, high = (end[rows] for end in window.values(trial))
    values = pair.density.call.variate.take(pair.density_rows).within(trial).values()
    tail = pair.density.call.use.function
    least, most = -INF if tail == "lcdf" else values, INF if tail == "lccdf" else values
    above = least > low if window.applied.use.rule.discrete and tail == "density" else least >= low
    inside = above & (most <= high) & (low <= values) & (values <= high)
    if any(varies(end.expr) for end in window.ends) or not inside.all():
        message = (
            "This term renormalises the likelihood to a range that does not always hold the observations. "
            "For counts, `lccdf(L)` leaves out L itself."
        )
        raise Doubt(Code.TRUNCATION, message, place, truncation(window.applied.use, "y", "L", "U"))
    likelihood.shares.append(LikelihoodRows(window.term, rows, unit, -np.ones(len(rows))))
    likelihood.windows.append((unit, low[:, 0], high[:, 0]))
    likelihood.needs += [Dependency(unit, end.take(rows), place) for end in window.ends]
