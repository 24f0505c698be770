"""The draws that are kept with a result."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from stancompare.arrays import Array
from stancompare.job.fitted import Fitted
from stancompare.posterior import MOST_KEPT, Arrays
from stancompare.stan.columns import by_variable


def posterior_arrays(fitted: Fitted) -> Arrays:
    """The parameters, and those derived variables that are small enough."""
    density, points = fitted.density, fitted.points

    def small(block: dict[str, Array]) -> dict[str, Array]:
        return {
            name: values.copy()
            for name, values in block.items()
            if values[0].size * len(points) <= MOST_KEPT and name != "log_lik"
        }

    variables = by_variable(density.names(), density.constrain(points))
    if small(next(fitted.compiled.quantities(points[:1]))):
        # The built-ins' generated quantities are only `log_lik`, which costs a pass over the data.
        blocks = (
            [_transformed(fitted)]
            if fitted.model.builtin
            else [small(block) for block in fitted.compiled.quantities(points)]
        )
        variables |= {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    posterior = {
        name: values.reshape(*fitted.fit.draws.shape[:2], *values.shape[1:]) for name, values in variables.items()
    }
    return Arrays({"posterior": posterior, "sample_stats": fitted.fit.stats})


def _transformed(fitted: Fitted) -> dict[str, Array]:
    return by_variable(
        fitted.density.names(transformed=True), fitted.density.constrain(fitted.points, transformed=True)
    )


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
