"""The draws that are kept with a result."""

import contextlib
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from stancompare.arrays import MOST_KEPT, Array, Arrays
from stancompare.fitting import Fitted
from stancompare.records import Summary
from stancompare.stan.columns import by_variable
from stancompare.stan.density import StanError


def posterior_arrays(fitted: Fitted) -> Arrays:
    return Arrays({"posterior": _variables(fitted, fitted.fit.draws), "sample_stats": fitted.fit.stats})


def keep_prior(fitted: Fitted, prior_points: Array | str, arrays: Arrays) -> None:
    """Add the prior's draws, and its log density at the posterior's, under the names that ArviZ looks for."""
    if not fitted.density.dimension:
        return
    if not isinstance(prior_points, str) and (finite := np.isfinite(prior_points).all(axis=1)).mean() > 0.9:
        # Generated quantities may fail far from the posterior, which must not cost the predictive checks.
        with contextlib.suppress(StanError):
            arrays.draws["prior"] = _variables(fitted, prior_points[None, finite])
    if fitted.compiled.pointwise is not None and "log_likelihood" in arrays.draws:
        joint, likelihood = fitted.compiled.open(jacobian=False), fitted.compiled.likelihood()
        log_prior = joint.log_density(fitted.points) - likelihood.log_density(fitted.points)
        arrays.draws["log_prior"] = {"log_prior": log_prior.reshape(fitted.fit.draws.shape[:2])}


def _variables(fitted: Fitted, draws: Array) -> dict[str, Array]:
    """Give the parameters, and the derived variables that are small enough, at draws of shape (chain, draw, k)."""
    density, points = fitted.density, np.concatenate(draws)

    def small(block: dict[str, Array]) -> dict[str, Array]:
        return {
            name: values.copy()
            for name, values in block.items()
            if values[0].size * len(fitted.points) <= MOST_KEPT and name != "log_lik"
        }

    # The built-ins' generated quantities are only `log_lik`, which costs a pass over the data.
    builtin = fitted.model.builtin is not None
    variables = by_variable(density.names(transformed=builtin), density.constrain(points, transformed=builtin))
    if not builtin and small(next(fitted.compiled.quantities(points[:1]))):
        blocks = [small(block) for block in fitted.compiled.quantities(points)]
        variables |= {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    return {name: values.reshape(*draws.shape[:2], *values.shape[1:]) for name, values in variables.items()}


def fitted_density(fitted: Fitted) -> dict[str, Array]:
    """A built-in model's predictive density on a grid: its own `log_lik`, with the grid as the data."""
    builtin = fitted.model.builtin
    assert builtin is not None
    values = builtin.sample.values
    margin = 0.15 * np.ptp(values) + builtin.scale * 4 / np.sqrt(len(values))
    even = np.linspace(values.min() - margin, values.max() + margin, 150)
    grid = np.unique([*even, *np.clip(builtin.centre + builtin.scale * np.linspace(-4, 4, 100), even[0], even[-1])])
    on_grid = replace(fitted.compiled, data={**fitted.model.data, "N": len(grid), "y": grid})
    rows = np.vstack(
        [block["log_lik"] for block in on_grid.quantities(fitted.points[:: max(1, len(fitted.points) // 500)])]
    )
    return {"x": grid, "density": np.exp(logsumexp(rows, axis=0)) / len(rows)}


MOST_SUMMARISED = 200


def summaries(variables: dict[str, Array]) -> dict[str, Summary]:
    """Of each element, smallest variables first if there are too many."""
    sizes = {name: values[0, 0].size for name, values in variables.items()}
    order = sorted(sizes, key=sizes.__getitem__)
    chosen = {
        name
        for name, total in zip(order, np.cumsum([sizes[name] for name in order]), strict=True)
        if total <= MOST_SUMMARISED
    }
    found = {}
    for name in (name for name in variables if name in chosen):
        for at in np.ndindex(variables[name].shape[2:]):
            values = variables[name][(..., *at)]
            with np.errstate(all="ignore"):
                numbers = values.mean(), values.std(ddof=1), *np.quantile(values, [0.025, 0.975])
            mean, sd, lower, upper = (float(number) if np.isfinite(number) else None for number in numbers)
            found[name + (f"[{', '.join(str(index + 1) for index in at)}]" if at else "")] = Summary(
                mean=mean, sd=sd, lower=lower, upper=upper
            )
    return found
