"""The tables and the words for a plan, and the table of sequential Bayes factors."""

import numpy as np

from stancompare.findings import Code
from stancompare.output.tables.table import EMPTY, Cell, ResultTable, estimate
from stancompare.records import Comparison, ModelResult, Planning, SequentialFactor, Shares
from stancompare.request import size_in_words
from stancompare.rounding import percent, ratio
from stancompare.wording import joined, listed

ENDS = ("right", "misleading", "inconclusive", "withheld")


def about(plan: Planning) -> str:
    return f"{plan.run.data}: {plan.plan[0].runs:,} simulated studies for each size and true model."


def unit(per: str | None) -> str:
    return f"groups of {per}" if per else "rows"


def shares(plan: Planning, *, always_withheld: bool = False) -> ResultTable:
    def cells(row: Shares) -> list[Cell | str]:
        values = [(getattr(row, end), row.error(getattr(row, end))) for end in ends]
        return [row.truth, Cell(f"{row.size:,}", (row.size,)), *(Cell(percent(*pair), pair) for pair in values)]

    ends, per = ENDS if always_withheld or plan.withheld else ENDS[:-1], plan.run.settings.per
    note = (
        f"A study is right if the true model beats every other by a Bayes factor of {plan.threshold:g}, and misleading "
        f"if another beats it by that much. Sizes count {f'groups of `{per}`' if per else 'rows'}, and ± is one "
        "standard error."
    )
    columns = {"true model": "truth", "size": "size"} | {end: f"{end} {end}_se" for end in ends}
    return ResultTable("How the studies end", columns, list(map(cells, plan.plan)), [note], labels=2)


def truths(plan: Planning) -> list[str]:
    return [f"If `{name}` is true, {words}." for name, words in plan.truths.items()]


def corrected(plan: Planning) -> dict[str, ModelResult]:
    """Keep the findings that change every study's number. The notes are about an outcome that only stood in."""
    return {
        name: model.model_copy(update={"findings": [each for each in model.findings if each.level == "corrected"]})
        for name, model in plan.models.items()
    }


def preregistration(plan: Planning) -> str:
    run, sizes = plan.run, sorted({row.size for row in plan.plan})
    enough = (size for size in sizes if all(row.is_enough for row in plan.plan if row.size == size))
    last = plan.plan[-1].truth
    size = next(enough, next((row.size for row in plan.plan if row.truth == last and row.is_enough), sizes[-1]))
    ends = [
        f"if `{row.truth}` is true, {row.right:.1%} of studies are expected to favour it and {row.misleading:.1%} to "
        f"favour another model" + (f", and {row.withheld:.1%} to give no Bayes factor" if row.withheld else "")
        for row in plan.plan
        if row.size == size
    ]
    return " ".join(
        [
            f"We will compare {listed(plan.models)} by their Bayes factor{'s' * (len(plan.models) > 2)}, with "
            f"stancompare {run.versions['stancompare']}, and take a factor of {plan.threshold:g} as a decision.",
            _on_priors(plan),
            f"In a Bayes factor design analysis (Schönbrodt and Wagenmakers 2018) we simulated {plan.plan[0].runs:,} "
            f"studies from each model at each of the sizes {joined(f'{each:,}' for each in sizes)} (seed "
            f"{run.settings.seed}), and analysed each as we will the real one.",
            *truths(plan),
            f"With {size_in_words(size, run.settings.per)}, {'; '.join(ends)}.",
            f"These shares have standard errors of at most {max(row.error(0.5) for row in plan.plan):.1%}.",
        ]
    )


def _on_priors(plan: Planning) -> str:
    models, options = plan.models.values(), plan.run.options
    sentences = []
    if families := [model.family for model in models if model.family]:
        given = [options["prior"]] if isinstance(options.get("prior"), str) else options.get("prior", [])
        scale = next(model.design.constants["effect_scale"] for model in models if model.design)
        priors = f"the priors {listed(given)}, and otherwise its defaults" if given else "its default priors"
        sentences.append(
            f"The formulas are in the {joined(families)} family, with {priors} (effect scale {scale:.3g})."
        )
    if not all(model.design for model in models):
        sentences.append("Each Stan program states its own priors.")
    if any(model.has(Code.MADE_FROM_DATA) for model in models):
        sentences.append("Some priors are centred on each study's own outcome.")
    return " ".join(sentences)


def paths(result: Comparison) -> dict[tuple[str, str], list[SequentialFactor]]:
    pairs: dict[tuple[str, str], list[SequentialFactor]] = {}
    for factor in result.sequential:
        pairs.setdefault((factor.numerator, factor.denominator), []).append(factor)
    return pairs


def sequential(result: Comparison, most: int | None = None, pairs: int | None = None) -> ResultTable | None:
    """List the factors of the first so many `pairs`, at no more than the `most` sizes of each."""
    rows: list[list[Cell | str]] = []
    shown = list(paths(result).items())[:pairs]
    for (top, bottom), path in shown:
        count = min(most or len(path), len(path))
        for each in (path[at] for at in np.ceil(np.arange(1, count + 1) * len(path) / count).astype(int) - 1):
            factor = EMPTY if each.log_bf is None else Cell(ratio(each.log_bf, each.mcse or 0))
            size = Cell(f"{each.size:,}", (each.size,))
            rows.append([top, bottom, size, factor, estimate(each.log_bf, each.mcse, brief=True)])
    columns = {"model": "numerator", "against": "denominator", unit(result.run.settings.per): "size"}
    columns |= {"Bayes factor": "", "log": "log_bf mcse"}
    if len(shown) == 1 and most:
        title = "Sequential Bayes factor of {} against {}".format(*shown[0][0])
        return ResultTable(title, dict(list(columns.items())[2:]), [row[2:] for row in rows])
    return ResultTable("Sequential Bayes factors", columns, rows, labels=3) if rows else None
