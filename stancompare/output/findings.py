"""The models' findings, gathered for display."""

from collections.abc import Mapping, Sequence

from stancompare.findings import Finding
from stancompare.records import ModelResult
from stancompare.rounding import signed


def grouped_findings(models: Mapping[str, ModelResult]) -> list[tuple[list[str], Finding]]:
    """Each finding once, with the models that it is about. Those that withhold a number come first."""
    groups: dict[Finding, list[str]] = {}
    for name, model in models.items():
        for found in model.findings:
            groups.setdefault(found, []).append(name)
    order = ["withheld", "corrected", "note"]
    return sorted(((names, found) for found, names in groups.items()), key=lambda pair: order.index(pair[1].level))


def common_findings(groups: Sequence[Mapping[str, ModelResult]]) -> list[tuple[list[str], Finding]]:
    """Those that every group has, and that withhold nothing."""
    first, *others = map(grouped_findings, groups)
    return [pair for pair in first if pair[1].level != "withheld" and all(pair in own for own in others)]


def heading_of(found: Finding) -> str:
    size = f", log evidence {signed(found.size, 4)}" if found.size is not None else ""
    return f"{found.level}{size} [{found.code}]"
