"""One comparison for each group of a table's rows."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from stancompare.comparison import across_models, parse_model_prior
from stancompare.errors import InputError, StancompareError
from stancompare.inputs.data import Data, load_data
from stancompare.output import saved
from stancompare.output.progress import Progress
from stancompare.records import Comparison, ModelResult
from stancompare.request import MOST_GROUPS, Model, Request
from stancompare.result import Grouped
from stancompare.run.schedule import comparison_of, fingerprint, job, record_of, run_jobs, run_record, sources_of
from stancompare.run.screening import is_screened, shortcut, with_fits
from stancompare.run.tasks import JobResult
from stancompare.tools.cache import digest


class _Groups:
    """This holds each group's models, and sets a group aside when anything fails in it, so that the others go on."""

    def __init__(self, request: Request, parts: dict[str, Data]) -> None:
        self.models: dict[str, list[Model]] = {}
        self.notes: dict[str, list[str]] = {}
        self.keys: dict[str, str] = {}
        self.errors: dict[str, Exception] = {}
        for label, part in parts.items():
            with self.isolated(label):
                models, self.tools, self.notes[label] = request.prepare(part)
                self.models[label] = list(map(_without_curve, models))
                fingerprints = (fingerprint(model, request, self.tools) for model in self.models[label])
                self.keys[label] = digest(repr(request.options()), repr(self.notes[label]), *fingerprints)

    @contextmanager
    def isolated(self, label: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.errors[label] = error
            self.models.pop(label, None)
            self.notes.pop(label, None)

    def audit_largest(self, request: Request) -> tuple[list[Model], dict[str, ModelResult]]:
        """Audit only the largest group before the fits, since an audit of every group would be slow."""
        for label in sorted(self.models, key=lambda label: -sum(map(np.size, self.models[label][0].data.values()))):
            with self.isolated(label):
                models = self.models[label]
                many = is_screened(models, request)
                return models, {model.name: model.early_record() for model in models if not (many and model.design)}
        raise next(iter(self.errors.values()))


def compare_groups(request: Request, by: str, executor: Any, progress: bool) -> Grouped:
    if request.given.get("fits") or any(options.data is not None for options in request.per_model.values()):
        raise InputError("--by fits all models to one table, so it takes no existing fit and no model's own data.")
    data, out = request.load() or load_data(None), request.out
    parts = data.groups(by, drop_missing=request.given.get("drop_missing") or False)
    if len(parts) > MOST_GROUPS:
        raise InputError(f"`{by}` has {len(parts):,} groups, and the limit is {MOST_GROUPS:,}. Is it the right column?")
    groups = _Groups(request, parts)
    largest, audited = groups.audit_largest(request)
    audited = across_models(audited, sources_of(largest, request))
    parse_model_prior(request.given.get("model_prior"), [model.name for model in largest])
    run = run_record(request, data, groups.tools)
    earlier = {label: saved.finished_group(out, groups.keys[label]) for label in groups.models} if out else {}
    done = {label: group.model_copy(update={"run": run}) for label, group in earlier.items() if group}
    exact: dict[str, dict[str, ModelResult]] = {}
    waiting: dict[str, list[Model]] = {}
    for label in [label for label in groups.models if label not in done]:
        with groups.isolated(label):
            exact[label], waiting[label] = shortcut(groups.models[label], request)
    tasks = (((label, at), job(model, request)) for label, models in waiting.items() for at, model in enumerate(models))

    records: dict[str, dict[str, ModelResult]] = {}
    with Progress(shown=progress) as shown:
        shown.findings(audited, _notes_to_show(groups.notes))

        def show(task: tuple[str, int], stage: str) -> None:
            label, at = task
            if label == next(iter(waiting)):  # the first group waits for the compiler
                shown.update(waiting[label][at].name, stage)
            shown.update("groups", f"comparing {100 * (len(done) + len(groups.errors)) // len(parts)}%")

        to_fit = [model for models in waiting.values() for model in models]
        for (label, at), result in run_jobs(tasks, to_fit, groups.tools, request, executor, show):
            if label in groups.errors:
                continue
            with groups.isolated(label):
                models, finished = waiting[label], records.setdefault(label, {})
                finished[models[at].name] = record_of(models[at], _for_comparing(result))
                if len(finished) == len(models):
                    every, notes = with_fits(exact.pop(label), records.pop(label)), groups.notes[label]
                    group = _without_draws(comparison_of(groups.models[label], every, request, run, notes))
                    if out:
                        saved.keep_group(out, groups.keys[label], group)
                    done[label] = group
    if not done:
        raise next(iter(groups.errors.values()))
    return Grouped(
        by=by,
        labels=list(parts),
        groups={label: done[label] for label in parts if label in done},
        refused={label: _explained(groups.errors[label]) for label in parts if label in groups.errors},
        programs={model.name: model.text for model in largest},
        run=run,
    )


def _explained(error: Exception) -> str:
    return str(error) if isinstance(error, StancompareError) else f"{type(error).__name__}: {error}"


def _without_curve(model: Model) -> Model:
    """Leave out the fitted density, which is never drawn for a group."""
    return replace(model, observations=model.observations and replace(model.observations, grid=None))


def _for_comparing(done: JobResult | BaseException) -> JobResult | BaseException:
    """Drop the arrays that are only ever saved or drawn, since labelling them takes longer than the comparison."""
    if isinstance(done, JobResult) and done.arrays:
        for group in ("log_likelihood", "log_prior", "prior", "sample_stats", "profiles"):
            done.arrays.draws.pop(group, None)
            done.arrays.tables.pop(group, None)
    return done


def _without_draws(group: Comparison) -> Comparison:
    """Drop the draws and program texts, which for hundreds of groups would fill the memory and the disk."""
    light = {name: model.model_copy(update={"posterior": None, "program": ""}) for name, model in group.models.items()}
    return group.model_copy(update={"models": light, "rows": None})


def _notes_to_show(notes: dict[str, list[str]], most: int = 10) -> list[str]:
    """Return the notes that all groups share, and then the first few of single groups, with their labels."""
    counts = Counter(note for group in notes.values() for note in group)
    single = [f"{label}: {note}" for label, group in notes.items() for note in group if counts[note] < len(notes)]
    if len(single) > most:
        single[most:] = [f"The groups have {len(single) - most} more notes, which are kept in their results."]
    return [note for note, count in counts.items() if count == len(notes)] + single
