"""The draws that are kept with a result."""

import contextlib
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from stancompare.arrays import MOST_KEPT, Array, Arrays, summary_fields
from stancompare.findings import Code, Finding, finding
from stancompare.fitting import Fitted, Unavailable
from stancompare.records import Inputs, Sampling, Summary
from stancompare.request import Observations
from stancompare.stan.columns import by_variable
from stancompare.stan.errors import StanError
from stancompare.validation import LogLik

MOST_SUMMARISED = 200


def posterior_arrays(fitted: Fitted) -> Arrays:
    draws = {"posterior": _variables(fitted, fitted.fit.draws), "sample_stats": fitted.fit.stats}
    data = fitted.audit.analysis.env.data if fitted.audit.analysis else {}
    if fitted.model.is_formula or sum(values.size for values in data.values()) > MOST_KEPT:
        return Arrays(draws)
    model = fitted.model
    inputs = Inputs(source=model.source.text, outcome=sorted(model.overrides.outcome), columns=dict(model.columns))
    return Arrays(draws, constants=dict(data), inputs=inputs.model_dump_json())


def mark_origin(sampling: Sampling | None, arrays: Arrays) -> None:
    """Say where the draws came from. Only those that are still the sampler's chains keep the shape of chains."""
    if sampling is None:
        arrays.origin = "Independent draws of the generated quantities of a program with no parameters."
    elif sampling.source == "importance":
        arrays.origin = f"Resampled from {sampling.weighted_draws} weighted draws of importance sampling."
    else:
        arrays.origin = (
            "Chains of Stan's No-U-Turn sampler" if sampling.source == "nuts" else "Chains of an existing fit"
        )
        arrays.origin += ", resampled together in proportion to the masses of their modes." if sampling.pooled else "."
    if sampling is None or sampling.source == "importance" or sampling.pooled:
        arrays.origin += " They are no Markov chain, so R-hat and other diagnostics of chains say nothing about them."
        arrays.join_chains()


def lost_quantities(fitted: Fitted, arrays: Arrays) -> list[Finding]:
    """Say why generated quantities have no summary, if that is because one of them throws."""
    has_gaps = any(np.isnan(values).any() for values in arrays.draws["posterior"].values())
    if not (has_gaps and (cause := fitted.compiled.why_lost(fitted.points))):
        return []
    message = (
        f"The block {cause}. Stan then gives none of that draw's generated quantities, so they are not summarised. "
        "The marginal likelihood does not depend on them."
    )
    return [finding(Code.QUANTITIES_FAILED, message, level="note")]


def keep_prior(fitted: Fitted, prior_points: Array | Unavailable, log_lik: LogLik | None, arrays: Arrays) -> None:
    """Add the prior's draws, and its log density at the posterior's, under the names that ArviZ looks for."""
    if not fitted.density.dimension:
        return
    if not isinstance(prior_points, Unavailable) and (finite := np.isfinite(prior_points).all(axis=1)).mean() > 0.9:
        # Transformed parameters may fail far from the posterior, which must not cost the predictive checks.
        with contextlib.suppress(StanError):
            arrays.draws["prior"] = _variables(fitted, prior_points[None, finite])
    if fitted.compiled.pointwise is not None and "log_likelihood" in arrays.draws:
        if log_lik and log_lik.pointwise and not log_lik.conditional and log_lik.members.min() >= 0:
            of_units = arrays.draws["log_likelihood"]["log_lik"]
            likelihood = of_units.sum(axis=2).ravel() - log_lik.pointwise.log_jacobian.sum()
        else:
            likelihood = fitted.compiled.likelihood().log_density(fitted.points)
        log_prior = fitted.compiled.open(jacobian=False).log_density(fitted.points) - likelihood
        arrays.draws["log_prior"] = {"log_prior": log_prior.reshape(fitted.fit.draws.shape[:2])}


def _variables(fitted: Fitted, draws: Array) -> dict[str, Array]:
    """Give the parameters, and the derived variables that are small enough, at draws of shape (chain, draw, k)."""
    density, points = fitted.density, draws.reshape(draws.shape[0] * draws.shape[1], -1 if draws.size else 0)

    def small(block: dict[str, Array]) -> dict[str, Array]:
        return {
            name: values.copy()
            for name, values in block.items()
            if values[0].size * len(fitted.points) <= MOST_KEPT and name != "log_lik"
        }

    # A model that names the variables to show needs no generated quantities, which cost a pass over the data.
    named = bool(fitted.model.shown)
    variables = by_variable(density.names(transformed=named), density.constrain(points, transformed=named))
    if not named and small(next(fitted.compiled.quantities(points[:1]))):
        blocks = [small(block) for block in fitted.compiled.quantities(points)]
        variables |= {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    return {name: values.reshape(*draws.shape[:2], *values.shape[1:]) for name, values in variables.items()}


def fitted_density(fitted: Fitted, observations: Observations) -> dict[str, Array]:
    """Return the predictive density on a grid, which is the model's own `log_lik` with the grid as the data."""
    assert observations.grid is not None
    on_grid = replace(fitted.compiled, data={**fitted.model.data, **observations.grid})
    blocks = on_grid.quantities(fitted.points[:: max(1, len(fitted.points) // 250)])
    rows = np.vstack([block["log_lik"] for block in blocks])
    return {"x": observations.grid[observations.variable], "density": np.exp(logsumexp(rows, axis=0)) / len(rows)}


def summaries(variables: dict[str, Array]) -> dict[str, Summary]:
    """Summarise each element of arrays (chain, draw, ...). Of too many, the largest variables are left out."""
    sizes = {name: values[0, 0].size for name, values in variables.items()}
    order = sorted(sizes, key=sizes.__getitem__)
    totals = dict(zip(order, np.cumsum([sizes[name] for name in order]), strict=True))
    by_element = {}
    for name in (name for name in variables if totals[name] <= MOST_SUMMARISED):
        chains, draws, *shape = variables[name].shape
        every = summary_fields(variables[name].reshape(chains * draws, sizes[name]))
        for at, fields in zip(np.ndindex(*shape), every, strict=True):
            by_element[f"{name}{[index + 1 for index in at]}" if at else name] = Summary(**fields)
    return by_element
