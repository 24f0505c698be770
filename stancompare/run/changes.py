"""Say what an edit of a program has changed, from the result that a rerun finds in its folder."""

import difflib
from collections.abc import Iterator

from stancompare.comparison import log_evidence, outcome_of
from stancompare.records import Change, Comparison, ModelResult, Run
from stancompare.rounding import with_error
from stancompare.wording import joined

SAME_WITHIN = 3
"""A difference of fewer standard errors may be Monte Carlo noise."""


def changes_since(earlier: Comparison, later: Comparison) -> Iterator[Change]:
    """Yield a change for each model that both runs have under one name, with another program or formula."""
    besides = _besides(earlier.run, later.run)
    for name, after in later.models.items():
        if (before := earlier.models.get(name)) is None:
            continue
        lines = _edited_lines(before, after)
        # The draws' file is named after all that decides the numbers, of which only included files are not saved.
        files = {before.draws_file, after.draws_file} - {None}
        if lines or ("#include" in after.program and len(files) == 2 and earlier.run == later.run):
            change = _change(name, before, after, any_name=bool(later.run.outcome))
            also = f" The two runs also differ in {joined(besides)}." if besides else ""
            yield change.model_copy(update={"lines": lines, "message": change.message + also})


def _edited_lines(before: ModelResult, after: ModelResult) -> list[str]:
    old, new = ((model.formula or model.program).splitlines() for model in (before, after))
    hunks = list(difflib.unified_diff(old, new, n=0))[2:]  # the first two lines would name the files
    return [f"{line[0]} {line[1:].strip()}" for line in hunks if not line.startswith("@")]


def _besides(earlier: Run, later: Run) -> list[str]:
    """Name what else could have moved a number."""
    options = [run.model_dump(include={"options", "outcome", "shared_improper", "trust"}) for run in (earlier, later)]
    return ["their data"] * (earlier.checksum != later.checksum) + ["their options"] * (options[0] != options[1])


def _change(name: str, before: ModelResult, after: ModelResult, *, any_name: bool) -> Change:
    old, new = log_evidence(before), log_evidence(after)
    if old is None or new is None:
        was, now = (_alone(model) for model in (before, after))
        return Change(model=name, message=f"The log marginal likelihood was {was}, and is now {now}.")
    apart = "The log marginal likelihoods before and after cannot be compared, because "
    if outcome_of(before, any_name=any_name) != outcome_of(after, any_name=any_name) or after.outcome is None:
        return Change(model=name, message=f"{apart}they are not of the same outcome data.")
    if before.evidence.improper != after.evidence.improper:
        return Change(model=name, message=f"{apart}they do not share the same improper prior.")
    error = ((before.evidence.mcse or 0) ** 2 + (after.evidence.mcse or 0) ** 2) ** 0.5
    moved = f"{'a rise' if new > old else 'a fall'} of {with_error(abs(new - old), error)}"
    if abs(new - old) <= SAME_WITHIN * error:
        moved = "the same to within their errors"
    message = f"The log marginal likelihood was {_alone(before)}, and is now {_alone(after)}: {moved}."
    return Change(model=name, message=message, before=old, after=new, mcse=error)


def _alone(model: ModelResult) -> str:
    evidence, value = model.evidence, log_evidence(model)
    if value is None:
        return f"withheld ({evidence.status})"
    return with_error(value, evidence.mcse) + (" up to a constant" if evidence.status == "relative" else "")
