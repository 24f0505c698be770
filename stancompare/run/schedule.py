"""From prepared models to their records: which jobs are needed, and what becomes of their results."""

import hashlib
import platform
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import loky

from stancompare.comparison import Sources, assemble, parse_model_prior, read_formula
from stancompare.errors import InputError, StancompareError
from stancompare.examples import find_example
from stancompare.findings import Code, finding, status_of
from stancompare.inputs.data import Data
from stancompare.options import OPTIONS, Affects
from stancompare.records import Comparison, Failure, ModelResult, Run
from stancompare.request import Model, Request, names_in
from stancompare.run import cross_check
from stancompare.run.rounds import Job, Key
from stancompare.run.tasks import JobResult, run_elsewhere, run_job, run_tasks
from stancompare.run.worker import Task
from stancompare.stan.toolchain import Toolchain
from stancompare.tools.cache import digest

ROWS_PER_CORE = 500_000
"""Larger models run fewer at a time, on more threads each, so that together they need no more memory."""


def job_of(model: Model, request: Request, record: Callable[[Any], ModelResult]) -> Job:
    task = Task(run_job, (model, request.settings, request.given.get("vary") or {}), request.settings.seed)
    return Job(model, task, record, cross_check.is_wanted(request.settings))


def run_jobs(
    jobs: Mapping[Key, Job],
    tools: Toolchain,
    request: Request,
    executor: Any,
    show: Callable[[Key, str], None],
) -> Generator[tuple[Key, Any], None, None]:
    """Run the jobs, here or through the executor, and cross-check their scores with ArviZ."""
    tasks, models = [(key, job.task) for key, job in jobs.items()], [job.model for job in jobs.values()]
    checked = {key for key, job in jobs.items() if job.is_cross_checked}
    terms = cross_check.expected_terms([jobs[key].model for key in checked], request.settings)
    # This process only waits for a small run, so it can import ArviZ and call it while the workers fit.
    if terms > cross_check.WORTH_AN_IMPORT:
        tasks = [(key, cross_check.in_worker(task) if key in checked else task) for key, task in tasks]
        checked, terms = set(), 0
    if executor:
        results = run_elsewhere(tasks, executor, show)
    else:
        cores = request.given.get("cores") or loky.cpu_count()
        count = min(len(models), cores * ROWS_PER_CORE // max(map(cross_check.most_rows, models), default=1))
        results = run_tasks(tasks, count, tools, cores, show, cross_check.load_arviz if terms else lambda: None)
    with closing(results):
        for key, done in results:
            yield key, cross_check.cross_checked(done) if key in checked and isinstance(done, JobResult) else done


def fingerprint(model: Model, request: Request, tools: Toolchain, kept_draws: int | None = None) -> str:
    """Return the key under which a model's record is saved. Two jobs share it only if they give the same record."""
    options = request.options() | request.settings.model_dump()
    options["vary"] = {name: values for name, values in options.get("vary", {}).items() if name in model.constants}
    for_fit = {name: value for name, value in options.items() if OPTIONS[name].affects is Affects.FIT}
    for_fit |= {"kept_draws": kept_draws} if kept_draws else {}
    return digest(model.checksum, repr(sorted(for_fit.items())), repr(versions(tools.version)), _source_checksum())


@cache
def _source_checksum() -> str:
    """Tell two installs from a repository apart, which a version number alone would not."""
    files = sorted(path for path in Path(__file__).parents[1].rglob("*") if path.suffix in (".py", ".cpp", ".hpp"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


@cache
def versions(cmdstan: str) -> dict[str, str]:
    names = "stancompare", "stanli", "cmdstanpy", "bridgestan", "arviz-stats", "numpy", "scipy"
    return {name: metadata.version(name) for name in names} | {"CmdStan": cmdstan, "Python": platform.python_version()}


def record_of(model: Model, done: JobResult | BaseException, key: str | None = None) -> ModelResult:
    """Turn a job's result or exception into the model's record. The `key` names the file of its draws."""
    if isinstance(done, JobResult):
        if done.arrays is None:
            return done.record
        return done.record.model_copy(update={"posterior": done.arrays.tree(), "draws_file": key and f"draws-{key}.nc"})
    if isinstance(done, StancompareError | OSError):
        message = str(done)
    else:
        message = f"{type(done).__name__}: {done}\n{done.__cause__ or ''}".strip()
    record = model.record(model.audit())
    findings = [finding(Code.FAILED, message), *record.findings]
    update = {
        "evidence": record.evidence.model_copy(update={"status": status_of(findings)}),
        "findings": findings,
        "failure": Failure(bad_input=isinstance(done, InputError), message=message),
    }
    return record.model_copy(update=update)


def run_record(request: Request, data: Data | None, tools: Toolchain) -> Run:
    declared, example = request.declared, request.given.get("example")
    of_models = [options.data_beside(data, drop_missing=True) for options in request.per_model.values()]
    sources = {source.checksum: source.description for source in (data, *of_models) if source}
    return Run(
        data=find_example(example).about if example else ", ".join(sources.values()),
        checksum=", ".join(sources),
        settings=request.settings,
        versions=versions(tools.version),
        outcome=list(declared.outcome),
        shared_improper=list(declared.shared_improper),
        trust=list(declared.trust),
        options=request.options(),
        formulas=request.formulas,
    )


def sources_of(models: list[Model], request: Request) -> Sources:
    transforms = {name: read_formula(str(text)) for name, text in (request.given.get("transform") or {}).items()}
    data, rows = {model.name: model.data for model in models}, {model.name: model.rows for model in models}
    return Sources(bool(request.declared.outcome), data, transforms, rows)


def comparison_of(
    models: list[Model], records: dict[str, ModelResult], request: Request, run: Run, notes: list[str]
) -> Comparison:
    in_all = tuple(name for name in models[0].averaged if all(name in model.averaged for model in models))
    shared = names_in(request.given.get("average")) or in_all
    model_prior = parse_model_prior(request.given.get("model_prior"), [model.name for model in models])
    in_order = {model.name: records[model.name] for model in models}
    return assemble(in_order, run, notes, model_prior, shared, sources_of(models, request), request.reference(models))
