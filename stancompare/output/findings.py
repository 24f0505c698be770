"""Gather the models' findings for display."""

from collections.abc import Hashable, Mapping, Sequence

from stancompare.findings import Code, Finding
from stancompare.records import ModelResult
from stancompare.rounding import signed
from stancompare.wording import listed


def grouped_findings(models: Mapping[str, ModelResult], *, merged: bool = False) -> list[tuple[list[str], Finding]]:
    """Return each finding once, with the models that it is about. Those that withhold a number come first.

    If they are `merged`, the first formula's finding stands for all of its code, whatever their details.
    """
    groups: dict[Hashable, tuple[list[str], Finding]] = {}
    for name, model in models.items():
        for finding in model.findings:
            # Which priors are made from the data depends on the family, and is no detail.
            is_merged = merged and model.is_formula and finding.code is not Code.MADE_FROM_DATA
            key = (finding.code, finding.level, finding.size) if is_merged else finding
            groups.setdefault(key, ([], finding))[0].append(name)
    order = ["withheld", "corrected", "note"]
    return sorted(groups.values(), key=lambda pair: order.index(pair[1].level))


def subjects(names: list[str], total: int) -> list[str]:
    """Name the models that a finding is about, out of `total`. Of many, name the first and count the rest."""
    names = list(dict.fromkeys(names))
    if len(names) <= 3:
        return names
    return [f"all {total:,} models"] if len(names) == total else [names[0], f"and {len(names) - 1:,} more"]


def some_of(names: list[str], models: Mapping[str, ModelResult]) -> str:
    """Name some of the models within a sentence."""
    is_all = set(names) == models.keys()
    if is_all and len(models) == 2 and all(model.is_formula for model in models.values()):  # which have long names
        return "each model"
    return "every model" if is_all and len(models) > 2 else listed(names, 3)


def common_findings(groups: Sequence[Mapping[str, ModelResult]]) -> list[tuple[list[str], Finding]]:
    """Return the findings that every group has, and that withhold nothing."""
    first, *others = map(grouped_findings, groups)
    return [pair for pair in first if pair[1].level != "withheld" and all(pair in other for other in others)]


def heading_of(finding: Finding) -> str:
    size = f", log marginal likelihood {signed(finding.size, 4)}" if finding.size is not None else ""
    return f"{finding.level}{size} [{finding.code}]"


def code_lines(finding: Finding) -> tuple[str, str]:
    """Return the user's statement and the one to write in its place. Either may be empty."""
    advice = "write" if finding.level == "withheld" else "same as"
    written = f"{finding.file}, line {finding.line}:  {finding.source}" if finding.source else ""
    return written, f"{advice}:  {finding.instead}" if finding.instead else ""
