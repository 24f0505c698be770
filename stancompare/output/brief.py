"""Choose what the terminal and a notebook show between the verdict and the findings."""

from collections.abc import Iterator

from stancompare.output import trust, variations
from stancompare.output.tables import evidence, predictive, priors
from stancompare.output.tables.table import ResultTable
from stancompare.records import Comparison
from stancompare.rounding import measured

Section = tuple[str, list[str]]
"""A section is a title and its lines."""


def about(result: Comparison) -> str:
    """Name the data, and the outcome if there is just one."""
    outcomes = {model.outcome.description.split(", as")[0] for model in result.models.values() if model.outcome}
    return result.run.data + (f": {outcomes.pop()}" if len(outcomes) == 1 and ":" not in result.run.data else "")


def parts(result: Comparison) -> list[ResultTable | Section]:
    passed = all(model.sampling.ok for model in result.models.values() if model.sampling)
    every: list[ResultTable | Section | None] = [
        *(table(result) for table in (evidence.comparison, evidence.weights, evidence.evidence, evidence.loo)),
        _section("Priors", *(f"{name}: {model.prior}" for name, model in result.models.items() if model.prior)),
        _section("Sensitivity to the priors", variations.summary(result), *variations.left_out(result)),
        priors.vary(result),
        _section("Prediction", *predictive.misfits(result).values(), *_averaged(result)),
        _section("Sampling", trust.on_sampling(result)) if passed else evidence.sampling(result),
    ]
    return [part for part in every if part]


def _section(title: str, *lines: str) -> Section | None:
    return (title, [line for line in lines if line]) if any(lines) else None


def _averaged(result: Comparison) -> Iterator[str]:
    if (averaging := result.averaging) is None:
        return
    clauses = []
    if averaging.averaged:
        low, _, middle, _, high = predictive.shown_quantiles(averaging.averaged).values()
        clauses.append(f"a new observation has median {middle} (95% interval {low} to {high})")
    for name, summary in averaging.shared.items():
        mean, low, high = (measured(value, summary.sd) for value in (summary.mean, summary.lower, summary.upper))
        clauses.append(f"`{name}` has mean {mean} (95% interval {low} to {high})")
    if clauses:
        yield f"Averaged over the models, {'; '.join(clauses)}."
    yield from averaging.notes
