"""What the terminal and a notebook show between the verdict and the findings."""

from collections.abc import Iterator

from stancompare.output import trust, variations
from stancompare.output.tables import evidence as tables
from stancompare.output.tables import predictive as tables_predictive
from stancompare.output.tables import priors as tables_priors
from stancompare.output.tables.table import Table
from stancompare.records import Comparison
from stancompare.rounding import measured

Section = tuple[str, list[str]]
"""A title and its lines."""


def about(result: Comparison) -> str:
    """The data, and the outcome if there is just one."""
    outcomes = {model.outcome.description.split(", as")[0] for model in result.models.values() if model.outcome}
    return result.run.data + (f": {outcomes.pop()}" if len(outcomes) == 1 and ":" not in result.run.data else "")


def parts(result: Comparison) -> list[Table | Section]:
    sampled = [model.sampling for model in result.models.values() if model.sampling]
    passed = all(own.ok for own in sampled)
    priors = [f"{name}: {model.prior}" for name, model in result.models.items() if model.prior]
    every: list[Table | Section | None] = [
        tables.comparison(result),
        tables.weights(result),
        tables.evidence(result),
        tables.loo(result),
        ("Priors", priors),
        ("Sensitivity", [*filter(None, [variations.summary(result)]), *variations.left_out(result)]),
        tables_priors.vary(result),
        ("Prediction", [*tables_predictive.misfits(result).values(), *_averaged(result)]),
        ("Sampling", [trust.on_sampling(result)] * bool(sampled)) if passed else tables.sampling(result),
    ]
    return [part for part in every if part and (isinstance(part, Table) or part[1])]


def _averaged(result: Comparison) -> Iterator[str]:
    if (own := result.averaging) is None:
        return
    parts = []
    if own.averaged:
        low, _, middle, _, high = tables_predictive.shown_quantiles(own.averaged).values()
        parts.append(f"a new observation has median {middle} (95% interval {low} to {high})")
    for name, one in own.shared.items():
        mean, low, high = (measured(value, one.sd) for value in (one.mean, one.lower, one.upper))
        parts.append(f"`{name}` has mean {mean} (95% interval {low} to {high})")
    if parts:
        yield f"Averaged over the models, {'; '.join(parts)}."
    yield from own.notes
