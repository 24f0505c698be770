"""Draper's route for one model: maximum likelihood, profile intervals and Laplace's four terms."""

from dataclasses import replace

import numpy as np

from stancompare.analyses.kept import MOST_SUMMARISED
from stancompare.arrays import Array, Arrays
from stancompare.evidence.laplace import Mode, find_mode, log_volume
from stancompare.evidence.profiles import Profiler
from stancompare.fitting import Fitted
from stancompare.language.printer import show_type
from stancompare.language.syntax import integer
from stancompare.records import LaplaceTerms, LikelihoodAnalysis, Mle
from stancompare.request import starts
from stancompare.rounding import fixed
from stancompare.stan.density import Density
from stancompare.symbolic.graph import Variable, varies
from stancompare.symbolic.random_points import bounds
from stancompare.wording import listed

DROP_95 = 1.920729410
UNIT = 5.0
"""Standard errors to one unit of the profiler's coordinates."""
EDGE = 30.0
"""On the unconstrained scale, where a bounded parameter is within rounding of its bound."""

Interval = tuple[float | None, float | None]


def analyse_likelihood(fitted: Fitted, maximum: Mode | str, arrays: Arrays) -> LikelihoodAnalysis:
    """Adds the profile likelihoods to `arrays`."""
    if isinstance(maximum, str):
        return LikelihoodAnalysis(note=maximum)
    terms, builtin = _terms(fitted, maximum), fitted.model.builtin
    likelihood, others = fitted.compiled.likelihood(), fitted.points[:: len(fitted.points) // 4]
    if builtin:
        # Its intervals must not be closed by a prior that was made from them.
        values = likelihood.constrain(maximum.point[None])
        likelihood = replace(fitted.compiled, data=builtin.data()).likelihood()
        others = likelihood.unconstrain(starts(builtin))
        maximum = (
            find_mode(likelihood.value_and_gradient, likelihood.hessian, likelihood.unconstrain(values)[0]) or "none"
        )
        if isinstance(maximum, str):
            return LikelihoodAnalysis(terms=terms)

    names = [_label(name) for name in likelihood.names()]
    steps = 1e-4 * maximum.axes()
    slopes = (likelihood.constrain(maximum.point + steps) - likelihood.constrain(maximum.point - steps)) / 2e-4
    estimates, errors = likelihood.constrain(maximum.point[None])[0], np.sqrt(np.sum(slopes**2, axis=0))
    simple = _simple(fitted)
    affordable = 2000 * maximum.point.size * fitted.observations <= fitted.settings.budget.evaluations
    profiled = affordable and maximum.point.size <= fitted.settings.budget.profiles
    profiles = _profiles(likelihood, maximum, others, simple) if profiled else {}

    def natural(name: str, value: float | None) -> float | None:
        return builtin.natural(builtin.written(name), value) if builtin and value is not None else value

    parameters, curves = {}, []
    for name, estimate, error in list(zip(names, estimates, errors, strict=True))[:MOST_SUMMARISED]:
        shown = builtin.written(name) if builtin else name
        scale = builtin.scale if builtin and shown != name else 1.0
        ends = (
            [(natural(name, low), natural(name, high)) for low, high in profiles[name][:2]]
            if name in profiles
            else [None, None]
        )
        parameters[shown] = Mle(
            estimate=natural(name, estimate) or 0.0, se=error * scale, interval_95=ends[0], interval_9999=ends[1]
        )
        curves += [(shown, natural(name, x), drop) for x, drop in profiles[name][2]] if name in profiles else []
    if curves:
        arrays.tables["profiles"] = dict(
            zip(("parameter", "value", "log_likelihood"), map(np.array, zip(*curves, strict=True)), strict=True)
        )
    declarations, note = ([], None) if builtin else _declarations(fitted, parameters, simple)
    if not profiled:
        declarations, note = (
            [],
            "The likelihood was not profiled."
            + " --effort thorough does that." * (fitted.settings.effort != "thorough"),
        )
    return LikelihoodAnalysis(parameters=parameters, terms=terms, declarations=declarations, note=note)


def _label(column: str) -> str:
    name, *indices = column.split(".")
    return f"{name}[{', '.join(indices)}]" if indices else name


def _terms(fitted: Fitted, maximum: Mode) -> LaplaceTerms | None:
    if fitted.audit.status != "ok" or fitted.audit.analysis is None or fitted.audit.correction is None:
        return None
    point, k = maximum.point[None], len(maximum.point)
    declared = float(fitted.compiled.open(jacobian=False).log_density(point)[0])
    log_jacobian = float(fitted.density.log_density(point)[0]) - declared
    # A built-in's mu and sigma are each standardised by its scale.
    units = 2 * np.log(fitted.model.builtin.scale) if fitted.model.builtin else 0.0
    declared, log_jacobian = declared - units, log_jacobian + units
    fit = maximum.value + fitted.audit.analysis.likelihood.log_jacobian
    dimension = k / 2 * np.log(2 * np.pi)
    information = log_volume(maximum) - dimension + log_jacobian
    return LaplaceTerms(
        log_likelihood=fit,
        log_prior=declared + fitted.audit.correction - fit,
        dimension=dimension,
        information=information,
    )


def _simple(fitted: Fitted) -> dict[str, Variable]:
    """The parameters each of whose values is a fixed function of one unconstrained coordinate."""
    assert fitted.audit.analysis is not None
    program = fitted.model.program()
    shifted = (
        {node.name for node in program.declared("parameters") if "offset" in node.place.text} if program else set()
    )
    return {
        variable.name: variable
        for variable in fitted.audit.analysis.traced.parameters
        if not (variable.declared.constraint or variable.name in shifted)
        and not any(
            map(varies, filter(None, (variable.declared.lower, variable.declared.upper, variable.declared.multiplier)))
        )
    }


def _profiles(
    likelihood: Density, maximum: Mode, others: Array, simple: dict[str, Variable]
) -> dict[str, tuple[Interval, Interval, list[tuple[float, float]]]]:
    """For each simple parameter: its 95% and 99.99% intervals, and its profile's drop from the maximum."""
    centre, unit = maximum.point, UNIT * np.sqrt(np.sum(maximum.axes() ** 2, axis=0))

    def scaled(steps: Array) -> tuple[Array, Array]:
        values, gradients = likelihood.value_and_gradient(centre + steps * unit)
        return values, gradients * unit

    def declared(step: float, coordinate: int) -> Array:
        return likelihood.constrain((centre + step * unit * (np.arange(len(centre)) == coordinate))[None])[0]

    columns = {at: int(np.abs(declared(0.1, at) - declared(0, at)).argmax()) for at in range(len(centre))}
    names = {at: likelihood.names()[column] for at, column in columns.items()}
    variables = {at: simple.get(name.split(".")[0]) for at, name in names.items()}
    bounded = np.array([bool(one and (one.declared.lower or one.declared.upper)) for one in variables.values()])
    # An infinite bound leaves a parameter as it is, and then its coordinate needs no limit.
    bounded &= np.array([abs(declared(0, at)[column] - centre[at]) > 1e-12 for at, column in columns.items()])
    box = (np.where(bounded, np.abs(centre) + EDGE, np.inf)[:, None] * [-1, 1] - centre[:, None]) / unit[:, None]
    profiler = Profiler(scaled, box, np.vstack([np.zeros(len(centre)), (others - centre) / unit]))
    top = [(maximum.value, np.zeros(len(centre)))]
    found = {}
    for at in (at for at, variable in variables.items() if variable):
        inner, outer = (
            replace(profiler, starts=profiler.starts[:1]).interval(at, top, DROP_95),
            profiler.interval(at, top),
        )
        narrow, wide = (
            tuple(
                None if end == limit else float(declared(end, at)[columns[at]])
                for end, limit in zip(ends, box[at], strict=True)
            )
            for ends in (inner, outer)
        )
        curve = [(float(declared(0, at)[columns[at]]), 0.0)]
        for end, limit in zip(outer, box[at], strict=True):
            point = top[0][1]
            for step in np.linspace(0, np.sign(end) * 0.6 if end == limit else end, 9)[1:]:
                value, point = profiler.height(at, float(step), point)
                curve.append((float(declared(step, at)[columns[at]]), value - maximum.value))
        if declared(0.1, at)[columns[at]] < declared(0, at)[columns[at]]:  # an upper bound alone turns the axis round
            narrow, wide = narrow[::-1], wide[::-1]
        found[_label(names[at])] = (narrow[0], narrow[1]), (wide[0], wide[1]), sorted(set(curve))
    return found


def _declarations(
    fitted: Fitted, parameters: dict[str, Mle], simple: dict[str, Variable]
) -> tuple[list[str], str | None]:
    """Each interval rounded outwards. An end that the likelihood leaves open keeps the declared bound, if finite."""
    assert fitted.audit.analysis is not None
    env, lines, left = fitted.audit.analysis.env, [], []
    for variable in fitted.audit.analysis.traced.parameters:
        own = [one for name, one in parameters.items() if name.split("[")[0] == variable.name]
        if variable.name not in simple or variable.type.rank > 1 or len(own) != env.size(variable) or not own:
            left.append(variable.name)
            continue
        ends: list[list[str]] = [[], []]
        for side, (limits, outwards) in enumerate(zip(bounds(env, variable), (np.floor, np.ceil), strict=True)):
            for one, limit in zip(own, limits[:, 0], strict=True):
                places = 2 - int(np.floor(np.log10(one.se or 1)))
                end = (one.interval_9999 or (None, None))[side]
                rounded = limit if end is None else (max, min)[side](outwards(end * 10.0**places) / 10.0**places, limit)
                ends[side].append(f"{limit:.12g}" if rounded == limit else fixed(rounded, max(places, 1)))
        if any("inf" in end for side in ends for end in side):
            left.append(variable.name)
            continue
        wrap = {"real": "{{{}}}" if variable.type.arrays else "{}", "vector": "[{}]'", "row_vector": "[{}]"}[
            variable.type.base
        ]
        low, high = (wrap.format(", ".join(side)) for side in ends)
        kind = show_type(replace(variable.declared.sized, dims=tuple(map(integer, env.shapes[variable]))))
        lines.append(
            f"{kind.replace(variable.type.base, f'{variable.type.base}<lower={low}, upper={high}>', 1)} "
            f"{variable.name};"
        )
    return lines, f"{listed(left)} has no closed interval of its own, and needs another prior." if left else None
