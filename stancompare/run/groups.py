"""One comparison for each group of a table's rows."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stancompare.comparison import across_models, parse_model_prior
from stancompare.errors import InputError, StancompareError
from stancompare.inputs.data import load_data
from stancompare.output import groups, saved, terminal
from stancompare.output.progress import Progress
from stancompare.records import Comparison, Groups, ModelResult
from stancompare.request import MOST_GROUPS, Model, Request
from stancompare.run.schedule import comparison_of, fingerprint, job, record_of, run_jobs, run_record
from stancompare.tools.cache import digest


class Grouped(Groups):
    """`groups` has each group's comparison, without its draws."""

    def table(self) -> pd.DataFrame:
        """One row for each group."""
        return groups.frame(self)

    def to_json(self) -> str:
        return self.model_dump_json(indent=2)

    def save(self, folder: str | Path) -> None:
        """Write `results.json` and `groups.csv` into a folder."""
        saved.save_groups(self, Path(folder), groups.as_csv(self))

    def report(self, path: str | Path = "report.html") -> Path:
        """Render the summary report, as HTML or PDF by the file's ending."""
        from stancompare.output.report import render

        return render(self, Path(path))

    def __repr__(self) -> str:
        return terminal.as_text(terminal.grouped(self))

    __str__ = __repr__


def compare_groups(request: Request, executor: Any, progress: bool) -> Grouped:
    data = request.load() or load_data(None)
    assert request.by is not None
    parts = data.groups(request.by, drop_missing=request.drop_missing)
    if len(parts) > MOST_GROUPS:
        raise InputError(
            f"`{request.by}` has {len(parts):,} groups, and the limit is {MOST_GROUPS:,}. Is it the right column?"
        )
    prepared: dict[str, tuple[list[Model], list[str]]] = {}
    refused: dict[str, str] = {}
    errors: list[Exception] = []

    @contextmanager
    def only_this_group(label: str) -> Iterator[None]:
        """Record whatever fails as this group's problem, so that the other groups go on."""
        try:
            yield
        except Exception as error:
            errors.append(error)
            prepared.pop(label, None)
            refused[label] = str(error) if isinstance(error, StancompareError) else f"{type(error).__name__}: {error}"

    keys: dict[str, str] = {}
    for label, part in parts.items():
        with only_this_group(label):
            models, tools, notes = request.prepare(part)
            prepared[label] = models, notes
            fingerprints = (fingerprint(model, request, tools) for model in models)
            keys[label] = digest(repr(request.options()), repr(notes), *fingerprints)
    # An audit of every group would be slow, so only the largest one's findings are shown before the fits.
    first: dict[str, ModelResult] = {}
    for label in sorted(prepared, key=lambda label: -sum(map(np.size, prepared[label][0][0].data.values()))):
        with only_this_group(label):
            first = {model.name: model.record(model.audit()) for model in prepared[label][0]}
            break
    if not prepared:
        raise errors[0]

    parse_model_prior(request.model_prior, list(first))
    run, out = run_record(request, data, tools), None if request.out is None else Path(request.out)
    earlier = {label: group for label in prepared if out and (group := saved.finished_group(out, keys[label]))}
    done: dict[str, Comparison] = {label: group.model_copy(update={"run": run}) for label, group in earlier.items()}
    waiting = {label: models for label, (models, _) in prepared.items() if label not in earlier}
    tasks = (((label, at), job(model, request)) for label, models in waiting.items() for at, model in enumerate(models))

    records: dict[str, dict[str, ModelResult]] = {}
    with Progress(shown=progress) as shown:
        notes_by_group = {label: notes for label, (_, notes) in prepared.items()}
        shown.findings(across_models(first, any_name=bool(run.outcome)), _notes_to_show(notes_by_group))

        def show(_: object, stage: str) -> None:
            slow = stage.startswith(("compiling", "preparing"))
            shown.update("groups", stage if slow else f"comparing {100 * (len(done) + len(refused)) // len(parts)}%")

        for (label, at), result in run_jobs(tasks, len(waiting) * len(first), tools, request, executor, show):
            if label in refused:
                continue
            with only_this_group(label):
                (models, notes), finished = prepared[label], records.setdefault(label, {})
                finished[models[at].name] = record_of(models[at], result)
                if len(finished) == len(models):
                    group = _without_draws(comparison_of(models, records.pop(label), request, run, notes))
                    if out:
                        saved.keep_group(out, keys[label], group)
                    done[label] = group
    if not done:
        raise errors[0]
    return Grouped(
        by=request.by,
        labels=list(parts),
        groups={label: done[label] for label in parts if label in done},
        refused={label: refused[label] for label in parts if label in refused},
        programs={name: record.program for name, record in first.items()},
        run=run,
    )


def _without_draws(group: Comparison) -> Comparison:
    """Drop the draws and program texts, which for hundreds of groups would fill the memory and the disk."""
    light = {name: model.model_copy(update={"posterior": None, "program": ""}) for name, model in group.models.items()}
    return group.model_copy(update={"models": light})


def _notes_to_show(notes: dict[str, list[str]], most: int = 10) -> list[str]:
    """Return the notes that all groups share, and then the first few of single groups, with their labels."""
    counts = Counter(note for group in notes.values() for note in group)
    single = [f"{label}: {note}" for label, group in notes.items() for note in group if counts[note] < len(notes)]
    if len(single) > most:
        single[most:] = [f"The groups have {len(single) - most} more notes, which are kept in their results."]
    return [note for note, count in counts.items() if count == len(notes)] + single
