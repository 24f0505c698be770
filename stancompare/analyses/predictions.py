"""One model's prior and posterior predictive draws, and the checks on them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from stancompare.analyses.from_prior import prior_sample
from stancompare.analyses.kept import keep_prior
from stancompare.arrays import MOST_KEPT, Array, Arrays, stacked
from stancompare.audit import infinite_variance, replicate, sources
from stancompare.findings import Finding
from stancompare.fitting import Fitted, Unavailable
from stancompare.formulas import FAMILIES, misfits
from stancompare.records import Check, Predictive
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.distributions import recognise
from stancompare.symbolic.evaluate import MANY_DRAWS
from stancompare.symbolic.functions import elementwise, reduction
from stancompare.symbolic.graph import walk
from stancompare.symbolic.intervals import Ranges
from stancompare.symbolic.transforms import Chooser
from stancompare.symbolic.views import View
from stancompare.validation import LogLik, loo_weights

MOST_DRAWS, ENOUGH_DRAWS = 4000, 1000
STAND_INS = 500
"""How many evenly spaced observations stand for a data set that is too large to replicate whole."""
FEWEST_FOR_SHAPE = 5
FEWEST_FOR_WEIGHTS = 100
NOTICEABLE = 0.005
"""Leaving out this share of the draws can change a p-value's second decimal, which is the last that is shown."""
BLOCK = 500_000
"""So many numbers at a time bound the memory, and stay within the processor's cache."""


class Simulated(NamedTuple):
    values: Array
    """(draws, observations)"""
    moments: dict[str, Array] | None = None
    """Each observation's predictive mean, and its variance from noise and from the parameters, if they are known."""


Simulate = Callable[[Array, int], Simulated]
"""Makes new data from points (draw, k) and the number of one of several independent replicates."""


def predict(fitted: Fitted, log_lik: LogLik | None, arrays: Arrays) -> Predictive:
    """Return the predictive checks, and add the predictive draws to `arrays`."""
    analysis, outcome = fitted.audit.analysis, fitted.audit.outcome
    if not fitted.converged:
        return Predictive(note="The sampler failed its checks.")
    prior_points = prior_sample(fitted)
    keep_prior(fitted, prior_points, log_lik, arrays)
    if analysis is None or outcome is None or len(outcome.names) != 1:
        return Predictive(note="Predictions need one known outcome variable.")
    env, likelihood = analysis.env, analysis.likelihood
    name, column = outcome.names[0], fitted.model.observations
    variable = next(variable for variable in env.offsets if variable.name == name)
    whole = env.offsets[variable] + np.arange(env.size(variable))
    every = np.sort(likelihood.ids) if analysis.whole_likelihood else whole
    count = len(every) if len(every) * MOST_DRAWS <= MOST_KEPT else STAND_INS
    chosen = _evenly(count, len(every))
    cells = every[chosen]
    observed = env.data[name].ravel()[cells - env.offsets[variable]].astype(float)

    # ArviZ pairs each replicate with the log likelihood at its draw, so none is dropped while that is kept.
    step = 1 if "log_likelihood" in arrays.draws else -(-len(fitted.points) // MOST_DRAWS)
    thinned = fitted.fit.draws[:, ::step]
    points = np.concatenate(thinned)
    given = _given(fitted, name, chosen, len(every))
    pair = [given(points, which) for which in (0, 1)] if given else []
    # The draws at which `y_rep` is not lost are no fair sample, so then the model block makes the replicates.
    cause = fitted.compiled.why_lost(points) if any(np.isnan(each.values).any() for each in pair) else None
    if not all(np.isfinite(each.values).all() for each in pair):
        given, pair = None, []
    try:
        simulate = given or _derived(fitted, cells)
        first = pair[0] if pair else simulate(points, 0)
    except Unknown as unknown:
        if fitted.model.is_formula:
            return Predictive(note="A censored outcome is not replicated, since the censoring itself has no model.")
        advice = f"The block {cause}." if cause else "Add `y_rep` to `generated quantities`."
        return Predictive(note=f"New data cannot be derived for {unknown}. {advice}")
    if not np.isfinite(first.values).all():
        return Predictive(note="Some replicated values are not finite.")

    label = column.sample.name if column else name
    arrays.draws["posterior_predictive"] = {label: _to_keep(first.values).reshape(*thinned.shape[:2], -1)}
    arrays.observed = {label: observed}
    moments = first.moments or _moments(first.values, (pair[1] if pair else simulate(points, 1)).values)
    arrays.tables["predictive"] = {"observed": observed, **moments}
    # LOO-PIT would need replicates given the other values. Those of a multivariate density are drawn all at once.
    if log_lik and len(log_lik.labels) == len(every) and not log_lik.conditional:
        stride = _stride(first.values)
        if kept := arrays.draws.get("log_likelihood"):
            values = kept["log_lik"].reshape(len(points), -1)[::stride, chosen]
            if count == len(every):
                kept[label] = kept.pop("log_lik")  # which is how ArviZ finds the observations that it is of
        elif len(every) * FEWEST_FOR_WEIGHTS <= fitted.settings.budget.evaluations // 10:
            stride = max(1, len(points) // max(FEWEST_FOR_WEIGHTS, MOST_KEPT // len(every)))
            values = np.vstack([block[:, chosen] for block in log_lik.at(points[::stride])])
        else:
            values = None
        if values is not None and np.isfinite(values).all():
            probabilities = _loo_pit(first.values, observed, values, stride, fitted.settings.seed)
            arrays.tables["predictive"]["loo_pit"] = probabilities
    notes = [f"{len(cells)} evenly spaced observations stand for all {len(every)}."] if len(cells) < len(every) else []
    prior = _from_prior(fitted, prior_points, simulate)
    if isinstance(prior, Unavailable):
        notes.append(prior.reason)
    else:
        arrays.draws["prior_predictive"] = {label: _to_keep(prior)[None]}
        if not isinstance(prior_points, Unavailable) and (dropped := 1 - len(prior) / len(prior_points)) >= NOTICEABLE:
            notes.append(f"{dropped:.1%} of the prior predictive draws overflow or throw an error, and are left out.")
    checked = first.values[:: _stride(first.values)]
    return Predictive(
        source="y_rep" if given else "derived",
        checks=[_check(name, of, observed, prior, checked) for name, of in _statistics(observed).items()],
        infinite_variance=infinite_variance(likelihood, Ranges(env, {})) or _heavy(fitted),
        centred=first.moments is not None,
        note=" ".join(notes) or None,
    )


def on_misfit(fitted: Fitted, arrays: Arrays) -> list[Finding]:
    """Name the formula or the family that would mend what a formula's replicates miss."""
    model, kept = fitted.model, list(arrays.draws.get("posterior_predictive", {}).values())
    if model.design is None or model.observations is None or not kept:
        return []
    replicates = np.concatenate(kept[0]).astype(float)
    rows = _evenly(replicates.shape[1], len(model.observations.sample.values))
    return list(misfits(model.design, model.data, rows, replicates))


def _evenly(count: int, total: int) -> Array:
    return np.linspace(0, total - 1, count).round().astype(int)


def _heavy(fitted: Fitted) -> str | None:
    return FAMILIES[design.family].infinite_variance if (design := fitted.model.design) else None


def _to_keep(replicates: Array) -> Array:
    """Halve a large array by single precision, if its rounding is under a ten-thousandth of each column's spread."""
    if replicates.size <= BLOCK:
        return replicates
    single, some = replicates.astype(np.float32), slice(None, None, 1 + len(replicates) // 100)
    is_close = np.abs(single[some] - replicates[some]) <= 1e-4 * replicates[some].std(axis=0)
    return single if is_close.all() and np.isfinite(single).all() else replicates


def _stride(replicates: Array) -> int:
    """Return a step between draws that leaves enough for a probability, and all of them where that is cheap."""
    return max(1, min(replicates.size // BLOCK, len(replicates) // ENOUGH_DRAWS))


def _given(fitted: Fitted, name: str, chosen: Array, size: int) -> Simulate | None:
    """Use the program's own replicates, unless they may be on another scale than the outcome."""
    assert fitted.audit.analysis is not None
    likelihood = fitted.audit.analysis.likelihood
    quantities = next(fitted.compiled.quantities(fitted.points[:1]))
    replicated = [key for key in (f"{name}_rep", "y_rep") if key in quantities and quantities[key].size == size]
    uses = filter(None, map(recognise, walk(share.term.view.expr for share in likelihood.shares)))
    variates = walk((use.call.args[0] for use in uses if use.function == "density"), through_selectors=False)
    transformed = any(elementwise(node) or reduction(node) for node in variates)
    if not replicated or transformed or any("censored" in claim.measure for claim in likelihood.claims):
        return None

    def simulate(points: Array, which: int) -> Simulated:
        # A row's random numbers follow from its position, so other positions give independent ones.
        blocks = fitted.compiled.quantities(np.roll(points, which, axis=0))
        values = (block[replicated[0]] for block in blocks)
        rows = np.vstack([block.reshape(len(block), -1)[:, chosen] for block in values])
        return Simulated(np.roll(rows, -which, axis=0))

    return simulate


def _derived(fitted: Fitted, cells: Array) -> Simulate:
    analysis = fitted.audit.analysis
    assert analysis is not None
    if not analysis.whole_likelihood:
        raise Unknown("a likelihood that is not recognised")
    likelihood = analysis.likelihood
    chooser = Chooser(np.arange(analysis.env.cell_count), frozenset(variable.name for variable in likelihood.variables))
    origins, rng = sources(likelihood, cells, chooser), np.random.default_rng(fitted.settings.seed)
    # The draws go in blocks, whose size follows from the largest step of a trial, such as a sum over many predictors.
    trial, steps = fitted.env(fitted.points[:MANY_DRAWS]), [len(cells)]

    def measured(view: View) -> Array:
        values = trial.evaluate(view)
        steps.append(len(values) if values.shape[1] > 1 else 0)
        return values

    replicate(origins, cells, replace(trial, evaluate=measured), rng)
    rows = max(1, BLOCK // max(steps))

    def simulate(points: Array, _: int) -> Simulated:
        starts, summaries = range(0, len(points), rows), []

        def blocks() -> Iterator[Array]:
            for first in starts:
                block = replicate(origins, cells, fitted.env(points[first : first + rows]), rng)
                if block.mean is not None and block.variance is not None:
                    summaries.append([block.mean.mean(axis=0), block.variance.mean(axis=0), block.mean.var(axis=0)])
                yield block.values

        values, shares = stacked(blocks(), len(points)), np.diff([*starts, len(points)]) / len(points)
        if not summaries:
            return Simulated(values)
        means, noises, within = np.swapaxes(summaries, 0, 1)
        parameters = shares @ (within + (means - shares @ means) ** 2)
        return Simulated(values, {"mean": shares @ means, "noise": shares @ noises, "parameters": parameters})

    return simulate


def _moments(a: Array, b: Array) -> dict[str, Array]:
    """Estimate the moments from two replicates at each draw, which differ by noise and covary by the parameters."""
    mean = (a + b).mean(axis=0) / 2
    return {"mean": mean, "noise": np.mean((a - b) ** 2, axis=0) / 2, "parameters": np.mean((a - mean) * (b - mean), 0)}


def _loo_pit(replicates: Array, observed: Array, log_lik: Array, stride: int, seed: int) -> Array:
    """Return each observation's LOO predictive probability of a smaller value, with a random share of any ties.

    `log_lik` is known at one draw in `stride`. Those show what leaving out changes, which among many rows is little.
    """
    changes = loo_weights(log_lik) - 1 / len(log_lik)
    sides = replicates < observed, replicates == observed
    below, tied = (side.mean(axis=0) + np.einsum("ij,ij->j", changes, side[::stride]) for side in sides)
    return np.clip(below + tied * np.random.default_rng(seed).random(len(observed)), 0, 1)


def _from_prior(fitted: Fitted, points: Array | Unavailable, simulate: Simulate) -> Array | Unavailable:
    assert fitted.audit.analysis is not None
    if isinstance(points, Unavailable):
        return points
    if fitted.audit.analysis.likelihood.dependent:
        return Unavailable("There is no prior predictive, since each observation is predicted from earlier real ones.")
    try:
        values = simulate(points, 0).values
    except Unknown as unknown:
        return Unavailable(f"The prior predictive would need {unknown}.")
    finite = np.isfinite(values).all(axis=1)
    if finite.mean() < 0.9:
        return Unavailable(
            f"There is no prior predictive, since {1 - finite.mean():.0%} of its draws overflow or fail."
        )
    return values[finite]


def _statistics(observed: Array) -> dict[str, Callable[..., Array]]:
    """Choose the statistics that can say something of these data."""
    statistics: dict[str, Callable[..., Array]] = {"mean": np.mean}
    if len(observed) > 1:
        statistics |= {"sd": np.std, "minimum": np.min, "maximum": np.max}
    # The shape of binary data follows from their mean.
    if len(observed) >= FEWEST_FOR_SHAPE and len(np.unique(observed)) > 2:
        statistics |= {"skewness": partial(_standard_moment, 3), "kurtosis": partial(_standard_moment, 4)}
        if observed.min() == 0:
            statistics["share of zeros"] = lambda values, axis=None: np.mean(values == 0, axis=axis)
    return statistics


def _standard_moment(order: int, values: Array, axis: int | None = None) -> Array:
    centred = values - values.mean(axis=axis, keepdims=True)
    standard = centred / np.sqrt(np.vecdot(centred, centred) / centred.shape[-1])[..., None]
    squares = standard * standard  # NumPy's general power is twenty times slower
    return np.nan_to_num(np.vecdot(squares, standard if order == 3 else squares) / centred.shape[-1])


def _check(
    name: str, statistic: Callable[..., Array], observed: Array, prior: Array | Unavailable, posterior: Array
) -> Check:
    value = float(statistic(observed))

    def above(replicates: Array) -> float:
        with np.errstate(all="ignore"):
            blocks = np.array_split(replicates, min(len(replicates), 1 + 10 * replicates.size // BLOCK))
            values = np.concatenate([statistic(block, axis=1) for block in blocks])
        # The same counts in another order differ by rounding alone.
        ties = np.isclose(values, value, rtol=1e-14, atol=0)
        return float(np.mean(np.where(ties, 0.5, values > value)))

    by_prior = None if isinstance(prior, Unavailable) else above(prior)
    return Check(statistic=name, observed=value, prior=by_prior, posterior=above(posterior))
