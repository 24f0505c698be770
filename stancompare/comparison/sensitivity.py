"""How the Bayes factor moves with the priors, from each model's evidence under its own changed priors."""

import math
from collections.abc import Mapping

import numpy as np

from stancompare.arrays import linked
from stancompare.comparison.pairs import Models, log_evidence
from stancompare.comparison.verdict import strength
from stancompare.records import Curve, Point, Sensitivity, Variant
from stancompare.rounding import ratio
from stancompare.wording import listed

Changes = Mapping[str, list[Variant]]
"""For each model in which something changes, its evidence at each setting."""


def sensitivity(models: Models, group: list[str]) -> Sensitivity | None:
    """`group` is the models that can be compared, best first."""
    # Without one model's part, a prior that it shares would seem to move in the others alone.
    whole = all(models[name].priors is not None for name in group)
    priors, tangled = _shared_priors(models, group if whole else [])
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
    left_out = tangled + [line for name, changes in priors for line in _left_out(name, changes, prior=True)]
    left_out += [line for name, changes in constants.items() for line in _left_out(name, changes, prior=False)]
    changing = [
        curve
        for curve in by_prior + by_constant
        if any(p.log_bf is not None and p.favoured != fitted.favoured for p in curve.points)
    ]
    sentences = [_on_priors(by_prior, fitted, group, changing, bool(left_out)), *tangled] if priors or tangled else []
    sentences += [_on_constant(curve, group, curve in changing) for curve in by_constant if _known(curve)]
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
            tangled.append(f"The prior of `{label}` is left out, as the models divide it differently: use --vary.")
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


def _known(curve: Curve) -> list[float]:
    return [point.log_bf for point in curve.points if point.log_bf is not None]


def _left_out(name: str, changes: Changes, *, prior: bool) -> list[str]:
    reasons: dict[tuple[str, str], list[str]] = {}
    for model, variants in changes.items():
        for variant in variants:
            if variant.log_evidence is None:
                setting = ("wider" if variant.at > 1 else "narrower") if prior else f"{variant.at:g}"
                reasons.setdefault((model, variant.note or ""), []).append(setting)
    return [
        f"{f'The prior of `{name}`' if prior else f'`{name}`'} in `{model}` ({', '.join(settings)}): {note}"
        for (model, note), settings in reasons.items()
    ]


def _span(curves: list[Curve], group: list[str]) -> str:
    points = sorted(
        (point for curve in curves for point in curve.points if point.log_bf is not None),
        key=lambda point: point.log_bf or 0,
    )
    low, high = (ratio(point.log_bf or 0, max(point.mcse or 0, 0.02)) for point in (points[0], points[-1]))
    return (
        f"the Bayes factor of `{group[0]}` against `{group[1]}` "
        f"{f'stays at {low}' if low == high else f'runs from {low} to {high}'}"
    )


def _on_priors(curves: list[Curve], fitted: Point, group: list[str], changing: list[Curve], incomplete: bool) -> str:
    if not curves:
        return "No prior could be varied."
    text = f"With each prior in turn half and twice as wide, {_span(curves, group)}."
    most = curves[0]
    if np.ptp(_known(most)) > 4 * max(point.mcse or 0 for point in most.points):
        where = f" in {listed(most.models)}" if len(most.models) < len(group) else ""
        text += f" The prior of `{most.name}`{where} matters most."
    if names := [curve.name for curve in curves if curve in changing]:
        return f"{text} The verdict changes with the prior of {listed(names)}."
    words = {strength(value) for curve in curves for value in _known(curve)}
    same = (
        "The verdict does not change"
        if len(words) == 1 or not fitted.favoured
        else "The same model is favoured throughout, more or less strongly"
    )
    return f"{text} {same}{', among the priors that could be varied' * incomplete}."


def _on_constant(curve: Curve, group: list[str], changes: bool) -> str:
    ends = [point for point in curve.points if point.log_bf is not None]
    text = f"As `{curve.name}` goes from {ends[0].at:g} to {ends[-1].at:g}, {_span([curve], group)}"
    text += ", and the verdict changes." if changes else ", and the verdict does not change."
    steps = np.diff(_known(curve))
    if (
        len(curve.models) < len(group)
        and len(steps) > 1
        and (sign := -1 if group[0] in curve.models else 1) * steps[-1] > 0.1
    ):
        other = group[1] if sign < 0 else group[0]
        if (
            other not in curve.models
            and ends[-1].favoured == other != ends[int(np.argmin(sign * np.array(_known(curve))))].favoured
        ):
            text += (
                f" If it is a prior's width, that is Lindley's paradox: a vague enough prior favours `{other}` "
                "whatever the data."
            )
    return text
