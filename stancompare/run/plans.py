"""Carry out one call of `plan`: fit any pilot, rehearse each size, and then send out the studies in batches."""

import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.formulas import as_table, read_rows, simulating
from stancompare.options import OPTIONS
from stancompare.output import saved
from stancompare.output.progress import Progress
from stancompare.planning import (
    REHEARSED,
    Batch,
    Rehearsal,
    Studies,
    Truth,
    pilot_draws,
    read_assumptions,
    rehearse,
    run_batch,
    summarise,
)
from stancompare.records import Planning
from stancompare.request import Layouts, Model, Request, read_sizes
from stancompare.run.rounds import Job, Key, Work, scheduled
from stancompare.run.schedule import fingerprint, run_jobs, run_record
from stancompare.run.tasks import planning_job
from stancompare.run.worker import Task
from stancompare.tools.cache import digest

MOST_FITS, MOST_SIZES = 2_000_000, 50
"""So many marginal likelihoods take an hour of one core where they have a closed form, and else half a day or more."""
BATCH, CLOSED_FORM_BATCH = 50, 250
"""A batch has enough studies to repay its audit and its first whole fit, and few enough to lose little in a kill."""


def planned(request: Request, executor: Any, shown: Progress) -> Planning:
    given: Mapping[str, Any] = request.given
    runs, threshold = (given.get(name, OPTIONS[name].default) for name in ("runs", "threshold"))
    if "sizes" in given and (count := len(read_sizes(given["sizes"]))) > MOST_SIZES:
        raise InputError(f"--sizes has {count:,} sizes, and the limit is {MOST_SIZES}.")
    plan = _Plan(request, executor, shown)
    models = next(iter(plan.layouts.models.values()))
    if len(models) < 2:
        raise InputError('A plan needs two models to compare, such as "y ~ 1" "y ~ group".')
    if any(model.from_likelihood for model in models):
        raise InputError("No truth can be drawn from --prior likelihood-interval. Give --prior default.")
    if (fits := runs * len(plan.layouts.models) * len(models) ** 2) > MOST_FITS:
        raise InputError(
            f"The plan needs {fits:,} marginal likelihoods, one for each run, size, true model and fitted model, and "
            f"the limit is {MOST_FITS:,}. Use fewer --runs, --sizes or models."
        )
    shown.findings({}, plan.layouts.notes)
    if given.get("from_pilot"):
        plan.fit_pilot()
    rehearsals = plan.rehearse()
    results = plan.studies(rehearsals, runs, threshold)
    run = run_record(request, plan.layouts.data, plan.layouts.tools)
    return summarise(results, rehearsals[max(rehearsals)], threshold, run, plan.layouts.notes)


class _Plan:
    def __init__(self, request: Request, executor: Any, shown: Progress) -> None:
        self.request, self.settings, self.executor, self.shown = request, request.settings, executor, shown
        self.assumptions = read_assumptions(request.given.get("assume") or ())
        self.layouts = Layouts(request)
        self.posteriors: dict[str, dict[str, Array]] = {}
        self.truths = {
            size: [self._truth(size, at, model) for at, model in enumerate(models)]
            for size, models in self.layouts.models.items()
        }

    def _truth(self, size: int, at: int, model: Model) -> Truth:
        if model.design is None:
            return Truth(model, self.assumptions)
        pilot = self.layouts.pilot[at] if self.layouts.pilot else None
        model = pilot if pilot and self.request.given.get("from_pilot") else model
        assert model.design is not None
        design, data = simulating(model.design, model.data, pilot.design if pilot else None)
        table = self.layouts.tables[size] if self.layouts.tables else as_table(self.layouts.data)
        return Truth(replace(model, design=design, data=data), self.assumptions, read_rows(design, table))

    def _with_pilot(self, truth: Truth, count: int, identity: Sequence[int]) -> Truth:
        if (posterior := self.posteriors.get(truth.model.name)) is None:
            return truth
        draws = next((cells.shape[1] for cells in posterior.values()), 1)
        chosen = np.random.default_rng([*identity, 1]).integers(draws, size=count)
        return replace(truth, posterior={name: cells[:, chosen] for name, cells in posterior.items()})

    def fit_pilot(self) -> None:
        layouts = self.layouts
        has_programs = layouts.table is not None and not all(model.design for model in layouts.pilot)
        larger = layouts.at(2 * layouts.count)[0] if has_programs else layouts.pilot
        jobs = {
            model.name: (model, pilot_draws, (model, None if model.design else other, self.settings))
            for model, other in zip(layouts.pilot, larger, strict=True)
        }
        self.posteriors = dict(self._run(jobs, "fitting the pilot"))

    def rehearse(self) -> dict[int, Rehearsal]:
        jobs, absent = {}, self.layouts.absent and self.layouts.absent[0]
        for size, models in self.layouts.models.items():
            truths = [self._with_pilot(truth, REHEARSED, [self.settings.seed]) for truth in self.truths[size]]
            jobs[str(size)] = models[0], rehearse, (models, truths, absent, self.settings)
        return {int(size): done for size, done in self._run(jobs, "checking the design")}

    def studies(
        self, rehearsals: Mapping[int, Rehearsal], runs: int, threshold: float
    ) -> dict[tuple[str, int], list[Studies]]:
        batches, out = dict(self._batches(rehearsals, runs, threshold)), self.request.out
        folder = out and out / saved.STUDIES
        done = {key: found for key in batches if folder and (found := saved.finished_part(folder, key, Studies))}
        total = sum(batch.count for batch in batches.values())
        count = earlier = sum(batches[key].count for key in done)
        if earlier:
            self.shown.say(f"{earlier:,} studies were finished earlier, in {out}")
        jobs = {key: (each.truth.model, run_batch, (each,)) for key, each in batches.items() if key not in done}
        self.shown.count("studies", 0, total - earlier)
        for key, studies in self._run(jobs, ""):
            done[key], count = studies, count + batches[key].count
            if folder:
                saved.keep_part(folder, key, studies)
            self.shown.count("studies", count - earlier, total - earlier)
        names = list(next(iter(rehearsals.values())).records)
        results: dict[tuple[str, int], list[Studies]] = {(name, size): [] for name in names for size in self.truths}
        for key, batch in batches.items():
            results[batch.truth.model.name, batch.identity[1]].append(done[key])
        return results

    def _batches(self, rehearsals: Mapping[int, Rehearsal], runs: int, threshold: float) -> Iterator[tuple[str, Batch]]:
        """Yield the batches with their keys for resuming. Sizes and truths alternate, so that the pace is steady."""
        layouts, settings = self.layouts, self.settings
        key_of = partial(fingerprint, request=self.request, tools=layouts.tools)
        of_size = {size: digest(*map(key_of, [*models, *layouts.pilot])) for size, models in layouts.models.items()}
        is_quick = all(x.design and x.design.least_squares for models in layouts.models.values() for x in models)
        drawn = CLOSED_FORM_BATCH if is_quick else BATCH
        for first in range(0, runs, drawn):
            for size, models in layouts.models.items():
                for truth in self.truths[size]:
                    identity = settings.seed, size, zlib.crc32(ascii(truth.model.name).encode()), first
                    count, truth = min(drawn, runs - first), self._with_pilot(truth, drawn, identity)
                    variables = rehearsals[size].variables
                    batch = Batch(models, variables, truth, identity, drawn, count, math.log(threshold), settings)
                    yield digest(of_size[size], truth.model.name, repr((identity, count))), batch

    def _run(self, jobs: Mapping[str, tuple[Model, Callable[..., Any], Any]], stage: str) -> Iterator[tuple[str, Any]]:
        """Yield each job's result as it ends. The first to fail ends the plan, since no study may be left out."""

        def work(model: Model, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Work[Any]:
            task = Task(planning_job, (function, arguments), self.settings.seed)
            return (yield [Job(model, task, lambda done: done)])[model.name]

        def show(_: Key, text: str) -> None:
            if "compil" in text or stage:
                self.shown.update("plan", text if "compil" in text else stage)

        run = partial(run_jobs, tools=self.layouts.tools, request=self.request, executor=self.executor, show=show)
        with closing(scheduled(((label, work(*job)) for label, job in jobs.items()), run)) as results:
            for label, result in results:
                if isinstance(result, BaseException):
                    raise result
                yield label, result
        self.shown.clear("plan")
