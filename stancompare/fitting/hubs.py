"""Read from the traced program where its posterior is likely to be far from normal."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Analysis, prior_draws
from stancompare.evidence.hints import FEW_HUBS, Hints
from stancompare.language import syntax as s
from stancompare.stan.density import Density
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.distributions import recognise
from stancompare.symbolic.functions import CORNERS, STEPS
from stancompare.symbolic.graph import Variable, reads, scope_operands, selectors, varies, walk

ROUGH = {"sin", "cos", "tan", "fmod", "fabs", "fdim", *CORNERS, *STEPS} - {"?:"}
MIXTURES = {"log_mix", "log_sum_exp", "hmm_marginal"}
PRODUCTS = {"*", ".*", "/", "./", "diag_pre_multiply", "diag_post_multiply", "dot_product", "rows_dot_product"}
POWERS = {"square", "pow", "^", ".^"}
HEAVY_TAILED = {"cauchy", "student_t", "multi_student_t", "multi_student_t_cholesky"}
MOST_MIRRORS = 24
PRIOR_DRAWS = 256


@dataclass(frozen=True)
class _Kinds:
    """These are the parameters of each kind that `Hints` describes."""

    rough: set[Variable]
    funnels: set[Variable]
    noise: set[Variable]
    centred: set[Variable]
    tangled: bool
    has_t_terms: bool


def hints_for(density: Density, program: s.Program | None, analysis: Analysis | None) -> Hints:
    names = density.unconstrained_names()
    columns = columns_of(names)
    mirrors = list(itertools.islice(_mirrors(columns, len(names)), MOST_MIRRORS))
    declared = program.declared("parameters") if program else []
    ordered = [(part, False) for part in _vectors("ordered", declared, names)]
    ordered += [(part, True) for part in _vectors("positive_ordered", declared, names)]
    hints = Hints(mirrors=mirrors, unit_vectors=_vectors("unit_vector", declared, names), ordered=ordered)
    hints = replace(hints, program=density, hessian=density.hessian)
    mapped = [node.name for node in declared if node.constraint or node.lower or node.upper]
    hints = replace(hints, constrained=[column for name in mapped for column in columns.get(name, [])])
    rng = np.random.default_rng(density.seed)
    if analysis is None:
        return replace(hints, starts=rng.uniform(-2, 2, (4, len(names))))
    kinds = _kinds(analysis, columns)
    rough, funnels, noise = (
        [column for name in columns if name in {variable.name for variable in group} for column in columns[name]]
        for group in (kinds.rough, kinds.funnels, kinds.noise)
    )
    hints = replace(hints, centred=sorted(variable.name for variable in kinds.centred), tangled=kinds.tangled)
    hints = replace(hints, rough=rough, funnels=funnels, noise=noise)
    hints = replace(hints, heavy=_student_priors(analysis, columns), has_t_terms=kinds.has_t_terms)
    prior = prior_points(density, analysis, rng)
    return replace(hints, prior=prior, starts=rng.uniform(-2, 2, (4, len(names))) if prior is None else None)


def columns_of(names: list[str]) -> dict[str, list[int]]:
    """Return the coordinates of each variable."""
    columns: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        columns.setdefault(name.split(".")[0], []).append(column)
    return columns


def prior_points(density: Density, analysis: Analysis, rng: np.random.Generator) -> Array | None:
    """Return unconstrained draws (n, k) that show the prior's range, if enough can be made."""
    with contextlib.suppress(Unknown):
        draws = prior_draws(analysis.prior, analysis.env, analysis.traced.parameters, PRIOR_DRAWS, rng)
        points = np.clip(density.unconstrain(draws), *density.limits)
        if len(points := points[np.isfinite(points).all(axis=1)]) > PRIOR_DRAWS / 8:
            return points
    return None


def _vectors(constraint: str, declared: list[s.Declare], names: list[str]) -> list[slice]:
    """Return the coordinates of each vector of a constrained type."""
    slices = []
    for node in declared:
        if node.constraint == constraint:
            columns = [at for at, name in enumerate(names) if name.split(".")[0] == node.name]
            length = max(int(names[at].rsplit(".", 1)[1]) for at in columns) if columns else 1
            slices += [slice(first, first + length) for first in columns[::length]]
    return slices


def _kinds(analysis: Analysis, columns: dict[str, list[int]]) -> _Kinds:
    def parameters(exprs: Iterable[s.Expr]) -> set[Variable]:
        return {
            variable for expr in exprs for variable in reads(expr) if variable.parameter and variable.name in columns
        }

    def size(variables: set[Variable]) -> int:
        return sum(len(columns[variable.name]) for variable in variables)

    increments = analysis.traced.increments
    nodes = list(walk(effect.value for effect in increments))
    calls = [node for node in nodes if isinstance(node, s.Call)]
    rough = parameters(operand for effect in increments for operand in scope_operands(effect.scope))
    rough |= parameters(chooser for node in nodes for chooser in selectors(node))
    rough |= parameters(call for call in calls if call.name in ROUGH)
    funnels: set[Variable] = set()
    noise: set[Variable] = set()
    of_one: set[Variable] = set()
    tangled = mixes = has_t_terms = False
    for call in calls:
        if call.name in MIXTURES:
            mixes |= any(not parameters(use.call.args[:1]) for node in walk([call]) if (use := recognise(node)))
            rough |= parameters(use.call.args[0] for node in walk([call]) if (use := recognise(node)))
        if use := recognise(call):
            variate, *arguments = use.call.args
            kinds = use.rule.arguments.split()
            spreads = [
                argument for argument, kind in zip(arguments, kinds, strict=True) if kind not in ("real", "vector")
            ]
            if use.family == "von_mises":
                rough |= parameters(use.call.args[:2])
            if use.family in HEAVY_TAILED and parameters(arguments):
                has_t_terms |= any(map(_is_free, parameters(use.call.args)))
            if size(parameters([variate])) > 1:
                funnels |= parameters(spreads) - parameters([variate])
            elif parameters([variate]):
                of_one |= parameters(spreads) - parameters([variate])
            elif len(kinds) > 1:
                noise |= parameters(spreads if len(spreads) < len(kinds) else spreads[-1:])
    centred = set(funnels)
    for call in reversed(calls):
        factors = [parameters([argument]) - rough - funnels for argument in call.args] if call.name in PRODUCTS else []
        if len(factors) == 2 and all(factors) and not factors[0] & factors[1]:
            # A bounded factor is the likelier scale.
            scale, effects = sorted(factors, key=lambda group: size(group) + size(set(filter(_is_free, group))))
            if any(len(columns[variable.name]) > 1 and _is_free(variable) for variable in effects):
                funnels |= scale
                # Loadings change sign all together, which no scan of one of them shows.
                tangled |= size(set(filter(_is_free, scale))) > 1
    # Extra zeros are written as a mixture, but give the effects of a mixed model no second mode.
    tangled |= mixes and (analysis.likelihood.mixes or not (funnels and analysis.whole_likelihood))
    # With no funnel, the search for modes finds a peak's position. Beside one there is no such search, only the scan.
    positions = parameters(_distances(calls, analysis.likelihood.variables)) - funnels
    rough |= positions if funnels and size(positions) <= FEW_HUBS else set()
    # The data hold a scale of the likelihood away from 0, so it has no neck.
    noise = {variable for variable in noise if size({variable}) <= 4 or not _is_free(variable)}
    # The scale of a single coefficient is no funnel, but it is scanned with any, as the likelihood's scales are.
    return _Kinds(rough, funnels - noise, noise | (of_one - funnels), centred - noise, tangled, has_t_terms)


def _distances(calls: list[s.Call], outcome: frozenset[Variable]) -> Iterator[s.Expr]:
    """Yield the differences from a predictor that are squared, as in a peak of unknown position."""
    squared = (call.args[0] for call in calls if call.name in POWERS or (call.name in PRODUCTS and _is_square(call)))
    for node in walk(squared):
        if isinstance(node, s.Call) and node.name in ("-", "+") and not reads(node) & outcome:
            yield from [node] * any(reads(side) and not varies(side) for side in node.args)


def _is_square(product: s.Call) -> bool:
    return len(product.args) == 2 and reads(product.args[0]) == reads(product.args[1])


def _student_priors(analysis: Analysis, columns: dict[str, list[int]]) -> list[int]:
    heavy: list[int] = []
    for factor in analysis.prior.factors:
        variable, applied = factor.variable, factor.applied
        mapped = variable.declared.constraint or variable.declared.multiplier or factor.steps
        plain = _is_free(variable) and variable.type.rank < 2 and not mapped
        if plain and applied and applied.use.family in ("cauchy", "student_t"):
            heavy += [columns[variable.name][at] for at in factor.ids[:, 0] - analysis.env.offsets[variable]]
    return heavy


def _is_free(variable: Variable) -> bool:
    declared = variable.declared
    return declared.lower is None and declared.upper is None and declared.constraint in ("", "sum_to_zero_vector")


def _mirrors(columns: dict[str, list[int]], dimension: int) -> Iterator[Callable[[Array], Array]]:
    """Yield the swaps of labels in names such as `mu1` and `mu2`, and each variable's change of sign."""

    def mirror(order: Array, signs: Array, points: Array) -> Array:
        return points[:, order] * signs

    by_label: dict[str, dict[str, list[int]]] = {}
    for name, its_columns in columns.items():
        if match := re.fullmatch(r"(.*?)(\d+|_[a-zA-Z])", name):
            by_label.setdefault(match[2], {})[match[1]] = its_columns
    for first, second in itertools.combinations(by_label.values(), 2):
        order = np.arange(dimension)
        for stem in (stem for stem in first if len(second.get(stem, ())) == len(first[stem])):
            order[first[stem]], order[second[stem]] = second[stem], first[stem]
        if np.any(np.diff(order) != 1):
            yield partial(mirror, order, np.ones(dimension))
    for its_columns in columns.values():
        yield partial(mirror, np.arange(dimension), np.where(np.isin(np.arange(dimension), its_columns), -1, 1))
