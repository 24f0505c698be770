"""Simulate one model's outcome at new rows, by auditing its program with those rows added to the data.

Each posterior draw gives the parameters that the fit had. Those that only the new rows have, such as a new group's
effect, are drawn from their prior given that draw. That is the posterior predictive distribution only if the new rows
leave the model of the fitted rows as it was, which is checked.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import (
    Analysis,
    Component,
    FactorKind,
    Overrides,
    Replicates,
    audit,
    infinite_variance,
    prior_values,
    replicate,
    sources,
)
from stancompare.language.syntax import Expr, Program
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.evaluate import evaluate, new_env
from stancompare.symbolic.functions import reduction
from stancompare.symbolic.graph import Guard, Variable, reads, varies, walk
from stancompare.symbolic.intervals import Ranges
from stancompare.symbolic.transforms import Chooser
from stancompare.symbolic.views import Environment, View

CHECKED_ROWS, CHECKED_DRAWS = 300, 20
BLOCK = 4_000_000
"""A linear predictor is evaluated term by term, so about this many products are computed at once."""


@dataclass(frozen=True)
class Forecast:
    """A forecast simulates any of the new rows, at one fixed set of posterior draws."""

    simulate: Callable[[Array], Replicates]
    """This takes the positions of some new rows. Each call gives fresh noise."""
    infinite_variance: str | None
    is_symmetric: bool
    """This says whether the outcome's distribution has a centre that stands for its mean, whatever its tails."""
    drawn_from_prior: tuple[str, ...] = ()
    """These parameters of a user's program have elements that only the new rows have."""
    new_groups: Mapping[str, list[str]] = field(default_factory=dict)
    """By column, these are the labels that the fit did not have."""
    without_mean: Array | None = None
    """This marks the new rows at which the outcome's mean is infinite."""
    categories: Mapping[str, float] = field(default_factory=dict)
    """These are the numbers that stand for an ordinal outcome's categories."""
    note: str = ""


def analysed(program: Program, data: Mapping[str, Array], overrides: Overrides) -> tuple[Analysis, Variable]:
    """Return the audit's analysis and the outcome, or raise `Unknown` if new rows cannot be simulated."""
    analysis = audit(program, data, overrides).analysis
    if analysis is None or not analysis.whole_likelihood:
        raise Unknown("a likelihood that is not one of Stan's distributions, or a mixture of them")
    if len(analysis.likelihood.variables) != 1:
        raise Unknown("an outcome in several variables")
    if analysis.likelihood.dependent:
        raise Unknown("observations whose distribution depends on other observations")
    return analysis, next(iter(analysis.likelihood.variables))


def predictors_of(analysis: Analysis, outcome: Variable) -> set[str]:
    """Return the data that the likelihood or the prior reads, beside the outcome."""
    roots = [effect.value for effect in analysis.traced.increments] + _conditions(analysis)
    limits = [limit for cell in analysis.traced.parameters for limit in (cell.declared.lower, cell.declared.upper)]
    return {variable.name for root in roots + limits if root for variable in reads(root)} - {outcome.name}


def forecast(
    before: Analysis, after: Analysis, outcome: str, draws: Mapping[str, Array], count: int, rng: np.random.Generator
) -> Forecast:
    """Make a forecast from the analyses without and with the new rows, and each parameter's draws (count, ...)."""
    if any(_summarises(node) for node in walk(_conditions(after))):
        raise Unknown("a likelihood that branches on a summary of the data")
    fitted = new_env(after.traced.variables, before.env.data, {})
    env = replace(after.env, evaluate=lambda view: _with_fitted_summaries(view, fitted))
    values, grown = _with_new_cells(after, env, fitted, draws, count, rng)
    fitted_rows = len(before.env.data[outcome])

    observed = np.sort(before.likelihood.ids) - _ids(before, outcome, np.zeros(1, int))
    rows = np.unique(observed[np.linspace(0, len(observed) - 1, CHECKED_ROWS).astype(int)])
    as_fitted = {variable: _cells(draws[variable.name]) for variable in before.traced.parameters}
    old, new = (
        _replicated(
            analysis,
            outcome,
            rows,
            _at(where, parameters, np.arange(CHECKED_DRAWS) * (count // CHECKED_DRAWS)),
            np.random.default_rng(0),
        )
        for analysis, where, parameters in ((before, before.env, as_fitted), (after, env, values))
    )
    for first, second in ((old.values, new.values), (old.mean, new.mean), (old.variance, new.variance)):
        if first is not None and (second is None or not np.allclose(first, second, 1e-9, 0, equal_nan=True)):
            raise Unknown("a program in which new rows would change the distribution of the fitted ones")

    def simulate(positions: Array) -> Replicates:
        step = max(1, BLOCK // (len(positions) * min(100, sum(map(len, values.values())) + 1)))
        blocks = [
            _replicated(
                after, outcome, fitted_rows + positions, _at(env, values, np.arange(count)[first : first + step]), rng
            )
            for first in range(0, count, step)
        ]
        means = [block.mean for block in blocks if block.mean is not None]
        variances = [block.variance for block in blocks if block.variance is not None]
        moments = (np.vstack(means), np.vstack(variances)) if means else (None, None)
        return Replicates(np.vstack([block.values for block in blocks]), *moments)

    components = _components(after, _ids(after, outcome, fitted_rows + np.arange(1)))
    is_symmetric = all(part.applied and hasattr(part.applied.use.rule.centre, "position") for part in components)
    return Forecast(simulate, infinite_variance(after.likelihood, Ranges(after.env, {})), is_symmetric, grown)


def _conditions(analysis: Analysis) -> list[Expr]:
    frames = (frame for effect in analysis.traced.increments for frame in effect.scope)
    return [frame.condition for frame in frames if isinstance(frame, Guard)]


def _summarises(node: Expr) -> bool:
    return reduction(node) and node.type.base != "int" and not varies(node)


def _with_fitted_summaries(view: View, fitted: Environment) -> Array:
    """Evaluate a view, but keep a summary of the data, such as `mean(x)`, at its value in the fit."""
    if view.expr.type.base != "int" and not varies(view.expr) and any(map(_summarises, walk([view.expr]))):
        try:
            return view.within(fitted).values()
        except Unknown:  # it reads a new row too, so only its operands can be summaries
            pass
    return evaluate(view)


def _cells(draws: Array) -> Array:
    return draws.reshape(len(draws), -1).T


def _at(env: Environment, values: Mapping[Variable, Array], draws: Array) -> Environment:
    chosen = {variable: cells[:, draws] for variable, cells in values.items()}
    return env.at(chosen, len(draws))


def _with_new_cells(
    after: Analysis,
    env: Environment,
    fitted: Environment,
    draws: Mapping[str, Array],
    count: int,
    rng: np.random.Generator,
) -> tuple[dict[Variable, Array], tuple[str, ...]]:
    """Return every parameter's values (cells, draws), and the names of those that the new rows have made longer."""
    values, new_cells = {}, np.zeros(env.cell_count, bool)
    for variable in after.traced.parameters:
        given = draws[variable.name]
        padding = [(0, new - old) for new, old in zip(env.shapes[variable], fitted.shapes[variable], strict=True)]
        values[variable] = _cells(np.pad(given, [(0, 0), *padding], constant_values=np.nan))
        new_cells[env.offsets[variable] + np.flatnonzero(np.isnan(values[variable][:, 0]))] = True
    grown = [variable for variable in values if env.shapes[variable] != fitted.shapes[variable]]
    if not grown:
        return values, ()
    for variable in grown:
        factors = [factor for factor in after.prior.factors if new_cells[factor.ids].any()]
        if variable.declared.constraint or any(factor.kind is FactorKind.IMPROPER for factor in factors):
            raise Unknown(f"new elements of `{variable.name}`, whose prior is improper or ties them to the fitted ones")
    completed = prior_values(after.prior, env, values, count, rng)
    return completed, tuple(variable.name for variable in grown)


def _ids(analysis: Analysis, outcome: str, rows: Array) -> Array:
    return next(offset for variable, offset in analysis.env.offsets.items() if variable.name == outcome) + rows


def _components(analysis: Analysis, cells: Array) -> list[Component]:
    likelihood = analysis.likelihood
    if not np.isin(cells, likelihood.ids).all():
        raise Unknown("rows to which the program gives no likelihood")
    names = frozenset(variable.name for variable in likelihood.variables)
    return sources(likelihood, cells, Chooser(np.arange(analysis.env.cell_count), names))


def _replicated(
    analysis: Analysis, outcome: str, rows: Array, env: Environment, rng: np.random.Generator
) -> Replicates:
    cells = _ids(analysis, outcome, rows)
    return replicate(_components(analysis, cells), cells, env, rng)
