"""Find the probability that a prior keeps between its parameter's bounds."""

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubt
from stancompare.audit.likelihood.windows import Match
from stancompare.audit.suggestions import bounded_declaration, log_above, number, operands, truncation
from stancompare.findings import Code
from stancompare.language import syntax as s
from stancompare.symbolic.dependence import parameters_of, varying
from stancompare.symbolic.distributions import Argument
from stancompare.symbolic.evaluate import Applied
from stancompare.symbolic.functions import INF, UNARY
from stancompare.symbolic.graph import Variable, call, calls_of, free_loops, varies
from stancompare.symbolic.intervals import Ranges
from stancompare.symbolic.names import cell_names, named
from stancompare.symbolic.random_points import bounds, same
from stancompare.symbolic.terms import Term
from stancompare.symbolic.transforms import MONOTONE, Path
from stancompare.symbolic.views import Environment, View


def limits(path: Path, env: Environment) -> list[View]:
    """Return the declared bounds of a path's cells."""
    declared, positions = path.variable.declared, path.ids - env.offsets[path.variable]
    return [env.cells(path.variable, positions, bound) for bound in (declared.lower, declared.upper) if bound]


def image(path: Path, env: Environment) -> tuple[Array, Array] | None:
    """Return the variate's range as each cell runs between its bounds, or None unless the map is one to one there."""
    low, high = bounds(env, path.variable, path.ids - env.offsets[path.variable])
    for step in path.steps:
        if step.other is None:
            least, most = MONOTONE[step.name].domain or UNARY[step.name].domain
            if (low < least).any() or (high > most).any():
                return None
        elif step.may_flip and (np.isfinite(low).any() or np.isfinite(high).any()):
            return None
        with np.errstate(all="ignore"):
            ends = step.forward(low, env), step.forward(high, env)
        low, high = np.minimum(*ends), np.maximum(*ends)
    return low, high


def quantiles(applied: Applied, shares: Array, low: Array, high: Array) -> Array:
    """Return the quantiles of each row's distribution once it is cut to the range from `low` to `high`."""
    law, (first, last) = applied.law(), applied.window()
    low, high = np.maximum(low, first), np.minimum(high, last)
    x = law.ppf(law.cdf(low) + shares * (law.cdf(high) - law.cdf(low)))
    if (upper := law.sf(low) < 0.5).any():
        x = np.where(upper, law.isf(law.sf(high) + shares * (law.sf(low) - law.sf(high))), x)
    return x


def log_kept(
    term: Term, path: Path, trial: Environment, renormalised: list[Match], ends: tuple[Array, Array] | None = None
) -> Array:
    """Return the log mass of each cell's density between its bounds, which must not depend on parameters: (cells,).

    `ends` gives the range of the variate, where the bounds of the path's cells do not.
    """
    applied = term.call.take(path.rows).within(trial)
    n, rule = len(path.ids), applied.use.rule
    ends = ends or image(path, trial)
    assert ends is not None
    low, high = (np.broadcast_to(end, (n, trial.width)) for end in ends)
    if rule.variate == "angle":
        if not same(high - low, 2 * np.pi).all():
            message = f"`von_mises` is periodic, so {cell_names(trial, path.ids)} needs bounds that are 2 pi apart."
            instead = bounded_declaration(path.variable, trial.shapes[path.variable], "lower=-pi(), upper=pi()")
            raise Doubt(Code.PARAMETER_DEPENDENT_CUT, message, term.place, instead)
        return np.zeros(n)

    if _may_close(applied) or _may_collapse(applied):
        message = (
            f"For some values of the parameters, the limits or the scale of the prior of {cell_names(trial, path.ids)} "
            "may leave it no possible value. Declare bounds that rule out those values of the parameters."
        )
        raise Doubt(Code.REJECTED_MASS, message, term.place)

    moving_bounds = _any_varying([*limits(path, trial), *(step.other for step in path.steps if step.other)], n)
    moving_law = _any_varying(applied.arguments + applied.limits, n)
    support_arguments = [applied.arguments[end.position] for end in rule.support if isinstance(end, Argument)]
    moving_support = _any_varying(support_arguments + applied.limits, n)
    (first, last), (least, most) = applied.window(), applied.support()
    first, last = np.maximum(first, least), np.minimum(last, most)
    fixed = ~(moving_bounds | moving_support)
    open_below = (low == -INF).all(axis=1) | same(low, first) | (fixed & (low <= first).all(axis=1))
    open_above = (high == INF).all(axis=1) | same(high, last) | (fixed & (high >= last).all(axis=1))
    if not path.steps and moving_support.any():
        # A support that moves loses nothing while it stays inside the bounds, as `uniform(0, p)` does inside 0 to 1.
        ranges, declared, use = Ranges(trial, {}), path.variable.declared, applied.use
        starts, stops = (
            [end for end in side if end is not s.NO_LIMIT]
            for side in zip(use.support, use.limits or use.support, strict=True)
        )
        open_below |= any(declared.lower and ranges.in_order(declared.lower, start) for start in starts)
        open_above |= any(declared.upper and ranges.in_order(stop, declared.upper) for stop in stops)

    kept = np.where(open_below & open_above, 0.0, np.nan)
    if rule.centre is not None and not applied.limits and np.isnan(kept).any():
        centre = applied.arguments[rule.centre.position].values() if isinstance(rule.centre, Argument) else rule.centre
        kept[(same(low, centre) & open_above) | (same(high, centre) & open_below)] = -np.log(2)
    if (rows := np.flatnonzero(np.isnan(kept) & ~(moving_bounds | moving_law))).size:
        kept[rows] = applied.take(rows).log_probability(low[rows, :1], high[rows, :1])[:, 0]
    for match in renormalised:
        if match.density is term:
            _, in_path, in_match = np.intersect1d(path.rows, match.density_rows, return_indices=True)
            start, end = (values[match.window_rows[in_match]] for values in match.window.values(trial))
            below = same(np.maximum(start, first[in_path]), np.maximum(low, first)[in_path])
            kept[in_path] = np.where(
                below & same(np.minimum(end, last[in_path]), np.minimum(high, last)[in_path]), 0.0, np.nan
            )
    if not np.isfinite(kept).all():
        raise _dependent_cut(term, applied, path, np.flatnonzero(~np.isfinite(kept)))
    return kept


def kept_by_parent(term: Term, path: Path, env: Environment) -> View | None:
    """Return the log mass, where a parameter bounds a fixed distribution: `real<lower=a> b; b ~ normal(0, 1);`.

    That orders two priors. It cannot be censoring, whose limit is data and whose distribution has the parameters.
    """
    use, declared = term.call.use, path.variable.declared
    arguments, ends = use.call.args[1:], [end for end in (declared.lower, declared.upper) if end]
    if path.steps or use.limits or use.rule.law is None or use.rule.variate != "real" or any(map(varies, arguments)):
        return None
    if sum(map(varies, ends)) != 1 or any(operand.type.rank or free_loops(operand) for operand in (*arguments, *ends)):
        return None

    def tail(function: str, end: s.Expr) -> s.Call:
        return s.Call(s.REAL, f"{use.family}_{function}", (end, *arguments))

    if len(ends) == 1:
        return View(env, tail("lccdf" if declared.lower else "lcdf", ends[0]), len(path.ids))
    return View(env, call("log_diff_exp", tail("lcdf", ends[1]), tail("lcdf", ends[0])), len(path.ids))


def _may_close(applied: Applied) -> bool:
    """Say whether `T[,]` may leave nothing of a distribution, for some values of the parameters."""
    if not any(map(varies, applied.use.limits)):
        return False
    sides = zip(applied.use.support, applied.use.limits, strict=True)
    lows, highs = ([end] if limit is s.NO_LIMIT else [end, limit] for end, limit in sides)
    ranges = Ranges(applied.view.env, {})
    return not all(ranges.in_order(low, high) for low in lows for high in highs)


def _may_collapse(applied: Applied) -> bool:
    """Say whether a clipped scale or width may be exactly 0 over a whole region, which looks to Stan like underflow."""
    ranges, args = Ranges(applied.view.env, {}), applied.use.call.args
    return any(
        kind in ("positive", "above")
        and calls_of(arg, {"fmax", "step", "int_step", "floor", "round"})
        and ranges.of(arg)[0] <= (ranges.of(before)[1] if kind == "above" else 0)
        for kind, before, arg in zip(applied.use.rule.arguments.split(), args, args[1:], strict=False)
    )


def _any_varying(views: list[View], n: int) -> Array:
    return np.any([np.zeros(n, bool), *map(varying, views)], axis=0)


def _dependent_cut(term: Term, applied: Applied, path: Path, rows: Array) -> Doubt:
    env = applied.view.env
    parents = frozenset().union(*map(parameters_of, applied.arguments + applied.limits + limits(path, env)))
    if not parents:
        message = f"The prior of {cell_names(env, path.ids[rows])} has no mass between its bounds."
        return Doubt(Code.PARAMETER_DEPENDENT_CUT, message, term.place)
    return Doubt(
        Code.PARAMETER_DEPENDENT_CUT,
        f"The bounds of {cell_names(env, path.ids[rows])} cut off a share of its distribution that depends on "
        f"{named(parents)}. The audit cannot tell a prior that lacks its truncation from a censored observation.",
        term.place,
        f"{truncated(term, path, env)}  // if it is a prior\n"
        f"target += {log_above(applied.use, 'limit')};  // if it is censored: for each one, in place of the parameter",
    )


def truncated(term: Term, path: Path, env: Environment) -> str:
    """Return the statement with the truncation that its bounds imply."""
    applied, declared = term.call.take(path.rows).within(env), path.variable.declared
    (low, high), (first, last) = image(path, env) or (-INF, INF), applied.window()
    ends = []
    for bound, values in ((declared.lower, np.maximum(low, first)), (declared.upper, np.minimum(high, last))):
        if len(distinct := np.unique(values)) == 1:
            ends.append(number(distinct[0]))
        else:
            ends.append(bound.name if isinstance(bound, Variable) and not (bound.type.rank or path.steps) else "limit")
    return truncation(applied.use, operands(applied.use)[0], *ends)
