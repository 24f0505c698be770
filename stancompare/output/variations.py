"""Gather what moved as priors and constants were varied: the log Bayes factor, or a lone model's log evidence."""

from dataclasses import dataclass

from stancompare.records import Comparison, Curve, ModelResult, Point, Variant
from stancompare.rounding import fixed
from stancompare.wording import listed


@dataclass(frozen=True)
class Variations:
    pair: tuple[str, str] | None
    """These are the models of the Bayes factor, or None if each `log_bf` stands for a log evidence."""
    curves: list[Curve]

    @property
    def quantity(self) -> str:
        return (
            f"log Bayes factor of `{self.pair[0]}` against `{self.pair[1]}`" if self.pair else "log marginal likelihood"
        )


def of_priors(result: Comparison) -> Variations | None:
    if sensitivity := result.sensitivity:
        pair = sensitivity.numerator, sensitivity.denominator
        # A third model's prior cannot move this factor, and matters only if it changes which model is best.
        curves = [c for c in sensitivity.priors if set(c.models) & set(pair) or len({p.favoured for p in c.points}) > 1]
        return _unless_empty(pair, curves)
    curves = [
        _of_variants(prior.parameter, name, [*prior.variants, _as_fitted(model)])
        for name, model in _vouched(result).items()
        for prior in model.priors or ()
        if any(variant.log_evidence is not None for variant in prior.variants)
    ]
    return _unless_empty(None, curves)


def of_constants(result: Comparison) -> Variations | None:
    if (sensitivity := result.sensitivity) and sensitivity.constants:
        pair = sensitivity.numerator, sensitivity.denominator
        return _unless_empty(pair, sensitivity.constants)
    varied = [(name, *entry) for name, model in _vouched(result).items() for entry in model.varied.items()]
    return _unless_empty(None, [_of_variants(constant, name, variants) for name, constant, variants in varied])


def summary(result: Comparison) -> str:
    if result.sensitivity:
        return result.sensitivity.summary
    curves = varied.curves if (varied := of_priors(result)) else []
    moves = [(abs(value - dict(curve.known())[1]), curve) for curve in curves for _, value in curve.known()]
    if not moves:
        return ""
    size, curve = max(moves, key=lambda move: move[0])
    return (
        "When each prior in turn is made half and twice as wide, a log marginal likelihood moves by up to "
        f"{fixed(size, 2)}, under the prior of `{curve.name}` in {listed(curve.models)}."
    )


def left_out(result: Comparison) -> list[str]:
    """Give each reason once, with the priors and values that it kept out."""
    models = {name: result.models[name] for name in result.probabilities or _vouched(result)}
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


def _vouched(result: Comparison) -> dict[str, ModelResult]:
    return {name: model for name, model in result.models.items() if model.evidence.status == "ok"}


def _as_fitted(model: ModelResult) -> Variant:
    return Variant(at=1, log_evidence=model.evidence.log_evidence, mcse=model.evidence.mcse)


def _of_variants(name: str, model: str, variants: list[Variant]) -> Curve:
    points = [Point(at=variant.at, log_bf=variant.log_evidence, mcse=variant.mcse) for variant in variants]
    return Curve(name=name, models=[model], points=sorted(points, key=lambda point: point.at))


def _unless_empty(pair: tuple[str, str] | None, curves: list[Curve]) -> Variations | None:
    curves = [curve for curve in curves if curve.known()]
    return Variations(pair, curves) if curves else None
