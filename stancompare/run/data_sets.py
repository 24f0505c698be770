"""One comparison for each labelled data set: the groups of a table's rows, or the whole data as the only one."""

from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stancompare.comparison import across_models, parse_model_prior
from stancompare.inputs.data import Data
from stancompare.output import saved
from stancompare.output.progress import Progress
from stancompare.records import Comparison, ModelResult, Run
from stancompare.request import Model, Request
from stancompare.run.changes import changes_since
from stancompare.run.rounds import Job, Key, Records, Work, scheduled
from stancompare.run.schedule import comparison_of, fingerprint, job_of, record_of, run_jobs, sources_of
from stancompare.run.screening import is_screened, screened, thinned
from stancompare.run.tasks import JobResult
from stancompare.tools.cache import digest


class DataSets:
    """Each data set's models. A data set in which anything fails is set aside, so that the others go on.

    A lone data set keeps its draws, and is saved and resumed model by model. Groups keep none, and are saved whole.
    """

    def __init__(self, request: Request, parts: Mapping[str, Data | None], shown: Progress) -> None:
        self.request, self.shown, self.count = request, shown, len(parts)
        self.is_grouped = bool(request.given.get("by"))
        self.models: dict[str, list[Model]] = {}
        self.notes: dict[str, list[str]] = {}
        self.done: dict[str, Comparison] = {}
        self.errors: dict[str, Exception] = {}
        self._fitted: dict[str, tuple[Records, int]] = {}
        for label, part in parts.items():
            with self._isolated(label):
                models, self.tools, self.notes[label] = request.prepare(part)
                self.models[label] = list(map(_without_curve, models)) if self.is_grouped else models

    @contextmanager
    def _isolated(self, label: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.errors[label] = error
            self.models.pop(label, None)
            self.notes.pop(label, None)

    def audit_largest(self) -> list[Model]:
        """Show the findings of the largest data set alone, since to audit all would be slow, and return its models."""
        for label in sorted(self.models, key=lambda label: -sum(map(np.size, self.models[label][0].data.values()))):
            with self._isolated(label):
                models = self.models[label]
                many = is_screened(models, self.request)
                audited = {model.name: model.early_record() for model in models if not (many and model.is_formula)}
                audited = across_models(audited, sources_of(models, self.request))
                break
        else:
            raise next(iter(self.errors.values()))
        parse_model_prior(self.request.given.get("model_prior"), [model.name for model in models])
        self.shown.findings(audited, _notes_to_show(self.notes))
        return models

    def compare(self, run: Run, executor: Any) -> None:
        """Fill `done` and `errors`. If no data set could be compared, raise the first error."""

        def run_round(jobs: dict[Key, Job]) -> Generator[tuple[Key, Any], None, None]:
            show = partial(self._show, next(iter(jobs))[0])
            return run_jobs(jobs, self.tools, self.request, executor, show)

        for label, result in scheduled(((label, self._comparing(label, run)) for label in self.models), run_round):
            self._fitted.pop(label, None)
            if isinstance(result, Exception):
                self.errors[label] = result
            else:
                self.done[label] = result
        if not self.done:
            raise next(iter(self.errors.values()))

    def _show(self, first: str, key: Key, stage: str) -> None:
        label, name = key
        if label == first and label in self._fitted:  # many formulas share one line
            records, count = self._fitted[label]
            self.shown.update("models", stage if "compil" in stage else f"fitting {100 * len(records) // count}%")
        elif label == first:  # of groups, the first waits for the compiler
            self.shown.update(name, stage)
        if self.is_grouped:
            self.shown.update("groups", f"comparing {100 * (len(self.done) + len(self.errors)) // self.count}%")

    def _comparing(self, label: str, run: Run) -> Work[Comparison]:
        request, models, notes = self.request, self.models[label], self.notes[label]
        out, key = request.out if self.is_grouped else None, ""
        if out:
            fingerprints = (fingerprint(model, request, self.tools) for model in models)
            key = digest(repr(request.options()), repr(notes), *fingerprints)
            if earlier := saved.finished_group(out, key):
                return earlier.model_copy(update={"run": run})
        records = yield from screened(models, request, partial(self._fitting, label), keeps_draws=not self.is_grouped)
        comparison = comparison_of(models, records, request, run, notes)
        comparison = _without_draws(comparison) if self.is_grouped else comparison
        if out:
            saved.keep_group(out, key, comparison)
        elif request.out and (earlier := saved.earlier(request.out)):
            comparison = comparison.model_copy(update={"changes": list(changes_since(earlier, comparison))})
        return comparison

    def _fitting(self, label: str, models: list[Model], request: Request, draws: int | None) -> Work[Records]:
        """Fit the models that have no saved result. With `draws`, keep only so many of each."""
        out = None if self.is_grouped else request.out
        keys = {model.name: fingerprint(model, request, self.tools, draws) for model in models if not self.is_grouped}
        records = {name: record for name, key in keys.items() if out and (record := saved.finished(out, key))}
        for name in () if draws else records:
            self.shown.say(f"{name}: finished earlier, in {out}")
        if draws:
            self._fitted[label] = records, len(models)

        def keep(model: Model, done: JobResult | BaseException) -> ModelResult:
            record = record_of(model, _for_comparing(done) if self.is_grouped else done, keys.get(model.name))
            records[model.name] = record = thinned(record, draws) if draws else record
            if out:
                saved.keep(out, keys[model.name], record)
            return record

        waiting = [model for model in models if model.name not in records]
        yield [job_of(model, request, partial(keep, model)) for model in waiting]
        self._fitted.pop(label, None)
        return {model.name: records[model.name] for model in models}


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
