"""Build the tables of the marginal means and of their differences. Each is None where it does not apply."""

from stancompare.output.tables.evidence import Row
from stancompare.output.tables.formulas import mean_and_interval
from stancompare.output.tables.table import ResultTable
from stancompare.records import Comparison, Mean, Means
from stancompare.wording import listed

SDS_IN_INTERVAL = 4
"""Where there is no standard deviation to round by, a 95% interval is about so many wide."""


def means(result: Comparison, most: int | None = None) -> ResultTable | None:
    """Show each level's and each cell's mean. Of more than `most`, show the first."""
    if not result.means or not (every := result.means.means):
        return None
    is_averaged = sum(model.is_formula for model in result.models.values()) > 1
    title = f"The {result.means.of} by factor{', averaged over the models' if is_averaged else ''}"
    return _table(title, "cell", every, most, _on_held(result.means))


def differences(result: Comparison, most: int | None = None) -> ResultTable | None:
    if not result.means or not (every := result.means.differences):
        return None
    is_averaged = sum(model.is_formula for model in result.models.values()) > 1
    notes = ["A difference is 0 in the models that lack its factor."] if is_averaged else []
    return _table("Differences between those means", "difference", every, most, notes)


def _table(title: str, heading: str, every: list[Mean], most: int | None, notes: list[str]) -> ResultTable:
    shown = every[:most]
    if len(shown) < len(every):  # so that no set of cells is shown in part
        shown = [each for each in shown if each.cell.keys() != every[len(shown)].cell.keys()] or shown
        notes = [*notes, f"Of {len(every):,} rows, {len(shown)} are shown."]
    rows: list[Row] = []
    for each in shown:
        summary = each.summary
        spread = summary.sd or ((summary.upper or 0) - (summary.lower or 0)) / SDS_IN_INTERVAL
        rows.append([each.name, *mean_and_interval(summary, spread)])
    if any(each.summary.mean is None for each in shown):
        notes = [*notes, "A posterior with too long a tail has no mean here."]
    columns = {heading: heading, "estimate": "mean sd", "95% interval": "lower upper"}
    return ResultTable(title, columns, rows, [" ".join(notes)] if notes else [])


def _on_held(record: Means) -> list[str]:
    has_several = len({name for each in record.means for name in each.cell}) > 1
    notes = ["The labels of any other factor count equally."] if has_several else []
    if held := record.at_mean:
        notes.append(f"{listed(held, 5)} {'are held at their means' if held[1:] else 'is held at its mean'}.")
    if held := record.at_zero:
        notes.append(f"{listed(held, 5)} {'are' if held[1:] else 'is'} held at 0.")
    if record.without:
        notes.append(f"They leave out {listed(record.without, 3)}.")
    return notes
