"""Check that a transform of the outcome is one to one, so that its Jacobian gives a density of the outcome itself."""

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubt
from stancompare.findings import Code
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.evaluate import Applied
from stancompare.symbolic.graph import Variable, reads
from stancompare.symbolic.random_points import bounds
from stancompare.symbolic.terms import Term
from stancompare.symbolic.transforms import Path
from stancompare.symbolic.views import Environment

TURN = 2 * np.pi
USUAL_TURNS = (TURN, 360, 24, 1)
"""A whole turn in radians, degrees, hours and turns."""
MOST_SLOPES = 4_000_000
STEP = 1e-6


def check_angles(term: Term, path: Path, log_slope: Array, env: Environment) -> None:
    """Raise a doubt unless the outcome's range is one period of `von_mises`, over which alone it integrates to 1."""
    positions = path.ids - env.offsets[path.variable]
    observed = env.data[path.variable.name].ravel()[positions]
    low, high = bounds(env, path.variable, positions)
    period, declared = TURN * np.exp(-log_slope.max()), float(np.max(high - low))
    linear = all(step.other or step.name == "neg" for step in path.steps) and np.ptp(log_slope) < 1e-9
    if np.isfinite(declared):
        one_period = declared < 1.5 * period  # a bound may be rounded up
    else:
        one_period = np.isclose(period, USUAL_TURNS, rtol=1e-3).any() and np.abs(observed).max() <= 2 * period
    if not (linear and one_period and fits_one_turn(observed * TURN / period)):
        raise beyond_one_period(term, path.variable)


def fits_one_turn(radians: Array) -> bool:
    return bool(np.ptp(radians) <= 1.001 * TURN)


def beyond_one_period(term: Term, variable: Variable) -> Doubt:
    name = variable.name
    return Doubt(
        Code.PERIODIC_OUTCOME,
        f"`von_mises` integrates to 1 over one period, and the values or the declared bounds of `{name}` do not show "
        "that they span just one. Give angles in radians, and declare bounds that are one period apart. For doubled "
        "angles on the whole circle, write the two peaks as a mixture.",
        term.place,
        f"{name} * pi() / 180 ~ von_mises(mu, kappa);  // for degrees",
    )


def check_standardised(term: Term, rows: Array, path: Path, at: int, trial: Environment) -> None:
    """Raise a doubt unless the parameters can take up step `at`, a shift or a scaling by the outcome's summary.

    If they can, the program is a model of the outcome itself, with a prior that is made from the data. If they cannot,
    the summary has removed a dimension: `y - mean(y)` always adds up to 0, and has no density. They can take it up
    exactly when some change of the parameters shifts, or scales, every quantile of every observation alike.
    """
    some = np.unique(np.linspace(0, len(rows) - 1, 1000).astype(int))
    try:
        quantiles, slopes = _quantiles(term.call.take(rows[some]), path.take(some), at, trial)
        wanted = np.ones(len(quantiles)) if path.steps[at].name in "+-" else quantiles
        miss = float(np.linalg.norm(wanted - slopes @ np.linalg.lstsq(slopes, wanted)[0]) / np.linalg.norm(wanted))
    except (Unknown, np.linalg.LinAlgError):
        miss = np.inf
    if not miss < 1e-4:
        change, free = ("shifted", "intercept") if path.steps[at].name in "+-" else ("scaled", "scale")
        raise Doubt(
            Code.SUMMARY_OF_OUTCOME,
            f"`{path.variable.name}` is {change} by a summary of its own values, and its distribution has no free "
            f"{free} that the audit can find. The likelihood is then not a density of `{path.variable.name}`. "
            f"Add a parameter for the {free}, or use a number that does not come from the outcome.",
            term.place,
        )


def _quantiles(applied: Applied, path: Path, at: int, trial: Environment) -> tuple[Array, Array]:
    """Give three quantiles of each observation just after step `at`, (3 n,), and their slopes, (3 n, parameters)."""
    later = path.steps[at + 1 :]
    read = reads(applied.view.expr)
    free = [variable for variable in trial.parameters if variable in read]
    free = [variable for variable in free if variable.declared.constraint in ("", "ordered", "positive_ordered")]
    width = 1 + sum(map(trial.size, free))
    if applied.limits or width * applied.view.n > MOST_SLOPES:
        raise Unknown("a standardised outcome in a truncated or very large model")
    # The smallest trial point, where a large covariate saturates nothing, and one step from it along each axis.
    points, first = {variable: np.tile(x[:, -1:], width) for variable, x in trial.parameters.items()}, 1
    for variable in free:
        points[variable] += STEP * np.eye(trial.size(variable), width, first)
        first += trial.size(variable)
    env = trial.at(points, width, guess=True)
    law, blocks = applied.within(env).law(), []
    for level in (0.2, 0.5, 0.9):
        values = np.broadcast_to(law.ppf(level), (applied.view.n, width))
        for step in reversed(later):
            values = step.backward(values, env)
        blocks.append(values)
    values = np.vstack(blocks)
    return values[:, 0], (values[:, 1:] - values[:, :1]) / STEP
