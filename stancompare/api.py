"""`compare` and `check`: what the command line and Python scripts both call."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stancompare.comparison import across_models, parse_model_prior
from stancompare.errors import InputError, NotSaved
from stancompare.output import saved
from stancompare.output.progress import Progress
from stancompare.records import Groups, ModelResult
from stancompare.request import Request, make_request
from stancompare.result import Findings, Result
from stancompare.run.groups import Grouped, compare_groups
from stancompare.run.schedule import comparison_of, fingerprint, job, record_of, run_jobs, run_record
from stancompare.run.workers import Task, run_tasks
from stancompare.tools.paths import user_path

Programs = str | Path | Sequence[str | Path] | None


def compare(
    models: Programs = None, data: Any = None, *, executor: Any = None, progress: bool = True, **options: Any
) -> Any:
    """Compare models by their evidence and by LOO, and give a `Result`; with `by=`, a `Grouped`.

    `models` are paths of Stan programs and names of built-in models (by default `normal` and `student_t`), or one
    comparison file. `data` is an array, a Series, a DataFrame, a dict or a path. The options, which
    docs/reference.md describes, are the flags of `stancompare run`:

    - data: `example`, `sheet`, `column`, `constants`, `drop_missing`, `per_model`, `by`, `fits`
    - priors: `prior`, `vary`, `model_prior`, `average`
    - your word: `outcome`, `shared_improper`, `trust`
    - computing: `seed`, `effort`, `target_mcse`, `chains`, `warmup`, `draws`, `adapt_delta`, `max_treedepth`, `cores`
    - `out`: a folder in which each model's result is saved as it finishes, and from which a run goes on

    `executor` is a Dask client or a `concurrent.futures` executor to run the jobs on.

    Raises InputError for bad input. A model that fails later has a `failure`, and the others keep their results.
    """
    request = make_request(models, {"data": data, **options})
    if request.out is not None:
        saved.check_folder(Path(request.out), [Path(request.out, saved.TABLE)] * bool(request.by))
    result = _compare_groups(request, executor, progress) if request.by else _compare(request, executor, progress)
    if request.out is not None and (isinstance(result, Grouped) or not result.failed):
        try:
            result.save(request.out)
        except OSError as error:
            message = (
                f"The results could not be saved in {request.out}: {error.strerror}. Any earlier result there is whole."
            )
            raise NotSaved(
                f"{message} Make room and run the same command, which goes on from what was saved.", result
            ) from error
        except InputError as error:  # the folder changed during the run
            raise NotSaved(str(error), result) from error
    return result


def _compare_groups(request: Request, executor: Any, progress: bool) -> Grouped:
    if request.fits or any(own.data is not None for own in request.per_model.values()):
        raise InputError(
            "--by fits every model to each group of one table, so it takes no existing fit and no model's own data."
        )
    return compare_groups(request, executor, progress)


def _compare(request: Request, executor: Any, progress: bool) -> Result:
    data = request.load()
    prepared, tools, notes = request.prepare(data)
    models = {model.name: model for model in prepared}
    parse_model_prior(request.model_prior, list(models))
    audits = {name: model.audit() for name, model in models.items()}
    out = None if request.out is None else Path(request.out)
    keys = {name: fingerprint(model, request, tools) for name, model in models.items()}
    records = {name: record for name, key in keys.items() if out and (record := saved.finished(out, key))}
    tasks = [(name, job(model, request)) for name, model in models.items() if name not in records]
    with Progress(shown=progress) as shown:
        shown.findings(_together({name: models[name].record(audit) for name, audit in audits.items()}, request), notes)
        for name in records:
            shown.say(f"{name}: finished earlier, in {out}")
        for name, done in run_jobs(tasks, len(tasks), tools, request, executor, shown.update):
            records[name] = record_of(models[name], done, keys[name])
            if out:
                saved.keep(out, keys[name], records[name])
    return Result(**dict(comparison_of(prepared, records, request, run_record(request, data, tools), notes)))


def check(models: Programs, data: Any = None, *, progress: bool = True, **options: Any) -> Findings:
    """The audit alone. It never samples, and compiles only a program whose text and data do not settle it.

    It takes the options of `compare` on data and on your word.
    """
    request = make_request(models, {"data": data, **options})
    prepared, tools, notes = request.prepare(request.load())
    named = {model.name: model for model in prepared}
    audits = {name: model.audit() for name, model in named.items()}
    records = {name: named[name].record(audit) for name, audit in audits.items()}
    tasks = [
        (name, Task("stancompare.run.job:check_job", (named[name],), request.settings.seed))
        for name, audit in audits.items()
        if audit.hazards or audit.wants_stored
    ]
    with Progress(shown=progress) as shown:
        for name, done in run_tasks(tasks, len(tasks), tools, request.cores, shown.update):
            records[name] = record_of(named[name], done)
    return Findings(models=_together(records, request), notes=notes)


def _together(records: dict[str, ModelResult], request: Request) -> dict[str, ModelResult]:
    return across_models(records, any_name=bool(request.declared.outcome))


def load(folder: str | Path) -> Any:
    """The `Result` or `Grouped` that `save` or `stancompare run` wrote into a folder."""
    record = saved.load(user_path(folder))
    return (Grouped if isinstance(record, Groups) else Result)(**dict(record))
