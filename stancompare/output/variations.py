"""What moved as priors were stretched and constants varied: the log Bayes factor, or a lone model's log evidence."""

from dataclasses import dataclass

from stancompare.records import Comparison, Curve, ModelResult, Variant
from stancompare.rounding import fixed
from stancompare.wording import listed


@dataclass(frozen=True)
class Step:
    at: float
    value: float | None
    mcse: float | None
    favoured: str | None = None


@dataclass(frozen=True)
class Trace:
    name: str
    models: list[str]
    steps: list[Step]

    def known(self) -> list[tuple[float, float]]:
        return [(step.at, step.value) for step in self.steps if step.value is not None]


@dataclass(frozen=True)
class Variations:
    pair: tuple[str, str] | None
    """The models of the Bayes factor, or None if the values are log evidences."""
    traces: list[Trace]

    @property
    def quantity(self) -> str:
        return (
            f"log Bayes factor of `{self.pair[0]}` against `{self.pair[1]}`" if self.pair else "log marginal likelihood"
        )


def of_priors(result: Comparison) -> Variations | None:
    if own := result.sensitivity:
        pair = own.numerator, own.denominator
        # A third model's prior cannot move this factor, and matters only if it changes which model is best.
        curves = [c for c in own.priors if set(c.models) & set(pair) or len({p.favoured for p in c.points}) > 1]
        return _unless_empty(pair, list(map(_of_curve, curves)))
    traces = [
        _of_variants(prior.parameter, name, [*prior.variants, _as_fitted(model)])
        for name, model in _vouched(result).items()
        for prior in model.priors or ()
        if any(variant.log_evidence is not None for variant in prior.variants)
    ]
    return _unless_empty(None, traces)


def of_constants(result: Comparison) -> Variations | None:
    if (own := result.sensitivity) and own.constants:
        return _unless_empty((own.numerator, own.denominator), list(map(_of_curve, own.constants)))
    models = _vouched(result).items()
    return _unless_empty(None, [_of_variants(c, name, own) for name, one in models for c, own in one.varied.items()])


def summary(result: Comparison) -> str:
    if result.sensitivity:
        return result.sensitivity.summary
    traces = found.traces if (found := of_priors(result)) else []
    moves = [(abs(value - dict(trace.known())[1]), trace) for trace in traces for _, value in trace.known()]
    if not moves:
        return ""
    size, trace = max(moves, key=lambda move: move[0])
    return (
        "When each prior in turn is made half and twice as wide, a log marginal likelihood moves by up to "
        f"{fixed(size, 2)}, under the prior of `{trace.name}` in {listed(trace.models)}."
    )


def left_out(result: Comparison) -> list[str]:
    """Each reason once, with the priors and values that it kept out."""
    models = {name: result.models[name] for name in result.probabilities or _vouched(result)}
    reasons: dict[str, dict[str, list[str]]] = {}
    for name, model in models.items():
        missed = []
        for prior in model.priors or ():
            lacking = [one for one in prior.variants if one.log_evidence is None]
            for one in lacking:
                way = "" if len({v.note for v in lacking}) < len(lacking) else "wider " if one.at > 1 else "narrower "
                missed.append((f"the {way}prior of `{prior.parameter}`", one.note))
        for constant, variants in model.varied.items():
            missed += [(f"`{constant}` = {one.at:g}", one.note) for one in variants if one.log_evidence is None]
        for what, note in missed:
            reasons.setdefault(note or "", {}).setdefault(what, []).append(name)
    return [
        f"Left out: {'; '.join(f'{what} in {listed(names)}' for what, names in where.items())}. {note}"
        for note, where in reasons.items()
    ]


def _vouched(result: Comparison) -> dict[str, ModelResult]:
    return {name: model for name, model in result.models.items() if model.evidence.status == "ok"}


def _as_fitted(model: ModelResult) -> Variant:
    return Variant(at=1, log_evidence=model.evidence.log_evidence, mcse=model.evidence.mcse)


def _of_curve(curve: Curve) -> Trace:
    return Trace(curve.name, curve.models, [Step(p.at, p.log_bf, p.mcse, p.favoured) for p in curve.points])


def _of_variants(name: str, model: str, variants: list[Variant]) -> Trace:
    return Trace(name, [model], [Step(v.at, v.log_evidence, v.mcse) for v in sorted(variants, key=lambda v: v.at)])


def _unless_empty(pair: tuple[str, str] | None, traces: list[Trace]) -> Variations | None:
    traces = [trace for trace in traces if trace.known()]
    return Variations(pair, traces) if traces else None
