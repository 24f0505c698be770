"""The one table of a comparison by groups."""

import csv
from collections import Counter
from typing import Any

import pandas as pd

from stancompare.audit.doubts import listed
from stancompare.output.numbers import NONE, fixed, probability, with_error
from stancompare.output.tables import Table
from stancompare.output.verdict import strength
from stancompare.records import Comparison, Groups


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


def frame(result: Groups) -> pd.DataFrame:
    first, *others = result.programs
    rows = []
    for label in result.labels:
        row: dict[str, Any] = {"group": label}
        if one := result.groups.get(label):
            outcome = one.models[first].outcome
            row |= {"observations": outcome and outcome.size, "favoured": favoured(one)}
            for name in others:
                row |= dict(
                    zip(
                        (
                            f"{part}_{name}_vs_{first}"
                            for part in ("log_bf", "log_bf_mcse", "elpd_diff", "elpd_diff_se")
                        ),
                        against_first(one, name),
                        strict=True,
                    )
                )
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
    return table.to_csv(index=False, quoting=csv.QUOTE_MINIMAL).encode("utf-8-sig")


def _kept_as_text(text: str) -> str:
    """A spreadsheet would take `=1+1` for a formula, `007` for 7 and `MARCH1` for a date. An apostrophe stops it."""
    harmless = text[:1].isalpha() and not any(map(str.isdigit, text[:12])) and text.upper() not in ("TRUE", "FALSE")
    return text if harmless or not text else f"'{text}"


def summary(result: Groups) -> str:
    counts = Counter(favoured(result.groups[label]) if label in result.groups else None for label in result.labels)
    parts = [f"favour `{name}` in {counts[name]}" for name in result.programs if counts[name]]
    parts += [f"cannot tell in {counts['cannot tell']}"] * bool(counts["cannot tell"])
    start = f"Of the {len(result.labels)} groups of `{result.by}`, "
    said = (
        f"the data {' and '.join(filter(None, [', '.join(parts[:-1]), *parts[-1:]]))}."
        if parts
        else "none has a Bayes factor."
    )
    return start + said + f" There is no Bayes factor for {counts[None]}." * bool(parts and counts[None])


def overview(result: Groups, most: int | None = None) -> Table:
    rows = []
    for label in result.labels[:most]:
        one = result.groups.get(label)
        if one is None or not one.bayes_factors:
            rows.append([label, *[NONE] * 4])
            continue
        top = one.bayes_factors[0]
        gap = next((d for d in one.loo_differences if {d.model, d.reference} == {top.numerator, top.denominator}), None)
        by_loo = (
            f"{fixed(gap.elpd_diff * (1 if gap.model == top.numerator else -1), 1)} ± "
            f"{fixed(gap.se, 1)}{'*' * gap.approximate}"
            if gap
            else NONE
        )
        rows.append(
            [
                label,
                top.numerator,
                with_error(top.log_bf, top.mcse),
                probability(
                    (one.probabilities or {}).get(top.numerator), (one.probability_errors or {}).get(top.numerator, 0)
                ),
                by_loo,
            ]
        )
    notes = [
        "The log Bayes factor and the LOO difference are of the best model against the next. Below a log of 1.1 the "
        "data cannot tell."
    ]
    notes += ["* Approximate: a high Pareto k remains."] * any(row[-1].endswith("*") for row in rows)
    notes += [f"The first {most} of {len(result.labels)} groups are shown. groups.csv has them all."] * (
        len(rows) < len(result.labels)
    )
    return Table("Groups", ["group", "best", "log BF", "probability", "LOO difference"], rows, tuple(notes), labels=2)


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
