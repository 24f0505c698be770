"""Run the jobs of any number of labelled data sets on the same workers.

The work on a data set is a generator. It yields a round of jobs, is sent their records by model, and in the end returns
its result. So it can choose its next jobs by what the last ones gave, and the scheduler need not know why.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from stancompare.records import ModelResult
from stancompare.request import Model
from stancompare.run.worker import Task

MOST_WAITING = 4096
"""No further data set is begun once so many jobs wait. That bounds the memory, and still fills a large cluster."""

T = TypeVar("T")
Records = dict[str, ModelResult]
Key = tuple[str, str]
"""The label of a data set, and the name of one of its models."""


@dataclass(frozen=True)
class Job:
    model: Model
    task: Task
    record: Callable[[Any], Any]
    """Turns the task's result or exception into the record that is sent back. It is called as soon as the task ends."""
    is_cross_checked: bool = False
    """Whether ArviZ is to repeat its LOO."""


Work = Generator[list[Job], Records, T]
Runner = Callable[[dict[Key, Job]], Generator[tuple[Key, Any], None, None]]
"""Runs jobs, and yields the result or exception of each as it ends."""


@dataclass
class _Round(Generic[T]):
    work: Work[T]
    jobs: list[Job]
    records: Records = field(default_factory=dict)


def scheduled(works: Iterable[tuple[str, Work[T]]], run: Runner) -> Generator[tuple[str, T | Exception], None, None]:
    """Yield each data set's result as soon as it is complete. One that fails yields its error, and the others go on."""
    unbegun = iter(works)
    waiting: dict[str, _Round[T]] = {}

    def advance(label: str, work: Work[T], records: Records | None) -> Iterator[tuple[str, T | Exception]]:
        try:
            jobs = next(work) if records is None else work.send(records)
            while not jobs:
                jobs = work.send({})
            waiting[label] = _Round(work, jobs)
        except StopIteration as end:
            yield label, end.value
        except Exception as error:
            yield label, error

    while True:
        count = sum(len(each.jobs) for each in waiting.values())
        while count < MOST_WAITING and (item := next(unbegun, None)):
            yield from advance(*item, None)
            count += len(waiting[item[0]].jobs) if item[0] in waiting else 0
        if not waiting:
            return
        running, waiting = waiting, {}
        jobs = {(label, job.model.name): job for label, each in running.items() for job in each.jobs}
        with closing(run(jobs)) as results:
            for (label, name), done in results:
                job = jobs.pop((label, name))  # which may hold on to a finished data set's draws
                if (current := running.get(label)) is None:
                    continue
                try:
                    current.records[name] = job.record(done)
                except Exception as error:
                    del running[label]
                    yield label, error
                    continue
                if len(current.records) == len(current.jobs):
                    yield from advance(label, running.pop(label).work, current.records)
