"""Gather the models' findings for display."""

from collections.abc import Mapping, Sequence

from stancompare.findings import Finding
from stancompare.records import ModelResult
from stancompare.rounding import signed


def grouped_findings(models: Mapping[str, ModelResult]) -> list[tuple[list[str], Finding]]:
    """Return each finding once, with the models that it is about. Those that withhold a number come first."""
    groups: dict[Finding, list[str]] = {}
    for name, model in models.items():
        for finding in model.findings:
            groups.setdefault(finding, []).append(name)
    order = ["withheld", "corrected", "note"]
    return sorted(((names, finding) for finding, names in groups.items()), key=lambda pair: order.index(pair[1].level))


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
