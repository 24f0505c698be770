"""Gather what moved as priors and constants were varied: the log Bayes factor, or a lone model's log evidence."""

from dataclasses import dataclass

from stancompare.comparison import not_varied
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
    return not_varied({name: result.models[name] for name in result.probabilities or _vouched(result)})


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
