"""Draper's route for one model: maximum likelihood, profile intervals and Laplace's four terms."""

from dataclasses import dataclass, replace

import numpy as np

from stancompare.analyses.kept import MOST_SUMMARISED
from stancompare.arrays import Array, Arrays
from stancompare.evidence.laplace import Mode, find_mode, log_volume
from stancompare.evidence.profiles import Profiler
from stancompare.fitting import Fitted, Unavailable
from stancompare.language.printer import show_type
from stancompare.language.syntax import integer
from stancompare.records import LaplaceTerms, LikelihoodAnalysis, Mle
from stancompare.request import Shown
from stancompare.rounding import fixed
from stancompare.stan.density import Density
from stancompare.symbolic.graph import Variable, varies
from stancompare.symbolic.random_points import bounds
from stancompare.wording import listed

DROP_95 = 1.920729410
UNIT = 5.0
"""Standard errors to one unit of the profiler's coordinates."""
WORK_OF_PROFILE = 40_000
"""A profile is priced at so many evaluations, well above its cost, since on large data it is all but a parabola."""
EDGE = 30.0
"""On the unconstrained scale, where a bounded parameter is within rounding of its bound."""

Interval = tuple[float | None, float | None]


@dataclass(frozen=True)
class _Profile:
    intervals: tuple[Interval, Interval]
    """At 95% and at 99.99%."""
    curve: list[tuple[float, float]]
    """Values of the parameter, each with the profile log likelihood less its maximum."""


def analyse_likelihood(fitted: Fitted, maximum: Mode | Unavailable, arrays: Arrays) -> LikelihoodAnalysis:
    """Return the estimates, their intervals and Laplace's terms, and add the profile likelihoods to `arrays`."""
    if isinstance(maximum, Unavailable):
        return LikelihoodAnalysis(note=maximum.reason)
    terms, model = _terms(fitted, maximum), fitted.model
    likelihood, others = fitted.compiled.likelihood(), fitted.points[:: len(fitted.points) // 4]
    if model.search:
        # The intervals must not be closed by a prior that was made from them.
        values = likelihood.constrain(maximum.point[None])
        likelihood = replace(fitted.compiled, data=model.search.data).likelihood()
        others = likelihood.unconstrain(model.search.starts)
        unbounded = find_mode(likelihood.value_and_gradient, likelihood.hessian, likelihood.unconstrain(values)[0])
        if unbounded is None:
            return LikelihoodAnalysis(terms=terms)
        maximum = unbounded

    names = [_label(name) for name in likelihood.names()]
    steps = 1e-4 * maximum.axes()
    slopes = (likelihood.constrain(maximum.point + steps) - likelihood.constrain(maximum.point - steps)) / 2e-4
    estimates, errors = likelihood.constrain(maximum.point[None])[0], np.sqrt(np.sum(slopes**2, axis=0))
    simple = _simple(fitted)
    affordable = WORK_OF_PROFILE * maximum.point.size * fitted.observations <= fitted.settings.budget.evaluations
    profiled = affordable and maximum.point.size <= fitted.settings.budget.profiles
    profiles = _profiles(likelihood, maximum, others, simple) if profiled else {}

    parameters, curves = {}, []
    for name, estimate, error in list(zip(names, estimates, errors, strict=True))[:MOST_SUMMARISED]:
        shown, profile = model.shown_as(name), profiles.get(name)
        narrow, wide = (_shown(ends, shown) for ends in profile.intervals) if profile else (None, None)
        estimated = shown.value(estimate)
        parameters[shown.name] = Mle(estimate=estimated, se=error * shown.scale, interval_95=narrow, interval_9999=wide)
        curves += [(shown.name, shown.value(x), drop) for x, drop in profile.curve] if profile else []
    if curves:
        columns = map(np.array, zip(*curves, strict=True))
        arrays.tables["profiles"] = dict(zip(("parameter", "value", "log_likelihood"), columns, strict=True))
    if not profiled:
        advice = "" if fitted.settings.effort == "thorough" else " --effort thorough does that."
        return LikelihoodAnalysis(parameters=parameters, terms=terms, note=f"The likelihood was not profiled.{advice}")
    # Bounds that are data need no new declarations.
    declarations, note = ([], None) if model.bounds else _declarations(fitted, parameters, simple)
    return LikelihoodAnalysis(parameters=parameters, terms=terms, declarations=declarations, note=note)


def _shown(interval: Interval, shown: Shown) -> Interval:
    low, high = (None if end is None else shown.value(end) for end in interval)
    return low, high


def _label(column: str) -> str:
    name, *indices = column.split(".")
    return f"{name}[{', '.join(indices)}]" if indices else name


def _terms(fitted: Fitted, maximum: Mode) -> LaplaceTerms | None:
    if fitted.audit.status != "ok" or fitted.audit.analysis is None or fitted.audit.correction is None:
        return None
    point, k = maximum.point[None], len(maximum.point)
    declared = float(fitted.compiled.open(jacobian=False).log_density(point)[0])
    log_jacobian = float(fitted.density.log_density(point)[0]) - declared
    # The terms are those of the parameters as they are shown.
    units = sum(np.log(shown.scale) for shown in fitted.model.shown.values())
    declared, log_jacobian = declared - units, log_jacobian + units
    fit = maximum.value + fitted.audit.analysis.likelihood.log_jacobian
    dimension = k / 2 * np.log(2 * np.pi)
    information = log_volume(maximum) - dimension + log_jacobian
    log_prior = declared + fitted.audit.correction - fit
    return LaplaceTerms(log_likelihood=fit, log_prior=log_prior, dimension=dimension, information=information)


def _simple(fitted: Fitted) -> dict[str, Variable]:
    """Return the parameters each of whose values is a fixed function of one unconstrained coordinate."""
    assert fitted.audit.analysis is not None
    simple = {}
    for variable in fitted.audit.analysis.traced.parameters:
        declared = variable.declared
        moving = any(map(varies, filter(None, (declared.lower, declared.upper, declared.multiplier))))
        if not (declared.constraint or declared.has_offset or moving):
            simple[variable.name] = variable
    return simple


def _profiles(likelihood: Density, maximum: Mode, others: Array, simple: dict[str, Variable]) -> dict[str, _Profile]:
    """Profile each simple parameter. `others` are further points (start, k) from which to climb."""
    centre, unit = maximum.point, UNIT * np.sqrt(np.sum(maximum.axes() ** 2, axis=0))

    def scaled(steps: Array) -> tuple[Array, Array]:
        values, gradients = likelihood.value_and_gradient(centre + steps * unit)
        return values, gradients * unit

    def declared(step: float, coordinate: int) -> Array:
        return likelihood.constrain((centre + step * unit * (np.arange(len(centre)) == coordinate))[None])[0]

    # A coordinate's own value is the first that it moves. Later ones may follow, through their offsets or bounds.
    columns = {at: int((declared(0.1, at) != declared(0, at)).argmax()) for at in range(len(centre))}
    names = {at: likelihood.names()[column] for at, column in columns.items()}
    variables = {at: simple.get(name.split(".")[0]) for at, name in names.items()}
    declarations = [variable and variable.declared for variable in variables.values()]
    bounded = np.array([bool(node and (node.lower or node.upper)) for node in declarations])
    # An infinite bound leaves a parameter as it is, and then its coordinate needs no limit.
    bounded &= np.array([abs(declared(0, at)[column] - centre[at]) > 1e-12 for at, column in columns.items()])
    box = (np.where(bounded, np.abs(centre) + EDGE, np.inf)[:, None] * [-1, 1] - centre[:, None]) / unit[:, None]
    profiler = Profiler(scaled, box, np.vstack([np.zeros(len(centre)), (others - centre) / unit]), 1e-3)
    top, chosen = (np.array([maximum.value]), profiler.starts[:1]), np.flatnonzero(list(map(bool, declarations)))
    if not len(chosen):
        return {}
    inner, outer = replace(profiler, starts=top[1]).intervals(chosen, top, DROP_95), profiler.intervals(chosen, top)
    steps, heights = _curves(profiler, chosen, np.where(outer == box[chosen], np.sign(outer) * 0.6, outer))

    def profile(row: int, at: int) -> _Profile:
        def value_at(step: float) -> float:
            return float(declared(step, at)[columns[at]])

        def interval(ends: Array) -> Interval:
            low, high = (None if end == limit else value_at(end) for end, limit in zip(ends, box[at], strict=True))
            # An upper bound alone turns the axis round.
            return (high, low) if value_at(0.1) < value_at(0) else (low, high)

        curve = zip(map(value_at, steps[row].ravel()), (heights[row].ravel() - maximum.value).tolist(), strict=True)
        return _Profile((interval(inner[row]), interval(outer[row])), sorted({(value_at(0), 0.0), *curve}))

    return {_label(names[at]): profile(row, at) for row, at in enumerate(chosen.tolist())}


def _curves(profiler: Profiler, coordinates: Array, ends: Array) -> tuple[Array, Array]:
    """Follow each ridge from the origin to its two ends (n, 2). Return the positions and the heights: (n, 2, 8)."""
    steps, heights = np.linspace(0, ends.ravel(), 9)[1:], []
    points = before = np.zeros((ends.size, len(profiler.box)))
    for step in steps:
        height, reached = profiler.heights(np.repeat(coordinates, 2), step, (2 * points - before)[None])
        before, points = points, reached
        heights.append(height)
    return steps.T.reshape(*ends.shape, -1), np.transpose(heights).reshape(*ends.shape, -1)


def _declarations(
    fitted: Fitted, parameters: dict[str, Mle], simple: dict[str, Variable]
) -> tuple[list[str], str | None]:
    """Declare each parameter on its interval, rounded outwards. An open end keeps the declared bound, if finite."""
    assert fitted.audit.analysis is not None
    env, lines, left = fitted.audit.analysis.env, [], []
    for variable in fitted.audit.analysis.traced.parameters:
        elements = [mle for name, mle in parameters.items() if name.split("[")[0] == variable.name]
        if variable.name not in simple or variable.type.rank > 1 or not 0 < len(elements) == env.size(variable):
            left.append(variable.name)
            continue
        ends: list[list[str]] = [[], []]
        for side, (limits, outwards) in enumerate(zip(bounds(env, variable), (np.floor, np.ceil), strict=True)):
            for mle, limit in zip(elements, limits[:, 0], strict=True):
                places = 2 - int(np.floor(np.log10(mle.se or 1)))
                end = (mle.interval_9999 or (None, None))[side]
                rounded = limit if end is None else (max, min)[side](outwards(end * 10.0**places) / 10.0**places, limit)
                ends[side].append(f"{limit:.12g}" if rounded == limit else fixed(rounded, max(places, 1)))
        if any("inf" in end for side in ends for end in side):
            left.append(variable.name)
            continue
        base = variable.type.base
        wrap = {"real": "{{{}}}" if variable.type.arrays else "{}", "vector": "[{}]'", "row_vector": "[{}]"}[base]
        low, high = (wrap.format(", ".join(side)) for side in ends)
        kind = show_type(replace(variable.declared.sized, dims=tuple(map(integer, env.shapes[variable]))))
        lines.append(f"{kind.replace(base, f'{base}<lower={low}, upper={high}>', 1)} {variable.name};")
    note = f"The likelihood gives no closed interval for {listed(left)}, so another prior is needed there."
    return lines, note if left else None
