"""Show a comparison by groups as one table."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from stancompare.comparison import bayes_factors, comparable_sets, question, strength, top_factor
from stancompare.formulas import INTERCEPT
from stancompare.output.leading import MOST_SHOWN
from stancompare.output.tables.evidence import APPROXIMATE, loo_gap, probability_of
from stancompare.output.tables.formulas import mean_and_interval
from stancompare.output.tables.table import EMPTY, Cell, ResultTable, estimate
from stancompare.records import BayesFactor, Comparison, Groups, Inclusion
from stancompare.rounding import counted, ratio
from stancompare.wording import joined, listed

if TYPE_CHECKING:
    import pandas as pd

MOST_TERMS = 6


def problem(result: Groups, label: str) -> str:
    """Say why a group lacks a number, if it does."""
    if label in result.refused:
        return result.refused[label]
    models = result.groups[label].models.items()
    findings = [(name, finding) for name, model in models for finding in model.findings]
    return " ".join(f"{name}: {finding.message}" for name, finding in findings if finding.level == "withheld")


def favoured(group: Comparison) -> str | None:
    top = top_factor(group)
    return None if top is None else top.numerator if strength(top.log_bf) else "cannot tell"


def against_first(group: Comparison, name: str) -> tuple[float | None, float | None, float | None, float | None]:
    """Return a model's log Bayes factor and LOO difference against the first model, each with its error."""
    first = group.reference or next(iter(group.models))
    is_comparable = any({name, first} <= set(names) for names in comparable_sets(group))
    factor = bayes_factors(group.models, [[name, first]])[0] if is_comparable else None
    gap = next((d for d in group.loo_differences if {d.model, d.reference} == {name, first}), None)
    by_evidence = (factor.log_bf, factor.mcse) if factor else (None, None)
    return *by_evidence, *((gap.elpd_diff * (1 if gap.model == name else -1), gap.se) if gap else (None, None))


def base_first(result: Groups) -> list[str]:
    """List the models, with the one that the others are set against first."""
    reference = next(iter(result.groups.values())).reference
    return sorted(result.programs, key=lambda name: name != reference)


def has_many_formulas(result: Groups) -> bool:
    return sum(model.is_formula for model in next(iter(result.groups.values())).models.values()) > MOST_SHOWN


def _is_one_fit(result: Groups) -> bool:
    return len(result.programs) == 1 and any(group.coefficients or group.hypotheses for group in result.groups.values())


def by_term(result: Groups) -> dict[str, dict[str, Inclusion]]:
    """Return the evidence for each term and family by group, unless a Bayes factor of two models says it all."""
    rows: dict[str, dict[str, Inclusion]] = {}
    for label, group in result.groups.items():
        for row in group.inclusion if len(group.models) > 2 else ():
            rows.setdefault(row.term if row.kind == "term" else f"{row.term} family", {})[label] = row
    return rows


def frame(result: Groups) -> "pd.DataFrame":
    import pandas as pd

    first, *others = base_first(result)
    if has_many_formulas(result):
        others = [name for name in others if not next(iter(result.groups.values())).models[name].is_formula]
    rows = []
    for label in result.labels:
        row: dict[str, Any] = {"group": label}
        if group := result.groups.get(label):
            outcome = group.models[first].outcome
            row |= {"observations": outcome and outcome.size, "favoured": favoured(group)}
            for name in others:
                keys = [f"{part}_{name}_vs_{first}" for part in ("log_bf", "log_bf_mcse", "elpd_diff", "elpd_diff_se")]
                row |= dict(zip(keys, against_first(group, name), strict=True))
            for term in group.inclusion:
                keys = [f"inclusion_{part}_{term.term}" for part in ("probability", "log_bf", "log_bf_mcse")]
                row |= dict(zip(keys, (term.probability, term.log_bf, term.mcse), strict=True))
            for name, coefficient in group.coefficients.items():
                row |= {f"coefficient_{part}_{name}": value for part, value in coefficient.averaged}
            row |= {"coefficients_of": group.coefficients_of} if group.coefficients else {}
            for test in group.hypotheses:
                for part in ("log_bf", "mcse") + (() if test.is_point else ("log_bf_complement", "mcse_complement")):
                    row[f"{part}_{test.model}: {test.hypothesis}"] = getattr(test, part)
            for name, model in group.models.items():
                if name != first and name not in others:
                    continue
                evidence, share = model.evidence, (group.probabilities or {}).get(name)
                values = {"status": evidence.status, "log_evidence": evidence.log_evidence, "mcse": evidence.mcse}
                more = {"probability": share, "loo_status": model.loo.status, "elpd": model.loo.elpd}
                row |= {f"{part}_{name}": value for part, value in (values | more).items()}
        rows.append(row)
    table = pd.DataFrame(rows).assign(problem=[problem(result, label) for label in result.labels])
    return table.astype({"observations": "Int64"})


def as_csv(result: Groups) -> bytes:
    """Return the table as CSV, with the byte-order mark that tells Excel the encoding."""
    table = frame(result)
    for column in table.columns.intersection(["group", "favoured", "coefficients_of", "problem"]):
        table[column] = table[column].map(_kept_as_text, na_action="ignore")
    return table.to_csv(index=False).encode("utf-8-sig")


def _kept_as_text(text: str) -> str:
    """A spreadsheet would take `=1+1` for a formula, `007` for 7 and `MARCH1` for a date. An apostrophe stops it."""
    harmless = text[:1].isalpha() and not any(map(str.isdigit, text[:12])) and text.upper() not in ("TRUE", "FALSE")
    return text if harmless or not text else f"'{text}"


def summary(result: Groups) -> str:
    """Count the groups' conclusions, and repeat one group's warning of a missing slope."""
    warned = {label: group for label, group in result.groups.items() if "slopes" in group.verdict_kinds}
    if not warned:
        return _conclusions(result)
    label, group = next(iter(warned.items()))
    warning = group.verdict[group.verdict_kinds.index("slopes")]
    return f"{_conclusions(result)} A varying slope is missing in {listed(warned, 3)}. For `{label}`: {warning}"


def _conclusions(result: Groups) -> str:
    if evidence := by_term(result):
        return _on_terms(result, evidence)
    counts = Counter(favoured(result.groups[label]) if label in result.groups else None for label in result.labels)
    parts = [f"favour `{name}` in {counts[name]}" for name in result.programs if counts[name]]
    if undecided := counts["cannot tell"]:
        parts.append(f"cannot tell the models apart in {undecided}")
    start = f"Of the {counted(len(result.labels), 'group')} of `{result.by}`, "
    said = f"the data {joined(parts)}." if parts else "none has a Bayes factor."
    if _is_one_fit(result):
        return f"{start}{listed(result.programs)} was fitted in {len(result.groups):,}."
    return start + said + (f" There is no Bayes factor for {counts[None]}." if parts and counts[None] else "")


def _on_terms(result: Groups, evidence: dict[str, dict[str, Inclusion]]) -> str:
    sentences = []
    for verb, sign in (("favour including", 1), ("favour leaving out", -1)):
        counts = {
            term: sum(bool(strength(row.log_bf)) and sign * row.log_bf > 0 for row in rows.values())
            for term, rows in evidence.items()
        }
        if parts := [
            f"`{term}` in {counts[term]}" for term in sorted(counts, key=lambda t: -counts[t]) if counts[term]
        ]:
            sentences.append(f"{verb} {joined(parts, MOST_TERMS)}")
    text = f"Of the {counted(len(result.labels), 'group')} of `{result.by}`, "
    text += f"the data {'. They '.join(sentences)}." if sentences else "none can tell whether to include any term."
    lacking = len(result.labels) - len({label for rows in evidence.values() for label in rows})
    return text + (f" There is no evidence on the terms for {lacking}." if lacking else "")


def terms(result: Groups, most: int) -> ResultTable | None:
    """Show each group's inclusion Bayes factors. Of many terms, show those with the most evidence in any group."""
    if not (evidence := by_term(result)):
        return None
    shown = sorted(evidence, key=lambda term: -max(row.log_bf for row in evidence[term].values()))[:MOST_TERMS]
    rows: list[list[Cell | str]] = []
    for label in result.labels[:most]:
        found = (evidence[term].get(label) for term in shown)
        rows.append([label, *(Cell(ratio(row.log_bf, row.mcse)) if row else EMPTY for row in found)])
    note = "Above 3 the data favour including the term, and below 1/3 leaving it out. groups.csv has the errors"
    is_cut = len(rows) < len(result.labels) or len(shown) < len(evidence)
    note += f", and all {len(result.labels):,} groups and {len(evidence)} terms." if is_cut else "."
    return ResultTable("Inclusion Bayes factors", dict.fromkeys([result.by, *shown], ""), rows, [note])


def coefficients(result: Groups, most: int) -> ResultTable | None:
    """List each coefficient in every group, the likeliest first, unless the groups' are on different scales."""
    names: dict[str, float] = {}
    for name, coefficient in (pair for group in result.groups.values() for pair in group.coefficients.items()):
        names[name] = names.get(name, 0) + coefficient.probability
    scales = {group.coefficients_of for group in result.groups.values() if group.coefficients}
    if not names or len(scales) > 1:
        return None
    rows: list[list[Cell | str]] = [
        [name, label, *mean_and_interval(value.averaged, value.included.sd)]
        for name in sorted(names, key=lambda name: (name == INTERCEPT, -names[name]))
        for label, group in result.groups.items()
        if (value := group.coefficients.get(name))
    ]
    notes = [f"Of {len(rows):,} rows, {most} are shown. groups.csv has them all."] if len(rows) > most else []
    if held := [name for group in result.groups.values() for name in group.coefficients_at]:
        notes.append(f"The intercept and the lower-order effects hold at each group's own means of {listed(held)}.")
    title = f"Coefficients for {scales.pop()}{', averaged over the models' if len(result.programs) > 1 else ''}"
    columns = dict.fromkeys(["coefficient", "group", "mean", "95% interval"], "")
    return ResultTable(title, columns, rows[:most], notes, labels=2)


def overview(result: Groups, most: int | None = None) -> ResultTable | None:
    if _is_one_fit(result):
        return None
    reference = next(iter(result.groups.values())).reference
    rows: list[list[Cell | str]] = []
    approximate = False
    for label in result.labels[:most]:
        group = result.groups.get(label)
        if group is None or (top := _shown_factor(group)) is None:
            rows.append([label, *[EMPTY] * 4])
            continue
        gap = next(
            (d for d in group.loo_differences if {d.model, d.reference} == {top.numerator, top.denominator}), None
        )
        by_loo = loo_gap(gap, 1 if gap.model == top.numerator else -1) if gap else EMPTY
        approximate |= bool(gap and gap.approximate)
        best = top.numerator if reference or strength(top.log_bf) else f"({top.numerator})"
        rows.append([label, best, estimate(top.log_bf, top.mcse), probability_of(group, top.numerator), by_loo])
    asked = question(next(iter(result.groups.values())).run.settings)
    pair = "best model against the next. The best is in brackets where its Bayes factor is below 3, whose log is 1.1"
    if reference:
        pair = f"best other model against `{reference}`, which a negative number favours"
    notes = [f"The log Bayes factor and the difference in elpd (the score of {asked.method}) are of the {pair}."]
    if approximate:
        notes.append(APPROXIMATE)
    if len(rows) < len(result.labels):
        notes.append(f"The first {most} of {len(result.labels)} groups are shown. groups.csv has them all.")
    columns = {"group": "group", "model" if reference else "best": "best", "log Bayes factor": "log_bf mcse"}
    columns |= {"probability": "probability probability_mcse", "elpd difference": "elpd_diff se"}
    return ResultTable("Groups", columns, rows, notes, labels=2)


def _shown_factor(group: Comparison) -> BayesFactor | None:
    """Return that of the best model against the next, or of the best other model against the reference."""
    if group.reference is None:
        return top_factor(group)
    factors = (factor for factor in group.bayes_factors if factor.denominator == group.reference)
    return max(factors, key=lambda factor: factor.log_bf, default=None)


def problems(result: Groups, most: int | None = None) -> list[str]:
    """List each problem once, with the groups that have it."""
    labels_of: dict[str, list[str]] = {}
    for label in result.labels:
        if text := problem(result, label):
            labels_of.setdefault(text, []).append(label)
    lines = [f"{listed(labels, 5)}: {text}" for text, labels in labels_of.items()]
    return lines if most is None or len(lines) <= most else [*lines[:most], "There are more in groups.csv."]
