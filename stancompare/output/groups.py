"""The one table of a comparison by groups."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from stancompare.comparison import strength
from stancompare.output.tables.evidence import APPROXIMATE, loo_gap, probability_of
from stancompare.output.tables.table import EMPTY, Cell, Table, estimate
from stancompare.records import Comparison, Groups
from stancompare.rounding import counted
from stancompare.wording import joined, listed

if TYPE_CHECKING:
    import pandas as pd


def problem(result: Groups, label: str) -> str:
    """Why a group lacks a number, if it does."""
    if label in result.refused:
        return result.refused[label]
    models = result.groups[label].models.items()
    return " ".join(
        f"{name}: {found.message}" for name, model in models for found in model.findings if found.level == "withheld"
    )


def favoured(one: Comparison) -> str | None:
    top = one.bayes_factors[0] if one.bayes_factors else None
    return None if top is None else top.numerator if strength(top.log_bf) else "cannot tell"


def against_first(one: Comparison, name: str) -> tuple[float | None, float | None, float | None, float | None]:
    """The log Bayes factor and the LOO difference of a model against the first one named, each with its error."""
    first = next(iter(one.models))
    factor = next((f for f in one.bayes_factors if {f.numerator, f.denominator} == {name, first}), None)
    gap = next((d for d in one.loo_differences if {d.model, d.reference} == {name, first}), None)
    by_evidence = (factor.log_bf * (1 if factor.numerator == name else -1), factor.mcse) if factor else (None, None)
    return *by_evidence, *((gap.elpd_diff * (1 if gap.model == name else -1), gap.se) if gap else (None, None))


def frame(result: Groups) -> "pd.DataFrame":
    import pandas as pd

    first, *others = result.programs
    rows = []
    for label in result.labels:
        row: dict[str, Any] = {"group": label}
        if one := result.groups.get(label):
            outcome = one.models[first].outcome
            row |= {"observations": outcome and outcome.size, "favoured": favoured(one)}
            for name in others:
                keys = [f"{part}_{name}_vs_{first}" for part in ("log_bf", "log_bf_mcse", "elpd_diff", "elpd_diff_se")]
                row |= dict(zip(keys, against_first(one, name), strict=True))
            for name, model in one.models.items():
                evidence, share = model.evidence, (one.probabilities or {}).get(name)
                values = {
                    "status": evidence.status,
                    "log_evidence": evidence.log_evidence,
                    "mcse": evidence.mcse,
                    "probability": share,
                }
                row |= {
                    f"{part}_{name}": value
                    for part, value in (values | {"loo_status": model.loo.status, "elpd": model.loo.elpd}).items()
                }
        rows.append(row)
    table = pd.DataFrame(rows).assign(problem=[problem(result, label) for label in result.labels])
    return table.astype({"observations": "Int64"})


def as_csv(result: Groups) -> bytes:
    """With the byte-order mark that tells Excel the encoding."""
    table = frame(result)
    for column in ("group", "favoured", "problem"):
        table[column] = table[column].map(_kept_as_text, na_action="ignore")
    return table.to_csv(index=False).encode("utf-8-sig")


def _kept_as_text(text: str) -> str:
    """A spreadsheet would take `=1+1` for a formula, `007` for 7 and `MARCH1` for a date. An apostrophe stops it."""
    harmless = text[:1].isalpha() and not any(map(str.isdigit, text[:12])) and text.upper() not in ("TRUE", "FALSE")
    return text if harmless or not text else f"'{text}"


def summary(result: Groups) -> str:
    counts = Counter(favoured(result.groups[label]) if label in result.groups else None for label in result.labels)
    parts = [f"favour `{name}` in {counts[name]}" for name in result.programs if counts[name]]
    parts += [f"cannot tell in {counts['cannot tell']}"] * bool(counts["cannot tell"])
    start = f"Of the {counted(len(result.labels), 'group')} of `{result.by}`, "
    said = f"the data {joined(parts)}." if parts else "none has a Bayes factor."
    return start + said + f" There is no Bayes factor for {counts[None]}." * bool(parts and counts[None])


def overview(result: Groups, most: int | None = None) -> Table:
    rows: list[list[Cell | str]] = []
    approximate = False
    for label in result.labels[:most]:
        one = result.groups.get(label)
        if one is None or not one.bayes_factors:
            rows.append([label, *[EMPTY] * 4])
            continue
        top = one.bayes_factors[0]
        gap = next((d for d in one.loo_differences if {d.model, d.reference} == {top.numerator, top.denominator}), None)
        by_loo = loo_gap(gap, 1 if gap.model == top.numerator else -1) if gap else EMPTY
        approximate |= bool(gap and gap.approximate)
        best = top.numerator if strength(top.log_bf) else f"({top.numerator})"
        rows.append([label, best, estimate(top.log_bf, top.mcse), probability_of(one, top.numerator), by_loo])
    notes = [
        "The log Bayes factor and the LOO difference are of the best model against the next. The best is in brackets "
        "where the data cannot tell: a Bayes factor below 3, whose log is 1.1."
    ]
    notes += [APPROXIMATE] * approximate
    if len(rows) < len(result.labels):
        notes.append(f"The first {most} of {len(result.labels)} groups are shown. groups.csv has them all.")
    columns = {
        "group": "group",
        "best": "best",
        "log BF": "log_bf mcse",
        "probability": "probability probability_mcse",
        "LOO difference": "elpd_diff se",
    }
    return Table("Groups", columns, rows, notes, labels=2)


def problems(result: Groups, most: int | None = None) -> list[str]:
    """Each once, with the groups that have it."""
    found: dict[str, list[str]] = {}
    for label in result.labels:
        if text := problem(result, label):
            found.setdefault(text, []).append(label)
    lines = [
        f"{listed(labels[:5])}{f' and {len(labels) - 5} more' * (len(labels) > 5)}: {text}"
        for text, labels in found.items()
    ]
    return lines[:most] + ["There are more in groups.csv."] * (most is not None and len(lines) > most)
