"""Warn where the data call for a varying slope that the formulas lack."""

from functools import reduce

from stancompare.comparison.common_scale import Sources
from stancompare.comparison.pairs import Models, log_evidence
from stancompare.formulas import missing_slopes
from stancompare.wording import joined

MOST_SUGGESTED = 4


def on_missing_slopes(models: Models, sources: Sources, has_subsets: bool) -> str:
    given = [name for name, model in models.items() if model.evidence.is_given and name in sources.data]
    best_first = sorted(given, key=lambda name: -(log_evidence(models[name]) or 0))
    if not (slopes := missing_slopes([(models[name], sources.data[name]) for name in best_first])):
        return ""
    clauses = [
        f"`{slope.term.label}` varies between the groups of `{':'.join(slope.group)}` "
        f"(F test, p {'< 0.0001' if slope.p_value < 1e-4 else f'= {slope.p_value:.1g}'})"
        for slope in slopes
    ]
    formulas = {design.formula.text: design.formula for model in models.values() if (design := model.design)}
    every = (reduce(lambda formula, slope: slope.added_to(formula), slopes, each) for each in formulas.values())
    mended = list({(each.outcome, each.offsets, frozenset(each.terms)): each for each in every}.values())
    if has_subsets or len(mended) > MOST_SUGGESTED:
        fullest = max(mended, key=lambda formula: len(formula.terms)).text
        added = joined([f"`{slope.varying.label}`" for slope in slopes])
        advice = f"give the formulas {added}, as in `{fullest}`"
    else:
        advice = f"{'compare' if mended[1:] else 'fit'} {joined([f'`{formula.text}`' for formula in mended])}"
    return (
        f"The effect of {', and that of '.join(clauses)}. It is weighed in formulas that do not allow for that, so the "
        f"evidence for a mean effect may be much too strong, and its interval too narrow. To allow for it, {advice}."
    )
