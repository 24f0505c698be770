"""One comparison for each group of a table's rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stancompare.assemble import across_models
from stancompare.cache import digest
from stancompare.errors import InputError
from stancompare.inputs.data import load_data
from stancompare.limits import MOST_GROUPS, check_size
from stancompare.model import Model
from stancompare.output import groups, saved, terminal
from stancompare.output.progress import Progress
from stancompare.priors.model_prior import parse_model_prior
from stancompare.records import Comparison, Groups, ModelResult
from stancompare.request import Request
from stancompare.running import comparison_of, fingerprint, job, record_of, run_jobs, run_record
from stancompare.workers import Task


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
    for label, part in parts.items():
        try:
            models, tools, notes = request.prepare(part)
            prepared[label] = models, notes
        except InputError as error:
            refused[label] = str(error)
    if not prepared:
        raise InputError(next(iter(refused.values()), f"`{request.by}` has no groups."))

    first = next(iter(prepared.values()))[0]
    parse_model_prior(request.model_prior, [model.name for model in first])
    for model in max(
        (models for models, _ in prepared.values()), key=lambda own: sum(map(np.size, own[0].data.values()))
    ):
        check_size(model.name, model.audit(), request.settings)
    run, out = run_record(request, data, tools), None if request.out is None else Path(request.out)
    keys = {
        label: digest(repr(run.options), repr(notes), *(fingerprint(model, request, tools) for model in models))
        for label, (models, notes) in prepared.items()
    }
    earlier = {label: one for label, key in keys.items() if out and (one := saved.finished_group(out, key))}
    done: dict[str, Comparison] = {label: one.model_copy(update={"run": run}) for label, one in earlier.items()}

    def tasks() -> Iterator[tuple[tuple[str, int], Task]]:
        for label, (models, _) in prepared.items():
            yield from (((label, at), job(model, request)) for at, model in enumerate(models) if label not in earlier)

    records: dict[str, dict[str, ModelResult]] = {}
    with Progress(shown=progress) as shown:
        shown.findings(
            across_models({one.name: one.record(one.audit()) for one in first}, any_name=bool(run.outcome)), []
        )

        def show(_: object, stage: str) -> None:
            slow = stage.startswith(("compiling", "preparing"))
            shown.update("groups", stage if slow else f"comparing {100 * len(done) // len(prepared)}%")

        count = (len(prepared) - len(earlier)) * len(first)
        for (label, at), result in run_jobs(tasks(), count, tools, request, executor, show):
            (models, notes), own = prepared[label], records.setdefault(label, {})
            own[models[at].name] = record_of(models[at], result)
            if len(own) == len(models):
                whole = comparison_of(models, records.pop(label), request, run, notes)
                # Draws and program texts, times hundreds of groups, would fill the memory and the disk.
                light = {
                    name: model.model_copy(update={"posterior": None, "program": ""})
                    for name, model in whole.models.items()
                }
                done[label] = whole.model_copy(update={"models": light})
                if out:
                    saved.keep_group(out, keys[label], done[label])
    return Grouped(
        by=request.by,
        labels=list(parts),
        groups={label: done[label] for label in parts if label in done},
        refused=refused,
        programs={model.name: model.text for model in first},
        run=run,
    )
