"""Trace how the Bayes factor moves as the priors, or constants in the data, are changed."""

import math
from collections.abc import Mapping

import numpy as np

from stancompare.arrays import linked
from stancompare.comparison.names import called, shared_terms
from stancompare.comparison.pairs import Models, log_evidence
from stancompare.comparison.verdict import strength
from stancompare.formulas import EFFECTS
from stancompare.records import Curve, Point, Sensitivity, Variant
from stancompare.rounding import ratio
from stancompare.wording import listed

Changes = Mapping[str, list[Variant]]
"""This maps each model in which something changes to its evidence at each setting."""


def sensitivity(models: Models, group: list[str]) -> Sensitivity | None:
    """Summarise the changes among `group`, the models that can be compared, best first."""
    # Without one model's part, a prior that it shares would seem to move in the others alone.
    complete = all(models[name].priors is not None for name in group)
    priors, tangled = _shared_priors(models, group if complete else [])
    constants: dict[str, dict[str, list[Variant]]] = {}
    for name in group:
        for constant, variants in models[name].varied.items():
            constants.setdefault(constant, {})[name] = variants
    if not priors and not tangled and not constants:
        return None

    fitted = _point(models, group, {}, 1.0)
    by_prior = [_curve(models, group, name, changes, [fitted]) for name, changes in priors]
    by_prior = sorted((curve for curve in by_prior if len(_known(curve)) > 1), key=lambda curve: -np.ptp(_known(curve)))
    by_constant = [_curve(models, group, name, changes, []) for name, changes in constants.items()]
    left_out = tangled + not_varied({name: models[name] for name in group})
    changing = [curve for curve in by_prior + by_constant if any(p.favoured != fitted.favoured for p in _points(curve))]
    names = called(models)
    if len(models) > 2 and shared_terms(models, group[:2]):
        names |= {group[0]: "the best formula", group[1]: "the next"}
    on_priors = _on_priors(by_prior, fitted, group, names, changing, bool(left_out))
    sentences = [on_priors, *tangled] if priors or tangled else []
    sentences += [_on_constant(curve, group, names, curve in changing) for curve in by_constant if _known(curve)]
    return Sensitivity(
        numerator=group[0],
        denominator=group[1],
        priors=by_prior,
        constants=by_constant,
        verdict_changes=bool(changing),
        left_out=left_out,
        summary=" ".join(sentences),
    )


def _shared_priors(models: Models, group: list[str]) -> tuple[list[tuple[str, Changes]], list[str]]:
    """Join each prior across the models that share it. Also give a sentence for each that cannot move in them all."""
    every = [(name, prior) for name in group for prior in models[name].priors or ()]
    priors: list[tuple[str, Changes]] = []
    tangled = []
    for positions in linked([set(prior.key.split()) for _, prior in every]):
        sharing = [every[position] for position in positions]
        labels = {prior.parameter for _, prior in sharing}
        label = labels.pop() if len(labels) == 1 else labels.pop().split("[")[0]
        changes = {name: prior.variants for name, prior in sharing}
        if len(changes) == len(sharing):
            priors.append((label, changes))
        else:
            tangled.append(f"The prior of `{label}` was not varied, as the models split it differently: use --vary.")
    return priors, tangled


def _point(models: Models, group: list[str], changed: Mapping[str, Variant], at: float) -> Point:
    values = {name: changed[name].log_evidence if name in changed else log_evidence(models[name]) for name in group}
    errors = [(changed[name] if name in changed else models[name].evidence).mcse or 0 for name in group[:2]]
    known = {name: value for name, value in values.items() if value is not None}
    if len(known) < len(group):
        return Point(at=at, log_bf=None, mcse=None)
    best, second = sorted(known, key=lambda name: -known[name])[:2]
    favoured = best if strength(known[best] - known[second]) else None
    return Point(at=at, log_bf=known[group[0]] - known[group[1]], mcse=math.hypot(*errors), favoured=favoured)


def _curve(models: Models, group: list[str], name: str, changes: Changes, also: list[Point]) -> Curve:
    settings = [dict(zip(changes, variants, strict=True)) for variants in zip(*changes.values(), strict=True)]
    points = [_point(models, group, changed, next(iter(changed.values())).at) for changed in settings]
    return Curve(name=name, models=list(changes), points=sorted(points + also, key=lambda point: point.at))


def _points(curve: Curve) -> list[Point]:
    return [point for point in curve.points if point.log_bf is not None]


def _known(curve: Curve) -> list[float]:
    return [value for _, value in curve.known()]


def not_varied(models: Models) -> list[str]:
    """Give each reason once, with the priors and values that it kept out."""
    reasons: dict[str, dict[str, list[str]]] = {}
    for name, model in models.items():
        missed = []
        for prior in model.priors or ():
            lacking = [variant for variant in prior.variants if variant.log_evidence is None]
            one_reason = len({variant.note for variant in lacking}) < len(lacking)
            for variant in lacking:
                way = "" if one_reason else "wider " if variant.at > 1 else "narrower "
                missed.append((f"the {way}prior of `{prior.parameter}`", variant.note))
        for constant, variants in model.varied.items():
            missed += [(f"`{constant}` = {step.at:g}", step.note) for step in variants if step.log_evidence is None]
        for what, note in missed:
            reasons.setdefault(note or "", {}).setdefault(what, []).append(name)
    return [
        f"Left out: {'; '.join(f'{what} in {listed(names, 3)}' for what, names in where.items())}. {note}"
        for note, where in reasons.items()
    ]


def _span(curves: list[Curve], group: list[str], names: Mapping[str, str]) -> str:
    points = sorted((point for curve in curves for point in _points(curve)), key=lambda point: point.log_bf or 0)
    low, high = (ratio(point.log_bf or 0, max(point.mcse or 0, 0.02)) for point in (points[0], points[-1]))
    movement = f"stays at {low}" if low == high else f"runs from {low} to {high}"
    return f"the Bayes factor of {names[group[0]]} against {names[group[1]]} {movement}"


def _on_priors(
    curves: list[Curve],
    fitted: Point,
    group: list[str],
    names: Mapping[str, str],
    changing: list[Curve],
    incomplete: bool,
) -> str:
    if not curves:
        return "No prior could be varied."
    of_effects, most = [curve.name for curve in curves] == [EFFECTS], curves[0]
    which = "the prior of the effects" if of_effects else "each prior in turn"
    text = f"When {which} is made half and twice as wide, {_span(curves, group, names)}."
    if not of_effects and np.ptp(_known(most)) > 4 * max(point.mcse or 0 for point in most.points):
        where = f" in {listed(most.models)}" if len(most.models) < min(len(group), 3) else ""
        text += f" The prior of `{most.name}`{where} matters most."
    if priors := [curve.name for curve in curves if curve in changing]:
        return f"{text} The verdict changes with the prior of {listed(priors)}."
    scope = ", among the priors that could be varied" if incomplete else ""
    if fitted.favoured and len({strength(value) for curve in curves for value in _known(curve)}) > 1:
        return f"{text} The same model is favoured throughout, more or less strongly{scope}."
    return f"{text} The verdict does not change{scope}."


def _on_constant(curve: Curve, group: list[str], names: Mapping[str, str], changes: bool) -> str:
    points = _points(curve)
    text = f"As `{curve.name}` goes from {points[0].at:g} to {points[-1].at:g}, {_span([curve], group, names)}"
    text += ", and the verdict changes." if changes else ", and the verdict does not change."
    sign, other = (-1, group[1]) if group[0] in curve.models else (1, group[0])
    for_other = sign * np.array(_known(curve))
    still_gaining = other not in curve.models and len(points) > 2 and for_other[-1] - for_other[-2] > 0.1
    if still_gaining and points[-1].favoured == other != points[int(for_other.argmin())].favoured:
        text += f" If `{curve.name}` is a prior's width, that is Lindley's paradox:"
        text += f" a vague enough prior favours `{other}` whatever the data."
    return text
