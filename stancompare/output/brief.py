"""Choose what the terminal and a notebook show between the verdict and the findings."""

from collections.abc import Iterator

from stancompare.formulas import INTERCEPT
from stancompare.output import plans, trust, variations
from stancompare.output.leading import analysed, ranked
from stancompare.output.tables import evidence, formulas, hypotheses, means, predictive, priors, questions
from stancompare.output.tables.table import ResultTable
from stancompare.records import Comparison
from stancompare.rounding import counted, interval, measured
from stancompare.wording import joined, listed

BEST_FEW = 4
MOST_TERMS, MOST_COEFFICIENTS = 12, 13
MOST_MEANS, MOST_DIFFERENCES = 8, 6
"""Enough for the levels and cells of a two-by-two design, and for their differences."""
MOST_TESTED = MOST_CHECKED = 2
MOST_SIZES = 8
CHANGES = "Edited since the last run in this folder"
MORE = "For all the models and diagnostics, add --full (in Python, `result.details()`)."

Section = tuple[str, list[str]]
"""A section is a title and its lines."""


def about(result: Comparison) -> str:
    """Name the data, and the outcome if there is just one."""
    known = (model.outcome for model in result.models.values() if model.outcome and model.outcome.names)
    outcomes = {f"{counted(outcome.size, 'value')} of {listed(outcome.names)}" for outcome in known}
    return result.run.data + (f": {outcomes.pop()}" if len(outcomes) == 1 and ":" not in result.run.data else "")


def is_long(result: Comparison) -> bool:
    """Tell whether all the tables would bury the answer, which is then shown alone unless the user asks for more."""
    return len(result.models) > BEST_FEW or any(model.design for model in result.models.values())


def short_verdict(result: Comparison) -> list[str]:
    """Leave out the paragraph on the best formulas, if the terms are the answer and their table says the rest."""
    others = any(not model.design for model in result.models.values())
    if others or "inclusion" not in result.verdict_kinds or result.run.settings.scheme != "observation":
        return result.verdict
    return [text for kind, text in zip(result.verdict_kinds, result.verdict, strict=True) if kind != "best"]


def answers(result: Comparison) -> list[ResultTable | Section]:
    """Return what fits on about one screen, however many models there are."""
    best = next(iter(ranked(result)))
    every: list[ResultTable | Section | None] = [
        questions.hypotheses(result, MOST_TESTED),
        *(table(result, 1) for table in (hypotheses.sensitivity, hypotheses.vary)),
        evidence.comparison(result, BEST_FEW),
        plans.sequential(result, MOST_SIZES, 1),
        evidence.arviz(result, MOST_CHECKED),
        formulas.inclusion(result, MOST_TERMS) if len(result.models) > 2 or len(result.inclusion) == 1 else None,
        formulas.coefficients(result, MOST_COEFFICIENTS),
        means.means(result, MOST_MEANS),
        means.differences(result, MOST_DIFFERENCES),
        priors.vary(result),
        _section("Fit", *(line for name, line in _misfits(analysed(result)).items() if name == best)),
    ]
    return [part for part in every if part]


def parts(result: Comparison) -> list[ResultTable | Section]:
    leading = analysed(result)
    passed = all(model.sampling.ok for model in result.models.values() if model.sampling)
    every: list[ResultTable | Section | None] = [
        *(
            table(result, len(result.models))
            for table in (questions.hypotheses, hypotheses.sensitivity, hypotheses.vary)
        ),
        evidence.comparison(result),
        plans.sequential(result, MOST_SIZES),
        evidence.arviz(leading),
        *(table(result) for table in (formulas.inclusion, formulas.coefficients, means.means, means.differences)),
        *(table(leading) for table in (evidence.weights, evidence.evidence, evidence.loo)),
        evidence.parameters(leading) if result.coefficients else None,
        _section("Priors", *(f"{name}: {model.prior}" for name, model in leading.models.items() if model.prior)),
        _section("Sensitivity to the priors", variations.summary(result), *variations.left_out(result)),
        priors.vary(result),
        _section("Prediction", *_misfits(leading).values(), *_averaged(result)),
        _section("Sampling", trust.on_sampling(result)) if passed else evidence.sampling(result),
    ]
    return [part for part in every if part]


def question(result: Comparison) -> str:
    """Put what the comparison asks into words."""
    names = {own.names for model in result.models.values() if (own := model.same_as or model.outcome)}
    outcome = listed(names.pop()) if len(names) == 1 else "the data"
    statements = [test.hypothesis for test in result.hypotheses]
    asked = [f"Do the data support {listed(statements, 6)}?"] if statements else []
    if len(result.models) == 1:
        return asked[0] if asked else f"How well does {listed(result.models)} describe {outcome}?"
    terms = [row.term for row in result.inclusion if row.kind == "term"]
    in_order = [term for model in result.models.values() for term in model.terms or () if term in terms]
    questions = []
    designs = (model.design for model in result.models.values() if model.design)
    intercepts = {each.term.label: each.term for design in designs for each in design.varying if not each.term.factors}
    if len(terms) == 1 and terms[0] in intercepts:
        questions.append(f"Does {outcome} differ between the groups of {listed(intercepts[terms[0]].group)}?")
    elif terms == [INTERCEPT]:
        questions.append(f"Does the intercept of {outcome} differ from 0?")
    elif len(terms) == 1:
        questions.append(f"Does {listed(terms)} help to explain {outcome}?")
    elif terms:
        questions.append(f"Which of {listed(in_order, 12)} help to explain {outcome}?")
    if families := [row.term for row in result.inclusion if row.kind == "family"]:
        questions.append(f"Which of the families {joined(sorted(families))} describes {outcome} best?")
    return " ".join([*asked, *(questions or [f"Which of these models describes {outcome} best?"])])


def _section(title: str, *lines: str) -> Section | None:
    return (title, [line for line in lines if line]) if any(lines) else None


def _misfits(result: Comparison) -> dict[str, str]:
    return {name: f"`{name}` {misfit.predicate()}." for name, misfit in predictive.misfits(result).items()}


def _averaged(result: Comparison) -> Iterator[str]:
    if (averaging := result.averaging) is None:
        return
    clauses = []
    if averaging.averaged:
        low, _, middle, _, high = predictive.shown_quantiles(averaging.averaged).values()
        clauses.append(f"a new observation has median {middle} (95% interval {low} to {high})")
    for name, summary in averaging.shared.items():
        ends = interval(summary.lower, summary.upper, summary.sd)
        clauses.append(f"`{name}` has mean {measured(summary.mean, summary.sd)} (95% interval {ends})")
    if clauses:
        yield f"Averaged over the models, {'; '.join(clauses)}."
    yield from averaging.notes
